"""The runs that pre-training and fine-tuning add to a plan, over all seeds and controls."""

import dataclasses
from collections.abc import Sequence
from pathlib import PurePath
from typing import Unpack, get_args

from structgen import files
from structgen.contrasts import Label
from structgen.errors import InputError
from structgen.experiments.plan import Given, Input, PlannedCorpus, Stage
from structgen.experiments.planning import conditions, counting, paths, scoring, texts, vocabularies
from structgen.experiments.planning.axes import Labels
from structgen.experiments.planning.draft import Draft
from structgen.experiments.planning.models import PlannedModel, slug
from structgen.experiments.planning.recipes import Changes, Recipe, in_group, read_recipe
from structgen.families.ngram import NGram
from structgen.interop.foreign import ForeignArchitecture
from structgen.settings import schema
from structgen.settings.schema import Decoding, Examples, Packing, Training, TrainingSet
from structgen.specs import StartSpec, SuiteSpec, TaskData, TextData, TrainSpec, Transfer
from structgen.stages.evaluation import SUITES
from structgen.stages.finetuning import run_finetuning
from structgen.stages.measuring import Measures
from structgen.stages.pretraining import run_pretraining
from structgen.structures.layout import ID_COUNT
from structgen.tasks import Task
from structgen.tasks.controls import open_tasks
from structgen.tokens.vocabularies import DEFAULT_SIZE

Run = TrainSpec[Input, TextData[Input] | TaskData[Input]]


def run_spec(
    recipe: Recipe,
    model: PlannedModel,
    data: TextData[Input] | TaskData[Input],
    measures: Sequence[SuiteSpec[Input]],
    **vocabulary: Unpack[vocabularies.Choice],
) -> Run:
    if isinstance(model.architecture, ForeignArchitecture):
        raise InputError(
            f"{model.title} runs through transformers, so it can be scored, but not trained. Only"
            " evaluate it."
        )
    architecture = None if model.blank else model.architecture.with_vocab_size(1)
    start = StartSpec[Input](model.source, architecture=architecture, **vocabulary)
    spec: Run = TrainSpec.of(start, data, recipe.settings)
    if isinstance(data, TaskData) and not model.architecture.can_write:
        raise InputError(
            f"{model.title} is a {model.architecture.title}, which writes no output, so it cannot"
            " learn a task. Fine-tune the other models, and evaluate this one on preference."
        )
    learns_input = isinstance(spec.objective, Examples) and spec.objective.loss == "all"
    if learns_input and model.architecture.is_encoder_decoder:
        raise InputError(
            f"{model.title} has an encoder, and writes only targets. Give it loss=target."
        )
    return dataclasses.replace(
        spec, measures=tuple(measures), keep_checkpoints=recipe.keep_checkpoints
    )


