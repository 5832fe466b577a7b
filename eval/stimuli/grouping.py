"""Which columns of a table of words part its texts and order their words, and what is in doubt."""

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from structgen.errors import InputError
from structgen.eval.stimuli import columns as known
from structgen.eval.stimuli.columns import Columns, Indices, as_count
from structgen.eval.stimuli.word_rows import Assembler, Gap, Misfit, Slots

_MOST_CONDITIONS = 4  # Of one item, in a column whose name does not say that it holds conditions.
_MOST_HOLES = 2  # The regions that a condition may lack.


class Grouping(NamedTuple):
    item: Indices  # The columns that tell one text from another.
    position: Indices  # Those that order its words. With none, the file does.
    texts: list[Slots]


def group(columns: Columns, word: int) -> Grouping:
    """Tries the groupings that the header allows, and takes the first that gives whole texts."""
    rows, misfits = Assembler(columns, word), []
    for item, position in _candidates(columns, word):
        try:
            grouping = Grouping(item, position, rows.texts(item, position))
        except Misfit as misfit:
            misfits.append((misfit, item, position))
        else:
            _refuse_doubtful(rows, grouping)
            return grouping
    first, item, position = misfits[0]
    repair = "Add the rows that are missing" if isinstance(first, Gap) else "Correct the row"
    options = [
        f"{_option(rows, item=keys, position=order)} (texts: {len(texts):,})"
        for keys, order, texts in itertools.islice(_alternatives(rows, item, position), 2)
    ]
    if not options:
        raise InputError(f"{first} {repair}, or name other columns: --columns item=A+B,position=C.")
    raise InputError(
        f"{first} {repair}. If the table has just what was read, group and order its words with"
        f" {' or '.join(options)}."
    )


def _candidates(columns: Columns, word: int) -> Iterator[tuple[Indices, Indices]]:
    def named(keys: Sequence[str]) -> Indices:
        return tuple(column for column in columns.named(keys) if column != word)

    counters: list[Indices] = [(c,) for c in named(known.POSITION) if not columns.with_text([c])]
    given_item, given_position = columns.given("item"), columns.given("position")
    # Within an item, a sentence's number may stand for a condition or for the next sentence.
    item = named(known.ITEM) or named(known.TRIAL) or named(known.SENTENCE_NUMBER)
    item += named(known.CONDITION)
    for position in (counters or [()]) if given_position is None else [given_position]:
        if given_item is not None:
            yield given_item, position
            continue
        if position:
            yield item, position
        yield item + named(known.READER), position


def _unused(rows: Assembler, item: Indices, position: Indices) -> list[int]:
    return [c for c in range(rows.columns.table.width) if c not in (rows.word, *item, *position)]


def _alternatives(rows: Assembler, item: Indices, position: Indices) -> Iterator[Grouping]:
    """The groupings near this one that give whole texts. No other is offered as a remedy."""
    for column in _unused(rows, item, position):
        finer = [((*item, column), position), (item, (column, *position))] if position else []
        for keys, order in (*finer, (item, (column,))):
            if texts := rows.attempt(keys, order):
                yield Grouping(keys, order, texts)
    if not position:
        return
    # Positions may run on from one item or sentence to the next.
    texts = rows.attempt((), position)
    if item and texts and all(len(slot) == 1 for slot in texts[0]) and rows.attempt(item, ()):
        yield Grouping((), position, texts)
    counts = [as_count(cell) for cell in rows.columns.cells[position[-1]]]
    for keys in dict.fromkeys([item, item + rows.columns.named(known.READER)]):
        texts = rows.attempt(keys, ()) if None not in counts else []
        in_file = [[counts[row] or 0 for (row,) in slots] for slots in texts]
        if texts and all(numbers == sorted(numbers) for numbers in in_file):
            yield Grouping(keys, (), texts)


def _refuse_doubtful(rows: Assembler, grouping: Grouping) -> None:
    """A column of an unknown name may part these texts, or put their words in another order."""
    columns, (item, position, texts) = rows.columns, grouping
    unused = _unused(rows, item, position)

    def doubt(column: int, may: str, if_so: str, if_not: str) -> InputError:
        return InputError(
            f"{columns.table.name}: {columns.shown([column])} may {may}. If it does, give {if_so}."
            f" If not, give {if_not}."
        )

    if not position and "position" not in columns.chosen:
        for column in unused:
            if rows.attempt(item, (column,)) not in ([], texts):
                options = (_option(rows, item=item, position=each) for each in ((column,), ()))
                raise doubt(column, "give the order of the words", *options)
    if "item" in columns.chosen:
        return
    is_suspect = _hides_gap if position else _changes_seldom
    for slots, column in itertools.product(texts, unused):
        if is_suspect(columns, column, slots):
            options = (_option(rows, item=each) for each in ((*item, column), item))
            raise doubt(column, "tell one text from another", *options)
    if not (item or position):
        raise InputError(
            f"{columns.table.name}: no column says which words make up a text. Add one called item."
            f" If they are all one text, give {_option(rows, item=())}. To score each word alone,"
            f" give --columns sentence={rows.word + 1}."
        )


def _changes_seldom(columns: Columns, column: int, slots: Slots) -> bool:
    """Whether the column changes only between stretches of words, as a condition would."""
    values = (columns.cells[column][row] for (row,) in slots)
    lengths = [len(list(run)) for _, run in itertools.groupby(values)]
    return len(lengths) > 1 and min(lengths) > 1


def _hides_gap(columns: Columns, column: int, slots: Slots) -> bool:
    """Whether the column may name a condition that lacks a word, which another would lend it."""
    readers, cells = columns.named(known.READER), columns.cells[column]
    if column in readers or all(len(a) >= len(b) for a, b in itertools.pairwise(slots)):
        return False
    filled = collections.defaultdict[str, collections.Counter[int]](collections.Counter)
    for at, slot in enumerate(slots):
        for row in slot:
            filled[cells[row]][at] += 1
        if len(filled) > _MOST_CONDITIONS:
            return False
    if readers:  # Each sees an item in one condition.
        seen = {(columns.cells[readers[0]][row], cells[row]) for slot in slots for row in slot}
        if len(seen) > len({reader for reader, _ in seen}):
            return False

    def lacks_region(value: str) -> bool:
        """Dropped outliers leave holes all over, and for one reader or another."""
        counts = filled[value]
        holes = sum(at > 0 and at - 1 not in counts for at in counts)
        is_systematic = as_count(value) is None or len(set(counts.values())) == 1
        return 2 * len(counts) >= len(slots) and 0 < holes <= _MOST_HOLES and is_systematic

    return any(map(lacks_region, filled))


def _option(rows: Assembler, **roles: Indices) -> str:
    return rows.columns.option(word=[rows.word], **roles)
