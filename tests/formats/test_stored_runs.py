"""An archive for each format version, as that version wrote it. None is ever written again.

It holds `splits`, and the `run` that `FINETUNING` makes of them with `--stop-after 2`.
"""

import json
import shutil
from pathlib import Path

import pytest

FINETUNING = [
    *("finetune", "t5-smoke-nl1-dm8-ff8-nh1-kv8", "--task=question", "--data=splits", "--out=run"),
    *("--steps=4", "--checkpoint-every=2", "--batch-size=4", "--learning-rate=0.01", "--json"),
]


@pytest.mark.parametrize("version", ["1"])
def test_a_paused_run_resumes_exports_and_is_reported(cli, version, tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name(f"{version}.tar.xz"), tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    before = Path("run/metrics.jsonl").read_text()
    scored = json.loads(Path("run/results.json").read_text())["checkpoints"]

    outcome = cli(*FINETUNING)
    assert "from step 2" in outcome.err
    assert outcome.json["finished"]
    assert outcome.json["checkpoints"][:1] == scored
    assert Path("run/metrics.jsonl").read_text().startswith(before)
    assert cli("export", "run/checkpoints/2", "--out", "exported").code == 0
    (cell,) = cli("report", "run", "--out", "report", "--json").json["cells"]
    assert cell["runs"] == 1
    assert cell["steps"] == [2, 4]
