"""Full disks, signals and killed writers."""

import codecs
import contextlib
import errno
import io
import os
import resource
import signal
import subprocess
import sys

import pytest

from structgen import files
from structgen.errors import InputError
from structgen.records import RunRecord
from structgen.training.run_folder import BusyError, RunFolder

WRITER = """
import sys
from structgen import files
with files.writing("text.txt") as stream, files.building_folder("folder") as folder:
    files.write_text(folder / "part", "x")
    print(flush=True)
    sys.stdin.read()
"""


@contextlib.contextmanager
def files_of_at_most(size):
    earlier = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, earlier[1]))
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "dont_write_bytecode", True)  # An import would leave it cut short.
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, earlier)


@pytest.fixture
def writer(tmp_path, monkeypatch):
    """Another process, in the middle of a file and a folder."""
    monkeypatch.chdir(tmp_path)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITER], **pipes) as process:
        process.stdout.readline()
        yield process


def write_both():
    files.write_text("text.txt", "")
    with files.building_folder("folder"):
        pass


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_nothing(writer, number):
    assert os.listdir()
    writer.send_signal(number)
    assert writer.wait() == 128 + number
    assert os.listdir() == []


def test_the_next_writer_removes_the_remains_of_a_killed_one_and_not_of_a_live_one(writer):
    partial = set(os.listdir())
    write_both()
    assert set(os.listdir()) == partial | {"text.txt", "folder"}
    writer.kill()
    writer.wait()
    write_both()
    assert sorted(os.listdir()) == ["folder", "text.txt"]
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


@pytest.mark.filterwarnings("ignore:flock not supported")
@pytest.mark.parametrize("has_flock", [True, False])
def test_a_lock_that_can_outlive_its_job_is_named(tmp_path, monkeypatch, has_flock):
    def missing(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    if not has_flock:
        monkeypatch.setattr("fcntl.flock", missing)
    with (
        files.taking_turns(tmp_path / ".lock", "a run"),
        pytest.raises(BusyError) as refusal,
        RunFolder(tmp_path).claimed(RunRecord("test")),
    ):
        pass
    assert (f"delete {tmp_path}/.lock" in str(refusal.value)) != has_flock


@pytest.mark.parametrize(
    ("command", "named"),
    [
        (["corpus", "CORPUS", "--out=text.txt", "--dropped=dropped.tsv"], "text.txt"),
        (["corpus", "CORPUS", "--out=text.txt.gz"], "text.txt.gz"),
        (["structures", "random", "--tokens=10k", "--out=ids"], "ids/tokens.bin"),
    ],
)
def test_a_full_disk_names_the_path(cli, small_corpus, tmp_path, monkeypatch, command, named):
    monkeypatch.chdir(tmp_path)
    command = [small_corpus if word == "CORPUS" else word for word in command]
    with files_of_at_most(5000):
        outcome = cli(*command)
    assert outcome.code == 1
    assert os.listdir() == []
    assert f"{named}: could not be written (File too large)" in outcome.err
    assert cli(*command).code == 0


def test_a_library_that_finds_no_room_is_understood_whatever_it_raises(tmp_path):
    message = "exported: could not be written"
    with (
        pytest.raises(OSError, match=message) as raised,
        files.building_folder(tmp_path / "exported"),
    ):
        raise ValueError("RESOURCE_EXHAUSTED: [OS error 28: ENOSPC No space left on device]")
    assert raised.value.errno == errno.ENOSPC


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_standard_output_is_named(cli, monkeypatch):
    with open("/dev/full", "w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        outcome = cli("tasks", "--json")
    assert outcome.code == 1
    assert "standard output: could not be written" in outcome.err


@pytest.mark.parametrize("mark", ["\ufeff", ""])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_wider_encoding_is_read(encoding, mark):
    stream = io.BytesIO(codecs.encode(f"{mark}The pond\r\nfreezes \u2744.\n", encoding))
    assert list(files.decode_lines(stream, "pond")) == [(1, "The pond"), (2, "freezes \u2744.")]


def test_zeroed_text_is_not_taken_for_another_encoding():
    with pytest.raises(InputError, match=r"pond:2: .* may be damaged"):
        list(files.decode_lines(io.BytesIO(b"The pond\nfr\0\0\0\0\0\0s.\n"), "pond"))
