"""The arguments and options that several commands share."""

from typing import Annotated, Any

import typer
from typer.core import TyperCommand

_TAKE_MANY_PATHS = ("--corpus", "--then-corpus", "--treebank", "--text")


TASKS = "question, passivization, or a folder of splits."


class Command(TyperCommand):
    """Reads `MODEL --corpus a b`, as a shell's glob gives it, as `MODEL --corpus a --corpus b`."""

    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        # After an option that comes first, a further word may be the command's own argument.
        if not arguments or arguments[0].startswith("-"):
            return super().parse_args(context, arguments)
        spread, option = list[str](), ""
        for argument in arguments:
            if argument.startswith("-"):
                option = argument.partition("=")[0]
            elif option in _TAKE_MANY_PATHS and spread[-1] != option:
                spread.append(option)
            spread.append(argument)
        return super().parse_args(context, spread)


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


ModelName = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="An architecture such as t5-small-nl8 (random weights), a run folder, a checkpoint,"
        " a Hugging Face name or folder, or a T5X checkpoint.",
    ),
]
RunOut = Annotated[str | None, _option("DIR", "The run folder. Repeat the command to resume.")]
Steps = Annotated[int | None, _option("N", "Updates in all. Rescales warm-up and decay.")]
BatchSize = Annotated[int | None, _option("N", "Examples per update, over all devices.")]
LearningRate = Annotated[float | None, _option("RATE", "The peak of the schedule.")]
Seed = Annotated[int | None, _option("N", "Decides initial weights, order, noise and dropout.")]
CheckpointEvery = Annotated[int | None, _option("N", "Save and evaluate every N steps.")]
StopAfter = Annotated[int | None, _option("STEP", "Pause at this step; the schedule is unchanged.")]
KeepCheckpoints = Annotated[
    int | None, _option("N", "Keep the last N scheduled ones [default: all].")
]
Vocab = Annotated[str | None, _option("DIR", "A vocabulary, or a model to take one from.")]
VocabSize = Annotated[int | None, _option("N", "Most pieces of a new vocabulary [default: 8192].")]
Transfer = Annotated[
    str | None, _option("HOW", "Replace a trained model's embeddings: sampled or fresh.")
]
GinFiles = Annotated[list[str] | None, _option("FILE", "A gin file of settings.", "--gin-file")]
Gin = Annotated[list[str] | None, _option("BINDING", "A setting, as in Training.dropout=0.")]
Show = Annotated[int | None, _option("N", "Print the first N training examples; train nothing.")]
