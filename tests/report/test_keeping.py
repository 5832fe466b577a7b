"""An experiment's report is kept for as long as drawing it again would give the same."""

import logging
import os
import shutil
import time
from pathlib import Path

import pytest
from etils import epath

from structgen import files
from structgen.files import stamps
from structgen.reporting import chapters, keeping, plotting, write_report

ARCHIVE = Path(__file__).parents[1] / "formats/0ea2285.tar.xz"


@pytest.fixture
def experiment(lab, monkeypatch):
    monkeypatch.setattr(plotting, "save", lambda *_: (b"-", b"%PDF"))
    for seed in (0, 1):
        lab.finetune(f"f{seed}", 0.25 * (seed + 1), {"seed": seed}, seed=seed, outputs=True)
        lab.amend(f"f{seed}", "results.json", withheld={})  # Only version 0.1 left that out.
    return epath.Path(lab.describe())


@pytest.fixture
def drawings(monkeypatch):
    calls, drawn = [], chapters.drawn
    monkeypatch.setattr(chapters, "drawn", lambda *given: calls.append(given) or drawn(*given))
    return calls


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in files.files_under(folder)}


def test_a_repeat_draws_nothing_and_says_the_same(experiment, lab, drawings, caplog):
    (experiment / "f1/results.json").write_text("{")
    first = keeping.current_report(experiment)
    warnings = [record.message for record in caplog.records if record.levelname == "WARNING"]
    caplog.clear()
    lab.describe()  # As each command writes its plan and results.
    (experiment / "results.json").write_text("{}")
    assert keeping.current_report(experiment) == first
    assert len(drawings) == 1
    assert caplog.messages == warnings
    assert "left out of every mean" in warnings[0]


def replace_unnoticeably(path, old, new):
    """With the same size, and the same time of modification."""
    status, text = os.stat(path), path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


CHANGES = {
    "a score": lambda home, _: replace_unnoticeably(home / "f0/results.json", "0.25", "0.75"),
    "a lost output": lambda home, _: (home / "f0/predictions/gen-500.txt").unlink(),
    "a lost run": lambda home, _: (home / "f1").rmtree(),
    "an unplanned run": lambda home, _: shutil.copytree(home / "f1", home / "more/f2"),
    "the plan": lambda _, lab: lab.describe(notes=["A new note."]),
    "a lost report": lambda home, _: (home / "report").rmtree(),
    "a lost table": lambda home, _: (home / "report/cells.csv").unlink(),
    "a damaged page": lambda home, _: (home / "report/index.html").write_text(""),
    "a damaged result": lambda home, _: replace_unnoticeably(
        home / "report/report.json", "0.375", "0.875"
    ),
    "a damaged origin": lambda home, _: (home / "report/.origin.json").write_text("{"),
    "another report": lambda home, _: write_report([home / "f0"], out=home / "report"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_after_a_change_it_is_what_a_fresh_report_is(experiment, lab, tmp_path, change):
    keeping.current_report(experiment)
    CHANGES[change](experiment, lab)
    current = keeping.current_report(experiment)
    fresh = write_report([experiment], out=tmp_path / "fresh")
    assert current | {"page": None} == fresh | {"page": None}
    assert contents(experiment / "report") == contents(tmp_path / "fresh")


def test_a_linked_run_counts_and_a_circle_of_links_ends(experiment, tmp_path, drawings):
    elsewhere = epath.Path(shutil.move(experiment / "f0", tmp_path / "elsewhere"))
    os.symlink(elsewhere, experiment / "f0")
    os.symlink(experiment, elsewhere / "home")
    keeping.current_report(experiment)
    keeping.current_report(experiment)
    assert len(drawings) == 1
    replace_unnoticeably(elsewhere / "results.json", "0.25", "0.75")
    keeping.current_report(experiment)
    assert len(drawings) == 2


def test_a_moved_folder_gets_a_report_with_its_new_path(experiment, tmp_path):
    keeping.current_report(experiment)
    moved = epath.Path(shutil.move(experiment, tmp_path / "moved"))
    keeping.current_report(moved)
    assert str(moved / "f0") in (moved / "report/runs.csv").read_text()


def test_a_report_that_was_drawn_in_silence_warns_when_it_is_repeated(experiment, caplog):
    (experiment / "f1/results.json").write_text("{")
    with caplog.at_level(logging.ERROR, logger="structgen"):
        keeping.current_report(experiment)
    keeping.current_report(experiment)
    assert "left out of every mean" in caplog.text


def test_a_report_of_the_first_release_follows_its_train_file(tmp_path, monkeypatch):
    monkeypatch.setattr(plotting, "save", lambda *_: (b"-", b"%PDF"))
    shutil.unpack_archive(ARCHIVE, tmp_path, filter="data")
    experiment, train = epath.Path(tmp_path / "own-experiment"), tmp_path / "question/train.tsv"
    first = keeping.current_report(experiment)
    lines = train.read_text().splitlines(keepends=True)
    lines[-1] = train.with_name("gen.tsv").read_text().splitlines(keepends=True)[-1]
    train.write_text("".join(lines))
    fresh = write_report([experiment], out=tmp_path / "fresh")
    assert keeping.current_report(experiment)["cells"] == fresh["cells"] != first["cells"]


@pytest.mark.parametrize("upgraded", ["package/templates/wording.toml", "library.py"])
def test_a_report_of_earlier_code_is_drawn_again(
    experiment, tmp_path, drawings, monkeypatch, upgraded
):
    def count_drawings_in_a_new_process():
        time.sleep(0.05)  # Files that have only just been written are not trusted to stay.
        monkeypatch.setattr(stamps, "_IMPORTED_AT", time.time_ns())
        drawings.clear()
        keeping.current_report(experiment)
        return len(drawings)

    (tmp_path / "package/templates").mkdir(parents=True)
    (tmp_path / upgraded).write_text("")
    monkeypatch.setattr(stamps, "_PACKAGE", tmp_path / "package")
    monkeypatch.setattr(keeping, "_LIBRARIES", ["library"])
    monkeypatch.syspath_prepend(tmp_path)
    assert [count_drawings_in_a_new_process() for _ in range(2)] == [1, 0]
    (tmp_path / upgraded).write_text("# Another version.")
    assert [count_drawings_in_a_new_process() for _ in range(2)] == [1, 0]
    (tmp_path / upgraded).write_text("# One that came while an experiment ran.")
    keeping.current_report(experiment)
    assert [count_drawings_in_a_new_process() for _ in range(2)] == [1, 0]
