"""Measures taken during training. Each is saved just as `evaluate --out` would save it."""

from __future__ import annotations

import collections
import dataclasses
import functools
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from etils import epy

from structgen import files, hosts
from structgen.errors import unknown
from structgen.eval.evaluator import Request
from structgen.eval.writing.writer import style_of
from structgen.interop.habits_read import habits_read
from structgen.interop.loading import load_weights
from structgen.interop.model import Model
from structgen.interop.starting_point import Start
from structgen.records import RunRecord
from structgen.specs import SuiteSpec, TaskData
from structgen.tokens.style import Style, of_habits
from structgen.training import checkpoints
from structgen.training.run_folder import RunFolder

with epy.lazy_imports():
    import jax

    from structgen.inference import network_models
    from structgen.models import networks
    from structgen.stages import evaluation
    from structgen.training import sharding

logger = logging.getLogger(__name__)

Measure = str | Mapping[str, Any]  # A suite, or the arguments of `evaluate`.
Measures = Measure | Sequence[Measure]


def read_measures(measures: Measures) -> tuple[SuiteSpec[Any], ...]:
    """From the argument `measure`."""
    known, specs = [field.name for field in dataclasses.fields(SuiteSpec)], []
    for measure in [measures] if isinstance(measures, str | Mapping) else measures:
        arguments = dict(measure) if isinstance(measure, Mapping) else {"suite": measure}
        for option in sorted(arguments.keys() - known):
            raise unknown("option of a measure", option, known)
        specs.append(evaluation.suite_spec(**{"suite": ""} | arguments))
    return tuple(specs)


def requests(
    measures: Iterable[SuiteSpec[files.PathLike]], trained_on: TaskData[files.PathLike] | None
) -> dict[str, Request]:
    """Checked requests, by the name of their folder. One that needs a task gets the run's own."""
    named, counts = {}, collections.Counter[str]()
    for measure in measures:
        kind = evaluation.SUITES.get(os.fspath(measure.suite))
        if trained_on and kind and "task" in kind.options and measure.task is None:
            defaults = {name: getattr(trained_on, name) for name in ("task", "data", "columns")}
            request = evaluation.as_request(**defaults | measure.given())
        else:
            request = evaluation.request_for(measure)
        counts[name := evaluation.find_suite(request)[0]] += 1
        named[name if counts[name] == 1 else f"{name}-{counts[name]}"] = request
    return named


class RunMeasures:
    """Those of one run. Making them reads and checks their data, and compiles nothing."""

    def __init__(
        self, asked: Mapping[str, Request], run: RunFolder, start: Start, record: RunRecord
    ) -> None:
        self._run, self._start, self._record = run, start, record.to_json()
        self._requests, self._ready = dict[str, Request](), dict[Any, evaluation.Evaluation]()
        for name, request in asked.items():
            saved = _saved(run, name)
            earlier = {step: folder.record() for step, folder in saved.items()}
            self._requests[name] = dataclasses.replace(request, earlier=list(earlier.values()))
            for step in (1, record.settings["Training"]["steps"]):
                self._evaluation(name, step)
            for step, folder in saved.items():
                wanted = self._evaluation(name, step).record(self._model({}, step, self._record))
                folder.check(**vars(dataclasses.replace(wanted, start=earlier[step].start)))

    def _evaluation(self, name: str, step: int) -> evaluation.Evaluation:
        """The same for all steps, unless a curriculum moves on to text in another style."""
        request = self._requests[name]
        if "as_written" in evaluation.find_suite(request)[1].options:
            request = dataclasses.replace(request, style=self._style(step))
        if (key := (name, str(request.style))) not in self._ready:
            self._ready[key] = evaluation.Evaluation(self._model({}, step, self._record), request)
        return self._ready[key]

    def _style(self, step: int) -> Style:
        habits = habits_read(self._model({}, max(step, 1), self._record))
        return self._style_of_start if habits == {} else of_habits(habits or {})

    @functools.cached_property
    def _style_of_start(self) -> Style:
        """Where an earlier run's text is gone, only the weights that it gave can tell."""
        return style_of(network_models.ready_to_run(self._start.model)) if self._start.model else {}

    def take(self, params: networks.Params, step: int) -> None:
        if not self._requests:
            return
        model = self._model(jax.tree.map(sharding.fetch, params), step, self._run.stored_record())
        for name in self._requests:
            ready, folder = self._evaluation(name, step), self._folder(name, step)
            # A run that has stepped back may reach this step again with other rounding.
            is_stale = folder.exists() and folder.record().start != ready.record(model).start
            hosts.wait_for_all("compared")
            if is_stale and hosts.is_primary():
                folder.path.rmtree()
            hosts.wait_for_all("cleared")
            ready.results(model, folder)

    def catch_up(self, steps: Iterable[int]) -> None:
        """Takes, from the checkpoints, the measures that were not asked for at the time."""
        saved, lost = checkpoints.saved_steps(self._run.checkpoints), list[int]()
        for step in steps if self._requests else ():
            if hosts.as_the_primary_finds(functools.partial(self._has_all, step)):
                continue
            if step in saved:
                self.take(load_weights(str(self._run.checkpoints / str(step))).params, step)
            else:
                lost.append(step)
        if lost:
            logger.warning(
                f"{self._run.path}: {len(lost):,} steps, from {lost[0]:,} to {lost[-1]:,}, lack a"
                " measure, and their checkpoints are gone. Train into a new --out to measure them."
            )

    def _has_all(self, step: int) -> bool:
        folders = (self._folder(name, step) for name in self._requests)
        return all(folder.holds(folder.results_file) for folder in folders)

    def _folder(self, name: str, step: int) -> RunFolder:
        return RunFolder(self._run.measures / name / str(step))

    def _model(self, params: networks.Params, step: int, record: Mapping[str, Any]) -> Model:
        start, origin = self._start, {"kind": "run", "step": step, "run": record}
        return Model(str(self._run.path), start.architecture, params, start.vocabulary, origin)


def summary(run: RunFolder, last_step: int) -> dict[str, Any]:
    """For a run's results: the headline numbers of every measure that it has, step by step."""
    measures = collections.defaultdict(list)
    for path in files.contents(run.measures):
        for step, folder in _saved(run, path.name).items():
            if step <= last_step and folder.holds(folder.results_file):
                measures[path.name].append({"step": step, **evaluation.headline(folder.results())})
    return {"measures": dict(measures)} if measures else {}


def _saved(run: RunFolder, name: str) -> dict[int, RunFolder]:
    paths = (path for path in files.contents(run.measures / name) if path.name.isdigit())
    folders = {int(path.name): RunFolder(path) for path in paths}
    return {step: folders[step] for step in sorted(folders) if folders[step].exists()}
