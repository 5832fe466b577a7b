"""How RoBERTa's network differs from BERT's."""

import jax
import jax.numpy as jnp

from structgen.families.bert.network import BERTNetwork
from structgen.families.roberta import RoBERTa
from structgen.models import layers
from structgen.models.segments import Segments


class RoBERTaNetwork(BERTNetwork):
    config: RoBERTa

    def position_ids(self, ids: jax.Array, tokens: Segments) -> jax.Array:
        """A token with the padding id takes up no position, even where it is a start token."""
        padding = self.config.padding_id
        is_earlier = tokens.sees(tokens)[:, 0] & layers.causal(ids.shape[1])
        skipped = (is_earlier & (ids == padding)[:, None]).sum(axis=-1)
        return jnp.where(ids == padding, padding, padding + 1 + tokens.positions - skipped)

    def type_ids(self, ids: jax.Array, mask: jax.Array) -> jax.Array:
        return jnp.zeros_like(ids)
