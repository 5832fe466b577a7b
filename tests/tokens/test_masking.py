import copy
import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from structgen.families.sizes import named_architecture
from structgen.models import networks
from structgen.models.dropout import Dropout
from structgen.settings.schema import MaskedModeling
from structgen.tokens.masking import MaskedBatches, Masking
from structgen.tokens.order import Order
from structgen.tokens.packing import PADDING
from structgen.tokens.store import TokenStore, as_block, pack, write_tokens
from structgen.tokens.tokenizer_json import train_for_masking
from structgen.training.update import summed_loss

VOCABULARY = train_for_masking(["the otter swims in the lake"] * 3, 270)
START, END, MASK = VOCABULARY.prefix[0], VOCABULARY.eos_id, VOCABULARY.mask_id
LINES = [list(range(10 + n, 10 + n + n * 7 % 23)) for n in range(60)]


def masking(rate=0.15, random_share=0.1, unchanged_share=0.0):
    return Masking(MaskedModeling(16, rate, random_share, unchanged_share), VOCABULARY)


@pytest.fixture(scope="module")
def chunks(tmp_path_factory):
    write_tokens(folder := tmp_path_factory.mktemp("tokens"), [as_block(LINES)], VOCABULARY.size)
    return pack(TokenStore(folder), range(len(LINES)), 14, 1, keeps_rest=True)


def stream(chunks, seed=0):
    return MaskedBatches([chunks], masking(), Order([len(chunks)], seed), 8)


def test_a_line_is_an_example_and_a_long_one_is_several(chunks):
    pieces = [line[at : at + 14] for line in LINES for at in range(0, len(line), 14)]
    assert [row[row != PADDING].tolist() for row in chunks[np.arange(len(chunks))]] == pieces


@given(st.lists(st.integers(1, 14), min_size=1), st.floats(0.01, 0.9), st.integers(0, 99))
def test_the_targets_restore_the_text_and_there_is_always_one(lengths, rate, seed):
    rng = np.random.default_rng(seed)
    texts = [rng.integers(5, 200, length).tolist() for length in lengths]
    padded = np.array([text + [PADDING] * (14 - len(text)) for text in texts], np.int32)
    randomness = rng.random(padded.shape)
    batch = masking(rate)(padded, randomness)
    for at, text in enumerate(texts):
        read, predicted = batch["inputs"][at, batch["input_mask"][at]], batch["target_mask"][at]
        places = batch["places"][at, predicted]
        assert 1 <= places.min() <= places.max() <= len(text)
        read[places] = batch["targets"][at, predicted]
        assert read.tolist() == [START, *text, END]
        alone = masking(rate)(padded[at : at + 1], randomness[at : at + 1])
        assert (alone["places"][0] == batch["places"][at]).all()


def test_a_decoder_that_shares_the_vocabulary_starts_from_a_token_that_it_has_seen():
    assert VOCABULARY.start_id == END != START


def test_a_tokenizer_that_adds_no_end_gets_none():
    bare = copy.copy(VOCABULARY)
    bare.prefix = bare.suffix = ()
    objective = dataclasses.replace(masking(random_share=0), vocabulary=bare)
    batch = objective(np.array([[7, 8, PADDING]]), np.array([[0.9, 0.1, 0.1]]))
    assert batch["inputs"][batch["input_mask"]].tolist() == [7, MASK]
    assert objective.chunk_length == 16


def test_the_choice_is_that_of_drawing_again_until_it_is_not_empty():
    rows, rate = 100_000, 0.15
    text = np.tile(np.int32([200, 201, 202, *[PADDING] * 11]), (rows, 1))
    batch = masking(rate, 0.2, 0.1)(text, np.random.default_rng(0).random(text.shape))
    choices = np.where(batch["target_mask"], 2 ** batch["places"] // 2, 0).sum(axis=1)
    chances = [rate ** n.bit_count() * (1 - rate) ** (3 - n.bit_count()) for n in range(1, 8)]
    expected = np.divide(chances, sum(chances))
    assert np.bincount(choices)[1:] / rows == pytest.approx(expected, abs=0.005)
    shown = np.take_along_axis(batch["inputs"], batch["places"], axis=1)[batch["target_mask"]]
    is_unchanged = shown == batch["targets"][batch["target_mask"]]
    assert [np.mean(shown == MASK), is_unchanged.mean()] == pytest.approx([0.7, 0.1], abs=0.005)
    assert set(shown.tolist()) == set(range(1, VOCABULARY.size))


def test_a_batch_depends_on_the_seed_and_the_step_alone(chunks):
    first, second = stream(chunks).packed(4), stream(chunks).packed(4)
    whole = [first.read(step) for step in range(3)][2]
    for name, half in second.read(2, np.arange(4, 8)).items():
        assert (half == whole[name][1:]).all()
    assert (stream(chunks, 1).read(2)["inputs"] != stream(chunks).read(2)["inputs"]).any()


def test_tokens_are_counted_exactly(chunks):
    plain = stream(chunks)
    read = [plain.read(step)["input_mask"].sum() - 2 * 8 for step in range(25)]
    assert plain.count_tokens(np.arange(25)).tolist() == read
    assert plain.tokens_drawn(25) == [sum(read)]


def test_packing_takes_few_shapes_and_leaves_little_padding(chunks):
    packed = stream(chunks).packed(8)
    batches = [packed.read(step) for step in range(200)]
    assert len({(batch["inputs"].shape, batch["targets"].shape) for batch in batches}) <= 2
    assert np.mean([(batch["input_examples"] != PADDING).mean() for batch in batches]) > 0.75


def test_packing_changes_no_loss_even_with_dropout(chunks):
    network = named_architecture("roberta-smoke-dm16-ff16", VOCABULARY.size).network()
    rng = np.random.default_rng(0)
    shapes = networks.param_shapes(network)
    params = jax.tree.map(lambda like: rng.normal(0, 0.5, like.shape).astype("f4"), shapes)

    @jax.jit
    def loss(batch):
        return summed_loss(network, params, batch, Dropout(batch["dropout_seeds"], 0.3))

    plain = stream(chunks)
    assert float(loss(plain.packed(4).read(3))) == pytest.approx(
        float(loss(plain.read(3))), rel=1e-5
    )
