"""Random weights, made without the pass that finds them, against Flax's plain `init`."""

import flax.linen as nn
import jax
import numpy as np
import pytest

from structgen.families.sizes import named_architecture
from structgen.models.networks import random_params


@pytest.mark.parametrize("family", ["t5", "gpt2", "vanilla", "lstm"])
def test_they_are_those_of_a_plain_init_to_the_bit(family):
    network, ids = named_architecture(f"{family}-smoke-nl1", 64).network(), np.ones((1, 1), int)
    batch = {"inputs": ids, "input_mask": ids > 0, "targets": ids}
    for seed in (0, 2**32 - 1):
        plain = nn.unbox(network.init(jax.random.key(seed), batch)["params"])
        jax.tree.map(np.testing.assert_array_equal, random_params(network, seed), plain)
