"""Estimates of a run's time and peak memory on a machine, from its settings alone.

The constants of a TPU's time are fitted to its compiler's cycles for a step of `t5-small-nl8` on
one v5e chip and on eight. A GPU's are assumptions. docs/experiments.md gives the known errors.
"""

import math
from typing import NamedTuple

from structgen.experiments import costs
from structgen.experiments.machines.machine import Machine
from structgen.experiments.plan import Stage
from structgen.families.ngram import NGram
from structgen.inference import bounds
from structgen.models.architecture import Architecture
from structgen.ngrams.kneser_ney import BYTES_PER_NGRAM
from structgen.settings.bindings import Settings, read_settings
from structgen.settings.schema import Classification, Decoding, Layout, Optimizer, Training
from structgen.specs import TaskData

_CORE_FLOPS = 36e9
# What further cores cannot help with: this much of each step, and this share of all.
_SERIAL_FLOPS, _SERIAL_SHARE = 1e9, 0.1
_SHARE_OF_PEAK = 1 / 3
_FLOAT32_SLOWDOWN = {"tpu": 4, "gpu": 8}
# Bytes that a step moves for each parameter, and those that it adds for several chips.
_UPDATE_BYTES, _EXCHANGE_BYTES = 56, 17
_SECONDS_PER_LAYER = {"tpu": 0, "gpu": 5e-4}  # A GPU starts some 200 kernels for each.
_SECONDS_PER_RUN = {"cpu": 2, "tpu": 60, "gpu": 60}  # Data, saves and, on a chip, compiling.

PROCESS_BYTES = 10**9  # Python, its libraries and the compiler.
_PREPARING_BYTES = 6 * 10**9  # The most: for a vocabulary of a billion words.
_LONG_SENTENCE = 32
_SECONDS_PER_NGRAM, _USUAL_WORDS = 2e-7, 10**7  # By benchmarks/ngrams.py.


class Step(NamedTuple):
    """What a device holds at once, in rows of tokens."""

    rows: int
    inputs: int  # 0 for a model without an encoder.
    outputs: int
    number_bytes: int
    has_logits: bool = True


def seconds(run: Stage, machine: Machine, units: int) -> float:
    """On `units` of the machine's cores or chips."""
    if isinstance(run.architecture, NGram):
        return _SECONDS_PER_RUN["cpu"] + _ngram_work(run) * _SECONDS_PER_NGRAM
    model, flops, steps = _model(run), costs.flops(run), costs.steps(run)
    if (chip := machine.chip) is None:
        serial = min(flops, _SERIAL_FLOPS * steps + _SERIAL_SHARE * flops)
        return _SECONDS_PER_RUN["cpu"] + (serial + (flops - serial) / units) / _CORE_FLOPS
    slowdown = _FLOAT32_SLOWDOWN[chip.platform] if _number_bytes(run, machine) == 4 else 1
    moved = model.count_parameters() * (_UPDATE_BYTES + _EXCHANGE_BYTES * (units > 1))
    layers = sum(model.layers_per_token()) * _parts(run, units)
    step = moved / chip.bytes_per_second + layers * _SECONDS_PER_LAYER[chip.platform]
    products = flops * slowdown / (units * _SHARE_OF_PEAK * chip.peak_flops)
    return _SECONDS_PER_RUN[chip.platform] + steps * step + products


def peak_bytes(run: Stage, machine: Machine, units: int) -> int:
    """On each of `units` chips; or, on a CPU, of the arrays in all."""
    if isinstance(run.architecture, NGram):
        return 0 if machine.chip else _ngram_work(run) * BYTES_PER_NGRAM
    model, size = _model(run), _number_bytes(run, machine)
    devices = units if machine.chip else 1
    decoding = _decoding_bytes(run, machine, devices, size)
    if run.settings is None:
        scoring = bounds.SCORED_POSITIONS * 8 * model.vocab_size
        return (4 + _cast_bytes(size)) * model.count_parameters() + max(scoring, decoding)
    layout, algorithm = run.settings[Layout], run.settings[Optimizer].algorithm
    spread = min(layout.model_parallelism, devices)
    stored = state_bytes(model, algorithm) / (devices if layout.shard_parameters else spread)
    step, has_parts = _step(run, devices, size), _parts(run, devices) > 1
    # On a CPU, XLA merges what is recomputed with what was computed, and saves nothing.
    working = step_bytes(model, step, has_parts, layout.rematerialize and bool(machine.chip))
    is_gathered = layout.shard_parameters and devices > spread
    gathered = 4 * model.count_parameters() if is_gathered else 0
    return int(stored + max((working + gathered) / spread, decoding))


