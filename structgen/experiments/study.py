"""What an experiment is written with: its settings at both scales, and a `Study` to plan it.

`Study` is the public interface of a user's own file.
"""

import dataclasses
import itertools
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from structgen import files
from structgen.corpora import write_corpus
from structgen.counts import parse_count
from structgen.errors import InputError, unknown
from structgen.experiments import settings, stand_ins, steps
from structgen.experiments.draft import SMOKE_WORDS, Defaults, Draft, PlannedModel, slug
from structgen.experiments.plan import Checkpoint, Earlier, Stage
from structgen.experiments.settings import CONTROLS, Flat
from structgen.experiments.steps import Changes, PlannedCorpus
from structgen.interop.loading import names_architecture
from structgen.tasks.grammar import TRANSFORM_TAG
from structgen.tokens.vocabularies import DEFAULT_SIZE

Labels = Mapping[str, str | int | float]

_VOCABULARY_OPTIONS = ("vocab", "vocab_size", "transfer")
_OWN_LABELS = ("architecture", "pretraining", "words", "vocab_size", "task", "suite", "phase")
_RESERVED_LABELS = (*_OWN_LABELS, "seed", "pretraining_seed", "variant")
# What the smoke scale makes of each setting, in any experiment that has it.
_SMOKE = {
    "seeds": (1, 2),
    **{
        f"{recipe}.{name}": value
        for recipe in ("pretrain", "finetune", "structure", "language")
        for name, value in {"steps": 20, "batch_size": 8, "checkpoint_every": 20}.items()
    },
    "pretrain.Packing.held_out_chunks": 8,
    "pretrain.SpanCorruption.input_length": 32,
    "finetune.checkpoint_every": 10,
    "finetune.learning_rate": 0.01,
    "finetune.eval_limit": 16,
    "finetune.mean_from_step": 0,
    "finetune.Decoding.batch_size": 16,
    **{f"{recipe}.CausalModeling.length": 32 for recipe in ("structure", "language")},
    **{f"{recipe}.Packing.held_out_chunks": 8 for recipe in ("structure", "language")},
    "structure.Packing.held_out_share": 0.05,
    "language.checkpoint_every": 10,
    "glue.Classification.epochs": 1,
    "glue.Classification.length": 32,
    "glue.Classification.batch_size": 8,
}
# Where data lies, and how work is laid out and stored.
_WITHOUT_BEARING = {"data", "downstream", "checkpoints", "format", "keep_checkpoints", "Layout"}
_WITHOUT_BEARING |= {"measure", "measure_limit"}  # These add to a run's own scores.
# These choose among cells and runs, and change none.
_AXES = {"seeds", "pretraining_seeds", "tasks", "controls", "layers", "objectives", "copies"}


