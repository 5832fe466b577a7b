import errno
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from structgen.corpora import open_corpus
from structgen.errors import InputError
from structgen.tokens import cache
from structgen.tokens.store import TokenStore
from structgen.tokens.vocabularies import trained_vocabulary


@pytest.fixture(scope="module")
def vocabulary():
    return trained_vocabulary([cache.TextInMemory(["one two three"])])


class Counted:
    def __init__(self, name, fail=False):
        self.name, self.fail, self.reads = name, fail, 0

    def fingerprint(self):
        return self.name

    def lines(self):
        self.reads += 1
        yield "one two"
        time.sleep(0.2)
        if self.fail:
            raise KeyboardInterrupt
        yield "three"


@pytest.mark.parametrize("end_lines", [True, False])
def test_holds_what_the_encoder_gives_whatever_the_block_size(vocabulary, monkeypatch, end_lines):
    monkeypatch.setattr(cache, "_BLOCK_CHARACTERS", 9)
    lines = ["one", "\u200b", "two three one", "x", "three"]
    tokens = cache.cached_tokens(cache.TextInMemory(lines), vocabulary, end_lines=end_lines)
    expected = [vocabulary.processor.encode(line, add_eos=end_lines) for line in lines]
    assert [tokens[index].tolist() for index in range(len(tokens))] == expected


def test_a_change_of_equal_size_and_date_is_noticed(vocabulary, tmp_path):
    path = tmp_path / "corpus.txt"
    for text in ("one", "two"):
        path.write_text(text)
        os.utime(path, (0, 0))
        tokens = cache.cached_tokens(open_corpus([path]), vocabulary, end_lines=True)
        assert vocabulary.decode(tokens[0]) == text


def test_an_interrupted_build_leaves_nothing_that_passes_for_whole(vocabulary):
    with pytest.raises(KeyboardInterrupt):
        cache.cached_tokens(Counted("interrupted", fail=True), vocabulary, end_lines=True)
    assert len(cache.cached_tokens(Counted("interrupted"), vocabulary, end_lines=True)) == 2


def test_two_at_once_both_get_a_whole_cache_that_was_built_once(vocabulary):
    text = Counted("contended")
    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(cache.cached_tokens, text, vocabulary, end_lines=True) for _ in "ab"]
    assert [len(job.result()) for job in jobs] == [2, 2]
    assert text.reads == 1


def test_a_truncated_copy_is_refused(vocabulary):
    folder = cache.cached_tokens(Counted("truncated"), vocabulary, end_lines=True).folder
    (folder / "tokens.bin").write_bytes(b"\0\0")
    with pytest.raises(InputError, match=r"tokens\.bin: missing or cut short"):
        TokenStore(folder)


@pytest.fixture(params=["a file", "below a file", "read-only", "another user's lock"])
def unusable_cache(request, tmp_path, monkeypatch):
    """Gives the function that follows the remedy. Permissions are mocked, since root has all."""

    def refuse(*arguments, **options):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))

    (tmp_path / "file").touch()
    names = {"a file": "file", "below a file": "file/cache"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STRUCTGEN_CACHE", str(tmp_path / names.get(request.param, "cache")))
        if request.param == "read-only":
            patch.setattr("tempfile.TemporaryFile", refuse)
        if request.param == "another user's lock":
            patch.setattr("structgen.files.taking_turns", refuse)
        yield patch.undo


def test_an_unusable_cache_is_named(unusable_cache, cli, tmp_path):
    (tmp_path / "text.txt").write_text("a heron waits .\n")
    command = ("vocab", tmp_path / "text.txt", "--out", tmp_path / "out")
    with pytest.raises(InputError, match="Set STRUCTGEN_CACHE to a folder"):
        cache.entry("tokens", "key", lambda folder: None)
    refused = cli(*command)
    assert refused.code == 2
    assert "STRUCTGEN_CACHE" in refused.err
    unusable_cache()
    assert cli(*command).code == 0


def test_compiled_programs_do_without_a_cache(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("STRUCTGEN_CACHE", str(tmp_path / "file"))
    assert [cache.compiled_programs(), cache.compiled_programs()] == [None, None]
    assert caplog.text.count("STRUCTGEN_CACHE") == 1
    monkeypatch.setenv("STRUCTGEN_CACHE", str(tmp_path))
    assert cache.compiled_programs() == str(tmp_path / "compiled")
