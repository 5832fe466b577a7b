import json

import pytest

from structgen.corpora import open_corpus
from structgen.errors import InputError
from structgen.mixtures import open_registered

seqio_tasks = pytest.importorskip("seqio_tasks", exc_type=ModuleNotFoundError)

ARTICLE = "The yak is a large animal. It lives in Asia.\n\nHistory \nPeople keep yaks for milk."


@pytest.fixture
def build(seqio, tmp_path, monkeypatch):
    """Prepares a data set with TFDS's own writer."""
    import tensorflow_datasets as tfds

    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))

    def build(name, records, version="1.0.0"):
        dataset, config = name.split("/")
        tfds.dataset_builders.store_as_tfds_dataset(
            dataset,
            version,
            tfds.features.FeaturesDict({field: tfds.features.Text() for field in records[0]}),
            {"train": list(enumerate(records))},
            config=config,
            data_dir=tmp_path,
            download_config=tfds.download.DownloadConfig(try_download_gcs=False, num_shards=2),
        )
        return tmp_path / name / version

    return build


@pytest.fixture
def pages(speech):
    lines = speech(1200)
    return [{"text": f" {a}\n\n{b}", "url": "u"} for a, b in zip(*[iter(lines)] * 2, strict=True)]


def test_c4_has_the_lines_of_its_json_and_nested_samples(build, pages, tmp_path):
    build("c4/en", pages[:2], "3.9.0")
    build("c4/en", pages, "3.10.0")
    (tmp_path / "c4.json").write_text("\n".join(map(json.dumps, pages)))
    corpora = [seqio_tasks.tfds_corpus("c4/en", words=words) for words in (1000, 5000, None)]
    small, large, whole = (list(corpus.lines()) for corpus in corpora)
    assert sorted(whole) == sorted(open_corpus([tmp_path / "c4.json"]).lines())
    assert set(small) < set(large) < set(whole)
    assert len(" ".join(large).split()) == pytest.approx(5000, rel=0.005)
    corpora.append(seqio_tasks.tfds_corpus("c4/en:3.9.0"))
    assert len({corpus.fingerprint() for corpus in corpora}) == 4


def test_wikipedia_is_written_as_sentences(build, in_process, cli, tmp_path):
    build("wikipedia/20230601.simple", [{"title": "Yak", "text": ARTICLE}] * 2)
    out = tmp_path / "simple.txt"
    written = cli("tasks", "tfds:wikipedia/20230601.simple", "--out", out, "--json").json
    assert written == {"words": 30, "lines": 6}
    sentences = ["The yak is a large animal.", "It lives in Asia.", "People keep yaks for milk."]
    assert out.read_text().splitlines() == sentences * 2


def test_a_sample_trains_by_name_and_is_a_seqio_task(seqio, build, in_process, pages, corpora):
    build("c4/en", pages)
    corpus = seqio_tasks.tfds_corpus("c4/en", words=5000)
    (part,) = open_registered("tfds:c4/en:1.0.0@5k").parts
    assert list(part.content.lines()) == list(corpus.lines())
    name = seqio_tasks.register_corpus("c4_5k", corpus, vocab=corpora / "vocab")
    example = next(seqio.TaskRegistry.get(name).get_dataset().as_numpy_iterator())
    assert example["inputs"].shape == (128,)


def test_a_users_tfds_source_is_read_locally(build, in_process, pages, corpora, tmp_path):
    (tmp_path / "mine.py").write_text(f"""\
import functools, seqio
vocabulary = seqio.SentencePieceVocabulary("{corpora}/vocab/spiece.model", 100)
rekey = functools.partial(seqio.preprocessors.rekey, key_map=dict(inputs=None, targets="text"))
seqio.TaskRegistry.add(
    "t",
    seqio.TfdsDataSource("c4/en:1.0.0", splits=dict(train="train[:10]")),
    dict.fromkeys(["inputs", "targets"], seqio.Feature(vocabulary)),
    [rekey, seqio.preprocessors.tokenize],
)
""")
    with pytest.raises(InputError, match="holds no prepared data set"):
        open_registered(f"{tmp_path}/mine.py:t")
    build("c4/en", pages)
    examples = list(open_registered(f"{tmp_path}/mine.py:t").parts[0].content.lines())
    assert len(examples) == 10
    assert set(examples) < {page["text"] for page in pages}


def test_a_wrong_data_set_is_explained(build, pages):
    build("other/en", [{"body": "words"}] * 2)
    with pytest.raises(InputError, match="no `text` feature, only body"):
        list(seqio_tasks.tfds_corpus("other/en").lines())
    shard = min(build("c4/en", pages).glob("*.tfrecord*"))
    with pytest.raises(InputError, match="no split 'dev', only train"):
        seqio_tasks.tfds_corpus("c4/en", split="dev").fingerprint()
    shard.write_bytes(shard.read_bytes()[:-40])
    with pytest.raises(InputError, match="damaged or cut short"):
        list(seqio_tasks.tfds_corpus("c4/en").lines())
