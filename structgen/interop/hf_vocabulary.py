"""Hugging Face tokenizers as our vocabularies, with AutoTokenizer's ids."""

import json
import logging
from typing import Any

from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers

from structgen import files
from structgen.errors import InputError
from structgen.families import FAMILIES
from structgen.interop.repository import Repository
from structgen.interop.tokenizer_steps import (
    SENTINEL_MARK,
    Json,
    character_map,
    sentencepiece_model,
    set_t5_steps,
    template,
)
from structgen.tokens import words
from structgen.tokens.tokenizer_json import (
    END_OF_TEXT,
    TokenizerVocabulary,
    is_byte_level,
    parse_tokenizer,
)
from structgen.tokens.unigram import UnigramVocabulary
from structgen.tokens.vocabulary import (
    EOS_ID,
    SENTINELS,
    UNKNOWN_ID,
    IdVocabulary,
    Vocabulary,
)
from structgen.tokens.words import WordVocabulary

logger = logging.getLogger(__name__)

TOKENIZER = TokenizerVocabulary.file_name
TOKENIZER_CONFIG = "tokenizer_config.json"
# Ours: runs know a vocabulary by its file, so an export that has to change it keeps it here.
ORIGINAL = "original_tokenizer.json"
# Ours: a model trained on structure alone has this file in place of a tokenizer.
ID_LAYOUT = "structure_ids.json"
FORMAT_VERSION = 1
VOCABULARY_FILES = [TOKENIZER, UnigramVocabulary.file_name, "vocab.json", ID_LAYOUT]

_ROLES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
# This class runs tokenizer.json as it stands, in transformers 4 and 5.
GENERIC_CLASS = "PreTrainedTokenizerFast"
# Ours: this setting keeps an exported tokenizer.json from being read back as another kind.
KIND_SETTING = "structgen_kind"


def read_vocabulary(repository: Repository) -> Vocabulary | None:
    """The model's vocabulary, if it has one. No weights are fetched."""
    try:
        return _read(repository)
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
    settings = repository.read_json(TOKENIZER_CONFIG)
    spec = repository.read_json(_tokenizer_file(repository))
    if "added_tokens_decoder" not in settings:
        settings |= repository.read_json("special_tokens_map.json")
    # A vocabulary may have a blank entry, but a blank name is no name.
    settings |= {key: _text(v) or None for key, v in settings.items() if key.endswith("_token")}
    # Three generations of transformers list added tokens in three places.
    added = (
        {t: {"content": text} for text, t in repository.read_json("added_tokens.json").items()}
        | {entry["id"]: entry for entry in spec.get("added_tokens", [])}
        | {int(token): entry for token, entry in settings.get("added_tokens_decoder", {}).items()}
    )
    if settings.get(KIND_SETTING) == WordVocabulary.kind:
        ids = spec["model"]["vocab"]
        vocabulary = WordVocabulary(sorted(ids, key=ids.get)[len(words.SPECIAL_NAMES) :])
        listed = {token: name for name, token in ids.items()} | added
        _check_ids(listed, dict(enumerate(vocabulary.names)))
        return vocabulary
    is_unigram = isinstance(spec.get("model", {}).get("vocab"), list)
    if is_unigram or UnigramVocabulary.file_name in repository:
        try:
            return _sentencepiece(repository, settings, spec, added)
        except (RuntimeError, ValueError) as error:
            if not spec:
                cause = error if isinstance(error, ValueError) else "spiece.model is damaged"
                raise ValueError(f"{cause}. Give it a {TOKENIZER}, as transformers saves") from None
    if spec or "vocab.json" in repository:
        return _any_tokenizer(repository, settings, spec, added)
    return None


def _tokenizer_file(repository: Repository) -> str:
    """An export's original tokenizer, unless the one in use has since got other tokens or steps."""
    if ORIGINAL not in repository or TOKENIZER not in repository:
        return TOKENIZER
    original, in_use = (parse_tokenizer(repository.read_bytes(n)) for n in (ORIGINAL, TOKENIZER))
    is_same = _prefix(original) == _prefix(in_use)
    original.post_processor, original.decoder = in_use.post_processor, in_use.decoder
    return ORIGINAL if is_same and original.to_str() == in_use.to_str() else TOKENIZER


