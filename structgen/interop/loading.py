"""Turns whatever a user calls a model or a vocabulary into one."""

import dataclasses
import logging
import os

import jax
from etils import epath

from structgen import families, files
from structgen.errors import InputError
from structgen.families import sizes
from structgen.interop import names, t5x
from structgen.interop.hf_vocabulary import read_vocabulary
from structgen.interop.huggingface import load_huggingface, read_architecture
from structgen.interop.model import Model, check_fit
from structgen.models import networks
from structgen.models.architecture import Architecture
from structgen.tokens import vocabularies
from structgen.tokens.vocabulary import Vocabulary
from structgen.training import checkpoints, sharding
from structgen.training.run_folder import RunFolder

logger = logging.getLogger(__name__)


def load_model(name: files.PathLike, vocab: files.PathLike | None = None) -> Model:
    """Any model, ready to run. `vocab` is for one that brings none, such as an architecture."""
    sharding.start_devices()
    name = os.fspath(name)
    given = None if vocab is None else load_any_vocabulary(vocab)
    if names_architecture(name):
        if given is None:
            sizes.parse_architecture(name)
            example = f", such as {public}" if (public := names.public_name(name)) else ""
            raise InputError(
                f"{name} is an architecture: it has random weights and no vocabulary."
                f" Name a trained model{example}, or add --vocab."
            )
        logger.warning("%s is an architecture: its weights are random.", name)
        return random_model(name, sizes.named_architecture(name, given.size), given, seed=0)
    model = load_weights(name)
    if given is None or (model.vocabulary and model.vocabulary.fingerprint == given.fingerprint):
        return model
    if model.vocabulary is not None:
        raise InputError(f"{name} brings its own vocabulary, and {vocab} is another. Drop --vocab.")
    check_fit(model.architecture, given, name)
    return dataclasses.replace(model, vocabulary=given)


def names_architecture(name: str) -> bool:
    if not sizes.is_architecture(name):
        return False
    if epath.Path(name).is_dir():
        logger.warning(f"Taking {name} as an architecture. For the folder, write ./{name}")
    return True


def load_weights(name: str) -> Model:
    """A model that has been stored somewhere."""
    if run := _owning_run(name):
        return _load_run(name, run)
    if t5x.is_t5x_checkpoint(name):
        return t5x.load_t5x(name)
    return load_huggingface(names.open_repository(name, "model"))


def stored_architecture(name: str) -> Architecture:
    """That of `load_weights(name)`, with no download of weights."""
    if _owning_run(name) or t5x.is_t5x_checkpoint(name):
        return load_weights(name).architecture
    return read_architecture(names.open_repository(name, "model"))


def load_any_vocabulary(name: files.PathLike) -> Vocabulary:
    """The vocabulary in a folder of its own, or the one that a model brings."""
    if vocabularies.is_vocabulary(name):
        return vocabularies.load_vocabulary(name)
    if run := _owning_run(name):
        return vocabularies.load_vocabulary(run.vocabulary)
    if t5x.is_t5x_checkpoint(name):
        vocabulary = t5x.load_t5x(name).vocabulary
    else:
        vocabulary = read_vocabulary(names.open_repository(os.fspath(name), "vocabulary"))
    if vocabulary is None:
        raise InputError(f"{name}: is not a vocabulary. Make one with `structgen vocab`.")
    return vocabulary


def random_model(name: str, architecture: Architecture, vocabulary: Vocabulary, seed: int) -> Model:
    check_fit(architecture, vocabulary, name)
    params = jax.device_get(networks.random_params(architecture.network(), seed))
    return Model(name, architecture, params, vocabulary, {"kind": "architecture"})


def _owning_run(name: files.PathLike) -> RunFolder | None:
    """The run that `name` is, or is a checkpoint of."""
    if (run := RunFolder(name)).exists():
        return run
    path = files.absolute(name)
    run = RunFolder(path.parent.parent)
    return run if path.parent == run.checkpoints and run.exists() else None


def _load_run(name: str, run: RunFolder) -> Model:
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
    origin = {"kind": "run", "step": step, "run": run.stored_record()}
    return Model(name, architecture, params, vocabularies.load_vocabulary(run.vocabulary), origin)
