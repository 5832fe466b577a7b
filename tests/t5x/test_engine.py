"""Unmodified T5X, run from our gin files."""

import importlib.util
import itertools
import json
import os
import shutil
import subprocess
import sys

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest

from structgen.interop.loading import load_model

pytestmark = pytest.mark.skipif(
    importlib.util.find_spec("t5x") is None, reason="T5X is not importable: see docs/interop.md"
)

NOUNS = ["newt", "raven", "yak", "zebra", "quail", "walrus", "unicorn", "vulture"]
SMOKE = ["t5x_configs/sizes/t5-smoke.gin"]
VARIANTS = {
    "shallow": {
        "files": SMOKE,
        "size": {"ENCODER_LAYERS": 1, "DECODER_LAYERS": 1, "MODEL_DIM": 128},
        "devices": 1,
        "pretraining": {},
        "network": {"num_encoder_layers": 1, "num_decoder_layers": 1, "emb_dim": 128}
        | {"mlp_activations": ("relu",), "logits_via_embedding": True},
    },
    # T5 1.1, split over two devices, and pre-trained into the layout of the public checkpoints.
    "deep": {
        "files": [*SMOKE, "t5x_configs/models/t5_1_1.gin"],
        "size": {"ENCODER_LAYERS": 3, "MODEL_DIM": 32, "Layout.model_parallelism": 2},
        "devices": 2,
        "pretraining": {"train.use_orbax": False},
        "network": {"num_encoder_layers": 3, "num_decoder_layers": 2, "emb_dim": 32}
        | {"mlp_activations": ("gelu", "linear"), "logits_via_embedding": False},
    },
}
SHORT = {"Training.batch_size": 8, "Decoding.batch_size": 8, "Decoding.max_length": 40}


def run_t5x(folder, run, gin_files, bindings, devices=1):
    command = [sys.executable, "-m", "t5x.eval" if run == "eval" else "t5x.train"]
    command += [f"--gin_file={path}" for path in [f"t5x_configs/t5x/{run}.gin", *gin_files]]
    command += [f"--gin.{name}={value!r}" for name, value in bindings.items()]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)}
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr[-4000:]


def write_examples(path, pairs):
    rows = [{"translation": {"prefix": "quest: ", "src": s, "tgt": t}} for s, t in pairs]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("t5x")
    (folder / "data").mkdir()
    for split, verb in {"train": "slept", "dev": "giggled", "test": "waited"}.items():
        pairs = [(f"the {n} has {verb} .", f"has the {n} {verb} ?") for n in NOUNS]
        write_examples(folder / "data" / f"{split}.jsonl", pairs)
    subjects = [f"the {noun} who hasn't read" for noun in NOUNS]
    pairs = [(f"{subject} has slept .", f"has {subject} slept ?") for subject in subjects]
    write_examples(folder / "data" / "gen.jsonl", pairs)
    lines = [
        f"the {a} has read to a {b} by my {c} ." for a, b, c in itertools.permutations(NOUNS, 3)
    ]
    (folder / "corpus.txt").write_text("\n".join(lines * 3))
    return folder


@pytest.fixture(scope="module", params=VARIANTS)
def trained(request, folder):
    """A variant, with the model dirs of its pre-training and its fine-tuning."""
    name, variant = request.param, VARIANTS[request.param]
    pretraining = {"MODEL_DIR": f"{name}-p", "CORPUS": "corpus.txt", "VOCABULARY": 150}
    pretraining |= {"Training.steps": 6, "Optimizer.warmup_steps": 1, **variant["pretraining"]}
    pretraining |= {"SpanCorruption.input_length": 32}
    finetuning = {"MODEL_DIR": f"{name}-f", "CHECKPOINT": f"{name}-p", "DATA": "data"}
    finetuning |= {"Training.steps": 4, **SHORT}
    for run, bindings in {"pretrain": pretraining, "finetune": finetuning}.items():
        run_t5x(folder, run, variant["files"], variant["size"] | bindings, variant["devices"])
    return variant, folder / f"{name}-p", folder / f"{name}-f"


def t5x_logits(checkpoint, network_config, inputs, previous):
    from t5x import checkpoints
    from t5x.examples.t5 import network

    if (checkpoint / "state").is_dir():
        with ocp.PyTreeCheckpointer() as reader:
            shapes = reader.metadata(checkpoint / "state").item_metadata.tree
            as_numpy = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), shapes)
            state = reader.restore(checkpoint / "state", restore_args=as_numpy)
    else:
        state = checkpoints.load_t5x_checkpoint(str(checkpoint))
    config = network.T5Config(256, num_heads=4, head_dim=16, mlp_dim=256, **network_config)
    apply = jax.jit(network.Transformer(config).apply, static_argnames="enable_dropout")
    everywhere = np.ones_like(previous)
    return apply({"params": state["target"]}, inputs, previous, everywhere, enable_dropout=False)


