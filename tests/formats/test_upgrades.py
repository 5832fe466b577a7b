"""A release's records are upgraded as they are opened, and those of later versions are refused."""

import dataclasses
import json
import shutil
from pathlib import Path

import pytest

import structgen
from structgen import upgrades
from structgen.records import RunRecord, identity
from structgen.training.run_folder import RunFolder
from structgen.upgrades import Conventions


@pytest.fixture(autouse=True, params=[upgrades.FIRST_RELEASE, upgrades.SECOND_RELEASE])
def release(request, tmp_path, monkeypatch):
    archive = Path(__file__).with_name(f"{request.param}.tar.xz")
    shutil.unpack_archive(archive, tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return request.param


@pytest.fixture
def repeat(cli):
    return lambda name, *more: cli(*read(f"expected/{name}.json")["arguments"], *more)


def read(path):
    return json.loads(Path(path).read_text())


def contents(*folders):
    paths = (path for folder in folders for path in Path(folder).rglob("*"))
    return {path: path.read_bytes() for path in paths if path.is_file()}


@pytest.mark.parametrize("name", ["curriculum", "finetuning", "task", "perplexity"])
def test_each_run_of_a_history_keeps_its_releases_conventions(release, name):
    expected = Conventions(
        readers=release,
        keeps_held_out_apart=release == upgrades.SECOND_RELEASE,
        drops_held_out_copies=False,
        discounts_copies=False,
        writes_items=False,
    )
    assert {run.conventions for run in RunFolder(name).record().history} == {expected}


def test_an_upgrade_changes_no_identity_and_survives_being_stored():
    paths = sorted(Path().rglob("run.json"))
    assert len(paths) > 20
    for path in paths:
        upgraded = RunFolder(path.parent).record()
        as_stored = RunRecord.from_json(read(path) | {"format_version": upgrades.RUN.version})
        assert identity(upgraded) == identity(as_stored)
        upgrades.RUN.write("again.json", upgraded.to_json())
        assert RunRecord.from_json(upgrades.RUN.read("again.json")) == upgraded


def test_a_task_is_known_whatever_its_rule_is_called():
    record = RunFolder("task").record()
    reworded = dataclasses.replace(record, rule={"scoring": "The likeliest token at each step."})
    assert RunRecord.from_json(reworded.to_json()).task == ("passivization", True)
    assert RunFolder("pairs").record().task is None


def test_reading_writes_nothing():
    folders = ["finetuning", "task", "pairs", "paused-t5", "own-experiment"]
    before = contents(*folders)
    assert len(structgen.results(folders))
    assert structgen.status("own-experiment")["done"]
    assert structgen.describe_model("finetuning")
    assert contents(*folders) == before


@pytest.mark.parametrize("name", ["finetuning", "pairs"])
def test_a_finished_run_keeps_its_record_when_its_command_is_repeated(repeat, name):
    stored = Path(name, "run.json").read_bytes()
    assert repeat(name).code == 0
    assert Path(name, "run.json").read_bytes() == stored


def test_a_run_that_goes_on_is_stored_in_todays_format_with_its_conventions(repeat):
    before = RunFolder("paused-gpt2").record()
    assert repeat("paused-gpt2", "--stop-after=4").code == 0
    after = RunFolder("paused-gpt2").record()
    assert read("paused-gpt2/run.json")["format_version"] == 2
    assert dataclasses.replace(after, environments=after.environments[:-1]) == before


@pytest.mark.parametrize(
    ("name", "record"),
    [
        ("paused-t5", "run.json"),
        ("finetuning", "results.json"),
        ("half-of-pairs", "run.json"),
        ("own-experiment", "experiment.json"),
        ("brackets", "structures.json"),
    ],
)
def test_a_folder_of_a_later_version_is_refused_untouched(repeat, name, record):
    path = Path(name, record)
    path.write_text(json.dumps(read(path) | {"format_version": 99}))
    before, outcome = contents(name), repeat(name)
    assert outcome.code == 2
    assert f"{path}: is in format 99" in outcome.err
    assert contents(name) == before
