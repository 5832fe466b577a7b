"""The experiments that have names."""
