"""A plan in the making: stages are checked as they are added, and equal ones are kept once."""

import dataclasses
import logging
import os
import random
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from structgen import files
from structgen.corpora import open_corpus
from structgen.counts import parse_count
from structgen.errors import InputError
from structgen.eval.marks import FAR_SMALLER, WHOLE_CORPORA
from structgen.experiments import held_out, settings, stand_ins
from structgen.experiments.inputs import Inputs
from structgen.experiments.pins import Pin
from structgen.experiments.plan import Given, Input, Lineage, Shortfall, Stage, with_needs
from structgen.families import FAMILIES, sizes
from structgen.interop import loading
from structgen.models.architecture import Architecture
from structgen.settings import limits
from structgen.settings.bindings import Settings, read_settings
from structgen.settings.schema import Examples, bindable
from structgen.stages.evaluation import SUITES
from structgen.stages.finetuning import finetune
from structgen.stages.pretraining import pretrain
from structgen.stages.vocabulary import train_vocabulary
from structgen.structures.layout import ID_COUNT
from structgen.tasks import BUILT_IN, Task, open_task, with_columns
from structgen.tokens.vocabulary import SENTINELS

logger = logging.getLogger(__name__)

SMOKE_WORDS = 20_000
SMOKE_VOCAB_SIZE = 400


@dataclasses.dataclass(frozen=True)
class PlannedModel:
    """What a run starts from."""

    source: str | Input  # An architecture's name, an earlier stage, or a user's checkpoint.
    architecture: Architecture  # For estimates: a vocabulary may come out smaller than asked for.
    title: str  # How the names of its runs begin.
    labels: Mapping[str, Any]
    lineage: Lineage = dataclasses.field(default_factory=Lineage)
    blank: "PlannedModel | None" = None  # The same network with random weights, unless this is it.
    has_words: bool = False  # Whether it brings a vocabulary for text.
    task: Task | None = None  # That of its last fine-tuning.

    def made_by(self, source: Input, **changes: Any) -> "PlannedModel":
        """This model once `source` has trained it."""
        trained: dict[str, Any] = {"source": source, "blank": self.blank or self, "has_words": True}
        if isinstance(source, Stage) and source.architecture:
            trained |= {"architecture": source.architecture, "lineage": source.lineage}
        return dataclasses.replace(self, **trained | changes)

    def on(self, corpora: Sequence[str], control: str | None = None) -> "PlannedModel":
        """This model, about to be pre-trained on `corpora`."""
        lineage = Lineage((*self.lineage.corpora, *corpora), control or self.lineage.control)
        return dataclasses.replace(self, lineage=lineage)


class Defaults(NamedTuple):
    """An experiment's own settings, and how a user has departed from them."""

    values: settings.Flat
    task_recipe: str | None  # The gin file that fine-tuning starts from, if not each family's own.
    named: Collection[str]  # The settings that the user's file or command names.


