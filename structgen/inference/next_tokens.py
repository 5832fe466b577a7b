"""What a decoder expects after each token of a text of any length, reduced on the devices."""

import collections
import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from structgen.inference.batching import (
    FEW_TOKENS,
    PlacedNetwork,
    batch_size,
    next_power_of_two,
    padded_size,
    with_progress,
)
from structgen.inference.language_model import Expectations, Tokens
from structgen.inference.scoring import FOREST_WIDTH, by_sequence
from structgen.models.networks import Arrays, Params
from structgen.tokens import batches, prefix_trees
from structgen.tokens.vocabulary import Vocabulary
from structgen.training import sharding


class Window(NamedTuple):
    inputs: Tokens
    targets: Tokens
    overlap: int  # Its first positions, which an earlier window has scored.


def windows(ids: Tokens, size: int, prefix: Tokens = ()) -> Iterator[Window]:
    """Each starts half a window after the last, with `prefix` in place of its first tokens.

    They are laid from the start of the text, so that no score depends on what follows.
    """
    stride, targets = size // 2, (*ids[1:], ids[0])  # The last target is never looked at.
    overlap, prefix = size - stride, prefix[:stride]
    yield Window(ids[:size], targets[:size], 0)
    for start in range(stride, len(ids) - overlap, stride):
        end = start + size
        yield Window(prefix + ids[start + len(prefix) : end], targets[start:end], overlap)


def expectations(
    placed: PlacedNetwork,
    vocabulary: Vocabulary,
    texts: Collection[Tokens],
    window: int,
) -> dict[Tokens, Expectations]:
    """For `texts` that begin with the start token."""
    classes = token_classes(placed.network.config.vocab_size, vocabulary)
    score = functools.partial(_score, placed, classes=classes, window=window)
    return in_windows(score, texts, window, vocabulary.prefix)


def token_classes(rows: int, vocabulary: Vocabulary) -> np.ndarray:
    """(2, rows): the tokens before which a word has ended, and those that open none."""
    is_opener = np.isin(tokens := np.arange(rows), list(vocabulary.word_openers))
    return np.stack([is_opener | (tokens == vocabulary.eos_id), ~is_opener])


def in_windows(
    score: Callable[[Sequence[Window]], Iterable[tuple[Window, np.ndarray]]],
    texts: Collection[Tokens],
    window: int,
    prefix: Tokens,
) -> dict[Tokens, Expectations]:
    """`score` gives each window (positions, 3) scores: of the target, and of `token_classes`."""
    of_text = {ids: list(windows(ids, window, prefix)) for ids in sorted(set(texts))}
    scores = dict(score(list(itertools.chain(*of_text.values()))))
    expected = {}
    for ids, parts in of_text.items():
        joined = np.concatenate([scores[part][part.overlap :] for part in parts], dtype=float)
        of_next, word_end, no_opener = joined.T
        expected[ids] = Expectations(np.append(0, of_next[:-1]), word_end, no_opener)
    # Rounding varies with a row's place in a batch, and must not part texts that begin alike.
    for earlier, later in itertools.pairwise(expected):
        shared = _shared_length(earlier, later)
        for source, copy in zip(expected[earlier], expected[later], strict=True):
            copy[:shared] = source[:shared]
    return expected


def _shared_length(one: Tokens, other: Tokens) -> int:
    differences = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


def _score(
    placed: PlacedNetwork, parts: Sequence[Window], classes: np.ndarray, window: int
) -> Iterator[tuple[Window, np.ndarray]]:
    """Each window with (positions, 3) scores: of the target, and of each class of tokens."""
    planned = list(_plan(parts, window, placed.mesh))
    _check_memory(placed, max(width for *_, width in planned))
    for members, forests, size, width in with_progress(planned):
        batch = prefix_trees.as_batch(forests, [part.targets for part in members], width)
        on_devices = sharding.place_batch(batches.fill_rows(batch, size), placed.mesh)
        rows = sharding.fetch(_reduce(placed.network, placed.params, on_devices, classes))
        yield from ((members[index], scores) for index, scores in by_sequence(forests, rows))


class _Batch(NamedTuple):
    members: Sequence[Window]  # What the forests' paths are numbered by.
    forests: Sequence[prefix_trees.Forest]
    size: int
    width: int


def _plan(parts: Sequence[Window], window: int, mesh: Mesh) -> Iterator[_Batch]:
    """Windows of like length share their beginnings, and one compiled shape."""
    by_width = collections.defaultdict(list)
    are_few = sum(len(part.inputs) for part in parts) <= FEW_TOKENS
    narrowest = FEW_TOKENS if are_few else FOREST_WIDTH
    for part in parts:
        by_width[max(narrowest, padded_size(len(part.inputs), window))].append(part)
    for width, members in by_width.items():
        forests = list(prefix_trees.forests([list(part.inputs) for part in members], width))
        needed = sharding.round_up(next_power_of_two(len(forests)), mesh)
        size = min(batch_size(width, mesh), needed)
        for start in range(0, len(forests), size):
            yield _Batch(members, forests[start : start + size], size, width)


def _check_memory(placed: PlacedNetwork, width: int) -> None:
    """Logits and any attention scores are each held about twice, in float32."""
    config = placed.network.config
    size = 2 * 4 * width * (config.vocab_size + config.numbers_per_pair * width)
    remedy = "Read the text in shorter windows, as with --window 1024."
    sharding.check_memory(f"{width:,} tokens at once", size, remedy)


@functools.partial(jax.jit, static_argnums=0)
def _reduce(network: nn.Module, params: Params, batch: Arrays, classes: jax.Array) -> jax.Array:
    trees = (batch["ids"], batch["depths"], batch["ends"])
    logits: Any = network.apply({"params": params}, *trees, method="tree_logits")

    def of_row(row: jax.Array, nodes: jax.Array, targets: jax.Array) -> jax.Array:
        of_classes = [jax.nn.logsumexp(row, axis=-1, where=members)[nodes] for members in classes]
        totals = jax.nn.logsumexp(row, axis=-1)[nodes]
        return jnp.stack([row[nodes, targets], *of_classes], axis=-1) - totals[:, None]

    return jax.vmap(of_row)(logits, batch["nodes"], batch["targets"])
