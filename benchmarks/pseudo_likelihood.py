"""Masked models on BLiMP, here and in transformers: how far their scores differ.

    python benchmarks/pseudo_likelihood.py BLIMP_FOLDER [--pairs 200] [--models NAME...]

The pairs are taken from all paradigms in turn. Given one paradigm's file, they are its first.
"""

import argparse
import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import structgen
from structgen.cli.output import print_table

MODELS = ("google-bert/bert-base-uncased", "FacebookAI/roberta-base")
_ROWS_AT_ONCE = 64


def reference(model: Any, tokenizer: Any, texts: Sequence[str], scoring: str) -> np.ndarray:
    """Each text's score, by transformers alone. Rows are sorted by length, to spare it padding."""
    rows = [
        (number, *row)
        for number, text in enumerate(texts)
        for row in masked_rows(tokenizer(text), tokenizer.mask_token_id, scoring)
    ]
    rows.sort(key=lambda row: len(row[1]))
    scores = np.zeros(len(texts))
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part = rows[start : start + _ROWS_AT_ONCE]
        batch = tokenizer.pad({"input_ids": [row[1] for row in part]}, return_tensors="pt")
        with torch.inference_mode():
            for (number, _, places, ids), logits in zip(part, model(**batch).logits, strict=True):
                scores[number] += logits[places].log_softmax(-1)[range(len(ids)), ids].mean()
    return scores


def masked_rows(
    encoded: Any, mask: int, scoring: str = "pll-word"
) -> list[tuple[list[int], list[int], list[int]]]:
    """What is read, the places that are scored, and their ids."""
    ids, words = encoded["input_ids"], encoded.word_ids()
    if scoring == "holistic":
        return [(ids, list(range(len(ids))), ids)]
    rows = []
    for place in (place for place, word in enumerate(words) if word is not None):
        rest_of_word = [at for at in range(place, len(ids)) if words[at] == words[place]]
        hidden = rest_of_word if scoring == "pll-word" else [place]
        read = [mask if at in hidden else token for at, token in enumerate(ids)]
        rows.append((read, [place], [ids[place]]))
    return rows


def blimp_sentences(data: Path, pairs: int) -> list[str]:
    """The good sentence of each pair, and then its bad one."""
    paths = sorted(data.glob("*.jsonl")) or [data]
    in_turn = itertools.zip_longest(*(path.read_text().splitlines() for path in paths))
    lines = itertools.islice(filter(None, itertools.chain.from_iterable(in_turn)), pairs)
    items = map(json.loads, lines)
    return [item[key] for item in items for key in ("sentence_good", "sentence_bad")]


def compare(name: str, texts: Sequence[str], scoring: str) -> list[object]:
    ours, tokenizer = structgen.load(name), transformers.AutoTokenizer.from_pretrained(name)
    theirs = transformers.AutoModelForMaskedLM.from_pretrained(name).eval()
    scores = ours.log_probs(texts, scoring=scoring, as_written=True)
    expected = reference(theirs, tokenizer, texts, scoring)
    accuracies = (float(np.mean(each[::2] > each[1::2])) for each in (scores, expected))
    gap = f"{np.abs(scores - expected).max():.1e}"
    return [name, gap, *accuracies]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--pairs", type=int, default=200)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--scoring", choices=("pll-word", "pll", "holistic"), default="pll-word")
    options = parser.parse_args()
    texts = blimp_sentences(options.data, options.pairs)
    header = ("model", "largest gap", "accuracy", "theirs")
    print_table(header, [compare(name, texts, options.scoring) for name in options.models])


if __name__ == "__main__":
    main()
