"""The ARPA format, which KenLM and SRILM read.

It lists the whole probability of each n-gram, and a backoff for the tokens that are not listed.
That is the same model, since an n-gram that is not listed has no share of its own.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from structgen.ngrams.tables import Tables

START, END, UNKNOWN = "<s>", "</s>", "<unk>"

_NEVER = -99  # The format's logarithm of 0.
_LINES_AT_ONCE = 2**16


def spellings(pieces: Sequence[str], end_id: int, unknown_id: int | None) -> list[str]:
    """One word for each token. A piece that cannot be one, or is another's, goes by its id."""
    marked, words, taken = {end_id: END, unknown_id: UNKNOWN}, [], {START, END, UNKNOWN}
    for token, piece in enumerate(pieces):
        is_usable = piece.split() == [piece] and piece.isprintable() and piece not in taken
        words.append(marked.get(token, piece if is_usable else f"<token_{token}>"))
        taken.add(words[-1])
    return words


def text(tables: Tables, words: Sequence[str]) -> Iterator[str]:
    """The file, in parts. `words` are the tokens' `spellings`."""
    added = [START] if UNKNOWN in words else [START, UNKNOWN]
    sizes = [tables.size + len(added), *(len(level.keys) for level in tables.levels[1:])]
    yield "\\data\\\n" + "".join(f"ngram {n}={size}\n" for n, size in enumerate(sizes, 1))
    end_id = words.index(END)
    for length, chances in enumerate(_probabilities(tables), 1):
        yield f"\n\\{length}-grams:\n"
        columns = [np.log10(chances)]
        if length < len(tables.levels):
            columns.append(np.log10(tables.levels[length].backoffs))
        if length == 1:
            # The end token's backoff is that of the start, which it stands for as a context.
            of_added = [[_NEVER] * len(added), [columns[-1][end_id], 0][: len(added)]]
            yield _lines(added, *map(np.array, of_added[: len(columns)]))
            for backoffs in columns[1:]:
                backoffs[end_id] = 0
        for start in range(0, len(chances), _LINES_AT_ONCE):
            part = np.arange(start, min(start + _LINES_AT_ONCE, len(chances)))
            yield _lines(_spelt(tables, length, part, words), *(column[part] for column in columns))
    yield "\n\\end\\\n"


def _probabilities(tables: Tables) -> Iterator[np.ndarray]:
    """Of the n-grams of each level."""
    unigrams, *others = tables.levels
    chances = unigrams.shares + unigrams.backoffs / tables.size
    suffixes = np.zeros(tables.size, np.int64)  # Each n-gram without its first token.
    yield chances
    for below, level in zip(tables.levels, others, strict=False):
        contexts, tokens = np.divmod(level.keys, tables.size)
        suffixes = tables.find(below, suffixes[contexts], tokens)
        chances = level.shares + level.backoffs[contexts] * chances[suffixes]
        yield chances


def _spelt(tables: Tables, length: int, ngrams: np.ndarray, words: Sequence[str]) -> list[str]:
    last, earlier = np.array(words, object), np.array(words, object)
    earlier[words.index(END)] = START
    backwards: list[list[str]] = []
    for level in reversed(tables.levels[:length]):
        ngrams, tokens = np.divmod(level.keys[ngrams], tables.size)
        backwards.append((earlier if backwards else last)[tokens].tolist())
    return list(map(" ".join, zip(*reversed(backwards), strict=True)))


def _lines(ngrams: Sequence[str], scores: np.ndarray, *backoffs: np.ndarray) -> str:
    line = "{:.7g}\t{}\t{:.7g}\n" if backoffs else "{:.7g}\t{}\n"
    # Rounding can take a certain token past 1, which KenLM refuses.
    columns = [np.minimum(scores, 0).tolist(), ngrams, *(column.tolist() for column in backoffs)]
    return "".join(map(line.format, *columns))
