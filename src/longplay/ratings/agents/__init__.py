"""The neural rating models."""
