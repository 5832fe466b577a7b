"""Outside predictions, and the metrics that a wrong rule would pass."""

import dataclasses
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from structgen.errors import InputError
from structgen.settings import limits
from structgen.tasks import BUILT_IN, OUTPUT_METRICS, Example, score, score_examples, to_json_line
from structgen.tasks.english_clauses import sample_withheld

QUESTION = BUILT_IN["question"]
_RANDOM = random.Random(0)
SENTENCES = [sample_withheld("question", _RANDOM) for _ in range(12)]
GEN = [Example("quest", s.declarative, s.transformed) for s in SENTENCES]
# Right, linear, right in the first word alone, and copied.
OUTPUTS = [
    (s.transformed, s.transformed_linearly, f"{s.auxiliary} my yak ?", s.declarative)[at % 4]
    for at, s in enumerate(SENTENCES)
]
SCORES = {
    "sequence_accuracy": 0.25,
    "main_auxiliary_accuracy": 0.5,
    "hierarchical": 0.5,
    "linear": 0.25,
    "other": 0.25,
    "linear_sequence_accuracy": 0.25,
    "copied": 0.25,
    "cut_short": 0,
    "other_output": 0.25,
    "fronted_main": 0.5,
    "fronted_first": 0.25,
    "fronted_other": 0.25,
    "deleted_main": 0.25,
    "deleted_first": 0.25,
    "deleted_none": 0.25,
    "deleted_other": 0.25,
}


@pytest.mark.parametrize(
    "form",
    [
        "<pad> {} </s> <pad> <pad>",
        "<s>{}</s><unk><unk>",
        "</s><s>{}</s>",
        "<|endoftext|>{}<|endoftext|><|endoftext|>",
        "<|begin_of_text|>{}<|eot_id|>",
        "{}<\uff5cend\u2581of\u2581sentence\uff5c>",
        "[CLS] {} [SEP] [PAD]",
        "<bos>{}<end_of_turn><EOS>",
        "<extra_id_0> {}<extra_id_1></s>",
    ],
)
@pytest.mark.parametrize("clitic", ["n't", " n't", "n ' t", "n 't", "n\u02bct", "N\u2019T"])
def test_a_tokenizers_habits_change_no_score(form, clitic):
    outputs = [o.capitalize().replace("n't", clitic).replace(" ?", "?") for o in OUTPUTS]
    assert score_examples("question", GEN, list(map(form.format, outputs))) == SCORES


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda e, o: f"{e.prompt} {o}", "repeats its prompt"),
        (lambda e, o: f"{e.source} quest {o}", "repeats its prompt"),
        (lambda e, o: f"{e.source} {o}", "repeats its prompt"),
        (lambda e, o: f"{e.prompt}</s>{o}</s>", "both sides of </s>"),
        (lambda e, o: f"{o}<|endoftext|>!!!", "both sides of"),
        (lambda e, o: "\u2581" + o.replace(" ", " \u2581"), "subword pieces"),
        (lambda e, o: o.replace(" ", " \u0120"), "subword pieces"),
        (lambda e, o: o.replace("ha", "h ##a"), "subword pieces"),
        (lambda e, o: o.replace("ha", "h@@ a"), "subword pieces"),
        (lambda e, o: o.replace("'", " &apos;"), "escaped"),
        (lambda e, o: o.replace("ha", "h a"), "other spaces"),
        (lambda e, o: f"0,{o}", "a label"),
        (lambda e, o: f"quest: {o}", "a label"),
        (lambda e, o: f"{o} <stop>", "a label"),
        (lambda e, o: repr(o.encode()), "a label"),
    ],
)
def test_what_cannot_be_undone_is_refused(write, message):
    with pytest.raises(InputError, match=rf"predictions:\d+: .*{message}"):
        score_examples("question", GEN, list(map(write, GEN, OUTPUTS)))


@pytest.mark.parametrize(
    ("target", "prediction", "is_right"),
    [
        ("ca n't it 's go ?", "Can't it's go?", True),
        ("l'homme a-t-il ri ?", "l' homme a - t - il ri?", True),
        ("hat er , der las , geruht !", "Hat er,der las,geruht!", True),
        ("<s> a b </s>", "<s> a b </s> <pad>", True),
        ("<s> a b </s>", "a b", False),
        ("has it slept ?", "has it slept ? <unk></s>", False),
        ("has it slept ?", "has n't it slept ?", False),
        ("has it slept ?", "has it slept", False),
        ("well , go", "we 'll , go", False),
        ("die V\u00f6gel", "die Vogel", False),
    ],
)
def test_only_spelling_is_forgiven(target, prediction, is_right):
    scores = score_examples(None, [Example("t", "s", target)], [prediction])
    assert scores == {"sequence_accuracy": is_right}


