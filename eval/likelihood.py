"""A model's outputs on many sequences, and the scores of sentences that follow from them.

Outputs are in float32 whatever the products are in, in few compiled shapes and bounded memory.
A decoder scores a sentence left to right, and T5 word by word.
"""

import collections
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar, cast

import flax.linen as nn
import jax
import numpy as np
import optax
from jax.sharding import Mesh
from rich.console import Console
from rich.progress import track

from structgen.errors import InputError
from structgen.eval.generation import generate
from structgen.interop.model import Model
from structgen.models.architecture import Decoder
from structgen.models.dropout import NO_DROPOUT
from structgen.models.networks import Arrays, Network, Params
from structgen.settings.schema import Decoding, Layout, Precision
from structgen.tokens import batches, prefix_trees
from structgen.tokens.vocabulary import Vocabulary
from structgen.training import sharding
from structgen.training.trainer import Trainer, summed_loss

# With GPT-2's vocabulary, the logits of this many positions take 200 MB.
_POSITIONS_PER_DEVICE = 1024
_SHORTEST = 8
_FOREST_WIDTH = 128

_summed_loss = jax.jit(summed_loss, static_argnums=0)

Ids = Sequence[int] | np.ndarray
Part = TypeVar("Part")
# T5 has no context limit, but a sentence costs one pass for each of its words.
MAX_T5_TOKENS = 512
_PREFIX_NOTE = " A context follows the tokens that the tokenizer puts before a text."

Tokens = tuple[int, ...]


class Row(NamedTuple):
    inputs: Ids
    targets: Ids


class Runner:
    """A model on the devices. Its weights go there when first needed, or are a `trainer`'s."""

    def __init__(
        self, model: Model, trainer: Trainer | None = None, dtype: Precision = "float32"
    ) -> None:
        self.model = model
        network = trainer.network if trainer else model.architecture.network(dtype)
        self.network = cast(Network, network)
        self.mesh = trainer.mesh if trainer else sharding.build_mesh(Layout())
        if trainer:
            self.params = model.params

    @functools.cached_property
    def params(self) -> Params:
        return sharding.place_params(
            self.model.params, sharding.param_shardings(self.network, self.mesh)
        )

    def log_probabilities(self, rows: Sequence[Row]) -> list[np.ndarray]:
        """The natural log-probability of each target of each row."""
        # Sentences share prefixes and leave padding; blocks of running text do neither.
        are_short = all(len(row.inputs) <= _FOREST_WIDTH for row in rows)
        can_share = are_short and self.model.architecture.is_decoder
        found = dict(self._in_forests(rows) if can_share else self._in_padded_rows(rows))
        return [found[index] for index in range(len(rows))]

    def generate(self, prompts: Sequence[Ids], settings: Decoding) -> list[list[int]]:
        """The greedy output after each prompt, without the end token."""
        end = self.model.require_vocabulary().eos_id
        return generate(self.network, self.params, prompts, end, settings, self.mesh)

    def mean_loss(self, stream: Iterable[batches.Batch]) -> float:
        total, targets = 0.0, 0
        for batch in stream:
            placed = sharding.place_batch(batch, self.mesh)
            total += float(_summed_loss(self.network, self.params, placed, NO_DROPOUT))
            targets += int(batch["target_mask"].sum())
        return total / targets

    def _in_padded_rows(self, rows: Sequence[Row]) -> Iterator[tuple[int, np.ndarray]]:
        for indices, batch in in_batches(rows, self.mesh, self.model.architecture.context):
            scores = sharding.fetch(_log_probabilities(self.network, self.params, batch))
            for index, padded in zip(indices, scores, strict=False):
                yield index, padded[: len(rows[index].targets)]

    def _in_forests(self, rows: Sequence[Row]) -> Iterator[tuple[int, np.ndarray]]:
        """The two sentences of a minimal pair begin alike, as do many pairs of a paradigm."""
        inputs = [list(map(int, row.inputs)) for row in rows]
        targets = [row.targets for row in rows]
        forests = list(prefix_trees.forests(inputs, _FOREST_WIDTH))
        for part, size in with_progress(
            _cut(forests, _batch_size(_FOREST_WIDTH, self.mesh), self.mesh)
        ):
            batch = batches.fill_rows(prefix_trees.as_batch(part, targets, _FOREST_WIDTH), size)
            placed = sharding.place_batch(batch, self.mesh)
            scores = sharding.fetch(_tree_log_probabilities(self.network, self.params, placed))
            for forest, joined in zip(part, scores, strict=False):
                ends = np.cumsum([len(path) for path in forest.paths.values()])
                yield from zip(forest.paths, np.split(joined, ends), strict=False)


