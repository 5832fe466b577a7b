"""A model's greedy outputs after texts that a user has typed."""

import dataclasses
import logging
from collections.abc import Sequence

from structgen.errors import InputError
from structgen.inference.language_model import Causal, Generative
from structgen.settings import limits
from structgen.settings.bindings import read_settings
from structgen.settings.schema import Decoding, Examples

logger = logging.getLogger(__name__)


def continuations(model: Generative, texts: Sequence[str], max_length: int | None) -> list[str]:
    settings = read_settings("finetune")
    usual = settings[Decoding]
    if max_length is None:  # A task with long targets has trained it to write them.
        max_length = max(usual.max_length, model.as_trained(usual).max_length)
    else:
        limits.PREDICTED_LENGTH.check("--max-length", max_length)
    limit = model.context - max_length if model.context else settings[Examples].max_input_length
    prompts = [_prompt(model, text, limit) for text in texts]
    if not prompts:
        return []
    outputs = model.generate(prompts, dataclasses.replace(usual, max_length=max_length))
    # The sentinels in an answer say which blank each span fills.
    return [
        model.vocabulary.decode(ids, show_special="<extra_id_" in text)
        for text, ids in zip(texts, outputs, strict=True)
    ]


def _prompt(model: Generative, text: str, limit: int) -> list[int]:
    if not text.strip():
        raise InputError("A text is empty. Give the model something to read.")
    vocabulary = model.vocabulary
    read, is_tagged = _tag_last(text, model.tags or []) if vocabulary.whole_words else (text, False)
    ids = [*vocabulary.prefix, *vocabulary.encode_prompt(read)]
    if vocabulary.count_unknown(ids, [read]):
        logger.warning(f"{text!r} has characters that the vocabulary lacks.")
    needs_tag = model.tags and "" not in model.tags
    if needs_tag and not is_tagged and ":" not in text:
        tags = " or ".join(f"'{tag}: '" for tag in model.tags or ())
        logger.warning(f"{text!r} has no tag. This model expects {tags} before a sentence.")
    # A language model continues its prompt; any other learned that a tag or the end token ends it.
    is_ended = model.tags or not isinstance(model, Causal)
    if (is_ended and not vocabulary.whole_words) or model.tags == [""]:
        ids.append(vocabulary.eos_id)
    if len(ids) > limit:
        raise InputError(
            f"{text[:40]!r}... has {len(ids):,} tokens, and there is room for {max(limit, 0):,}."
            f" Shorten it{', or lower --max-length' if model.context else ''}."
        )
    return ids


def _tag_last(text: str, tags: Sequence[str]) -> tuple[str, bool]:
    """`TAG: SOURCE` or `SOURCE TAG` in the second form, and whether the text had either."""
    first, colon, rest = text.partition(":")
    if colon and (tag := first.strip().lower()) and tag in tags:
        return f"{rest.strip()} {tag}", True
    *source, last = text.split()
    return (" ".join([*source, last.lower()]), True) if last.lower() in tags else (text, False)
