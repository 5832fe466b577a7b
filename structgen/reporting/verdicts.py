"""What a comparison allows one to say: in words, and in figures."""

import itertools
from collections.abc import Callable, Sequence

from structgen.reporting import permutation
from structgen.reporting.comparisons import Comparison, Side
from structgen.reporting.differences import STAGE_TITLES, Difference
from structgen.reporting.document import Entry, counted, listed
from structgen.reporting.lineage import IMPORT
from structgen.reporting.statements import Evidence, NamedDifference

CONFIDENCE = float(1 - permutation.LEVEL)

# The label that an experiment gives a run of each stage, and the setting that lists its values.
_SEED_SETTINGS = {
    "pretrain": ("pretraining_seed", "pretraining_seeds"),
    "finetune": ("seed", "seeds"),
}


def verdict(comparison: Comparison, style: str, subject: str = "The difference") -> str:
    """The difference, with all that a reader needs in order to judge it."""

    def show(value: float) -> str:
        return Entry(None, style=style).show(value).removesuffix("%")

    points = " percentage points" if style.endswith("%") else ""
    subject = f"{subject}, {show(comparison.gap)}{points},"
    if not comparison.is_confounded:
        return _judged(comparison, subject, show)
    ways = listed([str(difference) for difference in comparison.differences])
    uncredited = f"cannot be credited to any one setting: A and B differ in {ways}."
    if comparison.has_one_treatment:
        return f"{_judged(comparison, subject, show)} It {uncredited}"
    return f"{subject} {uncredited}"


def _judged(comparison: Comparison, subject: str, show: Callable[[float], str]) -> str:
    test = comparison.test
    if test is None:
        seeds, choices = sample(comparison.sides), comparison.choices
        picked = f" is the widest of {choices:,} comparisons. It" if choices > 1 else ""
        return f"{subject}{picked} cannot be tested with {seeds}, and may be chance."
    low, high = map(show, test.interval)
    correction = "uncorrected, as the only comparison"
    if test.comparisons > 1:
        correction = f"both Bonferroni-corrected for {test.comparisons:,} comparisons"
    bar = "" if test.exceeds_spread else f"; a claim needs {float(permutation.LEVEL)} or less"
    models = comparison.shared_models
    within = f" within {counted(models, 'earlier model')}" if models else ""
    return (
        f"{subject} {'exceeds' if test.exceeds_spread else 'does not exceed'} the seeds' spread"
        f" ({test.name}{within}, n = {sample(comparison.sides)}; {CONFIDENCE:.0%} interval {low}"
        f" to {high} and p = {test.p_corrected:.3g}, {correction}{bar})."
    )


def remedy(comparison: Comparison) -> str:
    """How to get enough seeds for a test. Empty if there are."""
    if comparison.has_enough_seeds:
        return ""
    if (count := seeds_needed(comparison)) is None:
        cause = "An n-gram model is the same with any seed"
        if any(side.stage == IMPORT for side in comparison.sides):
            cause = "An imported model is a single sample of its pre-training"
        return f"{cause}, so no number of further seeds would allow a test."
    stages = _lacking(comparison, count)
    kinds = listed([f"{count} {STAGE_TITLES[stage]} seeds" for stage in stages])
    among = f" among {comparison.choices:,} comparisons" if comparison.choices > 1 else ""
    test = "A test" if comparison.has_one_treatment else "Even with only one difference, a test"
    needs = f"{test}{among} needs {kinds} in each condition"
    first, second = comparison.sides
    runs = sum(len(cell.runs) for cell in comparison.cells)
    if first.stage == second.stage and first.units + second.units < runs:
        needs = f"Only seeds of the stage at which the two differ count, not later ones. {needs}"
    planned = [stage for stage in stages if _is_planned(comparison, stage)]
    if planned != stages:
        commands = listed([f"`structgen {stage}`" for stage in stages])
        return f"{needs}: repeat {commands} with another --seed and --out for each."
    flags = " ".join(_flag(comparison, stage, count) for stage in stages)
    return f"{needs}: repeat the experiment with `{flags}`."


def obstacle(comparison: Comparison) -> str | None:
    """Why there is no test, in a few words."""
    reasons = [] if comparison.has_one_treatment else ["several differences"]
    if count := seeds_needed(comparison):
        stages = listed([STAGE_TITLES[stage] for stage in _lacking(comparison, count)])
        reasons.append(f"needs {count} {stages} seeds")
    elif comparison.seedless and not comparison.has_enough_seeds:
        reasons.append(unit(comparison.seedless))
    return "; ".join(reasons) or None


def seeds_needed(comparison: Comparison) -> int | None:
    """In each condition. None if there are enough, or if no number would be."""
    if comparison.has_enough_seeds or comparison.seedless:
        return None
    return permutation.seeds_needed(comparison.choices)


def sample(sides: Sequence[Side]) -> str:
    """Such as "4 and 5 pre-training seeds"."""
    first, second = sides
    if unit(first) != unit(second):
        return " against ".join(counted(side.units, unit(side)) for side in sides)
    if first.units == second.units:
        return f"{counted(first.units, unit(first))} each"
    return f"{first.units:,} and {second.units:,} {unit(first)}s"


def evidence(comparison: Comparison, obstacles: Sequence[Difference] = ()) -> Evidence:
    """Every pair is in the order of its cells. With `obstacles`, their scores are not compared."""
    first, second = comparison.sides
    untested = Evidence(
        metric=comparison.measure.key,
        difference=None if obstacles else comparison.gap,
        comparisons=comparison.choices,
        n=(first.units, second.units),
        seeds_needed=None if obstacles else seeds_needed(comparison),
        differences=list(map(_named, [*obstacles, *comparison.differences])),
    )
    if obstacles or (test := comparison.test) is None:
        return untested
    outcome = {"interval": test.interval, "p": test.p_corrected, "p_uncorrected": test.p}
    return untested.model_copy(update={"test": test.name, "confidence": CONFIDENCE, **outcome})


def _named(difference: Difference) -> NamedDifference:
    values = difference.first, difference.second
    return NamedDifference(setting=difference.setting, title=difference.title, values=values)


def unit(side: Side) -> str:
    if side.seeds:
        return f"{STAGE_TITLES[side.stage]} seed"
    return "imported model" if side.stage == IMPORT else "n-gram model"


def _lacking(comparison: Comparison, count: int) -> list[str]:
    """The stages with too few seeds."""
    return list(dict.fromkeys(side.stage for side in comparison.sides if side.units < count))


def _is_planned(comparison: Comparison, stage: str) -> bool:
    """Whether a setting of an experiment gave that stage its seeds."""
    labels = {label for cell in comparison.cells for label in cell.runs[0].labels}
    return stage in _SEED_SETTINGS and _SEED_SETTINGS[stage][0] in labels


def _flag(comparison: Comparison, stage: str, count: int) -> str:
    """It keeps the seeds that there are, so that only new runs are made."""
    seeds = sorted({s for side in comparison.sides if side.stage == stage for s in side.seeds})
    seeds += itertools.islice(itertools.count(seeds[-1] + 1), max(0, count - len(seeds)))
    return f"--set {_SEED_SETTINGS[stage][1]}={','.join(map(str, seeds))}"
