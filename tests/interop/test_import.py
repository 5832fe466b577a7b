"""Hugging Face folders as they are found, and as they go wrong."""

import json
import os
import pickle

import jax
import numpy as np
import pytest
import safetensors.torch
import torch
from flax import serialization, traverse_util

from structgen.errors import InputError
from structgen.interop.loading import load_model, load_weights


def _fingerprint(folder):
    return load_weights(str(folder)).fingerprint()


def _take_tensors(folder):
    tensors = safetensors.torch.load_file(folder / "model.safetensors")
    tensors = {name: tensor.clone() for name, tensor in tensors.items()}
    (folder / "model.safetensors").unlink()
    return tensors


def _change_tensors(folder, changes):
    tensors = {name: t for name, t in (_take_tensors(folder) | changes).items() if t is not None}
    safetensors.torch.save_file(tensors, folder / "model.safetensors")


def _save_flax(tensors, path):
    """The layout of transformers 4's Flax models."""
    flat = {}
    for name, tensor in tensors.items():
        *module, leaf = name.split(".")
        if module[-1] in ("shared", "relative_attention_bias", "wte", "wpe"):
            leaf = "embedding"
        elif tensor.ndim == 2:
            leaf, tensor = "kernel", tensor.T  # noqa: PLW2901
        elif module[-1].startswith("ln_") and leaf == "weight":
            leaf = "scale"
        flat[*module, leaf] = tensor.numpy()
    path.write_bytes(serialization.msgpack_serialize(traverse_util.unflatten_dict(flat)))


def _save_legacy(tensors, path):
    torch.save(tensors, path, _use_new_zipfile_serialization=False)


FORMATS = {
    "safetensors": ("model.safetensors", safetensors.torch.save_file),
    "zip": ("pytorch_model.bin", torch.save),
    "legacy": ("pytorch_model.bin", _save_legacy),
    "flax": ("flax_model.msgpack", _save_flax),
}


@pytest.mark.parametrize("name", ["t5-1.1", "gpt2"])
@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("sharded", [False, True])
def test_every_format_gives_the_same_weights(name, form, sharded, saved):
    folder, (file_name, save) = saved(name), FORMATS[form]
    expected, tensors = _fingerprint(folder), _take_tensors(folder)
    where = {key: f"part-{i % 3}" if sharded else file_name for i, key in enumerate(tensors)}
    for shard in set(where.values()):
        save({key: tensors[key] for key in tensors if where[key] == shard}, folder / shard)
    if sharded:
        (folder / f"{file_name}.index.json").write_text(json.dumps({"weight_map": where}))
    assert _fingerprint(folder) == expected


