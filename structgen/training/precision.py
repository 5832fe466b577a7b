"""The precision that a run trains in, when its settings leave that open."""

import logging

from etils import epy

from structgen.settings.bindings import Settings
from structgen.settings.schema import Precision, Training
from structgen.training.run_folder import RunFolder

with epy.lazy_imports():
    import jax

    from structgen.training import sharding

logger = logging.getLogger(__name__)

# NVIDIA's GPUs before Ampere, such as the V100 and T4, only imitate bfloat16.
_FIRST_WITH_BFLOAT16 = 8


def of_devices() -> Precision:
    """What new work takes on this machine."""
    sharding.start_devices()
    device = jax.devices()[0]
    generation = str(getattr(device, "compute_capability", "")).partition(".")[0]
    is_old = generation.isdecimal() and int(generation) < _FIRST_WITH_BFLOAT16
    return "float32" if device.platform == "cpu" or is_old else "bfloat16"


def settled(settings: Settings, run: RunFolder | None) -> Settings:
    """`settings` in the precision that they choose, else the run's own, else the devices'."""
    if not (run and run.exists() and settings.is_precision_open):
        return settings.with_default_precision(of_devices())
    begun_in = run.record().settings.get("Training", {}).get("dtype", Training.dtype)
    if not run.is_finished():
        note_if_foreign(run.path, begun_in)
    return settings.with_default_precision(begun_in)


def note_if_foreign(folder: object, begun_in: Precision) -> None:
    if begun_in != (usual := of_devices()):
        logger.info(
            f"{folder} keeps to {begun_in}, as it began. A new --out would take {usual} here."
        )
