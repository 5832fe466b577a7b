import dataclasses
import gzip
import itertools
import json
import lzma
import sys
import types

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from structgen.errors import InputError
from structgen.mixtures.parts import Packer, open_part
from structgen.settings.bindings import read_settings
from structgen.settings.schema import Packing
from structgen.structures import (
    generate_structures,
    measure_structures,
    parses,
    treebank,
    write_structures,
)
from structgen.tokens.vocabulary import IdVocabulary

TREE = "(ROOT\n  (S\n    (NP (DT the) (NN dog))\n    (VP (VBZ barks))))\n"


def conllu_text(*sentences):
    return "".join(
        "".join(f"{word}\tw\tw\tX\t_\t_\t{head}\tdep\t_\t_\n" for word, head in enumerate(heads, 1))
        + "\n"
        for heads in sentences
    )


def letters(reach):
    """Spells pairs as letters, in order of opening."""
    spelled, fresh = [], iter("abcdefghijklmnopqrstuvwxyz")
    for position, step in enumerate(reach):
        spelled.append(next(fresh) if step > 0 else spelled[position + step])
    return "".join(spelled)


def read(reader, text):
    return list(reader(enumerate(text.splitlines(), 1), "file"))


def spans(reach):
    return [(position, position + step) for position, step in enumerate(reach) if step > 0]


def crossings(pairs):
    """Which pairs cross, by their ranks when ordered by start and then longest first."""
    ranked = enumerate(sorted(pairs, key=lambda pair: (pair[0], -pair[1])))
    return {
        (i, j) for (i, (a, b)), (j, (c, d)) in itertools.combinations(ranked, 2) if a < c < b < d
    }


def arc_spans(heads):
    return [sorted((word, head)) for word, head in enumerate(heads, 1) if head]


def tree_reach(tree):
    if isinstance(tree, str):
        return []
    inside = [step for child in tree for step in tree_reach(child)]
    return [len(inside) + 1, *inside, -len(inside) - 1]


def bracketed(tree):
    return tree if isinstance(tree, str) else f"(X {' '.join(map(bracketed, tree))})"


@st.composite
def dependency_trees(draw):
    order = draw(st.permutations(range(1, draw(st.integers(1, 14)) + 1)))
    heads = {word: draw(st.sampled_from(order[:index] or [0])) for index, word in enumerate(order)}
    return [heads[word] for word in sorted(heads)]


def test_every_node_of_a_tree_is_a_pair():
    assert [letters(reach) for reach in read(parses.read_trees, TREE)] == ["abcddeecfggfba"]


@pytest.mark.parametrize(
    "text",
    [
        "(ROOT (A x) (B y)) (ROOT (C z))",
        "( (A x) (B y) )\n( (C z) )",
        "# id = (1\n(TOP\n(A x)\n\n(B y)\n)\n# id = 2\n(TOP(C z))",
        "(ROOT (A -LRB-) (\n# #))\n(ROOT (C z))",
    ],
)
def test_trees_may_be_laid_out_in_any_way(text):
    assert [letters(reach) for reach in read(parses.read_trees, text)] == ["abbcca", "abba"]


@given(st.lists(st.recursive(st.just("w"), lambda x: st.lists(x, min_size=1)), min_size=1))
def test_constituency_pairs_mirror_the_tree_and_never_cross(tree):
    (reach,) = read(parses.read_trees, bracketed(tree))
    assert reach == tree_reach(tree)
    assert not crossings(spans(reach))


@pytest.mark.parametrize(
    ("heads", "expected"),
    [
        ([2, 3, 0], "aabb"),
        ([3, 3, 0], "abba"),
        ([0, 1, 1], "abba"),
        ([3, 4, 0, 3], "abaccb"),
        ([0], ""),
    ],
)
def test_arcs_close_shortest_first_and_open_longest_first(heads, expected):
    assert [letters(reach) for reach in read(parses.read_conllu, conllu_text(heads))] == [expected]


@given(dependency_trees())
def test_dependency_pairs_cross_exactly_where_arcs_do(heads):
    (reach,) = read(parses.read_conllu, conllu_text(heads))
    assert len(reach) == 2 * (len(heads) - 1)
    assert crossings(spans(reach)) == crossings(arc_spans(heads))


