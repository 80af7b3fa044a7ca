"""Random operations on a real mount, compared step by step with something simpler."""
