"""transformers with PyTorch, as a careful user would write it."""

import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from benchmarks.pseudo_likelihood import masked_rows
from benchmarks.speed.work import Done, Turn, Work

IGNORED = -100
MAX_OUTPUT = 100  # As in structgen's settings.
_CPU_BATCHES, _GPU_BATCHES = (32, 64, 128, 256), (256, 512, 2048)

Row = tuple[Any, ...]  # The ids that are read, and whatever else is needed to score them.


def train(work: Work, compiled: bool = False) -> Turn:
    model, settings = load(work.model, work.on_gpu).train(), work.settings["Optimizer"]
    _set_dropout(model, work.settings["Training"]["dropout"])
    optimizer = _optimizer(model, settings)
    forward = torch.compile(model) if compiled else model
    batches = [_arguments(model, batch) for batch in work.batches]

    def turn(number: int) -> Done:
        losses = []
        for step in work.steps(number):
            with _precision(work):
                loss = forward(**batches[step], use_cache=False).loss
            loss.backward()
            if settings["clip_norm"]:
                torch.nn.utils.clip_grad_norm_(model.parameters(), settings["clip_norm"])
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.detach())
        if work.on_gpu:
            torch.cuda.synchronize()
        return Done(len(losses), None if number else [losses[0].item()])

    return turn


def decode(work: Work) -> Turn:
    model, tokenizer = load(work.model, work.on_gpu), load_tokenizer(work.model)

    def rows(texts: list[str]) -> list[Row]:
        return [(ids,) for ids in tokenizer(texts)["input_ids"]]

    def outputs(batch: Sequence[Row]) -> list[str]:
        with _precision(work):
            return tokenizer.batch_decode(greedy(model, batch), skip_special_tokens=True)

    return _in_best_batches(work, rows, outputs, lambda _, results: results)


def score(work: Work) -> Turn:
    model, tokenizer = load(work.model, work.on_gpu), load_tokenizer(work.model)

    def left_to_right_rows(texts: list[str]) -> list[Row]:
        encoded = tokenizer([f" {text}" for text in texts], add_special_tokens=False)["input_ids"]
        return [([tokenizer.bos_token_id, *ids], number) for number, ids in enumerate(encoded)]

    def left_to_right(batch: Sequence[Row]) -> list[float]:
        ids, mask = padded([row[0] for row in batch], model.device)
        return (token_scores(model, ids) * mask[:, 1:]).sum(1).tolist()

    def pll_word_rows(texts: list[str]) -> list[Row]:
        return [
            (read, number, place, target)
            for number, text in enumerate(texts)
            for read, [place], [target] in masked_rows(tokenizer(text), tokenizer.mask_token_id)
        ]

    def at_masked_places(batch: Sequence[Row]) -> list[float]:
        read, _, places, targets = zip(*batch, strict=True)
        states = model.base_model(*padded(read, model.device)).last_hidden_state
        logits = model.lm_head(states[range(len(batch)), places])
        return logits.log_softmax(-1)[range(len(batch)), targets].tolist()

    def by_text(rows: list[Row], scores: list[float]) -> list[float]:
        return np.bincount([row[1] for row in rows], scores).tolist()

    if model.can_generate():
        return _in_best_batches(work, left_to_right_rows, left_to_right, by_text)
    return _in_best_batches(work, pll_word_rows, at_masked_places, by_text)


def surprisal(work: Work) -> Turn:
    model, tokenizer = load(work.model, work.on_gpu), load_tokenizer(work.model)

    def turn(number: int) -> Done:
        totals = [sum(token_bits(model, tokenizer, text)) for text in work.parts[number].texts]
        return Done(len(totals), totals)

    return turn


@torch.inference_mode()
def token_bits(model: Any, tokenizer: Any, text: str) -> list[float]:
    ids = [tokenizer.bos_token_id, *tokenizer(text, add_special_tokens=False)["input_ids"]]
    return (
        -token_scores(model, torch.tensor([ids], device=model.device))[0] / math.log(2)
    ).tolist()


