import importlib
import sys

import numpy as np
import pytest

from structgen.errors import InputError

TARGET, LINEAR = "the dog that is red is not big .", "the dog that is not red is big ."


@pytest.fixture
def negation(seqio, tmp_path, corpora):
    import seqio_tasks

    for split in ("train", "test"):
        (tmp_path / f"negation.{split}").write_text("the dog is big . neg\tthe dog is not big .\n")
    line = f"the dog that is red is big . neg\t{TARGET}\t{LINEAR}\n"
    (tmp_path / "negation.gen_subject").write_text(line * 4)
    seqio_tasks.register_transformation("negation", tmp_path, vocab=corpora / "vocab")
    return seqio.TaskRegistry.get("negation")


def evaluate(seqio, task, split, outputs):
    vocabulary = task.output_features["targets"].vocabulary
    ids = [np.array([*vocabulary.encode(output), 1] + [0] * 64)[:64] for output in outputs]
    converter = seqio.EncDecFeatureConverter(pack=False)
    metrics, _ = seqio.Evaluator(task.name, converter, eval_split=split).evaluate(
        compute_metrics=True, step=1, predict_fn=lambda *a, **k: list(enumerate(ids))
    )
    return metrics.result()[task.name]


def test_a_folder_has_its_own_splits_and_metrics(seqio, negation):
    assert list(negation.splits) == ["train", "test", "gen_subject"]
    assert evaluate(seqio, negation, "test", ["the dog is not big ."]) == {"sequence_accuracy": 1}
    assert evaluate(seqio, negation, "gen_subject", [TARGET, LINEAR, LINEAR, "the dog"]) == {
        "sequence_accuracy": 0.25,
        "hierarchical": 0.25,
        "linear": 0.5,
        "other": 0.25,
        "linear_sequence_accuracy": 0.5,
        "copied": 0.0,
        "cut_short": 0.25,
        "other_output": 0.0,
    }


def test_a_built_in_reads_its_folder_only_when_used(seqio, tmp_path):
    import seqio_tasks

    seqio_tasks.register_transformation("later", "question", data=tmp_path / "absent")
    with pytest.raises(InputError, match="absent: is not a folder"):
        seqio.TaskRegistry.get("later").get_dataset(split="gen")


@pytest.mark.parametrize("missing", ["seqio", "tensorflow"])
def test_importing_without_the_extra_names_it(monkeypatch, missing):
    for name in [name for name in sys.modules if name.startswith("seqio_tasks")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(ImportError, match=r'pip install "\.\[seqio\]"'):
        importlib.import_module("seqio_tasks")
