"""A task that a grammar file defines."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Iterable, Mapping, Sequence
from random import Random

from structgen import files
from structgen.errors import InputError
from structgen.tasks.examples import Example, Tree, normalize, spaced, tree_of, warn_of, words_of
from structgen.tasks.generation import SIZES, Drawn, Generated
from structgen.tasks.grammars import drawing
from structgen.tasks.grammars.definition import Grammar, read_grammar, read_text
from structgen.tasks.grammars.rules import SourceWord, Template
from structgen.tasks.grammars.sentences import DerivedSentence, Metric
from structgen.tasks.scoring import PASSING_SHARE, Check, has_word_at

logger = logging.getLogger(__name__)

# How examples are drawn. A stored run goes on with the edition that it began with. The first
# ignores `weight` statements, and keeps in gen the sentences that a copy of the source passes.
FIRST_EDITION, EDITION = 1, 2
_TRIED = 200  # Examples of each kind, when a file is opened.


@dataclasses.dataclass(frozen=True, kw_only=True)
class GrammarTask(Generated):
    file: str
    edition: int = EDITION

    @functools.cached_property
    def _text(self) -> str:
        return read_text(self.file)

    @property
    def grammar(self) -> Grammar:
        return read_grammar(self._text, self.file)

    @property
    def path(self) -> files.PathLike | None:
        return None if self.is_built_in else self.file

    @property
    def definition(self) -> str | None:
        return None if self.is_built_in else self.grammar.digest

    @property
    def tags(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.grammar.copy_tag, self.grammar.tag)))

    @property
    def sizes(self) -> Mapping[str, int]:
        return SIZES | self.grammar.sizes

    @property
    def construction_names(self) -> tuple[str, ...]:
        return tuple(self.grammar.constructions)

    def check(self) -> None:
        """Refuses a faulty file at once, from a sample. Generating checks every example again."""
        grammar, rng, needed = self.grammar, Random("check"), sum(self.sizes.values())
        if (most := grammar.phrases.most_sentences) < needed:
            raise grammar.error(
                grammar.phrases.first,
                f"the grammar has too few distinct sentences: at most {most:,}, such as"
                f" {grammar.example()!r}, and the splits need {needed:,}. Add words, or ask for"
                " fewer, as with `size train: 1000`.",
            )
        # The first edition leaves nothing out, so it shows what a copy would pass.
        unfiltered = dataclasses.replace(self, edition=FIRST_EDITION)
        train = unfiltered.draw_ambiguous(min(_TRIED, needed - self.sizes["gen"]), rng, ())
        gen = unfiltered.draw_disambiguating(min(_TRIED, self.sizes["gen"]), rng, ())
        if len(train) == _TRIED and all(drawn.tag != grammar.tag for drawn in train):
            raise grammar.error(
                grammar.statement("withhold"),
                f"this withholds nearly every sentence, such as {train[0].source!r}, so training"
                " would not show the rule. Narrow it.",
            )
        for example in (drawn.example("") for drawn in train + gen):
            if example.tag == grammar.tag:
                self._check_one_target(example)
            for metric in grammar.metrics.values():
                self._position(metric, example)
        self._check_metrics_can_fail([drawn.example("") for drawn in gen])

    def draw_ambiguous(self, count: int, rng: Random, taken: Iterable[str]) -> list[Drawn]:
        is_weighted = self.edition > FIRST_EDITION
        drawn = drawing.ambiguous(self.grammar, count, rng, taken, is_weighted=is_weighted)
        return self._with_one_target(drawn)

    def draw_disambiguating(self, count: int, rng: Random, taken: Iterable[str]) -> list[Drawn]:
        is_later = self.edition > FIRST_EDITION
        kept, left_out = drawing.disambiguating(
            self.grammar,
            count,
            rng,
            taken,
            is_weighted=is_later,
            copy_passes=lambda drawn: is_later and self._copy_scores(drawn.example("")),
        )
        if left_out:
            logger.info(
                f"{self.name}: in drawing {count:,} sentences that tell the rules apart, left out"
                f" {len(left_out):,} that a copy of the source would pass, such as"
                f" {left_out[0].source!r}."
            )
        return self._with_one_target(kept)

    def classify(self, example: Example, prediction: str) -> str | None:
        if not example.linear:
            example = dataclasses.replace(example, linear=self.linear_output(example))
        return super().classify(example, prediction)

    def linear_output(self, example: Example) -> str | None:
        is_derived = example.tag == self.grammar.tag and not example.linear
        if is_derived and (sentence := self._parse(example)):
            # A user's files may hold sentences that the rules were not written for.
            with contextlib.suppress(InputError):
                ours, linear = map(
                    sentence.text, (sentence.shape.hierarchical, sentence.shape.linear)
                )
                # A slip in a published target must not make rules that agree seem to differ.
                return example.target if normalize(ours) == normalize(linear) else linear
        return example.linear

    def construction(self, example: Example) -> str | None:
        present = self.constructions(example)
        return ", ".join(name for name in self.construction_names if name in present) or None

    def constructions(self, example: Example) -> frozenset[str]:
        # Those in a folder's files may come from another version of the grammar.
        if example.constructions is not None and self.data is None:
            return example.constructions
        sentence = self._parse(example)
        return sentence.shape.constructions if sentence else frozenset()

    def tree(self, example: Example) -> Tree | None:
        if example.brackets is None and (sentence := self._parse(example)):
            return tree_of(sentence.shape.brackets.format(*spaced(example.source).split()), "")
        return super().tree(example)

    def auxiliaries(self, example: Example) -> tuple[int, int] | None:
        if sentence := self._parse(example):
            with contextlib.suppress(InputError):
                first, main = map(_fronted, (sentence.shape.linear, sentence.shape.hierarchical))
                return (first, main) if first and main else None
        return None

    def withheld(self, examples: Sequence[Example], split: str = "") -> list[str]:
        withheld = super().withheld(examples, split)
        metrics = [name for name, metric in self.grammar.metrics.items() if metric.selection]
        if metrics and (strays := self._strays(examples)):
            what = f"sentences outside the grammar, which {' and '.join(metrics)} cannot judge"
            warn_of(strays, what, "It is withheld.")
            withheld += [metric for metric in metrics if metric not in withheld]
        return withheld

    @property
    def _stream(self) -> str:
        return f"grammar {self.grammar.tag}"  # Not its name: a renamed file has the same examples.

    def _parse(self, example: Example) -> DerivedSentence | None:
        return next(iter(self.grammar.parse(example.source)), None)

    def _accepts(self, example: Example) -> bool:
        return self._parse(example) is not None

    def _checks(self) -> dict[str, Check]:
        return super()._checks() | {
            name: functools.partial(self._passes, metric)
            for name, metric in self.grammar.metrics.items()
        }

    def _copy_scores(self, example: Example) -> bool:
        """Whether the source is one rule's output already, or has the word that a metric wants."""
        metrics = self.grammar.metrics.values()
        has_word = (self._passes(metric, example, example.source) for metric in metrics)
        return self.copy_passes(example) or any(has_word)

    def _passes(self, metric: Metric, example: Example, output: str) -> bool:
        position = self._position(metric, example)
        if position is None or not has_word_at(position, example, output):
            return False
        if not metric.selection:
            return True
        # A word of the source can be found again only in an output that has the target's form.
        ours, theirs = words_of(example.target), words_of(output)
        classes, pairs = self.grammar.lexicon.classes, zip(ours, theirs, strict=True)
        return len(ours) == len(theirs) and all(a == b or classes(a) & classes(b) for a, b in pairs)

    def _position(self, metric: Metric, example: Example) -> int | None:
        """Of the word in the target that `metric` asks about."""
        if not metric.selection:
            return metric.position
        sentence = self._parse(example)
        is_copy = example.tag == self.grammar.copy_tag
        return sentence.shape.position(metric, is_copy=is_copy) if sentence else None

    def _with_one_target(self, rows: list[Drawn]) -> list[Drawn]:
        """Stored runs keep the examples that they have, and built-ins are known to be sound."""
        if self.edition > FIRST_EDITION and not self.is_built_in:
            for drawn in rows:
                if drawn.tag == self.grammar.tag:
                    self._check_one_target(drawn.example(""))
        return rows

    def _check_one_target(self, example: Example) -> None:
        readings = self.grammar.parse(example.source)
        if len(readings) < 2:
            return
        for sentence in readings:
            other = example.target
            with contextlib.suppress(InputError):  # The rule may not apply to that reading.
                other = sentence.text(sentence.shape.hierarchical)
            if normalize(other) != normalize(example.target):
                raise self.grammar.error(
                    self.grammar.hierarchical.written,
                    f"the grammar has two readings of {example.source!r}, for which this rule"
                    f" gives {example.target!r} and {other!r}. No model could know which is meant."
                    " Change the words or phrases that make it ambiguous.",
                )

    def _check_metrics_can_fail(self, gen: Sequence[Example]) -> None:
        for name, passes in self._checks().items():
            lucky = [example for example in gen if self._is_passed_by_wrong_rule(passes, example)]
            if len(lucky) > PASSING_SHARE * len(gen):
                first = lucky[0]
                raise self.grammar.error(
                    self.grammar.metrics.get(name, self.grammar.hierarchical).written,
                    f"on most of gen, a copy of the source or the linear rule would pass {name},"
                    f" as for {first.source!r}, whose target is {first.target!r}. Change this.",
                )


def _fronted(output: Template) -> int | None:
    """The position of the source's word that opens `output`, if no other word has moved."""
    if not isinstance(output[0], SourceWord):
        return None
    first, *rest = (word.position for word in output if isinstance(word, SourceWord))
    return first if rest == sorted(rest) else None
