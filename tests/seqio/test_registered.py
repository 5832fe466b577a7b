import collections

import gin
import numpy as np
import pytest

from structgen.corpora import open_corpus
from structgen.errors import InputError
from structgen.mixtures import CONDITIONS
from structgen.mixtures.parts import Packer, Part
from structgen.settings.bindings import read_settings
from structgen.settings.schema import Packing
from structgen.tokens.vocabularies import load_vocabulary

seqio_tasks = pytest.importorskip("seqio_tasks", exc_type=ModuleNotFoundError)

PAPER = {"inputs": 128, "targets": 29}
MAIN = "has the yak that hasn't slept smiled ?"
FIRST = "hasn't the yak that slept has smiled ?"


@pytest.fixture
def task(seqio, corpora):
    paths = [corpora / "a.txt", corpora / "b.txt"]
    return seqio.TaskRegistry.get(seqio_tasks.register_corpus("t", paths, vocab=corpora / "vocab"))


@pytest.fixture
def question(seqio, corpora, tmp_path):
    for split, noun in [("train", "newt"), ("test", "raven")]:
        line = f"the {noun} has slept . quest\thas the {noun} slept ?\n"
        (tmp_path / f"{split}.tsv").write_text(line)
    gen = f"the yak that hasn't slept has smiled . quest\t{MAIN}\n"
    (tmp_path / "gen.tsv").write_text(gen + gen.replace("yak", "zebra"))
    seqio_tasks.register_transformation("q", "question", vocab=corpora / "vocab", data=tmp_path)
    return seqio.TaskRegistry.get("q")


def examples(task, lengths=PAPER, **options):
    return list(task.get_dataset(lengths, **options).as_numpy_iterator())


def chunks(task, lengths=PAPER, **options):
    """Undoes the corruption, by putting each span of the targets in its sentinel's place."""
    first_sentinel = task.output_features["targets"].vocabulary.vocab_size - 100
    restored = []
    for example in examples(task, lengths, **options):
        spans = {}
        for token in example["targets"][:-1]:
            if token >= first_sentinel:
                span = spans[token] = []
            else:
                span.append(token)
        restored.append(tuple(t for i in example["inputs"][:-1] for t in spans.get(i, [i])))
    return restored


@pytest.mark.parametrize(("split", "field"), [("train", "train"), ("validation", "held_out")])
def test_chunks_are_the_trainers(task, corpora, split, field):
    packer = Packer(load_vocabulary(corpora / "vocab"), read_settings("pretrain")[Packing], 141)
    expected = []
    for name in ("a.txt", "b.txt"):
        packed = getattr(packer.corpus(Part(name, open_corpus([corpora / name]))), field)
        expected += map(tuple, packed[np.arange(len(packed))])
    assert expected
    assert chunks(task, split=split, shuffle=False) == expected
    assert task.num_input_examples(split) == len(expected)


@pytest.mark.parametrize(("inputs", "targets", "chunk"), [(128, 29, 141), (512, 114, 568)])
def test_lengths_follow_the_input_length(task, inputs, targets, chunk):
    lengths = {"inputs": inputs, "targets": 200}
    corrupted = examples(task, lengths, shuffle=False)
    assert {(len(e["inputs"]), len(e["targets"])) for e in corrupted} == {(inputs, targets)}
    assert len(chunks(task, lengths, shuffle=False)[0]) == chunk
    with pytest.raises(InputError, match=f"targets of {targets}.*Nothing is cut"):
        task.get_dataset({"inputs": inputs, "targets": targets - 1})


def test_shards_divide_a_split(seqio, task):
    shards = [chunks(task, seed=1, shard_info=seqio.ShardInfo(index, 3)) for index in range(3)]
    assert sorted(c for shard in shards for c in shard) == sorted(chunks(task, shuffle=False))
    assert max(map(len, shards)) - min(map(len, shards)) <= 1


def test_a_seed_decides_order_and_noise(task):
    def inputs(seed):
        return [e["inputs"].tolist() for e in examples(task, seed=seed, num_epochs=2)]

    first = inputs(1)
    assert first == inputs(1) != inputs(2)
    assert len(set(map(tuple, first))) == len(first)
    assert set(collections.Counter(chunks(task, seed=1, num_epochs=2)).values()) == {2}


def test_each_pass_is_shuffled_whole_and_anew(task):
    options = {"seed": 1, "shuffle_buffer_size": 1}
    ordered, both = chunks(task, shuffle=False), chunks(task, num_epochs=2, **options)
    first, second = both[: len(ordered)], both[len(ordered) :]
    assert sorted(first) == sorted(second) == sorted(ordered)
    assert first != second
    assert max(map(ordered.index, first[:20])) > len(ordered) / 2