@pytest.mark.parametrize("form", ["safetensors", "zip", "legacy"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_widens_exactly(form, dtype, saved):
    folder, (file_name, save) = saved("t5-1.0"), FORMATS[form]
    tensors = {name: tensor.to(dtype) for name, tensor in _take_tensors(folder).items()}
    save(tensors, folder / file_name)
    params = load_weights(str(folder)).params
    assert {array.dtype for array in jax.tree.leaves(params)} == {np.dtype("float32")}
    np.testing.assert_array_equal(params["embedding"], tensors["shared.weight"].float())


@pytest.mark.parametrize("save", [torch.save, _save_legacy])
def test_old_t5_with_tied_copies_views_and_a_sparse_config(save, saved, references):
    folder = saved("t5-1.0")
    expected, _ = _fingerprint(folder), _take_tensors(folder)
    state = references["t5-1.0"][0].state_dict(keep_vars=True)
    state["decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"] = torch.ones(4)
    key = "encoder.block.0.layer.0.SelfAttention.q.weight"
    state[key] = torch.cat([torch.ones(3, 24), state[key].detach().T])[3:].T
    save(state, folder / "pytorch_model.bin")
    config = {"model_type": "t5", "vocab_size": 300, "d_model": 16, "d_kv": 6, "d_ff": 24}
    config |= {"num_heads": 4, "num_layers": 1, "num_decoder_layers": 2}
    (folder / "config.json").write_text("\ufeff" + json.dumps(config, indent=1), newline="\r\n")
    assert _fingerprint(folder) == expected


def test_old_gpt2_without_its_head_and_with_mask_buffers(saved, references):
    folder = saved("gpt2")
    expected, _ = _fingerprint(folder), _take_tensors(folder)
    masks = {"h.0.attn.bias": torch.ones(1, 1, 9, 9).bool(), "h.1.attn.masked_bias": torch.ones(())}
    _save_legacy(
        references["gpt2"][0].transformer.state_dict() | masks, folder / "pytorch_model.bin"
    )
    assert _fingerprint(folder) == expected


@pytest.mark.parametrize("wrapped", ["_orig_mod.{}", "module._orig_mod.{}"])
@pytest.mark.parametrize("name", ["t5-1.0", "llama"])
def test_a_model_saved_through_a_wrapper_is_the_same_model(name, wrapped, saved):
    folder = saved(name)
    expected, tensors = _fingerprint(folder), _take_tensors(folder)
    torch.save({wrapped.format(key): t for key, t in tensors.items()}, folder / "pytorch_model.bin")
    assert _fingerprint(folder) == expected


def test_an_unscaled_tied_t5_keeps_its_logits(saved, references, our_logits, their_logits, caplog):
    folder = saved("t5-1.0", scale_decoder_outputs=False)
    reference = type(references["t5-1.0"][0]).from_pretrained(folder)
    ids = np.arange(2, 12)[None]
    batch = {"inputs": ids, "input_mask": ids > 0, "targets": ids}
    ours = our_logits(load_weights(str(folder)), batch)
    np.testing.assert_allclose(ours, their_logits(reference, batch).detach(), atol=1e-4)
    assert "copy of that table" in caplog.text


def test_a_pickle_is_never_run(saved, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    folder = saved("gpt2")
    _take_tensors(folder)
    for save in (torch.save, _save_legacy, lambda x, path: path.write_bytes(pickle.dumps(x))):
        save({"wte.weight": MakesFolder()}, folder / "pytorch_model.bin")
        with pytest.raises(InputError, match=r"asks to run \w+\.mkdir"):
            load_weights(str(folder))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("kept", [0, 50, -50])
def test_a_file_cut_short_is_named(form, kept, saved):
    folder, (file_name, save) = saved("gpt2"), FORMATS[form]
    save(_take_tensors(folder), path := folder / file_name)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=f"{file_name}: cannot be read"):
        load_weights(str(folder))


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("tf_model.h5", "", "has no weights"),
        ("model.safetensors", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("model.safetensors.index.json", '{"weight_map": {"a": "part-1"}}', "part-1: is missing"),
        ("model.safetensors.index.json", "{}", "has no weight_map"),
        ("config.json", "{", "config.json: broken JSON"),
    ],
)
def test_an_incomplete_folder_is_explained(file_name, content, message, saved):
    _take_tensors(folder := saved("gpt2"))
    (folder / file_name).write_text(content)
    with pytest.raises(InputError, match=message):
        load_weights(str(folder))


NORM = "encoder.final_layer_norm.weight"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({NORM: None}, rf"1 missing \({NORM}\)"),
        ({"classifier.weight": torch.ones(2)}, r"1 extra \(classifier.weight\)"),
        ({NORM: torch.ones(17)}, rf"{NORM} has shape \(17,\).*\(16,\)"),
        ({NORM: torch.full((16,), torch.nan)}, f"{NORM} holds NaN"),
        ({NORM: torch.full((16,), -3e7)}, rf"{NORM} holds a weight of 3.0e\+07"),
        ({NORM: torch.ones(16, dtype=torch.int8)}, f"{NORM} holds int8"),
        ({"lm_head.weight": torch.ones(300, 16)}, "lm_head.weight differs from shared.weight"),
    ],
)
def test_a_wrong_tensor_is_named(changes, message, saved):
    _change_tensors(folder := saved("t5-1.0"), changes)
    with pytest.raises(InputError, match=message):
        load_weights(str(folder))


