"""An evaluation that version 0.1 began keeps to the tokenizer that it began with.

That version put AutoTokenizer's steps into a file itself, and its record has only the fingerprint
of the result. So that file is looked for among those that today's files can give. If the tokenizer
has been edited since, none is found, and the evaluation is refused as another's.
"""

import dataclasses
import itertools
import json
from collections.abc import Iterator

from tokenizers import decoders

from structgen.interop.model import Model
from structgen.interop.tokenizer_steps import Json, template
from structgen.records import RunRecord
from structgen.tokens.tokenizer_json import (
    END_OF_TEXT,
    TokenizerVocabulary,
    parse_tokenizer,
    prefix_of,
)


def as_begun(model: Model, begun: RunRecord) -> Model:
    today, recorded = model.vocabulary, begun.vocabulary["fingerprint"]
    if not isinstance(today, TokenizerVocabulary) or today.fingerprint == recorded:
        return model
    for stored in _earlier_files(today) if begun.conventions.readers else ():
        earlier = TokenizerVocabulary(stored, {"eos": today.eos_id, **today.roles})
        if earlier.fingerprint == recorded:
            earlier.prefix = prefix_of(earlier.tokenizer)
            return dataclasses.replace(model, vocabulary=earlier)
    return model


def _earlier_files(today: TokenizerVocabulary) -> Iterator[bytes]:
    yield (as_saved := today.as_saved or today.stored)
    choices = _earlier_parts(today, json.loads(as_saved))
    distinct = ([c for at, c in enumerate(cs) if c not in cs[:at]] for cs in choices.values())
    for parts in itertools.product(*distinct):
        spec = json.loads(today.stored) | dict(zip(choices, parts, strict=True))
        yield parse_tokenizer(json.dumps(spec).encode()).to_str().encode()


def _earlier_parts(today: TokenizerVocabulary, saved: Json) -> dict[str, list[object]]:
    """The forms that each could take, where 0.1 wrote it otherwise than transformers does."""
    tokenizer = parse_tokenizer(today.stored)
    names = today.pieces()
    ends = ([names[token] for token in ids] for ids in (today.prefix, today.suffix))
    tokenizer.post_processor, tokenizer.decoder = template(tokenizer, *ends), decoders.ByteLevel()
    usual, pieces = json.loads(tokenizer.to_str()), saved["model"]
    of_merges = [
        pieces | {"unk_token": None, "ignore_merges": False},
        pieces | {"continuing_subword_prefix": None, "end_of_word_suffix": None},
    ]
    special = [token | {"normalized": False, "special": True} for token in usual["added_tokens"]]
    only_end = [token for token in special if token["content"] == END_OF_TEXT]
    unstripped = json.loads(json.dumps(saved["decoder"]).replace('"start": 1', '"start": 0'))
    made = json.loads(today.stored)
    return {
        "model": [pieces, *of_merges] if "merges" in pieces else [pieces],
        "added_tokens": [made["added_tokens"], special, only_end],
        "post_processor": [saved["post_processor"], usual["post_processor"], None],
        "decoder": [saved["decoder"], made["decoder"], usual["decoder"], unstripped],
    }
