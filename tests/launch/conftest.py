"""A sandbox whose PATH has only fakes and the tools named here, so no real gcloud or sbatch."""

import ast
import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

HERE = Path(__file__).parent
TOOLS = """awk bash cksum cp cut dirname env flock git gzip head mkdir mktemp mv nohup rm sed setsid
sleep sort tail tar touch true wc xargs"""
FAKES = {"gcloud": "gcloud", "python3": "installer"}
FAKES |= dict.fromkeys(["sbatch", "srun", "scancel", "scontrol"], "slurm")


# A shell cannot trap a signal that was ignored when it started, as under nohup. This is a program
# and not a preexec_fn, which can deadlock once JAX has started its threads.
WITH_DEFAULT_SIGNALS = """
import os, signal, sys
for number in (signal.SIGINT, signal.SIGHUP, signal.SIGPIPE):
    signal.signal(number, signal.SIG_DFL)
os.execv(sys.argv[1], sys.argv[1:])
"""


class Sandbox:
    def __init__(self, root):
        self.root, self.checkout, self.processes = root, root / "my checkout", []
        self.env = {"PATH": str(root / "bin"), "HOME": str(root), "FAKE_ROOT": str(root)}
        self._fill_path()
        shutil.copytree(HERE.parents[1] / "launch", self.checkout / "launch")
        (self.checkout / "constraints.txt").touch()
        (self.checkout / ".gitignore").write_text("/.venv*/\n/secret\n")
        self.call("git", "init", "--quiet")

    def _fill_path(self):
        for folder in ("bin", "fakes"):
            (self.root / folder).mkdir()
        for source in (HERE / "fakes").glob("*.py"):
            fake = self.root / "fakes" / source.stem
            fake.write_text(f"#!{sys.executable} -IS\n{source.read_text()}")
            fake.chmod(0o755)
        for tool in TOOLS.split():
            (self.root / "bin" / tool).symlink_to(shutil.which(tool))
        for tool, fake in FAKES.items():
            (self.root / "bin" / tool).symlink_to(self.root / "fakes" / fake)

    def call(self, *command):
        subprocess.run(command, env=self.env, cwd=self.checkout, check=True)

    def start(self, script, *arguments):
        stem = self.root / f"process-{len(self.processes)}"
        with open(f"{stem}.out", "w") as out, open(f"{stem}.err", "w") as err:
            process = subprocess.Popen(
                [
                    sys.executable,
                    "-IS",
                    "-c",
                    WITH_DEFAULT_SIGNALS,
                    self.checkout / "launch" / script,
                    *map(str, arguments),
                ],
                env=self.env,
                cwd=self.root,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        process.stem = stem
        self.processes.append(process)
        return process

    def finish(self, process, code=0):
        process.wait(timeout=900)
        process.out, process.err = (Path(f"{process.stem}.{s}").read_text() for s in ("out", "err"))
        assert process.returncode == code, process.err
        return process

    def run(self, script, *arguments, code=0):
        return self.finish(self.start(script, *arguments), code)

    def _records(self, name):
        path = self.root / name
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [ast.literal_eval(line) for line in lines]

    def calls(self, *words):
        """The recorded calls of fakes that contain all these words."""
        return [call for call in self._records("calls") if set(words) <= set(call)]

    @property
    def jobs(self):
        return self._records("jobs")

    def until(self, condition, seconds=600):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    def await_jobs(self, count):
        self.until(lambda: len(self.jobs) >= count, seconds=60)

    def release(self):
        (self.root / "release").touch()

    def cloud(self, **changes):
        for key, value in changes.items():
            self.call("gcloud", "fake", "set", key, json.dumps(value))

    def preempt(self, *initiator):
        self.call("gcloud", "fake", "preempt", *initiator)

    def close(self):
        self.release()
        for process in self.processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        self.preempt()


@pytest.fixture
def box(tmp_path):
    if sys.platform != "linux":
        pytest.skip("the fake workers need Linux's flock and setsid")
    sandbox = Sandbox(tmp_path)
    yield sandbox
    sandbox.close()


@pytest.fixture
def installed(box):
    box.run("install.sh", "cuda")
    return box


@pytest.fixture
def awkward():
    """Arguments that a careless script would split, expand or drop."""
    words = ["two  words", "it's", "''", '"q"', "$HOME", "$(id)", "`id`", "a\\b\\", "", "*", "~"]
    return [*words, "a;b&c|d", "line\nbreak\n", "é 語", "!x", "{a,b}", "#", "--dry-run", "--"]
