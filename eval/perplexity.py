"""A model's perplexity on held-out text, in blocks or by sentence, and its held-out loss."""

import itertools
import logging
import math
import os
import statistics
from collections.abc import Mapping, Sequence

import numpy as np

from structgen import files
from structgen.corpora import open_held_out
from structgen.errors import InputError
from structgen.eval import intervals, unknowns
from structgen.eval.evaluator import Evaluator, Record, Request, Scored
from structgen.eval.items import Item
from structgen.eval.likelihood import require_causal
from structgen.eval.scores import UNORDERED
from structgen.eval.unknowns import Encoded
from structgen.inference.language_model import LanguageModel, TokenRow, Trainable
from structgen.mixtures.parts import PackedCorpus
from structgen.settings.bindings import read_settings
from structgen.settings.schema import CausalModeling, Packing
from structgen.tokens import cache
from structgen.tokens.batches import Objective, held_out_batches
from structgen.tokens.store import TokenStore
from structgen.tokens.vocabulary import Vocabulary
from structgen.training.recorded_tokens import tokens_for
from structgen.training.run_folder import RunFolder

logger = logging.getLogger(__name__)

_NAME = "text"
_TRAINED_ON = "The model was pre-trained on this very text, so this is no held-out perplexity."
_SCORING = (
    "Lines are read as for pre-training, joined, and cut into blocks; a shorter last block is kept."
    " A block's first token is context alone. Perplexity is exp(mean loss) over all other tokens."
)
_BY_SENTENCE = (
    "Each line is a sentence, and is read alone, with no start or end token. Its first token is"
    " context alone. The score is the geometric mean of the sentences' perplexities per token."
)


class Perplexity(Evaluator):
    main_metric = "perplexity"
    options = ("length",)
    subtasks = (_NAME,)
    _is_trained_on = False

    def __init__(self, model: LanguageModel, request: Request) -> None:
        model = require_causal(model, "perplexity")
        defaults, context = read_settings("language"), model.context
        trained = model.as_trained(defaults[CausalModeling]).length
        length = min(trained, context) if request.length is None else request.length
        if not 2 <= length <= context:
            raise InputError(f"--length must be from 2 to the model's context, {context:,} tokens.")
        end_lines = model.as_trained(defaults[Packing]).end_lines
        self.rule = {"scoring": _SCORING, "length": length, "end_lines": end_lines}
        vocabulary, text = model.vocabulary, _text(request)
        name = os.fspath(request.data or "")
        store = tokens_for(request.run, text, name, vocabulary, end_lines=end_lines)
        if store is None:  # Its score is saved, so no block is needed.
            saved = request.begun[0].data[_NAME]
            self.data = {_NAME: saved | {"items": len(range(saved["available"])[: request.limit])}}
            return
        if len(store.tokens) < 2:
            raise InputError(
                f"{request.data}: has fewer than two tokens, so none is predicted. Add text."
            )
        blocks = [store.tokens[at : at + length] for at in range(0, len(store.tokens), length)]
        self._blocks = blocks[: request.limit]
        self._lost = 0
        self._is_trained_on = _is_trained_on(model, store)
        if store.lost_characters:
            lines = int(np.searchsorted(store.offsets, len(self._blocks) * length))
            self._lost = _count_lost(text, lines, vocabulary, name)
        sizes = {"items": len(self._blocks), "available": len(blocks)}
        self.data = {_NAME: sizes | {"fingerprint": store.fingerprint}}

    @classmethod
    def fingerprint(cls, request: Request) -> str:
        return _text(request).fingerprint()

    def score(self, model: LanguageModel, subtask: str) -> Scored:
        blocks = self._blocks
        rows = [TokenRow(block[:-1], block[1:]) for block in blocks]
        losses = [-float(scores.sum(dtype=float)) for scores in model.log_probabilities(rows)]
        counts = [len(row.targets) for row in rows]
        loss = sum(losses) / sum(counts)
        _check_finite(model, loss)
        unknown_tokens = sum(map(model.vocabulary.count_unknown, blocks))
        summary: Record = {
            "perplexity": math.exp(loss),
            "interval": _interval(losses, counts),
            "loss": loss,
            "total": len(blocks),
            "tokens": sum(map(len, blocks)),
            "scored_tokens": sum(counts),
            "unknown_tokens": unknown_tokens + self._lost,
        }
        numbered = enumerate(zip(losses, counts, strict=True), 1)
        items = [{"block": b, "summed_loss": nats, "scored_tokens": n} for b, (nats, n) in numbered]
        return Scored(summary, items)

    def summarize(self, summaries: Mapping[str, Record]) -> Record:
        return summaries[_NAME] | ({"caveats": [_TRAINED_ON]} if self._is_trained_on else {})


