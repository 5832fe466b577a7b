import dataclasses
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from structgen.errors import InputError
from structgen.tasks import (
    BUILT_IN,
    Example,
    Scorer,
    Task,
    normalize,
    read_examples,
    recorded_task,
    score,
    score_examples,
    to_json_line,
)
from structgen.tasks.english_clauses import parse

QUESTION = Example(
    "quest", "my yak who hasn't read has slept .", "has my yak who hasn't read slept ?"
)
LINEAR_QUESTION = "hasn't my yak who read has slept ?"
PASSIVE = Example(
    "passiv",
    "my yak near our newts amused her quail by the zebra .",
    "her quail by the zebra was amused by my yak near our newts .",
)


def test_normal_form():
    assert normalize(" Hasn\u2019t\tthe  YAK, read? No. ") == "hasn't the yak , read ? no ."
    assert normalize("Lo\u0308wen") == normalize("L\u00d6WEN") == "l\u00f6wen"


@given(st.text())
def test_normalizing_twice_changes_nothing(text):
    assert normalize(normalize(text)) == normalize(text)


def test_question_scores():
    predictions = ["Has my yak who hasn't read slept?", "has my newt", LINEAR_QUESTION, "", "have"]
    assert score_examples("question", [QUESTION] * 5, predictions) == {
        "sequence_accuracy": 0.2,
        "main_auxiliary_accuracy": 0.4,
        "hierarchical": 0.4,
        "linear": 0.2,
        "other": 0.4,
        "linear_sequence_accuracy": 0.2,
        "copied": 0,
        "cut_short": 0.2,
        "other_output": 0.4,
        "fronted_main": 0.4,
        "fronted_first": 0.2,
        "fronted_other": 0.4,
        "deleted_main": 0.2,
        "deleted_first": 0.2,
        "deleted_none": 0,
        "deleted_other": 0.6,
    }


def test_passivization_scores():
    predictions = [PASSIVE.target, "the quail was", "our newts were", "her", "the zebra was"]
    assert score_examples("passivization", [PASSIVE] * 5, predictions) == {
        "sequence_accuracy": 0.2,
        "object_accuracy": 0.4,
        "hierarchical": 0.4,
        "linear": 0.2,
        "other": 0.4,
        "linear_sequence_accuracy": 0,
        "copied": 0,
        "cut_short": 0.4,
        "other_output": 0.4,
    }


@pytest.mark.parametrize(
    ("subject", "second", "object_", "prediction", "expected"),
    [
        ("my yak", "our newt", "her newt", "her newt was amused by my zebra .", "hierarchical"),
        ("my yak", "our newt", "her newt", "our newt was amused by my zebra .", "linear"),
        ("my yak", "our newt", "her newt", "the newt was amused by my yak .", "other"),
        ("my yak", "her newt", "her newt", "her newt was amused by my zebra .", "other"),
        ("my yak", "her newt", "her newt", "her newt was amused by my yak .", "linear"),
        (
            *("my yak", "her newt", "her newt"),
            *("her newt was amused by my yak near her newt .", "hierarchical"),
        ),
        ("my yak", "our newt", "her yak", "my yak near our newt amused her yak .", "other"),
        ("my yak", "our newt", "my yak", "my yak near our newt amused my yak .", "other"),
    ],
)
def test_a_repeated_noun_is_credited_only_when_its_origin_shows(
    subject, second, object_, prediction, expected
):
    source = f"{subject} near {second} amused {object_} ."
    example = Example("passiv", source, parse("passivization", source).transformed)
    assert BUILT_IN["passivization"].classify(example, prediction) == expected


def test_equal_auxiliaries_are_told_apart_only_by_the_whole_output():
    example = Example("quest", "my yak who has read has slept .", "has my yak who has read slept ?")
    predictions = [example.target, "has my yak who read has slept ?", "has my yak slept ?"]
    classes = [BUILT_IN["question"].classify(example, prediction) for prediction in predictions]
    assert classes == ["hierarchical", "linear", "other"]


def test_new_nouns_and_verbs_are_classified():
    example = Example(
        "passiv", "My cat near the dog saw her mice.", "Her mice were seen by my cat near the dog."
    )
    predictions = [example.target, "her mice was", "the dog was"]
    classes = [
        BUILT_IN["passivization"].classify(example, prediction) for prediction in predictions
    ]
    assert classes == ["hierarchical", "hierarchical", "linear"]


