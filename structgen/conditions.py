"""The place of a run among an experiment's edited corpora: what it heard, and what to set it by."""

import dataclasses
from collections.abc import Mapping
from typing import Literal

EDITS = "edits"  # The label of a condition. That of a varied number in it is `edits_NAME`.
UNEDITED = "none"

ConditionLabels = Mapping[str, str | int | float]


@dataclasses.dataclass(frozen=True)
class Condition:
    """To find a run's control or baseline, replace `labels` by theirs among all that it has."""

    role: Literal["edited", "control", "baseline"]  # A control has lost words at random.
    edits: tuple[str, ...]  # Without those that all conditions have. A control has its filter's.
    labels: ConditionLabels
    control: ConditionLabels | None  # It differs in one respect, and may be the baseline.
    baseline: ConditionLabels | None  # The unedited corpus, which itself has neither.
    targets: tuple[str, ...]  # The paradigms of BLiMP and Zorro that its filters aim at.
    corpora: tuple[str, ...]  # Its training text, as paths within the experiment's folder.
    held_out: str | None
