import collections

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from structgen.structures import measure_structures, statistics
from structgen.structures.layout import UNCLOSED


def unit(names):
    """The unit in which equal names are partners; a lone name is never closed."""
    reach = [
        names.index(name) + names.rindex(name) - 2 * position or UNCLOSED
        for position, name in enumerate(names)
    ]
    return np.array(reach, np.int32), 0


def mean(values):
    values = list(values)
    return sum(values) / len(values) if values else None


def plain_statistics(names):
    pairs = [(names.index(x), names.rindex(x)) for x in set(names) if names.count(x) == 2]
    enclosing = [[(c, d) for c, d in pairs if c < a and b < d] for a, b in pairs]
    children = collections.Counter(max(outer) for outer in enclosing if outer)
    interiors = [names[a + 1 : b] for a, b in pairs]
    prefixes = [names[: end + 1] for end in range(len(names))]
    return {
        "depth": max(sum(prefix.count(x) == 1 for x in prefix) for prefix in prefixes),
        "leaves": interiors.count(""),
        "branching": mean(children.values()),
        "symmetry": mean(inside == inside[::-1] for inside in interiors if len(inside) >= 2),
        "crossing_rate": mean(
            any(a < c < b < d or c < a < d < b for c, d in pairs) for a, b in pairs
        ),
        "dependency_length": mean(b - a for a, b in pairs),
    }


def test_a_worked_example():
    assert statistics.measure([unit("abccbdda"), unit("ababcdde")], free_pairs=1) == {
        "units": 2,
        "depth": (3 + 2) / 2,
        "depth_standard_error": pytest.approx(0.5),
        "leaves": (2 + 1) / 2,
        "branching": 3 / 2,
        "symmetry": 1 / 2,
        "crossing_rate": 2 / 7,
        "free_rate": 1 / 7,
        "dependency_length": (7 + 3 + 1 + 1 + 2 + 2 + 1) / 7,
    }


@given(
    st.lists(st.sampled_from(["a", "bb", "cc", "dd", "ee", "ff", "g"]), min_size=1, unique=True)
    .flatmap(lambda pairs: st.permutations("".join(pairs)))
    .map("".join),
    st.sampled_from(["", "x", "xy"]),
)
def test_statistics_match_their_definitions(inside, around):
    names = around + inside + around[::-1]
    assert plain_statistics(names).items() <= statistics.measure([unit(names)]).items()


def test_sentences_are_joined_and_cut_into_units(tmp_path):
    # 171 trees of 6 tokens make two units. The 86th and the last are cut, and keep a leaf each.
    (tmp_path / "trees.ptb").write_text("(S (A x) (B y))\n" * 171)
    measured = measure_structures("constituency", treebank=tmp_path)["statistics"]
    assert measured["units"] == 2
    assert measured["depth"] == 2
    assert measured["branching"] == 2
    assert measured["leaves"] == (2 * 169 + 2) / 2
    assert measured["dependency_length"] == (7 * 169 + 2) / (3 * 169 + 2)


def test_a_large_treebank_is_sampled_throughout(tmp_path, monkeypatch):
    monkeypatch.setattr(statistics, "MAX_UNITS", 2)
    (tmp_path / "trees.ptb").write_text("(A x)\n" * 512 + "(S (A x))\n" * 256)
    assert measure_structures("constituency", treebank=tmp_path)["statistics"]["depth"] == 1.5


def test_reused_ids_make_no_false_crossings():
    measured = measure_structures("nested", tokens=50_000, zipf=True)["statistics"]
    assert measured["crossing_rate"] == 0
