"""The built-in patterns against gold trees, against Patil et al.'s counts, and against the clock.

    python benchmarks/patterns.py DATA

DATA holds ud/, ud_childes/, babylm_eval/blimp_filtered/ and zorro/. Needs the parser.
"""

import argparse
import dataclasses
import itertools
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from structgen import files, open_corpus
from structgen.cli.output import print_table
from structgen.corpora.batches import read_batches
from structgen.patterns import Pattern, built_in_patterns, read_pattern
from structgen.trees import Batch, with_trees

TREEBANKS = {
    "EWT dev": "ud/en_ewt-ud-dev.conllu",
    "EWT test": "ud/en_ewt-ud-test.conllu",
    "CHILDES": "ud_childes/en_childes-ud-dev.conllu",
}
BLIMP = "babylm_eval/blimp_filtered"
# The sentences of EWT dev's gold trees that Patil et al.'s own code matches.
RELEASED_COUNTS = {
    "subject-pp": 91,
    "agreement-rc": 47,
    "agreement-noun": 115,
    "superlative-quantifier": 59,
    "existential-there": 28,
    "demonstrative-adjective": 10,
    "demonstrative-noun": 18,
    "passive-verb": 22,
    "binding-c-command": 0,
    "binding-case": 28,
    "binding-domain": 6,
    "binding-reconstruction": 0,
}
ITEMS_OF_A_PARADIGM = 100


def matches(pattern: Pattern, batches: Sequence[Batch]) -> np.ndarray:
    return np.concatenate([pattern.matches(batch) for batch in pattern.checked(batches)])


def parsed(texts: Sequence[str]) -> list[Batch]:
    return list(with_trees([Batch.of(texts)]))


def share(part: int, whole: int) -> str:
    return f"{part / whole:.2f}" if whole else "-"


def print_counts(patterns: dict[str, Pattern], gold: list[Batch]) -> None:
    rows = []
    for label, pattern in patterns.items():
        if (released := RELEASED_COUNTS.get(label)) is not None:
            ours = int(matches(pattern, gold).sum())
            rows.append((label, ours, released, abs(ours - released) <= released / 10))
    rows = [(*row, "yes" if is_close else "no") for *row, is_close in rows]
    print_table(("EWT dev, gold trees", "ours", "released", "within 10%"), rows)


def print_accuracy(patterns: dict[str, Pattern], name: str, gold: list[Batch]) -> None:
    predicted = parsed([text for batch in gold for text in batch.texts])
    rows = []
    for label, pattern in patterns.items():
        in_gold, in_parsed = matches(pattern, gold), matches(pattern, predicted)
        true, claimed, both = (int(m.sum()) for m in (in_gold, in_parsed, in_gold & in_parsed))
        rows.append((label, true, claimed, share(both, claimed), share(both, true)))
    print_table((name, "gold", "parser", "precision", "recall"), rows)


def good_sentences(data: Path, paradigm: str) -> list[str]:
    if (path := data / BLIMP / f"{paradigm}.jsonl").exists():
        texts = (item["sentence_good"] for _, item in files.read_json_lines(path))
    else:
        lines = files.read_lines(next((data / "zorro").glob(f"{paradigm}.txt*")))
        texts = (line for number, line in lines if number % 2 == 0)
    return list(itertools.islice(texts, ITEMS_OF_A_PARADIGM))


def print_coverage(patterns: dict[str, Pattern], data: Path) -> None:
    """A filter is of use only if it would remove sentences like those that it is tested on."""
    rows = [
        (label, target, matches(pattern, parsed(good_sentences(data, target))).mean())
        for label, pattern in patterns.items()
        for target in pattern.targets
    ]
    print_table(("pattern", "target", "good sentences matched"), rows)


def print_speed(patterns: dict[str, Pattern], gold: list[Batch]) -> None:
    (batch,) = parsed([text for batch in gold for text in batch.texts] * 8)
    assert batch.trees
    rows = []
    for label, pattern in patterns.items():
        # A copy, since the last conversion to UD is remembered.
        fresh = dataclasses.replace(batch, trees=dataclasses.replace(batch.trees))
        start = time.process_time()
        matches(pattern, [fresh])
        rows.append((label, round(batch.words.sum() / (time.process_time() - start))))
    print_table(("on the parser's trees", "words a CPU-second"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    patterns = {
        each.name: read_pattern(f"{each.name}:{data / BLIMP}") if each.listed else each
        for each in built_in_patterns()
    }
    gold = {
        name: list(read_batches(open_corpus([data / path]), trees=True))
        for name, path in TREEBANKS.items()
    }
    print_counts(patterns, gold["EWT dev"])
    for name, batches in gold.items():
        print()
        print_accuracy(patterns, name, batches)
    print()
    print_coverage(patterns, data)
    print()
    print_speed(patterns, gold["EWT dev"])


if __name__ == "__main__":
    main()
