"""A model stays loaded between calls, and never outlasts a change to its files."""

import json
import os
import shutil
import time
import weakref

import pytest

import structgen
from structgen import files
from structgen.interop import kept, loading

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


@pytest.mark.parametrize(("room", "left"), [(0, 1), (2**30, 4)])
def test_memory_is_bounded_and_freed_at_once(save_model, monkeypatch, room, left):
    monkeypatch.setattr(kept, "_BYTES_OF_OTHERS", room)
    folders = settled([save_model() for _ in range(6)])
    models = [weakref.ref(structgen.load(folder).language_model) for folder in folders]
    assert [model() is not None for model in models] == [False] * (6 - left) + [True] * left
