"""The forms of the step that accelerators take, against the one that a CPU does."""

import dataclasses
import functools

import jax
import jax.extend
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from structgen.families.sizes import named_architecture
from structgen.inference.classification import Classifier
from structgen.models import networks, stacking
from structgen.settings.schema import Layout, Optimizer, Training
from structgen.tokens import batches
from structgen.tokens.order import Order
from structgen.training import loop
from structgen.training.trainer import Trainer

TRAINING = Training(steps=4, batch_size=4, checkpoint_every=2, seed=0, dropout=0.2)
# Without a larger epsilon, AdamW makes whole steps of the rounding errors of a zero gradient.
ADAMW = Optimizer("adamw", 0.01, 0, "linear", clip_norm=1.0, weight_decay=0.5, epsilon=1e-4)
GPT2 = dataclasses.replace(named_architecture("gpt2-smoke", 20), scale_attention_by_layer=True)
RUNS = {
    # Wide enough for Adafactor to factor its matrices.
    "t5": (
        named_architecture("t5-smoke-el1-dl2-dm128-kv32", 20).network(),
        Optimizer("adafactor", 0.01, 0, "linear"),
    ),
    "gpt2": (GPT2.network(), ADAMW),
    "vanilla": (named_architecture("vanilla-smoke", 20).network(), ADAMW),
}


class RandomBatches(batches.Batches):
    def stacks(self, steps, rows=batches.ALL_ROWS):
        shape = (self.batch_size, 7)
        ids = [np.random.default_rng(step).integers(20, size=shape, dtype="i4") for step in steps]
        arrays = batches.stacked([batches.causal_objective(each, each) for each in ids])
        yield batches.Stack(steps, arrays | {"dropout_seeds": self._dropout_seeds(steps)})

    def count_tokens(self, steps):
        return 0 * steps


STREAM = RandomBatches(Order([100], 0), TRAINING.batch_size)


@functools.cache
def trained(run, layers):
    """The metrics, and the state at the second checkpoint."""
    network, optimizer = RUNS[run]
    trainer, lines = Trainer(network, TRAINING, optimizer, Layout(layers=layers)), []
    # Layers of unlike sizes, so that one scale for a whole stack would show.
    rng = np.random.default_rng(0)
    params = jax.tree.map(
        lambda a: rng.normal(0, rng.uniform(0.02, 0.06), a.shape).astype("f4") + (a.ndim == 1),
        networks.param_shapes(network),
    )
    assert stacking.is_stacked(trainer.for_steps(trainer.initial_state(params)).params) == (
        layers != "separate"
    )
    *_, (state, _, _) = loop.advance(
        trainer, STREAM, trainer.initial_state(params), range(4), lines.extend
    )
    return lines, jax.device_get(state)


@pytest.mark.parametrize(
    ("run", "layers"),
    [("t5", "looped"), ("t5", "stacked"), ("gpt2", "looped"), ("vanilla", "looped")],
)
def test_every_form_trains_alike_with_dropout_and_is_stored_alike(run, layers):
    (lines, state), (expected_lines, expected) = trained(run, layers), trained(run, "separate")
    for line, wanted in zip(lines, expected_lines, strict=True):
        assert line == pytest.approx(wanted, rel=1e-5)
    assert jax.tree.structure(state) == jax.tree.structure(expected)
    for leaf, wanted in zip(jax.tree.leaves(state), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(leaf, wanted, atol=1e-4 * abs(wanted).max() + 1e-8, strict=True)


@given(depths=st.lists(st.integers(0, 13), min_size=2, max_size=2))
def test_a_stack_has_its_layers_in_order_and_gives_them_back(depths):
    outer, inner = ({f"layer_{n}": {"w": n} for n in range(depth)} for depth in depths)
    tree = (7, {"table": -1, "part": inner | {"norm": -2}, **outer})
    stacked = stacking.stack(tree, lambda *leaves: np.array(leaves))
    for node, depth in zip((stacked[1], stacked[1]["part"]), depths, strict=True):
        assert list(node.get(stacking.STACKED, {"w": []})["w"]) == list(range(depth))
    assert stacking.unstack(stacked, list) == tree


def equations(jaxpr):
    for equation in jaxpr.eqns:
        yield equation
        for inner in jax.extend.core.jaxprs_in_params(equation.params):
            yield from equations(inner)


def step_of(network, layers, targets=6):
    batch = {name: array[:, None] for name, array in STREAM.read(0).items()}
    batch |= {name: batch[name][..., :targets] for name in ("targets", "target_mask")}
    return list(
        equations(Trainer(network, TRAINING, ADAMW, Layout(layers=layers)).trace(batch).jaxpr)
    )


def test_a_looped_step_is_no_longer_for_more_layers():
    shallow, deep = (dataclasses.replace(GPT2, layers=n).network() for n in (2, 5))
    assert len(step_of(shallow, "looped")) == len(step_of(deep, "looped"))


def test_a_loop_recomputes_no_product_but_attentions_scores():
    network = dataclasses.replace(GPT2, layers=1).network()
    looped, stacked = (
        sum(equation.primitive.name == "dot_general" for equation in step_of(network, layers))
        for layers in ("looped", "stacked")
    )
    assert looped == stacked + 1


@pytest.mark.parametrize(
    ("name", "layers", "classes"),
    [
        ("t5-smoke", "stacked", 0),
        ("t5-v1_1-small", "looped", 3),
        ("gpt2-smoke", "stacked", 3),
        ("llama-smoke", "looped", 0),
        ("gpt-neox-smoke", "looped", 0),
        ("vanilla-smoke", "stacked", 0),
    ],
)
def test_bfloat16_is_for_every_product_and_for_no_norm_or_softmax(name, layers, classes):
    architecture = named_architecture(f"{name}-nl1", 20)
    if classes:
        step = step_of(Classifier(architecture, classes, "bfloat16"), layers, targets=1)
    else:
        step = step_of(architecture.network("bfloat16"), layers)

    def operands(*names, among=step):
        return {str(v.aval.dtype) for e in among if e.primitive.name in names for v in e.invars}

    assert operands("dot_general") == {"bfloat16"}
    assert operands("log", "rsqrt", "sqrt", "reduce_max") == {"float32"}
    # GELU's derivative has an exponential that is no softmax.
    others = [e for e in step if "feed_forward" not in str(e.source_info.name_stack)]
    assert operands("exp", among=others) == {"float32"}
