"""Our vocabularies as the files from which AutoTokenizer gives the same ids."""

import json
import re
from collections.abc import Sequence

from sentencepiece.sentencepiece_model_pb2 import ModelProto
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

from structgen.errors import InputError
from structgen.interop.hf_tokenizer import GENERIC_CLASS, TOKENIZER, TOKENIZER_CONFIG
from structgen.interop.hf_vocabulary import FORMAT_VERSION, ID_LAYOUT, KIND_SETTING, ORIGINAL
from structgen.interop.tokenizer_steps import Json, make_exact, set_t5_steps, template
from structgen.tokens import words
from structgen.tokens.tokenizer_json import (
    TokenizerVocabulary,
    parse_tokenizer,
)
from structgen.tokens.unigram import UnigramVocabulary
from structgen.tokens.vocabulary import (
    PAD_ID,
    UNKNOWN_ID,
    IdVocabulary,
    Vocabulary,
)
from structgen.tokens.words import WordVocabulary


def tokenizer_files(
    vocabulary: Vocabulary,
    context_length: int | None,
    tags: Sequence[str] | None = None,
    *,
    is_masked: bool = False,
) -> dict[str, bytes]:
    """The content of each file, with which a prompt gets the ids that `predict` gives it.

    An encoder-decoder has no `context_length`, and a model that was not fine-tuned no `tags`.
    """
    if isinstance(vocabulary, IdVocabulary):  # It has no text, and so no tokenizer.
        layout = {"count": vocabulary.count, "sentinels": vocabulary.sentinels}
        return {ID_LAYOUT: json_bytes({"format_version": FORMAT_VERSION, **layout})}
    contents = {vocabulary.file_name: vocabulary.stored}
    settings: Json = {
        "tokenizer_class": GENERIC_CLASS,
        "model_input_names": ["input_ids", "attention_mask"],
        "clean_up_tokenization_spaces": False,  # It would join " ." to the word before.
    }
    roles = {"eos": vocabulary.eos_id, "pad": _pad_id(vocabulary), **vocabulary.roles}
    if context_length:
        settings["model_max_length"], roles["bos"] = context_length, vocabulary.start_id
    if context_length and tags is not None:  # So that the prompts of a batch end together.
        settings["padding_side"] = "left"
    # A language model continues its prompt. Any other learned that the end token ends it.
    suffix = [vocabulary.eos_id] if tags is not None or not context_length else []
    if is_masked:
        suffix = list(vocabulary.suffix)
    if isinstance(vocabulary, UnigramVocabulary):
        tokenizer, roles["unk"] = _unigram_tokenizer(vocabulary, suffix), UNKNOWN_ID
        sentinels = [vocabulary.special_names[token] for token in vocabulary.sentinel_ids]
        settings |= {"extra_ids": len(sentinels), "additional_special_tokens": sentinels}
    elif isinstance(vocabulary, WordVocabulary):
        tokenizer = _word_tokenizer(vocabulary, tags or ())
    elif isinstance(vocabulary, TokenizerVocabulary):
        tokenizer = _any_tokenizer(vocabulary, suffix)
    else:
        raise InputError("Its tokenizer exists only as Python code. Share the model's own folder.")
    if not isinstance(vocabulary, TokenizerVocabulary):
        contents[TOKENIZER] = tokenizer.to_str().encode()
    elif tokenizer.to_str() != Tokenizer.from_buffer(vocabulary.stored).to_str():
        contents = {TOKENIZER: tokenizer.to_str().encode(), ORIGINAL: vocabulary.stored}
    if vocabulary.kind in (TokenizerVocabulary.kind, WordVocabulary.kind):
        settings[KIND_SETTING] = vocabulary.kind
    settings |= {f"{role}_token": tokenizer.id_to_token(token) for role, token in roles.items()}
    return contents | {TOKENIZER_CONFIG: json_bytes(settings)}