@pytest.mark.parametrize("label", ["s1\t", "7 ", "doc_3:12 ", "4,", "news\tOwls fly .\t"])
def test_an_id_before_a_tree_is_no_part_of_it(label):
    trees = ["(ROOT (A x) (B y))", "( (A\n\t(B y)))", "(ROOT\n(A x))"]
    labelled = "\n".join(label + tree for tree in trees)
    reaches = read(parses.read_trees, labelled)
    assert [letters(reach) for reach in reaches] == ["abbcca", "abccba", "abba"]


def test_comments_ranges_and_empty_nodes_are_no_words():
    rows = conllu_text([2, 3, 0]).splitlines()
    rows[1:1] = ["1.1" + "\t_" * 9, "2-3" + "\t_" * 9]
    text = "\n".join(["# newdoc", "", "# text = a b c", *rows])
    assert [letters(reach) for reach in read(parses.read_conllu, text)] == ["aabb"]


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("constituency", TREE + "(S (A x)\n(B y)", ":5: unbalanced brackets: this tree lacks 1"),
        ("constituency", TREE + "(S (A x)))", ":5: unbalanced brackets: a ')' closes nothing"),
        ("constituency", "(ROOT (A x)\n(ROOT (B y)))", ":1: unbalanced brackets"),
        ("constituency", "( (A x)\n( (B y)))", ":1: unbalanced brackets"),
        ("constituency", "(S (P ()\n(P )))", ":1: a node is empty"),
        ("constituency", TREE + "Dogs (all) bark.", ":5: 'Dogs' stands outside any tree"),
        ("constituency", "(S (A x))\tgood", ":1: 'good' stands outside any tree. The line has col"),
        ("constituency", "s1\t(ROOT (A x)\ns2\t(ROOT (B y)))", ":1: unbalanced brackets"),
        ("constituency", conllu_text([0]), ":1: '1' stands outside any tree. The line looks like"),
        ("constituency", "\n", ": holds no sentence"),
        ("dependency", conllu_text([0], [0, 3, 2]), ":4: the heads form a cycle"),
        ("dependency", conllu_text([2, 1]), ":1: the heads form a cycle"),
        ("dependency", conllu_text([0, 2]), ":2: the heads form a cycle"),
        ("dependency", conllu_text([0, 3]), ":2: HEAD 3 is out of range"),
        ("dependency", conllu_text([0, -1]), ":2: HEAD is '-1'"),
        ("dependency", conllu_text([0, "_"]), ":2: HEAD is '_'"),
        ("dependency", conllu_text([0, ""]), ":2: the field HEAD is missing"),
        ("dependency", conllu_text([0, 0]), ":2: a second word has HEAD 0"),
        ("dependency", conllu_text([0, 1]).replace("\tdep", ""), ":1: CoNLL-U has 10 fields"),
        ("dependency", conllu_text([0], [0]).replace("\n\n", "\n"), ":2: ID is '1' where 2 is due"),
        ("dependency", TREE, ":1: CoNLL-U has 10 fields"),
        ("dependency", conllu_text([0], [0]), ": no sentence has two words"),
    ],
)
def test_bad_input_names_its_place_and_leaves_nothing(cli, tmp_path, kind, text, message):
    path = tmp_path / "bad"
    path.write_text(text)
    outcome = cli("structures", kind, "--treebank", path, "--tokens", 9, "--out", tmp_path / "out")
    assert outcome.code == 2
    assert f"{path}{message}" in outcome.err
    assert list(tmp_path.iterdir()) == [path]


def test_a_tree_that_never_ends_is_refused_early(monkeypatch):
    monkeypatch.setattr(parses, "MAX_TREE_NODES", 100)
    with pytest.raises(InputError, match="file:1: this tree runs past 100 nodes"):
        list(parses.read_trees(enumerate(itertools.repeat("(S (A x)"), 1), "file"))


def test_very_deep_trees_convert(tmp_path):
    depth = 512 * 40
    (tmp_path / "deep.ptb").write_text("(X " * depth + "w" + ")" * depth)
    (tmp_path / "deep.conllu").write_text(conllu_text([*range(2, depth + 1), 0]))
    (ids,) = generate_structures("constituency", treebank=tmp_path)
    assert len(ids) == 2 * depth
    assert np.array_equal(ids, ids[::-1])
    # The units peak at 512, 1024, ... on the way down, and one lower each on the way back.
    statistics = measure_structures("constituency", treebank=tmp_path)["statistics"]
    assert statistics["depth"] == (512 + depth) / 2 - 0.5
    assert measure_structures("dependency", treebank=tmp_path)["tokens"] == 2 * (depth - 1)


