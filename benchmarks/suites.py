"""Zorro and SyntaxGym, here and in a sorted, batched transformers scorer: agreement and speed.

    python -m benchmarks.suites syntaxgym syntaxgym/
    python -m benchmarks.suites zorro zorro/ --pairs 100

Each side is timed from loading the model to its last score, so ours includes compiling.
"""

import argparse
import itertools
import json
import math
import random
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from structgen import files
from structgen.cli.output import print_table
from structgen.eval import suite_files
from structgen.eval.words import syntaxgym
from structgen.eval.words.formulas import FormulaOutcome
from structgen.stages.evaluation import evaluate

TARGET, TOLERANCE_IN_BITS = 1.3, 0.01

Record = dict[str, Any]


def ours(options: argparse.Namespace, data: Path) -> Record:
    """The bits of every sentence or region, in the files' order, and each subtask's count."""
    with tempfile.TemporaryDirectory() as out:
        subtasks = evaluate(options.model, suite=options.suite, data=data, out=out)["subtasks"]
        listings = (files.read_json_lines(Path(out, "items", f"{name}.jsonl")) for name in subtasks)
        items = [item for _, item in itertools.chain(*listings)]
    if options.suite == "zorro":
        bits = [-item[side] / math.log(2) for item in items for side in ("bad", "good")]
    else:
        conditions = (regions for item in items for regions in item["bits"].values())
        bits = [surprisal for regions in conditions for surprisal in regions.values()]
    return {"bits": bits, "correct": {name: scores["correct"] for name, scores in subtasks.items()}}


def theirs(options: argparse.Namespace, data: Path) -> Record:
    return (_their_zorro if options.suite == "zorro" else _their_syntaxgym)(options, data)


