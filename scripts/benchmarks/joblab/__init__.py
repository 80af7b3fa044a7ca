"""The inputs and the measurements of the suite `jobs`."""
