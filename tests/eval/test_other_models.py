"""Evaluators need a `LanguageModel` and nothing more, so a model that is no network will do."""

import math

import numpy as np
import pytest

from structgen import SUITES, InputError
from structgen.eval.evaluator import Request
from structgen.inference.language_model import LanguageModel
from structgen.inference.sentence_rules import LeftToRight
from structgen.interop.loading import load_any_vocabulary
from structgen.stages.loaded_model import LoadedModel

GOOD, BAD = "The otter swims here.", "The otter swim here."


class Bigrams(LanguageModel):
    """Add-one counts of a text."""

    name, title, has_weights, context, kept_sentences = "counts", "bigram model", True, None, None

    def __init__(self, vocabulary, text):
        self.vocabulary, self.origin = vocabulary, {"kind": "counts"}
        ids = [vocabulary.start_id, *vocabulary.encode([text])[0]]
        counts = np.ones((vocabulary.size, vocabulary.size))
        np.add.at(counts, (ids[:-1], ids[1:]), 1)
        self.table = np.log(counts / counts.sum(axis=1, keepdims=True))

    def sentence_rule(self, as_written=False):
        return LeftToRight(self.vocabulary, 100, as_written)

    def log_probabilities(self, rows):
        return [self.table[row.inputs, row.targets] for row in rows]


@pytest.fixture(scope="module")
def bigrams(gpt2):
    return Bigrams(load_any_vocabulary(gpt2), f" {GOOD}" * 50)


def test_pairs_are_scored_by_its_own_rule(bigrams, write_lines):
    data = write_lines("mine.jsonl", [{"good": GOOD, "bad": BAD}, {"good": BAD, "bad": GOOD}])
    evaluator = SUITES["pairs"].requested(bigrams, Request("pairs", data))
    first, second = evaluator.score(bigrams, "mine").items
    ids = [bigrams.vocabulary.start_id, *bigrams.vocabulary.encode([f" {GOOD}"])[0]]
    assert first["good"] == math.fsum(bigrams.table[ids[:-1], ids[1:]])
    assert [first["outcome"], second["outcome"]] == ["correct", "wrong"]
    assert LoadedModel(bigrams, []).log_probs(GOOD).tolist() == [first["good"]]


@pytest.mark.parametrize(
    ("suite", "lack"),
    [
        ("glue", "cannot be fine-tuned"),
        ("tree-projection", "no hidden states"),
        ("syntaxgym", "does not predict a word from those before it"),
        ("perplexity", "perplexity does not suit it"),
        ("few-shot", "does not continue a prompt"),
    ],
)
def test_a_suite_names_what_the_model_lacks(bigrams, suite, lack):
    with pytest.raises(InputError, match=f"bigram model.*{lack}"):
        SUITES[suite].requested(bigrams, Request(suite, task="question"))
