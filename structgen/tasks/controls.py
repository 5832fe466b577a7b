"""Controls on what a training set holds: its size, its kinds of example, and its tasks.

No choice here depends on a run's seed, so the seeds of one condition share their examples.
"""

import collections
import dataclasses
import functools
import itertools
import logging
import math
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from random import Random
from typing import Any, NamedTuple

from structgen import files
from structgen.errors import InputError, unknown
from structgen.settings import limits, schema
from structgen.settings.schema import TrainingSet
from structgen.tasks import open_task
from structgen.tasks.examples import Example, normalize
from structgen.tasks.task import Splits, Task, sentences_of

logger = logging.getLogger(__name__)

COPY = "copy"  # Stands for whichever tags ask for the source unchanged.
# How the place of an example begins.
GENERATED, ADDED = "generated ", "disambiguating example, "


class TaskSplits(NamedTuple):
    """One of a run's tasks. The first is the run's own."""

    task: Task
    splits: Splits

    @property
    def held_out(self) -> list[Example]:
        return [e for name, examples in self.splits.items() if name != "train" for e in examples]


class Composed(NamedTuple):
    """A training set."""

    by_task: list[tuple[Task, list[Example]]]

    @property
    def examples(self) -> list[Example]:
        return [example for _, examples in self.by_task for example in examples]

    def as_seen_by(self, task: Task) -> list[Example]:
        """For its audit. What another grammar generated is not sound for it by construction."""
        return [
            example
            if giver is task or is_added(example)
            else Example(example.tag, example.source, example.target, giver.name)
            for giver, examples in self.by_task
            for example in examples
        ]

    def contents(self) -> dict[str, Any]:
        """Counts of what it holds, for the results."""
        kinds = [kind for task, examples in self.by_task for kind in _count_kinds(task, examples)]
        totals = {key: sum(kind[key] for kind in kinds) for key in ("examples", "disambiguating")}
        return {**totals, "kinds": kinds}


def is_added(example: Example) -> bool:
    """Whether it is one of the disambiguating examples that were asked for."""
    return example.place.startswith(ADDED)


class _ExampleKind(NamedTuple):
    """`[SCOPE:]NAMES`. Each side is tags and constructions, joined by + if all must hold."""

    text: str
    scope: frozenset[str]
    names: frozenset[str]  # With those of the scope.

    @classmethod
    def parse(cls, text: str) -> "_ExampleKind":
        before_colon, _, after_colon = text.lower().rpartition(":")
        scope, names = _joined_names(before_colon), _joined_names(after_colon)
        if not names:
            raise InputError(f"{text!r} is no kind of example. Write one like copy:subject-rc.")
        return cls(text, scope, scope | names)


def _joined_names(text: str) -> frozenset[str]:
    return frozenset(name.strip() for name in text.split("+")) - {""}


@dataclasses.dataclass(frozen=True)
class _Sieve:
    """How much each kind of one task's examples counts."""

    only: list[_ExampleKind]
    factors: dict[_ExampleKind, float]
    is_copies: bool

    @classmethod
    def of(cls, controls: TrainingSet, task: Task, *, is_own: bool) -> "_Sieve":
        is_copies = task.name in _items(controls.as_copies)
        if not is_own:
            return cls([], {}, is_copies)
        factors = dict(map(_weighted, _items(controls.reweight)))
        if len({kind.names for kind in factors}) < len(_items(controls.reweight)):
            raise InputError(f"reweight names one kind twice, in {controls.reweight}. Drop one.")
        return cls(list(map(_ExampleKind.parse, _items(controls.only))), factors, is_copies)

    @property
    def kinds(self) -> list[_ExampleKind]:
        return [*self.only, *self.factors]

    def check_names(self, task: Task, tags: Collection[str]) -> None:
        known = {name.lower() for name in (COPY, *tags, *task.construction_names)}
        for name in sorted({name for kind in self.kinds for name in kind.names} - known):
            raise unknown(f"tag or construction of {task.name}:", name, known)

    def weight(self, names: frozenset[str]) -> float:
        covering = [kind for kind in self.only if kind.scope <= names]
        is_filtered = covering and not any(kind.names <= names for kind in covering)
        if is_filtered or (self.is_copies and COPY not in names):
            return 0.0
        return math.prod(factor for kind, factor in self.factors.items() if kind.names <= names)


