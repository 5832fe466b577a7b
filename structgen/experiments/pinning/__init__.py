"""A user's files: their copies and hashes in an experiment's folder, and finding them again."""
