"""Sequences of token ids on disk, memory-mapped so that a corpus never has to fit in memory."""

import dataclasses
import hashlib
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from structgen import files, upgrades
from structgen.errors import DamageError
from structgen.tokens.packing import PADDING

RECORD = "tokens.json"

# Some sequences laid end to end, and the length of each.
Block = tuple[np.ndarray, np.ndarray]


class TokenStore:
    """A folder that `write_tokens` filled. Sequence `i` is `tokens[offsets[i]:offsets[i + 1]]`."""

    def __init__(self, folder: files.PathLike) -> None:
        self.folder = Path(folder)
        record = upgrades.TOKENS.read(self.folder / RECORD)
        self.fingerprint: str = record["fingerprint"]
        self.vocabulary_size: int = record["vocabulary_size"]
        self.lost_characters: int = record["lost_characters"]
        self.tokens = self._map("tokens.bin", record["dtype"], record["tokens"])
        self.offsets = self._map("offsets.bin", "<i8", record["sequences"] + 1)
        if self._fingerprint_of_files() != self.fingerprint:
            raise self._damaged(f"{self.folder / 'tokens.bin'} or offsets.bin has changed")

    def _map(self, name: str, dtype: str, count: int) -> np.ndarray:
        path = self.folder / name
        if not path.is_file() or path.stat().st_size != count * np.dtype(dtype).itemsize:
            raise self._damaged(f"{path}: missing or cut short")
        return np.asarray(np.memmap(path, dtype, mode="r")) if count else np.empty(0, dtype)

    def _fingerprint_of_files(self) -> str:
        """The files are read and not mapped, so that memory stays flat."""
        with (self.folder / "offsets.bin").open("rb") as offsets:
            offsets.seek(self.offsets.itemsize)  # The first is 0, and is not in the fingerprint.
            ends = "" if self.offsets[0] else hashlib.file_digest(offsets, "sha256").hexdigest()
        return files.digest([files.file_digest(self.folder / "tokens.bin"), ends])

    def _damaged(self, finding: str) -> DamageError:
        return DamageError(finding, f"Delete {self.folder} and make it again.")

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> np.ndarray:
        return self.tokens[self.offsets[index] : self.offsets[index + 1]]

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def unknown_share(self, unknown_id: int | None) -> float:
        """That of unknown tokens, with each character that the vocabulary lost as one more."""
        unknown = self.lost_characters
        if unknown_id is not None:
            parts = np.array_split(self.tokens, len(self.tokens) // 2**24 + 1)
            unknown += sum(int(np.count_nonzero(part == unknown_id)) for part in parts)
        return unknown / max(len(self.tokens) + self.lost_characters, 1)


def as_block(sequences: Sequence[Sequence[int]]) -> Block:
    lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
    return np.fromiter(itertools.chain.from_iterable(sequences), np.int64, lengths.sum()), lengths


def write_tokens(folder: files.PathLike, blocks: Iterable[Block], vocabulary_size: int) -> None:
    """Streams `blocks` into an existing folder. The record, written last, marks it as whole."""
    folder = Path(folder)
    dtype = "<u2" if vocabulary_size <= 2**16 else "<u4"
    token_hash, offset_hash = hashlib.sha256(), hashlib.sha256()
    token_count = sequence_count = 0
    with (
        files.open_to_write(folder / "tokens.bin") as tokens,
        files.open_to_write(folder / "offsets.bin") as ends,
    ):
        ends.write(np.zeros(1, "<i8").tobytes())
        for ids, lengths in blocks:
            for stream, running_hash, data in (
                (tokens, token_hash, ids.astype(dtype).tobytes()),
                (ends, offset_hash, (token_count + np.cumsum(lengths)).astype("<i8").tobytes()),
            ):
                stream.write(data)
                running_hash.update(data)
            token_count += ids.size
            sequence_count += len(lengths)
    record = {
        "fingerprint": files.digest([token_hash.hexdigest(), offset_hash.hexdigest()]),
        "vocabulary_size": vocabulary_size,
        "dtype": dtype,
        "tokens": token_count,
        "sequences": sequence_count,
    }
    upgrades.TOKENS.write(folder / RECORD, record)


def record_lost_characters(folder: files.PathLike, count: int) -> None:
    """Notes how many characters of a store's text have no token, not even the unknown one."""
    path = Path(folder) / RECORD
    upgrades.TOKENS.write(path, upgrades.TOKENS.read(path) | {"lost_characters": count})


@dataclasses.dataclass(frozen=True)
class Chunks:
    """A store's lines, joined in file order and cut into chunks of at most `length`."""

    store: TokenStore
    starts: np.ndarray
    length: int
    first_id: int = 0  # Added to every id.
    lengths: np.ndarray | None = None  # If they vary.

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, indices: np.ndarray) -> np.ndarray:
        """(indices, length) ids. A short chunk ends in `PADDING`."""
        starts, tokens = self.starts[indices], self.store.tokens
        if self.lengths is None and len(starts):
            windows = np.lib.stride_tricks.sliding_window_view(tokens, self.length)
            return np.add(windows[starts], self.first_id, dtype=np.int32)
        is_text = np.arange(self.length) < self.sizes(indices)[:, None]
        rows, columns = np.divmod(np.flatnonzero(is_text), self.length)
        ids = np.full(is_text.shape, PADDING, np.int32)
        ids[is_text] = np.add(tokens[starts[rows] + columns], self.first_id, dtype=np.int32)
        return ids

    def sizes(self, indices: np.ndarray) -> np.ndarray:
        return np.full(len(indices), self.length) if self.lengths is None else self.lengths[indices]

    def spread(self, count: int) -> "Chunks":
        """At most `count` of the chunks, evenly spaced."""
        count = min(count, len(self))
        chosen = np.arange(count) * len(self) // max(count, 1)
        lengths = None if self.lengths is None else self.lengths[chosen]
        return dataclasses.replace(self, starts=self.starts[chosen], lengths=lengths)


def pack(
    store: TokenStore,
    lines: range,
    length: int,
    lines_per_group: int | None,
    first_id: int = 0,
    *,
    keeps_rest: bool = False,
) -> Chunks:
    """The chunks of `lines`. What is left at the end of a group is dropped, or is a short one."""
    firsts = np.arange(lines.start, lines.stop, lines_per_group or max(len(lines), 1))
    offsets = store.offsets[np.append(firsts, lines.stop)]
    counts = -(-np.diff(offsets) // length) if keeps_rest else np.diff(offsets) // length
    place_in_group = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    starts = np.repeat(offsets[:-1], counts) + place_in_group * length
    lengths = np.minimum(np.repeat(offsets[1:], counts) - starts, length) if keeps_rest else None
    return Chunks(store, starts, length, first_id, lengths)
