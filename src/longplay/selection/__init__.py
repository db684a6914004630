"""Scores to a list."""
