"""The process that `pretrain --task MODULE:TASK` starts. It leaves the task's text in the cache."""

import importlib
import inspect
import logging.handlers
import math
import re
import runpy
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import seqio

import structgen
from seqio_tasks import vocabularies
from seqio_tasks.corpora import CorpusTask
from seqio_tasks.pipelines import Pipeline
from seqio_tasks.tfds_corpora import tfds_corpus
from seqio_tasks.transformations import TransformationTask
from structgen import files
from structgen.counts import parse_count
from structgen.errors import InputError, unknown
from structgen.mixtures.prepared import FORMAT_VERSION, TFDS, store_text
from structgen.tokens import cache

Record = dict[str, Any]


def main(module: str, name: str, reply: str) -> None:
    # This process's own output is all TensorFlow's, and is not shown.
    warnings = logging.handlers.BufferingHandler(sys.maxsize)
    warnings.setLevel(logging.WARNING)
    for package in ("structgen", "seqio_tasks"):
        logging.getLogger(package).addHandler(warnings)
    try:
        record = _prepare_tfds(name) if module == TFDS else _prepare(_find(module, name))
        record["notes"] += [warning.getMessage() for warning in warnings.buffer]
    except InputError as error:
        record = {"error": str(error)}
    except Exception as error:  # The user's code ran, which may raise anything.
        record = {"error": _explain(error, f"{module}:{name}")}
    files.write_record(reply, record, FORMAT_VERSION)


def _find(module: str, name: str) -> seqio.Task | seqio.Mixture:
    if module.endswith(".py"):
        if not Path(module).is_file():
            raise InputError(f"{module}: no such file. Check the path.")
        sys.path.insert(0, str(Path(module).resolve().parent))
        runpy.run_path(module, run_name=Path(module).stem)
    else:
        importlib.import_module(module)
    names = [*seqio.TaskRegistry.names(), *seqio.MixtureRegistry.names()]
    if name not in names:
        raise InputError(f"{module}: {unknown('task', name, names)}")
    return seqio.get_mixture_or_task(name)


def _prepare_tfds(name: str) -> Record:
    dataset, at, words = name.partition("@")
    corpus = tfds_corpus(dataset, words=parse_count(words) if at else None)
    return {"parts": [_part(name, corpus)], "vocabulary": None, "notes": []}


def _prepare(provider: seqio.Task | seqio.Mixture) -> Record:
    tasks = provider.tasks if isinstance(provider, seqio.Mixture) else [provider]
    vocabulary = _shared_vocabulary(provider.name, tasks)
    parts, notes = [], list(_mixture_notes(provider))
    for task in tasks:
        pipeline = None if isinstance(task, CorpusTask) else Pipeline(task)
        rate = _rate(provider, task)
        if rate == 0:
            notes.append(f"{task.name}: has the rate 0, and is left out.")
        elif pipeline:
            text = store_text(pipeline.examples(), pipeline.key())
            parts.append({"name": task.name, "text": text, "rate": rate})
            notes += pipeline.notes()
        else:
            parts += _corpus_parts(task, rate)
            if task.gin:
                notes.append(f"{task.name}: its gin bindings are not applied. Give them as --gin.")
    if not parts:
        raise InputError(f"{provider.name}: all of its rates are 0. Raise one.")
    return {"parts": parts, "vocabulary": vocabulary, "notes": notes}


def _shared_vocabulary(name: str, tasks: list[seqio.Task]) -> str:
    """Its folder, from the root of the cache."""
    for task in tasks:
        if isinstance(task, TransformationTask):
            raise InputError(f"{task.name} is a transformation. Use `structgen finetune`.")
        if "targets" not in task.output_features:
            raise InputError(f"{task.name}: has no output feature called `targets`. Add one.")
    of_tasks = [
        vocabularies.from_seqio(task.output_features["targets"].vocabulary) for task in tasks
    ]
    for task, vocabulary in zip(tasks, of_tasks, strict=True):
        if vocabulary.fingerprint != of_tasks[0].fingerprint:
            raise InputError(
                f"{name}: {tasks[0].name} and {task.name} have different vocabularies."
                " Give all of its tasks the same one."
            )
    return str(vocabularies.stored(of_tasks[0]).relative_to(cache.cache_folder()))


def _rate(provider: seqio.Task | seqio.Mixture, task: seqio.Task) -> float | None:
    if provider is task:
        return None
    if not 0 <= (rate := provider.get_rate(task)) < math.inf:
        raise InputError(f"{provider.name}: gives {task.name} the rate {rate}. Use 0 or more.")
    return rate


def _mixture_notes(provider: seqio.Task | seqio.Mixture) -> Iterator[str]:
    if isinstance(provider, seqio.Mixture):
        default = inspect.signature(seqio.Mixture).parameters["sample_fn"].default
        overridden = type(provider).get_dataset is not seqio.Mixture.get_dataset
        if overridden or provider._sample_fn is not default:
            yield f"{provider.name}: its own way of sampling is not run. Only its rates are used."


def _corpus_parts(task: CorpusTask, rate: float | None) -> list[Record]:
    parts = [_part(part.name, text) for part, text in zip(task.parts(), task.texts(), strict=True)]
    if rate is None:
        return parts
    # The corpora of one task are concatenated, so they share its rate by size.
    sizes = [len(chunks) for chunks in task.chunks("train", None)] if len(parts) > 1 else [1]
    return [
        part | {"rate": rate * size / sum(sizes)} for part, size in zip(parts, sizes, strict=True)
    ]


def _part(name: str, text: cache.Text) -> Record:
    entry = store_text(text.lines(), text.fingerprint())
    earlier = text.earlier_fingerprints() if isinstance(text, cache.Correctable) else {}
    return {"name": name, "text": entry, "earlier": earlier, "rate": None}


def _explain(error: Exception, name: str) -> str:
    """One line, placed at the innermost frame of the user's own code."""
    libraries = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "<", *_our_folders())
    frames = traceback.extract_tb(error.__traceback__)
    user_places = [
        f"{frame.filename}:{frame.lineno}"
        for frame in frames
        if not frame.filename.startswith(libraries)
    ]
    cause = re.sub(r"\s+", " ", str(error)).strip().rstrip(".")
    place = user_places[-1] if user_places else name
    return f"{place}: {type(error).__name__}: {cause}. Repair the task."


def _our_folders() -> list[str]:
    return [f"{Path(file).parent}/" for file in (__file__, structgen.__file__)]


if __name__ == "__main__":
    main(*sys.argv[1:])
