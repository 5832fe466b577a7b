"""The commands on one model or its vocabulary: `vocab`, `models`, `predict` and `export`."""

import structgen
from structgen.cli.options import (
    AS_JSON,
    DTYPE,
    MODEL,
    REQUIRED,
    TRUST_REMOTE_CODE,
    VOCAB,
    argument,
    given,
    option,
)
from structgen.cli.output import Results, print_results, print_table


def vocab(
    corpus: list[str] = argument("CORPUS...", "Text to learn from."),
    out: str = option("DIR", "A new folder for the vocabulary.", default=REQUIRED),
    size: int = option("N", "Most pieces, sentinels apart.", default=8192),
    kind: str = option(
        "KIND", "unigram for T5, byte-pair for a decoder, or masked.", "--kind", default="unigram"
    ),
    held_out_share: float = option(
        "SHARE", "Leave out the first lines of each corpus; T5 holds out 0.05.", default=0.0
    ),
    as_json: bool = AS_JSON,
) -> None:
    """Train a vocabulary: by default of SentencePiece pieces, with 100 sentinels."""
    result = structgen.train_vocabulary(**given(locals()))
    summary = f"{out}: {result['pieces']:,} pieces and {result['sentinels']} sentinels"
    print_results(result, as_json, summary)


def models(
    name: str | None = argument("[NAME]", "Any model; else all sizes are listed.", default=None),
    vocab_size: int | None = option(
        "N", "Embedding rows [default: those of the public checkpoints]."
    ),
    as_json: bool = AS_JSON,
) -> None:
    """Show the dimensions and parameter counts of architectures."""
    from structgen.families.sizes import sizes

    if name is not None:
        print_results(structgen.describe_model(name, vocab_size=vocab_size), as_json, _print_model)
        return
    described = [structgen.describe_model(size, vocab_size=vocab_size) for size in sizes()]
    described.sort(key=lambda model: (model["name"].rpartition("-")[0], model["parameters"]))
    print_results({"models": described}, as_json, _print_models)


def _print_model(model: Results) -> None:
    rows = ((key, str(v) if isinstance(v, bool | float) else v) for key, v in model.items())
    print_table(("setting", "value"), rows)


def _print_models(listing: Results) -> None:
    columns = ("name", "parameters", "layers", "model_dim", "feed_forward_dim", "heads")
    rows = ({"layers": model.get("encoder_layers")} | model for model in listing["models"])
    print_table(columns, ([row.get(column) for column in columns] for row in rows))
    print("\nChange one dimension with a suffix, as in t5-small-nl8: nl, dm, ff or nh.")


def predict(
    model: str = MODEL,
    texts: list[str] = argument("TEXT...", 'As in "quest: my yak has slept ."'),
    vocab: str | None = VOCAB,
    max_length: int | None = option("N", "Most tokens of an output [default: 100]."),
    dtype: str | None = DTYPE,
    trust_remote_code: bool = TRUST_REMOTE_CODE,
    as_json: bool = AS_JSON,
) -> None:
    """Print a model's greedy output for each text, one a line."""
    outputs = structgen.predict(**given(locals()))
    lines = "\n".join(" ".join(output.split()) for output in outputs)
    print_results({"predictions": outputs}, as_json, lines)


def export(
    model: str = MODEL,
    out: str = option("DIR", "A new folder for the model.", default=REQUIRED),
    vocab: str | None = VOCAB,
    format: str | None = option("F", "huggingface, t5x, or arpa for an n-gram model."),
    as_json: bool = AS_JSON,
) -> None:
    """Write a model for transformers, as a T5X starting checkpoint, or as an ARPA file."""
    result = structgen.export(model, out=out, vocab=vocab, format=format)
    print_results(result, as_json, f"{out}: {', '.join(result['files'])}")
