import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from structgen.tasks import BUILT_IN, read_examples
from structgen.tasks.english_clauses import parse, sample_sentence


def both_rules(task, source):
    sentence = parse(task, source)
    return sentence.transformed, sentence.transformed_linearly


@pytest.mark.parametrize(
    ("source", "hierarchical", "linear"),
    [
        (
            "my yak near the newts has read .",
            "has my yak near the newts read ?",
            "has my yak near the newts read ?",
        ),
        (
            "my yak has amused the newts who haven't read .",
            "has my yak amused the newts who haven't read ?",
            "has my yak amused the newts who haven't read ?",
        ),
        (
            "my yak who hasn't read has slept .",
            "has my yak who hasn't read slept ?",
            "hasn't my yak who read has slept ?",
        ),
        (
            "my yaks that have amused her newt haven't slept .",
            "haven't my yaks that have amused her newt slept ?",
            "have my yaks that amused her newt haven't slept ?",
        ),
        (
            "Our  cat that the dogs have chased hasn't seen her owl.",
            "hasn't our cat that the dogs have chased seen her owl ?",
            "have our cat that the dogs chased hasn't seen her owl ?",
        ),
    ],
)
def test_question_rules(source, hierarchical, linear):
    assert both_rules("question", source) == (hierarchical, linear)


@pytest.mark.parametrize(
    ("source", "hierarchical", "linear"),
    [
        (
            "my yaks amused the walrus by her newts .",
            "the walrus by her newts was amused by my yaks .",
            "the walrus by her newts was amused by my yaks .",
        ),
        (
            "my yak by some walruses amused the newt near her quails .",
            "the newt near her quails was amused by my yak by some walruses .",
            "some walruses were amused by my yak .",
        ),
    ],
)
def test_passivization_rules(source, hierarchical, linear):
    assert both_rules("passivization", source) == (hierarchical, linear)


@pytest.mark.parametrize(
    ("task", "source"),
    [
        ("question", ""),
        ("question", "my yak amused the newt ."),
        ("question", "my yak who has read ."),
        ("question", "my big yak has read ."),
        ("question", "has my yak read ?"),
        ("passivization", "my yak has amused the newt ."),
        ("passivization", "my yak near the newt ."),
        ("passivization", "my yak slept ."),
    ],
)
def test_nothing_outside_the_grammar_is_parsed(task, source):
    assert parse(task, source) is None


@given(st.sampled_from(["question", "passivization"]), st.integers())
def test_parsing_inverts_sampling_and_withheld_means_the_rules_differ(task, seed):
    rng = random.Random(seed)
    for sentence in (sample_sentence(task, rng) for _ in range(20)):
        assert parse(task, sentence.declarative) == sentence
        assert sentence.withheld == (sentence.transformed_linearly != sentence.transformed)


@pytest.mark.parametrize("extension", ["", ".json"])
@pytest.mark.parametrize(("split", "size"), [("dev", 1_000), ("test", 10_000), ("gen", 10_000)])
@pytest.mark.parametrize(
    ("task", "stem"), [("question", "question_have"), ("passivization", "passiv_en_nps")]
)
def test_rules_reproduce_every_published_target(real_data, task, stem, split, size, extension):
    path = real_data / "transformations" / f"{stem}.{split}{extension}"
    examples = read_examples(path, BUILT_IN[task])
    assert len(examples) == size
    for example in examples:
        sentence = parse(task, example.source)
        rebuilt = sentence.declarative if example.tag == "decl" else sentence.transformed
        assert rebuilt == example.target, example.place
