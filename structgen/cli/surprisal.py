"""The `surprisal` command."""

from collections.abc import Sequence

import structgen
from structgen.cli.options import (
    AS_JSON,
    CHECKPOINTS,
    DTYPE,
    MODEL,
    VOCAB,
    argument,
    given,
    option,
)
from structgen.cli.output import Results, print_results, print_table

_LONGEST_BAR = 40
_STEPS_IN_TABLE = 6


def surprisal(
    model: str = MODEL,
    texts: list[str] | None = argument("[TEXT]...", "Sentences, each in quotes.", default=None),
    file: str | None = option("FILE", "Plain text, with a sentence on each line.", "--file"),
    out: str | None = option("CSV", "Write a row for each word."),
    plot: str | None = option("FILE", "Draw the sentences in an .svg, .pdf or .png file."),
    checkpoints: str | None = CHECKPOINTS,
    vocab: str | None = VOCAB,
    dtype: str | None = DTYPE,
    as_json: bool = AS_JSON,
) -> None:
    """Print a decoder's surprisal at each word, in bits."""
    results = structgen.surprisal(**given(locals()))
    print_results(results, as_json, _print_bars if checkpoints is None else _print_steps)


def _print_bars(results: Results) -> None:
    most = max(bits or 0 for sentence in results["sentences"] for bits in sentence["bits"])
    per_bit = min(1, _LONGEST_BAR / (most or 1))
    for sentence in results["sentences"]:
        words, bits = sentence["words"], sentence["bits"]
        bars = ["#" * round(per_bit * (own or 0)) for own in bits]
        rows = [*zip(words, bits, bars, strict=True), ("(total)", _total(bits), "")]
        print_table(("word", "bits", ""), rows)
        print()


def _print_steps(results: Results) -> None:
    """A column for each checkpoint, in as many tables as it takes to fit a terminal."""
    scored = results["checkpoints"]
    for number, sentence in enumerate(scored[0]["sentences"]):
        for start in range(0, len(scored), _STEPS_IN_TABLE):
            shown = scored[start : start + _STEPS_IN_TABLE]
            columns = [own["sentences"][number]["bits"] for own in shown]
            rows = [*zip(sentence["words"], *columns, strict=True)]
            rows.append(("(total)", *map(_total, columns)))
            print_table(("word", *(f"bits at\n{own['step']:,}" for own in shown)), rows)
            print()


def _total(bits: Sequence[float]) -> float | None:
    return None if None in bits else sum(bits)
