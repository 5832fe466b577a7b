"""Whether a machine trains correctly, and how fast it multiplies."""

import contextlib
import functools
import importlib.metadata
import logging
import os
import re
import secrets
import time
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from etils import epath
from jax.experimental import multihost_utils

from structgen import files, hosts
from structgen.errors import InputError, TrainingError
from structgen.families.sizes import named_architecture
from structgen.models import networks
from structgen.models.dropout import Dropout
from structgen.settings.schema import Layout, Optimizer, Precision, Training
from structgen.tokens.batches import Batch
from structgen.training import checkpoints, chips, precision, run_folder, sharding
from structgen.training.saver import Saver
from structgen.training.trainer import Trainer
from structgen.training.update import State, summed_loss

logger = logging.getLogger(__name__)

# Of the relative errors of a step's loss and update. A wrong gradient gives errors near 1.
TOLERANCES: dict[Precision, float] = {"float32": 5e-3, "bfloat16": 0.15}

_MODEL = "t5-smoke-el1-dl2"  # A loop over one layer would be compiled away, and so not be tried.
_VOCABULARY, _LENGTH, _ROWS_PER_DEVICE, _DROPOUT = 256, 16, 8, 0.1
# With this epsilon, the first update is -g / (|g| + 1): it follows the gradient, not just its sign.
_OPTIMIZER = Optimizer("adamw", 1.0, 0, "constant", epsilon=1.0)
_SECONDS_OF_PRODUCTS = 1.0
_LOW_SHARE = 0.3
_REINSTALL = "Install the tested versions, with pip install -c constraints.txt, and check again."

Record = dict[str, Any]


def check(*, out: files.PathLike | None = None) -> Record:
    """Tries this machine. Whatever is wrong is listed under `problems`, each with a remedy.

    A checkpoint is written under the folder `out`, by default a temporary one, and removed.
    Several hosts must share that folder, and save nothing without it.
    """
    started = time.monotonic()
    sharding.start_devices()
    dtype, problems = precision.of_devices(), list(_idle_accelerators())
    with _trial_folder(out) as folder:
        logger.info("Comparing a training step with the CPU's")
        trial = _Trial()
        steps = {name: trial.step_errors(name) for name in TOLERANCES}
        problems += [_wrong_step(name, step) for name, step in steps.items() if not step["agrees"]]
        logger.info("Saving and resuming" if folder else "Not saving: several hosts need --out")
        failure = trial.resuming_failure(dtype, folder) if folder else None
        problems += [failure] if failure else []
    logger.info("Timing matrix products")
    speed = _speed(dtype)
    counts = np.ravel(multihost_utils.process_allgather(np.int32(len(problems))))
    others = [index for index in np.flatnonzero(counts) if index != jax.process_index()]
    problems += [f"Host {index} has a problem. See its log." for index in others]
    environment = run_folder.environment()
    return {
        "ok": not problems,
        "problems": problems,
        "platform": jax.default_backend(),
        **environment,
        "packages": environment["packages"] | _runtimes(),
        "dtype": dtype,
        "steps": steps,
        "resumes": not failure if folder else None,
        **speed,
        "seconds": time.monotonic() - started,
    }


def _idle_accelerators() -> Iterator[str]:
    """JAX falls back to the CPU, and a job then runs a hundred times too slowly."""
    if jax.default_backend() != "cpu" or _is_cpu_asked_for():
        return
    from jax._src import hardware_utils  # JAX has no public way to see a chip that it cannot use.

    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    for name, extra, is_present in (
        ("TPU", "tpu", hardware_utils.num_available_tpu_chips_and_device_id()[0]),
        ("GPU", "cuda", hardware_utils.has_visible_nvidia_gpu() and not is_hidden),
    ):
        if is_present:
            yield (
                f"This machine seems to have a {name}, and JAX runs on its CPU. Install the extra,"
                f' as in pip install ".[{extra}]", or set STRUCTGEN_PLATFORM=cpu.'
            )


