"""Going on with the text that a run began with, once its reader has been corrected.

The old readers are gone, but the cache may hold the tokens that they gave. Those are filed under
the corpus's earlier fingerprint, so finding them there also shows that its files are unchanged.
"""

import contextlib
import dataclasses
import logging
from collections.abc import Iterable
from pathlib import PurePath
from typing import NamedTuple

from structgen.corpora.corpus import EARLIER_READERS, READER_VERSIONS
from structgen.errors import InputError
from structgen.tokens import cache
from structgen.tokens.cache import Correctable, Text
from structgen.tokens.vocabulary import Vocabulary
from structgen.training.run_folder import RunFolder

logger = logging.getLogger(__name__)

# For the `sources` of a run's record. A run without it had the first reader of every format.
READERS = {"readers": READER_VERSIONS}
HOW_TO_REDO = "For the corrected text, choose a new --out."


class EarlierPath(str):
    """A corpus that an experiment began to read before its reader was corrected."""


class Begun(NamedTuple):
    """What a run recorded of one corpus."""

    run: RunFolder
    name: str
    fingerprint: str  # Of its tokens.


def has_first_readers(run: RunFolder | None) -> bool:
    return bool(run and run.exists() and not READERS.keys() & run.record().sources.keys())


def as_begun(
    text: Text, name: str, begun: Begun | None, vocabulary: Vocabulary, *, end_lines: bool
) -> Text | None:
    """The text whose tokens a run takes; None if those are gone, and it is finished anyway."""
    if not (keys := _earlier_keys(text, name, begun)):
        return text

    def tokens(of: Text) -> str:
        return cache.cached_tokens(of, vocabulary, end_lines=end_lines).fingerprint

    candidates, cached = map(_Unreadable, keys), None
    filed = (old for old in candidates if cache.has_tokens(old, vocabulary, end_lines=end_lines))
    if earlier := next(filed, None):
        with contextlib.suppress(_Gone):
            cached = tokens(earlier)
    if earlier and cached and (begun is None or cached == begun.fingerprint):
        logger.warning(f"{name}: keeping to the text that an earlier release read. {HOW_TO_REDO}")
        return earlier
    if begun is None:
        logger.warning(
            f"{name}: the cache lacks the text that an earlier release read, so this run takes the"
            " corrected text. Its scores may not compare with those of the earlier runs."
        )
        return text
    # The run's tokens, filed under another text, would show that it began with other files.
    is_other = cached or (not earlier and cache.has_store(begun.fingerprint))
    if not is_other and begun.run.is_finished() and _own_name(name) == _own_name(begun.name):
        logger.warning(
            f"{begun.run.path}: is finished, on the text that an earlier release read. The cache"
            f" lacks that text, so {name} was not compared with it. {HOW_TO_REDO}"
        )
        return None
    if not cached and tokens(text) != begun.fingerprint:
        raise InputError(
            f"{begun.run.path}: began on other tokens than {name} gives now. Either its files have"
            " changed, or only its reader has and the cache lacks the old tokens. In that case,"
            " restore the cache, or finish the run with the release that began it. Outside an"
            " experiment, you can also write the text with that release, as in `structgen corpus"
            f" SOURCE --out old.txt`, and give that file. {HOW_TO_REDO}"
        )
    return text


def _earlier_keys(text: Text, name: str, begun: Begun | None) -> list[str]:
    """The fingerprints under which an earlier release may have filed the run's tokens."""
    if isinstance(name, EarlierPath):
        releases = list(reversed(EARLIER_READERS))
    else:
        used = begun and begun.run.record().sources.get("readers", {})
        releases = [release for release, readers in EARLIER_READERS.items() if readers == used]
    keys = text.earlier_fingerprints() if releases and isinstance(text, Correctable) else {}
    return [keys[release] for release in releases if release in keys]


class _Gone(Exception):
    """The cache found earlier tokens damaged, and no reader can give them again."""


@dataclasses.dataclass(frozen=True)
class _Unreadable:
    """Text of which only the tokens are left."""

    key: str

    def lines(self) -> Iterable[str]:
        raise _Gone

    def fingerprint(self) -> str:
        return self.key


def _own_name(name: str) -> str:
    """Without the folders above it, or the count of words that follows a condition's name."""
    return PurePath(name).name.partition(" (")[0]
