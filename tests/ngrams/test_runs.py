"""N-gram models through the commands."""

import json
import math
import shutil

import numpy as np
import pytest

import structgen
from structgen.inference.language_model import Opening, TokenRow
from structgen.ngrams import arpa

SENTENCES = ["the yak has slept .", "some zebra's Kühe haven't eaten the the ?", "a"]


@pytest.fixture(scope="module")
def run(small_corpus, tmp_path_factory):
    out = tmp_path_factory.mktemp("ngrams") / "run"
    structgen.pretrain("ngram-3", corpus=small_corpus, vocab_size=400, out=out)
    return out


@pytest.fixture(scope="module")
def model(run):
    return structgen.load(run)


def next_token(model, read):
    rows = [TokenRow(read, (*read[1:], token)) for token in range(model.vocabulary.size)]
    return np.exp([scores[-1] for scores in model.log_probabilities(rows)])


def test_its_size_is_its_ngrams_and_it_has_one_precision(cli, run):
    listed = [order["listed"] for order in json.loads((run / "results.json").read_text())["ngrams"]]
    assert cli("models", run, "--json").json["parameters"] == sum(listed)
    assert cli("models", "ngram-5", "--json").json["parameters"] is None
    assert "None" not in cli("models").out + cli("models", "ngram-5").out
    for command in (("evaluate", run, "--suite=question"), ("surprisal", run, "a yak")):
        assert "has no bfloat16. Drop --dtype" in cli(*command, "--dtype=bfloat16").err


def test_it_knows_neighbours_and_nothing_further(model):
    near = model.log_probs(["the yak has slept .", "the yak slept has ."])
    assert near[0] > near[1] + 3
    contexts = ["the yak by the newts", "the yaks by the newts"]
    assert len(set(model.log_probs(["have slept ."] * 2, context=contexts))) == 1


def test_surprisal_agrees_with_scores_and_whole_distributions(model):
    ours = model.language_model
    vocabulary, openers = ours.vocabulary, list(ours.vocabulary.word_openers)
    texts = [(vocabulary.start_id, *ids) for ids in vocabulary.encode(SENTENCES)]
    for ids, expected in ours.expectations(texts, ours.context).items():
        each = np.array([next_token(ours, ids[:stop]) for stop in range(1, len(ids) + 1)])
        assert np.exp(expected.token) == pytest.approx([1, *each[range(len(ids) - 1), ids[1:]]])
        opening = each[:, openers].sum(axis=1)
        assert np.exp(expected.word_end) == pytest.approx(opening + each[:, vocabulary.eos_id])
        assert np.exp(expected.no_opener) == pytest.approx(1 - opening, abs=1e-6)
    whole, windowed = (model.surprisal(SENTENCES, window=size).bits for size in (None, 4))
    assert list(windowed) == pytest.approx(list(whole))


def test_it_writes_its_likeliest_tokens(model):
    ours = model.language_model
    read = (prompt := tuple(ours.vocabulary.encode(["the yak"])[0]))
    while read[-1] != ours.vocabulary.eos_id and len(read) < len(prompt) + 9:
        read += (int(next_token(ours, read).argmax()),)
    written = ours.complete(Opening(prompt[:1], 1), [prompt[1:]], [9], [ours.vocabulary.eos_id], ())
    assert written == [list(read[len(prompt) :])]
    assert model.generate("the yak", max_length=9) == [ours.vocabulary.decode(*written)]


def test_suites_score_it_and_a_report_shows_it(cli, run, small_corpus, small_splits, tmp_path):
    pairs = tmp_path / "pairs.csv"
    pairs.write_text("good,bad\nthe yak has slept .,the yak slept has .\n")
    suites = {
        "pairs": ["--data", pairs],
        "perplexity": ["--data", small_corpus, "--limit", 2],
        "preference": ["--task", "question", "--limit", 3],
        "few-shot": ["--task", small_splits, "--limit", 2, "--shots", 1],
    }
    scored = {
        name: cli("evaluate", run, "--suite", name, *flags, "--out", tmp_path / name, "--json").json
        for name, flags in suites.items()
    }
    assert scored["pairs"]["accuracy"] == 1
    assert 1 < scored["perplexity"]["perplexity"] < 30
    report = structgen.report([run, *(tmp_path / name for name in suites)], out=tmp_path / "report")
    assert {cell["labels"]["architecture"] for cell in report["cells"]} == {"ngram-3"}
    assert len(report["cells"]) == 1 + len(suites)


