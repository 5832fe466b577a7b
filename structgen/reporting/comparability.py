"""Whether two cells' scores mean the same: that is, are of the same items, by the same rule."""

from typing import Any

from structgen.reporting import differences, lineage
from structgen.reporting.cells import Cell
from structgen.reporting.differences import Difference

ITEMS, RULE = "items", "rule"


def obstacles(first: Cell, second: Cell) -> list[Difference]:
    """What keeps the scores of two cells apart: other items, or another scoring rule."""
    if first.kind == "pretrain":
        return _of_held_out_losses(first, second)
    reasons = []
    if names := _other_items(first, second):
        counted = names[:1] if first.task else first.scored_parts | second.scored_parts
        sizes = (f"{sum(_count(cell, name) for name in counted):,}" for cell in (first, second))
        reasons.append(Difference(ITEMS, "the items scored", *sizes))
    if _rule(first) != _rule(second):
        reasons.append(
            Difference(RULE, "the scoring rule", first.scoring or "", second.scoring or "")
        )
    return reasons


def _of_held_out_losses(first: Cell, second: Cell) -> list[Difference]:
    """A loss is of certain tokens, cut into chunks and corrupted in a certain way."""

    def tokens(cell: Cell) -> tuple[str, str]:
        text = cell.record.data.get("held_out") or cell.record.data["corpora"][0]
        return text["fingerprint"], cell.record.vocabulary["fingerprint"]

    def objective(cell: Cell) -> dict[str, object]:
        sections = cell.record.settings
        return {
            name: sections[name] for name in sections.keys() - {"Training", "Optimizer", "Layout"}
        }

    reasons = []
    if tokens(first) != tokens(second):
        reasons.append(Difference(ITEMS, "the held-out tokens", "", ""))
    if objective(first) != objective(second):
        reasons.append(Difference(RULE, "the objective", "", ""))
    return reasons


def _other_items(first: Cell, second: Cell) -> list[str]:
    """The splits or subtasks that differ. A suite's score needs all, and a split's only itself."""
    parts = [cell.scored_parts for cell in (first, second)]
    names = parts[0] & parts[1] if first.task else parts[0] | parts[1]
    return [name for name in sorted(names) if not _has_same_items(first, second, name)]


def _has_same_items(first: Cell, second: Cell, name: str) -> bool:
    if _count(first, name) != _count(second, name):
        return False
    if differences.are_reordered(first, second):
        return True
    if first.kind != "finetune":
        fingerprints = (c.record.data.get(name, {}).get("fingerprint") for c in (first, second))
        return len(set(fingerprints)) == 1
    text, rival = (lineage.split_text(cell.record, name) for cell in (first, second))
    if text.tokenizer != rival.tokenizer:
        sentences = [cell.sentence_digests.get(name) for cell in (first, second)]
        if all(sentences):
            return sentences[0] == sentences[1]
    return text.is_same(rival)


def _count(cell: Cell, name: str) -> int:
    """A model is not scored on sentences whose answers it was trained on."""
    return cell.items(name) - cell.left_out(name)


def _rule(cell: Cell) -> dict[str, Any]:
    return lineage.scoring_rule(cell.record) | {"version": cell.scoring_version}
