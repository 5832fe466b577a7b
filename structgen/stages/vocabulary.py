"""Training a vocabulary into a folder of its own, for several runs to share."""

import logging
from typing import Any

from structgen import files
from structgen.corpora import open_corpus
from structgen.errors import InputError
from structgen.mixtures.held_out import training_text
from structgen.tokens import vocabularies

logger = logging.getLogger(__name__)


def train_vocabulary(
    corpus: files.Paths,
    *,
    out: files.PathLike,
    size: int = vocabularies.DEFAULT_SIZE,
    kind: str = "unigram",
    held_out_share: float = 0.0,
) -> dict[str, Any]:
    """Trains at most `size` pieces into `out`: "unigram" with 100 sentinels, or "byte-pair".

    The first `held_out_share` of each corpus's lines are left out, as pre-training leaves them out.
    """
    if not 0 <= held_out_share < 1:
        raise InputError(f"--held-out-share must be from 0 to under 1, not {held_out_share}.")
    texts = [training_text(open_corpus([path]), held_out_share) for path in files.as_paths(corpus)]
    if not texts:
        raise InputError("Name at least one corpus.")
    if vocabularies.is_vocabulary(out):
        kept = vocabularies.load_vocabulary(out)
        trained = vocabularies.trained_vocabulary(texts, size, kind)
        if kept.describe() != trained.describe():
            if not kept.is_trained_like(trained):
                raise InputError(f"{out}: holds a different vocabulary. Choose a new --out.")
            logger.warning(
                f"{out}: keeping its vocabulary, which an earlier release or another machine"
                " trained on this text. For the one that is trained here, choose a new --out."
            )
        return kept.describe()
    with files.building_folder(out) as folder:
        vocabulary = vocabularies.trained_vocabulary(texts, size, kind)
        vocabulary.save(folder)
    return vocabulary.describe()
