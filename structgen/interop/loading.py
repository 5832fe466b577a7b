"""Turns whatever a user calls a model or a vocabulary into one."""

import dataclasses
import logging
import os

import jax
from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.families import sizes
from structgen.interop import names, runs, t5x
from structgen.interop.hf_import import load_huggingface, read_architecture
from structgen.interop.hf_vocabulary import read_vocabulary
from structgen.interop.model import Model, check_fit
from structgen.models import networks
from structgen.models.architecture import Architecture
from structgen.tokens import vocabularies
from structgen.tokens.vocabulary import Vocabulary
from structgen.training import devices

logger = logging.getLogger(__name__)


def load_model(name: files.PathLike, vocab: files.PathLike | None = None) -> Model:
    """Any model, ready to run. `vocab` is for one that brings none, such as an architecture."""
    devices.start()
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
    if run := runs.owning_run(epath.Path(name)):
        return runs.load_run(name, run)
    if t5x.is_t5x_checkpoint(name):
        return t5x.load_t5x(name)
    return load_huggingface(names.open_repository(name, "model"))


def stored_architecture(name: str) -> Architecture:
    """That of `load_weights(name)`, with no download of weights."""
    if runs.owning_run(epath.Path(name)) or t5x.is_t5x_checkpoint(name):
        return load_weights(name).architecture
    return read_architecture(names.open_repository(name, "model"))


def load_any_vocabulary(name: files.PathLike) -> Vocabulary:
    """The vocabulary in a folder of its own, or the one that a model brings."""
    if vocabularies.is_vocabulary(name):
        return vocabularies.load_vocabulary(name)
    if run := runs.owning_run(epath.Path(name)):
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
