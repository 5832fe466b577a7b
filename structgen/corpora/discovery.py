"""From the paths, folders, globs and archives that a user names to the files that hold text."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath

import fsspec.utils
from etils import epath

from structgen import files
from structgen.corpora.sources import Location, Skips, extension, is_zip, open_zip, plain_name
from structgen.errors import InputError

# Shards are numbered in their extension too: part.007, articles1.xml-p1p41242.
_CORPUS_EXTENSION = re.compile(
    r"|\.(txt|text|raw|tokens|en|train|dev|valid|test|cha|csv|tsv|xml|json|jsonl|ndjson|parquet"
    r"|conllu|.*\d{3}.*|\d+)"
)
# TalkBank puts a 0 before the names of its notes.
_ABOUT_THE_CORPUS = re.compile(
    r"0*(read_?me|licen[cs]e|copying)([-_. ].*)?|0*(changelog|citation|notice|manifest)(\..*)?"
    r"|0[a-z]+\.(txt|cdc)|(.*[-_.]|0*)(index\d*|metadata|checksums?|(md5|sha\d+)sums?)(\.[^.]*)?"
    r"|(dataset_infos?|dataset_dict|state|features|dumpstatus|.*\.account)\.json"
)
HELD_OUT_FILE = "held-out file beside training files"
_TRAINING = re.compile(r"(?<![a-z])train(?![a-z])")
_HELD_OUT = re.compile(r"(?<![a-z])(dev|valid|validation|test)(?![a-z])")
_BABYLM_TRAINING_SET = re.compile(r"(?:babylm|train)_(?:10|50|100)M", re.IGNORECASE)


def locate(sources: Sequence[files.PathLike], skips: Skips) -> list[Location]:
    """Every corpus file of `sources`, once, in the order given and by name within each."""
    by_identity: dict[str, Location] = {}
    for source in sources:
        locations = [member for path in _paths(source, skips) for member in _members(path, skips)]
        if not locations:
            raise InputError(
                f"{source}: holds no corpus files. A file of any name is read if you name the"
                " file itself; unpack an archive first."
            )
        _refuse_several_training_sets(source, locations)
        for location in locations:
            identity = f"{os.path.realpath(location.path)}/{location.member or ''}"
            if identity in by_identity:
                skips.warn("file named twice", str(location))
            by_identity.setdefault(identity, location)
    _refuse_unpacked_copies(by_identity.values())
    _refuse_text_of_treebanks(by_identity.values())
    return list(by_identity.values())


def _refuse_several_training_sets(source: files.PathLike, locations: Iterable[Location]) -> None:
    """BabyLM ships a training set for each track side by side, all drawn from the same text."""
    sets = {}
    for location in locations:
        folders = PurePosixPath(str(location)).parents
        if folder := next((f for f in folders if _BABYLM_TRAINING_SET.fullmatch(f.stem)), None):
            sets[folder.stem.lower()] = str(folder)
    if len(sets) > 1:
        raise InputError(
            f"{source}: holds BabyLM's training sets for several tracks, which share their"
            f" sources: {' and '.join(sets.values())}. Name one; if it is inside an archive,"
            " unpack that first."
        )


def _refuse_unpacked_copies(locations: Iterable[Location]) -> None:
    """An archive that was unpacked where it lies would otherwise count twice."""
    owners: dict[str, Location] = {}
    for location in locations:
        path = PurePosixPath(location.path)
        homes = [path] if location.member is None else [path.parent, path.with_suffix("")]
        for home in homes:
            unpacked = home / (location.member or "")
            if fsspec.utils.infer_compression(unpacked.name):
                unpacked = unpacked.with_suffix("")
            other = owners.setdefault(str(unpacked), location)
            if other.path != location.path and None in (other.member, location.member):
                raise InputError(
                    f"{other} and {location} look like one file, packed and unpacked. Remove one,"
                    " or name only the other."
                )


def _refuse_text_of_treebanks(locations: Iterable[Location]) -> None:
    """A release of Universal Dependencies has each treebank's text beside it."""
    by_name = {PurePosixPath(str(place)).with_name(plain_name(place)): place for place in locations}
    for name, treebank in by_name.items():
        if name.suffix == ".conllu" and (text := by_name.get(name.with_suffix(".txt"))):
            raise InputError(
                f"{treebank} and {text} look like one text, with trees and without, which would"
                " count twice. Name only one of them."
            )