def open_tasks(
    task: Task, others: files.Paths | None, controls: TrainingSet
) -> tuple[list[Task], TrainingSet]:
    """All of a run's tasks, and `controls` with no path in them, since moving changes no run.

    A list of `others` stands for `controls.with_tasks`. It refuses whatever needs no examples
    to be seen as a mistake.
    """
    is_listed = others and not isinstance(others, str)
    paths = files.as_paths(others or ()) if is_listed else _items(controls.with_tasks)
    tasks = [task, *sorted(map(open_task, paths), key=lambda other: other.name)]
    names = [opened.name for opened in tasks]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two of the tasks are called {repeated[0]}. Drop or rename one.")
    for name in (*_items(controls.as_copies), controls.disambiguated):
        if name is not None and name not in names:
            raise InputError(f"{unknown('task', name, names)} Or add it to with_tasks.")
    if controls.disambiguated and not controls.disambiguating:
        raise InputError("disambiguated says which task gets a share. Give disambiguating too.")
    if controls.train_size and controls.disambiguating:
        _count_of(controls.disambiguating, controls.train_size)
    sieve = _Sieve.of(controls, task, is_own=True)
    if task.tags:
        sieve.check_names(task, task.tags)
    changes = {
        "only": controls.only and controls.only.lower(),
        "reweight": controls.reweight and controls.reweight.lower(),
        "with_tasks": [os.path.basename(os.path.abspath(path)) for path in paths],
        "disambiguated": None if controls.disambiguated == task.name else controls.disambiguated,
    }
    return tasks, schema.build(TrainingSet, vars(controls) | changes)


def compose(parts: Sequence[TaskSplits], controls: TrainingSet) -> Composed:
    """The training set. With the default `controls`, it is the one task's train split."""
    if controls == TrainingSet():
        return Composed([(part.task, part.splits["train"]) for part in parts])
    pools = [_ExamplePool(part, parts, controls) for part in parts]
    sizes = _allotted(controls.train_size, pools)
    composed = Composed([])
    for pool, size in zip(pools, sizes, strict=True):
        task, chosen = pool.task, pool.take(size)
        if controls.disambiguating and task.name == (controls.disambiguated or parts[0].task.name):
            count = _count_of(controls.disambiguating, size)
            # Each takes another's place, so that runs with one seed differ in these alone.
            for place, example in zip(chosen, pool.disambiguating(count), strict=False):
                chosen[place] = example
        composed.by_task.append((task, [chosen[place] for place in sorted(chosen)]))
    return composed


