"""Tasks that are written as grammar files, and the files of the built-in ones."""
