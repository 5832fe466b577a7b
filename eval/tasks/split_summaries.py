"""What results store of a task's splits: their shares, their mean, and their scoring rule."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from structgen.eval import intervals
from structgen.eval.scores import Json, Shares
from structgen.tasks import SCORING_VERSION, Scorer

VERSION_KEY = "scoring_version"
COPIES_KEY = "copies_count"  # True of results that are known to need a new score, and got none.


def described(scorers: Mapping[str, Scorer], is_whole: bool = True) -> dict[str, Any]:
    """What results say of how their splits were scored."""
    left_out = {split: scorer.left_out for split, scorer in scorers.items() if scorer.left_out}
    sizes = {split: scorer.categories for split, scorer in scorers.items() if scorer.categories}
    rule = {VERSION_KEY: SCORING_VERSION} if is_whole else {COPIES_KEY: True}
    return {"left_out": left_out, **rule} | ({"category_sizes": sizes} if sizes else {})


def summary(scorer: Scorer, shares: Shares) -> dict[str, Any]:
    """What an evaluation stores of a split."""
    total = scorer.total
    bounds = {name: intervals.wilson(round(share * total), total) for name, share in shares.items()}
    return {**shares, "intervals": bounds, "total": total, VERSION_KEY: SCORING_VERSION}


def mean(checkpoints: Sequence[Json]) -> dict[str, Any] | None:
    """Of each share that all the checkpoints have."""
    if not checkpoints:
        return None
    return {"steps": [checkpoint["step"] for checkpoint in checkpoints]} | {
        split: {
            metric: statistics.fmean(checkpoint[split][metric] for checkpoint in checkpoints)
            for metric in shares
            if all(metric in checkpoint[split] for checkpoint in checkpoints)
        }
        for split, shares in checkpoints[0].items()
        if split != "step"
    }
