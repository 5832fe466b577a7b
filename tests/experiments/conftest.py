import json
import random
from pathlib import Path

import pytest

import structgen.experiments.slurm  # submitit resets logging, which must not happen within a test.
import structgen.reporting
from structgen import files
from structgen.experiments import draft
from structgen.stages import evaluation
from structgen.tasks.grammar import sample_sentence


@pytest.fixture(autouse=True)
def empty_data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("STRUCTGEN_DATA", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def corpora(tmp_path):
    """Two corpora, of 3,000 and 6,000 words or a few more."""
    paths = {}
    for name, words in {"childes": 3000, "wikipedia": 6000}.items():
        rng, text = random.Random(name), ""
        while len(text.split()) < words:
            text += sample_sentence("question", rng).declarative + "\n"
        paths[name] = tmp_path / f"{name}.txt"
        paths[name].write_text(text)
    return paths


@pytest.fixture
def genre(cli, corpora, tmp_path):
    """Runs a genre study of two pre-training runs, with two seeds each."""
    small = {"architectures": "t5-tiny", "seeds": "1,2", "wikipedia.words": "5k"}

    def run(*arguments, given=tuple(corpora), out=tmp_path / "out", **changes):
        settings = small | {"wikipedia.vocab_sizes": 8192} | changes
        named = [f"--corpus={name}={corpora[name]}" for name in given]
        changed = [f"--set={key}={value}" for key, value in settings.items()]
        return cli("run", "genre", "--out", out, *named, *changed, *arguments)

    return run


class Fakes:
    """Stands in for all that trains. `faults` maps part of a stage's name to what it raises."""

    def __init__(self):
        self.calls, self.faults = [], {}

    def __call__(self, *, out, **arguments):
        self.calls.append(out.name)
        for part, error in self.faults.items():
            if part in out.name:
                raise error
        self.write(out=out, **arguments)

    @staticmethod
    def write(*, out, gin=None, **arguments):
        for step in (1500, 2000, arguments.get("steps", 1)):
            files.write_text(out / f"checkpoints/{step}/params/weights", "")
        results = {"task": "question", "examples": {}, "checkpoints": [{}], "mean": None}
        files.write_record(out / "results.json", results | {"finished": True}, 1)
        files.write_record(out / "run.json", {"arguments": arguments}, 1)

    def since_last_look(self):
        calls, self.calls = self.calls, []
        return calls


@pytest.fixture
def fakes(monkeypatch):
    def report(folders, *, out):
        files.write_text(out / "index.html", "")
        return {"page": str(out / "index.html"), "cells": []}

    fakes = Fakes()
    for name in ("pretrain", "finetune", "train_vocabulary"):
        monkeypatch.setattr(draft, name, fakes)
    monkeypatch.setattr(evaluation, "evaluate", fakes)
    monkeypatch.setattr(structgen.reporting, "write_report", report)
    return fakes


@pytest.fixture
def read():
    return lambda path: json.loads(Path(path).read_text())
