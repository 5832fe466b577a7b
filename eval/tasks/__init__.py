"""Scores of a model's outputs on a task, and checks of what it was trained on."""
