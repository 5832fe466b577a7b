"""Trying a model on a few texts."""

import dataclasses
import logging
from collections.abc import Sequence

from structgen import files
from structgen.errors import InputError
from structgen.inference.network_models import ready_to_run
from structgen.interop.loading import load_model
from structgen.interop.model import Model
from structgen.settings import limits
from structgen.settings.bindings import read_settings
from structgen.settings.schema import Decoding, Examples, Precision, checked_precision

logger = logging.getLogger(__name__)


def predict(
    model: files.PathLike,
    texts: str | Sequence[str],
    *,
    vocab: files.PathLike | None = None,
    max_length: int | None = None,
    dtype: Precision | None = None,
) -> list[str]:
    """The greedy output, of at most `max_length` tokens, for each text."""
    texts = [texts] if isinstance(texts, str) else list(texts)
    settings = read_settings("finetune")
    if max_length is not None:
        limits.PREDICTED_LENGTH.check("--max-length", max_length)
    dtype = checked_precision(dtype)
    loaded = load_model(model, vocab)
    vocabulary = loaded.require_vocabulary()
    if max_length is None:  # A task with long targets has trained it to write them.
        usual = settings[Decoding]
        max_length = max(usual.max_length, loaded.as_trained(usual).max_length)
    limit = settings[Examples].max_input_length
    if context := loaded.architecture.context:
        limit = context - max_length
    prompts = [_prompt(loaded, text, limit) for text in texts]
    if not prompts:
        return []
    decoding = dataclasses.replace(settings[Decoding], max_length=max_length)
    outputs = ready_to_run(loaded, dtype=dtype).generate(prompts, decoding)
    # The sentinels in an answer say which blank each span fills.
    return [
        vocabulary.decode(ids, show_special="<extra_id_" in text)
        for text, ids in zip(texts, outputs, strict=True)
    ]


def _prompt(model: Model, text: str, limit: int) -> list[int]:
    if not text.strip():
        raise InputError("A text is empty. Give the model something to read.")
    if text.encode(errors="replace").decode() != text:
        raise InputError(f"{text!a} is not UTF-8 text.")
    vocabulary = model.require_vocabulary()
    read, is_tagged = _tag_last(text, model.tags or []) if vocabulary.whole_words else (text, False)
    ids = [*vocabulary.prefix, *vocabulary.encode_prompt(read)]
    if vocabulary.count_unknown(ids, [read]):
        logger.warning(f"{text!r} has characters that the vocabulary lacks.")
    needs_tag = model.tags and "" not in model.tags
    if needs_tag and not is_tagged and ":" not in text:
        tags = " or ".join(f"'{tag}: '" for tag in model.tags or ())
        logger.warning(f"{text!r} has no tag. This model expects {tags} before a sentence.")
    # A language model continues its prompt; any other learned that a tag or the end token ends it.
    is_ended = model.tags or not model.architecture.is_decoder
    if (is_ended and not vocabulary.whole_words) or model.tags == [""]:
        ids.append(vocabulary.eos_id)
    if len(ids) > limit:
        raise InputError(
            f"{text[:40]!r}... has {len(ids):,} tokens, and there is room for {max(limit, 0):,}."
            " Shorten it."
        )
    return ids


def _tag_last(text: str, tags: Sequence[str]) -> tuple[str, bool]:
    """`TAG: SOURCE` or `SOURCE TAG` in the second form, and whether the text had either."""
    first, colon, rest = text.partition(":")
    if colon and (tag := first.strip().lower()) and tag in tags:
        return f"{rest.strip()} {tag}", True
    *source, last = text.split()
    return (" ".join([*source, last.lower()]), True) if last.lower() in tags else (text, False)
