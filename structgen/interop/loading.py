"""Turns whatever a user calls a model or a vocabulary into one."""

import dataclasses
import functools
import logging
import os
from collections.abc import Hashable

from etils import epath, epy

from structgen import families, files
from structgen.errors import InputError
from structgen.families import sizes
from structgen.families.ngram import NGram
from structgen.interop import foreign, kept, notes, t5x
from structgen.interop.hf_config import NoFamilyError, read_architecture
from structgen.interop.hf_vocabulary import read_vocabulary
from structgen.interop.huggingface import load_huggingface
from structgen.interop.model import Model, check_fit
from structgen.interop.names import open_repository, public_name
from structgen.interop.repository import CONFIG, is_on_hub
from structgen.models.architecture import Architecture
from structgen.ngrams import storage
from structgen.tokens import vocabularies
from structgen.tokens.vocabulary import Vocabulary
from structgen.training import checkpoints, devices, supervision
from structgen.training.run_folder import RunFolder

with epy.lazy_imports():
    import jax

    from structgen.models import networks
    from structgen.training import sharding

logger = logging.getLogger(__name__)


def load_model(
    name: files.PathLike,
    vocab: files.PathLike | None = None,
    *,
    needs_family: bool = False,
    trust_remote_code: bool = False,
    keep: bool = False,
) -> Model:
    """Any model, ready to run. `vocab` is for one that brings none, such as an architecture.

    Unless the caller `needs_family`, a model that has none here is left to transformers. With
    `keep`, later calls may get the same object, which must therefore not be changed.
    """
    devices.join_hosts()
    name = os.fspath(name)
    given = None if vocab is None else load_any_vocabulary(vocab, trust_remote_code)
    if names_architecture(name):
        refuse_namesake(name)
        if sizes.parse_architecture(name).section is NGram:
            raise InputError(
                f"{name} has counted no text. Make one with `structgen pretrain {name} --corpus"
                " TEXT --out DIR`, and name that folder."
            )
        if given is None:
            example = f", such as {public}" if (public := public_name(name)) else ""
            raise InputError(
                f"{name} is an architecture: it has random weights and no vocabulary."
                f" Name a trained model{example}, or add --vocab."
            )
        logger.warning("%s is an architecture: its weights are random.", name)
        return random_model(name, sizes.named_architecture(name, given.size), given, seed=0)
    load = functools.partial(_in_either_engine, name, trust_remote_code)
    if needs_family:
        model = load_weights(name)
    else:
        model = kept.model(_meaning(name, trust_remote_code), load) if keep else load()
    if given is None or (model.vocabulary and model.vocabulary.reads_like(given)):
        return model
    if model.vocabulary is not None:
        raise InputError(f"{name} brings its own vocabulary, and {vocab} is another. Drop --vocab.")
    check_fit(model.architecture, given, name)
    return dataclasses.replace(model, vocabulary=given)


def _meaning(name: str, is_trusted: bool) -> Hashable:
    """All that decides what a name loads, apart from the content of its files."""
    return name, os.path.realpath(name), is_on_hub(name), is_trusted, *families.FAMILIES.items()


def _in_either_engine(name: str, is_trusted: bool) -> Model:
    try:
        return load_weights(name, trust_remote_code=is_trusted)
    except NoFamilyError as refusal:
        reason = refusal.reason
    return foreign.open_source(name, reason, is_trusted).load()


def names_architecture(name: str) -> bool:
    return sizes.is_architecture(name)


def refuse_namesake(architecture: str) -> None:
    """Random weights must not stand in for a model in a folder that has the same name."""
    has_config = epath.Path(architecture, CONFIG).is_file()
    if has_config or _owning_run(architecture) or t5x.is_t5x_checkpoint(architecture):
        raise InputError(
            f"{architecture} is both an architecture, with random weights, and a folder with a"
            f" model. Write ./{architecture} for the folder, or rename it for the architecture."
        )


def load_weights(name: str, *, trust_remote_code: bool = False) -> Model:
    """A model of one of our families that has been stored somewhere."""
    kept.make_room()
    if planned := supervision.current().planned_runs.get(name):  # A rehearsal needs no weights.
        record = planned.record
        origin = {"kind": "run", "step": record.steps, "run": record.to_json()}
        return Model(
            name, families.from_record(record.architecture), {}, planned.vocabulary, origin
        )
    if run := _owning_run(name):
        return _load_run(name, run)
    if t5x.is_t5x_checkpoint(name):
        return t5x.load_t5x(name)
    return load_huggingface(open_repository(name, "model", trust_remote_code))


