"""The commands that make data: `corpus`, `structures`, `transformations` and `tasks`."""

import contextlib
import dataclasses
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import structgen
from structgen.cli.options import AS_JSON, argument, flag, listed, option
from structgen.cli.output import Results, print_results, print_table
from structgen.counts import parse_count
from structgen.errors import InputError

if TYPE_CHECKING:
    from structgen.structures.settings import Options
    from structgen.tasks import Example, Task

_KINDS = "random, nested, mixed, shuffle-dyck, constituency or dependency."
_MAX_FILE_ROWS = 30
EDITS = option(
    "EDIT...",
    "Edit the text, in the order given: 'drop P [share=S]', 'keep P', 'add SOURCE count=N',"
    " 'rare-words types=N', 'match-length SOURCE', 'shuffle [fixed] [window=N]', even-odd, reverse,"
    " lower-case, 'drop-random words=N', 'keep-random words=N', or a function FILE.py:NAME.",
    "--edit",
)


def corpus(
    sources: list[str] = argument(
        "SOURCE...", "Files, folders or globs; plain, gz, bz2, xz or zip."
    ),
    format: str | None = option(
        "F",
        "text, babylm, chat, talkbank-xml, childes-db, jsonl, csv, parquet, mediawiki, "
        "wikiextractor or wikipedia-text. By default, detected for each file.",
    ),
    columns: str | None = option("TEXT", "The name or number of a table's column of text."),
    words: str | None = option(
        "COUNT",
        "Draw a sample of this many whitespace tokens, such as 10M. "
        "It is part of every larger sample with the same seed.",
    ),
    edits: list[str] | None = EDITS,
    control: bool = flag("--control", "Let each filter lose as many words at random instead."),
    parser: str | None = option("NAME", "The spaCy model for edits that need trees."),
    seed: int = option("N", "Decides the sample, and the edits' random choices.", default=0),
    speakers: list[str] | None = option(
        "A,B",
        "Codes or roles (MOT,Father), or all. By default, transcripts lose the child's speech.",
    ),
    min_age: str = option("AGE", "The child's least age: 900d, 18m or 2.5y.", default="0d"),
    max_age: str = option("AGE", "The child's greatest age, or any.", default="2190d"),
    age_unit: str | None = option("UNIT", "days or months: the ages in a childes-db table."),
    out: str | None = option(
        "FILE",
        "Write the text here, compressed as the extension says. Without it, text goes "
        "to standard output and statistics to standard error.",
    ),
    dropped: str | None = option(
        "FILE", "List the place, reason and text of all that is left out, as .tsv or .csv."
    ),
    as_json: bool = AS_JSON,
) -> None:
    """Turn CHILDES, Wikipedia, C4, BabyLM or plain files into clean, sampled or edited text."""
    from structgen.corpora.transcripts import parse_age
    from structgen.trees import DEFAULT_PARSER

    try:
        statistics = structgen.write_corpus(
            sources,
            out,
            edits=edits or None,
            control=control,
            parser=parser or DEFAULT_PARSER,
            dropped=dropped,
            format=format and format.lower(),
            columns=columns,
            words=None if words is None else parse_count(words),
            seed=seed,
            speakers=listed(speakers),
            min_age=parse_age(min_age),
            max_age=None if max_age.lower() == "any" else parse_age(max_age),
            age_unit=age_unit and age_unit.lower(),
        )
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants. Python would flush again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return
    with contextlib.redirect_stdout(sys.stderr if out is None else sys.stdout):
        print_results(dataclasses.asdict(statistics), as_json, _print_statistics)


def _print_statistics(counts: Results) -> None:
    length = counts["sentence_length"]
    rows = {
        "words (whitespace tokens)": counts["words"],
        "words without punctuation": counts["words_without_punctuation"],
        "types (estimated)" if counts["types_estimated"] else "types": counts["types"],
        "lines": counts["lines"],
        "sentences": counts["sentences"],
        "sentence length, mean": f"{length['mean']:.1f}",
        "sentence length, median": length["median"],
        "sentence length, 90th percentile": length["percentile_90"],
        "sentence length, maximum": length["maximum"],
    }
    if holds := counts.get("holds"):
        rows["types, without case and punctuation"] = holds["types"]
        rows["sentence length without punctuation, mean"] = f"{holds['mean_length']:.1f}"
    print_table(("corpus", "count"), rows.items())
    print()
    print_table(("read", "format", "files", "bytes"), _file_rows(counts["files"]))
    print()
    print_table(("account", "words", "share", "times", "first at"), _account_rows(counts))
    for edit in counts.get("edits", ()):
        print()
        _print_edit(edit)


