import functools

import jax
import numpy as np
import optax
import pytest

from structgen.training import optimizers


@pytest.mark.parametrize("size", [0.0, 0.01, 100.0])
def test_clipping_is_optaxs(size):
    gradients = {"a": size * np.arange(6, dtype="f4").reshape(2, 3), "b": np.full(4, -size, "f4")}
    ours, theirs = optimizers._clip_by_global_norm(2.0), optax.clip_by_global_norm(2.0)
    state = theirs.init(gradients)
    assert ours.init(gradients) == state  # Checkpoints hold it.
    actual, expected = (clip.update(gradients, state)[0] for clip in (ours, theirs))
    jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=1e-6), actual, expected)
