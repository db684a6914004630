"""The classic rating models."""
