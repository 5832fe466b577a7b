"""An experiment's report is kept for as long as drawing it again would give the same."""

import os
import shutil

import pytest
from etils import epath

import structgen
from structgen import files
from structgen.reporting import chapters, keeping, plotting, write_report


@pytest.fixture
def experiment(lab, monkeypatch):
    monkeypatch.setattr(plotting, "save", lambda *_: (b"-", b"%PDF"))
    for seed in (0, 1):
        lab.finetune(f"f{seed}", 0.25 * (seed + 1), {"seed": seed}, seed=seed, outputs=True)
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


def test_changed_code_draws_it_again(experiment, tmp_path, drawings, monkeypatch):
    (package := tmp_path / "package/templates").mkdir(parents=True)
    monkeypatch.setattr(structgen, "__file__", str(package.with_name("__init__.py")))
    monkeypatch.setattr(keeping, "_code", keeping._code.__wrapped__)  # As in a new process.
    for count, words in enumerate(("", "Other words."), 1):
        (package / "wording.toml").write_text(words)
        keeping.current_report(experiment)
        keeping.current_report(experiment)
        assert len(drawings) == count
