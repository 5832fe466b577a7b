"""A small T5 on a transformation, with and without the evidence for its rule: minutes on a CPU."""

import dataclasses
import itertools
from collections.abc import Collection

from structgen.errors import InputError
from structgen.experiments import steps
from structgen.experiments.draft import Draft, PlannedModel, slug
from structgen.experiments.plan import Earlier, Given, Stage
from structgen.experiments.settings import LAST, Flat, columns
from structgen.experiments.stand_ins import write_synthetic_corpus
from structgen.experiments.study import Experiment, Study

_IN_THE_SYNTHETIC_CORPUS = ("question", "passivization")
_OF_PRETRAINING = ("pretrain.", "pretraining_seeds", "controls", "vocab_size")


def quickstart() -> Experiment:
    """Far smaller and shorter than the paper's runs, and with higher rates to make up for it."""
    defaults = {
        "model": "t5-smoke",
        "tasks": ("question",),
        "data": "",  # A folder of splits; generated ones if empty.
        "disambiguating": (0.0, 0.05),
        "pretrained": False,
        "vocab_size": 4096,
        "seed": 0,
        "seeds": (),  # These two are `seed` if empty.
        "pretraining_seeds": (),
        "controls": ("none",),
        "dropout": 0.0,
        "pretrain.steps": 600,
        "pretrain.batch_size": 16,
        "pretrain.learning_rate": 0.03,
        "pretrain.checkpoint_every": 10_000,
        "pretrain.keep_checkpoints": None,
        "finetune.steps": 1500,
        "finetune.batch_size": 32,
        "finetune.learning_rate": 3e-3,
        "finetune.checkpoint_every": 500,
        "finetune.eval_limit": 1000,
        "finetune.mean_from_step": LAST,
        "finetune.keep_checkpoints": None,
    }
    smoke = {"model": "t5-smoke-nl1", "vocab_size": 400, "seeds": ()}
    return Experiment("quickstart", _plan, defaults, smoke, is_full_size=False, implied=_implied)


def _implied(corpora: Collection[str], changes: Flat, earlier: Earlier) -> Flat:
    """Whoever asks about pre-training, or resumes a folder that did, has that compared instead."""
    # A record that lacks the setting is of a plan that always pre-trained.
    has_begun = earlier.record and earlier.record["settings"].get("pretrained", True)
    is_asked = corpora or any(key.startswith(_OF_PRETRAINING) for key in changes)
    if str(changes.get("pretrained", bool(has_begun or is_asked))).strip().lower() != "true":
        return {}
    return {"pretrained": True, "disambiguating": (0.0,), "finetune.mean_from_step": 0}


def _plan(draft: Draft) -> None:
    config = draft.config
    model = draft.untrained(config.model)
    starts, words = [dataclasses.replace(steps.from_scratch(model), title="scratch")], {}
    if config.pretrained:
        name, corpus = _corpus(draft)
        # All conditions use one vocabulary, so that they differ in pre-training alone.
        words = {"vocab": draft.vocabulary("vocabulary", [corpus], config.vocab_size)}
        pretrained = _pretrained(draft, model, name, corpus, words["vocab"])
        starts = starts * ("none" in config.controls) + pretrained
    tasks, seeds = map(draft.task, config.tasks), _seeds(draft, "seeds", "s")
    for task, start, share, seed in itertools.product(tasks, starts, config.disambiguating, seeds):
        run = f"{slug(task.name)}-{start.title}{f'-{share:g}' if share else ''}{seeds[seed]}"
        arguments = {**draft.splits(task), "seed": seed, **words}
        changes = {"disambiguating": share} | ({} if words else {"whole_words": True})
        evidence = {"disambiguating": share} if any(config.disambiguating) else {}
        cell = {**start.labels, "task": task.name, **evidence, "seed": seed}
        draft.train("finetune", run, start, arguments, cell, changes)


def _corpus(draft: Draft) -> tuple[str, Stage | Given]:
    config, names = draft.config, list(draft.inputs.corpora)
    if len(names) > 1:
        raise InputError("The quickstart takes one --corpus.")
    if names and names[0] == "none":
        raise InputError("The control is called none. Give the corpus another name.")
    if names and draft.is_smoke:
        return names[0], Study(draft).corpus(names[0]).stage
    if names:
        return names[0], draft.inputs.text(names[0], None, words=1)[0]
    draft.note(
        "The synthetic corpus comes from the tasks' own grammar: it shows the method, and says"
        " nothing of natural language."
    )
    # The same corpus whichever tasks are run, unless a folder may hold the splits of only some.
    known = (name for name in _IN_THE_SYNTHETIC_CORPUS if name in config.tasks or not config.data)
    tasks = map(draft.task, known)
    data = {task.name: task.data and draft.inputs.splits(task) for task in tasks}
    arguments = steps.known({"splits": data, "columns": columns(draft.values)})
    stage = Stage("corpus", "synthetic.txt", write_synthetic_corpus, arguments)
    return "synthetic", draft.add(stage)


def _pretrained(
    draft: Draft, model: PlannedModel, name: str, corpus: Stage | Given, vocabulary: Stage
) -> list[PlannedModel]:
    conditions: dict[str | None, Stage | Given] = {None: corpus}
    if "shuffled" in draft.config.controls:
        conditions["shuffled"] = draft.shuffled("shuffled.txt", corpus, {})
    models = []
    for control, text in conditions.items():
        variant, condition = (f"-{control}", f"{name} {control}") if control else ("", name)
        start = model.on([name], control)
        for seed, suffix in _seeds(draft, "pretraining_seeds", "p").items():
            labels = {**model.labels, "pretraining": condition, "pretraining_seed": seed}
            arguments = {"corpus": text, "vocab": vocabulary, "seed": seed}
            run = draft.train("pretrain", f"pretrain{variant}{suffix}", start, arguments, labels)
            models.append(model.made_by(run, title=f"pretrained{variant}{suffix}", labels=labels))
    return models


def _seeds(draft: Draft, key: str, letter: str) -> dict[int, str]:
    """Each seed, and how the names of its runs end."""
    first = draft.config.seed
    return {s: "" if s == first else f"-{letter}{s}" for s in draft.config[key] or [first]}
