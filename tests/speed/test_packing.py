"""Packed batches against padded ones, which tests/interop compares with transformers."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from structgen.families.sizes import named_architecture
from structgen.models import networks
from structgen.models.dropout import Dropout
from structgen.settings.schema import Layout, Optimizer, Training
from structgen.tokens import packing, store
from structgen.tokens.batches import ChunkBatches, causal_objective
from structgen.tokens.order import Order
from structgen.tokens.pairs import JoinedPairBatches, PairBatches
from structgen.training import feed, loop
from structgen.training.trainer import Trainer
from structgen.training.update import summed_loss

# Wide enough for Adafactor to factor its matrices.
ARCHITECTURE = named_architecture("t5-smoke-nl1-dm128-kv32", 50)


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    def stored(lines):
        folder = tmp_path_factory.mktemp("store")
        store.write_tokens(folder, [store.as_block(lines)], 50)
        return store.TokenStore(folder)

    def build(lengths, batch_size, seed=0, kind=PairBatches, **options):
        rng = np.random.default_rng(1)
        sides = ([rng.integers(50, size=n) for n in side] for side in zip(*lengths, strict=True))
        return kind(*map(stored, sides), seed, batch_size, **options)

    return build


def examples_of(batch):
    """Each example's dropout seed, input and target, whichever way the batch is laid out."""
    seeds, examples = batch["dropout_seeds"].reshape(len(batch["inputs"]), -1), []
    for row, slot in np.ndindex(seeds.shape):
        sides = []
        for side in ("input", "target"):
            is_in_slot = batch[f"{side}_mask"][row]
            if f"{side}_examples" in batch:
                is_in_slot = is_in_slot & (batch[f"{side}_examples"][row] == slot)
                assert batch[f"{side}_positions"][row][is_in_slot].tolist() == list(
                    range(is_in_slot.sum())
                )
            sides.append(batch[f"{side}s"][row][is_in_slot].tolist())
        examples.append((seeds[row, slot], *sides))
    return sorted(examples)


@given(
    lengths=st.lists(st.tuples(st.integers(1, 30), st.integers(1, 30)), min_size=1, max_size=20),
    per_row=st.sampled_from([2, 3, 4]),
    step=st.integers(0, 99),
)
def test_a_packed_batch_holds_the_same_examples_and_hosts_divide_it(pairs, lengths, per_row, step):
    plain = pairs(lengths, batch_size=24)
    whole = plain.packed(per_row).read(step)
    assert len(whole["inputs"]) == 24 // per_row
    assert examples_of(whole) == examples_of(plain.read(step))
    halves = [plain.packed(per_row).read(step, rows) for rows in np.split(np.arange(24), 2)]
    np.testing.assert_equal(jax.tree.map(lambda *parts: np.concatenate(parts), *halves), whole)


def test_a_rare_long_example_widens_its_own_batch_alone(pairs, monkeypatch):
    monkeypatch.setattr(
        packing, "usual_widths", lambda *arguments: np.full((len(arguments[3]), 2), 8)
    )
    plain = pairs([(4, 4)] * 7 + [(3, 25)], batch_size=4)
    batches = [plain.packed(2).read(step) for step in range(2)]
    assert sorted(batch["targets"].shape[1] for batch in batches) == [8, 32]
    assert len(list(plain.packed(2).stacks(np.arange(2)))) == 2
    assert [examples_of(b) for b in batches] == [examples_of(plain.read(s)) for s in range(2)]


def test_long_examples_keep_a_row_each(pairs):
    assert len(pairs([(200, 5)], batch_size=8).packed(4).read(0)["inputs"]) == 8


def test_longer_examples_go_fewer_to_a_row(pairs):
    assert len(pairs([(100, 5), (60, 5)], batch_size=8).packed(4).read(0)["inputs"]) == 4


def test_a_few_very_long_examples_do_not_widen_every_batch(pairs):
    stream = pairs([(8, 8)] * 99 + [(500, 500)], batch_size=8).packed(4)
    sizes = [stream.read(step)["inputs"].size for step in range(12)]
    assert np.median(sizes) == 8 * 8


@pytest.mark.parametrize(("model", "shapes"), [("t5-smoke", 1), ("t5-small-nl1", 2)])
def test_only_a_run_that_repays_it_gets_a_narrower_shape(pairs, model, shapes):
    lengths = np.random.default_rng(0).integers(6, 50, size=2000)
    plain = pairs([(n + 2, n) for n in lengths], batch_size=32)
    settings = Training(500, 32, 500, 0, 0.1), Optimizer("adamw", 0.01, 0, "linear"), Layout()
    stream = Trainer(named_architecture(model, 50).network(), *settings).packed(plain)
    stacks = list(stream.stacks(np.arange(100)))
    assert len(stacks) == shapes
    assert len(stacks[0].steps) > 80
    for step in (stack.steps[0] for stack in stacks):
        assert examples_of(stream.read(step)) == examples_of(plain.read(step))


