"""Tasks that generate their splits, in which training never tells the rules apart."""

import abc
import dataclasses
import functools
import logging
from collections.abc import Iterable, Mapping, Sequence
from random import Random
from typing import Any, NamedTuple

from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.tasks.examples import LINE_FORMS, Example, normalize, warn_of
from structgen.tasks.folders import SPLITS
from structgen.tasks.task import Splits, Task, sentences_of

logger = logging.getLogger(__name__)

SIZES = {"train": 100_000, "dev": 1_000, "test": 10_000, "gen": 10_000}
# With this share of sentences outside the grammar, a split is still one of the task.
_STRAY_SHARE = 0.1


class Drawn(NamedTuple):
    """An example that has no split yet."""

    tag: str
    source: str
    target: str
    stratum: Any  # Sentences of one shape have the same, and it can be sorted.
    linear: str | None = None
    brackets: str | None = None
    constructions: frozenset[str] | None = None

    def example(self, place: str) -> Example:
        return Example(
            self.tag,
            self.source,
            self.target,
            place,
            self.linear,
            self.brackets,
            self.constructions,
        )


@dataclasses.dataclass(frozen=True)
class Generated(Task, abc.ABC):
    """Its grammar generates the splits that `data` does not give, and knows the linear rule."""

    generates = True

    @abc.abstractmethod
    def draw_ambiguous(self, count: int, rng: Random, taken: Iterable[str]) -> list[Drawn]:
        """Copies, and transformations on which the rules agree. No sentence repeats or is taken."""

    @abc.abstractmethod
    def draw_disambiguating(self, count: int, rng: Random, taken: Iterable[str]) -> list[Drawn]:
        """Transformations on which the rules differ. No sentence repeats or is taken."""

    @abc.abstractmethod
    def _accepts(self, example: Example) -> bool:
        """Whether the grammar has its source."""

    @property
    def sizes(self) -> Mapping[str, int]:
        return SIZES

    def splits(self, seed: int = 0) -> Splits:
        if self.data is None:
            generated = _generated(self, seed, (self.definition, *self.sizes.values()))
            return {split: list(examples) for split, examples in generated.items()}
        splits = super().splits()
        if "train" in splits:
            return splits
        train = self.generate_train(seed, (e for split in splits.values() for e in split))
        logger.warning(
            f"{self.data} has no train file: generated {len(train):,} training examples "
            f"(seed {seed}) that share no sentence with its {', '.join(splits)}."
        )
        return {"train": train, **splits}

    def _generate(self, seed: int) -> Splits:
        """All four splits. No sentence occurs twice, within a split or across them."""
        rng, sizes = self._random(seed), self.sizes
        pool = self.draw_ambiguous(sizes["train"] + sizes["dev"] + sizes["test"], rng, ())
        # Stratified: by chance alone, the shares in a split of 1,000 would be several points off.
        pool.sort(key=lambda drawn: (drawn.tag, drawn.stratum))
        dev, rest = _take_evenly(pool, sizes["dev"])
        test, train = _take_evenly(rest, sizes["test"])
        gen = self.draw_disambiguating(sizes["gen"], rng, (normalize(d.source) for d in pool))
        splits = {"train": train, "dev": dev, "test": test, "gen": gen}
        return {split: _examples(split, _shuffled(rows, rng)) for split, rows in splits.items()}

    def generate_train(self, seed: int, held_out: Iterable[Example]) -> list[Example]:
        """A training split that shares no sentence with `held_out`."""
        rng = self._random(seed)
        pool = self.draw_ambiguous(self.sizes["train"], rng, sentences_of(held_out))
        return _examples("train", _shuffled(pool, rng))

    def draw(
        self, count: int, seed: int, *, disambiguating: bool, avoid: Iterable[Example] = ()
    ) -> list[Example]:
        kind = "disambiguating" if disambiguating else "extra"
        draw = self.draw_disambiguating if disambiguating else self.draw_ambiguous
        return _examples(kind, draw(count, self._random(kind, seed), sentences_of(avoid)))

    def scored_splits(self) -> Splits:
        if self.data is not None:
            return super().scored_splits()
        return {split: examples for split, examples in self.splits().items() if split != "train"}

    def split_names(self) -> list[str]:
        is_stored = self.data is not None and epath.Path(self.data).is_dir()
        return list(dict.fromkeys([*SPLITS, *(self._files() if is_stored else ())]))

    def survey(self) -> tuple[str, bool]:
        if self.data is None:
            digest, is_whole = files.digest(self.name), True
        else:
            digest, is_whole = super().survey()
        if self.definition:
            digest = files.digest([digest, self.definition])
        return digest, is_whole

    def describes(self, examples: Sequence[Example]) -> bool:
        return len(self._strays(examples)) <= _STRAY_SHARE * len(examples)

    def check_tag(self, tag: str, place: str) -> None:
        if tag not in self.tags:
            raise InputError(
                f"{place}: the tag must be {' or '.join(map(repr, self.tags))}, not {tag[:40]!r}. "
                f"{LINE_FORMS} For other tags, name the folder itself as the task."
            )

    def warn_of_undecided(self, examples: Sequence[Example]) -> None:
        warn_of(
            [example for example in examples if not self.rules_differ(example)],
            "examples that are not of the withheld kind, or are outside the grammar",
            "The hierarchical and linear shares will not be reported.",
        )

    @property
    def _stream(self) -> str:
        """What tells its random draws from those of other tasks."""
        return self.name

    def _random(self, *names: object) -> Random:
        # An integer seed would lose its sign, and repeat the draws of a caller's own Random(seed).
        return Random(" ".join(map(str, (self._stream, *names))))

    def _strays(self, examples: Sequence[Example]) -> list[Example]:
        return [example for example in examples if not self._accepts(example)]

    def _check_without_train(self, splits: Splits) -> None:
        for split, examples in splits.items():
            if not self.describes(examples):
                strays = self._strays(examples)
                raise InputError(
                    f"{strays[0].place}: the first of {len(strays):,} {split} sentences outside "
                    f"the grammar of {self.name}, so no train split can be generated for them. "
                    f"Add a train file to {self.data}, or name the task that they are of."
                )


@functools.lru_cache(maxsize=2)
def _generated(task: Generated, seed: int, version: object) -> Splits:
    """Each run of a grid, and each of its measures, asks again. `version` only keys the cache."""
    return task._generate(seed)


def _take_evenly(rows: list[Drawn], count: int) -> tuple[list[Drawn], list[Drawn]]:
    """`count` evenly spaced rows, and the others."""
    chosen = {index * len(rows) // count for index in range(count)}
    others = [row for index, row in enumerate(rows) if index not in chosen]
    return [rows[index] for index in sorted(chosen)], others


def _shuffled(rows: list[Drawn], rng: Random) -> list[Drawn]:
    return sorted(rows, key=lambda _: rng.random())


def _examples(split: str, rows: list[Drawn]) -> list[Example]:
    return [row.example(f"generated {split}:{number}") for number, row in enumerate(rows, start=1)]
