"""How outputs are scored: a task's rules and metrics, and their shares of a split."""

import collections
import functools
import itertools
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from structgen.errors import InputError
from structgen.tasks.english_clauses import COPY_TAG
from structgen.tasks.examples import Example, normalize, warn_of, words_of
from structgen.tasks.folders import is_generalization
from structgen.tasks.outputs import (
    AUXILIARY_METRICS,
    OUTPUT_METRICS,
    Deleted,
    Fronted,
    OutputClass,
    Rivals,
)

SCORING_VERSION = 2  # Results that lack it could count a copy for a rule.
CLASSES = ("hierarchical", "linear", "other")  # By an output's opening.
# A metric is withheld if a wrong rule passes it on more than this share of the examples.
PASSING_SHARE = 0.5
_REMEMBERED_OUTPUTS = 8  # For each example. Checkpoints and seeds mostly write the same few.

Check = Callable[[Example, str], bool]  # Whether an output is right by one metric.


class Verdict(NamedTuple):
    """What one output is. A field is None where the example cannot tell."""

    is_correct: bool
    opening: str | None  # One of `CLASSES`.
    whole: OutputClass | None
    fronted: Fronted | None
    deleted: Deleted | None
    counts: bool  # It is in no share if a copy is one rule's output, or if it was trained on.
    metrics: frozenset[str]  # The shares that it adds to.


class Rules:
    """The two rules that compete to explain a task, as far as its examples give them."""

    def score(
        self,
        examples: Sequence[Example],
        predictions: Sequence[str],
        withheld: Collection[str] | None = None,
    ) -> dict[str, float]:
        """The shares but for the `withheld`: by default, those that these examples cannot bear."""
        check_counts(examples, predictions)
        scorer = Scorer(self, examples, self.withheld(examples) if withheld is None else withheld)
        return scorer.shares(scorer.verdicts(predictions))

    def judge(self, example: Example, output: str) -> Verdict:
        return Scorer(self, [example]).verdicts([output])[0]

    def withheld(self, examples: Sequence[Example], split: str = "") -> list[str]:
        """The metrics that a copy of the source or the linear rule would mostly pass. It warns.

        Outside gen, a copy or the linear rule's output may be the very thing that is asked for.
        """
        left_out = list(itertools.compress(examples, self.passed_by_copy(examples, split)))
        warn_of(left_out, "examples that a copy of the source would pass", "They are in no share.")
        if len(left_out) == len(examples):
            return list(self._checks())
        judged = examples if split == "gen" else _transformed(examples)
        uncounted = set(left_out)
        wrong_outputs = [(e, self._wrong_outputs(e, split)) for e in judged if e not in uncounted]
        metrics = []
        for metric, passes in self._checks().items():
            passed_anyway = [
                e for e, outputs in wrong_outputs if any(passes(e, output) for output in outputs)
            ]
            if len(passed_anyway) > PASSING_SHARE * len(wrong_outputs):
                warn_of(passed_anyway, cannot_fail(metric), "It is withheld.")
                metrics.append(metric)
        return metrics

    def linear_output(self, example: Example) -> str | None:
        return example.linear

    def classify(self, example: Example, prediction: str) -> str | None:
        """The rule that `prediction` opens as, from `CLASSES`; None unless the rules differ."""
        target, linear = example.target, example.linear
        if linear is None or example.is_target(linear):
            return None
        if _is_copy(example, prediction):
            return "other"
        for name, rule, rival in (("hierarchical", target, linear), ("linear", linear, target)):
            # Where the rules part before this one changes anything, a copy agrees with it so far.
            if _follows(prediction, rule, rival) and not _follows(prediction, example.source, rule):
                return name
        return "other"

    def rules_differ(self, example: Example) -> bool:
        return self.classify(example, example.target) is not None

    def rivals(self, example: Example) -> Rivals | None:
        """None unless the rules differ."""
        linear = self.linear_output(example) if self.rules_differ(example) else None
        if linear is None:
            return None
        return Rivals.of(*(tuple(words_of(t)) for t in (example.source, example.target, linear)))

    def copy_passes(self, example: Example) -> bool:
        """Whether the rules differ, and one of them leaves the source as it is."""
        outputs = filter(None, (example.target, self.linear_output(example)))
        return any(_is_copy(example, output) for output in outputs) and self.rules_differ(example)

    def passed_by_copy(self, examples: Sequence[Example], split: str = "") -> list[bool]:
        """Which are no evidence of a rule. In gen, that needs no linear output to be seen."""
        asked = {e.tag for e in _transformed(examples)} if is_generalization(split) else set()
        return [
            (example.tag in asked and example.is_target(example.source))
            or self.copy_passes(example)
            for example in examples
        ]

    def _checks(self) -> dict[str, Check]:
        return {"sequence_accuracy": Example.is_target}

    def _wrong_outputs(self, example: Example, split: str) -> list[str]:
        """What a model would write that has learned no more than to copy, or the linear rule."""
        linear = self.linear_output(example)
        if linear and (split == "gen" or not example.is_target(linear)):
            return [example.source, linear]
        return [example.source]

    def _is_passed_by_wrong_rule(self, passes: Check, example: Example) -> bool:
        """Whether a copy or the linear rule would pass a metric on this example of gen."""
        return any(passes(example, output) for output in self._wrong_outputs(example, "gen"))


