"""The two kinds of pattern: on a sentence's text, and on its tree."""

import abc
import dataclasses
import re
from collections.abc import Iterable, Iterator
from typing import ClassVar

import numpy as np
from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.patterns.labels import Inventory, has_parser_labels
from structgen.patterns.matching import Condition, Step, find
from structgen.patterns.universal import as_universal
from structgen.trees import Batch, Trees

# Raise it with any change to what a tree pattern matches: edited corpora are cached by digest.
_MATCHING_VERSION = 2

Span = tuple[int, int]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pattern(abc.ABC):
    """A test of sentences. `read_pattern` makes one."""

    needs_trees: ClassVar[bool]

    name: str
    about: str = ""
    targets: tuple[str, ...] = ()  # Paradigms of BLiMP and Zorro, by their files' names.
    paths: tuple[epath.Path, ...] = ()  # The user's files that it was read from.

    @property
    @abc.abstractmethod
    def digest(self) -> str:
        """A fingerprint of what it matches, whatever its name and place."""

    @abc.abstractmethod
    def matches(self, batch: Batch) -> np.ndarray:
        """Whether each sentence matches. A tree pattern matches none that has no tree."""

    @abc.abstractmethod
    def spans(self, batch: Batch, sentence: int) -> list[Span]:
        """The characters of the first match in a sentence that has one."""

    def checked(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """The same batches, and an error as soon as it is sure that their trees lack a label."""
        return iter(batches)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TextPattern(Pattern):
    needs_trees = False

    expression: re.Pattern[str]

    @property
    def digest(self) -> str:
        return files.digest({"expression": self.expression.pattern})

    def matches(self, batch: Batch) -> np.ndarray:
        return np.fromiter(map(bool, map(self.expression.search, batch.texts)), bool, len(batch))

    def spans(self, batch: Batch, sentence: int) -> list[Span]:
        match = self.expression.search(batch.texts[sentence])
        return [match.span()] if match else []


@dataclasses.dataclass(frozen=True, kw_only=True)
class TreePattern(Pattern):
    needs_trees = True

    alternatives: tuple[tuple[Step, ...], ...]
    is_universal: bool = False  # Whether it sees the parser's trees converted to UD.
    is_english: bool = False  # Whether it names English words.
    listed: str | None = None  # The token that must be one of a list of words.

    @property
    def digest(self) -> str:
        steps = [[_as_json(step) for step in steps] for steps in self.alternatives]
        return files.digest([_MATCHING_VERSION, self.is_universal, steps])

    def matches(self, batch: Batch) -> np.ndarray:
        trees = self._trees(batch)
        is_matched = np.zeros(len(batch), bool)
        for steps in self.alternatives:
            for table in find(steps, trees):
                is_matched[trees.sentence[table[:, 0]]] = True
        return is_matched

    def spans(self, batch: Batch, sentence: int) -> list[Span]:
        tree = self._trees(batch).take(np.array([sentence]))
        tables = (table for steps in self.alternatives for table in find(steps, tree))
        tokens = next(tables)[0]
        return sorted(set(zip(tree.start[tokens].tolist(), tree.end[tokens].tolist(), strict=True)))

    def checked(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        # A pattern must suit each kind, in a corpus of both treebanks and parsed text.
        inventories: dict[bool, Inventory] = {}
        for batch in batches:
            if len((trees := self._trees(batch)).head):
                of_parser = has_parser_labels(trees)
                inventory = inventories.setdefault(
                    of_parser, Inventory(of_parser, self.is_universal)
                )
                inventory.add(trees)
                if self.is_english and inventory.is_foreign:
                    raise InputError(
                        f"{self.name}: names English words, and these trees are of another"
                        " language. Copy its file (see `structgen count --list`), translate the"
                        " words, and take out the key `language`."
                    )
                inventory.check(self._conditions(), is_whole=False)
            yield batch
        for inventory in inventories.values():
            inventory.check(self._conditions(), is_whole=True)

    def _conditions(self) -> list[Condition]:
        return [each for steps in self.alternatives for step in steps for each in step.conditions]

    def _trees(self, batch: Batch) -> Trees:
        if batch.trees is None:
            raise ValueError(f"{self.name} needs a batch with trees.")
        return as_universal(batch.trees) if self.is_universal else batch.trees


def _as_json(step: Step) -> list[object]:
    conditions = [
        [
            each.attribute,
            each.comparison,
            sorted(each.operand) if isinstance(each.operand, frozenset) else each.operand,
        ]
        for each in step.conditions
    ]
    return [step.left, step.relation, step.right, conditions]