@pytest.mark.parametrize("lost", ["shared.weight", "lm_head.weight"])
def test_one_table_never_stands_in_for_the_other_in_an_untied_t5(lost, saved):
    _change_tensors(folder := saved("t5-1.1", tie_word_embeddings=False), {lost: None})
    with pytest.raises(InputError, match=rf"1 missing \({lost}\)"):
        load_weights(str(folder))


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("t5-1.0", "model_type", "bart"),
        ("t5-1.0", "model_type", ["t5"]),
        ("t5-1.0", "feed_forward_proj", "gated-silu"),
        ("t5-1.0", "d_model", "16"),
        ("t5-1.0", "decoder_start_token_id", 1),
        ("t5-1.0", "pruned_heads", {"0": [1]}),
        ("t5-1.1", "dense_act_fn", "gelu"),
        ("gpt2", "activation_function", "mish"),
        ("gpt2", "scale_attn_weights", False),
        ("gpt2", "add_cross_attention", True),
        ("gpt2", "tie_word_embeddings", False),
        ("gpt2", "num_attention_heads", 2),
        ("gpt2", "auto_map", {"AutoModel": "mine.Model"}),
        ("neox", "hidden_act", "relu"),
        ("neox", "rope_scaling", {"type": "linear", "factor": 2.0}),
        ("llama", "hidden_act", "gelu"),
        ("llama", "rope_scaling", {"type": "dynamic", "factor": 2.0}),
        ("llama", "rope_parameters", {"rope_type": "yarn", "factor": 2.0}),
        ("llama", "rope_parameters", 3),
        ("llama", "rope_parameters", {"full_attention": {"rope_theta": 9.0}}),
        ("llama", "partial_rotary_factor", 0.5),
        ("llama", "sliding_window", 4),
        ("llama", "per_layer_config", {"0": {"rms_norm_eps": 1.0}}),
        ("neox", "head_dim", 16),
        ("gpt2", "num_hidden_layers", 1),
        ("gpt2", "transformers_weights", "other.safetensors"),
        ("t5-1.0", "is_causal", True),
        *((name, "is_causal", False) for name in ("gpt2", "neox", "llama", "t5-1.0")),
    ],
)
def test_an_option_that_is_not_implemented_is_refused(name, key, value, saved):
    with pytest.raises(InputError, match=f"config.json: {key}"):
        load_weights(str(saved(name, **{key: value})))


def test_a_model_under_an_adapter_is_refused(saved):
    (adapter := saved("gpt2") / "adapter_config.json").write_text("{}")
    with pytest.raises(InputError, match=r"is an adapter.*scored through transformers"):
        load_weights(str(adapter.parent))


def test_an_absurd_depth_is_refused_at_once(saved):
    with pytest.raises(InputError, match="over 1,024 layers"):
        load_weights(str(saved("gpt2", n_layer=10**9)))


def test_a_model_with_no_tokenizer_takes_a_vocabulary(saved, byte_pairs, tmp_path):
    folder = saved("gpt2")
    with pytest.raises(InputError, match="brings no vocabulary"):
        load_model(folder).require_vocabulary()
    byte_pairs.save(tmp_path / "vocabulary")
    assert load_model(folder, tmp_path / "vocabulary").vocabulary.stored == byte_pairs.stored


def test_a_tokenizer_that_does_not_fit_is_refused(saved, unigram):
    (folder := saved("t5-1.0")).joinpath("spiece.model").write_bytes(unigram.stored)
    (folder / "tokenizer_config.json").write_text('{"extra_ids": 300}')
    with pytest.raises(InputError, match="has 300 embedding rows, and the vocabulary has"):
        load_model(folder)
