"""The examples of docs/python.md, in the order in which a reader would run them."""

import json
import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import structgen
from structgen.families import FAMILIES
from structgen.interop.loading import load_model

PAGE = (Path(__file__).parents[1] / "docs/python.md").read_text()


@pytest.fixture(autouse=True)
def examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, source in re.findall(r"```python\n# (\S+)\n(.*?)```", PAGE, re.DOTALL):
        Path(name).write_text(source)
    # So that what the examples register is removed afterwards.
    monkeypatch.setitem(structgen.SUITES, "fluency", None)
    monkeypatch.setitem(FAMILIES, "olmo", FAMILIES["gpt2"])
    runpy.run_path("task.py")


def _their_logits(folder, ids):
    return transformers.AutoModelForCausalLM.from_pretrained(folder)(ids).logits[0].detach()


def test_a_task_and_a_measure(cli):
    commands = re.search(r"```sh\n(.*?)```", PAGE, re.DOTALL)[1].splitlines()[1:]
    tuned, predicted, scored, reported = (cli(*shlex.split(line)[1:]) for line in commands)
    assert [outcome.code for outcome in (tuned, predicted, scored, reported)] == [0] * 4
    assert "warning" not in scored.err + predicted.err
    assert " the " in predicted.out
    mean = json.loads(Path("runs/agreement/results.json").read_text())["mean"]
    assert list(mean["test"]) == ["sequence_accuracy"]
    assert sum(mean["gen"][name] for name in ("hierarchical", "linear", "other")) == 1
    assert "agreement" in Path("report/index.html").read_text()

    results = runpy.run_path("measure.py")["results"]
    structgen.export("runs/agreement", out="exported")
    tokenizer, expected = transformers.AutoTokenizer.from_pretrained("exported"), []
    for line in Path("sentences.txt").read_text().splitlines():
        ids = [tokenizer.bos_token_id, *tokenizer.encode(f" {line}", add_special_tokens=False)]
        scores = _their_logits("exported", torch.tensor([ids[:-1]])).log_softmax(-1)
        expected.append(scores[range(len(ids) - 1), ids[1:]].sum())
    assert results["log_probability"] == pytest.approx(np.mean(expected), abs=1e-3)
    (cell,) = structgen.report("scores", out="report")["cells"]
    assert cell["labels"]["suite"] == "fluency"
    assert cell["metrics"]["log_probability"]["mean"] == results["log_probability"]


def test_a_family():
    runpy.run_path("family.py")
    options = {"steps": 3, "batch_size": 8, "learning_rate": 0.05}
    structgen.finetune("olmo-mine.gin", task="agreement", out="run", **options)
    structgen.export("run", out="exported")
    model, ids = load_model("exported"), np.arange(3, 40)[None]
    ours = model.architecture.network().apply({"params": model.params}, {"inputs": ids})
    np.testing.assert_allclose(ours[0], _their_logits("exported", torch.tensor(ids)), atol=1e-4)
    assert model.fingerprint() == load_model("run").fingerprint()
