"""Pairs from a table or from JSON lines. A column is known by its name or by its content."""

import functools
import itertools
import logging
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

from etils import epath

from structgen import files, tables
from structgen.corpora.sources import plain_name
from structgen.errors import InputError
from structgen.eval import suite_files
from structgen.eval.pairs import labelled_sentences
from structgen.eval.suite_items import ItemLine, Pair, read_items
from structgen.tables import Choice, Column, Sheet, columns

logger = logging.getLogger(__name__)

Layout = Sequence[Column]


def _sentences(role: str, *words: str) -> Column:
    forms = ("{}", "sentence {}", "{} sentence", "sentences {}", "{} sentences", "{} (sentence)")
    return Column(role, tuple(form.format(word) for word in words for form in forms))


_CONTEXTS = ("contexts", "context sentence", "context (optional)", "preceding context", "preamble")
_CONTEXT = Column("context", _CONTEXTS, required=False)
_SUBTASK = Column("subtask", required=False)
_OPTIONAL = (_CONTEXT, _SUBTASK, Column("prefix", ("prefixes",), required=False))
_PAIRED = (
    _sentences("good", "good", "grammatical", "acceptable"),
    _sentences("bad", "bad", "ungrammatical", "unacceptable"),
)
_FRAME = Column("frame", ("sentence",), required=False)  # It counts only where it has a gap.
_RUBLIMP = (Column("good", ("source_sentence",)), Column("bad", ("target_sentence",)))
_SENTENCE = Column("sentence", ("sentences", "sent", "text"))
_ITEM = Column("item", ("item_id", "item_number", "pair", "pair_id"), required=False)
_LABELS = ("grammatical", "grammaticality", "acceptable", "acceptability", "judgement", "judgment")
# The first whose columns a file has is its layout.
_LAYOUTS: Sequence[Layout] = (
    (*_PAIRED, _FRAME, *_OPTIONAL),
    (_sentences("good", "correct"), _sentences("bad", "incorrect", "wrong"), _FRAME, *_OPTIONAL),
    (
        _sentences("good", "gram", "well-formed", "good sent", "sent good"),
        _sentences("bad", "ungram", "ill-formed", "bad sent", "sent bad"),
        _FRAME,
        *_OPTIONAL,
    ),
    # MultiBLiMP. Its column `prefix` repeats the start of both sentences.
    (Column("good", ("sen",)), Column("bad", ("wrong_sen",)), _SUBTASK),
    # RuBLiMP. Corpora of corrected errors have the same two names, and their source is the bad one.
    (*_RUBLIMP, Column("pid"), *_OPTIONAL),
    (*_RUBLIMP, Column("phenomenon"), *_OPTIONAL),
    (_SENTENCE, Column("label", _LABELS), _ITEM, *_OPTIONAL),
    (_SENTENCE, Column("condition"), _ITEM, *_OPTIONAL),
)
_ROLES = ("good", "bad", "context", "prefix", "frame", "subtask", "sentence", "label", "item")
# The table of items has these under names of its own, and any other column under the user's.
_ROLES_OF_OURS = ("good", "bad", "sentence", "label", "context", "subtask")
# What the scripts of CLAMS, and those of Goldberg for Marvin and Linzen's items, write for BERT.
_FOR_BERT = ("forbert.tsv", "marvin_linzen_dataset.tsv")
_COLUMNS_FOR_BERT = {"subtask": "1", "good": "3", "bad": "4"}
_GAP = re.compile(r"_{2,}|\[MASK\]|<mask>")
_NO_TEXT = re.compile(r"[\d.,]+|true|false", re.IGNORECASE)
_DASHES = ("-", "--", "\u2013", "\u2014")  # As people mark a cell that has nothing.
_REMEDY = (
    "Call them good and bad, or name them with --columns GOOD,BAD. With one sentence in each row,"
    " use --columns sentence=COLUMN,label=COLUMN."
)


def chosen_columns(listed: tables.Listed) -> Choice:
    return tables.parse_choice(listed, _ROLES, ("good", "bad"))


