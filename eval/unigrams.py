"""How often each of a model's tokens occurs in the text that it was trained on."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from structgen import files
from structgen.corpora import open_corpus
from structgen.errors import InputError
from structgen.inference.language_model import LanguageModel
from structgen.mixtures.parts import lines_held_out
from structgen.records import RecordedText, RunRecord
from structgen.tokens import cache
from structgen.tokens.store import TokenStore
from structgen.tokens.vocabulary import Vocabulary

_TOKENS_AT_ONCE = 2**22
_SMOOTHING = "Unigrams are counted in {}, with one added to each count."


class Unigrams(NamedTuple):
    log_probabilities: np.ndarray  # By id.
    fingerprint: str  # Of the counts.
    description: str


def unigrams_of(model: LanguageModel, corpus: files.PathLike | None) -> Unigrams:
    """Those of `corpus` if one is named, and otherwise of the model's own pre-training."""
    vocabulary = model.vocabulary
    if corpus is None:
        texts, source = list(_trained_tokens(model)), "the lines that the model was pre-trained on"
    else:
        texts = [cache.cached_tokens(open_corpus([corpus]), vocabulary, end_lines=False).tokens]
        source = "a corpus that was named"
    counts = np.zeros(vocabulary.size, np.int64)
    for tokens in texts:
        for at in range(0, len(tokens), _TOKENS_AT_ONCE):
            counts += np.bincount(tokens[at : at + _TOKENS_AT_ONCE], minlength=len(counts))
    counts[vocabulary.eos_id] = 0  # It is never scored, and only some recipes end lines with it.
    shares = (counts + 1) / (counts + 1).sum()
    return Unigrams(np.log(shares), files.digest(counts.tolist()), _SMOOTHING.format(source))


def _trained_tokens(model: LanguageModel) -> Iterator[np.ndarray]:
    """Each corpus once, without its held-out lines, however often it was read."""
    corpora = {
        text.tokens: (text, run)
        for run in _pretraining(model)
        for text in run.texts
        if text.is_trained_on
    }
    for text, run in corpora.values():
        if (store := _tokens(text, run, model.vocabulary)) is None:
            raise InputError(
                f"slor needs the tokens that {model.name} was trained on. The cache lacks them, and"
                f" {text.name} is gone or has changed. Name that corpus with --unigrams CORPUS."
            )
        share = 0 if run.data["held_out"] else run.settings["Packing"]["held_out_share"]
        yield store.tokens[store.offsets[lines_held_out(len(store), share)] :]


def _pretraining(model: LanguageModel) -> list[RunRecord]:
    """The runs on text since its embeddings were new, if they are all that it has read."""
    history = model.history
    are_new = [
        run.origin.get("kind") == "architecture" or run.start.get("transfer") for run in history
    ]
    first = max((at for at, is_new in enumerate(are_new) if is_new), default=len(history))
    if runs := [run for run in history[first:] if run.kind == "pretrain"]:
        return runs
    raise InputError(
        f"slor needs the unigram counts of the corpus that {model.name} was pre-trained on, and no"
        " run here records all of that text. Name it with --unigrams CORPUS."
    )


def _tokens(text: RecordedText, run: RunRecord, vocabulary: Vocabulary) -> TokenStore | None:
    if (store := cache.find_tokens(text.tokens)) is not None:
        return store
    with contextlib.suppress(InputError):
        end_lines = run.settings["Packing"]["end_lines"]
        store = cache.cached_tokens(open_corpus([text.name]), vocabulary, end_lines=end_lines)
    return store if store is not None and store.fingerprint == text.tokens else None
