"""The (Super)GLUE tasks of BabyLM 2024: their lines as inputs, and their metrics."""

import dataclasses
import logging
import string
from collections.abc import Sequence

import numpy as np

from structgen.errors import InputError
from structgen.eval import intervals
from structgen.eval.items import Item
from structgen.eval.suite_items import ItemLine
from structgen.inference.language_model import Classifying

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class GlueTask:
    templates: tuple[str, ...]  # One text or two, with the names of fields in braces.
    metric: str = "accuracy"
    classes: int = 2
    trained_as: str | None = None  # The task whose model it shares.


TASKS = {
    "boolq": GlueTask(("{question}", "{passage}")),
    "cola": GlueTask(("{sentence}",), "matthews_correlation"),
    "mnli": GlueTask(("{premise}", "{hypothesis}"), classes=3),
    "mnli-mm": GlueTask(("{premise}", "{hypothesis}"), classes=3, trained_as="mnli"),
    "mrpc": GlueTask(("{sentence1}", "{sentence2}"), "f1"),
    "multirc": GlueTask(("Question: {question} Answer: {answer}", "{paragraph}")),
    "qnli": GlueTask(("{question}", "{sentence}")),
    "qqp": GlueTask(("{question1}", "{question2}"), "f1"),
    "rte": GlueTask(("{sentence1}", "{sentence2}")),
    "sst2": GlueTask(("{sentence}",)),
    "wsc": GlueTask(('Does "{span2_text}" refer to "{span1_text}" in this passage?', "{text}")),
}
VALIDATION_ITEMS = 38_183


@dataclasses.dataclass(frozen=True, slots=True)
class EncodedItem:
    line: int
    ids: np.ndarray
    label: int
    cut: bool


def read_example(task: GlueTask, line: ItemLine) -> tuple[list[str], int]:
    """A line's texts and its label."""
    texts = []
    for template in task.templates:
        names = _fields_of(template)
        # The published files leave a few single fields empty.
        texts.append(template.format_map({n: line.text(n, may_be_empty=True) for n in names}))
    if not "".join(texts).strip():
        raise InputError(f"{line.place}: has no text. Give it some, or remove the line.")
    label = line.value("label")
    for number in range(task.classes):
        if label in (number, str(number)):
            return texts, number
    raise InputError(
        f"{line.place}: the label is {label!r:.40}. Give a number from 0 to {task.classes - 1}."
    )


def as_item(task: GlueTask, line: ItemLine) -> Item:
    texts, _ = read_example(task, line)
    used = ["label", *(name for template in task.templates for name in _fields_of(template))]
    return Item.of({f"text_{n}": text for n, text in enumerate(texts, 1)}, line.without(used))


def _fields_of(template: str) -> list[str]:
    return [name for _, name, _, _ in string.Formatter().parse(template) if name]


def encode_items(
    model: Classifying,
    lines: Sequence[ItemLine],
    examples: Sequence[tuple[list[str], int]],
    length: int,
) -> list[EncodedItem]:
    """The texts are joined, each followed by whatever ends a text for this model."""
    vocabulary = model.vocabulary
    end = list(model.text_end)
    items = []
    for line, (texts, label) in zip(lines, examples, strict=True):
        whole = vocabulary.encode(texts)
        kept = cut_longest_first(whole, length - len(end) * len(texts) - len(vocabulary.prefix))
        if not (joined := [token for part in kept for token in part + end]):
            raise InputError(f"{line.place}: has no tokens. Give it some words.")
        ids = np.array([*vocabulary.prefix, *joined], np.int32)
        items.append(EncodedItem(line.number, ids, label, kept != whole))
    if cut := [line for line, item in zip(lines, items, strict=True) if item.cut]:
        logger.warning(
            f"{cut[0].place}: the first of {len(cut):,} items ({len(cut) / len(items):.1%}) that"
            f" are cut to {length:,} tokens. Raise --length to keep more."
        )
    return items


def cut_longest_first(texts: list[list[int]], room: int) -> list[list[int]]:
    """One text or two, cut at the end to fit `room`. A text loses nothing while it is shorter."""
    if len(texts) == 1:
        return [texts[0][:room]]
    first, second = texts
    shorter = min(len(first), len(second), room // 2)
    first_room = shorter if len(first) <= len(second) else room - shorter
    return [first[:first_room], second[: room - first_room]]


def confusion_table(labels: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Counts by (label, prediction), which are the last two axes of any table that a metric takes.

    An item whose label does not win outright counts as the strongest other class.
    """
    classes = logits.shape[1]
    is_label = np.arange(classes) == labels[:, None]
    rivals = np.where(is_label, -np.inf, logits)
    predictions = np.where(logits[is_label] > rivals.max(axis=1), labels, rivals.argmax(axis=1))
    cells = np.bincount(labels * classes + predictions, minlength=classes**2)
    return cells.reshape(classes, classes)


def accuracy(table: np.ndarray) -> np.ndarray:
    return table.trace(axis1=-2, axis2=-1) / table.sum(axis=(-2, -1))


def f1(table: np.ndarray) -> np.ndarray:
    """Of class 1."""
    doubled = 2 * table[..., 1, 1]
    return _zero_if_undefined(doubled, doubled + table[..., 0, 1] + table[..., 1, 0])


def matthews_correlation(table: np.ndarray) -> np.ndarray:
    table = table.astype(float)
    covariance = table[..., 0, 0] * table[..., 1, 1] - table[..., 0, 1] * table[..., 1, 0]
    margins = table.sum(axis=-1).prod(axis=-1) * table.sum(axis=-2).prod(axis=-1)
    return _zero_if_undefined(covariance, np.sqrt(margins))


METRICS = {metric.__name__: metric for metric in (accuracy, f1, matthews_correlation)}


def metric_interval(metric: str, table: np.ndarray) -> intervals.Interval:
    """Wilson's for accuracy, and else a percentile bootstrap over items."""
    total = int(table.sum())
    if metric == "accuracy":
        return intervals.wilson(int(table.trace()), total)
    # Drawing items with replacement is drawing the cells from a multinomial.
    drawn = np.random.default_rng(0).multinomial(total, table.ravel() / total, intervals.RESAMPLES)
    return np.quantile(METRICS[metric](drawn.reshape(-1, *table.shape)), [0.025, 0.975]).tolist()


def _zero_if_undefined(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator == 0, np.inf, denominator)
