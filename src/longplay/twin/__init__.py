"""The simulator that is learned from a log."""
