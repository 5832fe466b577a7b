import json
import runpy
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from structgen.families.sizes import named_architecture
from structgen.settings.schema import Layout, Optimizer, Training
from structgen.training import sharding
from structgen.training.trainer import Trainer

SCRIPT = str(Path(__file__).with_name("eight_devices.py"))
# Each layout, and the number of pieces that it must cut a weight matrix into.
LAYOUTS = {
    "(8, 1)": ({}, 1),
    "(4, 2)": ({"model_parallelism": 2}, 2),
    "(2, 4) in parts": ({"model_parallelism": 4, "microbatch_size": 4}, 4),
    "(8, 1) looped": ({"microbatch_size": 1, "shard_parameters": True, "layers": "looped"}, 8),
    "(4, 2) fully": ({"model_parallelism": 2, "shard_parameters": True, "rematerialize": True}, 8),
}


@pytest.fixture(scope="module")
def on_eight_devices():
    layouts = json.dumps({name: layout for name, (layout, _) in LAYOUTS.items()})
    return json.loads(subprocess.check_output([sys.executable, SCRIPT, layouts]))


@pytest.mark.parametrize("model", ["t5-smoke-nl1-dm128-kv32", "gpt2-smoke-nl1-nh4"])
def test_every_mesh_gives_the_losses_of_one_device(on_eight_devices, model):
    alone = runpy.run_path(SCRIPT)["train"](model, Layout())
    assert alone["losses"][-1] < alone["losses"][0]
    for name, (_, pieces) in LAYOUTS.items():
        split = on_eight_devices[model][name]
        assert split["losses"] == pytest.approx(alone["losses"], abs=1e-4), name
        assert split["params"] == [pieces], name
        # Adafactor keeps vectors in place of these matrices.
        assert split["optimizer"] == ([pieces] if "gpt2" in model else []), name


@pytest.mark.parametrize("model", ["llama-smoke-nl1", "gpt-neox-smoke-nl1", "roberta-smoke-nl3"])
def test_any_other_family_trains_alike_when_split_every_way(on_eight_devices, model):
    alone, split = runpy.run_path(SCRIPT)["train"](model, Layout()), on_eight_devices[model]
    assert split["losses"] == pytest.approx(alone["losses"], abs=1e-4)
    assert split["params"] == split["optimizer"] == [8]


def test_weights_are_gathered_once_for_all_microbatches(on_eight_devices):
    assert on_eight_devices["gpt2-smoke-nl1-nh4"]["(8, 1) looped"]["gathers"] == [1]


def test_a_batch_that_does_not_divide_is_refused(on_eight_devices):
    assert "12 does not divide over 8" in on_eight_devices["refusal"]
    assert "--batch-size 16" in on_eight_devices["refusal"]


@pytest.mark.parametrize(("platform", "layers"), [("tpu", "looped"), ("cuda", "stacked")])
@pytest.mark.parametrize(
    ("model", "algorithm"), [("t5-smoke", "adafactor"), ("gpt2-smoke", "adamw")]
)
def test_the_step_lowers_for_accelerators(model, algorithm, platform, layers):
    network = named_architecture(model, 200).network("bfloat16", rematerialize=True)
    training = Training(4, 4, 4, 0, dropout=0.1, dtype="bfloat16")
    layout = Layout(2, layers=layers)
    trainer = Trainer(network, training, Optimizer(algorithm, 0.01, 1, "linear"), layout)
    ids, mask = np.zeros((4, 3, 8), "i4"), np.ones((4, 3, 8), bool)
    batch = {"inputs": ids, "input_mask": mask, "targets": ids, "target_mask": mask}
    batch["dropout_seeds"] = np.zeros((4, 3), "u4")
    assert "bf16" in trainer.trace(batch).lower(lowering_platforms=(platform,)).as_text()


def test_xla_is_given_no_folder_of_its_own_in_the_cache():
    before = {name: value for name, value in jax.config.values.items() if "cache" in name}
    jax.config.update("jax_compilation_cache_dir", None)
    try:
        sharding.start_devices()
        assert jax.config.values["jax_compilation_cache_dir"].endswith("compiled")
        assert jax.config.values["jax_persistent_cache_enable_xla_caches"] == "none"
    finally:
        for name, value in before.items():
            jax.config.update(name, value)
