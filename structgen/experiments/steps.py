"""The stages that one step of an experiment adds to its plan, over all seeds and controls."""

import dataclasses
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any, get_args

from structgen import files
from structgen.errors import InputError
from structgen.eval.evaluator import Evaluator, Request
from structgen.experiments import stand_ins
from structgen.experiments.draft import Draft, PlannedModel, slug
from structgen.experiments.plan import Given, Lineage, Stage
from structgen.interop.starting_point import Transfer
from structgen.settings.schema import TrainingSet
from structgen.stages import evaluation, measuring
from structgen.stages.evaluation import SUITES, find_suite
from structgen.structures import write_structures
from structgen.structures.settings import PARSED_KINDS, resolve
from structgen.tasks import BUILT_IN, Task
from structgen.tasks.controls import open_tasks
from structgen.tokens.vocabularies import DEFAULT_SIZE

SMOKE_TOKENS = 20_000
_SMOKE_ITEMS = 8
_TASK_PIECES = 300  # About what the small lexicon of a task allows.

Changes = Mapping[str, Any] | None
Measures = measuring.Measure | Sequence[measuring.Measure]
Data = files.PathLike | Stage | Given | None


@dataclasses.dataclass(frozen=True)
class PlannedCorpus:
    stage: Stage
    name: str
    title: str
    words: int | None  # Unknown for structures, and for the whole of a missing corpus.


def structures(draft: Draft, kind: str, tokens: int, title: str) -> PlannedCorpus:
    tokens = draft.capped(tokens, SMOKE_TOKENS, "corpus, in tokens,")
    treebank = {"treebank": _treebank(draft, kind)} if kind in PARSED_KINDS else {}
    resolve(kind, {"tokens": tokens, "treebank": kind if treebank else None})  # Only to check them.
    arguments, labels = {"kind": kind, "tokens": tokens, **treebank}, {"pretraining": kind}
    stage = Stage("structures", f"structures/{title}", write_structures, arguments, labels)
    return PlannedCorpus(draft.add(stage), kind, title, None)


def _treebank(draft: Draft, kind: str) -> Stage | Given:
    if not draft.is_smoke or draft.inputs.named(kind) is not None:
        return draft.inputs.treebank(kind)
    draft.note(f"Random trees stand in for the {kind} treebank.")
    name = f"stand-ins/{kind}.{'ptb' if kind == 'constituency' else 'conllu'}"
    return draft.add(Stage("stand-in", name, stand_ins.write_treebank, {"kind": kind}))


def pretrain(
    draft: Draft,
    model: PlannedModel,
    corpora: Sequence[PlannedCorpus],
    vocab_size: int = DEFAULT_SIZE,
    changes: Changes = None,
    *,
    rates: Sequence[float] | None = None,
    switch_step: int | None = None,
    held_out: PlannedCorpus | None = None,
    vocab: files.PathLike | None = None,
    transfer: str | None = None,
    measure: Measures = (),
) -> list[PlannedModel]:
    """The corpora are concatenated, mixed at `rates`, or the last follows after `switch_step`."""
    if not corpora or not all(isinstance(corpus, PlannedCorpus) for corpus in corpora):
        raise InputError("pretrain takes an architecture, then what `corpus` returns.")
    on_structure = corpora[0].stage.kind == "structures"
    faults = {
        "Structures and text need a pretrain each.": len({c.stage.kind for c in corpora}) > 1,
        "held_out takes what `corpus` returns.": not isinstance(held_out, PlannedCorpus | None),
        "rates needs one number for each corpus.": rates and len(rates) != len(corpora),
        "switch_step needs two corpora, and no rates.": switch_step is not None
        and (rates or len(corpora) < 2),
        "transfer is sampled or fresh, for a trained model.": transfer
        and not (model.blank and transfer in get_args(Transfer)),
        "vocab has a size already. Drop vocab_size.": vocab and vocab_size != DEFAULT_SIZE,
    }
    if found := [message for message, is_made in faults.items() if is_made]:
        raise InputError(found[0])
    recipe = model.architecture.recipe(on_structure)
    shared = known({"rates": rates, "held_out": held_out and held_out.stage, "transfer": transfer})
    words = [corpus.words or 0 for corpus in corpora]
    labels: dict[str, Any] = known({"words": sum(words) if all(words) else None})
    if vocab is not None:
        shared["vocab"] = draft.inputs.pretrained(str(vocab), "vocabulary")
    elif not on_structure and (transfer or not model.has_words):
        shared["vocab"] = _new_vocabulary(draft, model, corpora, vocab_size)
        labels["vocab_size"] = vocab_size
    elif vocab_size != DEFAULT_SIZE:
        raise InputError(
            f"{model.title} gets no new vocabulary here. Drop vocab_size, or transfer."
        )
    if recipe == "structure":
        labels["phase"] = recipe
    joint, models = " then " if switch_step else " mixed with " if rates else "+", []
    for control, stages in variants(draft, model, corpora).items():
        is_single = on_structure and len(stages) == 1
        data: dict[str, Any] = {"corpus": stages[0] if is_single else stages}
        if switch_step is not None:
            data = {"corpus": stages[:-1], "then_corpus": stages[-1:], "switch_step": switch_step}
        suffix = f" {control}" if control else ""
        title = slug(joint).join(corpus.title for corpus in corpora) + slug(suffix)
        title += f"_v{vocab_size}" if "vocab_size" in labels else ""
        name = joint.join(corpus.name for corpus in corpora) + suffix
        if earlier := model.labels.get("pretraining"):
            name = f"{earlier} then {name}"
        start = model.on([corpus.name for corpus in corpora], control)
        cell = {"pretraining": name, **labels}
        models += continued(draft, recipe, start, title, data | shared, cell, changes, measure)
    return [dataclasses.replace(model, has_words=not on_structure) for model in models]