@pytest.mark.parametrize("kind", [ChunkBatches, PairBatches, JoinedPairBatches])
def test_a_block_of_long_or_uneven_examples_takes_little_room(pairs, kind):
    lengths = [(n, 5) for n in np.random.default_rng(0).integers(1, 1000, size=300)]
    if kind is ChunkBatches:
        chunks = store.pack(pairs(lengths, 8).prompts, range(300), 2**14, None)
        stream = ChunkBatches([chunks], causal_objective, Order([len(chunks)], 0), 8)
    else:
        stream = pairs(lengths, 8, kind=kind)
    settings = Training(128, 8, 128, 0, 0.1), Optimizer("adamw", 0.01, 0, "linear"), Layout()
    trainer = Trainer(ARCHITECTURE.network(), *settings, jax.devices()[:1])
    block = next(feed.blocks(trainer, trainer.packed(stream), range(128)))
    assert sum(placed["inputs"].size for placed in block.placed) <= 2**21


def test_sentences_leave_little_padding_in_one_shape_for_any_seed(pairs):
    lengths = [(n + 2, n) for n in np.random.default_rng(0).integers(6, 19, size=2000)]
    streams = [pairs(lengths, 128, seed).packed(4) for seed in (1, 2)]
    masks = np.stack([stream.read(step)["input_mask"] for stream in streams for step in range(20)])
    assert masks.mean() > 0.85


@pytest.fixture(scope="module")
def params():
    return jax.device_get(networks.random_params(ARCHITECTURE.network(), 0))


@pytest.fixture(scope="module")
def plain(pairs):
    return pairs(np.random.default_rng(0).integers(1, 9, size=(40, 2)), batch_size=16)


def assert_alike_when_packed(network, params, plain):
    @jax.jit
    @jax.value_and_grad
    def loss(params, batch):
        return summed_loss(network, params, batch, Dropout(batch["dropout_seeds"], 0.3))

    expected, packed = (loss(params, stream.read(0)) for stream in (plain, plain.packed(4)))
    for wanted, actual in zip(jax.tree.leaves(expected), jax.tree.leaves(packed), strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-5 * np.abs(wanted).max())


def test_loss_and_gradients_are_those_of_the_padded_batch_with_dropout(plain, params):
    assert_alike_when_packed(ARCHITECTURE.network(), params, plain)


@pytest.mark.parametrize("algorithm", ["adafactor", "adamw"])
def test_weights_are_those_of_padded_batches_taken_one_at_a_time(plain, params, algorithm):
    def trained(layout):
        optimizer = Optimizer(algorithm, 0.01, 0, "linear", clip_norm=1.0)
        network = ARCHITECTURE.network()
        trainer = Trainer(network, Training(5, 16, 5, 0, dropout=0.1), optimizer, layout)
        state, stream = trainer.initial_state(params), plain.packed(trainer.examples_per_row)
        assert len(stream.read(0)["inputs"]) == 16 // layout.examples_per_row
        ((state, _, _),) = loop.advance(trainer, stream, state, range(5), lambda lines: None)
        return jax.tree.leaves(jax.device_get(state.params))

    fast = Layout(microbatch_size=8)
    results = trained(Layout(examples_per_row=1, steps_per_dispatch=1)), trained(fast)
    for first, expected, actual in zip(jax.tree.leaves(params), *results, strict=True):
        assert np.linalg.norm(actual - expected) < 1e-3 * np.linalg.norm(expected - first)


def learned_by_a_decoder(batch):
    """The dropout seed, all that has been read and the next token, wherever there is a loss."""
    seeds, predictions = batch["dropout_seeds"].reshape(len(batch["inputs"]), -1), []
    examples = batch.get("input_examples", np.zeros_like(batch["inputs"]))
    for row, column in np.argwhere(batch["target_mask"]):
        slot = examples[row, column]
        read = batch["inputs"][row, : column + 1][examples[row, : column + 1] == slot]
        predictions.append((seeds[row, slot], read.tolist(), batch["targets"][row, column]))
    return sorted(predictions)


@given(
    lengths=st.lists(st.tuples(st.integers(1, 9), st.integers(1, 9)), min_size=1, max_size=20),
    per_row=st.sampled_from([2, 4]),
    whole=st.booleans(),
)
def test_a_decoders_packed_batch_teaches_the_same_and_hosts_divide_it(
    pairs, lengths, per_row, whole
):
    plain = pairs(lengths, 8, kind=JoinedPairBatches, whole=whole)
    packed = plain.packed(per_row)
    assert len(packed.read(3)["inputs"]) == 8 // per_row
    assert learned_by_a_decoder(packed.read(3)) == learned_by_a_decoder(plain.read(3))
    halves = [packed.read(3, rows) for rows in np.split(np.arange(8), 2)]
    np.testing.assert_equal(jax.tree.map(lambda *p: np.concatenate(p), *halves), packed.read(3))


@pytest.mark.parametrize("name", ["llama", "vanilla"])
def test_a_decoders_loss_and_gradients_are_those_of_the_padded_batch_with_dropout(pairs, name):
    lengths = np.random.default_rng(0).integers(1, 9, size=(40, 2))
    plain = pairs(lengths, 8, kind=JoinedPairBatches)
    network = named_architecture(f"{name}-smoke-nl1", 50).network()
    assert_alike_when_packed(network, networks.random_params(network, 0), plain)