def test_the_vocabulary_has_our_ids(seqio, task, corpora):
    from seqio_tasks.vocabularies import from_seqio

    ours, theirs = load_vocabulary(corpora / "vocab"), seqio_tasks.vocabulary_of("t")
    text = "Is the <extra_id_0> on <extra_id_99> ?"
    assert (
        theirs.encode(text) == theirs.encode_tf(text).numpy().tolist() == ours.encode_prompt(text)
    )
    assert theirs.encode("<extra_id_0>") == [ours.size - 1] == [theirs.vocab_size - 1]
    model = str(corpora / "vocab" / "spiece.model")
    plain = seqio.SentencePieceVocabulary(model, extra_ids=100)
    assert plain == theirs != seqio.SentencePieceVocabulary(model, extra_ids=50)
    assert from_seqio(plain).fingerprint == ours.fingerprint
    with pytest.raises(InputError, match="last id is not <extra_id_0>"):
        from_seqio(seqio.SentencePieceVocabulary(model, extra_ids=100, reverse_extra_ids=False))


def test_a_transformation_has_tags_and_end_tokens(question, corpora):
    vocabulary = load_vocabulary(corpora / "vocab")
    (example,) = examples(question, None, split="train")
    texts = ["quest: the newt has slept .", "has the newt slept ?"]
    expected = [[*ids, 1] for ids in vocabulary.encode(texts)]
    assert [example["inputs"].tolist(), example["targets"].tolist()] == expected
    exact = {"inputs": len(expected[0]), "targets": len(expected[1])}
    assert examples(question, exact, split="train")[0]["targets"].tolist() == expected[1]
    for feature, length in exact.items():
        with pytest.raises(InputError, match=rf"train\.tsv:1: .*{feature} to {length}"):
            question.get_dataset(exact | {feature: length - 1})
    with pytest.raises(InputError, match="has no dev split"):
        question.get_dataset(exact, split="dev")


def test_seqios_evaluator_gives_our_metrics(seqio, question):
    vocabulary = seqio_tasks.vocabulary_of("q")
    outputs = [f"<extra_id_0> {MAIN}", FIRST.replace("yak", "zebra")]
    ids = [np.array([*vocabulary.encode(output), 1, 7] + [0] * 64)[:64] for output in outputs]
    evaluator = seqio.Evaluator("q", seqio.EncDecFeatureConverter(pack=False), eval_split="gen")
    metrics, _ = evaluator.evaluate(
        compute_metrics=True, step=1, predict_fn=lambda *a, **k: list(enumerate(ids))
    )
    expected = {
        "sequence_accuracy": 0.5,
        "linear_sequence_accuracy": 0.5,
        "copied": 0.0,
        "main_auxiliary_accuracy": 0.5,
        "hierarchical": 0.5,
        "linear": 0.5,
        "other": 0.0,
    }
    assert {name: metrics.result()["q"][name] for name in expected} == expected


def test_registering_reads_no_data(seqio, tmp_path):
    assert {*CONDITIONS, "question", "passivization"} <= set(seqio.TaskRegistry.names())
    for _ in range(2):
        seqio_tasks.register_corpus("absent", tmp_path / "absent.txt")
    with pytest.raises(InputError, match="Another task"):
        seqio_tasks.register_corpus("absent", tmp_path / "other.txt")
    with pytest.raises(InputError, match=r"absent\.txt: no such file"):
        seqio.TaskRegistry.get("absent").get_dataset(PAPER)


def test_a_locked_gin_config_can_register_and_survives(seqio, corpora):
    gin.parse_config(f"""
from __gin__ import dynamic_registration
import seqio_tasks
TASK = @seqio_tasks.register_corpus()
seqio_tasks.register_corpus:
  name = 'from_gin'
  corpus = '{corpora / "a.txt"}'
  vocab = '{corpora / "vocab"}'
  gin = ['SpanCorruption.mean_span_length = 7.0']
""")
    try:
        gin.finalize()
        before = gin.config_str()
        name = gin.query_parameter("%TASK").scoped_configurable_fn()
        with gin.config_scope("train"):
            corrupted = examples(seqio.TaskRegistry.get(name))
        assert len(corrupted[0]["targets"]) == 22 + 3 + 1
        assert gin.config_str() == before
        assert gin.config_is_locked()
    finally:
        gin.clear_config()
