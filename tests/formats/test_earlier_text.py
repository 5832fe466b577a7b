"""What a release began stays valid, although its text is now read or held out otherwise.

`0ea2285-earlier-text.tar.xz` is what `write_earlier_text.py` packed with that release on the path.
That release dropped one transcript of `talk`, and one of `dev`. `effdfa5-earlier-text.tar.xz` is
from `write_second_readers.py`. Neither is ever written again.
"""

import json
import shutil
from pathlib import Path

import pytest

from structgen.experiments import runner
from structgen.records import identity
from structgen.stages import job
from structgen.training.run_folder import RunFolder

PAUSED = "--stop-after=4"  # Everything is checked, and nothing compiled.


both_releases = pytest.mark.parametrize("unpacked", ["0ea2285", "effdfa5"], indirect=True)


@pytest.fixture(scope="module")
def unpacked(request, tmp_path_factory):
    folder, release = tmp_path_factory.mktemp("release"), getattr(request, "param", "0ea2285")
    archive = Path(__file__).with_name(f"{release}-earlier-text.tar.xz")
    shutil.unpack_archive(archive, folder, filter="data")
    return folder


@pytest.fixture
def repeat(cli, unpacked, tmp_path, monkeypatch):
    """Repeats a command in a copy of what it needs, with the release's cache or an empty one."""
    monkeypatch.chdir(tmp_path)
    for name in ("talk", "dev", "books", "cache", "finished", "expected"):
        shutil.copytree(unpacked / name, name)
    for name in ("own.py", "old.txt"):
        shutil.copy(unpacked / name, name)

    def run(name, *more, cache="cache", instead=None):
        if not Path(name).exists():
            shutil.copytree(unpacked / name, name)
        monkeypatch.setenv("STRUCTGEN_CACHE", str(tmp_path / cache))
        arguments = [(instead or {}).get(a, a) for a in expected(name)["arguments"]]
        return cli(*arguments, *more, "--json")

    return run


@pytest.fixture
def records(monkeypatch):
    """Those of the runs that would be trained."""
    trained = []

    def run(self, run):
        trained.append(self._record())
        return self._results([{"step": 1, "loss": 0, "tokens": 0, "passes": 0}])

    monkeypatch.setattr(job.Job, "run", run)
    return trained


def expected(name):
    return json.loads(Path(f"expected/{name}.json").read_text())


def test_a_paused_run_keeps_the_cached_tokens_and_its_vocabulary(repeat):
    outcome = repeat("paused", PAUSED)
    assert outcome.json["step"] == 4
    assert "talk: keeping to the text that an earlier release read" in outcome.err
    assert "trained on its held-out lines too" in outcome.err


@both_releases
def test_without_those_tokens_it_is_refused_with_a_remedy_that_works(repeat):
    outcome = repeat("paused", PAUSED, cache="empty")
    assert outcome.code == 2
    assert "`structgen corpus SOURCE --out old.txt`" in outcome.err
    old_text = {"--corpus=talk": "--corpus=old.txt"}
    assert repeat("paused", PAUSED, cache="empty", instead=old_text).json["step"] == 4


def test_it_goes_on_if_the_corrected_reader_gives_the_same_tokens(repeat):
    Path("talk/range.cha").unlink()
    assert repeat("paused", PAUSED, cache="empty").json["step"] == 4


@both_releases
@pytest.mark.parametrize("cache", ["cache", "empty"])
@pytest.mark.parametrize("name", ["finished", "perplexity"])
def test_what_is_finished_stays_finished(repeat, name, cache):
    assert expected(name)["printed"].items() <= repeat(name, cache=cache).json.items()


@both_releases
def test_damaged_tokens_count_as_gone(repeat):
    for path in Path("cache").rglob("tokens.bin"):
        path.write_bytes(bytes(path.stat().st_size))
    assert repeat("finished").json["finished"]
    assert "the cache lacks the old tokens" in repeat("paused", PAUSED).err


