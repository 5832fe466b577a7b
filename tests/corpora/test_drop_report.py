"""Every word that is read is kept or counted, and an unusual loss is never silent."""

import csv
import io
import itertools
import json
import tempfile
from collections import Counter
from pathlib import Path

import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from structgen import InputError, open_corpus, write_corpus
from structgen.corpora import sampling


def transcript(age, mother, child):
    """With so many words by each, final marks included."""
    return (
        f"@Begin\n@ID:\teng|t|CHI|{age}||||Target_Child|||\n@ID:\teng|t|MOT|||||Mother|||\n"
        f"*MOT:\t{'up ' * (mother - 1)}.\n*CHI:\t{'ba ' * (child - 1)}.\n@End\n"
    )


def listed(path):
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream, delimiter="," if path.suffix == ".csv" else "\t"))


def test_the_account_of_a_worked_example(cli, save, tmp_path):
    young, old = save("in/a.cha", transcript("2;", 6, 3)), save("in/b.cha", transcript("9;", 2, 2))
    notes = save("in/notes.txt", "to do\n")
    command = ["corpus", tmp_path / "in", "--out", tmp_path / "out.txt"]
    counts = cli(*command, "--json").json
    assert [counts[key] for key in ("words_read", "words", "words_dropped")] == [15, 8, 7]
    assert {reason: skipped["words"] for reason, skipped in counts["skipped"].items()} == {
        "utterance by the child": 3,
        "transcript of a child over 2190 days": 4,
    }
    assert counts["files"] == [
        {"path": str(path), "format": format, "bytes": path.stat().st_size}
        for path, format in [(young, "chat"), (old, "chat"), (notes, "text")]
    ]
    rows = [line.split() for line in cli(*command).out.splitlines()]
    assert [str(notes), "text", "1", "6"] in rows
    assert ["dropped", "7", "46.7%"] in rows


def test_a_stray_file_shows_among_very_many(cli, save, tmp_path):
    for number in range(60):
        save(f"in/part-{number}.txt", "Owls fly.\n")
    save("in/notes.txt", "A note that is longer than any part.\n")
    outcome = cli("corpus", tmp_path / "in")
    assert "notes.txt" in outcome.err
    assert outcome.err.count("part-") == 2


@pytest.mark.parametrize(
    ("sessions", "options", "warning"),
    [
        ([("2;", 30, 70)], {}, None),
        ([("2;", 5, 95)], {}, "95.0%, where up to 90% is usual. The main reason: utterance by"),
        ([("2;", 98, 2)], {"speakers": ["CHI"]}, None),
        ([("2;", 50, 10), ("9;", 30, 10)], {}, None),
        ([("2;", 2, 2), ("9;", 90, 6)], {}, "96.0%, where up to 50% is usual"),
        ([("2;", 90, 6), ("", 2, 2)], {}, "4.0%, where up to 1% is usual"),
        ([("2;", 98, 2)], {"words": 1}, None),
    ],
)
def test_only_an_unusual_loss_is_a_warning(save, tmp_path, sessions, options, warning):
    sources = [save(f"{n}.cha", transcript(*session)) for n, session in enumerate(sessions)]
    sources.append(save("more.txt", "So much other text hides no loss .\n" * 500))
    warnings = write_corpus(sources, tmp_path / "out.txt", **options).warnings
    assert [warning in given for given in warnings] == ([True] if warning else [])


def test_a_sample_of_a_large_source_neither_is_a_loss_nor_hides_one(save, tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "_MAX_WAITING_WORDS", 10)
    source = save("a.cha", transcript("2;", 5, 2) * 200 + transcript("", 98, 2))
    (warning,) = write_corpus([source], tmp_path / "out.txt", words=20).warnings
    assert "6.7%, where up to 1% is usual" in warning


def test_a_vocabulary_warns_once_even_from_the_cache(cli, save, tmp_path):
    source = save("a.cha", transcript("2;", 2, 2) + transcript("9;", 90, 6))
    for out in ("first", "second"):
        outcome = cli("vocab", source, "--size", 300, "--out", tmp_path / out)
        assert outcome.code == 0
        assert outcome.err.count("unusual share") == 1


