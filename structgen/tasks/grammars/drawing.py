"""Examples drawn from a grammar. Each is checked as it is made, so the splits are sound."""

from collections.abc import Callable, Iterable
from random import Random

from structgen.errors import InputError
from structgen.tasks.examples import normalize
from structgen.tasks.generation import Drawn
from structgen.tasks.grammars.sentences import Grammar, Sentence
from structgen.tasks.grammars.syntax import Syntax

# A grammar has run dry once so many draws in a row give under this share of new sentences.
_PATIENCE, _LEAST_YIELD = 30_000, 0.001


def ambiguous(grammar: Grammar, count: int, rng: Random, taken: Iterable[str]) -> list[Drawn]:
    """Copies of any sentence, and transformations of those that are not withheld."""

    def attempt() -> Drawn | None:
        if not (shape := grammar.draw_shape(rng)):
            return None
        if grammar.copy_tag and rng.random() < 0.5:
            return _drawn(grammar.copy_tag, shape.draw(rng))
        if shape.is_withheld:
            return None
        sentence = shape.draw(rng)
        drawn = _drawn(grammar.tag, sentence, sentence.text(shape.hierarchical))
        if shape.linear != shape.hierarchical:
            linear = sentence.text(shape.linear)
            if normalize(linear) != normalize(drawn.target):
                raise grammar.error(
                    grammar.statement("withhold"),
                    f"training would tell the rules apart. For {drawn.source!r}, which is not"
                    f" withheld, the hierarchical rule gives {drawn.target!r} and the linear rule"
                    f" {linear!r}. Withhold such sentences too, or change a rule.",
                )
        return drawn

    found = _distinct(attempt, count, taken)
    if len(found) < count:
        raise _run_dry(grammar, found, count, grammar.phrases.first, "for train, dev and test")
    return found


def disambiguating(grammar: Grammar, count: int, rng: Random, taken: Iterable[str]) -> list[Drawn]:
    """Transformations of withheld sentences that suit gen, and on which the rules differ."""

    def attempt() -> Drawn | None:
        if not ((shape := grammar.draw_shape(rng)) and shape.suits_gen):
            return None
        sentence = shape.draw(rng)
        target, linear = sentence.text(shape.hierarchical), sentence.text(shape.linear)
        differ = normalize(target) != normalize(linear)
        return _drawn(grammar.tag, sentence, target, linear) if differ else None

    found = _distinct(attempt, count, taken)
    if len(found) < count:
        at = grammar.statement("gen") or grammar.statement("withhold")
        raise _run_dry(grammar, found, count, at, "of this kind on which the two rules differ")
    return found


def _drawn(tag: str, sentence: Sentence, target: str = "", linear: str | None = None) -> Drawn:
    shape, words = sentence.shape, sentence.words(sentence.shape.source)
    source, brackets = " ".join(words), shape.brackets.format(*words)
    return Drawn(
        tag, source, target or source, shape.stratum, linear, brackets, shape.constructions
    )


def _distinct(attempt: Callable[[], Drawn | None], count: int, taken: Iterable[str]) -> list[Drawn]:
    """`count` examples of distinct sentences that are not `taken`, or fewer if they run dry."""
    found, seen = list[Drawn](), set(taken)
    while True:
        before = len(found)
        for _ in range(_PATIENCE):
            if len(found) == count:
                return found
            if (drawn := attempt()) and (sentence := normalize(drawn.source)) not in seen:
                seen.add(sentence)
                found.append(drawn)
        if len(found) - before < _LEAST_YIELD * _PATIENCE:
            return found


def _run_dry(
    grammar: Grammar, found: list[Drawn], count: int, at: Syntax | None, kind: str
) -> InputError:
    if not found:
        return grammar.error(
            at,
            f"{_PATIENCE:,} draws gave no new sentence {kind}. One of the grammar's sentences is"
            f" {grammar.example()!r}. Check the rules, withhold, gen and the sizes.",
        )
    return grammar.error(
        at,
        f"the grammar gives too few distinct sentences {kind}. It ran dry after {len(found):,},"
        f" such as {found[0].source!r}, and at least {count:,} are needed. Add words, give the"
        " rare alternatives more weight, or ask for fewer, as with `size gen: 1000`.",
    )
