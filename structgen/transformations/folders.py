"""Folders of splits: finding and checking them, and writing our own."""

import logging
import re
from collections.abc import Mapping, Sequence

from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.transformations.examples import SPLITS, Example, check_task, normalize
from structgen.transformations.parsing import parse_withheld
from structgen.transformations.reading import read_examples, to_json_line
from structgen.transformations.splits import SIZES, generate_splits, generate_train

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_RECORD = "transformations.json"
_PUBLISHED_STEM = {"question": "question_have", "passivization": "passiv_en_nps"}
_PUBLISHED_FOLDER = {"question": "question_have-havent_en", "passivization": "passiv_en_nps"}
_EXTENSIONS = r"(\.(jsonl|json|tsv|txt))?(\.(gz|bz2|xz|zip))?"


def load_splits(
    task: str, data: files.PathLike | None = None, *, seed: int = 0
) -> dict[str, list[Example]]:
    """The splits in the folder `data`, or generated ones. A missing train split is generated."""
    check_task(task)
    if data is None:
        return generate_splits(task, seed)
    splits = {split: _read_copies(paths, task) for split, paths in _find(task, data).items()}
    warn_of_unclassifiable(task, splits["gen"])
    if "train" in splits:
        _warn_of_leaks(task, splits)
        return splits
    train = generate_train(task, seed, (example for split in splits.values() for example in split))
    logger.info(
        f"{data} has no train.jsonl or {_PUBLISHED_STEM[task]}.train: generated {len(train):,} "
        f"training examples (seed {seed}) that share no sentence with its {', '.join(splits)}."
    )
    return {"train": train, **splits}


def read_split(task: str, data: files.PathLike, split: str) -> list[Example]:
    """The test or gen split in the folder `data`."""
    return _read_copies(_find(task, data)[split], task)


def survey_splits(task: str, data: files.PathLike) -> tuple[str, bool]:
    """A digest of the examples in `data`, and whether the splits have the published sizes.

    It raises what `load_splits` would, and generates nothing.
    """
    check_task(task)
    splits = {split: _read_copies(paths, task) for split, paths in _find(task, data).items()}
    digest = files.digest({split: list(map(to_json_line, rows)) for split, rows in splits.items()})
    return digest, all(len(rows) == SIZES[split] for split, rows in splits.items())


def write_transformations(task: str, out: files.PathLike, *, seed: int = 0) -> None:
    """Generates the splits of `task` into `out`, as {train,dev,test,gen}.jsonl."""
    check_task(task)
    settings = {"task": task, "seed": seed}
    if (epath.Path(out) / _RECORD).exists():
        _check_repeat(epath.Path(out), settings)
        return
    with files.building_folder(out) as folder:
        for split, examples in generate_splits(task, seed).items():
            files.write_text(folder / f"{split}.jsonl", "".join(map(to_json_line, examples)))
        record = {**settings, "sha256": _digests(folder)}
        files.write_record(folder / _RECORD, record, FORMAT_VERSION)


def _digests(folder: epath.Path) -> dict[str, str]:
    paths = (folder / f"{split}.jsonl" for split in SPLITS)
    return {path.name: files.file_digest(path) for path in paths if path.is_file()}


def _check_repeat(folder: epath.Path, settings: Mapping[str, object]) -> None:
    record = files.read_record(folder / _RECORD, FORMAT_VERSION)
    for name, value in settings.items():
        if record.get(name) != value:
            raise InputError(
                f"{folder}: was generated with {name} {record.get(name)}, not {value}. "
                "Choose a new folder."
            )
    if record.get("sha256") != _digests(folder):
        raise InputError(f"{folder}: its splits have been changed or removed. Choose a new folder.")


def _find(task: str, data: files.PathLike) -> dict[str, list[epath.Path]]:
    """The files of each split that `data` has."""
    folder, stem = epath.Path(data), _PUBLISHED_STEM[task]
    if not folder.is_dir():
        raise InputError(f"{data}: is not a folder. Name the folder that holds the splits.")
    paths = files.contents(folder) + files.contents(folder / _PUBLISHED_FOLDER[task])
    found = {}
    for split in SPLITS:
        name = re.compile(rf"({stem}\.)?{split}{_EXTENSIONS}", re.IGNORECASE)
        if matches := [path for path in paths if name.fullmatch(path.name) and not path.is_dir()]:
            found[split] = matches
        elif split in ("test", "gen"):
            raise InputError(
                f"{data}: has no {split} split for the {task} task. "
                f"Add {split}.jsonl, {stem}.{split} or {stem}.{split}.json."
            )
    return found


def _read_copies(paths: Sequence[epath.Path], task: str) -> list[Example]:
    """The examples of a split that may be stored more than once."""
    examples = read_examples(paths[0], task)
    for path in paths[1:]:
        if read_examples(path, task) != examples:
            raise InputError(
                f"{paths[0]} and {path} name the same split but hold different examples. "
                "Move one of them out of the folder."
            )
    return examples


def warn_of_unclassifiable(task: str, gen: Sequence[Example]) -> None:
    """Explains why a generalization split will have no hierarchical and linear shares."""
    if others := [example for example in gen if not parse_withheld(task, example)]:
        _warn(
            others,
            "examples that are not of the withheld kind, or are outside the grammar",
            "The hierarchical and linear shares will not be reported.",
        )


def _warn_of_leaks(task: str, splits: Mapping[str, Sequence[Example]]) -> None:
    trained = {normalize(example.source) for example in splits["train"]}
    for split in ("test", "gen"):
        if shared := [example for example in splits[split] if normalize(example.source) in trained]:
            _warn(shared, f"{split} sentences that are also in train", "They may be memorized.")
    if telling := [example for example in splits["train"] if parse_withheld(task, example)]:
        _warn(
            telling,
            "train examples that transform a sentence of the withheld kind",
            "They teach the rule that gen tests.",
        )


def _warn(examples: Sequence[Example], what: str, consequence: str) -> None:
    logger.warning(f"{examples[0].place}: the first of {len(examples):,} {what}. {consequence}")
