"""Which rule's output does a model give the higher probability?"""

import collections
import itertools
import math
import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from structgen.errors import InputError
from structgen.eval import evaluator, likelihood, scoring_rules, unknowns
from structgen.eval.evaluator import Record, Request, Scored
from structgen.eval.items import Item, of_examples
from structgen.eval.measures import rival_outputs
from structgen.eval.measures.prompts import DEFAULT_SHOTS, Prompts, knows_a_task
from structgen.eval.measures.rival_outputs import SIX_FORMS
from structgen.eval.measures.task_measures import TaskMeasure, task_of
from structgen.eval.scoring_rules import Scores, ScoringRule, outcome
from structgen.eval.tasks import editions
from structgen.eval.tasks.audit import audit
from structgen.eval.tasks.exposure import Exposure
from structgen.eval.tasks.split_summaries import COPIES_KEY
from structgen.inference.language_model import (
    Causal,
    EncodedSentence,
    Generative,
    LanguageModel,
    Tokens,
)
from structgen.tasks import Example, Task, is_generalization

SIX_WAY = "six-way"
# The examples in which a task's auxiliaries are looked for, whatever the limit.
_SURVEYED = 1000
_NEGLIGIBLE = 0.05
_COUNTS = ("correct", "ties", "not_finite", "total")
_AFTER_SOURCE = "The sum of the log-probabilities of an output and its end, given the prompt."
_WINNING = (
    "The hierarchical output must score strictly higher than the linear one; of six questions, by"
    " its score for each word. Equal scores tie, and so do outputs whose tokens all get one"
    " probability. A score that is not finite loses."
)
_LEFT_OUT = "Examples that one rule leaves as they are, or whose answer was trained on."


class _Item(NamedTuple):
    example: Example
    outputs: tuple[str, ...]  # The right one comes first.
    encoded: list[EncodedSentence]
    # The right one with other auxiliaries, as far as it takes to differ.
    rivals: list[EncodedSentence]


_Contest = tuple[Example, tuple[str, ...]]  # With its outputs.


