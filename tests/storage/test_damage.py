"""Any stored file, cut or zeroed at any byte, gives the right result or a message that names it."""

import json
import os
import shutil
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import structgen
from structgen import files
from structgen.corpora import open_corpus
from structgen.errors import InputError
from structgen.eval.stored.run_sets import find_runs
from structgen.interop.loading import load_model
from structgen.mixtures import count_words, prepared
from structgen.reporting import provenance
from structgen.tokens import cache
from structgen.tokens.store import TokenStore
from structgen.tokens.vocabularies import trained_vocabulary
from structgen.training import checkpoints, metrics
from structgen.training.run_folder import RunFolder
from structgen.training.trainer import State

MODEL = "t5-smoke-nl1-dm8-ff8-nh1-kv8"
OPTIONS = {"steps": 4, "checkpoint_every": 2, "batch_size": 4, "learning_rate": 0.01}
# A longer trial of whole commands: STRUCTGEN_TEST_DAMAGES=300.
DAMAGES = int(os.environ.get("STRUCTGEN_TEST_DAMAGES", "3"))

sharing_fixtures = settings(suppress_health_check=list(HealthCheck))


def stored_files(*folders):
    """In an order that does not depend on the random names that Orbax gives."""
    paths = (path for folder in folders for path in Path(folder).rglob("*") if path.is_file())
    sized = (path for path in paths if path.stat().st_size and "tensorboard" not in path.parts)
    return sorted(sized, key=lambda path: (path.parent, path.stat().st_size))


def damage(data, path):
    """Cuts the file, or zeroes some of it. Returns what it held."""
    whole = path.read_bytes()
    line_ends = [at for at, byte in enumerate(whole[:-1], 1) if byte == ord("\n")]
    start = data.draw(st.integers(0, len(whole) - 1) | st.sampled_from([0, *line_ends]), "byte")
    zeros = data.draw(st.sampled_from([None, 1, 64, len(whole)]), "zeros")
    end = len(whole) if zeros is None else min(start + zeros, len(whole))
    path.write_bytes(whole[:start] + (bytes(end - start) if zeros else b"") + whole[end:])
    return whole


def finetune(**more):
    return structgen.finetune(MODEL, task="question", data="splits", out="run", **OPTIONS | more)


def weights():
    return load_model("run").fingerprint()


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """The cache, and a run as it was when `paused` at step 3, and when `finished`."""
    home = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(Path(__file__).parents[1] / "formats/1.tar.xz", home, filter="data")
    shutil.rmtree(home / "run")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        patch.setenv("STRUCTGEN_CACHE", "cache")
        finetune(stop_after=3)
        shutil.copytree("run", "paused")
        expected = finetune(), weights(), Path("run/metrics.jsonl").read_text()
        os.rename("run", "finished")
    return home, expected


@pytest.fixture
def fresh(stored, tmp_path, monkeypatch):
    """Lays out a whole copy of one state as `run`, and returns what finishing it must give."""
    home, expected = stored
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STRUCTGEN_CACHE", "cache")

    def lay_out(state):
        for source, name in ((state, "run"), ("cache", "cache"), ("splits", "splits")):
            shutil.rmtree(name, ignore_errors=True)
            shutil.copytree(home / source, name)
        return expected

    return lay_out


@settings(sharing_fixtures, max_examples=DAMAGES)
@given(st.sampled_from(["paused", "finished"]), st.data())
def test_a_run_ends_right_or_names_the_file(fresh, state, data):
    results, right_weights, _ = fresh(state)
    # By name first, or nearly every draw would be one of a checkpoint's many files.
    paths = stored_files("run", "cache")
    kind = data.draw(st.sampled_from(sorted({path.suffix or path.parent.name for path in paths})))
    path = data.draw(st.sampled_from([p for p in paths if kind == (p.suffix or p.parent.name)]))
    damage(data, path)
    try:
        outcome = finetune(), weights()
    except InputError as error:
        outcome = str(error)
    is_repaired = not path.is_relative_to("run/vocabulary") and path.name != "run.json"
    assert outcome == (results, right_weights) or (not is_repaired and path.name in outcome)


@settings(sharing_fixtures, max_examples=40)
@given(st.data())
def test_no_change_to_a_checkpoint_or_a_log_goes_unnoticed(stored, data):
    run = RunFolder(stored[0] / "finished")
    paths = stored_files(run.checkpoints / "4")
    path = data.draw(st.sampled_from(paths) | st.just(Path(run.metrics_file)))
    whole = damage(data, path)
    try:
        finding = checkpoints.damage(run.checkpoints, 4) or metrics.damage(
            run.metrics_file, run.results()
        )
        assert finding is None if path.read_bytes() == whole else str(path) in finding
    finally:
        path.write_bytes(whole)


