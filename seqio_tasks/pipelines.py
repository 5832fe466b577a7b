"""The deterministic part of a user's Task: from its source to the text that it would tokenize."""

import collections
import functools
import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import seqio
import tensorflow as tf
from google.protobuf import text_format

from seqio_tasks.tfds_corpora import local_builder, shard_digests
from structgen import files
from structgen.errors import InputError

_EXAMPLES_PER_BATCH = 4096
_TOKENIZERS = (seqio.preprocessors.tokenize, seqio.preprocessors.tokenize_and_append_eos)
# These read nothing but their shards. A subclass, or a function, could read anything.
_FILE_SOURCES = (seqio.TextLineDataSource, seqio.TFExampleDataSource, seqio.ProtoDataSource)
# Operations whose results follow from the graph and their inputs alone. TensorFlow's own flag for
# state does not tell: it is unset for ReadFile.
_SELF_CONTAINED = frozenset(
    """
    Add AddV2 All Any AsString Cast ConcatV2 Const EnsureShape Equal ExpandDims FilterDataset
    FlatMapDataset GatherV2 Greater GreaterEqual Identity Less LessEqual LogicalAnd LogicalNot
    LogicalOr MapDataset NoOp NotEqual Pack ParallelMapDatasetV2 PrefetchDataset ReduceJoin
    RegexFullMatch RegexReplace Reshape SelectV2 Shape Size SkipDataset Squeeze StaticRegexFullMatch
    StaticRegexReplace StridedSlice StringJoin StringLength StringLower StringSplit StringSplitV2
    StringStrip StringUpper Sub Substr TakeDataset TensorSliceDataset UnbatchDataset Unpack
    """.split()  # noqa: SIM905
)
_ALLOW_STATE = 1

Step = Callable[..., tf.data.Dataset]


class Pipeline:
    def __init__(self, task: seqio.Task) -> None:
        if type(task).get_dataset is not seqio.Task.get_dataset:
            raise InputError(
                f"{task.name}: has its own get_dataset, which would not be run. Use a seqio.Task."
            )
        self._task = task
        self._before, self._after = _split_steps(task)
        self._source, self._shard_digests = _open_source(task)
        self._dataset = functools.reduce(self._apply, self._before, self._source)
        self._check_features()
        self._graph = _graph_of(self._dataset)
        self._added = _operations(self._graph) - _operations(_graph_of(self._source))
        if random := [name for name in self._added if "Random" in name or "Shuffle" in name]:
            raise InputError(
                f"{task.name}: a step before tokenization is random ({random[0]}), and would be"
                " run only once. Remove it; the trainer shuffles."
            )

    def key(self) -> Any | None:
        """All that decides the text, or None if only reading it can tell."""
        if self._shard_digests is None or not self._added.keys() <= _SELF_CONTAINED:
            return None
        # Python code, which a decoder of the source may call, is not in the graph.
        if any("PyFunc" in name for name in _operations(self._graph)):
            return None
        features = [sorted(self._dataset.element_spec), list(self._task.output_features)]
        return [tf.__version__, _graph_digest(self._graph), features, self._shard_digests()]

    def examples(self) -> Iterator[str]:
        others = [name for name in self._features() if name != "targets"]
        chosen = self._dataset.map(lambda example: {n: example[n] for n in self._features()})
        number = 0
        for batch in chosen.batch(_EXAMPLES_PER_BATCH).prefetch(1).as_numpy_iterator():
            if filled := [name for name in others if any(batch[name])]:
                raise self._unused_feature(filled[0])
            for text in batch["targets"]:
                number += 1
                yield _decode(text, self._task.name, number)
        if not number:
            raise InputError(f"{self._task.name}: has no examples. Check its source and filters.")

    def notes(self) -> Iterator[str]:
        """What the Task has and the trainer does not use."""
        task = self._task
        if self._after:
            yield (
                f"{task.name}: the steps after tokenization are not run"
                f" ({', '.join(map(_name, self._after))}). The run's own packing and objective are."
            )
        if splits := [split for split in task.splits if split != "train"]:
            yield (
                f"{task.name}: only its train split is read, not {', '.join(splits)}. The held-out"
                " loss is on the first examples of train, or on --held-out."
            )
        if task.metric_objs:
            yield f"{task.name}: its metrics are not computed."

    def _apply(self, dataset: tf.data.Dataset, step: Step) -> tf.data.Dataset:
        if "sequence_length" in inspect.signature(step).parameters.keys() - _bound(step):
            raise InputError(
                f"{self._task.name}: {_name(step)} takes sequence_length, which is not known when"
                " text is cached. Bind it, or move the step after tokenization."
            )
        features = self._task.output_features
        return seqio.utils.add_kwargs_to_transform(step, output_features=features)(dataset)

    def _features(self) -> list[str]:
        return [name for name in self._task.output_features if name in self._dataset.element_spec]

    def _check_features(self) -> None:
        specs, text = self._dataset.element_spec, tf.TensorSpec([], tf.string)
        is_text = text.is_compatible_with
        if not isinstance(specs, dict) or not is_text(specs.get("targets", tf.TensorSpec([]))):
            raise InputError(
                f"{self._task.name}: must have one string called `targets` in each example before"
                " tokenization. Add a step that makes it, such as seqio.preprocessors.rekey."
            )
        for name in self._features():
            if not is_text(specs[name]):
                raise self._unused_feature(name)

    def _unused_feature(self, name: str) -> InputError:
        return InputError(
            f"{self._task.name}: has content in `{name}`, and pre-training reads only `targets`."
            " Put all text there, or train this task with T5X."
        )


