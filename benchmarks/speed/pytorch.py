"""transformers with PyTorch, as a careful user would write it."""

import functools
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from benchmarks.speed.work import WITNESSED_SEQUENCES, Done, Turn, Work

IGNORED = -100


def train(work: Work, compiled: bool = False) -> Turn:
    model, settings = _load(work).train(), work.settings["Optimizer"]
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
        return Done(len(losses), losses[0].item())

    return turn


def decode(work: Work, batch_size: int, as_authors: bool = False) -> Turn:
    """The authors decode in file order, so a few batches stand for all."""
    model = _load(work).eval()

    @torch.inference_mode()
    def turn(number: int) -> Done:
        order = work.shortest_first(number)
        if as_authors:
            order = list(range(WITNESSED_SEQUENCES))
        lengths = {}
        for start in range(0, len(order), batch_size):
            indices = order[start : start + batch_size]
            ids, mask = _padded(work, indices, model.device)
            steps = max(work.gold_lengths[index] for index in indices)
            with _precision(work):
                outputs = model.generate(
                    ids, attention_mask=mask, max_new_tokens=steps, eos_token_id=None
                )
            for index, row in zip(indices, outputs[:, 1:].tolist(), strict=True):
                lengths[index] = len(row[: work.gold_lengths[index]])
        return Done(len(order), np.mean([lengths[i] for i in range(WITNESSED_SEQUENCES)]))

    return turn


def score(work: Work, batch_size: int) -> Turn:
    model = _load(work).eval()

    @torch.inference_mode()
    def turn(number: int) -> Done:
        order = work.shortest_first(number)
        sums = np.empty(len(order))
        for start in range(0, len(order), batch_size):
            indices = order[start : start + batch_size]
            ids, mask = _padded(work, indices, model.device)
            logits = model(ids[:, :-1], use_cache=False).logits
            scores = logits.log_softmax(-1).gather(-1, ids[:, 1:, None])[..., 0]
            sums[indices] = (scores * mask[:, 1:]).sum(1).cpu()
        return Done(len(sums), sums[:WITNESSED_SEQUENCES].mean())

    return turn


def device_peak_bytes() -> int:
    return torch.cuda.max_memory_allocated()


def _load(work: Work) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    is_t5 = transformers.AutoConfig.from_pretrained(work.model).is_encoder_decoder
    kind = transformers.AutoModelForSeq2SeqLM if is_t5 else transformers.AutoModelForCausalLM
    return kind.from_pretrained(work.model).to("cuda" if work.on_gpu else "cpu")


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


def _padded(work: Work, indices: Any, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    rows = [torch.tensor(work.sequences[index]) for index in indices]
    mask = pad_sequence([torch.ones_like(row) for row in rows], batch_first=True)
    return pad_sequence(rows, batch_first=True).to(device), mask.to(device)
