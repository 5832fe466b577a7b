"""Dropout whose mask is a hash of the example's seed, the site in the network and the position.

A mask therefore does not depend on how a batch is padded, packed or split over devices, and costs a
few integer operations, where JAX's default generator can cost as much as the matrix products.
"""

import zlib

import jax
import jax.numpy as jnp
from flax import struct

from structgen.models.segments import Segments

_GOLDEN_RATIO = 0x9E3779B9


def _mix(bits: jax.Array, index: jax.Array) -> jax.Array:
    """MurmurHash3's finalizer, in which each input bit flips half of the output."""
    bits ^= index.astype(jnp.uint32) * jnp.uint32(_GOLDEN_RATIO)
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


class TokenDropout(struct.PyTreeNode):
    seeds: jax.Array | None = None  # (batch, length).
    key_positions: jax.Array | None = None  # Of the tokens that these attend to.
    rate: float = struct.field(pytree_node=False, default=0.0)
    # In a loop over layers, a site lies within one of these paths, and the loop's index says which.
    layers: tuple[tuple[str, ...], ...] = struct.field(pytree_node=False, default=((),))
    layer: jax.Array | int = 0

    def __call__(self, x: jax.Array, *site: str) -> jax.Array:
        """Drops from (batch, length, width) activations."""
        if self.seeds is None:
            return x
        return self._drop(x, self.seeds[:, :, None], jnp.arange(x.shape[2]), site)

    def of_attention(self, weights: jax.Array, *site: str) -> jax.Array:
        """Drops from (batch, heads, queries, keys) weights."""
        if self.seeds is None or self.key_positions is None:
            return weights
        heads = weights.shape[1]
        index = self.key_positions[:, None, None, :] * heads + jnp.arange(heads)[:, None, None]
        return self._drop(weights, self.seeds[:, None, :, None], index, site)

    def towards(self, keys: Segments) -> "TokenDropout":
        return self.replace(key_positions=keys.positions)

    def in_layer(self, paths: tuple[tuple[str, ...], ...], index: jax.Array) -> "TokenDropout":
        return self.replace(layers=paths, layer=index)

    def _drop(
        self, x: jax.Array, seeds: jax.Array, index: jax.Array, site: tuple[str, ...]
    ) -> jax.Array:
        sites = [zlib.crc32("/".join(layer + site).encode()) for layer in self.layers]
        streams = _mix(seeds, jnp.array(sites, jnp.uint32)[self.layer])
        kept = _mix(streams, index) >= jnp.uint32(int(self.rate * 2**32))
        return jnp.where(kept, x / (1 - self.rate), 0)


class Dropout(struct.PyTreeNode):
    seeds: jax.Array | None = None  # A uint32 for each example: (batch,) or (batch, examples).
    rate: float = struct.field(pytree_node=False, default=0.0)

    def over(self, segments: Segments) -> TokenDropout:
        if self.seeds is None or self.rate == 0:
            return TokenDropout()
        by_example = self.seeds.reshape(len(self.seeds), -1)
        by_token = jnp.take_along_axis(by_example, jnp.maximum(segments.examples, 0), axis=1)
        return TokenDropout(_mix(by_token, segments.positions), segments.positions, self.rate)


NO_DROPOUT = Dropout()
