import json
import multiprocessing
import os
import runpy
import socket
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
import pytest

import structgen
from structgen.interop.loading import load_model

# Importing takes longer than a job trains, so jobs are forked from one process that has done it.
PRELOADED = multiprocessing.get_context("forkserver")
PRELOADED.set_forkserver_preload(["structgen.cli.app", "structgen.stages.pretraining"])
COMMAND = str(Path(__file__).with_name("forked_command.py"))


class Job:
    """One command in a process of its own."""

    def __init__(self, arguments, environment):
        self._folder = tempfile.TemporaryDirectory()
        self._outputs = [Path(self._folder.name, name) for name in ("out", "err")]
        for path in self._outputs:
            path.touch()
        request = {"arguments": arguments, "environment": environment, "outputs": self._outputs}
        self.process = PRELOADED.Process(
            target=runpy.run_path, args=(COMMAND, {"request": request})
        )
        self.process.start()

    def send_signal(self, number):
        os.kill(self.process.pid, number)

    def kill(self):
        self.process.kill()
        self.process.join()

    def outputs(self):
        return tuple(path.read_text() for path in self._outputs)

    def close(self):
        self.kill()
        self._folder.cleanup()


class Jobs:
    """Real `structgen` processes, all pre-training one small model."""

    steps = 60
    short_examples = "SpanCorruption.input_length=16"

    def __init__(self, corpus, folder):
        self.options = {"steps": self.steps, "batch_size": 4, "checkpoint_every": 20}
        self.corpus, self.started = corpus, []
        self.reference = folder
        gin = [self.short_examples]
        structgen.pretrain("t5-smoke-nl1", corpus=corpus, out=folder, gin=gin, **self.options)

    def pretraining(self, out, *extra):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in self.options.items()]
        flags += ["--gin", self.short_examples]
        return ["pretrain", "t5-smoke-nl1", "--corpus", self.corpus, *flags, "--out", out, *extra]

    def start(self, arguments, environment=None):
        self.started.append(Job(list(map(str, arguments)), os.environ | (environment or {})))
        return self.started[-1]

    def start_two_hosts(self, arguments):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        job = {
            "STRUCTGEN_DISTRIBUTED": "1",
            "STRUCTGEN_COORDINATOR": f"127.0.0.1:{port}",
            "STRUCTGEN_HOSTS": "2",
        }
        return [self.start(arguments, job | {"STRUCTGEN_HOST_INDEX": index}) for index in "01"]

    @staticmethod
    def finish(jobs, code=0):
        for job in jobs:
            job.process.join(timeout=600)
        outputs = [job.outputs() for job in jobs]
        assert [job.process.exitcode for job in jobs] == [code] * len(jobs), outputs
        return outputs

    @staticmethod
    def wait_for(condition, job):
        while not condition():
            assert job.process.is_alive(), job.outputs()
            time.sleep(0.01)

    def wait_for_training(self, run, job):
        log = run / "metrics.jsonl"
        self.wait_for(lambda: log.exists() and log.stat().st_size, job)

    @staticmethod
    def metrics(run):
        return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]

    def assert_identical(self, run):
        assert self.metrics(run) == self.metrics(self.reference)
        assert load_model(run).fingerprint() == load_model(self.reference).fingerprint()

    def assert_close(self, run, reference):
        for line, expected in zip(self.metrics(run), self.metrics(reference), strict=True):
            assert line.keys() == expected.keys()
            for name in line.keys() - {"corpus", "split", "gradient_norm"}:
                assert line[name] == pytest.approx(expected[name], abs=1e-4), line
        weights = (load_model(folder).params for folder in (run, reference))
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3), *weights)


@pytest.fixture(scope="session")
def all_jobs(small_corpus, tmp_path_factory):
    return Jobs(small_corpus, tmp_path_factory.mktemp("reference"))


@pytest.fixture
def jobs(all_jobs):
    yield all_jobs
    while all_jobs.started:
        all_jobs.started.pop().close()
