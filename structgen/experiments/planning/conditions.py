"""The conditions that edits make of a corpus: the edited text, its controls, and the unedited.

Each differs from the next in one respect. What is added goes first, then the filters become
random, then only what prepares the text is left, and last all edits go.
"""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from structgen.conditions import EDITS, UNEDITED, Condition, ConditionLabels
from structgen.contrasts import Label
from structgen.edits import Edit
from structgen.edits.adding import Add
from structgen.experiments.edited_corpora import Shuffled
from structgen.experiments.plan import CorpusRequest, Given, PlannedCorpus, Stage
from structgen.experiments.planning import paths, texts
from structgen.experiments.planning.axes import Labels
from structgen.experiments.planning.draft import Draft
from structgen.experiments.planning.models import PlannedModel
from structgen.specs import EditSpec

Requests = tuple[CorpusRequest, ...]  # One for each corpus of a run.


class Heard(NamedTuple):
    """The text of a pre-training run."""

    corpora: Sequence[PlannedCorpus]
    held_out: Stage | None
    condition: Condition | None = None
    control: str | None = None

    @property
    def stages(self) -> tuple[Stage, ...]:
        return tuple(corpus.stage for corpus in self.corpora)

    @property
    def labels(self) -> ConditionLabels:
        return self.condition.labels if self.condition else {}


def heard_by(
    draft: Draft,
    model: PlannedModel,
    corpora: Sequence[PlannedCorpus],
    held_out: PlannedCorpus | None,
) -> list[Heard]:
    """The conditions, of which the unedited is first."""
    earlier = model.labels.get(EDITS)
    return _conditions(draft, corpora, held_out, f"{earlier} then " if earlier else "")


def with_shuffled(draft: Draft, model: PlannedModel, plain: Sequence[Heard]) -> Sequence[Heard]:
    """For an untrained model on text, each is followed by that control, if it is asked for."""
    if "shuffled" not in draft.config.controls or not plain[0].corpora[0].request or model.blank:
        return plain
    return [each for heard in plain for each in (heard, _shuffled(draft, heard))]


def _shuffled(draft: Draft, heard: Heard) -> Heard:
    corpora = []
    for text in heard.corpora:
        labels = {**text.stage.labels, "pretraining": f"{text.name} shuffled"}
        stage = shuffled(draft, f"corpus/{text.title}-shuffled.txt", text.stage, labels)
        corpora.append(dataclasses.replace(text, stage=stage))
    return heard._replace(corpora=corpora, control="shuffled")


def shuffled(draft: Draft, name: str, text: Stage | Given, labels: Labels) -> Stage:
    return draft.add(Stage("corpus", name, Shuffled.write, Shuffled(text), labels))


def _conditions(
    draft: Draft, corpora: Sequence[PlannedCorpus], held_out: PlannedCorpus | None, earlier: str
) -> list[Heard]:
    """`earlier` begins the label of a model that has heard another condition before."""
    requests = tuple(corpus.request for corpus in corpora if corpus.request)
    for request in requests:
        draft.trained_edits.setdefault(request.name, []).append(request.edits)
    if not any(request.name in draft.shared_edits for request in requests):
        return [Heard(corpora, held_out.stage if held_out else None)]
    chain = list(_chain(draft, tuple(_to_train_on(draft, r, held_out) for r in requests)))
    labels = [_labels(draft, step, earlier) for step in chain]
    heard = []
    for step, its_labels, control in zip(chain, labels, [*labels[1:], None], strict=True):
        planned = [
            dataclasses.replace(texts.corpus(draft, request), labels=corpus.labels)
            for request, corpus in zip(step, corpora, strict=True)
        ]
        scored = _held_out(draft, step, held_out).stage
        edits = [edit for request in step for edit in texts.distinct_edits(draft, request)]
        is_control = any(request.is_control for request in step)
        condition = Condition(
            role="control" if is_control else "edited" if control else "baseline",
            edits=tuple(EditSpec(edit).text for edit in edits),
            labels=its_labels,
            control=control,
            baseline=labels[-1] if control else None,
            targets=tuple(dict.fromkeys(target for edit in edits for target in edit.targets)),
            corpora=tuple(text.stage.name for text in planned),
            held_out=scored.name,
        )
        heard.append(Heard(planned, scored, condition))
    return heard[::-1]


