"""Sharing, skipping, growing, failing and splitting, with stand-ins for all that trains."""

import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from structgen import Interrupted, TrainingError, files
from structgen.experiments import planner, runner
from structgen.experiments.running import execution
from structgen.experiments.running.ledger import Ledger
from structgen.training.run_folder import BusyError

CHILDES, WIKIPEDIA = "t5-tiny_childes-all_v8192_p42", "t5-tiny_wikipedia-5k_v8192_p42"


def statuses(summary, kind):
    return [stage["status"] for stage in summary["stages"] if stage["kind"] == kind]


def test_stages_run_once_and_a_repeat_runs_none(genre, fakes, tmp_path, read):
    first = genre("--json").json
    assert len(set(fakes.calls)) == len(fakes.since_last_look()) == 2 + 2 + 4
    assert [row["seed"] for row in first["results"]] == [1, 2, 1, 2]
    assert os.path.exists(first["report"])
    assert genre("--json").json == first
    assert not fakes.calls
    record = read(tmp_path / "out/experiment.json")
    assert record["scale"] == "custom"
    assert record["layout"] == "genre"
    assert record["stages"][-1]["needs"] == [f"pretrain/{WIKIPEDIA}"]


def test_an_experiment_grows_in_place(genre, fakes):
    genre("--skip-missing", given=["childes"])
    assert len(fakes.since_last_look()) == 4
    genre()
    assert ["wikipedia" in name for name in fakes.since_last_look()] == [True] * 4
    genre(seeds="1,2,3")
    assert fakes.since_last_look() == [f"question_{CHILDES}_s3", f"question_{WIKIPEDIA}_s3"]
    genre(architectures="t5-mini,t5-tiny")
    assert ["t5-mini" in name for name in fakes.since_last_look()] == [True] * 6
    assert "10 earlier runs" in genre(seeds=3).err


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"pretrain.steps": 5000}, "Training.steps is 130000 there and 5000 here"),
        ({"finetune.Optimizer.beta2": 0.9}, "Optimizer.beta2 is 0.999 there and 0.9 here"),
        ({"finetune.eval_limit": 10}, "eval_limit is None there and 10 here"),
        ({"pretrain.steps": 5000, "seeds": 7}, "Training.steps"),
        ({"wikipedia.format": "babylm"}, "corpus/wikipedia-5k.txt: was made with other"),
        ({"scale": "smoke"}, "not the experiment genre at smoke scale"),
    ],
)
def test_what_would_change_a_finished_stage_is_refused(genre, fakes, tmp_path, changes, message):
    genre()
    before, _ = (tmp_path / "out/experiment.json").read_text(), fakes.since_last_look()
    outcome = genre(**changes)
    assert outcome.code == 2
    assert message in outcome.err
    assert (tmp_path / "out/experiment.json").read_text() == before
    assert fakes.calls == []


def test_data_counts_by_its_content_and_not_its_place(
    genre, fakes, corpora, small_splits, tmp_path
):
    splits = shutil.copytree(small_splits, tmp_path / "splits")
    genre(data=small_splits)
    fakes.since_last_look()
    corpora["childes"] = corpora["childes"].rename(tmp_path / "moved.txt")
    moved = (tmp_path / "out").rename(tmp_path / "elsewhere")
    assert genre(out=moved, data=splits, **{"Layout.rematerialize": True}).code == 0
    assert not fakes.calls
    (splits / "gen.tsv").write_text((splits / "gen.tsv").read_text().partition("\n")[2])
    assert "input.data differs" in genre(out=moved, data=splits).err
    corpora["childes"].write_text(corpora["childes"].read_text().replace("yak", "elk"))
    assert "input.source differs" in genre(out=moved, data=small_splits).err


def test_runs_are_not_trusted_once_what_they_started_from_changes(genre, fakes, tmp_path):
    genre()
    shutil.rmtree(tmp_path / "out/pretrain")
    assert "input.model differs" in genre(**{"pretrain.steps": 5000}).err


