"""A run that is ready to train: everything has been checked, and nothing compiled or written."""

from __future__ import annotations

import dataclasses
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from etils import epy

from structgen import files, hosts
from structgen.errors import InputError
from structgen.eval.evaluator import Evaluator, Request
from structgen.interop import kept, loading
from structgen.interop.model import Model
from structgen.interop.starting_point import NamedModel, Start
from structgen.records import RunRecord, Tree
from structgen.settings import limits
from structgen.settings.bindings import Settings
from structgen.settings.schema import CausalModeling, Layout, SpanCorruption, Training
from structgen.specs import Data, TrainSpec
from structgen.stages import measuring
from structgen.tokens.batches import Batches
from structgen.tokens.span_corruption import span_lengths
from structgen.tokens.vocabularies import is_vocabulary
from structgen.training import checkpoints, devices, precision, supervision
from structgen.training.metrics import Line
from structgen.training.run_folder import RunFolder

with epy.lazy_imports():
    import jax

    from structgen.inference import network_models
    from structgen.models import networks
    from structgen.training import feed, loop, sharding
    from structgen.training import trainer as trainers

logger = logging.getLogger(__name__)

Summarizer = Callable[[list[Line], int], Mapping[str, Any]]


def check_destination(out: files.PathLike | None, show: int | None) -> RunFolder | None:
    """The run folder, or None when examples are only shown."""
    if (out is None) == (show is None):
        raise InputError("Give either --out DIR, to train, or --show N, to look at examples.")
    if show is not None:
        limits.SHOWN.check("--show", show)
    devices.join_hosts()
    return None if out is None else RunFolder(out)


def settle(
    spec: TrainSpec[files.PathLike, Data], run: RunFolder | None
) -> tuple[TrainSpec[files.PathLike, Data], NamedModel]:
    """`spec` in the precision that it will train in, and the model that it starts from."""
    has_begun = run is not None and run.exists()  # Such a run shows what its model's name meant.
    if spec.start.architecture and not has_begun:
        loading.refuse_namesake(os.fspath(spec.start.model))
    model = NamedModel(spec.start)
    if run is None:  # Examples are the same in any precision.
        return spec, model
    return spec.with_settings(precision.settled(spec.settings, run)), model


def check_devices(training: Training, layout: Layout) -> int:
    """The examples that all devices together take at once."""
    if supervision.current().is_rehearsal:
        return training.batch_size
    mesh = sharding.build_mesh(layout)
    return training.batch_size // sharding.count_microbatches(training.batch_size, layout, mesh)


def check_early(kind: str, settings: Settings, run: RunFolder | None) -> None:
    """What can be refused before any data is prepared, which may take minutes."""
    if run is not None:
        check_devices(settings[Training], settings[Layout])
        run.check(kind=kind)
        run.check(settings=settings.deciding())


def record_of(kind: str, settings: Settings, start: Start, data: Tree, sources: Tree) -> RunRecord:
    return RunRecord(
        kind,
        settings=settings.deciding(),
        data=data,
        vocabulary=start.vocabulary.describe(),
        architecture=start.architecture.record(),
        start=start.describe(),
        origin=start.origin(),
        sources=sources,
    )


def keep_vocabulary_and_settings(run: RunFolder, start: Start, settings: Settings) -> None:
    if hosts.is_primary() and not is_vocabulary(run.vocabulary):
        start.vocabulary.save(run.vocabulary)
    run.write_text(run.gin_file, settings.as_gin())


def stored_results(run: RunFolder) -> dict[str, Any]:
    return {key: value for key, value in run.results().items() if key != "format_version"}


