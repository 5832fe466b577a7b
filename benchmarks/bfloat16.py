"""How closely training in bfloat16 follows float32, beside how closely seeds follow each other.

    python benchmarks/bfloat16.py [llama-smoke ...]

A tiny model of each family learns sentences of the question grammar, in whole words. Losses are
averaged over stretches of steps. A gap is the largest difference from float32, for any seed, as a
share of the range of float32's seeds in that stretch. The control shows how far any disturbance
grows: it trains in float32, from first weights that were rounded to bfloat16.
"""

import random
import sys

import jax
import numpy as np

from structgen.cli.output import print_table
from structgen.families.sizes import named_architecture
from structgen.models import networks
from structgen.models.architecture import Architecture
from structgen.settings.schema import Layout, Optimizer, Training
from structgen.tasks.english_clauses import sample_sentence
from structgen.tokens.batches import causal_objective
from structgen.training.trainer import Trainer

MODELS = {
    "t5-smoke": "adafactor",
    "gpt2-smoke": "adamw",
    "llama-smoke": "adamw",
    "gpt-neox-smoke": "adamw",
}
STEPS, STRETCH, SEEDS, BATCH, LENGTH = 300, 50, range(3), 8, 16


def losses(
    model: Architecture, algorithm: str, text: np.ndarray, seed: int, dtype: str, first_dtype: str
) -> np.ndarray:
    training = Training(STEPS, BATCH, STEPS, seed, dropout=0.1, dtype=dtype)
    optimizer = Optimizer(algorithm, 0.005, 30, "linear", clip_norm=1.0)
    trainer = Trainer(model.network(dtype), training, optimizer, Layout())
    params = networks.random_params(model.network(), seed)
    params = jax.tree.map(lambda array: array.astype(first_dtype).astype(array.dtype), params)
    state = trainer.for_steps(trainer.initial_state(params))
    rng, step_losses = np.random.default_rng(seed), []
    for step in range(STEPS):
        starts = rng.integers(LENGTH, len(text) - LENGTH, size=(BATCH, 1))
        chunks = starts + np.arange(LENGTH + 1)
        batch = causal_objective(text[chunks], chunks)
        if model.is_encoder_decoder:
            batch["inputs"] = text[chunks[:, 1:] - LENGTH]  # What comes before the targets.
        batch["dropout_seeds"] = rng.integers(2**32, size=BATCH, dtype=np.uint32)
        state, metrics = trainer.update(state, [batch], step)
        step_losses.append(float(np.asarray(metrics["loss"])[0]))
    return np.reshape(step_losses, (-1, STRETCH)).mean(axis=1)


def main(*names: str) -> None:
    rng, rows = random.Random(0), []
    sentences = (sample_sentence("question", rng).declarative for _ in range(5000))
    words, text = np.unique(" ".join(sentences).split(), return_inverse=True)
    for name in names or MODELS:
        work = named_architecture(name, len(words)), MODELS[name], text.astype(np.int32)
        full, half, control = (
            np.array([losses(*work, seed, *dtypes) for seed in SEEDS])
            for dtypes in (("float32", "float32"), ("bfloat16", "float32"), ("float32", "bfloat16"))
        )
        differences = half - full, (half - full).mean(axis=0), control - full
        gaps = [np.abs(difference / np.ptp(full, axis=0)).max() for difference in differences]
        rows.append([name, full[:, -1].mean(), half[:, -1].mean(), *gaps])
    print_table(("model", "last loss", "in bfloat16", "gap", "of the mean", "of the control"), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
