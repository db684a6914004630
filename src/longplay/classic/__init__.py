"""Kernels for the classic recommenders, with the definitions and defaults of Surprise."""
