"""Sentences and tables as texts in parts."""

import itertools
import logging
import operator
import re
from collections.abc import Mapping, Sequence

from structgen import files, tables
from structgen.errors import InputError
from structgen.eval.stimuli import columns as known
from structgen.eval.stimuli.columns import Columns, as_count
from structgen.eval.stimuli.grouping import group
from structgen.eval.stimuli.layouts import SentenceRows, WordRows, find_layout, with_likely_header
from structgen.eval.stimuli.sources import read_source
from structgen.eval.stimuli.texts import Cutter, Stimuli, Stimulus, StimulusRow
from structgen.tables.formulas import unguarded

logger = logging.getLogger(__name__)


def from_sentences(sentences: Mapping[str, str], cutter: Cutter) -> Stimuli:
    """`sentences` are by their places."""
    texts = [Stimulus(cutter.sentence(text, place), place) for place, text in sentences.items()]
    for text in texts:
        if not text.parts:
            raise InputError(f"{text.place}: is empty. Give it some words.")
    return Stimuli(texts)


def from_file(
    path: files.PathLike,
    cutter: Cutter,
    columns: tables.Listed = None,
    plain: bool = False,
) -> Stimuli:
    chosen = known.parse_chosen(columns)
    source = read_source(path, chosen, cutter.boundary, plain)
    if not (source if isinstance(source, list) else source.rows):
        raise InputError(f"{path}: has no sentences. Write one on each line.")
    if isinstance(source, list):
        return from_sentences({f"{path}:{number}": text for number, text in source}, cutter)
    table = with_likely_header(Columns(source, chosen))
    layout = find_layout(table)
    if isinstance(layout, SentenceRows):
        return _from_sentence_rows(table, layout, cutter)
    if layout.sentence is None:
        return _from_word_rows(table, layout.word, cutter)
    return _from_words_with_sentences(table, layout, layout.sentence, cutter)


def _texts_in(columns: Columns, column: int) -> list[str]:
    """Ibex writes a comma as %2C."""
    columns.table.check_as_typed(column)
    return [unguarded(cell).replace("%2C", ",") for cell in columns.cells[column]]


def _from_sentence_rows(columns: Columns, layout: SentenceRows, cutter: Cutter) -> Stimuli:
    texts, entries = [], []
    in_rows = zip(*(_texts_in(columns, column) for column in layout.columns), strict=True)
    for index, (row, cells) in enumerate(zip(columns.table.rows, in_rows, strict=True)):
        place = columns.place(index)
        # R writes NA in the regions that a sentence lacks.
        filled = ["" if cell in tables.NO_VALUE else cell for cell in cells]
        if not any(filled):
            raise InputError(
                f"{place}: has no sentence in {columns.shown(layout.columns)}. Write one, or delete"
                " the row."
            )
        of_cells = cutter.cells(filled, [place] * len(cells), by_word=not layout.are_regions)
        parts = [part for each in of_cells for part in each if part.text or layout.are_regions]
        texts.append(Stimulus(parts, place))
        entries.append(StimulusRow(row.cells, index, range(len(parts))))
    logger.info(f"Scoring each row's {columns.shown(layout.columns)} as a text by itself.")
    return Stimuli(texts, columns.names, entries)


