"""The rows of the table, as work on real data."""

import dataclasses
import functools
import itertools
import json
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from benchmarks.speed.work import BLIMP, CHILDES, GEN, WIKIPEDIA, Work
from structgen.corpora import open_corpus
from structgen.eval.likelihood import rule_for
from structgen.families.sizes import named_architecture
from structgen.inference.network_models import ready_to_run
from structgen.interop import loading
from structgen.interop.huggingface import write_huggingface
from structgen.interop.model import Model
from structgen.settings.bindings import Settings, read_settings
from structgen.settings.schema import CausalModeling, Packing, SpanCorruption, Training
from structgen.tasks import load_splits, read_examples
from structgen.tasks.encoding import encode_examples
from structgen.tokens import batches, cache, span_corruption, vocabularies
from structgen.tokens.batches import PairBatches
from structgen.tokens.order import Order
from structgen.tokens.store import pack
from structgen.tokens.vocabulary import Vocabulary


@dataclasses.dataclass(frozen=True)
class Amounts:
    steps_per_turn: int
    gpt2_batch: int
    sentences: int
    paradigms: int  # Spread evenly over BLiMP's.
    pairs: int  # Of each paradigm.


ON_CPU = Amounts(steps_per_turn=2, gpt2_batch=2, sentences=512, paradigms=8, pairs=24)
ON_GPU = Amounts(steps_per_turn=20, gpt2_batch=16, sentences=10_000, paradigms=8, pairs=1000)
SMOKE = Amounts(steps_per_turn=1, gpt2_batch=1, sentences=64, paradigms=1, pairs=32)


