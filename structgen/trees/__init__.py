"""Sentences with their dependency trees, from CoNLL-U or from a parser."""

from structgen.trees.batch import Batch, Column, Trees
from structgen.trees.parser import DEFAULT_PARSER, find_parser
from structgen.trees.parsing import with_trees
from structgen.trees.sentence import Sentence, Token

__all__ = [
    "DEFAULT_PARSER",
    "Batch",
    "Column",
    "Sentence",
    "Token",
    "Trees",
    "find_parser",
    "with_trees",
]
