"""An n-gram model in a plan: one run for each text, whatever the seeds and training settings."""

from collections.abc import Mapping

from structgen.errors import InputError
from structgen.experiments.plan import Given, Input, Stage
from structgen.experiments.planning.axes import Labels
from structgen.experiments.planning.draft import Draft
from structgen.experiments.planning.models import PlannedModel
from structgen.experiments.planning.recipes import Changes, Recipe
from structgen.settings.bindings import read_settings
from structgen.specs import NGramSpec, StartSpec, TextData
from structgen.stages.counting import run_counting


def recipe(
    model: PlannedModel, changes: Changes, options: Mapping[str, object], *, on_structure: bool
) -> Recipe:
    """`changes` may hold settings of `Packing`. None of `options` may be in use."""
    if model.blank or on_structure:
        raise InputError(
            f"{model.title}: an n-gram model is counted once, on text. Give pretrain a size such as"
            " ngram-5, and all of the corpora."
        )
    for name in (name for name, value in options.items() if value):
        raise InputError(f"{name} has no effect on {model.title}, an n-gram model. Drop it.")
    return Recipe("ngram", read_settings("ngram", changes=changes), {}, is_keeping_asked=False)


def counted(
    draft: Draft,
    model: PlannedModel,
    data: TextData[Input],
    vocabulary: Stage | Given | None,
    title: str,
    labels: Labels,
) -> PlannedModel:
    name, cell = f"{model.title}_{title}", {**model.labels, **labels}
    start = StartSpec[Input](
        model.source, vocabulary, architecture=model.architecture.with_vocab_size(1)
    )
    stage = Stage(
        "pretrain",
        f"pretrain/{name}",
        run_counting,
        NGramSpec(start, data),
        cell,
        architecture=model.architecture,
        lineage=model.lineage,
    )
    return model.made_by(draft.add(stage), title=name, labels=cell)
