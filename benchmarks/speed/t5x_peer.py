"""T5X's own network and training step, without its input pipeline."""

import functools
import types
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from t5x import models, optimizers, train_state, trainer
from t5x.examples.t5 import network

from benchmarks.speed.work import Done, Turn, Work
from structgen.families.t5 import T5
from structgen.interop.loading import load_model
from structgen.interop.t5x import as_tensors
from structgen.settings.schema import Optimizer
from structgen.training.optimizers import build_optimizer


def train(work: Work) -> Turn:
    training = work.settings["Training"]
    model, params = _load(work, training["dropout"])
    optimizer = build_optimizer(Optimizer(**work.settings["Optimizer"]), training["steps"])
    state = train_state.FlaxOptimTrainState(optimizers.OptaxWrapper(optimizer).create(params))
    step = functools.partial(trainer.train_with_lr, model=model, num_microbatches=None)
    update = jax.jit(step, donate_argnums=0)
    # T5X compiles one shape, so every batch takes the longest that any of them has.
    widths = {s: max(batch[s].shape[1] for batch in work.batches) for s in ("inputs", "targets")}
    batches = [_features(batch, widths) for batch in work.batches]

    def turn(number: int) -> Done:
        nonlocal state
        losses = []
        for index in work.steps(number):
            state, metrics = update(state, batches[index], 0.0, jax.random.PRNGKey(0))
            losses.append(metrics["loss_per_nonpadding_target_token"])
        jax.block_until_ready(state)
        targets = work.batches[work.steps(number).start]["target_mask"].sum()
        return Done(len(losses), None if number else [float(losses[0].compute() * targets)])

    return turn


def _load(work: Work, dropout: float) -> tuple[Any, Any]:
    loaded = load_model(work.model)
    size = loaded.architecture
    assert isinstance(size, T5)
    config = network.T5Config(
        vocab_size=size.vocab_size,
        dtype=work.dtype,
        emb_dim=size.model_dim,
        num_heads=size.heads,
        num_encoder_layers=size.encoder_layers,
        num_decoder_layers=size.decoder_layers,
        head_dim=size.head_dim,
        mlp_dim=size.feed_forward_dim,
        mlp_activations=("relu",),
        dropout_rate=dropout,
        logits_via_embedding=True,
    )
    vocabulary = types.SimpleNamespace(vocab_size=size.vocab_size)
    model = models.EncoderDecoderModel(
        network.Transformer(config),
        *(vocabulary, vocabulary, None),
        loss_normalizing_factor="NUM_REAL_TARGET_TOKENS",
    )
    params = traverse_util.unflatten_dict(as_tensors(loaded.params, size), sep="/")
    return model, jax.tree.map(jnp.asarray, params)


def _features(batch: dict[str, np.ndarray], widths: dict[str, int]) -> dict[str, np.ndarray]:
    inputs, targets = (
        np.pad(batch[side], ((0, 0), (0, width - batch[side].shape[1])))
        for side, width in widths.items()
    )
    return {
        "encoder_input_tokens": inputs,
        "decoder_target_tokens": targets,
        "decoder_input_tokens": np.pad(targets[:, :-1], ((0, 0), (1, 0))),
        "decoder_loss_weights": (targets > 0).astype(np.int32),
    }
