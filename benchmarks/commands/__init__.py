"""Whole processes: the table of targets, and a sweep of every command and public function."""
