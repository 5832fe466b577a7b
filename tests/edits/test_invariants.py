"""Seeded properties of every edit: its invariant holds, and no word goes uncounted."""

import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from structgen import InputError
from structgen.edits import Editing, read_edits
from structgen.edits.words import words_in
from structgen.trees import Batch, Token, Trees

TAGS = {
    **dict.fromkeys(("dog", "cat", "newt", "yak", "über"), "NOUN"),
    **dict.fromkeys(("sees", "likes", "admires"), "VERB"),
    **dict.fromkeys(("the", "some"), "DET"),
}
WORDS = st.builds(
    lambda word, write: write(word),
    st.sampled_from([*TAGS, "dog", "the", "sees", "the"]),
    st.sampled_from([str, str, str, str.title, "{},".format, '"{}"'.format]),
)
SENTENCES = st.builds(
    lambda words, space, stop: space.join(words) + stop,
    st.lists(WORDS, min_size=1, max_size=7),
    st.sampled_from([" ", " ", "  ", "\u00a0"]),
    st.sampled_from([" .", "?", ""]),
)
# A corpus is lines, each of one or more sentences.
CORPORA = st.lists(st.lists(SENTENCES, min_size=1, max_size=3), min_size=1, max_size=12)
SEEDS = st.integers(0, 1000)
few = settings(max_examples=20)


def tokens(text):
    return [
        Token(m[0], m[0], TAGS.get(m[0].lower(), "PUNCT"), "", "", "dep", 0, *m.span())
        for m in re.finditer(r"\w+|\S", text)
    ]


def batches(corpus, lines_at_once):
    for start in range(0, len(corpus), lines_at_once):
        lines = corpus[start : start + lines_at_once]
        texts = flat(lines)
        spaces = [space for line in lines for space in [" "] * (len(line) - 1) + ["\n"]]
        yield Batch(texts, spaces, Trees.of(list(map(tokens, texts))))


def flat(corpus):
    return [sentence for line in corpus for sentence in line]


def size(sentences):
    return len(" ".join(sentences).split())


def bare(sentence):
    return re.findall(r"\w+", sentence.lower())


def is_part_of(some, whole):
    rest = iter(whole)
    return all(each in rest for each in some)


def edited(corpus, *edits, seed=0):
    """The sentences and the accounts, once they are seen to add up and to ignore the batches."""
    editing, results = Editing(read_edits(edits), seed), []
    for lines_at_once in (100, 2):
        accounts = []
        made = list(editing.apply(batches(corpus, lines_at_once), accounts))
        results.append(("".join(map(Batch.text, made)), accounts))
    assert results[0] == results[1]
    sentences = [text for batch in made for text in batch.texts]
    held = (len(flat(corpus)), size(flat(corpus)))
    for account in accounts:
        amounts = (account.before, account.dropped, account.added, account.after)
        before, dropped, added, after = (np.array([a.sentences, a.words]) for a in amounts)
        assert tuple(before) == held
        assert tuple(before - dropped + added) == (held := tuple(after))
    assert held == (len(sentences), len(results[0][0].split()))
    return sentences, accounts


@few
@given(CORPORA)
def test_drop_and_keep_divide_a_corpus(corpus):
    corpus = [["a cat ."], *corpus, ["a bird ."]]
    dropped, (account,) = edited(corpus, "drop cat")
    kept, _ = edited(corpus, "keep cat")
    assert dropped == [sentence for sentence in flat(corpus) if "cat" not in sentence]
    assert kept == [sentence for sentence in flat(corpus) if "cat" in sentence]
    assert (account.matched, account.dropped.words) == (len(kept), size(kept))


@few
@given(CORPORA, st.floats(0, 1), SEEDS)
def test_a_share_is_exact_and_part_of_any_larger_share(corpus, share, seed):
    corpus = [[f"{n} {sentence}"] for n, sentence in enumerate(["bird", *flat(corpus)])]
    left, _ = edited(corpus, f"drop the share={share}", seed=seed)
    more_left, _ = edited(corpus, f"drop the share={share / 2}", seed=seed)
    gone = set(flat(corpus)) - set(left)
    assert all("the" in sentence for sentence in gone)
    assert len(gone) == round(share * sum("the" in sentence for sentence in flat(corpus)))
    assert is_part_of(left, more_left)
    assert is_part_of(more_left, flat(corpus))


