"""The suites that `evaluate` knows by name."""

from etils import epath

from structgen.errors import InputError, unknown
from structgen.eval.evaluator import Evaluator, Request
from structgen.eval.glue import Glue
from structgen.eval.minimal_pairs import MinimalPairs
from structgen.eval.pair_suites import PAIR_SUITES
from structgen.eval.perplexity import Perplexity
from structgen.eval.task_scores import TaskScores
from structgen.tasks import BUILT_IN, open_task

SUITES: dict[str, type[Evaluator]] = {
    "perplexity": Perplexity,
    **dict.fromkeys(PAIR_SUITES, MinimalPairs),
    "glue": Glue,
}


def find_suite(request: Request) -> tuple[str, type[Evaluator]]:
    """The name and evaluator of a suite or task. Options that it has no use for are refused."""
    name = request.suite
    if name in SUITES:
        kind = SUITES[name]
    elif name in BUILT_IN or (name and epath.Path(name).is_dir()):
        name, kind = open_task(name).name, TaskScores
    else:
        raise InputError(f"{unknown('suite', name, [*SUITES, *BUILT_IN])} Or name a task's folder.")
    if request.limit is not None and request.limit < 1:
        raise InputError(f"--limit must be at least 1, not {request.limit}.")
    if request.subtasks is not None and not request.subtasks:
        raise InputError("--subtasks names nothing. Name some, or drop it to score all.")
    for option in sorted(request.options.keys() - kind.options):
        raise InputError(f"--{option.replace('_', '-')} has no effect on {name}. Drop it.")
    return name, kind
