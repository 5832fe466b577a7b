"""Patterns, which say of each sentence whether it holds a construction."""

from structgen.patterns.pattern import Pattern
from structgen.patterns.reading import built_in_patterns, read_pattern

__all__ = ["Pattern", "built_in_patterns", "read_pattern"]
