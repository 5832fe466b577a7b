"""Paths on gs://, against a stand-in with a bucket's rules: no folders, appending or locks.

Orbax reaches buckets through TensorStore, which this cannot replace, so checkpoints stay local.
"""

import io
import json
import posixpath

import fsspec
import pytest
from etils import epath
from etils.epath import backend

import structgen
from structgen import hosts
from structgen.interop.loading import load_model
from structgen.records import RunRecord
from structgen.tokens import cache
from structgen.training import checkpoints
from structgen.training.run_folder import RunFolder


class Upload(io.BytesIO):
    def __init__(self, objects, path):
        super().__init__()
        self.objects, self.path = objects, path

    def close(self):
        if not self.closed:
            self.objects[self.path] = self.getvalue()
        super().close()


class Bucket(fsspec.AbstractFileSystem):
    protocol, cachable = ("gs", "gcs"), False

    def __init__(self, **options):
        super().__init__(**options)
        self.objects = {}

    def info(self, path, **options):
        path = self._strip_protocol(path)
        if path in self.objects:
            return {"name": path, "type": "file", "size": len(self.objects[path])}
        if "/" in path and not any(name.startswith(f"{path}/") for name in self.objects):
            raise FileNotFoundError(path)
        return {"name": path, "type": "directory", "size": 0}

    def ls(self, path, detail=True, **options):
        path = self.info(path)["name"]
        inside = (
            posixpath.relpath(name, path) for name in self.objects if name.startswith(f"{path}/")
        )
        names = sorted({f"{path}/{name.partition('/')[0]}" for name in inside})
        return [self.info(name) for name in names] if detail else names

    def _open(self, path, mode="rb", **options):
        assert mode in ("rb", "wb")
        if mode == "wb":
            return Upload(self.objects, path)
        return io.BytesIO(self.objects[self.info(path)["name"]])

    def cp_file(self, source, destination, **options):
        self.objects[self._strip_protocol(destination)] = self.cat_file(source)

    def _rm(self, path):
        del self.objects[self.info(path)["name"]]


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    fake = Bucket()
    monkeypatch.setattr(type(backend.fsspec_backend), "_get_filesystem", lambda *_: fake)
    assert epath.Path("gs://b")._backend is backend.fsspec_backend

    def kept_local(function):
        local = epath.Path(tmp_path / "checkpoints")
        return lambda folder, *rest, **options: function(local, *rest, **options)

    for name in ("saved_steps", "begin_save", "restore", "read_params", "prune", "damage"):
        monkeypatch.setattr(checkpoints, name, kept_local(getattr(checkpoints, name)))
    monkeypatch.setenv("STRUCTGEN_CACHE", "gs://b/cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "first machine"))
    monkeypatch.chdir(tmp_path)
    return fake.objects


def test_a_run_moves_to_another_machine_through_a_bucket(jobs, bucket, tmp_path, monkeypatch):
    bucket["b/corpus.txt"] = jobs.corpus.read_bytes()
    options = {"corpus": "gs://b/corpus.txt", "out": "gs://b/run", **jobs.options}
    options["gin"] = [jobs.short_examples]
    structgen.pretrain("t5-smoke-nl1", stop_after=30, **options)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "second machine"))
    monkeypatch.setattr(cache, "_encode", None)
    structgen.pretrain("t5-smoke-nl1", **options)
    lines = [json.loads(line) for line in bucket["b/run/metrics.jsonl"].splitlines()]
    expected = jobs.metrics(jobs.reference)
    assert [line.get("loss") for line in lines] == [line.get("loss") for line in expected]
    structgen.export("gs://b/run/checkpoints/60", out="gs://b/exported")
    assert load_model("gs://b/exported").fingerprint() == load_model("gs://b/run").fingerprint()
    assert not list(tmp_path.glob("gs*"))


def test_data_is_written_to_and_read_from_a_bucket(bucket, small_corpus, tmp_path):
    structgen.write_structures("nested", "gs://b/nested", tokens=20_000)
    structgen.write_structures("nested", "nested", tokens=20_000)
    shown = [structgen.pretrain("t5-smoke", corpus=c, show=2) for c in ("gs://b/nested", "nested")]
    assert shown[0] == shown[1]
    structgen.write_corpus([small_corpus], "gs://b/text.txt")
    assert bucket["b/text.txt"] == small_corpus.read_bytes()
    structgen.train_vocabulary("gs://b/text.txt", out="gs://b/vocabulary")
    assert "b/vocabulary/spiece.model" in bucket
    assert not list(tmp_path.glob("gs*"))


def test_a_second_host_waits_for_the_first_and_prepares_nothing(bucket, tmp_path, monkeypatch):
    def first_host_finishes(seconds):
        with pytest.MonkeyPatch.context() as first:
            first.setattr(hosts, "_index", 0)
            first.setenv("XDG_CACHE_HOME", str(tmp_path / "primary"))
            cache.entry("shelf", "key", lambda folder: (folder / "made").write_text("once"))

    monkeypatch.setattr(hosts, "_index", 1)
    monkeypatch.setattr(cache.time, "sleep", first_host_finishes)
    assert (cache.entry("shelf", "key", pytest.fail) / "made").read_text() == "once"


def test_the_older_of_two_jobs_stops_before_it_writes(bucket):
    older, newer = RunFolder("gs://b/run"), RunFolder("gs://b/run")
    with older.claimed(RunRecord("test")), newer.claimed(RunRecord("test")):
        newer.write_text(newer.gin_file, "newer")
        with pytest.raises(structgen.TrainingError, match="taken over"):
            older.write_text(older.gin_file, "older")
    assert bucket["b/run/config.gin"] == b"newer"
