"""Turns whatever a user calls a model or a vocabulary into one."""

import dataclasses
import difflib
import logging
import os
import re
from typing import Literal

import jax
from etils import epath

from structgen import families, files
from structgen.errors import InputError
from structgen.families import sizes
from structgen.families.ngram import NGram
from structgen.interop import foreign, notes, t5x
from structgen.interop.hf_config import NoFamilyError, read_architecture
from structgen.interop.hf_vocabulary import (
    ID_LAYOUT,
    has_vocabulary,
    lend_tokenizer,
    read_vocabulary,
)
from structgen.interop.huggingface import load_huggingface
from structgen.interop.model import Model, check_fit
from structgen.interop.repository import (
    ADAPTER_CONFIG,
    CONFIG,
    HUB_NAME,
    TRAINER_CHECKPOINT,
    Repository,
    is_on_hub,
    open_folder,
    open_hub,
    split_revision,
)
from structgen.interop.weight_files import WEIGHT_FILES
from structgen.models import networks
from structgen.models.architecture import Architecture
from structgen.ngrams import storage
from structgen.tokens import vocabularies
from structgen.tokens.vocabulary import Vocabulary
from structgen.training import checkpoints, sharding, supervision
from structgen.training.run_folder import RunFolder

logger = logging.getLogger(__name__)

# Without one of these, a cached copy is too partial to stand in for the hub.
_LANDMARKS = {
    "model": [*WEIGHT_FILES, *foreign.ADAPTER_WEIGHTS],
    "vocabulary": ["tokenizer.json", "spiece.model", "vocab.json", "vocab.txt", ID_LAYOUT],
}
# The owners of the public models that are often called by their bare names.
_OWNERS = {
    r"t5-(small|base|large|3b|11b)": "google-t5",
    r"(t5-efficient|flan-t5)-[\w-]+|t5-v1_1-(small|base|large|xl|xxl)": "google",
    r"gpt2(-medium|-large|-xl)?": "openai-community",
    r"distilgpt2": "distilbert",
    r"bert-(base|large)-(un)?cased": "google-bert",
    r"roberta-(base|large)": "FacebookAI",
    r"pythia-[\w.-]+": "EleutherAI",
}


def load_model(
    name: files.PathLike, vocab: files.PathLike | None = None, *, trust_remote_code: bool = False
) -> Model:
    """Any model, ready to run. `vocab` is for one that brings none, such as an architecture."""
    sharding.start_devices()
    name = os.fspath(name)
    given = None if vocab is None else load_any_vocabulary(vocab)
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
    model = _in_either_engine(name, trust_remote_code)
    if given is None or (model.vocabulary and model.vocabulary.reads_like(given)):
        return model
    if model.vocabulary is not None:
        raise InputError(f"{name} brings its own vocabulary, and {vocab} is another. Drop --vocab.")
    check_fit(model.architecture, given, name)
    return dataclasses.replace(model, vocabulary=given)


def _in_either_engine(name: str, is_trusted: bool) -> Model:
    try:
        return load_weights(name, trust_remote_code=is_trusted)
    except NoFamilyError as refusal:
        reason = refusal.reason
    return _foreign_source(name, reason, is_trusted).load()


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
    return _foreign_source(name, reason, trust_remote_code).architecture()


def _foreign_source(name: str, reason: str, is_trusted: bool) -> foreign.Source:
    named = open_repository(name, "model", is_trusted)
    if ADAPTER_CONFIG not in named:
        return foreign.Source(named, None, reason)
    adapter, place = named.read_json(ADAPTER_CONFIG), named.place(ADAPTER_CONFIG)
    base_name = str(adapter.get("base_model_name_or_path") or "")
    if revision := adapter.get("revision"):
        base_name += f"@{revision}"
    if not epath.Path(base_name).is_dir():  # Early adapters name a model without its owner.
        base_name = public_name(base_name) or base_name
    try:
        base = open_repository(base_name, "model", is_trusted)
        if ADAPTER_CONFIG in base:
            raise InputError(f"{base_name} is an adapter too. Name a whole model.")
    except InputError as error:
        raise InputError(f"{place}: base_model_name_or_path cannot be used. {error}") from None
    return foreign.Source(base, named, f"{name} is an adapter of {base_name}")


