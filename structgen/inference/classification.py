"""Fine-tuning a classifier by epochs, and keeping the best one."""

import dataclasses
import functools
import logging
import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from structgen.errors import TrainingError
from structgen.inference import batching
from structgen.inference.language_model import Labelled
from structgen.models import layers
from structgen.models.architecture import Architecture
from structgen.models.decoder import INITIAL_STD
from structgen.models.dropout import NO_DROPOUT, Dropout
from structgen.models.networks import Arrays, Params, param_shapes
from structgen.settings.bindings import Settings
from structgen.settings.schema import Classification, Layout, Optimizer, Precision, Training
from structgen.tokens import batches, order
from structgen.training import loop, sharding
from structgen.training.journal import Line
from structgen.training.trainer import Trainer

logger = logging.getLogger(__name__)


class Classifier(nn.Module):
    """A linear head without bias, on the network's summary of its input."""

    config: Architecture
    classes: int
    dtype: Precision = "float32"

    def setup(self) -> None:
        self.network = self.config.network(self.dtype)
        shape = (self.classes, self.config.model_dim)
        self.head = self.param("head", layers.normal(INITIAL_STD, None, "embed"), shape)

    def __call__(self, batch: Arrays, dropout: Dropout = NO_DROPOUT) -> jax.Array:
        """(batch, 1, classes) logits, for labels that are (batch, 1) `targets`."""
        return layers.token_logits(self.network.summary(batch, dropout), self.head)

    @nn.nowrap
    def with_new_head(self, network_params: Params, seed: int) -> Params:
        """Without any weights that only serve to predict tokens."""
        used = {name: network_params[name] for name in param_shapes(self)["network"]}
        head = jax.random.normal(jax.random.key(seed), (self.classes, self.config.model_dim))
        return {"network": used, "head": INITIAL_STD * head}


@dataclasses.dataclass(frozen=True)
class Fitted:
    classifier: Classifier
    params: Params
    mesh: Mesh

    def logits(self, items: Sequence[Labelled]) -> np.ndarray:
        """(items, classes)."""
        logits = np.empty((len(items), self.classifier.classes), np.float32)
        texts, longest = [item.ids for item in items], self.classifier.config.context
        for indices, batch in batching.in_batches(texts, self.mesh, longest):
            of_batch = sharding.fetch(_logits(self.classifier, self.params, batch))
            logits[indices] = of_batch[: len(indices), 0]
        if not np.isfinite(logits).all():
            raise TrainingError("A classifier's output is not finite. Try a lower --learning-rate.")
        return logits


@functools.partial(jax.jit, static_argnums=0)
def _logits(classifier: Classifier, params: Params, batch: Arrays) -> Any:
    return classifier.apply({"params": params}, batch)


def fit(
    name: str,
    classifier: Classifier,
    network_params: Params,
    train: Sequence[Labelled],
    settings: Settings,
    judge: Callable[[Fitted], float],
) -> tuple[Fitted, list[float]]:
    """The classifier after the first epoch that `judge` scores highest, and each epoch's score."""
    scores: list[float] = []
    for fitted, loss in _epochs(classifier, network_params, train, settings):
        score = judge(fitted)
        logger.info(
            f"{name}, epoch {len(scores) + 1}: loss {loss:.3f}, selection score {score:.3f}"
        )
        if score > max(scores, default=-math.inf):
            # The next update overwrites these buffers.
            best = dataclasses.replace(fitted, params=jax.tree.map(jnp.copy, fitted.params))
        scores.append(score)
        if has_stalled(scores, settings[Classification]):
            break
    return best, scores


def has_stalled(scores: Sequence[float], settings: Classification) -> bool:
    """Whether each of the last `patience` epochs failed to improve enough on all before it."""
    first = len(scores) - settings.patience
    return first > 0 and all(
        scores[epoch] <= max(scores[:epoch]) + settings.min_improvement
        for epoch in range(first, len(scores))
    )


def _epochs(
    classifier: Classifier, network_params: Params, train: Sequence[Labelled], settings: Settings
) -> Iterator[tuple[Fitted, float]]:
    """The classifier after each epoch, and that epoch's mean loss."""
    options, mesh = settings[Classification], sharding.build_mesh(settings[Layout])
    # A small train set needs no full batch of padding.
    rows = min(options.batch_size, sharding.round_up(batching.padded_size(len(train)), mesh))
    stream, lines = _EpochBatches(train, rows, options), list[Line]()
    steps = options.epochs * stream.per_epoch
    training = Training(steps, rows, stream.per_epoch, options.seed, options.dropout, options.dtype)
    trainer = Trainer(classifier, training, settings[Optimizer], settings[Layout])
    first = trainer.initial_state(classifier.with_new_head(network_params, options.seed))
    for state, _, _ in loop.advance(trainer, stream, first, range(steps), lines.extend):
        loss = statistics.fmean(line["loss"] for line in lines[-stream.per_epoch :])
        yield Fitted(classifier, state.params, mesh), loss


class _EpochBatches(batches.Batches):
    """No batch spans two epochs: the last one of each is filled up."""

    def __init__(self, items: Sequence[Labelled], rows: int, options: Classification) -> None:
        super().__init__(order.Order([len(items)], options.seed), rows)
        self.items, self.per_epoch = items, math.ceil(len(items) / rows)
        self._length = batching.padded_size(max(len(item.ids) for item in items), options.length)
        of_epoch = functools.partial(order.generator, options.seed, order.SHUFFLING)
        self._shuffled = functools.lru_cache(1)(lambda e: of_epoch(e).permutation(len(items)))

    def _chosen(self, step: int) -> list[Labelled]:
        epoch, number = divmod(step, self.per_epoch)
        indices = self._shuffled(epoch)[number * self.batch_size :][: self.batch_size]
        return [self.items[index] for index in indices]

    def _whole(self, step: int) -> batches.Batch:
        items, batch = self._chosen(step), {}
        batch["inputs"], batch["input_mask"] = batches.pad([i.ids for i in items], self._length)
        batch["targets"], batch["target_mask"] = batches.pad([[i.label] for i in items], 1)
        return batches.fill_rows(batch, self.batch_size)

    def stacks(
        self, steps: np.ndarray, rows: batches.RowSelection = batches.ALL_ROWS
    ) -> Iterator[batches.Stack]:
        arrays = batches.stacked([self._whole(step) for step in steps.tolist()])
        arrays["dropout_seeds"] = self._dropout_seeds(steps)
        yield batches.Stack(steps, {name: array[:, rows] for name, array in arrays.items()})

    def count_tokens(self, steps: np.ndarray) -> np.ndarray:
        return np.array([sum(len(i.ids) for i in self._chosen(step)) for step in steps.tolist()])
