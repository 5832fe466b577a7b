"""The sentences that a model will be scored on, read without the model."""

from collections.abc import Iterator, Sequence

from structgen import files
from structgen.corpora import open_held_out
from structgen.corpora.batches import read_batches
from structgen.eval.evaluator import Request
from structgen.eval.glue import glue_tasks
from structgen.eval.glue.suite import Glue
from structgen.eval.pairs.minimal_pairs import MinimalPairs
from structgen.eval.perplexity import Perplexity, SentencePerplexity
from structgen.eval.suite_items import read_items
from structgen.eval.tasks.task_scores import TaskScores
from structgen.eval.words import syntaxgym
from structgen.specs import SuiteSpec
from structgen.stages.evaluation import find_suite, request_for
from structgen.tasks import load_splits


def of_task(
    task: files.PathLike, data: files.PathLike | None, columns: str | Sequence[str] | None
) -> Iterator[str]:
    """Both sides of each example outside the train split."""
    for split, examples in load_splits(task, data, columns=columns).items():
        for example in examples if split != "train" else ():
            yield from (example.source, example.target)


def of_suite(suite: SuiteSpec[files.PathLike]) -> Iterator[str]:
    """All of them, whatever its `limit`."""
    request = request_for(suite)
    kind = find_suite(request)[1]
    if task := request.suite if kind is TaskScores else request.task:
        yield from of_task(task, request.data, request.columns)
    elif issubclass(kind, MinimalPairs):
        for pairs in kind.read(kind.locate(request), request).values():
            yield from (f"{p.context} {text}" for p in pairs for text in (p.good, p.bad))
    elif kind is syntaxgym.SyntaxGym:
        for path in kind.data_files(request):
            for item in syntaxgym.read_suite(path).items:
                yield from (" ".join(regions.values()) for regions in item.conditions.values())
    elif kind is Glue:
        yield from _of_glue(request)
    elif kind in (Perplexity, SentencePerplexity) and request.data:
        yield from (text for b in read_batches(open_held_out(request.data)) for text in b.texts)
    else:  # Of a user's own measure, only the files are known.
        yield from (line for path in kind.data_files(request) for _, line in files.read_lines(path))


def _of_glue(request: Request) -> Iterator[str]:
    for path in Glue.data_files(request):
        task, split, *_ = path.name.split(".")
        for line in read_items(path) if split == "valid" else ():
            yield from glue_tasks.read_example(glue_tasks.TASKS[task.lower()], line)[0]
