"""The one place that knows how earlier versions stored their records.

A record is upgraded in memory as it is opened, so all other code sees today's form. Version 0.1
had two releases, which are named here by their commits. Both wrote format 1 throughout.
"""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from structgen import files
from structgen.errors import InputError

Json = dict[str, Any]

FIRST_RELEASE, SECOND_RELEASE = "0ea2285", "effdfa5"


@dataclasses.dataclass(frozen=True)
class Conventions:
    """What a run keeps to from the version that began it. The defaults are those of a new run."""

    # The release that read its text, if a reader has been corrected since.
    readers: str | None = None
    # Held-out text is in neither its vocabulary nor its training files.
    keeps_held_out_apart: bool = True
    # Its held-out loss leaves out lines that are also trained on.
    drops_held_out_copies: bool = True
    # An output that copies its source counts for no rule.
    discounts_copies: bool = True
    # Items are cleaned and written for the model, and pairs are scored by their suite's own rule.
    writes_items: bool = True


@dataclasses.dataclass(frozen=True)
class Format:
    """A kind of record.

    Each of `upgrades` takes it to the next version, from 1. A key that earlier versions can safely
    ignore needs no new version: `complete` fills it in where it is absent.
    """

    upgrades: Sequence[Callable[[Json], Json]] = ()
    complete: Callable[[Json], Json] = dict

    @property
    def version(self) -> int:
        return len(self.upgrades) + 1

    def read(self, path: files.PathLike) -> Json:
        """The record in today's form. One from a later version is refused."""
        stored = files.read_record(path, self.version)
        try:
            return self.upgraded(stored)
        except (LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"{path}: is not as structgen writes it ({error!r}). Restore the file."
            ) from None

    def upgraded(self, stored: Json) -> Json:
        """A record without a version has never been stored by itself, and is taken as it is."""
        for upgrade in self.upgrades[stored.get("format_version", self.version) - 1 :]:
            stored = upgrade(stored) | {"format_version": stored["format_version"] + 1}
        return self.complete(stored)

    def write(self, path: files.PathLike, record: Mapping[str, Any]) -> None:
        files.write_record(path, record, self.version)


def _run_2(run: Json) -> Json:
    """Format 2 states its conventions, its tags, and whether an evaluation is of a task."""
    sources = dict(run.get("sources", {}))
    is_second = "readers" in sources or "tags" in sources  # Only it wrote one or the other.
    conventions = Conventions(
        readers=SECOND_RELEASE if is_second else FIRST_RELEASE,
        keeps_held_out_apart=is_second,
        drops_held_out_copies=False,
        discounts_copies=False,
        writes_items=False,
    )
    if run["kind"] == "finetune":
        sources.setdefault("tags", ["TAG"])  # The first release did not keep them.
    sources.pop("readers", None)
    upgraded = run | {"conventions": dataclasses.asdict(conventions), "sources": sources}
    if run["kind"] == "evaluate":
        upgraded["scores_a_task"] = run.get("rule", {}).get("scoring") == "Greedy decoding."
    return upgraded


def _complete_notes(notes: Json) -> Json:
    """In the exports of 0.1, only the tags of its task say that a model was fine-tuned."""
    return {"is_fine_tuned": True} | notes if "tags" in notes else notes


def _complete_run(run: Json) -> Json:
    """The origin of its weights holds the notes of any export that it started from."""
    key = "origin" if run["kind"] == "evaluate" else "model"
    return run | {key: _complete_notes(run[key])} if key in run else run


def _complete_experiment(plan: Json) -> Json:
    """The first release's stages lack `corpora`, `control` and `undersized`. Their labels tell."""
    stages = plan.get("stages", [])
    sources = (stage for stage in stages if stage["kind"] == "corpus" and not stage.get("needs"))
    names = [stage["labels"].get("pretraining") for stage in sources]
    by_name = {stage["name"]: stage for stage in stages}
    for stage in stages:
        if "corpora" not in stage and (label := stage["labels"].get("pretraining")):
            stage["corpora"], stage["control"] = _lineage(str(label), names)
        if "undersized" not in stage:
            needs = (by_name[need] for need in stage.get("needs", ()))
            by_corpus = {each["corpus"]: each for need in needs for each in need["undersized"]}
            if shortfall := _shortfall(stage, plan):
                by_corpus[shortfall["corpus"]], plan["scale"] = shortfall, "custom"
            stage["undersized"] = list(by_corpus.values())
    return plan


def _lineage(label: str, names: Sequence[str]) -> tuple[list[str], str | None]:
    """Its corpora and its control. The `names` of the plan's own corpora are never taken apart."""
    if label == "none":
        return [], "none"
    name = label if label in names else label.removesuffix(" shuffled")
    corpora = [name] if name in names else re.split(r" then | mixed with |\+", name)
    return corpora, None if name == label else "shuffled"


def _shortfall(stage: Json, plan: Json) -> Json | None:
    """If the stage writes a whole corpus of the papers, with under half of their words."""
    name, words = stage["labels"].get("pretraining"), stage["labels"].get("words")
    if stage["name"] != f"corpus/{name}-all.txt" or name not in plan["settings"]:
        return None
    expected = {"childes": 5_000_000, "babylm": 100_000_000}.get(name, 0)
    if plan["scale"] != "smoke" and isinstance(words, int) and words < expected / 2:
        return {"corpus": name, "words": words, "expected_words": expected}
    return None


def _complete_splits(splits: Json) -> Json:
    return {"edition": 1, "constructions": [], "sha256": {}} | splits


def _complete_structures(corpus: Json) -> Json:
    """0.1 read a treebank's notes as structure, and repeated its held-out sentences too."""
    has_first_reader = "unrepeated_sequences" not in corpus
    return {"unrepeated_sequences": None, "has_first_reader": has_first_reader} | corpus


def _complete_tokens(store: Json) -> Json:
    return {"lost_characters": 0} | store


RUN = Format([_run_2], _complete_run)  # run.json
RESULTS = Format()  # results.json, and an evaluation's subtasks.
EXPERIMENT = Format(complete=_complete_experiment)  # experiment.json
RECEIPT = Format()  # What an experiment keeps of each stage.
SPLITS = Format(complete=_complete_splits)  # transformations.json
STRUCTURES = Format(complete=_complete_structures)  # structures.json
TOKENS = Format(complete=_complete_tokens)  # tokens.json
NOTES = Format(complete=_complete_notes)  # What an export says of its model's training.
NGRAMS = Format()  # ngrams.json