@given(CORPORA, st.data(), SEEDS)
def test_words_are_dropped_exactly_wherever_whole_sentences_allow(corpus, data, seed):
    sentences = flat(corpus)
    words = size([sentence for sentence in sentences[1:] if data.draw(st.booleans())])
    left, _ = edited(corpus, f"drop-random words={words}", seed=seed)
    assert size(left) == size(sentences) - words
    assert is_part_of(left, sentences)
    assert size(edited(corpus, f"keep-random words={size(left)}", seed=seed)[0]) == size(left)


def test_random_dropping_favours_no_length_and_no_place():
    corpus = [[" ".join([str(n)] * (1 + n % 10))] for n in range(4000)]
    left, _ = edited(corpus, "drop-random words=5500")
    gone = np.array(sorted(set(range(4000)) - {int(sentence.split()[0]) for sentence in left}))
    for groups in (gone % 10, gone // 400):
        assert np.all(abs(np.bincount(groups) - 100) < 35)  # Four standard deviations.


@few
@given(CORPORA, st.integers(0, 20), SEEDS)
def test_adding_puts_in_whole_lines_and_touches_nothing(corpus, count, seed):
    sentences, (account,) = edited(corpus, f"add subject-rc-question count={count}", seed=seed)
    more, _ = edited(corpus, f"add subject-rc-question count={count + 5}", seed=seed)
    assert [s for s in sentences if not re.search("who|that", s)] == flat(corpus)
    assert len(sentences) - len(flat(corpus)) == account.added.sentences == count
    assert is_part_of(sentences, more)


@given(CORPORA, st.integers(1, 8), SEEDS)
def test_rare_words_give_way_to_common_ones_of_their_part_of_speech(corpus, types, seed):
    sentences, (account,) = edited(corpus, f"rare-words types={types}", seed=seed)
    old, new = (bare(" ".join(each)) for each in (flat(corpus), sentences))
    ranked = sorted(set(old), key=lambda word: (-old.count(word), word))
    common = set(ranked[:types])
    firsts = {TAGS[word]: word for word in reversed(ranked)}
    assert set(new) == common | set(firsts.values())
    assert [TAGS[word] for word in old] == [TAGS[word] for word in new]
    changes = {(before, after) for before, after in zip(old, new, strict=True)}
    assert len(changes) == len(ranked)
    assert all(before == after for before, after in changes if before in common)
    assert account.changed.words == sum(map(str.__ne__, old, new))

    def outline(sentence):
        return re.sub(r"\w+", lambda word: "X" if word[0].istitle() else "x", sentence)

    assert list(map(outline, sentences)) == list(map(outline, flat(corpus)))


@few
@given(CORPORA)
def test_a_later_edit_has_the_trees_of_the_replaced_words(corpus):
    def check(sentence):
        expected = [token._replace(lemma="") for token in tokens(sentence.text)]
        assert [token._replace(lemma="") for token in sentence.tokens] == expected
        return sentence

    assert edited(corpus, "rare-words types=2", check)[0] == edited(corpus, "rare-words types=2")[0]


@few
@given(CORPORA, st.lists(st.integers(1, 7), min_size=1, max_size=4), st.integers(1, 4), SEEDS)
def test_lengths_are_matched_whatever_the_punctuation(tmp_path_factory, corpus, lengths, n, seed):
    model = tmp_path_factory.mktemp("model") / "model.txt"
    model.write_text("".join("word , " * length + ".\n" for length in lengths))
    corpus = [*corpus, *[["Dog " * (length - 1) + "dog."] for length in lengths * n]]
    sentences, (account,) = edited(corpus, f"match-length {model} tolerance=0", seed=seed)
    held, made = (Counter(len(bare(s)) for s in each) for each in (flat(corpus), sentences))
    wanted = Counter(lengths)
    assert is_part_of(sentences, flat(corpus))
    assert len(sentences) == min(held[k] * len(lengths) // wanted[k] for k in wanted)
    assert set(made) <= set(wanted)
    assert all(abs(made[k] - len(sentences) * wanted[k] / len(lengths)) <= 1 for k in wanted)
    assert account.lengths.achieved == {k: made[k] / len(sentences) for k in made}


@pytest.mark.parametrize(
    "edit", ["shuffle", "shuffle window=3", "shuffle fixed", "shuffle fixed window=2"]
)
@few
@given(CORPORA, SEEDS)
def test_shuffling_keeps_words_in_their_sentence_and_window(edit, corpus, seed):
    sentences, (account,) = edited(corpus, edit, seed=seed)
    window = int(edit.partition("=")[2] or 100)
    pairs = [(old.split(), new.split()) for old, new in zip(flat(corpus), sentences, strict=True)]
    for old, new in pairs:
        for start in range(0, len(old), window):
            assert sorted(old[start : start + window]) == sorted(new[start : start + window])
    assert account.changed.sentences == sum(old != new for old, new in pairs)


@few
@given(SEEDS)
def test_only_a_fixed_shuffle_has_one_order_for_each_length(seed):
    corpus = [["a b c d e f"]] * 30
    orders = {
        edit: set(edited(corpus, edit, seed=seed)[0])
        for edit in ("shuffle", "shuffle window=3", "shuffle fixed", "shuffle fixed window=3")
    }
    assert min(len(orders["shuffle"]), len(orders["shuffle window=3"])) > 10
    (whole,), (local,) = orders["shuffle fixed"], orders["shuffle fixed window=3"]
    assert "a b c d e f" not in (whole, local)
    assert local[:5].translate(str.maketrans("abc", "def")) == local[6:]


@few
@given(CORPORA)
def test_reversing_and_even_odd_are_as_defined(corpus):
    reversed_, woven = (edited(corpus, edit)[0] for edit in ("reverse", "even-odd"))
    for old, backwards, parted in zip(flat(corpus), reversed_, woven, strict=True):
        words = old.split()
        assert backwards.split() == list(reversed(words))
        places = sorted(range(len(words)), key=lambda place: place % 2)
        assert parted.split() == [words[place] for place in places]


@few
@given(CORPORA)
def test_lower_case_only_lowers_and_spaces(corpus):
    sentences, _ = edited(corpus, "lower-case")
    assert [s.split() for s in sentences] == [
        re.findall(r"\w+|\S", s.lower()) for s in flat(corpus)
    ]
    assert edited(corpus, "lower-case", "lower-case")[0] == sentences


def rewrite(sentence):
    words = sentence.words
    return [[], [sentence], [" ".join(words[1:])], [f"so {sentence}", "yes ."]][len(words) % 4]


@few
@given(CORPORA)
def test_a_function_may_drop_keep_shorten_and_add(corpus):
    corpus = [*corpus, ["bird"]]
    expected = [str(new) for batch in batches(corpus, 100) for s in batch for new in rewrite(s)]
    assert edited(corpus, rewrite)[0] == expected


STEPS = [
    *("keep [dt]", "drop the share=0.5", "keep-random words=30", "add subject-rc-question count=3"),
    *("shuffle", "reverse", "even-odd", "lower-case", rewrite),
]


@given(CORPORA, st.lists(st.sampled_from(STEPS), min_size=2, max_size=4, unique=True), SEEDS)
def test_each_edit_of_a_chain_sees_what_the_last_one_made(corpus, chain, seed):
    corpus = [[sentence] for sentence in flat(corpus)]
    expected = corpus
    try:
        for edit in chain:
            expected = [[sentence] for sentence in edited(expected, edit, seed=seed)[0]]
    except InputError:
        with pytest.raises(InputError, match="leaves none"):
            edited(corpus, *chain, seed=seed)
    else:
        assert edited(corpus, *chain, seed=seed)[0] == flat(expected)


def test_all_counts_agree_on_what_a_space_is():
    text = "a".join([" ", *map(chr, range(0xD800)), *map(chr, range(0xE000, 0x11000)), "  "])
    assert words_in(Batch.of([text])).strings() == text.split()
