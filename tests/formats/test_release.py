"""What each release stored opens, resumes and gives that release's results.

`RELEASE.tar.xz` is what `write_archive.py` packed with that release on the path. It is never
written again. Beside the inputs and each command's folder, it holds `expected/NAME.json`: the
command, and what it printed when it ran without a pause. `expected/NAME/` has files of that run.

Every key that the release printed must still be printed. New keys are allowed.
"""

import json
import shutil
import statistics
import sys
from pathlib import Path

import pytest

# What an experiment writes again each time, even if no stage runs.
SUMMARIES = ("experiment.json", "results.json", "report", ".locks")


@pytest.fixture(autouse=True, params=["0ea2285", "effdfa5"])
def release(request, tmp_path, monkeypatch):
    """The folders, moved to a machine with an empty cache."""
    archive = Path(__file__).with_name(f"{request.param}.tar.xz")
    shutil.unpack_archive(archive, tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STRUCTGEN_CACHE", str(tmp_path / "empty-cache"))
    return request.param


@pytest.fixture
def released_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STRUCTGEN_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def accelerator(devices_take):
    """What the release began in float32 stays in it, also where new runs do not."""
    devices_take("bfloat16")


@pytest.fixture
def repeat(cli):
    return lambda name, *more: cli(*read(f"expected/{name}.json")["arguments"], *more, "--json")


def read(path):
    return json.loads(Path(path).read_text())


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def printed(name):
    return read(f"expected/{name}.json")["printed"]


def assert_holds(now, released, place="the top"):
    """`now` has all that `released` has, with numbers equal to 1e-5."""
    if isinstance(released, dict):
        assert not released.keys() - now.keys(), place
        for key, value in released.items():
            assert_holds(now[key], value, f"{place} > {key}")
    elif isinstance(released, list):
        assert len(now) == len(released), place
        for index, value in enumerate(released):
            assert_holds(now[index], value, f"{place} > {index}")
    elif isinstance(released, float):
        # The relative bound is for perplexities, which are in the hundreds.
        assert now == pytest.approx(released, abs=1e-5, rel=1e-6), place
    else:
        assert now == released, place


def losses(run):
    """The journal without the scores of splits, of which there may now be more."""
    return [line for line in read_lines(Path(run, "metrics.jsonl")) if "split" not in line]


def write_times(folder, apart_from=()):
    return {
        path: path.stat().st_mtime_ns
        for path in Path(folder).rglob("*")
        if path.is_file() and path.relative_to(folder).parts[0] not in apart_from
    }


def by_labels(cells):
    keyed = {json.dumps([cell["kind"], cell["labels"]], sort_keys=True): cell for cell in cells}
    assert len(keyed) == len(cells)
    return keyed


def assert_same_cells(now, released):
    assert len(now) == len(released)
    for scores in (scores for cell in released for scores in cell["metrics"].values()):
        if scores.get("interval") and 0 <= scores["mean"] <= 1:  # A release let it pass 0 and 1.
            scores["interval"] = [min(max(end, 0.0), 1.0) for end in scores["interval"]]
    assert_holds(by_labels(now), by_labels(released))


@pytest.mark.parametrize(
    "name", ["paused-t5", "paused-gpt2", "paused-finetuning", "paused-from-hugging-face"]
)
def test_a_paused_run_ends_as_the_uninterrupted_one_did(repeat, accelerator, name):
    journal, checkpoint = Path(name, "metrics.jsonl"), Path(name, "checkpoints/4")
    before, saved = journal.read_text(), write_times(checkpoint)
    assert max(line["step"] for line in losses(name)) == 4

    assert_holds(repeat(name).json, printed(name))
    assert_holds(losses(name), losses(f"expected/{name}"))
    assert journal.read_text()[: len(before)] == before
    assert write_times(checkpoint) == saved
    for path in Path("expected", name).glob("predictions/*"):
        assert path.relative_to("expected").read_text() == path.read_text()


@pytest.mark.parametrize("name", ["gpt2-on-brackets", "curriculum", "finetuning"])
def test_a_finished_run_is_not_trained_again(repeat, accelerator, name):
    saved = write_times(f"{name}/checkpoints")
    assert_holds(repeat(name).json, printed(name))
    assert write_times(f"{name}/checkpoints") == saved


@pytest.mark.parametrize("name", ["paused-t5", "finetuning", "half-of-glue"])
def test_other_settings_are_still_refused(repeat, name):
    outcome = repeat(name, "--seed=7")
    assert outcome.code == 2
    assert "seed" in outcome.err


@pytest.mark.parametrize(
    "name",
    [
        *("pairs", "perplexity", "task"),
        *("pairs-of-gpt2-merges", "pairs-of-t5", "pairs-of-t5-tokenizer", "pairs-of-t5x"),
    ],
)
def test_a_finished_evaluation_is_not_scored_again(repeat, name):
    scored = write_times(name, apart_from=["run.json", "results.json"])
    assert_holds(repeat(name).json, printed(name))
    assert scored.items() <= write_times(name).items()


@pytest.mark.parametrize("name", ["half-of-pairs", "half-of-glue"])
def test_half_an_evaluation_is_completed_with_the_same_scores(repeat, name):
    done = write_times(name, apart_from=["run.json", ".checksums"])
    assert_holds(repeat(name).json, printed(name))
    assert done.items() < write_times(name).items()
    for path in Path("expected", name, "items").iterdir():
        assert_holds(read_lines(path.relative_to("expected")), read_lines(path), path.name)


@pytest.mark.parametrize("name", ["vocabulary", "brackets"])
def test_prepared_data_is_recognized_and_left_alone(repeat, released_cache, name):
    written = write_times(name)
    assert_holds(repeat(name).json, printed(name))
    assert write_times(name) == written


def test_an_export_is_recognized_and_left_alone(cli):
    written = write_times("models/t5")
    assert cli("export", "paused-t5", "--out=models/t5").code == 0
    assert write_times("models/t5") == written
    assert "differs" in cli("export", "finetuning", "--out=models/t5").err


def test_generated_splits_have_the_recorded_digests(cli):
    assert cli("transformations", "question", "--out=new").code == 0
    assert_holds(read("new/transformations.json"), read("generated/transformations.json"))
    shutil.copy("generated/transformations.json", "new")
    assert cli("transformations", "question", "--out=new").code == 0


@pytest.mark.parametrize("name", ["cached-t5", "cached-gpt2", "cached-seqio"])
def test_the_cache_is_used_and_not_built_again(cli, release, released_cache, name, monkeypatch):
    monkeypatch.setitem(sys.modules, "seqio", None)  # As on a host that has only the cache.
    # The vocabulary that 0ea2285 trained for a T5 saw its held-out lines, so it must be named.
    named = {"--vocab-size=110": "--vocab=vocabulary"} if release == "0ea2285" else {}
    arguments = [named.get(a, a) for a in read(f"expected/{name}.json")["arguments"]]
    cached = write_times("cache")
    assert_holds(cli(*arguments, "--json").json, printed(name))
    assert write_times("cache") == cached

    for path in Path("cache").rglob("tokens.bin"):
        ids = path.read_bytes()
        path.write_bytes(ids[2:] + ids[:2])
    outcome = cli(*arguments, "--json")
    assert "tokens.bin or offsets.bin has changed" in outcome.err
    assert_holds(outcome.json, printed(name))


def test_a_report_is_replaced_by_one_with_the_same_cells_and_files(repeat):
    released = read("report/report.json")
    for cell in released["cells"]:  # All of them come from a paused run.
        cell["marks"] = list(dict.fromkeys([*cell["marks"], "unfinished pre-training"]))
    result = repeat("report").json
    assert result["page"] == printed("report")["page"]
    assert_same_cells(result["cells"], released["cells"])
    assert_same_cells(read("report/report.json")["cells"], released["cells"])
    assert all(Path("report", name).is_file() for name in released["files"] if "/" not in name)


@pytest.mark.parametrize("name", ["own-experiment", "structure-experiment"])
def test_a_finished_experiment_has_nothing_to_redo_and_the_same_cells(repeat, accelerator, name):
    cells, released = read(f"{name}/report/report.json")["cells"], printed(name)
    written = write_times(name, apart_from=SUMMARIES)
    for cell in cells:  # A few lines stand for BabyLM's corpus.
        if "suite" in cell["labels"] or cell["labels"].get("phase") == "language":
            cell["marks"] = list(dict.fromkeys([*cell["marks"], "undersized corpus"]))

    result = repeat(name).json
    # Any stage would have written a receipt, and one that trains would have filled the cache.
    assert write_times(name, apart_from=SUMMARIES) == written
    assert not list(Path("empty-cache").rglob("tokens.bin"))
    assert_same_cells(result["cells"], cells)
    # Costs are estimates, which may be improved.
    for now, then in zip([result, *result["stages"]], [released, *released["stages"]], strict=True):
        then.update(flops=now["flops"], bytes=now["bytes"])
    for stage in released["stages"]:
        stage["arguments"] = {}  # Those of private functions, with the paths of another machine.
    # A finding is drawn afresh from the cells, and keeps its keys but not its words.
    for now, then in zip(result["findings"], released.pop("findings", ()), strict=False):
        assert then.keys() <= now.keys()
    assert_holds(result, released | {"cells": [{}] * len(cells)})


def test_one_more_seed_joins_the_old_cells(repeat, released_cache, accelerator):
    name = "own-experiment"
    released, written = printed(name), write_times(name, apart_from=SUMMARIES)

    result = repeat(name, "--set=seeds=1,2,3").json
    assert written.items() < write_times(name).items()
    assert_holds([run for run in result["results"] if run["seed"] < 3], released["results"])
    assert by_labels(result["cells"]).keys() == by_labels(released["cells"]).keys()
    cells = {c["labels"]["pretraining"]: c for c in result["cells"] if c["kind"] == "finetune"}
    assert cells.keys() == {"none", "stories", "stories shuffled"}
    for pretraining, cell in cells.items():
        runs = [run for run in result["results"] if run["pretraining"] == pretraining]
        mean = statistics.fmean(run["mean"]["test"]["main_auxiliary_accuracy"] for run in runs)
        assert cell["runs"] == 3
        assert cell["planned"] == 3
        assert runs[-1]["seed"] == 3
        assert cell["metrics"]["test_main_auxiliary_accuracy"]["mean"] == pytest.approx(mean)
        # At this learning rate, later steps magnify the rounding of another processor.
        new = runs[-1]["run"]
        assert_holds(losses(f"{name}/{new}")[:4], losses(f"expected/grown/{new}")[:4])
