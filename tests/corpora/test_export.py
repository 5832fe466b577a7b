import subprocess
import sys

import pytest

from structgen.corpora import statistics
from structgen.edits import write_corpus

TEXT = "Owls fly. Bats fly , too !\nOwls\n"


def test_statistics_of_a_worked_example(cli, save, tmp_path):
    assert cli("corpus", save("a.txt", TEXT), "--out", tmp_path / "b.txt", "--json").json == {
        "words": 8,
        "words_without_punctuation": 6,
        "types": 7,
        "types_estimated": False,
        "lines": 2,
        "sentences": 3,
        "sentence_length": {"mean": 8 / 3, "median": 2, "percentile_90": 5, "maximum": 5},
        "skipped": {},
        "words_read": 8,
        "words_dropped": 0,
        "files": [{"path": str(tmp_path / "a.txt"), "format": "text", "bytes": 32}],
        "warnings": [],
    }


def test_very_many_types_are_estimated(save, tmp_path, monkeypatch):
    monkeypatch.setattr(statistics, "MAX_EXACT_TYPES", 5000)
    source = save("a.txt", "\n".join(f"w{number}" for number in range(30_000)))
    result = write_corpus([source], tmp_path / "b.txt")
    assert result.types_estimated
    assert result.types == pytest.approx(30_000, rel=0.05)


def test_without_out_only_text_is_on_standard_output(cli, save):
    outcome = cli("corpus", save("a.txt", TEXT))
    assert outcome.out == TEXT
    assert "words without punctuation" in outcome.err


@pytest.mark.parametrize("name", ["b.txt", "b.txt.gz", "b.BZ2", "b.xz", "b.zip"])
def test_output_reads_back_repeats_and_is_never_overwritten(cli, save, read, tmp_path, name):
    source, out, again = save("in/a.txt", TEXT), tmp_path / "in" / name, tmp_path / name
    for path in (again, out, out):
        assert cli("corpus", source.parent, "--out", path).code == 0
    assert read(out) == TEXT.splitlines()
    for other in (TEXT + "more", TEXT.splitlines()[0]):
        outcome = cli("corpus", save("other.txt", other), "--out", out)
        assert outcome.code == 2
        assert "exists with other content" in outcome.err
    assert out.read_bytes() == again.read_bytes()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--words", "1M"], "hold 8 words"),
        (["--words", "lots"], "not a positive whole count"),
        (["--format", "chta"], "Did you mean 'chat'"),
        (["--seed", "-1"], "0 or more"),
        (["--max-age", "old"], "not an age"),
        (["--out", "b.jsonl"], "plain text, not .jsonl"),
        (["--out", "a.txt"], "both the source and the output"),
    ],
)
def test_mistakes(cli, save, monkeypatch, options, message):
    monkeypatch.chdir(save("a.txt", TEXT).parent)
    outcome = cli("corpus", "a.txt", *options)
    assert outcome.code == 2
    assert outcome.out == ""
    assert message in outcome.err


def test_a_closed_pipe_ends_quietly(save):
    command = [sys.executable, "-m", "structgen", "corpus", save("a.txt", TEXT * 100_000)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
        assert process.wait() == 0
