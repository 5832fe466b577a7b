import linecache
import shutil
import sys
from pathlib import Path

import pytest

from structgen.errors import InputError
from structgen.mixtures import open_registered
from structgen.tokens.cache import cache_folder
from structgen.tokens.vocabularies import load_vocabulary

PREAMBLE = """\
import functools, pathlib, seqio, seqio_tasks, tensorflow as tf
from seqio.preprocessors import tokenize, append_eos

def add(name, *steps, path="a.txt", source=None, after=(), inputs="", extra_ids=100, cached=True):
    feature = seqio.Feature(seqio.SentencePieceVocabulary(VOCAB, extra_ids))
    named = lambda lines: lines.map(lambda line: {"inputs": inputs, "targets": line})
    placeholders = [seqio.CacheDatasetPlaceholder()] if cached else []
    seqio.TaskRegistry.add(
        name,
        source or seqio.TextLineDataSource({"train": str(pathlib.Path(path).resolve())}),
        {"inputs": feature, "targets": feature},
        [*steps, named, tokenize, *placeholders, *after],
    )

def each(function):
    return lambda lines: lines.map(function)
"""


@pytest.fixture
def module(tmp_path, monkeypatch, corpora):
    """Writes mine.py, beside a.txt and b.txt in the working folder."""
    shutil.copytree(corpora, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    header = f"{PREAMBLE}VOCAB = '{corpora}/vocab/spiece.model'\n"

    def write(*lines):
        Path("mine.py").write_text(header + "\n".join(lines))
        linecache.clearcache()  # AutoGraph reads a step's source through it.

    return write


def text(name="mine.py:t"):
    return list(open_registered(name).parts[0].content.lines())


def test_a_task_gives_the_examples_of_its_corpus_and_a_copied_cache_needs_no_seqio(
    seqio, cli, module, monkeypatch, tmp_path
):
    module("print('noise')", "add('t', after=[append_eos])")
    show = ["pretrain", "t5-smoke", "--show", 3, "--json"]
    expected = cli(*show, "--corpus", "a.txt", "--vocab", "vocab").json
    prepared = cli(*show, "--task", "mine:t")
    assert prepared.json == expected
    assert "not run (append_eos)" in prepared.err

    monkeypatch.setitem(sys.modules, "seqio", None)
    copy = shutil.copytree(cache_folder(), tmp_path / "copy")
    monkeypatch.setenv("STRUCTGEN_CACHE", str(copy))
    Path("a.txt").unlink()
    copied = cli(*show, "--task", "mine.py:t")
    assert copied.json == expected
    assert "not re-checked" in copied.err
    assert "not run (append_eos)" in copied.err
    with pytest.raises(InputError, match=r"not in the cache.*pip install"):
        open_registered("mine:other")
    module("add('t')")
    with pytest.raises(InputError, match="another version of its module"):
        open_registered("mine:t")


def test_an_unchanged_task_is_read_once_and_a_changed_one_again(in_process, module, monkeypatch):
    from seqio_tasks.pipelines import Pipeline

    Path("a.txt").write_text("one\n")
    module("add('t', each(lambda line: line + '!'))")
    assert text() == ["one!"]
    with monkeypatch.context() as patch:
        patch.setattr(Pipeline, "examples", lambda self: iter(["read again"]))
        assert text() == ["one!"]
    Path("a.txt").write_text("two\n")
    assert text() == ["two!"]
    module("add('t', each(lambda line: line + '.'))")
    assert text() == ["two."]
    module("add('t', each(lambda line: line + '?\\n\\u2028'))")
    assert text() == ["two?\n\u2028"]


@pytest.mark.parametrize(
    "task",
    [
        "add('t', each(lambda _: tf.io.read_file('side')))",
        "add('t', each(lambda _: tf.constant(open('side').read())))",
        "add('t', lambda lines: lines.flat_map(lambda _: tf.data.TextLineDataset('side')))",
        "read = lambda: open('side').read()\n"
        "add('t', each(lambda _: tf.numpy_function(read, [], tf.string, stateful=False)))",
        "read = lambda split, shuffle_files: tf.data.TextLineDataset('side')\n"
        "add('t', source=seqio.FunctionDataSource(read, ['train']))",
    ],
)
def test_a_file_that_a_step_reads_is_never_stale(in_process, module, task):
    Path("a.txt").write_text("one\n")
    module(task)
    for content in ("old", "new"):
        Path("side").write_text(content)
        assert text() == [content]


def test_nested_rates_carry_over(in_process, module, caplog):
    module(
        "add('a'); add('b', path='b.txt'); add('none')",
        "seqio_tasks.register_corpus('both', ['a.txt', 'b.txt'], vocab='vocab')",
        "seqio.MixtureRegistry.add('inner', [('a', 1), ('b', lambda task: 3)])",
        "seqio.MixtureRegistry.add('t', [('inner', 8), ('a', 1), ('both', 9), ('none', 0)])",
    )
    mixture = open_registered("mine.py:t")
    rates = {part.name: part.rate for part in mixture.parts}
    assert rates == pytest.approx({"a": 3, "b": 6, "a.txt": 6, "b.txt": 3}, rel=0.05)
    assert rates["a.txt"] + rates["b.txt"] == pytest.approx(9)
    assert "none: has the rate 0" in caplog.text
    assert mixture.vocabulary.fingerprint == load_vocabulary("vocab").fingerprint


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("add('t', inputs='translate')", "has content in `inputs`"),
        ("add('t', lambda lines: lines.shuffle(9))", "is random"),
        ("add('t', lambda lines, sequence_length: lines, cached=False)", "takes sequence_len"),
        ("add('t', lambda lines: lines.take(0))", "has no examples"),
        ("add('t', each(tf.strings.length))", "one string called `targets`"),
        ("add('t', each(lambda line: line + b'\\xff'))", "example 1: not UTF-8"),
        ("add('t', extra_ids=0)", "extra_ids=100"),
        ("add('t', path='absent.txt')", r"absent\.txt"),
        ("add('t', source=seqio.TextLineDataSource({'dev': 'a.txt'}))", "no train split"),
        ("add('tt')", "Did you mean 'tt'"),
        ("1 / 0", r"mine\.py:18: ZeroDivisionError"),
        ("tokenize = append_eos; add('t')", "has no seqio.preprocessors.tokenize step"),
        ("seqio_tasks.register_transformation('t', 'question')", "structgen finetune"),
        (
            "add('a'); add('b', extra_ids=50); seqio.MixtureRegistry.add('t', ['a', 'b'], 1)",
            "different vocabularies",
        ),
    ],
)
def test_what_cannot_be_run_is_refused(in_process, module, code, message):
    module(code)
    with pytest.raises(InputError, match=message):
        open_registered("mine.py:t")