@pytest.mark.parametrize("name", ["dropped.tsv", "dropped.csv"])
def test_the_list_is_inert_and_is_never_read_back(save, tmp_path, name):
    lines = ["=1+1", "+a", '-b, "c"', "@d\te", "word " * 4000 + "=f " * 9000]
    save("in/a.txt", "\n".join(["kept", *lines]))
    dropped = tmp_path / "in" / name
    options = {"words": 1, "seed": 31, "dropped": dropped}
    first = write_corpus([tmp_path / "in"], tmp_path / "out.txt", **options)
    assert write_corpus([tmp_path / "in"], tmp_path / "out.txt", **options) == first
    cells = [row["text"] for row in listed(dropped)]
    assert cells[:4] == ["'=1+1", "'+a", '\'-b, "c"', "'@d e"]
    assert all(len(cell) <= 16_000 and cell[0] != "=" for cell in cells)
    assert len(" ".join(cells).split()) == first.words_dropped == 13_006
    assert len(list(open_corpus([tmp_path / "in"]).lines())) == 6


def test_the_list_is_written_when_all_is_dropped(save, tmp_path):
    source, dropped = save("a.cha", transcript("9;", 2, 2)), tmp_path / "dropped.tsv"
    with pytest.raises(InputError, match="no text"):
        write_corpus([source], tmp_path / "out.txt", dropped=dropped)
    assert " ".join(row["text"] for row in listed(dropped)) == "up . ba ."
    assert sorted(tmp_path.iterdir()) == [source, dropped]


@pytest.mark.parametrize("name", ["in/a.txt", "in/b.csv", "link.tsv", "in", "out.txt", "a.xlsx"])
def test_the_list_overwrites_nothing_else(save, tmp_path, name):
    sources = {save("in/a.txt", "one\n"): "one\n", save("in/b.csv", "text\ntwo\n"): "text\ntwo\n"}
    (tmp_path / "link.tsv").symlink_to(tmp_path / "in/a.txt")
    with pytest.raises(InputError, match="--dropped"):
        write_corpus([tmp_path / "in"], tmp_path / "out.txt", dropped=tmp_path / name)
    assert {path: path.read_text() for path in sources} == sources


def as_table(texts, delimiter):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerows([("id", "text"), *enumerate(texts)])
    return buffer.getvalue().encode()


def as_parquet(texts):
    buffer = io.BytesIO()
    parquet.write_table(pyarrow.table({"text": texts}), buffer)
    return buffer.getvalue()


WRITERS = {
    "a.txt": lambda texts: "\n".join(texts).encode(),
    "a.jsonl": lambda texts: "\n".join(json.dumps({"text": text}) for text in texts).encode(),
    "a.csv": lambda texts: as_table(texts, ","),
    "a.tsv": lambda texts: as_table(texts, "\t"),
    "a.parquet": as_parquet,
}
# Each X becomes a word of its own.
PATTERNS = st.lists(
    st.lists(st.sampled_from([*"XXXX   ,;|\"'\\\t\n\r\x0c\x85\u2028é字", "NA"]), max_size=12),
    min_size=1,
    max_size=6,
)


def with_unique_words(patterns):
    numbers = itertools.count()
    parts = (["X", " "], *patterns)
    return ["".join(f"w{next(numbers)}" if c == "X" else c for c in part) for part in parts]


@pytest.mark.parametrize("name", WRITERS)
@given(patterns=PATTERNS, share=st.none() | st.floats(0, 1))
def test_every_word_is_kept_or_listed_once(name, patterns, share):
    texts = with_unique_words(patterns)
    words = Counter(" ".join(texts).split())
    size = None if share is None else max(1, int(share * (words.total() - words["NA"])))
    with tempfile.TemporaryDirectory() as folder:
        source, out, dropped = (Path(folder, file) for file in (name, "out.txt", "dropped.tsv"))
        source.write_bytes(WRITERS[name](texts))
        counts = write_corpus([source], out, dropped=dropped, words=size)
        kept = out.read_text().split()
        lost = [word for row in listed(dropped) for word in row["text"].split()]
    assert Counter(kept + lost) == words
    assert counts.words == len(kept)
    assert counts.words_dropped == len(lost)
    assert counts.words_read == words.total()
