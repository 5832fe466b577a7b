import gzip
import itertools

import pytest

from structgen.errors import InputError
from structgen.mixtures import open_registered

PAPER = {
    "childes": "1m 5m",
    "wikipedia": "1m 10m 100m 1b 100m_childes",
    "simple_wikipedia": "1m 10m 100m",
    "c4": "1m 10m 100m 1b 100m_childes",
}


@pytest.fixture
def data(tmp_path, monkeypatch, speech):
    monkeypatch.setenv("STRUCTGEN_DATA", str(tmp_path))
    (tmp_path / "childes.txt.gz").write_bytes(gzip.compress("\n".join(speech(2000)).encode()))
    return tmp_path


def test_the_listing_has_every_condition_and_reads_nothing(cli, data):
    (data / "c4.txt.gz").write_text("not even gzip")
    listing = cli("tasks", "--json").json
    available = {task["name"]: task["available"] for task in listing["tasks"]}
    built_in = "question passivization question-do tense question-de passivization-de"
    assert available == dict.fromkeys(built_in.split(), True) | {
        f"{genre}_{size}_v{pieces}": "wikipedia" not in genre
        for genre, sizes in PAPER.items()
        for size, pieces in itertools.product(sizes.split(), (8192, 32768))
    }
    assert "wikipedia: missing. Get pages-articles" in cli("tasks").out


def test_an_absent_or_ambiguous_corpus_is_explained(data):
    with pytest.raises(
        InputError, match=r"simplewiki, then run `structgen corpus .*wikipedia\.txt`"
    ):
        open_registered("simple_wikipedia_1m_v8192")
    (data / "CHILDES").mkdir()
    with pytest.raises(InputError, match="both name one corpus"):
        open_registered("childes_5m_v8192")
    with pytest.raises(InputError, match="Did you mean 'childes_5m_v8192'"):
        open_registered("childes_5m")


def test_5m_of_childes_is_all_of_it_with_its_count(data, speech):
    mixture, lines = open_registered("childes_5m_v32768"), speech(2000)
    (part,) = mixture.parts
    assert list(part.content.lines()) == lines
    assert f"{len(' '.join(lines).split()):,} words" in part.name
    assert mixture.vocabulary == 32768


def test_sizes_are_samples_and_pairs_are_concatenated(data):
    (data / "wikipedia").mkdir()
    (data / "wikipedia" / "0.txt").write_text("".join(f"{n}{' a' * 99}\n" for n in range(15000)))
    (part,) = open_registered("wikipedia_1m_v8192").parts
    assert len(list(part.content.lines())) == 10000
    parts = open_registered("wikipedia_100m_childes_v8192").parts
    assert [(p.name.split()[0], p.rate) for p in parts] == [
        ("wikipedia_100m", None),
        ("childes_5m", None),
    ]


def test_a_curriculum_has_one_vocabulary(cli, data):
    command = ["pretrain", "t5-smoke", "--task", "childes_5m_v8192", "--show", 1, "--then-task"]
    refused = cli(*command, "childes_5m_v32768")
    assert refused.code == 2
    assert "One run has one vocabulary" in refused.err
    decided = cli(*command, "childes_5m_v32768", "--vocab-size", 120)
    assert decided.code == 0
    assert "replaces the task's own" in decided.err
    agreed = cli(*command, "childes_5m_v8192")
    assert agreed.code == 0
    assert "replaces" not in agreed.err
