"""Mueller and Linzen's sections 6 and 7: the genre and the size of the pre-training corpus."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import matplotlib.figure
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from structgen.eval.report import grids, naming, plotting, published
from structgen.eval.report.cells import Cell
from structgen.eval.report.document import Block, Entry, Figure, Row, Table, Value
from structgen.eval.report.grids import CHOICE_NOTE, Choice

_Choices = Mapping[tuple[Any, ...], Choice]
_GENRE = ("task", "architecture", "pretraining")
_SIZE = ("task", "pretraining", "words")


def genre(cells: Sequence[Cell], scale: str) -> Iterator[Block]:
    build = functools.partial(_genre, with_published=scale == "full")
    return grids.for_each_facet([c for c in cells if c.task], (*_GENRE, "vocab_size"), build)


def corpus_size(cells: Sequence[Cell], scale: str) -> Iterator[Block]:
    build = functools.partial(_corpus_size, with_published=scale == "full")
    return grids.for_each_facet([c for c in cells if c.task], (*_SIZE, "vocab_size"), build)


def concatenation(cells: Sequence[Cell]) -> Iterator[Block]:
    return grids.for_each_facet([c for c in cells if c.task], (*_SIZE, "vocab_size"), _table_3)


def _note(cells: Sequence[Cell], choices: _Choices) -> str:
    chosen = any(len(choice.options) > 1 for choice in choices.values())
    return naming.basis(cells) + f" {CHOICE_NOTE}" * chosen


def _warning(cells: Sequence[Cell], choices: _Choices) -> str:
    chosen = any(choice.was_made for choice in choices.values())
    return f"{'Vocabulary sizes were chosen on gen. ' * chosen}{naming.gaps(cells)}"


def _genre(cells: list[Cell], with_published: bool) -> Iterator[Block]:
    for task, found in grids.by_task(cells).items():
        choices = grids.choose(found, _GENRE[1:])
        theirs = published.TABLE_2 if task == "question" else {}
        beside = {
            name: {f"published {corpus}": entry for corpus, entry in row.items()}
            for name, row in theirs.items()
        }
        rows = [
            {
                "architecture": name,
                "parameters": _sizes(own),
                **_by_corpus(name, task, choices),
                **beside.get(name, {}),
            }
            for (name,), own in grids.by_labels(found, ["architecture"]).items()
        ]
        caption = f"{_column(task).capitalize()} on gen.{_words(found)} {_note(found, choices)}"
        title = f"Table 2: corpus genre, {naming.TASK_NAMES[task]}"
        yield Table(
            f"table-2-{task}",
            title,
            f"{caption} Parameters are counted with each run's own vocabulary.",
            rows,
            source=f"{published.PAPER}, Table 2: means and standard deviations over 5 seeds, with"
            " 5M words of CHILDES or 10M of Wikipedia.",
            reference=[{"architecture": name, **row} for name, row in beside.items()],
        )
        if any(cell.runs for cell in found):
            draw = functools.partial(_draw_genre, task, choices, theirs if with_published else {})
            caption += " Bars are standard deviations."
            yield Figure(
                f"table-2-{task}", f"{title}, drawn", caption, draw, _warning(found, choices)
            )
    yield from grids.vocabulary_table(grids.choose(cells, _GENRE).values(), _GENRE)


def _words(cells: Sequence[Cell]) -> str:
    """Table 2 has no column for them, and a whole corpus may be of any size."""
    sizes = [
        f"{corpus} {naming.label('words', words)}"
        for corpus, words in grids.by_labels(cells, _SIZE[1:])
        if words
    ]
    return f" Words of pre-training text: {'; '.join(sizes)}." if sizes else ""


def _by_corpus(architecture: str, task: str, choices: _Choices) -> dict[str, Entry]:
    row = {str(corpus): Entry(None, ("not planned",)) for _, corpus in choices}
    metric = naming.targeted(task)
    return row | {
        str(key[1]): c.entry(metric) for key, c in choices.items() if key[0] == architecture
    }


def _sizes(cells: Sequence[Cell]) -> str | None:
    counts = sorted({cell.parameters for cell in cells if cell.parameters})
    ends = dict.fromkeys(map(naming.short_count, counts[:1] + counts[-1:]))
    return "\u2013".join(ends) or None


def _draw_genre(
    task: str, choices: _Choices, theirs: Mapping[str, Mapping[str, Entry]]
) -> matplotlib.figure.Figure:
    figure, (axes,) = plotting.panels(1, 1, 2.5)
    names, corpora = (list(dict.fromkeys(labels)) for labels in zip(*choices, strict=True))
    metric, handles = naming.targeted(task), dict[str, Artist]()
    for index, corpus in enumerate(corpora):
        shift, look = 0.7 * ((index + 0.5) / len(corpora) - 0.5), plotting.look(index)
        ours = {
            names.index(n) + shift: c.entry(metric)
            for (n, own), c in choices.items()
            if own == corpus
        }
        name = naming.condition(corpus)
        handles[name] = plotting.entries(axes, ours, linestyle="none", **look)
        beside = {
            at + shift + 0.12: theirs[n][corpus]
            for at, n in enumerate(names)
            if corpus in theirs.get(n, {})
        }
        if beside:
            handles[f"{name}, published"] = plotting.entries(
                axes, beside, **plotting.PUBLISHED, **look
            )
    axes.set_xticks(range(len(names)), [plotting.wrapped(name, 14) for name in names])
    axes.set_xlim(-0.6, len(names) - 0.4)
    plotting.legend(figure, handles | plotting.accuracy_axes(axes, task, metric))
    return figure


def _corpus_size(cells: list[Cell], with_published: bool) -> Iterator[Block]:
    choices = grids.choose(cells, _SIZE)
    note = _note(cells, choices)
    if any(cell.runs and "words" in cell.labels for cell in cells):
        draw = functools.partial(_draw_sizes, choices, with_published)
        caption = f"Bands are standard deviations. {note}"
        title = "Figure 5: generalization against corpus size"
        yield Figure("figure-5", title, caption, draw, _warning(cells, choices))
    rows = [
        {**_row(own, choices), **_published(published.figure_5(*key))}
        for key, own in grids.by_labels(cells, _SIZE[1:]).items()
    ]
    source = (
        f"{published.PAPER}, Tables 2 and 3, where CHILDES has 5M words. Its Figure 5 prints no"
        " numbers of its own."
    )
    reference: list[Row] = [
        {"pre-training": corpus, "words": naming.short_count(words), **_published(by_task)}
        for (corpus, words), by_task in published.FIGURE_5.items()
    ]
    caption = f"Accuracy on gen. {note}"
    yield Table("figure-5", "The points of Figure 5", caption, rows, 2, source, reference)
    yield from grids.vocabulary_table(choices.values(), _SIZE)


def _table_3(cells: list[Cell]) -> Iterator[Block]:
    choices = grids.choose(cells, _SIZE)
    rows: list[Row] = []
    for (corpus, _), own in grids.by_labels(cells, _SIZE[1:]).items():
        theirs = published.TABLE_3.get("+".join(sorted(str(corpus).split("+"))), {})
        rows.append({**_row(own, choices), **_published(theirs)})
    source = (
        f"{published.PAPER}, Table 3: means and standard deviations over 5 seeds, with 100M words"
        " of Wikipedia or C4 and 5M of CHILDES."
    )
    caption = f"Accuracy on gen. {_note(cells, choices)}"
    yield Table("table-3", "Table 3: adding CHILDES to another corpus", caption, rows, 1, source)
    yield from grids.vocabulary_table(choices.values(), _SIZE)


def _column(task: str) -> str:
    return naming.metric_name(naming.targeted(task)).removeprefix("gen ")


def _row(cells: Sequence[Cell], choices: _Choices) -> dict[str, Value]:
    key = tuple(cells[0].labels.get(name) for name in _SIZE[1:])
    tasks = grids.by_task(cells)
    ours = {_column(task): choices[task, *key].entry(naming.targeted(task)) for task in tasks}
    return {**naming.key_columns(cells[0], _SIZE[1:]), **ours}


def _published(by_task: Mapping[str, Entry]) -> dict[str, Entry]:
    return {f"published {_column(task)}": found for task, found in by_task.items()}


def _draw_sizes(choices: _Choices, with_published: bool) -> matplotlib.figure.Figure:
    tasks, corpora, sizes = (list(dict.fromkeys(labels)) for labels in zip(*choices, strict=True))
    figure, panels = plotting.panels(2 * len(tasks), 2, 2.2, sharex=True, sharey=True)
    shown = [(task, m) for task in tasks for m in (naming.SEQUENCE, naming.targeted(task))]
    handles, marks = dict[str, Artist](), dict[str, Artist]()
    for axes, (task, metric) in zip(panels, shown, strict=True):
        for index, corpus in enumerate(corpora):
            line = {
                key[2]: c.entry(metric) for key, c in choices.items() if key[:2] == (task, corpus)
            }
            look = plotting.look(index)
            handles[naming.condition(corpus)] = _draw_line(axes, line, look)
            theirs = {
                words: by[task]
                for (own, words), by in published.FIGURE_5.items()
                if own == corpus and task in by
            }
            if with_published and theirs and metric != naming.SEQUENCE:
                marks[f"{corpus}, published"] = plotting.entries(
                    axes, theirs, **plotting.PUBLISHED, **look
                )
        marks |= plotting.accuracy_axes(axes, task, metric)
    plotting.count_axis(panels[0], [words for words in sizes if words])
    for axes in panels[-2:]:
        axes.set_xlabel("words of pre-training text (log scale)")
    plotting.legend(figure, handles | marks)
    return figure


def _draw_line(axes: Axes, line: Mapping[int | None, Entry], look: Mapping[str, Any]) -> Artist:
    """A condition with no corpus, and so no size at all, is a level line."""
    if not any(line) and (level := line.get(None)) and level.estimate:
        return axes.axhline(level.estimate.mean, color=look["color"], linestyle="--")
    return plotting.band(axes, {x: found.estimate for x, found in line.items() if x}, **look)
