"""How a simulator is fitted to a log."""
