"""Encoders, heads and the one training loop."""
