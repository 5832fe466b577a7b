"""Tree projection (Murty et al. 2023): how nearly does a network compose along a tree?"""

import itertools
import math
import re
import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from structgen.errors import InputError
from structgen.eval import evaluator, intervals, unknowns
from structgen.eval.evaluator import Record, Request, Scored
from structgen.eval.items import Item, of_examples
from structgen.eval.measures.span_charts import WordTokens, charts
from structgen.eval.measures.task_measures import TaskMeasure, task_of
from structgen.eval.tasks import editions
from structgen.inference.language_model import LanguageModel, Piecewise
from structgen.inference.sentence_rules import space_before_word
from structgen.settings import limits
from structgen.tasks import Example, Task, Tree
from structgen.tasks.english_clauses import COPY_TAG

STUDY_SENTENCES = 10_000
_SCORING = (
    "A span's entry is the cosine of its summed last states in the sentence, and where the layers"
    " from the threshold on see only the span and the start and end tokens. Spans are split from"
    " the top where their parts' entries sum highest, and the tree score adds each split's margin"
    " over the mean split. F1 pools unlabelled spans of two or more words. Sentences are read"
    " without their tag and stop."
)
_WORD = re.compile(r"[?.,]|[^\s?.,]+")
_STOPS = (".", "?", "!")

Spans = set[tuple[int, int]]  # The first word of each phrase, and the one after its last.


class _ParsedSentence(NamedTuple):
    words: list[str]
    tokens: WordTokens
    gold: Spans | None


class TreeProjection(TaskMeasure):
    main_metric = "tree_score"
    options = ("task", "columns", "threshold")

    def __init__(self, model: LanguageModel, request: Request) -> None:
        if not isinstance(model, Piecewise):
            raise InputError(
                f"{model.name} is a {model.title}, which gives no hidden states for a span by"
                " itself. Use a network that `structgen models` lists, or try --suite preference."
            )
        self.task = task = editions.for_scoring(task_of(request), model, request)
        self._threshold, depth = request.threshold or 0, model.depth
        if not 0 <= self._threshold < depth:
            raise InputError(
                f"--threshold must be from 0 to {depth - 1}, not {self._threshold}: {model.name}"
                f" reads a sentence with {depth:,} layers, and the last must see spans alone."
            )
        names = task.split_names()
        self.subtasks = evaluator.select(names, request.subtasks or ["train"], names, task.name)
        splits = task.splits() if "train" in self.subtasks else task.scored_splits()
        self._sentences, data = {}, {}
        self._examples: dict[str, list[Example]] = {}
        for name in self.subtasks:
            examples = [e for e in splits[name] if e.tag != COPY_TAG] or splits[name]
            examples = examples[: max(STUDY_SENTENCES, request.limit or 0)]
            self._examples[name] = examples[: request.limit]
            sentences = self._sentences[name] = _read(self._examples[name], task, model)
            content = [(s.words, s.gold and sorted(s.gold)) for s in sentences]
            data[name] = self.describe_data(content, len(examples))
        self.data = data
        self.rule = {"scoring": _SCORING, "threshold": self._threshold, **self.named_task()}

    def asked(self, subtask: str) -> list[Item]:
        return of_examples(self.task, self._examples[subtask])

    def score(self, model: LanguageModel, subtask: str) -> Scored:
        assert isinstance(model, Piecewise)
        sentences = self._sentences[subtask]
        span_charts = charts(model, [sentence.tokens for sentence in sentences], self._threshold)
        phrases, scores = zip(*map(project, span_charts), strict=True)
        if not all(map(math.isfinite, scores)):
            raise InputError(
                f"{model.name} has states that are not finite, so it has no tree score."
                " Choose a checkpoint from before its training diverged."
            )
        read = [unknowns.Encoded("", " ".join(s.words), s.tokens.ids) for s in sentences]
        summary = {
            "tree_score": statistics.fmean(scores),
            "interval": intervals.of_scores(scores),
            **_against_gold(sentences, phrases),
            "total": len(sentences),
            **unknowns.count_unknown(model.vocabulary, read),
        }
        items = [
            {
                "tree": bracketed(sentence.words, projected),
                "gold": None if sentence.gold is None else bracketed(sentence.words, sentence.gold),
                "tree_score": score,
            }
            for sentence, projected, score in zip(sentences, phrases, scores, strict=True)
        ]
        return Scored(summary, items)

    def summarize(self, summaries: Mapping[str, Record]) -> Record:
        parts, caveats = list(summaries.values()), []
        total, parsed = (sum(part[key] for part in parts) for key in ("total", "with_trees"))
        if not parsed:
            caveats.append(
                f"{self.task.name} gives no trees for these sentences, so there is no parse F1."
                " Built-in tasks and grammar files give them."
            )
        elif parsed < total:
            caveats.append(f"F1 leaves out the {total - parsed:,} sentences that have no tree.")
        others = self.means(parts, ("parse_f1", "right_branching_f1"))
        return {
            **evaluator.mean(parts, "tree_score"),
            **others,
            "total": total,
            "metrics": ["tree_score", *others],
            "task": self.task.name,
            "caveats": caveats,
        }


