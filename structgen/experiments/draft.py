"""A plan in the making: stages are checked as they are added, and equal ones are kept once."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from structgen.errors import InputError
from structgen.experiments import settings, stand_ins, texts
from structgen.experiments.inputs import Inputs
from structgen.experiments.plan import Given, Stage, with_needs
from structgen.settings import architectures, bindings
from structgen.settings.schema import FAMILIES, Architecture
from structgen.stages.description import PUBLISHED_VOCAB_SIZE
from structgen.stages.finetuning import finetune
from structgen.stages.pretraining import pretrain
from structgen.stages.vocabulary import train_vocabulary
from structgen.structures.layout import ID_COUNT
from structgen.tokens.vocabularies import MAX_SIZE
from structgen.tokens.vocabulary import SENTINELS
from structgen.transformations.examples import check_task

MAX_STAGES = 20_000
SMOKE_WORDS = 20_000
SMOKE_VOCAB_SIZE = 400


@dataclasses.dataclass(frozen=True)
class Model:
    """What a run starts from."""

    source: str | Stage | Given  # An architecture's name, an earlier stage, or a user's checkpoint.
    architecture: Architecture  # For estimates: a vocabulary may come out smaller than asked for.
    title: str  # How the names of its runs begin.
    labels: Mapping[str, Any]


class Draft:
    def __init__(self, config: ConfigDict, inputs: Inputs) -> None:
        self.config, self.inputs = config, inputs
        self.is_smoke = config.scale == "smoke"
        self.stages: dict[str, Stage] = {}
        self.notes: list[str] = []

    def add(self, stage: Stage) -> Stage:
        """`stage`, or the equal one that was added before."""
        # Names that differ in case alone are one folder on some file systems.
        kept = self.stages.setdefault(stage.name.lower(), stage)
        if (kept.identity, kept.labels) != (stage.identity, stage.labels):
            raise InputError(f"Two different stages are both {stage.name}. Give each its `labels`.")
        if len(self.stages) > MAX_STAGES:
            raise InputError(f"An experiment has at most {MAX_STAGES:,} stages. Split the grid.")
        return kept

    def finish(self) -> list[Stage]:
        """The runs, and the data that they need. Refuses whatever was given and has no effect."""
        runs = [stage for stage in self.stages.values() if stage.is_run]
        if not runs:
            raise InputError("The experiment plans no run. Check its settings.")
        self.inputs.refuse_unused()
        for family in set(FAMILIES.values()) - {type(run.architecture) for run in runs}:
            if family.__name__ in self.config:
                raise InputError(f"The experiment has no {family.__name__}. Drop its settings.")
        needed = set(with_needs(runs))
        return [stage for stage in self.stages.values() if stage in needed]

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

    def untrained(self, name: str) -> Model:
        parsed, built = architectures.parse_architecture(name), name.lower()
        if self.is_smoke and not parsed.size.endswith("smoke"):
            built = f"{parsed.family}-smoke-nl1"
            self.note(f"Models that are labelled with a larger architecture are really {built}.")
        gin = settings.architecture_bindings(self.config, parsed.family)
        dimensions = settings.read(None, {"gin": gin}, built)[FAMILIES[parsed.family]]
        architecture = bindings.with_vocab_size(dimensions, PUBLISHED_VOCAB_SIZE[parsed.family])
        return Model(built, architecture, name.lower(), {"architecture": name.lower()})

    def vocabulary(self, name: str, corpora: Sequence[Stage | Given], size: int) -> Stage:
        if not 0 < size <= MAX_SIZE:
            raise InputError(f"A vocabulary size must be from 1 to {MAX_SIZE:,}, not {size:,}.")
        arguments = {"corpus": corpora, "size": self.capped(size, SMOKE_VOCAB_SIZE, "vocabulary")}
        return self.add(Stage("vocab", name, train_vocabulary, arguments))

    def shuffled(self, name: str, corpus: Stage | Given, labels: Mapping[str, Any]) -> Stage:
        return self.add(Stage("corpus", name, texts.write_shuffled, {"corpus": corpus}, labels))

    def splits(self, task: str) -> Stage | Given | None:
        """The task's examples; None for generated ones."""
        check_task(task)
        given = self.inputs.splits(task, self.config.data) if self.config.data else None
        if not self.is_smoke:
            return given
        arguments = {"task": task, "data": given}
        return self.add(Stage("splits", f"splits/{task}", stand_ins.write_splits, arguments))

    def train(
        self,
        recipe: str,
        name: str,
        model: Model,
        arguments: Mapping[str, Any],
        labels: Mapping[str, Any],
        changes: Mapping[str, Any] | None = None,
    ) -> Stage:
        """A run with the settings of `recipe`, which `changes` overrule."""
        options = settings.stage_options(self.config, recipe, changes or {}) | dict(arguments)
        named = model.source if isinstance(model.source, str) else None
        if named:
            options["gin"] += settings.architecture_bindings(self.config, model.architecture.family)
        try:
            resolved = settings.read(recipe, options, named)
        except InputError as error:
            raise InputError(f"{recipe}: {error}") from None
        _check_options(recipe, options)
        kept_steps = self._kept_steps(recipe, options)
        kind, function = ("finetune", finetune) if recipe == "finetune" else ("pretrain", pretrain)
        architecture = _with_vocabulary(model.architecture, options)
        options["model"] = model.source
        return self.add(
            Stage(kind, name, function, options, labels, resolved, architecture, kept_steps)
        )

    def _kept_steps(self, recipe: str, options: dict[str, Any]) -> tuple[int, ...] | None:
        """For the choices that `keep_checkpoints` cannot express, which it is then set to allow."""
        if options["keep_checkpoints"] == 0:
            options["keep_checkpoints"] = 1
            return ()
        scored = self.config.evaluation.step if recipe == "language" else 0
        if scored and options["keep_checkpoints"]:
            steps, every = options["steps"], options["checkpoint_every"]
            last = [*range(every, steps, every), steps][-options["keep_checkpoints"] :]
            options["keep_checkpoints"] = None
            return (scored, *last)
        return None


def slug(text: object) -> str:
    """Text as part of a file's name."""
    return re.sub(r"[^\w.+]+", "-", str(text))[:60]


def _check_options(recipe: str, options: Mapping[str, Any]) -> None:
    if options.get("eval_limit") == 0:
        raise InputError("There would be nothing to score. Raise finetune.eval_limit.")
    if options.get("mean_from_step", 0) > options["steps"]:
        raise InputError("finetune.mean_from_step is past finetune.steps. Lower it.")
    if options["keep_checkpoints"] == 0 and recipe != "finetune":
        raise InputError(
            f"Later stages start from the checkpoint. Raise {recipe}.keep_checkpoints."
        )


def _with_vocabulary(architecture: Architecture, options: Mapping[str, Any]) -> Architecture:
    """`architecture` with the embedding table that a run with `options` will have, at most."""
    vocab, corpus = options.get("vocab"), options.get("corpus")
    if isinstance(vocab, Given):
        return bindings.with_vocab_size(architecture, PUBLISHED_VOCAB_SIZE[architecture.family])
    size = vocab.arguments["size"] if vocab else options.get("vocab_size")
    if isinstance(corpus, Stage) and corpus.kind == "structures":
        size = ID_COUNT
    if size is None:
        return architecture
    sentinels = SENTINELS if architecture.family == "t5" else 0
    return bindings.with_vocab_size(architecture, size + sentinels)
