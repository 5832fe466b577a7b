"""The sentences that are drawn from a grammar or parsed by it, and the shapes that they share."""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from random import Random
from typing import TYPE_CHECKING, NamedTuple

from structgen.tasks.examples import STOPS
from structgen.tasks.grammars.lexicon import Lexeme
from structgen.tasks.grammars.phrases import Derivation
from structgen.tasks.grammars.rules import SourceWord, Template
from structgen.tasks.grammars.selections import (
    Node,
    NodeCondition,
    NodeSelection,
    nodes_of,
)
from structgen.tasks.grammars.syntax import Mistake, Syntax

if TYPE_CHECKING:
    from structgen.tasks.grammars.definition import Grammar


class ShapeWeight(NamedTuple):
    """Sentences that meet the condition are so many times as likely as the phrases make them."""

    factor: float
    condition: NodeCondition


class Metric(NamedTuple):
    """One word of the output must be right: the one at a position, or one of the source's."""

    written: Syntax
    position: int | None = None
    selection: NodeSelection | None = None


class Shape:
    """A sentence's structure and features, without its words."""

    def __init__(self, grammar: "Grammar", derivation: Derivation) -> None:
        self.grammar, self.nodes = grammar, nodes_of(derivation, grammar.phrases)
        self.symbols = [node.symbol for node in self.nodes if not node.children]
        self.source: Template = [
            SourceWord(at, symbol.values) for at, symbol in enumerate(self.symbols)
        ]
        self._choices = [grammar.lexicon.words[symbol] for symbol in self.symbols]

    def draw(self, rng: Random) -> "DerivedSentence":
        return DerivedSentence(self, [choice.draw(rng) for choice in self._choices])

    @functools.cached_property
    def constructions(self) -> frozenset[str]:
        present: set[str] = set()
        with self._with_example():
            for name, holds in self.grammar.constructions.items():
                if holds(self.nodes, present):
                    present.add(name)
        return frozenset(present)

    @functools.cached_property
    def stratum(self) -> tuple[list[str], int]:
        return sorted(self.constructions), len(self.symbols)

    @functools.cached_property
    def is_withheld(self) -> bool:
        with self._with_example():
            return self.grammar.withhold(self.nodes, self.constructions)

    @functools.cached_property
    def suits_gen(self) -> bool:
        with self._with_example():
            return self.is_withheld and self.grammar.gen(self.nodes, self.constructions)

    @functools.cached_property
    def chance(self) -> float:
        """That a draw of this shape is kept for train, dev or test."""
        return self._chance(self.grammar.weights)

    @functools.cached_property
    def gen_chance(self) -> float:
        return self._chance(self.grammar.gen_weights)

    @functools.cached_property
    def hierarchical(self) -> Template:
        with self._with_example():
            return self.grammar.hierarchical.template(self.nodes)

    @functools.cached_property
    def linear(self) -> Template:
        with self._with_example():
            return self.grammar.linear.template(self.nodes)

    @functools.cached_property
    def brackets(self) -> str:
        """The binary tree without the stop, with `{}` for each word.

        A phrase of more than two parts branches to the right.
        """
        trees: dict[Node, str] = {}
        for node in reversed(self.nodes):
            parts = [trees[child] for child in node.children if trees[child]]
            opened = "".join(f"({part} " for part in parts[:-1])
            trees[node] = opened + "".join(parts[-1:]) + ")" * (len(parts) - 1)
            if not node.children and not self._is_stop(node):
                trees[node] = "{}"
        return trees[self.nodes[0]]

    def position(self, metric: Metric, *, is_copy: bool) -> int:
        """Where the target has the word that `metric` selects in the source."""
        assert metric.selection
        target = self.source if is_copy else self.hierarchical
        origins = [word.position if isinstance(word, SourceWord) else None for word in target]
        match metric.selection(self.nodes, {}):
            case [node] if node.end - node.start == 1 and node.start in origins:
                return origins.index(node.start)
        with self._with_example():
            raise Mistake(metric.written, "this must select one word, which the target keeps.")

    def example(self) -> str:
        return self.draw(Random("example")).text(self.source)

    def _chance(self, weights: Sequence[ShapeWeight]) -> float:
        with self._with_example():
            factors = [w.factor for w in weights if w.condition(self.nodes, self.constructions)]
        return math.prod(factors) / math.prod(max(weight.factor, 1) for weight in weights)

    def _is_stop(self, word: Node) -> bool:
        forms = (lexeme[word.symbol.values] for lexeme in self._choices[word.start].options)
        return word.end == len(self.symbols) > 1 and all(form in STOPS for form in forms)

    @contextlib.contextmanager
    def _with_example(self) -> Iterator[None]:
        try:
            yield
        except Mistake as mistake:
            raise self.grammar.error(mistake.line, f"in {self.example()!r}, {mistake}") from None


class DerivedSentence(NamedTuple):
    shape: Shape
    lexemes: Sequence[Lexeme]

    def words(self, template: Template) -> list[str]:
        lexemes = self.lexemes
        return [
            word if isinstance(word, str) else lexemes[word.position][word.values]
            for word in template
        ]

    def text(self, template: Template) -> str:
        return " ".join(self.words(template))