def test_files_folders_globs_and_saved_forms_agree(cli, tmp_path):
    one, two = conllu_text([2, 3, 0], [0]), conllu_text([3, 4, 0, 3])
    (tmp_path / "clean").write_text(one + two)
    folder = tmp_path / "bank[1]"
    (folder / "sub").mkdir(parents=True)
    (folder / "LICENSE.txt").write_text("Free.")
    (folder / "._a.conllu").write_bytes(b"\0")
    windows = one.replace("\n", " \r\n").encode("utf-8-sig")
    (folder / "a.CONLLU.gz").write_bytes(gzip.compress(windows))
    (folder / "sub" / "b.conllu.xz").write_bytes(lzma.compress(two.strip().encode()))

    def shown(*paths):
        return cli("structures", "dependency", "--show", *(f"--treebank={p}" for p in paths)).out

    expected = shown(tmp_path / "clean")
    assert [len(line.split()) for line in expected.splitlines()] == [4, 0, 6]
    assert shown(folder) == shown(tmp_path / "**" / "*z") == expected
    assert shown(folder / "a.CONLLU.gz", folder) == expected


def test_a_small_treebank_is_repeated_with_fresh_ids(tmp_path, monkeypatch):
    path = tmp_path / "small.conllu"
    path.write_text(conllu_text([2, 3, 0], [0], [3, 4, 0, 3]))

    def generated(tokens):
        sequences = generate_structures("dependency", treebank=path, tokens=tokens)
        return [ids.tolist() for ids in sequences]

    lines = generated(23)
    assert [len(line) for line in lines] == [4, 0, 6, 4, 0, 6, 4]
    assert lines[0] != lines[3]
    assert all(a == b and c == d for a, b, c, d in lines[::3])
    record = measure_structures("dependency", treebank=path, tokens=23)
    assert record["tokens"] == 24
    assert record["sequences"] == 7
    assert record["passes"] == 2.4
    monkeypatch.setattr(treebank, "BLOCK_SENTENCES", 2)
    for budget, count in [(1, 1), (4, 1), (5, 3), (10, 3), (11, 4), (24, 7)]:
        assert generated(budget) == lines[:count]


@pytest.fixture
def fake_stanza(monkeypatch):
    """Ends a sentence at each full stop, and makes every word depend on the last."""

    def sentence(words):
        heads = [len(words)] * (len(words) - 1) + [0]
        return types.SimpleNamespace(
            words=[types.SimpleNamespace(head=head) for head in heads],
            constituency=bracketed([[word] for word in words]),
        )

    def stream(texts):
        for text in list(texts):
            parts = text.rstrip(".").split(".")
            yield types.SimpleNamespace(sentences=[sentence(part.split()) for part in parts])

    module = types.ModuleType("stanza")
    module.__version__ = "9.9"
    module.Pipeline = lambda lang, processors: types.SimpleNamespace(stream=stream)
    monkeypatch.setitem(sys.modules, "stanza", module)


@pytest.mark.usefixtures("fake_stanza")
@pytest.mark.parametrize(
    ("kind", "lengths"), [("constituency", [8, 6, 10]), ("dependency", [4, 2, 6])]
)
def test_every_sentence_of_a_raw_line_survives(tmp_path, kind, lengths):
    (tmp_path / "raw.txt").write_text("The dog barks. Cats flee.\n\nThen all is quiet.\n")
    assert [len(ids) for ids in generate_structures(kind, text=tmp_path)] == lengths
    assert measure_structures(kind, text=tmp_path)["settings"]["parser"] == "stanza 9.9"


def test_raw_text_without_stanza_names_the_extra(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "stanza", None)
    (tmp_path / "raw.txt").write_text("Dogs bark.")
    outcome = cli("structures", "dependency", "--text", tmp_path, "--show")
    assert outcome.code == 2
    assert "'.[stanza]'" in outcome.err


