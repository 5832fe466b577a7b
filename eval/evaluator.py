"""What every measure offers, to the training loop and to `evaluate` alike."""

import abc
import collections
import dataclasses
import math
import statistics
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from etils import epath

from structgen import files
from structgen.errors import InputError, unknown
from structgen.eval import intervals, likelihood
from structgen.eval.items import Item
from structgen.eval.tasks.exposure import Exposure
from structgen.eval.writing.writer import Writer
from structgen.inference.language_model import LanguageModel
from structgen.records import RunRecord
from structgen.specs import SuiteSpec
from structgen.tokens.style import Style
from structgen.training.run_folder import RunFolder
from structgen.upgrades import Conventions

Record = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Request(SuiteSpec[files.PathLike]):
    """What `evaluate` was asked for, and the circumstances in which it is to be scored."""

    suite: str
    _: dataclasses.KW_ONLY
    begun_with: Collection[str] | None = None  # The data of the evaluation that this one resumes.
    run: RunFolder | None = None  # Where it is saved.
    earlier: Sequence[RunRecord] = ()  # Of the same measure, at other steps of the model's run.
    exposure: Exposure | None = None  # What a model that is being fine-tuned is trained on.
    style: Style | None = None  # Of the model's training text, if that is known already.

    @property
    def begun(self) -> list[RunRecord]:
        """The records of the evaluation that this one resumes, and of the measure's other steps."""
        resumed = [self.run.record()] if self.run and self.run.exists() else []
        return [*resumed, *self.earlier]

    @property
    def conventions(self) -> Conventions:
        """The subtasks of one evaluation share them, and so do the steps of one measure."""
        return next((record.conventions for record in self.begun), Conventions())

    @property
    def has_first_rules(self) -> bool:
        """Whether it goes on with scores from before items were cleaned and rules had names."""
        return not (self.rule or self.scoring or self.as_written or self.conventions.writes_items)

    def with_task(self, task: files.PathLike) -> Self:
        return dataclasses.replace(self, task=task)

    def writer(self, model: LanguageModel) -> Writer:
        return Writer(model, self.has_first_rules or bool(self.as_written), self.style)


class Scored(NamedTuple):
    """The scores of one subtask."""

    summary: Record  # The main metric, `total`, and whatever else describes the subtask.
    items: list[Record]


class Evaluator(abc.ABC):
    """A measure whose data has been read and checked. Making one compiles nothing."""

    main_metric: ClassVar[str | None] = "accuracy"
    options: ClassVar[Collection[str]] = ()  # Which further options of `evaluate` it takes.

    subtasks: Sequence[str]
    rule: Record  # Everything that decides a score, apart from the model and the data.
    data: Mapping[str, Record]  # What `describe_data` says of each file that is used.
    whole_suite: Collection[str] | None = None  # By default, whatever `subtasks` holds.
    standard_size: bool | None = None  # None unless all of a published suite's files are used.
    data_name: str | None = None  # What the data is called, if it is not the suite's own.
    writer: Writer | None = None  # What prepared its items, if they are written for the model.

    @classmethod
    def requested(cls, model: LanguageModel, request: Request) -> Self:
        """What `evaluate` scores with. `score` may get the same model at another step."""
        return cls(model, request)  # type: ignore[call-arg]

    @abc.abstractmethod
    def score(self, model: LanguageModel, subtask: str) -> Scored: ...

    def asked(self, subtask: str) -> Sequence[Item]:
        """The text and further columns of each item that `score` gives an outcome for."""
        return ()

    def summarize(self, summaries: Mapping[str, Record]) -> Record:
        """The scores of the whole."""
        return mean(summaries.values(), self.main_metric) if self.main_metric else {}

    def log(self, scored: Scored, subtask: str, run: RunFolder, step: int) -> Record:
        """The line that a checkpoint's scores add to a run's metrics."""
        numbers = {k: v for k, v in scored.summary.items() if isinstance(v, int | float)}
        return {"subtask": subtask, **numbers}

    @classmethod
    def data_files(cls, request: Request) -> list[epath.Path]:
        """Every file that the scores depend on."""
        return list(files.files_under(request.data)) if request.data else []

    @classmethod
    def fingerprint(cls, request: Request) -> str:
        """Of the data alone, so that an experiment can be checked before it has a model."""
        return files.files_digest(cls.data_files(request))

    @staticmethod
    def describe_data(items: Sequence[Any], available: int) -> Record:
        return {"items": len(items), "available": available, "fingerprint": files.digest(items)}

    @staticmethod
    def score_sentences(model: LanguageModel, texts: Sequence[str]) -> list[float]:
        """The log-probability of each text as it stands, by the rule for pairs of BabyLM 2024."""
        rule = likelihood.rule_for(model)
        sentences = [likelihood.encode_checked(rule, "", t, repr(t[:40])) for t in texts]
        scores = likelihood.token_scores(model, rule, sentences)
        return [math.fsum(scores[sentence]) for sentence in sentences]

    def coverage(self) -> Record:
        """How the data that is used differs from the whole suite."""
        whole = self.whole_suite or self.subtasks
        gaps = {
            "missing": [name for name in whole if name not in self.subtasks],
            "extra": [name for name in self.subtasks if name not in whole],
            "limited": [name for name, d in self.data.items() if d["items"] < d["available"]],
        }
        return {"partial": any(gaps.values()), **gaps, "standard_size": self.standard_size}


def select(
    present: Collection[str],
    wanted: Sequence[str] | None,
    whole_suite: Collection[str],
    place: object,
) -> list[str]:
    """The subtasks to score, in the order of `present`."""
    if wanted is None:
        return list(present)
    spelling = {name.lower(): name for name in (*whole_suite, *present)}
    for name in wanted:
        if name.lower() not in spelling:
            raise unknown("subtask", name, spelling.values())
        if spelling[name.lower()] not in present:
            raise InputError(f"{place}: has no file for {name}. Add it, or change --subtasks.")
    return [name for name in present if name.lower() in map(str.lower, wanted)]


def tally(items: Collection[Record]) -> Record:
    """The counts and the accuracy of items that each have an `outcome`."""
    counts = collections.Counter(item["outcome"] for item in items)
    return {
        "correct": counts["correct"],
        "ties": counts["tie"],
        "total": len(items),
        "not_finite": counts["not_finite"],
        "accuracy": counts["correct"] / len(items),
        "interval": intervals.wilson(counts["correct"], len(items)),
    }


def mean(summaries: Collection[Record], key: str) -> Record:
    """The unweighted mean of the subtasks' `key`, with its interval if each has one."""
    scores = [summary[key] for summary in summaries]
    bounds: list[Any] = [summary.get("interval") for summary in summaries]
    interval = intervals.of_mean(scores, bounds) if all(bounds) else None
    return {key: statistics.fmean(scores), "interval": interval}
