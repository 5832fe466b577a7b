import numpy as np
import pytest

from structgen.families.sizes import named_architecture
from structgen.models import networks


@pytest.mark.parametrize("stack", ["encoder", "decoder"])
@pytest.mark.parametrize("length", [1, 7, 140])
def test_both_precisions_have_the_same_position_bias(stack, length):
    model = named_architecture("t5-smoke-nl1", 32)
    params = networks.param_shapes(model.network())
    table = np.random.default_rng(0).normal(size=params[stack]["position_bias"].shape)
    params = {**params, stack: {**params[stack], "position_bias": table.astype("f4")}}
    exact, skewed = (
        getattr(model.network(dtype).bind({"params": params}), stack).relative_bias(length)
        for dtype in ("float32", "bfloat16")
    )
    np.testing.assert_array_equal(skewed, exact)
