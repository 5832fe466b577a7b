"""Which files of a folder hold which splits of a task."""

import logging
import re
from typing import NamedTuple

from etils import epath

from structgen import files, tables, upgrades
from structgen.errors import InputError

logger = logging.getLogger(__name__)

RECORD = "transformations.json"  # Beside splits that were generated.
SPLITS = ("train", "dev", "test", "gen")
DISAMBIGUATING = "disambiguating"  # Named like a split, but only drawn from.
_FORM = "[STEM.]SPLIT[.EXT], where SPLIT is train, dev, test, gen or gen_NAME"
_EXTENSIONS = "|".join(map(re.escape, (".jsonl", ".json", ".txt", *tables.EXTENSIONS)))
_NAME = re.compile(
    r"(?:(?P<stem>.+)\.)?(?P<split>train|dev|test|gen|gen_[\w-]+|disambiguating)"
    rf"(?P<extension>{_EXTENSIONS})?(\.(gz|bz2|xz|zip))?"
)
_SCAN_NAME = re.compile(
    r"tasks_(?P<split>train|test)_(?P<stem>[\w-]+)(?P<extension>\.txt)(\.(gz|bz2|xz|zip))?"
)
# A split that is stored as plain text is often kept in a spreadsheet too, beside its notes.
_SPREADSHEETS = frozenset(tables.EXTENSIONS) - {".tsv"}
_COGS_NOTES = "gen_cases_to_paper_sections.json"  # It is named like a split.
_SPLIT_WORD = re.compile(r"(?<![a-z])(train(ing)?|dev|val(id(ation)?)?|test|gen)(?![a-z])")


class Published(NamedTuple):
    """Where a task's files are among the other data of its authors."""

    folder: str
    stem: str


class _NamedFile(NamedTuple):
    stem: str | None
    split: str
    path: epath.Path
    is_spreadsheet: bool
    is_of_scan: bool  # Its test file is the only one that it scores.


def is_generalization(split: str) -> bool:
    return split == "gen" or split.startswith("gen_")


def warn_if_changed(path: epath.Path) -> None:
    """Users do edit generated splits, and nothing tells an edit from a cut."""
    if (record := path.parent / RECORD).is_file():
        generated = upgrades.SPLITS.read(record)["sha256"].get(path.name)
        if generated and generated != files.file_digest(path):
            logger.warning(f"{path}: has been changed or cut short since it was generated.")


def split_of(path: files.PathLike) -> str:
    """The split that a file's name gives, or else nothing."""
    file = _named(epath.Path(path))
    return file.split if file else ""


def stem_of_train(path: files.PathLike) -> str | None:
    """What a train file calls its task, if it is one and names any."""
    file = _named(epath.Path(path))
    return file.stem if file and file.split == "train" and file.path.is_file() else None


def beside(path: files.PathLike) -> list[epath.Path]:
    """The files of the task that `path` is a split of, as far as their names tell."""
    if not (file := _named(epath.Path(path))):
        return []
    others = filter(None, map(_named, files.contents(file.path.parent)))
    return [other.path for other in others if other.stem == file.stem and other.path.is_file()]


def _named(path: epath.Path) -> _NamedFile | None:
    name = path.name.lower()
    match = _NAME.fullmatch(name) or _SCAN_NAME.fullmatch(name)
    if not match or name.startswith("~$"):  # Excel's note that a file is open.
        return None
    is_spreadsheet = match["extension"] in _SPREADSHEETS
    return _NamedFile(match["stem"], match["split"], path, is_spreadsheet, match.re is _SCAN_NAME)


def find_splits(
    folder: files.PathLike, published: Published | None, train_file: str | None = None
) -> dict[str, list[epath.Path]]:
    """The files of each split, from train to the last gen split, and any disambiguating ones."""
    if not epath.Path(folder).is_dir():
        raise InputError(f"{folder}: is not a folder. Name the folder that holds the splits.")
    paths = beside(train_file) if train_file else files.contents(folder)
    if published:
        paths += files.contents(epath.Path(folder, published.folder))
    paths = [path for path in paths if path.name != _COGS_NOTES]
    named = [file for path in paths if (file := _named(path)) and not path.is_dir()]
    as_text = {file.split for file in named if not file.is_spreadsheet}
    named = [file for file in named if not (file.is_spreadsheet and file.split in as_text)]
    if published:
        named = _without_other_tasks(named, published.stem)
    unread = [path.name for path in paths if path not in (file.path for file in named)]
    if unread := [name for name in unread if _SPLIT_WORD.search(name.lower())]:
        logger.warning(
            f"{folder}: not read as splits of this task: {', '.join(unread)}. "
            f"A task has one file for each split. They share a stem, and are named {_FORM}."
        )
    if len(stems := sorted({file.stem for file in named if file.stem})) > 1:
        raise InputError(
            f"{folder}: holds the splits of several tasks, with the stems {', '.join(stems)}. "
            "Give each a folder of its own, or name the train file of one as the task."
        )
    present = {file.split for file in named}
    has_gen = any(is_generalization(file.split) or file.is_of_scan for file in named)
    if "test" not in present or not has_gen:
        missing = "gen" if "test" in present else "test"
        raise InputError(f"{folder}: has no {missing} split. Add a file named {_FORM}.")
    order = [split for split in SPLITS if split in present] + sorted(present.difference(SPLITS))
    return {split: [file.path for file in named if file.split == split] for split in order}


def _without_other_tasks(named: list[_NamedFile], stem: str) -> list[_NamedFile]:
    """Beside a published set lie other stems, and beside its gen, gen_* files that are no part."""
    published = {file.split for file in named if file.stem == stem}
    stemless = {file.split for file in named if not file.stem}
    if not (published or stemless >= {"train", "test", "gen"}):
        return named
    wanted_splits = {*SPLITS, DISAMBIGUATING} if "gen" in published | stemless else published
    return [
        file
        for file in named
        if not file.stem or (file.stem == stem and file.split in wanted_splits)
    ]
