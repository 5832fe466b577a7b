"""Measures of which rule a model follows on a task, with no training on it."""
