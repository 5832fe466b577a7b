"""A mixture whose text is edited before it is trained on."""

import dataclasses
from typing import Any

from structgen.corpora import Corpus, open_corpus
from structgen.edits import Editing, TestItems
from structgen.edits.cached import EditedText, edit_corpus
from structgen.errors import InputError
from structgen.mixtures.parts import Mixture, Part

ONE_TEXT = (
    "--edit changes one text, so it goes with no rates, second phase, structural corpus, or task of"
    " several corpora or of seqio. Edit each text with `structgen corpus --edit --out FILE`, and"
    " give those files."
)


def edited(mixture: Mixture, editing: Editing) -> Mixture:
    """Corpora that are concatenated are edited as one, so that a count or a share is of all."""
    if not editing.edits:
        return mixture
    parts = mixture.parts
    texts = [part.content for part in parts if isinstance(part.content, Corpus) and not part.rate]
    # Only a task brings a vocabulary, and its corpora are samples, which have no paths.
    if len(texts) < len(parts) or (mixture.vocabulary and len(parts) > 1):
        raise InputError(ONE_TEXT)
    names = [part.name for part in parts]
    corpus = texts[0] if len(texts) == 1 else open_corpus(names)
    name = " + ".join(names)
    return dataclasses.replace(mixture, parts=[Part(name, edit_corpus(corpus, editing))])


def recorded_edits(mixture: Mixture) -> dict[str, Any]:
    """For a run's record: the account of each edit, which has its text."""
    accounts = [account for text in _edited_texts(mixture) for account in text.statistics.edits]
    return {"edits": list(map(dataclasses.asdict, accounts))} if accounts else {}


def refuse_injected(mixture: Mixture, test_items: TestItems) -> None:
    for text in _edited_texts(mixture):
        text.refuse_test_items(test_items)


def _edited_texts(mixture: Mixture) -> list[EditedText]:
    return [part.content for part in mixture.parts if isinstance(part.content, EditedText)]
