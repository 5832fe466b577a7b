"""The experiments by name, and a user's own from a file."""

import contextlib
import difflib
import functools
import os
import traceback
import types
from collections.abc import Callable, Iterator
from pathlib import Path

from structgen import files
from structgen.errors import InputError
from structgen.experiments.names import unknown_experiment
from structgen.experiments.pinning import plan_code
from structgen.experiments.pinning.locator import Locator
from structgen.experiments.planning import paths, values
from structgen.experiments.planning.draft import Draft
from structgen.experiments.planning.experiment import (
    Experiment,
    decoder_study,
    pretraining,
    t5_study,
)
from structgen.experiments.planning.study import Study
from structgen.experiments.studies import (
    architectures,
    corpora,
    direct_evidence,
    filtering,
    from_scratch,
    impossible,
    learners,
    quickstart,
    simplicity,
    structure,
)


def _from_module(name: str, module: types.ModuleType) -> Experiment:
    """A built-in that is written as a user's file is, so that it can be copied."""
    defaults, smoke = _defaults(paths.flatten(module.SETTINGS)), paths.flatten(module.SMOKE)

    def plan(draft: Draft) -> None:
        module.plan(Study(draft))

    return Experiment(name, plan, defaults, smoke, name, task_recipe=None, is_shared=True)


_MODULES = {
    "simplicity": simplicity,
    "direct-evidence": direct_evidence,
    "filtering": filtering,
    "impossible": impossible,
    "learners": learners,
}
EXPERIMENTS: dict[str, Callable[[], Experiment]] = {
    "quickstart": quickstart.quickstart,
    "architectures": architectures.architectures,
    "genre": corpora.genre,
    "corpus-size": corpora.corpus_size,
    "concatenation": corpora.concatenation,
    "structure": structure.structure,
    "curriculum": corpora.curriculum,
    "structure-then-syntax": structure.structure_then_syntax,
    "depth-at-fixed-size": architectures.depth_at_fixed_size,
    "grokking": from_scratch.grokking,
    "objectives": from_scratch.objectives,
    "data-diversity": from_scratch.data_diversity,
    "evidence": from_scratch.evidence,
    **{name: functools.partial(_from_module, name, module) for name, module in _MODULES.items()},
}


def find(experiment: files.PathLike, locator: Locator | None = None) -> Experiment:
    name = os.fspath(experiment)
    if name.endswith(".py"):
        return _from_file(name, locator or Locator())
    if name not in EXPERIMENTS:
        raise unknown_experiment(name)
    return EXPERIMENTS[name]()


def _from_file(path: str, locator: Locator) -> Experiment:
    if not os.path.isfile(location := locator.locate(path)):
        raise InputError(f"{path}: no such file. Check the path.")
    with _citing_lines_of(location):
        names = plan_code.execute(path, locator)
        if not callable(names.get("plan")):
            raise InputError("defines no experiment. Add a function plan(study).")
        declared = paths.flatten(names.get("SETTINGS", {}))
        defaults = _defaults(declared)

    def plan(draft: Draft) -> None:
        with _citing_lines_of(location):
            names["plan"](Study(draft))

    return Experiment(
        Path(path).stem,
        plan,
        defaults,
        paths.flatten(names.get("SMOKE", {})),
        is_shared=True,
        is_full_size=False,
        is_built_in=False,
        own_keys=frozenset(declared),
        task_recipe=None,
    )


def _defaults(declared: paths.Flat) -> paths.Flat:
    """The common settings with a file's changes, and the new ones that it declares."""
    common = t5_study()
    # What looks like a common setting must be one, or a misspelling would have no effect.
    reserved = ["scale", *(key.rpartition(".")[2] for key in common)]
    added = {
        key: tuple(values.split_values(key, value)) if isinstance(value, list | range) else value
        for key, value in declared.items()
        if "." not in key and not difflib.get_close_matches(key, reserved, cutoff=0.85)
    }
    files.digest(added)  # They must be fit for experiment.json.
    of_other_families = decoder_study() | pretraining("masked")
    common |= {k: v for k, v in of_other_families.items() if k.partition(".")[0] not in added}
    changes = {key: value for key, value in declared.items() if key not in added}
    return values.changed(common | added, changes)


@contextlib.contextmanager
def _citing_lines_of(path: str) -> Iterator[None]:
    """Turns an error in a user's file into one message with its line."""
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == path]
        if isinstance(error, SyntaxError):
            lines = [error.lineno]
        place = f"{path}:{lines[-1]}" if lines else path
        cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"{place}: {cause}") from error