def read(path: epath.Path, chosen: Choice, *, as_first: bool = False) -> list[tuple[str, Pair]]:
    """Each pair with its subtask, which may be empty.

    `as_first` is for an evaluation that began before prefixes were read and blanks were filled.
    """
    layouts = [layout for layout in _LAYOUTS if set(chosen) <= {c.name for c in layout}]
    layouts = [_LAYOUTS[0]] if chosen.keys() >= {"good", "bad"} else layouts
    if not layouts:
        raise InputError("--columns takes either good and bad, or sentence and label. Drop some.")
    if as_first:
        layouts = [(*_PAIRED, Column("context", required=False), _SUBTASK)]
    sheets = _sheets(path)
    if sheets[0].title is None and tables.opens_json(sheets[-1].head[0].cells[0]):
        lines = _read_json(path, layouts, chosen)
    else:
        lines = _read_table(path, sheets, layouts, chosen)
        lines = lines if as_first else list(_with_subtasks_filled(lines))
    if not lines:
        raise InputError(f"{path}: has no pairs below its header. Write one in each row.")
    if "sentence" in lines[0].fields:
        lines = labelled_sentences.paired(lines)
    _check_prefixes(lines)
    pairs = list(map(_pair, lines))
    sides = zip(*((pair.good, pair.bad) for pair in pairs), strict=True)
    has_context = any(pair.context for pair in pairs)
    if not has_context and any(all(map(_NO_TEXT.fullmatch, side)) for side in sides):
        raise InputError(
            f"{lines[0].place}: the good or the bad column holds numbers or labels, and no"
            " sentences. Name those with --columns GOOD,BAD, or sentence=COLUMN,label=COLUMN."
        )
    return [(_subtask(pair.line, as_first), pair) for pair in pairs]


def _sheets(path: epath.Path) -> list[Sheet]:
    if suite_files.has_extension(path, (".pickle", ".pkl")):
        raise InputError(
            f"{path}: is a pickle, which could run code when it is read. Give a table. CLAMS has"
            " the items of Marvin and Linzen as tables, in en_evalset."
        )
    sheets = tables.sheets_of(str(path), functools.partial(files.open_bytes, path))
    if not (sheets and sheets[-1].head):
        raise InputError(f"{path}: has no items. Get a whole copy, or remove the file.")
    return sheets


def _read_json(path: epath.Path, layouts: Sequence[Layout], chosen: Choice) -> list[ItemLine]:
    """Each line, with its fields under the names of their roles."""
    lines, known = [], dict[tuple[str, ...], dict[str, str]]()
    for line in read_items(path):
        if (names := tuple(line.fields)) not in known:
            known[names] = _fields_by_role(line, layouts, chosen)
        by_role = {role: line.fields[name] for role, name in known[names].items()}
        used = [name for role, name in known[names].items() if role in _ROLES_OF_OURS]
        lines.append(ItemLine(path, line.number, by_role, tables.further_fields(line.fields, used)))
    return lines


def _fields_by_role(line: ItemLine, layouts: Sequence[Layout], chosen: Choice) -> dict[str, str]:
    names = list(line.fields)
    for layout in layouts:
        needed = {column.name for column in layout if column.required} | set(chosen)
        if needed <= columns.matches(names, layout, chosen).keys():
            positions = columns.positions(names, layout, chosen, line.place)
            return {role: names[at] for role, at in positions.items()}
    raise InputError(
        f"{line.place}: lacks a good or a bad sentence among its fields, {names[:12]}. {_REMEDY}"
    )


def _read_table(
    path: epath.Path, sheets: Sequence[Sheet], layouts: Sequence[Layout], chosen: Choice
) -> list[ItemLine]:
    """Each row, with its cells under the names of their roles."""
    layout = next((each for each in layouts if tables.find_header(sheets, each, chosen)), None)
    if not (layout or chosen):
        if unheaded := labelled_sentences.read_unheaded(path, sheets):
            return unheaded
        chosen = _COLUMNS_FOR_BERT if plain_name(path) in _FOR_BERT else {}
    is_text = not (tables.is_table(path) or chosen or layout)
    remedy = "For pairs of lines, each bad one first, use --suite zorro." if is_text else _REMEDY
    table = tables.read(path, layout or layouts[0], chosen, remedy=remedy)
    if table.header and layout is not _LAYOUTS[0] and "good" in table.positions:
        good, bad = (table.cell(table.header, role) for role in ("good", "bad"))
        logger.info(f"{path}: the column {good!r} is good, and {bad!r} is bad.")
    if table.positions.keys() & {"context", "prefix", "frame"}:  # The pair may be single words.
        for role in table.positions.keys() & {"good", "bad"}:
            table.check_as_typed(table.positions[role])
    used = [at for role, at in table.positions.items() if role in _ROLES_OF_OURS]
    further = tables.further_columns(table.header.cells if table.header else (), table.width, used)
    return [
        ItemLine(path, row.line, _cells(row, table.positions), _cells(row, further))
        for row in table.rows
    ]


