"""The vanilla Transformer and its recipe, against PyTorch's own encoder layer and optimizer."""

import dataclasses

import jax
import numpy as np
import pytest
import torch
from flax import traverse_util

from structgen.families.sizes import named_architecture
from structgen.models import networks
from structgen.models.dropout import Dropout, TokenDropout
from structgen.settings.bindings import read_settings
from structgen.settings.schema import Layout, Optimizer, Training
from structgen.tokens import batches, pairs, store
from structgen.training import loop
from structgen.training.optimizers import schedule
from structgen.training.trainer import Trainer

WORDS = 30
UNTIED = named_architecture("vanilla-smoke", WORDS)
TIED = dataclasses.replace(UNTIED, tied_output=True, layers=1)
IDS = np.random.default_rng(0).integers(WORDS, size=(2, 40))


def flat(params):
    return traverse_util.flatten_dict(params, sep="/")


def drawn(architecture):
    """Norms too are away from their first values, so that a swap of two would show."""
    rng, first = np.random.default_rng(0), networks.random_params(architecture.network(), 0)
    return jax.tree.map(lambda a: np.array(a + rng.normal(0, 0.02, a.shape), "f4"), first)


class Reference(torch.nn.Module):
    def __init__(self, architecture, params):
        super().__init__()
        self.width, wide = architecture.model_dim, architecture.feed_forward_dim
        self.table = torch.nn.Embedding(WORDS, self.width)
        self.layers = torch.nn.ModuleList(
            torch.nn.TransformerEncoderLayer(
                self.width, architecture.heads, wide, dropout=0, batch_first=True
            )
            for _ in range(architecture.layers)
        )
        self.head = torch.nn.Linear(self.width, WORDS)
        if architecture.tied_output:
            self.head.weight = self.table.weight
        for layer in self.layers:
            layer.self_attn.in_proj_bias = layer.self_attn.out_proj.bias = None
        self.load_state_dict({name: torch.tensor(a) for name, a in self.named(params).items()})

    def named(self, params):
        ours = flat(params)
        theirs = {
            "table.weight": ours["embedding"],
            "head.weight": ours.get("output_embedding", ours["embedding"]),
            "head.bias": ours["output_bias"],
        }
        for index in range(len(self.layers)):
            weights_of_layer, name = flat(params[f"layer_{index}"]), f"layers.{index}"
            kernels = [
                weights_of_layer[f"attention/{part}/kernel"].T for part in ("query", "key", "value")
            ]
            theirs[f"{name}.self_attn.in_proj_weight"] = np.concatenate(kernels)
            theirs[f"{name}.self_attn.out_proj.weight"] = weights_of_layer[
                "attention/output/kernel"
            ].T
            for module, weight in {
                "linear1": "feed_forward_input/kernel",
                "linear2": "feed_forward_output/kernel",
                "norm1": "attention_norm/scale",
                "norm2": "feed_forward_norm/scale",
            }.items():
                theirs[f"{name}.{module}.weight"] = weights_of_layer[weight].T
                theirs[f"{name}.{module}.bias"] = weights_of_layer[
                    f"{weight.partition('/')[0]}/bias"
                ]
        return theirs

    def forward(self, ids):
        length = ids.shape[1]
        angles = torch.arange(length)[:, None] / 1e4 ** (
            torch.arange(0, self.width, 2) / self.width
        )
        x = self.table(ids) * self.width**0.5 + torch.stack(
            [angles.sin(), angles.cos()], 2
        ).flatten(1)
        for layer in self.layers:
            x = layer(x, torch.nn.Transformer.generate_square_subsequent_mask(length))
        return self.head(x)


@pytest.mark.parametrize("architecture", [UNTIED, TIED])
def test_logits(architecture):
    params = drawn(architecture)
    reference = Reference(architecture, params)
    ours = jax.jit(architecture.network().apply)({"params": params}, {"inputs": IDS})
    np.testing.assert_allclose(ours, reference(torch.tensor(IDS)).detach(), atol=2e-5)
    assert architecture.count_parameters() == sum(p.numel() for p in reference.parameters())


def test_greedy_decoding_with_a_cache_is_that_of_whole_passes():
    params, lengths = drawn(UNTIED), [3, 7]
    inputs, mask = batches.pad([row[:n] for row, n in zip(IDS, lengths, strict=True)], 8)
    ours = networks.greedy_decode(UNTIED.network(), params, inputs, mask, np.array([6, 6]), -1, 6)
    reference = Reference(UNTIED, params)
    for row, length, decoded in zip(IDS, lengths, ours, strict=True):
        logits = reference(torch.tensor([[*row[:length], *decoded.tolist()[:-1]]]))[0]
        assert decoded.tolist() == logits[length - 1 :].argmax(-1).tolist()
    assert len(np.unique(ours)) > 2


