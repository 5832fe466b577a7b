"""`structgen check` passes a sound machine, and fails each fault that it looks for."""

import os

import jax
import pytest

import structgen
from structgen.stages import checking
from structgen.training import checkpoints, chips
from structgen.training.trainer import Trainer


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(checking, "_SECONDS_OF_PRODUCTS", 0.01)


def test_a_sound_machine_passes_and_keeps_nothing(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(chips.CHIPS, "made-up", chips.Chip("cpu", ("cpu",), 1e15, 1, 1))
    outcome = cli("check", "--out", tmp_path, "--json")
    report = outcome.json
    assert report["ok"]
    assert report["resumes"]
    assert os.listdir(tmp_path) == []
    assert (report["platform"], report["packages"]["jax"]) == ("cpu", jax.__version__)
    full, half = (report["steps"][dtype]["update_error"] for dtype in ("float32", "bfloat16"))
    assert full < checking.TOLERANCES["float32"] < half
    assert 0 < report["share_of_peak"] == report["flops"] / 1e15
    assert "Is another program using it?" in outcome.err


def test_wrong_steps_and_changed_checkpoints_fail_with_remedies(cli, monkeypatch):
    update, restore = Trainer.update, checkpoints.restore

    def with_half_the_batch(trainer, state, batches, step):
        halved = {name: array[::2].repeat(2, axis=0) for name, array in batches[0].items()}
        return update(trainer, state, [halved], step)

    def without_the_optimizer(*arguments):
        state = restore(*arguments)
        return state._replace(optimizer=jax.tree.map(lambda array: 0 * array, state.optimizer))

    monkeypatch.setattr(Trainer, "update", with_half_the_batch)
    monkeypatch.setattr(checkpoints, "restore", without_the_optimizer)
    outcome = cli("check")
    assert (outcome.code, outcome.out.count("FAILED")) == (1, 3)
    for message in ("step in float32 is", "step in bfloat16 is", "Try other storage"):
        assert message in outcome.err


def test_a_step_that_mixes_up_its_layers_fails(monkeypatch):
    def swapped(trainer, state):
        decoder = state.params["decoder"]
        decoder = decoder | {"layer_0": decoder["layer_1"], "layer_1": decoder["layer_0"]}
        return state._replace(params=state.params | {"decoder": decoder})

    for name in ("for_steps", "as_stored"):
        monkeypatch.setattr(Trainer, name, swapped)
    assert not checking._Trial().step_errors("bfloat16")["agrees"]


def test_an_accelerator_that_jax_does_not_use_is_a_problem(monkeypatch):
    monkeypatch.setattr("jax._src.hardware_utils.has_visible_nvidia_gpu", lambda: True)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert not list(checking._idle_accelerators())
    monkeypatch.setattr(checking, "_is_cpu_asked_for", lambda: False)
    (problem,) = checking._idle_accelerators()
    assert '".[cuda]"' in problem


def test_a_folder_that_cannot_be_written_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(structgen.InputError, match="cannot be made a folder"):
        structgen.check(out=tmp_path / "file")


@pytest.mark.parametrize("name", [name for name, c in chips.CHIPS.items() if c.platform == "tpu"])
def test_the_tpus_figures_are_those_that_jax_has(name):
    from jax._src.pallas.mosaic import tpu_info

    chip = chips.CHIPS[name]
    (version,) = set(map(tpu_info.chip_version_from_device_kind, chip.kinds))
    core, cores = tpu_info.get_tpu_info_for_chip(version, 1), chip.units_in_name
    theirs = (core.bf16_ops_per_second, core.hbm_capacity_bytes, core.mem_bw_bytes_per_second)
    ours = (chip.peak_flops, chip.memory_bytes, chip.bytes_per_second)
    assert ours == pytest.approx([cores * figure for figure in theirs], rel=0.005)
