"""A finished run's items and their outcomes, read from its folder as columns.

A grid has millions of rows, and its runs share their items. So each text is read once, and all its
checkpoints and runs point at the same Arrow arrays.
"""

import collections
import functools
import io
import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from etils import epath

from structgen import files
from structgen.checksums import Checksums
from structgen.errors import DamageError
from structgen.eval import items
from structgen.eval.items import Item
from structgen.eval.stored.earlier_items import EarlierItems
from structgen.eval.stored.runs import Run
from structgen.eval.suite_files import file_name

Columns = dict[str, pa.Array]
Line = Mapping[str, Any]  # Of a file in an evaluation's items/.

# The names in an item's file that a formula cannot hold, or that would mislead beside the text.
_RENAMED = {
    "class": "opening_class",
    "whole": "output_class",
    "good": "good_score",
    "bad": "bad_score",
    "item": "item_number",
}
_OF_PREFERENCE = {"hierarchical": "good_sentence", "linear": "bad_sentence"}
# Each is 1 where a class has that value, so that its mean is the share of that name.
_SHARES = {
    "hierarchical": ("opening_class", "hierarchical"),
    "linear": ("opening_class", "linear"),
    "linear_sequence_accuracy": ("output_class", "linear"),
}
_REMEDY = "Restore it from a copy."
_VERDICT_TYPES = dict.fromkeys(("whole", "fronted", "deleted", "class"), pa.string())


class Texts(NamedTuple):
    ours: Columns  # From `item_id` on.
    theirs: Columns  # The further columns of the user's file.


class Part(NamedTuple):
    """A split or subtask at one checkpoint. Nothing of it has been read yet."""

    run: Run  # Of a measure, the evaluation at that step.
    step: int | None
    name: str


def parts_of(run: Run) -> list[Part]:
    if run.kind == "finetune":
        splits = run.results.examples
        return [Part(run, step, split) for step in run.scored_steps for split in splits]
    if run.kind != "evaluate":
        return []
    return [
        Part(evaluation, evaluation.steps[0] if evaluation.steps else None, name)
        for evaluation in run.series or [run]
        for name in evaluation.results.subtasks
    ]


class ItemReader:
    def __init__(self) -> None:
        self._texts: dict[str, Texts | None] = {}
        self._earlier = EarlierItems()
        self._file_digest = functools.cache(files.file_digest)

    def read(self, part: Part) -> tuple[Texts, Columns] | None:
        """The items and their outcomes. None if the evaluator gave no items."""
        outcomes = self._of_task(part) if part.run.scores_outputs else _of_suite(part)
        if not outcomes:
            return None
        count = len(next(iter(outcomes.values())))
        texts = self._texts_of(part) or _numbered(part, outcomes, count)
        if len(texts.ours["item_id"]) != count:
            raise DamageError(
                f"{part.run.folder} has {count:,} outcomes of {part.name}, for"
                f" {len(texts.ours['item_id']):,} items",
                _REMEDY,
            )
        # An outcome may repeat its item's text: its `input` is the tag and the source.
        repeated = {*texts.ours, "input"} if "source" in texts.ours else texts.ours
        return texts, {name: cells for name, cells in outcomes.items() if name not in repeated}

    def _texts_of(self, part: Part) -> Texts | None:
        run, name = part.run, part.name
        path = items.path_of(run.folder, file_name(name))
        if path.is_file():
            return self._once([name, self._file_digest(path)], name, lambda: items.read(path))
        assert run.record
        key = [name, run.record.task, run.record.suite, run.record.data, run.record.sources]
        if run.scores_outputs:
            return self._once(key, name, lambda: self._earlier.examples(run, name))
        return self._once(key, name, lambda: self._earlier.of_files(run, name))

    def _once(self, key: object, name: str, read: Callable[[], Sequence[Item]]) -> Texts | None:
        if (digest := files.digest(key)) not in self._texts:
            asked = read()
            self._texts[digest] = _as_texts(name, asked) if asked else None
        return self._texts[digest]

    def _of_task(self, part: Part) -> Columns:
        run = part.run
        outputs = _of_checkpoint(part) if run.kind == "finetune" else _columns_of(_lines(part))
        if "counts" not in outputs:
            verdicts = self._earlier.verdicts(
                run,
                part.name,
                outputs["prediction"].to_pylist(),
                outputs["class"].to_pylist() if "class" in outputs else None,
            )
            outputs = {"prediction": outputs["prediction"], **_columns_of(verdicts)}
        return _with_shares({_RENAMED.get(name, name): cells for name, cells in outputs.items()})


def _column_of(values: Sequence[Any]) -> pa.Array:
    """Truth values become 1 and 0, which a model can be fitted to, and mixed values become text."""
    try:
        column = pa.array(values)
    except (pa.ArrowException, OverflowError, UnicodeEncodeError):
        return pa.array(map(_as_text, values), pa.string())
    if pa.types.is_nested(column.type):
        return pa.array(map(_as_text, values), pa.string())
    return _as_numbers(column)


def _columns_of(rows: Sequence[Mapping[str, Any]], prefix: str = "") -> Columns:
    """A value that has keys of its own gets a column for each."""
    columns: Columns = {}
    for name in dict.fromkeys(itertools.chain.from_iterable(rows)):
        values = [row.get(name) for row in rows]
        if all(isinstance(value, dict) for value in values):
            columns |= _columns_of(values, f"{prefix}{name}_")  # type: ignore[arg-type]
        else:
            columns[prefix + name] = _column_of(values)
    return columns


def _as_text(value: Any) -> str | None:
    if value is None:
        return None
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()


def _as_numbers(column: pa.Array) -> pa.Array:
    return column.cast(pa.int32()) if pa.types.is_boolean(column.type) else column