def test_packed_steps_of_the_recipe(tmp_path):
    rng, sides = np.random.default_rng(0), []
    for name in ("prompts", "targets"):
        lines = [rng.integers(WORDS, size=n) for n in rng.integers(2, 6, size=8)]
        (tmp_path / name).mkdir()
        store.write_tokens(tmp_path / name, [store.as_block(lines)], WORDS)
        sides.append(store.TokenStore(tmp_path / name))
    faster = ["Optimizer.warmup_steps=2", "Optimizer.decay_until=9", "Training.dropout=0.0"]
    settings = read_settings("grokking", {"steps": 5, "learning_rate": 0.003, "gin": faster})
    trainer = Trainer(UNTIED.network(), *(settings[s] for s in (Training, Optimizer, Layout)))
    stream = pairs.JoinedPairBatches(*sides, 0, 8, whole=True).packed(trainer.examples_per_row)
    params, lines = drawn(UNTIED), []
    list(loop.advance(trainer, stream, trainer.initial_state(params), range(5), lines.extend))

    reference = Reference(UNTIED, params)
    optimizer = torch.optim.AdamW(reference.parameters(), 0.003, eps=1e-7, weight_decay=0)
    rates = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: min(n / 2, (9 - n) / 7))
    rows = [torch.tensor([*sides[0][n], *sides[1][n]], dtype=torch.long) for n in range(8)]
    for line in lines:
        logits = torch.cat([reference(row[None, :-1])[0] for row in rows])
        loss = torch.nn.functional.cross_entropy(logits, torch.cat([row[1:] for row in rows]))
        optimizer.zero_grad()
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(reference.parameters(), 1)
        optimizer.step()
        rates.step()
        assert (line["loss"], line["gradient_norm"]) == pytest.approx(
            (loss.item(), norm.item()), rel=2e-4
        )
    assert lines[-1]["loss"] < lines[0]["loss"] - 0.5
    assert lines[0]["gradient_norm"] > 1


def test_the_recipe_has_the_released_schedule_however_long_the_run():
    settings = read_settings("grokking", {"steps": 15_000})
    assert settings[Training] == Training(15_000, 8, 3000, 42, dropout=0.1)
    rate = schedule(settings[Optimizer], 15_000)
    rates = [float(rate(step)) for step in (0, 5000, 10_000, 15_000, 1_005_000)]
    assert rates == pytest.approx([0, 5e-5, 1e-4, 1e-4 * (1 - 5 / 1990), 5e-5])


def test_first_weights_are_spread_as_pytorch_spreads_them():
    architecture = named_architecture("vanilla-smoke-nl1-dm256-ff1024", 500)
    first = flat(networks.random_params(architecture.network(), 0))
    torch.manual_seed(0)
    for name, ours in first.items():
        if "norm" in name:
            assert (ours == name.endswith("scale")).all()
            continue
        if ours.ndim == 2:
            gain = torch.nn.init.calculate_gain("relu" if "forward_input" in name else "linear")
            theirs = torch.nn.init.xavier_uniform_(torch.empty(ours.shape), gain)
        else:
            theirs = torch.nn.Linear(1024 if "forward_output" in name else 256, 5000).bias.detach()
        spread = abs(ours).max(), ours.std()
        assert spread == pytest.approx((theirs.max().item(), theirs.std().item()), rel=0.07), name


def test_dropout_sites(monkeypatch):
    sites = []

    def note(self, x, seeds, index, site):
        sites.append((x.shape[1:], bool((x >= 0).all())))
        return x

    monkeypatch.setattr(TokenDropout, "_drop", note)
    dropout = Dropout(np.arange(2, dtype="u4"), 0.1)
    TIED.network().apply({"params": drawn(TIED)}, {"inputs": IDS}, dropout)
    residual, weights, activations = ((40, 64), False), ((4, 40, 40), True), ((40, 256), True)
    assert sites == [residual, weights, residual, activations, residual]


@pytest.mark.parametrize(
    ("name", "layers"), [("vanilla-base", 6), ("vanilla-small", 4), ("vanilla-base-nl10", 10)]
)
def test_sizes_and_their_arithmetic(name, layers):
    architecture, matrices = named_architecture(name), 4 * 512**2 + 2 * 512 * 2048
    assert architecture.heads == 8
    assert architecture.weights_per_token() == (0, layers * matrices + 71 * 512)
    assert architecture.count_parameters() == layers * (matrices + 2048 + 5 * 512) + 71 * 1025
