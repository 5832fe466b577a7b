"""The examples of docs/launching.md, run as they are written against the fakes."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

from structgen.cli.app import app

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/launching.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"^```sh.*\n((?:.*\n)+?)```", PAGE, re.MULTILINE)
OF_SCRIPTS = [block for block in BLOCKS if "launch/" in block]


def put_on_path(box, name, line):
    (program := box.root / "bin" / name).unlink(missing_ok=True)
    program.write_text(f"#!/bin/sh\n{line}\n")
    program.chmod(0o755)


@pytest.mark.parametrize("block", OF_SCRIPTS, ids=range(len(OF_SCRIPTS)))
def test_an_example_starts_a_job_that_structgen_accepts(installed, cli, monkeypatch, block):
    put_on_path(installed, "sleep", f"exec {shutil.which('sleep')} 0.02")
    make = [shutil.which("make"), "--dry-run", f"--directory={ROOT}"]
    put_on_path(installed, "make", f'exec {shlex.join(make)} "$@"')
    for package in ("t5x", "airio", "jestimator"):
        (installed.root / "src" / package).mkdir(parents=True)
    installed.call("bash", "-ec", block)
    installed.await_jobs(1)
    if "tpu.sh" in block:
        assert installed.calls("gcloud", "delete"), "the example leaves a TPU billing"

    monkeypatch.chdir(installed.checkout)
    for corpus in ("childes.txt", "wikipedia.txt"):
        Path(corpus).write_text("the yak has slept .\n")
    command, *words = (word.replace("gs://BUCKET/", "") for word in installed.jobs[0]["argv"])
    if command == "-m":
        gin_files = re.findall(r"--gin_file=(\S+)", " ".join(words))
        assert gin_files
        assert all((ROOT / name).is_file() for name in gin_files)
    elif command == "run":
        assert (outcome := cli(command, *words, "--dry-run")).code == 0, outcome.err
    else:
        parsed = typer.main.get_command(app).commands[command].make_context(command, words)
        assert cli("models", parsed.params["model"]).code == 0


def test_the_example_of_job_arrays_queues_its_stages(box, cli, monkeypatch):
    (block,) = set(BLOCKS) - set(OF_SCRIPTS)
    put_on_path(box, "sbatch", 'echo "Submitted batch job 7"')
    monkeypatch.setenv("PATH", box.env["PATH"])
    monkeypatch.chdir(box.root)
    outcome = cli(*shlex.split(block.replace("\\\n", ""))[1:], "--json")
    assert outcome.code == 0, outcome.err
    assert set(outcome.json["jobs"]) == {s["name"] for s in outcome.json["stages"]} | {"report"}


@pytest.mark.parametrize("script", ["tpu.sh", "gpu.sh", "slurm.sh", "install.sh"])
def test_every_option_is_documented(script):
    options = re.findall(r"^#   (--[a-z][\w-]+)", (ROOT / "launch" / script).read_text(), re.M)
    assert options
    assert [option for option in options if not re.search(f"`{option}[` ]", PAGE)] == []
