"""Held-out text reaches neither training nor a vocabulary. Nothing here is trained but those."""

import bz2
import gzip
import random
import shutil
import zipfile
from pathlib import Path

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies

import structgen
from structgen.mixtures import held_out
from structgen.mixtures.parts import Packer, Part
from structgen.settings.schema import Packing
from structgen.stages import job
from structgen.tokens import store
from structgen.tokens.vocabulary import IdVocabulary

T5, GPT2 = "t5-smoke-nl1", "gpt2-smoke-nl1"
SHORT = {T5: "--gin=SpanCorruption.input_length=16", GPT2: "--gin=CausalModeling.length=16"}
WORDS = ["heron", "otter", "kettle", "ladder", "quilt", "found", "the", "my", "has", "six"]


def sentences(seed, count, words=12):
    rng = random.Random(seed)
    return "".join(" ".join(rng.choices(WORDS, k=words)) + "\n" for _ in range(count))


@pytest.fixture(autouse=True)
def texts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("corpus").mkdir()
    for name in ("corpus/a.txt", "other.txt", "dev.txt"):
        Path(name).write_text(sentences(name, 100))


@pytest.fixture
def show(cli):
    def run(*arguments, model=T5):
        size = [] if any("--vocab" in argument for argument in arguments) else ["--vocab-size=300"]
        return cli("pretrain", model, "--show=1", SHORT[model], *size, *arguments)

    return run


def in_zip(path, text):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("inner/first.txt", sentences("first", 10))
        archive.writestr("inner/second.txt", text)


COPIES = {
    "b.txt": lambda path, text: path.symlink_to("../dev.txt"),
    "c.txt": lambda path, text: path.hardlink_to("dev.txt"),
    "d.txt.gz": lambda path, text: path.write_bytes(gzip.compress(text.encode())),
    "e.txt.bz2": lambda path, text: path.write_bytes(bz2.compress(text.encode())),
    "f.txt": lambda path, text: path.write_text(f"\ufeff{text}\n", newline="\r\n"),
    "g.zip": in_zip,
}


PLACES = ["--corpus=corpus", "--corpus=corpus/*", "--corpus=other.txt --then-corpus=corpus"]


@pytest.mark.parametrize(("name", "corpora"), list(zip(COPIES, PLACES * 2, strict=True)))
def test_a_copy_of_a_held_out_file_among_the_training_files_is_refused(show, corpora, name):
    COPIES[name](Path("corpus", name), Path("dev.txt").read_text())
    outcome = show(*corpora.split(), "--held-out=dev.txt")
    assert outcome.code == 2
    assert f"dev.txt: is also trained on, as corpus/{name}" in outcome.err


def test_a_file_that_only_begins_alike_is_measured_and_not_refused(show):
    Path("corpus/b.txt").write_text(Path("dev.txt").read_text() + "the end\n")
    assert "is also trained on" in show("--corpus=corpus", "--held-out=corpus/../corpus/b.txt").err
    outcome = show("--corpus=corpus", "--held-out=dev.txt")
    assert outcome.code == 0
    assert "dev.txt: 100 of 100 held-out lines" in outcome.err


def test_short_common_lines_are_no_overlap_but_a_corpus_within_another_is(show):
    Path("short.txt").write_text(sentences(0, 2000, words=2) + sentences(1, 20))
    assert "held-out lines" not in show("--corpus", "short.txt", "other.txt").err
    shutil.copy("other.txt", "corpus/z.txt")
    assert "other.txt: 5 of 5 held-out" in show("--corpus=other.txt", "--then-corpus=corpus").err


@hypothesis.settings(max_examples=30)
@hypothesis.given(
    strategies.lists(
        strategies.lists(strategies.integers(0, 1), max_size=2).map(lambda ids: [1] * 9 + ids)
        | strategies.just([]),
        min_size=8,
        max_size=30,
    )
)
def test_the_overlap_is_that_of_the_lines_themselves(tmp_path_factory, lines):
    lines, folder = [*lines, [2] * 20], tmp_path_factory.mktemp("tokens")
    store.write_tokens(folder, [store.as_block(lines)], 3)
    packer = Packer(IdVocabulary(3), Packing(0.6, 1, False, None), 2)
    corpus = packer.corpus(Part("ids", store.TokenStore(folder)))
    long = [line for line in lines[: corpus.boundary] if len(line) >= 10]
    repeated = sum(line in lines[corpus.boundary :] for line in long)
    overlap = {"corpus": "ids", "long_lines": len(long), "repeated": repeated}
    expected = [overlap] if repeated >= 3 else []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(held_out, "_LINES_AT_ONCE", 3)
        assert held_out.overlaps([corpus], [corpus], packer.vocabulary) == expected


@pytest.mark.parametrize(("model", "kind"), [(T5, "unigram"), (GPT2, "byte-pair")])
def test_held_out_lines_train_no_vocabulary(show, monkeypatch, model, kind):
    used = []
    monkeypatch.setattr(job.Job, "examples", lambda self, _: used.append(self) or {"examples": []})
    Path("marked.txt").write_text("zyzzyva zyzzyva zyzzyvas\n" * 25 + sentences(0, 100))
    Path("rest.txt").write_text(sentences(0, 100))
    assert show("--corpus=marked.txt", "--gin=Packing.held_out_share=0.2", model=model).code == 0
    rest = structgen.train_vocabulary("rest.txt", out="rest", size=300, kind=kind)
    assert used[0].start.vocabulary.describe() == rest
    options = {"size": 300, "kind": kind}
    assert structgen.train_vocabulary("marked.txt", out="v", held_out_share=0.2, **options) == rest
    assert structgen.train_vocabulary("marked.txt", out="whole", **options) != rest
    for folder, is_flattered in {"v": False, "whole": True}.items():
        given = ("--corpus=marked.txt", f"--vocab={folder}", "--gin=Packing.held_out_share=0.2")
        assert ("trained the vocabulary" in show(*given, model=model).err) == is_flattered


@pytest.mark.parametrize("began_with_them", [False, True])
def test_copies_of_held_out_lines_are_not_scored(tmp_path, began_with_them):
    lines = [[number] * 12 for number in range(10)] + [[3], [2]]
    store.write_tokens(tmp_path, [store.as_block([*lines, *lines[:11:2], [11] * 12])], 12)
    packer = Packer(IdVocabulary(12), Packing(12 / 19, 200, False, None), 1)
    corpus = packer.corpus(Part("ids", store.TokenStore(tmp_path)))
    clean = held_out.without_copies([corpus], [corpus], packer, began_with_them=began_with_them)
    chunks = clean.corpora[0].held_out
    expected = lines if began_with_them else lines[1::2]
    assert chunks[np.arange(len(chunks))].ravel().tolist() == [n for ids in expected for n in ids]
    assert (clean.copies, len(clean.overlaps)) == (([0], 1) if began_with_them else ([6], 0))
    assert clean.corpora[0].train is corpus.train
