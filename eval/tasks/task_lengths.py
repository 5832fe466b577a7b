"""Room for a task's examples: none is cut, and no right output is too long to be written."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from structgen.errors import DamageError, InputError
from structgen.settings.bindings import Settings
from structgen.settings.schema import Decoding, Examples
from structgen.tasks import Example
from structgen.tasks.encoding import EncodedExamples, encode_examples
from structgen.tokens.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

_SETTINGS = ("Examples.max_input_length", "Examples.max_target_length", "Decoding.max_length")

Encoded = Mapping[str, EncodedExamples]


class Lengths(NamedTuple):
    """In tokens. Those of splits are their longest, and those of settings the most they allow."""

    input: int
    target: int
    output: int

    @classmethod
    def allowed(cls, limits: Examples, decoding: Decoding) -> Self:
        return cls(limits.max_input_length, limits.max_target_length, decoding.max_length)

    @classmethod
    def needed(cls, splits: Encoded) -> Self:
        targets = {name: int(split.targets.lengths.max()) for name, split in splits.items()}
        inputs = max(int(split.prompts.lengths.max()) for split in splits.values())
        outputs = (length for name, length in targets.items() if name != "train")
        return cls(inputs, max(targets.values()), max(outputs, default=0))

    def set_in(self, settings: Settings) -> Settings:
        limits = dataclasses.replace(
            settings[Examples], max_input_length=self.input, max_target_length=self.target
        )
        decoding = dataclasses.replace(settings[Decoding], max_length=self.output)
        return settings.with_section(limits).with_section(decoding)


class Room(NamedTuple):
    """Limits that start at `least`, and grow to fit a task as far as `most`."""

    least: Lengths
    most: Lengths
    context: int | None = None
    remedy: str | None = None  # Unless it is to raise the limits.

    @classmethod
    def of_training(cls, settings: Settings, defaults: Settings) -> Self:
        """A limit on targets that was left at its default may grow as far as that on inputs."""
        given, usual = (Lengths.allowed(s[Examples], s[Decoding]) for s in (settings, defaults))
        pairs = zip(given, usual, strict=True)
        return cls(given, Lengths(*(max(a, given.input) if a == b else a for a, b in pairs)))

    @classmethod
    def of_scoring(cls, trained: Lengths, context: int | None) -> Self:
        remedy = "shorten or remove it, or fine-tune with a higher Examples.max_input_length"
        return cls(trained, Lengths(*[max(trained)] * len(trained)), context, remedy)

    def fitted(self, needed: Lengths) -> Lengths:
        return Lengths(*map(max, self.least, map(min, needed, self.most)))

    def check(self, splits: Encoded) -> None:
        """The remedy is enough for all the splits."""
        needed = Lengths.needed(splits)
        rows = zip(_SETTINGS, needed, self.most, strict=True)
        changes = (f"{name} to {length}" for name, length, limit in rows if length > limit)
        remedy = self.remedy or f"raise {', and '.join(changes)}"
        for name, split in splits.items():
            prompts, targets, most = split.prompts.lengths, split.targets.lengths, self.most
            split.refuse_longer(prompts, most.input, "input", remedy)
            limit = most.target if name == "train" else min(most.target, most.output)
            split.refuse_longer(targets, limit, "target", remedy)
        for split in splits.values() if self.context else ():
            output = max(split.targets.lengths.max(), self.fitted(needed).output)
            what, remedy = "input with room for its output", "use a model with a longer context"
            split.refuse_longer(split.prompts.lengths + output, self.context or 0, what, remedy)


def encode_splits(
    splits: Mapping[str, Sequence[Example]],
    vocabulary: Vocabulary,
    room: Room,
    *,
    can_spare_dev: bool,
) -> dict[str, EncodedExamples]:
    """Refuses a split with an example that the model could not get right.

    A built-in task can spare dev: its papers do not score it, so it should not stop their runs.
    """
    is_spared = can_spare_dev and "dev" in splits
    needed = (name for name in splits if not (is_spared and name == "dev"))
    encoded = {name: encode_examples(splits[name], vocabulary) for name in needed}
    room.check(encoded)
    if is_spared:
        try:
            dev = {"dev": encode_examples(splits["dev"], vocabulary)}
            room.check(dev | encoded)
            encoded |= dev
        except DamageError:
            raise
        except InputError as error:
            logger.warning(f"{error} Going on without dev, on which nothing is chosen.")
    return {name: encoded[name] for name in splits if name in encoded}
