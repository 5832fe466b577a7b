"""How often a report claims a difference where there is none, and whether it misses a clear one.

    python benchmarks/false_claims.py [--draws 1000]

It scores made-up runs at random, and asks the report's own rule for its verdict, the choice of the
widest pair included. docs/report.md gives the worst case of each design.
"""

import argparse
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from etils import epath

from structgen.eval.stored.runs import Run
from structgen.records import RunRecord
from structgen.reporting import comparisons
from structgen.reporting.cells import Cell, Measure
from structgen.reporting.statistics import estimate

MEASURE = Measure("gen", "", "sequence_accuracy")
Shape = Callable[[np.random.Generator, int], np.ndarray]


def _clusters(upper_share: float) -> Shape:
    return lambda rng, n: np.abs((rng.random(n) < upper_share) - 0.05 * rng.random(n))


SHAPES: dict[str, Shape] = {
    "Normal": lambda rng, n: rng.normal(0.5, 0.1, n),
    "Two clusters": _clusters(0.5),
    "Lopsided, 1 in 5": _clusters(0.2),
    "Exactly 0 or 1": lambda rng, n: rng.integers(2, size=n).astype(float),
    "0/32 or 1/32": lambda rng, n: (rng.random(n) < 0.3) / 32,
}


class Design(NamedTuple):
    grid: tuple[int, ...]  # How many values each of one or two settings has.
    seeds: tuple[int, ...]  # Of fine-tuning. The conditions take these counts in turn.
    models: int = 0  # Pre-training seeds.
    # What differs instead of a setting of fine-tuning: the "rate" of pre-training, or having "any".
    pretraining: str = ""

    @property
    def title(self) -> str:
        conditions, seeds = " × ".join(map(str, self.grid)), " and ".join(map(str, self.seeds))  # noqa: RUF001
        kind = {"": "on shared models", "rate": "pre-trainings", "any": "(pre-trained or not)"}
        if not self.models:
            return f"{conditions} | {seeds}"
        return f"{conditions} {kind[self.pretraining]} | {self.models} pre-training, {seeds} each"


DESIGNS = [
    *(Design((2,), (seeds,)) for seeds in (2, 3, 4, 5, 6, 8, 10)),
    *(Design((2,), seeds) for seeds in ((2, 10), (3, 10), (4, 7))),
    *(Design((3,), (seeds,)) for seeds in (3, 5, 10)),
    *(Design((5,), seeds) for seeds in ((2,), (3,), (6,), (10,), (4, 9))),
    *(Design((10,), (seeds,)) for seeds in (5, 8)),
    *(Design((25,), (seeds,)) for seeds in (2, 3, 6, 10)),
    Design((2, 2), (6,)),
    Design((5, 5), (3,)),
    Design((5, 5), (8,)),
    Design((2,), (5,), models=1, pretraining="rate"),
    Design((2,), (3,), models=6, pretraining="rate"),
    Design((2,), (6,), models=6, pretraining="any"),
    Design((2,), (2,), models=4),
]


def _record(kind: str, seed: int, start: RunRecord | None, values: Sequence[int]) -> RunRecord:
    """`values` choose its learning rate and batch size."""
    rate, batch = [*values, 0, 0][:2]
    training = {"steps": 1, "batch_size": 1 + batch, "seed": seed}
    corpus = {"corpora": [{"fingerprint": "text"}], "phases": [{"start": 0, "rates": [1]}]}
    return RunRecord(
        kind,
        settings={"Training": training, "Optimizer": {"learning_rate": 1 + rate}},
        data=corpus if kind == "pretrain" else {"task": "question"},
        origin={"kind": "run", "step": 1, "run": start.to_json()} if start else {},
        sources={"corpora": ["text"]},
    )


def _cells(design: Design) -> Iterator[Cell]:
    conditions = itertools.product(*map(range, design.grid))
    for values, seeds in zip(conditions, itertools.cycle(design.seeds), strict=False):
        before, after = (values, ()) if design.pretraining else ((), values)
        count = 0 if design.pretraining == "any" and values == (0,) else design.models
        starts = [_record("pretrain", seed, None, before) for seed in range(count)]
        records = [
            _record("finetune", seed, start, after)
            for start in starts or [None]
            for seed in range(seeds)
        ]
        runs = [
            Run(epath.Path(f"{values}-{r.seeds}"), r.kind, {}, "done", record=r, seeds=r.seeds)
            for r in records
        ]
        yield Cell("finetune", {}, runs)


class Simulation:
    def __init__(self, design: Design) -> None:
        self.cells = list(_cells(design))
        self._units = [cell.units for cell in self.cells]
        for cell in self.cells:
            cell.scores[MEASURE] = dict.fromkeys(cell.units, 0.0)
        self._pairs = comparisons.candidates(self.cells, MEASURE)

    def verdict(self, scores: Sequence[np.ndarray]) -> bool | None:
        """A finding's `exceeds_spread`, given each cell's scores."""
        for cell, units, values in zip(self.cells, self._units, scores, strict=True):
            cell.scores[MEASURE] = dict(zip(units, values.tolist(), strict=True))
            cell.estimates[MEASURE] = estimate(values.tolist(), list(units.values()))
        test = comparisons.widest(self._pairs).test
        return test and test.exceeds_spread


def false_claims(
    design: Design, shape: Shape, draws: int, rng: np.random.Generator
) -> float | None:
    """The share of draws with a claim. None if the design allows no test, and so never has one."""
    simulation, claims = Simulation(design), 0
    for _ in range(draws):
        scores = [shape(rng, len(cell.runs)) for cell in simulation.cells]
        if design.models and design.pretraining != "any":  # Each model pulls its runs its own way.
            pulls = [shape(rng, design.models) for _ in scores]
            pulls = pulls if design.pretraining else pulls[:1] * len(scores)
            scores = [
                (values + np.repeat(pull, len(values) // design.models)) / 2
                for values, pull in zip(scores, pulls, strict=True)
            ]
        if (verdict := simulation.verdict(scores)) is None:
            return None
        claims += verdict
    return claims / draws


def true_claims(shape: Shape, draws: int, rng: np.random.Generator) -> float:
    """For two conditions of six seeds that only just fail to overlap."""
    simulation, claims = Simulation(Design((2,), (6,))), 0
    for _ in range(draws):
        lower, higher = shape(rng, 6), shape(rng, 6)
        claims += bool(simulation.verdict([lower, higher - higher.min() + lower.max() + 1e-4]))
    return claims / draws


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    draws, rng = parser.parse_args().draws, np.random.default_rng(0)
    print(f"| Conditions | Seeds | {' | '.join(SHAPES)} |\n{'|---' * (2 + len(SHAPES))}|")
    for design in DESIGNS:
        shares = (false_claims(design, shape, draws, rng) for shape in SHAPES.values())
        shown = ("no test" if share is None else f"{share:.1%}" for share in shares)
        print(f"| {design.title} | {' | '.join(shown)} |", flush=True)
    shown = (f"{true_claims(shape, draws, rng):.0%}" for shape in SHAPES.values())
    print(f"| 2 that do not overlap | 6 | {' | '.join(shown)} |")


if __name__ == "__main__":
    main()
