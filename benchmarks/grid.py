"""A grid of small runs on two cores, side by side and in turn. Needs Linux and a quiet machine.

    python benchmarks/grid.py [--against CHECKOUT] [--turns N] [--json FILE]

It times whole commands, from the first import to the report, each with empty caches. The other side
is this checkout with `--jobs 1`, or another one as it runs by default. A turn takes three minutes.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from structgen.cli.output import print_table

AIM, CORES, COMPARED_STEPS, TOLERANCE = 1.5, 2, 50, 1e-4

_OURS = Path(__file__).resolve().parents[1]
_GRID = """
SETTINGS = {{
    "tasks": ["question"],
    "seeds": list(range(1, {runs} + 1)),
    "finetune.steps": {steps},
    "finetune.batch_size": 32,
    "finetune.learning_rate": 3e-3,
    "finetune.checkpoint_every": {steps},
    "finetune.eval_limit": 100,
}}

def plan(study):
    study.finetune(study.model("t5-smoke-nl1"))
"""


def timed(checkout: Path, grid: str, options: Sequence[str]) -> tuple[float, list[float]]:
    """The command's seconds, and the first losses of all its runs."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "grid.py").write_text(grid)
        caches = {"STRUCTGEN_CACHE": scratch, "JAX_COMPILATION_CACHE_DIR": f"{scratch}/compiled"}
        path = os.pathsep.join(filter(None, [str(checkout), os.environ.get("PYTHONPATH")]))
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "structgen", "run", "grid.py", "--out=out", *options],
            cwd=scratch,
            env=os.environ | caches | {"PYTHONPATH": path, "JAX_PLATFORMS": "cpu"},
            capture_output=True,
            text=True,
            check=False,
        )
        seconds = time.perf_counter() - start
        if done.returncode:
            sys.exit(done.stderr)
        logs = sorted(Path(scratch).glob("out/finetune/*/metrics.jsonl"))
        lines = (line for log in logs for line in log.read_text().splitlines()[:COMPARED_STEPS])
        return seconds, [json.loads(line)["loss"] for line in lines]


def _spread(values: Sequence[float], digits: int) -> str:
    middle, least, most = (f"{f(values):.{digits}f}" for f in (statistics.median, min, max))
    return f"{middle} ({least} to {most})" if len(values) > 1 else middle


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--against", type=Path, help="another checkout, such as a release")
    parser.add_argument("--runs", type=int, default=8)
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
    ours, theirs, difference = [], [], 0.0
    for _ in range(given.turns):
        (own, losses), (others, expected) = timed(_OURS, grid, [f"--jobs={CORES}"]), timed(*other)
        ours, theirs = [*ours, own], [*theirs, others]
        difference = max(difference, *(abs(a - b) for a, b in zip(losses, expected, strict=True)))
    ratios = [b / a for a, b in zip(ours, theirs, strict=True)]
    work = f"{given.runs} runs of t5-smoke-nl1, {given.steps} steps of 32 questions"
    row = (work, _spread(ours, 0), _spread(theirs, 0), _spread(ratios, 2), str(AIM))
    print_table(("work", "side by side, s", "in turn, s", "speed-up", "aim"), [row])
    print(f"The first {COMPARED_STEPS} losses differ by at most {difference:.1e}.")
    if given.json:
        figures = {"work": work, "ours": ours, "other": theirs, "loss_difference": difference}
        given.json.write_text(json.dumps(figures | {"speed_up": statistics.median(ratios)}))
    if difference > TOLERANCE:
        sys.exit(f"That is more than {TOLERANCE}, so the two sides did not do the same work.")


if __name__ == "__main__":
    main()
