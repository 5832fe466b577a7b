"""A run resumes on the tokens that its record names, even if its reader has been corrected since.

The old readers are gone, but the cache may hold the tokens that they gave. Those are filed under
the text's earlier fingerprint, so finding them there also shows that its files are unchanged.
"""

import logging
from pathlib import PurePath

from structgen.errors import InputError
from structgen.tokens import cache
from structgen.tokens.store import TokenStore
from structgen.tokens.vocabulary import Vocabulary
from structgen.training.run_folder import RunFolder

logger = logging.getLogger(__name__)

HOW_TO_REDO = "For the corrected text, choose a new --out."


def tokens_for(
    run: RunFolder | None, text: cache.Text, name: str, vocabulary: Vocabulary, *, end_lines: bool
) -> TokenStore | None:
    """The tokens that `run` takes for `text`; None if they are lost, and it is finished anyway.

    A new stage of an experiment takes those that the other stages name, so that they compare.
    """
    record = run.record() if run and run.exists() else None
    related = [*([record] if record else []), *(run.fellow_records() if run else ())]
    named = {used.tokens for each in ([record] if record else related) for used in each.texts}
    releases = {each.conventions.readers for each in related if each.conventions.readers}
    keys = text.earlier_fingerprints() if releases and isinstance(text, cache.Correctable) else {}
    cached = [
        store
        for release in sorted(releases & keys.keys())
        if (store := cache.stored_tokens(keys[release], vocabulary, end_lines=end_lines))
        is not None
    ]
    for store in cached:
        if store.fingerprint in named:
            logger.warning(
                f"{name}: keeping to the text that an earlier release read. {HOW_TO_REDO}"
            )
            return store

    may_be_lost = record and record.conventions.readers in keys and not cached
    if run and may_be_lost and run.is_finished() and _has_lost(run, name):
        logger.warning(
            f"{run.path}: is finished, on the text that an earlier release read. The cache lacks"
            f" that text, so {name} was not compared with it. {HOW_TO_REDO}"
        )
        return None
    logger.info("Tokenizing %s, unless it is cached", name)
    store = cache.cached_tokens(text, vocabulary, end_lines=end_lines)
    if run and may_be_lost and store.fingerprint not in named:
        raise InputError(
            f"{run.path}: began on other tokens than {name} gives now. Either its files have"
            " changed, or only its reader has and the cache lacks the old tokens. In that case,"
            " restore the cache, or finish the run with the release that began it. Outside an"
            " experiment, you can also write the text with that release, as in `structgen corpus"
            f" SOURCE --out old.txt`, and give that file. {HOW_TO_REDO}"
        )
    return store


def _has_lost(run: RunFolder, name: str) -> bool:
    """Tokens that the cache has filed under another text show that the run had other files."""
    return any(
        _base_name(used.name) == _base_name(name) and cache.find_tokens(used.tokens) is None
        for used in run.record().texts
    )


def _base_name(name: str) -> str:
    """Without the folders above it, or the count of words that follows a condition's name."""
    return PurePath(name).name.partition(" (")[0]
