"""The `vocab`, `models` and `predict` commands."""

from typing import Annotated

import typer

from structgen.cli import options
from structgen.cli.output import AsJson, print_json, print_table


def vocab(
    corpus: Annotated[list[str], typer.Argument(metavar="CORPUS...", help="Text to learn from.")],
    out: Annotated[str, typer.Option(metavar="DIR", help="A new folder for the vocabulary.")],
    size: Annotated[int, typer.Option(metavar="N", help="Most pieces, sentinels apart.")] = 8192,
    as_json: AsJson = False,
) -> None:
    """Train a SentencePiece vocabulary, with 100 sentinels."""
    from structgen.stages.vocabulary import train_vocabulary

    result = train_vocabulary(corpus, out=out, size=size)
    if as_json:
        print_json(result)
    else:
        print(f"{out}: {result['pieces']:,} pieces and {result['sentinels']} sentinels")


def models(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Any model; else all sizes are listed.")
    ] = None,
    vocab_size: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Embedding rows [default: those of the public checkpoints]."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the dimensions and parameter counts of architectures."""
    from structgen.families.sizes import sizes
    from structgen.stages.description import describe_model

    if name is not None:
        model = describe_model(name, vocab_size=vocab_size)
        if as_json:
            print_json(model)
        else:
            print_table(("setting", "value"), [(key, _plain(v)) for key, v in model.items()])
        return
    listed = [describe_model(size, vocab_size=vocab_size) for size in sizes()]
    listed.sort(key=lambda model: (model["name"].rpartition("-")[0], model["parameters"]))
    if as_json:
        print_json({"models": listed})
        return
    columns = ("name", "parameters", "layers", "model_dim", "feed_forward_dim", "heads")
    rows = ({"layers": model.get("encoder_layers")} | model for model in listed)
    print_table(columns, ([row[column] for column in columns] for row in rows))
    print("\nChange one dimension with a suffix, as in t5-small-nl8: nl, dm, ff or nh.")


def _plain(value: object) -> object:
    return str(value) if isinstance(value, bool | float) else value


def predict(
    model: options.ModelName,
    texts: Annotated[
        list[str], typer.Argument(metavar="TEXT...", help='As in "quest: my yak has slept ."')
    ],
    vocab: options.Vocab = None,
    max_length: Annotated[
        int | None, typer.Option(metavar="N", help="Most tokens of an output [default: 100].")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print a model's greedy output for each text, one a line."""
    from structgen.stages import prediction

    outputs = prediction.predict(model, texts, vocab=vocab, max_length=max_length)
    if as_json:
        print_json({"predictions": outputs})
    else:
        print("\n".join(" ".join(output.split()) for output in outputs))
