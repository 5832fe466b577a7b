"""The words between spaces, each with the part of speech that its tokens give it."""

import dataclasses
from typing import Self

import numpy as np

from structgen.edits.places import code_points, is_space, token_places
from structgen.edits.words import words_in
from structgen.trees import Batch, Column, Trees


@dataclasses.dataclass(frozen=True)
class TaggedWords:
    """The words of a batch, whose sentences are joined by line breaks.

    Each has a code, which stands for the word as written, its universal tag, and its fine tag, with
    tabs between them. The fine tag is the language's own, or else the features. A word without a
    tree has empty tags.
    """

    codes: np.ndarray
    starts: np.ndarray
    tokens: np.ndarray  # For each word, its main token in the batch's trees, or -1.

    @classmethod
    def of(cls, batch: Batch, code_of: dict[str, int]) -> Self:
        """`code_of` gains the tagged words that are new."""
        assert batch.trees
        words, trees = words_in(batch), batch.trees
        is_gap = np.append(True, is_space(code_points(batch.texts)))
        starts = np.flatnonzero(is_gap[:-1] & ~is_gap[1:])
        tokens = _main_tokens(trees, token_places(batch)[0], starts)
        has_xpos = trees.xpos.where(bool)
        fine_codes = np.where(
            has_xpos, trees.xpos.codes, len(trees.xpos.values) + trees.feats.codes
        )
        columns = (
            words,
            _of_tokens(trees.upos, tokens),
            _of_tokens(Column(fine_codes, [*trees.xpos.values, *trees.feats.values]), tokens),
        )
        sizes = [len(column.values) for column in columns]
        joint = np.ravel_multi_index([column.codes for column in columns], sizes)
        distinct, inverse = np.unique(joint, return_inverse=True)
        parts = (
            Column(codes, column.values).strings()
            for column, codes in zip(columns, np.unravel_index(distinct, sizes), strict=True)
        )
        tagged = map("\t".join, zip(*parts, strict=True))
        codes = np.array([code_of.setdefault(word, len(code_of)) for word in tagged])
        return cls(codes[inverse], starts, tokens)


def _of_tokens(column: Column, tokens: np.ndarray) -> Column:
    """The token -1 has the value ""."""
    return Column(np.append(column.codes, len(column.values))[tokens], [*column.values, ""])


def _main_tokens(trees: Trees, token_starts: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Of a word such as `(dog's`, the first token that is no mark and heads the others."""
    index = np.arange(count := len(trees.head))
    word = np.searchsorted(starts, token_starts, "right") - 1
    is_head = (word[trees.head] != word) | (trees.head == index)
    merit = 2 * ~trees.upos.isin(["PUNCT", "SYM"]) + is_head
    best = np.full(len(starts), -1)
    np.maximum.at(best, word, merit * count + index[::-1])
    return np.where(best < 0, -1, count - 1 - best % max(count, 1))
