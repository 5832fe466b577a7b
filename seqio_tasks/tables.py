"""Tasks over the token cache, whose rows can be read in any order."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import seqio
import tensorflow as tf

from structgen.errors import InputError, unknown

Lengths = Mapping[str, int] | None


class IndexedRows(NamedTuple):
    size: int
    read: Callable[[tf.data.Dataset], tf.data.Dataset]  # From row numbers to examples.


class TableSource(seqio.DataSource):
    """Shards by row, and shuffles a whole shard anew for every pass over it."""

    def __init__(self, splits: Sequence[str], table: Callable[[str], IndexedRows]) -> None:
        super().__init__(splits, caching_permitted=False)
        self._table = functools.cache(table)

    @property
    def supports_arbitrary_sharding(self) -> bool:
        return True

    def list_shards(self, split: str) -> Sequence[str]:
        return [split]

    def num_input_examples(self, split: str) -> int:
        if split not in self.splits:
            raise unknown("split", split, self.splits)
        return self._table(split).size

    def get_dataset(
        self,
        split: str = "train",
        shuffle: bool = True,
        seed: int | None = None,
        shard_info: seqio.ShardInfo | None = None,
        **unused: Any,
    ) -> tf.data.Dataset:
        shard = shard_info or seqio.ShardInfo(0, 1)
        rows = np.arange(shard.index, self.num_input_examples(split), shard.num_shards)
        order = _shuffled(rows, seed) if shuffle else tf.data.Dataset.from_tensor_slices(rows)
        return self._table(split).read(order)


def _shuffled(rows: np.ndarray, seed: int | None) -> tf.data.Dataset:
    """A shuffle buffer would need a tensor for each of millions of rows."""

    def permuted(draw: tf.Tensor) -> tf.data.Dataset:
        keys = tf.random.stateless_uniform(rows.shape, [draw, draw], dtype=tf.float64)
        return tf.data.Dataset.from_tensor_slices(tf.gather(rows, tf.argsort(keys)))

    return tf.data.Dataset.random(seed, rerandomize_each_iteration=True).take(1).flat_map(permuted)


class TableTask(seqio.Task):
    """A Task that sees the requested lengths before it reads, so that seqio has nothing to trim."""

    def __init__(
        self, name: str, splits: Sequence[str], vocabulary: seqio.Vocabulary, **options: Any
    ) -> None:
        self.vocabulary = vocabulary
        features = dict.fromkeys(("inputs", "targets"), seqio.Feature(vocabulary))
        source = TableSource(splits, lambda split: self.table(split, None))
        super().__init__(name, source, features, **options)

    def table(self, split: str, lengths: Lengths) -> IndexedRows:
        raise NotImplementedError

    def get_dataset(
        self, sequence_length: Lengths = None, *arguments: Any, **options: Any
    ) -> tf.data.Dataset:
        source = TableSource(self.splits, lambda split: self.table(split, sequence_length))
        read = self.replace(source=source).get_dataset
        call = inspect.signature(read).bind(sequence_length, *arguments, **options)
        # seqio would keep a small shard's first pass in memory, and so repeat its order.
        return read(**call.arguments | {"try_in_mem_cache": False})


_registered: dict[str, object] = {}


def register(task: TableTask, arguments: object) -> str:
    """Repeating a registration is allowed, because gin makes a call anew for each use of it."""
    if task.name not in seqio.TaskRegistry.names():
        seqio.TaskRegistry.add_provider(task.name, task)
        _registered[task.name] = arguments
    elif _registered.get(task.name) != arguments:
        raise InputError(f"Another task is registered as {task.name!r}. Choose a new name.")
    return task.name
