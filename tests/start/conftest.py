import numpy as np
import pytest

import structgen
from structgen.families.gpt2 import GPT2
from structgen.interop.huggingface import write_huggingface
from structgen.interop.model import Model
from structgen.models.host_weights import as_tree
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


@pytest.fixture(scope="session")
def tiny_run(small_corpus, tmp_path_factory):
    """It has the checkpoints of steps 1 and 2."""
    run = tmp_path_factory.mktemp("trained") / "run"
    options = {"steps": 2, "checkpoint_every": 1, "batch_size": 2, "vocab_size": 260}
    gin = ["CausalModeling.length=16"]
    structgen.pretrain("gpt2-smoke-nl1", corpus=small_corpus, out=run, gin=gin, **options)
    return run