def load_any_vocabulary(name: files.PathLike) -> Vocabulary:
    """The vocabulary in a folder of its own, or the one that a model brings."""
    if vocabularies.is_vocabulary(name):
        return vocabularies.load_vocabulary(name)
    if run := _owning_run(name):
        return vocabularies.load_vocabulary(run.vocabulary)
    if checkpoint := t5x.find_checkpoint(name):
        vocabulary = t5x.stored_vocabulary(checkpoint.parent)
    else:
        vocabulary = read_vocabulary(open_repository(os.fspath(name), "vocabulary"))
    if vocabulary is None:
        raise InputError(f"{name}: is not a vocabulary. Make one with `structgen vocab`.")
    return vocabulary


def random_model(name: str, architecture: Architecture, vocabulary: Vocabulary, seed: int) -> Model:
    check_fit(architecture, vocabulary, name)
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
    if isinstance(architecture, NGram):
        params = storage.read(run.path).arrays()
    else:
        shapes = networks.param_shapes(architecture.network())
        params = checkpoints.read_params(run.checkpoints, step, shapes)
    origin = {"kind": "run", "step": step, "run": run.stored_record()}
    vocabulary = vocabularies.load_vocabulary(run.vocabulary)
    sentences = notes.read_sentences(run.path / notes.TRAINED_SENTENCES)
    return Model(name, architecture, params, vocabulary, origin, sentences)


def open_repository(
    name: str, what: Literal["model", "vocabulary"], is_trusted: bool = False
) -> Repository:
    """The folder or hub model `name`. Only if it `is_trusted` may its Python files be run."""
    opened = _open(name, what)
    opened.is_trusted = is_trusted
    folder = files.absolute(name)
    if opened.folder and TRAINER_CHECKPOINT.fullmatch(folder.name) and not has_vocabulary(opened):
        lend_tokenizer(open_folder(os.fspath(folder.parent), folder.parent), opened)
    return opened


def _open(name: str, what: Literal["model", "vocabulary"]) -> Repository:
    path = epath.Path(name)
    if name and path.is_dir():
        return open_folder(name, path)
    if path.is_file():
        raise InputError(f"{name}: is a file. Name the folder that holds the {what}.")
    model, revision = split_revision(name)
    if revision and epath.Path(model).is_dir():
        raise InputError(
            f"{name}: only a model on the hub has revisions, and {model} is a folder. Name one of"
            " its checkpoints, or choose some with --checkpoints."
        )
    if "/" not in model:
        raise InputError(f"Unknown {what} {name!r}: {_bare_name_advice(name, what)}")
    if is_on_hub(name):
        return open_hub(name, _LANDMARKS[what])
    advice = _nearest_path(path) or "Check the path."
    if HUB_NAME.fullmatch(name):
        advice += f" For a model on the hub, work in a folder that has no {path.parent}/."
    raise InputError(f"{name}: no such folder. {advice}")


def public_name(name: str) -> str | None:
    """The hub name of the well-known model that `name` abbreviates."""
    owners = (owner for pattern, owner in _OWNERS.items() if re.fullmatch(pattern, name.lower()))
    return next((f"{owner}/{name.lower()}" for owner in owners), None)


def _bare_name_advice(name: str, what: str) -> str:
    model, _ = split_revision(name)
    if public := public_name(model):
        return f"a Hugging Face name needs its owner. Write {public}{name.removeprefix(model)}."
    nearest = _nearest_path(epath.Path(name))
    if what != "model":
        return "no such folder. " + (nearest or "Make one with `structgen vocab`, or name a model.")
    size, *modifiers = re.split(r"(?=-[a-z][a-z]\d)", name.lower(), maxsplit=1)
    if close := difflib.get_close_matches(size, sizes.sizes(), n=1, cutoff=0.7):
        nearest = f"Did you mean {close[0] + ''.join(modifiers)!r}?"
    return "no such architecture or folder. " + (
        nearest or "`structgen models` lists the architectures; a hub name is OWNER/MODEL."
    )


def _nearest_path(path: epath.Path) -> str | None:
    folders = [entry.name for entry in files.contents(path.parent) if entry.is_dir()]
    close = difflib.get_close_matches(path.name, folders, n=1)
    return f"Did you mean {str(path.parent / close[0])!r}?" if close else None
