"""What the gin files in `t5x_configs/t5x/` call, so that T5X trains with our settings.

Nothing here imports T5X: these functions return plain values, and gin hands them over.
"""

import re
from collections.abc import Mapping
from typing import Any

import gin
import jax
import optax
from etils import epath
from flax import traverse_util

from structgen import files
from structgen.errors import InputError, unknown
from structgen.families import FAMILIES
from structgen.families.t5 import T5
from structgen.families.t5 import t5x as t5x_architecture
from structgen.interop import t5x, weight_table
from structgen.settings import schema
from structgen.settings.schema import Optimizer, Packing, Section, SpanCorruption, Training
from structgen.tokens import span_corruption
from structgen.tokens.vocabulary import Vocabulary
from structgen.training import optimizers

_ROW_MULTIPLE = 128
_SECTIONS = {section.__name__: section for section in (*FAMILIES.values(), *schema.SECTIONS)}

# T5X reads gin files into gin's global state, which must therefore know our sections.
with gin.unlock_config():
    for _section in _SECTIONS.values():
        gin.external_configurable(_section, module="structgen", allowlist=schema.bindable(_section))


def _bound(section: type[Section]) -> Section:
    return schema.build_bound(section, gin.get_bindings(f"structgen.{section.__name__}"))


def setting() -> Any:
    """The setting that the gin scope names: `@Training/steps/setting()` is `Training.steps`."""
    section_name, name = gin.current_scope()
    return getattr(_bound(_SECTIONS[section_name]), name)


def activations() -> tuple[str, ...]:
    return t5x_architecture.ACTIVATIONS[t5x_architecture.expressible(_bound(T5), "").activation]


def padded_rows(vocabulary: Vocabulary) -> int:
    """A number of embedding rows that partitions divide."""
    return -(-vocabulary.size // _ROW_MULTIPLE) * _ROW_MULTIPLE


def corpus_settings() -> list[str]:
    """The bindings that decide a corpus's chunks and noise."""
    return [
        f"{section.__name__}.{name} = {value!r}"
        for section in (Packing, SpanCorruption)
        for name, value in vars(_bound(section)).items()
    ]


def corrupted_lengths() -> dict[str, int]:
    lengths = span_corruption.span_lengths(_bound(SpanCorruption))
    return {"inputs": lengths.inputs, "targets": lengths.targets}


def schedule() -> optax.Schedule:
    """T5X only logs this rate. The optimizer applies it."""
    return optimizers.schedule(*_optimizer_settings())


def optimizer() -> optax.GradientTransformation:
    settings, steps = _optimizer_settings()
    built = optimizers.build_optimizer(settings, steps)
    return _with_plain_state(built) if settings.algorithm == "adafactor" else built


def _optimizer_settings() -> tuple[Optimizer, int]:
    settings, steps = _bound(Optimizer), _bound(Training).steps
    if settings.warmup_steps > steps:
        raise InputError(
            f"Optimizer.warmup_steps = {settings.warmup_steps} is more than the run's {steps}"
            " steps. Lower it."
        )
    return settings, steps


def _with_plain_state(inner: optax.GradientTransformation) -> optax.GradientTransformation:
    """T5X has no partitioning rule for Adafactor's small state; a plain list it replicates."""

    def update(gradients: Any, leaves: Any, params: Any = None) -> tuple[Any, Any]:
        state = jax.tree.unflatten(jax.tree.structure(jax.eval_shape(inner.init, params)), leaves)
        updates, state = inner.update(gradients, state, params)
        return updates, jax.tree.leaves(state)

    return optax.GradientTransformation(lambda params: jax.tree.leaves(inner.init(params)), update)


def data_seed(model_dir: str) -> int:
    """T5X reads its data from the start when it resumes, so a resumed run needs a new order."""
    last_step = max(t5x.saved_checkpoints(epath.Path(model_dir)), default=0)
    return _bound(Training).seed + last_step


def output_folder(path: str, vocabulary: Vocabulary, checkpoint: str | None = None) -> str:
    """Checks the run, and stores its vocabulary, which T5X would not, beside what it writes."""
    _refuse_unused_macros()
    if _bound(Training).checkpoint_ratio:
        raise InputError(
            "T5X spaces its checkpoints evenly. Remove Training.checkpoint_ratio, or train with"
            " structgen's own commands."
        )
    folder = epath.Path(path).resolve()
    for other in [folder, *([epath.Path(checkpoint).parent] if checkpoint else [])]:
        stored = t5x.stored_vocabulary(other)
        if stored is not None and stored.fingerprint != vocabulary.fingerprint:
            raise InputError(
                f"{other}: holds a model with another vocabulary than this task's."
                f" Set VOCABULARY to {other / t5x.VOCABULARY}, or choose another folder."
            )
    if checkpoint and epath.Path(checkpoint).parent == folder:
        raise InputError(
            f"{path}: holds CHECKPOINT, whose config.gin T5X would replace. Choose another."
        )
    if jax.process_index() == 0:
        vocabulary.save(files.make_folder(folder) / t5x.VOCABULARY)
        if checkpoint:
            t5x.pass_on_notes(epath.Path(checkpoint).parent, folder)
    return str(folder)


def _refuse_unused_macros() -> None:
    """gin accepts in silence a macro that nothing reads, such as T5X's usual TRAIN_STEPS."""
    config = gin.config_str()
    used = set(re.findall(r"%(\w+)", config))
    for name in sorted(set(re.findall(r"^(\w+) = ", config, re.MULTILINE)) - used):
        raise unknown("gin macro", name, used)


def checkpoint_path(name: str) -> str:
    """The checkpoint that `name` is, or the last one that it holds."""
    if (checkpoint := t5x.find_checkpoint(name)) is None:
        raise InputError(
            f"{name}: holds no T5X checkpoint. Make one with `structgen export --format t5x`."
        )
    return str(checkpoint)


def vocabulary_beside(checkpoint: str) -> str:
    model_dir = epath.Path(checkpoint).parent
    if t5x.stored_vocabulary(model_dir) is None:
        raise InputError(f"{model_dir}: holds no vocabulary. Name one with --gin.VOCABULARY.")
    return str(model_dir / t5x.VOCABULARY)


def same_weights(
    stored: Mapping[str, Any], wanted: Mapping[str, Any], is_resuming: bool = False
) -> Mapping[str, Any]:
    """Refuses a checkpoint of another depth or variant, whose extra layers T5X would drop."""
    weight_table.check_names(_weight_names(stored), _weight_names(wanted), "The T5X checkpoint")
    return stored


def weights_only(
    stored: Mapping[str, Any], wanted: Mapping[str, Any], is_resuming: bool = False
) -> Mapping[str, Any]:
    """Leaves pre-training's step count and optimizer state behind."""
    same_weights(stored, wanted)
    return stored if is_resuming else {"target": stored["target"]}


def _weight_names(state: Mapping[str, Any]) -> list[str]:
    flat = traverse_util.flatten_dict(
        state["target"], is_leaf=lambda _, node: t5x.is_array_spec(node), sep="/"
    )
    return list(flat)