def _paths(source: files.PathLike, skips: Skips) -> list[epath.Path]:
    if not os.fspath(source):
        raise InputError("A source is an empty string. Name a file, a folder or a glob.")
    path = epath.Path(source).expanduser()
    if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
        raise InputError(f"{source}: a pipe or device cannot be read twice. Save it to a file.")
    if path.is_dir():
        return _in_folder(path, skips)
    if path.exists():
        return [path]
    matches = sorted(map(epath.Path, files.matching(path)))
    if not matches:
        raise InputError(f"{source}: no such file or folder. Check the path.")
    paths_by_match = (
        _in_folder(match, skips) if match.is_dir() else [match]
        for match in matches
        if _accepted(match, _reason_in_name(match.name), skips)
    )
    # `**` matches a folder and also what is in it.
    return list(dict.fromkeys(itertools.chain.from_iterable(paths_by_match)))


def _in_folder(folder: epath.Path, skips: Skips) -> list[epath.Path]:
    if (folder / "tokens.bin").exists():
        raise InputError(f"{folder}: holds token ids, not text. Only `pretrain` reads it.")
    names = [str(path.relative_to(folder)) for path in _walk(folder, frozenset())]
    return [folder / name for name in _corpus_files(folder, names, skips)]


def _walk(folder: epath.Path, above: frozenset[str]) -> Iterator[epath.Path]:
    real = os.path.realpath(folder)
    if real in above:
        return
    for entry in files.entries(folder):
        if entry.is_dir() and not _is_hidden(entry.name):
            yield from _walk(entry, above | {real})
        else:
            yield entry


def _members(path: epath.Path, skips: Skips) -> list[Location]:
    if not is_zip(path):
        return [Location(path)]
    with open_zip(path) as archive:
        sizes = {
            entry.filename: entry.file_size for entry in archive.infolist() if not entry.is_dir()
        }
    members = _corpus_files(path, sizes, skips)
    if inner := next(filter(is_zip, members), None):
        raise InputError(
            f"{path}/{inner}: is a zip inside a zip. Unpack the outer one, and name the inner."
        )
    return [Location(path, member, sizes[member]) for member in members]


def _corpus_files(parent: epath.Path, names: Iterable[str], skips: Skips) -> list[str]:
    """Those of a folder's or an archive's files that are text to train on."""
    kept = [
        name
        for name in sorted(names)
        if _accepted(f"{parent}/{name}", _reason_in_name(name) or _reason_in_type(name), skips)
    ]
    if not any(_split(name) == "train" for name in kept):
        return kept
    reasons = {name: HELD_OUT_FILE for name in kept if _split(name) == "held out"}
    return [name for name in kept if _accepted(f"{parent}/{name}", reasons.get(name), skips)]


def _split(name: str) -> str:
    if extension(name) == ".cha":  # A session named "train" is about a toy.
        return ""
    # The file's own name decides, or else the nearest folder's that says anything.
    for part in reversed(PurePosixPath(name.lower()).parts):
        if _TRAINING.search(part):
            return "train"
        if _HELD_OUT.search(part):
            return "held out"
    return ""


def _reason_in_name(name: str) -> str | None:
    if any(map(_is_hidden, PurePosixPath(name).parts)):
        return "hidden file"
    if _ABOUT_THE_CORPUS.fullmatch(plain_name(name)):
        return "index, licence or metadata file"
    return None


def _reason_in_type(name: str) -> str | None:
    known = is_zip(name) or _CORPUS_EXTENSION.fullmatch(extension(name))
    return None if known else "file of another type"


def _accepted(path: object, reason: str | None, skips: Skips) -> bool:
    if reason:
        report = skips.add if reason == "hidden file" else skips.warn
        report(reason, str(path))
    return not reason


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"