@both_releases
@pytest.mark.parametrize(
    ("name", "changed", "cache"),
    [
        ("paused", "talk/exact.cha", "cache"),
        ("paused", "talk/exact.cha", "empty"),
        ("finished", "dev/exact.cha", "cache"),
        ("finished", "books/a.txt", "empty"),
        ("perplexity", "dev/exact.cha", "cache"),
        ("experiment", "talk/exact.cha", "empty"),
    ],
)
def test_files_that_really_changed_are_still_refused(repeat, name, changed, cache):
    Path(changed).write_text(Path(changed).read_text().replace("heron", "otter"))
    outcome = repeat(name, cache=cache)
    assert outcome.code == 2
    assert "new --out" in outcome.err


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("finished", "--rates=1,2"),
        ("finished", "--gin=GPT2.heads=2"),
        ("finished", "--held-out=talk/../books/b.txt"),
        ("perplexity", "--limit=1"),
        ("perplexity", "--data=talk"),
    ],
)
def test_a_finished_run_without_its_tokens_is_not_taken_for_another(repeat, name, option):
    outcome = repeat(name, option, cache="empty")
    assert outcome.code == 2
    assert "new --out" in outcome.err


def test_a_run_that_began_on_its_held_out_file_goes_on_and_says_so(repeat):
    outcome = repeat("paused-with-a-leak", PAUSED, cache="empty")
    assert outcome.json["step"] == 4
    assert "books/b.txt: is also trained on. The run began that way" in outcome.err
    assert repeat("paused-with-a-leak", "--out=new").code == 2


@pytest.mark.parametrize("name", ["experiment", "smoke", "structure", "structure-with-a-leak"])
def test_a_finished_experiment_has_nothing_to_redo_and_the_same_labels(repeat, name):
    summary, released = repeat(name, "--dry-run", cache="empty").json, expected(name)["printed"]
    assert [(s["name"], s["labels"], s["status"]) for s in summary["stages"]] == [
        (s["name"], s["labels"], "done") for s in released["stages"]
    ]
    assert any("is also trained on" in note for note in summary["notes"]) == ("leak" in name)


@pytest.mark.parametrize("name", ["experiment", "structure"])
def test_a_half_finished_experiment_goes_on_with_the_text_that_it_has(
    repeat, records, monkeypatch, name
):
    stages = repeat(name, "--dry-run").json["stages"]
    last = Path(name, [stage["name"] for stage in stages if stage["kind"] == "pretrain"][-1])
    released = RunFolder(last).record()
    shutil.rmtree(last)
    monkeypatch.setattr(runner, "_conclude", lambda *_: {})
    repeat(name)
    assert [identity(record) for record in records] == [identity(released)]


@pytest.mark.parametrize("corpus", ["talk", "old.txt"])
def test_corrected_text_or_a_corrected_vocabulary_makes_another_cell(repeat, records, corpus):
    repeat("paused", "--out=new", instead={"--corpus=talk": f"--corpus={corpus}"})
    old, new = (identity(r, across_seeds=True) for r in (RunFolder("paused").record(), *records))
    assert old["vocabulary.fingerprint"] != new["vocabulary.fingerprint"]
    assert old["data.corpora.1.lines"] == 100
    assert new["data.corpora.1.lines"] == (200 if corpus == "talk" else 100)


@pytest.mark.parametrize("unpacked", ["effdfa5"], indirect=True)
def test_what_the_second_readers_began_goes_on_with_their_text(repeat):
    outcome = repeat("paused")
    assert "talk: keeping to the text that an earlier release read" in outcome.err
    assert outcome.json["loss"] == pytest.approx(expected("paused")["printed"]["loss"], rel=1e-4)
    stages = repeat("experiment", "--dry-run", cache="empty").json["stages"]
    assert {stage["status"] for stage in stages} == {"done"}
