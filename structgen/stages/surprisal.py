"""Bits for each word of a few sentences, as numbers, a CSV file and a plot."""

import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

from structgen import files
from structgen.corpora.sources import plain_name
from structgen.errors import InputError
from structgen.eval.evaluator import Record
from structgen.eval.likelihood import Runner, left_to_right
from structgen.eval.surprisal import Divided, divide, finite, token_bits
from structgen.interop.checkpoint_choice import Checkpoints, choose_checkpoints
from structgen.interop.loading import load_model
from structgen.settings import limits
from structgen.settings.schema import Precision, checked_precision
from structgen.tasks.examples import read_bounded

logger = logging.getLogger(__name__)

_PLOT_FORMATS = ("svg", "pdf", "png")

Text = tuple[str, list[str]]  # Its place, and its words.


def surprisal(
    model: files.PathLike,
    texts: str | Sequence[str] = (),
    *,
    file: files.PathLike | None = None,
    out: files.PathLike | None = None,
    plot: files.PathLike | None = None,
    checkpoints: Checkpoints | None = None,
    vocab: files.PathLike | None = None,
    dtype: Precision | None = None,
) -> dict[str, Any]:
    """A decoder's surprisal, in bits, at each word of `texts`, or of the lines of `file`.

    It returns {"sentences": [{"words": [...], "bits": [...]}]}. `out` names a CSV file to write,
    and `plot` an SVG, PDF or PNG file. `checkpoints` is "all", or steps of the run `model`: the
    result is then {"checkpoints": [{"step": ..., "sentences": [...]}]}.
    """
    read = _read([texts] if isinstance(texts, str) else list(texts), file)
    dtype = checked_precision(dtype)
    _check_outputs(file, out, plot)
    if plot is not None:
        _check_plot(plot, read)
    names: Mapping[Any, files.PathLike] = (
        {None: model} if checkpoints is None else choose_checkpoints(model, checkpoints)
    )
    by_step, divided = {}, list[Divided]()
    for step, name in names.items():
        if step is not None:
            logger.info(f"Step {step:,}")
        loaded = load_model(name, vocab)
        rule = left_to_right(loaded, "surprisal")
        if not divided:  # A run's checkpoints share their vocabulary.
            divided = [divide(rule, words, place) for place, words in read]
            _warn_of_odd_words(read, divided, rule.vocabulary.unknown_id)
        bits = token_bits(Runner(loaded, dtype=dtype), rule, divided)
        by_step[step] = [
            {"words": words, "bits": list(map(finite, text.sums(own)))}
            for (_, words), text, own in zip(read, divided, bits, strict=True)
        ]
    if out is not None or plot is not None:
        _write(by_step, out, plot)
    if checkpoints is None:
        return {"sentences": by_step[None]}
    return {"checkpoints": [{"step": step, "sentences": own} for step, own in by_step.items()]}


def _read(texts: Sequence[str], file: files.PathLike | None) -> list[Text]:
    if bool(texts) == (file is not None):
        raise InputError("Give either sentences, each in quotes, or --file with one on each line.")
    if file is None:
        return [_argument(text, f"sentence {number}") for number, text in enumerate(texts, 1)]
    if plain_name(file).endswith((".csv", ".json", ".jsonl")):
        raise InputError(
            f"{file}: --file takes plain text, and not a table or JSON. Save the sentences alone"
            " in a .txt file, one on each line."
        )
    lines = [(f"{file}:{n}", line.split()) for n, line in read_bounded(file) if line.strip()]
    if not lines:
        raise InputError(f"{file}: has no sentences. Write one on each line.")
    return lines


def _argument(text: str, place: str) -> Text:
    if not text.strip():
        raise InputError(f"{place}: is empty. Give it some words.")
    if text.encode(errors="replace").decode() != text:
        raise InputError(f"{place}: {text!a:.60} is not UTF-8 text.")
    limits.ITEM_LENGTH.check(place, len(text))
    if os.path.isfile(text):
        logger.warning(f"Taking {text} as a sentence. For the lines of that file, use --file.")
    return place, text.split()


def _check_outputs(file: files.PathLike | None, *outputs: files.PathLike | None) -> None:
    taken = [] if file is None else [files.absolute(file)]
    for output in (output for output in outputs if output is not None):
        if (path := files.absolute(output)).is_dir():
            raise InputError(f"{output}: is a folder. Name a file.")
        if path in taken:
            raise InputError(f"{output}: is named twice, and would be overwritten. Choose another.")
        taken.append(path)


def _check_plot(plot: files.PathLike, read: Sequence[Text]) -> None:
    if _format(plot) not in _PLOT_FORMATS:
        raise InputError(f"{plot}: --plot takes a name that ends in .svg, .pdf or .png.")
    limits.PLOTTED_SENTENCES.check("A plot", len(read))
    for place, words in read:
        limits.PLOTTED_WORDS.check(f"{place}: a sentence in a plot", len(words))


def _format(plot: files.PathLike) -> str:
    return os.path.splitext(plot)[1][1:].lower()


def _warn_of_odd_words(read: Sequence[Text], divided: Sequence[Divided], unknown: Any) -> None:
    """Their numbers look like any others, and mean something else."""
    found: dict[str, list[str]] = {}
    for (place, words), text in zip(read, divided, strict=True):
        for word, tokens in zip(words, text.split(text.sentence.tokens), strict=True):
            if unknown in tokens:
                fault = "is scored with the unknown token, as the vocabulary lacks it"
            elif not tokens:
                fault = "has 0 bits, as no token starts in it"
            else:
                continue
            found.setdefault(fault, []).append(f"{place}: {word!r}")
    for fault, (first, *others) in found.items():
        more = f" So it is with {len(others):,} more." if others else ""
        logger.warning(f"{first} {fault}.{more}")


def _write(
    by_step: Mapping[int | None, Sequence[Record]],
    out: files.PathLike | None,
    plot: files.PathLike | None,
) -> None:
    from structgen.eval.report import surprisals  # Plotting takes seconds to load.

    if out is not None:
        with files.writing(out) as stream:
            stream.write(surprisals.as_csv(by_step))
    if plot is not None:
        with files.writing(plot) as stream:
            surprisals.save_plot(by_step, stream, _format(plot))
