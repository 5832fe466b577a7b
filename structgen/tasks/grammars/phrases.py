"""Phrase structure with agreement, expanded into a plain weighted context-free grammar."""

import dataclasses
import graphlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from random import Random

import numpy as np
from lark import Token

from structgen.tasks.grammars.lexicon import Lexicon, Symbol, WeightedChoice, weight_of
from structgen.tasks.grammars.syntax import Mistake, Syntax, undefined

_MOST_SYMBOLS = 2000
_MOST_PRODUCTIONS = 50_000
_MOST_PARSES = 8  # Of one symbol over one span.
_MANY = 10**18


@dataclasses.dataclass(frozen=True, eq=False)
class Production:
    """One alternative of a phrase, with a value in place of each variable."""

    head: Symbol
    parts: tuple[Symbol, ...]
    # Without one, it only draws the features that a mention of its head left open.
    written: Syntax | None = None
    roles: tuple[str | None, ...] = (None,)
    agreeing: tuple[frozenset[str], ...] = (frozenset(),)  # What each part shares with the head.

    def __str__(self) -> str:
        return f"{self.head} -> {' '.join(map(str, self.parts))}"


Derivation = tuple[Production, ...]  # From the top down, and from left to right.
_Alternatives = Mapping[Symbol, Sequence[Production]]
_Spans = dict[Symbol, dict[int, list[Derivation]]]  # That start at one word: by symbol and end.


class Phrases:
    def __init__(self, statements: Sequence[Syntax], lexicon: Lexicon) -> None:
        self.lexicon, self.first = lexicon, statements[0]
        expansion = _Expansion(statements, lexicon)
        self.signatures, self.start = expansion.signatures, expansion.start
        ending = _ending(expansion.productions, lexicon)
        _check_all_are_used(expansion.productions, ending, statements)
        self.choices = {head: _weighted(ending[head]) for head in _reached(self.start, ending)}
        self._by_first_part: dict[Symbol, list[Production]] = {}
        self._pending: dict[Production, tuple[int, list[WeightedChoice[Production]]]] = {}
        for production in (p for choice in self.choices.values() for p in choice.options):
            self._by_first_part.setdefault(production.parts[0], []).append(production)
            below = [self.choices[part] for part in production.parts if part in self.choices]
            self._pending[production] = len(production.parts) - 1, below[::-1]
        self.most_sentences = self._count()

    def draw(self, rng: Random, longest: int) -> Derivation | None:
        """None if the sentence would have more than `longest` words."""
        derivation, length, pending = [], 1, [self.choices[self.start]]
        while pending:
            derivation.append(production := pending.pop().draw(rng))
            growth, below = self._pending[production]
            if (length := length + growth) > longest:
                return None
            pending += below
        return tuple(derivation)

    def parse(self, readings: Sequence[Iterable[Symbol]]) -> list[Derivation]:
        """The derivations of a sentence, given the symbols that each of its words may be."""
        chart: list[_Spans] = [{} for _ in range(len(readings) + 1)]
        # From the right, so that all that may follow a phrase's first part is already known.
        for start in reversed(range(len(readings))):
            constituents: list[tuple[Symbol, int, Derivation]]
            constituents = [(symbol, start + 1, ()) for symbol in readings[start]]
            for symbol, end, derivation in constituents:
                known = chart[start].setdefault(symbol, {}).setdefault(end, [])
                if len(known) < _MOST_PARSES:
                    known.append(derivation)
                    for production in self._by_first_part.get(symbol, ()):
                        constituents += _completed(production, derivation, end, chart)
        return chart[0].get(self.start, {}).get(len(readings), [])

    def _count(self) -> int:
        """An upper bound on the distinct sentences. It refuses recursion that need not end."""
        options = {head: choice.options for head, choice in self.choices.items()}
        try:
            order = _bottom_up(options)
        except graphlib.CycleError:
            _check_no_loop(options)
            _check_recursion_ends(self.choices)
            return _MANY
        counts = {symbol: len(choice.options) for symbol, choice in self.lexicon.words.items()}
        for head in filter(options.__contains__, order):
            products = (math.prod(counts[part] for part in p.parts) for p in options[head])
            counts[head] = min(sum(products), _MANY)
        return counts[self.start]