def add_run(
    draft: Draft, recipe: Recipe, model: PlannedModel, spec: Run, seed: int, name: str, cell: Labels
) -> Stage:
    try:
        training = schema.build(Training, vars(spec.training) | {"seed": seed})
    except InputError as error:
        raise in_group(error, recipe.group) from None
    architecture = vocabularies.with_table(model.architecture, spec.start)
    data, suites = spec.data, [measure.suite for measure in spec.measures]
    is_text = isinstance(data, TextData)
    if isinstance(data, TextData) and getattr(data.corpus, "kind", None) == "structures":
        architecture = vocabularies.with_tokens(model.architecture, ID_COUNT)
    stage = Stage(
        "pretrain" if is_text else "finetune",
        name,
        run_pretraining if is_text else run_finetuning,
        dataclasses.replace(spec, training=training),
        cell,
        architecture=architecture,
        lineage=model.lineage,
        evaluators={suite: kind for suite, kind in SUITES.items() if suite in suites},
        group=recipe.group,
        must_keep_checkpoints=recipe.is_keeping_asked and recipe.keep_checkpoints != 0,
    )
    return draft.add(stage)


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
    transfer: Transfer | None = None,
    measure: Measures = (),
) -> list[PlannedModel]:
    """The corpora are concatenated, mixed at `rates`, or the last follows after `switch_step`."""
    _check_corpora(corpora, held_out)
    corpora = [texts.as_set(draft, corpus) for corpus in corpora]
    on_structure = corpora[0].request is None
    schedule = "rates" if switch_step is None else "switch_step"
    takes = [schedule] if len(corpora) > 1 else []
    if is_counted := isinstance(model.architecture, NGram):
        options = {"rates": rates, "switch_step": switch_step, "measure": measure}
        recipe = counting.recipe(model, changes, options, on_structure=on_structure)
    else:
        recipe = read_recipe(draft, model.architecture.recipe(on_structure), model, changes, takes)
    switch_step = switch_step if recipe.switch_step is None else recipe.switch_step
    rates, transfer = recipe.rates or rates, _transfer(draft, recipe, model, transfer)
    _check_schedule(len(corpora), rates, switch_step)
    if transfer and not (model.blank and transfer in get_args(Transfer)):
        raise InputError("transfer is sampled or fresh, for a trained model.")

    labels, ending = _corpus_labels(draft, model, corpora), ""
    heard = conditions.heard_by(draft, model, corpora, held_out)
    model = model.in_cell(recipe.labels)
    vocabulary: Stage | Given | None
    if vocab is None and not on_structure and (transfer or not model.has_words):
        model, vocabulary, size = _new_vocabulary(draft, model, heard[0].corpora, vocab_size)
        labels["vocab_size"], ending = size, f"_v{size}"
    else:
        vocabulary = _given_vocabulary(draft, model, vocab, vocab_size)
    if recipe.group == "structure":
        labels["phase"] = recipe.group

    joint, models = " then " if switch_step else " mixed with " if rates else "+", []
    for text in conditions.with_shuffled(draft, model, heard):
        stages, control = text.stages, text.control
        measures = scoring.measures(draft, recipe, measure, model.task, text.held_out)
        data: TextData[Input] = TextData(
            recipe.settings[Packing],
            stages[0] if on_structure and len(stages) == 1 else stages,
            rates=rates,
            held_out=text.held_out,
        )
        if switch_step is not None:
            step = _reached(draft, switch_step, recipe.settings[Training].steps)
            data = dataclasses.replace(
                data, corpus=stages[:-1], then_corpus=stages[-1:], switch_step=step
            )
        suffix = f" {control}" if control else ""
        title = slug(joint).join(corpus.title for corpus in text.corpora) + slug(suffix) + ending
        name = joint.join(corpus.name for corpus in corpora) + suffix
        if earlier := model.labels.get("pretraining"):
            name = f"{earlier} then {name}"
        start = model.on([corpus.name for corpus in corpora], control, text.condition)
        start = dataclasses.replace(start, held_out=text.held_out)
        cell = {"pretraining": name, **text.labels, **labels}
        if is_counted:
            models.append(counting.counted(draft, start, data, vocabulary, title, cell))
        else:
            spec = run_spec(recipe, start, data, measures, vocab=vocabulary, transfer=transfer)
            models += continued(draft, recipe, start, spec, title, cell)
    vocabulary = None if on_structure else vocabulary or model.vocab
    return [dataclasses.replace(m, has_words=not on_structure, vocab=vocabulary) for m in models]


def _check_corpora(corpora: Sequence[PlannedCorpus], held_out: PlannedCorpus | None) -> None:
    if not corpora or not all(isinstance(corpus, PlannedCorpus) for corpus in corpora):
        raise InputError("pretrain takes an architecture, then what `corpus` returns.")
    if len({corpus.stage.kind for corpus in corpora}) > 1:
        raise InputError("Structures and text need a pretrain each.")
    if not isinstance(held_out, PlannedCorpus | None):
        raise InputError("held_out takes what `corpus` returns.")


