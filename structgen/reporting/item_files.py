"""The table of items as a file: CSV or TSV that no spreadsheet takes for formulas, or Parquet."""

import os
import re
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from structgen import files, tables
from structgen.errors import InputError
from structgen.tables.formulas import FORMULA_START, guarded

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_PARQUET = ".parquet"
# 007 is a name, and a float cannot hold more than 15 digits of a whole number.
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14}|(?=\.\d))(\.\d+)?([eE][-+]?\d{1,2})?", re.ASCII)
_TRUTH_VALUES = {"true": True, "false": False}


def check_name(path: files.PathLike) -> None:
    if _extension(path) not in (*_SEPARATORS, _PARQUET):
        raise InputError(f"{path}: its name chooses the format. End it in .csv, .tsv or .parquet.")


def keeps_types(path: files.PathLike) -> bool:
    return _extension(path) == _PARQUET


def write(table: pa.Table, path: files.PathLike) -> None:
    with files.writing(path) as stream:
        if keeps_types(path):
            pyarrow.parquet.write_table(table, stream)
        else:
            _write_text(table, stream, _SEPARATORS[_extension(path)])


def typed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Numbers or truth values, if that is all it holds and no two spellings would become one."""
    distinct = column.unique().drop_null().to_pylist()
    cells = [cell for cell in distinct if cell not in ("", *tables.NO_VALUE)]
    values: list[float]
    if all(cell.lower() in _TRUTH_VALUES for cell in cells):
        values = [_TRUTH_VALUES[cell.lower()] for cell in cells]
    elif all(cell and _NUMBER.fullmatch(cell) for cell in cells):
        values = [int(cell) if cell.lstrip("-").isdigit() else float(cell) for cell in cells]
    else:
        return column
    if not cells or len(set(values)) < len(cells):
        return column
    return pc.take(pa.array(values), pc.index_in(column, value_set=pa.array(cells)))


def _extension(path: files.PathLike) -> str:
    return os.path.splitext(os.fspath(path))[1].lower()


def _write_text(table: pa.Table, stream: IO[bytes], separator: str) -> None:
    names = list(map(guarded, table.column_names))
    schema = table.rename_columns(names).schema
    options = pyarrow.csv.WriteOptions(delimiter=separator)
    with pyarrow.csv.CSVWriter(stream, schema, write_options=options) as writer:
        for batch in table.to_batches():
            writer.write_batch(pa.record_batch(list(map(_guarded, batch.columns)), schema=schema))


def _guarded(cells: pa.Array) -> pa.Array:
    if cells.type != pa.string():
        return cells
    suspects = pc.fill_null(pc.match_substring_regex(cells, FORMULA_START), False)
    texts = [guarded(cell) for cell in cells.filter(suspects).to_pylist()]
    return pc.replace_with_mask(cells, suspects, pa.array(texts, pa.string())) if texts else cells
