"""Faults are found before pre-training, weights are kept, and each message's advice works."""

import itertools
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import pytest

import structgen
from structgen import Interrupted, TrainingError
from structgen.experiments import catalogue, remedies, runner
from structgen.experiments.machines import machine
from structgen.experiments.running import execution, jobs, rehearsal
from structgen.experiments.running.pool import Pool
from structgen.training.trainer import Trainer

PLAN = """
SETTINGS = {
    "tasks": ["swap"],
    "seeds": (1,),
    "Training.steps": 2,
    "Training.batch_size": 2,
    "pretrain.SpanCorruption.input_length": 16,
    "pretrain.Packing.held_out_share": 0.0,
    "finetune.Decoding.max_length": 24,
    "controls": ["none"],
}

def plan(study):
    models = study.pretrain("t5-smoke-nl1-dm8-ff8-nh1", study.corpus("text"), vocab_size=150)
    tuned = study.finetune(models)
"""


@pytest.fixture
def run(cli, small_corpus):
    Path("mine.py").write_text(PLAN)
    Path("swap").mkdir()
    for split, line in {
        "train": "fjord jukebox . x\tjukebox .",
        "test": "jukebox fjord . x\tfjord .",
        "gen": "jukebox jukebox fjord . x\tfjord fjord .\tjukebox .",
    }.items():
        Path(f"swap/{split}.tsv").write_text(line)
    return lambda *more: cli("run", "mine.py", f"--corpus=text={small_corpus}", "--out=out", *more)


def advised(message):
    """The flags that a message tells a user to add."""
    return [f"--set={setting}" for setting in re.findall(r"--set ([\w.]+=\w+)", message)]


def test_from_a_limit_that_is_too_low_to_weights_that_are_brought_back(run, cli, read, monkeypatch):
    lean = "--set=finetune.keep_checkpoints=0"
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "__init__", None)
        refusal = run(lean, "--set=finetune.Decoding.max_length=5")
    assert refusal.code == 2, refusal.err
    assert not os.path.exists("out/pretrain")
    assert re.search(r"p42_s1: swap/\w+\.tsv:1: the target", refusal.err), refusal.err
    raised = advised(refusal.err)[-1]
    summary = run(lean, raised, "--json").json
    assert {stage["status"] for stage in summary["stages"]} == {"done"}
    for path in Path("out").rglob("*.*"):
        if path.suffix in (".json", ".jsonl", ".html", ".csv") and path.parent.name != "out":
            assert "out/inputs/" not in path.read_text(), path

    tuned = Path("out", summary["results"][0]["run"])
    assert read(tuned / "run.json")["sources"]["gen"] == "swap/gen.tsv"
    refusal = cli("predict", tuned, "x: jukebox .")
    assert (refusal.code, run(raised, "--json").json["results"]) == (2, summary["results"])
    assert not os.listdir(tuned / "checkpoints")  # By default, there was nothing to redo.
    again = run(raised, *advised(refusal.err), "--json").json
    assert again["results"] == summary["results"]
    assert again["bytes"] > summary["bytes"]
    assert cli("predict", tuned, "x: jukebox .").code == 0

    (pretrained,) = Path("out/pretrain").iterdir()
    shutil.rmtree(pretrained / "checkpoints")
    refusal = cli("export", pretrained, "--out=exported")
    assert run(raised, *advised(refusal.err)).code == 0
    assert cli("export", pretrained, "--out=exported").code == 0

    # A run's checkpoint starts another experiment, and is removed once that has been planned.
    Path("next.py").write_text(
        f"def plan(s): s.evaluate(s.model('{tuned}/checkpoints/2'), 'swap', subtasks=['gen'])"
    )
    run_stages = jobs.run_stages
    monkeypatch.setattr(jobs, "run_stages", lambda *a: (shutil.rmtree(tuned), run_stages(*a)))
    assert cli("run", "next.py", "--json").json["failures"] == []


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("study.finetune(models, changes={'train_size': 50}, labels={'n': 50})", "train_size"),
        ("study.finetune(models, changes={'whole_words': True}, labels={'w': 1})", "whole_words="),
        ("study.finetune(models, vocab_size=200, labels={'v': 1})", "the plan's vocab_size"),
        ("study.evaluate(tuned, 'pairs', data='pairs.jsonl')", "pairs.jsonl:2"),
        (
            "study.pretrain(models, study.corpus('text', words=5), labels={'again': 1})",
            "leave no chunk",
        ),
    ],
)
def test_no_run_begins_if_a_later_one_would_fail(run, monkeypatch, line, fault):
    monkeypatch.setattr(Trainer, "__init__", None)
    Path("pairs.jsonl").write_text('{"good": "a b", "bad": "b a"}\n{"good": "a"}\n')
    Path("mine.py").write_text(f"{PLAN}    {line}\n")
    refusal = run("--set=controls=")
    assert refusal.code == 2, refusal.err
    assert not os.path.exists("out/pretrain")
    assert fault in refusal.err