@pytest.mark.parametrize(
    "example",
    [
        Example("decl", QUESTION.source, QUESTION.source),
        Example("quest", "my yak has read .", "has my yak read ?"),
        Example("quest", "cats that can swim will eat .", "will cats that can swim eat ?"),
        Example("quest", QUESTION.source, "my yak who hasn't read slept has ?"),
    ],
)
def test_other_examples_are_scored_but_not_classified(example):
    assert BUILT_IN["question"].classify(example, example.target) is None
    scores = score_examples("question", [example, QUESTION], [example.target, ""])
    assert scores == {"sequence_accuracy": 0.5, "main_auxiliary_accuracy": 0.5}


@given(
    st.sampled_from([("question", QUESTION), ("passivization", PASSIVE)]),
    st.text()
    | st.lists(st.sampled_from(f"{QUESTION.target} {PASSIVE.target}".split())).map(" ".join),
)
def test_any_output_is_scored(case, prediction):
    task, example = case
    scores = score_examples(task, [example], [prediction])
    assert scores["hierarchical"] + scores["linear"] + scores["other"] == 1
    assert (
        scores["sequence_accuracy"]
        <= scores["hierarchical"]
        <= scores[BUILT_IN[task].targeted_metric]
    )


@pytest.mark.parametrize(("examples", "predictions"), [([], []), ([QUESTION], ["a", "b"])])
def test_counts_must_match(examples, predictions):
    with pytest.raises(InputError, match="one prediction for each"):
        score_examples("question", examples, predictions)


@pytest.mark.parametrize(
    ("examples", "predictions", "message"),
    [
        ([QUESTION] * 2, ["a", None], "predictions:2: None is no str"),
        ([QUESTION], [float("nan")], "predictions:1: nan is no str"),
        ([QUESTION], None, "predictions: is a NoneType"),
        ([QUESTION] * 2, "ab", "predictions: is a str"),
        ([QUESTION] * 2, {"a", "b"}, "predictions: is a set"),
        ({"gen": [QUESTION]}, ["a"], "examples: is a dict"),
        ([("a", "b")], ["a"], "examples:1: .* is no Example"),
    ],
)
def test_only_lists_of_examples_and_of_strings_are_scored(examples, predictions, message):
    with pytest.raises(InputError, match=message):
        score_examples("question", examples, predictions)


@pytest.mark.parametrize(
    ("task", "name", "lucky"),
    [
        ("question", "question_have.gen", 0),
        ("passivization", "passiv_en_nps.gen", 0.0379),
    ],
)
def test_each_rule_is_recognized_on_the_published_gen(real_data, task, name, lucky):
    gen = read_examples(real_data / "transformations" / name, BUILT_IN[task])
    linear = score_examples(task, gen, [parse(task, e.source).transformed_linearly for e in gen])
    assert linear["linear"] == 1
    assert linear[BUILT_IN[task].targeted_metric] == lucky
    assert score_examples(task, gen, [example.target for example in gen])["hierarchical"] == 1
    assert score_examples(task, gen, [example.source for example in gen])["other"] == 1


@pytest.fixture
def run_score(tmp_path, cli):
    """Scores the text of a predictions file against three examples."""

    def run(text, *options, example=QUESTION):
        gold, predictions = tmp_path / "gold", tmp_path / "predictions"
        gold.write_text(f"{example.source} quest\t{example.target}\n" * 3)
        predictions.write_bytes(text.encode())
        files = ("--gold", gold, "--predictions", predictions)
        return cli("score", "--task", "question", *files, *options)

    return run


@pytest.mark.parametrize(
    "layout", ["{0}\n\n{1}", "\n{0}\n{1}\n\n \n", "{0}\n{1}\n\n", "\ufeff{0}\t\r\n\r\n{1}\r\n"]
)
def test_a_blank_line_is_an_empty_prediction(run_score, layout):
    outcome = run_score(layout.format(QUESTION.target, LINEAR_QUESTION), "--json")
    names = ("sequence_accuracy", "main_auxiliary_accuracy", "hierarchical", "linear", "other")
    assert outcome.json.items() >= {"examples": 3, **dict.fromkeys(names, 1 / 3)}.items()
    assert not outcome.err