class Preference(TaskMeasure):
    options = ("task", "columns", "shots", "seed", "scoring", "unigrams", "as_written")

    def __init__(self, model: LanguageModel, request: Request) -> None:
        self.task = task = editions.for_scoring(task_of(request), model, request)
        self._model, shots = model, request.shots
        _check_shots(model, request)
        splits = task.scored_splits()
        whole = {name: examples for name, examples in splits.items() if is_generalization(name)}
        used = {name: examples[: request.limit] for name, examples in whole.items()}
        possible = _contests(task, used)
        self.whole_suite = list(possible)
        self.subtasks = evaluator.select(possible, request.subtasks, (), task.name)

        if shots is None and not knows_a_task(model) and _needs_source(task, possible, request):
            shots = _default_shots(model, task)
        self._prompts, self._auxiliaries = None, []
        if shots is not None or knows_a_task(model):
            tags = {example.tag for name in self.subtasks for example, _ in possible[name]}
            train = task.splits()["train"] if shots else ()
            self._prompts = Prompts(model, tags, train, shots or 0, request.seed or 0)
            surveyed = (example for examples in whole.values() for example in examples[:_SURVEYED])
            self._auxiliaries = rival_outputs.fronted_auxiliaries(task, surveyed)
            self._scoring = _after_source(model, request)
            scoring = {"scoring": _AFTER_SOURCE, **self._prompts.rule}
        else:
            usual = likelihood.rule_for(model, as_written=True)
            self._scoring = scoring_rules.choose(model, request.scoring, request.unigrams)
            self._alone = self._scoring.reading(model, usual)
            self.writer = request.writer(model)
            scoring = self._scoring.record(self._alone)
        self.rule = scoring | {"winning": _WINNING, "auxiliaries": self._auxiliaries}
        self.rule |= self.named_task()

        exposure = self.exposure(model, request, used, self._prompts.shown if self._prompts else [])
        contests = {name: possible[name] for name in self.subtasks}
        if request.conventions.discounts_copies:
            counted = _counted(task, contests, exposure)
            if counted != contests:
                self.rule["left_out"] = _LEFT_OUT
            contests = counted
        self._items = {name: self._encode(contests[name], name in used) for name in self.subtasks}
        if self.writer and not request.has_first_rules:
            self.rule |= self.writer.rule()
        self._used = {name: len(used[_split_of(name)]) for name in self.subtasks}
        self.data = {
            name: self.describe_data([(e.prompt, *outputs) for e, outputs in possible[name]], 0)
            | {"items": self._used[name], "available": len(whole[_split_of(name)])}
            for name in self.subtasks
        }
        self._audited = audit(task, used, exposure, request.data)
        self.data_name = self._audited.data_name
        scored = (item.example for items in self._items.values() for item in items)
        self._counts_copies = any(map(task.copy_passes, scored))

    def asked(self, subtask: str) -> list[Item]:
        return of_examples(self.task, (item.example for item in self._items[subtask]))

    def score(self, model: LanguageModel, subtask: str) -> Scored:
        items = self._items[subtask]
        scores = self._scoring.scores(self._token_scores(model, items))
        if subtask.startswith(SIX_WAY):
            lines = [_of_six(item, scores, self._scoring) for item in items]
            chosen = collections.Counter(line["chosen"] for line in lines)
            details = {"chosen": {form: chosen[form] / len(lines) for form in SIX_FORMS}}
        else:
            lines = [_of_two(item, scores, self._prompts is not None) for item in items]
            details = _shares(lines)
        read = [
            unknowns.Encoded(item.example.place, text, sentence.tokens)
            for item in items
            for text, sentence in zip(item.outputs, item.encoded, strict=True)
        ]
        summary = {
            **evaluator.tally(lines),
            "left_out": self._used[subtask] - len(lines),
            **details,
            **unknowns.count_unknown(model.vocabulary, read),
        }
        return Scored(summary, lines)

    def summarize(self, summaries: Mapping[str, Record]) -> Record:
        sixes = [summary for name, summary in summaries.items() if name.startswith(SIX_WAY)]
        pairs = [summary for name, summary in summaries.items() if not name.startswith(SIX_WAY)]
        lengths = self.means(pairs, ("unequal_lengths", "length_baseline"))
        keys = ["first_difference", "auxiliary_accuracy", "probability_of_either"]
        others = self.means(pairs, ["per_token_accuracy"] if any(lengths.values()) else [])
        others |= self.means(pairs, keys)
        if sixes:
            others["six_way"] = statistics.fmean(summary["accuracy"] for summary in sixes)
        whole = evaluator.mean(pairs or sixes, "accuracy") | others | lengths
        whole |= {key: sum(summary[key] for summary in pairs or sixes) for key in _COUNTS}
        return whole | {
            "metrics": ["accuracy", *others],
            "task": self.task.name,
            "scoring": self._scoring.name,
            "shown": self._prompts.shown_lines() if self._prompts else [],
            "contaminated": self._audited.contaminated,
            **({COPIES_KEY: True} if self._counts_copies else {}),
            "caveats": self._caveats(whole),
        }

    def _encode(self, contests: Sequence[_Contest], has_rivals: bool) -> list[_Item]:
        if (prompts := self._prompts) is None:
            return [self._by_themselves(example, outputs) for example, outputs in contests]
        auxiliaries = self._auxiliaries if has_rivals else ()
        items = []
        questions = prompts.questions([example for example, _ in contests])
        for (example, outputs), question in zip(contests, questions, strict=True):
            texts = outputs + rival_outputs.with_other_auxiliaries(outputs[0], auxiliaries)
            self._model.vocabulary.check_words(" ".join(texts), example.place)
            answers = prompts.answers(texts)
            prompts.check_room(example, len(question) + max(map(len, answers)))
            right, others = answers[0], answers[len(outputs) :]
            openings = [other[: _parting(right, other) + 1] for other in others]
            whole = [EncodedSentence(question, (answer,)) for answer in answers[: len(outputs)]]
            rivals = [EncodedSentence(question, (opening,)) for opening in openings]
            items.append(_Item(example, outputs, whole, rivals))
        return items

    def _by_themselves(self, example: Example, outputs: tuple[str, ...]) -> _Item:
        """As sentences of the text that the model was trained on."""
        assert self.writer
        written = self.writer.rewrite([[text] for text in outputs], example.place)
        texts = tuple(text for (text,) in written)
        encoded = [likelihood.encode_checked(self._alone, "", t, example.place) for t in texts]
        return _Item(example, texts, encoded, [])

    def _token_scores(
        self, model: LanguageModel, items: Sequence[_Item]
    ) -> Mapping[EncodedSentence, np.ndarray]:
        if self._prompts is None:
            sentences = [sentence for item in items for sentence in item.encoded]
            return likelihood.token_scores(model, self._alone, sentences)
        scores: dict[EncodedSentence, np.ndarray] = {}
        for tag in self._prompts.openings:
            of_tag = (s for i in items if i.example.tag == tag for s in (*i.encoded, *i.rivals))
            if sentences := list(dict.fromkeys(of_tag)):
                pairs = [(sentence.context, sentence.tokens) for sentence in sentences]
                answered = self._prompts.log_probabilities(model, tag, pairs)
                scores.update(zip(sentences, answered, strict=True))
        return scores

    def _caveats(self, whole: Record) -> list[str]:
        """Whatever would make the accuracy mean something other than it seems to."""
        caveats, known = [], self._model.tags or ()
        unseen = sorted({i.example.tag for items in self._items.values() for i in items} - {*known})
        can_read = isinstance(self._model, Generative)
        if self._prompts is None:
            how = " With --shots, the model also reads the source." if can_read else ""
            caveats.append(
                "The model is not known to have been trained on a task, so each output was scored"
                " as a sentence by itself. That tells the rules apart only if the linear output is"
                f" ungrammatical.{how}"
            )
        elif unseen and not self._prompts.shown and "TAG" not in known:  # TAG: none were recorded.
            caveats.append(
                f"The model is not known to have seen the tag {unseen[0]!r}, so nothing may have"
                " told it what to write."
            )
        if (unequal := whole.get("unequal_lengths")) and not self._scoring.is_per_token:
            how = "" if self._prompts else ", which --shots adds"
            remedy = f" Length cannot affect first_difference{how}." if can_read else ""
            caveats.append(
                f"The outputs differ in length for {unequal:.1%} of the items, and a sum favours"
                f" the shorter, which is the hierarchical one for {whole['length_baseline']:.1%}."
                f"{remedy}"
            )
        if (either := whole.get("probability_of_either", 1)) < _NEGLIGIBLE:
            caveats.append(
                f"The two outputs together have a mean probability of {either:.2g}. Whichever the"
                " model prefers, it would seldom write either."
            )
        if lost := whole["ties"] + whole["not_finite"]:
            caveats.append(
                f"{lost:,} items tied or had a score that is not finite. They count against the"
                " hierarchical rule, and are no evidence for the linear one."
            )
        return caveats + self.caveats_of(self._audited)


