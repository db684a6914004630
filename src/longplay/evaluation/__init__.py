"""Inspections, evaluations and comparisons, each giving a plain record."""
