"""The n-gram models that the setting `ngram` adds to any plan.

There is one for each text and vocabulary that a network is pre-trained on. It is scored as those
networks are, and on which rule it prefers for each task that they learn.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from structgen.conditions import EDITS
from structgen.contrasts import Label
from structgen.errors import InputError
from structgen.eval.measures.preference import Preference
from structgen.eval.pairs.minimal_pairs import MinimalPairs
from structgen.eval.words.syntaxgym import SyntaxGym
from structgen.experiments.plan import Checkpoint, Given, Input, Lineage, Stage, with_needs
from structgen.experiments.planning import axes, counting, paths, scoring, vocabularies
from structgen.experiments.planning.axes import Labels
from structgen.experiments.planning.draft import Draft
from structgen.experiments.planning.inputs import SCORED_ON_TEXT
from structgen.experiments.planning.models import PlannedModel, slug, untrained
from structgen.settings.schema import Packing
from structgen.specs import EvaluateSpec, SuiteSpec, TaskData, TextData, TrainSpec
from structgen.stages.evaluation import SUITES

_SUITED = (MinimalPairs, SyntaxGym, Preference, *SCORED_ON_TEXT)
_OF_MASKED_MODELS = ("pll", "pll-word", "holistic")
_OF_THE_TEXT = ("pretraining", "words", EDITS, f"{paths.CORPUS}_", *vocabularies.LABELS)


def add(draft: Draft) -> None:
    """It follows the plan, once its vocabularies are settled."""
    if not (order := draft.settings.get(paths.NGRAM)):
        return
    runs = draft.runs
    networks = [run for run in runs if _is_network_on_text(run)]
    if not networks:
        raise InputError(f"{paths.NGRAM}: this experiment pre-trains no network on text. Drop it.")
    draft.enter(axes.Cell())
    blank, by_text = untrained(draft, f"ngram-{order}"), dict[object, PlannedModel]()
    has_several_kinds = len({_kind(run) for run in networks}) > 1
    counted = {}
    # A run from random weights has the labels of its text alone, so it is the one to copy.
    for run in sorted(networks, key=lambda run: run.training.start.architecture is None):
        key = (_corpora(run), _vocabulary(run), run.training.start.vocab_size)
        if key not in by_text:
            kind = {"vocabulary_kind": _kind(run)} if has_several_kinds else {}
            by_text[key] = _counted_like(draft, blank, run, kind)
        counted[run] = by_text[key]
    for run in runs:
        if network := next((r for r in with_needs([run])[::-1] if r in counted), None):
            for suite, labels in _scored_on(run, network):
                task = {"task": labels.pop("task")} if "task" in labels else {}
                cell = {"suite": str(suite.suite), **task}
                stage = scoring.evaluation_of(counted[network].in_cell(labels), suite, cell)
                if stage.name.lower() not in draft.stages:  # Many networks stand behind one.
                    draft.add(stage)


def _is_network_on_text(run: Stage) -> bool:
    is_trained = isinstance(run.spec, TrainSpec) and run.text is not None
    return is_trained and all(getattr(c, "kind", None) != "structures" for c in _corpora(run))


def _corpora(run: Stage) -> tuple[Input, ...]:
    """A count has no order, so a curriculum or a mixture is simply all of its text."""
    assert run.text
    first = run.text.corpus
    return (*(first if isinstance(first, tuple) else [first]), *run.text.then_corpus)


def _vocabulary(run: Stage) -> Stage | Given | None:
    """A model that is trained further keeps the one that it came with."""
    start = run.training.start
    source = start.vocab or (None if start.vocab_size or start.architecture else start.model)
    source = source.run if isinstance(source, Checkpoint) else source
    if isinstance(source, Stage) and source.is_run:
        return _vocabulary(source)
    return None if isinstance(source, str) else source


def _kind(run: Stage) -> str:
    assert run.architecture
    return run.architecture.vocabulary_kind


def _counted_like(draft: Draft, blank: PlannedModel, run: Stage, kind: Labels) -> PlannedModel:
    text, corpora, vocabulary = run.text, _corpora(run), _vocabulary(run)
    assert text
    packing = counting.recipe(blank, None, {}, on_structure=False).settings[Packing]
    packing = dataclasses.replace(packing, held_out_share=text.packing.held_out_share)
    labels = {name: value for name, value in run.labels.items() if name.startswith(_OF_THE_TEXT)}
    labels.pop("pretraining_seed")
    title = "+".join(_stem(corpus).removesuffix(".txt") for corpus in corpora)
    title += f"_{_stem(vocabulary).removeprefix(f'{title}_')}" if vocabulary else ""
    lineage = run.lineage
    if run.training.start.architecture is None or lineage.control == "none":  # Of this text alone.
        names = [str(c.labels.get("pretraining")) for c in corpora if isinstance(c, Stage)]
        labels["pretraining"], lineage = (
            "+".join(names),
            Lineage(tuple(names), None, lineage.condition),
        )
    model = dataclasses.replace(blank, lineage=lineage)
    data = TextData(packing, corpora, held_out=text.held_out)
    return counting.counted(draft, model, data, vocabulary, title, {**kind, **labels})


def _stem(source: Input) -> str:
    assert not isinstance(source, Checkpoint)
    return (
        PurePath(source.name).name
        if isinstance(source, Stage)
        else slug(PurePath(source.path).name)
    )


def _scored_on(run: Stage, network: Stage) -> Iterator[tuple[SuiteSpec[Input], dict[str, Label]]]:
    """What suits an n-gram model of all that `run` scores, with the labels that tell it apart."""
    labels: dict[str, Label] = {}
    if isinstance(run.spec, EvaluateSpec):
        source = run.needs[0]
        suites: Sequence[SuiteSpec[Input]] = [run.scoring] if source is network else []
        inherited = {*source.labels, "checkpoint", "suite"}
        labels = {name: value for name, value in run.labels.items() if name not in inherited}
    elif isinstance(task := run.training.data, TaskData):
        labels = {"task": run.labels["task"]}
        suites = [
            SuiteSpec(
                "preference", task.data, None, task.eval_limit, task=task.task, columns=task.columns
            )
        ]
    else:
        suites = run.training.measures if run is network else []
    for suite in suites:
        if isinstance(suite.suite, str) and issubclass(SUITES.get(suite.suite, object), _SUITED):
            is_masked = suite.scoring in _OF_MASKED_MODELS
            yield dataclasses.replace(suite, scoring=None) if is_masked else suite, dict(labels)
