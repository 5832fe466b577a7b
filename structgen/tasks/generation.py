"""Splits in which training never shows a transformation that tells the rules apart."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from random import Random

from structgen.tasks.examples import Example, normalize
from structgen.tasks.grammar import (
    COPY_TAG,
    PREPOSITIONS,
    TRANSFORM_TAG,
    Sentence,
    sample_sentence,
    sample_withheld,
)

SIZES = {"train": 100_000, "dev": 1_000, "test": 10_000, "gen": 10_000}

_Tagged = tuple[str, Sentence]


def generate_splits(task: str, seed: int) -> dict[str, list[Example]]:
    """All four splits. No sentence occurs twice, within a split or across them."""
    rng = _stream(task, seed)
    pool = _ambiguous_pool(task, rng, SIZES["train"] + SIZES["dev"] + SIZES["test"], taken=())
    # Stratified: by chance alone, the shares in a split of 1,000 would be several points off.
    pool.sort(key=_shape)
    dev, rest = _take_evenly(pool, SIZES["dev"])
    test, train = _take_evenly(rest, SIZES["test"])
    taken = (sentence.declarative for _, sentence in pool)
    gen = _withheld_pool(task, rng, SIZES["gen"], taken)
    splits = {"train": train, "dev": dev, "test": test, "gen": gen}
    return {split: _shuffled_examples(split, rows, rng) for split, rows in splits.items()}


def generate_train(task: str, seed: int, held_out: Iterable[Example]) -> list[Example]:
    """A training split that shares no sentence with `held_out`."""
    rng = _stream(task, seed)
    taken = (normalize(example.source) for example in held_out)
    return _shuffled_examples("train", _ambiguous_pool(task, rng, SIZES["train"], taken), rng)


def draw(
    task: str, count: int, seed: int, disambiguating: bool, avoid: Iterable[Example]
) -> list[Example]:
    """Examples like those of gen, or else of train, that share no sentence with `avoid`."""
    kind = "disambiguating" if disambiguating else "extra"
    rng = _stream(f"{task} {kind}", seed)
    taken = (normalize(example.source) for example in avoid)
    pool = _withheld_pool if disambiguating else _ambiguous_pool
    return _examples(kind, pool(task, rng, count, taken))


def _stream(task: str, seed: int) -> Random:
    # An integer seed would lose its sign, and repeat the draws of a caller's own Random(seed).
    return Random(f"{task} {seed}")


def _ambiguous_pool(task: str, rng: Random, size: int, taken: Iterable[str]) -> list[_Tagged]:
    """Copies of any sentence, and the transformations on which both rules agree."""
    pool: list[_Tagged] = []
    sentences = _distinct(lambda: sample_sentence(task, rng), taken)
    while len(pool) < size:
        sentence = next(sentences)
        if rng.random() < 0.5:
            pool.append((COPY_TAG, sentence))
        elif not sentence.withheld:
            pool.append((TRANSFORM_TAG[task], sentence))
    return pool


def _withheld_pool(task: str, rng: Random, size: int, taken: Iterable[str]) -> list[_Tagged]:
    sentences = _distinct(lambda: sample_withheld(task, rng), taken)
    return [(TRANSFORM_TAG[task], sentence) for sentence in itertools.islice(sentences, size)]


def _distinct(sample: Callable[[], Sentence], taken: Iterable[str]) -> Iterator[Sentence]:
    seen = set(taken)
    while True:
        sentence = sample()
        if (source := sentence.declarative) not in seen:
            seen.add(source)
            yield sentence


def _shape(row: _Tagged) -> tuple[str, list[tuple[int, bool]]]:
    tag, sentence = row
    phrases = (sentence.subject, sentence.object)
    return tag, [(len(words), len(words) > 2 and words[2] in PREPOSITIONS) for words in phrases]


def _take_evenly(rows: list[_Tagged], count: int) -> tuple[list[_Tagged], list[_Tagged]]:
    """`count` evenly spaced rows, and the others."""
    chosen = {index * len(rows) // count for index in range(count)}
    others = [row for index, row in enumerate(rows) if index not in chosen]
    return [rows[index] for index in sorted(chosen)], others


def _shuffled_examples(split: str, rows: list[_Tagged], rng: Random) -> list[Example]:
    return _examples(split, sorted(rows, key=lambda _: rng.random()))


def _examples(split: str, rows: list[_Tagged]) -> list[Example]:
    examples = []
    for number, (tag, sentence) in enumerate(rows, start=1):
        source = sentence.declarative
        target = source if tag == COPY_TAG else sentence.transformed
        examples.append(Example(tag, source, target, f"generated {split}:{number}"))
    return examples
