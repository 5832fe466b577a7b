import json

import jax
import numpy as np
import pytest

from structgen.families.gpt2 import GPT2
from structgen.families.t5 import T5
from structgen.interop.huggingface import write_huggingface
from structgen.interop.model import Model
from structgen.models import networks
from structgen.tokens.cache import TextInMemory
from structgen.tokens.vocabularies import trained_vocabulary

TEXT = [
    f"{subject} {verb} {place}."
    for subject in ("The otter", "The otters", "A kettle", "Some kettles", "It")
    for verb in ("swims", "swim", "is hot", "are cold")
    for place in ("here", "in the lake", "on the stove")
]


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """Saves a model, with weights of a given spread, as a folder that transformers also loads."""
    pairs = trained_vocabulary([TextInMemory(TEXT)], 310, "byte-pair")
    pieces = trained_vocabulary([TextInMemory(TEXT)], 100, "unigram")
    families = {
        "gpt2": (GPT2(pairs.size, 1, 16, 32, 2, 40, False), pairs),
        "t5": (T5(pieces.size, 1, 1, 16, 32, 2, 8, "relu", True), pieces),
    }

    def save(family, spread=0.5):
        (architecture, vocabulary), rng = families[family], np.random.default_rng(0)
        params = jax.tree.map(
            lambda array: (spread * rng.normal(size=array.shape)).astype(np.float32),
            networks.param_shapes(architecture.network()),
        )
        folder = tmp_path_factory.mktemp(family) / "model"
        write_huggingface(Model(family, architecture, params, vocabulary, {"kind": "test"}), folder)
        return folder

    return save


@pytest.fixture(scope="session")
def gpt2(tiny_model):
    return tiny_model("gpt2")


@pytest.fixture(scope="session")
def t5(tiny_model):
    return tiny_model("t5")


@pytest.fixture
def write_lines(tmp_path):
    def write(name, rows):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    return write


@pytest.fixture
def saved_items():
    def read(out, name):
        return list(map(json.loads, (out / "items" / f"{name}.jsonl").read_text().splitlines()))

    return read
