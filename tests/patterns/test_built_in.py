"""The built-in patterns, on trees of both kinds."""

import json
import lzma
import shutil

import pytest

import structgen
from structgen.corpora.batches import read_batches
from structgen.eval.pairs import zorro
from structgen.eval.suite_files import PAIR_SUITES
from structgen.patterns import built_in_patterns, read_pattern
from structgen.patterns.reading import BUILT_IN_FOLDER
from structgen.patterns.universal import as_universal

NAMES = [pattern.name for pattern in built_in_patterns()]
LISTED = [pattern.name for pattern in built_in_patterns() if pattern.listed]
IS = "AUX/VBZ/be"
# A sentence's tree in UD, the parser's tree, and which of the three subject patterns match.
TWINS = {
    "a modifier before the head": (
        "dogs/nsubj/4/NOUN on/case/3/ADP mats/nmod/1 bark/root/0",
        "dogs/nsubj/4/NOUN on/prep/1/ADP mats/pobj/2 bark/ROOT/0",
        {"subject-pp"},
    ),
    "a modifier after the head": (
        "men/nsubj/2/NOUN came/root/0 from/case/4/ADP Rome/nmod/1",
        "men/nsubj/2/NOUN came/ROOT/0 from/prep/1/ADP Rome/pobj/3",
        set(),
    ),
    "two prepositions": (
        "he/nsubj/2 ran/root/0 out/case/5/ADP of/case/5/ADP town/obl/2",
        "he/nsubj/2 ran/ROOT/0 out/prep/2/ADP of/prep/3/ADP town/pobj/4",
        set(),
    ),
    "a copula in a question": (
        f"is/cop/5/{IS} he/nsubj/5 who/nsubj/4 left/acl:relcl/2 glad/root/0 ?/punct/5/PUNCT",
        f"is/ROOT/0/{IS} he/nsubj/1 who/nsubj/4 left/relcl/2 glad/acomp/1 ?/punct/1/PUNCT",
        {"subject-rc", "subject-rc-question"},
    ),
    "a predicate lost in the subject": (
        f"is/cop/5/{IS} he/nsubj/5 who/nsubj/4 left/acl:relcl/2 glad/root/0 ?/punct/5/PUNCT",
        f"is/ROOT/0/{IS} he/nsubj/1 who/nsubj/4 left/relcl/2 glad/acomp/4 ?/punct/1/PUNCT",
        {"subject-rc", "subject-rc-question"},
    ),
    "an auxiliary taken for a main verb": (
        "has/aux/5/AUX/VBZ/have he/nsubj/5 who/nsubj/4 left/acl:relcl/2 won/root/0 ?/punct/5/PUNCT",
        "has/ROOT/0/AUX/VBZ/have he/dobj/1 who/nsubj/4 left/relcl/2 won/ccomp/1 ?/punct/1/PUNCT",
        {"subject-rc", "subject-rc-question"},
    ),
    "a question word as predicate": (
        f"what/root/0/PRON/WP is/cop/1/{IS} it/nsubj/1/PRON I/nsubj/5 hear/acl:relcl/3 ?/punct/1",
        f"what/nsubj/2/PRON/WP is/ROOT/0/{IS} it/attr/2/PRON I/nsubj/5 hear/relcl/3 ?/punct/2",
        {"subject-rc", "subject-rc-question"},
    ),
    "an inversion that is no question": (
        f"here/root/0 is/cop/1/{IS} one/nsubj/1 I/nsubj/5 like/acl:relcl/3 ./punct/1",
        f"here/advmod/2 is/ROOT/0/{IS} one/nsubj/2 I/nsubj/5 like/relcl/3 ./punct/2",
        {"subject-rc"},
    ),
    "a question with no inversion": (
        "he/nsubj/5 who/nsubj/3 left/acl:relcl/1 can/aux/5 sing/root/0 ?/punct/5",
        "he/nsubj/5 who/nsubj/3 left/relcl/1 can/aux/5 sing/ROOT/0 ?/punct/5",
        {"subject-rc"},
    ),
    "a clause on the predicate": (
        f"is/cop/3/{IS} it/nsubj/3 one/root/0 I/nsubj/5 like/acl:relcl/3 ?/punct/3",
        f"is/ROOT/0/{IS} it/nsubj/1 one/attr/1 I/nsubj/5 like/relcl/3 ?/punct/1",
        set(),
    ),
    "an existential": (
        f"is/root/0/{IS} there/expl/1 one/nsubj/1 I/nsubj/5 like/acl:relcl/3 ?/punct/1",
        f"is/ROOT/0/{IS} there/expl/1 one/attr/1 I/nsubj/5 like/relcl/3 ?/punct/1",
        {"subject-rc"},
    ),
    "an object with an infinitive": (
        "I/nsubj/2 want/root/0 him/obj/2 to/mark/5/PART/TO go/xcomp/2",
        "I/nsubj/2 want/ROOT/0 him/nsubj/5 to/aux/5/PART/TO go/ccomp/2",
        set(),
    ),
    "a run-on question": (
        "it/nsubj/2 fell/root/0 did/aux/5/AUX/VBD you/nsubj/5 see/parataxis/1",
        "it/nsubj/2 fell/ROOT/0 did/aux/5/AUX/VBD you/nsubj/5 see/relcl/1",
        set(),
    ),
}
# A sentence that each built-in is for, and a near miss.
SENTENCES = {
    "agreement-noun": ("The children are singing.", "They saw the children."),
    "agreement-rc": ("The dog that I saw is big.", "I saw the dog that barked."),
    "binding-c-command": ("The girl who likes Tom has hurt herself.", "The girl hurt herself."),
    "binding-case": ("Ann said that she left.", "Ann said that Tom left."),
    "binding-domain": ("Ann thinks that Tom likes her.", "Ann thinks that Tom likes cake."),
    "binding-reconstruction": ("It's himself that Tom likes.", "Tom likes himself."),
    "demonstrative-adjective": ("I like these red shoes.", "I like these shoes."),
    "demonstrative-noun": ("I like these shoes.", "I know that shoes are dear."),
    "existential-there": ("There are many dogs in the park.", "Many dogs are there."),
    "passive": ("The cake was eaten by the dog.", "The dog has eaten the cake."),
    "passive-verb": ("The cake was eaten.", "The cake was big."),
    "subject-pp": ("The key to the cabinets is lost.", "The key is in the cabinet."),
    "subject-rc": ("The dog that barked is big.", "I like the dog that barked."),
    "subject-rc-question": ("Is the boy who is smiling happy?", "Is he the boy who is smiling?"),
    "superlative-quantifier": ("She has at least two cats.", "The best cats sleep."),
}