def _print_edit(edit: Results) -> None:
    kinds = ("before", "dropped", "added", "changed", "after")
    rows = [(kind, edit[kind]["sentences"], edit[kind]["words"]) for kind in kinds]
    print_table((edit["edit"], "sentences", "words"), rows)
    if match := edit["lengths"]:
        print(
            f"The mean length is {match['mean']:.1f}, and {match['wanted_mean']:.1f} was wanted."
            f" For a full match, {match['share_off']:.1%} of the sentences need other lengths."
        )
    for example in edit["examples"]:
        first, *second = filter(None, (example["before"], example["after"]))
        print(f"{example['kind']:>9}: {first}", *(f"{'to':>9}: {s}" for s in second), sep="\n")


def _file_rows(files: Sequence[Results]) -> Iterator[tuple[object, ...]]:
    """A row for each file, or else for each group of like files, so that an odd one stands out."""
    coarser_and_coarser: list[Callable[[str], str]] = [
        lambda path: path,
        lambda path: re.sub(r"\d+", "#", path),
        lambda path: re.sub(r"\d+", "#", os.path.basename(path)),
        lambda path: re.sub(r"\d+", "#", os.path.splitext(path)[1]),
    ]
    for likeness in coarser_and_coarser:
        groups: dict[tuple[str, str], list[Results]] = {}
        for file in files:
            groups.setdefault((file["format"], likeness(file["path"])), []).append(file)
        if len(groups) <= _MAX_FILE_ROWS:
            break
    for group in groups.values():
        smallest, *others = sorted(group, key=lambda file: file["bytes"])
        yield smallest["path"], smallest["format"], 1, smallest["bytes"]
        if others:
            name = "  and larger ones, up to " + others[-1]["path"]
            yield name, smallest["format"], len(others), sum(file["bytes"] for file in others)


def _account_rows(counts: Results) -> Iterator[tuple[object, ...]]:
    def row(name: str, words: int, times: int | None = None, place: str = "") -> tuple[object, ...]:
        return name, words, f"{words / counts['words_read']:6.1%}", times, place

    yield row("read", counts["words_read"])
    if added := counts.get("words_added"):
        yield row("added", added)
    yield row("kept", counts["words"])
    yield row("dropped", counts["words_dropped"])
    for reason, skipped in sorted(counts["skipped"].items(), key=lambda item: -item[1]["words"]):
        yield row(f"  {reason}", skipped["words"], skipped["count"], skipped["places"][0])


def structures(
    kind: str = argument("KIND", _KINDS),
    out: str | None = option("DIR", "Write the corpus to a new folder."),
    show: bool = flag("--show", "Print the ids, a line for each sequence."),
    statistics: bool = flag("--statistics", "Print the statistics and write nothing."),
    treebank: list[str] | None = option(
        "PATH", "Trees or CoNLL-U: a file, folder or glob. Repeatable."
    ),
    text: list[str] | None = option("PATH", "Raw English text for Stanza to parse. Repeatable."),
    tokens: str | None = option("COUNT", "The budget, such as 10M. With --out, 1B by default."),
    seed: int = option("N", "Decides every random choice.", default=0),
    crossing_rate: float | None = option(
        "SHARE", "mixed: positions that start a free pair. 0.005 by default."
    ),
    bracket_types: int | None = option("K", "shuffle-dyck: its k. 64 by default."),
    zipf: bool = flag("--zipf", "Draw ids with Zipf weights."),
    distinct_closing_ids: bool = flag("--distinct-closing-ids", "Close id n with id n + 500."),
    as_json: bool = AS_JSON,
) -> None:
    """Generate a corpus of pure structure, from a formal language or a treebank."""
    if (out is not None) + show + statistics != 1:
        raise InputError("Give exactly one of --out DIR, --show and --statistics.")
    options: Options = {
        "tokens": None if tokens is None else parse_count(tokens),
        "seed": seed,
        "treebank": treebank or None,
        "text": text or None,
        "crossing_rate": crossing_rate,
        "bracket_types": bracket_types,
        "zipf": zipf,
        "distinct_closing_ids": distinct_closing_ids,
    }
    if show:
        sequences = structgen.generate_structures(kind, **options)
        _print_sequences((ids.tolist() for ids in sequences), as_json)
    elif out is None:
        print_results(structgen.measure_structures(kind, **options), as_json, _print_record)
    else:
        print_results(structgen.write_structures(kind, out, **options), as_json, _print_record)


