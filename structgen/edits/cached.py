"""An edited corpus in the cache: its text, its statistics, and the sentences that were put in."""

import contextlib
import dataclasses
import importlib.metadata
import json
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from etils import epath

from structgen import files
from structgen.corpora import Corpus, Statistics
from structgen.corpora.batches import read_batches_with_report
from structgen.corpora.sources import Listing, Skipped
from structgen.edits.account import FORMAT_VERSION, Contents, EditAccount, read_typed
from structgen.edits.applying import SHELF, Editing
from structgen.edits.edit import Edit
from structgen.edits.leaks import TestItems, refuse_test_items
from structgen.edits.tally import drop_reason, place_of
from structgen.edits.thinning import DropRandom
from structgen.edits.words import ContentsCounter
from structgen.errors import DamageError, InputError
from structgen.tokens import cache
from structgen.trees import find_parser

logger = logging.getLogger(__name__)

# Raise it with any change to the text that an edit gives, or to its account.
EDITS_VERSION = 3

_BLOCK_BYTES = 2**20
_TEXT, _INJECTED, _RECORD = "text.txt", "injected.jsonl", "edited.json"


@dataclasses.dataclass(frozen=True)
class EditedStatistics(Statistics):
    """`words_read - words_dropped + words_added = words`."""

    words_added: int
    edits: tuple[EditAccount, ...]
    holds: Contents


@dataclasses.dataclass(frozen=True)
class _Record:
    digests: dict[str, str]
    statistics: EditedStatistics


class EditedText:
    """The lines that some edits made of the corpus `source`."""

    def __init__(self, source: Corpus, folder: files.PathLike) -> None:
        self.source, self._folder = source, Path(folder)
        record = read_typed(self._folder / _RECORD, _Record)
        self.statistics, self._digests = record.statistics, record.digests
        for name, digest in record.digests.items():
            if not (path := self._folder / name).is_file() or files.file_digest(path) != digest:
                raise DamageError(f"{path}: missing, changed or cut short", f"Delete {folder}.")

    def lines(self) -> Iterator[str]:
        with (self._folder / _TEXT).open(encoding="utf-8", newline="\n") as stream:
            yield from (line[:-1] for line in stream)

    def blocks(self) -> Iterator[bytes]:
        """The text, in pieces that end with a line."""
        with (self._folder / _TEXT).open("rb") as stream:
            while block := stream.read(_BLOCK_BYTES):
                yield block + stream.readline()

    def fingerprint(self) -> str:
        return self._digests[_TEXT]

    def refuse_test_items(self, test_items: TestItems) -> None:
        with (self._folder / _INJECTED).open(encoding="utf-8") as stream:
            batches = map(json.loads, stream)
            injected = ((edit, text) for edit, texts in batches for text in texts)
            refuse_test_items(injected, test_items)


def edit_corpus(corpus: Corpus, editing: Editing, listing: Listing | None = None) -> EditedText:
    """The corpus as edited, which is made once. `listing` is told of all that is dropped."""
    is_new = False

    def fill(folder: epath.Path) -> None:
        nonlocal is_new
        is_new = True
        _write(Path(folder), corpus, editing, listing)

    # The account names files and edits as they were given, so their names are in the key too.
    key = {
        "version": EDITS_VERSION,
        "corpus": [corpus.fingerprint(), *map(str, corpus.paths)],
        "edits": [[edit.text, edit.digest(), edit.targets] for edit in editing.edits],
        "seed": editing.seed,
        "held_out_share": editing.held_out_share,
        "splitter": importlib.metadata.version("sentencex"),
        "parser": _parser_digest(editing),
    }
    text = cache.entry(SHELF, key, fill, lambda folder: EditedText(corpus, folder))
    if listing and not is_new:
        with files.scratch_folder(cache.writable_shelf(SHELF)) as scratch:
            fill(scratch)
    for account in text.statistics.edits:
        for note in account.notes:
            logger.warning(f"{account.edit}: {note}")
    return text


def _parser_digest(editing: Editing) -> str | None:
    """A treebank needs no parser, and nor does a function that never asks for tokens."""
    with contextlib.suppress(InputError):
        if any(edit.may_read_trees for edit in editing.edits):
            return find_parser(editing.parser).digest
    return None


def control_of(corpus: Corpus, editing: Editing) -> Editing:
    """The same edits, but in each filter's place one that loses as many words at random."""
    accounts = edit_corpus(corpus, editing).statistics.edits
    edits = (
        DropRandom(words=account.dropped.words) if edit.is_filter else edit
        for edit, account in zip(editing.edits, accounts, strict=True)
    )
    return dataclasses.replace(editing, edits=tuple(edits))


def _write(folder: Path, corpus: Corpus, editing: Editing, listing: Listing | None) -> None:
    if editing.edits:
        logger.info(f"Editing the corpus: {'; '.join(map(str, editing.edits))}")
    batches, report = read_batches_with_report(corpus, listing)
    counter, accounts = ContentsCounter(), list[EditAccount]()
    with (
        files.open_to_write(folder / _TEXT) as text,
        files.open_to_write(folder / _INJECTED) as injected,
    ):

        def keep_injected(edit: Edit, sentences: Sequence[str]) -> None:
            if sentences:
                injected.write(json.dumps([edit.text, sentences]).encode() + b"\n")

        for batch in editing.apply(batches, accounts, listing, keep_injected):
            text.write(batch.text().encode())
            counter.add(batch)
    statistics = _with_edits(counter.as_written.statistics(report), accounts, counter.contents())
    digests = {name: files.file_digest(folder / name) for name in (_TEXT, _INJECTED)}
    record = dataclasses.asdict(_Record(digests, statistics))
    files.write_record(folder / _RECORD, record, FORMAT_VERSION)


def _with_edits(
    statistics: Statistics, accounts: Sequence[EditAccount], holds: Contents
) -> EditedStatistics:
    """What an edit drops stands among the reasons for which the readers drop words."""
    skipped = dict(statistics.skipped)
    for account in accounts:
        if account.dropped.words:
            reason = skipped.setdefault(drop_reason(account.edit), Skipped())
            reason.count += account.dropped.sentences
            reason.words += account.dropped.words
            reason.places += [place_of(each.sentence) for each in account.examples if each.before]
    dropped = sum(account.dropped.words for account in accounts)
    added = sum(account.added.words for account in accounts)
    totals = dataclasses.replace(
        statistics,
        skipped=skipped,
        words_read=statistics.words_read + dropped - added,
        words_dropped=statistics.words_dropped + dropped,
    )
    return EditedStatistics(**vars(totals), words_added=added, edits=tuple(accounts), holds=holds)
