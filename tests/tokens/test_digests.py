"""A large file is hashed once, and again after any change."""

import hashlib
import os
import time

import pytest

from structgen import files, open_corpus
from structgen.tokens import digests


@pytest.fixture
def hashed(monkeypatch, tmp_path):
    """The files that were read. Every file counts as large, and as written a minute ago."""
    monkeypatch.setenv("STRUCTGEN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(digests, "LEAST_BYTES", 1)
    monkeypatch.setattr(time, "time_ns", lambda now=time.time_ns: now() + 60 * 10**9)
    streams, digest = [], hashlib.file_digest
    monkeypatch.setattr(
        hashlib, "file_digest", lambda s, name: streams.append(s) or digest(s, name)
    )
    return streams


def rewrite(path, text):
    """With the same time of modification, a tick of the clock later."""
    status = path.stat()
    while files.stamp(path).changed_at == status.st_ctime_ns:
        path.write_text(text)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_a_digest_is_that_of_the_files_content_now(hashed, tmp_path):
    (path := tmp_path / "text.txt").write_text("")
    for count, text in enumerate(("a cat\n", "a dog\n"), 1):
        rewrite(path, text)
        for _ in range(2):
            assert digests.of_files([path]) == [hashlib.sha256(text.encode()).hexdigest()]
        assert len(hashed) == count


def test_a_corpus_has_the_fingerprint_that_reading_gives(hashed, tmp_path, monkeypatch):
    (path := tmp_path / "text.txt").write_text("a cat\n")
    first = open_corpus([path]).fingerprint()
    assert (open_corpus([path]).fingerprint(), len(hashed)) == (first, 1)
    rewrite(path, "a dog\n")
    second = open_corpus([path]).fingerprint()
    monkeypatch.setattr(digests, "LEAST_BYTES", 10**9)
    assert open_corpus([path]).fingerprint() == second != first


def test_a_file_that_may_yet_change_within_its_tick_is_read_each_time(
    hashed, tmp_path, monkeypatch
):
    (path := tmp_path / "text.txt").write_text("a cat\n")
    monkeypatch.setattr(time, "time_ns", lambda: files.stamp(path).changed_at + 1)
    assert digests.of_files([path]) == digests.of_files([path])
    assert len(hashed) == 2


def test_it_does_without_a_cache(hashed, tmp_path):
    (path := tmp_path / "cache").write_text("in the way")
    assert digests.of_files([path]) == [hashlib.sha256(b"in the way").hexdigest()]