def _cells(row: tables.Row, positions: Mapping[str, int]) -> dict[str, str]:
    return {name: row.cells[at] for name, at in positions.items()}


def _with_subtasks_filled(lines: Sequence[ItemLine]) -> Iterator[ItemLine]:
    """A merged cell is saved as its text in the first of its rows, and blanks in the others."""
    names = [line.fields.get("subtask", "") for line in lines]
    is_repeated = any(name and name == below for name, below in itertools.pairwise(names))
    first = None
    for line, name in zip(lines, names, strict=True):
        first = line if name else first
        if first and not name and is_repeated:
            raise InputError(
                f"{line.place}: has no subtask, while other rows repeat theirs. Fill it in."
            )
        if first and first.fields.get("context") and not (name or line.fields["context"]):
            raise InputError(
                f"{line.place}: has no context, and may share that of line {first.number} as it"
                " does the subtask. Fill it in, or write NA for none."
            )
        filled = {"subtask": first.fields["subtask"]} if first else {}
        yield line.with_fields(filled)


def _check_prefixes(lines: Sequence[ItemLine]) -> None:
    for above, line in itertools.pairwise(lines):
        if line.fields.get("prefix") == "" and _prefix(above):
            raise InputError(
                f"{line.place}: has no prefix, and may share that of line {above.number}. Fill it"
                " in, or write NA for none."
            )


def _optional(line: ItemLine, role: str) -> str:
    if line.fields.get(role) in (None, *tables.NO_VALUE):
        return ""
    text = line.text(role, may_be_empty=True).strip()
    return "" if role != "subtask" and text in _DASHES else text


def _subtask(line: ItemLine, as_first: bool) -> str:
    if isinstance(number := line.fields.get("subtask"), int | float):
        return str(number)
    name = _optional(line, "subtask")
    return name if as_first else " ".join(unicodedata.normalize("NFC", name).split())


def _pair(line: ItemLine) -> Pair:
    for role in ("good", "bad"):
        if line.fields[role] in tables.NO_VALUE:
            raise InputError(f"{line.place}: {role} is {line.fields[role]}. Give it some text.")
    context = " ".join(filter(None, [_optional(line, "context"), _prefix(line)]))
    good, bad = line.text("good").strip(), line.text("bad").strip()
    if len(around := _GAP.split(str(line.fields.get("frame")))) == 2 and not _fills(good, *around):
        good, bad = good.join(around), bad.join(around)
    return Pair(line, context, good, bad)


def _fills(sentence: str, before: str, after: str) -> bool:
    """Whether it is the whole sentence already, and not only what goes in the gap."""
    return sentence.startswith(before) and sentence.endswith(after)


def _prefix(line: ItemLine) -> str:
    """Empty if the sentences begin with it already."""
    if not (prefix := _optional(line, "prefix")):
        return ""
    good, bad = (_begins_with(line.text(role), prefix) for role in ("good", "bad"))
    if good != bad:
        raise InputError(
            f"{line.place}: only the {'good' if good else 'bad'} sentence begins with the prefix"
            f" {prefix[:60]!r}. Write it in both or in neither, or rename the column."
        )
    return "" if good else prefix


def _begins_with(sentence: str, prefix: str) -> bool:
    """In whole words, whatever the letter case, spacing, punctuation and marks."""
    words, first_words = (
        re.findall(
            r"[\u0e00-\u0eff\u3040-\u9fff]|\w+", unicodedata.normalize("NFC", text).casefold()
        )
        for text in (sentence, prefix)
    )
    return words[: len(first_words)] == first_words
