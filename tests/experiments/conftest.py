import json
import random
from pathlib import Path

import pytest

import structgen.reporting
from structgen import files
from structgen.experiments.planning import steps, vocabularies
from structgen.stages import evaluation
from structgen.tasks.english_clauses import sample_sentence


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


STAGE_FUNCTIONS = {
    "pretrain": (steps, "run_pretraining"),
    "finetune": (steps, "run_finetuning"),
    "vocab": (vocabularies, "write_vocabulary"),
    "evaluate": (evaluation, "run_evaluation"),
}


@pytest.fixture
def replace_stages(monkeypatch):
    """Has the stages of some kinds call another function with their spec and folder."""

    def replace(function, *kinds):
        for kind in kinds:
            monkeypatch.setattr(*STAGE_FUNCTIONS[kind], function)

    return replace


class Fakes:
    """Stands in for all that trains. `faults` maps part of a stage's name to what it raises."""

    def __init__(self):
        self.calls, self.faults = [], {}

    def __call__(self, spec, out):
        self.calls.append(out.name)
        for part, error in self.faults.items():
            if part in out.name:
                raise error
        self.write(spec, out)

    @staticmethod
    def write(spec, out):
        arguments = spec.arguments() if spec else {}
        for step in (1500, 2000, arguments.get("steps", 1)):
            files.write_text(out / f"checkpoints/{step}/params/weights", "")
        results = {"task": "question", "examples": {}, "checkpoints": [{}], "mean": None}
        files.write_record(out / "results.json", results | {"finished": True}, 1)
        files.write_record(out / "run.json", {"arguments": arguments}, 1)

    def since_last_look(self):
        calls, self.calls = self.calls, []
        return calls


@pytest.fixture
def fakes(monkeypatch, replace_stages):
    def report(folders, *, out):
        files.write_text(out / "index.html", "")
        return {"page": str(out / "index.html"), "cells": []}

    fakes = Fakes()
    replace_stages(fakes, *STAGE_FUNCTIONS)
    monkeypatch.setattr(structgen.reporting, "write_report", report)
    return fakes


@pytest.fixture
def read():
    return lambda path: json.loads(Path(path).read_text())
