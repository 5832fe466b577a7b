"""The evaluations that a plan asks for, and the measures that its runs take as they train."""

import dataclasses
import os
import sys
from collections.abc import Sequence
from typing import Any

from structgen import files
from structgen.errors import InputError
from structgen.eval.evaluator import Evaluator, Request
from structgen.experiments import stand_ins
from structgen.experiments.plan import Given, Input, PlannedCorpus, Stage
from structgen.experiments.planning import paths, recipes
from structgen.experiments.planning.axes import Labels
from structgen.experiments.planning.draft import Draft, only
from structgen.experiments.planning.inputs import SCORED_ON_TEXT
from structgen.experiments.planning.models import PlannedModel, slug
from structgen.experiments.planning.paths import EVALUATE
from structgen.experiments.planning.recipes import Changes, Recipe
from structgen.families.ngram import NGram
from structgen.specs import EvaluateSpec, SuiteSpec
from structgen.stages import evaluation, measuring
from structgen.stages.evaluation import SUITES, find_suite, request_for
from structgen.tasks import BUILT_IN, Task

_SMOKE_ITEMS = 8

# A suite as the plan has asked for it, whose data may be a path, a corpus or a stage.
Asked = SuiteSpec[Any]


def measures(
    draft: Draft,
    recipe: Recipe,
    asked: measuring.Measures,
    trained_on: Task | None,
    held_out: Stage | None = None,
) -> list[SuiteSpec[Input]]:
    """Those in the run's settings, then those that the plan has `asked` for."""
    planned = []
    for measure in (*measures_in(recipe), *measuring.read_measures(asked)):
        name, kind = _find(draft, measure)
        group = f"{EVALUATE}.{name}"
        data = measure.data or draft.take(group, reaches=only("data")).values.get("data")
        if not data and kind in SCORED_ON_TEXT:
            data = held_out
        capped = dataclasses.replace(measure, data=data, limit=capped_items(draft, measure.limit))
        tasks = _tasks(draft, capped, kind, trained_on)
        setting = "data" if measure.data else f"--set {group}.data"
        planned += [_with_data(draft, capped, kind, task, setting) for task in tasks]
    return planned


def measures_in(recipe: Recipe) -> list[Asked]:
    return [SuiteSpec(suite, limit=recipe.measure_limit) for suite in recipe.measure]


def capped_items(draft: Draft, limit: int | None) -> int | None:
    if not draft.is_smoke:
        return limit
    return draft.capped(sys.maxsize if limit is None else limit, _SMOKE_ITEMS, "subtask, in items,")


def asked_for(
    suite: files.PathLike, data: object, subtasks: str | Sequence[str] | None = None, **options: Any
) -> Asked:
    """From the arguments of a plan's `evaluate`."""
    if "gin" in options:
        raise InputError("Give settings as changes={'Section.name': value}, and not as gin.")
    for option in sorted(options.keys() - {field.name for field in dataclasses.fields(SuiteSpec)}):
        raise InputError(f"--{option.replace('_', '-')} has no effect on {suite}. Drop it.")
    listed = [subtasks] if isinstance(subtasks, str) else subtasks
    return SuiteSpec(os.fspath(suite), data, listed, **options)


def evaluate(
    draft: Draft,
    model: PlannedModel,
    asked: Asked,
    changes: Changes = None,
    vocab: files.PathLike | None = None,
    data_setting: str | None = None,
) -> None:
    """`data_setting` is how the user gives the suite's data."""
    if not (model.has_words or vocab):
        raise InputError(
            f"{model.title} has no vocabulary to read {asked.suite} with. Train it on text."
        )
    name, kind = _find(draft, asked)
    data_setting = data_setting or ("data" if asked.data else f"--set {EVALUATE}.{name}.data")
    asked, labels = _as_set(draft, asked, name, kind)
    _find(draft, asked)
    if isinstance(model.architecture, NGram):  # The setting is for the grid's networks.
        asked = dataclasses.replace(asked, dtype=None)
    if not asked.data and kind in SCORED_ON_TEXT:
        asked = dataclasses.replace(asked, data=model.held_out)
    model, group = model.in_cell(labels), asked.suite if "gin" in kind.options else None
    if group:
        asked, labels = _with_classifier(draft, asked, changes)
        model = model.in_cell(labels)
    elif changes:
        raise InputError(f"{name} has no settings to change. Drop changes.")
    vocabulary = draft.inputs.pretrained(str(vocab), "vocabulary") if vocab else None
    is_users = not kind.__module__.startswith("structgen.")
    # A receipt has never held the seed of a prompt's examples, so the run's own record must tell.
    has_unlabelled_seed = asked.seed is not None and not group and "evaluate_seed" not in labels
    for task in _tasks(draft, asked, kind, model.task):
        cell = {"suite": name, "task": task.name} if task else {"suite": name}
        scoring = _with_data(draft, asked, kind, task, data_setting)
        stage = evaluation_of(model, scoring, cell, vocabulary)
        stage.is_rechecked, stage.group = is_users or has_unlabelled_seed, group
        draft.add(stage)


def evaluation_of(
    model: PlannedModel, scoring: SuiteSpec[Input], cell: Labels, vocabulary: Given | None = None
) -> Stage:
    return Stage(
        "evaluate",
        f"evaluate/{'_'.join(map(slug, cell.values()))}_{model.title}",
        evaluation.run_evaluation,
        EvaluateSpec(model.source, scoring, vocabulary, model.trust_remote_code),
        {**model.labels, **cell},
        architecture=model.architecture,
        lineage=model.lineage,
        evaluators={name: kind for name, kind in SUITES.items() if name == scoring.suite},
    )


