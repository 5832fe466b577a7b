"""Treebanks: finding their files, reading them once, and going through them again and again."""

import functools
import itertools
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import fsspec.utils
import numpy as np
from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.structures import parses, statistics
from structgen.structures.layout import LINE_LENGTH, Pairing
from structgen.structures.settings import CorpusSettings
from structgen.tokens.store import Block, TokenStore, as_block, write_tokens

logger = logging.getLogger(__name__)

BLOCK_SENTENCES = 8192
# Pre-training holds out a corpus's first lines, so later passes leave out the treebank's start.
UNREPEATED_SHARE = 0.05
EXTENSIONS = {
    "constituency": (".ptb", ".mrg", ".tree", ".trees"),
    "dependency": (".conllu", ".conll"),
    "text": (".txt",),
}

ParseReader = Callable[[Iterable[tuple[int, str]], str], Iterator[list[int]]]


def find_files(sources: Sequence[str], content: str) -> list[str]:
    """The files that `sources` name, in order and each once. `content` filters those of folders."""
    by_real_path: dict[str, str] = {}
    for source in sources:
        extensions = EXTENSIONS[content]
        matches = [source] if source and epath.Path(source).exists() else files.matching(source)
        if not matches:
            raise InputError(f"{source}: no such file or folder. Check the path.")
        paths = [path for match in matches for path in _expand(match, extensions)]
        if not paths:
            raise InputError(
                f"{source}: holds no file that ends in {' or '.join(extensions)}. "
                "Name the files, or give a glob."
            )
        for path in paths:
            by_real_path.setdefault(os.path.realpath(path), path)
    return list(by_real_path.values())


def _expand(match: str, extensions: Sequence[str]) -> list[str]:
    if not epath.Path(match).is_dir():
        if files.is_remote(match) or os.path.isfile(match):
            return [match]
        raise InputError(f"{match}: is not a regular file or a folder. Save the input to a file.")
    present = sorted(map(os.fspath, files.files_under(match)))
    paths = [path for path in present if _extension(path) in extensions]
    if paths and len(paths) < len(present):
        ending = " or ".join(extensions)
        logger.info(f"{match}: taking the {len(paths)} of {len(present)} files ending in {ending}.")
    return [path for candidate in paths for path in _expand(candidate, extensions)]


def _extension(path: str) -> str:
    name = Path(path.lower())
    return (name.with_suffix("") if fsspec.utils.infer_compression(name.name) else name).suffix


class Treebank:
    """The sentences that fill the budget. One pass is kept in `scratch`, to spare memory."""

    def __init__(self, settings: CorpusSettings, scratch: files.PathLike) -> None:
        paths, self.notes = settings.text or settings.treebank, 0
        write_tokens(scratch, _blocks(paths, self._reader(settings)), vocabulary_size=2**32)
        store = TokenStore(scratch)
        # The store holds unsigned numbers; these are the same bits.
        self._reach, self._offsets = store.tokens.view("<i4"), store.offsets
        if not self._reach.size:
            raise InputError(f"{paths[0]}: no sentence has two words, so no arcs. Add longer ones.")
        if self.notes:
            logger.info(f"Leaving out {self.notes:,} nodes that are ids or an editor's notes.")
        self.size = {"files": len(paths), "sentences": len(store), "tokens": self._reach.size}
        budget = settings.tokens or self._reach.size
        self.unrepeated = self._spared() if budget > self._reach.size else None
        self._first_pass = self._covering(0, min(budget, self._reach.size))
        self._later_pass = range(self.unrepeated or 0, len(store))
        further = max(budget - self._reach.size, 0)
        self._repeats, rest = divmod(further, self._tokens_in(self._later_pass))
        self._last_pass = self._covering(self._later_pass.start, rest)
        self.tokens, self.sequences = self._total(self._tokens_in), self._total(len)

    def pairings(self) -> Iterator[Pairing]:
        repeats = itertools.repeat(self._later_pass, self._repeats)
        for sentences in itertools.chain([self._first_pass], repeats, [self._last_pass]):
            for start in sentences[::BLOCK_SENTENCES]:
                offsets = self._offsets[start : min(start + BLOCK_SENTENCES, sentences.stop) + 1]
                yield Pairing(self._reach[offsets[0] : offsets[-1]], np.diff(offsets))

    def _reader(self, settings: CorpusSettings) -> ParseReader:
        def count_note() -> None:
            self.notes += 1

        if settings.text:
            return parses.Parser(settings.kind).read
        if settings.kind == "constituency":
            return functools.partial(parses.read_trees, on_note=count_note)
        return parses.read_conllu

    def _spared(self) -> int:
        """How many sentences lie within the share of the tokens that is never repeated."""
        tokens = UNREPEATED_SHARE * self._reach.size
        return int(np.searchsorted(self._offsets, tokens, side="right")) - 1

    def _covering(self, start: int, tokens: int) -> range:
        """The fewest sentences from `start` on that have so many tokens."""
        if tokens == self._reach.size:
            return range(self.size["sentences"])
        ends = self._offsets[start:]
        return range(start, start + int(np.searchsorted(ends, ends[0] + tokens)))

    def _tokens_in(self, sentences: range) -> int:
        return int(self._offsets[sentences.stop] - self._offsets[sentences.start])

    def _total(self, count: Callable[[range], int]) -> int:
        later = self._repeats * count(self._later_pass)
        return count(self._first_pass) + later + count(self._last_pass)

    def measure(self) -> dict[str, float | None]:
        """Statistics of units spread evenly over the first pass."""
        available = min(self.tokens, self._reach.size) // LINE_LENGTH
        count = min(available, statistics.MAX_UNITS)
        starts = (index * available // count * LINE_LENGTH for index in range(count))
        return statistics.measure(map(self._unit, starts))

    def _unit(self, start: int) -> statistics.Unit:
        sentence_start = self._offsets[np.searchsorted(self._offsets, start, side="right") - 1]
        already_open = int(np.sign(self._reach[sentence_start:start]).sum())
        return self._reach[start : start + LINE_LENGTH], already_open


def _blocks(paths: Sequence[str], read: ParseReader) -> Iterator[Block]:
    for path in paths:
        sentences: list[list[int]] = []
        for reach in read(files.read_lines(path), path):
            if len(sentences) == BLOCK_SENTENCES:
                yield as_block(sentences)
                sentences = []
            sentences.append(reach)
        if not sentences:
            raise InputError(f"{path}: holds no sentence. Leave the file out.")
        yield as_block(sentences)
