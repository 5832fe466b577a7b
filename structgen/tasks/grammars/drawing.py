"""Examples drawn from a grammar. Each is checked as it is made, so the splits are sound."""

from collections.abc import Callable, Iterable, Iterator
from random import Random

from structgen.errors import InputError
from structgen.tasks.examples import normalize
from structgen.tasks.generation import Drawn
from structgen.tasks.grammars.definition import Grammar
from structgen.tasks.grammars.sentences import DerivedSentence
from structgen.tasks.grammars.syntax import Syntax

# A grammar has run dry once so many draws in a row give under this share of new sentences.
_PATIENCE, _LEAST_YIELD = 30_000, 0.001


def emitted(grammar: Grammar, rng: Random) -> Iterator[str]:
    """Sentences without end, as the phrases give them. Each is drawn by itself, so some recur."""
    while True:
        shapes = (grammar.draw_shape(rng) for _ in range(_PATIENCE))
        shape = next((s for s in shapes if s and not _is_thinned_out(s.chance, rng)), None)
        if shape is None:
            raise grammar.error(
                grammar.phrases.first,
                f"{_PATIENCE:,} draws gave no sentence. Check `longest` and the weights.",
            )
        yield shape.draw(rng).text(shape.source)


def ambiguous(
    grammar: Grammar, count: int, rng: Random, taken: Iterable[str], *, is_weighted: bool
) -> list[Drawn]:
    """Copies of any sentence, and transformations of those that are not withheld."""

    def attempt() -> Drawn | None:
        shape = grammar.draw_shape(rng)
        if not shape or (is_weighted and _is_thinned_out(shape.chance, rng)):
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

    examples = _distinct(attempt, count, taken)
    if len(examples) < count:
        raise _run_dry(grammar, examples, count, grammar.phrases.first, "for train, dev and test")
    return examples


def disambiguating(
    grammar: Grammar,
    count: int,
    rng: Random,
    taken: Iterable[str],
    *,
    is_weighted: bool,
    copy_passes: Callable[[Drawn], bool],
) -> tuple[list[Drawn], list[Drawn]]:
    """Transformations of withheld sentences that suit gen, and on which the rules differ.

    The second list has those that were left out because a copy of the source would pass them.
    """
    left_out: dict[str, Drawn] = {}

    def attempt() -> Drawn | None:
        if not ((shape := grammar.draw_shape(rng)) and shape.suits_gen):
            return None
        if is_weighted and _is_thinned_out(shape.gen_chance, rng):
            return None
        sentence = shape.draw(rng)
        target, linear = sentence.text(shape.hierarchical), sentence.text(shape.linear)
        if normalize(target) == normalize(linear):
            return None
        if copy_passes(drawn := _drawn(grammar.tag, sentence, target, linear)):
            left_out[drawn.source] = drawn
            return None
        return drawn

    examples = _distinct(attempt, count, taken)
    if left_out and not examples:
        raise grammar.error(
            grammar.hierarchical.written,
            "on every sentence for gen, a copy of the source would pass for one rule's output, as"
            f" with {next(iter(left_out))!r}. Give the source a form that both rules change, such"
            " as a verb in the past that they put in the present.",
        )
    if len(examples) < count:
        at = grammar.statement("gen") or grammar.statement("withhold")
        kind = "of this kind on which the two rules differ"
        if left_out:
            kind += f", apart from {len(left_out):,} that a copy of the source would pass"
        raise _run_dry(grammar, examples, count, at, kind)
    return examples, list(left_out.values())


def _is_thinned_out(chance: float, rng: Random) -> bool:
    # A grammar without weights takes no number here, and so keeps the examples of each seed.
    return chance < 1 and rng.random() >= chance


def _drawn(
    tag: str, sentence: DerivedSentence, target: str = "", linear: str | None = None
) -> Drawn:
    shape, words = sentence.shape, sentence.words(sentence.shape.source)
    source, brackets = " ".join(words), shape.brackets.format(*words)
    return Drawn(
        tag, source, target or source, shape.stratum, linear, brackets, shape.constructions
    )


def _distinct(attempt: Callable[[], Drawn | None], count: int, taken: Iterable[str]) -> list[Drawn]:
    """`count` examples of distinct sentences that are not `taken`, or fewer if they run dry."""
    examples, seen = list[Drawn](), set(taken)
    while True:
        before = len(examples)
        for _ in range(_PATIENCE):
            if len(examples) == count:
                return examples
            if (drawn := attempt()) and (sentence := normalize(drawn.source)) not in seen:
                seen.add(sentence)
                examples.append(drawn)
        if len(examples) - before < _LEAST_YIELD * _PATIENCE:
            return examples


def _run_dry(
    grammar: Grammar, examples: list[Drawn], count: int, at: Syntax | None, kind: str
) -> InputError:
    if not examples:
        return grammar.error(
            at,
            f"{_PATIENCE:,} draws gave no new sentence {kind}. One of the grammar's sentences is"
            f" {grammar.example()!r}. Check the rules, withhold, gen, the weights and the sizes.",
        )
    return grammar.error(
        at,
        f"the grammar gives too few distinct sentences {kind}. It ran dry after {len(examples):,},"
        f" such as {examples[0].source!r}, and at least {count:,} are needed. Add words, give the"
        " rare alternatives more weight, or ask for fewer, as with `size gen: 1000`.",
    )