def test_it_reads_a_decoders_own_tokens_and_held_out_blocks(small_corpus, tmp_path):
    options = {"corpus": small_corpus, "gin": ["Packing.held_out_share=0.1"]}
    lstm = tmp_path / "lstm"
    structgen.pretrain(
        "lstm-smoke-nl1-dm8", out=lstm, vocab_size=300, steps=1, batch_size=1, **options
    )
    options["gin"].append("Packing.end_lines=False")
    results = structgen.pretrain("ngram-2", vocab=lstm, out=tmp_path / "ngram", **options)
    theirs, ours = (json.loads((tmp_path / n / "run.json").read_text()) for n in ("lstm", "ngram"))
    assert (ours["vocabulary"], ours["data"]) == (theirs["vocabulary"], theirs["data"])
    assert results["tokens"] == pytest.approx(0.9 * ours["data"]["corpora"][0]["tokens"], rel=0.01)
    assert 0 < results["held_out"][0]["held_out_loss"] < math.log(300) / 2


def test_the_seed_decides_an_edit(cli, run, small_corpus, tmp_path):
    command = ["pretrain", "ngram-2", "--corpus", small_corpus, "--vocab", run, "--edit", "shuffle"]
    assert cli(*command, "--seed=1", "--out", tmp_path / "r").code == 0
    assert cli(*command, "--seed=1", "--out", tmp_path / "r").code == 0
    assert "holds a different run" in cli(*command, "--seed=2", "--out", tmp_path / "r").err
    assert "--seed must be from 0" in cli(*command, "--seed=-1", "--out", tmp_path / "r").err


def test_a_corpus_of_one_word_gives_a_proper_model(cli, tmp_path):
    (tmp_path / "tiny.txt").write_text("a\n")
    outcome = cli("pretrain", "ngram-5", "--corpus", tmp_path / "tiny.txt", "--out", tmp_path / "r")
    assert outcome.code == 0, outcome.err
    assert "take KenLM's fallback" in outcome.err
    ours = structgen.load(tmp_path / "r").language_model
    assert next_token(ours, (ours.vocabulary.start_id, 70)).sum() == pytest.approx(1)