def _check_schedule(corpora: int, rates: Sequence[float] | None, switch_step: int | None) -> None:
    if rates and len(rates) != corpora:
        raise InputError("rates needs one number for each corpus.")
    if switch_step is not None and (rates or corpora < 2):
        raise InputError("switch_step needs two corpora, and no rates.")


def _new_vocabulary(
    draft: Draft, model: PlannedModel, corpora: Sequence[PlannedCorpus], planned_size: int
) -> tuple[PlannedModel, Stage, int]:
    """`model` with the label of any varied kind, the vocabulary, and the size asked of it."""
    if f"{paths.VOCABULARY}.size" in draft.values:
        draft.overrule(f"{paths.VOCABULARY}.size", planned_size)
    size = vocabularies.size_as_set(draft, planned_size)
    model = model.in_cell(vocabularies.kind_as_set(draft).labels)
    return model, vocabularies.for_pretraining(draft, model, corpora, size), size


def _given_vocabulary(
    draft: Draft, model: PlannedModel, vocab: files.PathLike | None, size: int
) -> Given | None:
    if size == DEFAULT_SIZE:
        return None if vocab is None else draft.inputs.pretrained(str(vocab), "vocabulary")
    if vocab:
        raise InputError("vocab has a size already. Drop vocab_size.")
    raise InputError(f"{model.title} gets no new vocabulary here. Drop vocab_size, or transfer.")


def _transfer(
    draft: Draft, recipe: Recipe, model: PlannedModel, planned: Transfer | None
) -> Transfer | None:
    is_set = model.blank and f"{recipe.group}.transfer" in draft.values
    return recipe.transfer if is_set else recipe.transfer or planned


def _corpus_labels(
    draft: Draft, model: PlannedModel, corpora: Sequence[PlannedCorpus]
) -> dict[str, Label]:
    """`words` is the size of this stage's text, unless other sizes tell the cells apart."""
    labels = {name: value for corpus in corpora for name, value in corpus.labels.items()}
    names = [corpus.name for corpus in corpora if corpus.request]
    here, earlier = (texts.size_axes(draft, each) for each in (names, model.lineage.corpora))
    if len({*here.values(), *earlier.values()}) > 1:
        sized = (corpus for corpus in corpora if corpus.name in here)
        return {here[corpus.name].label: corpus.words or "all" for corpus in sized} | labels
    if earlier and not here:
        return labels
    if all(words := [corpus.words or 0 for corpus in corpora]):
        return {"words": sum(words), **labels}
    return {"words": "all", **labels} if here else labels


def _reached(draft: Draft, switch_step: int, steps: int) -> int:
    if draft.is_smoke and switch_step >= steps:
        draft.note("A curriculum whose switch_step a short run does not reach switches halfway.")
        switch_step = steps // 2
    if not 0 < switch_step < steps:
        raise InputError(f"switch_step must leave each phase some of the {steps:,} steps.")
    return switch_step


def continued(
    draft: Draft, recipe: Recipe, model: PlannedModel, spec: Run, title: str, labels: Labels
) -> list[PlannedModel]:
    """`model` after more pre-training: with its own seed if it has one, or else with each."""
    inherited, models = model.labels.get("pretraining_seed"), []
    for seed in draft.config.pretraining_seeds if inherited is None else [int(inherited)]:
        name = f"{model.title}_{title}" + (f"_p{seed}" if inherited is None else "")
        cell = {**model.labels, **labels, "pretraining_seed": seed}
        stage = add_run(draft, recipe, model, spec, seed, f"pretrain/{name}", cell)
        carried = {key: value for key, value in cell.items() if key != "phase"}
        models.append(model.made_by(stage, title=name, labels=carried))
    return models


