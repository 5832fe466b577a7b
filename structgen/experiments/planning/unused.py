"""The settings that no stage of a plan takes. Those that a user has given are refused."""

import logging
from collections.abc import Collection, Sequence

from structgen.errors import InputError, unknown
from structgen.experiments.plan import Stage
from structgen.experiments.planning import paths
from structgen.experiments.planning.axes import Axis
from structgen.experiments.planning.draft import Draft
from structgen.stages.evaluation import SUITES
from structgen.tasks import BUILT_IN

logger = logging.getLogger(__name__)

_SEEDS = {"seeds", "pretraining_seeds"}


def refuse(
    draft: Draft, runs: Sequence[Stage], varied: Sequence[Axis], changed: Collection[str]
) -> None:
    """`changed` has the keys of the command's settings."""
    if not runs:
        raise InputError("The experiment plans no run. Check its settings.")
    draft.inputs.refuse_unused()
    for axis in varied:
        if axis.path not in draft.in_use:
            hint = _hint(draft, axis.path, f"{paths.VARY}.")
            raise InputError(f"No stage of this experiment has {axis.path}. {hint} {axis.key}.")
    for control in set(draft.config.controls) - {run.lineage.control for run in runs}:
        logger.warning(f"No stage of this experiment has the control {control}.")
    of_the_file = draft.experiment.own_keys
    # With other models or corpora than its file names, a plan may have no use for all its settings.
    replaced = {*changed, *(draft.experiment.smoke if draft.is_smoke else ())}
    is_narrowed = any("." not in key for key in of_the_file & replaced - _SEEDS)
    for key in sorted({*of_the_file, *changed}):
        reached = paths.reached_by(key, draft.settings)
        if all(map(_is_taken_by_stages, reached)) and draft.in_use.isdisjoint(reached):
            fault = f"{key} has no effect: no stage has a use for it, or it is overruled."
            hint = _hint(draft, reached[0])
            if not (draft.inputs.goes_on or (is_narrowed and key not in changed)):
                raise InputError(f"{fault} {hint} it.")
            logger.warning(fault)


def defaults(draft: Draft, runs: Sequence[Stage]) -> list[str]:
    """The common settings that nobody has named, of kinds of stage which this plan lacks."""
    idle = set(paths.RECIPES) - {path.partition(".")[0] for path in draft.in_use}
    idle |= _SEEDS - {f"{label}s" for run in runs for label in run.labels}
    if not draft.tasks:
        idle |= {"tasks", "data"}
    unnamed = (path for path in draft.settings if path not in draft.named)
    return [path for path in unnamed if path.partition(".")[0] in idle]


def _is_taken_by_stages(path: str) -> bool:
    """A study reads the sizes of its corpora itself, as in `childes.words`."""
    group = path.partition(".")[0]
    return "." in path and (group in (*paths.RECIPES, *paths.OPTION_GROUPS) or group[0].isupper())


def _hint(draft: Draft, path: str, prefix: str = "") -> str:
    """All but the last word of a remedy. A misspelled corpus or suite is refused at once."""
    group, _, part = path.rpartition(".")[0].partition(".")
    corpora, suites = {*draft.inputs.asked_for, *draft.inputs.corpora}, [*SUITES, *BUILT_IN]
    if group == paths.CORPUS and part and corpora and part not in corpora and not prefix:
        raise InputError(f"{path}: {unknown('corpus', part, corpora)}")
    if group == paths.EVALUATE and part and part not in suites:
        raise InputError(f"{path}: {unknown('suite', part, suites)}")
    if paths.is_of_a_corpus(path) and path.endswith(".seed"):
        return "It draws a sample, so set corpus.words too, or drop"
    if path.rpartition(".")[2] in paths.EDIT_OPTIONS:
        return "Give corpus.edits an edit that takes this number, or drop"
    if paths.is_of_a_corpus(path):
        named = ", ".join(sorted(draft.inputs.asked_for)) or "none"
        return f"Its corpora are: {named}. Name one that it trains on, or drop"
    # A T5 pre-trains in the group `pretrain`, but a decoder in `language` or `structure`.
    groups = sorted({used.partition(".")[0] for used in draft.in_use} & {*paths.RECIPES})
    families = sorted({type(run.architecture).__name__ for run in draft.runs})
    known = draft.settings | paths.gin_settings(draft.settings)
    alike = [
        f"{other}.{path.partition('.')[2]}" for other in [*groups, *families] if other != "finetune"
    ]
    meant = next((other for other in alike if other in known and other != path), None)
    hint = f"Did you mean {prefix + meant!r}? " if meant else ""
    if group[0].isupper() and group not in families:
        return f"The experiment has no {group} to build. {hint}If not, drop"
    return f"{hint}The groups in use are: {', '.join(groups) or 'none'}. Use one, or drop"
