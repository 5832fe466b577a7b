"""What release effdfa5 began on a grammar keeps its examples, although others are drawn today.

`effdfa5-first-edition.tar.xz` is what `write_first_edition.py` packed with that release on the
path. It is never written again.
"""

import dataclasses
import json
import shutil
from pathlib import Path

import pytest

import structgen
from structgen.errors import InputError
from structgen.eval.evaluator import Request
from structgen.eval.tasks import editions
from structgen.interop.loading import load_model
from structgen.interop.notes import notes_of
from structgen.tasks import open_task
from structgen.tasks.generation import SIZES
from structgen.training.run_folder import RunFolder

SMALL_SIZES = {"train": 200, "dev": 8, "test": 8, "gen": 16}
KEEPING = "keeping to the examples that an earlier release generated"


@pytest.fixture(autouse=True)
def in_the_archive(tmp_path, monkeypatch):
    archive = Path(__file__).with_name("effdfa5-first-edition.tar.xz")
    shutil.unpack_archive(archive, tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    for split, size in SMALL_SIZES.items():
        monkeypatch.setitem(SIZES, split, size)


def arguments(name):
    return json.loads(Path(f"expected/{name}.json").read_text())["arguments"]


def last_loss(folder):
    lines = map(json.loads, Path(folder, "metrics.jsonl").read_text().splitlines())
    return [line["loss"] for line in lines if "loss" in line][-1]


def fingerprints(folder):
    data = RunFolder(folder).record().data
    return {split: data[split]["fingerprint"] for split in SMALL_SIZES if split in data}


@pytest.mark.parametrize("name", ["paused", "paused-on-a-file"])
def test_a_paused_run_ends_as_the_release_would_have_ended_it(cli, name):
    outcome = cli(*arguments(name), "--json")
    assert outcome.json["finished"]
    assert KEEPING in outcome.err
    assert last_loss(name) == pytest.approx(last_loss(f"expected/{name}"), rel=1e-5)


def test_a_new_run_takes_the_corrected_examples(cli):
    outcome = cli(*arguments("paused"), "--out=new", "--stop-after=2", "--json")
    assert outcome.json["step"] == 2
    assert KEEPING not in outcome.err
    old, new = fingerprints("paused"), fingerprints("new")
    assert all(old[split] != new[split] for split in SMALL_SIZES)
    assert editions.lacks_published_shares(RunFolder("paused").record())
    assert not editions.lacks_published_shares(RunFolder("new").record())
    assert not editions.lacks_published_shares(RunFolder("paused-on-a-file").record())


def test_an_old_model_is_scored_on_what_was_held_out_from_it(cli):
    outcome = cli(*arguments("scores"), "--out=again", "--json")
    assert outcome.json["contaminated"] == {}
    assert KEEPING in outcome.err
    assert fingerprints("again") == fingerprints("scores")
    assert editions.lacks_published_shares(RunFolder("again").record())


def test_a_finished_experiment_has_nothing_to_redo(cli):
    stages = cli(*arguments("experiment"), "--dry-run", "--json").json["stages"]
    assert [stage["status"] for stage in stages] == ["done"] * 5


def test_a_seed_that_an_experiment_has_not_begun_gets_the_examples_of_the_others(cli):
    (run,) = Path("experiment/finetune").glob("question-do*_s2")
    released = fingerprints(run)
    shutil.rmtree(run)
    outcome = cli(*arguments("experiment"))
    assert outcome.code == 0, outcome.err
    assert fingerprints(run) == released


@pytest.mark.parametrize("task", ["question-de", "passivization-de", "gender.grammar"])
def test_a_folder_of_earlier_splits_is_not_passed_off_as_corrected(task):
    with pytest.raises(InputError, match=r"an earlier release generated.*Choose a new folder"):
        structgen.write_transformations(task, f"splits/{task}")
    for _ in range(2):
        structgen.write_transformations(task, "new")
    assert Path("new/gen.jsonl").read_text() != Path(f"splits/{task}/gen.jsonl").read_text()


def test_an_export_of_an_old_model_is_scored_on_its_edition_too():
    model, request = load_model("paused/checkpoints/2"), Request("question-do")
    exported = dataclasses.replace(model, origin=notes_of(model))
    assert editions.for_scoring(open_task("question-do"), exported, request).edition == 1
    assert editions.for_scoring(open_task("tense"), exported, request).edition == 2


@pytest.mark.parametrize(("out", "edition"), [("experiment/s3", 1), ("beside-the-others", 2)])
def test_only_a_run_within_an_old_experiment_takes_its_edition(out, edition):
    (task,) = editions.as_begun([open_task("question-do")], RunFolder(out), [])
    assert task.edition == edition
