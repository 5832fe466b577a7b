"""The `pretrain` and `finetune` commands."""

import inspect
import itertools
from collections.abc import Callable
from typing import Any

import structgen
from structgen.cli.data import EDITS
from structgen.cli.evaluate import print_steps, read_measure
from structgen.cli.options import AS_JSON, MODEL, REQUIRED, TASKS, VOCAB, given, option
from structgen.cli.output import Results, print_results, print_table
from structgen.errors import InputError

_RUN_FOLDER = option("DIR", "The run folder. Repeat the command to resume.")


def _shared_options(
    steps: int | None = option("N", "Updates in all. Rescales warm-up and decay."),
    batch_size: int | None = option("N", "Examples per update, over all devices."),
    learning_rate: float | None = option("RATE", "The peak of the schedule."),
    seed: int | None = option("N", "Decides initial weights, order, noise and dropout."),
    checkpoint_every: int | None = option("N", "Save and evaluate every N steps."),
    checkpoint_ratio: float | None = option(
        "R",
        "Space early checkpoints logarithmically: 2 adds steps 1, 2, 4, 8 ... before the first.",
    ),
    keep_checkpoints: int | None = option("N", "Keep the last N scheduled ones [default: all]."),
    stop_after: int | None = option("STEP", "Pause at this step; the schedule is unchanged."),
    vocab: str | None = VOCAB,
    vocab_size: int | None = option("N", "Most pieces of a new vocabulary [default: 8192]."),
    transfer: str | None = option("HOW", "Replace a trained model's embeddings: sampled or fresh."),
    dtype: str | None = option("TYPE", "float32 or bfloat16 [default: float32 only on a CPU]."),
    gin_files: list[str] | None = option("FILE", "A gin file of settings.", "--gin-file"),
    gin: list[str] | None = option("BINDING", "A setting, as in Training.dropout=0."),
    measure: list[str] | None = option(
        "'SUITE ...'",
        "Also take this at each checkpoint, with the options of `evaluate`.",
        "--measure",
    ),
    show: int | None = option("N", "Print the first N training examples; train nothing."),
    as_json: bool = AS_JSON,
) -> None:
    """What both commands take after their own options."""


def _with_shared_options(command: Any) -> Any:
    """Spells out `**shared` in the signature, from which Typer builds the command."""
    *particular, _ = inspect.signature(command).parameters.values()
    shared = inspect.signature(_shared_options).parameters.values()
    command.__signature__ = inspect.Signature([*particular, *shared])
    return command


@_with_shared_options
def pretrain(
    model: str = MODEL,
    corpus: list[str] | None = option("PATH...", "Text in any format of `corpus`, or structures."),
    task: str | None = option("NAME", "A task or mixture."),
    out: str | None = _RUN_FOLDER,
    rates: str | None = option("A,B", "Mix the corpora at these rates; else concatenate them."),
    then_corpus: list[str] | None = option("PATH...", "The corpus of a second phase."),
    then_task: str | None = option("NAME", "The task of a second phase."),
    switch_step: int | None = option("N", "Steps of the first phase [default: half]."),
    held_out: str | None = option("PATH", "Held-out text, in place of each corpus's first lines."),
    edits: list[str] | None = EDITS,
    parser: str | None = option("NAME", "The spaCy model for edits that need trees."),
    **shared: Any,
) -> None:
    """Pre-train a model. The defaults are the papers' settings."""
    parameters = locals() | {"rates": None if rates is None else _numbers(rates)}
    _train(structgen.pretrain, parameters, _print_pretraining)


@_with_shared_options
def finetune(
    model: str = MODEL,
    task: str = option("TASK", TASKS, "--task", default=REQUIRED),
    out: str | None = _RUN_FOLDER,
    data: str | None = option("DIR", "A built-in task's splits; else they are generated."),
    columns: str | None = option(
        "SOURCE,TARGET", "Which columns of the splits to read, as in source=1,tag=2,target=3."
    ),
    eval_limit: int | None = option("N", "Score only the first N of each split."),
    mean_from_step: int | None = option("STEP", "Leave earlier checkpoints out of the mean."),
    loss: str | None = option("target|all", "What a decoder learns to write [default: target]."),
    whole_words: bool | None = option(
        "",
        "A vocabulary with a token for each word of the task.",
        "--whole-words/--no-whole-words",
    ),
    train_size: str | None = option("N", "Examples to train on, as in 10k [default: all]."),
    disambiguating: float | None = option("SHARE", "Of examples, those that tell the rules apart."),
    only: list[str] | None = option("KIND,...", "Keep only these, as in copy:centre-embedded."),
    reweight: list[str] | None = option("KIND=FACTOR,...", "Make kinds more or less frequent."),
    with_tasks: list[str] | None = option("TASK,...", "Train on these too, and score them."),
    as_copies: list[str] | None = option("TASK,...", "Never show these tasks' transformations."),
    disambiguated: str | None = option("TASK", "Which gets --disambiguating [default: --task]."),
    **shared: Any,
) -> None:
    """Fine-tune on a task, and measure the model's bias at every checkpoint."""
    parameters = locals() | {"with_tasks": ",".join(with_tasks) if with_tasks else None}
    _train(structgen.finetune, parameters, _print_finetuning)


