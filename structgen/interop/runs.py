"""Our own run folders and their checkpoints, as models."""

import logging

from etils import epath

from structgen import families, files
from structgen.errors import InputError
from structgen.interop.model import Model
from structgen.models import networks
from structgen.tokens.vocabularies import load_vocabulary
from structgen.training import checkpoints
from structgen.training.run_folder import FORMAT_VERSION, RunFolder

logger = logging.getLogger(__name__)


def owning_run(path: epath.Path) -> RunFolder | None:
    """The run that `path` is, or is a checkpoint of."""
    if (run := RunFolder(path)).exists():
        return run
    path = files.absolute(path)
    run = RunFolder(path.parent.parent)
    return run if path.parent == run.checkpoints and run.exists() else None


def load_run(name: str, run: RunFolder) -> Model:
    """A run's last checkpoint, or the checkpoint that `name` points at."""
    record = run.record()
    saved = {str(step): step for step in checkpoints.saved_steps(run.checkpoints)}
    if record.kind == "evaluate":
        raise InputError(f"{name}: holds scores. The model was {record.sources['model']}.")
    if not saved:
        first = "Delete its results.json, then repeat" if run.is_finished() else "Repeat"
        raise InputError(f"{run.path}: has no checkpoint. {first} its command to train it.")
    if RunFolder(name).exists():
        step, planned = max(saved.values()), record.settings["Training"]["steps"]
        if step < planned:
            logger.warning(f"{name} is unfinished: using step {step:,} of {planned:,}.")
    elif (step := saved.get(files.absolute(name).name, 0)) == 0:
        raise InputError(f"{name}: no such checkpoint. The run has steps {', '.join(saved)}.")
    architecture = families.from_record(record.architecture)
    shapes = networks.param_shapes(architecture.network())
    params = checkpoints.read_params(run.checkpoints, step, shapes)
    origin = {
        "kind": "run",
        "step": step,
        "run": files.read_record(run.record_file, FORMAT_VERSION),
    }
    return Model(name, architecture, params, load_vocabulary(run.vocabulary), origin)