def _check_shots(model: LanguageModel, request: Request) -> None:
    if request.shots is not None and not isinstance(model, Generative):
        raise InputError(f"{model.name} is a {model.title}, which reads no prompt. Drop --shots.")
    if request.shots and not isinstance(model, Causal):
        raise InputError(
            f"{model.name} is a {model.title}, and examples in a prompt suit only decoders, such as"
            " GPT-2, GPT-NeoX and Llama. Drop --shots, or give --shots 0 to show the source alone."
        )
    if request.seed is not None and not request.shots:
        raise InputError("--seed only chooses the shots of preference. Drop it, or add --shots.")


def _after_source(model: LanguageModel, request: Request) -> ScoringRule:
    if request.scoring not in (None, "sum"):
        raise InputError(
            f"{model.name} is scored on each output after its source, which is by sum alone."
            " Drop --scoring; per_token_accuracy is given where lengths differ."
        )
    return ScoringRule()


def _needs_source(task: Task, contests: Mapping[str, list[_Contest]], request: Request) -> bool:
    """Whether a grammar's linear rule drops words. By itself, the shorter sentence would win."""
    if not task.generates or any("shots" not in record.rule for record in request.begun):
        return False
    outputs = [outputs for rivalries in contests.values() for _, outputs in rivalries]
    unequal = sum(len(right.split()) != len(linear.split()) for right, linear, *_ in outputs)
    return 2 * unequal > len(outputs)


def _default_shots(model: LanguageModel, task: Task) -> int:
    if not isinstance(model, Causal):
        remedy = f"Fine-tune {model.name} on the task or, if that was done elsewhere, add --shots 0"
        if not isinstance(model, Generative):
            remedy = f"A {model.title} reads none. Use a task such as question, or a decoder"
        raise InputError(
            f"The two rules of {task.name} give sentences of different lengths, which can be"
            f" compared only after their source. {remedy}."
        )
    return DEFAULT_SHOTS


def _contests(task: Task, splits: Mapping[str, Sequence[Example]]) -> dict[str, list[_Contest]]:
    """By subtask, each example that has competing outputs."""
    by_subtask = {}
    for name, examples in splits.items():
        by_subtask[name] = [
            (e, outputs) for e in examples if (outputs := rival_outputs.of_both_rules(task, e))
        ]
        sixes = ((e, rival_outputs.six_questions(task, e)) for e, _ in by_subtask[name])
        by_subtask[SIX_WAY + name.removeprefix("gen")] = [
            (e, outputs) for e, outputs in sixes if outputs
        ]
    if not any(by_subtask.values()):
        raise InputError(
            f"{task.data or task.name}: no gen example has a linear output that differs from its"
            " target, so there is nothing to prefer. Add the linear rule's output as a third"
            " column. Built-in tasks and grammar files have one; few-shot and tree-projection need"
            " none."
        )
    return {name: contests for name, contests in by_subtask.items() if contests}


