"""What one run remembers of its examples never stands in for those of another."""

import dataclasses
import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from structgen.errors import InputError
from structgen.eval.tasks.exposure import Exposure
from structgen.tasks import Example, Task
from structgen.tasks.controls import Composed
from structgen.tasks.encoding import encode_examples, word_vocabulary
from structgen.tokens.words import WordVocabulary

sentences = st.lists(st.sampled_from("abcde"), min_size=1, max_size=3).map(" ".join)
kinds = st.frozensets(st.sampled_from(["pp", "rc"]))
examples = st.builds(
    Example, st.just("x"), sentences, sentences, linear=st.none() | sentences, constructions=kinds
)
splits = st.lists(examples, min_size=1, max_size=4)


class Annotated(Task):
    construction_names = ("pp", "rc")


def hashed(text):
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")


@given(splits, splits, kinds)
def test_each_training_set_has_its_own_words_counts_and_hashes(first, second, kind):
    # These equal the first, since constructions take no part in a comparison.
    annotated = [dataclasses.replace(example, constructions=kind) for example in first]
    for train in (first, first, annotated, second):
        (counted,) = Composed([(Annotated("own", "own"), train)]).contents()["kinds"]
        expected = {name: sum(name in e.constructions for e in train) for name in ("pp", "rc")}
        assert counted["constructions"] == expected

        keys = {key for e in train for key in (e.source, f"{e.source}\n{e.target}")}
        assert Exposure().with_examples(train, ()).hashes.tolist() == sorted(map(hashed, keys))

        text = " ".join(f"x {e.source} {e.target} {e.linear or ''}" for e in train + second)
        names = word_vocabulary({"train": train, "gen": second}).names
        assert names[3:] == sorted(set(text.split()))


def test_an_unknown_word_has_its_place_though_another_vocabulary_knew_it():
    split = [Example("x", "a", "a", "train.tsv:1"), Example("x", "a", "b", "train.tsv:2")]
    encode_examples(split, WordVocabulary("abx"))
    with pytest.raises(InputError, match=r"train.tsv:2: the model does not know the word 'b'"):
        encode_examples(split, WordVocabulary("ax"))


def test_a_target_that_cannot_be_spelled_is_refused_each_time():
    vocabulary, good = WordVocabulary(["a", "x", "!"]), Example("x", "a", "a")
    encode_examples([good], vocabulary)
    vocabulary.decode = lambda ids: "a"
    for _ in range(2):
        with pytest.raises(InputError, match="could never be right"):
            encode_examples([good, Example("x", "a", "a a")], vocabulary)
