"""A masked network's log-probabilities. Short texts share rows, in one compiled shape."""

import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from structgen.inference import batching, scoring
from structgen.inference.batching import PlacedNetwork
from structgen.inference.language_model import TokenRow, Tokens
from structgen.tokens import batches
from structgen.tokens.packing import PADDING, rounded_up
from structgen.training import sharding

_WIDTH = 128
_SLOT_STEP = 8
_SPARE_SLOTS = 1.15  # Over the mean, since a row of short texts has more targets.


class _Text(NamedTuple):
    """An input, with all that any row asks of it."""

    ids: Tokens
    places: list[int]
    targets: list[int]


def log_probabilities(placed: PlacedNetwork, rows: Sequence[TokenRow]) -> list[np.ndarray]:
    """Equal inputs are read once, as when a pair's sentences differ in the word that is masked."""
    texts, asked = dict[Tokens, _Text](), []
    for row in rows:
        ids = tuple(row.inputs)
        text = texts.setdefault(ids, _Text(ids, [], []))
        asked.append((ids, slice(len(text.places), len(text.places) + len(row.places))))
        text.places.extend(row.places)
        text.targets.extend(row.targets)
    by_width = collections.defaultdict(list)
    for text in texts.values():
        by_width[max(_WIDTH, batching.next_power_of_two(len(text.ids)))].append(text)
    scores = {
        ids: s for width, alike in by_width.items() for ids, s in _scored(placed, alike, width)
    }
    return [scores[ids][its] for ids, its in asked]


def rows_of(batch: batches.Batch) -> Iterator[TokenRow]:
    """The examples that count in a padded batch of the masked objective."""
    for at in np.flatnonzero(batch["target_mask"].any(axis=1)):
        read, predicted = (at, batch["input_mask"][at]), (at, batch["target_mask"][at])
        yield TokenRow(
            batch["inputs"][read], batch["targets"][predicted], batch["places"][predicted]
        )


def _scored(
    placed: PlacedNetwork, texts: Sequence[_Text], width: int
) -> Iterator[tuple[Tokens, np.ndarray]]:
    network, params, mesh = placed
    counts, tokens = [len(text.places) for text in texts], sum(len(text.ids) for text in texts)
    usual = min(width, round(_SPARE_SLOTS * width * sum(counts) / tokens))
    slots = int(rounded_up(np.max([usual, *counts]), _SLOT_STEP))
    parts = batching.cut(list(_packed(texts, width, slots)), batching.batch_size(width, mesh), mesh)
    for part, size in batching.with_progress(parts):
        batch = sharding.place_batch(batches.fill_rows(_as_batch(part, width, slots), size), mesh)
        scores = sharding.fetch(scoring.of_targets(network, params, batch))
        for row, of_row in zip(part, scores, strict=False):
            ends = np.cumsum([len(text.places) for text in row])
            yield from zip((text.ids for text in row), np.split(of_row, ends), strict=False)


def _packed(texts: Sequence[_Text], width: int, slots: int) -> Iterator[list[_Text]]:
    """Each row takes the longest texts that still fit."""
    waiting = collections.defaultdict(list)
    for text in sorted(texts, key=lambda text: -len(text.ids)):
        waiting[len(text.ids), len(text.places)].append(text)
    while waiting:
        row, room, free_slots = list[_Text](), width, slots
        for (length, count), alike in list(waiting.items()):
            while alike and length <= room and count <= free_slots:
                row.append(alike.pop())
                room, free_slots = room - length, free_slots - count
            if not alike:
                del waiting[length, count]
        yield row


def _as_batch(rows: Sequence[Sequence[_Text]], width: int, slots: int) -> batches.Batch:
    inputs, positions = np.zeros((2, len(rows), width), np.int32)
    targets, places = np.zeros((2, len(rows), slots), np.int32)
    examples = np.full(inputs.shape, PADDING, np.int32)
    for at, row in enumerate(rows):
        column = slot = 0
        for number, text in enumerate(row):
            read = at, slice(column, column + len(text.ids))
            predicted = at, slice(slot, slot + len(text.places))
            inputs[read], examples[read], positions[read] = text.ids, number, range(len(text.ids))
            targets[predicted], places[predicted] = text.targets, np.add(text.places, column)
            column, slot = column + len(text.ids), slot + len(text.places)
    batch = {"inputs": inputs, "input_examples": examples, "input_positions": positions}
    return batch | {"targets": targets, "places": places}
