"""T5X checkpoints, without T5X. tests/t5x checks the same against T5X itself."""

import dataclasses
import shutil

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest
import tensorstore
from flax import serialization, traverse_util

from structgen.errors import InputError
from structgen.families.sizes import named_architecture, parse_architecture
from structgen.families.t5 import T5
from structgen.interop.loading import stored_architecture
from structgen.interop.model import Model
from structgen.interop.t5x import is_t5x_checkpoint, load_t5x, pass_on_notes, write_t5x
from structgen.settings.bindings import read_settings
from structgen.tokens.vocabulary import IdVocabulary

ROWS, WIDTH, HIDDEN, HEADS, INNER = 11, 6, 10, 2, 8


def t5x_weights(v1_1=False):
    """One encoder layer and two decoder layers, under T5X's names."""
    shapes = {"token_embedder/embedding": (ROWS, WIDTH)}
    if v1_1:
        shapes["decoder/logits_dense/kernel"] = (WIDTH, ROWS)
    for stack in ("encoder", "decoder"):
        shapes[f"{stack}/relpos_bias/rel_embedding"] = (HEADS, 32)
        shapes[f"{stack}/{stack}_norm/scale"] = (WIDTH,)
    encoder = (["attention"], ["attention", "mlp"])
    decoder = (
        ["self_attention", "encoder_decoder_attention"],
        ["self_attention", "cross_attention", "mlp"],
    )
    layers = {"encoder/layers_0": encoder, "decoder/layers_0": decoder, "decoder/layers_1": decoder}
    for layer, (blocks, norms) in layers.items():
        shapes |= {f"{layer}/pre_{norm}_layer_norm/scale": (WIDTH,) for norm in norms}
        for block in blocks:
            for name in ("query", "key", "value"):
                shapes[f"{layer}/{block}/{name}/kernel"] = (WIDTH, INNER)
            shapes[f"{layer}/{block}/out/kernel"] = (INNER, WIDTH)
        for name in ("wi_0", "wi_1") if v1_1 else ("wi",):
            shapes[f"{layer}/mlp/{name}/kernel"] = (WIDTH, HIDDEN)
        shapes[f"{layer}/mlp/wo/kernel"] = (HIDDEN, WIDTH)
    random = np.random.default_rng(0)
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def train_state(weights, step):
    optimizer = {"step": np.array(step), "param_states": {"moment": np.ones(3)}}
    return {"target": traverse_util.unflatten_dict(weights, sep="/"), "state": optimizer}


def save_orbax(folder, weights, step=7):
    with ocp.PyTreeCheckpointer() as checkpointer:
        checkpointer.save(folder / f"checkpoint_{step}" / "state", train_state(weights, step))
    return folder / f"checkpoint_{step}"


def save_msgpack(folder, weights, step=7):
    checkpoint, index = folder / f"checkpoint_{step}", dict(weights)
    for name, array in weights.items():
        if array.ndim == 2:
            stored = f"target.{name.replace('/', '.')}"
            store = {"driver": "file", "path": str(checkpoint / stored)}
            tensorstore.open(
                {"driver": "zarr", "kvstore": store},
                create=True,
                dtype="float32",
                shape=array.shape,
            ).result().write(array).result()
            index[name] = {"driver": "zarr", "kvstore": {"driver": "gfile", "path": f"{stored}/"}}
    contents = {"version": 3, "optimizer": train_state(index, step)}
    (checkpoint / "checkpoint").write_bytes(serialization.msgpack_serialize(contents))
    return checkpoint


@pytest.fixture
def model(tmp_path):
    loaded = load_t5x(save_orbax(tmp_path / "source", t5x_weights(v1_1=True)))
    return dataclasses.replace(loaded, vocabulary=IdVocabulary(ROWS, 0))


@pytest.mark.parametrize("save", [save_orbax, save_msgpack])
@pytest.mark.parametrize(("v1_1", "activation"), [(False, "relu"), (True, "gated-gelu")])
def test_shapes_give_the_architecture_and_the_rest_is_stated(
    tmp_path, caplog, save, v1_1, activation
):
    weights = t5x_weights(v1_1)
    model = load_t5x(save(tmp_path, weights))
    assert model.architecture == T5(ROWS, 1, 2, WIDTH, HIDDEN, HEADS, 4, activation, not v1_1)
    assert stored_architecture(str(tmp_path)) == model.architecture
    assert (model.vocabulary, model.origin) == (None, {"kind": "t5x", "step": 7})
    assert f"Assuming {activation}, and a maximum distance of 128" in caplog.text
    decoder = model.params["decoder"]
    assert (decoder["position_bias"] == weights["decoder/relpos_bias/rel_embedding"].T).all()
    key = decoder["layer_1"]["cross_attention"]["key"]["kernel"]
    assert (key == weights["decoder/layers_1/encoder_decoder_attention/key/kernel"]).all()


def test_a_model_dir_means_its_last_whole_checkpoint(tmp_path):
    assert not is_t5x_checkpoint(tmp_path)
    assert not is_t5x_checkpoint(tmp_path / "absent")
    for step in (9, 10, 11):
        last = save_orbax(tmp_path, t5x_weights(), step)
    last.rename(f"{last}.orbax-checkpoint-tmp")
    assert load_t5x(tmp_path).origin["step"] == 10
    assert load_t5x(tmp_path / "checkpoint_9").origin["step"] == 9


