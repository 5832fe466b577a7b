"""Hugging Face tokenizers as our vocabularies, with AutoTokenizer's ids."""

import json
import re
from typing import Any

from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec

from structgen import files
from structgen.errors import InputError
from structgen.families import FAMILIES
from structgen.interop.hf_tokenizer import (
    GENERIC_CLASS,
    TOKENIZER,
    TOKENIZER_CONFIG,
    TOKENIZER_FILE,
    Reading,
    Settings,
    read_as_transformers_does,
    text_of,
)
from structgen.interop.repository import CONFIG, Repository
from structgen.interop.tokenizer_steps import SENTINEL_MARK, Json, sentencepiece_model
from structgen.tokens import words
from structgen.tokens.python_tokenizer import PythonVocabulary
from structgen.tokens.tokenizer_json import (
    END_OF_TEXT,
    TokenizerVocabulary,
    parse_tokenizer,
    prefix_of,
    special_tokens,
)
from structgen.tokens.unigram import UnigramVocabulary
from structgen.tokens.vocabulary import EOS_ID, SENTINELS, IdVocabulary, Vocabulary
from structgen.tokens.words import WordVocabulary

# Ours: runs know a vocabulary by its file, so an export that has to change it keeps it here.
ORIGINAL = "original_tokenizer.json"
# Ours: a model trained on structure alone has this file in place of a tokenizer.
ID_LAYOUT = "structure_ids.json"
FORMAT_VERSION = 1
# Ours: this setting keeps an exported tokenizer.json from being read back as another kind.
KIND_SETTING = "structgen_kind"

_VOCABULARY_FILE = re.compile(r"(tokenizer|tekken|vocab)\.json|vocab\.txt|.*\.(model|spm)")


def has_vocabulary(repository: Repository) -> bool:
    is_named = any(name in repository for name in (ID_LAYOUT, TOKENIZER_CONFIG))
    return is_named or any(map(_VOCABULARY_FILE.fullmatch, repository.listing))


def lend_tokenizer(lender: Repository, borrower: Repository) -> None:
    """It takes the place of any that `borrower` has."""
    borrower.listing -= {name for name in borrower.listing if TOKENIZER_FILE.match(name)}
    borrower.borrow(lender, filter(TOKENIZER_FILE.match, lender.listing))


def read_vocabulary(repository: Repository) -> Vocabulary | None:
    """The model's vocabulary, if it has one. No weights are fetched."""
    try:
        return _read(repository) if has_vocabulary(repository) else None
    except InputError:
        raise
    except Exception as error:  # tokenizers raises plain Exception.
        damaged = f"its files are damaged ({error!r}). Get a whole copy"
        cause = error if isinstance(error, ValueError) else damaged
        raise InputError(f"{repository.name}: cannot use its tokenizer: {cause}.") from None


def _read(repository: Repository) -> Vocabulary | None:
    if ID_LAYOUT in repository:
        layout = files.read_record(repository.path(ID_LAYOUT), FORMAT_VERSION)
        return IdVocabulary(int(layout["count"]), int(layout["sentinels"]))
    file, config = _tokenizer_file(repository), repository.read_json(CONFIG)
    spec, settings = repository.read_json(file), _read_settings(repository, config)
    added = {entry["id"]: entry for entry in spec.get("added_tokens", [])} | settings.added
    if settings.options.get(KIND_SETTING) == WordVocabulary.kind:
        ids = spec["model"]["vocab"]
        vocabulary = WordVocabulary(sorted(ids, key=ids.get)[len(words.SPECIAL_NAMES) :])
        listed = {token: name for name, token in ids.items()} | added
        _check_ids(listed, dict(enumerate(vocabulary.names)))
        return vocabulary
    is_unigram = isinstance(spec.get("model", {}).get("vocab"), list)
    may_be_t5s = settings.class_name in ("T5Tokenizer", GENERIC_CLASS)
    if may_be_t5s and (is_unigram or UnigramVocabulary.file_name in repository):
        try:
            return _sentencepiece(repository, settings, spec, added)
        except (RuntimeError, ValueError) as error:
            # With no class to go by, transformers would make something of any file.
            if not spec and (settings.class_name == GENERIC_CLASS or type(error) is RuntimeError):
                cause = error if isinstance(error, ValueError) else "spiece.model is damaged"
                raise ValueError(f"{cause}. Give it a {TOKENIZER}, as transformers saves") from None
    if spec.get("model", {}).get("dropout"):
        raise ValueError(f"its dropout makes ids random. Set it to null in {TOKENIZER}")
    reading = read_as_transformers_does(repository, settings, file)
    return _as_vocabulary(reading, config)


