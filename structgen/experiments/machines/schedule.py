"""Which runs go side by side on a machine, how many at once, and how long that may take."""

import collections
import heapq
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from structgen.edits.functions import Function
from structgen.experiments.machines import estimates
from structgen.experiments.machines.machine import Machine
from structgen.experiments.machines.worker import can_be_sent
from structgen.experiments.plan import Stage, with_needs
from structgen.settings.schema import Layout
from structgen.specs import CorpusSpec


class Round(NamedTuple):
    """Runs that `jobs` processes take in this order, each when those that it needs are over."""

    runs: list[Stage]
    jobs: int
    seconds: float  # An estimate.

    @property
    def at_once(self) -> int:
        return min(self.jobs, width(self.runs))


def arrange(runs: Sequence[Stage], machine: Machine, jobs: int | None) -> list[Round]:
    """Rounds that follow each other. A round of one job gives each run the whole machine.

    `runs` come after those that they need. Without `jobs`, there are as many as cores and memory
    allow, but a run that all others wait for has the whole machine.
    """
    if jobs == 1 or machine.size == 1:
        return [_round(runs, machine, 1)]
    return list(_rounds(list(runs), machine, jobs and min(jobs, machine.size)))


def movable(stages: Sequence[Stage]) -> list[Stage]:
    """Those that another process can make. The others, and what follows them, use a user's code."""
    return [s for s in stages if not (s.is_rechecked or _is_of_users_edit(s)) and can_be_sent(s)]


def _is_of_users_edit(stage: Stage) -> bool:
    """An edit in a file can be sent, but a job would import its modules afresh."""
    if stage.is_run:
        return False
    specs = (each.spec for each in with_needs([stage]) if isinstance(each.spec, CorpusSpec))
    edits = (each.edit for spec in specs for each in spec.edits or ())
    return any(isinstance(edit, Function) for edit in edits)


def seconds(rounds: Sequence[Round]) -> float:
    return sum(each.seconds for each in rounds)


def width(runs: Sequence[Stage]) -> int:
    """The most that could be under way at once."""
    return len(set(runs) - {need for run in runs for need in run.needs})


def ready(stages: Sequence[Stage]) -> list[Stage]:
    """Those that wait for none of the others."""
    left = set(stages)
    return [stage for stage in stages if left.isdisjoint(stage.needs)]


def most_jobs(stages: Sequence[Stage], machine: Machine) -> int:
    """As many as there are stages, cores or chips, and memory for."""
    room = min(_room(stage, machine) for stage in stages)
    return max(int(min(width(stages), machine.size, room)), 1)


def _room(stage: Stage, machine: Machine) -> float:
    """How many like it fit beside the parent, which keeps its libraries once it has made a run."""
    return (machine.host_bytes - estimates.PROCESS_BYTES) / estimates.host_bytes(stage, machine)


def _rounds(runs: list[Stage], machine: Machine, jobs: int | None) -> Iterator[Round]:
    large = {run for run in runs if _needs_whole(run, machine, jobs)}
    while runs:
        first, small = ready(runs), _reachable(runs, lambda run: run not in large)
        if not large.isdisjoint(first):
            chosen = _round(_reachable(runs, large.__contains__), machine, 1)
        elif len(first) == 1 and not jobs:
            chosen = _round(first, machine, 1)
        else:
            chosen = _round(small, machine, jobs or most_jobs(small, machine))
            # A job has a single chip, so a few large runs would leave most of them idle.
            if machine.chip and chosen.jobs < machine.size and not jobs:
                chosen = min(chosen, _round(small, machine, 1), key=lambda each: each.seconds)
        yield chosen
        taken = set(chosen.runs)
        runs = [run for run in runs if run not in taken]


def _needs_whole(run: Stage, machine: Machine, jobs: int | None) -> bool:
    if machine.chip is None:  # A number that the user gives is not second-guessed.
        return not jobs and _room(run, machine) < 2
    layout = run.settings[Layout] if run.settings else Layout()
    is_spread = layout.model_parallelism > 1 or layout.shard_parameters
    return is_spread or estimates.peak_bytes(run, machine, 1) > machine.memory_bytes


def _reachable(runs: Sequence[Stage], is_wanted: Callable[[Stage], bool]) -> list[Stage]:
    """Those that are wanted, and wait for none that is not."""
    others: set[Stage] = set()
    for run in runs:
        if not (is_wanted(run) and others.isdisjoint(run.needs)):
            others.add(run)
    return [run for run in runs if run not in others]


def _round(runs: Sequence[Stage], machine: Machine, jobs: int) -> Round:
    """The run with the longest chain of work from its start goes first."""
    units = machine.units_per_job(jobs)
    duration = {run: estimates.seconds(run, machine, units) for run in runs}
    later: dict[Stage, list[Stage]] = collections.defaultdict(list)
    chain: dict[Stage, float] = {}
    for run in reversed(runs):
        chain[run] = duration[run] + max(map(chain.__getitem__, later[run]), default=0)
        for need in run.needs:
            later[need].append(run)
    ordered = sorted(runs, key=lambda run: -chain[run])
    free_at, ends = [0.0] * jobs, dict[Stage, float]()
    for run in ordered:
        ends[run] = max([free_at[0], *(ends.get(need, 0) for need in run.needs)]) + duration[run]
        heapq.heapreplace(free_at, ends[run])
    return Round(ordered, jobs, max(free_at))