def test_a_deleted_run_is_made_again(genre, fakes, tmp_path):
    genre()
    fakes.since_last_look()
    shutil.rmtree(tmp_path / f"out/finetune/question_{CHILDES}_s2")
    genre()
    assert fakes.calls == [f"question_{CHILDES}_s2"]


@pytest.mark.parametrize("error", [TrainingError("diverged"), ZeroDivisionError("diverged")])
def test_a_failure_is_recorded_and_the_rest_goes_on(genre, fakes, tmp_path, read, error):
    fakes.faults[CHILDES] = error
    outcome = genre()
    assert outcome.code == 1
    assert f"pretrain/{CHILDES}: diverged" in outcome.err
    results = read(tmp_path / "out/results.json")
    assert statuses(results, "pretrain") == ["failed", "done"]
    assert statuses(results, "finetune") == ["skipped", "skipped", "done", "done"]
    failure = tmp_path / f"out/failures/pretrain--{CHILDES}.json"
    assert read(failure).items() >= {"stage": f"pretrain/{CHILDES}", "error": "diverged"}.items()
    assert (tmp_path / "out/report/index.html").exists()
    fakes.faults, fakes.calls = {}, []
    assert genre(seeds="1,2,3").code == 0
    assert fakes.calls[:2] == [f"question_{WIKIPEDIA}_s3", CHILDES]
    assert not failure.exists()


def test_an_interruption_stops_everything(genre, fakes, tmp_path):
    fakes.faults[CHILDES] = Interrupted(15, "stopped")
    assert genre().code == 143
    assert fakes.calls[-1] == CHILDES
    assert not (tmp_path / "out/failures").exists()


def test_all_missing_data_is_listed_before_anything_is_written(cli, fakes, corpora, tmp_path, read):
    (tmp_path / "data").mkdir()
    corpora["childes"].rename(tmp_path / "data/childes.txt")
    command = ["run", "corpus-size", "--corpus", corpora["wikipedia"], "--corpus=c4=absent"]
    command += ["--set=childes.words=1k", "--set=wikipedia.words=5k,7k", "--set=seeds=1"]
    outcome = cli(*command)
    words = len(corpora["wikipedia"].read_text().split())
    assert outcome.code == 2
    for part in (f"has {words:,} words, fewer than 7,000", "simple-wikipedia: not", "c4: absent"):
        assert outcome.err.count(part) == 1
    assert not (tmp_path / "runs").exists()
    assert cli(*command, "--skip-missing").code == 0
    stages = read("runs/corpus-size/experiment.json")["stages"]
    ready = {s["labels"]["words"] for s in stages if s["kind"] == "finetune" and not s["missing"]}
    assert ready == {1000, 5000}
    assert len(fakes.calls) == 2 * 2 * (1 + 1 + 2)


def test_a_folder_of_something_else_is_refused(genre, fakes, tmp_path):
    assert "is not an experiment" in genre(out=tmp_path).err


def test_only_the_checkpoints_that_are_needed_are_kept(cli, genre, fakes, tmp_path, read):
    genre()
    assert os.listdir(f"out/finetune/question_{CHILDES}_s1/checkpoints") == ["7810"]
    genre(out=tmp_path / "lean", **{"finetune.keep_checkpoints": 0})
    assert not os.listdir(f"lean/finetune/question_{CHILDES}_s1/checkpoints")
    assert read(f"out/pretrain/{CHILDES}/run.json")["arguments"]["keep_checkpoints"] == 1
    settings = ["scale=smoke", "kinds=random", "language.steps=3000", "evaluation.step=1500"]
    cli("run", "structure", "--out=second", *(f"--set={setting}" for setting in settings))
    (run,) = (tmp_path / "second/pretrain").glob("*babylm*")
    assert sorted(os.listdir(run / "checkpoints")) == ["1500", "3000"]


