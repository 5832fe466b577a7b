import importlib.resources
import re

import numpy as np
import pytest

from structgen.errors import InputError
from structgen.families.sizes import parse_architecture, sizes
from structgen.families.t5 import T5
from structgen.settings.bindings import read_settings
from structgen.settings.schema import Optimizer, SpanCorruption, Training

CONFIGS = importlib.resources.files("t5x_configs")


@pytest.mark.parametrize(
    ("run", "training", "optimizer"),
    [
        ("pretrain", (130_000, 16, 10_000, 42), ("adafactor", 0.005, 2000, "linear")),
        (
            "finetune",
            (7810, 128, 500, 42),
            ("adamw", 5e-5, 0, "linear", 1.0, 0.0, 0.9, 0.999, 1e-8),
        ),
        ("structure", (5000, 512, 1000, 21), ("adamw", 6e-4, 1000, "linear", 1.0, 0.1, 0.9, 0.95)),
        (
            "language",
            (3800, 128, 500, 8),
            ("adamw", 4e-4, 190, "linear", 1.0, 0.1, 0.9, 0.98, 1e-6),
        ),
    ],
)
def test_the_defaults_are_the_papers(run, training, optimizer):
    settings = read_settings(run)
    assert settings[Training] == Training(*training, dropout=0.1, dtype="float32")
    assert settings[Optimizer] == Optimizer(*optimizer)


@pytest.mark.parametrize("size", sizes())
def test_a_size_file_holds_only_dimensions(size):
    lines = (CONFIGS / "sizes" / f"{size}.gin").read_text().splitlines()
    if "v1_1" in size:  # T5X reads the file alone, and knows nothing of its name.
        variant, _, *lines = lines
        assert variant == "include 't5x_configs/models/t5_1_1.gin'"
    assert all(re.fullmatch(r"[A-Z_]+ = \d+", line) for line in lines)
    assert len(read_settings(None, size=parse_architecture(size)).sections) == 1


def test_steps_rescales_warmup_unless_a_binding_sets_it():
    assert read_settings("pretrain", {"steps": 1300})[Optimizer].warmup_steps == 20
    overrides = {"steps": 1300, "gin": ["Optimizer.warmup_steps = 7"]}
    assert read_settings("pretrain", overrides)[Optimizer].warmup_steps == 7


def test_a_schedule_with_its_own_end_does_not_depend_on_the_steps():
    end = {"Optimizer.decay_until": 5000}
    for settings in (
        read_settings("pretrain", {"steps": 1300, "gin": "Optimizer.decay_until = 5000"}),
        read_settings("pretrain", {"steps": 1300}, changes=end),
    ):
        assert settings[Optimizer].warmup_steps == 2000
    with pytest.raises(InputError, match="steps = 5001 is past"):
        read_settings("pretrain", {"steps": 5001}, changes=end)


def test_files_as_users_save_them_and_shipped_files_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (
        "\ufeff# mine\r\nHEADS = 2\r\n\r\nRATE = 0.25\r\nSpanCorruption.noise_density = %RATE\r\n"
    )
    (tmp_path / "mine.gin").write_bytes(text.encode())
    overrides = {"gin_files": ["mine.gin", "t5x_configs/models/t5_1_1.gin"]}
    settings = read_settings("pretrain", overrides, parse_architecture("t5-small-el2"))
    assert settings[T5] == T5(1, 2, 6, 512, 2048, 2, 64, "gated-gelu", False)
    assert settings[SpanCorruption].noise_density == 0.25


@pytest.mark.parametrize(("steps", "warmup"), [("", 100), ("Training.steps = 2000", 50)])
def test_a_files_warmup_is_rescaled_only_along_with_its_steps(tmp_path, steps, warmup):
    (tmp_path / "mine.gin").write_text(f"{steps}\nOptimizer.warmup_steps = 100")
    settings = read_settings("pretrain", {"steps": 1000, "gin_files": tmp_path / "mine.gin"})
    assert settings[Optimizer].warmup_steps == warmup


def test_a_lone_binding_and_numpy_numbers():
    training = read_settings("pretrain", {"seed": np.int64(3), "gin": "Training.dropout=0"})[
        Training
    ]
    assert (training.seed, training.dropout) == (3, 0)


def test_the_saved_config_gives_the_same_settings_but_leaves_the_model_alone(tmp_path):
    changed = read_settings(
        "finetune", {"steps": 9, "gin": ["T5.heads=3"]}, parse_architecture("t5-tiny-nl2")
    )
    (tmp_path / "config.gin").write_text(changed.as_gin())
    reused = read_settings(
        "finetune", {"gin_files": [tmp_path / "config.gin"]}, parse_architecture("t5-base")
    )
    assert reused[T5].encoder_layers == 12
    assert reused.sections | {T5: changed[T5]} == changed.sections


@pytest.mark.parametrize(
    ("binding", "message"),
    [
        ("include 'code/absent.gin'", "cannot be read"),
        ("Training.stepz = 3", "Did you mean 'Training.steps'"),
        ("Trainer.steps = 3", "Unknown setting"),
        ("HEAD = 3", "Unknown setting 'HEAD'"),
        ("scope/Training.seed = 3", "Unknown setting"),
        ("Training.dropout = %NOTHING", "%NOTHING has no value"),
        ("Decoding.max_length = 3", "has no effect"),
        ("T5.vocab_size = 3", "Unknown setting"),
        ("Training.dtype = bfloat16", "text in quotes"),
        ("Training.dtype = 'float16'", "'float32' or 'bfloat16'"),
        ("Training.dropout = 1.0", "less than 1"),
        ("Training.seed = 'a'", "valid integer"),
        ("Training.seed = (", "Write Section.name = value"),
        ("Training.steps = 50", "use --steps"),
        ("Training.batch_size = 4", "disagree"),
        ("Optimizer.weight_decay = 0.1", "no effect on Adafactor"),
    ],
)
def test_no_binding_is_ignored(binding, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_settings(
            "pretrain", {"gin": [binding], "batch_size": 8}, parse_architecture("t5-smoke")
        )


def test_a_trained_model_keeps_its_architecture():
    with pytest.raises(InputError, match="has no effect"):
        read_settings("finetune", {"gin": ["T5.heads = 2"]})