def control_for(draft: Draft, model: PlannedModel, *, shares_vocabulary: bool) -> PlannedModel:
    """A trained model's network with random weights. Models of one size have the same control."""
    assert model.blank
    blank = model.blank
    if not isinstance(blank.source, Stage):
        kept = {k: v for k, v in model.labels.items() if k in ("architecture", "component")}
        blank = dataclasses.replace(blank, title=str(kept["architecture"]), labels=kept)
        blank = blank.in_cell(model.dimensions)
    control = blank.from_scratch()
    if not (shares_vocabulary and model.vocab and draft.values.get(paths.IS_SHARED)):
        return control
    path = model.vocab.name if isinstance(model.vocab, Stage) else model.vocab.path
    title = f"{control.title}_{slug(PurePath(path).name.removeprefix('shared_'))}"
    labels = {name: model.labels[name] for name in vocabularies.LABELS if name in model.labels}
    labels = {**control.labels, **labels}
    return dataclasses.replace(control, title=title, labels=labels, vocab=model.vocab)


def finetune(
    draft: Draft,
    model: PlannedModel,
    task: Task,
    changes: Changes,
    vocabulary: vocabularies.Choice,
    measure: Measures = (),
) -> list[PlannedModel]:
    """`model` after fine-tuning: with its own seed if it has one, or else with each."""
    if isinstance(model.architecture, NGram):
        raise InputError(
            f"{model.title} is an n-gram model, which has no weights to fine-tune. Leave it out of"
            " finetune, and evaluate it on the suite preference."
        )
    recipe, vocabulary = read_recipe(draft, "finetune", model, changes), vocabulary.copy()
    model = model.in_cell(recipe.labels)
    transfer = vocabulary.pop("transfer", None)
    if model.blank:
        vocabulary["transfer"] = _transfer(draft, recipe, model, transfer)
    elif model.vocab and not recipe.settings[Examples].whole_words:
        vocabulary["vocab"] = model.vocab
    measures = scoring.measures(draft, recipe, measure, task)
    spec = run_spec(recipe, model, _task_data(draft, recipe, task), measures, **vocabulary)
    inherited, models = model.labels.get("seed"), []
    earlier = model.labels.get("tuned_on")
    tuned_on = f"{earlier} then {task.name}" if earlier else task.name
    for seed in draft.config.seeds if inherited is None else [int(inherited)]:
        title = f"{slug(task.name)}_{model.title}" + (f"_s{seed}" if inherited is None else "")
        cell = {**model.labels, "task": task.name, "seed": seed}
        stage = add_run(draft, recipe, model, spec, seed, f"finetune/{title}", cell)
        if model.blank is None:
            draft.from_scratch.append(stage)
        labels = {**model.labels, "seed": seed, "tuned_on": tuned_on}
        models.append(model.made_by(stage, title=title, labels=labels, task=task))
    return models


def task_data(draft: Draft, recipe: Recipe, task: Task, *, are_whole: bool) -> TaskData[Input]:
    splits = draft.splits(task, are_whole=are_whole)
    return TaskData(
        recipe.settings[TrainingSet],
        recipe.settings[Decoding],
        splits.task,
        recipe.mean_from_step,
        data=splits.data,
        columns=splits.columns,
        eval_limit=recipe.eval_limit,
    )


def _task_data(draft: Draft, recipe: Recipe, task: Task) -> TaskData[Input]:
    """Controls need more than a few examples, and their further tasks count by their content."""
    controls = recipe.settings[TrainingSet]
    if controls == TrainingSet():
        return task_data(draft, recipe, task, are_whole=False)
    if draft.is_smoke:
        draft.note(
            "Controls on a training set draw on the task's whole splits, even at this scale."
        )
    named = controls.with_tasks.split(",") if controls.with_tasks else []
    _, *others = open_tasks(task, list(map(draft.inputs.locate, named)), controls)[0]
    with_tasks = tuple(draft.splits(other, are_whole=True).task for other in others)
    return dataclasses.replace(
        task_data(draft, recipe, task, are_whole=True),
        training_set=dataclasses.replace(controls, with_tasks=None),
        with_tasks=with_tasks,
    )