def _find(draft: Draft, asked: Asked) -> tuple[str, type[Evaluator]]:
    located = dataclasses.replace(asked, suite=draft.inputs.locate(asked.suite), data=None)
    return find_suite(request_for(located))


def _as_set(draft: Draft, asked: Asked, name: str, kind: type[Evaluator]) -> tuple[Asked, Labels]:
    """With the options that the settings give this suite, or give all suites that take them."""
    for_all = only("data", "subtasks", "limit", "dtype", *kind.options)
    named = paths.within(draft.values, f"{EVALUATE}.{name}")  # The suite refuses what it lacks.
    taken = draft.take(
        EVALUATE, f"{EVALUATE}.{name}", reaches=lambda n: [n] if n in named else for_all(n)
    )
    options, labels = dict(taken.values), taken.labels
    for option in options:
        draft.overrule(f"{EVALUATE}.{name}.{option}", getattr(asked, option))
    if "limit" in options:
        options["limit"] = capped_items(draft, options["limit"])
    return dataclasses.replace(asked, **options), labels


def _with_classifier(draft: Draft, asked: Asked, changes: Changes) -> tuple[Asked, Labels]:
    """With the settings of the suite's own group. An option that is given overrules them."""
    group, given = asked.suite, asked.given_options()
    options = recipes.group_values(draft, group, draft.values, changes)
    for name, axis in draft.cell.axes_in(group).items():
        if (option := name.rpartition(".")[2]) in given:
            raise InputError(f"The plan sets {option} itself, so it cannot vary. Drop {axis.key}.")
    gin = tuple(
        f"{name} = {value!r}"
        for name, value in options.items()
        if "." in name and name.partition(".")[2] not in given
    )
    rate = given.get("learning_rate", options["learning_rate"])
    asked = dataclasses.replace(asked, gin=gin, learning_rate=rate)
    if "subtasks" in draft.cell.axes_in(group):
        asked = dataclasses.replace(asked, subtasks=options["subtasks"])
    try:
        settings = asked.classifier_settings
    except InputError as error:
        raise recipes.in_group(error, group) from None
    return asked, recipes.varied_labels(draft, group, settings, options)


def _tasks(
    draft: Draft, asked: Asked, kind: type[Evaluator], trained_on: Task | None
) -> Sequence[Task | None]:
    """What a measure is taken on: the task that it names, else the model's own, else each."""
    if "task" not in kind.options:
        return [None]
    if asked.task:
        return [draft.task(os.fspath(asked.task))]
    if not (trained_on or "tasks" in draft.config):
        raise InputError(f"{asked.suite} is taken on a task, and this experiment has none.")
    return [trained_on] if trained_on else list(map(draft.task, draft.config.tasks))


def _with_data(
    draft: Draft, asked: Asked, kind: type[Evaluator], task: Task | None, setting: str
) -> SuiteSpec[Input]:
    """With its data, and any task that it is taken on, as inputs of the plan."""
    if isinstance(asked.data, PlannedCorpus):
        asked = dataclasses.replace(asked, data=asked.data.stage)
    if isinstance(counted := asked.unigrams, PlannedCorpus):
        asked = dataclasses.replace(asked, unigrams=counted.stage)
    elif counted:
        corpus, _ = draft.inputs.text(os.fspath(counted), None, None)
        asked = dataclasses.replace(asked, unigrams=corpus)
    if task is None:
        return dataclasses.replace(asked, **_data(draft, request_for(asked), kind, setting))
    if not asked.data:
        task_input, data, columns = draft.splits(task)
        return dataclasses.replace(
            asked, task=task_input, data=data, columns=columns or asked.columns
        )
    named = draft.splits(task, are_whole=True).task
    on_task = request_for(dataclasses.replace(asked, task=task.path or task.name))
    return dataclasses.replace(asked, task=named, **_data(draft, on_task, kind, setting))


def _data(draft: Draft, request: Request, kind: type[Evaluator], setting: str) -> dict[str, Any]:
    """The fields of a `SuiteSpec` that give it its data."""
    suite, data = request.suite, request.data
    if suite not in SUITES and suite not in BUILT_IN:  # A task's folder or file is its data.
        return draft.inputs.task_as_suite(request)
    if isinstance(data, Stage | Given):
        return {}
    if data or (suite in stand_ins.SUITES and not draft.is_smoke):
        return {"data": draft.inputs.suite(request, kind, setting)}
    if suite in stand_ins.SUITES:
        draft.note("Generated items stand in for BLiMP, its supplement, EWoK and GLUE.")
        stage = Stage("stand-in", "stand-ins/suites", stand_ins.Suites.write, stand_ins.Suites())
        return {"data": draft.add(stage)}
    if suite in BUILT_IN:
        _, splits, columns = draft.splits(draft.task(suite))
        return {"data": splits, "columns": columns} if columns else {"data": splits}
    if kind in SCORED_ON_TEXT:
        reason = f"{suite}: has no text to score. Give the run `held_out`, or add {setting}=PATH."
        return {"data": Given(suite, missing=reason)}
    if suite == "zorro" and not draft.inputs.has_default_data(request):
        if not draft.is_smoke:
            reason = f"zorro: not given. Get the sentences of phueb/Zorro, and add {setting}=DIR."
            return {"data": Given(suite, missing=reason)}
        draft.note("Generated items stand in for Zorro.")
        stage = Stage("stand-in", "stand-ins/zorro", stand_ins.Zorro.write, stand_ins.Zorro())
        return {"data": draft.add(stage)}
    return {"data": None} | draft.inputs.default_data(request, kind)