class Draft:
    def __init__(
        self, config: ConfigDict, inputs: Inputs, defaults: Defaults, notes: Sequence[str]
    ) -> None:
        self.config, self.inputs, self._defaults = config, inputs, defaults
        self.values, self.named = settings.flatten(config.to_dict()), defaults.named
        self.is_smoke = config.scale == "smoke"
        self.stages: dict[str, Stage] = {}
        self.notes = list(notes)
        self.recipes: set[str] = set()  # Those that some stage uses.
        self.unvaried = settings.varied(self.values)  # Emptied by the stages that vary them.
        self._tasks: dict[str, Task] = {}
        self._sized: set[type] = set()  # The families whose dimensions the settings decide.

    def add(self, stage: Stage) -> Stage:
        """`stage`, or the equal one that was added before."""
        # Names that differ in case alone are one folder on some file systems.
        kept = self.stages.setdefault(stage.name.lower(), stage)
        is_new = kept is stage
        if not is_new and (kept.deciding(id), kept.labels) != (stage.deciding(id), stage.labels):
            raise InputError(f"Two different stages are both {stage.name}. Give each its `labels`.")
        if len(self.stages) > (most := limits.STAGES.most):
            raise InputError(f"An experiment has at most {most:,} stages. Split the grid.")
        for run, step in stage.checkpoints:
            run.used_steps.add(step)
        return kept

    def finish(self) -> list[Stage]:
        """The runs, and the data that they need. Refuses whatever was given and has no effect."""
        runs = [stage for stage in self.stages.values() if stage.is_run]
        if not runs:
            raise InputError("The experiment plans no run. Check its settings.")
        self.inputs.refuse_unused()
        for name in (family.__name__ for family in set(FAMILIES.values()) - self._sized):
            if any(key.startswith(f"{name}.") for key in self.named):
                raise InputError(f"The experiment has no {name} to build. Drop its settings.")
        for name in self.unvaried:
            raise InputError(f"No stage of this experiment varies {name}. Drop vary.{name}.")
        for control in set(self.config.controls) - {run.lineage.control for run in runs}:
            logger.warning(f"No stage of this experiment has the control {control}.")
        held_out.spare_vocabularies(runs, self.inputs.earlier)
        for leak in held_out.leaks(runs, self.inputs):
            logger.warning(leak)
            self.note(leak)
        needed = set(with_needs(runs))
        stages = [stage for stage in self.stages.values() if stage in needed]
        for name, words, expected in filter(None, (stage.shortfall for stage in stages)):
            logger.warning(f"{name} has {words:,} words, far fewer than the paper's {expected:,}.")
        return stages

    def note(self, sentence: str) -> None:
        """Something that readers of the report must know."""
        if sentence not in self.notes:
            self.notes.append(sentence)

    def capped(self, size: int, at_smoke: int, what: str) -> int:
        """`size`, unless it is too much for the smoke scale."""
        if not self.is_smoke or size <= at_smoke:
            return size
        self.note(f"Whatever the labels say, no {what} is larger than {at_smoke:,}.")
        return at_smoke

    def shortfall(self, name: str, words: int, *, is_whole: bool) -> Shortfall | None:
        """Whether a corpus is far smaller than the least that the paper's study takes of it."""
        sizes = files.as_paths(self._defaults.values.get(f"{name}.words", ()))
        if self.is_smoke or not sizes:
            return None
        sizes = ["all"] if is_whole and "all" in sizes else sizes
        expected = min(WHOLE_CORPORA[name] if s == "all" else parse_count(s) for s in sizes)
        if words >= FAR_SMALLER * expected:
            return None
        self.inputs.are_full_size = False
        return Shortfall(name, words, expected)

    def untrained(self, name: str) -> PlannedModel:
        size, is_file = sizes.parse_architecture(name), name.endswith(".gin")
        title, family = slug(PurePath(name).stem) if is_file else name.lower(), size.section
        self._sized.add(family)
        changes, smoke = settings.of_family(self.config, family), f"{sizes.prefix(family)}smoke"
        # The stage's settings hold the file's dimensions, so its path need not count.
        built: str | Given = title
        if is_file:
            pin = Pin.of(name) if os.path.isfile(name) else None  # Or gin finds it in a package.
            built = Given(name, "size file", pin=pin)
        if self.is_smoke and smoke in sizes.sizes() and not title.startswith(smoke):
            read_settings(None, size=size)  # Only to check it.
            size = sizes.parse_architecture(built := f"{smoke}-nl1")
            self.note(f"Models that are labelled with a larger architecture are really {built}.")
        dimensions = read_settings(None, size=size, changes=changes)[family]
        architecture = dimensions.with_vocab_size(family.published_vocab_size)
        return PlannedModel(built, architecture, title, {"architecture": title})

    def imported(self, name: str) -> PlannedModel:
        """A model that was trained outside the experiment."""
        architecture, path = loading.stored_architecture(name), PurePath(name)
        # A checkpoint is called after its run.
        title = slug("-".join(path.parts[-3::2]) if path.name.isdecimal() else path.name)
        record = architecture.record()
        file = f"sizes/{sizes.prefix(type(architecture))}{files.digest(record)[:8]}.gin"
        size = self.add(Stage("size", file, _write_size, {"record": record}))
        blank = PlannedModel(size, architecture, title, {"architecture": title})
        labels = {**blank.labels, "pretraining": "imported"}
        given = self.inputs.pretrained(name, "model")
        return blank.made_by(given, labels=labels, lineage=Lineage((title,)))

    def vocabulary(
        self, name: str, corpora: Sequence[Stage | Given], size: int, **kind: str
    ) -> Stage:
        limits.PIECES.check("A vocabulary size", size)
        arguments = {"corpus": corpora, "size": self.capped(size, SMOKE_VOCAB_SIZE, "vocabulary")}
        return self.add(Stage("vocab", name, train_vocabulary, arguments | kind))

    def shuffled(self, name: str, corpus: Stage | Given, labels: Mapping[str, Any]) -> Stage:
        return self.add(Stage("corpus", name, _write_shuffled, {"corpus": corpus}, labels))

    def splits(self, task: Task, *, are_whole: bool = False) -> dict[str, Any]:
        """The arguments that give `finetune` the task and its examples: at smoke scale, a few."""
        given = self.inputs.splits(task) if task.path or task.data else None
        arguments = {"task": task.name, "data": given} if task.is_built_in else {"task": given}
        columns = {"columns": str(task.columns)} if task.columns.columns else {}
        if not self.is_smoke or are_whole:
            return arguments | columns
        self.note(f"No split has more than {stand_ins.EXAMPLES} examples.")
        name = f"splits/{task.name}"
        few = self.add(Stage("splits", name, stand_ins.write_splits, arguments | columns))
        return arguments | {"data" if task.generates else "task": few}

    def task(self, name: str) -> Task:
        if name not in self._tasks:  # A grammar file is checked whenever it is opened.
            data = self.config.get("data") or None
            task = open_task(name, data if name in BUILT_IN else None)
            columns = settings.columns(self.values) if task.data else None
            self._tasks[name] = with_columns(task, columns)
        return self._tasks[name]

    def train(
        self,
        recipe: str,
        name: str,
        model: PlannedModel,
        arguments: Mapping[str, Any],
        labels: Mapping[str, Any],
        changes: Mapping[str, Any] | None = None,
    ) -> Stage:
        """A run with the settings of `recipe`, which `changes` overrule."""
        options, tree = self.read(recipe, changes, arguments, model)
        if Examples in tree and tree[Examples].loss == "all" and not model.architecture.is_decoder:
            raise InputError(
                f"{model.title} has an encoder, and writes only targets. Give it loss=target."
            )
        if model.blank is None:
            family = type(model.architecture)
            if not isinstance(model.source, Stage):
                options["gin"] += settings.as_bindings(settings.of_family(self.config, family))
            sections = {family: model.architecture.with_vocab_size(1), **tree.sections}
            tree = dataclasses.replace(tree, sections=sections)
        if self.is_smoke and options.get("switch_step", 0) >= options["steps"]:
            options["switch_step"] = options["steps"] // 2
            self.note("A curriculum whose switch_step a short run does not reach switches halfway.")
        _check_options(recipe, options)
        kind, function = ("finetune", finetune) if recipe == "finetune" else ("pretrain", pretrain)
        architecture = _with_vocabulary(model.architecture, options)
        options["model"] = model.source
        suites = (measure["suite"] for measure in options.get("measure", ()))
        is_named = f"{recipe}.keep_checkpoints" in self.named or "keep_checkpoints" in (
            changes or ()
        )
        stage = Stage(
            kind,
            name,
            function,
            options,
            labels,
            tree,
            architecture,
            model.lineage,
            evaluators={suite: SUITES[suite] for suite in suites if suite in SUITES},
            group=recipe,
            must_keep_checkpoints=is_named and options["keep_checkpoints"] != 0,
        )
        return self.add(stage)

    def read(
        self,
        recipe: str,
        changes: Mapping[str, Any] | None,
        arguments: Mapping[str, Any],
        model: PlannedModel,
    ) -> tuple[dict[str, Any], Settings]:
        """The arguments and the settings of a stage of `model` in the group `recipe`."""
        self.recipes.add(recipe)
        values, file = self.values, recipe
        if recipe == "finetune":
            file = self._defaults.task_recipe or model.architecture.task_recipe
        if file != recipe and not (self._defaults.task_recipe or self.is_smoke):
            own = settings.recipe_defaults(recipe, file).items()
            values = values | {key: value for key, value in own if key not in self.named}
            self.note(
                f"Models of the family {model.architecture.family} are trained on a task with the"
                f" settings of {file}.gin, except those that the experiment sets itself."
            )
        if recipe == "finetune" and file != model.architecture.task_recipe:
            arguments = {**arguments, "gin_files": [f"t5x_configs/runs/{file}.gin"]}
        return settings.read_stage(values, recipe, changes or {}, arguments, file)


