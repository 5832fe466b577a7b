"""What an experiment is written with. `Study` is the public interface of a user's own file."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from structgen.counts import parse_count
from structgen.errors import InputError
from structgen.experiments import stand_ins, texts
from structgen.experiments.draft import SMOKE_WORDS, Draft, Model, slug
from structgen.experiments.plan import Stage
from structgen.settings.bindings import with_vocab_size
from structgen.settings.schema import T5
from structgen.tokens.vocabularies import DEFAULT_SIZE

Labels = Mapping[str, str | int | float]

_TASK_PIECES = 300  # About what the small lexicon of a task allows.
_OWN_LABELS = ("architecture", "pretraining", "words", "vocab_size", "task", "suite", "phase")
_RESERVED_LABELS = (*_OWN_LABELS, "seed", "pretraining_seed", "variant")


@dataclasses.dataclass(frozen=True)
class Text:
    stage: Stage
    name: str
    title: str
    words: int | None  # Unknown for the whole of a missing corpus.


class Study:
    """Plans stages, and runs none. Each call covers all seeds and controls of `settings`."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft

    @property
    def settings(self) -> ConfigDict:
        return self._draft.config

    def corpus(self, name: str, *, words: int | str = "all", format: str | None = None) -> Text:
        """The corpus that `--corpus name=PATH` gives, or a sample of it."""
        draft = self._draft
        asked = None if str(words).lower() == "all" else parse_count(str(words))
        title = f"{slug(name)}-{_abbreviated(asked)}"
        count = asked and draft.capped(asked, SMOKE_WORDS, "corpus, in words,")
        function: Callable[..., None] = texts.write_sample
        arguments: dict[str, Any]
        if draft.is_smoke and draft.inputs.named(name) is None:
            draft.note(f"Generated text stands in for {name}.")
            found: int | None = count or SMOKE_WORDS
            function, arguments = stand_ins.write_text, {"name": name, "words": found}
        else:
            source, found = draft.inputs.text(name, format or None, count)
            if draft.is_smoke and found and found > SMOKE_WORDS:
                count = found = SMOKE_WORDS
            arguments = {"source": source, "format": format or None, "words": count}
        labels = _known({"pretraining": name, "words": asked or found})
        stage = draft.add(Stage("corpus", f"corpus/{title}.txt", function, arguments, labels))
        return Text(stage, name, title, asked or found)

    def pretrain(
        self,
        architecture: str,
        *corpora: Text,
        vocab_size: int = DEFAULT_SIZE,
        changes: Mapping[str, Any] | None = None,
        labels: Labels | None = None,
    ) -> list[Model]:
        """A T5 for each pre-training seed, on `corpora` concatenated; and the shuffled controls."""
        model = labelled(self._draft.untrained(architecture), labels)
        return pretrain_on_text(self._draft, model, corpora, vocab_size, changes=changes)

    def finetune(
        self,
        models: Sequence[Model],
        *,
        changes: Mapping[str, Any] | None = None,
        labels: Labels | None = None,
    ) -> None:
        """A run for each model, task and seed; and the controls without pre-training."""
        if isinstance(models, str):
            raise InputError(f"finetune takes what pretrain returns, not {models!r}.")
        for model in models:
            self._finetune(labelled(model, labels), changes)
            if "none" in self.settings.controls:
                self._finetune(labelled(self._without_pretraining(model), labels), changes)

    def _finetune(self, model: Model, changes: Mapping[str, Any] | None) -> None:
        for task in self.settings.tasks:
            for seed in self.settings.seeds:
                name = f"finetune/{task}_{model.title}_s{seed}"
                arguments = {"task": task, "data": self._draft.splits(task), "seed": seed}
                labels = {**model.labels, "task": task, "seed": seed}
                self._draft.train("finetune", name, model, arguments, labels, changes)

    def _without_pretraining(self, model: Model) -> Model:
        self._draft.note(
            "Models without pre-training have a vocabulary of the task's own training sentences."
        )
        control = self._draft.untrained(model.labels["architecture"])
        shared = {k: v for k, v in model.labels.items() if k == "component"}
        labels = {**control.labels, **shared, "pretraining": "none"}
        architecture = with_vocab_size(control.architecture, _TASK_PIECES)
        return Model(control.source, architecture, f"{control.title}_none", labels)


