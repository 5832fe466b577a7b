"""Which checkpoints of a run `--checkpoints` asks for."""

import logging
import os
import re
from collections.abc import Sequence

from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.settings.schema import Training
from structgen.training import checkpoints
from structgen.training.run_folder import RunFolder

logger = logging.getLogger(__name__)

Checkpoints = str | int | Sequence[int]  # "all", steps, or steps with commas between them.
_T5X_CHECKPOINT = re.compile(r"checkpoint_(\d+)")


def choose_checkpoints(model: files.PathLike, wanted: Checkpoints) -> dict[int, str]:
    """The name by which each wanted checkpoint loads, from the earliest step to the latest."""
    saved = _saved(model)
    if not saved and (run := RunFolder(model)).exists() and "Training" in run.record().settings:
        raise InputError(f"{model}: holds no checkpoints. {run.how_to_get_weights()}")
    if not saved:
        raise InputError(
            f"{model}: holds no checkpoints. Name the folder of a run that has saved some, or drop"
            " --checkpoints."
        )
    words = re.findall(r"[^\s,\[\]()]+", str(wanted).lower())
    if words == ["all"]:
        _warn_of_pruned(RunFolder(model), list(saved))
        return saved
    if not words or not all(word.isascii() and word.isdigit() for word in words):
        raise InputError(f"--checkpoints takes all, or steps such as 500,1000; not {wanted!r}.")
    for step in (steps := sorted(set(map(int, words)))):
        if step not in saved:
            listed = ", ".join(map(str, saved))
            raise InputError(f"{model}: has no checkpoint of step {step}. It has steps {listed}.")
    return {step: saved[step] for step in steps}


def _saved(model: files.PathLike) -> dict[int, str]:
    if (run := RunFolder(model)).exists():
        steps = checkpoints.saved_steps(run.checkpoints)
        return {step: os.fspath(run.checkpoints / str(step)) for step in steps}
    paths = files.contents(model) if epath.Path(model).is_dir() else []
    named = ((_T5X_CHECKPOINT.fullmatch(path.name), os.fspath(path)) for path in paths)
    return dict(sorted((int(match[1]), path) for match, path in named if match))


def _warn_of_pruned(run: RunFolder, saved: Sequence[int]) -> None:
    if run.exists():
        scheduled = Training(**run.record().settings["Training"]).scheduled_steps
        if gone := {step for step in scheduled if step < saved[-1]}.difference(saved):
            logger.warning(
                f"{run.path}: no longer has {len(gone):,} of its checkpoints. To measure a run that"
                " keeps only a few, train it with --measure."
            )
