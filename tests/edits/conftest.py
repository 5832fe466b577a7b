from pathlib import Path

import pytest


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Writes lines to a file in the test's folder, which becomes the working folder."""
    monkeypatch.chdir(tmp_path)

    def write(name, *lines):
        Path(name).write_text("".join(f"{line}\n" for line in lines))
        return name

    return write


@pytest.fixture
def text(save):
    """Sixty utterances of three to six words. A third of them have a dog."""
    animals, ends = ("dog", "cat", "yak"), ("", " ran", " ran off", " ran off again")
    return save("text.txt", *(f"{animals[n % 3]} {n}{ends[n % 4]} ." for n in range(60)))


@pytest.fixture
def edit(cli):
    """The lines that `structgen corpus` prints for a source and some edits."""

    def run(source, *edits, options=()):
        outcome = cli("corpus", source, *(w for each in edits for w in ("--edit", each)), *options)
        assert outcome.code == 0, outcome.err
        return outcome.out.splitlines()

    return run


@pytest.fixture
def refusal(cli):
    """The message with which `structgen corpus` refuses a source and some edits."""

    def run(source, *edits, options=()):
        outcome = cli("corpus", source, *(w for each in edits for w in ("--edit", each)), *options)
        assert (outcome.code, outcome.out) == (2, "")
        return outcome.err

    return run
