"""The `count` command."""

import structgen
from structgen.cli.options import AS_JSON, argument, flag, listed, option
from structgen.cli.output import Results, print_results, print_table
from structgen.counts import parse_count
from structgen.errors import InputError


def count(
    sources: list[str] | None = argument(
        "SOURCE...", "CoNLL-U, or anything else that `corpus` reads.", default=None
    ),
    patterns: list[str] | None = option(
        "P",
        "A built-in such as subject-rc, a regular expression, or a file of tree patterns in the"
        " language of spaCy's DependencyMatcher. Repeatable.",
        "--pattern",
    ),
    show: int = option("N", "Print this many matches, drawn from the whole corpus.", default=0),
    lists: bool = flag("--list", "List the built-in patterns and the paradigms that they target."),
    parser: str | None = option("NAME", "The spaCy model for raw text [default: en_core_web_sm]."),
    format: str | None = option("F", "As for `corpus`. By default, detected for each file."),
    columns: str | None = option("TEXT", "The name or number of a table's column of text."),
    speakers: list[str] | None = option(
        "A,B",
        "CHILDES codes or roles (MOT,Father), or all. By default, all but the child.",
    ),
    words: str | None = option("COUNT", "Count in a sample of this many words, such as 1M."),
    seed: int = option("N", "The seed of the sample and of the examples.", default=0),
    as_json: bool = AS_JSON,
) -> None:
    """Count the sentences of a corpus that hold a construction, and show some."""
    if lists:
        print_results(_built_ins(), as_json, _print_built_ins)
        return
    if not sources:
        raise InputError("Nothing to count in. Name a corpus before the options.")
    from structgen.trees import DEFAULT_PARSER

    counts = structgen.count(
        sources,
        patterns or [],
        show=show,
        seed=seed,
        parser=parser or DEFAULT_PARSER,
        format=format and format.lower(),
        columns=columns,
        speakers=listed(speakers),
        words=None if words is None else parse_count(words),
    )
    print_results(counts, as_json, _print_counts)


def _print_counts(counts: Results) -> None:
    sentences = counts["sentences"]
    print(f"{sentences:,} sentences, {counts['words']:,} words")
    if "unparsed" in counts:
        print(f"{counts['unparsed']:,} could not be parsed, and match no tree pattern")
    print()
    rows = [(name, n, f"{n / sentences:8.3%}") for name, n in counts["matches"].items()]
    print_table(("pattern", "sentences", "share"), rows)
    for name, examples in counts.get("examples", {}).items():
        print(f"\n{name}: {len(examples):,} of {counts['matches'][name]:,}")
        for example in examples:
            print(f"{example['sentence']:>10,}  {_marked(example)}")


def _marked(example: Results) -> str:
    text = example["text"]
    for start, end in reversed(example["spans"]):
        text = f"{text[:start]}[{text[start:end]}]{text[end:]}"
    return text


def _built_ins() -> Results:
    from structgen.patterns.reading import BUILT_IN_FOLDER, built_in_patterns

    patterns = {
        pattern.name: {
            "about": pattern.about,
            "targets": pattern.targets,
            "needs_words": bool(pattern.listed),
        }
        for pattern in built_in_patterns()
    }
    return {"folder": str(BUILT_IN_FOLDER), "patterns": patterns}


def _print_built_ins(listing: Results) -> None:
    rows = [
        (f"{name}:PATH" if row["needs_words"] else name, row["about"], "\n".join(row["targets"]))
        for name, row in listing["patterns"].items()
    ]
    print_table(("pattern", "matches", "targets in BLiMP and Zorro"), rows)
    print("\nPATH is your folder of BLiMP or Zorro, or a file of words.")
    print(f"Each is a file in {listing['folder']}, which you can copy and change.")
