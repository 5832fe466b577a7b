"""The quickstart's runs in transformers: training, and at each checkpoint scoring and saving.

A model this small gains nothing from a second thread, so seeds run side by side, one on each core.
"""

import functools
import json
import multiprocessing
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
import transformers

from benchmarks.speed import pytorch

BATCH, RATE, CHECKPOINTS, DECODING_BATCH = 32, 3e-3, 3, 256
_SIZE = {"d_model": 64, "d_ff": 256, "d_kv": 16, "num_heads": 4, "num_layers": 2}
_START, _END = 0, 1

Pairs = Sequence[tuple[list[int], list[int]]]


def train_side_by_side(folder: Path, seeds: Sequence[int], steps: int, limit: int) -> None:
    torch.set_num_threads(1)
    ids = {"<pad>": _START, "</s>": _END}

    def encode(text: str) -> list[int]:
        return [*(ids.setdefault(word, len(ids)) for word in text.split()), _END]

    def read(split: str) -> Pairs:
        lines = (folder / f"{split}.jsonl").read_text().splitlines()
        examples = (json.loads(line)["translation"] for line in lines)
        return [(encode(each["prefix"] + each["src"]), encode(each["tgt"])) for each in examples]

    scored = {split: read(split)[:limit] for split in ("dev", "test", "gen")}
    train = functools.partial(_train, read("train"), scored, len(ids), steps)
    with multiprocessing.get_context("fork").Pool(
        min(len(os.sched_getaffinity(0)), len(seeds))
    ) as pool:
        pool.map(train, seeds, chunksize=1)


def _train(train: Pairs, scored: Mapping[str, Pairs], words: int, steps: int, seed: int) -> None:
    torch.manual_seed(seed)
    config = transformers.T5Config(
        vocab_size=words, dropout_rate=0.0, decoder_start_token_id=_START, **_SIZE
    )
    model = transformers.T5ForConditionalGeneration(config)
    weights = list(model.parameters())
    optimizer = torch.optim.AdamW(weights, RATE, weight_decay=0, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 0, steps)
    order, checkpoints = np.random.default_rng(seed).permutation(len(train)), []
    out = Path("out", f"question-{seed}")
    for step, indices in enumerate(np.resize(order, (steps, BATCH)), 1):
        sides = zip(*(train[index] for index in indices), strict=True)
        (ids, mask), (targets, is_real) = (pytorch.padded(side, "cpu") for side in sides)
        labels = targets.masked_fill(~is_real, pytorch.IGNORED)
        model(ids, attention_mask=mask, labels=labels, use_cache=False).loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        if step % (steps // CHECKPOINTS) == 0:
            checkpoints.append({split: _scores(model, pairs) for split, pairs in scored.items()})
            out.mkdir(parents=True, exist_ok=True)
            torch.save([model.state_dict(), optimizer.state_dict()], out / f"{step}.pt")
    (out / "results.json").write_text(json.dumps({"checkpoints": checkpoints}))


def _scores(model: transformers.PreTrainedModel, pairs: Pairs) -> dict[str, float]:
    greedy = functools.partial(pytorch.greedy, model)
    outputs = pytorch.in_sorted_batches(greedy, pairs, DECODING_BATCH)
    right = [ids[: len(target)] == target for ids, (_, target) in zip(outputs, pairs, strict=True)]
    return {"sequence_accuracy": sum(right) / len(right)}