@settings(sharing_fixtures, max_examples=25)
@given(st.data())
def test_a_damaged_entry_of_the_cache_is_built_again(tmp_path, monkeypatch, caplog, data):
    monkeypatch.setenv("STRUCTGEN_CACHE", str(tmp_path / "cache"))
    (tmp_path / "text.txt").write_text("the yak sleeps .\nsome newts do not giggle .\n" * 20)
    corpus = open_corpus([tmp_path / "text.txt"])

    def read():
        vocabulary = trained_vocabulary([corpus], 260, "byte-pair")
        tokens = cache.cached_tokens(corpus, vocabulary, end_lines=True)
        text = prepared.StoredText(prepared.store_text(corpus.lines(), "key"))
        ids = [tokens[index].tolist() for index in range(len(tokens))]
        return vocabulary.stored, ids, count_words(corpus, "text"), list(text.lines())

    expected = read()
    path = data.draw(st.sampled_from(stored_files(tmp_path / "cache")))
    whole = damage(data, path)
    is_harmless = path.read_bytes() in (whole, whole[:-1] if path.suffix == ".json" else None)
    caplog.clear()
    assert read() == expected
    assert is_harmless or (path.name in caplog.text and path.read_bytes() == whole)


@settings(sharing_fixtures, max_examples=25)
@given(st.data())
def test_a_damaged_structural_corpus_is_named(tmp_path, data):
    def read():
        record = structgen.write_structures("random", tmp_path / "ids", tokens=1024)
        store = TokenStore(tmp_path / "ids")
        return record, store.tokens.tolist(), store.offsets.tolist()

    expected = read()
    whole = damage(data, path := data.draw(st.sampled_from(stored_files(tmp_path))))
    try:
        outcome = read()
    except InputError as error:
        outcome = str(error)
    path.write_bytes(whole)
    assert outcome == expected or path.name in outcome


def largest(folder):
    return max(stored_files(folder), key=lambda path: path.stat().st_size * ("d" in path.parts))


def test_a_run_steps_back_past_zeroed_arrays_to_the_same_weights(fresh, caplog):
    results, right_weights, log = fresh("paused")
    whole = (path := largest("run/checkpoints/3/params")).read_bytes()
    path.write_bytes(whole[:-50] + bytes(8) + whole[-42:])
    with pytest.raises(InputError, match=f"{path} has changed"):
        weights()
    assert finetune(keep_checkpoints=1) == results
    assert weights() == right_weights
    assert f"{path} has changed. Stepping back from the checkpoint of step 3." in caplog.text
    assert "from the start" not in caplog.text
    assert os.listdir("run/checkpoints") == ["4"]
    assert Path("run/metrics.jsonl").read_text() == log


def test_a_run_steps_back_past_a_cut_log_and_a_cut_checkpoint_without_checksums(fresh, caplog):
    results, right_weights, log = fresh("paused")
    path = Path("run/metrics.jsonl")
    path.write_text("".join(path.read_text().splitlines(True)[:-1]))
    shutil.rmtree("run/.checksums")
    os.truncate(largest("run/checkpoints/2/params"), 10)
    assert finetune() == results
    assert weights() == right_weights
    assert path.read_text() == log
    for warning in (f"{path} is damaged", "checkpoints/2/params: cannot be", "from the start"):
        assert warning in caplog.text


@settings(sharing_fixtures, max_examples=10)
@given(st.data())
def test_a_zeroed_sector_is_found_without_checksums(fresh, data):
    fresh("finished")
    shutil.rmtree("run/.checksums")
    assert checkpoints.damage(RunFolder("run").checkpoints, 4) is None
    whole = (path := largest("run/checkpoints/4/params")).read_bytes()
    start = data.draw(st.integers(0, len(whole) - 512))
    path.write_bytes(whole[:start] + bytes(512) + whole[start + 512 :])
    with pytest.raises(InputError, match=f"{path} is partly zeroed"):
        weights()


def test_zeros_among_the_weights_are_no_damage(tmp_path):
    params = {
        str(count): np.random.default_rng(count).normal(size=100_000).astype(np.float32)
        for count in (16, 127, 128, 200, 1000, 100_000)
    }
    for count, array in params.items():
        array[-int(count) - 1 : -1] = 0
    folder = RunFolder(tmp_path).checkpoints
    checkpoints.begin_save(folder, 1, State(params, {"count": 0}))()
    shutil.rmtree(tmp_path / ".checksums")
    assert checkpoints.damage(folder, 1) is None


