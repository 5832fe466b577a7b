"""Section 5 of Mueller and Linzen (2023): the public checkpoints of Tay et al. (2022)."""

from structgen.errors import InputError
from structgen.experiments import stand_ins
from structgen.experiments.draft import SMOKE_VOCAB_SIZE, Draft, PlannedModel
from structgen.experiments.experiment import Experiment, finetuning
from structgen.experiments.plan import Given, Lineage, Stage
from structgen.experiments.study import Study
from structgen.families import FAMILIES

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


def architectures() -> Experiment:
    """Figures 3, 4, 6 and 7."""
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
    changes = ("", "-nl1", "-dl1", "-dm32")
    smoke = {
        "architectures": [f"t5-smoke{change}" for change in changes],
        "tasks": ("question",),
        "seeds": (1,),
    }
    return Experiment("architectures", _plan, defaults, smoke, "architectures")


def _plan(draft: Draft) -> None:
    config = draft.config
    if "shuffled" in config.controls or any(
        family.__name__ in config for family in FAMILIES.values()
    ):
        raise InputError(
            "The public checkpoints are already trained, so they have no shuffled control and take"
            " no settings of a model. The genre experiment has both."
        )
    if config.downstream:
        from structgen.eval.report import read_downstream  # Slow to import.

        read_downstream(config.downstream)
    for name in config.architectures:
        model = draft.untrained(name)
        source = _stand_in(draft, model) if draft.is_smoke else _public(draft, model)
        pretraining = "stand-in" if draft.is_smoke else "c4"
        labels = {**model.labels, "component": _component(model.title), "pretraining": pretraining}
        Study(draft).finetune(
            [model.made_by(source, labels=labels, lineage=Lineage((pretraining,)))]
        )


def _public(draft: Draft, model: PlannedModel) -> Given:
    name = model.title.replace("t5-", "t5-efficient-", 1)
    return draft.inputs.pretrained(f"{draft.config.checkpoints.rstrip('/')}/{name}", "model")


def _stand_in(draft: Draft, model: PlannedModel) -> Stage:
    draft.note("Small local checkpoints with random weights stand in for google/t5-efficient-*.")
    text = Study(draft).corpus("c4")
    name = f"vocab/{text.title}_v{SMOKE_VOCAB_SIZE}"
    vocabulary = draft.vocabulary(name, [text.stage], SMOKE_VOCAB_SIZE)
    arguments = {"architecture": model.source, "vocab": vocabulary}
    name = f"stand-ins/{model.title}"
    return draft.add(Stage("stand-in", name, stand_ins.write_checkpoint, arguments))


def _component(name: str) -> str:
    """The one dimension in which `name` differs from base; otherwise "base" or "size"."""
    if name in _BASES:
        return "base"
    start, _, change = name.rpartition("-")
    return change[:2] if start in _BASES else "size"
