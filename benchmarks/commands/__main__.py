"""python -m benchmarks.commands DATA [--json FILE] [--rows table,sweep,NAME] [--keep DIR]"""

import argparse
import dataclasses
import json
import random
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import machine
from benchmarks.commands import sweep, targets
from benchmarks.commands.cases import CASES
from benchmarks.commands.inputs import DATA_FILES, Inputs

GROUPS = {"table": list(targets.ROWS), "sweep": list(CASES)}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path, help="A folder laid out as docs/speed.md describes.")
    parser.add_argument("--json", type=Path, help="Write the figures here, as they come.")
    parser.add_argument("--rows", type=lambda text: text.split(","), default=list(GROUPS))
    parser.add_argument("--keep", type=Path, default=Path("runs/bench"), help="For the models.")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="Of the inputs.")
    parser.add_argument("--smoke", action="store_true", help="Tiny rows, to try the table.")
    arguments = parser.parse_args()
    arguments.rows = [row for name in arguments.rows for row in GROUPS.get(name, [name])]
    known = [*GROUPS, *targets.ROWS, *CASES]
    if unknown := set(arguments.rows) - set(known):
        parser.error(f"no row {min(unknown)!r}. Choose from {', '.join(known)}.")
    if absent := [name for name in DATA_FILES if not (arguments.data / name).exists()]:
        parser.error(f"{arguments.data} lacks {', '.join(absent)}. See docs/speed.md.")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"{arguments.json.parent} is not a folder.")
    return arguments


def main() -> None:
    given = parse_arguments()
    about = {**machine.describe(), "seed": given.seed, "smoke": given.smoke}
    print(json.dumps(about))
    results = {"table": {}, "sweep": {}, "failures": {}, "seconds": {}}
    given.keep.mkdir(parents=True, exist_ok=True)
    # Within the kept folder, since copies of its experiment are hard links.
    with tempfile.TemporaryDirectory(dir=given.keep.resolve()) as scratch:
        folders = (given.data.resolve(), given.keep.resolve(), Path(scratch))
        small = Inputs(*folders, given.seed, smoke=given.smoke)
        large = dataclasses.replace(small, scale=sweep.LARGER)
        for row in given.rows:
            began = time.perf_counter()
            try:
                if row in CASES:
                    results["sweep"][row] = sweep.measure(CASES[row], small, large)
                else:
                    results["table"][row] = targets.ROWS[row].measure(small)
            except (Exception, SystemExit) as failure:  # The other rows can still be measured.
                results["failures"][row] = repr(failure)
            results["seconds"][row] = round(time.perf_counter() - began, 1)
            outcome = results["failures"].get(row, f"took {results['seconds'][row]} s")
            print(f"{row}: {outcome}", file=sys.stderr)
            if given.json:
                given.json.write_text(json.dumps(about | results, indent=2) + "\n")
    for part, show in (("sweep", sweep.show), ("table", targets.show)):
        if results[part]:
            show(results[part])
    if results["failures"]:
        sys.exit(f"Not measured: {', '.join(results['failures'])}")


if __name__ == "__main__":
    main()
