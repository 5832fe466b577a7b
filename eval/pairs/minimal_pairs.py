"""Minimal pairs: does a model prefer the good sentence of each pair?"""

import dataclasses
import os
import statistics
from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar, NamedTuple

from etils import epath

from structgen.errors import InputError
from structgen.eval import evaluator, scoring_rules, suite_files, unknowns
from structgen.eval.evaluator import Evaluator, Record, Request, Scored
from structgen.eval.items import Item
from structgen.eval.likelihood import encode_checked, rule_for, token_scores
from structgen.eval.pairs import pair_rules
from structgen.eval.scoring_rules import SentenceScore, outcome
from structgen.eval.suite_files import BLIMP_OF_2023, PAIR_SUITES, PairSuite
from structgen.eval.suite_items import ItemLine, Pair, read_items
from structgen.eval.tasks.audit import own_name
from structgen.eval.unknowns import Encoded
from structgen.eval.writing import cleaning
from structgen.eval.writing.writer import Writer
from structgen.inference.language_model import Causal, EncodedSentence, LanguageModel

_WINNING = (
    "The good sentence must score strictly higher. Equal scores tie, and so does a pair whose"
    " tokens all get one probability, whatever its lengths. A score that is not finite loses."
)
_UNSEEN_TIE = " A pair also ties if the model cannot see how its sentences differ."
# Why a model cannot see a pair's contrast, and what results say of such pairs.
_UNSEEN = {
    "erased": "differ only in what was taken off or rewritten. --as-written keeps the difference",
    "unreadable": "differ only in what the model's vocabulary lacks or ignores",
}


class Located(NamedTuple):
    suite: PairSuite
    paths: Mapping[str, epath.Path]  # The files to read, by name.
    data_name: str | None
    rule: str = "space"  # That of these files, among `pair_rules.RULES`.


class _Prepared(NamedTuple):
    line: ItemLine
    sentences: tuple[EncodedSentence, ...]  # The good one and the bad one.
    encoded: tuple[Encoded, ...]
    unseen: str | None  # A key of `_UNSEEN`.


