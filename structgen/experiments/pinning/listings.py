"""The files that a stage reads when it is given a path, for each kind of input."""

import dataclasses
import functools

from etils import epath

from structgen import files
from structgen.corpora import open_corpus
from structgen.eval.evaluator import Evaluator, Request
from structgen.experiments.pinning.manifest import StoredInput
from structgen.experiments.pinning.pins import Listing, from_root
from structgen.structures.treebank import find_files
from structgen.tasks import Task, open_task
from structgen.training.run_folder import RunFolder


def of_corpus(path: str) -> list[epath.Path]:
    return open_corpus([path]).paths


def of_treebank(kind: str, path: str) -> list[str]:
    return find_files([path], kind)


def of_task(task: Task, path: str) -> list[epath.Path]:
    """`path` is a grammar file, a folder of splits, or one split."""
    if not epath.Path(path).is_dir():
        is_named_by_train = not task.generates
        return open_task(path).data_files() if is_named_by_train else [epath.Path(path)]
    return dataclasses.replace(task, data=path).data_files()


def of_suite(kind: type[Evaluator], request: Request, path: str) -> list[epath.Path]:
    return kind.data_files(dataclasses.replace(request, data=path))


def of_model(path: str) -> list[epath.Path]:
    """Or of a vocabulary. A checkpoint is read together with some of its run."""
    listed, run = files.files_under(path), RunFolder(path)
    if not run.exists():
        run = RunFolder(epath.Path(path).parent.parent)
        if not (run.exists() and epath.Path(path).parent == run.checkpoints):
            return listed
        parts = [run.record_file, run.vocabulary, run.path / "training_set"]
        parts.append(run.path / ".checksums" / "checkpoints" / f"{epath.Path(path).name}.json")
    else:
        parts = [run.path / ".checksums"]
    return listed + [file for part in parts if part.exists() for file in files.files_under(part)]


def of_module(path: str) -> list[epath.Path]:
    """Or of a package."""
    return [file for file in files.files_under(path) if file.suffix == ".py"]


def of_stored(stored: StoredInput) -> Listing:
    """For an input that is known only by its record."""

    def members(path: str) -> list[epath.Path]:
        return [functools.reduce(_step, name.split("/"), from_root(path)) for name in stored.files]

    if stored.kind == "treebank":
        return functools.partial(of_treebank, stored.role)
    return of_corpus if stored.kind == "corpus" else members


def _step(path: epath.Path, name: str) -> epath.Path:
    """A bucket has no `..`, and nor has a file."""
    return path.parent if name == ".." else path / name
