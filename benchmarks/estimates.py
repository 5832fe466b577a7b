"""The dry run's estimate of a training step's memory, against the compiler's own count.

    python -m benchmarks.estimates
    unshare --net python -m benchmarks.estimates --device v5e-1    # as for `make bench-compile`

Nothing runs, and no weights are made. A CPU gets float32, and an accelerator bfloat16.
"""

import argparse
from pathlib import Path

import jax

from benchmarks.compiled import devices, operations, programs
from structgen.cli.output import print_table
from structgen.experiments.machines import estimates
from structgen.families.sizes import named_architecture
from structgen.settings.bindings import read_settings
from structgen.settings.schema import Layout, Optimizer

# A program of `benchmarks.compiled`, a model, and changes to the settings.
CPU_CASES = (
    ("pretrain", "t5-small-nl2"),
    ("pretrain", "t5-mini", "Training.batch_size = 128"),
    ("finetune", "t5-small-nl2"),
    ("finetune", "t5-large-nl2"),
    ("finetune", "t5-small-nl8"),
    ("gpt2", "gpt2-small-nl2"),
    ("gpt2", "llama-135m-nl4"),
)
# The largest of the built-in experiments, with layers in a loop as on a TPU.
_LOOPED = "Layout.layers = 'looped'"
ACCELERATOR_CASES = (
    ("pretrain", "t5-small-nl2"),
    ("pretrain", "t5-mini", "Training.batch_size = 128", "Layout.rematerialize = True", _LOOPED),
    ("pretrain", "t5-small-nl8", "Training.batch_size = 128", _LOOPED),
    ("finetune", "t5-large-nl8", _LOOPED),
    ("finetune", "t5-base", _LOOPED),
    ("gpt2", "gpt2-small", _LOOPED),
)
_RECIPES = {"gpt2": "language"}
_STEPS = {
    "pretrain": lambda batch, size: estimates.Step(batch, 128, 29, size),
    "finetune": lambda batch, size: estimates.Step(
        batch // 4, 4 * programs.QUESTION, 4 * programs.ANSWER, size
    ),
    "gpt2": lambda batch, size: estimates.Step(batch, 0, 511, size),
}


def estimated(row: str, name: str, gin: list[str], number_bytes: int) -> int:
    _, vocab_size = programs.MODELS[row]
    model = named_architecture(name, vocab_size)
    settings = read_settings(_RECIPES.get(row, row), {"gin": gin})
    layout, batch = settings[Layout], settings.as_dict()["Training"]["batch_size"]
    at_once = min(batch, layout.microbatch_size or batch)
    step = _STEPS[row](at_once, number_bytes)
    working = estimates.step_bytes(model, step, at_once < batch, layout.rematerialize)
    return estimates.state_bytes(model, settings[Optimizer].algorithm) + working


def counted(row: str, name: str, gin: list[str], target: devices.Target, dtype: str) -> int:
    program = programs.lower(row, target.devices, dtype, name, gin)
    return operations.peak_bytes(program.lowered.compile(target.compiler_options))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=("cpu", "v5e-1", "h100"), default="cpu")
    parser.add_argument("--h100", type=Path, help="XLA's description of that card.")
    given = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    target, dtype, size = devices.Target(jax.devices()[:1], {}), "float32", 4
    if given.device != "cpu":
        target, dtype, size = devices.find(given.device, given.h100), "bfloat16", 2
    rows = []
    for row, name, *gin in CPU_CASES if given.device == "cpu" else ACCELERATOR_CASES:
        ours, theirs = estimated(row, name, gin, size), counted(row, name, gin, target, dtype)
        rows.append((row, name, "; ".join(gin), theirs / 1e9, ours / 1e9, ours / theirs))
    print_table(("step", "model", "settings", "compiler, GB", "estimate, GB", "ratio"), rows)


if __name__ == "__main__":
    main()