@functools.partial(jax.jit, static_argnums=0)
def _log_probabilities(network: nn.Module, params: Params, batch: Arrays) -> jax.Array:
    logits: Any = network.apply({"params": params}, batch)
    return -optax.softmax_cross_entropy_with_integer_labels(logits, batch["targets"])


@functools.partial(jax.jit, static_argnums=0)
def _tree_log_probabilities(network: nn.Module, params: Params, batch: Arrays) -> jax.Array:
    trees = (batch["ids"], batch["depths"], batch["ends"])
    logits: Any = network.apply({"params": params}, *trees, method="tree_logits")
    return jax.vmap(
        lambda row, nodes, targets: row[nodes, targets] - jax.nn.logsumexp(row, axis=-1)[nodes]
    )(logits, batch["nodes"], batch["targets"])


def _batch_size(width: int, mesh: Mesh) -> int:
    return max(1, _POSITIONS_PER_DEVICE // width) * mesh.shape["data"]


def _cut(items: Sequence[Part], size: int, mesh: Mesh) -> list[tuple[Sequence[Part], int]]:
    """Full batches, then small ones for what is left, each with its size."""
    full, small = len(items) - len(items) % size, sharding.round_up(-(-size // 4), mesh)
    starts = [(at, size) for at in range(0, full, size)]
    starts += [(at, small) for at in range(full, len(items), small)]
    return [(items[at : at + count], count) for at, count in starts]


def with_progress(parts: Sequence[Part]) -> Iterable[Part]:
    console = Console(stderr=True)
    return track(parts, "scoring", console=console, transient=True, disable=not console.is_terminal)


def padded_size(size: int, limit: int | None = None) -> int:
    """The next power of two, so that few shapes are compiled."""
    padded = max(_SHORTEST, 1 << (size - 1).bit_length())
    return min(padded, limit or padded)


def in_batches(
    rows: Sequence[Row], mesh: Mesh, max_length: int | None
) -> Iterator[tuple[list[int], Arrays]]:
    """Rows of like length, as their indices and a batch on the devices that begins with them."""
    by_shape = collections.defaultdict(list)
    for index, row in enumerate(rows):
        by_shape[tuple(padded_size(len(ids), max_length) for ids in row)].append(index)
    parts = []
    for lengths, indices in sorted(by_shape.items()):
        size = _batch_size(max(lengths), mesh)
        parts += [(indices[at : at + size], lengths, size) for at in range(0, len(indices), size)]
    for indices, (input_length, target_length), size in with_progress(parts):
        inputs, mask = batches.pad([rows[index].inputs for index in indices], input_length)
        targets, _ = batches.pad([rows[index].targets for index in indices], target_length)
        batch = batches.fill_rows({"inputs": inputs, "input_mask": mask, "targets": targets}, size)
        yield indices, sharding.place_batch(batch, mesh)


class Sentence(NamedTuple):
    context: Tokens  # Read, and not scored.
    spans: tuple[Tokens, ...]  # Each is scored by one row of a batch.

    @property
    def tokens(self) -> Tokens:
        return tuple(itertools.chain(*self.spans))


class LeftToRight:
    """BabyLM's pipeline puts a space before a sentence. One that is read `as_written` has none."""

    def __init__(
        self, vocabulary: Vocabulary, context_length: int, as_written: bool = False
    ) -> None:
        # The last token is never an input.
        self.vocabulary, self.max_tokens = vocabulary, context_length + 1
        self._space, self.lead = space_before_word(vocabulary), "" if as_written else " "
        scored = "the sentence" if as_written else "a space and the sentence"
        start = "end-of-text" if vocabulary.start_id == vocabulary.eos_id else "tokenizer's start"
        self.description = (
            f"The sum of the log-probabilities of {scored}, after its context or"
            f" else the {start} token. No end token is scored, and length is not normalized."
        ) + (_PREFIX_NOTE if vocabulary.prefix else "")

    def encode(self, context: str, text: str) -> Sentence:
        # Byte pairs attach a space to what follows it.
        kept = context.rstrip()
        gap = context[len(kept) :] + (self._space if kept else self.lead)
        before, ids = self.vocabulary.encode([kept, gap + text])
        read = (*self.vocabulary.prefix, *before) if before else (self.vocabulary.start_id,)
        return Sentence(read, (tuple(ids),))

    def rows(self, sentence: Sentence) -> Iterator[Row]:
        ids = sentence.context + sentence.tokens
        yield Row(ids[:-1], ids[1:])


class WordByWord:
    max_tokens = MAX_T5_TOKENS

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary, self._space = vocabulary, space_before_word(vocabulary)
        self.description = (
            "Pseudo-log-likelihood: each word in turn is replaced by the first sentinel in the"
            " encoder's input (context, sentence, end token), and the log-probabilities of its"
            " tokens after that sentinel in the decoder are summed. Length is not normalized."
        ) + (_PREFIX_NOTE if vocabulary.prefix else "")

    def encode(self, context: str, text: str) -> Sentence:
        before, *words = self.vocabulary.encode([context, *(self._space + w for w in text.split())])
        return Sentence((*self.vocabulary.prefix, *before), tuple(tuple(w) for w in words if w))

    def rows(self, sentence: Sentence) -> Iterator[Row]:
        sentinel, end = (self.vocabulary.sentinel_ids[0],), (self.vocabulary.eos_id,)
        words = sentence.spans
        for at, word in enumerate(words):
            masked = (sentence.context, *words[:at], sentinel, *words[at + 1 :], end)
            yield Row(tuple(itertools.chain(*masked)), sentinel + word)


Rule = LeftToRight | WordByWord


def space_before_word(vocabulary: Vocabulary) -> str:
    """A space, unless the tokenizer would add a second one of its own."""
    if vocabulary.whole_words:
        return " "
    bare, spaced, both = vocabulary.encode(["a", " a", "a a"])
    return "" if spaced != bare and both == bare + bare else " "


def rule_for(model: Model, as_written: bool = False) -> Rule:
    vocabulary = model.require_vocabulary()
    if isinstance(model.architecture, Decoder):
        return LeftToRight(vocabulary, model.architecture.context_length, as_written)
    if not vocabulary.sentinels:
        raise InputError(
            f"{model.name} has no sentinels to mask words with, so it cannot score a sentence. Use"
            f" a decoder or a T5 that has them. {_suited(model)}"
        )
    return WordByWord(vocabulary)


def left_to_right(model: Model, measure: str) -> LeftToRight:
    """A decoder's rule for text as it is written, for a `measure` that suits no other model."""
    if not model.architecture.is_decoder:
        raise InputError(
            f"{model.name} is a {model.architecture.title}, which does not predict a word from"
            f" those before it, so {measure} does not suit it. Use a decoder, such as GPT-2, Llama"
            f" or GPT-NeoX. {_suited(model)}"
        )
    return cast(LeftToRight, rule_for(model, as_written=True))


def _suited(model: Model) -> str:
    """For a model that is no decoder."""
    can_mask = model.vocabulary and model.vocabulary.sentinels
    pairs = "pairs, zorro, blimp, blimp-supplement, ewok, glue, " if can_mask else ""
    return f"These suites do suit it: {pairs}preference, tree-projection, and any task."


def encode_checked(rule: Rule, context: str, text: str, place: str) -> Sentence:
    rule.vocabulary.check_words(f"{context} {text}", place)
    sentence = rule.encode(context, text)
    if not (text.strip() and sentence.tokens):
        raise InputError(f"{place}: a sentence has no tokens. Give it some words.")
    if (length := len(sentence.context + sentence.tokens)) > rule.max_tokens:
        raise InputError(
            f"{place}: a text has {length:,} tokens, and the model's context has room"
            f" for {rule.max_tokens:,}. Nothing is cut: shorten or remove the item."
        )
    return sentence


def token_scores(
    runner: Runner, rule: Rule, sentences: Sequence[Sentence]
) -> dict[Sentence, np.ndarray]:
    """The log-probability of each of a sentence's tokens. Equal sentences are scored once."""
    distinct = list(dict.fromkeys(sentences))
    scores = iter(runner.log_probabilities([row for s in distinct for row in rule.rows(s)]))
    return {
        sentence: np.concatenate([next(scores)[-len(span) :] for span in sentence.spans])
        for sentence in distinct
    }
