"""Reading CoNLL-U, many sentences at a time. Only the basic tree over words counts."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from structgen.errors import InputError
from structgen.trees.batch import Column, Trees, offsets_of
from structgen.trees.sentence import places_in

FIELDS = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")

# A file without blank lines is refused before it fills the memory.
_MAX_SENTENCE_LINES = 1_000_000
_NUMBER = re.compile(r"[0-9]{1,9}")
_RANGE = re.compile(r"[0-9]{1,9}-[0-9]{1,9}")
_EMPTY_NODE = re.compile(r"[0-9]+\.[0-9]+")


@dataclasses.dataclass(frozen=True)
class TreebankBlock:
    """Sentences with their trees, their first lines' numbers, and any `speaker_role` of each."""

    texts: list[str]
    trees: Trees
    line_numbers: list[int]
    roles: list[str]
    wordless: dict[int, str]  # By its line's number, each `# text` that no words follow.


def read_conllu(
    blocks: Iterable[str | bytes], name: str, if_other_format: str = ""
) -> Iterator[TreebankBlock]:
    """Each of `blocks` is some lines, joined by line breaks.

    Errors cite `name`, and give the advice `if_other_format` where a line is no CoNLL-U.
    """
    first_number = 1
    for lines in _whole_sentences(blocks):
        yield _read_block(lines, first_number, name, if_other_format)
        first_number += len(lines)


def _whole_sentences(blocks: Iterable[str | bytes]) -> Iterator[pa.Array]:
    """The stripped lines, in runs that end where a sentence does."""
    waiting = pa.array([], pa.large_string())
    for block in blocks:
        lines = pc.split_pattern(pa.array([block], pa.large_string()), "\n").flatten()
        # Files joined end to end carry their byte-order marks into the middle.
        waiting = pa.concat_arrays([waiting, pc.utf8_trim(lines, " \t\r\ufeff")])
        blanks = np.flatnonzero(_is_empty(waiting))
        if blanks.size or len(waiting) > _MAX_SENTENCE_LINES:
            end = blanks[-1] + 1 if blanks.size else len(waiting)
            yield waiting[:end]
            waiting = waiting[end:]
    if len(waiting):
        yield waiting


class _Rows:
    """The lines that have ten fields: words, ranges and empty nodes."""

    def __init__(self, lines: pa.Array, numbers: np.ndarray, name: str, advice: str) -> None:
        self.numbers, self._name = numbers, name
        fields = pc.split_pattern(lines, "\t")
        counts = pc.list_value_length(fields).to_numpy()
        self.refuse(
            np.flatnonzero(counts != len(FIELDS)),
            lambda row: (
                f"CoNLL-U has {len(FIELDS)} fields separated by tabs; this line has"
                f" {counts[row]}. Write _ for a missing field. {advice}".rstrip()
            ),
        )
        self._cells = fields.flatten()
        is_empty = _is_empty(self._cells).reshape(-1, len(FIELDS))
        self.refuse(
            np.flatnonzero(is_empty.any(axis=1)),
            lambda row: f"the field {FIELDS[is_empty[row].argmax()]} is missing. Fill it in.",
        )
        self.ids, self.forms = self.column("ID"), self.column("FORM")

    def cells(self, field: str) -> pa.Array:
        return self._cells.take(np.arange(FIELDS.index(field), len(self._cells), len(FIELDS)))

    def column(self, field: str) -> Column:
        return Column.of_arrow(self.cells(field)).map(str.strip)

    def refuse(self, rows: np.ndarray, fault: Callable[[int], str]) -> None:
        if rows.size:
            raise InputError(f"{self._name}:{self.numbers[rows[0]]}: {fault(rows[0])}")


def _read_block(lines: pa.Array, first_number: int, name: str, advice: str) -> TreebankBlock:
    is_blank = _is_empty(lines)
    is_comment = _as_mask(pc.starts_with(lines, "#"))
    paragraph = np.cumsum(is_blank)
    row_lines = np.flatnonzero(~is_blank & ~is_comment)
    rows = _Rows(lines.take(row_lines), first_number + row_lines, name, advice)
    is_range = rows.ids.where(_RANGE.fullmatch)
    words = np.flatnonzero(~is_range & ~rows.ids.where(_EMPTY_NODE.fullmatch))
    sentences, lengths = np.unique(paragraph[row_lines[words]], return_counts=True)
    offsets = offsets_of(lengths)
    head = _checked_heads(rows, words, offsets)
    comment_lines = np.flatnonzero(is_comment)
    comments, comment_paragraphs = lines.take(comment_lines), paragraph[comment_lines]
    text_of, role_of = (
        _comment_of(key, comments, comment_paragraphs) for key in ("text", "speaker_role")
    )
    stated_texts, roles = (
        _values(comments, [comment_of.pop(sentence, None) for sentence in sentences.tolist()])
        for comment_of in (text_of, role_of)
    )
    unused = list(text_of.values())
    unused_numbers = (first_number + comment_lines[unused]).tolist()
    wordless = dict(zip(unused_numbers, _values(comments, unused), strict=True))
    texts, start, end = _spell(rows, words, np.flatnonzero(is_range), offsets, stated_texts)
    form = rows.forms.take(words)
    lemma, upos, xpos, feats, deprel = (
        _without_blanks(rows.column(field)).take(words)
        for field in ("LEMMA", "UPOS", "XPOS", "FEATS", "DEPREL")
    )
    trees = Trees(offsets, form, lemma, upos, xpos, feats, deprel, head, start, end)
    line_numbers = rows.numbers[words[offsets[:-1]]].tolist()
    return TreebankBlock(texts, trees, line_numbers, roles, wordless)