def _any_tokenizer(
    repository: Repository, settings: Json, spec: Json, added: dict[int, Json]
) -> TokenizerVocabulary:
    if spec.get("model", {}).get("dropout"):
        raise ValueError(f"its dropout makes ids random. Set it to null in {TOKENIZER}")
    ends_as_gpt2 = settings.get("eos_token") in (None, END_OF_TEXT)
    if spec:
        stored = repository.read_bytes(_tokenizer_file(repository)).removeprefix(b"\xef\xbb\xbf")
    else:
        special = [*(_text(added[token]) for token in sorted(added)), END_OF_TEXT]
        stored = _from_merges(repository, special if ends_as_gpt2 else [])
    ours, theirs = parse_tokenizer(stored), parse_tokenizer(stored)
    prefixed = "ByteLevel(add_prefix_space=True" in repr(ours.pre_tokenizer)
    # Runs and caches know GPT-2's layout by the hash of its file, so the file must stand as it is.
    stands = (
        ends_as_gpt2
        and is_byte_level(ours)
        and ours.token_to_id(END_OF_TEXT) is not None
        and settings.get("add_prefix_space") in (None, prefixed)
    )
    config = {} if stands else repository.read_json("config.json")
    named = settings.get("tokenizer_class") or config.get("tokenizer_class")
    # BERT is no family here, but its tokenizer may serve as a --vocab.
    usual = {"bert": "BertTokenizer"} | {kind: f.tokenizer_class for kind, f in FAMILIES.items()}
    assumed = "GPT2Tokenizer" if stands else usual.get(config.get("model_type", ""), GENERIC_CLASS)
    name = named or assumed
    defaults = _rebuild(theirs, name.removesuffix("Fast"), settings, spec)
    if defaults is None and named and not stands:
        raise ValueError(
            f"{name} is not implemented for it. To run {TOKENIZER} as it stands, set"
            f" tokenizer_class to {GENERIC_CLASS} in {TOKENIZER_CONFIG}"
        )
    for role, text in (defaults or {}).items():
        if theirs.token_to_id(text) is not None:  # The model has no row for any other.
            settings.setdefault(f"{role}_token", text)
    _add_tokens(theirs, settings, added)
    if not spec and settings.get("add_bos_token"):  # A tokenizer.json overrules this setting.
        theirs.post_processor = template(theirs, [settings["bos_token"]], [])
    if defaults is None or (stands and _behaviour(ours) != _behaviour(theirs)):
        logger.warning(
            f"{repository.name}: running its tokenizer as it was saved. transformers builds a"
            f" {name} from it, which may give other ids."
        )
    if not (stands and spec):
        _check_ids(added, {token: text for text, token in theirs.get_vocab().items()})
    if not stands and theirs.to_str() != ours.to_str():
        ours, stored = theirs, theirs.to_str().encode()
    vocabulary = TokenizerVocabulary(stored, _roles(ours, settings, config))
    vocabulary.prefix = _prefix(ours)
    return vocabulary


def _from_merges(repository: Repository, special: list[str]) -> bytes:
    with files.scratch_folder() as scratch:  # The library reads no bucket.
        paths = [scratch / name for name in ("vocab.json", "merges.txt")]
        for path in paths:
            path.write_bytes(repository.read_bytes(path.name))
        tokenizer = Tokenizer(models.BPE.from_file(*map(str, paths)))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(special)
    return tokenizer.to_str().encode()


def _rebuild(tokenizer: Tokenizer, name: str, settings: Json, spec: Json) -> Json | None:
    """Sets the steps that a class of transformers 5 puts in place of the saved ones.

    Gives the special tokens that the class assumes, or None if it is unknown or does not suit.
    """
    model, space = tokenizer.model, settings.get("add_prefix_space")
    fallbacks = spec and (spec["model"].get("unk_id"), spec["model"].get("byte_fallback", False))
    match name, model, is_byte_level(tokenizer):
        case ("PreTrainedTokenizer" | "TokenizersBackend", _, _) | ("LlamaTokenizer", _, True):
            return {}
        case "GPT2Tokenizer" | "GPTNeoXTokenizer", models.BPE(), True:
            model.unk_token, model.ignore_merges = None, False
            tokenizer.normalizer, tokenizer.decoder = None, decoders.ByteLevel()
            tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=bool(space))
            defaults = dict.fromkeys(("bos", "eos", "unk"), END_OF_TEXT)
            if name == "GPT2Tokenizer":
                return defaults
            tokenizer.normalizer, tokenizer.post_processor = normalizers.NFC(), None
            return defaults | {"pad": "<|padding|>"}
        case "LlamaTokenizer", models.BPE(byte_fallback=True), False:
            scheme = "never" if space is False else "always" if settings.get("legacy") else "first"
            tokenizer.normalizer = None
            tokenizer.pre_tokenizer = pre_tokenizers.Metaspace("▁", scheme, split=False)
            steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
            tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", space is not False)])
            return {"bos": "<s>", "eos": "</s>", "unk": "<unk>"}
        case "T5Tokenizer", models.Unigram(), False if fallbacks == (UNKNOWN_ID, False):
            set_t5_steps(tokenizer, character_map(spec), [], [settings.get("eos_token") or "</s>"])
            count = settings.get("extra_ids", SENTINELS)
            settings.setdefault("extra_special_tokens", [f"<extra_id_{n}>" for n in range(count)])
            return {"eos": "</s>", "unk": "<unk>", "pad": "<pad>"}
        case "BertTokenizer", models.WordPiece(), False:
            tokenizer.normalizer = normalizers.BertNormalizer(
                handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
                strip_accents=settings.get("strip_accents"),
                lowercase=settings.get("do_lower_case", True),
            )
            tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
            ends = [settings.get("cls_token") or "[CLS]"], [settings.get("sep_token") or "[SEP]"]
            tokenizer.post_processor = template(tokenizer, *ends)
            return {role: f"[{role.upper()}]" for role in ("unk", "sep", "pad", "cls", "mask")}
    return None


