"""What a model has been fine-tuned on. A run keeps it as hashes, which publish no sentence."""

import collections
import dataclasses
import functools
import hashlib
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import numpy as np

from structgen.tasks import Example, normalize

_HASH = np.dtype("<u8")
# Besides sentences, the hashes stand for these facts. No sentence in normal form has a line break.
_GAP = "\nsome of the training data is unknown"
_RULE_SHOWN = "\nrule shown\n{tag}\n{number}"


@dataclasses.dataclass(frozen=True, eq=False)
class Exposure:
    hashes: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0, _HASH))  # Sorted.

    def with_examples(self, examples: Sequence[Example], rule_shown: Iterable[Example]) -> Self:
        """`rule_shown` are those that give away the rule which gen tests."""
        keys = []
        for tag, count in collections.Counter(example.tag for example in rule_shown).items():
            earlier = self.rule_shown(tag)
            keys += [_RULE_SHOWN.format(tag=tag, number=earlier + n) for n in range(count)]
        return self._with(np.concatenate([_hashes_of(tuple(examples)), _hashes(keys)]))

    def with_gap(self) -> Self:
        return self._with(_hashes([_GAP]))

    @property
    def has_gap(self) -> bool:
        return bool(self._holds([_GAP])[0])

    def rule_shown(self, tag: str) -> int:
        """The examples with this tag that gave the rule away."""
        for start in itertools.count(0, 1024):
            keys = [_RULE_SHOWN.format(tag=tag, number=start + n) for n in range(1024)]
            if (count := int(self._holds(keys).sum())) < len(keys):
                break
        return start + count

    def count_sentences(self, examples: Sequence[Example]) -> int:
        return int(self._holds(map(_sentence, examples)).sum())

    def marking_seen(self, splits: Mapping[str, Sequence[Example]]) -> dict[str, list[Example]]:
        """With `is_seen` on each example whose very answer the model was taught.

        A split of such examples alone is left as it is: memory is all that it can be meant to test.
        """
        marked = {}
        for name, examples in splits.items():
            seen = self._holds(map(_pair, examples))
            if seen.all():
                seen[:] = False
            marked[name] = list(map(_marked, examples, seen.tolist()))
        return marked

    def to_bytes(self) -> bytes:
        return self.hashes.astype(_HASH).tobytes()

    def _with(self, hashes: np.ndarray) -> Self:
        # Asked for counts, NumPy sorts, which is many times as fast as its table of hashes.
        distinct, _ = np.unique(np.concatenate([self.hashes, hashes]), return_counts=True)
        return dataclasses.replace(self, hashes=distinct)

    def _holds(self, keys: Iterable[str]) -> np.ndarray:
        wanted = _hashes(keys)
        return np.searchsorted(self.hashes, wanted, "right") > np.searchsorted(self.hashes, wanted)


def _marked(example: Example, is_seen: bool) -> Example:
    return example if example.is_seen == is_seen else dataclasses.replace(example, is_seen=is_seen)


def _sentence(example: Example) -> str:
    return normalize(example.source)


def _pair(example: Example) -> str:
    return f"{normalize(example.source)}\n{normalize(example.target)}"


@functools.lru_cache(maxsize=1)  # Each seed of a grid asks again.
def _hashes_of(examples: tuple[Example, ...]) -> np.ndarray:
    return _hashes(key for example in examples for key in (_sentence(example), _pair(example)))


def _hashes(keys: Iterable[str]) -> np.ndarray:
    encoded = (key.encode(errors="surrogatepass") for key in keys)
    digests = (hashlib.blake2b(key, digest_size=_HASH.itemsize).digest() for key in encoded)
    return np.frombuffer(b"".join(digests), _HASH)
