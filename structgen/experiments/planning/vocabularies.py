"""The vocabularies of a plan. Conditions share one, so that they differ in nothing else."""

import dataclasses
import logging
import math
from collections.abc import Sequence
from typing import TypedDict

from structgen.errors import InputError, unknown
from structgen.experiments.plan import CorpusRequest, Given, Input, PlannedCorpus, Stage
from structgen.experiments.planning import texts
from structgen.experiments.planning.draft import Draft, Taken, only
from structgen.experiments.planning.models import PlannedModel
from structgen.experiments.planning.paths import IS_SHARED, SHARED_CORPORA, VOCABULARY
from structgen.models.architecture import Architecture
from structgen.settings import limits
from structgen.settings.schema import Examples
from structgen.specs import NGramSpec, StartSpec, TextData, TrainSpec, Transfer, VocabularySpec
from structgen.stages.vocabulary import write_vocabulary
from structgen.tokens.vocabularies import DEFAULT_SIZE
from structgen.tokens.vocabulary import SENTINELS

logger = logging.getLogger(__name__)

SMOKE_VOCAB_SIZE = 400
LABELS = ("vocab_size", "vocabulary_kind")
_KINDS = ("unigram", "byte-pair", "masked")
_SHARE = "held_out_share"


class Choice(TypedDict, total=False):
    """The fields of a `StartSpec` that decide a run's vocabulary."""

    vocab: Stage | Given | None
    vocab_size: int
    transfer: Transfer | None


def size_as_set(draft: Draft, planned: int) -> int:
    """That of a vocabulary which is to be trained."""
    return draft.take(VOCABULARY, reaches=only("size")).values.get("size", planned)


def kind_as_set(draft: Draft) -> Taken:
    return draft.take(VOCABULARY, reaches=only("kind"))


def for_a_task(draft: Draft, model: PlannedModel, options: Choice) -> tuple[PlannedModel, Choice]:
    """A model that learns a task alone, and the plan's options with any size that is set."""
    if f"{VOCABULARY}.size" not in draft.values:
        return model, options
    size = size_as_set(draft, options.get("vocab_size", DEFAULT_SIZE))
    labels = {"vocab_size": size} if is_size_varied(draft) else {}
    return model.in_cell(labels), {**options, "vocab_size": size}


def is_size_varied(draft: Draft) -> bool:
    return "size" in draft.cell.axes_in(VOCABULARY)


def trained(
    draft: Draft, name: str, corpora: Sequence[Stage | Given], size: int, kind: str = "unigram"
) -> Stage:
    limits.PIECES.check("A vocabulary size", size)
    spec = VocabularySpec(tuple(corpora), draft.capped(size, SMOKE_VOCAB_SIZE, "vocabulary"), kind)
    return draft.add(Stage("vocab", name, write_vocabulary, spec))


def for_pretraining(
    draft: Draft, model: PlannedModel, corpora: Sequence[PlannedCorpus], size: int
) -> Stage:
    """A shuffled control takes it too, since shuffling changes no word."""
    kind = kind_as_set(draft).values.get("kind", model.architecture.vocabulary_kind)
    if kind not in _KINDS:
        raise unknown("kind of vocabulary", kind, _KINDS)
    ending = _ending(size, kind)
    # A model that gives up its words for new ones is to have those of its new text.
    if not draft.values.get(IS_SHARED) or model.has_words:
        name = f"vocab/{'+'.join(text.title for text in corpora)}{ending}"
        return trained(draft, name, [text.stage for text in corpora], size, kind)
    shared = trained(draft, f"vocab/shared{ending}", [], size, kind)
    if shared not in draft.shared_vocabularies:
        draft.shared_vocabularies.append(shared)
    draft.shared_corpora += corpora
    return shared


def _ending(size: int, kind: str) -> str:
    return f"_v{size}" if kind == "unigram" else f"_v{size}_{kind}"


def finish(draft: Draft, runs: Sequence[Stage]) -> None:
    """Settles what each vocabulary is trained on, which depends on all the runs."""
    if draft.shared_vocabularies:
        _share(draft)
    _spare_held_out_lines(draft, runs)
    for run in draft.from_scratch:
        draft.note(f"Models without pre-training have {_described(run.training.start)}.")


def without_twins(runs: Sequence[Stage]) -> list[Stage]:
    """A control is left out if the plan's own untrained model has come to share its vocabulary."""

    def cell(run: Stage) -> tuple[str, frozenset[tuple[str, object]]]:
        others = (label for label in run.labels.items() if label[0] not in LABELS)
        return run.fingerprint, frozenset(others)

    untrained = [run for run in runs if run.lineage.control == "none"]
    labelled = {run for run in untrained if run.labels.keys() & LABELS}
    planned = {cell(run) for run in untrained if run not in labelled} if labelled else set()
    return [run for run in runs if not (run in labelled and cell(run) in planned)]


def _described(start: StartSpec[Input]) -> str:
    if start.vocab is None:
        return "a vocabulary of the task's own training sentences"
    if isinstance(start.vocab, Stage):
        return "the vocabulary of the pre-trained ones"
    return "the vocabulary that their fine-tuning was given"