def token_scores(model: Any, ids: torch.Tensor) -> torch.Tensor:
    logits = model(ids[:, :-1], use_cache=False).logits
    losses = cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten(), reduction="none")
    return -losses.view(len(ids), -1)


def greedy(model: Any, batch: Sequence[Row]) -> list[list[int]]:
    ids, mask = padded([row[0] for row in batch], model.device)
    return model.generate(ids, attention_mask=mask, max_new_tokens=MAX_OUTPUT)[:, 1:].tolist()


def device_peak_bytes() -> int:
    return torch.cuda.max_memory_allocated()


def load(folder: str, on_gpu: bool = False) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    kind = getattr(transformers, transformers.AutoConfig.from_pretrained(folder).architectures[0])
    return kind.from_pretrained(folder).to("cuda" if on_gpu else "cpu")


def load_tokenizer(folder: str) -> Any:
    return transformers.AutoTokenizer.from_pretrained(folder)


def padded(rows: Sequence[Sequence[int]], device: Any) -> tuple[torch.Tensor, torch.Tensor]:
    ids = pad_sequence([torch.tensor(row) for row in rows], batch_first=True)
    mask = torch.arange(ids.shape[1]) < torch.tensor([len(row) for row in rows])[:, None]
    return ids.to(device), mask.to(device)


@torch.inference_mode()
def in_sorted_batches(run: Callable[[list[Row]], list], rows: Sequence[Row], size: int) -> list:
    order, results = sorted(range(len(rows)), key=lambda index: len(rows[index][0])), {}
    for start in range(0, len(order), size):
        indices = order[start : start + size]
        results.update(zip(indices, run([rows[index] for index in indices]), strict=True))
    return [results[index] for index in range(len(rows))]


def _in_best_batches(
    work: Work,
    rows_of: Callable[[list[str]], list[Row]],
    run: Callable[[Sequence[Row]], list],
    by_text: Callable[[list[Row], list], list],
) -> Turn:
    """Turn 0 tries each batch size on rows of middling length."""
    sizes = _GPU_BATCHES if work.on_gpu else _CPU_BATCHES
    best = sizes[0]

    def seconds(rows: Sequence[Row], size: int) -> float:
        began = time.perf_counter()
        in_sorted_batches(run, rows, size)
        return time.perf_counter() - began

    def turn(number: int) -> Done:
        nonlocal best
        texts = work.parts[number or 1].texts
        rows = rows_of(texts)
        if number:
            results = by_text(rows, in_sorted_batches(run, rows, best))
            return Done(len(texts), results, f"batch {best}")
        sample = sorted(rows, key=lambda row: len(row[0]))[len(rows) // 2 :][: max(sizes)]
        if len(tried := [size for size in sizes if size < 2 * len(sample)]) > 1:
            seconds(sample[:best], best)
            best = min(tried, key=functools.partial(seconds, sample))
        return Done(0)

    return turn


def _set_dropout(model: Any, rate: float) -> None:
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = rate


def _precision(work: Work) -> torch.autocast:
    return torch.autocast(
        "cuda" if work.on_gpu else "cpu", torch.bfloat16, work.dtype == "bfloat16"
    )


def _optimizer(model: Any, settings: dict[str, Any]) -> torch.optim.Optimizer:
    rate = settings["learning_rate"] / max(settings["warmup_steps"], 1)
    if settings["algorithm"] == "adafactor":
        return transformers.Adafactor(model.parameters(), rate, relative_step=False)
    betas = (settings["beta1"], settings["beta2"])
    return torch.optim.AdamW(
        model.parameters(), rate, betas, settings["epsilon"], settings["weight_decay"], fused=True
    )


def _arguments(model: Any, batch: dict[str, np.ndarray]) -> dict[str, torch.Tensor]:
    tensor = functools.partial(torch.tensor, dtype=torch.long, device=model.device)
    labels = tensor(np.where(batch["target_mask"], batch["targets"], IGNORED))
    arguments = {"input_ids": tensor(batch["inputs"]), "labels": labels}
    if not model.config.is_encoder_decoder:
        return arguments | {"shift_labels": labels}
    if batch["input_mask"].all():
        return arguments
    return arguments | {"attention_mask": tensor(batch["input_mask"])}