def _print_sequences(sequences: Iterator[list[int]], as_json: bool) -> None:
    if not as_json:
        for ids in sequences:
            print(" ".join(map(str, ids)))
        return
    # Piece by piece, because the sequences need not fit in memory.
    print(f'{{"sequences": [\n  {next(sequences)}', end="")
    for ids in sequences:
        print(f",\n  {ids}", end="")
    print("\n]}")


def _print_record(record: Results) -> None:
    rows = {name: record[name] for name in ("tokens", "sequences", "vocabulary_size", "passes")}
    rows |= record["statistics"]
    measured = [(name, value) for name, value in rows.items() if value is not None]
    shown = [(name, f"{v:.3%}" if name.endswith("_rate") else v) for name, v in measured]
    print_table(("measure", "value"), shown)


def transformations(
    task: str = argument("TASK", "A grammar file, or a built-in: `structgen tasks` lists them."),
    out: str | None = option("DIR", "A new folder for the splits."),
    seed: int = option("N", "Decides which sentences are drawn.", default=0),
    show: int | None = option("N", "Print N examples like train's and N like gen's instead."),
) -> None:
    """Generate the train, dev, test and gen splits of a transformation task."""
    from structgen.settings import limits
    from structgen.tasks import open_generator

    if (out is None) == (show is None):
        raise InputError("Give either --out DIR to write the splits, or --show N to look at some.")
    opened = open_generator(task)
    if out is not None:
        structgen.write_transformations(task, out, seed=seed)
        rows = [(f"{out.rstrip('/')}/{split}.jsonl", size) for split, size in opened.sizes.items()]
        print_table(("file", "examples"), rows)
    if show is not None:
        limits.SHOWN.check("--show", show)
        drawn = [opened.draw(show, seed, disambiguating=is_gen) for is_gen in (False, True)]
        print("\n\n".join(_shown(opened, example) for examples in drawn for example in examples))


def _shown(task: "Task", example: "Example") -> str:
    rows = {"train": example.prompt, "target": example.target}
    if task.rules_differ(example):
        linear = str(task.linear_output(example))
        rows = {"gen": example.prompt, "hierarchical": example.target, "linear": linear}
    if held := task.constructions(example):
        rows["constructions"] = ", ".join(name for name in task.construction_names if name in held)
    return "\n".join(f"{label:<15}{text}" for label, text in rows.items())


def tasks(
    name: str | None = argument("[NAME]", "MODULE:TASK or tfds:NAME, with --out.", default=None),
    out: str | None = option("FILE", "Write that task's text as a corpus."),
    as_json: bool = AS_JSON,
) -> None:
    """List the built-in tasks and whether their data is there, or write a seqio task's text."""
    if (name is None) != (out is None):
        raise InputError(
            "Give both NAME and --out FILE to write a task's text, or neither to list."
        )
    if name is None or out is None:
        print_results(structgen.list_tasks(), as_json, _print_listing)
        return
    from structgen.mixtures.prepared import write_text

    text = write_text(name, out)
    summary = f"{out}: {text.words:,} words in {text.lines:,} lines"
    print_results({"words": text.words, "lines": text.lines}, as_json, summary)


def _print_listing(listing: Results) -> None:
    print_table(("task", "command", "words", "vocabulary", "data"), map(_row, listing["tasks"]))
    print()
    for name, corpus in listing["corpora"].items():
        paths = " and ".join(corpus["paths"]) or f"missing. {corpus['remedy']}"
        advice = ". Keep only one." if len(corpus["paths"]) > 1 else ""
        print(f"{name}: {paths}{advice}")


def _row(task: Results) -> list[object]:
    words = " + ".join(f"{c['words']:,}" if c["words"] else "all" for c in task["corpora"])
    data = "generated" if not words else "found" if task["available"] else "missing"
    return [task["name"], task["kind"], words, task["vocab_size"], data]