@pytest.mark.parametrize(("text", "count"), [("", 0), ("a\nb\n", 2), ("a\n\nb\nc\n", 4)])
def test_a_wrong_count_is_refused(run_score, text, count):
    outcome = run_score(text)
    assert outcome.code == 2
    assert outcome.out == ""
    assert f"has {count} predictions" in outcome.err
    assert "has 3 examples" in outcome.err


@pytest.mark.parametrize(
    "line",
    [
        json.dumps({"prediction": QUESTION.target}),
        json.dumps(QUESTION.target),
        f"{QUESTION.source}\t{QUESTION.target}",
    ],
)
def test_another_format_is_refused_but_one_odd_line_is_scored(run_score, line):
    refused = run_score(f"{line}\n" * 3)
    assert refused.code == 2
    assert "predictions:1: holds JSON" in refused.err
    assert run_score(f"{line}\n" + f"{QUESTION.target}\n" * 2, "--json").json["other"] == 1 / 3


@pytest.mark.parametrize("line", ["some cats sleep .", f"answer {QUESTION.target}", ""])
def test_unrelated_predictions_are_scored_with_a_warning(run_score, line):
    outcome = run_score(f"{line}\n" * 3, "--json")
    assert outcome.json["other"] == 1
    assert "do not resemble their targets" in outcome.err


def test_table_and_the_reason_for_missing_classes(run_score):
    example = Example("quest", "cats that can swim will eat .", "will cats that can swim eat ?")
    outcome = run_score(f"{example.target}\nwill cats\nwill cats\n", example=example)
    assert "sequence_accuracy 0.333" in " ".join(outcome.out.split())
    assert "gold:1: the first of 3 examples that are not of the withheld kind" in outcome.err


FOLDER = recorded_task("negation", is_built_in=False)
NEGATION = Example(
    "neg", "owls we see nap .", "owls we see never nap .", "", "owls we never see nap ."
)


@pytest.mark.parametrize(
    ("target", "linear", "prediction", "expected"),
    [
        ("a b c d", "a b x d", "A  b c", "hierarchical"),
        ("a b c d", "a b x d", "a b x y z", "linear"),
        ("a b c d", "a b x d", "a b", "other"),
        ("a b c d", "a b x d", "z b c d", "other"),
        ("a b c d", "a b x d", "", "other"),
        ("a b", "a b c", "a b", "hierarchical"),
        ("a b", "a b c", "a b c d", "linear"),
        ("a b", "a b c", "a b d", "other"),
        ("a b", "a b c", "a", "other"),
        ("a b c", "a b", "a b", "linear"),
        ("a b c", "a b", "a b c", "hierarchical"),
        ("a b .", "A b.", "a b . c", None),
        ("a b", None, "a b", None),
    ],
)
def test_the_first_word_at_which_the_rules_differ_decides(target, linear, prediction, expected):
    assert FOLDER.classify(Example("t", "s", target, linear=linear), prediction) == expected


@given(*[st.text("ab", min_size=size, max_size=4) for size in (1, 1, 0)])
def test_a_class_is_a_shared_opening(target, linear, output):
    opening = 1 + max(n for n in range(5) if target[:n] == linear[:n])
    rules = {f"{target}$"[:opening]: "hierarchical", f"{linear}$"[:opening]: "linear"}
    expected = None if target == linear else rules.get(f"{output}$"[:opening], "other")
    example = Example("t", "s", " ".join(target), linear=" ".join(linear))
    assert FOLDER.classify(example, " ".join(output)) == expected


@pytest.fixture
def scored(tmp_path, caplog):
    """The scores of files that hold these examples and outputs, and the warnings."""

    def run(task, examples, outputs):
        (tmp_path / "gold").write_text("".join(map(to_json_line, examples)))
        (tmp_path / "outputs").write_text("\n".join(outputs))
        return score(task, tmp_path / "gold", tmp_path / "outputs"), caplog.text

    return run


def test_the_command_needs_no_task(tmp_path, cli):
    (tmp_path / "gold").write_text(to_json_line(NEGATION) * 4)
    (tmp_path / "out").write_text(f"{NEGATION.target}\nowls we see\n{NEGATION.linear}\nowls nap")
    outcome = cli("score", "--gold", tmp_path / "gold", "--predictions", tmp_path / "out", "--json")
    shares = {"sequence_accuracy": 0.25, "hierarchical": 0.5, "linear": 0.25, "other": 0.25}
    shares |= {"linear_sequence_accuracy": 0.25, "copied": 0, "cut_short": 0.25}
    shares |= {"other_output": 0.25}
    assert outcome.json == {"examples": 4, **shares}
    assert outcome.err == ""


