"""The habits of all the text that a model has been trained on."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np

from structgen.corpora import open_corpus
from structgen.errors import InputError
from structgen.interop.provenance import Provenance
from structgen.records import RunRecord
from structgen.tokens import cache, habits
from structgen.tokens.habits import Habits
from structgen.tokens.order import Order, Phase
from structgen.tokens.vocabulary import IdVocabulary, Vocabulary

# In a run's `sources`, a list with an entry for each corpus. In an export's origin, their sum.
KEY = "habits"


def habits_read(model: Provenance) -> Habits | None:
    """Each text counts as often as the model had read it by its step.

    It is None if the model began its training elsewhere, or has read no text. It is empty if the
    model was trained here, but its records do not show on what, and its corpus is gone.
    """
    if (vocabulary := model.vocabulary) is None or isinstance(vocabulary, IdVocabulary):
        return None
    origin, readings, is_lost = model.origin, list[tuple[Habits, float]](), False
    while "run" in origin:
        run = RunRecord.from_json(origin["run"])
        texts = run.sources.get(KEY) or list(_recovered(run, vocabulary))
        if len(texts) == len(passes := _passes(run, origin["step"])):
            readings += zip(texts, passes, strict=True)
        elif run.kind == "pretrain":  # Beside pre-training, a task's few words can be spared.
            is_lost = True
        # New embeddings keep nothing of how the earlier text was written.
        origin = {"kind": "architecture"} if run.start.get("transfer") else run.origin
    if (inherited := origin.get(KEY)) is not None:
        readings.append((inherited, 1))
        is_lost |= not inherited
    elif origin.get("kind") != "architecture" or not model.run:
        return None
    return {} if is_lost else habits.pooled(readings)


def _passes(run: RunRecord, step: int) -> Sequence[float]:
    """Over each of a run's texts."""
    if "Training" not in run.settings:  # An n-gram model counts each line once.
        return [1] * len(run.data["corpora"])
    examples = step * run.settings["Training"]["batch_size"]
    if run.kind == "finetune":
        return [examples / run.data["train"]["examples"]]
    sizes = [corpus["train_chunks"] for corpus in run.data["corpora"]]
    order = Order(sizes, 0, [Phase(**phase) for phase in run.data["phases"]])
    return (order.drawn_before(np.array([examples]))[0] / sizes).tolist()


def _recovered(run: RunRecord, vocabulary: Vocabulary) -> Iterator[Habits]:
    """For a run that recorded no habits, those of each corpus whose very tokens can be had."""
    for text in (text for text in run.texts if text.is_trained_on):
        with contextlib.suppress(InputError):
            if (store := cache.find_tokens(text.tokens)) is None:
                corpus, end_lines = open_corpus([text.name]), run.settings["Packing"]["end_lines"]
                store = cache.cached_tokens(corpus, vocabulary, end_lines=end_lines)
            if store.fingerprint == text.tokens:
                yield habits.of_tokens(store, vocabulary)
