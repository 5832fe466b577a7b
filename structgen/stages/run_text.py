"""The text of a run: its checks, its vocabulary and its tokens."""

import dataclasses
import logging
import os
from collections.abc import Sequence

from structgen import files
from structgen.edits import Editing, TestItems
from structgen.errors import InputError
from structgen.interop import habits_read
from structgen.interop.starting_point import NamedModel, Start
from structgen.mixtures import edited, open_mixture
from structgen.mixtures.held_out import (
    HeldOut,
    check_vocabulary,
    leaked_files,
    training_text,
    without_copies,
)
from structgen.mixtures.parts import Mixture, PackedCorpus, Packer, Part, open_part
from structgen.specs import TextData
from structgen.tokens import habits
from structgen.tokens.order import Phase
from structgen.tokens.store import TokenStore
from structgen.tokens.vocabulary import SENTINELS, IdVocabulary, Vocabulary
from structgen.training.recorded_tokens import tokens_for
from structgen.training.run_folder import RunFolder, conventions_of
from structgen.trees import DEFAULT_PARSER

logger = logging.getLogger(__name__)


class RunText:
    """Opening it reads no text."""

    def __init__(self, data: TextData[files.PathLike], run: RunFolder | None) -> None:
        self._data, self._run = data, run
        self.phases = [open_mixture(data.corpus, data.task, data.rates)]
        if data.then_corpus or data.then_task:
            self.phases.append(open_mixture(data.then_corpus, data.then_task))
        self.validation: list[Part] = []
        if data.held_out is not None:
            self.validation.append(open_part(os.fspath(data.held_out), held_out=True))
        self.id_count = _count_ids([*self.parts, *self.validation])

    @property
    def parts(self) -> list[Part]:
        return [part for phase in self.phases for part in phase.parts]

    def prepare(self, model: NamedModel, seed: int, test_items: TestItems) -> Start:
        """Edits it and finds its vocabulary. That may take minutes, so it follows other checks."""
        _check_files(self.validation, self.parts, self._run)
        share = 0.0 if self.validation else self._data.packing.held_out_share
        self.phases = _with_edits(self.phases, self._data, seed, share)
        edited.refuse_injected(self.phases[0], test_items)
        vocabulary = _choose_vocabulary(model, self.phases, self.id_count, share, self._run)
        start = model.start(vocabulary, self._run)
        check_vocabulary(start.vocabulary, self.parts if share else self.validation)
        return start

    def tokenized(self, part: Part, packer: Packer) -> Part | None:
        """`part` with the tokens that the run takes for it; None if it can do without them."""
        if isinstance(part.content, TokenStore):
            return part
        vocabulary, end_lines = packer.vocabulary, packer.settings.end_lines
        tokens = tokens_for(self._run, part.content, part.name, vocabulary, end_lines=end_lines)
        return None if tokens is None else dataclasses.replace(part, content=tokens)

    def packed(self, taken: Sequence[Part], packer: Packer) -> tuple[list[PackedCorpus], HeldOut]:
        """`taken` has its parts and then any validation text, with their tokens."""
        trained = taken[: len(self.parts)]
        corpora = [packer.corpus(part, hold_out=not self.validation) for part in trained]
        scored = [packer.validation(taken[-1], corpora)] if self.validation else corpora
        began_with_them = not conventions_of(self._run).drops_held_out_copies
        return corpora, without_copies(scored, corpora, packer, began_with_them=began_with_them)

    def described(
        self, corpora: Sequence[PackedCorpus], scored: HeldOut, phases: Sequence[Phase]
    ) -> dict[str, object]:
        """The `data` of the run's record."""
        return {
            "corpora": [corpus.describe() for corpus in corpora],
            "held_out": scored.corpora[0].describe() if self.validation else None,
            "phases": [dataclasses.asdict(phase) for phase in phases],
        }

    def sources(self, corpora: Sequence[PackedCorpus], vocabulary: Vocabulary) -> dict[str, object]:
        """With its habits, so that items can be written like it wherever the run is evaluated."""
        sources: dict[str, object] = {
            "corpora": [corpus.name for corpus in corpora],
            "tasks": [name for name in (self._data.task, self._data.then_task) if name],
            "held_out": self.validation[0].name if self.validation else None,
        }
        if not self.id_count:
            stores = (corpus.train.store for corpus in corpora)
            sources[habits_read.KEY] = [habits.of_tokens(store, vocabulary) for store in stores]
        return sources | edited.recorded_edits(self.phases[0])


