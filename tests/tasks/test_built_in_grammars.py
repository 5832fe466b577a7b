"""The built-in tasks that are grammar files, against worked examples and the published files."""

import collections
import dataclasses

import pytest

from structgen import files
from structgen.tasks import Example, open_task, score_examples, to_json_line
from structgen.tasks.generation import SIZES

WORKED = {
    "question-do": Example(
        "quest",
        "my raven that doesn't sleep does change .",
        "does my raven that doesn't sleep change ?",
        linear="doesn't my raven that sleep does change ?",
    ),
    "tense": Example(
        "present",
        "the yaks that some unicorn amused admired her newt who swam .",
        "the yaks that some unicorn amuses admire her newt who swims .",
        linear="the yaks that some unicorn amuses admires her newt who swims .",
    ),
    "question-de": Example(
        "quest",
        "ihr Pfau , den ihr Rabe erfreut hat , kann arbeiten .",
        "kann ihr Pfau , den ihr Rabe erfreut hat , arbeiten ?",
        linear="hat ihr Pfau , den ihr Rabe erfreut , kann arbeiten ?",
    ),
    "passivization-de": Example(
        "passiv",
        "die Esel hinter meinen Hunden nervten einen Löwen bei dem Kater .",
        "ein Löwe bei dem Kater wurde von den Eseln hinter meinen Hunden genervt .",
        linear="meine Hunde wurden von den Eseln genervt .",
    ),
}


def bare(name):
    """As a published file gives it."""
    return Example(WORKED[name].tag, WORKED[name].source, WORKED[name].target)


@pytest.mark.parametrize("name", WORKED)
def test_a_worked_example(name):
    task, example = open_task(name), WORKED[name]
    (sentence,) = task.grammar.parse(example.source)
    assert sentence.text(sentence.shape.hierarchical) == example.target
    assert task.linear_output(bare(name)) == example.linear
    outputs = [example.target, example.linear, example.source, ""]
    assert score_examples(name, [bare(name)] * 4, outputs).items() >= {
        "sequence_accuracy": 0.25, task.targeted_metric: 0.25, "hierarchical": 0.25,
        "linear": 0.25, "other": 0.5, "linear_sequence_accuracy": 0.25, "copied": 0.25,
        "cut_short": 0.25,
    }.items()  # fmt: skip
    fronted = {"question-do": (3, 5), "question-de": (7, 9)}
    assert task.auxiliaries(bare(name)) == fronted.get(name)


@pytest.mark.parametrize(
    ("output", "is_right"),
    [
        ("my zebra who her yak swam admire the newts that amuse .", True),
        ("the yaks that some unicorn amuses admires her newt who swims .", False),
        ("the yaks that some unicorn amuses admire her newt .", False),
        ("the yaks near some unicorn amuses admire her newt who swims .", False),
    ],
)
def test_the_main_verb_counts_only_among_the_right_parts_of_speech(output, is_right):
    assert open_task("tense").score([bare("tense")], [output])["main_verb_accuracy"] == is_right


def test_the_main_verb_is_not_judged_outside_the_grammar(caplog):
    stray = Example("present", "the cats near a dog slept .", "the cats near a dog sleep .")
    examples = [bare("tense"), bare("tense"), stray]
    assert open_task("tense").score(examples, [e.target for e in examples]) == {
        "sequence_accuracy": 1
    }
    assert "1 sentences outside the grammar" in caplog.text


@pytest.mark.parametrize(
    ("name", "edition", "digest"),
    [
        ("question-do", 1, "528439fd998c"),
        ("tense", 1, "a6b49a5bd382"),
        ("question-de", 1, "01ca3c19bbaf"),
        ("passivization-de", 1, "2d0a88704585"),
        ("question-do", 2, "4e412c3b792e"),
        ("tense", 2, "b7c80ad3c64f"),
        ("question-de", 2, "baa644a9164b"),
        ("passivization-de", 2, "7656c72cb120"),
    ],
)
def test_generated_splits(monkeypatch, name, edition, digest):
    for split in SIZES:
        monkeypatch.setitem(SIZES, split, 200)
    task = dataclasses.replace(open_task(name), edition=edition)
    task.check()
    splits = task.splits()
    for split, examples in splits.items():
        published = [Example(e.tag, e.source, e.target) for e in examples[:50]]
        assert set(map(task.rules_differ, published)) == {split == "gen"}
    in_train = set().union(*map(task.constructions, splits["train"]))
    assert in_train == set(task.construction_names)
    # Stored runs resume only while a seed gives the same examples.
    lines = [to_json_line(example) for examples in splits.values() for example in examples]
    assert files.digest(lines)[:12] == digest


@pytest.mark.parametrize(
    ("name", "folder", "errata"),
    [
        ("question-do", "more_transformations", 0),
        ("question-de", "more_transformations", 0),
        ("passivization-de", "more_transformations", 816),
        ("tense", "rnn-hierarchical-biases", 0),
    ],
)
def test_the_published_files(real_data, name, folder, errata):
    if not (real_data / folder).is_dir():
        pytest.skip(f"needs {folder} in STRUCTGEN_TEST_DATA")
    task = open_task(name, real_data / folder)
    splits = task.scored_splits()
    assert [len(splits[split]) for split in ("dev", "test", "gen")] == [1000, 10_000, 10_000]
    for split in ("test", "gen"):
        slips = 0
        for example in splits[split]:
            sentence = task.grammar.parse(example.source)[0]
            shape, is_copy = sentence.shape, example.tag == task.tags[0]
            ours = sentence.words(shape.source if is_copy else shape.hierarchical)
            if ours != (theirs := example.target.split()):
                # The published passives keep the accusative of these two nouns in the subject.
                assert ours[1] in ("Löwe", "Rabe")
                assert [ours[0], ours[1] + "n", *ours[2:]] == theirs
                slips += 1
            assert shape.suits_gen if split == "gen" else is_copy or not shape.is_withheld
        assert split != "gen" or slips == errata


def shares(task, examples):
    """By parsing, so that an ambiguous sentence counts as it would in a published file."""
    counts = collections.Counter()
    for example in examples:
        constructions = task.constructions(Example(example.tag, example.source, example.target))
        counts.update([example.tag, *constructions])
    return {name: count / len(examples) for name, count in counts.items()}


@pytest.mark.parametrize(
    ("name", "is_gen", "published"),
    [
        ("question-do", True, {"centre-embedded": 0.333, "no-object": 0.592}),
        ("question-do", False, {"bare-subject": 0.536, "no-object": 0.112, "object-rc": 0.353}),
        ("question-de", True, {"centre-embedded": 0.173, "no-object": 0.590}),
        ("tense", True, {"subject-pp": 0.605, "no-object": 0.254}),
    ],
)
def test_the_published_shares_of_constructions(name, is_gen, published):
    task = open_task(name)
    drawn = shares(task, task.draw(3000, 0, disambiguating=is_gen))
    # Three standard errors.
    assert {name: drawn[name] for name in published} == pytest.approx(published, abs=0.027)


def test_every_share_of_question_do_is_that_of_the_published_files(real_data):
    task = open_task("question-do")
    generated = task.splits()
    published = open_task("question-do", real_data / "more_transformations").scored_splits()
    for split in ("test", "gen"):
        expected = pytest.approx(shares(task, published[split]), abs=0.02)
        assert shares(task, generated[split]) == expected
