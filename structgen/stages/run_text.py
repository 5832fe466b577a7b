"""The text of a run: its checks, its vocabulary and its tokens."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

from structgen.edits import Editing
from structgen.errors import InputError
from structgen.interop import habits_read
from structgen.interop.starting_point import NamedModel
from structgen.mixtures import edited
from structgen.mixtures.held_out import (
    leaked_files,
    training_text,
)
from structgen.mixtures.parts import Mixture, PackedCorpus, Packer, Part
from structgen.specs import TextData
from structgen.tokens import habits
from structgen.tokens.habits import Habits
from structgen.tokens.store import TokenStore
from structgen.tokens.vocabulary import SENTINELS, IdVocabulary, Vocabulary
from structgen.training.recorded_tokens import tokens_for
from structgen.training.run_folder import RunFolder, conventions_of
from structgen.trees import DEFAULT_PARSER

logger = logging.getLogger(__name__)

COPIES = "held_out_copies"  # In a record, the held-out lines that were left out.


def count_ids(parts: Sequence[Part]) -> int | None:
    """How many ids a structural corpus draws from, or None for text."""
    contents = (part.content for part in parts)
    counts = {c.vocabulary_size if isinstance(c, TokenStore) else None for c in contents}
    if len(counts) > 1:
        raise InputError(
            "One run has one vocabulary, so a structural corpus mixes only with others of as many"
            " ids. Pre-train on it first, then give that run as the model for the next corpus."
        )
    return counts.pop()


def check_files(validation: Sequence[Part], parts: Sequence[Part], run: RunFolder | None) -> None:
    """Refuses a held-out file among the training files, unless the run has begun that way."""
    for leak in leaked_files(validation, parts):
        if conventions_of(run).keeps_held_out_apart:
            raise InputError(f"{leak} Move it out of the corpus, or hold out other text.")
        logger.warning(
            f"{leak} The run began that way, so its held-out loss is partly or wholly a training"
            " loss. To redo it, move the file out of the corpus and choose a new --out."
        )


def with_edits(phases: list[Mixture], text: TextData[Any], seed: int) -> list[Mixture]:
    """It may parse for minutes, so it follows all checks that need no text."""
    if not text.edits:
        if text.parser:
            raise InputError("--parser has no effect without --edit. Drop it.")
        return phases
    if len(phases) > 1:
        raise InputError(edited.ONE_TEXT)
    return [edited.edited(phases[0], Editing(text.edits, seed, text.parser or DEFAULT_PARSER))]


def choose_vocabulary(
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


def tokenized(part: Part, packer: Packer, run: RunFolder | None) -> Part | None:
    """`part` with the tokens that `run` takes for it; None if it can do without them."""
    if isinstance(part.content, TokenStore):
        return part
    end_lines = packer.settings.end_lines
    tokens = tokens_for(run, part.content, part.name, packer.vocabulary, end_lines=end_lines)
    return None if tokens is None else dataclasses.replace(part, content=tokens)


def habits_of(corpora: Sequence[PackedCorpus], vocabulary: Vocabulary) -> dict[str, list[Habits]]:
    """Kept with the run, so that items can be written like its text wherever it is evaluated."""
    return {habits_read.KEY: [habits.of_tokens(c.train.store, vocabulary) for c in corpora]}
