"""The `count` command, and what it says of bad patterns."""

import json
import pickle
import re

import pytest

import structgen
from structgen.corpora import batches
from structgen.patterns import built_in_patterns, read_pattern
from structgen.patterns.reading import BUILT_IN_FOLDER

UD = "dogs/nsubj/4/NOUN/NNS that/nsubj/3/PRON/WDT bark/acl:relcl/1/VERB/VBP bite/root/0/VERB/VBP"
PARSED = UD.replace("acl:relcl", "relcl").replace("root", "ROOT")
PLAIN = "cats/nsubj/2/NOUN/NNS purr/root/0/VERB/VBP"


def token(**attributes):
    return [{"RIGHT_ID": "word", "RIGHT_ATTRS": attributes}]


@pytest.fixture
def pattern_file(tmp_path):
    def write(content, name="mine.json"):
        path = tmp_path / name
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent="\t"))
        return path

    return write


def test_json_has_sentences_words_and_matches(cli, treebank):
    corpus = treebank(UD, PLAIN, UD)
    counts = cli("count", corpus, "--pattern", "subject-rc", "s p", "--pattern", "b", "--json").json
    assert counts == {"sentences": 3, "words": 10, "matches": {"subject-rc": 2, "s p": 1, "b": 2}}
    assert structgen.count(corpus, "subject-rc")["matches"] == {"subject-rc": 2}


def test_an_expression_sees_one_sentence_and_needs_no_parser(cli, tmp_path):
    (corpus := tmp_path / "text.txt").write_text("Dogs bark. Cats purr. Do cats bark?\n")
    patterns = ["--pattern", "^Cats", r"bark\. Cats"]
    outcome = cli("count", corpus, *patterns, "--parser", "none", "--json")
    assert list(outcome.json["matches"].values()) == [1, 0]
    assert "was read as a regular expression, and matches nothing" in outcome.err
    assert "agreement_subject_verb-across_relative_clause" in cli("count", "--list").out


def test_examples_have_the_matched_words_marked(cli, treebank):
    shown = cli("count", treebank(PLAIN, UD), "--pattern", "subject-rc", "pur+", "--show", 5).out
    assert "2  [dogs] that [bark] bite" in shown
    assert "1  cats [purr]" in shown