def _write_size(*, out: files.PathLike, record: Mapping[str, Any]) -> None:
    section = FAMILIES[record["family"]]
    values = {f"{section.__name__}.{name}": record[name] for name in bindable(section)}
    files.write_text(out, "\n".join([*settings.as_bindings(values), ""]))


def slug(text: object) -> str:
    """Text as part of a file's name."""
    return re.sub(r"[^\w.+]+", "-", str(text))[:60]


def _check_options(recipe: str, options: Mapping[str, Any]) -> None:
    if options.get("eval_limit") == 0:
        raise InputError("There would be nothing to score. Raise finetune.eval_limit.")
    steps = options["steps"]
    if options.get("mean_from_step", 0) > steps:
        raise InputError("finetune.mean_from_step is past finetune.steps. Lower it.")
    if "switch_step" in options and not 0 < options["switch_step"] < steps:
        raise InputError(f"switch_step must leave each phase some of the {steps:,} steps.")
    if options.get("keep_checkpoints") == 0 and recipe != "finetune":
        raise InputError(
            f"Later stages start from the checkpoint. Raise {recipe}.keep_checkpoints."
        )


def _with_vocabulary(architecture: Architecture, options: Mapping[str, Any]) -> Architecture:
    """`architecture` with the embedding table that a run with `options` will have, at most."""
    vocab, corpus = options.get("vocab"), options.get("corpus")
    if isinstance(vocab, Given):
        return architecture.with_vocab_size(architecture.published_vocab_size)
    size = vocab.arguments["size"] if vocab else options.get("vocab_size")
    if isinstance(corpus, Stage) and corpus.kind == "structures":
        size = ID_COUNT
    if size is None:
        return architecture
    sentinels = 0 if architecture.is_decoder else SENTINELS
    return architecture.with_vocab_size(size + sentinels)


def _write_shuffled(*, out: files.PathLike, corpus: str) -> None:
    """The same lines, each with its words in a random order."""
    rng = random.Random("shuffled words")
    with files.writing(out) as stream:
        for line in open_corpus([corpus]).lines():
            # Python keeps the stream of `random` across versions, but not that of `shuffle`.
            words = sorted(line.split(), key=lambda _: rng.random())
            stream.write(f"{' '.join(words)}\n".encode())
