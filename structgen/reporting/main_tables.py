"""The tables that go into a paper: a task's scores by condition, and the suites'."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from structgen import tasks
from structgen.eval.scores import DELTA
from structgen.reporting import groups
from structgen.reporting.cells import OUR_ENGINE, Cell, Measure, group_by
from structgen.reporting.document import NOTES, WORDING, Entry, Head, Row, Table, listed, table
from structgen.reporting.groups import Group, by_labels, factors

_SHORT = WORDING["short"]


def of_task(group: Group) -> Table:
    """Whether the task was learned, and both rules' shares of whole outputs and of one word."""
    heads, names = _task_heads(group), factors(group.cells)
    is_uneven = _is_uneven(group.cells)
    rows = [
        {
            **cell.columns(names),
            "n": len(set(cell.units.values())) if is_uneven and cell.runs else None,
            **{measure.title: cell.entry(measure) for measure in heads},
        }
        for cell in group.cells
    ]
    size = sample_size(group.cells)
    if is_uneven:
        size = f"{groups.seeds_behind(group.cells)} {NOTES['n_column']}"
    built = table("accuracies", rows, group=group, columns=_explained(group, heads), size=size)
    labels = {name: Head(_SHORT[name]) for name in names if name in _SHORT}
    return dataclasses.replace(built, heads=labels | {m.title: head for m, head in heads.items()})


def of_categories(group: Group) -> Table:
    """A row for each category of a task's split, since a benchmark may have dozens."""
    done, names = [cell for cell in group.cells if cell.runs], factors(group.cells)
    parts = (m for cell in done for m in cell.estimates if m.split == group.measure.split)
    rows = [
        {"category": part.slice, "items": _items(done, part)}
        | {_column(cell, names): cell.entry(part) for cell in done}
        for part in dict.fromkeys(parts)
        if part.slice
    ]
    return table("categories", rows, group=group, size=sample_size(done))


def of_suites(suites: Sequence[Group], names: Sequence[str]) -> Iterator[Table]:
    """A row for each evaluation and, if that makes a grid, a column for each suite as well."""
    cells = [cell for suite in suites for cell in suite.cells]
    over_items = all(len(cell.runs) <= 1 for cell in cells)
    several = any(len(suite.measures) > 1 for suite in suites)
    has_rules = len({cell.scoring for cell in cells} - {None}) > 1
    has_engines = any(cell.engine not in (None, OUR_ENGINE) for cell in cells)
    rows = [
        {
            **cell.columns(names),
            "suite": suite.suite_title or suite.title,
            "scoring rule": cell.scoring if has_rules else None,
            "engine": cell.engine if has_engines else None,
            "metric": measure.title if several else None,
            "based on": cell.based_on if _is_uneven(cells) else None,
            "score": _score(suite, cell, measure, over_items=over_items),
            **(_coverage(suite, cell) if measure == suite.measure else {}),
        }
        for suite in suites
        for cell in suite.cells
        for measure in suite.measures
        if measure == suite.measure or measure in cell.estimates
    ]
    has_intervals = over_items and any(cell.results.interval for cell in cells)
    caption = " ".join([suites_caption(suites), *([NOTES["over_items"]] if has_intervals else [])])
    titles = list(dict.fromkeys(suite.suite_title or suite.title for suite in suites))
    listing = table("suites", rows, caption=caption, suites=listed(titles))
    conditions = [each for alike in by_labels(cells, names).values() for each in _by_rule(alike)]
    if len(titles) > 1 and len(conditions) > 1:
        grid = [
            alike[0].columns(names)
            | {"scoring rule": rule if has_rules else None}
            | {"engine": alike[0].engine if has_engines else None}
            | _by_suite(suites, alike, over_items=over_items)
            for rule, alike in conditions
        ]
        yield table("suites-by-condition", grid, caption=caption)
        listing = dataclasses.replace(listing, open_rows=0)
    yield listing


def of_parts(suite: Group, names: Sequence[str]) -> Iterator[Table]:
    """A row for each phenomenon that pools subtasks, and for each subtask."""
    done = [cell for cell in suite.cells if cell.runs]
    parts = dict.fromkeys(m for cell in done for m in cell.estimates if m.slice)
    parts = {m: None for m in parts if m.metric != DELTA}
    levels = {score.slice: score.level for cell in done for score in cell.results.scores}
    several = len(suite.measures) > 1
    what = _wording(suite).get("parts")
    what = what or ("Each metric." if several else f"Each one's {suite.measure.title}.")
    for level, key in (("phenomenon", "phenomena"), ("subtask", "parts")):
        rows = [
            {level: part.slice, "metric": part.title if several else None}
            | {"items": _items(done, part)}
            | {_column(cell, names): cell.entry(part, suite.style) for cell in done}
            for part in parts
            if levels[part.slice] == level
        ]
        yield table(key, rows, group=suite, what=what, size=sample_size(done))


def sample_size(cells: Sequence[Cell]) -> str:
    """For a caption. Empty until a run has finished."""
    sizes = sorted({size for cell in cells if (size := cell.based_on)})
    return f"Each entry rests on n = {' or '.join(sizes)}." if sizes else ""


