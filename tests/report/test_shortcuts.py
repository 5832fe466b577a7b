"""What makes a large report quick gives what the plain way gives."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from structgen.eval.stored.run_sets import find_runs
from structgen.reporting import comparisons, differences, document, plotting
from structgen.reporting.averaging import build_cells
from structgen.reporting.cells import Measure

CELLS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.from_regex(r'a[b,"]*', fullmatch=True)
)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.dictionaries(st.sampled_from(["x", "y,", "z"]), CELLS, min_size=1), max_size=4))
def test_csv_is_what_pandas_writes(rows):
    expected = pd.DataFrame(rows, dtype=object).to_csv(index=False, lineterminator="\n")
    assert document.to_csv(rows).decode() == expected


def test_one_layout_gives_the_picture_that_matplotlib_lays_out_itself(monkeypatch):
    def draw():
        figure, panels = plotting.panels(3, 2, 1.5, sharey=True)
        for axes in panels:
            axes.plot([0, 1000], [0, 1], label="a line")
            axes.set_title("a title")
        panels[0].set_ylabel("a label")
        return figure

    figure = document.Figure("name", "title", "caption", draw, warning="A warning.")
    quick = plotting.save(figure, "smoke")[0]
    monkeypatch.setattr(plotting, "_lay_out", lambda drawn: drawn.set_layout_engine("constrained"))
    monkeypatch.setattr(plotting, "_STYLE", [*plotting._STYLE, {"axes.titley": None}])
    assert plotting.save(figure, "smoke")[0] == quick


@pytest.mark.parametrize("points", [3, 12])
def test_lines_drawn_together_look_like_lines_drawn_one_by_one(points):
    rng, style = np.random.default_rng(0), {"color": "blue", "alpha": 0.6, "linewidth": 0.9}
    lines = [np.stack([np.arange(points), rng.random(points)], axis=1) for _ in range(4)]
    together, apart = canvases = [FigureCanvasAgg(Figure((3, 2))) for _ in range(2)]
    plotting.lines_alike(together.figure.subplots(), lines, "runs", **style)
    axes = apart.figure.subplots()
    for line in lines:
        axes.plot(*line.T, marker="." if points < 8 else "", **style)
    first, second = (np.frombuffer(c.print_to_buffer()[0], np.uint8).astype(int) for c in canvases)
    assert np.abs(first - second).max() <= 2


@pytest.mark.parametrize("seed", range(6))
def test_the_most_alike_pairs_are_those_of_a_search_through_all(lab, seed):
    """A label `note` stands for no setting, so the labels' distance is not the settings'."""
    grid = list(itertools.product([0.1, 0.2, 0.3], [2, 4, 6], "abc"))
    for at in np.random.default_rng(seed).choice(len(grid), 2 + seed // 2, replace=False):
        rate, layers, note = grid[at]
        labels = {"learning_rate": rate, "layers": layers, "note": note}
        lab.finetune(f"f{at}", 0.5, labels, rate=rate, layers=layers)
    cells = build_cells(find_runs([str(lab.describe())])[0].runs)
    names = comparisons.needed(cells)
    distances = {
        (one, other): (
            len(differences.between(one, other).differences),
            max(1, sum(one.labels[name] != other.labels[name] for name in names)),
        )
        for one, other in itertools.combinations(cells, 2)
    }
    expected = [pair for pair in distances if distances[pair] == min(distances.values())]
    chosen = comparisons.candidates(cells, Measure("gen", "", "sequence_accuracy"))
    assert [pair.cells for pair in chosen] == expected
