"""The shapes that an architecture states, against those of its network's weights."""

import pytest

from structgen.families.sizes import named_architecture
from structgen.models.architecture import Architecture
from structgen.settings import schema

# No two dimensions are equal, so that none can stand in for another.
STACK = {"layers": 2, "model_dim": 48, "feed_forward_dim": 20, "heads": 6, "context_length": 11}
T5 = {"encoder_layers": 1, "decoder_layers": 2, "model_dim": 48, "heads": 6, "head_dim": 5}
GROUPED = {"key_value_heads": 2, "head_dim": 14, "tied_output": False}


@pytest.mark.parametrize(
    ("size", "changes"),
    [
        ("gpt2-smoke", STACK),
        ("gpt-neox-smoke", STACK),
        ("gpt-neox-smoke", STACK | {"attention_bias": False, "tied_output": True}),
        ("llama-smoke", STACK),
        ("llama-smoke", STACK | GROUPED | {"attention_bias": True, "feed_forward_bias": True}),
        ("vanilla-smoke", STACK),
        ("vanilla-smoke", STACK | {"tied_output": True}),
        ("bert-smoke", STACK),
        ("roberta-smoke", STACK | {"text_types": 3}),
        ("t5-smoke", T5),
        ("t5-smoke", T5 | {"activation": "gated-gelu", "tied_output": False}),
    ],
)
def test_stated_shapes_are_the_traced_ones(size, changes):
    named = named_architecture(size, vocab_size=37)
    architecture = schema.build(type(named), schema.values(named) | changes)
    assert architecture.weight_shapes() == Architecture.weight_shapes(architecture)