@pytest.mark.parametrize("loss", ["optimizer", "checksums", "memory"])
def test_a_finished_run_with_whole_weights_is_left_alone(fresh, monkeypatch, loss):
    results, _, _ = fresh("finished")
    if loss == "optimizer":
        shutil.rmtree("run/checkpoints/4/optimizer")
    elif loss == "checksums":
        os.truncate("run/.checksums/checkpoints/4.json", 0)
    else:
        monkeypatch.setattr("resource.getrlimit", lambda _: (1000, 1000))
    before = stored_files("run/checkpoints")
    assert finetune() == results
    assert stored_files("run/checkpoints") == before


@pytest.mark.parametrize(("kept_lines", "has_checkpoints"), [(-1, True), (0, False)])
def test_a_finished_result_stands_when_its_log_is_cut(fresh, caplog, kept_lines, has_checkpoints):
    results, _, log = fresh("finished")
    Path("run/metrics.jsonl").write_text("".join(log.splitlines(True)[:kept_lines]))
    if not has_checkpoints:
        shutil.rmtree("run/checkpoints")
    assert finetune() == results
    assert json.loads(Path("run/results.json").read_text()).items() >= results.items()
    assert "run/metrics.jsonl is damaged or cut short" in caplog.text
    assert finetune(mean_from_step=4)["mean"]["steps"] == [4]
    (group,) = find_runs(["run"])
    assert group.runs[0].done
    assert any("metrics.jsonl is damaged" in note for note in provenance.progress(group, []))


@pytest.mark.parametrize("name", ["gen.jsonl", "gen-4.txt"])
def test_a_runs_predictions_are_not_scored_once_they_are_cut(fresh, name):
    results, _, _ = fresh("finished")
    paths = ("run/predictions/gen.jsonl", "run/predictions/gen-4.txt")
    assert structgen.score("question", *paths).items() >= results["checkpoints"][-1]["gen"].items()
    path = Path("run/predictions", name)
    path.write_bytes(path.read_bytes()[:-2])
    with pytest.raises(InputError, match=f"{name} is cut short"):
        structgen.score("question", *paths)


def test_generated_splits_that_are_cut_at_the_end_of_a_line_are_named(tmp_path, caplog):
    line = '{"translation": {"src": "a b", "tgt": "b a", "prefix": "swap: "}}\n'
    (path := tmp_path / "train.jsonl").write_text(line * 2)
    for split in ("test", "gen"):
        (tmp_path / f"{split}.jsonl").write_text(line.replace("a b", f"a {split}"))
    record = {"sha256": {path.name: files.file_digest(path)}}
    files.write_record(tmp_path / "transformations.json", record, 1)
    for lines in (2, 1):
        path.write_text(line * lines)
        structgen.load_splits(tmp_path)
        assert (f"{path}: has been changed or cut short" in caplog.text) == (lines == 1)


def test_an_experiment_with_a_damaged_plan_is_not_reported_as_loose_runs(fresh):
    fresh("finished")
    files.write_record("stages/finetune--run.json", {"done": True}, 1)
    Path("experiment.json").write_bytes(bytes(100))
    with pytest.raises(InputError, match=r"experiment\.json: broken JSON"):
        find_runs(["."])


def flip_a_bit(step, part):
    """Saves a checkpoint again, with the highest bit of one number's exponent flipped."""
    path = Path("run/checkpoints", str(step), part).absolute()
    with ocp.StandardCheckpointer() as checkpointer:
        arrays, structure = jax.tree.flatten(checkpointer.restore(path))
        index = max(range(len(arrays)), key=lambda at: arrays[at].size)
        arrays[index] = np.array(arrays[index])
        arrays[index].view(np.uint32).flat[np.abs(arrays[index] - 0.5).argmin()] ^= 1 << 30
        checkpointer.save(path, jax.tree.unflatten(structure, arrays), force=True)
    shutil.rmtree("run/.checksums")


def test_absurd_weights_are_refused_without_checksums(fresh):
    results, right_weights, _ = fresh("finished")
    flip_a_bit(4, "params")
    with pytest.raises(InputError, match=r"4/params: holds a number as large as .* delete"):
        weights()
    shutil.rmtree("run/checkpoints/4")
    assert finetune() == results
    assert weights() == right_weights


@pytest.mark.parametrize("part", ["params", "optimizer"])
def test_a_run_steps_back_past_absurd_numbers(fresh, part, caplog):
    results, right_weights, _ = fresh("paused")
    flip_a_bit(3, part)
    assert finetune() == results
    assert weights() == right_weights
    assert f"3/{part}: holds a number as large as" in caplog.text