def _completed(
    production: Production, first: Derivation, end: int, chart: Sequence[_Spans]
) -> list[tuple[Symbol, int, Derivation]]:
    ways = {end: [(production, *first)]}
    for part in production.parts[1:]:
        before, ways = ways, {}
        for start, openings in before.items():
            for stop, rests in chart[start].get(part, {}).items():
                known = ways.setdefault(stop, [])
                known += [opening + rest for opening in openings for rest in rests]
                del known[_MOST_PARSES:]
    return [
        (production.head, stop, way) for stop, derivations in ways.items() for way in derivations
    ]


class _Expansion:
    """The productions that the first phrase may lead to, whether or not they can end."""

    def __init__(self, statements: Sequence[Syntax], lexicon: Lexicon) -> None:
        self.features, self.signatures = lexicon.features, dict(lexicon.signatures)
        self._statements: dict[str, list[Syntax]] = {}
        for statement in statements:
            name = (head := statement.children[0]).children[0]
            if name in lexicon.signatures:
                raise Mistake(name, f"{name} is both a phrase and a class of words. Rename one.")
            features = [*self.signatures.get(name, ()), *self.features.mentioned(head)]
            self.signatures[str(name)] = list(dict.fromkeys(features))
            self._statements.setdefault(name, []).append(statement)
        for statement in statements:
            for symbol in statement.below("symbol"):
                check_symbol(symbol, self.signatures, lexicon)
        self.start = Symbol(str(statements[0].children[0].children[0]))
        self.productions: dict[Symbol, list[Production]] = {}
        pending, count = [(self.start, statements[0])], 0
        for head, at in pending:
            if head not in self.productions and head not in lexicon.words:
                expanded = self.productions[head] = list(self._expand(head, at))
                pending += [(part, p.written or at) for p in expanded for part in p.parts]
                count += len(expanded)
                if len(self.productions) > _MOST_SYMBOLS or count > _MOST_PRODUCTIONS:
                    raise Mistake(
                        at,
                        f"with all their features, there are over {_MOST_SYMBOLS:,} phrases or"
                        f" {_MOST_PRODUCTIONS:,} alternatives, the limit. Use fewer features.",
                    )

    def _expand(self, head: Symbol, at: Syntax) -> Iterator[Production]:
        given = {self.features.owners[value]: value for value in head.values}
        if free := [feature for feature in self.signatures[head.name] if feature not in given]:
            for values in self.features.combinations(free, at):
                yield Production(head, (Symbol(head.name, head.values.union(values)),))
            return
        for left, *alternatives in (s.children for s in self._statements.get(head.name, ())):
            bound = {str(name): given[f] for f, name in self.features.mentioned(left).items()}
            if all(bound[name] == name for name in bound if name in self.features.owners):
                for alternative in alternatives:
                    yield from self._expand_alternative(head, bound, alternative)

    def _expand_alternative(
        self, head: Symbol, bound: Mapping[str, str], written: Syntax
    ) -> Iterator[Production]:
        labels, mentions = zip(*(part.children for part in written.children[:-1]), strict=True)
        # Each is a symbol's name, followed by the values and variables in its brackets.
        said = [[part] if isinstance(part, Token) else part.children for part in mentions]
        roles = tuple(label and str(label) for label in labels)
        agreeing = tuple(
            frozenset(self.features.of(name) for name in bracketed if name in bound)
            for _, *bracketed in said
        )
        free = {
            str(name): self.features.of(name)
            for _, *bracketed in said
            for name in bracketed
            if name not in self.features.owners and name not in bound
        }
        for values in self.features.combinations(free.values(), written):
            meaning = {**bound, **dict(zip(free, values, strict=True))}
            parts = (
                Symbol(str(symbol), frozenset(meaning.get(name, str(name)) for name in bracketed))
                for symbol, *bracketed in said
            )
            yield Production(head, tuple(parts), written, roles, agreeing)


def check_symbol(symbol: Syntax, signatures: Mapping[str, Sequence[str]], lexicon: Lexicon) -> None:
    if (name := symbol.children[0]) not in signatures:
        raise undefined("symbol", name, signatures)
    for feature, token in lexicon.features.mentioned(symbol).items():
        if feature not in signatures[name]:
            raise Mistake(
                token,
                f"{name} has no {feature}. Drop {token} here, or write {name}[{feature}] where"
                f" {name} is defined.",
            )


def _ending(productions: _Alternatives, lexicon: Lexicon) -> _Alternatives:
    """Those that can lead to words alone."""
    ends, known = set(lexicon.words), -1
    while len(ends) > known:
        known = len(ends)
        for head, alternatives in reversed(list(productions.items())):
            if head not in ends and any(ends.issuperset(p.parts) for p in alternatives):
                ends.add(head)
    return {
        head: [production for production in alternatives if ends.issuperset(production.parts)]
        for head, alternatives in productions.items()
        if head in ends
    }