def test_shards_share_out_the_runs_in_any_order(genre, fakes):
    grid = {"architectures": "t5-tiny,t5-mini,t5-small", "controls": "none"}
    counts = []
    for shard in ("3/3", "1/3", "2/3"):
        summary = genre("--shard", shard, "--json", **grid).json
        assert {stage["status"] for stage in summary["stages"]} == {"done"}
        counts.append(len(fakes.calls))
    assert 0 < counts[0] < counts[1] < counts[2] == len(set(fakes.calls)) == 2 + 6 + 18
    assert len(summary["results"]) == 18


def test_shards_of_the_full_study_are_disjoint_and_even(cli):
    shards = [cli("run", "genre", "--dry-run", "--json", f"--shard={i}/4").json for i in "1234"]
    runs = [stage["name"] for shard in shards for stage in shard["stages"] if stage["flops"]]
    assert len(runs) == len(set(runs)) == 24 + 120
    assert max(shard["flops"] for shard in shards) < 1.1 * min(shard["flops"] for shard in shards)


def test_data_is_uploaded_whole_where_nothing_can_be_locked(fakes, corpora, tmp_path, monkeypatch):
    for module in (files, files.paths):
        monkeypatch.setattr(module, "is_remote", lambda path: "bucket" in str(path).split("/"))
    _, stages = planner.plan("genre", corpora, {"wikipedia.words": "5k"})
    ledger, data = Ledger(tmp_path / "bucket"), [stage for stage in stages if not stage.is_run]
    files.write_text(ledger.folder / "vocab/childes-all_v8192/run.json", "left by a preemption")
    execution.run_stages(data, ledger)
    assert all(map(ledger.is_done, data))
    assert (ledger.folder / "corpus/childes-all.txt").read_text() == corpora["childes"].read_text()
    assert "arguments" in (ledger.folder / "vocab/childes-all_v8192/run.json").read_text()


def test_short_runs_cannot_pass_for_full_ones_once_their_corpus_is_left_out(genre, fakes):
    assert genre("--skip-missing", given=["childes"], **{"pretrain.steps": 100}).code == 0
    outcome = genre("--skip-missing", given=["wikipedia"])
    assert outcome.code == 2
    assert "other settings" in outcome.err


def test_a_damaged_corpus_is_made_again_before_a_run_reads_it(genre, fakes, tmp_path):
    genre()
    whole = (path := tmp_path / "out/corpus/wikipedia-5k.txt").read_text()
    path.write_text(whole.rpartition(".\n")[0].rpartition(".\n")[0] + ".\n")
    fakes.since_last_look()
    outcome = genre(pretraining_seeds="42,43")
    assert outcome.code == 0
    assert f"{path} is cut short" in outcome.err
    assert path.read_text() == whole
    assert ["_p43" in name for name in fakes.calls] == [True] * 6


def test_two_commands_on_one_folder_both_end_with_the_whole_result(fakes, corpora, monkeypatch):
    write, both_planned = fakes.write, threading.Barrier(2)
    monkeypatch.setattr(fakes, "write", lambda *given: (time.sleep(0.1), write(*given)))
    monkeypatch.setattr(execution, "check_devices", lambda runs: both_planned.wait())
    small = {"architectures": "t5-tiny", "seeds": "1", "wikipedia.words": "5k"}
    small["wikipedia.vocab_sizes"] = "8192"
    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(runner.run, "genre", corpora=corpora, settings=small) for _ in "ab"]
    for summary in (job.result() for job in jobs):
        assert {stage["status"] for stage in summary["stages"]} == {"done"}
        assert len(summary["results"]) == 2
        assert summary["failures"] == []
    assert len(fakes.calls) == len(set(fakes.calls)) == 6


def test_a_run_that_another_command_is_writing_has_not_failed(genre, fakes, tmp_path):
    fakes.faults[CHILDES] = BusyError("another process is writing this run")
    outcome = genre()
    assert outcome.code == 2
    assert "another process" in outcome.err
    assert not (tmp_path / "out/failures").exists()