def _their_zorro(options: argparse.Namespace, data: Path) -> Record:
    lines = {path.stem: path.read_text().splitlines() for path in sorted(data.iterdir())}
    sentences = [[line] for paradigm in lines.values() for line in paradigm]
    bits = [total for (total,) in _their_bits(options, sentences)]
    pairs = zip(bits[::2], bits[1::2], strict=True)
    correct = {
        name: sum(good < bad for bad, good in itertools.islice(pairs, len(paradigm) // 2))
        for name, paradigm in lines.items()
    }
    return {"bits": bits, "correct": correct}


def _their_syntaxgym(options: argparse.Namespace, data: Path) -> Record:
    """The suites are read and judged by our code. Tokens and surprisals are transformers' own."""
    paths = suite_files.files_by_stem(data, (".json",), homes=syntaxgym.HOMES)
    suites = {name: syntaxgym.read_suite(path) for name, path in paths.items()}
    items = [item for suite in suites.values() for item in suite.items]
    sentences = [list(regions.values()) for item in items for regions in item.conditions.values()]
    bits = _their_bits(options, sentences)
    rest, correct = iter(bits), dict.fromkeys(suites, 0)
    for name, suite in suites.items():
        for item in suite.items:
            surprisals = {
                condition: dict(zip(regions, next(rest), strict=True))
                for condition, regions in item.conditions.items()
            }
            if all(
                formula.judge(surprisals) == FormulaOutcome.CORRECT for formula in suite.formulas
            ):
                correct[name] += 1
    return {"bits": [*itertools.chain(*bits)], "correct": correct}


@torch.inference_mode()
def _their_bits(options: argparse.Namespace, sentences: Sequence[list[str]]) -> list[list[float]]:
    """Of each part of each sentence. Batches are of like length, across all of the files."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    model.to(device)
    # A pair's sentence has a space before it, and SyntaxGym's first region has none.
    spaced = [
        f" {part}" if part and (options.suite == "zorro" or any(parts[:at])) else part
        for parts in sentences
        for at, part in enumerate(parts)
    ]
    encoded = iter(tokenizer(spaced, add_special_tokens=False).input_ids)
    tokens = [[next(encoded) for _ in parts] for parts in sentences]
    rows = [torch.tensor([tokenizer.bos_token_id, *itertools.chain(*parts)]) for parts in tokens]
    order, bits = sorted(range(len(rows)), key=lambda index: len(rows[index])), {}
    for start in range(0, len(order), options.batch_size):
        indices = order[start : start + options.batch_size]
        ids = torch.nn.utils.rnn.pad_sequence([rows[i] for i in indices], batch_first=True)
        ids = ids.to(device)
        logits = model(ids[:, :-1], use_cache=False).logits
        scores = logits.log_softmax(-1).gather(-1, ids[:, 1:, None])[..., 0] / -math.log(2)
        for index, token_bits in zip(indices, map(iter, scores.tolist()), strict=True):
            bits[index] = [
                math.fsum(itertools.islice(token_bits, len(part))) for part in tokens[index]
            ]
    return [bits[index] for index in range(len(rows))]


def _sample(data: Path, pairs: int, folder: Path) -> Path:
    """So many pairs of each of Zorro's paradigms, the same every time."""
    for name, path in suite_files.files_by_stem(data, (".txt",)).items():
        lines = [line for _, line in files.read_lines(path)]
        starts = range(0, len(lines), 2)
        chosen = sorted(random.Random(0).sample(starts, min(pairs, len(starts))))
        text = "".join(f"{lines[at]}\n{lines[at + 1]}\n" for at in chosen)
        files.write_text(folder / f"{name}.txt", text)
    return folder


def _timed(side: Callable[..., Record], *arguments: Any) -> Record:
    start, used = time.perf_counter(), time.process_time()
    figures = side(*arguments)
    return figures | {"seconds": time.perf_counter() - start, "cpu": time.process_time() - used}


def _compare(mine: Record, peer: Record) -> bool:
    counts = [(name, count, peer["correct"][name]) for name, count in mine["correct"].items()]
    totals = [sum(side["correct"].values()) for side in (mine, peer)]
    print_table(("correct", "structgen", "transformers"), [*counts, ("all", *totals)])
    difference = np.abs(np.subtract(mine["bits"], peer["bits"])).max()
    speed = peer["seconds"] / mine["seconds"]
    print(
        f"\nThe {len(mine['bits']):,} surprisals differ by at most {difference:.1e} bits."
        f"\nstructgen took {mine['seconds']:.0f} s ({mine['cpu']:.0f} of CPU), and transformers"
        f" {peer['seconds']:.0f} s ({peer['cpu']:.0f}): {speed:.2f} times as fast."
        f" The target is {TARGET}."
    )
    return mine["correct"] == peer["correct"] and difference < TOLERANCE_IN_BITS and speed >= TARGET


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suite", choices=("zorro", "syntaxgym"))
    parser.add_argument("data", type=Path, help="The folder of the suite's files.")
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--pairs", type=int, default=2000, help="Of each Zorro paradigm.")
    parser.add_argument("--batch-size", type=int, default=32, help="For transformers.")
    parser.add_argument("--only", choices=("ours", "theirs"), help="Run one side, with --keep.")
    parser.add_argument("--keep", type=Path, help="A folder for each side's latest figures.")
    options = parser.parse_args()
    if options.only and not options.keep:
        parser.error("--only needs --keep.")
    with tempfile.TemporaryDirectory() as scratch:
        data, folder = options.data, options.keep or Path(scratch)
        if options.suite == "zorro":
            data = _sample(data, options.pairs, Path(scratch, "sample"))
        stored = {side: folder / f"{options.suite}-{side.__name__}.json" for side in (ours, theirs)}
        for side, path in stored.items():
            if options.only in (None, side.__name__):
                files.write_text(path, json.dumps(_timed(side, options, data)))
        if all(path.exists() for path in stored.values()):
            sys.exit(not _compare(*(json.loads(path.read_text()) for path in stored.values())))


if __name__ == "__main__":
    main()
