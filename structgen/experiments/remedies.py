"""A stage's advice names the flags of its own command. This words it for `run`."""

import re
from collections.abc import Iterable

from structgen.errors import InputError, TrainingError

# In order. `{group}` is the stage's group of settings, such as finetune.
_WORDINGS = {
    r"--learning-rate in a new --out": "{group}.learning_rate, and add --redo",
    r"\b((?:Decoding|Examples|\w+Modeling)\.\w+) to (?:at least )?(\d+)\b(?!,\d)": (
        r"\1 to \2, with --set {group}.\1=\2"
    ),
    r"--columns (?=\S*[=,]\S)": "--set {group}.columns=",
    r"--columns\b": "{group}.columns",
    r"--gin ": "--set {group}.",
    r"--batch-size (\d+)": r"--set {group}.batch_size=\1",
    r"--no-whole-words": "--set {group}.whole_words=false",
    r"--(batch|learning|eval|checkpoint)-(size|rate|limit|every)\b": r"{group}.\1_\2",
    r"--steps\b": "{group}.steps",
    r"--transfer (fresh|sampled)": r'transfer="\1" in the plan',
    r"--(vocab|held)-(size|out)\b(?!-)": r"the plan's \1_\2",
    r"--(vocab|transfer|subtasks|limit|length|shots|threshold|columns)\b": r"the plan's \1",
}


def for_experiment(message: str, group: str | None) -> str:
    for pattern, wording in _WORDINGS.items():
        if group or "{group}" not in wording:
            message = re.sub(pattern, wording.format(group=group), message)
    return message


def highest_limits(messages: Iterable[str]) -> list[str]:
    """Of the flags that `for_experiment` has put in `messages`, those that satisfy them all."""
    limits: dict[str, int] = {}
    for name, value in re.findall(r"--set (\S+length)=(\d+)", " ".join(messages)):
        limits[name] = max(int(value), limits.get(name, 0))
    return [f"--set {name}={value}" for name, value in limits.items()]


def reworded(error: Exception, group: str | None) -> Exception:
    """`error`, with advice that `run` can follow."""
    if not isinstance(error, InputError | TrainingError):
        return error
    kind = InputError if isinstance(error, InputError) else TrainingError
    return kind(for_experiment(str(error), group))