def _read_settings(repository: Repository, config: Json) -> Settings:
    options = repository.read_json(TOKENIZER_CONFIG)
    added = {int(token): entry for token, entry in options.get("added_tokens_decoder", {}).items()}
    if "added_tokens_decoder" not in options:  # Earlier versions of transformers wrote two files.
        options |= repository.read_json("special_tokens_map.json")
        listed = repository.read_json("added_tokens.json")
        added = {token: {"content": text} for text, token in listed.items()}
    if (kind := config.get("model_type")) and kind not in FAMILIES:
        return Settings(None, options, added)
    usual = FAMILIES[kind].tokenizer_class if kind else GENERIC_CLASS
    name = options.get("tokenizer_class") or config.get("tokenizer_class") or usual
    is_generic = name in (GENERIC_CLASS, "PreTrainedTokenizer", "TokenizersBackend")
    return Settings(GENERIC_CLASS if is_generic else name.removesuffix("Fast"), options, added)


def _tokenizer_file(repository: Repository) -> str:
    """An export's original tokenizer, unless the one in use has since got other tokens or steps."""
    if ORIGINAL not in repository or TOKENIZER not in repository:
        return TOKENIZER
    original, in_use = (parse_tokenizer(repository.read_bytes(n)) for n in (ORIGINAL, TOKENIZER))
    is_same = prefix_of(original) == prefix_of(in_use)
    original.post_processor, original.decoder = in_use.post_processor, in_use.decoder
    return ORIGINAL if is_same and original.to_str() == in_use.to_str() else TOKENIZER


def _as_vocabulary(reading: Reading, config: Json) -> Vocabulary | None:
    if not isinstance(theirs := reading.tokenizer, bytes):
        special = dict(zip(theirs.all_special_ids, theirs.all_special_tokens, strict=False))
        return PythonVocabulary(theirs, _roles(reading.names, theirs.get_vocab(), special, config))
    stored = _without_untrained_tokens(reading, config.get("vocab_size"))
    tokenizer = (stored is reading.tokenizer and reading.parsed) or parse_tokenizer(stored)
    ids, special = tokenizer.get_vocab(), special_tokens(tokenizer)
    # Where the files of its pieces are missing, a class makes a tokenizer that has none.
    if not set(ids).difference(special.values(), "▁"):
        return None
    vocabulary = TokenizerVocabulary(stored, _roles(reading.names, ids, special, config), tokenizer)
    vocabulary.prefix = tuple(token for token in reading.prefix if token < vocabulary.size)
    vocabulary.as_saved = reading.as_saved
    return vocabulary


def _without_untrained_tokens(reading: Reading, rows: int | None) -> bytes:
    """Drops the last special tokens, if the model has no row for them or its files lack them."""
    spec = json.loads(reading.tokenizer)
    added = sorted(spec.get("added_tokens", []), key=lambda entry: entry["id"])

    def is_untrained(entry: Json) -> bool:
        is_past_table = isinstance(rows, int) and entry["id"] >= rows
        is_appended = entry["id"] >= len(spec["model"]["vocab"]) and entry["special"]
        return is_appended and (is_past_table or entry["content"] in reading.assumed)

    if not added or not is_untrained(added[-1]):
        return reading.tokenizer
    while added and is_untrained(added[-1]):
        added.pop()
    return parse_tokenizer(json.dumps(spec | {"added_tokens": added}).encode()).to_str().encode()


