"""What a decoder expects after each token of a text of any length, reduced on the devices."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from structgen.inference import batching, scoring
from structgen.inference.batching import PlacedNetwork
from structgen.inference.language_model import TokenRow
from structgen.inference.windows import Window
from structgen.training import sharding


def of_windows(
    placed: PlacedNetwork, classes: np.ndarray, window: int, parts: Sequence[Window]
) -> Iterator[tuple[Window, np.ndarray]]:
    """Each window with (positions, 3) scores: of the target, and of each class of tokens."""
    _check_memory(placed, batching.padded_size(max(len(part.inputs) for part in parts), window))
    rows = [TokenRow(part.inputs, part.targets) for part in parts]
    program = functools.partial(scoring.tree_log_probabilities, classes=classes)
    return zip(parts, scoring.in_forests(placed, program, rows, window), strict=True)


def _check_memory(placed: PlacedNetwork, width: int) -> None:
    """Logits and any attention scores are each held about twice, in float32."""
    config = placed.network.config
    size = 2 * 4 * width * (config.vocab_size + config.numbers_per_pair * width)
    remedy = "Read the text in shorter windows, as with --window 1024."
    sharding.check_memory(f"{width:,} tokens at once", size, remedy)
