"""Trying a model on a few texts."""

from collections.abc import Sequence

from structgen import files
from structgen.settings.schema import Precision
from structgen.stages.loaded_model import load


def predict(
    model: files.PathLike,
    texts: str | Sequence[str],
    *,
    vocab: files.PathLike | None = None,
    max_length: int | None = None,
    dtype: Precision | None = None,
    trust_remote_code: bool = False,
) -> list[str]:
    """The greedy output, of at most `max_length` tokens, for each text."""
    loaded = load(model, vocab=vocab, dtype=dtype, trust_remote_code=trust_remote_code)
    return loaded.generate(texts, max_length=max_length)