def suites_caption(suites: Sequence[Group]) -> str:
    cells = [cell for suite in suites for cell in suite.cells]
    scored = {step for cell in cells if not cell.is_counted for step in cell.steps}
    steps = " or ".join(f"{step:,}" for step in sorted(scored))
    samples = [(s.title, [f"Scores are on {s.sample}."] if s.sample else []) for s in suites]
    chose_epoch = any(cell.record.rule.get("match_pipeline") for cell in cells)
    is_rewritten = any(cell.record.rule.get("written") for cell in cells)
    sentences = [
        NOTES["suites"] if any(_wording(s) and s.style.endswith("%") for s in suites) else "",
        f"Models are scored at step {steps}." if steps else "",
        *groups.attributed(samples),
        sample_size(cells),
        groups.confounds(suites),
        groups.scoring(cells),
        NOTES["rewritten"] if is_rewritten else "",
        NOTES["epoch"] if chose_epoch else "",
    ]
    return " ".join(filter(None, sentences))


def _is_uneven(cells: Sequence[Cell]) -> bool:
    return len({cell.based_on for cell in cells if cell.runs}) > 1


def _task_heads(group: Group) -> dict[Measure, Head]:
    split = group.measure.task_split
    whole, word = f"{split}, whole output", f"{split}, one word"
    linear_whole = group.measure._replace(metric=tasks.OutputClass.LINEAR.metric)
    heads = {group.measure.test: Head("test", is_spare=True)}
    if group.classes:
        heads[group.sequence] = Head("hier.", whole)
        heads |= dict.fromkeys(group.scored([linear_whole]), Head("linear", whole))
    elif group.sequence == group.measure.test:
        heads[group.sequence] = Head("test")
    else:
        heads[group.sequence] = Head("right", whole)
    if group.measure != group.sequence:
        name = tasks.metric_title(group.measure.metric).removesuffix(" accuracy")
        heads[group.measure] = Head(_SHORT.get(name, name), word, is_spare=True)
    linear_word = group.scored([group.measure._replace(metric="linear")])
    return heads | dict.fromkeys(linear_word, Head("linear", word, is_spare=True))


def _explained(group: Group, heads: dict[Measure, Head]) -> str:
    """What the columns of a task's table mean."""
    sentences = [NOTES["disambiguating"]] if "disambiguating" in factors(group.cells) else []
    if group.sequence == group.measure.test:
        sentences.append(NOTES["only_test"])
    else:
        sentences += [NOTES["test"], NOTES["whole_outputs" if group.classes else "right_outputs"]]
    if group.classes:
        sentences.append(group.wording.get("openings", NOTES["openings"]))
    elif group.measure != group.sequence:
        sentences.append(f"The one-word column gives {tasks.metric_title(group.measure.metric)}.")
    if (guess := group.wording.get("guess")) and group.measure in heads:
        sentences.append(NOTES["chance"].format(guess))
    return " ".join(sentences)


def _score(suite: Group, cell: Cell, measure: Measure, *, over_items: bool) -> Entry:
    """One table has one kind of interval, so that over items is given only if none has seeds."""
    entry, interval = cell.entry(measure, suite.style), cell.results.interval
    if not (over_items and interval and entry.estimate and measure == suite.measure):
        return entry
    estimate = dataclasses.replace(entry.estimate, interval=interval)
    return dataclasses.replace(entry, estimate=estimate)


def _coverage(suite: Group, cell: Cell) -> Row:
    if suite.measure not in cell.estimates:
        return {}
    scored, missing = len(cell.results.subtasks), len(cell.results.missing)
    sizes = [size for size in cell.record.data.values() if isinstance(size, dict)]
    # A task's measure scores each split by itself, and the caption gives their sizes.
    is_part = cell.results.limited and not suite.sample
    return {
        "items": _items([cell], suite.measure),
        "out of": sum(size.get("available", 0) for size in sizes) if is_part else None,
        "subtasks": f"{scored} of {scored + missing}",
    }


def _by_rule(cells: Sequence[Cell]) -> list[tuple[str | None, list[Cell]]]:
    """A row has the scores of one rule. Suites that have no choice of rule go with the first."""
    first = next((cell.scoring for cell in cells if cell.scoring), None)
    return list(group_by(cells, lambda cell: cell.scoring or first).items())


def _by_suite(
    suites: Sequence[Group], alike: Sequence[Cell], *, over_items: bool
) -> dict[str, Entry]:
    return {
        _heading(suite): _score(suite, cell, suite.measure, over_items=over_items)
        for suite in suites
        for cell in alike
        if cell in suite.cells
    }


def _wording(suite: Group) -> Mapping[str, str]:
    """Empty for a user's own suite or data."""
    cell = suite.cells[0]
    return {} if cell.data_name else WORDING["suites"].get(cell.label("suite"), {})


def _heading(suite: Group) -> str:
    title = suite.suite_title or suite.title
    return title if _wording(suite) else f"{title}, {suite.measure.title}"


def _items(cells: Sequence[Cell], part: Measure) -> int | None:
    """None unless the cells agree on it."""
    counts = {
        score.count
        for cell in cells
        for score in cell.results.scores
        if (score.split, score.slice, score.metric) == part
    }
    return counts.pop() if len(counts) == 1 else None


def _column(cell: Cell, names: Sequence[str]) -> str:
    name = cell.name(names)
    is_taken = name in ("category", "phenomenon", "subtask", "metric", "items")
    return f"{name} (model)" if is_taken else name
