"""unshare --net python -m benchmarks.compiled [--json FILE] [--rows pretrain] [--devices v5e-1]"""

import argparse
import collections
import json
import os
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import jax

from benchmarks.compiled import devices, operations, programs
from structgen.cli.output import print_table
from structgen.errors import InputError


def among(known: Collection[str]) -> Callable[[str], list[str]]:
    def split(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(known):
            raise argparse.ArgumentTypeError(f"no {min(unknown)!r}. Choose from {','.join(known)}.")
        return text.split(",")

    return split


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--json", type=Path, help="Also write the figures to this file.")
    parser.add_argument("--rows", type=among(programs.MODELS), default=list(programs.MODELS))
    parser.add_argument("--devices", type=among(devices.NAMES), default=devices.NAMES)
    parser.add_argument("--h100", type=Path, help="XLA's description of that card.")
    parser.add_argument("--model", default="", help="In place of each row's own.")
    parser.add_argument("--dtype", choices=("bfloat16", "float32"), default="bfloat16")
    parser.add_argument("--gin", action="append", default=[], help="A setting to change.")
    parser.add_argument("--profile", type=int, default=0, help="Show this many costliest kernels.")
    arguments = parser.parse_args()
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"{arguments.json.parent} is not a folder.")
    return arguments


def cpu_seconds() -> float:
    """Of this process and its children, since the GPU's assembler is a program of its own."""
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def measure(row: str, target: devices.Target, arguments: argparse.Namespace) -> dict[str, Any]:
    jax.clear_caches()
    began = cpu_seconds()
    program = programs.lower(row, target.devices, arguments.dtype, arguments.model, arguments.gin)
    compiled = program.lowered.compile(target.compiler_options)
    seconds = cpu_seconds() - began
    runs = operations.count_runs(compiled.as_text(), program.steps)
    if arguments.profile:
        show_costliest(runs, program.steps, arguments.profile)

    return {
        "work": program.work,
        "dtype": arguments.dtype,
        "cycles": round(
            sum(kernel.cycles * times for kernel, times in runs.items()) / program.steps
        ),
        "kernels": round(runs.total() / program.steps),
        "compile_seconds": round(seconds, 1),
        "peak_bytes": operations.peak_bytes(compiled),
    }


def show_costliest(runs: collections.Counter[operations.Operation], steps: int, count: int) -> None:
    costliest = sorted(runs, key=lambda kernel: -kernel.cycles * runs[kernel])[:count]
    lines = [
        [
            round(kernel.cycles * runs[kernel] / steps),
            runs[kernel] // steps,
            kernel.shape[:50],
            kernel.source[-90:],
        ]
        for kernel in costliest
    ]
    print_table(("cycles", "runs", "result", "source"), lines)


def main() -> None:
    arguments = parse_arguments()
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_compilation_cache", False)
    targets = {name: devices.find(name, arguments.h100) for name in arguments.devices}
    result: dict[str, dict[str, Any]] = {row: {} for row in arguments.rows}
    for row in arguments.rows:
        for name, target in targets.items():
            print(f"Compiling {row} for {name}", file=sys.stderr)
            result[row][name] = measure(row, target, arguments)
            if arguments.json:
                arguments.json.write_text(json.dumps(result, indent=2) + "\n")
    keys = ("work", "cycles", "kernels", "compile_seconds", "peak_bytes")
    lines = [
        [row, name, *map(figures.get, keys)]
        for row in result
        for name, figures in result[row].items()
    ]
    print_table(
        ("row", "device", "work", "estimated cycles", "kernels", "CPU s", "peak bytes"), lines
    )


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
