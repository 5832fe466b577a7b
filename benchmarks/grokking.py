"""Times a step of the structural-grokking model, beside the same step in PyTorch.

python benchmarks/grokking.py [--task TASK] [--steps N] [--gin BINDING ...] [--seeds N] [--pytorch]
"""

import argparse
import functools
import time

import jax
import jax.numpy as jnp
import numpy as np

from structgen.interop.starting_point import NamedModel, Start
from structgen.settings.schema import Examples, Layout, Optimizer, Training
from structgen.specs import StartSpec
from structgen.stages.options import Command
from structgen.tasks import open_task
from structgen.tasks.encoding import encode_examples
from structgen.tokens.batches import Batches
from structgen.tokens.pairs import JoinedPairBatches
from structgen.training import feed, loop, precision
from structgen.training.trainer import Trainer


def ours(start: Start, trainer: Trainer, plain: Batches, steps: range) -> float:
    stream, state = trainer.packed(plain), trainer.initial_state(start.params(0))
    batches = [stream.read(step) for step in steps]
    for batch in {batch["inputs"].shape: batch for batch in batches}.values():  # To compile.
        state, _ = trainer.update(trainer.for_steps(state), [batch], 0)
    jax.block_until_ready(state)
    began = time.perf_counter()
    jax.block_until_ready(list(loop.advance(trainer, stream, state, steps, lambda lines: None)))
    seconds = time.perf_counter() - began
    filled = sum(b["target_mask"].sum() for b in batches) / sum(b["inputs"].size for b in batches)
    print(f"structgen: {1 - filled:.0%} padding")
    return seconds


def vmapped(start: Start, trainer: Trainer, plain: Batches, steps: range, seeds: int) -> float:
    """For all `seeds` in one program. They start from their own weights, and share the batches."""
    firsts = [trainer.for_steps(trainer.initial_state(start.params(n))) for n in range(seeds)]
    states = jax.tree.map(lambda *arrays: jnp.stack(arrays), *firsts)
    blocks = feed.blocks(trainer, trainer.packed(plain), steps)
    dispatches = [each for block in blocks for each in block.dispatches(block.steps)]
    for _ in ("compiling", "timed"):
        began = time.perf_counter()
        for placed, part in dispatches:
            dispatch = functools.partial(trainer.dispatch, placed=placed, steps=part)
            states, _ = jax.vmap(dispatch)(states)
        jax.block_until_ready(states)
    return time.perf_counter() - began


def pytorch(start: Start, plain: Batches, steps: range) -> float:
    """Each batch is padded to its longest row, as in the study's code, and AdamW is fused."""
    import torch

    size = start.architecture.record()
    table = torch.nn.Embedding(size["vocab_size"], size["model_dim"])
    head = torch.nn.Linear(size["model_dim"], size["vocab_size"])
    layer = torch.nn.TransformerEncoderLayer(
        size["model_dim"], size["heads"], size["feed_forward_dim"], batch_first=True
    )
    body = torch.nn.TransformerEncoder(layer, size["layers"])
    weights = list(torch.nn.ModuleList([table, body, head]).parameters())
    optimizer = torch.optim.AdamW(weights, 1e-5, weight_decay=0, fused=True)

    def update(step: int) -> None:
        batch = plain.read(step)
        length = int(batch["target_mask"].sum(axis=1).max())
        ids, targets, real = (
            torch.tensor(np.ascontiguousarray(batch[name][:, :length]))
            for name in ("inputs", "targets", "target_mask")
        )
        logits = head(
            body(table(ids), torch.nn.Transformer.generate_square_subsequent_mask(length))
        )
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits[real], targets[real].long()).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1)
        optimizer.step()

    update(0)
    began = time.perf_counter()
    for step in steps:
        update(step)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="vanilla-base")
    parser.add_argument("--task", default="question-do")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--gin", action="append", default=[])
    parser.add_argument("--seeds", type=int, help="time this many under vmap too")
    parser.add_argument("--pytorch", action="store_true", help="time PyTorch too")
    arguments = parser.parse_args()
    command, splits = (
        Command(arguments.model, (), {"gin": arguments.gin}),
        open_task(arguments.task).splits(),
    )
    settings, steps = precision.settled(command.settings("grokking"), None), range(arguments.steps)
    model = NamedModel(StartSpec(arguments.model, architecture=settings[command.family]))
    start = model.start(model.task_vocabulary(splits, settings[Examples], None), None)
    train = encode_examples(splits["train"], start.vocabulary)
    plain = JoinedPairBatches(train.prompts, train.targets, 0, settings[Training].batch_size, True)
    network = start.architecture.network(settings[Training].dtype)
    trainer = Trainer(network, settings[Training], settings[Optimizer], settings[Layout])
    print(f"structgen: {1000 * ours(start, trainer, plain, steps) / len(steps):.2f} ms a step")
    if seeds := arguments.seeds:
        one, several = (vmapped(start, trainer, plain, steps, count) for count in (1, seeds))
        print(f"{seeds} seeds under vmap: {seeds * one / several:.2f} times as fast as in turn")
    if arguments.pytorch:
        print(f"PyTorch: {1000 * pytorch(start, plain, steps) / len(steps):.2f} ms a step")


if __name__ == "__main__":
    main()
