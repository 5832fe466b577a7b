"""What the program's process leaves behind."""

import os
import subprocess
import sys

import pytest

USERS_CODE = """
log = open("log.txt", "w")

def plan(study):
    log.write("Called.")
    study.finetune(study.model("t5-smoke"))

def edit(sentence):
    log.write("Called.")
    return sentence
"""


def run(command, folder, **variables):
    program, environment = [sys.executable, "-m", "structgen"], os.environ | variables
    options = {"cwd": folder, "env": environment, "capture_output": True, "text": True}
    return subprocess.run([*program, *command.split()], check=False, **options)


@pytest.mark.parametrize(
    "command", ["run mine.py --dry-run", "corpus text.txt --edit mine.py:edit --out edited.txt"]
)
def test_a_file_that_a_users_code_leaves_open_is_written(tmp_path, command):
    (tmp_path / "mine.py").write_text(USERS_CODE)
    (tmp_path / "text.txt").write_text("the otter swims .\n")
    ran = run(command, tmp_path)
    assert ran.returncode == 0, ran.stderr
    assert "Called." in (tmp_path / "log.txt").read_text()


def test_an_evaluation_whose_devices_cannot_start_leaves_no_folder(save_model, tmp_path):
    (tmp_path / "pairs.csv").write_text("good,bad\nthe otter swims .,the otter swim .\n")
    command = f"evaluate {save_model()} --suite pairs --data pairs.csv --out scores"
    ran = run(command, tmp_path, STRUCTGEN_PLATFORM="abacus")
    assert ran.returncode == 2
    assert "STRUCTGEN_PLATFORM" in ran.stderr
    assert not (tmp_path / "scores").exists()
