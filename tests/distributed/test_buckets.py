"""Paths on gs://, against a stand-in with a bucket's rules: no folders, appending or locks.

Orbax reaches buckets through TensorStore, which this cannot replace, so checkpoints stay local.
"""

import io
import json

import fsspec
import pytest
from etils import epath
from etils.epath import backend

import structgen
from structgen import files, hosts
from structgen.interop.loading import load_any_vocabulary, load_model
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
            name.removeprefix(f"{path}/") for name in self.objects if name.startswith(f"{path}/")
        )
        # As in gcsfs, the object `FOLDER/` is listed in its folder under the folder's own path.
        names = sorted({f"{path}/{name.partition('/')[0]}".rstrip("/") for name in inside})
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


def test_a_host_gives_up_on_an_entry_that_the_first_does_not_begin(bucket, monkeypatch):
    monkeypatch.setattr(hosts, "_index", 1)
    monkeypatch.setattr(cache, "_MINUTES_TO_BEGIN", -1)
    with pytest.raises(structgen.InputError, match="the first host has not begun"):
        cache.entry("shelf", "key", pytest.fail)


def test_the_placeholder_of_a_folder_is_no_content(bucket, small_corpus):
    bucket |= dict.fromkeys(["b/run/", "b/vocabulary/", "b/texts/", "b/texts/more/"], b"")
    bucket |= {"b/texts/texts": b"The yak sleeps.\n", "b/texts/more/a.txt": b"It wakes.\n"}
    RunFolder("gs://b/run").check()
    assert list(structgen.open_corpus(["gs://b/texts"]).lines()) == ["It wakes.", "The yak sleeps."]
    structgen.train_vocabulary(small_corpus, out="gs://b/vocabulary", size=100)
    assert "b/vocabulary/spiece.model" in bucket


def test_globs_treebanks_and_merges_are_read_from_a_bucket(bucket, tmp_path):
    stored = {
        "a.txt": "The yak sleeps.\n",
        "b.txt": "It wakes.\n",
        "trees/.a.ptb": "(S (A hidden)",
        "trees/a.ptb": "(S (NP (D the) (N yak)) (V sleeps))\n",
        "trees/more/b.ptb": "(S (N yaks) (VP (V sleep) (A well)))\n",
        "merges/vocab.json": '{"<|endoftext|>": 0, "a": 1, "b": 2, "ab": 3}',
        "merges/merges.txt": "#version: 0.2\na b\n",
        "merges/config.json": '{"model_type": "gpt2"}',
    }
    for name, text in stored.items():
        files.write_text(tmp_path / "copy" / name, text)
        bucket[f"b/{name}"] = text.encode()

    def read(root):
        trees = (f"{root}/trees{glob}" for glob in ("", "/*.ptb", "/more/b.ptb"))
        ids = (structgen.generate_structures("constituency", treebank=path) for path in trees)
        return (
            list(structgen.open_corpus([f"{root}/*.txt"]).lines()),
            [list(map(list, sequences)) for sequences in ids],
            load_any_vocabulary(f"{root}/merges").encode(["abb"]),
        )

    lines, sequences, ids = in_bucket = read("gs://b")
    assert len(lines) == 2
    assert list(map(len, sequences)) == [2, 1, 1]
    assert ids == [[3, 2]]
    assert in_bucket == read(tmp_path / "copy")
    with pytest.raises(structgen.InputError, match="Name the folder"):
        structgen.open_corpus(["gs://b/**/*.txt"])


def test_the_older_of_two_jobs_stops_before_it_writes(bucket):
    older, newer = RunFolder("gs://b/run"), RunFolder("gs://b/run")
    with older.claimed(RunRecord("test")), newer.claimed(RunRecord("test")):
        newer.write_text(newer.gin_file, "newer")
        with pytest.raises(structgen.TrainingError, match="taken over"):
            older.write_text(older.gin_file, "older")
    assert bucket["b/run/config.gin"] == b"newer"
