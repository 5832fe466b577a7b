"""What an experiment tells the stage that it calls, apart from the stage's arguments."""

import contextlib
import contextvars
import dataclasses
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar, cast

from structgen.errors import InputError
from structgen.records import RunRecord
from structgen.tokens.vocabulary import Vocabulary

Value = TypeVar("Value")


class PlannedRun(NamedTuple):
    """All of a run but its weights, which is enough to check the stages that start from it."""

    record: RunRecord
    vocabulary: Vocabulary


@dataclasses.dataclass
class Supervision:
    """Outside an experiment, every field has its default."""

    # The stage reads copies of the user's files. Each copy's path, and the path that it stands for.
    originals: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # Called once: when a run has read and checked all its input, and has written nothing.
    on_ready: Callable[[RunRecord, Vocabulary | None], None] | None = None
    # A rehearsal ends there, and may be made on other devices than the run's.
    is_rehearsal: bool = False
    planned_runs: Mapping[str, PlannedRun] = dataclasses.field(default_factory=dict)  # By path.
    compiles_ahead: bool = False  # A rehearsal on the run's own devices may compile its step.

    def announce_ready(self, record: RunRecord, vocabulary: Vocabulary | None) -> None:
        on_ready, self.on_ready = self.on_ready, None
        if on_ready:
            on_ready(record, vocabulary)

    def with_originals(self, value: Value) -> Value:
        """Text, or anything that JSON can hold, with the user's paths in place of the copies'."""
        if not self.originals:
            return value
        longest_first = sorted(self.originals, key=len, reverse=True)
        copies = re.compile("|".join(map(re.escape, longest_first)))

        def renamed(part: object) -> object:
            if isinstance(part, str):
                return copies.sub(lambda match: self.originals[match[0]], part)
            if isinstance(part, Mapping):
                return {key: renamed(inner) for key, inner in part.items()}
            return list(map(renamed, part)) if isinstance(part, list | tuple) else part

        return cast(Value, renamed(value))


_current: contextvars.ContextVar[Supervision] = contextvars.ContextVar("supervision")


def current() -> Supervision:
    return _current.get(Supervision())


@contextlib.contextmanager
def supervised(supervision: Supervision) -> Iterator[None]:
    """While it lasts, records, messages and errors name the user's files and not their copies."""
    usual_record = logging.getLogRecordFactory()

    def renamed_record(*arguments: Any, **options: Any) -> logging.LogRecord:
        record = usual_record(*arguments, **options)
        if record.name.startswith("structgen"):
            record.msg, record.args = supervision.with_originals(record.getMessage()), ()
        return record

    token = _current.set(supervision)
    logging.setLogRecordFactory(renamed_record)
    try:
        yield
    except InputError as error:
        error.args = tuple(supervision.with_originals(error.args))
        raise
    finally:
        logging.setLogRecordFactory(usual_record)
        _current.reset(token)