def left_out(scored: HeldOut) -> dict[str, list[int]]:
    """For a record: the held-out lines that were left out, if any were."""
    return {"held_out_copies": scored.copies} if any(scored.copies) else {}


def _count_ids(parts: Sequence[Part]) -> int | None:
    """How many ids a structural corpus draws from, or None for text."""
    contents = (part.content for part in parts)
    counts = {c.vocabulary_size if isinstance(c, TokenStore) else None for c in contents}
    if len(counts) > 1:
        raise InputError(
            "One run has one vocabulary, so a structural corpus mixes only with others of as many"
            " ids. Pre-train on it first, then give that run as the model for the next corpus."
        )
    return counts.pop()


def _check_files(validation: Sequence[Part], parts: Sequence[Part], run: RunFolder | None) -> None:
    """Refuses a held-out file among the training files, unless the run has begun that way."""
    for leak in leaked_files(validation, parts):
        if conventions_of(run).keeps_held_out_apart:
            raise InputError(f"{leak} Move it out of the corpus, or hold out other text.")
        logger.warning(
            f"{leak} The run began that way, so its held-out loss is partly or wholly a training"
            " loss. To redo it, move the file out of the corpus and choose a new --out."
        )


def _with_edits(
    phases: list[Mixture], text: TextData[files.PathLike], seed: int, held_out_share: float
) -> list[Mixture]:
    if not text.edits:
        if text.parser:
            raise InputError("--parser has no effect without --edit. Drop it.")
        return phases
    if len(phases) > 1:
        raise InputError(edited.ONE_TEXT)
    editing = Editing(text.edits, seed, text.parser or DEFAULT_PARSER, held_out_share)
    return [edited.edited(phases[0], editing)]


def _choose_vocabulary(
    source: NamedModel,
    phases: Sequence[Mixture],
    id_count: int | None,
    share: float,
    run: RunFolder | None,
) -> Vocabulary:
    if id_count is not None:
        if source.spec.vocab or source.spec.vocab_size:
            raise InputError("A structural corpus is ids already. Drop --vocab and --vocab-size.")
        return IdVocabulary(id_count, 0 if source.architecture.is_causal else SENTINELS)
    parts = (part.content for phase in phases for part in phase.parts)
    texts = [training_text(text, share) for text in parts if not isinstance(text, TokenStore)]
    brought = [phase.vocabulary for phase in phases if phase.vocabulary is not None]
    chosen = source.model or source.spec.vocab or source.spec.vocab_size
    if not chosen and len({getattr(each, "fingerprint", each) for each in brought}) > 1:
        raise InputError(
            "One run has one vocabulary, and the two tasks ask for different ones. Choose tasks"
            " that agree, or decide with --vocab or --vocab-size."
        )
    vocabulary = source.text_vocabulary(texts, run, brought[-1] if brought else None)
    used = (vocabulary.fingerprint, vocabulary.requested_size)
    if chosen and any(getattr(each, "fingerprint", each) not in used for each in brought):
        logger.warning("The model's vocabulary, or the one asked for, replaces the task's own.")
    is_given = source.spec.vocab or (source.model and source.model.vocabulary is vocabulary)
    saw_held_out = share and not conventions_of(run).keeps_held_out_apart
    if saw_held_out and vocabulary.requested_size and not is_given:
        logger.warning(
            "The run keeps its vocabulary, which was trained on its held-out lines too and flatters"
            " the held-out loss. To train it without them, choose a new --out."
        )
    return vocabulary
