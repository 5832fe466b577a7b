import numpy as np
import pytest

import structgen
from structgen.corpora import open_corpus
from structgen.errors import InputError

seqio_tasks = pytest.importorskip("seqio_tasks", exc_type=ModuleNotFoundError)

LENGTHS = {"inputs": 64, "targets": 64}


@pytest.fixture
def task(seqio, corpora):
    name = seqio_tasks.register_corpus("m", corpora / "a.txt", objective="masked", vocab=400)
    return seqio.TaskRegistry.get(name)


def test_each_line_is_masked_where_the_weights_say(task, corpora):
    vocabulary = seqio_tasks.vocabulary_of("m")
    lines = list(open_corpus([corpora / "a.txt"]).lines())[30:]
    examples = list(task.get_dataset(LENGTHS, shuffle=False, seed=0).as_numpy_iterator())
    assert [vocabulary.decode(e["targets"]).strip() for e in examples] == lines
    assert vocabulary.encode_tf(lines[0]).numpy().tolist() == examples[0]["targets"][1:-1].tolist()
    assert all(example["loss_weights"].any() for example in examples)
    inputs, targets, weights = (
        np.concatenate([e[name] for e in examples])
        for name in ("inputs", "targets", "loss_weights")
    )
    assert (inputs == targets)[weights == 0].all()
    assert np.mean(inputs[weights == 1] == vocabulary.mask_id) == pytest.approx(0.9, abs=0.02)


def test_seqio_packs_it_and_takes_no_token_for_padding(task, seqio):
    dataset, mask = (
        task.get_dataset(LENGTHS, shuffle=False, seed=0).take(50),
        task.vocabulary.mask_id,
    )
    tokens = sum(len(example["inputs"]) for example in dataset.as_numpy_iterator())
    packed = seqio.EncoderFeatureConverter(mask, pack=True)(dataset, LENGTHS).as_numpy_iterator()
    assert sum(np.count_nonzero(row["encoder_segment_ids"]) for row in packed) == tokens


def test_pretrain_takes_such_a_task(in_process, corpora, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import seqio_tasks\n"
        f"seqio_tasks.register_corpus('m', '{corpora}/a.txt', objective='masked', vocab=400)\n"
    )
    shown = structgen.pretrain("roberta-smoke", task=f"{tmp_path}/mine.py:m", show=4)
    assert shown == structgen.pretrain(
        "roberta-smoke", corpus=corpora / "a.txt", vocab_size=400, show=4
    )


def test_the_conditions_are_registered_and_a_vocabulary_needs_a_mask(seqio, corpora):
    assert "childes_5m_v8192_masked" in seqio.TaskRegistry.names()
    seqio_tasks.register_corpus("n", corpora / "a.txt", objective="masked", vocab=corpora / "vocab")
    with pytest.raises(InputError, match="--kind masked"):
        seqio.TaskRegistry.get("n").get_dataset(LENGTHS)
