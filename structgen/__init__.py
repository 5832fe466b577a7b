"""What makes a language model generalize by syntactic structure and not by word order?

The names in `__all__` are the public interface, with a function for each command. Every
submodule is private and may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

from structgen.errors import InputError, Interrupted, TrainingError

if TYPE_CHECKING:
    from structgen.corpora import open_corpus, write_corpus
    from structgen.eval.evaluator import Evaluator, Scored
    from structgen.eval.report import write_report as report
    from structgen.eval.suites import SUITES
    from structgen.experiments.runner import run
    from structgen.mixtures import list_tasks
    from structgen.stages.description import describe_model
    from structgen.stages.evaluation import evaluate
    from structgen.stages.export import export
    from structgen.stages.finetuning import finetune
    from structgen.stages.prediction import predict
    from structgen.stages.pretraining import pretrain
    from structgen.stages.vocabulary import train_vocabulary
    from structgen.structures import generate_structures, measure_structures, write_structures
    from structgen.tasks import load_splits, score, score_examples, write_transformations

__all__ = [
    "SUITES",
    "Evaluator",
    "InputError",
    "Interrupted",
    "Scored",
    "TrainingError",
    "describe_model",
    "evaluate",
    "export",
    "finetune",
    "generate_structures",
    "list_tasks",
    "load_splits",
    "measure_structures",
    "open_corpus",
    "predict",
    "pretrain",
    "report",
    "run",
    "score",
    "score_examples",
    "train_vocabulary",
    "write_corpus",
    "write_structures",
    "write_transformations",
]

# Imported on first use, because JAX takes seconds to load.
_MODULES = {
    "Evaluator": "eval.evaluator",
    "SUITES": "eval.suites",
    "Scored": "eval.evaluator",
    "describe_model": "stages.description",
    "evaluate": "stages.evaluation",
    "export": "stages.export",
    "finetune": "stages.finetuning",
    "generate_structures": "structures",
    "list_tasks": "mixtures",
    "load_splits": "tasks",
    "measure_structures": "structures",
    "open_corpus": "corpora",
    "predict": "stages.prediction",
    "pretrain": "stages.pretraining",
    "report": "eval.report",
    "run": "experiments.runner",
    "score": "tasks",
    "score_examples": "tasks",
    "train_vocabulary": "stages.vocabulary",
    "write_corpus": "corpora",
    "write_structures": "structures",
    "write_transformations": "tasks",
}
_RENAMED = {"report": "write_report"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}.{_MODULES[name]}")
    return getattr(module, _RENAMED.get(name, name))


def __dir__() -> list[str]:
    return list(__all__)
