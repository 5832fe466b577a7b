"""The surprisal of each word of some sentences or of a table, as numbers, a CSV file and a plot."""

import collections
import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

from structgen import files, tables
from structgen.errors import InputError
from structgen.eval.likelihood import require_causal
from structgen.eval.stimuli import reading
from structgen.eval.stimuli.results import Scored, tabulate
from structgen.eval.stimuli.texts import Cutter, Stimuli, Text
from structgen.eval.word_surprisal import Flag, Surprisals, Tokenized, surprisals, tokenize
from structgen.eval.writing import Writer
from structgen.inference.language_model import Causal
from structgen.inference.network_models import ready_to_run
from structgen.interop.checkpoint_choice import Checkpoints, choose_checkpoints
from structgen.interop.loading import load_model
from structgen.settings.limits import PLOTTED_SENTENCES, PLOTTED_WORDS
from structgen.settings.schema import Precision, checked_precision

logger = logging.getLogger(__name__)

_PLOT_FORMATS = ("svg", "pdf", "png")
_CAUSES = {
    Flag.LOST: "the tokenizer loses some of its characters",
    Flag.UNKNOWN: "the vocabulary lacks it, and the model reads the unknown token",
    Flag.SHARED: "one token spans it and its neighbour",
    Flag.NO_TOKEN: "no token starts in it",
}


def surprisal(
    model: files.PathLike,
    texts: str | Sequence[str] = (),
    *,
    file: files.PathLike | None = None,
    columns: str | Mapping[str, str] | None = None,
    plain: bool = False,
    split_punctuation: bool = False,
    boundary: str | None = None,
    join_with: str | None = None,
    space_first: bool = False,
    as_written: bool = False,
    window: int | None = None,
    out: files.PathLike | None = None,
    plot: files.PathLike | None = None,
    checkpoints: Checkpoints | None = None,
    vocab: files.PathLike | None = None,
    dtype: Precision | None = None,
) -> dict[str, Any]:
    """A decoder's surprisal, in bits, at each word of `texts`, or of the lines or table in `file`.

    It returns {"sentences": [{"words": [...], "bits": [...], "word_bits": [...], ...}]}, and for a
    table also "rows", with its own columns. `out` names a CSV file to write, and `plot` an SVG, PDF
    or PNG file. `checkpoints` is "all", or steps of the run `model`: the result is then
    {"checkpoints": [{"step": ..., "sentences": [...]}]}.
    """
    cutter = Cutter(split_punctuation, boundary, join_with)
    stimuli = _read(
        [texts] if isinstance(texts, str) else list(texts), file, cutter, columns, plain
    )
    dtype = checked_precision(dtype)
    _check_outputs(file, out, plot)
    if plot is not None:
        _check_plot(plot, stimuli.texts)
    names: Mapping[Any, files.PathLike] = (
        {None: model} if checkpoints is None else choose_checkpoints(model, checkpoints)
    )
    results: dict[int | None, dict[str, Any]] = {}
    tokenized, style = list[Tokenized](), None
    for step, name in names.items():
        if step is not None:
            logger.info(f"Step {step:,}")
        loaded = require_causal(ready_to_run(load_model(name, vocab), dtype=dtype), "surprisal")
        size = _window_size(loaded, window)
        fresh = Writer(loaded, as_written)
        if (
            fresh.style != style
        ):  # A run's checkpoints share their vocabulary, and most their style.
            writer, style = fresh, fresh.style
            tokenized = _tokenize(loaded, stimuli.texts, writer, space_first, size)
        scores = surprisals(loaded, tokenized, size)
        sentences = list(map(_scored, stimuli.texts, tokenized, scores))
        results[step] = {"sentences": sentences, "window": size, "writing": writer.account()}
        if stimuli.entries:
            results[step]["rows"] = tabulate(stimuli, {None: sentences}).records()
    _write(stimuli, {step: result["sentences"] for step, result in results.items()}, out, plot)
    if checkpoints is None:
        return results[None]
    return {"checkpoints": [{"step": step, **result} for step, result in results.items()]}


