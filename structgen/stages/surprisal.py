"""The surprisal of each word of some sentences or of a table, as numbers, a CSV file and a plot."""

import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

from structgen import files, tables
from structgen.errors import InputError
from structgen.eval.likelihood import require_causal
from structgen.eval.stimuli import reading, scoring
from structgen.eval.stimuli.results import ScoredText, tabulate
from structgen.eval.stimuli.texts import Cutter, Stimuli, Stimulus
from structgen.eval.words.word_surprisal import Tokenized
from structgen.interop.checkpoint_choice import Checkpoints, choose_checkpoints
from structgen.settings.limits import PLOTTED_SENTENCES, PLOTTED_WORDS
from structgen.settings.schema import Precision, checked_precision
from structgen.stages.loaded_model import check_texts, open_model

logger = logging.getLogger(__name__)

_PLOT_FORMATS = ("svg", "pdf", "png")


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
    trust_remote_code: bool = False,
) -> dict[str, Any]:
    """A decoder's surprisal, in bits, at each word of `texts`, or of the lines or table in `file`.

    It returns {"sentences": [{"words": [...], "bits": [...], "word_bits": [...], ...}]}, and for a
    table also "rows", with its own columns. `out` names a CSV file to write, and `plot` an SVG, PDF
    or PNG file. `checkpoints` chooses steps as in `evaluate`: the result is then
    {"checkpoints": [{"step": ..., "sentences": [...]}]}.
    """
    cutter = Cutter(split_punctuation, boundary, join_with)
    stimuli = _read(check_texts(texts), file, cutter, columns, plain)
    dtype = checked_precision(dtype)
    _check_outputs(file, out, plot)
    if plot is not None:
        _check_plot(plot, stimuli.texts)
    names: Mapping[Any, files.PathLike] = (
        {None: model} if checkpoints is None else choose_checkpoints(model, checkpoints)
    )
    results: dict[int | None, dict[str, Any]] = {}
    tokenized, spelling = list[Tokenized](), None
    for step, name in names.items():
        if step is not None:
            logger.info(f"Step {step:,}")
        loaded = open_model(name, vocab, dtype, trust_remote_code, keep=step is None)
        causal = require_causal(loaded.language_model, "surprisal")
        size, fresh = scoring.window_size(causal, window), loaded.writer(as_written)
        # Checkpoints nearly always share their vocabulary, and most their style.
        if (needed := (fresh.style, causal.vocabulary.fingerprint)) != spelling:
            writer, spelling = fresh, needed
            tokenized = scoring.read(causal.vocabulary, stimuli.texts, writer, space_first)
            scoring.warn_of_limits(stimuli.texts, tokenized, size)
        sentences = scoring.score(causal, stimuli.texts, tokenized, size)
        results[step] = {"sentences": sentences, "window": size, "writing": writer.account()}
        results[step]["engine"] = loaded.engine
        if stimuli.entries:
            results[step]["rows"] = tabulate(stimuli, {None: sentences}).records()
    _write(stimuli, {step: result["sentences"] for step, result in results.items()}, out, plot)
    if checkpoints is None:
        return results[None]
    return {"checkpoints": [{"step": step, **result} for step, result in results.items()]}


def _read(
    sentences: Mapping[str, str],
    file: files.PathLike | None,
    cutter: Cutter,
    columns: str | Mapping[str, str] | None,
    plain: bool,
) -> Stimuli:
    if bool(sentences) == (file is not None):
        raise InputError("Give either sentences, each in quotes, or --file with lines or a table.")
    if columns is not None and (plain or file is None):
        raise InputError("--columns is for a table in --file, without --plain. Leave it out.")
    if file is not None:
        return reading.from_file(file, cutter, columns, plain)
    for place, text in sentences.items():
        if os.path.isfile(text) and os.path.splitext(text)[1]:
            raise InputError(f"{place}: is the name of a file. To score that, give --file {text}.")
    return reading.from_sentences(sentences, cutter)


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


def _check_plot(plot: files.PathLike, texts: Sequence[Stimulus]) -> None:
    if _format(plot) not in _PLOT_FORMATS:
        raise InputError(f"{plot}: --plot takes a name that ends in .svg, .pdf or .png.")
    PLOTTED_SENTENCES.check("A plot", len(texts))
    for text in texts:
        PLOTTED_WORDS.check(f"{text.place}: a sentence in a plot", len(text.parts))


def _format(path: files.PathLike) -> str:
    return os.path.splitext(path)[1][1:].lower()


def _write(
    stimuli: Stimuli,
    by_step: Mapping[int | None, Sequence[ScoredText]],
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