@dataclasses.dataclass(frozen=True)
class Schedule:
    """How the two corpora of a run share its steps, if they are not simply concatenated."""

    joint: str  # Stands between their names.
    first_steps: int
    in_turn: bool  # Otherwise they are mixed throughout, in the same proportion.

    def arguments(self, corpora: Sequence[Stage], steps: int) -> dict[str, Any]:
        first, second = corpora
        if self.in_turn:
            return {"corpus": [first], "then_corpus": [second], "switch_step": self.first_steps}
        return {"corpus": corpora, "rates": [self.first_steps, steps - self.first_steps]}


def pretrain_on_text(
    draft: Draft,
    model: Model,
    corpora: Sequence[Text],
    vocab_size: int,
    *,
    schedule: Schedule | None = None,
    changes: Mapping[str, Any] | None = None,
) -> list[Model]:
    """Pre-trains a T5, from random weights or on from an earlier run and with its seed."""
    require_t5(model)
    if not corpora or not all(isinstance(text, Text) for text in corpora):
        raise InputError("pretrain takes an architecture, then what `corpus` returns.")
    name = f"vocab/{'+'.join(text.title for text in corpora)}_v{vocab_size}"
    # Shuffling changes no word, so the control keeps the vocabulary and has the same tokens.
    vocabulary = draft.vocabulary(name, [text.stage for text in corpora], vocab_size)
    words = [text.words or 0 for text in corpora]
    sizes = _known({"words": sum(words) if all(words) else None, "vocab_size": vocab_size})
    joint, models = schedule.joint if schedule else "+", []
    for suffix, stages in variants(draft, model, corpora).items():
        data: dict[str, Any] = {"corpus": stages}
        if schedule:
            data = schedule.arguments(stages, draft.config.pretrain.steps)
        title = f"{slug(joint).join(text.title for text in corpora)}{slug(suffix)}_v{vocab_size}"
        labels = {"pretraining": joint.join(text.name for text in corpora) + suffix, **sizes}
        if earlier := model.labels.get("pretraining"):
            labels["pretraining"] = f"{earlier} then {labels['pretraining']}"
        models += continued(
            draft, "pretrain", model, title, data | {"vocab": vocabulary}, labels, changes
        )
    return models


def require_t5(model: Model) -> None:
    if not isinstance(model.architecture, T5):
        raise InputError(f"This experiment trains a T5, such as t5-tiny; not {model.title}.")


def variants(draft: Draft, model: Model, corpora: Sequence[Text]) -> dict[str, list[Stage]]:
    """The corpora as they are and, for an untrained model, as the shuffled control has them."""
    found = {"": [text.stage for text in corpora]}
    if "shuffled" in draft.config.controls and isinstance(model.source, str):
        found[" shuffled"] = [
            draft.shuffled(
                f"corpus/{text.title}-shuffled.txt",
                text.stage,
                {**text.stage.labels, "pretraining": f"{text.name} shuffled"},
            )
            for text in corpora
        ]
    return found


def continued(
    draft: Draft,
    recipe: str,
    model: Model,
    title: str,
    arguments: Mapping[str, Any],
    labels: Mapping[str, Any],
    changes: Mapping[str, Any] | None = None,
) -> list[Model]:
    """`model` after more pre-training: with its own seed if it has one, or else with each."""
    own, models = model.labels.get("pretraining_seed"), []
    for seed in draft.config.pretraining_seeds if own is None else [own]:
        name = f"{model.title}_{title}" + (f"_p{seed}" if own is None else "")
        cell = {**model.labels, **labels, "pretraining_seed": seed}
        stage = draft.train(
            recipe, f"pretrain/{name}", model, {**arguments, "seed": seed}, cell, changes
        )
        carried = {key: value for key, value in cell.items() if key != "phase"}
        models.append(Model(stage, stage.architecture or model.architecture, name, carried))
    return models


def labelled(model: Model, labels: Labels | None) -> Model:
    """`model` in a cell of its own."""
    for key, value in (labels or {}).items():
        if key in (*_RESERVED_LABELS, *model.labels):
            raise InputError(f"The label {key!r} is taken. Choose another name.")
        if not isinstance(value, str | int | float):
            raise InputError(f"The label {key!r} is {value!r}. Give text or a number.")
        title = f"{model.title}_{slug(f'{key}-{value}')}"
        model = dataclasses.replace(model, title=title, labels={**model.labels, key: value})
    return model


def _known(labels: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in labels.items() if value is not None}


def _abbreviated(count: int | None) -> str:
    if count is None:
        return "all"
    units = (("b", 10**9), ("m", 10**6), ("k", 10**3), ("", 1))
    return next(f"{count // size}{unit}" for unit, size in units if count % size == 0)
