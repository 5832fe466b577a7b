"""What a grammar file says, and the sentences that are drawn from it or parsed by it."""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

from lark import Token

from structgen import files
from structgen.counts import parse_count
from structgen.errors import InputError
from structgen.settings import limits
from structgen.tasks.examples import STOPS, normalize, read_bounded, words_of
from structgen.tasks.folders import SPLITS
from structgen.tasks.grammars import layout, syntax, word_lists
from structgen.tasks.grammars.lexicon import Features, Lexeme, Lexicon, weight_of
from structgen.tasks.grammars.phrases import Derivation, Phrases
from structgen.tasks.grammars.rules import Rule, Template
from structgen.tasks.grammars.selections import Condition, Node, Selection, Selections, nodes_of
from structgen.tasks.grammars.syntax import Mistake, Syntax, undefined, unquoted
from structgen.tasks.outputs import AUXILIARY_METRICS, OUTPUT_METRICS
from structgen.tasks.scoring import CLASSES

LONGEST = 100  # Words in a sentence.
_MOST_CHARACTERS = 1_000_000
_REMEMBERED = 2**15  # Shapes, and parses.
_NEEDED = {
    "phrase": 'S -> NP VP "."',
    "tag": "tag: quest",
    "hierarchical": "hierarchical: move main to start",
    "linear": "linear: move first Aux to start",
    "withhold": "withhold: RC in subject",
}
_NOT_METRICS = (
    *CLASSES,
    *OUTPUT_METRICS,
    *AUXILIARY_METRICS,
    "examples",
    "left_out",
    "intervals",
    "total",
    "step",
    "split",
)


def read_text(path: str) -> str:
    text = "\n".join(line for _, line in read_bounded(path))
    if len(text) > _MOST_CHARACTERS:
        raise InputError(
            f"{path}: has over {_MOST_CHARACTERS:,} characters, the limit for a grammar. Check"
            " that this is the right file."
        )
    return text


@functools.lru_cache(maxsize=32)
def read_grammar(text: str, path: str) -> "Grammar":
    try:
        return Grammar(text, path)
    except Mistake as mistake:
        raise mistake.in_file(path) from None
    except RecursionError:
        raise InputError(f"{path}: an expression is nested too deeply. Simplify it.") from None


class Grammar:
    def __init__(self, text: str, path: str) -> None:
        text = layout.tidied(text)
        self._path, self._file = path, syntax.parse(text)
        self.digest = files.digest(list(syntax.content(self._file)))
        for kind, example in _NEEDED.items():
            if not self._all(kind):
                raise Mistake(None, f"has no {kind} statement. Add one, such as `{example}`.")
        self._read_settings()
        symbols = {str(symbol.children[0]) for symbol in self._file.below("symbol")}
        for statement in self._all("words"):
            word_lists.check(statement, text, symbols)
        parts = [part.children for part in self._file.below("part")]
        literals = [unquoted(word) for _, word in parts if isinstance(word, Token)]
        self.lexicon = Lexicon(self._all("words"), literals, Features(self._all("feature")))
        self.phrases = Phrases(self._all("phrase"), self.lexicon)
        self._check_words_are_used()
        selections = Selections(self.phrases, (str(role) for role, _ in parts if role))
        self._read_conditions(selections)
        self.hierarchical, self.linear = (
            Rule(self._named(kind)[""], selections) for kind in ("hierarchical", "linear")
        )
        self.metrics = {
            name: _metric(statement, selections)
            for name, statement in self._named("metric", by_name=True).items()
        }
        # Thousands of sentences share a shape, and all that depends on structure is found once.
        self._shape = functools.lru_cache(_REMEMBERED)(functools.partial(Shape, self))
        self._derivations = functools.lru_cache(_REMEMBERED)(self.phrases.parse)

    def draw_shape(self, rng: Random) -> "Shape | None":
        derivation = self.phrases.draw(rng, self.longest)
        return self._shape(derivation) if derivation else None

    def parse(self, source: str) -> list["Sentence"]:
        """Each way in which the grammar gives `source`."""
        readings = [self.lexicon.readings.get(word, {}) for word in words_of(source)]
        if not (all(readings) and len(readings) <= LONGEST):
            return []
        shapes = map(self._shape, self._derivations(tuple(map(tuple, readings))))
        return [
            Sentence(shape, [own[s] for own, s in zip(readings, shape.symbols, strict=True)])
            for shape in shapes
        ]

    def example(self) -> str:
        rng = Random("example")
        for shape in filter(None, (self.draw_shape(rng) for _ in range(10_000))):
            return shape.example()
        at = self.statement("longest") or self.phrases.first
        raise self.error(at, f"hardly a sentence has {self.longest} words or fewer, the limit.")

    def error(self, at: Syntax | Token | int | None, message: str) -> InputError:
        return Mistake(at, message).in_file(self._path)

    def statement(self, kind: str) -> Syntax | None:
        return self._named(kind).get("")

    def _all(self, kind: str) -> list[Syntax]:
        return [statement for statement in self._file.children if statement.data == kind]

    def _named(self, kind: str, *, by_name: bool = False) -> dict[str, Syntax]:
        """The statements of a kind that may stand once, or once for each name."""
        found: dict[str, Syntax] = {}
        for statement in self._all(kind):
            first = found.setdefault(str(statement.children[0]) if by_name else "", statement)
            if first is not statement:
                raise Mistake(statement, f"line {first.meta.line} already says this. Keep one.")
        return found

    def _read_settings(self) -> None:
        self.tag = self._named("tag")[""].children[0].lower()
        copy, longest = self.statement("copy_tag"), self.statement("longest")
        self.copy_tag: str | None = copy.children[0].lower() if copy else None
        if self.copy_tag == self.tag:
            raise Mistake(copy, "the rule has this tag too. Give copies another.")
        self.longest = int(longest.children[0]) if longest else LONGEST
        if not 0 < self.longest <= LONGEST:
            raise Mistake(longest, f"longest must be from 1 to {LONGEST} words.")
        self.sizes: dict[str, int] = {}
        for split, count in (s.children for s in self._named("size", by_name=True).values()):
            if split not in SPLITS:
                raise undefined("split", split, SPLITS)
            try:
                self.sizes[str(split)] = parse_count(str(count))
                limits.ITEMS.check(f"size {split}", self.sizes[split])
            except InputError as error:
                raise Mistake(count, str(error)) from None

    def _read_conditions(self, selections: Selections) -> None:
        self.constructions: dict[str, Condition] = {}
        for name, statement in self._named("construction", by_name=True).items():
            if name in (*selections.roles, self.tag, self.copy_tag, "copy"):
                raise Mistake(statement, f"{name} also names a part or a tag. Rename one.")
            condition = selections.condition(statement.children[1], self.constructions)
            self.constructions[name] = condition
        withhold = self._named("withhold")[""]
        self.withhold, self.gen = (
            selections.condition(statement.children[0], self.constructions)
            for statement in (withhold, self.statement("gen") or withhold)
        )
        self.weights, self.gen_weights = (
            [
                Weight(weight_of(factor), selections.condition(condition, self.constructions))
                for factor, condition in (statement.children for statement in self._all(kind))
            ]
            for kind in ("weight", "gen_weight")
        )

    def _check_words_are_used(self) -> None:
        """A misspelt class would otherwise lose its words in silence."""
        used = {s.children[0] for p in self._all("phrase") for s in p.below("symbol")}
        for inserted in self._file.below("agreeing"):
            used |= self.lexicon.classes(normalize(unquoted(inserted.children[0])))
        for name in (statement.children[0].children[0] for statement in self._all("words")):
            if name not in used:
                raise Mistake(name, f"no phrase or rule uses {name}. Use it, or remove it.")