def test_real_trees_agree_with_nltk(real_data):
    nltk = pytest.importorskip("nltk")
    count = 0
    for path in sorted((real_data / "gum" / "const").iterdir()):
        text = path.read_text()
        expected = [tree_reach(tree) for tree in nltk.Tree.fromstring(f"(FILE {text})")]
        assert read(parses.read_trees, text) == expected
        count += len(expected)
    assert count == 13_263


def test_real_arcs_agree_with_the_conllu_library(real_data):
    conllu = pytest.importorskip("conllu")
    texts = [path.read_text() for path in (real_data / "ud").glob("*.conllu")]
    texts.append(lzma.decompress((real_data / "gum" / "gum.conllu.xz").read_bytes()).decode())
    text = "".join(texts)
    unparsed = dict.fromkeys(["feats", "deps", "misc"], lambda line, index: None)
    sentences = conllu.parse(text, field_parsers=unparsed)
    assert len(sentences) == 13_263 + 4_877
    for sentence, reach in zip(sentences, read(parses.read_conllu, text), strict=True):
        heads = [word["head"] for word in sentence if isinstance(word["id"], int)]
        assert len(reach) == 2 * (len(heads) - 1)
        assert crossings(spans(reach)) == crossings(arc_spans(heads))


@pytest.mark.parametrize(
    ("annotated", "bare"),
    [
        ("( (IP (N owls) (V hoot)) (ID OWL,1.2))", "( (IP (N owls) (V hoot)))"),
        ("(IP (N owls)\n (CODE <P_3>) (V hoot) (ID\n 7_owl))", "(IP (N owls) (V hoot))"),
        ("( (CODE <heading>) (ID OWL,1))\n( (N owls))\n(CODE (SYM A1) (. .))", "( (N owls))"),
        ("( (VERSION (FORMAT dash)))\n( (METADATA (AUTHOR X)) (N owls))", "( (N owls))"),
        ("(IP (CODING-IP a:b) (NP (COMMENT {lost})) (LB |) (V hoot (CODE x)))", "(IP (V hoot))"),
        ("(S (-DFL- \\[) (NN owls) (-DFL- E_S))", "(S (NN owls))"),
        ("(S (NN ID) (LB 被) (IDIOM x) (META (NN laughter)))", "(S (A a) (A a) (A a) (A (A a)))"),
    ],
)
def test_ids_and_an_editors_notes_are_no_part_of_a_tree(annotated, bare):
    assert read(parses.read_trees, annotated) == read(parses.read_trees, bare)


def chains(tmp_path):
    """Forty trees, each of its own depth, so that a sequence's length says which it is."""
    path = tmp_path / "chains.mrg"
    path.write_text("".join(f"{'(X ' * depth}w{')' * depth}\n" for depth in range(1, 41)))
    return path


@pytest.mark.parametrize("tokens", [1641, 5000, 100_000])
def test_what_pre_training_holds_out_of_a_repeated_treebank_is_never_trained_on(tmp_path, tokens):
    record = write_structures(
        "constituency", tmp_path / "c", treebank=chains(tmp_path), tokens=tokens
    )
    packing = dataclasses.replace(read_settings("structure")[Packing], held_out_share=0.2)
    packed = Packer(IdVocabulary(500, 0), packing, 8).corpus(open_part(str(tmp_path / "c")))
    lengths = packed.train.store.lengths
    assert lengths.sum() == record["tokens"]
    assert len(lengths) == record["sequences"]
    assert lengths.sum() - lengths[-1] < tokens <= lengths.sum()
    assert set(lengths[: packed.boundary] // 2) == set(range(1, 9))
    assert set(lengths[packed.boundary :] // 2) == set(range(9, 41))


def test_an_earlier_releases_folder_is_not_passed_off_as_corrected(tmp_path, caplog):
    (path := tmp_path / "a.psd").write_text("( (IP (N owls) (V hoot)) (ID OWL,1))\n" * 40)
    options = {"treebank": path, "tokens": 1000}
    record = write_structures("constituency", tmp_path / "old", **options)
    del record["unrepeated_sequences"]
    (tmp_path / "old/structures.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match=r"40 ids and notes for structure\. Choose another --out"):
        write_structures("constituency", tmp_path / "old", **options)
    assert open_part(str(tmp_path / "old")).unrepeated is None
    assert "write it again into another --out" in caplog.text
    write_structures("constituency", tmp_path / "new", **options)
    assert open_part(str(tmp_path / "new")).unrepeated == 2
