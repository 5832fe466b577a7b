"""`Study` is what a plan is written with. It is the public interface of a user's own file."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from typing import Any, cast

from ml_collections import ConfigDict

from structgen import files
from structgen.contrasts import ContrastSpec, Label
from structgen.counts import parse_count
from structgen.edits import EditLike
from structgen.errors import InputError, unknown
from structgen.experiments.plan import Checkpoint, CorpusRequest, PlannedCorpus, Stage
from structgen.experiments.planning import models as planned_models
from structgen.experiments.planning import scoring, steps, structures, texts, vocabularies
from structgen.experiments.planning.axes import Labels
from structgen.experiments.planning.draft import Draft
from structgen.experiments.planning.models import PlannedModel
from structgen.experiments.planning.recipes import Changes
from structgen.interop.loading import names_architecture
from structgen.specs import TrainSpec
from structgen.stages.measuring import Measures
from structgen.tokens.vocabularies import DEFAULT_SIZE


class Study:
    """Plans stages, and runs none. Each call covers all seeds and controls of `settings`.

    A plan is called once for each cell of the settings in `vary`, and equal stages are kept once.
    """

    def __init__(self, draft: Draft) -> None:
        self._draft = draft

    @property
    def settings(self) -> ConfigDict:
        return self._draft.config

    def corpus(
        self,
        name: str,
        *,
        words: int | str = "all",
        format: str | None = None,
        edits: EditLike | Sequence[EditLike] | None = None,
    ) -> PlannedCorpus:
        """The corpus that `--corpus name=PATH` gives, or a sample of it, after any `edits`.

        Pre-training on an edited corpus also plans its controls, and the unedited corpus.
        """
        read = None if edits is None else self._draft.inputs.edits(edits)
        request = CorpusRequest(name, texts.parse_words(words), format or None, edits=read)
        self._draft.requests[name] = request
        return texts.corpus(self._draft, request)

    def structures(self, kind: str, *, tokens: int | str) -> PlannedCorpus:
        """A structural corpus. A parsed kind reads the treebank that `--corpus kind=PATH` gives."""
        count = parse_count(str(tokens))
        return structures.corpus(self._draft, kind, count, f"{kind}-{texts.abbreviated(count)}")

    def model(
        self, name: files.PathLike, *, labels: Labels | None = None, trust_remote_code: bool = False
    ) -> list[PlannedModel]:
        """Any model that a command takes: an architecture, a hub name, a folder or a checkpoint."""
        name = os.fspath(name)
        if names_architecture(name):
            model = planned_models.untrained(self._draft, name)
        else:
            model = planned_models.imported(self._draft, name, trust_remote_code)
        blank = model.blank and model.blank.labelled(labels)
        return [dataclasses.replace(model.labelled(labels), blank=blank)]

    def checkpoint(self, models: Sequence[PlannedModel], step: int) -> list[PlannedModel]:
        """The models as they were after `step` steps of their last run, which then keeps that."""
        return [self._at_step(model, step) for model in _models(models, "checkpoint")]

    def pretrain(
        self,
        architecture: files.PathLike | Sequence[PlannedModel],
        *corpora: PlannedCorpus,
        vocab_size: int = DEFAULT_SIZE,
        changes: Changes = None,
        labels: Labels | None = None,
        **options: Any,
    ) -> list[PlannedModel]:
        """A run for each model and pre-training seed, on `corpora`; and the shuffled controls.

        `options` are `rates`, `switch_step`, `held_out`, `vocab`, `transfer` and `measure`.
        """
        is_name = isinstance(architecture, str | os.PathLike)
        models = self.model(architecture) if is_name else architecture  # type: ignore[arg-type]
        trained = []
        for model in _models(models, "pretrain"):
            start = model.labelled(labels)
            trained += steps.pretrain(self._draft, start, corpora, vocab_size, changes, **options)
        return trained

    def finetune(
        self,
        models: Sequence[PlannedModel],
        *,
        tasks: files.Paths | None = None,
        changes: Changes = None,
        labels: Labels | None = None,
        measure: Measures = (),
        **options: Any,
    ) -> list[PlannedModel]:
        """A run for each model, task and seed; and the controls without pre-training.

        `options` are `vocab`, `vocab_size` and `transfer`.
        """
        draft, tuned = self._draft, dict[str, PlannedModel]()
        for name in options.keys() - (known := vocabularies.Choice.__optional_keys__):
            raise unknown("option", name, known)
        if "vocab" in options:
            options["vocab"] = draft.inputs.pretrained(os.fspath(options["vocab"]), "vocabulary")
        names = files.as_paths(self.settings.tasks if tasks is None else tasks)
        for model in _models(models, "finetune"):
            for condition in self._with_control(model, is_vocabulary_chosen=bool(options)):
                start, vocabulary = condition.labelled(labels), cast(vocabularies.Choice, options)
                if not (model.blank or "vocab" in options):
                    start, vocabulary = vocabularies.for_a_task(draft, start, vocabulary)
                for task in map(draft.task, names):
                    runs = steps.finetune(draft, start, task, changes, vocabulary, measure)
                    tuned |= {run.title: run for run in runs}
        return list(tuned.values())

    def evaluate(
        self,
        models: Sequence[PlannedModel],
        suite: files.PathLike,
        *,
        data: files.PathLike | PlannedCorpus | None = None,
        limit: int | None = None,
        changes: Changes = None,
        labels: Labels | None = None,
        **options: Any,
    ) -> None:
        """Scores each model on a suite or a task. `options` are those of `structgen.evaluate`."""
        draft, vocab = self._draft, options.pop("vocab", None)
        asked = scoring.asked_for(suite, data, limit=scoring.capped_items(draft, limit), **options)
        for model in _models(models, "evaluate"):
            scoring.evaluate(draft, model.labelled(labels), asked, changes, vocab)

    def compare(
        self,
        by: str,
        *,
        baseline: Label | None = None,
        suite: str | None = None,
        metric: str | None = None,
        subtask: str | None = None,
        where: Labels | None = None,
    ) -> None:
        """Declares a contrast, which then leads the report."""
        contrast = ContrastSpec(by, baseline, suite, metric, subtask, dict(where or {}))
        if contrast not in self._draft.contrasts:
            self._draft.contrasts.append(contrast)

    def _with_control(self, model: PlannedModel, is_vocabulary_chosen: bool) -> list[PlannedModel]:
        if model.blank is None:
            return [model.from_scratch()]
        if "none" not in self.settings.controls or "seed" in model.labels:
            return [model]
        shares = not is_vocabulary_chosen
        return [model, steps.control_for(self._draft, model, shares_vocabulary=shares)]

    def _at_step(self, model: PlannedModel, step: int) -> PlannedModel:
        run = model.source
        if not (isinstance(run, Stage) and isinstance(run.spec, TrainSpec)):
            raise InputError(
                f"checkpoint takes a network that pretrain or finetune returns, not {model.title}."
            )
        saved = run.scheduled_steps
        if step not in saved and not self._draft.is_smoke:
            every = run.training.training.checkpoint_every
            raise InputError(
                f"{run.name} saves no checkpoint at step {step!r}. Choose a multiple of"
                f" {every:,} up to {saved[-1]:,}, or change its checkpoint_every."
            )
        if step not in saved:
            self._draft.note(
                "A checkpoint that a short run does not reach is really its first one."
            )
        source = Checkpoint(run, step if step in saved else saved[0])
        earlier = model.labels.get("checkpoint")
        labels = {**model.labels, "checkpoint": f"{earlier} then {step}" if earlier else step}
        title = f"{model.title}_at{step}"
        return model.made_by(source, title=title, labels=labels, has_words=model.has_words)


def _models(models: Any, method: str) -> Sequence[PlannedModel]:
    listed: list[Any] = list(models) if isinstance(models, Iterable) else [None]
    if not all(isinstance(model, PlannedModel) for model in listed):
        raise InputError(
            f"{method} takes what pretrain returns, or model(NAME); not {models!r:.60}."
        )
    return listed
