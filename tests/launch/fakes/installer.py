"""Stands for an old system `python3`, for `uv` and for `pip`, and installs the next of them."""

import os
import sys
from pathlib import Path

root, program, words = Path(os.environ["FAKE_ROOT"]), Path(sys.argv[0]), sys.argv[1:]
with open(root / "calls", "a") as calls:
    print(ascii([program.name, *words]), file=calls)


def link(path, fake):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(root / "fakes" / fake)


if program.name == "python3":
    link(Path(words[words.index("--target") + 1]) / "bin/uv", "installer")
elif program.name == "uv":
    link(Path(words[-1]) / "bin/pip", "installer")
    link(Path(words[-1]) / "bin/python", "job")
else:
    assert Path(words[words.index("--constraint") + 1]).exists()
    link(program.with_name("structgen"), "job")