@pytest.mark.parametrize(("universal", "parsed", "expected"), TWINS.values(), ids=TWINS)
def test_both_kinds_of_labels_give_one_answer(treebank, universal, parsed, expected):
    paths = [treebank(universal, name="ud.conllu"), treebank(parsed, name="parsed.conllu")]
    ud, spacy = (next(read_batches(structgen.open_corpus([path]), trees=True)) for path in paths)
    assert as_universal(spacy.trees).tokens(0) == ud.trees.tokens(0)
    for batch in (ud, spacy):
        names = ("subject-pp", "subject-rc", "subject-rc-question")
        assert {name for name in names if read_pattern(name).matches(batch)[0]} == expected


@pytest.mark.parametrize(
    "parsed",
    [
        "Is/ROOT/0/_/_/_ he/nsubj/1 who/nsubj/4 left/relcl/2 glad/acomp/1 ?/punct/1",
        f"is/root/0/{IS} he/nsubj/1 who/nsubj/4 left/relcl/2 glad/acomp/1 ?/punct/1",
    ],
    ids=["without a lemma", "with UD's root"],
)
def test_the_parsers_trees_are_known_among_those_of_ud(treebank, parsed):
    universal = TWINS["a modifier before the head"][0]
    corpus = treebank(universal, parsed, universal)
    matches = structgen.count([corpus], ["subject-pp", "subject-rc-question"])["matches"]
    assert matches == {"subject-pp": 2, "subject-rc-question": 1}