def stored_architecture(name: str) -> Architecture:
    """That of `load_weights(name)`. It fetches no weights, and starts no device."""
    if run := _owning_run(name):
        _chosen_step(name, run)
        return families.from_record(run.record().architecture)
    if checkpoint := t5x.find_checkpoint(name):
        return t5x.stored_architecture(checkpoint)
    return read_architecture(open_repository(name, "model"))


def any_architecture(name: str, *, trust_remote_code: bool = False) -> Architecture:
    """Like `stored_architecture`, but also of a model that only transformers can run."""
    try:
        return stored_architecture(name)
    except NoFamilyError as refusal:
        reason = refusal.reason
    return foreign.open_source(name, reason, trust_remote_code).architecture()


def load_any_vocabulary(name: files.PathLike, is_trusted: bool = False) -> Vocabulary:
    """The vocabulary in a folder of its own, or the one that a model brings."""
    if vocabularies.is_vocabulary(name):
        return vocabularies.load_vocabulary(name)
    if run := _owning_run(name):
        return vocabularies.load_vocabulary(run.vocabulary)
    if checkpoint := t5x.find_checkpoint(name):
        vocabulary = t5x.stored_vocabulary(checkpoint.parent)
    else:
        vocabulary = read_vocabulary(open_repository(os.fspath(name), "vocabulary", is_trusted))
    if vocabulary is None:
        raise InputError(f"{name}: is not a vocabulary. Make one with `structgen vocab`.")
    return vocabulary


def random_model(name: str, architecture: Architecture, vocabulary: Vocabulary, seed: int) -> Model:
    check_fit(architecture, vocabulary, name)
    sharding.start_devices()
    sharding.check_weights(name, architecture)
    params = jax.device_get(networks.random_params(architecture.network(), seed))
    return Model(name, architecture, params, vocabulary, {"kind": "architecture"})


def _owning_run(name: files.PathLike) -> RunFolder | None:
    """The run that `name` is, or is a checkpoint of."""
    if (run := RunFolder(name)).exists():
        return run
    path = files.absolute(name)
    run = RunFolder(path.parent.parent)
    return run if path.parent == run.checkpoints and run.exists() else None


def _chosen_step(name: str, run: RunFolder) -> int:
    """That of a run's last checkpoint, or of the checkpoint that `name` points at."""
    record = run.record()
    saved = {str(step): step for step in checkpoints.saved_steps(run.checkpoints)}
    if record.kind == "evaluate":
        raise InputError(f"{name}: holds scores. The model was {record.sources['model']}.")
    if record.architecture["family"] == NGram.family and storage.is_written(run.path):
        saved = {"1": 1}
    if not saved:
        raise InputError(f"{run.path}: has no checkpoint. {run.how_to_get_weights()}")
    if RunFolder(name).exists():
        step, planned = max(saved.values()), record.steps
        if step < planned:
            logger.warning(f"{name} is unfinished: using step {step:,} of {planned:,}.")
    elif (step := saved.get(files.absolute(name).name, 0)) == 0:
        raise InputError(f"{name}: no such checkpoint. The run has steps {', '.join(saved)}.")
    return step


def _load_run(name: str, run: RunFolder) -> Model:
    step, architecture = _chosen_step(name, run), families.from_record(run.record().architecture)
    trained_on = run.path / notes.TRAINED_SENTENCES
    sources = [run.path, run.vocabulary, *filter(os.path.exists, [trained_on])]
    if isinstance(architecture, NGram):
        params = storage.read(run.path).arrays()
    else:
        params = checkpoints.read_params(run.checkpoints, step, architecture.weight_shapes())
        sources += [run.checkpoints, *files.files_under(run.checkpoints / str(step) / "params")]
    origin = {"kind": "run", "step": step, "run": run.stored_record()}
    vocabulary = vocabularies.load_vocabulary(run.vocabulary)
    sentences = notes.read_sentences(trained_on)
    return Model(name, architecture, params, vocabulary, origin, sentences, sources)