def _roles(
    names: dict[str, str], ids: dict[str, int], special: dict[int, str], config: Json
) -> dict[str, int]:
    roles = {role: ids[name] for role, name in names.items() if name in ids}
    if END_OF_TEXT in ids:
        roles.setdefault("eos", ids[END_OF_TEXT])
    if "eos" in roles:
        return roles
    for role, stand_in in (("bos", "cls"), ("eos", "sep"), ("eos", "bos")):
        given = config.get(f"{role}_token_id")
        given = next(iter(given), None) if isinstance(given, list) else given
        # A configuration often keeps its default ids, which then name ordinary tokens.
        if (token := given if given in special else roles.get(stand_in)) is not None:
            roles.setdefault(role, token)
    if "eos" not in roles:
        lacking = f"the model was not trained with its end token, {names.get('eos')}"
        raise ValueError(
            f"{lacking if 'eos' in names else 'it names no start or end token'}. Set eos_token in"
            f" {TOKENIZER_CONFIG}, and bos_token if it differs, to those that it was trained with"
        )
    return roles


def _check_ids(listed: dict[int, Any], ours: dict[int, str]) -> None:
    for token, entry in sorted(listed.items()):
        if ours.get(token) != text_of(entry):
            fault = f"should be {ours[token]!r}" if token in ours else "is past the last token"
            raise ValueError(
                f"among its added tokens, id {token} is {text_of(entry)!r}, and {fault}"
            )


def _sentencepiece(
    repository: Repository, settings: Settings, spec: Json, added: dict[int, Json]
) -> UnigramVocabulary:
    """A tokenizer in T5's own layout, which seqio and T5X can run too. Others raise ValueError."""
    options = settings.options | {"eos_token": settings.names.get("eos")}
    plain = {
        "add_prefix_space": True,
        "eos_token": "</s>",
        "do_lower_case": False,
        KIND_SETTING: None,
    }
    for key, value in plain.items():
        if options.get(key) not in (None, value):
            raise ValueError(f"{key} = {json.dumps(options[key])} is not implemented")
    listed = dict(enumerate(piece for piece, _ in spec["model"]["vocab"])) | added if spec else {}
    sentinels = sum(text_of(entry).startswith(SENTINEL_MARK) for entry in listed.values())
    if not spec and (sentinels := options.get("extra_ids", SENTINELS)) not in range(10_000):
        raise ValueError(f"extra_ids = {json.dumps(sentinels)} is not a number of sentinels")
    name = UnigramVocabulary.file_name
    stored = repository.read_bytes(name) if name in repository else sentencepiece_model(spec)
    vocabulary, model = UnigramVocabulary(stored, sentinels), ModelProto.FromString(stored)
    if model.trainer_spec.model_type != TrainerSpec.UNIGRAM or model.trainer_spec.byte_fallback:
        raise ValueError("it is not a Unigram model without byte fallback")
    if not model.normalizer_spec.add_dummy_prefix:
        raise ValueError("it marks no word boundary at the start of a text")
    if any(SENTINEL_MARK in piece.piece for piece in model.pieces):
        raise ValueError("its sentinels are among its pieces, not after them")
    ours = dict(enumerate(piece.piece for piece in model.pieces)) | vocabulary.special_names
    _check_ids(listed | added, ours)
    start = {text: token for token, text in ours.items()}.get(settings.names.get("bos"), EOS_ID)
    vocabulary.roles = {} if start == EOS_ID else {"bos": start}
    if spec and settings.names.get("bos"):
        vocabulary.prefix = prefix_of(parse_tokenizer(json.dumps(spec).encode()))
    return vocabulary
