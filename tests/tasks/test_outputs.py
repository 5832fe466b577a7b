"""Whole outputs: their classes, the auxiliaries that they move, and copies."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from structgen.eval.measures.rival_outputs import SIX_FORMS, six_questions
from structgen.tasks import (
    BUILT_IN,
    OUTPUT_METRICS,
    Example,
    OutputClass,
    recorded_task,
    score,
    score_examples,
    to_json_line,
)
from structgen.tasks.english_clauses import sample_withheld

FOLDER = recorded_task("mine", is_built_in=False)
MODAL = Example(
    "ask",
    "Cats that can swim will eat fish.",
    "Will cats that can swim eat fish?",
    linear="Can cats that swim will eat fish?",
)


@pytest.mark.parametrize(
    ("output", "whole", "fronted", "deleted"),
    [
        ("will cats that can swim eat fish ?", "hierarchical", "main", "main"),
        ("can cats that swim will eat fish ?", "linear", "first", "first"),
        ("can cats that can swim eat fish ?", "other", "first", "main"),
        ("will cats that swim will eat fish ?", "other", "main", "first"),
        ("will cats that can swim will eat fish ?", "other", "main", "none"),
        ("will dogs that can swim eat rice ?", "other", "main", "main"),
        ("will dogs that can swim eat ?", "other", "main", "main"),
        ("do cats that can swim eat fish ?", "other", "other", "main"),
        ("can cats that swim eat fish ?", "other", "first", "other"),
        ("can cats eat fish ?", "other", "first", "other"),
        ("cats that can swim will eat fish .", "copy", "other", "none"),
        ("cats that can swim will eat fish ?", "copy", "other", "none"),
        ("can cats that can swim ?", "cut short", "first", "other"),
        ("will cats that can swim eat fish", "cut short", "main", "main"),
        ("will cats that can swim eat fish .", "other", "main", "main"),
        ("will .", "cut short", "main", "other"),
        ("", "cut short", "other", "other"),
        ("fish fish", "other", "other", "other"),
    ],
)
def test_a_question_in_a_users_folder(output, whole, fronted, deleted):
    verdict = FOLDER.judge(MODAL, output)
    assert verdict.whole == whole
    assert verdict.fronted == fronted
    assert verdict.deleted == deleted


@pytest.mark.parametrize("name", ["question", "question-do", "question-de"])
def test_each_of_the_six_questions_is_recognized(name):
    task = BUILT_IN[name]
    for example in task.draw(30, 0, disambiguating=True):
        verdicts = [task.judge(example, output) for output in six_questions(task, example)]
        assert tuple(f"{verdict.fronted}/{verdict.deleted}" for verdict in verdicts) == SIX_FORMS


@given(st.sampled_from(["question", "passivization"]), st.integers(0, 10**6), st.data())
def test_an_output_with_a_word_missing_or_added_is_neither_rules(name, seed, data):
    sentence, task = sample_withheld(name, random.Random(seed)), BUILT_IN[name]
    example = Example(task.tags[1], sentence.declarative, sentence.transformed)
    words = data.draw(st.sampled_from([example.target, sentence.transformed_linearly])).split()
    at = data.draw(st.integers(0, len(words) - 1))
    assert task.judge(example, " ".join(words[:at])).whole is OutputClass.CUT_SHORT
    outputs = [words[:at] + words[at + 1 :], [*words[:at], "blick", *words[at:]]]
    scores = task.score([example] * 2, list(map(" ".join, outputs)), withheld=())
    assert scores["sequence_accuracy"] == scores["linear_sequence_accuracy"] == 0
    assert sum(scores[metric] for metric in OUTPUT_METRICS) == 1


def test_equal_auxiliaries_give_no_shares_of_auxiliaries():
    same = Example("ask", "a b can c can d", "can a b can c d", linear="can a b c can d")
    scores = score_examples(None, [MODAL, same], [MODAL.target, same.linear])
    assert scores["linear_sequence_accuracy"] == 0.5
    assert "fronted_main" not in scores


AGREEMENT = [
    Example("agree", "le chat des filles petit", "le chat des filles petit", "", "x petites"),
    Example("agree", "les filles du chat petit", "x petites", "", "les filles du chat petit"),
    Example("agree", "les chats de la fille petit", "y petits", "", "y petite"),
]


@pytest.mark.parametrize(
    ("written", "shares"),
    [
        ("source", {"copied", "other"}),
        ("target", {"sequence_accuracy", "hierarchical"}),
        ("linear", {"linear_sequence_accuracy", "linear"}),
    ],
)
def test_examples_that_a_copy_would_pass_are_in_no_share(tmp_path, written, shares):
    (tmp_path / "gen.jsonl").write_text("".join(map(to_json_line, AGREEMENT)))
    (tmp_path / "out").write_text("\n".join(getattr(example, written) for example in AGREEMENT))
    scores = score(None, tmp_path / "gen.jsonl", tmp_path / "out")
    nonzero = {name: value for name, value in scores.items() if value}
    assert nonzero == {"examples": 3, "left_out": 2, **dict.fromkeys(shares, 1)}


def test_a_copy_passes_no_metric_of_one_word():
    source = "my yak near our newt amused her yak ."
    example = Example("passiv", source, "her yak was amused by my yak near our newt .")
    assert BUILT_IN["passivization"].judge(example, source).metrics == {"copied", "other"}


@pytest.mark.parametrize(("split", "accuracy"), [("gen", 0), ("gen_far", 0), ("test", 0.5)])
def test_a_copy_earns_nothing_on_gen_without_a_linear_column(tmp_path, split, accuracy):
    (tmp_path / split).write_text("sheep . plural\tsheep .\ncat . plural\tcats .\n")
    (tmp_path / "out").write_text("sheep .\ncat .\n")
    assert score(None, tmp_path / split, tmp_path / "out")["sequence_accuracy"] == accuracy