def test_without_a_linear_column_a_folder_has_one_metric(tmp_path):
    for task in (None, tmp_path):
        assert score_examples(task, [QUESTION], [QUESTION.target]) == {"sequence_accuracy": 1}


@pytest.mark.parametrize(
    "undecided", [Example("neg", "a", "a b", linear="a b"), Example("copy", "a b", "a b")]
)
def test_shares_are_never_of_a_part_of_the_examples(scored, undecided):
    scores, warnings = scored(None, [NEGATION, undecided], [NEGATION.linear, "a b"])
    assert scores == {"examples": 2, "sequence_accuracy": 0.5}
    assert "gold:2: the first of 1 examples on which the two rules agree" in warnings


def test_a_gap_in_the_linear_column_is_refused(scored):
    with pytest.raises(InputError, match="gold:2: the linear column is missing"):
        scored(None, [NEGATION, Example("neg", "a", "a b")], ["a", "b"])


def test_a_built_in_uses_the_column_where_its_grammar_does_not_give_that_output(scored):
    modal = Example("quest", "cats that can swim will eat .", "will cats ?", linear="can cats ?")
    other_rule = dataclasses.replace(QUESTION, linear="slept my yak ?")
    scores, warnings = scored("question", [modal, other_rule, QUESTION], ["can", "slept", "has"])
    assert scores["linear"] == 2 / 3
    assert scores["hierarchical"] == 1 / 3
    assert warnings == ""


def test_outputs_may_look_like_json_if_the_targets_do(scored):
    scores, _ = scored(None, [Example("close", "[ [", "[ [ ] ]")], ["[ [ ] ]"])
    assert scores["sequence_accuracy"] == 1


@pytest.mark.parametrize(("task", "tag"), [("question", "quest"), ("passivization", "passiv")])
def test_a_metric_that_every_copy_would_pass_is_left_out(scored, task, tag):
    example = Example(tag, "neko ga nete iru .", "neko ga nete iru ka ?")
    scores, warnings = scored(task, [example], [example.source])
    assert scores == {"examples": 1, "sequence_accuracy": 0}
    assert f"1 examples on which {BUILT_IN[task].targeted_metric} cannot fail" in warnings


def test_examples_on_which_the_linear_rule_passes_the_metric_are_counted(scored):
    same = Example("quest", "my yak who has read has slept .", "has my yak who has read slept ?")
    outputs = [LINEAR_QUESTION, "has my yak who read has slept ?"]
    scores, warnings = scored("question", [QUESTION, same], outputs)
    assert scores["main_auxiliary_accuracy"] == 0.5
    assert scores["linear"] == 1
    assert "gold:2: the first of 1 examples on which main_auxiliary_accuracy cannot" in warnings


def test_constructions():
    sources = {
        "my yak who hasn't read has slept .": "intransitive RC, affirmative main auxiliary",
        "my yak who has seen her owl hasn't slept .": "subject-gap RC, negative main auxiliary",
        "my yaks that her owl has seen have slept .": "object-gap RC, affirmative main auxiliary",
        "my yak has slept .": None,
    }
    for source, expected in sources.items():
        example = Example("quest", source, parse("question", source).transformed)
        assert BUILT_IN["question"].construction(example) == expected
        assert FOLDER.construction(example) is None
    assert BUILT_IN["passivization"].construction(PASSIVE) == "object with PP"


def test_a_category_counts_only_the_examples_that_are_scored():
    def example(source, category, **fields):
        return Example("", source, "P ( x )", constructions=frozenset([category]), **fields)

    examples = [example("a", "deep"), example("b", "deep"), example("c", "flat")]
    examples.append(example("d", "flat", is_seen=True))
    scorer = Scorer(Task("own", "own"), examples)
    verdicts = scorer.verdicts(["P ( x )", "Q ( x )", "Q ( x )", "P ( x )"])
    assert scorer.categories == {"deep": 2, "flat": 1}
    assert scorer.by_category(verdicts) == {"deep": 0.5, "flat": 0}