def _from_word_rows(columns: Columns, word: int, cutter: Cutter) -> Stimuli:
    words, rows = _texts_in(columns, word), columns.table.rows
    for row, cell in enumerate(words):
        if cell in tables.NO_VALUE:
            raise InputError(
                f"{columns.place(row)}: {columns.shown([word])} is {cell}, which marks a missing"
                " value. Write the word, or leave the cell empty if nothing was read there."
            )
    item, position, groups = group(columns, word)
    texts, entries = list[Stimulus](), dict[int, StimulusRow]()
    for slots in groups:
        firsts = [slot[0] for slot in slots]
        of_cells = cutter.cells([words[row] for row in firsts], list(map(columns.place, firsts)))
        spans = itertools.pairwise(itertools.accumulate(map(len, of_cells), initial=0))
        for slot, span in zip(slots, spans, strict=True):
            entries |= {row: StimulusRow(rows[row].cells, len(texts), range(*span)) for row in slot}
        label = ", ".join(f"{columns.names[c]} {columns.cells[c][firsts[0]]}" for c in item)
        texts.append(Stimulus(list(itertools.chain(*of_cells)), columns.place(firsts[0]), label))
    by_item = f" by {columns.shown(item)}" if item else ""
    logger.info(
        f"Joined the rows of {columns.shown([word])} into {len(texts):,}"
        f" {'text' if len(texts) == 1 else 'texts'}{by_item}, in the order of"
        f" {columns.shown(position) or 'the file'}."
    )
    in_order = [entries[row] for row in range(len(rows))]
    return Stimuli(texts, columns.names, in_order, has_word_rows=True)


def _from_words_with_sentences(
    columns: Columns, layout: WordRows, sentence: int, cutter: Cutter
) -> Stimuli:
    """The sentence is what was read, and the rows may hold only some of its words."""
    sentences, words = _texts_in(columns, sentence), _texts_in(columns, layout.word)
    positions = columns.given("position")
    for position in columns.named(known.POSITION) if positions is None else positions:
        for start in (1, 0):
            indices = [(as_count(cell) or 0) - start for cell in columns.cells[position]]
            if all(map(_has_word_at, sentences, words, indices)):
                logger.info(
                    f"Scoring each row's {columns.shown([sentence])} as a text by itself, at the"
                    f" word that {columns.shown([position])} gives."
                )
                return _looked_up(columns, sentences, indices, cutter)
    changes = sum(map(operator.ne, sentences, sentences[1:]))
    if 2 * changes >= len(sentences) - 1 and not columns.given("word"):
        return _from_sentence_rows(columns, SentenceRows((sentence,)), cutter)
    stimuli = _from_word_rows(columns, layout.word, cutter)
    spelt = [_squeezed("".join(text.spelling)) for text in stimuli.texts]
    for row, entry in enumerate(stimuli.entries):
        whole = _squeezed(sentences[row])
        if whole not in spelt[entry.text] and not whole.startswith(spelt[entry.text]):
            raise InputError(
                f"{columns.place(row)}: the rows of {columns.shown([layout.word])} do not spell"
                f" this row's {columns.shown([sentence])}. To score every word of each sentence,"
                f" give {columns.option(sentence=[sentence], word=[])}. To score the rows as they"
                f" are, give {columns.option(sentence=[], word=[layout.word])}."
            )
    return stimuli


def _has_word_at(sentence: str, word: str, index: int) -> bool:
    """Corpora often list a word without its punctuation, or in lower case."""
    words = sentence.split(maxsplit=max(index + 1, 0))
    return 0 <= index < len(words) and _letters(words[index]) == _letters(word)


def _letters(word: str) -> str:
    return re.sub(r"\W", "", word).casefold()


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _looked_up(
    columns: Columns, sentences: Sequence[str], indices: Sequence[int], cutter: Cutter
) -> Stimuli:
    as_spaced = Cutter(cutter.split_punctuation, cutter.boundary, join_with=" ")
    texts: list[Stimulus] = []
    edges: dict[str, tuple[int, list[int]]] = {}  # A sentence's text, and its words' first parts.
    entries = []
    for row, (sentence, index) in enumerate(zip(sentences, indices, strict=True)):
        if sentence not in edges:
            words, place = sentence.split(), columns.place(row)
            of_words = as_spaced.cells(words, [place] * len(words))
            edges[sentence] = len(texts), [0, *itertools.accumulate(map(len, of_words))]
            texts.append(Stimulus(list(itertools.chain(*of_words)), place))
        text, starts = edges[sentence]
        parts = range(starts[index], starts[index + 1])
        entries.append(StimulusRow(columns.table.rows[row].cells, text, parts))
    return Stimuli(texts, columns.names, entries, has_word_rows=True)
