"""Minimal pairs: does a model prefer the good sentence of each pair?"""

import collections
import math
import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from etils import epath

from structgen.eval import evaluator, intervals, suite_files
from structgen.eval.audit import own_name
from structgen.eval.evaluator import Evaluator, Record, Request, Scored
from structgen.eval.likelihood import Rule, Runner, Sentence, encode_checked, rule_for, token_scores
from structgen.eval.suite_files import BLIMP_OF_2023, PAIR_SUITES, Line, PairSuite
from structgen.interop.model import Model

_WINNING = (
    "The good sentence must score strictly higher. Equal scores tie, and so does a pair whose"
    " tokens all get one probability, whatever its lengths. A score that is not finite loses."
)


class Pair(NamedTuple):
    line: Line  # Where it starts.
    context: str
    good: str
    bad: str


class Located(NamedTuple):
    suite: PairSuite
    paths: Mapping[str, epath.Path]  # The files to read, by name.
    data_name: str | None


class MinimalPairs(Evaluator):
    """Of BabyLM's suites. For others, a subclass says where the files are and how to read them."""

    def __init__(self, model: Model, request: Request) -> None:
        located = self.locate(request)
        self._suite, self.data_name = located.suite, located.data_name
        available = self.read(located, request)
        self.subtasks, self.whole_suite = list(available), self.whole_suite or self._suite.subtasks
        own = [name for name in available if name in self._suite.subtasks]
        self._averaged = own or self.subtasks
        if own and len(own) == len(self._suite.subtasks):
            items = sum(len(available[name]) for name in own)
            expected = (self._suite.items, self._suite.publisher)
            self.standard_size = suite_files.has_standard_size(items, *expected)
        self._pairs = {name: pairs[: request.limit] for name, pairs in available.items()}
        self._scoring = rule = rule_for(model)
        self._encoded = {n: [_encode(rule, p) for p in pairs] for n, pairs in self._pairs.items()}
        self.rule = {"scoring": rule.description, "winning": _WINNING}
        self.data = {
            name: self.describe_data([pair[1:] for pair in pairs], len(available[name]))
            for name, pairs in self._pairs.items()
        }

    @classmethod
    def locate(cls, request: Request) -> Located:
        suite, path = PAIR_SUITES[request.suite], suite_files.data_path(request.data)
        found = suite_files.find_files(path, request.suite, suite.subtasks)
        if path.is_dir() and suite_files.edition(request.suite, found.values()) == "blimp 2023":
            suite = BLIMP_OF_2023
        paths = {
            n: found[n] for n in evaluator.select(found, request.subtasks, suite.subtasks, path)
        }
        if paths.keys().isdisjoint(suite.subtasks):
            return Located(suite, paths, own_name(path, request.suite))
        return Located(suite, paths, suite_files.edition(request.suite, paths.values()))

    def read(self, located: Located, request: Request) -> dict[str, list[Pair]]:
        """The pairs of each subtask."""
        return {
            name: [_pair(line, located.suite) for line in suite_files.read_items(path)]
            for name, path in located.paths.items()
        }

    @classmethod
    def data_files(cls, request: Request) -> list[epath.Path]:
        return list(cls.locate(request).paths.values())

    def score(self, runner: Runner, subtask: str) -> Scored:
        rule, pairs, encoded = self._scoring, self._pairs[subtask], self._encoded[subtask]
        sentences = [sentence for both in encoded for sentence in both]
        scores = token_scores(runner, rule, sentences)
        items = [
            _item(pair, scores[good], scores[bad])
            for pair, (good, bad) in zip(pairs, encoded, strict=True)
        ]
        counts = collections.Counter(item["outcome"] for item in items)
        shorter = sum(item["good_tokens"] < item["bad_tokens"] for item in items)
        tokens = [token for sentence in sentences for token in sentence.tokens]
        summary = {
            "correct": counts["correct"],
            "ties": counts["tie"],
            "total": len(items),
            "not_finite": counts["not_finite"],
            "accuracy": counts["correct"] / len(items),
            "interval": intervals.wilson(counts["correct"], len(items)),
            "length_baseline": shorter / len(items),
            "tokens": len(tokens),
            "unknown_tokens": rule.vocabulary.count_unknown(tokens),
        }
        return Scored(summary, items)

    def summarize(self, summaries: Mapping[str, Record]) -> Record:
        phenomena = {
            phenomenon: _pooled(scored) | {"partial": len(scored) < len(paradigms)}
            for phenomenon, paradigms in self._suite.phenomena.items()
            if (scored := [summaries[name] for name in paradigms if name in summaries])
        }
        parts = {"phenomena": phenomena} if self._suite.phenomena else {}
        return _pooled([summaries[name] for name in self._averaged]) | parts


def outcome(good: np.ndarray, bad: np.ndarray) -> str:
    """The result of a pair, from the log-probabilities of its sentences' tokens."""
    both = np.concatenate([good, bad])
    if not np.isfinite(both).all():
        return "not_finite"
    # An exact sum does not depend on the order of the tokens.
    margin = math.fsum([*good, *-bad])
    # Under one probability for every token, a margin is a difference in length and nothing else.
    if margin == 0 or both.min() == both.max():
        return "tie"
    return "correct" if margin > 0 else "wrong"


def _pair(line: Line, suite: PairSuite) -> Pair:
    context = line.text(suite.context_field) if suite.context_field else ""
    return Pair(line, context, line.text(suite.good_field), line.text(suite.bad_field))


def _encode(rule: Rule, pair: Pair) -> tuple[Sentence, Sentence]:
    good, bad = (encode_checked(rule, pair.context, text, pair.line.place) for text in pair[2:])
    return good, (good if bad.tokens == good.tokens else bad)


def _item(pair: Pair, good: np.ndarray, bad: np.ndarray) -> Record:
    """Names its line and not its text: EWoK's terms forbid passing that on."""
    return {
        "line": pair.line.number,
        "outcome": outcome(good, bad),
        "good": math.fsum(good) if np.isfinite(good).all() else None,
        "bad": math.fsum(bad) if np.isfinite(bad).all() else None,
        "good_tokens": len(good),
        "bad_tokens": len(bad),
    }


def _pooled(summaries: Sequence[Record]) -> Record:
    counts = ("correct", "ties", "total", "not_finite")
    return {
        **evaluator.mean(summaries, "accuracy"),
        **{key: sum(summary[key] for summary in summaries) for key in counts},
        "length_baseline": statistics.fmean(summary["length_baseline"] for summary in summaries),
    }
