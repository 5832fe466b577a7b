"""Transformation tasks, with the examples and metrics of `structgen finetune`."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from seqio_tasks import tables
from seqio_tasks.vocabularies import DeferredVocabulary, VocabularyChoice
from structgen import files
from structgen.errors import InputError
from structgen.tasks import Example, Task, open_task
from structgen.tasks.encoding import EncodedExamples, as_texts, encode_examples, with_case
from structgen.tokens import vocabularies
from structgen.tokens.store import TokenStore

# Sentinels and the unknown token as seqio spells them. The paper scores outputs without them.
_SPECIAL = re.compile(r" ?<extra_id_\d+>| ⁇ ")


def register_transformation(
    name: str,
    task: files.PathLike,
    *,
    vocab: VocabularyChoice = vocabularies.DEFAULT_SIZE,
    data: files.PathLike | None = None,
) -> str:
    """Registers a transformation, with all of its splits, and returns `name`.

    Args:
        task: A built-in task's name, a grammar file, or a folder of splits.
        vocab: A vocabulary's folder, a run, a seqio vocabulary, or a size to train on the examples.
        data: A folder of splits for a built-in or a grammar file. By default it generates them.
    """
    opened = open_task(task, data)
    return tables.register(TransformationTask(name, opened, vocab), (opened, vocab))


class TransformationTask(tables.TableTask):
    def __init__(self, name: str, task: Task, vocab: VocabularyChoice) -> None:
        self._task = task
        self._encoded = functools.cache(self._encode)
        vocabulary = DeferredVocabulary(vocab, lambda: as_texts(self._examples["train"]))
        super().__init__(
            name,
            task.split_names(),
            vocabulary,
            postprocess_fn=_postprocess,
            metric_fns=[self.score],
        )

    @functools.cached_property
    def _examples(self) -> dict[str, list[Example]]:
        return self._task.splits()

    def _encode(self, split: str) -> EncodedExamples:
        if split not in self._examples:
            raise InputError(f"{self._task.data}: has no {split} split. Add {split}.jsonl.")
        return encode_examples(self._examples[split], self.vocabulary.ours)

    def table(self, split: str, lengths: tables.Lengths) -> tables.IndexedRows:
        encoded = self._encoded(split)
        stores = {"inputs": encoded.prompts, "targets": encoded.targets}
        for feature, store in stores.items():
            if (limit := (lengths or {}).get(feature)) is not None:
                remedy = f"raise the length of {feature} to {store.lengths.max()}"
                encoded.refuse_longer(store.lengths, limit, feature.removesuffix("s"), remedy)
        columns = {feature: _column(store) for feature, store in stores.items()} | {
            f"{feature}_pretokenized": tf.constant(list(text.lines())).__getitem__
            for feature, text in zip(stores, as_texts(encoded.examples), strict=True)
        }
        if any(linear := [example.linear or "" for example in encoded.examples]):
            columns["linear"] = tf.constant(linear).__getitem__

        if not encoded.examples[0].tag:
            columns["untagged"] = lambda row: tf.constant(True)

        def fetch(row: tf.Tensor) -> dict[str, tf.Tensor]:
            return {feature: column(row) for feature, column in columns.items()}

        return tables.IndexedRows(len(encoded.examples), lambda rows: rows.map(fetch))

    def score(
        self, targets: Sequence[Mapping[str, Any]], predictions: Sequence[str]
    ) -> dict[str, float]:
        examples = [Example(**target) for target in targets]
        if any(example.is_formal for example in examples):
            predictions = with_case(predictions, examples, self.vocabulary.ours)
        return self._task.score(examples, predictions)


def _column(store: TokenStore) -> Callable[[tf.Tensor], tf.Tensor]:
    tokens, offsets = tf.constant(store.tokens.astype("int32")), tf.constant(store.offsets)
    return lambda row: tokens[offsets[row] : offsets[row + 1]]


def _postprocess(
    text: str, example: Mapping[str, Any] | None = None, is_target: bool = False
) -> str | dict[str, str]:
    """A target keeps its source and any linear output, which tell the two rules apart."""
    if is_target and example is not None:
        prompt = tf.compat.as_text(example["inputs_pretokenized"])
        tag, source = ("", prompt) if "untagged" in example else prompt.split(": ", 1)
        fields = {"tag": tag, "source": source, "target": text}
        linear = tf.compat.as_text(example.get("linear", ""))
        return fields | {"linear": linear} if linear else fields
    return " ".join(_SPECIAL.sub("", text).split())