@dataclasses.dataclass(frozen=True)
class Bench:
    data: Path
    folder: Path
    turns: int
    smoke: bool

    @functools.cached_property
    def on_gpu(self) -> bool:
        return jax.default_backend() == "gpu"

    @property
    def amounts(self) -> Amounts:
        return SMOKE if self.smoke else ON_GPU if self.on_gpu else ON_CPU

    @property
    def dtype(self) -> str:
        return "bfloat16" if self.on_gpu else "float32"

    def pretrain(self) -> Work:
        model, settings = self._t5(), self._settings("pretrain")
        stream = functools.partial(_chunks, self.data / CHILDES, self._saved(model), "pretrain", 16)
        return self._training(model, settings, stream, "span corruption of CHILDES", is_quick=True)

    def finetune(self) -> Work:
        model, settings = self._t5(), self._settings("finetune")
        stream = functools.partial(_questions, self._saved(model))
        return self._training(model, settings, stream, "question formation")

    def gpt2(self) -> Work:
        model, size = self._gpt2(), self.amounts.gpt2_batch
        # A real step spreads the cost of a dispatch over 16 microbatches; this step is only one.
        layout = (f"Layout.microbatch_size = {size}", "Layout.steps_per_dispatch = 4")
        settings = self._settings("language", *layout, batch_size=size)
        folder = self._saved(model)
        stream = functools.partial(_chunks, self.data / CHILDES, folder, "language", size)
        return self._training(model, settings, stream, "blocks of 512 tokens of CHILDES")

    def decode(self) -> Work:
        model = self._t5()
        whole = encode_examples(read_examples(self.data / GEN), model.require_vocabulary())
        chosen = _like_sorted_batches(whole.prompts.lengths, self.amounts.sentences)
        examples = [whole.examples[index] for index in chosen]
        gen = encode_examples(examples, model.require_vocabulary())
        flops = _forward_flops(model, gen.prompts.lengths.mean(), gen.targets.lengths.mean())
        return Work(
            "decode",
            f"{model.name}, {len(examples):,} gen sentences, held to the gold length",
            *(self._saved(model), self.dtype, self.on_gpu, "sentence", flops),
            sequences=[gen.prompts[index].tolist() for index in range(len(examples))],
            gold_lengths=gen.targets.lengths.tolist(),
        )

    def blimp(self) -> Work:
        model, amounts = self._gpt2(), self.amounts
        paths, rule = sorted((self.data / BLIMP).glob("*.jsonl")), rule_for(ready_to_run(model))
        chosen = np.array_split(np.arange(len(paths)), amounts.paradigms)
        sequences = [
            list((sentence := rule.encode("", json.loads(line)[field])).context + sentence.tokens)
            for part in chosen
            for line in paths[part[len(part) // 2]].read_text("utf-8").splitlines()[: amounts.pairs]
            for field in ("sentence_good", "sentence_bad")
        ]
        length = np.mean([len(sequence) - 1 for sequence in sequences])
        # Lower precision makes ties, so pairs are scored in float32 on any device.
        return Work(
            "score",
            f"{model.name}, {len(sequences) // 2:,} BLiMP pairs",
            *(self._saved(model), "float32", self.on_gpu, "sentence"),
            _forward_flops(model, length, length),
            sequences=sequences,
        )

    def _settings(self, run: str, *gin: str, batch_size: int | None = None) -> Settings:
        bindings = [f"Training.dtype = {self.dtype!r}", *gin]
        return read_settings(run, {"gin": bindings, "batch_size": batch_size})

    def _training(
        self, model: Model, settings: Settings, stream: Any, task: str, is_quick: bool = False
    ) -> Work:
        plain, steps = stream(), self.amounts.steps_per_turn * (2 if is_quick else 1)
        padded = [_trimmed(plain.read(step)) for step in range(1 + self.turns * steps)]
        tokens = [
            np.mean([b[mask].sum() for b in padded]) for mask in ("input_mask", "target_mask")
        ]
        return Work(
            "train",
            f"{model.name}, {task}, batch {plain.batch_size}",
            *(self._saved(model), self.dtype, self.on_gpu, "step"),
            3 * _forward_flops(model, *tokens),
            settings=settings.as_dict(),
            stream=stream,
            batches=padded,
            steps_per_turn=steps,
        )

    def _t5(self) -> Model:
        vocabulary = vocabularies.trained_vocabulary([open_corpus([self.data / CHILDES])], 8192)
        name = "t5-smoke" if self.smoke else "t5-small-nl8"
        return loading.random_model(name, named_architecture(name, vocabulary.size), vocabulary, 0)

    def _gpt2(self) -> Model:
        """With byte pairs of its own, so that a machine without a network can run this."""
        name, size = ("gpt2-smoke", 1000) if self.smoke else ("gpt2-small", 50_257)
        lines = itertools.islice(open_corpus([self.data / WIKIPEDIA]).lines(), 10 * size)
        vocabulary = vocabularies.trained_vocabulary(
            [cache.TextInMemory(list(lines))], size, "byte-pair"
        )
        return loading.random_model(name, named_architecture(name, size), vocabulary, 0)

    def _saved(self, model: Model) -> str:
        if not (folder := self.folder / model.name).exists():
            write_huggingface(model, folder)
        return str(folder)


def prepare(row: str, data: Path, folder: Path, turns: int, smoke: bool) -> Work:
    return getattr(Bench(data, folder, turns, smoke), row)()


def _chunks(corpus: Path, model: str, run: str, batch_size: int) -> batches.Batches:
    settings, vocabulary = read_settings(run), loading.load_any_vocabulary(model)
    length, objective = _objective(settings, vocabulary)
    packing = settings[Packing]
    store = cache.cached_tokens(open_corpus([corpus]), vocabulary, end_lines=packing.end_lines)
    packed = pack(store, range(len(store)), length, packing.lines_per_group)
    return batches.ChunkBatches([packed], objective, Order([len(packed)], 0), batch_size)


def _objective(settings: Settings, vocabulary: Vocabulary) -> tuple[int, batches.Objective]:
    if CausalModeling in settings:
        return settings[CausalModeling].length, batches.causal_objective
    lengths = span_corruption.span_lengths(settings[SpanCorruption])
    return lengths.chunk, batches.span_objective(lengths, vocabulary)


def _questions(model: str) -> batches.Batches:
    train = encode_examples(load_splits("question")["train"], loading.load_any_vocabulary(model))
    return PairBatches(
        train.prompts, train.targets, 0, read_settings("finetune")[Training].batch_size
    )


def _like_sorted_batches(lengths: np.ndarray, count: int) -> np.ndarray:
    """The middle of the shorter and of the longer half, in file order.

    Sorting a random sample would give batches of far more varied lengths than a whole file has.
    """
    halves = np.array_split(np.argsort(lengths, kind="stable"), 2)
    middles = [half[max(len(half) - count // 2, 0) // 2 :][: count // 2] for half in halves]
    return np.sort(np.concatenate(middles))


def _trimmed(batch: batches.Batch) -> batches.Batch:
    """Inputs and targets each padded to their own longest, and no further."""
    trimmed = {}
    for side in ("input", "target"):
        longest = batch[f"{side}_mask"].sum(axis=1).max()
        trimmed |= {name: batch[name][:, :longest] for name in (f"{side}s", f"{side}_mask")}
    return trimmed


def _forward_flops(model: Model, inputs: float, targets: float) -> float:
    """Two for each weight that a token is multiplied by."""
    sizes = {n: a.size for n, a in traverse_util.flatten_dict(model.params, sep="/").items()}
    on_inputs = ("encoder/", "cross_attention/key", "cross_attention/value")
    return 2.0 * sum(
        size * (inputs if any(part in name for part in on_inputs) else targets)
        for name, size in sizes.items()
        if name.endswith("kernel") or name == "embedding"
    )
