"""Depth against width at one parameter count. The paper's deeper models are also larger."""

import dataclasses
import math
from pathlib import PurePath
from typing import cast

from structgen.errors import InputError
from structgen.experiments.draft import SMOKE_VOCAB_SIZE, Draft
from structgen.experiments.experiment import Experiment, t5_study
from structgen.experiments.study import Study
from structgen.families import FAMILIES
from structgen.families.sizes import named_architecture, parse_architecture
from structgen.families.t5 import T5
from structgen.tokens.vocabulary import SENTINELS

TOLERANCE = 0.005


def depth_at_fixed_size() -> Experiment:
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
    return Experiment("depth-at-fixed-size", _plan, defaults, smoke)


def _plan(draft: Draft) -> None:
    study, config = Study(draft), draft.config
    if any(family.__name__ in config for family in FAMILIES.values()):
        raise InputError(
            "A model's settings would make the sizes unequal. Change reference instead."
        )
    text = study.corpus("childes", words=config.childes.words, format=config.childes.format)
    draft.note(
        f"With a full vocabulary, all models have the parameters of {config.reference} to within"
        f" {TOLERANCE:.1%}, embeddings included."
    )
    for depth in config.depths:
        architecture = at_depth(config.reference, depth, config.vocab_size + SENTINELS)
        study.finetune(study.pretrain(architecture, text, vocab_size=config.vocab_size))


def at_depth(reference: str, depth: int, rows: int) -> str:
    """The architecture with `depth` layers a stack, and the size and proportions of `reference`."""
    model = cast(T5, named_architecture(reference, rows))
    if model.is_decoder or depth < 1:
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