@dataclasses.dataclass(frozen=True)
class Job:
    kind: str
    start: Start
    spec: TrainSpec[files.PathLike, Any]
    batches: Batches
    data: Tree  # Fingerprints and sizes: what must not change on resuming.
    sources: Tree  # Names and paths, which may.
    evaluator: Evaluator
    summarize: Summarizer  # From the evaluation lines and the step reached to results.
    measures: Mapping[str, Request] = dataclasses.field(default_factory=dict)
    on_claimed: Callable[[RunFolder], None] = lambda run: None  # Writes any further files.

    def examples(self, count: int) -> dict[str, Any]:
        """The first training examples, decoded, exactly as the model gets them."""
        shown: list[dict[str, str]] = []
        for step in range(-(-count // self.batches.batch_size)):
            batch = self.batches.read(step, slice(count))
            inputs = map(self._decode, batch["inputs"], batch["input_mask"])
            targets = map(self._decode, batch["targets"], batch["target_mask"])
            shown += [{"input": i, "target": t} for i, t in zip(inputs, targets, strict=True)]
        return {"examples": shown[:count]}

    def _decode(self, ids: np.ndarray, mask: np.ndarray) -> str:
        return self.start.vocabulary.decode(ids[mask].tolist(), show_special=True)

    def run(self, run: RunFolder) -> dict[str, Any]:
        """Trains, or resumes, and returns what `results.json` holds."""
        start, training = self.start, self.spec.training
        kept.forget()  # Training may need all of the memory.
        # A run that is finished or rehearsed may be opened on a far smaller machine.
        if not (run.exists() or supervision.current().is_rehearsal):
            self._check_memory()
        record = self._record()
        if self.measures:  # Another run's folder is refused as that, and not for its measures.
            run.check(**vars(record))
        measures = measuring.RunMeasures(self.measures, run, start, record)
        if supervision.current().compiles_ahead:
            self._compile_step()
        with run.claimed(record, start.vocabulary):
            trainer = self._trainer()
            keep_vocabulary_and_settings(run, start, self.spec.settings)
            self.on_claimed(run)
            weights = "trained" if start.model else "random"
            described = f"{record.parameters:,} parameters, from {weights} weights"
            logger.info(f"{start.name}: {described}, in {training.dtype}")
            lines = loop.train(
                trainer,
                run,
                trainer.packed(self.batches),
                lambda: start.params(training.seed),
                lambda params, step: self._evaluate(trainer, run, measures, params, step),
                len(self.evaluator.subtasks),
                self.spec.stop_after,
                self.spec.keep_checkpoints,
            )
            results = self._results(lines)
            measures.catch_up(checkpoints.scheduled(results["step"], training))
            results |= measuring.summary(run, results["step"])
            run.write_record(run.results_file, results)
        return results

    def _trainer(self) -> trainers.Trainer:
        training, layout = self.spec.training, self.spec.layout
        network = self.start.architecture.network(training.dtype, layout.rematerialize)
        return trainers.Trainer(network, training, self.spec.optimizer, layout)

    def _compile_step(self) -> None:
        """For the shapes of the first batches. It needs no weights."""
        trainer = self._trainer()
        steps = range(self.spec.training.steps)[: trainer.steps_per_block]
        for block in feed.blocks(trainer, trainer.packed(self.batches), steps):
            for placed in block.placed:
                trainer.trace(placed).lower().compile()

    def _check_memory(self) -> None:
        """By floors that no compiler gets under: the weights, and the logits in half precision."""
        start, objective = self.start, self.spec.objective
        if start.model is None:
            sharding.check_weights(start.name, start.architecture)
        targets = 1
        if isinstance(objective, SpanCorruption):
            targets = span_lengths(objective).targets
        elif isinstance(objective, CausalModeling):
            targets = objective.length - 1
        examples = check_devices(self.spec.training, self.spec.layout)
        sharding.check_memory(
            f"{examples:,} examples at once",
            2 * examples * targets * start.architecture.vocab_size // jax.device_count(),
            "Lower --batch-size, or take it in parts with --gin Layout.microbatch_size=N.",
        )

    def _record(self) -> RunRecord:
        record = record_of(self.kind, self.spec.settings, self.start, self.data, self.sources)
        return dataclasses.replace(record, parameters=self.start.architecture.count_parameters())

    def _evaluate(
        self,
        trainer: trainers.Trainer,
        run: RunFolder,
        measures: measuring.RunMeasures,
        params: networks.Params,
        step: int,
    ) -> Iterator[Line]:
        start, evaluator = self.start, self.evaluator
        model = Model(str(run.path), start.architecture, params, start.vocabulary, {})
        runner = network_models.ready_to_run(model, trainer)
        for subtask in evaluator.subtasks:
            yield evaluator.log(evaluator.score(runner, subtask), subtask, run, step)
        measures.take(params, step)

    def _results(self, lines: list[Line]) -> dict[str, Any]:
        last = [line for line in lines if "loss" in line][-1]
        step = last["step"]
        return {
            "kind": self.kind,
            "step": step,
            "finished": step == self.spec.training.steps,
            "loss": last["loss"],
            "tokens": last["tokens"],
            "passes": last["passes"],
            **self.summarize([line for line in lines if "loss" not in line], step),
        }