class _ExamplePool:
    """The examples that one task may give, in an order of which each start is a fair sample."""

    def __init__(
        self, part: TaskSplits, parts: Sequence[TaskSplits], controls: TrainingSet
    ) -> None:
        self.task, self._train = part.task, part.splits["train"]
        self._held_out = [example for other in parts for example in other.held_out]
        self._sieve = _Sieve.of(controls, part.task, is_own=part is parts[0])
        tags = {example.tag for example in self._train}
        self._sieve.check_names(self.task, tags)
        self._copy_tags = tags - {e.tag for e in self._train if e.source != e.target}

        # A sentence that is in its own task's test is left for the audit to report.
        foreign = sentences_of(e for other in parts if other is not part for e in other.held_out)
        rng = Random("training set")
        rows = sorted(enumerate(self._train), key=lambda _: rng.random())
        self._rows = [
            (place, example)
            for place, example in rows
            if not foreign or normalize(example.source) not in foreign
        ]
        if dropped := len(rows) - len(self._rows):
            logger.info(f"{self.task.name}: leaving out {dropped:,} that another task is scored on")

        names = [self._names(example) for _, example in self._rows]
        self._check_kinds(present := set(names))
        self._heaviest = max(map(self._sieve.weight, present), default=0)
        self.kept = dict(self._thinned(self._rows, names)) if self._heaviest else {}
        if not self.kept:
            raise InputError(
                f"The controls leave no training example of {self.task.name}. Change only,"
                " reweight or as_copies, or the tasks that it shares sentences with."
            )

    def take(self, size: int) -> dict[int, Example]:
        """By their places in the train split. A generator makes up what that lacks."""
        kept, asked, rate = self.kept, 0, len(self.kept) / len(self._rows)
        while len(kept) < size:
            lacking = size - len(kept)
            asked += lacking if rate == 1 else math.ceil(1.1 * (lacking + 10) / rate)
            if not self._train[0].place.startswith(GENERATED) or asked > limits.TRAINING_SET.most:
                raise InputError(
                    f"train_size needs {size:,} examples of {self.task.name}, and with these"
                    f" controls it has {len(self.kept):,}. Lower train_size."
                )
            avoid = [*self._train, *self._held_out]
            fresh = self.task.draw(asked, 0, disambiguating=False, avoid=avoid)
            rows = [*self._rows, *enumerate(fresh, len(self._train))]
            kept = dict(self._thinned(rows, (self._names(example) for _, example in rows)))
        return dict(list(kept.items())[:size])

    def disambiguating(self, count: int) -> list[Example]:
        drawn = self.task.draw(count, 0, disambiguating=True, avoid=self._held_out)
        return [dataclasses.replace(example, place=ADDED + example.place) for example in drawn]

    def _names(self, example: Example) -> frozenset[str]:
        constructions = self.task.constructions(example) if self._sieve.kinds else ()
        copy = [COPY] if example.tag in self._copy_tags else []
        return frozenset(map(str.lower, (example.tag, *copy, *constructions)))

    def _check_kinds(self, present: Collection[frozenset[str]]) -> None:
        for kind in self._sieve.kinds:
            if not any(kind.names <= names for names in present):
                raise InputError(
                    f"No training example of {self.task.name} is of the kind {kind.text}. Name"
                    " another, or add examples of the withheld kind with disambiguating."
                )

    def _thinned(
        self, rows: Iterable[tuple[int, Example]], names: Iterable[frozenset[str]]
    ) -> Iterator[tuple[int, Example]]:
        """All of the heaviest kind, and of each other its exact share. None is repeated."""
        seen, shares = collections.Counter[float](), dict[frozenset[str], float]()
        for row, kind in zip(rows, names, strict=True):
            if kind not in shares:
                shares[kind] = self._sieve.weight(kind) / self._heaviest
            share = shares[kind]
            seen[share] += 1
            if _nearest(seen[share] * share) > _nearest((seen[share] - 1) * share):
                yield row


def _items(listed: str | None) -> list[str]:
    return listed.split(",") if listed else []


def _weighted(item: str) -> tuple[_ExampleKind, float]:
    kind, _, number = item.rpartition("=")
    try:
        factor = float(number)
    except ValueError:
        factor = math.nan
    if not (kind and 0 <= factor <= 1e6):
        raise InputError(
            f"reweight takes KIND=FACTOR, as in subject-rc=0.5, with a factor from 0 to a million;"
            f" not {item!r}."
        )
    return _ExampleKind.parse(kind), factor


def _nearest(number: float) -> int:
    return math.floor(number + 0.5)


def _count_of(share: float, size: int) -> int:
    if not (count := _nearest(share * size)):
        raise InputError(
            f"disambiguating = {share:g} of {size:,} examples rounds to none. Raise it to"
            f" {1 / size:.2g} or more, or make it 0."
        )
    return count


def _allotted(size: int | None, pools: Sequence[_ExamplePool]) -> list[int]:
    """Each task's examples. The tasks keep their proportions, whatever the size."""
    available = [len(pool.kept) for pool in pools]
    total = sum(available)
    running_totals = itertools.accumulate(available, initial=0)
    ends = [_nearest(so_far * (size or total) / total) for so_far in running_totals]
    sizes = [end - start for start, end in itertools.pairwise(ends)]
    if 0 in sizes:
        name = pools[sizes.index(0)].task.name
        raise InputError(f"train_size = {size:,} leaves no example of {name}. Raise it.")
    return sizes


@functools.lru_cache(maxsize=4)
def _count_constructions(
    task: Task, examples: tuple[Example, ...], version: object
) -> collections.Counter[str]:
    """Each seed of a grid asks again. `version` only keys the cache."""
    return collections.Counter(itertools.chain.from_iterable(map(task.constructions, examples)))


def _count_kinds(task: Task, examples: Sequence[Example]) -> Iterator[dict[str, Any]]:
    for tag in sorted({example.tag for example in examples}):
        tagged = tuple(example for example in examples if example.tag == tag)
        version = (task.definition, *(example.constructions for example in tagged))
        counts = _count_constructions(task, tagged, version)
        yield {
            "task": task.name,
            "tag": tag,
            "examples": len(tagged),
            "disambiguating": sum(map(is_added, tagged)),
            "constructions": {name: counts[name] for name in sorted(task.construction_names)},
        }
