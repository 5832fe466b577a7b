"""The rows of the table, as work on real data."""

import dataclasses
import functools
import itertools
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks.speed.models import Models
from benchmarks.speed.work import BLIMP, CHILDES, QUESTIONS, Part, Work
from structgen.corpora import open_corpus
from structgen.interop import loading
from structgen.settings.bindings import Settings, read_settings
from structgen.settings.schema import CausalModeling, Packing, SpanCorruption, Training
from structgen.tasks import load_splits, read_examples
from structgen.tasks.encoding import encode_examples
from structgen.tokens import batches, cache, span_corruption
from structgen.tokens.order import Order
from structgen.tokens.pairs import PairBatches
from structgen.tokens.store import pack
from structgen.tokens.vocabulary import Vocabulary


@dataclasses.dataclass(frozen=True)
class Amounts:
    steps_per_turn: int  # Of the slowest rows.
    gpt2_batch: int
    sentences: int  # Of each split.
    pairs: int | None  # Of each paradigm, if not all.
    warming_pairs: int | None
    calls: int


ON_CPU = Amounts(2, gpt2_batch=2, sentences=512, pairs=None, warming_pairs=128, calls=40)
ON_GPU = Amounts(20, gpt2_batch=16, sentences=5000, pairs=None, warming_pairs=None, calls=200)
SMOKE = Amounts(1, gpt2_batch=1, sentences=16, pairs=16, warming_pairs=16, calls=2)


