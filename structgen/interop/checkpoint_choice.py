"""Which checkpoints `--checkpoints` asks for: of a run, of T5X or a Trainer, or on the hub."""

import collections
import logging
import os
import re
from collections.abc import Sequence

import numpy as np
from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.interop import repository
from structgen.settings.schema import Training
from structgen.training import checkpoints
from structgen.training.run_folder import RunFolder

logger = logging.getLogger(__name__)

# "all", steps, or with commas between them: steps, ranges such as 500-2000, or one "log:N".
Checkpoints = str | int | Sequence[int]
_CHECKPOINT_FOLDER = re.compile(r"checkpoint[-_](\d+)", re.ASCII)  # A Trainer's, or T5X's.
_CHOICE = re.compile(r"all|(?P<first>\d+)(-(?P<last>\d+))?|log:(?P<count>[1-9]\d{0,5})", re.ASCII)
_MOST_LISTED = 12


def choose_checkpoints(model: files.PathLike, wanted: Checkpoints) -> dict[int, str]:
    """The name by which each wanted checkpoint loads, from the earliest step to the latest."""
    saved = _saved(os.fspath(model))
    if not saved and (run := RunFolder(model)).exists() and "Training" in run.record().settings:
        raise InputError(f"{model}: holds no checkpoints. {run.how_to_get_weights()}")
    if not saved:
        raise InputError(
            f"{model}: holds no checkpoints. Name the folder of a run or a Trainer that has saved"
            " some, or a hub model with revisions such as step1000; or drop --checkpoints."
        )
    steps = _chosen_steps(model, sorted(saved), wanted)
    for first, *others in (saved[step] for step in steps):
        if others:
            raise InputError(
                f"{first} and {others[0]} are of the same step. Keep to one series, by writing how"
                " its revisions begin after an @, as in MODEL@stage1."
            )
    if str(wanted).strip().lower() == "all":
        _warn_of_pruned(RunFolder(model), steps)
    return {step: saved[step][0] for step in steps}


def _chosen_steps(model: files.PathLike, saved: Sequence[int], wanted: Checkpoints) -> list[int]:
    words = re.findall(r"[^\s,\[\]()]+", str(wanted).lower())
    choices = [choice for word in words if (choice := _CHOICE.fullmatch(word))]
    if not words or len(choices) < len(words):
        raise InputError(
            "--checkpoints takes all, or steps such as 500,1000, a range such as 500-2000, or log:N"
            f" for N of them that are evenly spaced on a log scale; not {wanted!r}."
        )
    steps = set[int]()
    for choice in choices:
        if not choice["first"]:
            steps.update(_log_spaced(saved, int(choice["count"] or len(saved))))
            continue
        first, last = int(choice["first"]), int(choice["last"] or choice["first"])
        if not (within := [step for step in saved if first <= step <= last]):
            shown = _log_spaced(saved, _MOST_LISTED)
            more = f", among {len(saved):,}" if len(shown) < len(saved) else ""
            raise InputError(
                f"{model}: has no checkpoint of step {choice[0]}. It has steps"
                f" {', '.join(map(str, shown))}{more}."
            )
        steps.update(within)
    return sorted(steps)


def _log_spaced(steps: Sequence[int], count: int) -> list[int]:
    """The last and the first, and those nearest to equal ratios between them."""
    if count >= len(steps):
        return list(steps)
    left = list(steps)
    first, *between, last = np.linspace(np.log1p(steps[0]), np.log1p(steps[-1]), max(count, 2))
    aims = [last, first, *between][:count]
    return sorted(left.pop(np.abs(np.log1p(left) - aim).argmin()) for aim in aims)


def _saved(model: str) -> dict[int, list[str]]:
    """The names that each step has."""
    if (run := RunFolder(model)).exists():
        steps = checkpoints.saved_steps(run.checkpoints)
        return {step: [os.fspath(run.checkpoints / str(step))] for step in steps}
    saved = collections.defaultdict(list)
    if repository.is_on_hub(model):
        hub_name, beginning = repository.split_revision(model)
        for revision in repository.list_revisions(hub_name):
            step = repository.step_of(revision)
            if step is not None and revision.startswith(beginning or ""):
                saved[step].append(f"{hub_name}@{revision}")
    elif epath.Path(model).is_dir():
        for path in files.contents(model):
            if named := _CHECKPOINT_FOLDER.fullmatch(path.name):
                saved[int(named[1])].append(os.fspath(path))
    return saved


def _warn_of_pruned(run: RunFolder, saved: Sequence[int]) -> None:
    if run.exists():
        scheduled = Training(**run.record().settings["Training"]).scheduled_steps
        if gone := {step for step in scheduled if step < saved[-1]}.difference(saved):
            logger.warning(
                f"{run.path}: no longer has {len(gone):,} of its checkpoints. To measure a run that"
                " keeps only a few, train it with --measure."
            )
