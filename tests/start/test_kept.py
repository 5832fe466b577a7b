"""A model stays loaded between calls, and never outlasts a change to its files."""

import json
import logging
import os
import shutil
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import structgen
from structgen import files
from structgen.families.sizes import named_architecture
from structgen.interop import kept, loading, t5x
from structgen.interop.model import Model
from structgen.models.host_weights import as_tree

TEXT, WEIGHTS = "the otter swims .", "model.safetensors"


@pytest.fixture(autouse=True)
def loads(monkeypatch):
    """The name of each model that has been read from its files."""
    names, read = [], loading.load_weights

    def counted(name, **options):
        names.append(name)
        return read(name, **options)

    kept.forget()
    monkeypatch.setattr(loading, "load_weights", counted)
    return names


def settled(folder):
    """Files from the present tick of the clock could still change unseen."""
    time.sleep(0.05)
    return folder


def bits(model):
    return structgen.surprisal(model, TEXT)["sentences"][0]["bits"]


def test_the_public_functions_share_one_load(save_model, loads, tmp_path):
    folder, pairs = settled(save_model()), tmp_path / "pairs.csv"
    pairs.write_text("good,bad\nthe otter swims .,the otter swim .\n")
    first, loaded = bits(folder), structgen.load(folder)
    structgen.predict(folder, "the", max_length=1)
    scores = structgen.evaluate(folder, suite="pairs", data=pairs)
    assert (bits(folder), len(loads)) == (first, 1)
    assert structgen.load(folder).language_model is loaded.language_model
    assert structgen.load(folder, dtype="bfloat16").language_model is not loaded.language_model
    kept.forget()
    assert (bits(folder), len(loads)) == (first, 2)
    assert structgen.evaluate(folder, suite="pairs", data=pairs) == scores


def test_weights_overwritten_in_place_are_loaded_again_and_leave_a_held_model_alone(save_model):
    folder, other = save_model(0), settled(save_model(1))
    before, after, path = bits(folder), bits(other), folder / WEIGHTS
    held, status = structgen.load(folder), path.stat()
    with path.open("r+b") as stream:
        stream.write((other / WEIGHTS).read_bytes())
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (path.stat().st_size, path.stat().st_ino) == (status.st_size, status.st_ino)
    assert bits(folder) == after != before
    assert held.surprisal(TEXT)["bits"].tolist() == before


def test_a_model_that_has_not_run_yet_outlives_its_file(save_model):
    expected, held = bits(save_model()), structgen.load(folder := save_model())
    (folder / WEIGHTS).write_bytes(b"")
    assert held.surprisal(TEXT)["bits"].tolist() == expected
    with pytest.raises(structgen.InputError, match="cannot be read"):
        bits(folder)


def test_a_clock_of_whole_seconds_hides_no_change(save_model, monkeypatch):
    folder, other, stamp = save_model(0), save_model(1), files.stamp
    second = time.time_ns() // 10**9 * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: second + 9 * 10**8)
    monkeypatch.setattr(
        files, "stamp", lambda path: stamp(path)._replace(modified_at=second, changed_at=second)
    )
    before = bits(folder)
    shutil.copyfile(other / WEIGHTS, folder / WEIGHTS)
    assert bits(folder) == bits(other) != before


def test_a_changed_setting_is_read_again(save_model):
    before = bits(folder := settled(save_model()))
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"activation_function": "relu"}))
    assert bits(folder) != before


def test_one_name_follows_its_link_and_the_working_folder(save_model, tmp_path, monkeypatch):
    folders = [save_model(0), settled(save_model(1))]
    for folder in folders:
        monkeypatch.chdir(folder.parent)
        (link := tmp_path / "latest").unlink(missing_ok=True)
        link.symlink_to(folder)
        assert bits("model") == bits(link) == bits(folder)


def test_a_run_gives_its_newest_checkpoint(tiny_run, tmp_path, loads):
    copy = shutil.copytree(tiny_run, tmp_path / "run")
    shutil.rmtree(copy / "checkpoints/2")
    assert all("step 1" in repr(structgen.load(settled(copy))) for _ in range(2))
    assert len(loads) == 1
    shutil.copytree(tiny_run / "checkpoints/2", copy / "checkpoints/2")
    assert "step 2" in repr(structgen.load(copy))
    assert "step 1" in repr(structgen.load(copy, step=1))


@pytest.mark.parametrize("has_handlers", [True, False])
def test_each_call_warns_once_that_a_run_is_unfinished(
    tiny_run, tmp_path, loads, capsys, monkeypatch, has_handlers
):
    monkeypatch.setattr(logger := logging.getLogger("structgen"), "propagate", False)
    monkeypatch.setattr(logger, "handlers", [logging.StreamHandler()] if has_handlers else [])
    shutil.rmtree((copy := shutil.copytree(tiny_run, tmp_path / "run")) / "checkpoints/2")
    for _ in range(2):
        structgen.load(settled(copy))
        assert capsys.readouterr().err == f"{copy} is unfinished: using step 1 of 2.\n"
    assert len(loads) == 1


def test_a_t5x_checkpoint_counts_as_soon_as_its_copy_is_whole(tiny_run, tmp_path):
    vocabulary = loading.load_any_vocabulary(tiny_run)
    architecture = named_architecture("t5-smoke-nl1", vocabulary.size)
    shapes = architecture.weight_shapes().items()
    for weight, name in enumerate(("copy", "later")):
        params = as_tree({path: np.full(shape, weight, np.float32) for path, shape in shapes})
        t5x.write_t5x(Model(name, architecture, params, vocabulary, {}), tmp_path / name)
    (copy := tmp_path / "copy").joinpath(t5x.NOTES).unlink()
    (copy / "checkpoint_5/state").mkdir(parents=True)
    assert not loading.load_model(settled(copy), keep=True).params["embedding"].any()
    whole = tmp_path / "later/checkpoint_0/state"
    shutil.copytree(whole, copy / "checkpoint_5/state", dirs_exist_ok=True)
    assert loading.load_model(copy, keep=True).params["embedding"].all()


def emptied(result):
    if isinstance(result, dict | list):
        for part in result.values() if isinstance(result, dict) else result:
            emptied(part)
        result.clear()


def test_threads_that_change_their_results_change_no_others(tiny_run, tmp_path, loads):
    (pairs := tmp_path / "pairs.csv").write_text("good,bad\nthe otter swims .,the otter swim .\n")

    def outcome(_):
        scores = structgen.evaluate(tiny_run, suite="pairs", data=pairs)
        text = json.dumps(results := [scores, structgen.surprisal(tiny_run, TEXT)])
        emptied(results)
        return text

    with ThreadPoolExecutor(2) as pool:
        assert len(set(pool.map(outcome, settled(range(4))))) == len(loads) == 1


def test_a_sweep_does_not_hold_a_large_model_beside_its_own(tiny_run, monkeypatch):
    monkeypatch.setattr(kept, "_BYTES_OF_OTHERS", 0)
    earlier = weakref.ref(structgen.load(settled(tiny_run)).language_model)
    assert earlier()
    structgen.surprisal(tiny_run, TEXT, checkpoints=1)
    assert earlier() is None


@pytest.mark.parametrize(("room", "left"), [(0, 1), (2**30, 4)])
def test_memory_is_bounded_and_freed_at_once(save_model, monkeypatch, room, left):
    monkeypatch.setattr(kept, "_BYTES_OF_OTHERS", room)
    folders = settled([save_model() for _ in range(6)])
    models = [weakref.ref(structgen.load(folder).language_model) for folder in folders]
    assert [model() is not None for model in models] == [False] * (6 - left) + [True] * left
