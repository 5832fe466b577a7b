"""Ours against transformers and T5X, on the same work. docs/speed.md has the method."""
