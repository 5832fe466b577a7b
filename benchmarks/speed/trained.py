"""A T5 of the paper's size that forms questions, for a hundredth of the cost of training one.

What decoding costs depends on a model's size and on what it writes. So a narrow T5 learns the task,
and is then widened and deepened in a way that changes none of its outputs.
"""

import dataclasses
import re
from pathlib import Path

import numpy as np
from flax import traverse_util

import structgen
from structgen.families.sizes import named_architecture
from structgen.interop.model import Model

NARROW = "t5-smoke-nh8-kv8"  # An eighth of t5-small in every width.
STEPS = 2000


def learn_questions(vocabulary: Path, out: Path, steps: int = STEPS) -> None:
    structgen.finetune(
        NARROW,
        task="question",
        vocab=vocabulary,
        out=out,
        steps=steps,
        checkpoint_every=steps,
        batch_size=32,
        learning_rate=3e-3,
        eval_limit=200,
        gin=["Training.dropout=0.0"],
    )


def widened(narrow: Model, name: str) -> Model:
    """Each unit becomes several equal ones, and each further layer adds nothing to its input."""
    architecture = named_architecture(name, narrow.architecture.vocab_size)
    factor = architecture.model_dim // narrow.architecture.model_dim
    learned, weights = traverse_util.flatten_dict(narrow.params, sep="/"), {}
    for path in (weight[0] for weight in architecture.weight_table()):
        array = learned[path if path in learned else re.sub(r"layer_\d+", "layer_0", path)]
        if path.endswith("kernel"):
            array = array.repeat(factor, axis=0) / factor
        if not path.endswith("position_bias"):
            array = array.repeat(factor, axis=-1)
        if path.endswith("query/kernel"):  # T5 does not scale its attention by a head's width.
            array = array / factor
        is_silent = path not in learned and path.endswith("output/kernel")
        weights[path] = np.zeros_like(array) if is_silent else array
    params = traverse_util.unflatten_dict(weights, sep="/")
    origin = {"kind": "architecture"}
    return dataclasses.replace(
        narrow, name=name, architecture=architecture, params=params, origin=origin
    )
