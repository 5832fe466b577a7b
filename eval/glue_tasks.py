"""The (Super)GLUE tasks of BabyLM 2024, and their lines as a classifier's inputs."""

import dataclasses
import logging
import string
from collections.abc import Sequence

import numpy as np

from structgen.errors import InputError
from structgen.eval.suite_files import Line
from structgen.interop.model import Model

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
class Item:
    line: int
    ids: np.ndarray
    label: int
    cut: bool


def read_example(task: GlueTask, line: Line) -> tuple[list[str], int]:
    """A line's texts and its label."""
    texts = []
    for template in task.templates:
        names = [name for _, name, _, _ in string.Formatter().parse(template) if name]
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


def encode_items(
    model: Model, lines: Sequence[Line], examples: Sequence[tuple[list[str], int]], length: int
) -> list[Item]:
    """A decoder reads the texts joined with nothing between; an encoder, each with an end token."""
    vocabulary = model.require_vocabulary()
    end = [] if model.architecture.is_decoder else [vocabulary.eos_id]
    items = []
    for line, (texts, label) in zip(lines, examples, strict=True):
        whole = vocabulary.encode(texts)
        kept = cut_longest_first(whole, length - len(end) * len(texts) - len(vocabulary.prefix))
        if not (joined := [token for part in kept for token in part + end]):
            raise InputError(f"{line.place}: has no tokens. Give it some words.")
        items.append(
            Item(
                line.number, np.array([*vocabulary.prefix, *joined], np.int32), label, kept != whole
            )
        )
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
