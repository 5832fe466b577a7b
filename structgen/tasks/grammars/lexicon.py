"""A grammar's features, and its words with their forms."""

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from random import Random
from typing import Generic, NamedTuple, TypeVar

from lark import Token

from structgen.tasks.examples import normalize
from structgen.tasks.grammars.syntax import Mistake, Syntax, one_word, undefined

_MOST_COMBINATIONS = 1000

Values = frozenset[str]  # Of features. A value's name says which feature it is of.
Lexeme = Mapping[Values, str]  # A word's forms.
_Option = TypeVar("_Option")


class Symbol(NamedTuple):
    """A kind of phrase or of word. A word that is written in a phrase is named with its quotes."""

    name: str
    values: Values = frozenset()

    def __str__(self) -> str:
        return f"{self.name}[{', '.join(sorted(self.values))}]" if self.values else self.name


class WeightedChoice(Generic[_Option]):
    """Options with weights."""

    def __init__(self, weighted: Sequence[tuple[_Option, float]]) -> None:
        self.options = [option for option, _ in weighted]
        total = math.fsum(weight for _, weight in weighted)
        self.shares = [weight / total for _, weight in weighted]
        self._bounds = list(itertools.accumulate(self.shares[:-1]))

    def draw(self, rng: Random) -> _Option:
        # Of Random's methods, only random() is promised to repeat in other Python versions.
        return self.options[bisect.bisect(self._bounds, rng.random())]


def weight_of(token: Token | None) -> float:
    if token is not None and not float(token):
        raise Mistake(token, "a weight must be above 0. Raise it, or remove what it weighs.")
    return float(token or 1)


class Features:
    def __init__(self, statements: Iterable[Syntax]) -> None:
        self.values: dict[str, list[str]] = {}
        self.owners: dict[str, str] = {}  # The feature of each value.
        names: list[Token] = []
        for feature, *values in (statement.children for statement in statements):
            for name in (feature, *values):
                if name in names:
                    raise Mistake(name, f"{name} already names a feature or a value. Rename one.")
                names.append(name)
            self.values[str(feature)] = list(map(str, values))
            self.owners |= dict.fromkeys(map(str, values), str(feature))

    def of(self, name: Token) -> str:
        """The feature that a value is of, or that a variable such as `number2` stands for."""
        if name in self.owners:
            return self.owners[name]
        for feature in (str(name), name.rstrip("0123456789")):
            if feature in self.values:
                return feature
        raise undefined("feature or value", name, [*self.values, *self.owners])

    def mentioned(self, symbol: Syntax) -> dict[str, Token]:
        """What the brackets of a symbol say, by feature."""
        by_feature: dict[str, Token] = {}
        for name in symbol.children[1:]:
            if by_feature.setdefault(self.of(name), name) is not name:
                raise Mistake(name, f"{self.of(name)} is given twice in one pair of brackets.")
        return by_feature

    def fixed(self, names: Iterable[Token]) -> Values:
        for name in (names := list(names)):
            if name not in self.owners:
                raise undefined("value", name, self.owners)
        if len({self.owners[name] for name in names}) < len(names):
            raise Mistake(names[0], f"{', '.join(names)} holds two values of one feature.")
        return frozenset(map(str, names))

    def combinations(self, features: Iterable[str], at: Syntax) -> Iterator[tuple[str, ...]]:
        """A value for each feature, in every way. The last feature changes fastest."""
        options = [self.values[feature] for feature in features]
        if math.prod(map(len, options)) > _MOST_COMBINATIONS:
            raise Mistake(
                at,
                f"its features combine in over {_MOST_COMBINATIONS:,} ways, the limit. Use fewer.",
            )
        return itertools.product(*options)

    def changed(self, values: Values, new: Iterable[str]) -> Values:
        """`values`, in which those of `new` replace others of the same feature."""
        by_feature = {self.owners[value]: value for value in new}
        return frozenset(by_feature.get(self.owners[value], value) for value in values)


class Lexicon:
    def __init__(self, statements: Iterable[Syntax], literals: Iterable[str], features: Features):
        self.features = features
        self.signatures: dict[str, list[str]] = {}  # The features of each class of words.
        entries: dict[Symbol, list[tuple[Lexeme, float]]] = {
            Symbol(f'"{word}"'): [({frozenset(): word}, 1)] for word in literals
        }
        for statement in statements:
            for symbol, lexeme, weight in self._entries(statement):
                entries.setdefault(symbol, []).append((lexeme, weight))
        self.words = {symbol: WeightedChoice(weighted) for symbol, weighted in entries.items()}
        self.readings: dict[str, dict[Symbol, Lexeme]] = {}  # Of each word in normal form.
        for symbol, choice in self.words.items():
            for lexeme in choice.options:
                word = normalize(lexeme[symbol.values])
                self.readings.setdefault(word, {}).setdefault(symbol, lexeme)

    def _entries(self, statement: Syntax) -> Iterator[tuple[Symbol, Lexeme, float]]:
        head, *words = statement.children
        name, said = str(head.children[0]), self.features.mentioned(head)
        if set(signature := self.signatures.setdefault(name, list(said))) != set(said):
            raise Mistake(
                head,
                f"an earlier line gives {name} the features [{', '.join(signature)}]. Give each"
                " of its lines those, or one value of each.",
            )
        fixed = [str(value) for value in said.values() if value in self.features.owners]
        varied = [feature for feature, value in said.items() if value not in fixed]
        cells = list(self.features.combinations(varied, head))
        for token, weight in (word.children for word in words):
            forms = token.split("/")
            if len(forms) != len(cells) or not all(forms):
                raise Mistake(
                    token, f"{token} has the wrong number of forms. {_how_to_list(cells)}"
                )
            for form in forms:
                one_word(token, form, "Drop the mark.")
            lexeme = {frozenset((*fixed, *c)): form for c, form in zip(cells, forms, strict=True)}
            yield from ((Symbol(name, values), lexeme, weight_of(weight)) for values in lexeme)

    def classes(self, word: str) -> set[str]:
        """The parts of speech that a word in normal form may have. Punctuation is one."""
        if not any(map(str.isalnum, word)):
            return {"punctuation"}
        return {symbol.name for symbol in self.readings.get(word, ())} or {word}


def _how_to_list(cells: Sequence[Sequence[str]]) -> str:
    if len(cells) == 1:
        return "A class without features has one. Put spaces between its words."
    order = "/".join(map(" ".join, cells))
    return f"Write {order}, with no space between or within forms, as in ice_cream/ice_creams."
