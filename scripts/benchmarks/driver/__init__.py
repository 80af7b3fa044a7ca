"""Finds the suites beside this folder, runs them and reports. suite.py says how to write one."""
