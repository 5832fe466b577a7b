"""What makes a language model generalize by syntactic structure and not by word order?

The names in `__all__` are the public interface, with a function for each command. Every
submodule is private and may change.
"""

import functools
import importlib
import importlib.util
import inspect
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from structgen.errors import InputError as InputError
from structgen.errors import Interrupted as Interrupted
from structgen.errors import TrainingError as TrainingError
from structgen.version import VERSION

__version__ = VERSION

# Imported on first use, because JAX takes seconds to load.
_EXPORTS = {
    "corpora": ["open_corpus"],
    "edits": ["write_corpus"],
    "eval.evaluator": ["Evaluator", "Scored"],
    "reporting": ["report"],
    "reporting.comparing": ["compare"],
    "reporting.items": ["items"],
    "reporting.long_form": ["results"],
    "eval.words.word_states": ["WordStates"],
    "experiments.planning.study": ["Study"],
    "experiments.progress": ["status"],
    "experiments.runner": ["run"],
    "mixtures": ["list_tasks"],
    "patterns.counting": ["count"],
    "stages.checking": ["check"],
    "stages.evaluation": ["SUITES", "evaluate"],
    "stages.finetuning": ["finetune"],
    "stages.loaded_model": ["LoadedModel", "load"],
    "stages.models": ["describe_model", "export"],
    "stages.prediction": ["predict"],
    "stages.pretraining": ["pretrain"],
    "stages.surprisal": ["surprisal"],
    "stages.vocabulary": ["train_vocabulary"],
    "structures": ["generate_structures", "measure_structures", "write_structures"],
    "tasks": ["load_splits", "score", "score_examples", "write_transformations"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}


@functools.cache
def _preferring_gcsfs(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """epath reaches buckets through TensorFlow wherever that is installed, unless it is told."""

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if "EPATH_USE_TF" in os.environ or not importlib.util.find_spec("gcsfs"):
            return function(*arguments, **options)
        os.environ["EPATH_USE_TF"] = "0"
        try:
            return function(*arguments, **options)
        finally:
            os.environ.pop("EPATH_USE_TF", None)

    call.__module__, call.__qualname__ = __name__, name  # Where pickle looks for it.
    return call


if TYPE_CHECKING:  # A type checker runs nothing, and takes `x as x` for a public name.
    from structgen.corpora import open_corpus as open_corpus
    from structgen.edits import write_corpus as write_corpus
    from structgen.eval.evaluator import Evaluator as Evaluator
    from structgen.eval.evaluator import Scored as Scored
    from structgen.eval.words.word_states import WordStates as WordStates
    from structgen.experiments.planning.study import Study as Study
    from structgen.experiments.progress import status as status
    from structgen.experiments.runner import run as run
    from structgen.mixtures import list_tasks as list_tasks
    from structgen.patterns.counting import count as count
    from structgen.reporting import write_report
    from structgen.reporting.comparing import compare as compare
    from structgen.reporting.items import items as items
    from structgen.reporting.long_form import results as results
    from structgen.stages.checking import check as check
    from structgen.stages.evaluation import SUITES as SUITES
    from structgen.stages.evaluation import evaluate as evaluate
    from structgen.stages.finetuning import finetune as finetune
    from structgen.stages.loaded_model import LoadedModel as LoadedModel
    from structgen.stages.loaded_model import load as load
    from structgen.stages.models import describe_model as describe_model
    from structgen.stages.models import export as export
    from structgen.stages.prediction import predict as predict
    from structgen.stages.pretraining import pretrain as pretrain
    from structgen.stages.surprisal import surprisal as surprisal
    from structgen.stages.vocabulary import train_vocabulary as train_vocabulary
    from structgen.structures import generate_structures as generate_structures
    from structgen.structures import measure_structures as measure_structures
    from structgen.structures import write_structures as write_structures
    from structgen.tasks import load_splits as load_splits
    from structgen.tasks import score as score
    from structgen.tasks import score_examples as score_examples
    from structgen.tasks import write_transformations as write_transformations

    report = write_report
else:
    __all__ = ["InputError", "Interrupted", "TrainingError", *_MODULES]  # noqa: PLE0604

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = importlib.import_module(f"{__name__}.{_MODULES[name]}")
        exported = getattr(module, "write_report" if name == "report" else name)
        return _preferring_gcsfs(name, exported) if inspect.isfunction(exported) else exported

    def __dir__() -> list[str]:
        return list(__all__)
