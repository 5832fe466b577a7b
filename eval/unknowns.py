"""What a vocabulary lacks of the items: tokens that are unknown, and characters that it loses."""

import itertools
import logging
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from structgen.tokens.vocabulary import Vocabulary

logger = logging.getLogger(__name__)


class Encoded(NamedTuple):
    place: str
    text: str
    ids: Sequence[int] | np.ndarray


def count_unknown(vocabulary: Vocabulary, encoded: Sequence[Encoded]) -> dict[str, int]:
    """For a subtask's summary. A lost character has no token, and counts as an unknown one."""
    ids = np.fromiter(itertools.chain.from_iterable(each.ids for each in encoded), np.int64)
    lost = sum(map(len, vocabulary.find_lost([each.text for each in encoded])))
    return {"tokens": len(ids) + lost, "unknown_tokens": vocabulary.count_unknown(ids) + lost}


def warn_of_unknown(vocabulary: Vocabulary, encoded: Iterable[Encoded]) -> None:
    """Names the first text that has either fault."""
    encoded = list(encoded)
    positions = vocabulary.find_lost([each.text for each in encoded])
    if losing := [(each, lost) for each, lost in zip(encoded, positions, strict=True) if lost]:
        (place, text, _), (at, *_) = losing[0]
        logger.warning(
            f"{place}: the tokenizer loses {text[at]!r} of {_word_at(text, at)!r}, so the model"
            f" never reads it. It loses characters of {len(losing):,} texts in all, and they count"
            " as unknown tokens."
        )
    if vocabulary.unknown_id is None:
        return
    if lacking := [each for each in encoded if vocabulary.unknown_id in each.ids]:
        logger.warning(
            f"{lacking[0].place}: the first of {len(lacking):,} texts that are scored with the"
            " unknown token, as the vocabulary lacks something in them."
        )


def is_unreadable(vocabulary: Vocabulary, one: Encoded, other: Encoded) -> bool:
    """Whether the vocabulary lacks all that one text has in place of the other's."""
    if len({vocabulary.count_unknown(each.ids, [each.text]) for each in (one, other)}) == 1:
        return False
    by_token = (
        len(ids) == vocabulary.count_unknown(ids)
        for ids in _middles(list(one.ids), list(other.ids))
    )
    by_character = (
        all(vocabulary.count_unknown(vocabulary.encode([c])[0], [c]) for c in characters)
        for characters in _middles(one.text, other.text)
    )
    return any(by_token) or any(by_character)


def _middles(one: Sequence[Any], other: Sequence[Any]) -> list[Sequence[Any]]:
    """What is left of each, if anything, without the start and the end that they share."""
    for _ in ("start", "end"):
        shared = sum(itertools.takewhile(bool, map(operator.eq, one, other)))
        one, other = one[shared:][::-1], other[shared:][::-1]
    return [middle for middle in (one, other) if middle]


def _word_at(text: str, at: int) -> str:
    return (text[:at].rpartition(" ")[2] + text[at:].partition(" ")[0])[:60]
