"""One function per command, grouped so that a light command imports nothing heavy."""
