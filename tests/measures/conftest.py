import functools
import json

import jax
import numpy as np
import pytest

import structgen
from structgen.families.gpt2 import GPT2
from structgen.families.llama import Llama
from structgen.families.t5 import T5
from structgen.interop.huggingface import write_huggingface
from structgen.interop.model import Model
from structgen.models import networks
from structgen.tasks import read_examples
from structgen.tokens.cache import TextInMemory
from structgen.tokens.vocabularies import trained_vocabulary


@pytest.fixture(scope="session")
def untrained(small_splits, tmp_path_factory):
    """The folder of a random model, in whose vocabulary most words take several tokens."""
    text = [TextInMemory([e.target for e in read_examples(small_splits / "train.tsv")])]

    @functools.cache
    def save(family, spread=0.3):
        is_pairs = family == "gpt2"
        vocabulary = trained_vocabulary(
            text, *((350, "byte-pair") if is_pairs else (130, "unigram"))
        )
        architecture = {
            "gpt2": GPT2(vocabulary.size, 2, 16, 32, 2, 256, False),
            "llama": Llama(vocabulary.size, 1, 16, 32, 2, 256, key_value_heads=1),
            "t5": T5(vocabulary.size, 2, 1, 16, 32, 2, 8, "relu", True),
        }[family]
        rng = np.random.default_rng(0)
        params = jax.tree_util.tree_map_with_path(
            lambda path, array: (
                spread * rng.standard_normal(array.shape, "f4") + (path[-1].key == "scale")
            ),
            networks.param_shapes(architecture.network()),
        )
        folder = tmp_path_factory.mktemp(family) / "model"
        write_huggingface(Model(family, architecture, params, vocabulary, {"kind": "test"}), folder)
        return folder

    return save


@pytest.fixture
def measure(small_splits, tmp_path_factory):
    """Takes a measure, on questions unless told otherwise. Gives its results and items."""

    def take(model, suite, **options):
        out = tmp_path_factory.mktemp("scores")
        options = (
            options if "task" in options else options | {"task": "question", "data": small_splits}
        )
        results = structgen.evaluate(model, suite=suite, out=out, **options)
        lines = {name: (out / f"items/{name}.jsonl").read_text() for name in results["subtasks"]}
        return results, {
            name: list(map(json.loads, text.splitlines())) for name, text in lines.items()
        }

    return take


@pytest.fixture
def task_folder(tmp_path):
    def write(**splits):
        (folder := tmp_path / "own").mkdir(exist_ok=True)
        for name, rows in splits.items():
            (folder / f"{name}.tsv").write_text("".join("\t".join(row) + "\n" for row in rows))
        return folder

    return write