def test_a_clause_without_tags_keeps_its_subject(treebank):
    corpus = treebank("say/ROOT/0 he/nsubj/5 who/nsubj/4 left/relcl/2 won/ccomp/1/_/_")
    assert structgen.count([corpus], ["subject-rc"])["matches"] == {"subject-rc": 1}


def with_words(name, words, text=None):
    return f"{text or name}:{words}" if name in LISTED else str(text or name)


def test_each_tells_its_construction_from_a_near_miss(parser, tmp_path):
    assert sorted(SENTENCES) == sorted(NAMES)
    path = tmp_path / "sentences.txt"
    path.write_text("\n".join(text for pair in SENTENCES.values() for text in pair))
    shown = structgen.count([path], [with_words(name, path) for name in NAMES], show=100)
    for name, (match, miss) in SENTENCES.items():
        texts = {example["text"] for example in shown["examples"][with_words(name, path)]}
        assert match in texts, name
        assert miss not in texts, name


def test_targets_are_paradigms_of_blimp_and_zorro():
    targets = {target for pattern in built_in_patterns() for target in pattern.targets}
    assert len(targets) > 30
    assert targets <= {*PAIR_SUITES["blimp"].subtasks, *zorro.SUITE.subtasks}


@pytest.mark.parametrize("name", NAMES)
def test_a_copy_is_the_same_pattern(name, tmp_path):
    (words := tmp_path / "words.txt").write_text("dogs")
    path = shutil.copy(BUILT_IN_FOLDER / f"{name}.yaml", tmp_path / "mine.yaml")
    copy, original = (read_pattern(with_words(name, words, text)) for text in (path, name))
    assert (copy.digest, copy.targets) == (original.digest, original.targets)


def test_words_come_from_the_targets_or_from_a_file(treebank, tmp_path):
    corpus = treebank(*(f"{noun}/nsubj/2/NOUN run/root/0" for noun in ("Dogs", "cats", "hens")))
    suites = tmp_path / "suites"
    (suites / "zorro").mkdir(parents=True)
    pair = {"sentence_good": "The dogs bark.", "sentence_bad": "The dog bark.", "UID": "hens"}
    (suites / "regular_plural_subject_verb_agreement_2.jsonl").write_text(json.dumps(pair))
    (suites / "passive_1.jsonl").write_text(json.dumps({"sentence_good": "hens"}))
    paradigm = suites / "zorro" / "agreement_subject_verb-in_simple_question.txt.xz"
    paradigm.write_bytes(lzma.compress(b"where is the cats ?\nwhere is the cat ?\n"))
    (tmp_path / "words.txt").write_text("hens\n")

    lists = [suites, suites / "zorro", tmp_path / "words.txt"]
    texts = [f"agreement-noun:{path}" for path in lists]
    assert list(structgen.count([corpus], texts)["matches"].values()) == [2, 1, 1]
    assert len({read_pattern(text).digest for text in texts}) == 3
    assert [str(path) for path in read_pattern(texts[1]).paths] == [str(paradigm)]


def test_counts_on_ewt_are_near_those_of_the_released_filters(real_data):
    released = {
        "subject-pp": 91,
        "agreement-rc": 47,
        f"agreement-noun:{real_data / 'babylm_eval/blimp_filtered'}": 115,
        "superlative-quantifier": 59,
        "existential-there": 28,
        "demonstrative-adjective": 10,
        "binding-c-command": 0,
        "binding-case": 28,
        "binding-domain": 6,
        "binding-reconstruction": 0,
    }
    counts = structgen.count([real_data / "ud/en_ewt-ud-dev.conllu"], list(released))
    assert counts["sentences"] == 2001
    assert counts["matches"] == pytest.approx(released, rel=0.1)
