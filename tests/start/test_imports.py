"""What each command imports. Those that need no device load no JAX."""

import json
import shlex
import subprocess
import sys

from structgen.cli.app import app
from structgen.experiments import catalogue, names

# In one process, since a library that one command has loaded is still there after the next.
PROGRAM = """
import contextlib, io, json, sys
from structgen.cli.app import main

for arguments in json.loads(sys.argv[1]):
    with contextlib.redirect_stdout(io.StringIO()):
        try:
            main(arguments)
        except SystemExit as stop:
            code = stop.code
    print(json.dumps([code, sorted(sys.modules.keys() & set(sys.argv[2:]))]))
"""
FOR_DEVICES = ["jax", "flax", "optax", "orbax.checkpoint"]
SLOW = ["huggingface_hub", "matplotlib", "pandas", "scipy", "torch", "transformers"]

# Each with its exit code.
AT_ONCE = {
    "models": 0,
    "models llama-135m-nl3": 0,
    "modles": 2,
    "models t5-smal": 2,
    "surprisal gpt3 text": 2,
    "predict missing/ text": 2,
    "export gpt3 --out nothing": 2,
    "run quikstart": 2,
    "evaluate gpt2-smoke --suite blinp": 2,
    "pretrain t5-smok --corpus {corpus} --out nothing": 2,
    "pretrain t5-smoke --corpus missing.txt --out nothing": 2,
    "pretrain t5-smoke --corpus {corpus} --out nothing --gin Training.stpes=1": 2,
    "finetune t5-smoke --task questoin --out nothing": 2,
    "transformations questoin --out nothing": 2,
    "status nothing": 2,
}
WITHOUT_DEVICES = {
    "tasks": 0,
    "corpus {corpus} --out sample.txt": 0,
    "count {corpus} --pattern yak": 0,
    "vocab {corpus} --kind byte-pair --size 270 --out pieces": 0,
    "structures nested --tokens 1000 --out nested": 0,
    "score --gold {splits}/dev.tsv --predictions targets.txt --task question": 0,
    "pretrain ngram-2 --corpus {corpus} --vocab pieces --out counted": 0,
    "surprisal counted 'my yak'": 0,
    "predict counted my --max-length 2": 0,
    "evaluate counted --suite pairs --data pairs.csv --out scores": 0,
    "export counted --out arpa": 0,
    "export {run} --out exported": 0,
    "export exported --out again": 0,
    "models {run}": 0,
    "evaluate {run} --suite pairs --data missing.csv": 2,
    "pretrain gpt2-smoke --corpus {corpus} --vocab pieces --show 1": 0,
    "finetune t5-smoke --task {splits} --whole-words --show 1": 0,
    "run quickstart --dry-run": 0,
    "run grokking --dry-run --device h100-1": 0,
    "items scores --out items.csv": 0,
    "compare scores --by nothing": 2,
    "report scores --out report": 0,
}


def check_imports(commands, libraries, folder, **paths):
    lines = [shlex.split(command.format(**paths)) for command in commands]
    program = [sys.executable, "-c", PROGRAM, json.dumps(lines), *libraries]
    ran = subprocess.run(program, cwd=folder, capture_output=True, text=True, check=False)
    outcomes = dict(zip(commands, map(json.loads, ran.stdout.splitlines()), strict=False))
    assert outcomes == {command: [code, []] for command, code in commands.items()}, ran.stderr


def test_every_command_is_tried():
    tried = {command.split()[0] for command in AT_ONCE | WITHOUT_DEVICES}
    assert {command.callback.__name__ for command in app.registered_commands} - tried == {"check"}


def test_every_built_in_experiment_is_among_the_names():
    assert list(names.BUILT_IN) == list(catalogue.EXPERIMENTS)


def test_a_listing_or_a_mistake_loads_no_slow_library(small_corpus, tmp_path):
    check_imports(AT_ONCE, FOR_DEVICES + SLOW, tmp_path, corpus=small_corpus)


def test_a_command_that_needs_no_device_loads_no_jax(
    small_corpus, small_splits, tiny_run, tmp_path
):
    (tmp_path / "pairs.csv").write_text("good,bad\nmy yak has slept .,my yak have slept .\n")
    (tmp_path / "targets.txt").write_text("my yak has slept .\n" * 64)
    paths = {"corpus": small_corpus, "splits": small_splits, "run": tiny_run}
    check_imports(WITHOUT_DEVICES, FOR_DEVICES, tmp_path, **paths)


def test_scoring_loads_nothing_that_only_training_needs(tiny_run, tmp_path):
    unneeded = ["optax", "orbax.checkpoint", "tensorboard", *SLOW]
    check_imports({"surprisal {run} 'my yak'": 0}, unneeded, tmp_path, run=tiny_run)
