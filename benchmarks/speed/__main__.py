"""python -m benchmarks.speed DATA [--json FILE] [--rows pretrain,decode] [--turns 2] [--smoke]"""

import argparse
import json
import os
import tempfile
from pathlib import Path
from typing import Any

from benchmarks import machine
from benchmarks.speed import comparison
from benchmarks.speed.work import DATA_FILES
from structgen.cli.output import print_table

ROWS = tuple(DATA_FILES)
USUAL_ROWS = ("pretrain", "finetune", "decode", "blimp", "gpt2")  # Minutes on a GPU.


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path, help="A folder laid out as docs/speed.md describes.")
    parser.add_argument("--json", type=Path, help="Also write the figures to this file.")
    parser.add_argument("--rows", type=lambda text: text.split(","), default=USUAL_ROWS)
    parser.add_argument("--turns", type=int, default=2, help="Timed turns of each engine.")
    parser.add_argument("--smoke", action="store_true", help="Tiny models, to try the set-up.")
    parser.add_argument("--keep", type=Path, help="A folder that keeps the models between runs.")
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


def show(row: str, measured: dict[str, Any]) -> None:
    print(
        f"\n{row}: {measured['work']}, {measured['dtype']} on {measured['device']}"
        f" (matrix rate {measured['matrix_rate'] / 1e9:,.0f} GFLOP/s)"
    )
    header = ("engine", f"ms/{measured['unit']}", "ours is", "range", "of matrix rate")
    lines = [
        [
            f"{name} {figures['arrangement']}",
            f"{1000 * figures['seconds_per_unit']:,.2f}",
            f"{figures['ratio']:.2f}x",
            "{:.2f} to {:.2f}".format(*figures["ratio_range"]),
            figures["share_of_matrix_rate"] and f"{figures['share_of_matrix_rate']:.0%}",
            f"{figures['warming_seconds']:.0f}",
            f"{figures['peak_bytes'] / 1e9:.2f}",
        ]
        for name, figures in measured["engines"].items()
    ]
    print_table((*header, "warming s", "peak GB"), lines)


def main() -> None:
    arguments = parse_arguments()
    # Compiling is measured, and the engines share one GPU.
    os.environ.setdefault("JAX_ENABLE_COMPILATION_CACHE", "false")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    result = {"smoke": arguments.smoke, **machine.describe(), "speedup": {}, "rows": {}}
    with tempfile.TemporaryDirectory() as folder:
        models = {"keep": arguments.keep or Path(folder), "smoke": arguments.smoke}
        for row in arguments.rows:
            measured = comparison.measure(row, arguments.data, arguments.turns, **models)
            result["rows"][row], result["speedup"][row] = measured, measured["speedup"]
            show(row, measured)
            if arguments.json:
                arguments.json.write_text(json.dumps(result, indent=2) + "\n")


if __name__ == "__main__":
    main()