def _comment_of(key: str, comments: pa.Array, paragraphs: np.ndarray) -> dict[int, int]:
    """The index of each `# key = ...` among `comments`, by the paragraph that it stands in."""
    indices = np.flatnonzero(_as_mask(pc.match_substring_regex(comments, rf"^#\s*{key}\s*=")))
    return dict(zip(paragraphs[indices].tolist(), indices.tolist(), strict=True))


def _values(comments: pa.Array, indices: Sequence[int | None]) -> list[str]:
    chosen = comments.take(pa.array(indices, pa.int64())).fill_null("")
    return [comment.partition("=")[2].strip() for comment in chosen.to_pylist()]


def _is_empty(strings: pa.Array) -> np.ndarray:
    return pc.binary_length(strings).to_numpy() == 0


def _as_mask(booleans: pa.Array) -> np.ndarray:
    return booleans.to_numpy(zero_copy_only=False)


def _without_blanks(column: Column) -> Column:
    return Column(column.codes, ["" if value == "_" else value for value in column.values])


def _numbers(column: Column) -> np.ndarray:
    """-1 stands for what is no number."""
    values = [int(value) if _NUMBER.fullmatch(value) else -1 for value in column.values]
    return np.array(values, np.int64)[column.codes]


def _checked_heads(rows: _Rows, words: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The index of each word's head among `words`, once they are known to make trees."""
    lengths = np.diff(offsets)
    first, length = np.repeat(offsets[:-1], lengths), np.repeat(lengths, lengths)
    index = np.arange(len(words))
    due = index - first + 1
    id_texts, head_texts = rows.ids.take(words), rows.column("HEAD").take(words)
    heads = _numbers(head_texts)

    def refuse(is_faulty: np.ndarray, fault: Callable[[int], str]) -> None:
        rows.refuse(words[is_faulty], lambda _: fault(int(is_faulty.argmax())))

    refuse(
        _numbers(id_texts) != due,
        lambda word: (
            f"ID is {id_texts.strings()[word][:40]!r} where {due[word]} is due. Number words from"
            " 1, and put blank lines between sentences only."
        ),
    )
    refuse(
        heads < 0,
        lambda word: (
            f"HEAD is {head_texts.strings()[word][:40]!r}. Give a word's number, or 0 for the root."
        ),
    )
    refuse(
        heads > length,
        lambda word: (
            f"HEAD {heads[word]} is out of range: the sentence ends at word {length[word]}."
            " Correct it, or remove a blank line inside the sentence."
        ),
    )
    is_root = heads == 0
    roots_before = offsets_of(is_root)
    refuse(
        is_root & (roots_before[index] > roots_before[first]),
        lambda _: "a second word has HEAD 0. Give each sentence one root.",
    )
    head = ancestor = np.where(is_root, index, first + heads - 1)
    # Each step doubles the distance, so every word ends on its root, or else within a cycle.
    for _ in range(int(lengths.max(initial=0)).bit_length()):
        ancestor = ancestor[ancestor]
    refuse(
        ~is_root & (np.bincount(ancestor, minlength=len(words)) > 0),
        lambda word: (
            f"the heads form a cycle through word {due[word]}. Correct HEAD so that every word"
            " leads to the root."
        ),
    )
    return head


def _spell(
    rows: _Rows,
    words: np.ndarray,
    ranges: np.ndarray,
    offsets: np.ndarray,
    stated_texts: Sequence[str],
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Each sentence's text, as stated or else from its forms, and where its words start and end."""
    forms = np.array(rows.forms.values, object)[rows.forms.codes]
    is_joined = _as_mask(pc.match_substring_regex(rows.cells("MISC"), r"(^|\|)SpaceAfter=No\b"))
    written, is_spaced = forms[words], ~is_joined[words]
    fused = []
    for row, span in _range_spans(rows, words, ranges, offsets):
        is_spaced[span] = False
        is_spaced[span.stop - 1] = not is_joined[row]
        if "".join(written[span]) != forms[row]:
            written[span] = ""
            written[span.start] = forms[row]
            fused.append(span)
    is_spaced[offsets[1:] - 1] = False
    widths = np.fromiter(map(len, written), np.int64)
    positions = offsets_of(widths + is_spaced)
    start = positions[:-1] - np.repeat(positions[offsets[:-1]], np.diff(offsets))
    end = start + widths
    pieces = np.stack([written, np.array(["", " "], object)[is_spaced.astype(int)]], axis=1)
    joined = "".join(pieces.ravel().tolist())
    texts = [joined[left:right] for left, right in itertools.pairwise(positions[offsets].tolist())]
    for sentence, stated in enumerate(stated_texts):
        if (text := stated or texts[sentence].strip()) != texts[sentence]:
            texts[sentence], span = text, slice(*offsets[sentence : sentence + 2])
            start[span], end[span] = zip(*places_in(text, written[span]), strict=True)
    for span in fused:
        start[span], end[span] = start[span.start], end[span.start]
    return texts, start, end


def _range_spans(
    rows: _Rows, words: np.ndarray, ranges: np.ndarray, offsets: np.ndarray
) -> Iterable[tuple[int, slice]]:
    """Each range's row, and which of `words` it covers."""
    if not words.size:
        return []
    bounds = [text.split("-") for text in rows.ids.take(ranges).strings()]
    low, high = np.array(bounds, np.int64).reshape(-1, 2).T
    start = np.searchsorted(words, ranges)
    sentence = np.minimum(np.searchsorted(offsets, start, side="right"), len(offsets) - 1) - 1
    first, stop = offsets[sentence], offsets[sentence + 1]
    rows.refuse(
        ranges[(start != first + low - 1) | (high < low) | (first + high > stop)],
        lambda _: "this range is not that of the words which follow it. Correct its ID.",
    )
    return zip(ranges.tolist(), map(slice, start.tolist(), (first + high).tolist()), strict=True)
