"""Trains on several meshes, and prints what happened. `test_meshes.py` runs it."""

import json
import runpy
import sys
from pathlib import Path

import jax
import numpy as np

from structgen.errors import InputError
from structgen.families.sizes import named_architecture
from structgen.models import networks
from structgen.settings.schema import Layout, Optimizer, Training
from structgen.training import sharding
from structgen.training.trainer import Trainer

OPERATIONS = str(Path(__file__).parents[2] / "benchmarks/compiled/operations.py")
# Wide enough for Adafactor to factor its matrices.
MODELS = {"t5-smoke-nl1-dm128-kv32": "adafactor", "gpt2-smoke-nl1-nh4": "adamw"}
# These share GPT-2's skeleton, so the last layout, which splits the most, is enough for them.
ROTARY = ["llama-smoke-nl1", "gpt-neox-smoke-nl1"]
MASKED = "roberta-smoke-nl3"


def train(name, layout, batch_size=16):
    architecture = named_architecture(name, 200)
    network = architecture.network(rematerialize=layout.rematerialize)
    optimizer = Optimizer(MODELS.get(name, "adamw"), 0.01, 0, "linear", clip_norm=1.0)
    trainer = Trainer(network, Training(4, batch_size, 4, 0, dropout=0.1), optimizer, layout)
    state = trainer.initial_state(networks.random_params(architecture.network(), 0))
    rng, losses = np.random.default_rng(0), []
    for step in range(4):
        inputs, targets = rng.integers(20, size=(2, batch_size, 12), dtype="i4")
        mask = np.arange(12) < rng.integers(1, 13, size=(batch_size, 1))
        batch = {"inputs": inputs, "input_mask": mask, "targets": targets, "target_mask": mask}
        if name == MASKED:
            batch["places"] = rng.integers(mask.sum(1, keepdims=True), size=mask.shape, dtype="i4")
        batch["dropout_seeds"] = rng.integers(2**32, size=batch_size, dtype="u4")
        state, metrics = trainer.update(trainer.for_steps(state), [batch], step)
        losses.append(float(metrics["loss"][0]))
    state = trainer.as_stored(state)
    outcome = {"losses": losses, **{part: _splits(tree) for part, tree in state._asdict().items()}}
    if layout.shard_parameters and trainer.microbatches > 1:
        outcome["gathers"] = _gathers(trainer, batch)
    return outcome


def _gathers(trainer, batch):
    """How often in a step the compiled program runs each of its gathers."""
    steps = {name: np.stack([a] * trainer.steps_per_dispatch, 1) for name, a in batch.items()}
    program = trainer.trace(sharding.place_batch(steps, trainer.mesh)).lower().compile()
    runs = runpy.run_path(OPERATIONS)["count_runs"](program.as_text(), open_trips=1)
    return sorted({times for kernel, times in runs.items() if kernel.opcode == "all-gather"})


def _splits(tree):
    """Into how many pieces each array named like a query's matrix is cut."""
    return sorted(
        {
            array.size // array.addressable_shards[0].data.size
            for path, array in jax.tree.leaves_with_path(tree)
            if "query" in jax.tree_util.keystr(path) and array.ndim == 2
        }
    )


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 8)
    layouts = {key: Layout(**values) for key, values in json.loads(sys.argv[1]).items()}
    outcomes = {
        name: {key: train(name, layout) for key, layout in layouts.items()} for name in MODELS
    }
    outcomes |= {name: train(name, list(layouts.values())[-1]) for name in ROTARY}
    outcomes[MASKED] = train(
        MASKED, Layout(model_parallelism=2, shard_parameters=True, layers="looped")
    )
    try:
        train(next(iter(MODELS)), Layout(), batch_size=12)
    except InputError as error:
        outcomes["refusal"] = str(error)
    print(json.dumps(outcomes))
