"""A small T5 on a transformation, with and without the evidence for its rule: minutes on a CPU."""

import dataclasses
import itertools
from typing import NamedTuple

from structgen.conditions import Condition
from structgen.errors import InputError
from structgen.experiments.plan import CorpusRequest, Given, Input, Stage
from structgen.experiments.planning import conditions, paths, scoring, steps, texts, vocabularies
from structgen.experiments.planning.axes import Labels
from structgen.experiments.planning.draft import Draft
from structgen.experiments.planning.experiment import Experiment
from structgen.experiments.planning.models import PlannedModel, name_part, slug, untrained
from structgen.experiments.planning.recipes import read_recipe
from structgen.experiments.planning.study import Study
from structgen.experiments.planning.values import LAST
from structgen.experiments.stand_ins import SyntheticCorpus
from structgen.settings.schema import Packing
from structgen.specs import TextData

_IN_THE_SYNTHETIC_CORPUS = ("question", "passivization")
_OF_PRETRAINING = ("pretrain.", "pretraining_seeds", "controls", "vocab", "corpus.")
_SHARE = "finetune.TrainingSet.disambiguating"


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
    return Experiment("quickstart", _plan, defaults, smoke, is_full_size=False)


def _plan(draft: Draft) -> None:
    _settle_question(draft)
    config = draft.config
    model = untrained(draft, config.model)
    scratch = dataclasses.replace(
        model.from_scratch(), title="scratch" + name_part(model.dimensions)
    )
    starts = _with_pretraining(draft, model, scratch) if config.pretrained else [scratch]
    shares = [None] if _SHARE in draft.cell.changes else config.disambiguating
    for task, condition, share in itertools.product(map(draft.task, config.tasks), starts, shares):
        changes: dict[str, object] = {} if share is None else {"disambiguating": share}
        if not (condition.vocab or "finetune.Examples.whole_words" in draft.values):
            changes["whole_words"] = True
        recipe = read_recipe(draft, "finetune", condition, changes)
        start = condition.in_cell(recipe.labels)
        data = steps.task_data(draft, recipe, task, are_whole=False)
        measures = scoring.measures_in(recipe)
        spec = steps.run_spec(
            recipe, start, data, measures, vocab=start.vocab, transfer=recipe.transfer
        )
        title = f"{slug(task.name)}-{start.title}" + (f"-{share:g}" if share else "")
        evidence = {"disambiguating": share} if any(shares) else {}
        for seed, ending in _seeds(draft, "seeds", "s").items():
            cell = {**start.labels, "task": task.name, **evidence, "seed": seed}
            steps.add_run(draft, recipe, start, spec, seed, title + ending, cell)


def _settle_question(draft: Draft) -> None:
    """Whoever asks about pre-training, or resumes a folder that did, has that compared."""
    earlier = draft.inputs.earlier.record
    # A record that lacks the setting is of a plan that always pre-trained.
    has_pretrained = earlier is not None and earlier.settings.get("pretrained", True)
    is_asked = draft.inputs.corpora or any(_asks_for_pretraining(p, draft) for p in draft.named)
    draft.settle("pretrained", bool(has_pretrained or is_asked))
    if draft.config.pretrained:
        draft.settle("disambiguating", (0.0,))
        draft.settle("finetune.mean_from_step", 0)


def _asks_for_pretraining(path: str, draft: Draft) -> bool:
    """A gin setting for all stages, such as `Training.dropout`, does not."""
    name = path.removeprefix("pretrain.")
    is_for_all = name[0].isupper() and f"finetune.{name}" in draft.named
    return path.startswith(_OF_PRETRAINING) and not is_for_all


def _with_pretraining(
    draft: Draft, model: PlannedModel, scratch: PlannedModel
) -> list[PlannedModel]:
    """All conditions use one vocabulary, so that they differ in pre-training alone."""
    name, whole = _corpus(draft)
    size = vocabularies.size_as_set(draft, draft.config.vocab_size)
    sized = {"vocab_size": size} if vocabularies.is_size_varied(draft) else {}
    samples = _samples(draft, model, name, whole)
    if unedited := samples[0].request:  # All of it but the held-out lines.
        whole = texts.corpus(draft, vocabularies.unvaried(draft, unedited, "all")).stage
    vocab = vocabularies.trained(draft, f"vocabulary{name_part(sized)}", [whole], size)
    recipe, models = read_recipe(draft, "pretrain", model, None), []
    for sample in samples:
        control, varied = sample.control, {**model.dimensions, **sized, **sample.labels}
        variant, condition = (f"-{control}", f"{name} {control}") if control else ("", name)
        start = model.on([name], control, sample.condition)
        data = TextData[Input](recipe.settings[Packing], sample.text, held_out=sample.held_out)
        spec = steps.run_spec(recipe, start, data, scoring.measures_in(recipe), vocab=vocab)
        varied |= recipe.labels
        for seed, suffix in _seeds(draft, "pretraining_seeds", "p").items():
            labels = {**model.labels, **varied, "pretraining": condition, "pretraining_seed": seed}
            ending = variant + name_part(varied) + suffix
            run = steps.add_run(draft, recipe, start, spec, seed, f"pretrain{ending}", labels)
            models.append(
                model.made_by(run, title=f"pretrained{ending}", labels=labels, vocab=vocab)
            )
    if "none" not in draft.config.controls:
        return models
    return [dataclasses.replace(scratch.in_cell(sized), vocab=vocab), *models]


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
    splits = {
        task.name: draft.inputs.splits(task) if task.data else None
        for task in map(draft.task, known)
    }
    spec = SyntheticCorpus(splits, draft.values.get("finetune.columns") or None)
    return "synthetic", draft.add(Stage("corpus", "synthetic.txt", SyntheticCorpus.write, spec))


class _Sample(NamedTuple):
    text: Stage | Given
    labels: Labels
    held_out: Stage | None = None
    condition: Condition | None = None
    control: str | None = None
    request: CorpusRequest | None = None  # If it is a condition.


def _samples(draft: Draft, model: PlannedModel, name: str, whole: Stage | Given) -> list[_Sample]:
    """What the settings make of a user's corpus, and the shuffled control."""
    sample = _Sample(whole, {})
    if name in draft.inputs.corpora and paths.within(draft.values, paths.CORPUS):
        text = texts.as_set(draft, Study(draft).corpus(name))
        size = {"words": text.words or "all"} if texts.is_varied(draft, name, "words") else {}
        sample = _Sample(text.stage, {**size, **text.labels})
        if (heard := conditions.heard_by(draft, model, [text], None))[0].condition:
            controlled = conditions.with_shuffled(draft, model, heard)
            return [_of_condition(each, sample.labels) for each in controlled]
    if "shuffled" not in draft.config.controls:
        return [sample]
    shuffled = conditions.shuffled(
        draft, f"shuffled{name_part(sample.labels)}.txt", sample.text, {}
    )
    return [sample, sample._replace(text=shuffled, control="shuffled")]


def _of_condition(heard: conditions.Heard, labels: Labels) -> _Sample:
    (text,) = heard.corpora
    labels = {**labels, **heard.labels}
    return _Sample(text.stage, labels, heard.held_out, heard.condition, heard.control, text.request)


def _seeds(draft: Draft, key: str, letter: str) -> dict[int, str]:
    """Each seed, and how the names of its runs end."""
    first = draft.config.seed
    return {s: "" if s == first else f"-{letter}{s}" for s in draft.config[key] or [first]}
