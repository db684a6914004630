"""Encoders, heads and the one training loop. `docs/extending.md` shows how to build on them."""