def project(chart: np.ndarray) -> tuple[Spans, float]:
    """The tree that a chart implies, and the margin of its splits over the mean split."""
    phrases, score, waiting = Spans(), 0.0, [(0, len(chart) - 1)]
    while waiting:
        first, stop = waiting.pop()
        if stop - first > 1:
            splits = chart[first, first + 1 : stop] + chart[first + 1 : stop, stop]
            cut = first + 1 + int(splits.argmax())
            phrases.add((first, stop))
            score += float(splits.max() - splits.mean())
            waiting += [(first, cut), (cut, stop)]
    return phrases, score


def spans_of(tree: Tree, first: int = 0) -> tuple[Spans, int]:
    """The phrases of a tree that starts at the word `first`, and the word after it."""
    if isinstance(tree, str):
        return set(), first + 1
    phrases, stop = Spans(), first
    for part in tree:
        inner, stop = spans_of(part, stop)
        phrases |= inner
    return phrases | {(first, stop)}, stop


def bracketed(words: Sequence[str], phrases: Spans) -> str:
    shown = list(words)
    for first, stop in phrases:
        shown[first] = f"({shown[first]}"
        shown[stop - 1] += ")"
    return " ".join(shown)


def _against_gold(sentences: Sequence[_ParsedSentence], phrases: Sequence[Spans]) -> Record:
    parsed = [(s, projected) for s, projected in zip(sentences, phrases, strict=True) if s.gold]
    if not parsed:
        return {"with_trees": 0}
    gold = [sentence.gold or set() for sentence, _ in parsed]
    lengths = [len(sentence.words) for sentence, _ in parsed]
    right_branching = [{(first, n) for first in range(n - 1)} for n in lengths]
    return {
        "parse_f1": _pooled_f1([projected for _, projected in parsed], gold),
        "right_branching_f1": _pooled_f1(right_branching, gold),
        "with_trees": len(parsed),
    }


def _pooled_f1(projected: Sequence[Spans], gold: Sequence[Spans]) -> float:
    return (
        2
        * sum(map(len, map(set.intersection, projected, gold)))
        / sum(map(len, [*projected, *gold]))
    )


def _read(examples: Sequence[Example], task: Task, model: Piecewise) -> list[_ParsedSentence]:
    vocabulary = model.vocabulary
    texts = [_words(example.source) for example in examples]
    for example, words in zip(examples, texts, strict=True):
        vocabulary.check_words(" ".join(words), example.place)
    distinct, space = sorted(set().union(*texts)), space_before_word(vocabulary)
    spelling = dict(zip(distinct, vocabulary.encode([space + w for w in distinct]), strict=True))
    before, after = model.frame(is_tagged=bool(examples[0].tag))
    room = min(limits.PROJECTED_LENGTH.most, model.context or math.inf)
    sentences = []
    for example, words in zip(examples, texts, strict=True):
        parts = [before, *map(spelling.__getitem__, words), after]
        ids = np.array([token for part in parts for token in part], np.int32)
        if silent := [word for word in words if not spelling[word]]:
            raise InputError(f"{example.place}: the word {silent[0]!a} has no tokens. Remove it.")
        if len(ids) > room:
            raise InputError(
                f"{example.place}: the sentence has {len(ids):,} tokens, and tree projection has"
                f" room for {room:,} with this model. Nothing is cut: shorten or remove it."
            )
        gold, length = spans_of(tree) if (tree := task.tree(example)) else (None, 0)
        tokens = WordTokens(ids, list(itertools.accumulate(map(len, parts[:-1]))))
        sentences.append(_ParsedSentence(words, tokens, gold if length == len(words) else None))
    return sentences


def _words(source: str) -> list[str]:
    words = _WORD.findall(source)
    return words[:-1] if words[1:] and words[-1] in _STOPS else words
