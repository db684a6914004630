"""Simulated users. Importing this package registers each world with Gymnasium."""

from longplay.worlds.environments import register_worlds

register_worlds()
