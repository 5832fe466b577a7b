"""python -m benchmarks.speed DATA [--json FILE] [--rows pretrain,decode] [--turns 2] [--smoke]"""

import argparse
import importlib.metadata
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.speed import comparison, workers
from benchmarks.speed.work import DATA_FILES
from structgen.cli.output import print_table

ROWS = tuple(DATA_FILES)
T5_ROWS = ("pretrain", "finetune", "decode")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path, help="A folder laid out as docs/speed.md describes.")
    parser.add_argument("--json", type=Path, help="Also write the figures to this file.")
    parser.add_argument("--rows", type=lambda text: text.split(","), default=ROWS)
    parser.add_argument("--turns", type=int, default=2, help="Timed turns of each engine.")
    parser.add_argument("--smoke", action="store_true", help="Tiny models, to try the set-up.")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"no row {min(unknown)!r}. Choose from {','.join(ROWS)}.")
    if arguments.turns < 1:
        parser.error("--turns must be at least 1.")
    needed = {name for row in arguments.rows for name in DATA_FILES[row]}
    if absent := sorted(name for name in needed if not (arguments.data / name).exists()):
        parser.error(f"{arguments.data} lacks {', '.join(absent)}. See docs/speed.md.")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"{arguments.json.parent} is not a folder.")
    return arguments


def measure(row: str, arguments: argparse.Namespace, folder: Path) -> dict[str, Any]:
    with workers.new_process() as process:
        options = (row, arguments.data, folder, arguments.turns, arguments.smoke)
        work = process.submit(workers.call, "rows", "prepare", *options).result()
        rate = process.submit(workers.call, "ours", "matrix_rate", work.dtype).result()
        device = process.submit(workers.call, "ours", "device_name").result()
    print(f"{row}: {work.description}", file=sys.stderr)
    engines = comparison.engines(work, is_t5=row in T5_ROWS)
    figures = comparison.compare(work, engines, arguments.turns, rate)
    return {"device": device, "matrix_rate": rate, **figures}


def show(row: str, measured: dict[str, Any]) -> None:
    print(
        f"\n{row}: {measured['work']}, {measured['dtype']} on {measured['device']}"
        f" (matrix rate {measured['matrix_rate'] / 1e9:,.0f} GFLOP/s)"
    )
    header = ("engine", f"ms/{measured['unit']}", "range", "ours is", "of matrix rate")
    lines = [
        [
            name,
            f"{1000 * figures['median']:,.2f}",
            f"{1000 * figures['fastest']:,.2f} to {1000 * figures['slowest']:,.2f}",
            f"{figures['ratio']:.2f}x",
            f"{figures['share_of_matrix_rate']:.0%}",
            f"{figures['compile_seconds']:.0f}",
            f"{figures['peak_bytes'] / 1e9:.2f}",
            None if figures["input_share"] is None else f"{figures['input_share']:.2%}",
        ]
        for name, figures in measured["engines"].items()
    ]
    print_table((*header, "compile s", "peak GB", "input"), lines)


def main() -> None:
    arguments = parse_arguments()
    # Compiling is measured, and the engines share one GPU.
    os.environ.setdefault("JAX_ENABLE_COMPILATION_CACHE", "false")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    versions = {name: importlib.metadata.version(name) for name in ("jax", "torch", "transformers")}
    result = {"smoke": arguments.smoke, "cores": os.cpu_count(), "versions": versions}
    result |= {"speedup": {}, "rows": {}}
    with tempfile.TemporaryDirectory() as folder:
        for row in arguments.rows:
            measured = result["rows"][row] = measure(row, arguments, Path(folder))
            result["speedup"][row] = measured["speedup"]
            show(row, measured)
            if arguments.json:
                arguments.json.write_text(json.dumps(result, indent=2) + "\n")


if __name__ == "__main__":
    main()