def _split_steps(task: seqio.Task) -> tuple[Sequence[Step], Sequence[Step]]:
    steps = [
        preprocessor
        for preprocessor in task.preprocessors
        if not isinstance(preprocessor, seqio.CacheDatasetPlaceholder)
    ]
    for index, step in enumerate(steps):
        if getattr(step, "func", step) in _TOKENIZERS and "output_features" not in _bound(step):
            return steps[:index], steps[index + 1 :]
    raise InputError(
        f"{task.name}: has no seqio.preprocessors.tokenize step, which marks where its text is"
        " ready. Add one, without arguments."
    )


def _open_source(task: seqio.Task) -> tuple[tf.data.Dataset, Callable[[], Any] | None]:
    """The train split, and a way to fingerprint its files if they are known."""
    source = task.source
    if isinstance(source, seqio.TfdsDataSource):
        # seqio's own way to load would download what is missing.
        loader = source.tfds_dataset
        builder = local_builder(*loader.get_split_params("train"))
        _require_train(task)
        split = loader._map_split("train")
        dataset = builder.as_dataset(split, decoders=loader._decoders)
        return dataset, lambda: shard_digests(builder, split)
    _require_train(task)
    dataset = source.get_dataset(split="train", shuffle=False)
    if type(source) not in _FILE_SOURCES:
        return dataset, None
    return dataset, lambda: [files.file_digest(path) for path in source.list_shards("train")]


def _require_train(task: seqio.Task) -> None:
    if "train" not in task.splits:
        raise InputError(f"{task.name}: has no train split, only {', '.join(task.splits)}.")


def _decode(text: bytes, task: str, number: int) -> str:
    try:
        return text.decode()
    except UnicodeDecodeError:
        raise InputError(
            f"{task}, example {number}: not UTF-8. Save its source as UTF-8."
        ) from None


def _bound(step: Step) -> dict[str, Any]:
    return getattr(step, "keywords", {})


def _name(step: Step) -> str:
    return getattr(getattr(step, "func", step), "__name__", type(step).__name__)


def _graph_of(dataset: tf.data.Dataset) -> tf.compat.v1.GraphDef:
    """What a pipeline computes, read without running it."""
    serialized = tf.raw_ops.DatasetToGraphV2(
        input_dataset=tf.data.experimental.to_variant(dataset), external_state_policy=_ALLOW_STATE
    )
    return tf.compat.v1.GraphDef.FromString(serialized.numpy())


def _operations(graph: tf.compat.v1.GraphDef) -> collections.Counter[str]:
    """How often each occurs, in the graph or in the functions that it calls."""
    return collections.Counter(node.op for node in _nodes(graph))


def _graph_digest(graph: tf.compat.v1.GraphDef) -> str:
    """`Dataset.fingerprint` will not do: it varies for one pipeline, and repeats for others."""
    graph = tf.compat.v1.GraphDef.FromString(graph.SerializeToString())
    # Names and labels hold counts of all that the process has built so far.
    for node in _nodes(graph):
        node.attr.pop("metadata", None)
    graph.library.function.sort(key=lambda function: _final_number(function.signature.name))
    text = text_format.MessageToString(graph)
    for number, function in enumerate(graph.library.function):
        text = text.replace(f'"{function.signature.name}"', f"function {number}")
    return files.digest(text)


def _final_number(name: str) -> int:
    return int(re.split(r"\D", name)[-1] or 0)


def _nodes(graph: tf.compat.v1.GraphDef) -> Iterator[tf.compat.v1.NodeDef]:
    yield from graph.node
    for function in graph.library.function:
        yield from function.node_def
