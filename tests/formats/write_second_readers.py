"""Has the installed structgen store runs on transcripts that later readers read otherwise.

python write_second_readers.py NEW_FOLDER ARCHIVE.tar.xz
"""

import shutil
from pathlib import Path

from write_archive import cli, pack, record, write
from write_earlier_text import COMMANDS, write_inputs


def write_outputs():
    # The second reader of CHAT lost this word's ending, and cut this utterance in two.
    for path in map(Path, ("talk/exact.cha", "dev/exact.cha")):
        *lines, end = path.read_text().splitlines()
        write(path, [*lines, "*MOT:\tmy q@l-s .", "*MOT:\tthe otter has", "found jars .", end])
    cli("corpus", "talk", "--out=old.txt")
    for name in ("paused", "finished", "perplexity", "experiment"):
        arguments = [*COMMANDS[name].split(), f"--out={name}"]
        record(name, *arguments)
        if name == "paused":
            shutil.rmtree(name)
            cli(*arguments, "--stop-after=4")
        shutil.rmtree(Path(name, "report"), ignore_errors=True)
    shutil.rmtree("cache/compiled")


if __name__ == "__main__":
    pack(write_inputs, write_outputs)
