"""Sorting cells into groups, by the task or suite, the items and the rule of their scores."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

from structgen import tasks
from structgen.reporting import comparability
from structgen.reporting.cells import SEQUENCE, Cell, Measure, group_by
from structgen.reporting.document import PUBLISHED, WORDING
from structgen.reporting.groups import Group


def all_groups(cells: Sequence[Cell]) -> list[Group]:
    """Trained tasks come first."""
    on_tasks = sorted(task_groups(cells), key=lambda group: group.cells[0].kind != "finetune")
    return [*on_tasks, *suite_groups(cells)]


def task_groups(cells: Iterable[Cell]) -> list[Group]:
    """One for each task and gen split, as fine-tuning scored it and as each suite did."""
    alike = group_by(cells, lambda cell: (cell.task, _prompting(cell), cell.kind)).items()
    groups = (
        group for (task, how, _), members in alike if task for group in _splits(task, how, members)
    )
    return [part for group in groups for part in comparable_parts(group)]


def comparable_parts(group: Group) -> list[Group]:
    """A group for each set of items and scoring rule. Unfinished cells go with the first."""
    parts: list[list[Cell]] = []
    for cell in (cell for cell in group.cells if cell.runs):
        homes = (part for part in parts if not comparability.obstacles(part[0], cell))
        if home := next(homes, None):
            home.append(cell)
        else:
            parts.append([cell])
    if len(parts) < 2:
        return [group]
    reasons = (comparability.obstacles(parts[0][0], part[0]) for part in parts[1:])
    by_items = any(reason.setting == comparability.ITEMS for pair in reasons for reason in pair)
    rules = [part[0].scoring for part in parts]
    is_named = not by_items and len(set(rules)) > 1
    models = [{cell.label("architecture") for cell in part} for part in parts]

    def part_title(number: int, rule: str | None) -> str:
        """One name may stand for two rules, as pll-word does for BERT and for T5."""
        numbered = f"{'item set' if by_items else 'scoring rule'} {number}"
        if len(set(rules)) == 1:
            return numbered
        if rules.count(rule) == 1:
            return str(rule)
        model, *others = models[number - 1]
        is_telling = model and not others and models.count({model}) == 1
        return f"{rule}, {model if is_telling else numbered}"

    return [
        dataclasses.replace(
            group,
            name=f"{group.name}-{number}" if number > 1 else group.name,
            title=f"{group.title} ({part_title(number, part[0].scoring)})",
            suite_title=group.title if is_named else "",
            cells=[c for c in group.cells if c in part or (number == 1 and not c.runs)],
            set_apart=[cell for other in parts if other is not part for cell in other],
        )
        for number, part in enumerate(parts, 1)
    ]


def _prompting(cell: Cell) -> str | None:
    """The suite that had a model write a task's outputs, unless it is the task itself."""
    return cell.record.suite if "task" in cell.record.rule else None


def _splits(trained: tasks.Task, suite: str | None, cells: list[Cell]) -> Iterator[Group]:
    scored = dict.fromkeys(measure for cell in cells for measure in cell.estimates)
    splits = {m.split: m.split.rpartition(".") for m in scored}
    withheld = {
        split: parts for split, parts in splits.items() if tasks.is_generalization(parts[2])
    }
    only = "test" if "test" in splits else "gen"  # SCAN, for one, has no gen.
    for split, (other, _, part) in (withheld or {only: ("", "", only)}).items():
        task = tasks.recorded_task(other, other in tasks.BUILT_IN) if other else trained
        metrics = list(filter(None, (task.targeted_metric, "hierarchical", SEQUENCE)))
        metric = next((m for m in metrics if (split, "", m) in scored), metrics[0])
        name, title, theirs = cells[0].data_name or trained.name, task.title, {}
        members = cells
        if other:
            name, title = f"{name}-with-{other}", f"{title}, trained with {trained.title}"
            members = [cell for cell in cells if any(m.split == split for m in cell.estimates)]
        if part != "gen":
            name, title = f"{name}-{part}", f"{title}, {part}"
        elif not (other or suite or cells[0].data_name) and metric == task.targeted_metric:
            theirs = PUBLISHED["tasks"].get(task.name, {})
        if suite:
            name, title = f"{name}-{suite}", f"{title}, {suite}"
        elif cells[0].kind == "evaluate":
            name, title = f"{name}-evaluated", f"{title} by structgen evaluate"
        yield Group(name, title, Measure(split, "", metric), members, published=theirs, task=task)


def suite_groups(cells: Iterable[Cell]) -> list[Group]:
    """One for each suite, and for each task that it was taken on."""
    groups, scored = [], (cell for cell in cells if cell.kind == "evaluate" and not cell.task)
    alike = group_by(scored, lambda c: (str(c.label("suite")), c.data_name, _scored_on(c)))
    for (suite, data_name, task), members in alike.items():
        measure = next((m for cell in members for m in cell.estimates), Measure("", "", ""))
        known = {} if data_name else WORDING["suites"].get(suite, {})
        is_share = measure.metric == "accuracy" or known
        style = ",.1f" if measure.metric == "perplexity" else ".1%" if is_share else ".3f"
        name, title = suite, known.get("title", suite)
        if task:
            name, title = f"{name}-{task}", f"{title} ({task})"
        groups += comparable_parts(Group(name, title, measure, members, style))
    return groups


def _scored_on(cell: Cell) -> str | None:
    return cell.label("scored_on") or cell.record.rule.get("task")


def loss_groups(cells: Iterable[Cell]) -> list[Group]:
    """Pre-training runs, by the held-out loss on their first corpus."""
    measure = Measure("held_out", "1", "loss")
    trained = [cell for cell in cells if cell.kind == "pretrain" and measure in cell.estimates]
    return [Group("pre-training", "Pre-training", measure, trained)] if trained else []
