"""A task without tags, from fine-tuning to what its run remembers of the training set."""

import json
import shutil
from pathlib import Path

import pytest

import structgen
from structgen.errors import InputError
from structgen.eval.tasks.audit import UNCHECKED
from structgen.interop.notes import TRAINED_SENTENCES

TRAIN = ["hop\tHOP", "run\tRUN", "hop and run\tHOP RUN", "run and hop\tRUN HOP"]
SPLITS = {
    "train": TRAIN,
    "test": TRAIN[:3],
    "gen": [TRAIN[3], "hop and hop\tHOP HOP", "run and run\tRUN RUN"],
}
MODEL = "gpt2-smoke-nl1"
OPTIONS = {"steps": 60, "batch_size": 4, "learning_rate": 0.005, "whole_words": True}
OPTIONS |= {"gin": ["Decoding.max_length = 4", "Training.dropout = 0.0"]}


def write(folder, splits):
    folder.mkdir(exist_ok=True)
    for name, lines in splits.items():
        (folder / f"{name}.tsv").write_text("\n".join(lines))
    return folder


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run whose task's folder has since been renamed, and that folder."""
    root = tmp_path_factory.mktemp("untagged")
    folder = write(root / "moves", SPLITS)
    results = structgen.finetune(MODEL, task=folder, out=root / "run", **OPTIONS)
    return root / "run", folder.rename(root / "renamed"), results


def test_a_decoder_of_whole_words_learns_where_a_prompt_ends(trained, caplog):
    run, _, results = trained
    assert results["mean"]["test"]["sequence_accuracy"] == 1
    assert structgen.predict(run, ["hop", "hop and run"]) == ["HOP", "HOP RUN"]
    assert not caplog.records


def test_an_answer_that_was_trained_on_is_in_no_share(trained):
    run, _, results = trained
    assert (results["contaminated"], results["left_out"]) == ({"test": 3, "gen": 1}, {"gen": 1})
    seen, *others = (run / "predictions/gen-60.txt").read_text().splitlines()
    share = ((others[0] == "HOP HOP") + (others[1] == "RUN RUN")) / 2
    assert (seen, results["mean"]["gen"]["sequence_accuracy"]) == ("RUN HOP", share)
    again = structgen.score(None, run / "predictions/gen.jsonl", run / "predictions/gen-60.txt")
    assert again == {"examples": 3, "left_out": 1, "sequence_accuracy": share}


def test_contamination_is_found_without_the_folder_and_through_an_export(trained, tmp_path):
    run, folder, results = trained
    structgen.export(run, out=tmp_path / "export")
    for model in (run, tmp_path / "export"):
        scored = structgen.evaluate(model, suite=folder)
        assert scored["contaminated"] == results["contaminated"]
        assert "caveats" not in scored
        assert scored["subtasks"]["gen"]["total"] == 2


def test_a_run_without_hashes_or_its_data_says_that_it_was_not_checked(trained, tmp_path):
    run, folder, results = trained
    (shutil.copytree(run, tmp_path / "run") / TRAINED_SENTENCES).unlink()
    scored = structgen.evaluate(tmp_path / "run", suite=folder)
    assert (scored["contaminated"], scored["caveats"]) == ({}, [UNCHECKED])
    shutil.copytree(folder, tmp_path / "moves")
    record = json.loads((tmp_path / "run/run.json").read_text())
    record["sources"]["train"] = "moves/train.tsv"
    (tmp_path / "run/run.json").write_text(json.dumps(record))
    scored = structgen.evaluate(tmp_path / "run", suite=folder)
    assert scored["contaminated"] == results["contaminated"]
    assert "caveats" not in scored


def test_one_remedy_makes_room_for_every_split(tmp_path):
    folder = write(tmp_path / "moves", SPLITS | {"gen": ["hop on\t" + "HOP " * 9]})
    options = {"task": folder, "whole_words": True, "show": 1}
    settings = ("Examples.max_target_length", "Decoding.max_length")
    with pytest.raises(
        InputError, match=rf"train\.tsv:3: .* {' to 10, and '.join(settings)} to 10"
    ):
        structgen.finetune(MODEL, gin=[f"{name} = 2" for name in settings], **options)
    assert structgen.finetune(MODEL, gin=[f"{name} = 10" for name in settings], **options)


def test_default_limits_grow_to_fit_and_a_vocabulary_may_lack_capitals(tmp_path):
    folder = write(tmp_path / "moves", SPLITS | {"gen": ["hop and run and hop\t" + "HOP " * 140]})
    options = {"task": folder, "out": tmp_path / "run", "steps": 100, "batch_size": 4}
    options |= {"learning_rate": 0.01, "gin": ["Training.dropout = 0.0"]}
    assert not structgen.finetune("t5-smoke-nl1", stop_after=1, **options)["finished"]
    assert structgen.finetune("t5-smoke-nl1", **options)["mean"]["test"]["sequence_accuracy"] == 1
    assert Path(tmp_path, "run/predictions/test-100.txt").read_text().startswith("HOP\nRUN\n")
    settings = json.loads((tmp_path / "run/run.json").read_text())["settings"]
    assert settings["Decoding"]["max_length"] == settings["Examples"]["max_target_length"] > 140


def test_words_that_differ_only_in_case_need_a_vocabulary_with_capitals(tmp_path):
    folder = write(tmp_path / "moves", SPLITS | {"gen": ["hop and hop\tHOP hop"] * 2})
    with pytest.raises(InputError, match=r"gen\.tsv:1: .* into 'hop hop'.* --whole-words"):
        structgen.finetune("t5-smoke-nl1", task=folder, show=1)
    assert structgen.finetune("t5-smoke-nl1", task=folder, show=1, whole_words=True)


def test_tasks_that_share_whole_words_all_have_tags_or_none(tmp_path):
    tagged = {
        name: [line.replace("\t", " . go\t") for line in lines] for name, lines in SPLITS.items()
    }
    options = {"with_tasks": [write(tmp_path / "tagged", tagged)], "whole_words": True, "show": 1}
    with pytest.raises(InputError, match="Add a tag column"):
        structgen.finetune(MODEL, task=write(tmp_path / "moves", SPLITS), **options)
    header = "source\ttarget\ttag"
    headed = {name: [header, *(f"{line}\tdo" for line in lines)] for name, lines in SPLITS.items()}
    assert structgen.finetune(MODEL, task=write(tmp_path / "moves", headed), **options)


def test_chosen_columns_are_recorded_and_reach_a_runs_measures(tmp_path):
    numbered = {
        name: [f"{n}\t{line}" for n, line in enumerate(lines)] for name, lines in SPLITS.items()
    }
    measure = {"suite": "few-shot", "shots": 1, "subtasks": ["gen"]}
    options = OPTIONS | {"steps": 1, "columns": "-,source,target", "measure": measure}
    structgen.finetune(
        MODEL, task=write(tmp_path / "moves", numbered), out=tmp_path / "run", **options
    )
    assert (
        json.loads((tmp_path / "run/run.json").read_text())["sources"]["columns"]
        == "source=2,target=3"
    )
    measured = json.loads((tmp_path / "run/measures/few-shot/1/results.json").read_text())
    assert (measured["contaminated"], measured["left_out"]) == ({"gen": 1}, {"gen": 1})
