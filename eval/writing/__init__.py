"""Items as they are meant: cleaned, and written as a model's training text was."""