@pytest.mark.skipif(machine.named("cpu").size < 2, reason="needs two cores")
def test_jobs_share_the_checks_and_find_what_one_process_finds(run):
    arguments = ("--set=controls=", "--set=vary.Decoding.max_length=5,6,24")
    shared, alone = (run(*arguments, f"--jobs={count}") for count in (2, 1))
    assert (shared.code, alone.code) == (2, 2)
    assert len(re.findall(r"\] Checking finetune", shared.err)) == 3
    assert shared.err.partition("error: ")[2] == alone.err.partition("error: ")[2]
    assert len(os.listdir("out/failures")) == 2
    assert not os.path.exists("out/pretrain")


def test_a_process_that_has_warmed_up_compiles_no_step_for_its_run(run, monkeypatch):
    compiled, warm_ups, rehearse = [], [], rehearsal.rehearse

    def note(event, seconds, fun_name="", **_):
        if event.endswith("backend_compile_duration"):
            compiled.append(fun_name)

    def rehearse_and_warm_up(stages, ledger, _):
        warm_ups.extend(rehearse(stages, ledger, Pool(stages, ledger)).values())
        execution.run_stages([stage for stage in stages if stage.kind == "pretrain"], ledger)
        compiled.clear()
        warm_ups[0]()
        assert not os.path.exists("out/finetune")
        assert any("dispatch" in name for name in compiled), compiled
        compiled.clear()

    monkeypatch.setattr(rehearsal, "rehearse", rehearse_and_warm_up)
    monkeypatch.setattr(runner, "_conclude", lambda *arguments: {})
    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        summary = run("--set=controls=", "--set=finetune.Training.steps=3", "--json").json
    finally:
        jax.monitoring.unregister_event_duration_listener(note)
    assert {stage["status"] for stage in summary["stages"]} == {"done"}
    assert not any("dispatch" in name for name in compiled)


def test_a_parent_that_must_leave_the_chips_to_its_jobs_checks_in_another_process(run, monkeypatch):
    monkeypatch.setattr(machine, "would_take_chips", lambda: True)
    refusal = run("--jobs=1", "--set=controls=", "--set=finetune.Decoding.max_length=5")
    assert refusal.code == 2
    assert "none was begun" in refusal.err


def test_a_rate_that_diverged_can_be_lowered_though_other_runs_have_finished(genre, fakes):
    class Diverging(dict):
        def items(self):  # After it has written to its folder, as a real run has.
            for name in filter(lambda name: name.endswith("s2"), fakes.calls[-1:]):
                fakes.write(None, structgen.files.absolute(f"out/finetune/{name}"))
                yield name, TrainingError("Try a lower --learning-rate in a new --out.")

    fakes.faults = Diverging()
    assert "Try a lower finetune.learning_rate, and add --redo." in genre().err
    fakes.faults, fakes.calls = {}, []
    assert genre("--redo", **{"finetune.learning_rate": 1e-6}).code == 0
    assert [name.partition("_")[0] for name in fakes.calls] == ["question"] * 4


def test_advice_on_a_schedule_names_a_setting_that_run_takes(cli):
    command = ("run", "genre", "--dry-run", "--set=pretrain.Optimizer.warmup_steps=200000")
    refusal = cli(*command).err
    assert "pretrain.steps" in refusal
    assert "--steps" not in refusal
    assert cli(*command, "--set=pretrain.steps=300k").code == 0


def test_every_setting_in_the_advice_is_one_that_run_takes(cli):
    message = "--batch-size 16, --gin Layout.microbatch_size=4, --no-whole-words"
    flags = advised(remedies.for_experiment(message, "finetune"))
    assert (len(flags), cli("run", "evidence", "--dry-run", *flags).code) == (3, 0)


