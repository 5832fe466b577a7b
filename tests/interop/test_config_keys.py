"""No key of a `config.json` changes transformers' logits and is ignored here.

The keys are found in transformers' source, so one that a later version adds is tried too.
"""

import json
import re
from pathlib import Path

import pytest
import torch
import transformers

from structgen.errors import InputError
from structgen.interop.loading import stored_architecture

SHARED_SOURCES = ("masking_utils", "cache_utils", "modeling_rope_utils", "utils/generic")
KEY = re.compile(r'(?:config\.|attr\([\w.]*(?:config|self), "|kwargs\.(?:pop|get)\(")([a-z_]+)\b')
IDS = torch.arange(3, 15)[None]


def keys_read(config):
    family = config.model_type
    of_family = (f"models/{family}/{part}_{family}" for part in ("modeling", "configuration"))
    paths = (
        Path(transformers.__file__).parent / f"{name}.py" for name in (*of_family, *SHARED_SOURCES)
    )
    in_source = {key for path in paths for key in KEY.findall(path.read_text())}
    return in_source | {*config.to_dict(), *config.attribute_map}


@torch.no_grad()
def logits(reference, folder):
    """Of `reference`'s weights under the configuration in `folder`, partly through the cache."""
    model = type(reference)(transformers.AutoConfig.from_pretrained(folder)).eval()
    model.load_state_dict(reference.state_dict(), strict=False)
    if reference.config.is_encoder_decoder:
        return model(IDS, decoder_input_ids=IDS, return_dict=True).logits
    first = model(IDS[:, :8], use_cache=True, return_dict=True)
    rest = model(IDS[:, 8:], past_key_values=first.past_key_values, return_dict=True)
    return torch.cat([first.logits, rest.logits], dim=1)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", ["gpt2", "llama-3", "neox", "t5-1.0"])
def test_a_key_is_read_or_refused_or_changes_nothing(name, references, saved):
    reference, folder = references[name][0], saved(name)
    config = json.loads((folder / "config.json").read_text())
    architecture, expected = stored_architecture(str(folder)), logits(reference, folder)
    keys, differences = keys_read(reference.config), {}
    assert {"is_causal", "sliding_window", "vocab_size"} <= keys
    for key, value in ((key, value) for key in keys for value in (False, 3)):
        (folder / "config.json").write_text(json.dumps(config | {key: value}))
        try:
            if stored_architecture(str(folder)) != architecture:
                continue
        except InputError:
            continue
        try:
            differences[key, value] = (logits(reference, folder) - expected).abs().max().item()
        except Exception:  # transformers gives no number to disagree with.
            continue
    assert len(differences) > 40
    assert {case: size for case, size in differences.items() if not size < 1e-4} == {}


def test_llama_3_takes_its_first_context_from_the_top_level(saved):
    folder = saved("llama-3", original_max_position_embeddings=20, sliding_window=200)
    theirs = transformers.AutoConfig.from_pretrained(folder)
    theirs.standardize_rope_params()
    first_context = theirs.rope_parameters["original_max_position_embeddings"]
    assert stored_architecture(str(folder)).unstretched_context == first_context == 20
