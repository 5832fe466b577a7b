"""Question formation and passivization: grammar, competing rules and splits."""

from structgen.transformations.examples import SPLITS, TASKS, Example
from structgen.transformations.folders import load_splits, survey_splits, write_transformations
from structgen.transformations.grammar import Sentence, sample_sentence
from structgen.transformations.reading import read_examples
from structgen.transformations.rules import move_first, move_main, move_second

__all__ = [
    "SPLITS",
    "TASKS",
    "Example",
    "Sentence",
    "load_splits",
    "move_first",
    "move_main",
    "move_second",
    "read_examples",
    "sample_sentence",
    "survey_splits",
    "write_transformations",
]
