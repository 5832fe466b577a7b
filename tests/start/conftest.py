import numpy as np
import pytest

from structgen.families.gpt2 import GPT2
from structgen.interop.huggingface import write_huggingface
from structgen.interop.model import Model, as_tree
from structgen.tokens.tokenizer_json import train_byte_pairs


@pytest.fixture(scope="session")
def save_model(tmp_path_factory):
    """Writes a tiny GPT-2 to a new folder. Its files have the same sizes for every seed."""
    vocabulary = train_byte_pairs(["the otter swims ."], 260)
    architecture = GPT2(vocabulary.size, 1, 16, 32, 2, 40, False)

    def save(seed=0):
        rng, shapes = np.random.default_rng(seed), architecture.weight_shapes()
        arrays = {path: rng.standard_normal(shape, np.float32) for path, shape in shapes.items()}
        model = Model("tiny", architecture, as_tree(arrays), vocabulary, {"kind": "test"})
        write_huggingface(model, folder := tmp_path_factory.mktemp("saved") / "model")
        return folder

    return save