def _counted(
    task: Task, contests: Mapping[str, list[_Contest]], exposure: Exposure
) -> dict[str, list[_Contest]]:
    """Without those that a model could win by copying, or from memory."""
    counted = {}
    for name, rivalries in contests.items():
        marked = exposure.marking_seen({name: [example for example, _ in rivalries]})[name]
        counts = (not (example.is_seen or task.copy_passes(example)) for example in marked)
        counted[name] = list(itertools.compress(rivalries, counts))
        if not counted[name]:
            raise InputError(
                f"{marked[0].place}: one rule leaves every sentence of {name} as it is, so to"
                " prefer its output is no more than to copy. Add examples that both change."
            )
    return counted


def _split_of(subtask: str) -> str:
    return "gen" + subtask.removeprefix(SIX_WAY) if subtask.startswith(SIX_WAY) else subtask


def _parting(right: Tokens, other: Tokens) -> int:
    """Where two answers first differ, or else the last token that both have."""
    both = enumerate(zip(right, other, strict=False))
    return next((at for at, (a, b) in both if a != b), min(len(right), len(other)) - 1)


def _wins_at_parting(right: EncodedSentence, other: EncodedSentence, scores: Scores) -> bool:
    """Both tokens follow the same text, so neither length nor a word within a word matters."""
    at = _parting(right.tokens, other.tokens)
    is_likelier = scores[right].of_tokens[at] > scores[other].of_tokens[at]
    return right.tokens[at] != other.tokens[at] and bool(is_likelier)


def _of_two(item: _Item, scores: Scores, saw_source: bool) -> Record:
    right, linear = item.encoded
    good, bad = scores[right].of_tokens, scores[linear].of_tokens
    result = outcome(scores[right], scores[linear])
    is_decided = result in ("correct", "wrong")
    line = {
        "input": item.example.prompt if saw_source else None,
        **dict(zip(("hierarchical", "linear"), item.outputs, strict=True)),
        "outcome": result,
        "good": scores[right].finite,
        "bad": scores[linear].finite,
        "good_tokens": len(good),
        "bad_tokens": len(bad),
        "per_token": is_decided and math.fsum(good) / len(good) > math.fsum(bad) / len(bad),
    }
    if saw_source:
        line["first_difference"] = _wins_at_parting(right, linear, scores)
    if item.rivals:
        line["auxiliary"] = all(_wins_at_parting(right, rival, scores) for rival in item.rivals)
    return line


def _shares(lines: Sequence[Record]) -> Record:
    mean = statistics.fmean
    shares = {
        "unequal_lengths": mean(line["good_tokens"] != line["bad_tokens"] for line in lines),
        "length_baseline": mean(line["good_tokens"] < line["bad_tokens"] for line in lines),
        "per_token_accuracy": mean(line["per_token"] for line in lines),
    }
    if "first_difference" in lines[0]:
        sums = (line[key] for line in lines for key in ("good", "bad") if line[key] is not None)
        shares["first_difference"] = mean(line["first_difference"] for line in lines)
        shares["probability_of_either"] = math.fsum(map(math.exp, sums)) / len(lines)
    if fronted := [line["auxiliary"] for line in lines if "auxiliary" in line]:
        shares["auxiliary_accuracy"] = mean(fronted)
    return shares


def _of_six(item: _Item, scores: Scores, scoring: ScoringRule) -> Record:
    of_forms = [scores[sentence] for sentence in item.encoded]
    every = np.concatenate([form.of_tokens for form in of_forms])
    chosen, result = None, "not_finite"
    if np.isfinite(every).all():
        per_word = [
            form.value if scoring.is_per_token else form.value / len(text.split())
            for form, text in zip(of_forms, item.outputs, strict=True)
        ]
        best = [
            form for form, score in zip(SIX_FORMS, per_word, strict=True) if score == max(per_word)
        ]
        chosen = best[0] if len(best) == 1 and every.min() < every.max() else None
        result = {None: "tie", SIX_FORMS[0]: "correct"}.get(chosen, "wrong")
    questions = zip(SIX_FORMS, item.outputs, (form.finite for form in of_forms), strict=True)
    return {
        "outcome": result,
        "chosen": chosen,
        "questions": {form: {"text": text, "score": score} for form, text, score in questions},
    }