def _check_all_are_used(
    productions: _Alternatives, ending: _Alternatives, statements: Sequence[Syntax]
) -> None:
    """Agreement may rule out some values of an alternative, but not all of them."""
    tried, used = _by_written(productions), _by_written(ending)
    for written in (written for statement in statements for written in statement.children[1:]):
        if id(written) not in tried:
            start = statements[0].children[0].children[0]
            raise Mistake(written, f"no sentence uses this, as nothing under {start} leads to it.")
        if id(written) not in used:
            raise _dead_end(tried[id(written)], productions, ending)


def _by_written(productions: _Alternatives) -> dict[int, Production]:
    """One production for each alternative in the file, by the identity of its syntax."""
    return {
        id(production.written): production
        for alternatives in productions.values()
        for production in alternatives
    }


def _dead_end(production: Production, productions: _Alternatives, ending: _Alternatives) -> Mistake:
    path: list[Production] = []
    while production not in path:
        path.append(production)
        part = next(p for p in production.parts if p in productions and p not in ending)
        if not productions[part]:
            at = next(step.written for step in reversed(path) if step.written)
            return Mistake(at, f"{part} is needed here, but no line defines it with those values.")
        production = productions[part][0]
    return _endless(
        path[path.index(production) :], "never ends", "Add an alternative without recursion."
    )


def _endless(loop: Sequence[Production], fault: str, remedy: str) -> Mistake:
    written = [production for production in loop if production.written]
    shown = ", then ".join(map(str, written[:4]))
    return Mistake(written[0].written, f"the recursion {shown} {fault}. {remedy}")


def _reached(start: Symbol, productions: _Alternatives) -> list[Symbol]:
    reached, known = [start], {start}
    for part in (part for head in reached for p in productions[head] for part in p.parts):
        if part in productions and part not in known:
            reached.append(part)
            known.add(part)
    return reached


def _weighted(productions: Sequence[Production]) -> WeightedChoice[Production]:
    """An alternative's weight is shared evenly among the values that its variables may take."""
    ways: dict[int, list[Production]] = {}
    for production in productions:
        ways.setdefault(id(production.written), []).append(production)
    weighted = []
    for variants in ways.values():
        written = variants[0].written
        weight = weight_of(written.children[-1] if written else None)
        weighted += [(production, weight / len(variants)) for production in variants]
    return WeightedChoice(weighted)


def _bottom_up(productions: _Alternatives) -> list[Symbol]:
    below = {
        head: [part for production in alternatives for part in production.parts]
        for head, alternatives in productions.items()
    }
    return list(graphlib.TopologicalSorter(below).static_order())


def _check_no_loop(productions: _Alternatives) -> None:
    single = {
        head: [production for production in alternatives if len(production.parts) == 1]
        for head, alternatives in productions.items()
    }
    try:
        _bottom_up(single)
    except graphlib.CycleError as error:
        _message, (_repeated, *upward) = error.args
        cycle = upward[::-1]
        loop = [
            production
            for head in cycle
            for production in single[head]
            if production.parts[0] in cycle
        ]
        raise _endless(loop, "adds no word", "Remove one of its steps.") from None


def _check_recursion_ends(choices: Mapping[Symbol, WeightedChoice[Production]]) -> None:
    """Sentences have a finite mean length only if a phrase holds under one of its kind on average.

    That average is the spectral radius of the expected counts among phrases that hold each other.
    """
    from scipy.sparse.csgraph import connected_components  # Slow to import, and seldom needed.

    index = {head: number for number, head in enumerate(choices)}
    expected = np.zeros((len(index), len(index)))
    for head, choice in choices.items():
        for production, share in zip(choice.options, choice.shares, strict=True):
            for part in filter(index.__contains__, production.parts):
                expected[index[head], index[part]] += share
    count, labels = connected_components(expected > 0, connection="strong")
    for inside in (labels == label for label in range(count)):
        if (rate := abs(np.linalg.eigvals(expected[np.ix_(inside, inside)])).max()) > 1 - 1e-9:
            heads = [head for head in choices if inside[index[head]]]
            loop = [p for head in heads for p in choices[head].options if set(p.parts) & set(heads)]
            fault = f"is so likely that sentences grow without end, by {rate:.2f} at each level"
            raise _endless(loop, fault, "Give the alternatives without recursion more weight.")
