"""The programs that the commands compile, at the shapes of the papers' runs."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from structgen.families.sizes import named_architecture
from structgen.inference import scoring
from structgen.models import networks
from structgen.models.architecture import Architecture
from structgen.settings.bindings import Settings, read_settings
from structgen.settings.schema import (
    CausalModeling,
    Decoding,
    Layout,
    Optimizer,
    SpanCorruption,
    Training,
)
from structgen.tokens import prefix_trees, span_corruption
from structgen.training import sharding
from structgen.training.trainer import Trainer

T5, GPT2 = ("t5-small-nl8", 8192), ("gpt2-small", 50_257)
MODELS = {"pretrain": T5, "finetune": T5, "decode": T5, "score": GPT2, "gpt2": GPT2}
# The positions of a row for each question in it, with a vocabulary from child-directed speech.
QUESTION, ANSWER = 20, 16
FOREST_WIDTH, FORESTS_PER_DEVICE = 128, 8


class Program(NamedTuple):
    work: str
    lowered: jax.stages.Lowered
    # The steps of a dispatch. Their loop's length is an argument, and figures are for one of them.
    steps: int = 1


@dataclasses.dataclass(frozen=True)
class Programs:
    """Each row is a method."""

    architecture: Architecture
    devices: Sequence[jax.Device]
    dtype: str
    gin: Sequence[str] = ()

    def pretrain(self) -> Program:
        settings = self._settings("pretrain")
        lengths = span_corruption.span_lengths(settings[SpanCorruption])
        return self._step(settings, lengths.inputs, lengths.targets)

    def finetune(self) -> Program:
        return self._step(self._settings("finetune"), QUESTION, ANSWER, is_packed=True)

    def gpt2(self) -> Program:
        settings = self._settings("language")
        length = settings[CausalModeling].length - 1
        return self._step(settings, length, length)

    def decode(self) -> Program:
        rows, room = self._settings("finetune")[Decoding].batch_size, QUESTION + 2
        prompts = np.zeros((rows, QUESTION), np.int32)
        batch = {"inputs": prompts, "input_mask": prompts == 0, "limits": prompts[:, 0]}
        network, params, placed = self._forward_arguments(batch)
        lowered = networks.greedy_decode.lower(network, params, **placed, eos_id=1, max_length=room)
        return Program(f"{rows:,} prompts of {QUESTION} tokens, {room} steps", lowered)

    def score(self) -> Program:
        forests = [*prefix_trees.forests([[0]], FOREST_WIDTH)] * FORESTS_PER_DEVICE
        batch = prefix_trees.as_batch(forests * len(self.devices), [[0]], FOREST_WIDTH)
        lowered = scoring.tree_log_probabilities.lower(*self._forward_arguments(batch))
        return Program(f"{len(batch['ids'])} prefix trees of {FOREST_WIDTH} tokens", lowered)

    def _settings(self, run: str) -> Settings:
        return read_settings(run, {"gin": [f"Training.dtype = {self.dtype!r}", *self.gin]})

    def _step(
        self, settings: Settings, inputs: int, targets: int, is_packed: bool = False
    ) -> Program:
        training, layout = settings[Training], settings[Layout]
        network = self.architecture.network(self.dtype, layout.rematerialize)
        trainer = Trainer(network, training, settings[Optimizer], layout, self.devices)
        per_row = trainer.examples_per_row if is_packed else 1
        rows = (training.batch_size // per_row, trainer.steps_per_block)
        batch = {"dropout_seeds": np.zeros((*rows, per_row) if per_row > 1 else rows, np.uint32)}
        for side, length in {"input": inputs, "target": targets}.items():
            ids = np.zeros((*rows, per_row * length), np.int32)
            batch |= {f"{side}s": ids, f"{side}_mask": ids == 0}
            batch |= {f"{side}_examples": ids, f"{side}_positions": ids} if per_row > 1 else {}
        work = f"a step of {rows[0]} x ({per_row * inputs}, {per_row * targets}) tokens"
        return Program(work, trainer.trace(_placed(batch, trainer.mesh)).lower(), rows[1])

    def _forward_arguments(self, batch: Mapping[str, np.ndarray]) -> tuple:
        network = self.architecture.network(self.dtype)
        mesh = sharding.build_mesh(Layout(), self.devices)
        places = sharding.param_shardings(network, mesh)
        return (
            network,
            sharding.abstract(networks.param_shapes(network), places),
            _placed(batch, mesh),
        )


def lower(
    row: str, devices: Sequence[jax.Device], dtype: str, model: str = "", gin: Sequence[str] = ()
) -> Program:
    name, vocab_size = MODELS[row]
    architecture = named_architecture(model or name, vocab_size)
    program = getattr(Programs(architecture, devices, dtype, gin), row)()
    return program._replace(work=f"{model or name}, {program.work}")


def _placed(batch: Mapping[str, np.ndarray], mesh: Mesh) -> dict[str, jax.ShapeDtypeStruct]:
    return sharding.abstract(batch, dict.fromkeys(batch, sharding.by_example(mesh)))