def _to_train_on(
    draft: Draft, request: CorpusRequest, held_out: PlannedCorpus | None
) -> CorpusRequest:
    if request.name not in draft.shared_edits:
        return request
    return request._replace(edits=request.edits or (), part="whole" if held_out else "train")


def _chain(draft: Draft, requests: Requests) -> Iterator[Requests]:
    yield requests
    for simplified in (_without_additions, _at_random, _only_prepared, _unedited):
        simpler = tuple(simplified(draft, r) if r.edits else r for r in requests)
        if simpler != requests:
            yield (requests := simpler)


def _without_additions(draft: Draft, request: CorpusRequest) -> CorpusRequest:
    """Along a varied count, the control is the cell that adds none."""
    edits = request.edits or ()
    if "count" in _varied_options(draft, request):
        zeroed = (edit.with_option("count", 0) if isinstance(edit, Add) else edit for edit in edits)
        return request._replace(edits=tuple(zeroed))
    return request._replace(edits=tuple(edit for edit in edits if not isinstance(edit, Add)))


def _at_random(draft: Draft, request: CorpusRequest) -> CorpusRequest:
    edits = tuple(edit for edit in request.edits or () if not isinstance(edit, Add))
    has_filter = any(edit.is_filter for edit in edits)
    return request._replace(edits=edits, is_control=True) if has_filter else request


def _only_prepared(draft: Draft, request: CorpusRequest) -> CorpusRequest:
    """A control is written and cut as its condition is, even where other runs are not."""
    edits = tuple(edit for edit in request.edits or () if edit.is_neutral)
    return request._replace(edits=edits, is_control=False)


def _unedited(draft: Draft, request: CorpusRequest) -> CorpusRequest:
    distinct = texts.distinct_edits(draft, request)
    shared = tuple(edit for edit in request.edits or () if edit not in distinct)
    return request._replace(edits=shared, is_control=False)


def _varied_options(draft: Draft, request: CorpusRequest) -> list[str]:
    return [
        name
        for option, name in paths.EDIT_OPTIONS.items()
        if texts.is_varied(draft, request.name, option)
    ]


def _labels(draft: Draft, requests: Requests, earlier: str) -> dict[str, Label]:
    """A varied number is a label of its own, so that the others stay the same along it."""
    numbers: dict[str, Label] = {}
    descriptions = []
    for request in requests:
        edits, varied = texts.distinct_edits(draft, request), _varied_options(draft, request)
        numbers |= {
            f"{EDITS}_{name}": value
            for edit in edits
            for name in varied
            if (value := edit.options.get(name)) is not None
        }
        if edits:
            corpus = f"{request.name}: " if len(requests) > 1 else ""
            control = " (control)" if request.is_control else ""
            descriptions.append(corpus + "; ".join(_without(e, varied) for e in edits) + control)
    return {EDITS: earlier + ("; ".join(descriptions) or UNEDITED), **numbers}


def _without(edit: Edit, options: Sequence[str]) -> str:
    text = EditSpec(edit).text
    return re.sub(rf" ({'|'.join(options)})=\S+", "", text) if options else text


def _held_out(draft: Draft, requests: Requests, given: PlannedCorpus | None) -> PlannedCorpus:
    """It has the condition's order of words and its spelling, and loses and gains nothing."""
    trained = next(request for request in requests if request.edits is not None)
    edits = tuple(edit for edit in trained.edits or () if edit.reorders or edit.is_neutral)
    options = dict(trained.options)
    if not any(edit.reorders for edit in edits):
        options.pop("seed", None)
    if given is None:
        options.pop("parser", None)
        request = CorpusRequest(trained.name, None, trained.format, options, edits, "held-out")
        return texts.corpus(draft, request)
    if not (given.request and edits) or given.request.edits:
        return given
    seed = {"seed": options["seed"]} if "seed" in options else {}
    return texts.corpus(draft, given.request._replace(edits=edits, options=seed))


def shared_edits(draft: Draft) -> dict[str, frozenset[Edit]]:
    """For each corpus that some run edits, the neutral edits that all of its runs have."""
    return {
        name: frozenset.intersection(
            *(frozenset(edit for edit in edits or () if edit.is_neutral) for edits in lists)
        )
        for name, lists in draft.trained_edits.items()
        if any(edits is not None for edits in lists)
    }
