"""`random:N`: worlds whose mechanisms, and the sizes of those, are drawn from a seed."""
