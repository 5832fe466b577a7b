import flax.core
import numpy as np
import optax
import pytest

from structgen.settings.bindings import read_settings
from structgen.settings.schema import Optimizer
from structgen.training.optimizers import build_optimizer, schedule


def trajectory(settings, steps, params, gradients):
    optimizer = build_optimizer(settings, steps)
    state = optimizer.init(params)
    for gradient in gradients:
        updates, state = optimizer.update(gradient, state, params)
        params = optax.apply_updates(params, updates)
    return params


def draw(shapes, count):
    rng = np.random.default_rng(0)
    return [{k: rng.normal(size=s).astype("f4") for k, s in shapes.items()} for _ in range(count)]


def test_weights_may_be_frozen_as_t5x_has_them():
    start, gradient = (flax.core.freeze({"layer_0": tree}) for tree in draw({"w": (3,)}, 2))
    moved = trajectory(Optimizer("adamw", 0.1, 0, "constant"), 1, start, [gradient])
    expected = start["layer_0"]["w"] - 0.1 * np.sign(gradient["layer_0"]["w"])
    np.testing.assert_allclose(moved["layer_0"]["w"], expected, atol=1e-5)


def test_the_papers_schedule():
    rate = schedule(read_settings("pretrain")[Optimizer], 130_000)
    rates = [float(rate(step)) for step in (0, 1000, 2000, 66_000, 130_000)]
    assert rates == pytest.approx([0, 0.0025, 0.005, 0.0025, 0])


@pytest.mark.parametrize(
    ("decay", "late"), [("linear", 0.5), ("cosine", 0.5), ("inverse_sqrt", 0.5), ("constant", 1)]
)
def test_every_decay_follows_the_warmup(decay, late):
    rate = schedule(Optimizer("adamw", 1.0, 10, decay), 70)
    assert [float(rate(step)) for step in (5, 10, 40)] == pytest.approx([0.5, 1, late])


@pytest.mark.parametrize("shape", [(128, 130), (127, 130), (7,)])
def test_adafactor_against_its_definition(shape):
    """Shazeer & Stern (2018), factored where both dimensions are at least 128."""
    start, *gradients = draw({"w": shape}, 4)
    weight, rows, columns, squares = start["w"].astype(float), 0, 0, 0
    for step, gradient in enumerate((g["w"].astype(float) for g in gradients), 1):
        keep = 1 - step**-0.8
        if len(shape) == 2 and min(shape) >= 128:
            rows = keep * rows + (1 - keep) * (gradient**2).mean(1)
            columns = keep * columns + (1 - keep) * (gradient**2).mean(0)
            squares = np.outer(rows, columns) / rows.mean()
        else:
            squares = keep * squares + (1 - keep) * gradient**2
        update = gradient / np.sqrt(squares)
        update /= max(1, np.sqrt((update**2).mean()))
        weight -= 0.1 * max(np.sqrt((weight**2).mean()), 1e-3) * update
    ours = trajectory(Optimizer("adafactor", 0.1, 0, "constant"), 3, start, gradients)
    np.testing.assert_allclose(ours["w"], weight, atol=1e-5)


def test_adamw_against_pytorch():
    import torch

    start, *gradients = draw({"kernel": (4, 5), "bias": (5,)}, 7)
    tensors = {name: torch.tensor(array, requires_grad=True) for name, array in start.items()}
    groups = [{"params": [tensors["kernel"]]}, {"params": [tensors["bias"]], "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, 0.1, (0.9, 0.95), 1e-6, weight_decay=0.1)
    rates = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: min(n / 2, (6 - n) / 4))
    for gradient in gradients:
        for name, tensor in tensors.items():
            tensor.grad = torch.tensor(gradient[name])
        torch.nn.utils.clip_grad_norm_(tensors.values(), 1.0)
        optimizer.step()
        rates.step()
    settings = Optimizer("adamw", 0.1, 2, "linear", 1.0, 0.1, 0.9, 0.95, 1e-6)
    for name, array in trajectory(settings, 6, start, gradients).items():
        np.testing.assert_allclose(array, tensors[name].detach(), atol=1e-5)


def test_adam_without_bias_correction_follows_its_definition():
    settings = Optimizer("adamw", 0.1, 0, "constant", epsilon=0.01, bias_correction=False)
    optimizer, params = build_optimizer(settings, 3), {"weight": np.ones(2, "f4")}
    state, mean, square = optimizer.init(params), 0, 0
    for gradient in np.float32([[1, -2], [0.5, 3], [-1, 0]]):
        updates, state = optimizer.update({"weight": gradient}, state, params)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        expected = -0.1 * mean / (np.sqrt(square) + 0.01)
        assert np.asarray(updates["weight"]) == pytest.approx(expected, rel=1e-4)


def test_only_a_masked_run_of_full_length_goes_without_bias_correction():
    def is_corrected(**overrides):
        return read_settings("masked", overrides)[Optimizer].bias_correction

    assert not is_corrected()
    assert not is_corrected(steps=260_000)
    assert is_corrected(steps=600)
    assert not is_corrected(steps=600, gin=["Optimizer.bias_correction=False"])