def _new_vocabulary(
    draft: Draft, model: PlannedModel, corpora: Sequence[PlannedCorpus], size: int
) -> Stage:
    name, stages = f"vocab/{'+'.join(c.title for c in corpora)}_v{size}", [c.stage for c in corpora]
    # Shuffling changes no word, so the control keeps the vocabulary.
    if (kind := model.architecture.vocabulary_kind) == "unigram":
        return draft.vocabulary(name, stages, size)
    return draft.vocabulary(f"{name}_{kind}", stages, size, kind=kind)


def variants(
    draft: Draft, model: PlannedModel, corpora: Sequence[PlannedCorpus]
) -> dict[str | None, list[Stage]]:
    """The corpora as they are and, for an untrained model on text, as the shuffled control."""
    found: dict[str | None, list[Stage]] = {None: [corpus.stage for corpus in corpora]}
    is_text = corpora[0].stage.kind == "corpus"
    if "shuffled" in draft.config.controls and is_text and model.blank is None:
        shuffled = found.setdefault("shuffled", [])
        for text in corpora:
            labels = {**text.stage.labels, "pretraining": f"{text.name} shuffled"}
            shuffled.append(draft.shuffled(f"corpus/{text.title}-shuffled.txt", text.stage, labels))
    return found


def continued(
    draft: Draft,
    recipe: str,
    model: PlannedModel,
    title: str,
    arguments: Mapping[str, Any],
    labels: Mapping[str, Any],
    changes: Changes = None,
    measure: Measures = (),
) -> list[PlannedModel]:
    """`model` after more pre-training: with its own seed if it has one, or else with each."""
    own, models = model.labels.get("pretraining_seed"), []
    settings = draft.read(recipe, changes, arguments, model)[0]
    arguments = {**arguments, **_measures(draft, settings, measure, model.task)}
    for seed in draft.config.pretraining_seeds if own is None else [own]:
        name = f"{model.title}_{title}" + (f"_p{seed}" if own is None else "")
        cell = {**model.labels, **labels, "pretraining_seed": seed}
        seeded = {**arguments, "seed": seed}
        stage = draft.train(recipe, f"pretrain/{name}", model, seeded, cell, changes)
        carried = {key: value for key, value in cell.items() if key != "phase"}
        models.append(model.made_by(stage, title=name, labels=carried))
    return models


def from_scratch(blank: PlannedModel) -> PlannedModel:
    """An untrained model, as the control for fine-tuning."""
    labels = {**blank.labels, "pretraining": "none"}
    architecture, title = blank.architecture.with_vocab_size(_TASK_PIECES), f"{blank.title}_none"
    return PlannedModel(blank.source, architecture, title, labels, Lineage((), "none"))


def finetune(
    draft: Draft,
    model: PlannedModel,
    task: Task,
    changes: Changes,
    options: Mapping[str, Any],
    measure: Measures = (),
) -> list[PlannedModel]:
    """`model` after fine-tuning: with its own seed if it has one, or else with each."""
    if model.blank is None:
        trained = "a vocabulary of the task's own training sentences"
        which = "the vocabulary that their fine-tuning was given" if "vocab" in options else trained
        draft.note(f"Models without pre-training have {which}.")
    own, models = model.labels.get("seed"), []
    tuned_on = " then ".join(filter(None, [model.labels.get("tuned_on"), task.name]))
    settings, tree = draft.read("finetune", changes, {}, model)
    shared = _examples(draft, task, tree[TrainingSet]) | _measures(draft, settings, measure, task)
    for seed in draft.config.seeds if own is None else [own]:
        title = f"{slug(task.name)}_{model.title}" + (f"_s{seed}" if own is None else "")
        arguments = {**shared, **options, "seed": seed}
        labels = {**model.labels, "seed": seed, "tuned_on": tuned_on}
        cell = {**model.labels, "task": task.name, "seed": seed}
        stage = draft.train("finetune", f"finetune/{title}", model, arguments, cell, changes)
        models.append(model.made_by(stage, title=title, labels=labels, task=task))
    return models


def _examples(draft: Draft, task: Task, controls: TrainingSet) -> dict[str, Any]:
    """The arguments that give `finetune` its tasks. Controls need more than a few examples."""
    if controls == TrainingSet():
        return draft.splits(task)
    if draft.is_smoke:
        draft.note(
            "Controls on a training set draw on the task's whole splits, even at this scale."
        )
    others = open_tasks(task, None, controls)[0][1:]
    named = [draft.splits(other, are_whole=True)["task"] for other in others]
    return draft.splits(task, are_whole=True) | known({"with_tasks": named or None})


