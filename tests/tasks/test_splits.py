import collections
import functools
import logging
import statistics

import pytest

from structgen import files
from structgen.tasks import load_splits
from structgen.tasks.english_clauses import parse

AUXILIARIES = {"has", "hasn't", "have", "haven't"}
TASKS = ["question", "passivization"]
COLUMNS = (
    "copy",
    *("subject bare", "subject PP", "subject RC"),
    *("object none", "object bare", "object PP", "object RC"),
)
# Measured on the files of Mueller et al. (2022): percentages by COLUMNS, then the mean length.
PUBLISHED = {
    ("question", "test"): ((62.2, 26.9, 48.4, 24.7, 38.7, 19.8, 20.8, 20.7), 10.27),
    ("question", "gen"): ((0, 0, 0, 100, 59.9, 19.8, 20.3, 0), 10.76),
    ("passivization", "test"): ((66.9, 64.9, 35.1, 0, 0, 49, 51, 0), 8.58),
    ("passivization", "gen"): ((0, 0, 100, 0, 0, 49.5, 50.5, 0), 10.52),
}

generated = functools.cache(load_splits)


def with_sentences(task, examples):
    return [(example, parse(task, example.source)) for example in examples]


@functools.cache
def parsed(task, split):
    return with_sentences(task, generated(task)[split])


@pytest.fixture(scope="module", autouse=True)
def release_the_splits():
    yield
    generated.cache_clear()
    parsed.cache_clear()


def kind(phrase):
    if len(phrase) <= 2:
        return "bare" if phrase else "none"
    return "RC" if phrase[2] in ("who", "that") else "PP"


def profile(rows):
    counts = collections.Counter(f"subject {kind(sentence.subject)}" for _, sentence in rows)
    counts.update(f"object {kind(sentence.object)}" for _, sentence in rows)
    counts["copy"] = sum(example.tag == "decl" for example, _ in rows)
    shares = tuple(100 * counts[column] / len(rows) for column in COLUMNS)
    return shares, statistics.fmean(len(example.source.split()) for example, _ in rows)


def assert_published_profile(task, split, rows):
    shares, length = profile(rows)
    published_shares, published_length = PUBLISHED[task, "gen" if split == "gen" else "test"]
    assert shares == pytest.approx(published_shares, abs=2)
    assert length == pytest.approx(published_length, abs=0.2)


def vocabulary(examples):
    return {word for example in examples for word in f"{example.prompt} {example.target}".split()}


@pytest.mark.parametrize("task", TASKS)
def test_sizes_and_no_repeated_sentence(task):
    splits = generated(task)
    sizes = {split: len(examples) for split, examples in splits.items()}
    assert sizes == {"train": 100_000, "dev": 1_000, "test": 10_000, "gen": 10_000}
    assert len({example.source for split in splits.values() for example in split}) == 121_000
    assert splits["dev"][16].place == "generated dev:17"


@pytest.mark.parametrize("split", ["train", "dev", "test", "gen"])
@pytest.mark.parametrize("task", TASKS)
def test_shares_and_lengths_are_the_published_ones(task, split):
    assert_published_profile(task, split, parsed(task, split))


@pytest.mark.parametrize("task", TASKS)
def test_the_start_of_a_split_is_a_fair_sample(task):
    assert_published_profile(task, "train", parsed(task, "train")[:20_000])


@pytest.mark.parametrize("split", ["train", "dev", "test"])
@pytest.mark.parametrize("task", TASKS)
def test_no_example_outside_gen_tells_the_rules_apart(task, split):
    for example, sentence in parsed(task, split):
        if example.tag == "decl":
            assert example.target == example.source
        else:
            assert example.target == sentence.transformed == sentence.transformed_linearly


@pytest.mark.parametrize("task", TASKS)
def test_every_gen_example_tells_the_rules_apart(task):
    for example, sentence in parsed(task, "gen"):
        assert example.target == sentence.transformed != sentence.transformed_linearly


def test_question_gen_auxiliaries_differ_only_in_polarity():
    orders = collections.Counter(
        tuple(word for word in example.source.split() if word in AUXILIARIES)
        for example in generated("question")["gen"]
    )
    pairs = [("has", "hasn't"), ("hasn't", "has"), ("have", "haven't"), ("haven't", "have")]
    assert orders == pytest.approx(dict.fromkeys(pairs, 2_500), abs=200)


def test_question_gen_has_the_published_mix_of_relative_clauses():
    subjects = [sentence.subject for _, sentence in parsed("question", "gen")]
    kinds = collections.Counter(
        "intransitive" if len(words) == 5 else "subject" if words[3] in AUXILIARIES else "object"
        for words in subjects
    )
    published = {"intransitive": 3_250, "subject": 3_420, "object": 3_330}
    assert kinds == pytest.approx(published, abs=200)


@pytest.mark.parametrize(
    ("task", "digest"), [("question", "121b39b4acaadc18"), ("passivization", "8453e8eb9c54e049")]
)
def test_a_seed_gives_the_same_data_in_every_release_and_python(task, digest):
    rows = [(row.prompt, row.target) for split in generated(task).values() for row in split]
    assert files.digest(rows)[:16] == digest


@pytest.mark.parametrize("task", TASKS)
def test_published_folder_gets_a_disjoint_train_split_like_its_own(real_data, task, caplog):
    with caplog.at_level(logging.INFO, logger="structgen"):
        splits = load_splits(task, real_data / "transformations")
    unread, record = caplog.records
    assert ("passiv_en_nps.gen" if task == "question" else "question_have.gen") in unread.message
    assert "generated 100,000 training examples" in record.message
    assert len({example.source for split in splits.values() for example in split}) == 121_000
    assert_published_profile(task, "train", with_sentences(task, splits["train"]))
    assert vocabulary(splits["train"]) == vocabulary(splits["test"])
    for split in ("test", "gen"):
        shares, length = profile(with_sentences(task, splits[split]))
        assert shares == pytest.approx(PUBLISHED[task, split][0], abs=0.11)
        assert length == pytest.approx(PUBLISHED[task, split][1], abs=0.006)
