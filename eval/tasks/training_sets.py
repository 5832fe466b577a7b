"""A run's training set: what its folder keeps of it, and finding it again where that is little."""

import dataclasses
import gzip
import itertools
from collections.abc import Mapping, Sequence

from etils import epath

from structgen import files, hosts
from structgen.errors import InputError
from structgen.eval.tasks import editions
from structgen.records import RunRecord
from structgen.tasks import BUILT_IN, Example, Task, read_examples, to_json_line
from structgen.tasks.controls import ADDED, GENERATED, is_added
from structgen.tasks.generation import Generated
from structgen.training.run_folder import RunFolder

# In the folder of a run with controls, by whether the examples were added to disambiguate.
_KEPT = {False: "training_set/train.jsonl.gz", True: "training_set/disambiguating.jsonl.gz"}


def controlled_files(examples: Sequence[Example]) -> dict[str, bytes]:
    """For users to read what controls have made."""
    lines = {
        name: "".join(to_json_line(e) for e in examples if is_added(e) == are_added)
        for are_added, name in _KEPT.items()
    }
    return {
        name: gzip.compress(text.encode(), compresslevel=4, mtime=0)
        for name, text in lines.items()
        if text
    }


def keep(contents: Mapping[str, bytes], run: RunFolder) -> None:
    """Writes the files of `contents`, unless the run is finished."""
    for name, content in contents.items():
        if hosts.is_primary() and not run.is_finished():
            with files.writing(run.path / name) as stream:
                stream.write(content)


def source_of(examples: Sequence[Example]) -> str:
    """A place is "file:line", or says that the split was generated."""
    return examples[0].place.rpartition(":")[0]


def is_apart(run: RunRecord, scored: Mapping[str, Sequence[Example]]) -> bool:
    """Whether the run's train split was generated so as to share nothing with `scored`."""
    is_same = all(source_of(examples) == run.sources.get(name) for name, examples in scored.items())
    return bool(scored) and is_same and run.sources["train"].startswith(GENERATED)


def find(run: RunRecord, task: Task, models: Sequence[files.PathLike]) -> list[Example]:
    """What `run` trained on, or nothing if that is gone. One of `models` may be its folder.

    `task` stands for the run's own where it has that name, since no record holds a grammar.
    """
    if kept := _kept_training_set(run, models):
        return kept
    if not run.sources["train"].startswith(GENERATED):
        return stored_split(run, "train", models[0])
    name, is_built_in = run.task or ("", False)
    trained = task if run.task == (task.name, task.is_built_in) else None
    if trained is None and is_built_in:
        trained = editions.in_edition(BUILT_IN[name], run.edition)
    if not isinstance(trained, Generated) or trained.definition != run.data.get("grammar"):
        return []
    if run.sources["test"].startswith(GENERATED):
        return dataclasses.replace(trained, data=None).splits()["train"]
    names = (name for name in run.data if name in run.sources and name != "train")
    held_out = [stored_split(run, name, models[0]) for name in names]
    return trained.generate_train(0, itertools.chain(*held_out)) if all(held_out) else []


def is_whole(run: RunRecord, examples: Sequence[Example]) -> bool:
    """Whether `found` is all that the run trained on, and not just what its controls drew from."""
    is_kept = bool(examples) and any(name in examples[0].place for name in _KEPT.values())
    return is_kept if run.has_controls else bool(examples)


def stored_split(run: RunRecord, split: str, near: files.PathLike) -> list[Example]:
    """Empty if the file is gone, or has another size now.

    A run does not record where its command was given, which is mostly a folder above it.
    """
    source = run.sources[split]
    bases = [] if files.is_remote(near) or files.is_remote(source) else files.absolute(near).parents
    for path in dict.fromkeys([*(base / source for base in bases), epath.Path(source)]):
        try:
            if len(examples := read_examples(path)) == run.data[split]["available"]:
                return examples
        except InputError:
            continue
    return []


def _kept_training_set(run: RunRecord, models: Sequence[files.PathLike]) -> list[Example]:
    """Empty unless the run had controls, and is one of `models` or has one as a checkpoint."""
    for model in map(epath.Path, models if run.has_controls else ()):
        folder = RunFolder(model.parent.parent if model.parent.name == "checkpoints" else model)
        if folder.exists() and folder.record().data == run.data:
            paths = {are_added: folder.path / name for are_added, name in _KEPT.items()}
            return [
                Example(e.tag, e.source, e.target, ADDED * are_added + e.place, e.linear)
                for are_added, path in paths.items()
                if path.is_file()
                for e in read_examples(path)
            ]
    return []