def _read(
    texts: Sequence[str],
    file: files.PathLike | None,
    cutter: Cutter,
    columns: str | Mapping[str, str] | None,
    plain: bool,
) -> Stimuli:
    if bool(texts) == (file is not None):
        raise InputError("Give either sentences, each in quotes, or --file with lines or a table.")
    if columns is not None and (plain or file is None):
        raise InputError("--columns is for a table in --file, without --plain. Leave it out.")
    if file is not None:
        return reading.from_file(file, cutter, columns, plain)
    sentences = {f"sentence {number}": text for number, text in enumerate(texts, 1)}
    for place, text in sentences.items():
        if text.encode(errors="replace").decode() != text:
            raise InputError(f"{place}: {text!a:.60} is not UTF-8 text.")
        if os.path.isfile(text) and os.path.splitext(text)[1]:
            raise InputError(f"{place}: is the name of a file. To score that, give --file {text}.")
    return reading.from_sentences(sentences, cutter)


def _window_size(model: Causal, window: int | None) -> int:
    context = model.context
    if window is not None and not 2 <= window <= context:
        raise InputError(
            f"--window must be from 2 to {context:,} tokens, the model's context, not {window:,}."
        )
    return window or context


def _tokenize(
    model: Causal, texts: Sequence[Text], writer: Writer, space_first: bool, window: int
) -> list[Tokenized]:
    written = [writer.write(text.spelling, text.place) for text in texts]
    places = [text.place for text in texts]
    tokenized = tokenize(model.vocabulary, written, places, space_first)
    for note in writer.notes():
        logger.info(note)
    if any(len(text.ids) > window for text in tokenized):
        logger.info(f"Long texts are read in windows of {window:,} tokens, which overlap by half.")
    flagged = collections.defaultdict(list)
    for text, read in zip(texts, tokenized, strict=True):
        for part, flag in zip(text.parts, read.flags, strict=True):
            if flag:
                flagged[flag].append(part)
    for flag, (first, *others) in flagged.items():
        more = f", as are {len(others):,} more" if others else ""
        logger.warning(
            f"{first.place}: {first.text!r} has no surprisal, as {_CAUSES[flag]}. It is flagged"
            f" {flag}{more}."
        )
    return tokenized


def _scored(text: Text, tokenized: Tokenized, scores: Surprisals) -> Scored:
    return {
        **({"label": text.label} if text.label else {}),
        "text": tokenized.text,
        "words": [part.text for part in text.parts],
        "bits": scores.bits,
        "word_bits": scores.word_bits,
        "flags": [flag and flag.value for flag in tokenized.flags],
    }


def _check_outputs(
    file: files.PathLike | None, out: files.PathLike | None, plot: files.PathLike | None
) -> None:
    if out is not None and f".{_format(out)}" in tables.WORKBOOK_EXTENSIONS:
        raise InputError(f"{out}: --out writes text. Give a name that ends in .csv or .tsv.")
    taken = [] if file is None else [files.absolute(file)]
    for output in (output for output in (out, plot) if output is not None):
        if (path := files.absolute(output)).is_dir():
            raise InputError(f"{output}: is a folder. Name a file.")
        if path in taken:
            raise InputError(f"{output}: is named twice, and would be overwritten. Choose another.")
        taken.append(path)


def _check_plot(plot: files.PathLike, texts: Sequence[Text]) -> None:
    if _format(plot) not in _PLOT_FORMATS:
        raise InputError(f"{plot}: --plot takes a name that ends in .svg, .pdf or .png.")
    PLOTTED_SENTENCES.check("A plot", len(texts))
    for text in texts:
        PLOTTED_WORDS.check(f"{text.place}: a sentence in a plot", len(text.parts))


def _format(path: files.PathLike) -> str:
    return os.path.splitext(path)[1][1:].lower()


def _write(
    stimuli: Stimuli,
    by_step: Mapping[int | None, Sequence[Scored]],
    out: files.PathLike | None,
    plot: files.PathLike | None,
) -> None:
    if out is not None:
        with files.writing(out) as stream:
            stream.write(tabulate(stimuli, by_step).as_csv("\t" if _format(out) == "tsv" else ","))
    if plot is not None:
        from structgen.reporting.surprisals import save_plot  # Plotting takes seconds to load.

        with files.writing(plot) as stream:
            save_plot(by_step, stream, _format(plot))