@dataclasses.dataclass(frozen=True)
class Bench:
    """Each row is a method."""

    data: Path
    models: Models
    scratch: Path
    turns: int

    @functools.cached_property
    def on_gpu(self) -> bool:
        return jax.default_backend() == "gpu"

    @property
    def amounts(self) -> Amounts:
        return SMOKE if self.models.smoke else ON_GPU if self.on_gpu else ON_CPU

    @property
    def dtype(self) -> str:
        return "bfloat16" if self.on_gpu else "float32"

    def pretrain(self) -> Work:
        return self._on_childes(self.models.t5(), self._settings("pretrain"), quickness=2)

    def finetune(self) -> Work:
        model = self.models.t5()
        stream = functools.partial(_questions, model)
        return self._training(model, self._settings("finetune"), stream, "questions", quickness=1)

    def gpt2(self) -> Work:
        size = self.amounts.gpt2_batch
        # A real step spreads the cost of a dispatch over 16 microbatches; this step is only one.
        layout = (f"Layout.microbatch_size = {size}", "Layout.steps_per_dispatch = 4")
        settings = self._settings("language", *layout, batch_size=size)
        return self._on_childes(self.models.gpt2(), settings, quickness=1)

    def small_gpt2(self) -> Work:
        """As the experiments of docs/findings.md train it."""
        gin = ("CausalModeling.length = 64", "Training.dropout = 0.0")
        settings = self._settings("language", *gin, batch_size=32)
        return self._on_childes(self.models.small_gpt2(), settings, quickness=20)

    def decode(self) -> Work:
        """Both splits, as at each checkpoint of a fine-tuning."""
        model, prompts = self.models.trained_t5(), []
        for name in QUESTIONS.values():
            lines = (self.data / name).read_text("utf-8").splitlines(keepends=True)
            vocabulary = loading.load_any_vocabulary(model)
            whole = encode_examples(read_examples(self.data / name), vocabulary)
            chosen = _like_sorted_batches(whole.prompts.lengths, self.amounts.sentences)
            (self.scratch / Path(name).name).write_text("".join(lines[i] for i in chosen), "utf-8")
            prompts += [whole.examples[index].prompt for index in chosen]
        learned = json.loads(Path(self.models.narrow_t5(), "results.json").read_text())["mean"]
        right = [f"{learned[split]['sequence_accuracy']:.0%} of {split}" for split in QUESTIONS]
        described = f"{len(prompts):,} test and gen sentences; it gets {' and '.join(right)} right"
        parts = [Part(prompts, str(self.scratch))] * (1 + self.turns)
        return self._inference("decode", model, described, parts, self.dtype)

    def blimp(self) -> Work:
        """A short, a middling and a long paradigm, since short sentences share more prefixes."""
        thirds = np.array_split(self._shortest_paradigms_first(), 3)
        return self._scoring(self.models.gpt2(), [third[len(third) // 2] for third in thirds])

    def pll_word(self) -> Work:
        """The two shortest paradigms, as others take a CPU many minutes.

        Those are left out whose sentences differ in one word: masked there, they read alike.
        """
        paths = itertools.filterfalse(_differs_in_one_word, self._shortest_paradigms_first())
        return self._scoring(self.models.roberta(), list(itertools.islice(paths, 2)))

    def further_call(self) -> Work:
        """No sentence comes twice."""
        paradigms = [path.read_text("utf-8").splitlines() for path in self._paradigms()]
        good = _sentences(itertools.chain.from_iterable(paradigms))[::2]
        shape = (1 + self.turns, self.amounts.calls)
        drawn = np.random.default_rng(0).choice(good, shape, replace=False)
        parts = [Part(texts) for texts in drawn.tolist()]
        return self._inference("surprisal", self.models.gpt2(), "a sentence in each call", parts)

    def _paradigms(self) -> list[Path]:
        return sorted((self.data / BLIMP).glob("*.jsonl"))

    def _shortest_paradigms_first(self) -> list[Path]:
        def letters(path: Path) -> int:
            return sum(map(len, _sentences(path.read_text("utf-8").splitlines())))

        return sorted(self._paradigms(), key=letters)

    def _scoring(self, model: str, paths: Sequence[Path]) -> Work:
        """Each turn is a paradigm."""
        parts = [_paradigm(paths[0], self.amounts.warming_pairs, self.scratch / "warming")]
        parts += [_paradigm(path, self.amounts.pairs, self.scratch / path.stem) for path in paths]
        return self._inference("score", model, ", ".join(path.stem for path in paths), parts)

    def _inference(
        self, kind: str, model: str, task: str, parts: list[Part], dtype: str = "float32"
    ) -> Work:
        """Lower precision makes ties, so scores are in float32 on any device."""
        described = f"{_title(model)}, {task}"
        turns = len(parts) - 1
        return Work(kind, described, model, dtype, self.on_gpu, "sentence", turns, parts=parts)

    def _settings(self, run: str, *gin: str, batch_size: int | None = None) -> Settings:
        bindings = [f"Training.dtype = {self.dtype!r}", *gin]
        return read_settings(run, {"gin": bindings, "batch_size": batch_size})

    def _on_childes(self, model: str, settings: Settings, quickness: int) -> Work:
        stream = functools.partial(_chunks, self.data / CHILDES, model, settings)
        return self._training(model, settings, stream, "CHILDES", quickness)

    def _training(
        self,
        model: str,
        settings: Settings,
        stream: Callable[[], batches.Batches],
        task: str,
        quickness: int,
    ) -> Work:
        plain, steps = stream(), self.amounts.steps_per_turn * quickness
        padded = [_trimmed(plain.read(step)) for step in range(1 + self.turns * steps)]
        tokens = [
            np.mean([b[mask].sum() for b in padded]) for mask in ("input_mask", "target_mask")
        ]
        weights = loading.stored_architecture(model).weights_per_token()
        return Work(
            "train",
            f"{_title(model)}, {task}, batches of {padded[0]['inputs'].shape}",
            *(model, self.dtype, self.on_gpu, "step", self.turns),
            settings=settings.as_dict(),
            stream=stream,
            batches=padded,
            steps_per_turn=steps,
            flops_per_step=6 * float(np.dot(weights, tokens)),
        )


def prepare(row: str, data: Path, scratch: Path, turns: int, **options: Any) -> Work:
    """`options` are those of `Models`."""
    bench = Bench(data, Models(data, **options), scratch, turns)
    return getattr(bench, row.replace("-", "_"))()


def _title(model: str) -> str:
    folder = Path(model)
    is_from_hub = folder.parent.name == "snapshots"
    return folder.parents[1].name.rpartition("--")[2] if is_from_hub else folder.name


def _chunks(corpus: Path, model: str, settings: Settings) -> batches.Batches:
    vocabulary, batch_size = loading.load_any_vocabulary(model), settings[Training].batch_size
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


def _paradigm(path: Path, pairs: int | None, folder: Path) -> Part:
    lines = path.read_text("utf-8").splitlines(keepends=True)[:pairs]
    folder.mkdir()
    (folder / path.name).write_text("".join(lines), "utf-8")
    return Part(_sentences(lines), str(folder / path.name))


def _sentences(lines: Iterable[str]) -> list[str]:
    pairs = map(json.loads, lines)
    return [pair[field] for pair in pairs for field in ("sentence_good", "sentence_bad")]


def _differs_in_one_word(path: Path) -> bool:
    """Whether the sentences of most pairs do."""
    words = [sentence.split() for sentence in _sentences(path.read_text("utf-8").splitlines())]
    pairs = zip(words[::2], words[1::2], strict=True)
    return np.median([sum(a != b for a, b in itertools.zip_longest(*pair)) for pair in pairs]) <= 1