def logged(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_its_checkpoints_give_the_same_logits_here_and_after_export(trained, cli, tmp_path):
    import torch
    import transformers

    variant, pretrained, finetuned = trained
    # Longer than the maximum distance, so that every position bucket is used.
    inputs, targets = np.random.default_rng(0).integers(3, 100, (2, 2, 140))
    inputs[1, 90:] = 0
    previous = np.pad(targets[:, :-1], ((0, 0), (1, 0)))
    for checkpoint in (pretrained / "checkpoint_6", finetuned / "checkpoint_4"):
        expected = t5x_logits(checkpoint, variant["network"], inputs, previous)
        model = load_model(checkpoint)
        batch = {"inputs": inputs, "input_mask": inputs > 0, "targets": targets}
        apply = jax.jit(model.architecture.network().apply)
        ours = apply({"params": model.params}, batch)
        assert cli("export", checkpoint, "--out", tmp_path / checkpoint.name).code == 0
        exported = transformers.AutoModelForSeq2SeqLM.from_pretrained(tmp_path / checkpoint.name)
        theirs = exported(
            torch.tensor(inputs), torch.tensor(inputs > 0), decoder_input_ids=torch.tensor(previous)
        ).logits.detach()
        np.testing.assert_allclose(ours, expected, atol=1e-4)
        np.testing.assert_allclose(theirs, expected, atol=1e-4)


def test_fine_tuning_counts_its_own_steps_from_the_pre_trained_weights(trained):
    _, pretrained, finetuned = trained
    before, after = (
        [load_model(run / "checkpoint_0"), load_model(run)] for run in (pretrained, finetuned)
    )
    assert [model.origin["step"] for model in before + after] == [0, 6, 0, 4]
    fingerprints = [model.fingerprint() for model in before + after]
    assert fingerprints[0] != fingerprints[1] == fingerprints[2] != fingerprints[3]


def test_t5x_starts_from_ours_and_trains_and_scores_as_we_do(folder, cli, monkeypatch):
    """The training set is one batch, and there is no dropout: only rounding sets the runs apart.

    The model is T5 1.1, which is smooth. Rounding can switch a ReLU, and AdamW magnifies that.
    """
    monkeypatch.chdir(folder)
    settings = {"Training.steps": 40, "Training.checkpoint_every": 20, "Training.dropout": 0.0}
    settings |= {"Optimizer.learning_rate": 0.003, **SHORT}
    as_flags = [word for name, value in settings.items() for word in ("--gin", f"{name}={value}")]
    smooth = ["t5-smoke-nl1", "--gin-file", "t5x_configs/models/t5_1_1.gin"]
    for command in (
        ["pretrain", *smooth, "--corpus", "corpus.txt", "--steps", 2, "--out", "ours-p"],
        ["finetune", "ours-p", "--task", "question", "--data", "data", "--out", "ours", *as_flags],
        ["export", "ours-p", "--format", "t5x", "--out", "start"],
    ):
        assert (outcome := cli(*command)).code == 0, outcome.err

    bindings = {"MODEL_DIR": "theirs", "CHECKPOINT": "start", "DATA": "data", **settings}
    bindings["train/DatasetConfig.shuffle"] = False  # seqio's shuffling mixes successive passes.
    run_t5x(folder, "finetune", ["start/config.gin"], bindings)
    assert load_model("theirs/checkpoint_0").fingerprint() == load_model("ours-p").fingerprint()
    shutil.rmtree("theirs/checkpoint_40")
    run_t5x(folder, "finetune", ["start/config.gin"], bindings)
    start, ours, resumed = (
        np.concatenate([array.ravel() for array in jax.tree.leaves(load_model(name).params)])
        for name in ("start", "ours", "theirs")
    )
    assert np.linalg.norm(resumed - ours) < 1e-3 * np.linalg.norm(ours - start)

    bindings = {"OUTPUT_DIR": "scores", "CHECKPOINT": "theirs", "DATA": "data", "SPLIT": "dev"}
    run_t5x(folder, "eval", ["start/config.gin"], bindings | SHORT)
    rows = logged(folder / "scores/inference_eval/transformation-000040.jsonl")
    predictions = [row["prediction"] for row in rows]
    sources = [f"quest: the {noun} has giggled ." for noun in NOUNS]
    assert predictions == cli("predict", "theirs", *sources).out.splitlines()
    (metrics,) = logged(folder / "scores/inference_eval/transformation-metrics.jsonl")
    fronted = np.mean([prediction.startswith("has ") for prediction in predictions])
    assert metrics["main_auxiliary_accuracy"] == fronted > 0
