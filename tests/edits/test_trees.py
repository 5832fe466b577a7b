"""Edits that read trees: a treebank's, the parser's, and those that an earlier edit left."""

from pathlib import Path

import pytest

from structgen import write_corpus

needs_parser = pytest.mark.usefixtures("parser")


def tree(*words):
    """Each word is `form upos head label`."""
    rows = (
        f"{n}\t{f}\t{f}\t{upos}\t_\t_\t{head}\t{label}\t_\t_"
        for n, (f, upos, head, label) in enumerate(map(str.split, words), 1)
    )
    return "\n".join(rows) + "\n"


@pytest.fixture
def treebank(save):
    """No parser would find a phrase in the subject of its second sentence."""
    plain = tree("dogs NOUN 2 nsubj", "bark VERB 0 root")
    odd = tree("yaks NOUN 3 nsubj", "dogs NOUN 1 nmod", "bark VERB 0 root")
    return save("trees.conllu", plain, odd, plain)


def test_a_treebanks_trees_outlast_earlier_edits(save, treebank, edit):
    save("mine.py", "def short(s): return [s] if s.tokens[0].upos == 'NOUN' else []")
    edits = ("drop-random words=2", "mine.py:short", "rare-words types=2", "keep subject-pp")
    assert edit(treebank, *edits, options=["--parser", "none"]) == ["dogs dogs bark"]


def test_respelled_words_keep_their_trees_and_places(save):
    words = ("( PUNCT 2 punct", "\u0130zmir NOUN 0 root", "'s PART 2 case", ") PUNCT 2 punct")
    odd = "# text = (\u0130zmir's) Elk.\n" + tree(*words, "Elk NOUN 2 nmod", ". PUNCT 2 punct")
    common = tree("Giraffes NOUN 0 root", "! PUNCT 1 punct")
    source = save("trees.conllu", common, odd, common)

    def spelled(sentence):
        return " ".join(f"{t.form}={sentence.text[t.start : t.end]}" for t in sentence.tokens)

    for name, expected in {
        "lower-case": "(=( i\u0307zmir=i\u0307zmir 's='s )=) elk=elk .=.",
        "rare-words types=1": "(=( Giraffes=Giraffes 's=Giraffes )=) Giraffes=Giraffes .=.",
    }.items():
        write_corpus([source], name, edits=[name, spelled], parser="none")
        first, second, third = Path(name).read_text().splitlines()
        assert second == expected
        assert first.lower() == third.lower() == "giraffes=giraffes !=!"


def test_a_vowel_sign_is_a_part_of_its_word(save, edit):
    nouns = ("लड़का", "लड़का", "लड़की")
    source = save("hindi.conllu", *(tree(f"{noun} NOUN 0 root") for noun in nouns))
    assert edit(source, "rare-words types=1") == ["लड़का"] * 3


def test_reordered_words_have_no_trees(save, treebank, edit, refusal):
    save("mine.py", "def first(s): return s.tokens[0].form")
    for needy in ("drop subject-pp", "rare-words types=2", "mine.py:first"):
        assert "after `reverse`. Put it before" in refusal(treebank, "reverse", needy)
        assert edit(treebank, needy, "reverse")


def test_the_number_of_types_may_be_another_corpuss(save, treebank, edit, refusal):
    assert "either types=N, or like=SOURCE" in refusal(treebank, "rare-words")
    like = f"rare-words like={save('model.txt', 'One two, one TWO .')}"
    assert edit(treebank, like) == ["dogs bark", "dogs dogs bark", "dogs bark"]


def test_a_label_that_the_trees_lack_is_refused(save, treebank, refusal):
    save("p.json", '[{"RIGHT_ID": "a", "RIGHT_ATTRS": {"DEP": "nsubjj"}}]')
    assert "p.json:1" in refusal(treebank, "drop p.json")


@needs_parser
def test_new_sentences_are_parsed_beside_a_treebanks_own(save, treebank, edit):
    more = save("more.txt", "the dog in the park is barking", "the dog is barking")
    kept = edit(treebank, f"add {more} count=2", "keep subject-pp")
    assert sorted(kept) == ["the dog in the park is barking", "yaks dogs bark"]


@needs_parser
def test_a_word_keeps_its_number_its_clitic_and_its_article(save, edit):
    common = ["The dog's owner ate an apple.", "The cats ate a pear."] * 2
    rare = "The wombat's zookeeper ate an artichoke, (the) Marmosets a quince."
    *same, changed = edit(save("a.txt", *common, rare), "rare-words types=9")
    assert same == common
    words = changed.split()
    assert words[:6:4] == ["The", "an"]
    assert (words[1], words[6]) == ("dog's", "(the)")
    assert words[5] in ("apple,", "owner,")
    assert words[-1] == "pear."


@needs_parser
def test_a_sentence_that_the_parser_cannot_take_is_counted(save):
    source = save("a.txt", "the dog was seen .", "the cat ran .", "la " * 4000)
    statistics = write_corpus([source], "b.txt", edits=["drop passive", "rare-words types=2"])
    assert [edit.unparsed for edit in statistics.edits] == [1, 1]
    assert statistics.lines == 2


def test_rare_words_on_a_real_treebank(real_data, tmp_path):
    import conllu

    (path,) = (real_data / "ud").glob("en_ewt*dev*")
    statistics = write_corpus([path], tmp_path / "a.txt", edits="rare-words types=500")
    assert 500 <= statistics.holds.types <= 503
    assert statistics.words == statistics.words_read
    lines = (tmp_path / "a.txt").read_text().splitlines()
    trees = conllu.parse(Path(path).read_text())
    tags = {(token["form"].lower(), token["upos"]) for tree in trees for token in tree}
    replaced = []
    for line, gold in zip(lines, trees, strict=True):
        for old, new in zip(gold.metadata["text"].split(), line.split(), strict=True):
            tokens = gold.filter(form=old)
            # A word that is several tokens, or is in the sentence twice, has no one tag here.
            if old != new and new.isalpha() and len(tokens) == 1 and tokens[0]["upos"] != "_":
                replaced.append((new.lower(), tokens[0]["upos"]))
    assert len(replaced) > 3000
    assert set(replaced) <= tags
