"""The suites as each year's pipeline ships them, and files that are in no such layout."""

import json

import pytest

from structgen.errors import InputError
from structgen.eval import suite_files
from structgen.eval.evaluator import Request
from structgen.eval.glue.suite import Glue
from structgen.eval.pairs.minimal_pairs import MinimalPairs
from structgen.inference.network_models import ready_to_run
from structgen.interop.loading import load_model

PAIR = {"sentence_good": "It swims.", "sentence_bad": "It swim."}
ITEM = {**PAIR, "Context1": "Here.", "Target1": "It swims.", "Target2": "It is hot."}


@pytest.fixture(scope="module")
def model(gpt2):
    return ready_to_run(load_model(gpt2))


@pytest.mark.parametrize(
    ("suite", "path", "name"),
    [
        ("blimp", "filter-data/blimp_filtered/filler_gap.json", "blimp 2023"),
        (
            "blimp-supplement",
            "filter-data/supplement_filtered/hypernym.json",
            "blimp-supplement 2023",
        ),
        ("blimp", "evaluation_data/full_eval/blimp_filtered/causative.jsonl", None),
        ("ewok", "evaluation_data/full_eval/ewok_filtered/social-relations.jsonl", None),
        ("blimp", "evaluation_data/fast_eval/blimp_fast/causative.jsonl", "blimp fast"),
        ("ewok", "evaluation_data/fast_eval/ewok_fast/social-relations.jsonl", "ewok fast"),
    ],
)
def test_pairs_are_found_from_any_folder_above(model, write_lines, tmp_path, suite, path, name):
    file = write_lines(path, [ITEM])
    for data in file.parents[: path.count("/") + 1]:
        pairs = MinimalPairs(model, Request(suite, data))
        assert (pairs.subtasks, pairs.coverage()["extra"]) == ([file.stem], [])
        assert pairs.data_name == name


def test_the_full_set_goes_before_the_fast_one(model, write_lines, tmp_path):
    write_lines("fast_eval/blimp_fast/causative.jsonl", [PAIR])
    write_lines("full_eval/blimp_filtered/causative.jsonl", [PAIR] * 2)
    write_lines("full_eval/blimp_filtered/results.json", [{}])
    pairs = MinimalPairs(model, Request("blimp", tmp_path))
    assert {name: data["items"] for name, data in pairs.data.items()} == {"causative": 2}


def test_the_twelve_files_of_2023_are_a_whole_suite(model, write_lines, tmp_path):
    for name in suite_files.BLIMP_OF_2023.subtasks:
        write_lines(f"{name}.json", [PAIR])
    coverage = MinimalPairs(model, Request("blimp", tmp_path)).coverage()
    assert coverage["partial"] is False
    assert coverage["standard_size"] is False


def test_glue_of_2023(model, write_lines, tmp_path):
    row = {"premise": "It swims.", "hypothesis": "It is hot.", "sentence": "Here.", "label": 1}
    sizes = {"cola.train": 2, "cola.validation": 3, "mnli.train": 4}
    sizes |= {"mnli.validation_matched": 5, "mnli.validation_mismatched": 6}
    for name, size in sizes.items():
        write_lines(f"filter-data/glue_filtered/{name}.json", [row] * size)
    glue = Glue(model, Request("glue", tmp_path, length=16))
    names = ["cola.train", "cola.valid", "mnli.train", "mnli.valid", "mnli-mm.valid"]
    assert [glue.data[name]["items"] for name in names] == list(sizes.values())
    assert glue.data_name == "glue 2023"


def test_ones_own_pairs_have_their_name_and_stay_out_of_the_mean(model, write_lines, tmp_path):
    for name, data_name in (("mine", "mine"), ("BLiMP", "own BLiMP")):
        path = write_lines(f"data_name/{name}.jsonl", [PAIR])
        assert MinimalPairs(model, Request("blimp", path)).data_name == data_name
    write_lines("own/causative.jsonl", [PAIR])
    pairs = MinimalPairs(model, Request("blimp", tmp_path / "own"))
    rest = {"ties": 0, "total": 1, "not_finite": 0, "length_baseline": 0}
    summaries = {n: {"accuracy": n == "mine", "correct": 0, **rest} for n in pairs.subtasks}
    whole = pairs.summarize(summaries)
    assert (pairs.data_name, whole["accuracy"], whole["total"]) == (None, 0, 1)


@pytest.mark.parametrize(
    ("name", "text", "data", "message"),
    [
        ("a.txt", "it swim .\nit swims .\n", ".", "only a.txt. Plain text, such as Zorro's"),
        ("a.txt", "it swim .\nit swims .\n", "a.txt", "a.txt:1: is plain text.*sentence_good"),
        ("a.csv", "good,bad\n", "a.csv", "a table"),
        ("a.json", json.dumps([PAIR]), ".", "a.json:1: starts a JSON list"),
        ("a.json", json.dumps(PAIR, indent=2), ".", "indented"),
        ("blimp_fast.zip", "", ".", "blimp_fast.zip. Unpack it"),
        ("a.jsonl", json.dumps({"sentence_good": "a" * 100_000}), ".", "over 100,000 characters"),
    ],
    ids=range(7),
)
def test_another_format_is_named(model, tmp_path, name, text, data, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        MinimalPairs(model, Request("blimp", tmp_path / data))
