"""Generating, measuring and storing a structural corpus."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator
from typing import Any, Unpack

import numpy as np
from etils import epath

from structgen import files, upgrades
from structgen.errors import InputError
from structgen.specs import StructuresSpec
from structgen.structures import parses, statistics, synthetic
from structgen.structures.layout import LINE_LENGTH, Draws, Pairing, Purpose, draw_ids
from structgen.structures.settings import (
    DEFAULT_TOKENS,
    PARSED_KINDS,
    CorpusSettings,
    Options,
    resolve,
    spec_of,
)
from structgen.structures.treebank import Treebank, find_files
from structgen.tokens.store import Block, TokenStore, write_tokens

logger = logging.getLogger(__name__)

RECORD = "structures.json"
# Not a power of two, which would make transposing a block thrash the cache.
BLOCK_LINES = 8000
SHOWN_LINES = 3
PROGRESS_TOKENS = 10**8


def write_structures(kind: str, out: files.PathLike, **options: Unpack[Options]) -> dict[str, Any]:
    """Writes a token store and `structures.json` into the folder `out`, and returns that record.

    The budget is 1B tokens unless given. A folder written with the same settings is left as it is.
    """
    if options.get("tokens") is None:
        options["tokens"] = DEFAULT_TOKENS
    return run_structures(spec_of(kind, options), out)


def run_structures(spec: StructuresSpec[files.PathLike], out: files.PathLike) -> dict[str, Any]:
    settings = _settings(spec)
    identity = _identity(settings)
    if not (epath.Path(out) / RECORD).is_file():
        with files.building_folder(out) as folder, _open(settings, scratch_in=folder) as source:
            blocks = _with_progress(_blocks(source, settings), source.tokens)
            write_tokens(folder, blocks, settings.vocabulary_size)
            record = {"settings": identity, **_summary(source, settings)}
            upgrades.STRUCTURES.write(folder / RECORD, record)
    record = _stored_record(epath.Path(out), identity)
    if record.pop("has_first_reader") and spec.kind == "constituency":
        _check_has_no_notes(epath.Path(out), settings)
    return record


def unrepeated_sequences(folder: files.PathLike) -> int | None:
    """If a stored corpus repeats its treebank, how many of its first sequences never recur."""
    path = epath.Path(folder, RECORD)
    if not path.is_file():
        return None
    record = upgrades.STRUCTURES.read(path)
    if record["has_first_reader"] and (record.get("passes") or 0) > 1:
        logger.warning(
            f"{folder}: an earlier release repeated all of its treebank, so the shapes of its"
            " held-out lines are trained on too. For a sound held-out loss, write it again into"
            " another --out."
        )
    return record["unrepeated_sequences"]


def generate_structures(kind: str, **options: Unpack[Options]) -> Iterator[np.ndarray]:
    """Yields the ids of each sequence: without `tokens`, of three lines or one treebank pass."""
    settings = _settings(spec_of(kind, options))
    with _open(settings, default_lines=SHOWN_LINES) as source:
        for ids, lengths in _blocks(source, settings):
            yield from np.split(ids, np.cumsum(lengths)[:-1])


def measure_structures(kind: str, **options: Unpack[Options]) -> dict[str, Any]:
    """The record that `write_structures` gives: without `tokens`, of 4,096 lines or a pass."""
    settings = _settings(spec_of(kind, options))
    with _open(settings) as source:
        return {"settings": _identity(settings), **_summary(source, settings)}


def _settings(spec: StructuresSpec[files.PathLike]) -> CorpusSettings:
    """The checked options, with folders and globs replaced by their files."""
    settings = resolve(spec)
    treebank, text = find_files(settings.treebank, spec.kind), find_files(settings.text, "text")
    return dataclasses.replace(settings, treebank=treebank, text=text)


class _SyntheticLanguage:
    """The lines of a synthetic kind that fill the budget."""

    def __init__(self, settings: CorpusSettings, default_lines: int) -> None:
        self._settings = settings
        self.sequences = default_lines
        if settings.tokens:
            self.sequences = (settings.tokens + LINE_LENGTH - 1) // LINE_LENGTH
        self.tokens = self.sequences * LINE_LENGTH

    def pairings(self) -> Iterator[Pairing]:
        starts = range(0, self.sequences, BLOCK_LINES)
        return self._generate(min(BLOCK_LINES, self.sequences - start) for start in starts)

    def measure(self) -> dict[str, float | None]:
        """Statistics of the first lines, which are as good a sample as any."""
        (pairing,) = self._generate(iter([min(self.sequences, statistics.MAX_UNITS)]))
        units = ((line, 0) for line in pairing.reach.reshape(-1, LINE_LENGTH))
        return statistics.measure(units, pairing.free_pairs)

    def _generate(self, counts: Iterator[int]) -> Iterator[Pairing]:
        settings = self._settings
        if settings.kind == "random":
            return synthetic.unpaired(counts)
        if settings.kind == "shuffle-dyck":
            return synthetic.shuffle_dyck(counts, settings.seed, settings.bracket_types)
        return synthetic.nested(counts, settings.seed, settings.crossing_rate)


@contextlib.contextmanager
def _open(
    settings: CorpusSettings,
    *,
    default_lines: int = statistics.MAX_UNITS,
    scratch_in: files.PathLike | None = None,
) -> Iterator[_SyntheticLanguage | Treebank]:
    if settings.kind in PARSED_KINDS:
        with files.scratch_folder(scratch_in) as scratch:
            yield Treebank(settings, scratch)
    else:
        yield _SyntheticLanguage(settings, default_lines)


def _blocks(source: _SyntheticLanguage | Treebank, settings: CorpusSettings) -> Iterator[Block]:
    draws = Draws(settings.seed, Purpose.IDS)
    zipf, distinct = settings.zipf, settings.distinct_closing_ids
    for pairing in source.pairings():
        ids = pairing.ids
        if ids is None:
            ids = draw_ids(pairing.reach, draws, zipf=zipf, distinct_closing_ids=distinct)
        yield ids, pairing.lengths


def _with_progress(blocks: Iterator[Block], total: int) -> Iterator[Block]:
    done = 0
    for ids, lengths in blocks:
        yield ids, lengths
        done += len(ids)
        if done % PROGRESS_TOKENS < len(ids):
            logger.info(f"{done:,} of {total:,} tokens written")


def _identity(settings: CorpusSettings) -> dict[str, Any]:
    """All that decides the tokens. Files count by their content, wherever they lie."""
    identity = settings.describe()
    if settings.kind in PARSED_KINDS:
        identity["treebank_fingerprint"] = files.files_digest(settings.text or settings.treebank)
    if settings.text:
        identity["parser"] = f"stanza {parses.import_stanza().__version__}"
    return identity


def _summary(source: _SyntheticLanguage | Treebank, settings: CorpusSettings) -> dict[str, Any]:
    size = source.size if isinstance(source, Treebank) else None
    return {
        "vocabulary_size": settings.vocabulary_size,
        "tokens": source.tokens,
        "sequences": source.sequences,
        "treebank": size,
        "passes": source.tokens / size["tokens"] if size else None,
        "unrepeated_sequences": source.unrepeated if isinstance(source, Treebank) else None,
        "statistics": source.measure(),
    }


def _check_has_no_notes(out: epath.Path, settings: CorpusSettings) -> None:
    """An earlier release made a pair of each of them."""
    with files.scratch_folder(None) as scratch:
        if notes := Treebank(settings, scratch).notes:
            raise InputError(
                f"{out}: an earlier release wrote this, and took the treebank's {notes:,} ids and"
                " notes for structure. Choose another --out."
            )


def _stored_record(out: epath.Path, identity: dict[str, Any]) -> dict[str, Any]:
    record = upgrades.STRUCTURES.read(out / RECORD)
    stored = record.get("settings", {})
    for name in identity | stored:
        if stored.get(name) != identity.get(name):
            raise InputError(
                f"{out}: holds a corpus whose {name} is {stored.get(name)}, not "
                f"{identity.get(name)}. Choose another --out."
            )
    if not files.is_remote(out):
        TokenStore(out)  # Refuses a store that has lost data since.
    return record