def _add_tokens(tokenizer: Tokenizer, settings: Json, added: dict[int, Json]) -> None:
    """Adds those that only the other files list, in transformers' order."""
    for _, entry in sorted(added.items()):
        flags = {key: value for key, value in entry.items() if key not in ("id", "__type")}
        tokenizer.add_tokens([AddedToken(**flags)])
    extra = settings.get("additional_special_tokens") or settings.get("extra_special_tokens") or []
    named = [settings.get(f"{role}_token") for role in _ROLES]
    named += map(_text, extra.values() if isinstance(extra, dict) else extra)
    special = _special_tokens(tokenizer).values()
    tokenizer.add_special_tokens([name for name in named if name and name not in special])


def _roles(tokenizer: Tokenizer, settings: Json, config: Json) -> dict[str, int]:
    names = {role: name for role in _ROLES if (name := settings.get(f"{role}_token"))}
    named = {role: tokenizer.token_to_id(name) for role, name in names.items()}
    roles = {role: token for role, token in named.items() if token is not None}
    if "eos" in roles or tokenizer.token_to_id(END_OF_TEXT) is not None:
        return roles
    for role, stand_in in (("bos", "cls"), ("eos", "sep"), ("eos", "bos")):
        given = config.get(f"{role}_token_id")
        given = next(iter(given), None) if isinstance(given, list) else given
        # A configuration often keeps its default ids, which then name ordinary tokens.
        token = given if given in _special_tokens(tokenizer) else roles.get(stand_in)
        if token is not None:
            roles.setdefault(role, token)
    if "eos" not in roles:
        raise ValueError(f"it names no start or end token. Set eos_token in {TOKENIZER_CONFIG}")
    return roles


def _special_tokens(tokenizer: Tokenizer) -> dict[int, str]:
    added = tokenizer.get_added_tokens_decoder()
    return {token: entry.content for token, entry in added.items() if entry.special}


def _prefix(tokenizer: Tokenizer) -> tuple[int, ...]:
    encoding = tokenizer.encode("a" + "".join(_special_tokens(tokenizer).values()))
    return tuple(encoding.ids[: encoding.sequence_ids.index(0)])


def _behaviour(tokenizer: Tokenizer) -> tuple[object, ...]:
    steps = repr((tokenizer.normalizer, tokenizer.pre_tokenizer, tokenizer.model))
    return steps, tokenizer.get_vocab_size(), _prefix(tokenizer)


def _text(token: Any) -> Any:
    return token["content"] if isinstance(token, dict) else token


def _check_ids(listed: dict[int, Any], ours: dict[int, str]) -> None:
    for token, entry in sorted(listed.items()):
        if ours.get(token) != _text(entry):
            fault = f"should be {ours[token]!r}" if token in ours else "is past the last token"
            raise ValueError(f"among its added tokens, id {token} is {_text(entry)!r}, and {fault}")


def _sentencepiece(
    repository: Repository, settings: Json, spec: Json, added: dict[int, Json]
) -> UnigramVocabulary:
    """A tokenizer in T5's own layout, which seqio and T5X can run too. Others raise ValueError."""
    plain = {
        "add_prefix_space": True,
        "eos_token": "</s>",
        "do_lower_case": False,
        KIND_SETTING: None,
    }
    for key, value in plain.items():
        if settings.get(key) not in (None, value):
            raise ValueError(f"{key} = {json.dumps(settings[key])} is not implemented")
    listed = dict(enumerate(piece for piece, _ in spec["model"]["vocab"])) | added if spec else {}
    sentinels = sum(_text(entry).startswith(SENTINEL_MARK) for entry in listed.values())
    if not spec and (sentinels := settings.get("extra_ids", SENTINELS)) not in range(10_000):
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
    start = {text: token for token, text in ours.items()}.get(settings.get("bos_token"), EOS_ID)
    vocabulary.roles = {} if start == EOS_ID else {"bos": start}
    if spec and settings.get("bos_token"):
        vocabulary.prefix = _prefix(parse_tokenizer(json.dumps(spec).encode()))
    return vocabulary
