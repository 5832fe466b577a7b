"""The `surprisal` command."""

from collections.abc import Sequence

import structgen
from structgen.cli.options import (
    AS_JSON,
    CHECKPOINTS,
    DTYPE,
    MODEL,
    TRUST_REMOTE_CODE,
    VOCAB,
    argument,
    flag,
    given,
    option,
)
from structgen.cli.output import Results, print_results, print_table

_LONGEST_BAR = 40
_STEPS_IN_TABLE = 6
_MEASURES = ("bits", "word_bits")


def surprisal(
    model: str = MODEL,
    texts: list[str] | None = argument("[TEXT]...", "Sentences, each in quotes.", default=None),
    file: str | None = option(
        "FILE", "A text on each line, or a table with a sentence or a word in each row.", "--file"
    ),
    columns: str | None = option(
        "ROLE=COLUMN,...", "The table's sentence, regions, word, item or position columns."
    ),
    plain: bool = flag(
        "--plain", "Take each line as a text, although the file looks like a table."
    ),
    split_punctuation: bool = flag("--split-punctuation", "Score punctuation apart from words."),
    boundary: str | None = option("MARK", "Cut texts at this mark, which the model does not read."),
    join_with: str | None = option("' '|''", "What stands between all the words of a table."),
    space_first: bool = flag("--space-first", "Put a space before the first word."),
    as_written: bool = flag("--as-written", "Neither clean texts nor write them as in training."),
    window: int | None = option("N", "The most tokens read at once [default: the context]."),
    out: str | None = option("CSV", "Write a row for each word, with a table's own columns."),
    plot: str | None = option("FILE", "Draw the sentences in an .svg, .pdf or .png file."),
    checkpoints: str | None = CHECKPOINTS,
    vocab: str | None = VOCAB,
    dtype: str | None = DTYPE,
    trust_remote_code: bool = TRUST_REMOTE_CODE,
    as_json: bool = AS_JSON,
) -> None:
    """Print a decoder's surprisal at each word, in bits."""
    results = structgen.surprisal(**given(locals()))
    last = results["checkpoints"][-1] if checkpoints else results
    if out is not None and "rows" in last:
        print_results(results, as_json, _summary(last, out))
    else:
        print_results(results, as_json, _print_steps if checkpoints else _print_bars)


def _summary(results: Results, out: str) -> str:
    flags = [flag for sentence in results["sentences"] for flag in sentence["flags"]]
    names = ", ".join(map(_printable, results["rows"][0]))
    return (
        f"Texts: {len(results['sentences']):,}. Words: {len(flags):,}."
        f" Flagged: {sum(map(bool, flags)):,}.\nWrote {out}, with the columns {names}."
    )


def _print_bars(results: Results) -> None:
    most = max(bits or 0 for sentence in results["sentences"] for bits in sentence["bits"])
    per_bit = min(1, _LONGEST_BAR / (most or 1))
    for sentence in results["sentences"]:
        columns = [sentence[measure] for measure in _MEASURES]
        flagged = zip(sentence["bits"], sentence["flags"], strict=True)
        bars = [flag or "#" * round(per_bit * (bits or 0)) for bits, flag in flagged]
        rows = [*zip(_words(sentence), *columns, bars, strict=True)]
        rows.append(("(total)", *map(_total, columns), ""))
        print_table((_heading(sentence), *_MEASURES, ""), rows)
        print()


def _print_steps(results: Results) -> None:
    """A column for each checkpoint, in as many tables as it takes to fit a terminal."""
    scored = results["checkpoints"]
    for number, sentence in enumerate(scored[0]["sentences"]):
        for measure in _MEASURES:
            for start in range(0, len(scored), _STEPS_IN_TABLE):
                shown = scored[start : start + _STEPS_IN_TABLE]
                columns = [checkpoint["sentences"][number][measure] for checkpoint in shown]
                rows = [*zip(_words(sentence), *columns, strict=True)]
                rows.append(("(total)", *map(_total, columns)))
                steps = (f"{measure} at\n{checkpoint['step']:,}" for checkpoint in shown)
                print_table((_heading(sentence), *steps), rows)
                print()


def _heading(sentence: Results) -> str:
    return f"word ({_printable(sentence['label'])})" if "label" in sentence else "word"


def _words(sentence: Results) -> list[str]:
    return list(map(_printable, sentence["words"]))


def _printable(text: str) -> str:
    """A terminal would obey a control character, and hide an invisible one."""
    return text if text.isprintable() else repr(text)[1:-1]


def _total(bits: Sequence[float]) -> float | None:
    return None if None in bits else sum(bits)
