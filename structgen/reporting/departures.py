"""Why a cell's data or scoring rule is not that of a published figure."""

from pathlib import PurePath

from structgen import tasks
from structgen.eval.tasks import editions
from structgen.records import RunRecord
from structgen.reporting.cells import Cell
from structgen.tasks.controls import GENERATED

_POSTERS_RULE = "babylm-2024"  # An evaluation that names no rule has this one.


def from_the_poster(cell: Cell) -> str | None:
    """A sentence, or None if the cell's score may stand beside the poster's."""
    rule = cell.record.rule
    if {"partial", "nonstandard size"} & cell.reasons.keys():
        return "Other items were scored than the whole of the published suite."
    if rule.get("name", _POSTERS_RULE) != _POSTERS_RULE:
        return f"The scoring rule is {rule['name']}, and the poster's is {_POSTERS_RULE}."
    if rule.get("written"):
        return "Items were written as the model's training text was, and the poster's were not."
    if cell.record.suite == "glue" and not rule.get("match_pipeline"):
        return "GLUE's epoch was chosen on held-out training data, and the poster's was not."
    return None


def from_the_published_splits(cell: Cell) -> str | None:
    """The same, for a cell that was trained on a built-in task, or is a measure of such runs."""
    training = cell.runs[0].training
    assert training
    if any(map(editions.lacks_published_shares, (training, cell.record))):
        return (
            "An earlier release generated the examples, with other shares of constructions than"
            " the published files have."
        )
    if not _has_published_splits(training):
        return "The splits are neither generated nor the published files."
    return None


def _has_published_splits(training: RunRecord) -> bool:
    """Any other files may hold the task's constructions in any shares."""
    task = tasks.BUILT_IN[training.data["task"]]
    assert task.published
    return all(
        training.sources[split].startswith(GENERATED)
        or (
            PurePath(training.sources[split]).name.startswith(f"{task.published.stem}.")
            and training.data[split]["available"] == task.published_sizes[split]
        )
        for split in ("train", "gen")
    )
