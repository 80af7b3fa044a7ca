"""Shuffles drawn from a seed, and the places that can keep one. The suites share them."""
