"""Which precision a run takes, and that it keeps it."""

import json
import types

import jax
import pytest

import structgen
from structgen.training import precision

MODEL = "gpt2-smoke-nl1-dm8-ff8-nh1"
OPTIONS = {"steps": 2, "batch_size": 4, "vocab_size": 260, "gin": ["CausalModeling.length = 8"]}


@pytest.mark.parametrize(
    ("device", "expected"),
    [
        ({"platform": "cpu"}, "float32"),
        ({"platform": "tpu"}, "bfloat16"),
        ({"platform": "gpu", "compute_capability": "7.5"}, "float32"),
        ({"platform": "gpu", "compute_capability": "8.0"}, "bfloat16"),
        ({"platform": "gpu", "compute_capability": "10.0"}, "bfloat16"),
        ({"platform": "gpu", "compute_capability": "gfx90a"}, "bfloat16"),
    ],
)
def test_devices_that_have_bfloat16_take_it(monkeypatch, device, expected):
    monkeypatch.setattr(jax, "devices", lambda: [types.SimpleNamespace(**device)])
    assert precision.of_devices() == expected


def recorded(run):
    return json.loads((run / "run.json").read_text())["settings"]["Training"]["dtype"]


def test_a_run_keeps_the_precision_of_its_first_machine_and_is_reported_apart(
    small_corpus, tmp_path, devices_take
):
    def pretrain(out, **more):
        return structgen.pretrain(MODEL, corpus=small_corpus, out=tmp_path / out, **OPTIONS | more)

    devices_take("bfloat16")
    whole, chosen = pretrain("whole"), pretrain("chosen", dtype="float32")
    pretrain("moved", stop_after=1)
    assert whole["loss"] != chosen["loss"] == pytest.approx(whole["loss"], rel=0.02)
    assert pretrain("chosen") == chosen

    devices_take("float32")
    assert pretrain("moved") == whole
    pretrain("new", seed=1)
    precisions = {run.name: recorded(run) for run in tmp_path.iterdir()}
    assert precisions == {
        "whole": "bfloat16",
        "moved": "bfloat16",
        "chosen": "float32",
        "new": "float32",
    }
    with pytest.raises(structgen.InputError, match="dtype is 'bfloat16' there and 'float32' here"):
        pretrain("moved", gin=[*OPTIONS["gin"], "Training.dtype = 'float32'"])

    cells = structgen.report([tmp_path], out=tmp_path / "report")["cells"]
    runs = {cell["labels"]["variant"]: cell["runs"] for cell in cells}
    assert runs == {"dtype=bfloat16": 1, "dtype=float32": 2}