def _train(
    stage: Callable[..., Results], parameters: Results, print_scores: Callable[[Results], None]
) -> None:
    arguments = dict(parameters)
    shared = arguments.pop("shared")
    measures = [read_measure(text) for text in shared["measure"] or ()]
    results = stage(**given(arguments | shared | {"measure": measures}))
    if "step" not in results:
        print_results(results, shared["as_json"], _print_examples)
        return
    print_results(results, shared["as_json"], print_scores)
    if shared["as_json"]:
        return
    for name, lines in results.get("measures", {}).items():
        print(f"\n{name}")
        print_steps(lines)
    if not results["finished"]:
        print(f"Paused at step {results['step']:,}. Repeat the command without --stop-after to go")
        print("on; the next checkpoint then replaces this one, unless this one was scheduled.")


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"--rates takes numbers with commas, such as 3,1; not {text!r}.") from None


def _print_examples(results: Results) -> None:
    print("\n\n".join(f"input:  {e['input']}\ntarget: {e['target']}" for e in results["examples"]))
    if contents := results.get("training_set"):
        kinds = contents["kinds"]
        counts = [
            {key: k[key] for key in ("examples", "disambiguating")} | k["constructions"]
            for k in kinds
        ]
        rows = dict.fromkeys(name for column in counts for name in column)
        print()
        print_table(
            ("training set", *(f"{kind['task']}\n{kind['tag']}" for kind in kinds)),
            ([name, *(column.get(name) for column in counts)] for name in rows),
        )


def _print_pretraining(results: Results) -> None:
    columns = ("name", "share", "tokens_seen", "passes")
    rows = ([corpus[column] for column in columns] for corpus in results["corpora"])
    print_table(("corpus", "share", "tokens seen", "passes"), rows)
    print()
    if "ngrams" in results:
        levels = enumerate(results["ngrams"], 1)
        header = ("order", "n-grams", "discount of 1", "of 2", "of 3 or more")
        print_table(header, ([n, level["listed"], *level["discounts"]] for n, level in levels))
    else:
        print(f"Training loss at step {results['step']:,}: {results['loss']:.3f}")
    for line in results["held_out"]:
        if line["step"] == results["held_out"][-1]["step"]:
            loss = f"{line['held_out_loss']:.3f}"
            print(f"Held-out loss at step {line['step']:,}: {loss} on {line['corpus']}")


def _print_finetuning(results: Results) -> None:
    if not (checkpoints := results["checkpoints"]):
        return
    from structgen.tasks import AUXILIARY_METRICS, OUTPUT_METRICS  # Not needed for --help.

    last, details = checkpoints[-1], (*OUTPUT_METRICS[2:], *AUXILIARY_METRICS)
    labelled = [(checkpoint["step"], checkpoint) for checkpoint in checkpoints]
    labelled += [("mean", results["mean"])] if results["mean"] else []
    # The splits of any other task are called TASK.SPLIT.
    for task, grouped in itertools.groupby(results["examples"], lambda s: s.rpartition(".")[0]):
        splits = list(grouped)
        # A split may have dozens of categories, each as METRIC/CATEGORY. The report lists them.
        whole = ((s, m) for s in splits for m in checkpoints[0][s] if "/" not in m)
        columns = [(s, m) for s, m in whole if m not in details]
        header = [f"{s.rpartition('.')[2]}\n{m.removesuffix('_accuracy')}" for s, m in columns]
        if task:
            print(f"\n{task}")
        print_table(
            ("step", *header),
            ([label, *(scores[s][name] for s, name in columns)] for label, scores in labelled),
        )
        for split in splits:
            if "copied" in (shares := last[split]):
                metrics = (m for m in (*OUTPUT_METRICS, *AUXILIARY_METRICS) if m in shares)
                print()
                rows = [(metric, shares[metric]) for metric in metrics]
                print_table((f"{split} at step {last['step']:,}", "share"), rows)
    print(f"\n{_trained_on(results['training_set'])}")
    counts = ", ".join(f"{count:,} {split}" for split, count in results["examples"].items())
    part = "a part of the data: the first " if results["partial"] else ""
    print(f"Scored on {part}{counts} examples.")
    if results["mean"]:
        print(f"The mean is over the checkpoints from step {results['mean']['steps'][0]:,} on.")


def _trained_on(contents: Results) -> str:
    kinds, added = contents["kinds"], contents["disambiguating"]
    has_several = len({kind["task"] for kind in kinds}) > 1
    parts = []
    for kind in kinds:
        of_task = f" of {kind['task']}" if has_several else ""
        parts.append(f"{kind['examples']:,} {kind['tag'] or 'untagged'}{of_task}")
    sentence = f"The training set has {contents['examples']:,} examples: {', '.join(parts)}."
    return f"{sentence} Of them, {added:,} were added to disambiguate." if added else sentence