def _share(draft: Draft) -> None:
    samples = [texts.corpus(draft, request) for request in _shared_corpora(draft)]
    corpus = tuple(sample.stage for sample in samples)
    for vocabulary in draft.shared_vocabularies:
        vocabulary.revise(dataclasses.replace(_spec(vocabulary), corpus=corpus))
    titles = ", ".join(sample.title for sample in samples)
    draft.note(f"The conditions share their vocabulary, which is trained on {titles}.")
    for run in draft.from_scratch:
        if len(fitting := _fitting(draft, run)) == 1:
            assert run.architecture
            start = dataclasses.replace(run.training.start, vocab=fitting[0], vocab_size=None)
            run.revise(dataclasses.replace(run.training, start=start))
            run.architecture = with_table(run.architecture, start)


def _fitting(draft: Draft, run: Stage) -> list[Stage]:
    """The shared vocabularies that a run on a task alone could take in place of training one."""
    assert run.architecture
    start, objective = run.training.start, run.training.objective
    if start.vocab or (isinstance(objective, Examples) and objective.whole_words):
        return []
    kind = run.architecture.vocabulary_kind
    of_its_kind = [each for each in draft.shared_vocabularies if _spec(each).kind == kind]
    if start.vocab_size is None:
        return of_its_kind
    if f"{VOCABULARY}.size" not in draft.values:  # The plan has asked for one of its own.
        return []
    return [each for each in of_its_kind if each.name.endswith(_ending(start.vocab_size, kind))]


def _shared_corpora(draft: Draft) -> list[CorpusRequest]:
    """The largest sample of each corpus, unless the user or the folder has chosen others.

    A folder keeps to its choice, so that a grid can grow without a new vocabulary for every run.
    """
    present = [text for text in draft.shared_corpora if not text.stage.missing]
    requests = [text.request for text in present or draft.shared_corpora if text.request]
    largest: dict[str, CorpusRequest] = {}
    for request in sorted(requests, key=lambda request: (request.name, request.words or math.inf)):
        largest[request.name] = request
    by_name = {text.name: text.request for text in reversed(draft.shared_corpora) if text.request}
    chosen = [entry.rpartition(":") for entry in draft.settings.get(SHARED_CORPORA, ())]
    sizes = {name or words: words if name else "all" for name, _, words in chosen}
    for name in sorted(sizes.keys() - by_name.keys()):
        if name in draft.inputs.corpora:  # No run reads it, as in a grid that has been narrowed.
            by_name[name] = texts.with_settings(draft, CorpusRequest(name, None, None))[0]
    if SHARED_CORPORA in draft.named:
        for name in sorted(sizes.keys() - by_name.keys()):
            raise InputError(f"{SHARED_CORPORA}: {unknown('corpus', name, by_name)}")
    if not sizes or sizes.keys() - by_name.keys():
        sizes = {name: texts.abbreviated(request.words) for name, request in largest.items()}
    draft.settle(SHARED_CORPORA, tuple(f"{name}:{words}" for name, words in sizes.items()))
    return [unvaried(draft, by_name[name], words) for name, words in sizes.items()]


def unvaried(draft: Draft, request: CorpusRequest, words: str) -> CorpusRequest:
    """Without the options that would favour one condition. Some are needed to read it at all."""
    options = {
        option: value
        for option, value in request.options.items()
        if option in ("format", "columns") or not texts.is_varied(draft, request.name, option)
    }
    return request._replace(words=texts.parse_words(words), options=options)


def _spare_held_out_lines(draft: Draft, runs: Sequence[Stage]) -> None:
    """Has each vocabulary leave out the lines that any run which uses it holds out."""
    shares: dict[Stage, float] = {}
    for run in (run.spec for run in runs if isinstance(run.spec, TrainSpec | NGramSpec)):
        vocabulary, text = run.start.vocab, run.data
        if isinstance(text, TextData) and not text.held_out and isinstance(vocabulary, Stage):
            shares[vocabulary] = max(text.packing.held_out_share, shares.get(vocabulary, 0))
    for vocabulary, share in shares.items():
        made = draft.inputs.earlier.inputs.get(vocabulary.name, {_SHARE: share})
        if share and _SHARE not in made:
            logger.warning(
                f"{vocabulary.name} was trained on held-out lines too, which flatters the held-out"
                " loss. The experiment keeps it. To train it without them, choose a new --out."
            )
        else:
            most = max(share, made.get(_SHARE, 0))
            vocabulary.revise(dataclasses.replace(_spec(vocabulary), held_out_share=most))


def with_table(architecture: Architecture, start: StartSpec[Input]) -> Architecture:
    """`architecture` with the embedding table that a run from `start` will have, at most."""
    if isinstance(start.vocab, Given):
        return architecture.with_vocab_size(architecture.published_vocab_size)
    size = _spec(start.vocab).size if isinstance(start.vocab, Stage) else start.vocab_size
    return architecture if size is None else with_tokens(architecture, size)


def with_tokens(architecture: Architecture, count: int) -> Architecture:
    return architecture.with_vocab_size(
        count + (SENTINELS if architecture.is_encoder_decoder else 0)
    )


def _spec(vocabulary: Stage) -> VocabularySpec[Input]:
    assert isinstance(vocabulary.spec, VocabularySpec)
    return vocabulary.spec
