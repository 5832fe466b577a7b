"""What our gin files hand to T5X, without T5X."""

import importlib.resources
import re

import gin
import jax
import numpy as np
import pytest
from gin import config_parser

from structgen.errors import InputError
from structgen.families.t5 import T5
from structgen.interop import t5x_engine as engine
from structgen.settings import schema
from structgen.settings.schema import Optimizer
from structgen.tokens.vocabulary import IdVocabulary
from structgen.training.optimizers import build_optimizer

FILES = [f for f in importlib.resources.files("t5x_configs.t5x").iterdir() if f.suffix == ".gin"]


@pytest.fixture(autouse=True)
def pretraining():
    gin.parse_config_files_and_bindings(
        [f"t5x_configs/{name}.gin" for name in ("models/t5_1_0", "sizes/t5-mini", "runs/pretrain")],
        [],
        finalize_config=False,
    )
    yield
    gin.clear_config()


def fake_checkpoint(model_dir, step):
    (model_dir / f"checkpoint_{step}" / "state").mkdir(parents=True)
    (model_dir / f"checkpoint_{step}" / "state" / "_METADATA").touch()
    return str(model_dir / f"checkpoint_{step}")


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_the_gin_files_parse_and_name_only_what_exists(file):
    class Names(config_parser.ParserDelegate):
        configurable_reference = macro = lambda *_: None

    text = file.read_text()
    assert list(config_parser.ConfigParser(text, Names()))
    assert "://" not in text
    assert all(hasattr(engine, name) for name in re.findall(r"\bengine\.(\w+)", text))
    code = re.sub("#.*", "", text)
    for section, name in re.findall(r"@(\w+)/(\w+)/engine.setting", code):
        assert name in (vars(schema) | {"T5": T5})[section].__dataclass_fields__


def test_t5x_gets_the_papers_settings_and_their_overrides():
    gin.parse_config(["MODEL_DIM = 96", "include 't5x_configs/models/t5_1_1.gin'"])
    for name, value in {"Training/steps": 130_000, "T5/heads": 8, "T5/model_dim": 96}.items():
        with gin.config_scope(name):
            assert engine.setting() == value
    assert engine.activations() == ("gelu", "linear")
    assert engine.corrupted_lengths() == {"inputs": 128, "targets": 29}
    assert "SpanCorruption.noise_density = 0.15" in engine.corpus_settings()
    assert [engine.padded_rows(IdVocabulary(size, 0)) for size in (128, 129)] == [128, 256]


def test_adafactor_with_a_plain_state_makes_the_same_updates():
    gin.parse_config(["Training.steps = 4", "Optimizer.warmup_steps = 0"])
    random = np.random.default_rng(0)
    params = {"factored": random.random((128, 130), np.float32), "scale": np.ones(5, np.float32)}

    def third_update(optimizer):
        state = optimizer.init(params)
        for power in (1, 2, 3):
            gradients = jax.tree.map(lambda array: array**power, params)  # noqa: B023
            updates, state = jax.jit(optimizer.update)(gradients, state, params)
        return updates

    ours = build_optimizer(Optimizer("adafactor", 0.005, 0, "linear"), 4)
    jax.tree.map(np.testing.assert_array_equal, *map(third_update, (engine.optimizer(), ours)))
    assert all(isinstance(leaf, jax.Array) for leaf in engine.optimizer().init(params))


@pytest.mark.parametrize(
    ("binding", "message"),
    [
        ("Training.steps = 100", "warmup_steps = 2000 is more than the run's 100"),
        ("Training.checkpoint_ratio = 2", "T5X spaces its checkpoints evenly"),
        ("T5.max_distance = 64", "has it fixed at 128"),
        ("TRAIN_STEPS = 100", "Unknown gin macro 'TRAIN_STEPS'"),
    ],
)
def test_settings_that_t5x_would_ignore_or_misread_are_refused(tmp_path, binding, message):
    def start():
        engine.optimizer()
        engine.activations()
        engine.output_folder(str(tmp_path), IdVocabulary(9, 0))

    start()
    gin.parse_config(binding)
    with pytest.raises(InputError, match=message):
        start()


def test_a_resumed_run_does_not_replay_its_data(tmp_path):
    assert engine.data_seed(str(tmp_path / "new")) == 42
    fake_checkpoint(tmp_path, 500)
    assert engine.data_seed(str(tmp_path)) == 542


def test_a_run_keeps_its_vocabulary_and_refuses_another(tmp_path):
    first, second = str(tmp_path / "first"), str(tmp_path / "second")
    with pytest.raises(InputError, match="--format t5x"):
        engine.checkpoint_path(first)
    checkpoint = fake_checkpoint(tmp_path / "first", 3)
    assert engine.checkpoint_path(first) == checkpoint
    with pytest.raises(InputError, match="holds no vocabulary"):
        engine.vocabulary_beside(checkpoint)
    engine.output_folder(first, IdVocabulary(9, 0))
    assert engine.vocabulary_beside(checkpoint) == f"{first}/vocabulary"
    for folder, start in [(first, None), (second, checkpoint)]:
        with pytest.raises(InputError, match="another vocabulary"):
            engine.output_folder(folder, IdVocabulary(10, 0), start)
    with pytest.raises(InputError, match="holds CHECKPOINT"):
        engine.output_folder(first, IdVocabulary(9, 0), checkpoint)


def test_fine_tuning_takes_every_weight_and_nothing_else():
    stored = {"target": {"layers_0": {"a": 1}, "layers_1": {"a": 2}}, "state": {"step": 9}}
    assert engine.weights_only(stored, stored) == {"target": stored["target"]}
    assert engine.weights_only(stored, stored, is_resuming=True) == stored
    shallow = {"target": {"layers_0": {"a": 1}}}
    older_layout = {"target": {"layers_0": {"a": {"driver": "zarr", "kvstore": {"path": "a"}}}}}
    assert engine.weights_only(older_layout, shallow) == older_layout
    with pytest.raises(InputError, match=r"1 extra \(layers_1/a"):
        engine.weights_only(stored, shallow)
    with pytest.raises(InputError, match=r"1 missing \(layers_1/a"):
        engine.weights_only(shallow, stored)
