"""The `pretrain` and `finetune` commands."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

import typer

from structgen.cli import options
from structgen.cli.output import AsJson, print_json, print_table
from structgen.errors import InputError


def pretrain(
    model: options.ModelName,
    corpus: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH...", help="Text in any format of `corpus`, or structures."),
    ] = None,
    task: Annotated[str | None, typer.Option(metavar="NAME", help="A task or mixture.")] = None,
    out: options.RunOut = None,
    rates: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="Mix the corpora at these rates; else concatenate them."),
    ] = None,
    then_corpus: Annotated[
        list[str] | None, typer.Option(metavar="PATH...", help="The corpus of a second phase.")
    ] = None,
    then_task: Annotated[
        str | None, typer.Option(metavar="NAME", help="The task of a second phase.")
    ] = None,
    switch_step: Annotated[
        int | None, typer.Option(metavar="N", help="Steps of the first phase [default: half].")
    ] = None,
    held_out: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="Held-out text, in place of each corpus's first lines."),
    ] = None,
    steps: options.Steps = None,
    batch_size: options.BatchSize = None,
    learning_rate: options.LearningRate = None,
    seed: options.Seed = None,
    checkpoint_every: options.CheckpointEvery = None,
    keep_checkpoints: options.KeepCheckpoints = None,
    stop_after: options.StopAfter = None,
    vocab: options.Vocab = None,
    vocab_size: options.VocabSize = None,
    transfer: options.Transfer = None,
    gin_files: options.GinFiles = None,
    gin: options.Gin = None,
    show: options.Show = None,
    as_json: AsJson = False,
) -> None:
    """Pre-train a model. The defaults are the papers' settings."""
    arguments = _given(locals())
    if rates is not None:
        arguments["rates"] = _numbers(rates)
    from structgen.stages import pretraining

    _print(pretraining.pretrain(**arguments), as_json, _print_pretraining)


def finetune(
    model: options.ModelName,
    task: Annotated[str, typer.Option("--task", metavar="TASK", help=options.TASKS)],
    out: options.RunOut = None,
    data: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="A built-in task's splits; else they are generated."),
    ] = None,
    eval_limit: Annotated[
        int | None, typer.Option(metavar="N", help="Score only the first N of each split.")
    ] = None,
    mean_from_step: Annotated[
        int | None,
        typer.Option(metavar="STEP", help="Leave earlier checkpoints out of the mean."),
    ] = None,
    loss: Annotated[
        str | None,
        typer.Option(
            metavar="target|all", help="What a decoder learns to write [default: target]."
        ),
    ] = None,
    steps: options.Steps = None,
    batch_size: options.BatchSize = None,
    learning_rate: options.LearningRate = None,
    seed: options.Seed = None,
    checkpoint_every: options.CheckpointEvery = None,
    keep_checkpoints: options.KeepCheckpoints = None,
    stop_after: options.StopAfter = None,
    vocab: options.Vocab = None,
    vocab_size: options.VocabSize = None,
    transfer: options.Transfer = None,
    gin_files: options.GinFiles = None,
    gin: options.Gin = None,
    show: options.Show = None,
    as_json: AsJson = False,
) -> None:
    """Fine-tune on a task, and measure the model's bias at every checkpoint."""
    arguments = _given(locals())
    from structgen.stages import finetuning

    _print(finetuning.finetune(**arguments), as_json, _print_finetuning)


def _given(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """A command's parameters, which have the names of its function's."""
    return {k: value for k, value in parameters.items() if value is not None and k != "as_json"}


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"--rates takes numbers with commas, such as 3,1; not {text!r}.") from None


def _print(results: dict[str, Any], as_json: bool, table: Callable[[dict[str, Any]], None]) -> None:
    if as_json:
        print_json(results)
    elif "step" not in results:
        print(
            "\n\n".join(f"input:  {e['input']}\ntarget: {e['target']}" for e in results["examples"])
        )
    else:
        table(results)
        if not results["finished"]:
            print(
                f"Paused at step {results['step']:,}. Repeat the command without --stop-after to go"
            )
            print("on; the next checkpoint then replaces this one, unless this one was scheduled.")


def _print_pretraining(results: dict[str, Any]) -> None:
    columns = ("name", "share", "tokens_seen", "passes")
    rows = ([corpus[column] for column in columns] for corpus in results["corpora"])
    print_table(("corpus", "share", "tokens seen", "passes"), rows)
    print(f"\nTraining loss at step {results['step']:,}: {results['loss']:.3f}")
    for line in results["held_out"]:
        if line["step"] == results["held_out"][-1]["step"]:
            loss = f"{line['held_out_loss']:.3f}"
            print(f"Held-out loss at step {line['step']:,}: {loss} on {line['corpus']}")


def _print_finetuning(results: dict[str, Any]) -> None:
    if not (checkpoints := results["checkpoints"]):
        return
    columns = [(split, metric) for split in results["examples"] for metric in checkpoints[0][split]]
    labelled = [(checkpoint["step"], checkpoint) for checkpoint in checkpoints]
    labelled += [("mean", results["mean"])] if results["mean"] else []
    header = [f"{split}\n{metric.removesuffix('_accuracy')}" for split, metric in columns]
    print_table(
        ("step", *header),
        ([label, *(scores[split][name] for split, name in columns)] for label, scores in labelled),
    )
    counts = ", ".join(f"{count:,} {split}" for split, count in results["examples"].items())
    print(f"\nScored on {'a part of the data: the first ' * results['partial']}{counts} examples.")
    if results["mean"]:
        print(f"The mean is over the checkpoints from step {results['mean']['steps'][0]:,} on.")
