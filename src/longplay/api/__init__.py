"""One file for each function, so that a light command imports nothing heavy."""
