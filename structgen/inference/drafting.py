"""How much of a guessed output a network would write by itself, found in one pass."""

from collections.abc import Sequence

import numpy as np

from structgen.inference import packed_rows
from structgen.inference.batching import PlacedNetwork
from structgen.inference.language_model import Ids, TokenRow
from structgen.models.networks import CausalNetwork, Network

# A token this likely leads every other by 0.4 nats, which is far more than rounding can take away.
_SURE = np.log(0.6)


def confirmed(placed: PlacedNetwork, pairs: Sequence[tuple[Ids, list[int]]]) -> list[list[int]]:
    """For each prompt and draft, the draft's first tokens, as far as the network is sure of them.

    A tie, a close choice or a NaN ends them. The steps then decide, which never see a draft.
    """
    rows = [_as_row(placed.network, *pair) for pair in pairs]
    scored = zip(rows, packed_rows.log_probabilities(placed, rows), strict=True)
    return [list(row.targets[: np.cumprod(scores > _SURE).sum()]) for row, scores in scored]


def _as_row(network: Network, prompt: Ids, draft: list[int]) -> TokenRow:
    """What lies past the network's context is left out."""
    context = network.config.context
    if not isinstance(network, CausalNetwork):
        return TokenRow(prompt, draft[:context])
    line = [*prompt, *draft][:context]
    return TokenRow(line[:-1], line[len(prompt) :], range(len(prompt) - 1, len(line) - 1))
