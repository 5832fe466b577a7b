"""What is known of how a model was trained."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from structgen.records import RunRecord
from structgen.settings.schema import Section
from structgen.tokens.vocabulary import Vocabulary


class Provenance(Protocol):
    """A model that inherits from this sets four fields, and the rest follows from them."""

    name: str  # As the user gave it.
    vocabulary: Vocabulary | None
    origin: Mapping[str, Any]  # `kind`, and what else is known of where the weights came from.
    kept_sentences: np.ndarray | None  # What its run or export stores: see `trained_sentences`.

    @property
    def run(self) -> RunRecord | None:
        """The run that trained it, if it was trained here."""
        return RunRecord.from_json(self.origin["run"]) if "run" in self.origin else None

    @property
    def history(self) -> list[RunRecord]:
        """The runs that trained it here, from the first."""
        return run.history if (run := self.run) else []

    @property
    def tags(self) -> list[str] | None:
        """Those that its prompts start with, if it was last trained on a task."""
        if run := self.run:
            return run.sources["tags"] if run.task else None
        return self.origin.get("tags")

    @property
    def is_fine_tuned(self) -> bool:
        """Whether it was trained on a task at any stage, here or before an export."""
        first = self.history[0].origin if self.run else self.origin
        is_export_of_one = first.get("is_fine_tuned", False)
        return is_export_of_one or any(run.kind == "finetune" for run in self.history)

    @property
    def trained_sentences(self) -> np.ndarray | None:
        """The sorted hashes of all that it was fine-tuned on, or None if they were not kept."""
        if self.kept_sentences is None and not self.is_fine_tuned:
            return np.empty(0, np.uint64)
        return self.kept_sentences

    @property
    def settings(self) -> Mapping[str, Mapping[str, Any]]:
        """Those of the run that last trained it, by section, as far as they are known."""
        return run.settings if (run := self.run) else self.origin.get("settings", {})

    def as_trained(self, default: Section) -> Section:
        """A section of settings as its run had it, or else `default`."""
        recorded = self.settings.get(type(default).__name__)
        return type(default)(**recorded) if recorded else default