class MinimalPairs(Evaluator):
    """Of BabyLM's suites. For others, a subclass says where the files are and how to read them."""

    options: ClassVar[Collection[str]] = ("rule", "scoring", "unigrams", "as_written")
    writer: Writer

    def __init__(self, model: LanguageModel, request: Request) -> None:
        located, chosen = self.locate(request), request.rule
        self._suite, self.data_name = located.suite, located.data_name
        self._is_first = request.has_first_rules
        self._rule = pair_rules.named("babylm-2024" if self._is_first else chosen or located.rule)
        usual = pair_rules.scorer(model, self._rule, is_chosen=bool(chosen))
        self._scoring = scoring_rules.choose(model, request.scoring, request.unigrams)
        self._reading = self._scoring.reading(model, usual)
        available = self.read(located, request)
        self.whole_suite = self._suite.subtasks or list(available)
        if not self._suite.subtasks:  # Only the files' content tells which there are.
            names = evaluator.select(available, request.subtasks, (), "")
            available = {name: available[name] for name in names}
        self.subtasks = list(available)
        published = [name for name in available if name in self._suite.subtasks]
        self._averaged = published or self.subtasks
        if published and len(published) == len(self._suite.subtasks):
            items = sum(len(available[name]) for name in published)
            expected = (self._suite.items, self._suite.publisher)
            self.standard_size = suite_files.has_standard_size(items, *expected)
        used = self._used = {name: pairs[: request.limit] for name, pairs in available.items()}
        self.data = {
            name: self.describe_data([pair[1:] for pair in pairs], len(available[name]))
            for name, pairs in used.items()
        }
        self.writer = request.writer(model)
        self._pairs = {name: self._prepare(pairs) for name, pairs in used.items()}
        prepared = (pair for pairs in self._pairs.values() for pair in pairs)
        unknowns.warn_of_unknown(self._reading.vocabulary, (e for p in prepared for e in p.encoded))
        self.rule = self._describe_rule(model)

    @classmethod
    def locate(cls, request: Request) -> Located:
        suite, path = PAIR_SUITES[request.suite], suite_files.data_path(request.data)
        listed = suite_files.find_files(path, request.suite, suite.subtasks)
        if path.is_dir() and suite_files.edition(request.suite, listed.values()) == "blimp 2023":
            suite = BLIMP_OF_2023
        paths = {
            n: listed[n] for n in evaluator.select(listed, request.subtasks, suite.subtasks, path)
        }
        rule = f"babylm-{suite_files.year_of(request.suite, paths.values())}"
        if paths.keys().isdisjoint(suite.subtasks):
            return Located(suite, paths, own_name(path, request.suite), rule)
        return Located(suite, paths, suite_files.edition(request.suite, paths.values()), rule)

    @classmethod
    def read(cls, located: Located, request: Request) -> dict[str, list[Pair]]:
        """The pairs of each subtask."""
        return {
            name: [_pair(line, located.suite) for line in read_items(path)]
            for name, path in located.paths.items()
        }

    @classmethod
    def data_files(cls, request: Request) -> list[epath.Path]:
        return list(cls.locate(request).paths.values())

    def _describe_rule(self, model: LanguageModel) -> Record:
        if self._is_first:
            return {"scoring": rule_for(model).description, "winning": _WINNING}
        name = {"name": self._rule.name} if isinstance(model, Causal) else {}
        scoring = self._scoring.record(self._reading) | {"winning": _WINNING + _UNSEEN_TIE}
        return name | scoring | self.writer.rule()

    def _prepare(self, pairs: Sequence[Pair]) -> list[_Prepared]:
        prepared, vocabulary = list(map(self._encode, pairs)), self._reading.vocabulary
        if self._is_first:
            return [pair._replace(unseen=None) for pair in prepared]
        lost = vocabulary.find_lost(["".join(e.text for e in pair.encoded) for pair in prepared])
        for at, pair in enumerate(prepared):
            is_lacking = lost[at] or any(vocabulary.unknown_id in e.ids for e in pair.encoded)
            if is_lacking and unknowns.is_unreadable(vocabulary, *pair.encoded):
                prepared[at] = pair._replace(unseen="unreadable")
        return prepared

    def _encode(self, pair: Pair) -> _Prepared:
        place = pair.line.place
        texts = self._write(pair)
        good, bad = (encode_checked(self._reading, before, text, place) for before, text in texts)
        unseen = None
        if good == bad and pair.good != pair.bad:
            unseen = "erased" if texts[0] == texts[1] else "unreadable"
        encoded = (
            Encoded(place, "".join(parts), sentence.tokens)
            for parts, sentence in zip(texts, (good, bad), strict=True)
        )
        return _Prepared(pair.line, (good, bad), tuple(encoded), unseen)

    def _write(self, pair: Pair) -> list[list[str]]:
        """For each sentence, its context and what is scored after that."""
        place, sentences = pair.line.place, [pair.good, pair.bad]
        if not self.writer.as_written and (doubt := cleaning.doubt_about(*sentences)):
            raise InputError(f"{place}: {doubt}")
        return self._rule.write(self.writer, pair.context, sentences, place)

    def asked(self, subtask: str) -> list[Item]:
        return [pair.as_item(is_private=self._suite.is_private) for pair in self._used[subtask]]

    def score(self, model: LanguageModel, subtask: str) -> Scored:
        pairs = self._pairs[subtask]
        scores = token_scores(model, self._reading, [s for pair in pairs for s in pair.sentences])
        scored = self._scoring.scores(scores)
        items = [_item(pair, *map(scored.__getitem__, pair.sentences)) for pair in pairs]
        shorter = sum(item["good_tokens"] < item["bad_tokens"] for item in items)
        encoded = [each for pair in pairs for each in pair.encoded]
        summary = {
            **evaluator.tally(items),
            **{cause: sum(pair.unseen == cause for pair in pairs) for cause in _UNSEEN},
            "length_baseline": shorter / len(items),
            "probability_delta": _mean_margin(items),
            **unknowns.count_unknown(self._reading.vocabulary, encoded),
        }
        return Scored(summary, items)

    def summarize(self, summaries: Mapping[str, Record]) -> Record:
        phenomena = {
            phenomenon: _pooled(scored) | {"partial": len(scored) < len(paradigms)}
            for phenomenon, paradigms in self._suite.phenomena.items()
            if (scored := [summaries[name] for name in paradigms if name in summaries])
        }
        parts = {"phenomena": phenomena} if self._suite.phenomena else {}
        whole = _pooled([summaries[name] for name in self._averaged])
        return whole | parts | {"scoring": self._scoring.name, "caveats": self._caveats()}

    def _caveats(self) -> list[str]:
        caveats, pairs = [], [pair for pairs in self._pairs.values() for pair in pairs]
        for cause, meaning in _UNSEEN.items():
            if places := [pair.line.place for pair in pairs if pair.unseen == cause]:
                caveats.append(
                    f"Counted as ties: {len(places):,} of {len(pairs):,} pairs, the first at"
                    f" {os.path.basename(places[0])}. Their sentences {meaning}."
                )
        return caveats


def _pair(line: ItemLine, suite: PairSuite) -> Pair:
    context = line.text(suite.context_field) if suite.context_field else ""
    further = line.without(filter(None, [suite.context_field, suite.good_field, suite.bad_field]))
    good, bad = line.text(suite.good_field), line.text(suite.bad_field)
    return Pair(dataclasses.replace(line, further=further), context, good, bad)


def _item(pair: _Prepared, good: SentenceScore, bad: SentenceScore) -> Record:
    return {
        "line": pair.line.number,
        **(
            {"outcome": "tie", "cause": pair.unseen}
            if pair.unseen
            else {"outcome": outcome(good, bad)}
        ),
        "good": good.finite,
        "bad": bad.finite,
        "good_tokens": len(good.of_tokens),
        "bad_tokens": len(bad.of_tokens),
    }


def _mean_margin(items: Sequence[Record]) -> float | None:
    """The measure of Patil et al. (2024), in the units of the scoring rule."""
    finite = (item for item in items if None not in (item["good"], item["bad"]))
    margins = [item["good"] - item["bad"] for item in finite]
    return statistics.fmean(margins) if margins else None


def _pooled(summaries: Sequence[Record]) -> Record:
    counts = ("correct", "ties", *_UNSEEN, "total", "not_finite")
    return {
        **evaluator.mean(summaries, "accuracy"),
        **{key: sum(summary.get(key, 0) for summary in summaries) for key in counts},
        "length_baseline": statistics.fmean(summary["length_baseline"] for summary in summaries),
    }
