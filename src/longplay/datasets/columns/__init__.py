"""A table's columns to typed events: roles, ids, times, feedback and slates."""
