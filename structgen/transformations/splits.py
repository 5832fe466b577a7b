"""The old import path of `structgen.tasks`, kept until its callers have moved."""
# ruff: noqa: F401

from structgen.tasks.generation import SIZES
