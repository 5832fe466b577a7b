"""Minimal pairs: published suites and a user's own."""
