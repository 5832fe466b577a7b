"""T5's objective: spans of a chunk are cut out, and the model writes them after their sentinels."""

import bisect
import dataclasses
from collections.abc import Sequence

import numpy as np

from structgen.errors import InputError
from structgen.settings.schema import SpanCorruption
from structgen.tokens.vocabulary import Vocabulary


@dataclasses.dataclass(frozen=True)
class SpanLengths:
    """The token counts of every example. They are fixed, so that nothing is padded or cut."""

    chunk: int
    noise: int
    spans: int

    @property
    def inputs(self) -> int:
        return self.chunk - self.noise + self.spans + 1

    @property
    def targets(self) -> int:
        return self.noise + self.spans + 1


def span_lengths(settings: SpanCorruption) -> SpanLengths:
    """The lengths for the longest chunk whose corrupted form fits `settings.input_length`."""

    def for_chunk(chunk: int) -> SpanLengths:
        noise = min(max(round(chunk * settings.noise_density), 1), chunk - 1)
        # Every noisy span needs a clean one before it.
        spans = min(max(round(noise / settings.mean_span_length), 1), chunk - noise)
        return SpanLengths(chunk, noise, spans)

    chunks = range(2, int((settings.input_length + 1) / (1 - settings.noise_density)) + 2)
    fitting = bisect.bisect_right(chunks, settings.input_length, key=lambda n: for_chunk(n).inputs)
    return for_chunk(chunks[fitting - 1])


def check_sentinels(lengths: SpanLengths, vocabulary: Vocabulary) -> None:
    if lengths.spans > vocabulary.sentinels:
        raise InputError(
            f"Span corruption would cut {lengths.spans} spans from each chunk, and the vocabulary"
            f" has {vocabulary.sentinels} sentinels. Lower SpanCorruption.input_length or"
            " noise_density, or raise mean_span_length."
        )


def corrupt(
    chunks: np.ndarray, randomness: np.ndarray, lengths: SpanLengths, vocabulary: Vocabulary
) -> tuple[np.ndarray, np.ndarray]:
    """The inputs and targets of (batch, chunk) ids. `randomness` is uniform, of the same shape."""
    noisy, sentinels = noise_mask(randomness, lengths), vocabulary.sentinel_ids[: lengths.spans]
    inputs, targets = (
        _collapse(chunks, cut, sentinels, vocabulary.eos_id) for cut in (noisy, ~noisy)
    )
    return inputs, targets


def noise_mask(randomness: np.ndarray, lengths: SpanLengths) -> np.ndarray:
    """Clean and noisy spans in turn. As in T5, a chunk starts clean and ends noisy."""
    noisy = _composition(randomness[:, : lengths.noise], lengths.spans)
    clean = _composition(randomness[:, lengths.noise :], lengths.spans)
    span_sizes = np.stack([clean, noisy], axis=-1).ravel()
    return np.repeat(np.tile([False, True], clean.size), span_sizes).reshape(randomness.shape)


def _composition(randomness: np.ndarray, parts: int) -> np.ndarray:
    """Splits each row's length into `parts` positive sizes, all splits being equally likely."""
    total = randomness.shape[1]
    cuts = np.sort(np.argsort(randomness[:, 1:], axis=1)[:, : parts - 1], axis=1) + 1
    return np.diff(cuts, axis=1, prepend=0, append=total)


def _collapse(
    chunks: np.ndarray, removed: np.ndarray, sentinels: Sequence[int], end: int
) -> np.ndarray:
    """Replaces each run of `removed` tokens by the next sentinel, and appends the end token."""
    starts = removed.copy()
    starts[:, 1:] &= ~removed[:, :-1]
    marked = chunks.astype(np.int32)
    marked[starts] = np.tile(sentinels, len(chunks))
    kept = marked[starts | ~removed].reshape(len(chunks), -1)
    return np.pad(kept, ((0, 0), (0, 1)), constant_values=end)
