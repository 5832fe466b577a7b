"""Every item of every run, a row each: the table that a mixed-effects model is fitted to."""

from __future__ import annotations

import dataclasses
import functools
import keyword
import logging
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import pyarrow as pa
from etils import epy

from structgen import files, tables
from structgen.contrasts import Label
from structgen.errors import InputError, unknown
from structgen.eval.stored.item_columns import Columns, ItemReader, Part, parts_of
from structgen.eval.stored.run_sets import RunSet
from structgen.eval.stored.runs import Run
from structgen.reporting import item_files
from structgen.reporting.levels import unlabelled_settings
from structgen.reporting.long_form import Placed, finished_runs

with epy.lazy_imports():
    import pandas as pd

logger = logging.getLogger(__name__)

Names = str | Sequence[str] | None
Steps = str | int | Sequence[int]

_FIRST_OUTCOMES = ("line", "outcome", "correct")


def items(
    folders: files.Paths,
    *,
    out: files.PathLike | None = None,
    checkpoints: Steps = "all",
    suite: Names = None,
    split: Names = None,
) -> pd.DataFrame:
    """A row for each item that the finished runs in or under `folders` scored, at each checkpoint.

    It has the run's labels and seeds, `step`, `evaluator`, `split` or `subtask`, `item_id`, the
    item's text, its `outcome`, `correct` as 1 or 0, its scores, and then the further columns of the
    user's file. One of those whose name is taken gets the prefix `file_`.

    `checkpoints` is "all", "last", "mean" for those in each run's score, or steps. `suite` keeps
    only these suites or tasks, and `split` only these splits or subtasks. With `out`, a .csv, .tsv
    or .parquet file, the table is also written there.
    """
    return item_table(folders, out, Selection.of(checkpoints, suite, split)).typed().to_pandas()


@dataclasses.dataclass(frozen=True)
class Selection:
    checkpoints: str | Collection[int] = "all"
    suites: Collection[str] = ()
    splits: Collection[str] = ()

    @classmethod
    def of(cls, checkpoints: Steps, suite: Names, split: Names) -> Self:
        words = re.findall(r"[^\s,\[\]()]+", str(checkpoints).lower())
        names = tables.listed_items(suite), tables.listed_items(split)
        if words in (["all"], ["last"], ["mean"]):
            return cls(words[0], *names)
        if not words or not all(word.isdecimal() for word in words):
            raise InputError(
                "--checkpoints takes all, last, mean, or steps such as 500,1000; not"
                f" {checkpoints!r}."
            )
        return cls(set(map(int, words)), *names)

    def among(self, runs: Sequence[Placed]) -> list[tuple[Placed, list[Part]]]:
        """A name or step that no run has is refused."""
        if self.suites:
            _check("suite or task", self.suites, {name for run in runs for name in _suites(run)})
            runs = [run for run in runs if not _suites(run).isdisjoint(self.suites)]
        chosen = [(placed, parts_of(placed.run)) for placed in runs]
        every = [part for _, parts in chosen for part in parts]
        _check("split or subtask", self.splits, {part.name for part in every})
        if not isinstance(self.checkpoints, str):
            _check("step", self.checkpoints, {part.step for part in every} - {None})
        return [(placed, self._kept(placed, parts)) for placed, parts in chosen]

    def _kept(self, placed: Placed, parts: Sequence[Part]) -> list[Part]:
        steps = [part.step for part in parts]
        named = {"all": steps, "last": steps[-1:], "mean": placed.run.steps or steps}
        wanted = named[self.checkpoints] if isinstance(self.checkpoints, str) else self.checkpoints
        return [
            part
            for part in parts
            if part.step in wanted and (not self.splits or part.name in self.splits)
        ]


def _suites(placed: Placed) -> set[str]:
    """The evaluator's name, and that of the user's data if it has one."""
    data_name = {placed.cell.data_name} if placed.cell.data_name else set()
    return {placed.run.evaluator, *data_name}


def _check(what: str, wanted: Iterable[object], known: Collection[object]) -> None:
    for name in wanted:
        if name not in known:
            raise unknown(what, str(name), map(str, known))


class ItemTable(NamedTuple):
    table: pa.Table  # The user's columns hold text, as it was typed.
    users_columns: Sequence[str]

    def typed(self) -> pa.Table:
        """With numbers in those of the user's columns that hold nothing else."""
        columns = dict(zip(self.table.column_names, self.table.columns, strict=True))
        return pa.table(columns | {n: item_files.typed(columns[n]) for n in self.users_columns})


class _Piece(NamedTuple):
    """The rows of one `Part`."""

    rows: int
    run: Columns
    place: Columns
    text: Columns
    outcomes: Columns
    users: Columns


def item_table(folders: files.Paths, out: files.PathLike | None, chosen: Selection) -> ItemTable:
    if out is not None:
        item_files.check_name(out)
    runs = [placed for placed in finished_runs(folders) if parts_of(placed.run)]
    reader, filler, pieces = ItemReader(), _Filler(), list[_Piece]()
    settings = unlabelled_settings(list(dict.fromkeys(placed.cell for placed in runs)))
    has_rules = len({placed.cell.scoring for placed in runs} - {None}) > 1
    common_targets = functools.cache(_common_targets)
    for placed, parts in chosen.among(runs):
        is_unedited = placed.cell.role == "baseline"
        targets = common_targets(placed.experiment) if is_unedited else placed.cell.targets
        described = _described(placed, settings[placed.cell])
        if has_rules:
            described["scoring"] = placed.cell.scoring
        try:
            pieces += _pieces(placed.run, described, targets, parts, reader, filler)
        except InputError as error:
            logger.warning(f"Left out: the items of {placed.run.folder}. {error}")
    if not pieces:
        raise InputError(
            "There are no items to list. They come from a finished `finetune`, from `evaluate"
            " --out` and from measures. Name a folder that holds some, or narrow the choice less."
        )
    table = _joined(pieces, filler)
    if out is not None:
        is_typed = item_files.keeps_types(out)
        item_files.write(table.typed() if is_typed else table.table, out)
    return table