def test_examples_come_evenly_from_the_whole_corpus(tmp_path, monkeypatch):
    (corpus := tmp_path / "text.txt").write_text("".join(f"line {n}\n" for n in range(1, 4001)))
    whole = structgen.count([corpus], ["line"], show=400)["examples"]["line"]
    assert all(example["text"] == f"line {example['sentence']}" for example in whole)
    for quarter in range(4):
        assert 70 < sum((example["sentence"] - 1) // 1000 == quarter for example in whole) < 130
    assert structgen.count([corpus], ["line"], show=400, seed=1)["examples"]["line"] != whole
    monkeypatch.setattr(batches, "BATCH_CHARACTERS", 1000)
    assert structgen.count([corpus], ["line"], show=400)["examples"]["line"] == whole


def test_a_sentence_that_the_parser_cannot_take_is_counted(cli, parser, tmp_path):
    (corpus := tmp_path / "text.txt").write_text("It was eaten.\n" + "it was eaten " * 1000)
    counts = cli("count", corpus, "--pattern", "passive", "--json").json
    assert (counts["sentences"], counts["unparsed"], counts["matches"]["passive"]) == (2, 1, 1)


@pytest.mark.parametrize(
    "content",
    [
        token(LOWER="cats"),
        [token(LOWER="hens"), token(lower={"in": ["cats", "no"]})],
        {"patterns": [token(LOWER="cats")], "targets": ["passive_1"]},
        "- RIGHT_ID: word\n  RIGHT_ATTRS: {LOWER: {IN: [cats, no, 1]}}",
        repr(token(LOWER="cats", IS_ALPHA=True)),
        f"# As in spaCy's manual.\npattern = {token(LOWER='cats')}",
    ],
)
def test_the_shapes_of_a_file(content, pattern_file, treebank):
    path = pattern_file(content)
    assert structgen.count([treebank(UD, PLAIN)], [path])["matches"] == {str(path): 1}


def test_a_digest_follows_the_content_alone(pattern_file):
    first = read_pattern(pattern_file(token(DEP={"IN": ["obj", "nsubj"]})))
    same = pattern_file(repr(token(DEP={"IN": ["nsubj", "obj"]})), "other.yaml")
    assert read_pattern(same).digest == first.digest == pickle.loads(pickle.dumps(first)).digest
    assert read_pattern(pattern_file(token(DEP={"IN": ["obj"]}))).digest != first.digest


@pytest.mark.parametrize(
    "text",
    ["subject_rc", "subject-rc-questions", "Passive", "passives", "object-rc", "pasive-verb:blimp"],
)
def test_a_mistyped_name_is_no_expression(cli, text, tmp_path):
    (corpus := tmp_path / "text.txt").write_text(f"a {text} b\n")
    refusal = cli("count", corpus, "--pattern", text)
    assert refusal.code == 2
    names = [pattern.name for pattern in built_in_patterns()]
    assert re.search("Did you mean '(.+?)'", refusal.err)[1] in names
    expression = re.search("write it as '(.+)'", refusal.err)[1]
    assert cli("count", corpus, "--pattern", expression, "--json").json["matches"][expression] == 1


@pytest.mark.parametrize(
    ("text", "message", "mended"),
    [
        ("mine.json", "mine.json: no such file of patterns", "(?:mine.json)"),
        ("a (b", "unterminated subpattern at position 2", r"a \(b"),
        ("", "A pattern is empty", "a"),
        (json.dumps(token()), "are read from a file", "saved.json"),
        ("subject-rc:words", "takes no list of words", "subject-rc"),
        ("passive-verb", "Write passive-verb:PATH", "passive-verb:words"),
        ("saved", "For that, write './saved'", "./saved"),
        ("passive-verb:nowhere", "nowhere: does not exist", "passive-verb:words"),
        ("passive-verb:.", "none of the pattern's targets (passive_1", "passive-verb:words"),
        ("passive-verb:blank", "has no words", "passive-verb:words"),
    ],
)
def test_bad_texts(cli, treebank, pattern_file, tmp_path, monkeypatch, text, message, mended):
    monkeypatch.chdir(tmp_path)
    for name, content in {
        "saved.json": token(),
        "saved": token(),
        "words": "eaten",
        "blank": "\n",
    }.items():
        pattern_file(content, name)
    refusal = cli("count", treebank(UD), "--pattern", text)
    assert refusal.code == 2
    assert message in refusal.err
    assert cli("count", treebank(UD), "--pattern", mended).code == 0


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("{DEP: obj}}", "{DEP: obj}", "3:1: is not JSON or YAML"),
        ("DEP: obj", "DEPP: obj", "2:56: Unknown key 'DEPP'. Did you mean 'DEP'?"),
        ("DEP: obj", "DEP: obj, DEP: iobj", "2:66: DEP is given twice"),
        ("DEP: obj", "DEP: [obj]", "2:61: one value must stand here"),
        ("DEP: obj", "DEP: {IN: obj}", "2:66: a list of one or more items"),
        ("DEP: obj", "DEP: {REGEX: '('}", "2:69: is not a regular expression"),
        ("DEP: obj", "LOWER: Cats", "2:63: LOWER is never 'Cats'. Write 'cats'."),
        ("DEP: obj", "LENGTH: long", "2:64: LENGTH is 'long'"),
        ('">"', '"=>"', "2:24: Unknown operator '=>'"),
        ("LEFT_ID: a", "LEFT_ID: c", "2:13: Unknown earlier token 'c'"),
        ("LEFT_ID: a, ", "", "2:3: this step lacks LEFT_ID"),
        ("RIGHT_ID: b", "RIGHT_ID: a", "2:3: 'a' names an earlier token"),
        (", RIGHT_ATTRS: {DEP: obj}", "", "2:3: 'b' is a new token"),
        ("{RIGHT_ID: a,", "{LEFT_ID: a, RIGHT_ID: a,", "1:3: a pattern's first step"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(cli, treebank, pattern_file, right, wrong, message):
    text = (
        "- {RIGHT_ID: a, RIGHT_ATTRS: {}}\n"
        '- {LEFT_ID: a, REL_OP: ">", RIGHT_ID: b, RIGHT_ATTRS: {DEP: obj}}\n'
        "- {LEFT_ID: b, REL_OP: ., RIGHT_ID: d, RIGHT_ATTRS: {}}\n"
    )
    refusal = cli("count", treebank(UD), "--pattern", pattern_file(text.replace(right, wrong)))
    assert refusal.code == 2
    assert f"mine.json:{message}" in refusal.err
    assert cli("count", treebank(UD), "--pattern", pattern_file(text)).code == 0


@pytest.mark.parametrize(
    ("tree", "attribute", "lacking", "nearest"),
    [
        (UD, "DEP", "relcl", "acl:relcl"),
        (UD, "DEP", "acl:relc", "acl:relcl"),
        (UD, "DEP", "nsubjpass", "nsubj:pass"),
        (UD, "DEP", "pobj", "obl"),
        (UD, "POS", "noun", "NOUN"),
        (UD, "TAG", "VBZZ", "VBZ"),
        (PARSED, "DEP", "acl:relcl", "relcl"),
        (PARSED, "DEP", "root", "ROOT"),
    ],
)
def test_a_name_that_the_trees_lack(cli, treebank, pattern_file, tree, attribute, lacking, nearest):
    def count(name):
        path = pattern_file(token(**{attribute: {"IN": [name]}}))
        return cli("count", treebank(tree), "--pattern", path)

    refusal = count(lacking)
    assert refusal.code == 2
    assert re.search(
        rf"mine.json:6:\d+: .* no .* '{lacking}'. Did you mean '{nearest}'", refusal.err
    )
    assert count(nearest).code == 0


def test_an_expression_for_a_label_that_the_trees_lack(cli, treebank, pattern_file):
    path = pattern_file(token(DEP={"REGEX": "^acl:rel"}))
    assert (
        "no label that '^acl:rel' matches" in cli("count", treebank(PARSED), "--pattern", path).err
    )
    assert cli("count", treebank(PLAIN), "--pattern", path).code == 0


def test_a_feature_with_two_values_has_both(treebank, pattern_file):
    corpus = treebank(PLAIN)
    corpus.write_text(corpus.read_text().replace("NNS\t_", "NNS\tCase=Acc,Nom"))
    path = pattern_file(token(MORPH={"IS_SUPERSET": ["Case=Nom"]}))
    assert structgen.count([corpus], [path])["matches"] == {str(path): 1}


def test_a_file_can_ask_for_the_labels_of_ud(cli, treebank, pattern_file):
    corpus, pattern = treebank(PARSED), token(DEP="acl:relcl")
    assert "`labels: ud`" in cli("count", corpus, "--pattern", pattern_file(pattern)).err
    path = pattern_file({"labels": "ud", "patterns": pattern})
    assert structgen.count([corpus], [path])["matches"] == {str(path): 1}


def test_a_treebank_may_show_its_own_label_late(treebank, pattern_file):
    sources = [treebank(UD), treebank(PLAIN.replace("nsubj", "nsubj:own"), name="late.conllu")]
    path = pattern_file(token(DEP="nsubj:own"))
    assert structgen.count(sources, [path])["matches"] == {str(path): 1}


def test_a_column_that_the_trees_lack(cli, treebank):
    corpus = treebank("cats/nsubj/2/NOUN/_ purr/root/0/VERB/_")
    refusal = cli("count", corpus, "--pattern", "superlative-quantifier")
    assert refusal.code == 2
    assert "these trees have no TAG at all" in refusal.err
    assert cli("count", corpus, "--pattern", "subject-pp").code == 0


def test_a_pattern_must_suit_both_kinds_in_a_mixed_corpus(cli, treebank, pattern_file):
    sources = [treebank(PARSED), treebank(UD, name="ud.conllu")]

    def count(*labels):
        path = pattern_file(token(DEP={"IN": labels}))
        return cli("count", *sources, "--pattern", path, "--json")

    assert "no label 'relcl'" in count("relcl").err
    assert "no label 'nsubjpass'" in count("nsubj", "nsubjpass").err
    assert list(count("relcl", "acl:relcl").json["matches"].values()) == [2]


def test_labels_of_another_standard_do_not_pass_for_a_count_of_none(cli, treebank):
    first_version = treebank("it/nsubjpass/3 was/auxpass/3 eaten/root/0")
    assert "Did you mean 'auxpass'?" in cli("count", first_version, "--pattern", "passive").err


def test_uds_labels_are_not_converted_for_the_spelling_of_their_root(treebank):
    corpus = treebank("dogs/nsubj/4 on/case/3 mats/nmod/1 eat/ROOT/0 meat/obj/4")
    assert structgen.count([corpus], ["subject-pp"])["matches"] == {"subject-pp": 1}


def test_a_large_treebank_of_another_language(cli, treebank, pattern_file):
    german = "Hunde/nsubj/4/NOUN/NN die/nsubj/3/PRON/PRELS bellen/acl/1/VERB/VVFIN beißen/root/0"
    corpus = treebank(*[german] * 1300, german.replace("acl", "acl:relcl"), name="de.conllu")
    assert "no label 'acl:relcl'" in cli("count", corpus, "--pattern", "subject-rc").err
    path = pattern_file(token(DEP="acl:relcl"))
    assert structgen.count([corpus], [path])["matches"] == {str(path): 1}

    assert "names English words" in cli("count", corpus, "--pattern", "binding-c-command").err
    english = (BUILT_IN_FOLDER / "demonstrative-adjective.yaml").read_text()
    path = pattern_file(english.replace("language: en\n", "").replace("this", "dies"), "de.yaml")
    assert cli("count", corpus, "--pattern", path).code == 0
    patterns = ("subject-rc", "binding-c-command")
    assert cli("count", treebank(*[PLAIN] * 2600), "--pattern", *patterns).code == 0
