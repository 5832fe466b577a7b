"""The figures that the two studies print. None of them is ever mixed into one of ours."""

from structgen.eval.report.document import Entry
from structgen.eval.report.statistics import Estimate

PAPER = "Mueller and Linzen (2023)"
POSTER = "Ju, Bu, Whall and Chan's poster"


def _share(mean: float, sd: float | None = None) -> Entry:
    return Entry(Estimate(mean, sd), style=".2f")


def _percent(printed: str) -> Entry:
    return Entry(
        Estimate(round(float(printed) / 100, 6)), style=f".{len(printed.partition('.')[2])}%"
    )


# Section 5.2: Spearman correlations of accuracy with the parameter count, and their p.
SIZE_CORRELATIONS = {
    ("question", "gen_sequence_accuracy"): (_share(0.51), "< .05"),
    ("question", "gen_main_auxiliary_accuracy"): (_share(0.58), "< .05"),
    ("passivization", "gen_sequence_accuracy"): (_share(0.75), "< .05"),
    ("passivization", "gen_object_accuracy"): (_share(0.43), "not < .05"),
}
# Section 5.2, which does not say what task they are for.
SLOPES = {"nl": _share(0.70), "dm": _share(0.13), "ff": _share(0.25)}
# Section 5.3, by a word in the benchmark's name.
DOWNSTREAM_CORRELATIONS = {
    "superglue": (_share(0.57), "< .1"),
    "squad": (_share(0.34), "> .1"),
    "perplexity": (_share(0.67), "< .05"),
}

# Main auxiliary accuracy, by architecture and corpus.
TABLE_2 = {
    "t5-tiny-nl8": {"childes": _share(0.62, 0.06), "wikipedia": _share(0.07, 0.02)},
    "t5-mini-nl8": {"childes": _share(0.68, 0.07), "wikipedia": _share(0.35, 0.08)},
    "t5-small-nl8": {"childes": _share(0.73, 0.04), "wikipedia": _share(0.46, 0.10)},
    "t5-base-nl8": {"childes": _share(0.61, 0.07), "wikipedia": _share(0.45, 0.09)},
    "t5-large-nl8": {"childes": _share(0.57, 0.09), "wikipedia": _share(0.26, 0.09)},
    "t5-small-nl2": {"childes": _share(0.49, 0.04), "wikipedia": _share(0.08, 0.01)},
    "t5-small-nl4": {"childes": _share(0.58, 0.05), "wikipedia": _share(0.35, 0.08)},
    "t5-small-nl16": {"childes": _share(0.70, 0.06), "wikipedia": _share(0.48, 0.08)},
}

# Main auxiliary and object accuracy, by corpus. Parts of a concatenation are in sorted order.
TABLE_3 = {
    "wikipedia": {"question": _share(0.27, 0.08), "passivization": _share(0.98, 0.01)},
    "childes+wikipedia": {"question": _share(0.20, 0.05), "passivization": _share(0.99, 0.01)},
    "c4": {"question": _share(0.67, 0.04), "passivization": _share(1.00, 0.00)},
    "c4+childes": {"question": _share(0.60, 0.05), "passivization": _share(1.00, 0.00)},
    "childes": {"question": _share(0.73, 0.04), "passivization": _share(0.99, 0.00)},
}

# Figure 5 prints no numbers. These are the points of it that Tables 2 and 3 give.
FIGURE_5 = {
    ("childes", 5_000_000): TABLE_3["childes"],
    ("wikipedia", 10_000_000): {"question": TABLE_2["t5-small-nl8"]["wikipedia"]},
    ("wikipedia", 100_000_000): TABLE_3["wikipedia"],
    ("c4", 100_000_000): TABLE_3["c4"],
}

POSTER_TABLE_1 = {
    kind: dict(zip(("blimp", "blimp-supplement", "glue", "ewok"), map(_percent, row), strict=True))
    for kind, row in {
        "random": ("63.3", "53.5", "62.3", "49.0"),
        "nested": ("66.3", "55.1", "65.7", "49.9"),
        "constituency": ("65.0", "52.9", "64.5", "49.7"),
        "mixed": ("67.6", "56.8", "65.7", "49.5"),
        "dependency": ("69.4", "56.62", "66.0", "50.35"),
    }.items()
}
# Not printed: the last points of the poster's Figure 3, read off the plot.
POSTER_PERPLEXITIES = {
    kind: Entry(Estimate(value), ("read off a plot",), "g")
    for kind, value in {
        "random": 35.5,
        "nested": 26.7,
        "constituency": 25,
        "mixed": 23,
        "dependency": 23,
    }.items()
}


def figure_5(corpus: str | None, words: int | None) -> dict[str, Entry]:
    """The paper's "5M" stands for all of CHILDES, whose count depends on the release."""
    if corpus == "childes" and words and 4_000_000 <= words <= 6_000_000:
        words = 5_000_000
    return FIGURE_5.get((corpus or "", words or 0), {})
