"""Splitting a plan over machines that share a folder, and never wait for each other's runs."""

import re
from collections.abc import Sequence

from structgen.errors import InputError
from structgen.experiments import costs
from structgen.experiments.plan import Stage, with_needs


def parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,4})/(\d{1,4})", text.strip())
    if not (match and 1 <= int(match[1]) <= int(match[2])):
        raise InputError(f"--shard takes I/N with I from 1 to N, as in 2/4; not {text!r}.")
    return int(match[1]), int(match[2])


def share(stages: Sequence[Stage], index: int, count: int) -> list[Stage]:
    """The runs of shard `index`, counted from 1, and the data that they need.

    A run stays with the one that it starts from. The split depends on the plan alone, and not on
    what is done or missing, so machines that start at different times agree on it.
    """
    families: dict[Stage, list[Stage]] = {}
    for stage in stages:
        if stage.is_run:
            first = next(run for run in with_needs([stage]) if run.is_run)
            families.setdefault(first, []).append(stage)
    work = {first: sum(map(costs.flops, family)) for first, family in families.items()}
    loads, own = [0] * count, []
    for first in sorted(families, key=lambda first: -work[first]):
        lightest = loads.index(min(loads))
        loads[lightest] += work[first]
        if lightest == index - 1:
            own += families[first]
    needed = set(with_needs(own))
    return [stage for stage in stages if stage in needed]
