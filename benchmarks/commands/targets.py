"""The table: work that users really do, each with the figure that it should reach."""

import json
import statistics
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.commands import processes
from benchmarks.commands.inputs import QUICKSTART, Inputs
from benchmarks.commands.processes import CommandError
from benchmarks.speed import comparison
from structgen.cli.output import print_table

# From a command's folder and what it has printed, a number that both sides must agree on.
Witness = Callable[[Path, str], float]


class Target(NamedTuple):
    bound: float
    unit: str = "times as fast"

    def judge(self, value: float, turns: Sequence[float], **details: Any) -> dict[str, Any]:
        is_met = value >= self.bound if self.unit == "times as fast" else value <= self.bound
        figures = {"value": float(value), "range": [min(turns), max(turns)], "met": bool(is_met)}
        return figures | {"target": self.bound, "unit": self.unit, **details}


class Steady(NamedTuple):
    """A row of `benchmarks.speed`, which leaves out loading and compiling."""

    row: str
    target: Target

    def measure(self, inputs: Inputs) -> dict[str, Any]:
        models = {"keep": inputs.keep, "smoke": inputs.smoke, "public": True}
        measured = comparison.measure(self.row, inputs.data, 2, **models)
        peer = measured["engines"][comparison.EAGER]
        return self.target.judge(peer["ratio"], peer["ratio_range"], **measured)


class Race(NamedTuple):
    """Two whole commands in turn, by the clock. In the first turn their caches are empty."""

    ours: str
    other: str
    target: Target
    witness: Witness
    tolerance: float
    turns: range = range(2)  # Those that count.

    def measure(self, inputs: Inputs) -> dict[str, Any]:
        commands = {"ours": inputs.command(self.ours), "other": inputs.command(self.other)}
        caches, costs, witnesses = inputs.new_folder(), {side: [] for side in commands}, {}
        for _ in range(self.turns.stop):
            for side, command in commands.items():
                cost, printed = processes.run(command, folder := inputs.new_folder(), caches / side)
                costs[side].append(cost._asdict())
                witnesses[side] = self.witness(folder, printed)
            if abs(witnesses["ours"] - witnesses["other"]) > self.tolerance:
                raise CommandError(f"The two sides gave {witnesses}: not the same work.")
        ours, other = ([each[turn]["seconds"] for turn in self.turns] for each in costs.values())
        ratios = [theirs / mine for mine, theirs in zip(ours, other, strict=True)]
        return self.target.judge(sum(other) / sum(ours), ratios, **costs, witnesses=witnesses)


class Quick(NamedTuple):
    """A command's CPU time once it has run before, as it is or as a multiple of another's."""

    command: str
    target: Target
    against: str | None = None
    turns: int = 5
    exit_code: int = 0

    def measure(self, inputs: Inputs) -> dict[str, Any]:
        cache, costs, values = inputs.new_folder(), [], []
        for _ in range(1 + self.turns):
            folder, unit = inputs.new_folder(), 1.0
            cost = processes.run(inputs.command(self.command), folder, cache, self.exit_code).cost
            if self.against:
                unit = processes.run(inputs.command(self.against), folder, cache).cost.cpu_seconds
            costs.append(cost._asdict())
            values.append(cost.cpu_seconds / unit)
        return self.target.judge(statistics.median(values[1:]), values[1:], ours=costs)


class Host(NamedTuple):
    """The slower of the paper's two stages in `benchmarks.host`."""

    target: Target

    def measure(self, inputs: Inputs) -> dict[str, Any]:
        template = "python -m benchmarks.host {data} --rows pretrain,finetune --json out.json"
        command = [*inputs.command(template), *(["--smoke"] if inputs.smoke else [])]
        processes.run(command, folder := inputs.new_folder(), folder / "cache")
        cases = json.loads((folder / "out.json").read_text())["milliseconds"]
        worst = max(cases.values(), key=statistics.median)
        return self.target.judge(statistics.median(worst), worst, cases=cases)


def _bits(_: Path, printed: str) -> float:
    return sum(json.loads(printed)["sentences"][0]["bits"])


def _test_accuracy(folder: Path, _: str) -> float:
    runs = (json.loads(path.read_text()) for path in folder.glob("out/question-*/results.json"))
    return statistics.fmean(run["checkpoints"][-1]["test"]["sequence_accuracy"] for run in runs)


def _like_help(command: str, exit_code: int = 0) -> Quick:
    return Quick(command, Target(4, "times --help"), "structgen --help", exit_code=exit_code)


_SENTENCE = "{gpt2} 'The keys to the cabinet are on the table.'"
_FOUR = (
    "structgen run quickstart --out out --set seeds=1,2,3,4"
    " --set finetune.steps={full:1500} --set finetune.eval_limit={full:1000}"
)
_SEEDS = f"{_FOUR} --set disambiguating=0"
# The pre-training is about as long as one fine-tuning, so 2 cores can give 5/3 at most.
_GRID = f"{_FOUR} --set pretrained=true --set controls= --set pretrain.steps={{full:300}}"

ROWS: dict[str, Steady | Race | Quick | Host] = {
    "one-sentence": Race(
        *(f"structgen surprisal {_SENTENCE} --json", f"peer surprisal {_SENTENCE}"),
        *(Target(1.5), _bits, 0.01),
        turns=range(1, 4),
    ),
    "further-call": Steady("further-call", Target(1)),
    "start-models": _like_help("structgen models"),
    "start-status": _like_help("structgen status {experiment}"),
    "start-mistyped": _like_help("structgen surprisal gpt2-smal Hello", exit_code=2),
    "finished-run": Quick(f"{QUICKSTART} --out {{experiment}}", Target(1.5, "CPU s")),
    "report-500": Quick("structgen report {runs_500} --out out", Target(15, "CPU s"), turns=2),
    "four-seeds": Race(
        _SEEDS, "peer seeds {splits} 4 {full:1500} {full:1000}", Target(2.5), _test_accuracy, 0.1
    ),
    "small-gpt2": Steady("small-gpt2", Target(1.7)),
    "grid": Race(_GRID, f"{_GRID} --jobs 1", Target(1.6), _test_accuracy, 0.02),
    "blimp-gpt2": Steady("blimp", Target(2)),
    "blimp-roberta": Steady("pll-word", Target(2)),
    "t5-pretrain": Steady("pretrain", Target(1.3)),
    "t5-finetune": Steady("finetune", Target(2)),
    "t5-decode": Steady("decode", Target(1.3)),
    "host": Host(Target(0.2, "ms")),
}


def show(measured: Mapping[str, Mapping[str, Any]]) -> None:
    rows = [
        [
            name,
            "{:.2f} ({:.2f} to {:.2f})".format(row["value"], *row["range"]),
            row["unit"],
            f"{row['target']:g}",
            "met" if row["met"] else "missed",
        ]
        for name, row in measured.items()
    ]
    print_table(("row", "measured", "in", "target", ""), rows)
