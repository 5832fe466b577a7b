"""The joins find exactly what spaCy's own DependencyMatcher finds."""

import json

import hypothesis
import pytest
from hypothesis import strategies as st

from structgen.patterns import matching, read_pattern
from structgen.patterns.universal import as_universal
from structgen.trees import Batch, Token, Trees

FORMS = ["a", "The", "the", "NO", "no", "12", "?", "été"]
LABELS = ["nsubj", "obj", "nmod"]
TAGS = ["NOUN", "VERB"]
FEATURES = ["", "Number=Sing", "Number=Sing|Person=3"]
PARSER_LABELS = "prep pobj pcomp agent attr acomp nsubj dobj ccomp expl advmod relcl aux".split()  # noqa: SIM905


def some(values):
    return st.lists(st.sampled_from(values), min_size=1, max_size=2)


def text_demands(values):
    lists = st.dictionaries(st.sampled_from(["IN", "NOT_IN"]), some(values), min_size=1)
    return st.sampled_from(values) | lists | st.just({"REGEX": "^[nN]|e$"})


DEMANDS = {
    "ORTH": text_demands(FORMS),
    "TEXT": text_demands(FORMS),
    "LOWER": text_demands(["the", "no"]),
    "LEMMA": text_demands(["a", "be"]),
    "POS": text_demands(TAGS),
    "TAG": text_demands(["NN", "VBZ"]),
    "DEP": text_demands(LABELS),
    "MORPH": st.sampled_from(FEATURES[1:])
    | st.dictionaries(
        st.sampled_from(["IS_SUBSET", "IS_SUPERSET", "INTERSECTS", "IN"]),
        some(["Number=Sing", "Person=3"]),
        min_size=1,
        max_size=1,
    ),
    "LENGTH": st.just(2)
    | st.dictionaries(st.sampled_from(["==", "!=", "<", ">="]), st.just(2), min_size=1),
    **{name: st.booleans() for name in matching.ATTRIBUTES if name.startswith("IS_")},
}


@st.composite
def sentences(draw, labels=LABELS, root="root", tags=TAGS):
    """Any tree, with crossing arcs too."""
    order = draw(st.permutations(range(draw(st.integers(1, 7)))))
    heads = {word: order[draw(st.integers(0, max(0, i - 1)))] for i, word in enumerate(order)}
    columns = [FORMS, ["a", "be", "do"], tags, ["NN", "VBZ"], FEATURES]
    return [
        Token(
            *(draw(st.sampled_from(values)) for values in columns),
            root if head == word else draw(st.sampled_from(labels)),
            head,
            0,
            0,
        )
        for word, head in sorted(heads.items())
    ]


@st.composite
def patterns(draw, relation):
    def attributes():
        names = draw(st.lists(st.sampled_from(sorted(DEMANDS)), max_size=1))
        return {name: draw(DEMANDS[name]) for name in names}

    steps = [{"RIGHT_ID": "0", "RIGHT_ATTRS": attributes()}]
    for other in [
        relation,
        *draw(st.lists(st.sampled_from(sorted(matching.RELATIONS)), max_size=2)),
    ]:
        left = draw(st.sampled_from(steps))["RIGHT_ID"]
        steps.append(
            {
                "LEFT_ID": left,
                "REL_OP": other,
                "RIGHT_ID": str(len(steps)),
                "RIGHT_ATTRS": attributes(),
            }
        )
    return steps


def has_true_edges(word):
    under = [other.i for other in word.doc if other == word or word in other.ancestors]
    return (word.left_edge.i, word.right_edge.i) == (min(under), max(under))


@pytest.fixture(scope="module")
def spacy_matches():
    spacy = pytest.importorskip("spacy")
    vocabulary = spacy.blank("xx").vocab

    def matches(steps, tokens):
        forms, lemmas, upos, xpos, feats, labels, heads, *_ = map(list, zip(*tokens, strict=True))
        document = spacy.tokens.Doc(
            vocabulary,
            forms,
            lemmas=lemmas,
            pos=upos,
            tags=xpos,
            morphs=feats,
            deps=labels,
            heads=heads,
        )
        # Where arcs cross, spaCy can misplace a subtree's edges, and then overlooks words.
        hypothesis.assume(all(map(has_true_edges, document)))
        matcher = spacy.matcher.DependencyMatcher(vocabulary)
        matcher.add("pattern", [steps])
        return [match for _, match in matcher(document)]

    return matches


def assert_same_matches(steps, tokens, spacy_matches, path):
    path.write_text(json.dumps([steps]))
    pattern, trees = read_pattern(path), Trees.of(tokens)
    expected = [spacy_matches(steps, sentence) if sentence else [] for sentence in tokens]
    rows = [
        row for table in matching.find(pattern.alternatives[0], trees) for row in table.tolist()
    ]
    assert sorted(rows) == sorted(
        [token + offset for token in match]
        for matches, offset in zip(expected, trees.offsets, strict=False)
        for match in matches
    )
    batch = Batch.of([""] * len(tokens), trees)
    assert pattern.matches(batch).tolist() == list(map(bool, expected))


@pytest.mark.parametrize("relation", matching.RELATIONS)
@hypothesis.settings(max_examples=12)
@hypothesis.given(data=st.data())
def test_operators_agree_with_spacy(relation, data, spacy_matches, tmp_path_factory):
    tokens = data.draw(st.lists(sentences() | st.just([]), min_size=2, max_size=4))
    steps = data.draw(patterns(relation))
    every_pair = [{**step, "RIGHT_ATTRS": {}} for step in steps[:2]]
    path = tmp_path_factory.getbasetemp() / "p.json"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matching, "_MAX_PAIRS", data.draw(st.sampled_from([10, 1000])))
        assert_same_matches(steps, tokens, spacy_matches, path)
        assert_same_matches(every_pair, tokens, spacy_matches, path)


@pytest.mark.parametrize("attribute", matching.ATTRIBUTES)
@hypothesis.settings(max_examples=12)
@hypothesis.given(data=st.data())
def test_attributes_agree_with_spacy(attribute, data, spacy_matches, tmp_path_factory):
    tokens = [
        [
            Token(
                form,
                ["a", "be"][i % 2],
                TAGS[i % 2],
                ["NN", "VBZ"][i % 2],
                FEATURES[i % 3],
                LABELS[i % 3],
                0,
                0,
                0,
            )
            for i, form in enumerate(FORMS)
        ]
    ]
    steps = [{"RIGHT_ID": "word", "RIGHT_ATTRS": {attribute: data.draw(DEMANDS[attribute])}}]
    assert_same_matches(steps, tokens, spacy_matches, tmp_path_factory.getbasetemp() / "p.json")


@hypothesis.settings(max_examples=150)
@hypothesis.given(
    st.lists(sentences(PARSER_LABELS, "ROOT", ["NOUN", "ADP", "PUNCT"]), min_size=1, max_size=4)
)
def test_conversion_makes_a_tree_of_any_tree_whatever_its_neighbours(tokens):
    converted = as_universal(Trees.of([[], *tokens]))
    for index, sentence in enumerate(tokens):
        tree = converted.tokens(index + 1)
        assert tree == as_universal(Trees.of([sentence])).tokens(0)
        (root,) = (i for i, token in enumerate(tree) if token.head == i)
        ancestors = range(len(tree))
        for _ in tree:
            ancestors = {tree[i].head for i in ancestors}
        assert ancestors == {root}