class SentencePerplexity(Evaluator):
    """The measure of Kallini et al. (2024), in which a short sentence counts as a long one does."""

    main_metric = "perplexity"
    subtasks = (_NAME,)

    def __init__(self, model: LanguageModel, request: Request) -> None:
        model, text = require_causal(model, "perplexity"), _text(request)
        vocabulary = model.vocabulary
        end_lines = model.as_trained(read_settings("language")[Packing]).end_lines
        store = cache.cached_tokens(text, vocabulary, end_lines=end_lines)
        self._is_trained_on = _is_trained_on(model, store)
        lines = list(itertools.islice(text.lines(), request.limit))
        self._sentences, self._numbers = list[Encoded](), list[int]()
        for number, (line, ids) in enumerate(zip(lines, vocabulary.encode(lines), strict=True), 1):
            if 2 <= len(ids) <= model.context - len(vocabulary.prefix):
                place = f"{request.data}, line {number:,} of its text"
                self._sentences.append(Encoded(place, line, ids))
                self._numbers.append(number)
        self._left_out = len(lines) - len(self._sentences)
        if not self._sentences:
            raise InputError(
                f"{request.data}: has no line of 2 to {model.context:,} tokens, which the model's"
                " context would hold. Give text with a sentence on each line."
            )
        unknowns.warn_of_unknown(vocabulary, self._sentences)
        self.rule = {"scoring": _BY_SENTENCE}
        self.data = {
            _NAME: {
                "items": len(lines),
                "available": len(store),
                "fingerprint": files.digest([list(map(int, s.ids)) for s in self._sentences]),
                UNORDERED: files.digest([vocabulary.fingerprint, *map(_letters, lines)]),
            }
        }

    @classmethod
    def fingerprint(cls, request: Request) -> str:
        return _text(request).fingerprint()

    def asked(self, subtask: str) -> list[Item]:
        return [Item.of({"sentence": sentence.text}, {}) for sentence in self._sentences]

    def score(self, model: LanguageModel, subtask: str) -> Scored:
        prefix = list(model.vocabulary.prefix)
        read = [[*prefix, *sentence.ids] for sentence in self._sentences]
        scores = model.log_probabilities([TokenRow(ids[:-1], ids[1:]) for ids in read])
        losses = [-each[len(prefix) :].astype(float) for each in scores]
        means = [float(each.mean()) for each in losses]
        loss = statistics.fmean(means)
        _check_finite(model, max(loss, *means))
        interval = intervals.of_scores(means)
        summary: Record = {
            "perplexity": math.exp(loss),
            "interval": interval and np.exp(interval).tolist(),
            "loss": loss,
            "total": len(means),
            "left_out_lines": self._left_out,
            "scored_tokens": sum(map(len, losses)),
            **unknowns.count_unknown(model.vocabulary, self._sentences),
        }
        items = [
            {"line": number, "perplexity": math.exp(mean), "scored_tokens": len(each)}
            for number, mean, each in zip(self._numbers, means, losses, strict=True)
        ]
        return Scored(summary, items)

    def summarize(self, summaries: Mapping[str, Record]) -> Record:
        caveats = [_TRAINED_ON] if self._is_trained_on else []
        if self._left_out:
            caveats.append(
                f"Left out: {self._left_out:,} of {self.data[_NAME]['items']:,} lines, which have"
                " one token, or more than the model's context holds."
            )
        return summaries[_NAME] | {"caveats": caveats}


class HeldOutLoss(Evaluator):
    """Pre-training's own objective, on the chunks that it does not train on."""

    main_metric = "held_out_loss"

    def __init__(self, corpora: Sequence[PackedCorpus], objective: Objective, rows: int) -> None:
        self.subtasks = [corpus.name for corpus in corpora if len(corpus.held_out)]
        self._chunks = {corpus.name: corpus.held_out for corpus in corpora}
        self._objective, self._rows = objective, rows

    def score(self, model: LanguageModel, subtask: str) -> Scored:
        assert isinstance(model, Trainable)
        chunks = self._chunks[subtask]
        loss = model.mean_loss(held_out_batches(chunks, self._objective, self._rows))
        return Scored({"held_out_loss": loss, "chunks": len(chunks)}, [])

    def log(self, scored: Scored, subtask: str, run: RunFolder, step: int) -> Record:
        loss = scored.summary["held_out_loss"]
        logger.info(f"step {step:,}: held-out loss {loss:.3f} on {subtask}")
        return {"corpus": subtask, **scored.summary}


def _is_trained_on(model: LanguageModel, store: TokenStore) -> bool:
    corpora = (corpus for run in model.history for corpus in run.data.get("corpora", ()))
    return any(store.fingerprint == corpus["fingerprint"] for corpus in corpora)


def _check_finite(model: LanguageModel, loss: float) -> None:
    if not loss < math.log(np.finfo(float).max):
        raise InputError(f"{model.name}: its perplexity is not finite. Check its weights.")


def _letters(line: str) -> str:
    return "".join(sorted("".join(line.split()).casefold()))


def _text(request: Request) -> cache.Text:
    if request.subtasks is not None:
        raise InputError(
            "Perplexity has no subtasks. Drop --subtasks, and choose text with --data."
        )
    if request.data is None:
        raise InputError("Perplexity needs text. Give --data PATH.")
    return open_held_out(request.data)


def _count_lost(text: cache.Text, lines: int, vocabulary: Vocabulary, name: str) -> int:
    """The characters of its first `lines` that the tokenizer loses."""
    numbered = enumerate(itertools.islice(text.lines(), lines), 1)
    encoded = [
        Encoded(f"{name}, line {number:,} of its text", line, ()) for number, line in numbered
    ]
    unknowns.warn_of_unknown(vocabulary, encoded)
    return unknowns.count_unknown(vocabulary, encoded)["unknown_tokens"]


def _interval(losses: list[float], counts: list[int]) -> intervals.Interval | None:
    # A last block of one token predicts nothing.
    blocks = np.count_nonzero(counts)
    if blocks < 2:
        return None
    return np.exp(intervals.of_ratio(losses[:blocks], counts[:blocks])).tolist()
