"""The figures' common look, and saving them."""

import io
import math
import textwrap
import warnings
from collections.abc import Mapping, Sequence

import matplotlib.figure
import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from structgen.eval.report.document import SMOKE, Figure, printable
from structgen.eval.report.naming import short_count

WIDTH = 7.0  # Inches: two columns of a paper.
# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7A5195", "#000000")
MARKERS = "os^Dv<>PX"
GREY = "#6e7781"
SHARE_LIMITS = (-0.03, 1.03)

_STYLE = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e8eb",
    "legend.frameon": False,
    "lines.markersize": 4,
    "lines.linewidth": 1.3,
    "text.parse_math": False,  # A name with dollar signs is a name.
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "svg.hashsalt": "structgen",
}


def save(figure: Figure, scale: str) -> tuple[bytes, bytes]:
    """The figure as SVG and as PDF, the same bytes every time."""
    svg, pdf = io.BytesIO(), io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        drawn = figure.draw()
        if scale == "smoke":
            _stamp(drawn)
        drawn.savefig(svg, format="svg", metadata={"Date": None})
        drawn.set_layout_engine("none")
        drawn.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return svg.getvalue(), pdf.getvalue()


def panels(
    count: int, columns: int, height: float, *, sharex: bool = False, sharey: bool = False
) -> tuple[matplotlib.figure.Figure, list[Axes]]:
    """`count` panels, in rows of `height` inches."""
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    figure = matplotlib.figure.Figure((WIDTH, rows * height + 0.6), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, sharex=sharex, sharey=sharey)
    axes = list(grid.flat)
    for at in range(count, len(axes)):
        axes[at].remove()
        axes[at - columns].tick_params(labelbottom=True)
    return figure, axes[:count]


def look(index: int) -> dict[str, str]:
    """The colour and marker of a series. Their cycles differ in length, so pairs stay distinct."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def chance(axes: Axes, *, vertical: bool = False) -> Artist:
    line = axes.axvline if vertical else axes.axhline
    return line(0.5, color=GREY, linestyle=":", linewidth=1, zorder=1.5)


def legend(figure: matplotlib.figure.Figure, handles: Mapping[str, Artist]) -> None:
    names = [wrapped(name, 60) for name in handles]
    if names:
        longest = max(len(line) for name in names for line in name.splitlines() or [""])
        columns = max(1, min(len(names), 110 // (longest + 8)))
        figure.legend(list(handles.values()), names, loc="outside lower center", ncols=columns)
        figure.set_figheight(figure.get_figheight() + 0.17 * math.ceil(len(names) / columns))


def count_axis(axes: Axes, ticks: Sequence[float] = ()) -> None:
    """A logarithmic x axis that reads 10M, 100M, 1B."""
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    if ticks:
        axes.set_xticks(ticks)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: short_count(value)))
    axes.xaxis.set_minor_formatter(NullFormatter())


def wrapped(text: object, width: int) -> str:
    return textwrap.fill(printable(text), width, max_lines=3, placeholder="\u2026")


def _stamp(figure: matplotlib.figure.Figure) -> None:
    """A heading, and a watermark that survives cropping."""
    figure.suptitle(SMOKE, color="#b3261e", fontweight="bold")
    figure.set_figheight(figure.get_figheight() + 0.2)
    style = {"color": "#b3261e", "alpha": 0.13, "fontsize": 40, "rotation": 12}
    figure.text(0.5, 0.5, "SMOKE TEST", style, ha="center", va="center", in_layout=False)
