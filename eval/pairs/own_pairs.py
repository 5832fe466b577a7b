"""A user's own minimal pairs, or a published suite's that has no name here."""

import os
import unicodedata
from collections.abc import Sequence

from etils import epath

from structgen import files, tables
from structgen.errors import InputError
from structgen.eval import suite_files
from structgen.eval.evaluator import Request
from structgen.eval.pairs import pair_files
from structgen.eval.pairs.minimal_pairs import Located, MinimalPairs
from structgen.eval.suite_files import PairSuite, has_extension
from structgen.eval.suite_items import Pair

_NO_SUITE = PairSuite("", 0, ())
_TEXT_TABLES = (".jsonl", ".csv", ".tsv")


class OwnPairs(MinimalPairs):
    options = (*MinimalPairs.options, "columns")

    @classmethod
    def locate(cls, request: Request) -> Located:
        if request.data is None:
            raise InputError(
                "--suite pairs scores your own sentences. Give --data: a table or JSON-lines file"
                " with the columns good and bad, or a folder of such files."
            )
        path = epath.Path(request.data)
        listed = _tables_in(path) if path.is_dir() else [suite_files.existing(path)]
        if not listed:
            raise InputError(
                f"{path}: has no tables and no .jsonl files. Give --data one, or their folder."
            )
        paths = suite_files.distinct((_name(file, path), file) for file in listed)
        return Located(_NO_SUITE, paths, suite_files.data_name(path, request.suite))

    @classmethod
    def read(cls, located: Located, request: Request) -> dict[str, list[Pair]]:
        chosen = pair_files.chosen_columns(request.columns or ())
        subtasks: dict[str, list[Pair]] = {}
        spellings: dict[str, str] = {}
        for file_name, path in located.paths.items():
            for subtask, pair in pair_files.read(path, chosen, as_first=request.has_first_rules):
                name = subtask or file_name
                name = spellings.setdefault(unicodedata.normalize("NFKC", name).lower(), name)
                pairs = subtasks.setdefault(name, [])
                if pairs and (first := pairs[0].line.path) is not path:
                    raise InputError(
                        f"{pair.line.place}: the subtask {name!r} is also in {first}. Rename one."
                    )
                pairs.append(pair)
        return subtasks


def _tables_in(folder: epath.Path) -> list[epath.Path]:
    """Its tables; or else its .txt files, as CLAMS has; or else all below it, as SLING has."""
    entries = _entries(folder)
    plain_text = [entry for entry in entries if has_extension(entry, (".txt",))]
    return _tables_among(entries) or plain_text or _tables_below(entries)


def _entries(folder: epath.Path) -> list[epath.Path]:
    return list(filter(suite_files.may_hold_items, files.contents(folder)))


def _tables_below(entries: Sequence[epath.Path]) -> list[epath.Path]:
    listings = (_entries(entry) for entry in entries if entry.is_dir())
    return [f for inner in listings for f in (*_tables_among(inner), *_tables_below(inner))]


def _tables_among(entries: Sequence[epath.Path]) -> list[epath.Path]:
    """A workbook beside a text table of its name is what that was saved from."""
    saved = {suite_files.stem(entry) for entry in entries if has_extension(entry, _TEXT_TABLES)}
    return [
        entry
        for entry in entries
        if has_extension(entry, _TEXT_TABLES)
        or (
            has_extension(entry, tables.WORKBOOK_EXTENSIONS)
            and suite_files.stem(entry) not in saved
        )
    ]


def _name(file: epath.Path, data: epath.Path) -> str:
    folders = file.relative_to(data).parts[:-1]
    return os.path.join(*folders, suite_files.stem(file))
