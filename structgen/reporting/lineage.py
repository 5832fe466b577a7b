"""A run's whole history, stage by stage, reduced to what can bear on its scores."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

from structgen.records import RunRecord, default_of, identity, is_seed

IMPORT = "import"  # The kind of stage that made weights elsewhere, in ways that are not recorded.

# The parts of an evaluation's rule that a researcher varies. The rest say how a score is defined.
_VARIED_IN_A_RULE = ("settings", "shots", "drawn_from", "prompt", "threshold", "max_length")
_FROM_THE_MODEL = ("prefix", "written", "unigrams")
# These pace the work, or refuse what is too long. They change neither weights nor outputs.
_WITHOUT_BEARING = (
    "Training.checkpoint_every",
    "Training.checkpoint_ratio",
    "Decoding.batch_size",
    "Examples.max_input_length",
    "Examples.max_target_length",
    "Packing.held_out_chunks",
)


class Text(NamedTuple):
    """A corpus or a split. Records fingerprint its tokens, and not its words."""

    path: str
    lines: int | None
    fingerprint: str | None
    tokenizer: object  # Two fingerprints can be compared only if this is equal.

    def is_same(self, other: "Text") -> bool:
        if self.lines != other.lines:
            return False
        if self.tokenizer == other.tokenizer:
            return self.fingerprint == other.fingerprint
        return self.has_source_of(other)

    def has_source_of(self, other: "Text") -> bool:
        """One path may be relative."""
        ends = (reversed(PurePath(text.path).parts) for text in (self, other))
        return all(part == rival for part, rival in zip(*ends, strict=False))


@dataclasses.dataclass(frozen=True)
class Stage:
    """A training, an evaluation or an import."""

    kind: str
    name: str = ""  # Of the imported model, or of the task that was trained on.
    weights: str | None = None  # The fingerprint of an import.
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # By dotted name.
    architecture: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    vocabulary: str | None = None  # Its fingerprint.
    vocabulary_size: int | None = None
    texts: Sequence[Text] = ()  # What it trained on.
    schedule: Sequence[Any] = ()  # Each phase's first step, and its rates if they were chosen.
    checkpoints: tuple[int, ...] = ()  # Those that the next stage took, or that are in the mean.

    def setting(self, name: str) -> Any:
        return self.settings.get(name, default_of(name))

    @property
    def is_whole(self) -> bool:
        """Whether its last checkpoint was taken."""
        return self.checkpoints[-1:] == (self.setting("Training.steps"),)

    @functools.cached_property
    def title(self) -> str:
        """What it learned from."""
        if self.kind != "pretrain":
            return self.name
        return "+".join(PurePath(text.path).name for text in self.texts)


def stages(record: RunRecord, checkpoints: Sequence[int]) -> list[Stage]:
    """From the first to the run itself, whose score is the mean over `checkpoints`."""
    history = record.history
    taken: list[tuple[int, ...]] = [(later.origin["step"],) for later in history[1:]]
    taken.append(() if record.kind == "evaluate" else tuple(checkpoints))
    trained = list(map(_stage, history, taken))
    first = history[0]
    if first.origin.get("kind", "architecture") == "architecture":
        return trained
    name = first.origin.get("repository") or first.origin["name"]
    return [Stage(IMPORT, name, first.start.get("weights")), *trained]


def scoring_rule(record: RunRecord) -> dict[str, Any]:
    """What two evaluations must share for their scores to mean the same."""
    apart = (*_VARIED_IN_A_RULE, *_FROM_THE_MODEL)
    return {
        name: part for name, part in record.rule.items() if not (name in apart or is_seed(name))
    }


def split_text(record: RunRecord, split: str) -> Text:
    """A split of a fine-tuning."""
    sizes, tokenizer = record.data.get(split, {}), record.vocabulary.get("fingerprint")
    path = record.sources.get(split, "")
    return Text(path, sizes.get("examples"), sizes.get("fingerprint"), tokenizer)


def _stage(record: RunRecord, checkpoints: tuple[int, ...]) -> Stage:
    varied = {name: part for name, part in record.rule.items() if name in _VARIED_IN_A_RULE}
    start = {"transfer": record.start.get("transfer")}
    chosen = identity(RunRecord("", settings=record.settings, rule=varied, start=start))
    del chosen["kind"]
    family = record.architecture.get("family")
    stage = Stage(
        record.kind,
        settings={n: v for n, v in chosen.items() if not (is_seed(n) or n in _WITHOUT_BEARING)},
        architecture={
            name: value
            for name, value in record.architecture.items()
            if name != "vocab_size" and value != default_of(f"architecture.{name}", family)
        },
        vocabulary=record.vocabulary.get("fingerprint"),
        vocabulary_size=record.architecture.get("vocab_size"),
        checkpoints=checkpoints,
    )
    if record.kind == "finetune":
        return dataclasses.replace(
            stage, name=record.data["task"], texts=[split_text(record, "train")]
        )
    if record.kind == "pretrain":
        tokenizer = stage.vocabulary, stage.settings.get("Packing.end_lines")
        corpora = zip(record.sources["corpora"], record.data["corpora"], strict=True)
        texts = [Text(path, c.get("lines"), c["fingerprint"], tokenizer) for path, c in corpora]
        return dataclasses.replace(stage, texts=texts, schedule=_schedule(record))
    return stage


def _schedule(record: RunRecord) -> list[tuple[float, list[float | bool]]]:
    """Corpora that are merely joined have their sizes as rates, which follow from the tokens."""
    sizes = [corpus.get("train_chunks") for corpus in record.data["corpora"]]
    batch_size, phases = record.settings.get("Training", {}).get("batch_size", 1), []
    for phase in record.data["phases"]:
        rates = phase["rates"]
        if all(rate in (0, size) for rate, size in zip(rates, sizes, strict=True)):
            rates = [bool(rate) for rate in rates]
        else:
            rates = [rate / sum(rates) for rate in rates]
        phases.append((phase.get("start", 0) / batch_size, rates))
    return phases
