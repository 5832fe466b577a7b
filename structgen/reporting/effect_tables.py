"""The effects of edits as tables: each condition's differences, and its targeted paradigms."""

import dataclasses
from collections.abc import Iterator, Sequence

from structgen.eval.scores import DELTA
from structgen.reporting import document, main_tables, verdicts
from structgen.reporting.cells import Cell, group_by
from structgen.reporting.document import NOTES, Entry, Head, Row, Table
from structgen.reporting.effects import NOT_KNOWN, Effect, main_effects
from structgen.reporting.groups import factors
from structgen.reporting.pairing import Contrast
from structgen.reporting.statistics import Estimate


def tables(effects: Sequence[Effect]) -> Iterator[Table]:
    """Of one task or suite: a table for each metric, and one of the targeted paradigms."""
    for of_metric in group_by(effects, lambda effect: effect.measure.metric).values():
        yield _differences(of_metric)
    yield _targets(effects)


def _differences(effects: Sequence[Effect]) -> Table:
    group, whole = effects[0].group, effects[0].measure._replace(slice="")
    names, has_pools = factors(group.cells), any(effect.measure.slice for effect in effects)
    is_chained = any(effect.unedited is not effect.control for effect in effects)
    rows: list[Row] = []
    for of_cell in group_by(effects, lambda effect: effect.cell_id).values():
        for effect in of_cell:
            rows.append(
                {
                    **effect.cell.columns(names),
                    "paradigms": effect.measure.slice or "all" if has_pools else None,
                    "score": _score(effect, effect.cell),
                    **_against("control", effect, effect.on_control),
                    **(_against("unedited", effect, effect.on_unedited) if is_chained else {}),
                    "no test": verdicts.obstacle(effect.on_control.comparison),
                }
            )
    sides = {"control": "its control" if is_chained else "no edits", "unedited": "no edits"}
    heads = {
        f"{side} {part}": Head(part, f"against {title}")
        for side, title in sides.items()
        for part in ("score", "difference", "p")
    }
    obstacles = {row["no test"] for row in rows}
    untested = ""
    if len(obstacles) == 1 and (obstacle := obstacles.pop()):
        rows = [{**row, "no test": None} for row in rows]
        untested = f"No difference is tested ({obstacle}), so any may be chance."
    notes = [
        untested or NOTES["effects_tested"],
        NOTES["points"] if group.judged_by(whole).style.endswith("%") else "",
        NOTES["delta"] if whole.metric == DELTA else "",
        NOTES["random_control"] if any(e.control.role == "control" for e in effects) else "",
        NOTES["added_control"] if any(map(_adds_sentences, effects)) else "",
        NOTES["deviations"] if any(len(effect.cell.runs) > 1 for effect in effects) else "",
        main_tables.sample_size([cell for effect in effects for cell in effect.cells]),
    ]
    built = document.table(
        "effects", rows, group=group, measure=whole, said=" ".join(filter(None, notes))
    )
    is_aside = group.task and whole != group.measure
    return dataclasses.replace(built, heads=heads, open_rows=0 if is_aside else built.open_rows)


def _adds_sentences(effect: Effect) -> bool:
    edits = effect.cell.condition.edits if effect.cell.condition else ()
    return effect.control.role == "edited" and any(edit.startswith("add ") for edit in edits)


def _against(side: str, effect: Effect, contrast: Contrast | None) -> Row:
    if contrast is None:
        return {}
    comparison, style = contrast.comparison, effect.judged.style
    test = comparison.test
    gap = Estimate(comparison.gap, interval=test.interval if test else None)
    score = _score(effect, comparison.first)
    marks = (*effect.cell.marks, *([NOT_KNOWN] if effect.lacks_target else []))
    return {
        f"{side} score": score,
        f"{side} difference": Entry(gap, tuple(dict.fromkeys([*marks, *score.marks])), style),
        f"{side} p": document.p_value(test.p_corrected if test else None),
    }


def _targets(effects: Sequence[Effect]) -> Table:
    """Each targeted paradigm by itself, since one may be learned and the next not."""
    group, rows = effects[0].group, list[Row]()
    for effect in main_effects(effects):
        sides = {"no edits": effect.unedited, "control": effect.control, "edited": effect.cell}
        for name in effect.paradigms:
            scores = {side: effect.on_paradigm(cell, name) for side, cell in sides.items() if cell}
            if name in effect.unlearned:
                plain = scores["no edits"]
                scores["no edits"] = dataclasses.replace(plain, marks=(*plain.marks, NOT_KNOWN))
            rows.append({**effect.cell.columns(factors(group.cells)), "paradigm": name, **scores})
    return document.table("targets", rows, group=group)


def _score(effect: Effect, cell: Cell) -> Entry:
    """Without its interval, since those of a table are all of its differences."""
    entry = cell.entry(effect.measure, effect.judged.style)
    estimate = dataclasses.replace(cell.estimates[effect.measure], interval=None)
    return dataclasses.replace(entry, estimate=estimate)