class _Filler:
    """Columns that repeat one value. Each is made once, and shared by all that need it."""

    def __init__(self) -> None:
        self.nulls = functools.cache(pa.nulls)
        self._repeated = functools.lru_cache(maxsize=None, typed=True)(pa.repeat)

    def columns(self, values: Mapping[str, Any], rows: int) -> Columns:
        return {name: self._repeated(value, rows) for name, value in values.items()}


def _described(placed: Placed, settings: Mapping[str, Label]) -> dict[str, object]:
    """The columns that name a run. Its `settings` stand beside its labels."""
    run = placed.run
    described: dict[str, object] = {
        "run": run.name,
        "experiment": placed.experiment.name,
        "scale": placed.experiment.scale,
        "cell": placed.cell_number,
        "marks": ", ".join(run.marks) or None,
        "pretraining_seed": run.labels.get("pretraining_seed", run.pretraining_seed),
        "seed": run.seed,
    }
    if placed.cell.role:
        described["role"] = placed.cell.role
    for name, value in {**placed.labels, **settings}.items():
        if name != "pretraining_seed":
            is_listed = isinstance(value, list | tuple)  # As a control such as `only` is.
            described[f"label.{name}"] = ", ".join(map(str, value)) if is_listed else value
    return described


def _common_targets(experiment: RunSet) -> Collection[str]:
    """An unedited run has those of its experiment's filters, if they all have the same."""
    conditions = (run.condition for run in experiment.runs if run.condition)
    of_filters = {frozenset(condition.targets) for condition in conditions if condition.targets}
    return of_filters.pop() if len(of_filters) == 1 else ()


def _pieces(
    run: Run,
    described: Mapping[str, object],
    targets: Collection[str],
    parts: Sequence[Part],
    reader: ItemReader,
    filler: _Filler,
) -> list[_Piece]:
    pieces = []
    for part in parts:
        if not (read := reader.read(part)):
            continue
        texts, outcomes = read
        rows = len(texts.ours["item_id"])
        place = {
            "step": part.step,
            "in_mean": run.is_in_mean(part.step),
            "evaluator": run.evaluator,
            "split": part.name if run.scores_outputs else None,
            "subtask": None if run.scores_outputs else part.name,
        }
        if targets and not run.scores_outputs:
            place["targeted"] = int(part.name in targets)
        repeated = filler.columns(described, rows), filler.columns(place, rows)
        pieces.append(_Piece(rows, *repeated, texts.ours, outcomes, texts.theirs))
    return pieces


def _joined(pieces: Sequence[_Piece], filler: _Filler) -> ItemTable:
    sizes = [piece.rows for piece in pieces]
    of_runs = _stacked([piece.run for piece in pieces], sizes, filler)
    place = _stacked([piece.place for piece in pieces], sizes, filler)
    users = _stacked([piece.users for piece in pieces], sizes, filler)
    # One suite may have as its text what another has among its outcomes.
    shared = _stacked([piece.outcomes | piece.text for piece in pieces], sizes, filler)
    text = [name for piece in pieces for name in piece.text]
    first = [name for name in _FIRST_OUTCOMES if name in shared]
    of_items = dict(place)
    for name in dict.fromkeys([*text, *first, *shared]):
        of_items[_free(_for_formulas(name), {*of_runs, *of_items}, "item_")] = shared[name]
    ours: dict[str, pa.ChunkedArray] = {}
    for name, column in of_runs.items():
        spelled = _for_formulas(name.removeprefix("label."))
        ours[_free(spelled, {*ours, *of_items}, "label_")] = column
    ours |= of_items
    theirs: dict[str, pa.ChunkedArray] = {}
    for name, column in users.items():
        taken = {*ours, *theirs, *users} if name in ours else ()
        theirs[_free(name, taken, "file_")] = column
    filled = {
        name: column
        for name, column in ours.items()
        if column.null_count < len(column) or name == "step"
    }
    return ItemTable(pa.table(filled | theirs), list(theirs))


def _stacked(
    pieces: Sequence[Columns], sizes: Sequence[int], filler: _Filler
) -> dict[str, pa.ChunkedArray]:
    """Each column that any piece has. It is empty for the rows of the others."""
    stacked = {}
    for name in dict.fromkeys(name for piece in pieces for name in piece):
        kind = _common_type({piece[name].type for piece in pieces if name in piece})
        chunks = [
            piece[name].cast(kind) if name in piece else filler.nulls(size, kind)
            for piece, size in zip(pieces, sizes, strict=True)
        ]
        stacked[name] = pa.chunked_array(chunks, kind)
    return stacked


def _common_type(kinds: set[pa.DataType]) -> pa.DataType:
    kinds = kinds - {pa.null()}
    if len(kinds) < 2:
        return kinds.pop() if kinds else pa.float64()
    if pa.string() in kinds:
        return pa.string()
    return pa.float64() if pa.float64() in kinds else pa.int64()


def _for_formulas(name: str) -> str:
    """A name that both R and Python take as it is."""
    plain = re.sub(r"\W+", "_", name).strip("_")
    return plain if plain[:1].isalpha() and not keyword.iskeyword(plain) else f"x_{plain}"


def _free(name: str, taken: Collection[str], prefix: str) -> str:
    while name in taken:
        name = prefix + name
    return name
