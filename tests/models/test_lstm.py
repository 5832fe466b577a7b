"""The LSTM, against PyTorch's with the same weights."""

import dataclasses
import functools

import jax
import numpy as np
import pytest
import torch

import structgen
from structgen.families.sizes import named_architecture
from structgen.inference.language_model import Opening, TokenRow
from structgen.inference.network_models import ready_to_run
from structgen.interop.model import Model
from structgen.models import stacking
from structgen.models.dropout import NO_DROPOUT, Dropout
from structgen.models.networks import random_params
from structgen.settings.bindings import read_settings
from structgen.settings.schema import Decoding, Optimizer
from structgen.tokens import packing
from structgen.tokens.vocabulary import IdVocabulary
from structgen.training.run_folder import RunFolder
from structgen.training.update import summed_loss

TOKENS, WIDTH = 23, 12
LSTM = named_architecture(f"lstm-smoke-dm{WIDTH}", TOKENS)
NETWORK = LSTM.network()
TEXTS = [(3, 9, 4, 4, 20, 7), (3, 9, 11), (5,), (3, 9, 4, 8), (22, 0, 6, 2, 2)]

assert_close = functools.partial(np.testing.assert_allclose, atol=2e-5)


class Reference(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embedding = torch.nn.Embedding(TOKENS, WIDTH)
        self.lstm = torch.nn.LSTM(WIDTH, WIDTH, num_layers=2)
        self.output = torch.nn.Linear(WIDTH, TOKENS)
        for weight in self.parameters():  # Large enough for a token to bear on all that follow.
            torch.nn.init.normal_(weight, std=0.7)

    def states(self, ids):
        return self.lstm(self.embedding(torch.tensor(ids)))[0]

    def forward(self, ids):
        return self.output(self.states(ids))

    def log_probabilities(self, ids):
        return self(ids).log_softmax(-1)[range(len(ids) - 1), ids[1:]]

    def greedy(self, ids, count):
        for _ in range(count):
            ids = (*ids, int(self(ids)[-1].argmax()))
        return list(ids[-count:])

    def as_ours(self, read, bias_parts=("ih", "hh")):
        theirs = {name: read(weight).numpy() for name, weight in self.named_parameters()}
        layers = {
            f"layer_{n}": {
                "input": {
                    "kernel": theirs[f"lstm.weight_ih_l{n}"].T,
                    "bias": sum(theirs[f"lstm.bias_{part}_l{n}"] for part in bias_parts),
                },
                "recurrent": theirs[f"lstm.weight_hh_l{n}"].T,
            }
            for n in range(2)
        }
        return layers | {
            "embedding": theirs["embedding.weight"],
            "output_embedding": theirs["output.weight"],
            "output_bias": theirs["output.bias"],
        }


@pytest.fixture(scope="module")
def reference():
    return Reference().requires_grad_(False)


@pytest.fixture(scope="module")
def params(reference):
    return reference.as_ours(torch.detach)


@pytest.fixture(scope="module")
def model(params):
    return ready_to_run(Model("lstm", LSTM, params, IdVocabulary(TOKENS), {}))


def packed(rows):
    tokens = np.concatenate([ids for row in rows for ids in row])
    lengths = np.array([[len(ids) for ids in row] for row in rows])
    starts = lengths.cumsum().reshape(lengths.shape) - lengths
    laid = packing.Rows(lengths - 1, 12)
    return {
        "inputs": laid.take(tokens, starts),
        "input_examples": laid.examples(),
        "input_positions": laid.positions(),
        "targets": laid.take(tokens, starts + 1),
        "target_mask": laid.mask,
    }


def test_logits_equal_pytorchs(reference, params):
    ids = np.random.default_rng(0).integers(TOKENS, size=(3, 40))
    logits = jax.jit(NETWORK.apply)({"params": params}, {"inputs": ids})
    assert_close(logits, [reference(row) for row in ids.tolist()])
    halved = jax.jit(LSTM.network("bfloat16").apply)({"params": params}, {"inputs": ids})
    assert halved.dtype == np.float32
    assert 1e-4 < np.abs(halved - logits).mean() < 0.05


def test_packed_rows_have_the_loss_and_gradients_of_their_examples_alone(params):
    rows, reference = [TEXTS[:2], TEXTS[3:]], Reference()
    expected = -sum(reference.log_probabilities(ids).sum() for row in rows for ids in row)
    expected.backward()
    step = jax.jit(jax.value_and_grad(functools.partial(summed_loss, NETWORK)))
    loss, gradients = step(params, packed(rows), NO_DROPOUT)
    assert loss == pytest.approx(expected.item(), rel=1e-5)
    jax.tree.map(assert_close, gradients, reference.as_ours(lambda weight: weight.grad, ["ih"]))


def test_looped_and_recomputed_layers_drop_the_same_units(params):
    batch, dropout = packed([TEXTS[:2]]), Dropout(np.array([[5, 6]], np.uint32), 0.3)

    def gradients(network, weights):
        return jax.jit(jax.grad(functools.partial(summed_loss, network)))(weights, batch, dropout)

    stacked = stacking.stack(params, lambda *layers: np.stack(layers))
    looped = stacking.unstack(gradients(LSTM.network(rematerialize=True), stacked), list)
    jax.tree.map(assert_close, looped, gradients(NETWORK, params))


def test_texts_that_share_a_beginning_are_scored_as_if_alone(reference, model):
    texts = [ids for ids in TEXTS if len(ids) > 1]
    scores = model.log_probabilities([TokenRow(ids[:-1], ids[1:]) for ids in texts])
    for ids, ours in zip(texts, scores, strict=True):
        assert_close(ours, reference.log_probabilities(ids))


def test_states_of_packed_texts(reference, model):
    for index, states in model.states(TEXTS):
        assert_close(states[0], reference.embedding(torch.tensor(TEXTS[index])))
        assert_close(states[2], reference.states(TEXTS[index]))


def test_decoding_ignores_padding(reference, model):
    expected = [reference.greedy(ids, 6) for ids in TEXTS]
    assert len({tuple(ids) for ids in expected}) > 2
    ended = [ids[: [*ids, IdVocabulary.eos_id].index(IdVocabulary.eos_id)] for ids in expected]
    assert model.generate(TEXTS, Decoding(max_length=6, batch_size=8)) == ended


@pytest.mark.parametrize("opening", [(), (7, 7, 12)])
def test_prompts_follow_an_opening(reference, model, opening):
    padded = Opening(opening, width=5)
    outputs = model.complete(padded, TEXTS, [4] * len(TEXTS), (), (len(TEXTS), 10))
    assert outputs == [reference.greedy(opening + ids, 4) for ids in TEXTS]
    scores = model.log_probabilities_after(padded, [(ids, (2, 8)) for ids in TEXTS])
    assert_close(scores, [reference.log_probabilities((*opening, *t, 2, 8))[-2:] for t in TEXTS])


@pytest.mark.parametrize("tied_output", [False, True])
def test_the_count_is_that_of_the_weights(tied_output):
    architecture = dataclasses.replace(LSTM, tied_output=tied_output)
    weights = jax.tree.leaves(random_params(architecture.network(), 0))
    assert architecture.count_parameters() == sum(weight.size for weight in weights)


def test_it_learns_a_task_and_is_measured(cli, tmp_path):
    pairs = {"yaks do eat . ask": "do yaks eat ?", "gnus do swim . ask": "do gnus swim ?"}
    for split in ("train", "test", "gen"):
        (tmp_path / f"{split}.tsv").write_text("\n".join(map("\t".join, pairs.items())))
    run, options = tmp_path / "run", {"steps": 60, "batch_size": 4, "learning_rate": 0.02}
    results = structgen.finetune("lstm-smoke", task=tmp_path, out=run, whole_words=True, **options)
    assert results["mean"]["test"]["sequence_accuracy"] == 1
    model = structgen.load(run)
    assert model.generate(pairs.keys()) == list(pairs.values())
    assert len(model.surprisal("gnus do swim .")) == 4
    refused = cli("export", run, "--out", tmp_path / "exported")
    assert refused.code == 2
    assert "transformers has no recurrent model (LSTM)" in refused.err


def test_it_has_learning_rates_of_its_own(small_corpus, tmp_path):
    options = {"steps": 1, "batch_size": 2, "vocab_size": 300, "gin": ["CausalModeling.length=8"]}
    structgen.pretrain("lstm-smoke-nl1-dm8", corpus=small_corpus, out=tmp_path, **options)
    assert RunFolder(tmp_path).record().settings["Optimizer"]["learning_rate"] == 5e-3
    assert read_settings(LSTM.recipe_file("finetune"))[Optimizer].learning_rate == 1e-3
