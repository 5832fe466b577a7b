"""A large experiment without its training: copies of a small, finished one.

Each copy has other seeds or another learning rate, and slightly other scores. Logs, outputs and
items are hard links to the real ones, so they have their true size and take no room. `status`,
`report`, `compare` and `items` read the result as they read any experiment; `run` does not.
"""

import itertools
import json
import os
import random
import shutil
from pathlib import Path
from typing import Any

_RUNS = ("pretrain", "finetune", "evaluate")
_SEEDS = ("seed", "pretraining_seed")
_SEEDS_APART = 1000


def multiply(experiment: Path, out: Path, *, conditions: int, repeats: int) -> int:
    """Writes `conditions` times `repeats` copies of each run, and returns the number of runs.

    The conditions differ in the label `rate`. `out` is a new folder on the same file system.
    """
    plan = json.loads((experiment / "experiment.json").read_text())
    runs = [stage for stage in plan["stages"] if stage["kind"] in _RUNS]
    stages = [stage for stage in plan["stages"] if stage["kind"] not in _RUNS]
    of_runs = (run["name"].partition("/")[0] for run in runs)
    left_out = shutil.ignore_patterns(
        *of_runs, "report", "stages", "experiment.json", "results.json"
    )
    shutil.copytree(experiment, out, ignore=left_out, copy_function=os.link)
    (out / "stages").mkdir()
    for stage in stages:
        os.link(_receipt(experiment, stage["name"]), _receipt(out, stage["name"]))
    for rate, repeat in itertools.product(range(1, conditions + 1), range(repeats)):
        names = {run["name"]: f"{run['name']}_rate{rate}_{repeat}" for run in runs}
        for run in runs:
            name = names[run["name"]]
            _copy_run(experiment / run["name"], out / name, rate, repeat)
            receipt = json.loads(_receipt(experiment, run["name"]).read_text())
            _write(_receipt(out, name), _varied(receipt, rate, repeat) | {"stage": name})
            labels = _varied(run["labels"], rate, repeat) | {"rate": rate}
            needs = [names.get(need, need) for need in run["needs"]]
            stages.append(run | {"name": name, "labels": labels, "needs": needs})
    _write(out / "experiment.json", plan | {"stages": stages})
    return len(runs) * conditions * repeats


def _copy_run(run: Path, copy: Path, rate: int, repeat: int) -> None:
    rng = random.Random(copy.name)

    def nearby(text: str) -> float:
        return float(text) * rng.uniform(0.95, 1)

    left_out = shutil.ignore_patterns("checkpoints", "run.json", "results.json")
    shutil.copytree(run, copy, ignore=left_out, copy_function=os.link)
    for record in sorted(run.rglob("run.json")):  # Its own, and those of its measures.
        folder = copy / record.parent.relative_to(run)
        _write(folder / "run.json", _varied(json.loads(record.read_text()), rate, repeat))
        results = record.with_name("results.json").read_text()
        _write(folder / "results.json", json.loads(results, parse_float=nearby))


def _varied(value: Any, rate: int, repeat: int, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _varied(inner, rate, repeat, name) for name, inner in value.items()}
    if key in _SEEDS and value is not None:
        return value + repeat * _SEEDS_APART
    return value * rate if key == "learning_rate" else value


def _receipt(experiment: Path, stage: str) -> Path:
    return experiment / "stages" / f"{stage.replace('/', '--')}.json"


def _write(path: Path, record: Any) -> None:
    path.write_text(json.dumps(record, indent=2))
