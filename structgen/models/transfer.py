"""Giving a trained model a new vocabulary, while keeping all of its other weights."""

from typing import Literal

import jax

from structgen.models import networks
from structgen.models.architecture import Architecture
from structgen.models.networks import Params
from structgen.tokens import order

Transfer = Literal["sampled", "fresh"]

_TOKEN_TABLES = ("embedding", "output_embedding")


def transfer_embeddings(
    params: Params, trained_rows: range, architecture: Architecture, how: Transfer, seed: int
) -> Params:
    """Weights for `architecture`, whose token tables are new.

    Each `sampled` row copies one of `trained_rows`, drawn with replacement; an untied output table
    follows the same draw. `fresh` rows are initialized as in an untrained model.
    """
    tables = [name for name in _TOKEN_TABLES if name in params]
    if how == "fresh":
        untrained = networks.random_params(architecture.network(), seed)
        return params | {name: jax.device_get(untrained[name]) for name in tables}
    draw = order.generator(seed, order.EMBEDDING_TRANSFER)
    rows = draw.integers(trained_rows.start, trained_rows.stop, architecture.vocab_size)
    return params | {name: params[name][rows] for name in tables}
