import csv
import math

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

import structgen
from structgen.errors import InputError
from structgen.eval.words.regions import Divided, divide_text, token_bits
from structgen.inference.sentence_rules import LeftToRight
from structgen.interop.loading import load_model
from structgen.tokens.tokenizer_json import TokenizerVocabulary
from structgen.tokens.words import WordVocabulary

TEXTS = ["The otter swims here.", "It is hot , naïve ж", "=1+1 $x$ <|endoftext|>"]


def bits_in_transformers(folder, words):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    network = transformers.AutoModelForCausalLM.from_pretrained(folder)
    spaced = [words[0], *(f" {word}" for word in words[1:])]
    parts = [tokenizer.encode(word, split_special_tokens=True) for word in spaced]
    ids = torch.tensor([tokenizer.bos_token_id, *(token for part in parts for token in part)])
    nats = torch.nn.functional.cross_entropy(
        network(ids[None, :-1]).logits[0], ids[1:], reduction="none"
    )
    return [part.sum().item() / math.log(2) for part in nats.split(list(map(len, parts)))]


def test_bits_agree_with_transformers_and_a_pair_has_a_space_before_it(
    gpt2, cli, write_lines, saved_items, tmp_path
):
    sentences = cli("surprisal", gpt2, *TEXTS, "--json").json["sentences"]
    for text, scored in zip(TEXTS, sentences, strict=True):
        expected = pytest.approx(bits_in_transformers(gpt2, text.split()), abs=1e-3)
        assert (scored["words"], scored["bits"]) == (text.split(), expected)
    data = write_lines("a.jsonl", [{"good": TEXTS[0], "bad": TEXTS[1]}])
    structgen.evaluate(gpt2, suite="pairs", data=data, out=tmp_path / "out")
    (item,) = saved_items(tmp_path / "out", "a")
    nats = [-sum(bits_in_transformers(gpt2, [f" {text}"])) * math.log(2) for text in TEXTS[:2]]
    assert [item["good"], item["bad"]] == pytest.approx(nats, abs=1e-3)


def test_a_file_gives_the_same_table_csv_and_plot(gpt2, cli, tmp_path):
    text = "\r\n\r\n".join(TEXTS).replace(" ", " \t", 1) + "  \r\n"
    (tmp_path / "a.txt").write_bytes(text.encode("utf-8-sig"))
    out, plot = tmp_path / "a.csv", tmp_path / "plots/a.SVG"
    shown = cli("surprisal", gpt2, "--file", tmp_path / "a.txt", "--out", out, "--plot", plot).out
    sentences = structgen.surprisal(gpt2, TEXTS)["sentences"]
    rows = list(csv.DictReader(out.read_text().splitlines()))
    assert [float(row["bits"]) for row in rows] == [
        b for scored in sentences for b in scored["bits"]
    ]
    assert list(rows[-3].values())[:3] == ["3", "1", "'=1+1"]
    assert ["otter", f"{sentences[0]['bits'][1]:.3f}"] in [s.split()[:2] for s in shown.split("\n")]
    assert "<!-- $x$ -->" in plot.read_text()


def test_a_token_that_spans_words_counts_where_it_starts():
    names = ["<|endoftext|>", " ", "a", "b", "c", " a", " b", " a b", "c ", " c "]
    merges = [(" ", "a"), (" ", "b"), (" a", " b"), ("c", " "), (" ", "c ")]
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.BPE({n: i for i, n in enumerate(names)}, merges)
    )
    rule = LeftToRight(TokenizerVocabulary(tokenizer.to_str().encode(), {}), 20)
    text = divide_text(rule, ["", "a", "", " b", " c", " c", ""], "here")
    spelt = [[names[token] for token in part] for part in text.split(text.sentence.tokens)]
    assert spelt == [[], [" a b"], [], [], [" c "], ["c"], []]


@pytest.fixture(scope="module")
def rules(gpt2, t5):
    return [LeftToRight(load_model(m).vocabulary, 1000, as_written=True) for m in (gpt2, t5)]


@given(st.lists(st.text("otter swims.,'é水🙂", max_size=9).map(str.strip), min_size=1).filter(any))
def test_each_part_gets_the_tokens_that_it_has_alone(rules, parts):
    for rule in rules:
        spaced = [f" {part}" if part and any(parts[:at]) else part for at, part in enumerate(parts)]
        text = divide_text(rule, spaced, "here")
        alone = rule.vocabulary.encode(spaced)
        assert list(map(list, text.split(text.sentence.tokens))) == alone


def test_whole_words_are_scored_and_an_unknown_one_is_located():
    rule = LeftToRight(WordVocabulary(["my", "yak", "."]), 9)
    assert divide_text(rule, ["my", " yak."], "here") == (((2,), ((3, 4, 5),)), (1, 2))
    with pytest.raises(InputError, match=r"here: .* 'newt'"):
        divide_text(rule, ["my", " newt"], "here")


def test_rounding_never_parts_two_equal_beginnings(rules):
    class Noisy:
        def log_probabilities(self, rows):
            return [np.full(len(row.targets), -1.0 - at) for at, row in enumerate(rows)]

    texts = [divide_text(rules[0], ["The otter", verb], "") for verb in (" is", " are")]
    first, second = map(Divided.sums, texts, token_bits(Noisy(), rules[0], texts))
    assert first[0] == second[0]
    assert first[1] != second[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give either sentences"),
        (["It", "--file", "a.txt"], "Give either sentences"),
        (["It", " "], "sentence 2: is empty"),
        (["\udcff"], "is not UTF-8"),
        (["a.txt"], "give --file a.txt"),
        (["It", "--window", "41"], "from 2 to 40 tokens"),
        (["It", "--boundary", ""], "--boundary is empty"),
        (["It", "--join-with", "_"], "--join-with takes"),
        (["It", "--columns", "text"], "--columns is for a table"),
        (["It", "--out", "a.xlsx"], "ends in .csv or .tsv"),
        (["--file", "empty.txt"], "empty.txt: has no sentences"),
        (["--file", "missing.txt"], "missing.txt: cannot be read"),
        (["--file", "a.txt", "--out", "./a.txt"], "would be overwritten"),
        (["It", "--out", "."], "is a folder"),
        (["It", "--plot", "a.doc"], "ends in .svg"),
        (["It"] * 51 + ["--plot", "a.svg"], "from 1 to 50 sentences"),
        (["It", "--checkpoints", "all"], "holds no checkpoints"),
    ],
)
def test_a_mistake_is_named(gpt2, cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_text("It swims.\n")
    (tmp_path / "empty.txt").write_text("\n \n")
    outcome = cli("surprisal", gpt2, *arguments)
    assert (outcome.code, message in outcome.err) == (2, True), outcome.err
    assert (tmp_path / "a.txt").read_text() == "It swims.\n"


def test_t5_is_told_what_suits_it(t5):
    with pytest.raises(InputError, match=r"surprisal does not suit it.*GPT-2.*pairs, zorro"):
        structgen.surprisal(t5, "It swims.")