def _is_cpu_asked_for() -> bool:
    return jax.config.values["jax_platforms"] == "cpu"


def _runtimes() -> dict[str, str]:
    installed = importlib.metadata.distributions()
    return {
        d.name: d.version for d in installed if re.match(r"libtpu|jax.(cuda|rocm)", d.name or "")
    }


@contextlib.contextmanager
def _trial_folder(out: files.PathLike | None) -> Iterator[epath.Path | None]:
    """It is hidden, so that a job may use `out` at the same time."""
    if out is None:
        with contextlib.nullcontext() if hosts.are_several() else files.scratch_folder() as scratch:
            yield scratch
        return
    number = multihost_utils.broadcast_one_to_all(np.int32(secrets.randbits(31)))
    mark = epath.Path(out, f".check-{number}", "mark")
    if hosts.is_primary():
        files.write_text(mark, "")
    try:
        hosts.wait_for_all("marked")
        if not np.all(multihost_utils.process_allgather(np.int32(mark.exists()))):
            raise InputError(f"{out}: only some hosts see it. Use shared storage.")
        yield mark.parent
        hosts.wait_for_all("tried")
    finally:
        if hosts.is_primary():
            mark.parent.rmtree()


class _Trial:
    """A tiny T5 on all devices, and the same step worked out on this host's CPU alone."""

    def __init__(self) -> None:
        try:
            cpu = jax.local_devices(backend="cpu")[0]
        except RuntimeError:
            raise InputError("JAX_PLATFORMS leaves no CPU to compare with. Add ,cpu.") from None
        self.architecture = named_architecture(_MODEL, _VOCABULARY)
        self.batch = _random_batch(_ROWS_PER_DEVICE * jax.device_count())
        network = self.architecture.network()

        def mean_loss(params: networks.Params, batch: networks.Arrays) -> jax.Array:
            dropout = Dropout(batch["dropout_seeds"], _DROPOUT)
            return summed_loss(network, params, batch, dropout) / batch["target_mask"].sum()

        with jax.default_device(cpu):
            self.params = jax.device_get(networks.random_params(network, 0))
            loss, gradients = jax.jit(jax.value_and_grad(mean_loss))(self.params, self.batch)
        self.loss, gradient = float(loss), _flat(gradients)
        self.update = -gradient / (np.abs(gradient) + 1)

    def step_errors(self, dtype: Precision) -> Record:
        trainer = self._trainer(dtype)
        state, loss = self._step(trainer, trainer.initial_state(self.params), 0)
        errors = {
            "loss_error": _error(loss, self.loss),
            "update_error": _error(_flat(state.params) - _flat(self.params), self.update),
        }
        agrees = all(error is not None and error <= TOLERANCES[dtype] for error in errors.values())
        return {**errors, "tolerance": TOLERANCES[dtype], "agrees": agrees}

    def resuming_failure(self, dtype: Precision, home: epath.Path) -> str | None:
        """Saves as a run does, with the next step under way, and makes that step again."""
        trainer, folder = self._trainer(dtype), home / "checkpoints"
        state, _ = self._step(trainer, trainer.initial_state(self.params), 0)
        saved = _flat(state)
        try:
            with Saver(folder, trainer.training) as saver:
                saver.save(1, state)
                _, loss = self._step(trainer, state, 1)
            hosts.wait_for_all("saved")
            state = checkpoints.restore(folder, 1, trainer.abstract_state())
        except (InputError, TrainingError) as error:
            if hosts.are_several():
                raise  # The others may be waiting for this one.
            return f"A checkpoint failed: {error.__cause__ or error}. Check {home.parent}'s disk."
        is_same = np.array_equal(_flat(state), saved, equal_nan=True)
        _, again = self._step(trainer, state, 1)
        if is_same and np.isclose(again, loss, rtol=1e-4, equal_nan=True):
            return None
        return f"A checkpoint under {home.parent} came back changed. Try other storage."

    def _trainer(self, dtype: Precision) -> Trainer:
        training = Training(2, len(self.batch["inputs"]), 1, 0, _DROPOUT, dtype)
        return Trainer(self.architecture.network(dtype), training, _OPTIMIZER, Layout())

    def _step(self, trainer: Trainer, state: State, step: int) -> tuple[State, float]:
        rows = {name: array[trainer.own_rows] for name, array in self.batch.items()}
        state, metrics = trainer.update(trainer.for_steps(state), [rows], step)
        return trainer.as_stored(state), float(jax.device_get(metrics["loss"])[0])


