"""Scores for policies, each with an interval."""
