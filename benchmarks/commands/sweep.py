"""One case at two sizes, each with an empty cache and then with the cache that this leaves."""

import functools
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchmarks.commands import processes
from benchmarks.commands.cases import Case
from benchmarks.commands.inputs import Inputs
from benchmarks.commands.processes import Cost
from structgen.cli.output import print_table

LARGER = 10
_MOST_GROWTH, _MOST_GROWTH_OF_A_STREAM = 1.2 * LARGER, 1.25
# Below these, a difference from start-up is noise.
_LEAST_SECONDS, _LEAST_MEGABYTES = 0.2, 10


def measure(case: Case, small: Inputs, large: Inputs) -> dict[str, Any]:
    sizes = {"small": small, "large": large}
    if small.command(case.command) == large.command(case.command):
        del sizes["large"]
    costs = {size: _cold_and_warm(case.command, inputs) for size, inputs in sizes.items()}
    if case.peer:
        *_, (size, inputs) = sizes.items()
        folder = inputs.new_folder()
        costs[size]["peer"] = processes.run(inputs.command(case.peer), folder, folder).cost
    figures = {
        size: {k: cost._asdict() for k, cost in each.items()} for size, each in costs.items()
    }
    faults = growth(costs["small"], costs["large"], _start_up(), case) if "large" in costs else []
    return {"command": case.command, "peer": case.peer, **figures, "grows_too_fast": faults}


def growth(
    small: Mapping[str, Cost], large: Mapping[str, Cost], start_up: Cost, case: Case
) -> list[str]:
    """What grows faster than the input. Start-up is left out, since it would hide that."""
    faults = []
    for state, before in small.items():
        after = large[state]
        seconds = max(before.cpu_seconds - start_up.cpu_seconds, _LEAST_SECONDS)
        if after.cpu_seconds - start_up.cpu_seconds > _MOST_GROWTH * seconds:
            faults.append(f"{state} time")
        held = max(before.peak_megabytes - start_up.peak_megabytes, _LEAST_MEGABYTES)
        allowed = start_up.peak_megabytes + _MOST_GROWTH * held
        if case.streams:
            allowed = _MOST_GROWTH_OF_A_STREAM * before.peak_megabytes
        if after.peak_megabytes > allowed:
            faults.append(f"{state} memory")
    return faults


def show(measured: Mapping[str, Mapping[str, Any]]) -> None:
    def cells(size: Mapping[str, Mapping[str, float]] | None) -> list[str | None]:
        if not size:
            return [None] * 3
        times = ["{seconds:.1f} ({cpu_seconds:.1f})".format(**size[s]) for s in ("cold", "warm")]
        return [*times, f"{max(size[s]['peak_megabytes'] for s in ('cold', 'warm')):,.0f}"]

    def peer(size: Mapping[str, Mapping[str, float]]) -> str | None:
        return size.get("peer") and "{seconds:.1f} ({cpu_seconds:.1f})".format(**size["peer"])

    rows = [
        [
            *(name, *cells(case["small"]), *cells(case.get("large"))),
            peer(case.get("large", case["small"])),
            ", ".join(case["grows_too_fast"]),
        ]
        for name, case in measured.items()
    ]
    larger = (f"x{LARGER}: cold", "warm", "MB", "peer", "grows too fast")
    print_table(("seconds (CPU)", "cold", "warm", "MB", *larger), rows)


@functools.cache
def _start_up() -> Cost:
    return processes.run([*processes.program("structgen"), "--help"], Path(), Path()).cost


def _cold_and_warm(template: str, inputs: Inputs) -> dict[str, Cost]:
    command, folder, costs = inputs.command(template), inputs.new_folder(), {}
    for state in ("cold", "warm"):
        (folder / state).mkdir()
        costs[state] = processes.run(command, folder / state, folder / "cache").cost
    shutil.rmtree(folder)
    return costs
