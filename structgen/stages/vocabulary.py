"""Training a vocabulary into a folder of its own, for several runs to share."""

import logging
from typing import Any

from structgen import files
from structgen.corpora import open_corpus
from structgen.errors import InputError
from structgen.mixtures.held_out import training_text
from structgen.specs import VocabularySpec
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
    """Trains at most `size` pieces into `out`: "unigram" with sentinels, "byte-pair" or "masked".

    The first `held_out_share` of each corpus's lines are left out, as pre-training leaves them out.
    """
    spec = VocabularySpec(tuple(files.as_paths(corpus)), size, kind, held_out_share)
    return write_vocabulary(spec, out)


def write_vocabulary(spec: VocabularySpec[files.PathLike], out: files.PathLike) -> dict[str, Any]:
    if not 0 <= (share := spec.held_out_share) < 1:
        raise InputError(f"--held-out-share must be from 0 to under 1, not {share}.")
    texts = [training_text(open_corpus([path]), share) for path in spec.corpus]
    if not texts:
        raise InputError("Name at least one corpus.")
    if vocabularies.is_vocabulary(out):
        kept = vocabularies.load_vocabulary(out)
        trained = vocabularies.trained_vocabulary(texts, spec.size, spec.kind)
        if kept.describe() != trained.describe():
            if not kept.is_trained_like(trained):
                raise InputError(f"{out}: holds a different vocabulary. Choose a new --out.")
            logger.warning(
                f"{out}: keeping its vocabulary, which an earlier release or another machine"
                " trained on this text. For the one that is trained here, choose a new --out."
            )
        return kept.describe()
    with files.building_folder(out) as folder:
        vocabulary = vocabularies.trained_vocabulary(texts, spec.size, spec.kind)
        vocabulary.save(folder)
    return vocabulary.describe()