def _measures(
    draft: Draft, settings: Mapping[str, Any], asked: Measures, own: Task | None
) -> dict[str, Any]:
    """A run's argument `measure`: those in its `settings`, then those that the plan has `asked`."""
    found = []
    for measures in (settings.get("measure", ()), asked):
        for request in measuring.requests(measures).values():
            limit, kind = capped_items(draft, request.limit), find_suite(request)[1]
            arguments = {"suite": request.suite, "subtasks": request.subtasks, "limit": limit}
            given = request.data.stage if isinstance(request.data, PlannedCorpus) else request.data
            for task in _tasks(draft, request, kind, own):
                data = _data(draft, request, kind, given, "data", task)
                found.append(known(arguments | dict(request.options)) | data)
    return {"measure": found} if found else {}


def capped_items(draft: Draft, limit: int | None) -> int | None:
    if not draft.is_smoke:
        return limit
    return draft.capped(sys.maxsize if limit is None else limit, _SMOKE_ITEMS, "subtask, in items,")


def evaluate(
    draft: Draft,
    model: PlannedModel,
    suite: str,
    data: Data,
    limit: int | None,
    changes: Changes = None,
    *,
    subtasks: Sequence[str] | None = None,
    vocab: files.PathLike | None = None,
    data_setting: str = "data",
    **options: Any,
) -> None:
    if "gin" in options:
        raise InputError("Give settings as changes={'Section.name': value}, and not as gin.")
    if not (model.has_words or vocab):
        raise InputError(f"{model.title} has no vocabulary to read {suite} with. Train it on text.")
    subtasks = [subtasks] if isinstance(subtasks, str) else subtasks
    request = Request(suite, None, subtasks, limit, options)
    name, kind = find_suite(request)
    arguments, tree = {"model": model.source, "suite": suite, "limit": limit, **options}, None
    if "gin" in kind.options:
        arguments, tree = draft.read(suite, changes, arguments | {"subtasks": subtasks}, model)
    elif changes:
        raise InputError(f"{name} has no settings to change. Drop changes.")
    elif subtasks:
        arguments["subtasks"] = request.subtasks
    arguments |= known({"vocab": vocab and draft.inputs.pretrained(str(vocab), "vocabulary")})
    is_users = not kind.__module__.startswith("structgen.")
    for task in _tasks(draft, request, kind, model.task):
        cell = known({"suite": name, "task": task and task.name})
        stage = Stage(
            "evaluate",
            f"evaluate/{'_'.join(map(slug, cell.values()))}_{model.title}",
            evaluation.evaluate,
            arguments | _data(draft, request, kind, data, data_setting, task),
            {**model.labels, **cell},
            tree,
            model.architecture,
            model.lineage,
            is_rechecked=is_users,
            evaluators={suite: kind} if suite in SUITES else {},
            group=suite if tree else None,
        )
        draft.add(stage)


def _tasks(
    draft: Draft, request: Request, kind: type[Evaluator], own: Task | None
) -> Sequence[Task | None]:
    """What a measure is taken on: the task that it names, else the model's own, else each."""
    if "task" not in kind.options:
        return [None]
    if "task" in request.options:
        return [draft.task(os.fspath(request.options["task"]))]
    if not (own or "tasks" in draft.config):
        raise InputError(f"{request.suite} is taken on a task, and this experiment has none.")
    return [own] if own else list(map(draft.task, draft.config.tasks))


def _data(
    draft: Draft,
    request: Request,
    kind: type[Evaluator],
    data: Data,
    setting: str,
    task: Task | None,
) -> dict[str, Any]:
    """The arguments that give an evaluation its data, and any task that it is taken on."""
    if task and not data:
        return draft.splits(task)
    if task:
        on_task = dataclasses.replace(request, options={"task": task.path or task.name})
        named = draft.splits(task, are_whole=True)["task"]
        return {"task": named} | _data(draft, on_task, kind, data, setting, None)
    suite = request.suite
    if suite not in SUITES and suite not in BUILT_IN:  # A task's folder or file is its data.
        located = dataclasses.replace(request, data=None if data is None else str(data))
        return draft.inputs.task_as_suite(located)
    if isinstance(data, Stage | Given):
        return {"data": data}
    if data or (suite in stand_ins.SUITES and not draft.is_smoke):
        return {"data": draft.inputs.suite(dataclasses.replace(request, data=data), kind, setting)}
    if suite in stand_ins.SUITES:
        draft.note("Generated items stand in for BLiMP, its supplement, EWoK and GLUE.")
        generated = Stage("stand-in", "stand-ins/suites", stand_ins.write_suites, {})
        return {"data": draft.add(generated)}
    if suite in BUILT_IN:
        return {k: v for k, v in draft.splits(draft.task(suite)).items() if k != "task"}
    return draft.inputs.default_data(request, kind)


def known(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
