"""A job that checks a run is sent its vocabulary, and caches the tokens that this gives."""

import pickle

import pytest

from structgen.experiments.machines.worker import can_be_sent
from structgen.families.sizes import named_architecture
from structgen.tokens.cache import TextInMemory
from structgen.tokens.vocabularies import trained_vocabulary


@pytest.mark.parametrize("model", ["t5-smoke", "gpt2-smoke", "roberta-smoke"])
def test_a_vocabulary_reads_the_same_in_another_process(model, small_corpus):
    lines = small_corpus.read_text().splitlines()[:300]
    kind = named_architecture(model, 400).vocabulary_kind
    vocabulary = trained_vocabulary([TextInMemory(lines)], 400, kind)
    texts = [*lines[:5], "a <|endoftext|> </s> <mask> <extra_id_0> b", "naïve 猫"]
    expected = vocabulary.encode(texts), vocabulary.find_lost(texts), vocabulary.fingerprint
    assert can_be_sent(vocabulary)
    sent = pickle.loads(pickle.dumps(vocabulary))
    assert (sent.encode(texts), sent.find_lost(texts), sent.fingerprint) == expected
