"""Which column holds the text, and whether a row of it is a sentence or a word."""

import dataclasses
import itertools
import re
from typing import NamedTuple

from structgen import tables
from structgen.errors import InputError
from structgen.eval.stimuli import columns as known
from structgen.eval.stimuli.columns import Columns, Indices, ends_sentence, is_phrase
from structgen.eval.stimuli.sources import PLAIN_REMEDY

_REGION = re.compile(r"(?:region|reg|r|segment|seg|word|w)(\d+)")


class SentenceRows(NamedTuple):
    columns: Indices  # They spell the text, in this order.
    are_regions: bool = False  # Whether each cell is scored whole, and not word by word.


class WordRows(NamedTuple):
    word: int
    sentence: int | None = None  # The column that repeats each word's sentence.


def with_likely_header(columns: Columns) -> Columns:
    """A first row is a header of unknown names if it has a name above a column of numbers."""
    table = columns.table
    if table.header or len(table.rows) < 2 or not tables.are_names(table.rows[0].cells):
        return columns
    is_name = (name and all(map(tables.is_number, below)) for name, *below in columns.cells)
    if not any(is_name):
        return columns
    headed = dataclasses.replace(table, header=table.rows[0], rows=table.rows[1:])
    return Columns(headed, columns.chosen)


def find_layout(columns: Columns) -> SentenceRows | WordRows:
    if regions := columns.given("regions"):
        return SentenceRows(regions, are_regions=True)
    if either := columns.given(known.EITHER):
        return _by_content(columns, either[0])
    sentences, words = columns.given("sentence"), columns.given("word")
    if sentences and not words:
        return SentenceRows(sentences)
    neutral = columns.with_text(columns.named(known.TEXT))
    if sentences is None:
        sentences = columns.with_text(columns.named(known.SENTENCE))
        neutral_sentences = tuple(c for c in neutral if columns.mostly(c, ends_sentence))
        sentences = sentences or neutral_sentences
    if not words:
        words = tuple(c for c in columns.named(known.WORD) if not _is_numeric(columns, c))
        words = words or tuple(c for c in neutral if c not in sentences)
    _refuse_rivals(columns, "word", words)
    if words and sentences and not columns.mostly(sentences[0], is_phrase):
        sentences = ()  # Such as "s1" or "filler": the name of a sentence.
    _refuse_rivals(columns, "sentence", sentences)
    if words and sentences:
        return WordRows(words[0], sentences[0])
    if words and (columns.given("word") or words[0] not in neutral):
        return WordRows(words[0])
    if words or sentences:
        return _by_content(columns, (words or sentences)[0])
    return _without_names(columns)


def _is_numeric(columns: Columns, column: int) -> bool:
    return not any(columns.cells[column]) or columns.mostly(column, tables.is_number)


def _refuse_rivals(columns: Columns, role: str, rivals: Indices) -> None:
    if len(rivals) > 1:
        raise InputError(
            f"{columns.table.name}: {columns.shown(rivals)} may each hold the {role} to score."
            f" Choose with {' or '.join(columns.option(**{role: [rival]}) for rival in rivals)}."
        )


def _by_content(columns: Columns, column: int) -> SentenceRows | WordRows:
    """A column called "text" holds sentences in one table, and words or regions in another."""
    if columns.given("position") or columns.given("item"):
        return WordRows(column)
    if columns.mostly(column, ends_sentence):
        return _alone(columns, column)
    are_phrases = columns.mostly(column, is_phrase)
    has_positions = bool(columns.named(known.POSITION))
    if columns.keys[column] not in known.SENTENCE and not are_phrases:
        return WordRows(column)
    is_mixed = any(cell.endswith((".", "?", "!")) for cell in columns.cells[column])
    if not has_positions and not (is_mixed and _repeats_items(columns)):
        return _alone(columns, column)
    if is_mixed and has_positions and columns.keys[column] not in known.SENTENCE:
        return WordRows(column)
    raise InputError(
        f"{columns.table.name}: a row of {columns.shown([column])} may be a whole sentence, or a"
        f" region of one. Say which, with {columns.option(sentence=[column])} or"
        f" {columns.option(word=[column])}."
    )


def _alone(columns: Columns, column: int) -> SentenceRows:
    """Refuses to leave out a context that readers may have seen before the sentence."""
    for context in columns.named(known.CONTEXT):
        is_included = all(map(str.startswith, columns.cells[column], columns.cells[context]))
        if columns.mostly(context, is_phrase) and not is_included:
            raise InputError(
                f"{columns.table.name}: should the model read {columns.shown([context])} first? If"
                f" so, give {columns.option(sentence=[context, column])}. If not, give"
                f" {columns.option(sentence=[column])}."
            )
    return SentenceRows((column,))


def _repeats_items(columns: Columns) -> bool:
    keys = columns.named(known.LABELS)
    labels = zip(*(columns.cells[key] for key in keys), strict=True)
    return any(one == other for one, other in itertools.pairwise(labels))


def _without_names(columns: Columns) -> SentenceRows:
    """Regions side by side, or the one column with sentences in it."""
    table = columns.table
    matches = ((_REGION.fullmatch(key), index) for index, key in enumerate(columns.keys))
    regions = sorted((int(match[1]), index) for match, index in matches if match)
    numbers, in_order = [number for number, _ in regions], tuple(index for _, index in regions)
    if numbers[1:] and numbers == list(range(1, len(numbers) + 1)) and columns.with_text(in_order):
        return SentenceRows(in_order, are_regions=True)
    phrases = [column for column in range(table.width) if columns.mostly(column, is_phrase)]
    if len(phrases) == 1 and _holds_whole_sentences(columns, phrases[0]):
        return SentenceRows((phrases[0],))
    first = table.header or table.rows[0]
    starts = ", ".join(repr(cell[:30]) for cell in first.cells[:12])
    last_phrases = [column for column, cell in enumerate(table.rows[-1].cells) if is_phrase(cell)]
    if likeliest := (phrases or last_phrases)[:1]:
        example = columns.option(sentence=likeliest)
    else:
        example = "--columns sentence=N, or for words word=N,item=N,position=N, counting from 1"
    raise InputError(
        f"{table.place(first)}: this is a table, and no header says which column to score. It"
        f" starts with {starts}. Name it, as with {example}. Regions side by side are"
        f" regions=A+B+C. {PLAIN_REMEDY}"
    )


def _holds_whole_sentences(columns: Columns, column: int) -> bool:
    """Whether no other cell may be a piece of the sentence, and the first row is no header."""
    table, (first, *others) = columns.table, columns.cells[column]
    if any(map(tables.is_number, columns.cells[column])):
        return False
    if not table.header:
        is_alike = ends_sentence(first) or (
            is_phrase(first) and not any(map(ends_sentence, others))
        )
        has_numbers = any(_is_numeric(columns, other) for other in range(table.width))
        if not is_alike or (any(row.continuations for row in table.rows) and not has_numbers):
            return False
    if columns.mostly(column, lambda cell: ends_sentence(cell) and not cell[0].islower()):
        return True
    labels = (column, *columns.named(known.ITEM + known.CONDITION))
    rivals = columns.with_text(other for other in range(table.width) if other not in labels)
    # One column in lower case before the sentence names its condition.
    return len(rivals) <= 1 and all(c < column and columns.mostly(c, str.islower) for c in rivals)