def _as_texts(name: str, asked: Sequence[Item]) -> Texts:
    """An item that its file repeats gets another id each time."""
    seen, ids = collections.Counter[tuple[str, str | None]](), []
    for item in asked:
        seen[key := (item.id, item.text.get("condition"))] += 1
        ids.append(f"{name}-{item.id}" if seen[key] == 1 else f"{name}-{item.id}-{seen[key]}")
    return Texts(
        {"item_id": pa.array(ids), **_columns_of(_filled(item.text for item in asked))},
        _columns_of([item.columns for item in asked]),
    )


def _filled(rows: Iterable[Mapping[str, str]]) -> list[dict[str, str | None]]:
    return [{name: cell or None for name, cell in row.items()} for row in rows]


def _numbered(part: Part, outcomes: Columns, count: int) -> Texts:
    """Without their text, items are known by their data's fingerprint and their place in it."""
    assert part.run.record
    data = part.run.record.data
    digest = files.digest(data.get(part.name, data))[:8]
    numbers = outcomes["item_number"].to_pylist() if "item_number" in outcomes else None
    ids = [f"{part.name}-{digest}-{number}" for number in numbers or range(1, count + 1)]
    return Texts({"item_id": pa.array(ids)}, {})


def _content(folder: epath.Path, name: str) -> bytes:
    path = folder / name
    if finding := Checksums(folder).damage(path):
        raise DamageError(finding, _REMEDY)
    with files.open_bytes(path) as stream:
        return stream.read()


def _lines(part: Part) -> list[Line]:
    name = f"items/{file_name(part.name)}.jsonl"
    content = _content(part.run.folder, name)
    try:
        lines = json.loads(b"[%b]" % b",".join(content.splitlines()))
    except ValueError as error:
        raise DamageError(f"{part.run.folder / name} is damaged ({error})", _REMEDY) from None
    # A user's evaluator may give a bare number for each item.
    return [line if isinstance(line, dict) else {"value": line} for line in lines]


def _of_checkpoint(part: Part) -> Columns:
    folder, stem = part.run.folder, f"predictions/{part.name}-{part.step}"
    outputs = {"prediction": _lines_of_text(folder, f"{stem}.txt")}
    if (folder / f"{stem}.verdicts.tsv").is_file():
        verdicts = pyarrow.csv.read_csv(
            io.BytesIO(_content(folder, f"{stem}.verdicts.tsv")),
            parse_options=pyarrow.csv.ParseOptions(delimiter="\t"),
            convert_options=pyarrow.csv.ConvertOptions(
                column_types=_VERDICT_TYPES, null_values=[""], strings_can_be_null=True
            ),
        )
        for name in verdicts.column_names:
            outputs[name] = _as_numbers(verdicts[name].combine_chunks())
    elif (folder / f"{stem}.classes.txt").is_file():
        outputs["class"] = _lines_of_text(folder, f"{stem}.classes.txt")
    return outputs


def _lines_of_text(folder: epath.Path, name: str) -> pa.Array:
    return pa.array(_content(folder, name).decode(errors="replace").split("\n")[:-1], pa.string())


def _with_shares(outputs: Columns) -> Columns:
    """An output that is in no share has no number, so each column's mean is the run's score."""
    counts = outputs.pop("counts").cast(pa.bool_())
    outcome = pc.if_else(outputs["correct"].cast(pa.bool_()), "correct", "wrong")
    for share, (column, value) in _SHARES.items():
        outputs[share] = _as_numbers(pc.equal(outputs[column].cast(pa.string()), value))
    for name, cells in outputs.items():
        if pa.types.is_integer(cells.type):
            outputs[name] = pc.if_else(counts, cells, None)
    return {"outcome": pc.if_else(counts, outcome, "left_out"), **outputs}


def _of_suite(part: Part) -> Columns:
    assert part.run.record
    suite, lines = part.run.record.suite, _lines(part)
    if suite == "syntaxgym":
        lines = [row for line in lines for row in _by_condition(line)]
    elif suite == "glue":
        lines = list(map(_classified, lines))
    renamed = _RENAMED | _OF_PREFERENCE if suite == "preference" else _RENAMED
    columns = {renamed.get(name, name): cells for name, cells in _columns_of(lines).items()}
    if "correct" not in columns and _has(columns, "outcome", pa.string()):
        columns["correct"] = _as_numbers(pc.equal(columns["outcome"], "correct"))
    if all(_has(columns, name, pa.float64()) for name in ("good_score", "bad_score")):
        columns["margin"] = pc.subtract(columns["good_score"], columns["bad_score"])
    return columns


def _has(columns: Columns, name: str, kind: pa.DataType) -> bool:
    """A user's evaluator may mean something else by a name."""
    return name in columns and columns[name].type == kind


def _by_condition(line: Line) -> Iterator[Line]:
    """A verdict is on the whole item, so only its first row has the numbers, which count once."""
    verdicts = {"correct": line["outcome"] == "correct"}
    for number, outcome in enumerate(line["predictions"], 1):
        verdicts[f"formula_{number}"] = outcome == "correct"
    for condition, bits in line["bits"].items():
        total = None if None in bits.values() else sum(bits.values())
        row = {"item": line["item"], "condition": condition, "outcome": line["outcome"], **verdicts}
        yield row | {"bits": total} | {f"bits_{region}": value for region, value in bits.items()}
        verdicts = {}


def _classified(line: Line) -> Line:
    label, predicted = line["label"], line["prediction"]
    outcome = "correct" if predicted == label else "wrong"
    return {
        "line": line["line"],
        "outcome": "tie" if predicted is None else outcome,
        "gold_label": label,
        "predicted_label": predicted,
        "logit": {str(number): logit for number, logit in enumerate(line["logits"])},
        "cut": line["cut"],
    }