class Scorer:
    """Scores outputs on one split. Keep it for every checkpoint: it remembers its verdicts."""

    def __init__(
        self,
        rules: Rules,
        examples: Sequence[Example],
        withheld: Collection[str] = (),
        split: str = "",
    ) -> None:
        self.examples, self._rules, self.checks = examples, rules, rules._checks()
        self._rivals = list(map(rules.rivals, examples))
        _task_name, _, split_name = split.rpartition(".")
        passed = zip(examples, rules.passed_by_copy(examples, split_name), strict=True)
        self._counts = [not (example.is_seen or is_passed) for example, is_passed in passed]
        self.withheld = withheld
        counted = list(itertools.compress(self._rivals, self._counts))
        self.total, self.left_out = len(counted), len(examples) - len(counted)
        # A share is given only if every counted example can add to it.
        metrics = list(self.checks)
        if all(counted):
            metrics += [*CLASSES, *OUTPUT_METRICS]
        if all(rivals and rivals.question for rivals in counted):
            metrics += AUXILIARY_METRICS
        self.metrics = [name for name in dict.fromkeys(metrics) if counted and name not in withheld]
        self._verdict = functools.lru_cache(_REMEMBERED_OUTPUTS * len(examples))(self._judge)

    def verdicts(self, outputs: Sequence[str]) -> list[Verdict]:
        check_counts(self.examples, outputs)
        return list(map(self._verdict, itertools.count(), outputs))

    def shares(self, verdicts: Sequence[Verdict]) -> dict[str, float]:
        tally = collections.Counter(verdict.metrics for verdict in verdicts)
        return {
            metric: sum(count for passed, count in tally.items() if metric in passed) / self.total
            for metric in self.metrics
        }

    @functools.cached_property
    def categories(self) -> dict[str, int]:
        """How many counted examples each category has, if the split's file gives several."""
        sizes = self._count_categories(self._counts)
        is_scored = len(sizes) > 1 and "sequence_accuracy" in self.metrics
        return dict(sorted(sizes.items())) if is_scored else {}

    def by_category(self, verdicts: Sequence[Verdict]) -> dict[str, float]:
        """The sequence accuracy of each of `categories`."""
        right = self._count_categories([v.counts and v.is_correct for v in verdicts])
        return {name: right[name] / size for name, size in self.categories.items()}

    def _count_categories(self, chosen: Sequence[bool]) -> collections.Counter[str]:
        examples = (e for e in itertools.compress(self.examples, chosen) if e.brackets is None)
        return collections.Counter(name for e in examples for name in e.constructions or ())

    def _judge(self, index: int, output: str) -> Verdict:
        example, rivals = self.examples[index], self._rivals[index]
        is_correct = example.is_target(output)
        opening = whole = fronted = deleted = None
        if rivals:
            words = tuple(words_of(output))
            opening, whole = self._rules.classify(example, output), rivals.classify(words)
            if rivals.question:
                fronted, deleted = rivals.question.fronted(words), rivals.question.deleted(words)
        passed = {kind.metric for kind in (whole, fronted, deleted) if kind}
        if whole is OutputClass.COPY:
            opening = "other"
        elif is_correct or not _is_copy(example, output):
            passed.update(name for name, passes in self.checks.items() if passes(example, output))
        if opening:
            passed.add(opening)
        counts = self._counts[index]
        metrics = frozenset(passed if counts else ())
        return Verdict(is_correct, opening, whole, fronted, deleted, counts, metrics)


def has_word_at(position: int, example: Example, output: str) -> bool:
    wanted = words_of(example.target)[position : position + 1]
    written = words_of(output)[position : position + 1]
    return bool(wanted) and written == wanted


def metric_title(metric: str) -> str:
    return metric.replace("_", " ")


def check_counts(examples: Sequence[Example], predictions: Sequence[str]) -> None:
    if not examples or len(predictions) != len(examples):
        raise InputError(
            f"Cannot score {len(predictions):,} predictions against {len(examples):,} "
            "examples. Give at least one example, and one prediction for each."
        )


def cannot_fail(metric: str) -> str:
    return f"examples on which {metric} cannot fail for a copy of the source or for the linear rule"


def _is_copy(example: Example, output: str) -> bool:
    return normalize(output) == normalize(example.source)


def _follows(output: str, rule: str, rival: str) -> bool:
    """Whether `output` agrees with `rule` up to and including its first word that is not `rival`'s.

    The end of a text counts as a word, which tells an output from a longer one.
    """
    for written, expected, other in itertools.zip_longest(*map(words_of, (output, rule, rival))):
        if written != expected or expected != other:
            return written == expected
    return False


def _transformed(examples: Sequence[Example]) -> list[Example]:
    """Without the examples whose tag asks for a copy."""
    tags = {e.tag for e in examples if e.source != e.target} or {e.tag for e in examples}
    return [example for example in examples if example.tag in tags and example.tag != COPY_TAG]
