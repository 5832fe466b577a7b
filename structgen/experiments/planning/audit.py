"""The stage that checks a plan's edited corpora, and that every run waits for.

It is no part of a run's identity, so a grid can gain a condition or a suite and keep its runs.
"""

from collections.abc import Iterator, Sequence

from structgen import files
from structgen.experiments.edited_corpora import Audit, AuditedText
from structgen.experiments.plan import Input, Stage, with_needs
from structgen.specs import CorpusSpec, EvaluateSpec, NGramSpec, SuiteSpec, TaskData


def guard(runs: Sequence[Stage]) -> None:
    ready = [run for run in runs if not run.missing]
    texts = [
        AuditedText(stage, stage.spec, is_generated=_is_generated(stage.spec.sources[0]))
        for stage in with_needs(ready)
        if isinstance(stage.spec, CorpusSpec) and _is_checked(stage.spec)
    ]
    if not texts:
        return
    may_leak = any(_adds(text.spec) for text in texts)
    suites = {_key(suite): suite for run in ready for suite in _scored_on(run) if may_leak}
    stage = Stage("audit", "", Audit.write, Audit(tuple(texts), tuple(suites.values())))
    stage.name = f"audits/{stage.fingerprint[:12]}.txt"
    for run in ready:
        run.waits_for = (stage,)


def _is_checked(spec: CorpusSpec[Input]) -> bool:
    """In a control, a function meets sentences that the filter would have kept from it."""
    return _adds(spec) if spec.is_control else bool(spec.edits)


def _adds(spec: CorpusSpec[Input]) -> bool:
    return any(each.edit.adds for each in spec.edits or ())


def _is_generated(source: Input) -> bool:
    return isinstance(source, Stage) and source.kind == "stand-in"


def _scored_on(run: Stage) -> Iterator[SuiteSpec[Input]]:
    """A task is given as the suite of its name. A corpus's own first lines are no test items."""
    if isinstance(run.spec, NGramSpec):
        return
    is_evaluation = isinstance(run.spec, EvaluateSpec)
    for suite in [run.scoring] if is_evaluation else run.training.measures:
        if not (isinstance(suite.data, Stage) and suite.data.kind == "corpus"):
            yield suite
    if not is_evaluation and isinstance(task := run.training.data, TaskData):
        yield SuiteSpec(task.task, task.data, columns=task.columns)
        yield from map(SuiteSpec, task.with_tasks)


def _key(suite: SuiteSpec[Input]) -> str:
    sources = (suite.suite, suite.data, suite.task)
    named = [getattr(source, "fingerprint", source) for source in sources]
    return files.digest([named, suite.subtasks, suite.columns])
