"""Edits that are written in Python."""

import functools
import os
import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from structgen import write_corpus
from structgen.edits import read_edit

ANIMAL = "dog"


def test_a_file_of_functions_is_read_again_when_it_or_its_words_change(save, text, edit):
    def write(result):
        save(
            "mine.py",
            "BANNED = set(open('banned.txt').read().split())",
            "def ban(sentence):",
            f"    return [] if BANNED & set(sentence.words) else {result}",
        )

    save("banned.txt", "dog")
    write("sentence")
    assert edit(text, "mine.py:ban") == edit(text, "drop dog")
    save("banned.txt", "cat")
    assert edit(text, "mine.py:ban") == edit(text, "drop cat")
    write("[sentence, 'so\\nthere']")
    assert edit(text, "mine.py:ban")[:2] == ["dog 0 .", "so there"]


def test_a_file_that_a_function_opens_as_it_runs_is_part_of_it(save, text, edit):
    save(
        "mine.py",
        "from pathlib import Path",
        "def ban(s): return [] if s.words[0] in Path('ban.txt').read_text() else s",
    )
    for word in ("dog", "cat"):
        save("ban.txt", word)
        assert edit(text, "mine.py:ban") == edit(text, f"drop {word}")


def named(sentence):
    return ANIMAL in sentence.words


def banning(word):
    return lambda sentence: [] if word in sentence.words else sentence


class Banning:
    def __init__(self, word):
        self.pattern = re.compile(word)

    def __call__(self, sentence):
        return [] if self.pattern.search(sentence.text) else sentence


@pytest.mark.parametrize(
    "make",
    [
        banning,
        Banning,
        lambda word: Banning(word).__call__,
        lambda word: functools.partial(lambda ban, sentence: banning(ban)(sentence), word),
        lambda word: lambda sentence, ban=frozenset([word]): banning(*ban)(sentence),
    ],
)
def test_a_function_is_known_by_the_values_that_it_holds(text, make):
    for word in ("dog", "cat"):
        write_corpus([text], f"{word}.txt", edits=[make(word)])
        assert word not in Path(f"{word}.txt").read_text()
    assert read_edit(make("dog")).digest() == read_edit(make("dog")).digest()


def test_a_function_is_known_by_the_globals_of_what_it_calls(monkeypatch):
    edit = read_edit(lambda sentence: [sentence] if named(sentence) else [])
    before = edit.digest()
    monkeypatch.setitem(globals(), "ANIMAL", "cat")
    assert edit.digest() != before


def test_a_digest_is_the_same_in_every_process_and_has_the_modules_beside_it(save):
    save("mine.py", "import lists", "def ban(s): return [] if s.text in lists.WORDS else s")
    program = "from structgen.edits import read_edit; print(read_edit('mine.py:ban').digest())"

    def digest(words, hash_seed):
        save("lists.py", f"WORDS = set({words!r})")
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.check_output([sys.executable, "-Bc", program], env=environment)

    assert digest("abcdef", "1") == digest("abcdef", "2") != digest("abcde", "2")


def test_the_seed_decides_a_functions_random_choices_and_no_others(text):
    def noisy(sentence):
        return f"{random.random()} {np.random.random()}"  # noqa: NPY002

    texts = []
    for n, seed in enumerate([1, 1, 2]):
        random.seed(n)
        source = Path(f"{n}.txt")  # Another name, so that the cache does not answer.
        source.write_text(Path(text).read_text())
        write_corpus([source], f"{n}.out.txt", edits=noisy, seed=seed)
        texts.append(Path(f"{n}.out.txt").read_text().split())
        assert random.random() == random.Random(n).random()
    assert texts[0] == texts[1]
    assert not set(texts[0]) & set(texts[2])


@pytest.mark.parametrize(
    ("code", "name", "message"),
    [
        ("def f(s): return s", "mine.py", "as in mine.py:NAME"),
        ("def f(s): return s", "other.py:f", "other.py: no such file"),
        ("def f(s): return s", "mine.py:g", "Unknown function 'g'. Choose from: f."),
        ("def f(s) return s", "mine.py:f", "mine.py:2: expected ':'"),
        ("import no_such_module", "mine.py:f", "mine.py:2: ModuleNotFoundError"),
        ("def f(s): return s.upper()", "mine.py:f", "mine.py:2: AttributeError"),
        ("def f(s): yield 1 / 0", "mine.py:f", "by zero, for the sentence 'dog 0 .'"),
        ("def f(s): pass", "mine.py:f", "it gave None for 'dog 0 .'"),
        ("def f(s): return True", "mine.py:f", "[] to drop it"),
    ],
)
def test_a_faulty_function_is_refused_with_its_place(
    save, text, edit, refusal, code, name, message
):
    save("mine.py", "# An edit.", code)
    assert message in refusal(text, name)
    save("mine.py", "def f(s): return [] if 'dog' in s.words else s.text.upper()")
    assert edit(text, "mine.py:f")[0] == "CAT 1 RAN ."
