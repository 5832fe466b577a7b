"""The bits of each word, as a plot."""

from collections.abc import Mapping, Sequence
from typing import IO, Any

import matplotlib.figure
import matplotlib.style
import numpy as np

from structgen.reporting import plotting
from structgen.reporting.document import TEMPLATES, printable

# The sentences at each step, or under None where no checkpoints were asked for.
ByStep = Mapping[int | None, Sequence[Mapping[str, Any]]]

_INCHES_A_WORD, _INCHES_A_PANEL = 0.25, 1.6
_UPRIGHT_CHARACTERS, _LONGEST_LABEL = 100, 24
_STEPS_IN_LEGEND = 8


def save_plot(by_step: ByStep, stream: IO[bytes], format: str) -> None:
    with matplotlib.style.context(["default", TEMPLATES / "figure.mplstyle"]):
        _draw(by_step).savefig(stream, format=format, dpi=200)


def _draw(by_step: ByStep) -> matplotlib.figure.Figure:
    """A panel for each sentence on the same scales, and in it a line for each checkpoint."""
    sentences = [text["words"] for text in next(iter(by_step.values()))]
    longest = max(map(len, sentences))
    size = (max(plotting.WIDTH, _INCHES_A_WORD * longest), 0.4 + _INCHES_A_PANEL * len(sentences))
    figure = matplotlib.figure.Figure(size, layout="constrained")
    grid = figure.subplots(len(sentences), sharey=True, squeeze=False)[:, 0]
    shades = matplotlib.colormaps["viridis"](np.linspace(0.85, 0.1, len(by_step)))
    for shade, (step, scored) in zip(shades, by_step.items(), strict=True):
        colour = shade if len(by_step) > 1 else plotting.COLOURS[0]
        for axes, text in zip(grid, scored, strict=True):
            label = None if step is None else f"step {step:,}"
            axes.plot(np.array(text["bits"], float), marker="o", color=colour, label=label)
    for axes, words in zip(grid, sentences, strict=True):
        labels = [_label(word) for word in words]
        is_crowded = longest * (max(map(len, labels)) + 1) > _UPRIGHT_CHARACTERS
        slant: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(range(len(words)), labels, **(slant if is_crowded else {}))
        axes.set(xlim=(-0.5, longest - 0.5), ylabel="surprisal (bits)")
        axes.grid(axis="y")
    grid[0].set_ylim(bottom=0)
    if None not in by_step:
        named = np.unique(np.linspace(0, len(by_step) - 1, _STEPS_IN_LEGEND).round().astype(int))
        figure.legend(handles=[grid[0].lines[at] for at in named], loc="outside right upper")
    return figure


def _label(word: str) -> str:
    text = printable(word)
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}\u2026"