class Study:
    """Plans stages, and runs none. Each call covers all seeds and controls of `settings`."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft

    @property
    def settings(self) -> ConfigDict:
        return self._draft.config

    def corpus(
        self, name: str, *, words: int | str = "all", format: str | None = None
    ) -> PlannedCorpus:
        """The corpus that `--corpus name=PATH` gives, or a sample of it."""
        draft = self._draft
        asked = None if str(words).lower() == "all" else parse_count(str(words))
        title = f"{slug(name)}-{_abbreviated(asked)}"
        path = f"corpus/{title}.txt"
        count = asked and draft.capped(asked, SMOKE_WORDS, "corpus, in words,")
        function: Callable[..., None] = _write_sample
        arguments: dict[str, Any]
        shortfall = None
        if draft.is_smoke and draft.inputs.named(name) is None:
            draft.note(f"Generated text stands in for {name}.")
            found: int | None = count or SMOKE_WORDS
            function, arguments = stand_ins.write_text, {"name": name, "words": found}
            tasks = map(draft.task, draft.config.get("tasks", ()))
            # The text is of the paper's tasks, and has no other's words.
            if others := [draft.splits(t) for t in tasks if t.path or t.name not in TRANSFORM_TAG]:
                arguments["tasks"] = [splits.get("data", splits["task"]) for splits in others]
        else:
            source, found = draft.inputs.text(name, format or None, count, path)
            if draft.is_smoke and found and found > SMOKE_WORDS:
                count = found = draft.capped(found, SMOKE_WORDS, "corpus, in words,")
            elif source in draft.inputs.read_earlier and path in draft.inputs.earlier.inputs:
                count = draft.inputs.earlier.inputs[path]["words"]  # It may have been capped.
            if found and not source.missing:
                shortfall = draft.shortfall(name, found, is_whole=asked is None)
            arguments = {"source": source, "format": format or None, "words": count}
        labels = steps.known({"pretraining": name, "words": asked or found})
        stage = draft.add(Stage("corpus", path, function, arguments, labels, shortfall=shortfall))
        return PlannedCorpus(stage, name, title, asked or found)

    def structures(self, kind: str, *, tokens: int | str) -> PlannedCorpus:
        """A structural corpus. A parsed kind reads the treebank that `--corpus kind=PATH` gives."""
        count = parse_count(str(tokens))
        return steps.structures(self._draft, kind, count, f"{kind}-{_abbreviated(count)}")

    def model(self, name: files.PathLike, *, labels: Labels | None = None) -> list[PlannedModel]:
        """Any model that a command takes: an architecture, a hub name, a folder or a checkpoint."""
        draft, name = self._draft, os.fspath(name)
        model = draft.untrained(name) if names_architecture(name) else draft.imported(name)
        blank = model.blank and labelled(model.blank, labels)
        return [dataclasses.replace(labelled(model, labels), blank=blank)]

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
            start = labelled(model, labels)
            trained += steps.pretrain(self._draft, start, corpora, vocab_size, changes, **options)
        return trained

    def finetune(
        self,
        models: Sequence[PlannedModel],
        *,
        tasks: files.Paths | None = None,
        changes: Changes = None,
        labels: Labels | None = None,
        measure: steps.Measures = (),
        **options: Any,
    ) -> list[PlannedModel]:
        """A run for each model, task, varied value and seed; and the controls without pre-training.

        `options` are `vocab`, `vocab_size` and `transfer`.
        """
        draft, tuned = self._draft, dict[str, PlannedModel]()
        for name in options.keys() - set(_VOCABULARY_OPTIONS):
            raise unknown("option", name, _VOCABULARY_OPTIONS)
        if "vocab" in options:
            options["vocab"] = draft.inputs.pretrained(os.fspath(options["vocab"]), "vocabulary")
        names = files.as_paths(self.settings.tasks if tasks is None else tasks)
        for model in _models(models, "finetune"):
            for start in self._with_control(model):
                own = {k: v for k, v in options.items() if start.blank or k != "transfer"}
                cells = self._varied(labelled(start, labels), changes or {})
                for (in_cell, changed), task in itertools.product(cells, names):
                    runs = steps.finetune(draft, in_cell, draft.task(task), changed, own, measure)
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
        limit = steps.capped_items(self._draft, limit)
        given = data.stage if isinstance(data, PlannedCorpus) else data
        for model in _models(models, "evaluate"):
            scored = labelled(model, labels)
            steps.evaluate(self._draft, scored, os.fspath(suite), given, limit, changes, **options)

    def _varied(
        self, model: PlannedModel, changes: Mapping[str, Any]
    ) -> Iterator[tuple[PlannedModel, Flat]]:
        """`model` in each cell of the settings in `vary`, with the changes that make that cell."""
        draft, varied = self._draft, settings.varied(self._draft.values)
        draft.unvaried.clear()
        targets = {name: settings.target_of(f"finetune.{name}", draft.values) for name in varied}
        fixed = settings.named_by((f"finetune.{name}" for name in changes), draft.values)
        for name, target in targets.items():
            if target in fixed:
                raise InputError(
                    f"The plan sets {name} itself, so it cannot vary. Drop vary.{name}."
                )
            if target in draft.named and f"vary.{name}" not in draft.named:
                raise InputError(f"This experiment varies {name}. Set vary.{name} instead.")
        for values in itertools.product(*varied.values()):
            changed = {**changes, **dict(zip(varied, values, strict=True))}
            options, tree = draft.read("finetune", changed, {}, model)
            # As they were read, so that 10k and 10000 are one cell, on an axis of numbers.
            read = settings.flatten({**options, **tree.as_dict()}, "finetune.")
            cell = {t.rpartition(".")[2]: _as_label(read.get(t)) for t in targets.values()}
            if model.task is None or not cell.keys() <= model.labels.keys():
                yield labelled(model, cell), changed
            elif cell.items() <= model.labels.items():  # A second fine-tuning stays in its cell.
                yield model, changed

    def _with_control(self, model: PlannedModel) -> list[PlannedModel]:
        if (blank := model.blank) is None:
            return [steps.from_scratch(model)]
        if "none" not in self.settings.controls or "seed" in model.labels:
            return [model]
        if not isinstance(blank.source, Stage):  # All that were made from one size share a control.
            shared = {k: v for k, v in model.labels.items() if k in ("architecture", "component")}
            blank = dataclasses.replace(blank, title=shared["architecture"], labels=shared)
        return [model, steps.from_scratch(blank)]

    def _at_step(self, model: PlannedModel, step: int) -> PlannedModel:
        run = model.source
        if not (isinstance(run, Stage) and run.is_run):
            raise InputError(
                f"checkpoint takes what pretrain or finetune returns, not {model.title}."
            )
        saved = run.scheduled_steps
        if step not in saved and not self._draft.is_smoke:
            raise InputError(
                f"{run.name} saves no checkpoint at step {step!r}. Choose a multiple of"
                f" {saved[0]:,} up to {saved[-1]:,}, or change its checkpoint_every."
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


def labelled(model: PlannedModel, labels: Labels | None) -> PlannedModel:
    """`model` in a cell of its own."""
    for key, value in (labels or {}).items():
        if key in (*_RESERVED_LABELS, *model.labels):
            raise InputError(f"The label {key!r} is taken. Choose another name.")
        if not isinstance(value, str | int | float):
            raise InputError(f"The label {key!r} is {value!r}. Give text or a number.")
        title = f"{model.title}_{slug(f'{key}-{value}')}"
        model = dataclasses.replace(model, title=title, labels={**model.labels, key: value})
    return model


def _as_label(value: object) -> str | int | float:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return value if is_number else "none" if value is None else str(value)  # type: ignore[return-value]


def _abbreviated(count: int | None) -> str:
    if count is None:
        return "all"
    units = (("b", 10**9), ("m", 10**6), ("k", 10**3), ("", 1))
    return next(f"{count // size}{unit}" for unit, size in units if count % size == 0)


def _write_sample(
    *, out: files.PathLike, source: str, format: str | None, words: int | None
) -> None:
    write_corpus([source], out, format=format, words=words)


@dataclasses.dataclass(frozen=True)
class Experiment:
    name: str
    plan: Callable[[Draft], None]
    defaults: Flat
    smoke: Flat = dataclasses.field(default_factory=dict)
    layout: str = "general"
    is_full_size: bool = True  # Whether its defaults are the papers' settings.
    is_built_in: bool = True
    own_keys: frozenset[str] = frozenset()  # The settings that a user's file names.
    task_recipe: str | None = "finetune"  # As in `Defaults`.
    # Other defaults, given the corpora and settings that are asked for, and what the folder holds.
    implied: Callable[[Collection[str], Flat, Earlier], Flat] = lambda *_: {}

    def departed_from(self, changes: Mapping[str, Any]) -> Defaults:
        named = settings.named_by(self.own_keys | changes.keys(), {"scale": "", **self.defaults})
        return Defaults(self.defaults, self.task_recipe, named)

    def replaced(self, earlier: Mapping[str, Any]) -> list[str]:
        """The file's own settings that the smoke scale overrules in the folder of `earlier`.

        A record without such a list is of a plan that overruled them all, and its runs stay valid.
        """
        if earlier.get("scale") != "smoke":
            return []
        own = settings.named_by(self.own_keys, self.defaults)
        return earlier.get("replaced", sorted(own & _SMOKE.keys()))

    def configure(
        self, changes: Mapping[str, Any], replaced: Collection[str]
    ) -> tuple[Flat, list[str]]:
        """The defaults at the scale that `changes` ask for, then `changes`; and notes on that."""
        values, scale = {"scale": "full", **self.defaults}, settings.scale_of(changes)
        own = settings.named_by(self.own_keys, values)
        if scale == "smoke":
            known = values | settings.gin_settings(values)
            common = {key: value for key, value in _SMOKE.items() if key in known}
            for key in (own & common.keys()).difference(replaced):
                common[key] = _cut_short(values[key], common[key])
            values = settings.changed(values, common | self.smoke)
        values = settings.changed(values, {**changes, "scale": scale})
        cuts = [
            f"{key} from {settings.as_text(self.defaults[key])} to {settings.as_text(values[key])}"
            for key in sorted(own - settings.named_by(changes, values))
            if values[key] != self.defaults[key]
        ]
        for control in values["controls"]:
            if control not in CONTROLS:
                raise unknown("control", control, CONTROLS)
        for key, value in values.items():
            # Corpora can be left out in this way, and whatever is empty by default.
            may_be_empty = key.endswith(("controls", ".words", ".measure"))
            if value == () and self.defaults.get(key) and not may_be_empty:
                raise InputError(f"{key} is empty, so there would be nothing to run. Name some.")
        return values, [f"The smoke scale changes the file's {'; '.join(cuts)}."] if cuts else []

    def scale(self, values: Flat, *, has_full_data: bool) -> str:
        """What the results are marked as: full, smoke or custom."""
        defaults = {"scale": "full"} | settings.gin_settings(values, self.task_recipe)
        defaults |= self.defaults
        changed = {key for key, value in values.items() if value != defaults.get(key)} - _AXES
        # The correlations of `architectures` depend on which models there are.
        is_part = set(values.get("architectures", ())) <= set(defaults.get("architectures", ()))
        if is_part and self.layout != "architectures":
            changed.discard("architectures")
        if values["scale"] == "smoke":
            return "smoke"
        untouched = all(_WITHOUT_BEARING & set(key.split(".")) for key in changed)
        return "full" if self.is_full_size and has_full_data and untouched else "custom"


def _cut_short(own: Any, smoke: Any) -> Any:
    """A file's own setting at smoke scale. A rate or a share costs no time, so it stays."""
    if isinstance(smoke, tuple):
        return own[: len(smoke)]
    if own is None or (isinstance(own, int) and isinstance(smoke, int) and own > smoke):
        return smoke
    return own


def pretraining(recipe: str = "pretrain") -> Flat:
    return settings.recipe_defaults(recipe) | {f"{recipe}.keep_checkpoints": 1}


def finetuning() -> Flat:
    return {
        "tasks": ("question", "passivization"),
        "data": "",  # A folder with the built-in tasks' splits; generated ones if empty.
        "seeds": (1, 2, 3, 4, 5),
        "controls": (),
        **settings.recipe_defaults("finetune"),
        "finetune.eval_limit": None,
        "finetune.mean_from_step": 0,
        "finetune.keep_checkpoints": 1,
    }


def t5_study() -> Flat:
    """The settings of Mueller and Linzen (2023)."""
    return {"pretraining_seeds": (42,), **pretraining(), **finetuning()}


def decoder_study() -> Flat:
    """The settings of Ju et al."""
    return pretraining("structure") | pretraining("language") | settings.recipe_defaults("glue")