def host_bytes(run: Stage, machine: Machine) -> int:
    """Beside a chip, a host holds a copy of what is loaded or saved."""
    if not run.is_run:
        return _PREPARING_BYTES
    if isinstance(run.architecture, NGram):
        return PROCESS_BYTES + _ngram_work(run) * BYTES_PER_NGRAM
    algorithm = run.settings[Optimizer].algorithm if run.settings else ""
    on_device = 0 if machine.chip else peak_bytes(run, machine, 1)
    return PROCESS_BYTES + on_device + state_bytes(_model(run), algorithm)


def _ngram_work(run: Stage) -> int:
    """Its corpus's words times its order. A corpus that is taken whole has no known size."""
    assert isinstance(run.architecture, NGram)
    words = run.labels.get("words")
    return run.architecture.order * (words if isinstance(words, int) else _USUAL_WORDS)


def state_bytes(model: Architecture, algorithm: str) -> int:
    return 4 * (3 if algorithm == "adamw" else 1) * model.count_parameters()


def step_bytes(model: Architecture, step: Step, has_parts: bool, rematerialize: bool) -> int:
    """The gradients, any weights in half precision, and what the backward pass keeps."""
    size, width, layers = step.number_bytes, model.model_dim, model.layers_per_token()
    per_input, per_output = model.weights_per_token()
    # A layer keeps about as many numbers for a token as its matrices have rows or columns.
    numbers = (per_input * step.inputs + per_output * step.outputs) / width
    numbers -= model.vocab_size * step.outputs
    pairs = layers[0] * step.inputs**2 + layers[1] * step.outputs * (step.inputs + step.outputs)
    kept = 1.5 * size * numbers + (4 + size) * model.numbers_per_pair * pairs
    if rematerialize:
        tokens = layers[0] * step.inputs + layers[1] * step.outputs
        kept = min(kept, 2 * kept / max(layers) + size * width * tokens)
    logits = 8 * model.vocab_size * step.outputs if step.has_logits else 0
    gradients = 8 if has_parts else 4  # Those of a part are added to a running sum.
    per_weight = gradients + _cast_bytes(size)
    return int(per_weight * model.count_parameters() + step.rows * (kept + logits))


def _cast_bytes(size: int) -> int:
    """For the copy of a float32 weight that half precision needs."""
    return 0 if size == 4 else size


def examples_at_once(run: Stage, devices: int) -> int:
    assert run.settings
    layout, per_device = run.settings[Layout], _per_device(run, devices)
    return min(per_device, layout.microbatch_size or per_device)


def _per_device(run: Stage, devices: int) -> int:
    assert run.settings
    replicas = max(devices // run.settings[Layout].model_parallelism, 1)
    return math.ceil(_training(run.settings).batch_size / replicas)


def _training(settings: Settings) -> Training | Classification:
    return settings[Training] if Training in settings else settings[Classification]


def _parts(run: Stage, devices: int) -> int:
    if run.settings is None:
        return 0
    return math.ceil(_per_device(run, devices) / examples_at_once(run, devices))


def _step(run: Stage, devices: int, size: int) -> Step:
    assert run.settings
    model, examples = _model(run), examples_at_once(run, devices)
    if Classification in run.settings:
        length = run.settings[Classification].length
        lengths = (0, length) if model.is_causal else (length, 1)
        return Step(examples, *lengths, size, has_logits=False)
    inputs, outputs = costs.lengths(run, _LONG_SENTENCE)
    if model.is_causal:
        return Step(examples, 0, outputs, size)
    per_row = math.gcd(run.settings[Layout].examples_per_row, examples)
    packed = per_row if run.kind == "finetune" else 1
    return Step(examples // packed, inputs * packed, outputs * packed, size)


def _decoding_bytes(run: Stage, machine: Machine, devices: int, size: int) -> int:
    """The cache of a batch, twice in case it is padded or copied, and one step's logits."""
    if run.kind == "finetune" and isinstance(data := run.training.data, TaskData):
        most, limit = data.decoding.batch_size, data.eval_limit
    elif run.kind == "evaluate" and costs.is_task(run):
        most, limit = read_settings("finetune")[Decoding].batch_size, run.scoring.limit
    else:
        return 0
    model = _model(run)
    wanted = limit or most
    rows = min(most, wanted) // devices if machine.chip else min(bounds.DECODED_ROWS_ON_CPU, wanted)
    numbers = min(rows * model.decoding_numbers(2 * _LONG_SENTENCE), bounds.CACHE_BYTES // 4)
    cache = numbers * size
    return 2 * cache + rows * 8 * model.vocab_size + _cast_bytes(size) * model.count_parameters()


def _number_bytes(run: Stage, machine: Machine) -> int:
    if run.settings is None:
        dtype = run.scoring.dtype or "float32"
    elif run.settings.is_precision_open:
        dtype = machine.precision
    else:
        dtype = _training(run.settings).dtype
    return 2 if dtype == "bfloat16" else 4


def _model(run: Stage) -> Architecture:
    assert run.architecture
    return run.architecture