class Weight(NamedTuple):
    """Sentences that meet the condition are so many times as likely as the phrases make them."""

    factor: float
    condition: Condition


class Metric(NamedTuple):
    """One word of the output must be right: the one at a position, or one of the source's."""

    written: Syntax
    position: int | None = None
    selection: Selection | None = None


def _metric(statement: Syntax, selections: Selections) -> Metric:
    name, written = statement.children
    if name in _NOT_METRICS or name.endswith("tokens"):
        raise Mistake(name, f"results already have a key like {name}. Choose another name.")
    if written.data != "output_word":
        return Metric(statement, selection=selections.selection(written))
    if not (number := int(written.children[0])):
        raise Mistake(statement, "words are counted from 1.")
    return Metric(statement, position=number - 1)


class Shape:
    """A sentence's structure and features, without its words."""

    def __init__(self, grammar: Grammar, derivation: Derivation) -> None:
        self.grammar, self.nodes = grammar, nodes_of(derivation, grammar.phrases)
        self.symbols = [node.symbol for node in self.nodes if not node.children]
        self.source: Template = [(at, symbol.values) for at, symbol in enumerate(self.symbols)]
        self._choices = [grammar.lexicon.words[symbol] for symbol in self.symbols]

    def draw(self, rng: Random) -> "Sentence":
        return Sentence(self, [choice.draw(rng) for choice in self._choices])

    @functools.cached_property
    def constructions(self) -> frozenset[str]:
        found: set[str] = set()
        with self._with_example():
            for name, holds in self.grammar.constructions.items():
                if holds(self.nodes, found):
                    found.add(name)
        return frozenset(found)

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
        origins = [word[0] if isinstance(word, tuple) else None for word in target]
        match metric.selection(self.nodes, {}):
            case [node] if node.end - node.start == 1 and node.start in origins:
                return origins.index(node.start)
        with self._with_example():
            raise Mistake(metric.written, "this must select one word, which the target keeps.")

    def example(self) -> str:
        return self.draw(Random("example")).text(self.source)

    def _chance(self, weights: Sequence[Weight]) -> float:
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


class Sentence(NamedTuple):
    shape: Shape
    lexemes: Sequence[Lexeme]

    def words(self, template: Template) -> list[str]:
        lexemes = self.lexemes
        return [word if isinstance(word, str) else lexemes[word[0]][word[1]] for word in template]

    def text(self, template: Template) -> str:
        return " ".join(self.words(template))