def test_config_gin_is_read_without_importing_what_it_names(tmp_path, caplog):
    checkpoint = save_orbax(tmp_path, t5x_weights(v1_1=True))
    (tmp_path / "config.gin").write_text(
        "from __gin__ import dynamic_registration\r\nfrom absent import dense\r\n"
        "GATED = ['gelu', 'linear']\r\nACTIVATIONS = %GATED\r\n"
        "dense.MlpBlock.activations = %ACTIVATIONS\r\ndense.MlpBlock.init = @absent()\r\n"
        "network.T5Config.mlp_activations = @absent()\r\n"
        "biases.RelativePositionBiases:\r\n  max_distance = 64\r\n"
    )
    assert load_t5x(checkpoint).architecture.max_distance == 64
    assert "Assuming" not in caplog.text


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("network.T5Config.mlp_activations = ('silu', 'linear')", "activation is .'silu'"),
        ("network.T5Config.mlp_activations = ('relu',)", "3 missing .encoder/layers_0/mlp/wi/"),
        ("network.T5Config.mlp_activations = (", "config.gin: is not a gin file"),
    ],
)
def test_a_config_that_does_not_fit_is_refused(tmp_path, config, message):
    save_orbax(tmp_path, t5x_weights(v1_1=True))
    (tmp_path / "config.gin").write_text(config)
    with pytest.raises(InputError, match=message):
        load_t5x(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"decoder/decoder_norm/scale": None}, "1 missing .decoder/decoder_norm/scale"),
        ({"encoder/adapter/kernel": np.ones(2)}, "1 extra .encoder/adapter/kernel"),
        ({"decoder/layers_1/mlp/wo/kernel": np.ones((3, 3))}, r"wo/kernel has shape \(3, 3\)"),
        ({"encoder/relpos_bias/rel_embedding": None}, "not a T5 1.0 or 1.1"),
    ],
)
def test_wrong_tensors_are_named(tmp_path, change, message):
    weights = {name: array for name, array in (t5x_weights() | change).items() if array is not None}
    with pytest.raises(InputError, match=message):
        load_t5x(save_orbax(tmp_path, weights))


def test_lost_data_is_never_read_as_zeros(tmp_path):
    old, new = save_msgpack(tmp_path, t5x_weights(), 1), save_orbax(tmp_path, t5x_weights(), 2)
    (old / "target.token_embedder.embedding" / "0.0").unlink()
    shutil.rmtree(new / "state" / "d")
    for checkpoint in (old, new):
        with pytest.raises(InputError, match="cannot be read as a T5X checkpoint"):
            load_t5x(checkpoint)


def test_export_stores_t5x_names_and_returns_the_same_bits(model, tmp_path, caplog):
    write_t5x(model, tmp_path / "out")
    with ocp.PyTreeCheckpointer() as checkpointer:
        stored = checkpointer.restore(tmp_path / "out" / "checkpoint_0" / "state")
    assert stored["state"] == {"step": 0}
    expected = train_state(t5x_weights(v1_1=True), 0)["target"]
    jax.tree.map(np.testing.assert_array_equal, stored["target"], expected)
    caplog.clear()
    again = load_t5x(tmp_path / "out")
    assert (again.architecture, again.fingerprint()) == (model.architecture, model.fingerprint())
    assert again.vocabulary.fingerprint == model.vocabulary.fingerprint
    assert "Assuming" not in caplog.text


def test_the_exported_gin_file_describes_the_model(model, tmp_path):
    write_t5x(model, tmp_path / "out")
    *lines, rows, activation, tied = (tmp_path / "out" / "config.gin").read_text().splitlines()
    assert rows == f"EMBEDDING_ROWS = {ROWS}"
    read = read_settings(None, {"gin": [*lines, activation, tied]}, parse_architecture("t5-base"))[
        T5
    ]
    assert dataclasses.replace(read, vocab_size=ROWS) == model.architecture


def test_export_can_be_repeated_but_never_overwrites(model, tmp_path):
    write_t5x(model, tmp_path / "out")
    write_t5x(model, tmp_path / "out")
    other = dataclasses.replace(model, params=jax.tree.map(np.negative, model.params))
    with pytest.raises(InputError, match="not an empty folder"):
        write_t5x(other, tmp_path / "out")


def test_what_t5x_cannot_run_is_not_exported(model, tmp_path):
    far = dataclasses.replace(model.architecture, max_distance=64)
    for unfit, message in [
        (Model("gpt", named_architecture("gpt2-smoke", 9), {}, None, {}), "gpt is not a T5"),
        (dataclasses.replace(model, architecture=far), "max_distance is 64"),
        (dataclasses.replace(model, vocabulary=None), "--vocab"),
    ]:
        with pytest.raises(InputError, match=message):
            write_t5x(unfit, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_shapes_are_read_from_a_folder_for_each_array(tmp_path):
    with ocp.Checkpointer(ocp.PyTreeCheckpointHandler(use_ocdbt=False)) as checkpointer:
        checkpointer.save(tmp_path / "checkpoint_7/state", train_state(t5x_weights(), 7))
    assert stored_architecture(str(tmp_path)) == load_t5x(tmp_path).architecture


def test_other_weights_in_an_export_are_refused(model, tmp_path):
    write_t5x(model, tmp_path / "out")
    shutil.rmtree(tmp_path / "out/checkpoint_0")
    save_orbax(tmp_path / "out", {n: 2 * w for n, w in t5x_weights(v1_1=True).items()}, step=0)
    with pytest.raises(InputError, match="changed since structgen exported them"):
        load_t5x(tmp_path / "out")


def test_what_t5x_trains_from_an_export_keeps_its_marks(model, tmp_path):
    origin = {"kind": "t5x", "early_stops": [("pretrain", 5, 9)], "tags": ["quest"]}
    write_t5x(dataclasses.replace(model, origin=origin), tmp_path / "start")
    pass_on_notes(tmp_path / "start", tmp_path / "source")
    trained = load_t5x(tmp_path / "source")
    assert (trained.origin["early_stops"], trained.tags) == ([("pretrain", 5, 9)], None)