def test_spaces_count_where_they_are_the_task():
    example = Example("split", "it's so-so", "it 's so - so")
    assert score_examples(None, [example], [example.source]) == {"sequence_accuracy": 0}


def test_a_split_clitic_is_not_the_affirmative_auxiliary():
    example = Example("quest", "my yak has slept .", "has my yak slept ?")
    assert not any(score_examples("question", [example], ["has n't my yak slept ?"]).values())


@given(st.lists(st.sampled_from(f"{GEN[0].target} {GEN[0].source} has hasn't".split()), max_size=9))
def test_whole_words_are_scored_as_they_stand(words):
    outputs = [" ".join(words)]
    assert score_examples("question", GEN[:1], outputs) == QUESTION.score(GEN[:1], outputs)


@pytest.fixture
def scored(tmp_path):
    def run(task, examples, outputs, gold="gold", name="outputs"):
        (tmp_path / gold).write_text("".join(map(to_json_line, examples)))
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("\n".join(outputs))
        return score(task, tmp_path / gold, tmp_path / name)

    return run


def test_a_runs_own_outputs_are_scored_as_the_run_scored_them(scored, tmp_path):
    (tmp_path / "run.json").write_text("{}")
    outputs = [output.replace("n't", " n't") for output in OUTPUTS]
    scores = scored("question", GEN, outputs, name="predictions/gen-8.txt")
    assert scores == {"examples": 12, **QUESTION.score(GEN, outputs)} != {"examples": 12, **SCORES}


def test_a_few_doubtful_lines_are_counted(caplog):
    outputs = [f"{GEN[0].target} <stop>", *OUTPUTS[1:]]
    assert score_examples("question", GEN, outputs)["sequence_accuracy"] == 2 / 12
    assert "predictions:1: the first of 1 predictions that may be wrong only" in caplog.text


SAME = Example("quest", "my yak who has read has slept .", "has my yak who has read slept ?")
MODAL = Example("quest", "cats that can swim can eat .", "can cats that can swim eat ?")
IN_PLACE = Example("quest", "neko ga neru .", "neko ga neru ka ?")
SIMPLE = Example("quest", "my yak has read .", "has my yak read ?")
COPY = Example("decl", SIMPLE.source, SIMPLE.source)
VACUOUS = Example("agree", "a b", "a b", linear="a c")
AUXILIARY, SEQUENCE = "main_auxiliary_accuracy", "sequence_accuracy"
CLASSES = {"hierarchical", "linear", "other", *OUTPUT_METRICS}


@pytest.mark.parametrize(
    ("task", "split", "examples", "metrics"),
    [
        ("question", "gold", [SAME, SAME, GEN[0]], {SEQUENCE, *CLASSES}),
        ("question", "gen", [MODAL], {SEQUENCE}),
        ("question", "test", [IN_PLACE, IN_PLACE, SIMPLE, COPY], {SEQUENCE}),
        ("question", "test", [COPY, COPY, SIMPLE], {SEQUENCE, AUXILIARY}),
        ("question", "gen", [COPY, SIMPLE, GEN[0]], set()),
        ("question", "gen_control", [SIMPLE], {SEQUENCE, AUXILIARY}),
        (None, "test", [Example("case", "a b", "A b")], set()),
        (None, "gen", [VACUOUS], set()),
        (None, "test", [dataclasses.replace(COPY, tag="same")] * 3 + [SIMPLE], {SEQUENCE}),
    ],
)
def test_what_a_wrong_rule_would_pass_is_withheld(scored, task, split, examples, metrics):
    scores = scored(task, examples, [example.target for example in examples], gold=split)
    assert scores.keys() - {"left_out"} == {"examples", *metrics}


def test_a_copy_follows_neither_rule():
    example = Example(
        "neg", "owls we see nap", "owls we see never nap", "", "owls we never see nap"
    )
    outputs = [example.source, "owls we see nap nap", "owls we see never", example.linear]
    scores = score_examples(None, [example] * 4, outputs)
    assert scores["other"] == 0.5
    assert scores["hierarchical"] == 0.25
    assert scores["linear"] == 0.25


@pytest.mark.parametrize(
    ("limit", "most", "message"),
    [
        ("ITEMS", 12, "outputs:13: the file has over 12 lines"),
        ("ITEM_LENGTH", 500, "outputs:1: the line has over 500 characters"),
        ("ITEM_FILE", 5000, "outputs:9: the file has over 5,000 characters"),
    ],
)
def test_a_file_past_a_limit_is_refused(scored, monkeypatch, limit, most, message):
    monkeypatch.setattr(limits, limit, getattr(limits, limit)._replace(most=most))
    with pytest.raises(InputError, match=message):
        scored("question", GEN, ["a" * 600] * 13)
