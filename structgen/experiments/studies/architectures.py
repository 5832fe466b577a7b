"""The shape of a T5: section 5 of Mueller and Linzen (2023), and depth at a fixed size."""

import dataclasses
import math
from pathlib import PurePath
from typing import cast

from structgen.errors import InputError
from structgen.experiments import stand_ins
from structgen.experiments.plan import Given, Lineage, Stage
from structgen.experiments.planning import paths, vocabularies
from structgen.experiments.planning.draft import Draft
from structgen.experiments.planning.experiment import Experiment, finetuning, t5_study
from structgen.experiments.planning.models import PlannedModel, untrained
from structgen.experiments.planning.study import Study
from structgen.experiments.planning.vocabularies import SMOKE_VOCAB_SIZE
from structgen.families import FAMILIES
from structgen.families.sizes import named_architecture, parse_architecture
from structgen.families.t5 import T5
from structgen.tokens.vocabulary import SENTINELS

_VARIANTS = {
    "nl": (2, 4, 8),
    "el": (2, 4, 6, 8),
    "dl": (2, 4, 6, 8),
    "dm": (256, 512),
    "ff": (1000, 2000),
    "kv": (16, 32),
    "nh": (8,),
}
_BASES = ("t5-base", "t5-smoke")
TOLERANCE = 0.005


def architectures() -> Experiment:
    """The public checkpoints of Tay et al. (2022): Figures 3, 4, 6 and 7."""
    sizes = [f"t5-{size}" for size in ("tiny", "mini", "small", "base")]
    variants = [f"t5-base-{key}{value}" for key, values in _VARIANTS.items() for value in values]
    defaults = {
        "architectures": (*sizes, *variants),
        "checkpoints": "google",  # Their owner on the hub, or a folder of downloads.
        "downstream": "",
        **finetuning(),
        "seeds": (1,),
        "finetune.mean_from_step": 1000,  # As the authors' plots do.
    }
    small = ["t5-smoke", "t5-smoke-nl1", "t5-smoke-dl1", "t5-smoke-dm32"]
    smoke = {"architectures": small, "tasks": ("question",), "seeds": (1,)}
    return Experiment("architectures", _plan_public, defaults, smoke, "architectures")


def _plan_public(draft: Draft) -> None:
    config = draft.config
    if "shuffled" in config.controls or _has_model_settings(draft):
        raise InputError(
            "The public checkpoints are already trained, so they have no shuffled control and take"
            " no settings of a model. The genre experiment has both."
        )
    if config.downstream:
        from structgen.reporting.downstream import read_downstream  # Slow to import.

        read_downstream(draft.inputs.table(config.downstream))
    for name in config.architectures:
        model = untrained(draft, name)
        source = _stand_in(draft, model) if draft.is_smoke else _public(draft, model)
        pretraining = "stand-in" if draft.is_smoke else "c4"
        labels = {**model.labels, "component": _component(model.title), "pretraining": pretraining}
        trained = model.made_by(source, labels=labels, lineage=Lineage((pretraining,)))
        Study(draft).finetune([trained])


def _public(draft: Draft, model: PlannedModel) -> Given:
    name = model.title.replace("t5-", "t5-efficient-", 1)
    return draft.inputs.pretrained(f"{draft.config.checkpoints.rstrip('/')}/{name}", "model")


def _stand_in(draft: Draft, model: PlannedModel) -> Stage:
    draft.note("Small local checkpoints with random weights stand in for google/t5-efficient-*.")
    text = Study(draft).corpus("c4")
    name = f"vocab/{text.title}_v{SMOKE_VOCAB_SIZE}"
    vocabulary = vocabularies.trained(draft, name, [text.stage], SMOKE_VOCAB_SIZE)
    spec = stand_ins.RandomCheckpoint(model.source, vocabulary)
    name = f"stand-ins/{model.title}"
    return draft.add(Stage("stand-in", name, stand_ins.RandomCheckpoint.write, spec))


def _component(name: str) -> str:
    """The one dimension in which `name` differs from base; otherwise "base" or "size"."""
    if name in _BASES:
        return "base"
    start, _, change = name.rpartition("-")
    return change[:2] if start in _BASES else "size"


def depth_at_fixed_size() -> Experiment:
    """Depth against width at one parameter count. The paper's deeper models are also larger."""
    defaults = {
        "reference": "t5-small-nl8",
        "depths": (2, 4, 8, 16, 32),
        "vocab_size": 8192,
        "childes.words": "all",
        "childes.format": "",
        **t5_study(),
    }
    smoke = {
        "reference": "t5-smoke-nl1",
        "depths": (1, 2),
        "vocab_size": SMOKE_VOCAB_SIZE,
        "tasks": ("question",),
    }
    return Experiment("depth-at-fixed-size", _plan_depths, defaults, smoke)


def _plan_depths(draft: Draft) -> None:
    study, config = Study(draft), draft.config
    if _has_model_settings(draft):
        raise InputError(
            "A model's settings would make the sizes unequal. Change reference instead."
        )
    text = study.corpus("childes", words=config.childes.words, format=config.childes.format)
    draft.note(
        f"With a full vocabulary, all models have the parameters of {config.reference} to within"
        f" {TOLERANCE:.1%}, embeddings included."
    )
    for depth in config.depths:
        rows = vocabularies.size_as_set(draft, config.vocab_size) + SENTINELS
        architecture = at_depth(config.reference, depth, rows)
        study.finetune(study.pretrain(architecture, text, vocab_size=config.vocab_size))


def _has_model_settings(draft: Draft) -> bool:
    groups = (paths.ARCHITECTURE, *(family.__name__ for family in FAMILIES.values()))
    return any(paths.within(draft.values, group) for group in groups)


def at_depth(reference: str, depth: int, rows: int) -> str:
    """The architecture with `depth` layers a stack, and the size and proportions of `reference`."""
    model = cast(T5, named_architecture(reference, rows))
    if not model.is_encoder_decoder or depth < 1:
        raise InputError("reference must be a T5, and each of depths at least 1.")
    if model.encoder_layers == model.decoder_layers == depth:
        return reference
    target = model.count_parameters()
    layered = dataclasses.replace(model, encoder_layers=depth, decoder_layers=depth)
    # Whole heads come near the size, and the feed-forward width makes up the rest.
    widths = (_with_heads(layered, heads) for heads in range(1, model.heads * 8))
    nearest = min(widths, key=lambda other: abs(math.log(other.count_parameters() / target)))
    inner = range(1, 4 * nearest.feed_forward_dim)
    # In a name, a multiple of 1,000 would stand for one of 1,024.
    sized = (dataclasses.replace(nearest, feed_forward_dim=n) for n in inner if n % 1000)
    best = min(sized, key=lambda other: abs(other.count_parameters() - target))
    size = PurePath(parse_architecture(reference).file).stem
    name = f"{size}-nl{depth}-dm{best.model_dim}-ff{best.feed_forward_dim}-nh{best.heads}"
    if best.head_dim != getattr(named_architecture(size, rows), "head_dim", None):
        name += f"-kv{best.head_dim}"
    if abs(named_architecture(name, rows).count_parameters() / target - 1) > TOLERANCE:
        raise InputError(f"No model of {depth} layers is the size of {reference}. Drop that depth.")
    return name


def _with_heads(model: T5, heads: int) -> T5:
    return dataclasses.replace(
        model,
        heads=heads,
        model_dim=max(1, model.model_dim * heads // model.heads),
        feed_forward_dim=max(1, model.feed_forward_dim * heads // model.heads),
    )
