"""One small experiment that really trains, for what a plan cannot show."""

import os
from pathlib import Path

import jax
import pytest

import structgen
from structgen.interop import loading
from structgen.training.trainer import Trainer

SETTINGS = {
    "scale": "smoke",
    "c4.words": "",
    "childes.words": "5k",
    "controls": "shuffled",
    "finetune.steps": 2,
    "finetune.eval_limit": 2,
}


@pytest.fixture(scope="module")
def curriculum(tmp_path_factory, small_splits):
    out = tmp_path_factory.mktemp("curriculum")
    return lambda: structgen.run("curriculum", out=out, settings=SETTINGS | {"data": small_splits})


@pytest.fixture(scope="module")
def summary(curriculum):
    return curriculum()


def folders(summary, kind):
    stages = (stage for stage in summary["stages"] if stage["kind"] == kind)
    return {stage["pretraining"]: Path(summary["out"], stage["name"]) for stage in stages}


def test_it_ends_in_a_report_and_a_repeat_loads_no_weights(curriculum, summary, monkeypatch):
    assert (summary["failures"], summary["scale"]) == ([], "smoke")
    assert "Generated text stands in for childes" in Path(summary["report"]).read_text()
    assert [os.listdir(run / "checkpoints") for run in folders(summary, "finetune").values()] == [
        ["2"]
    ] * 6
    monkeypatch.setattr(Trainer, "dispatch", None)
    monkeypatch.setattr(loading, "load_weights", None)
    again = curriculum()
    assert (again["failures"], again["results"]) == ([], summary["results"])


def test_all_conditions_train_on_equal_tokens(summary, read):
    results = {
        name: read(run / "results.json") for name, run in folders(summary, "pretrain").items()
    }
    assert len(results) == 6
    assert len({run["tokens"] for run in results.values()}) == 1
    seen = {name: [c["tokens_seen"] for c in run["corpora"]] for name, run in results.items()}
    childes, wikipedia = seen["childes then wikipedia"]
    assert [childes, wikipedia] == seen["childes mixed with wikipedia"] == [wikipedia, childes]
    assert sum(seen["childes+wikipedia"]) == 2 * childes > 3 * seen["childes+wikipedia"][0]
    assert len({run["loss"] for run in results.values()}) == 6


def test_the_shuffled_control_has_the_same_words_and_tokens(summary, read):
    texts, runs = folders(summary, "corpus"), folders(summary, "pretrain")
    plain, shuffled = (
        [line.split() for line in texts[name].read_text().splitlines()]
        for name in ("childes", "childes shuffled")
    )
    assert list(map(sorted, plain)) == list(map(sorted, shuffled))
    assert sum(a == b for a, b in zip(plain, shuffled, strict=True)) < 3
    first, second = (
        [corpus["tokens"] for corpus in read(runs[name] / "run.json")["data"]["corpora"]]
        for name in ("childes+wikipedia", "childes+wikipedia shuffled")
    )
    assert first == second


class Seen(BaseException):
    """Ends a run at its first update, before anything is compiled."""


@pytest.mark.parametrize("pretraining", ["childes+wikipedia", "none"])
def test_seeds_differ_in_order_dropout_and_untrained_weights(
    summary, small_splits, monkeypatch, tmp_path, pretraining
):
    def dispatch(trainer, state, placed, steps):
        batch = {name: array[:, 0] for name, array in placed.items()}
        weights = [float(leaf.sum()) for leaf in jax.tree.leaves(state.params)]
        raise Seen(batch["inputs"].tolist(), batch["dropout_seeds"].tolist(), weights)

    monkeypatch.setattr(Trainer, "dispatch", dispatch)
    settings = SETTINGS | {"data": small_splits, "seeds": "1,2", "controls": "none,shuffled"}
    plan = structgen.run("curriculum", out=summary["out"], settings=settings, dry_run=True)
    seen = []
    for stage in plan["stages"]:
        if stage["kind"] == "finetune" and stage["pretraining"] == pretraining:
            with pytest.raises(Seen) as stop:
                structgen.finetune(out=tmp_path / stage["name"], **stage["arguments"])
            seen.append(stop.value.args)
    assert [a != b for a, b in zip(*seen, strict=True)] == [True, True, pretraining == "none"]