def special_ids(vocabulary: Vocabulary, context_length: int | None) -> Json:
    """The entries for config.json. An encoder-decoder has no `context_length`."""
    ids = {"eos_token_id": vocabulary.eos_id, "pad_token_id": _pad_id(vocabulary)}
    if context_length is None:
        return ids | {"decoder_start_token_id": PAD_ID}
    ids["bos_token_id"] = vocabulary.start_id
    # With plain ids, every id is the corpus's own: none ends a text.
    return dict.fromkeys(ids) if isinstance(vocabulary, IdVocabulary) else ids


def json_bytes(value: Json) -> bytes:
    return (json.dumps(value, indent=2, sort_keys=True) + "\n").encode()


def _pad_id(vocabulary: Vocabulary) -> int:
    usual = vocabulary.eos_id if isinstance(vocabulary, TokenizerVocabulary) else PAD_ID
    return vocabulary.roles.get("pad", usual)


def _any_tokenizer(vocabulary: TokenizerVocabulary, suffix: list[int]) -> Tokenizer:
    tokenizer = parse_tokenizer(vocabulary.tokenizer.to_str().encode())
    if tokenizer.encode("").ids != [*vocabulary.prefix, *suffix]:
        names = {token: name for name, token in tokenizer.get_vocab().items()}
        ends = ([names[token] for token in ids] for ids in (vocabulary.prefix, suffix))
        tokenizer.post_processor = template(tokenizer, *ends)
    return tokenizer


def _word_tokenizer(vocabulary: WordVocabulary, tags: Sequence[str]) -> Tokenizer:
    """Its unknown token has no id, so it too fails on a word that it lacks."""
    ids = {name: token for token, name in enumerate(vocabulary.names)}
    tokenizer = Tokenizer(models.WordLevel(ids, unk_token="<no unknown token>"))
    tokenizer.add_special_tokens(list(words.SPECIAL_NAMES))
    steps = [normalizers.NFC(), normalizers.Replace(*words.APOSTROPHES)]
    for tag in filter(None, tags):  # `TAG: SENTENCE` becomes `SENTENCE TAG`, as it was trained.
        opening = rf"(?i)\A\s*{re.escape(tag)}\s*:"
        steps.append(normalizers.Replace(Regex(rf"{opening}[\s\S]*\K\z"), f" {tag}"))
        steps.append(normalizers.Replace(Regex(opening), ""))
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(words.WORD.pattern), "removed", True)
    # A prompt ends with its tag, or with the end token if the task has none.
    suffix = [vocabulary.names[vocabulary.eos_id]] if list(tags) == [""] else []
    tokenizer.post_processor = template(tokenizer, [vocabulary.names[vocabulary.start_id]], suffix)
    return tokenizer


def _unigram_tokenizer(vocabulary: UnigramVocabulary, suffix: list[int]) -> Tokenizer:
    model = ModelProto.FromString(vocabulary.stored)
    scores = _scores(model, vocabulary)
    tokenizer = Tokenizer(models.Unigram(scores, UNKNOWN_ID))
    tokenizer.add_special_tokens([name for _, name in sorted(vocabulary.special_names.items())])
    ends = ([scores[token][0] for token in ids] for ids in (vocabulary.prefix, suffix))
    set_t5_steps(tokenizer, model.normalizer_spec.precompiled_charsmap, *ends)
    make_exact(tokenizer)
    return tokenizer


def _scores(model: ModelProto, vocabulary: UnigramVocabulary) -> list[tuple[str, float]]:
    scores = {token: (piece.piece, piece.score) for token, piece in enumerate(model.pieces)}
    # SentencePiece never finds a special token in text, but tokenizers treats it as a piece. A
    # score below that of spelling it out keeps "</s>" as text under split_special_tokens=True.
    longest = max(map(len, vocabulary.special_names.values()))
    never = (min(score for _, score in scores.values()) - 1) * longest
    scores |= {token: (name, never) for token, name in vocabulary.special_names.items()}
    return [scores[token] for token in range(vocabulary.size)]
