"""Memory on each of 8 devices for the largest model, counted from shapes. Nothing is allocated.

    python benchmarks/memory.py [t5-large]

Activations are all that the backward pass keeps before the compiler fuses anything, so that column
is an estimate. The compiler's own scratch space is not counted.
"""

import math
import sys
from typing import Any

import jax
import numpy as np

from structgen.cli.output import print_table
from structgen.families.sizes import named_architecture
from structgen.models import networks
from structgen.models.dropout import Dropout
from structgen.settings.bindings import read_settings
from structgen.settings.schema import Layout, Optimizer, Training
from structgen.training.trainer import Trainer
from structgen.training.update import summed_loss

DEVICES = 8
# The input and target lengths of span corruption, and a generous one for the transformations.
LENGTHS = {"pretrain": (128, 29), "finetune": (48, 48)}


def gigabytes(tree: Any) -> float:
    arrays = jax.tree.leaves(tree)
    shapes = [a.sharding.shard_shape(a.shape) if a.sharding else a.shape for a in arrays]
    return sum(math.prod(s) * a.dtype.itemsize for s, a in zip(shapes, arrays, strict=True)) / 1e9


def activations(trainer: Trainer, run: str) -> float:
    def kept(rows: int) -> float:
        inputs, targets = (np.zeros((rows, length), "i4") for length in LENGTHS[run])
        batch = {"inputs": inputs, "input_mask": inputs == 0}
        batch |= {"targets": targets, "target_mask": targets == 0}
        dropout = Dropout(np.zeros(rows, "u4"), trainer.training.dropout)

        def backward(params: Any) -> Any:
            return jax.vjp(lambda p: summed_loss(trainer.network, p, batch, dropout), params)[1]

        return gigabytes(jax.eval_shape(backward, networks.param_shapes(trainer.network)))

    # The difference leaves out the weights, which the backward pass also keeps.
    rows = trainer.training.batch_size // DEVICES
    return kept(2 * rows) - kept(rows)


def main(model: str = "t5-large") -> None:
    jax.config.update("jax_num_cpu_devices", DEVICES)
    rows = []
    for run in LENGTHS:
        settings = read_settings(run)
        for lean in (False, True):
            network = named_architecture(model, 32_128).network(rematerialize=lean)
            layout = Layout(shard_parameters=lean)
            trainer = Trainer(network, settings[Training], settings[Optimizer], layout)
            stored = [gigabytes(part) for part in trainer.abstract_state()]
            rows.append([run, "yes" if lean else "no", *stored, activations(trainer, run)])
    print_table(("run", "sharded, rematerialized", "weights", "optimizer", "activations"), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