def test_repeating_keeps_a_whole_model_and_mends_a_damaged_one(cli, run, small_corpus, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    command = ["--corpus", small_corpus, "--vocab-size", 400, "--out", copy]
    assert "counting" not in cli("pretrain", "ngram-3", *command).err
    assert "order is 3 there and 4 here" in cli("pretrain", "ngram-4", *command).err
    whole = (copy / "ngrams.npz").read_bytes()
    for damaged in (b"", whole[:-100], whole[:9000] + b"\xff" * 8 + whole[9008:]):
        (copy / "ngrams.npz").write_bytes(damaged)
        refused = cli("predict", copy, "the")
        assert refused.code == 2
        assert "Repeat the command that made it" in refused.err
    assert cli("pretrain", "ngram-3", *command).code == 0
    assert cli("predict", copy, "the").out == cli("predict", run, "the").out
    (copy / "ngrams.json").write_text('{"format_version": 2}')
    assert "is in format 2" in cli("predict", copy, "the").err


def test_an_export_can_be_repeated_and_brings_its_vocabulary(cli, run, model, tmp_path):
    for _ in range(2):
        assert cli("export", run, "--out", tmp_path / "out", "--json").json["format"] == "arpa"
    assert "\tĠyak Ġhas\t" in (tmp_path / "out/model.arpa").read_text()
    assert (tmp_path / "out/tokenizer.json").read_bytes() == model.language_model.vocabulary.stored
    (tmp_path / "out/model.arpa").write_text("another")
    assert "Choose a new" in cli("export", run, "--out", tmp_path / "out").err


@pytest.mark.parametrize("kind", ["byte-pair", "unigram"])
def test_kenlm_gives_the_same_scores(small_corpus, tmp_path, kind):
    kenlm = pytest.importorskip("kenlm")
    structgen.train_vocabulary(small_corpus, out=tmp_path / "pieces", size=300, kind=kind)
    structgen.pretrain(
        "ngram-5", corpus=small_corpus, vocab=tmp_path / "pieces", out=tmp_path / "r"
    )
    structgen.export(tmp_path / "r", out=tmp_path / "out")
    theirs = kenlm.Model(str(tmp_path / "out/model.arpa"))
    ours = structgen.load(tmp_path / "r").language_model
    vocabulary, end = ours.vocabulary, ours.vocabulary.eos_id
    words = arpa.spellings(vocabulary.pieces(), end, vocabulary.unknown_id)
    for ids in vocabulary.encode(SENTENCES + small_corpus.read_text().splitlines()[:50]):
        (scores,) = ours.log_probabilities([TokenRow([end, *ids], [*ids, end])])
        expected = [score for score, *_ in theirs.full_scores(" ".join(words[t] for t in ids))]
        assert scores / math.log(10) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    "flags",
    [
        *(f"--{flag}=2" for flag in ("steps", "batch-size", "learning-rate", "checkpoint-every")),
        *(f"--{flag}=2" for flag in ("checkpoint-ratio", "keep-checkpoints", "stop-after")),
        *("--seed=0", "--switch-step=2", "--rates=1", "--show=1", "--dtype=float32"),
        *("--then-corpus=x", "--then-task=x", "--transfer=fresh", "--measure=zorro"),
        *("--gin=Training.dropout=0", "--gin=Packing.lines_per_group=5"),
    ],
)
def test_flags_that_mean_nothing_are_refused(cli, small_corpus, tmp_path, flags):
    outcome = cli("pretrain", "ngram-2", "--corpus", small_corpus, "--out", tmp_path / "r", flags)
    assert outcome.code == 2
    assert f"{flags.removeprefix('--gin=').partition('=')[0]} has no effect" in outcome.err
    assert not (tmp_path / "r").exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("pretrain ngram-0 --corpus TEXT --out OUT", "from 1 to 16"),
        ("pretrain ngram-17 --corpus TEXT --out OUT", "from 1 to 16"),
        ("pretrain ngram-5-nl2 --corpus TEXT --out OUT", "as in ngram-3"),
        ("pretrain ngram-3 --corpus TEXT", "Give --out"),
        ("pretrain RUN --corpus TEXT --out OUT", "Name a size such as ngram-5"),
        ("finetune RUN --task question --out OUT", "--suite preference"),
        ("finetune ngram-3 --task question --out OUT", "--suite preference"),
        ("predict ngram-3 the --vocab RUN", "structgen pretrain ngram-3"),
        ("evaluate RUN --suite tree-projection --task question", "preference"),
        ("evaluate RUN --suite glue --data TEXT", "--suite blimp"),
        ("evaluate RUN --suite perplexity --data TEXT --checkpoints all", "drop --checkpoints"),
        ("export RUN --format t5x --out OUT", "Drop --format"),
        ("export lstm-smoke --vocab RUN --format arpa --out OUT", "Drop --format"),
    ],
)
def test_what_does_not_suit_it_says_what_does(cli, run, small_corpus, tmp_path, command, message):
    paths = {"RUN": run, "TEXT": small_corpus, "OUT": tmp_path / "out"}
    outcome = cli(*(paths.get(word, word) for word in command.split()))
    assert outcome.code == 2
    assert message in outcome.err
    assert not paths["OUT"].exists()


def test_a_structural_corpus_is_refused(cli, tmp_path):
    structgen.write_structures("nested", out=tmp_path / "nested", tokens=2000)
    outcome = cli("pretrain", "ngram-2", "--corpus", tmp_path / "nested", "--out", tmp_path / "r")
    assert outcome.code == 2
    assert "such as lstm-small" in outcome.err