@pytest.mark.parametrize("name", catalogue.EXPERIMENTS)
def test_only_a_built_in_grid_of_a_hundred_runs_keeps_no_weights(name):
    summary = structgen.run(name, dry_run=True)
    runs = [stage for stage in summary["stages"] if stage["kind"] == "finetune"]
    if runs:
        kept = summary["settings"]["finetune"]["keep_checkpoints"]
        assert (kept == 0) == (len(runs) >= 100)


def test_a_large_grid_keeps_its_weights_if_asked_or_if_it_is_the_users_own():
    def disk(name, **settings):
        return structgen.run(name, settings=settings, dry_run=True)["bytes"]

    assert disk("genre", **{"finetune.keep_checkpoints": 1}) > 5 * disk("genre")
    Path("mine.py").write_text("def plan(s): s.finetune(s.model('t5-tiny'))")
    assert disk("mine.py", seeds=range(100)) == 100 * disk("mine.py", seeds=1)


PRETRAINING = [
    *("quickstart", "genre", "corpus-size", "concatenation", "structure", "curriculum"),
    *("structure-then-syntax", "depth-at-fixed-size"),
]


@pytest.mark.parametrize("name", PRETRAINING)
def test_one_setting_gives_every_condition_pretraining_seeds(name):
    settings = {"scale": "smoke", "pretraining_seeds": "1,2,3,4"}
    seeds = {}
    for stage in structgen.run(name, settings=settings, dry_run=True)["stages"]:
        if stage["kind"] == "pretrain":
            labels = dict(stage["labels"])
            seed = labels.pop("pretraining_seed")
            seeds.setdefault(json.dumps(labels), []).append(seed)
    assert {tuple(each) for each in seeds.values()} == {(1, 2, 3, 4)}


def test_the_weights_that_a_release_deleted_can_be_brought_back(cli, read, monkeypatch):
    shutil.unpack_archive(Path(__file__).parents[1] / "formats/effdfa5.tar.xz", filter="data")
    monkeypatch.setenv("STRUCTGEN_CACHE", os.path.abspath("cache"))
    stored = read("expected/own-experiment.json")
    first = stored["printed"]["results"][0]
    run = Path("own-experiment", first["run"])
    refusal = cli("predict", run, "quest: my yak has slept .")
    narrowed = ("--set=seeds=1", "--set=controls=", "--json")
    summary = cli(*stored["arguments"], *advised(refusal.err), *narrowed).json
    assert (refusal.code, summary["results"][0]["run"]) == (2, first["run"])
    assert cli("predict", run, "quest: my yak has slept .").code == 0


def test_planning_on_a_stored_run_starts_no_devices():
    archive = Path(__file__).parents[1] / "formats/0ea2285.tar.xz"
    shutil.unpack_archive(archive, "stored", filter="data")
    Path("mine.py").write_text(
        "def plan(s):\n"
        " s.finetune(s.model('stored/paused-t5'))\n"
        " s.finetune(s.model('stored/paused-gpt2/checkpoints/4'))\n"
        " s.finetune(s.model('t5-smoke'), vocab='stored/finetuning')\n"
    )
    code = (
        "import structgen; from jax._src import xla_bridge;"
        "structgen.run('mine.py', dry_run=True, device='h100-1');"
        "assert not xla_bridge.backends_are_initialized()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("scale", ["full", "smoke"])
def test_splits_are_read_by_the_columns_and_the_train_file_that_are_named(run, monkeypatch, scale):
    for stem, split in itertools.product(("jump", "walk"), ("train", "test", "gen")):
        rows = f"first,second,third\n{stem} {split} twice,{stem} {stem},{split} {stem}\n"
        structgen.files.write_text(f"several/{stem}.{split}.csv", rows)
    settings = ("tasks=several/jump.train.csv", "controls=", f"scale={scale}")
    command = [f"--set={setting}" for setting in settings]
    assert "finetune.columns" in run(*command).err

    def stop(*arguments):
        raise Interrupted(2, "Stopped before training.")

    monkeypatch.setattr(Trainer, "__init__", stop)
    outcome = run(*command, "--set=finetune.columns=first,third")
    assert outcome.code == 130, outcome.err
    assert "Checking finetune/jump_" in outcome.err
    copied = {path.name for path in Path("out/inputs").rglob("*.csv")}
    assert copied == {"jump.train.csv", "jump.test.csv", "jump.gen.csv"}