def _random_batch(rows: int) -> Batch:
    draw = np.random.default_rng(0)
    # With few distinct targets, the examples' gradients add up and do not cancel.
    inputs, targets = draw.integers(2, 10, (2, rows, _LENGTH), np.int32)
    mask = np.arange(_LENGTH) < draw.integers(_LENGTH // 2, _LENGTH + 1, (rows, 1))
    batch = {"inputs": inputs, "input_mask": mask, "targets": targets, "target_mask": mask}
    return batch | {"dropout_seeds": draw.integers(2**32, size=rows, dtype=np.uint32)}


def _flat(tree: Any) -> np.ndarray:
    leaves = jax.tree.leaves(tree)
    whole = (sharding.fetch(leaf) if isinstance(leaf, jax.Array) else leaf for leaf in leaves)
    return np.concatenate([np.ravel(array) for array in whole], dtype=np.float64)


def _error(found: float | np.ndarray, expected: float | np.ndarray) -> float | None:
    """Relative to the size of the whole. It is None if not finite, which JSON cannot hold."""
    error = float(np.linalg.norm(np.subtract(found, expected)) / np.linalg.norm(expected))
    return error if np.isfinite(error) else None


def _wrong_step(dtype: Precision, step: Record) -> str:
    errors = (step["loss_error"], step["update_error"])
    how = "is not finite" if None in errors else f"is {max(errors):.1%} off the CPU's"
    return (
        f"A training step in {dtype} {how}, and rounding explains {step['tolerance']:.1%}. Unset"
        f" XLA_FLAGS and LIBTPU_INIT_ARGS. {_REINSTALL} If it stays, use another machine."
    )


def _speed(dtype: Precision) -> Record:
    """Of this host's slowest device, since a step waits for that one."""
    device, rate = min(
        ((device, _product_rate(device, dtype)) for device in jax.local_devices()),
        key=lambda measured: measured[1],
    )
    chip = chips.chip_of(device.device_kind)
    share = rate / chip.peak_flops if chip else None
    if share is not None and share < _LOW_SHARE:
        logger.warning(f"{device} reaches {share:.0%} of its peak. Is another program using it?")
    return {"flops": rate, "peak_flops": chip and chip.peak_flops, "share_of_peak": share}


@functools.partial(jax.jit, static_argnums=1)
def _products(matrix: jax.Array, count: int) -> jax.Array:
    """Enough of them that a dispatch does not count."""
    return functools.reduce(functools.partial(jax.lax.dot, precision="highest"), [matrix] * count)


def _product_rate(device: jax.Device, dtype: Precision) -> float:
    """FLOP/s of large matrix products, in the quickest of several turns."""
    size, factors = (1024, 3) if device.platform == "cpu" else (4096, 33)
    values = np.random.default_rng(0).standard_normal((size, size), np.float32) / size**0.5
    matrix = jax.device_put(values, device).astype(dtype)
    _products(matrix, factors).block_until_ready()
    turns: list[float] = []
    while sum(turns) < _SECONDS_OF_PRODUCTS:
        start = time.perf_counter()
        _products(matrix, factors).block_until_ready()
        turns.append(time.perf_counter() - start)
    return 2 * size**3 * (factors - 1) / min(turns)
