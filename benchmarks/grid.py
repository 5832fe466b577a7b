"""A grid of small runs on two cores, side by side and in turn. Needs Linux and a quiet machine.

    python benchmarks/grid.py [--against CHECKOUT] [--turns N] [--json FILE]

It times whole commands, from the first import to the report, each with empty caches. The other side
is this checkout with `--jobs 1`, or another one as it runs by default. A turn takes three minutes,
of which importing and compiling take a good part. So it also gives the time for each run after the
first two, which is what a grid of hundreds pays.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from structgen.cli.output import print_table
from structgen.tasks.english_clauses import sample_sentence

AIM, CORES, COMPARED_STEPS, TOLERANCE = 1.5, 2, 50, 1e-4

_OURS = Path(__file__).resolve().parents[1]
_GRID = """
SETTINGS = {{"pretraining_seeds": list(range({runs})), "pretrain.steps": {steps}}}

def plan(study):
    study.pretrain("t5-smoke-nl1", study.corpus("text"), vocab_size=200)
"""


class Timing(NamedTuple):
    command: float
    further_run: float
    losses: list[float]  # The first of each run.


def timed(checkout: Path, grid: str, options: Sequence[str]) -> Timing:
    with tempfile.TemporaryDirectory() as scratch:
        rng = random.Random(0)
        text = (sample_sentence("question", rng).declarative + "\n" for _ in range(20_000))
        Path(scratch, "text.txt").write_text("".join(text))
        Path(scratch, "grid.py").write_text(grid)
        caches = {"STRUCTGEN_CACHE": scratch, "JAX_COMPILATION_CACHE_DIR": f"{scratch}/compiled"}
        path = os.pathsep.join(filter(None, [str(checkout), os.environ.get("PYTHONPATH")]))
        arguments = ["run", "grid.py", "--corpus=text.txt", "--out=out", *options]
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "structgen", *arguments],
            cwd=scratch,
            env=os.environ | caches | {"PYTHONPATH": path, "JAX_PLATFORMS": "cpu"},
            capture_output=True,
            text=True,
            check=False,
        )
        seconds = time.perf_counter() - start
        if done.returncode:
            sys.exit(done.stderr)
        runs = sorted(Path(scratch).glob("out/pretrain/*"))
        ends = sorted((run / "results.json").stat().st_mtime for run in runs)
        logs = ((run / "metrics.jsonl").read_text().splitlines()[:COMPARED_STEPS] for run in runs)
        losses = [json.loads(line)["loss"] for log in logs for line in log]
        return Timing(seconds, (ends[-1] - ends[CORES - 1]) / (len(runs) - CORES), losses)


def _spread(values: Sequence[float]) -> str:
    middle, least, most = (f"{f(values):.2f}" for f in (statistics.median, min, max))
    return f"{middle} ({least} to {most})" if len(values) > 1 else middle


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--against", type=Path, help="another checkout, such as a release")
    parser.add_argument("--runs", type=int, default=8, choices=range(4, 1000, 2), metavar="EVEN")
    parser.add_argument("--steps", type=int, default=300, help=f"at least {COMPARED_STEPS}")
    parser.add_argument("--turns", type=int, default=1)
    parser.add_argument("--json", type=Path, help="a file for the figures")
    given = parser.parse_args()
    if len(cores := sorted(os.sched_getaffinity(0))) < CORES or given.steps < COMPARED_STEPS:
        parser.error(f"it needs {CORES} cores, and {COMPARED_STEPS} steps")
    if given.against and not (given.against / "structgen").is_dir():
        parser.error(f"{given.against} is not a checkout")
    os.sched_setaffinity(0, cores[:CORES])
    grid = _GRID.format(runs=given.runs, steps=given.steps)
    other = (given.against.resolve(), grid, []) if given.against else (_OURS, grid, ["--jobs=1"])
    turns = [(timed(_OURS, grid, [f"--jobs={CORES}"]), timed(*other)) for _ in range(given.turns)]
    difference = max(abs(a - b) for x, y in turns for a, b in zip(x.losses, y.losses, strict=True))
    work = f"{given.runs} runs of t5-smoke-nl1, each {given.steps} steps of 16 x (128, 29) tokens"
    figures = {}
    for name in ("command", "further_run"):
        ours, theirs = ([getattr(turn[side], name) for turn in turns] for side in (0, 1))
        ratios = [b / a for a, b in zip(ours, theirs, strict=True)]
        figures[name] = {"ours": ours, "other": theirs, "speed_up": ratios}
    rows = [(name, *map(_spread, row.values()), str(AIM)) for name, row in figures.items()]
    print_table(("seconds of", "side by side", "in turn", "speed-up", "aim"), rows)
    print(f"{work}. Their first {COMPARED_STEPS} losses differ by at most {difference:.1e}.")
    if given.json:
        given.json.write_text(json.dumps({"work": work, "loss_difference": difference, **figures}))
    # Another checkout may train another vocabulary, which changes the losses but not the work.
    if difference > TOLERANCE and not given.against:
        sys.exit(f"That is more than {TOLERANCE}, so running side by side changed the results.")


if __name__ == "__main__":
    main()
