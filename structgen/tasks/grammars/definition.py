"""What a grammar file defines: its words, phrases, rules, conditions and metrics."""

import functools
from random import Random

from lark import Token

from structgen import files
from structgen.counts import parse_count
from structgen.errors import InputError
from structgen.settings import limits
from structgen.tasks.examples import normalize, read_bounded, words_of
from structgen.tasks.folders import SPLITS
from structgen.tasks.grammars import layout, syntax, word_lists
from structgen.tasks.grammars.lexicon import Features, Lexicon, weight_of
from structgen.tasks.grammars.phrases import Phrases
from structgen.tasks.grammars.rules import TransformRule
from structgen.tasks.grammars.selections import (
    NodeCondition,
    Selections,
)
from structgen.tasks.grammars.sentences import DerivedSentence, Metric, Shape, ShapeWeight
from structgen.tasks.grammars.syntax import Mistake, Syntax, undefined, unquoted
from structgen.tasks.outputs import AUXILIARY_METRICS, OUTPUT_METRICS
from structgen.tasks.scoring import CLASSES

LONGEST = 100  # Words in a sentence.
_MOST_CHARACTERS = 1_000_000
_REMEMBERED = 2**15  # Shapes, and parses.
# The statements that are needed, each with an example.
_OF_LANGUAGE = {"phrase": 'S -> NP VP "."'}
_OF_RULES = {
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
def read_grammar(text: str, path: str, *, needs_rules: bool = True) -> "Grammar":
    try:
        return Grammar(text, path, needs_rules=needs_rules)
    except Mistake as mistake:
        raise mistake.in_file(path) from None
    except RecursionError:
        raise InputError(f"{path}: an expression is nested too deeply. Simplify it.") from None


class Grammar:
    """A language and, unless it only emits sentences, two rules that transform them."""

    def __init__(self, text: str, path: str, *, needs_rules: bool) -> None:
        text = layout.tidied(text)
        self._path, self._file = path, syntax.parse(text)
        self.digest = files.digest(list(syntax.content(self._file)))
        has_rules = needs_rules or any(map(self._all, _OF_RULES))
        for kind, example in (_OF_LANGUAGE | _OF_RULES if has_rules else _OF_LANGUAGE).items():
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
        if has_rules:
            self._read_rules(selections)
        # Thousands of sentences share a shape, and all that depends on structure is found once.
        self._shape = functools.lru_cache(_REMEMBERED)(functools.partial(Shape, self))
        self._derivations = functools.lru_cache(_REMEMBERED)(self.phrases.parse)

    def draw_shape(self, rng: Random) -> Shape | None:
        derivation = self.phrases.draw(rng, self.longest)
        return self._shape(derivation) if derivation else None

    def parse(self, source: str) -> list[DerivedSentence]:
        """Each way in which the grammar gives `source`."""
        readings = [self.lexicon.readings.get(word, {}) for word in words_of(source)]
        if not (all(readings) and len(readings) <= LONGEST):
            return []
        shapes = map(self._shape, self._derivations(tuple(map(tuple, readings))))
        return [
            DerivedSentence(
                shape,
                [reading[symbol] for reading, symbol in zip(readings, shape.symbols, strict=True)],
            )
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
        statements: dict[str, Syntax] = {}
        for statement in self._all(kind):
            first = statements.setdefault(str(statement.children[0]) if by_name else "", statement)
            if first is not statement:
                raise Mistake(statement, f"line {first.meta.line} already says this. Keep one.")
        return statements

    def _read_settings(self) -> None:
        tag, copy, longest = map(self.statement, ("tag", "copy_tag", "longest"))
        self.tag: str = tag.children[0].lower() if tag else ""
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
        self.constructions: dict[str, NodeCondition] = {}
        for name, statement in self._named("construction", by_name=True).items():
            if name in (*selections.roles, self.tag, self.copy_tag, "copy"):
                raise Mistake(statement, f"{name} also names a part or a tag. Rename one.")
            condition = selections.condition(statement.children[1], self.constructions)
            self.constructions[name] = condition
        self.weights, self.gen_weights = (
            [
                ShapeWeight(weight_of(factor), selections.condition(condition, self.constructions))
                for factor, condition in (statement.children for statement in self._all(kind))
            ]
            for kind in ("weight", "gen_weight")
        )

    def _read_rules(self, selections: Selections) -> None:
        withhold = self._named("withhold")[""]
        self.withhold, self.gen = (
            selections.condition(statement.children[0], self.constructions)
            for statement in (withhold, self.statement("gen") or withhold)
        )
        self.hierarchical, self.linear = (
            TransformRule(self._named(kind)[""], selections) for kind in ("hierarchical", "linear")
        )
        self.metrics = {
            name: _metric(statement, selections)
            for name, statement in self._named("metric", by_name=True).items()
        }

    def _check_words_are_used(self) -> None:
        """A misspelt class would otherwise lose its words in silence."""
        used = {s.children[0] for p in self._all("phrase") for s in p.below("symbol")}
        for inserted in self._file.below("agreeing"):
            used |= self.lexicon.classes(normalize(unquoted(inserted.children[0])))
        for name in (statement.children[0].children[0] for statement in self._all("words")):
            if name not in used:
                raise Mistake(name, f"no phrase or rule uses {name}. Use it, or remove it.")


def _metric(statement: Syntax, selections: Selections) -> Metric:
    name, written = statement.children
    if name in _NOT_METRICS or name.endswith("tokens"):
        raise Mistake(name, f"results already have a key like {name}. Choose another name.")
    if written.data != "output_word":
        return Metric(statement, selection=selections.selection(written))
    if not (number := int(written.children[0])):
        raise Mistake(statement, "words are counted from 1.")
    return Metric(statement, position=number - 1)
