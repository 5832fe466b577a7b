"""A tokenizer with AutoTokenizer's ids: a tokenizer.json, or the one that transformers makes.

transformers takes seconds to load, so it is asked only if the file may not be the whole truth, and
its answer is kept in the cache.
"""

import contextlib
import functools
import hashlib
import json
import logging
import re
from pathlib import Path
from typing import Any, NamedTuple

from etils import epath
from tokenizers import Tokenizer, normalizers, pre_tokenizers

from structgen import files
from structgen.interop.repository import CONFIG, Repository
from structgen.interop.tokenizer_steps import Json
from structgen.tokens import cache
from structgen.tokens.tokenizer_json import (
    END_OF_TEXT,
    TokenizerVocabulary,
    behaviour,
    parse_tokenizer,
    prefix_of,
    special_tokens,
)

logger = logging.getLogger(__name__)

TOKENIZER = TokenizerVocabulary.file_name
TOKENIZER_CONFIG = "tokenizer_config.json"
# This class runs tokenizer.json as it stands, in transformers 4 and 5.
GENERIC_CLASS = "PreTrainedTokenizerFast"
TOKENIZER_FILE = re.compile(
    r"(?!.*\.py$).*(token|vocab|merges|tekken|bpe|dict\.txt|\.(model|spm)$)"
)

_SHELF, _RECORD, _FORMAT_VERSION = "tokenizers", "tokenizer_record.json", 1
_ROLES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
# The config.json that a bare vocabulary implies.
_IMPLIED = {"merges.txt": {"model_type": "gpt2"}, "vocab.txt": {"model_type": "bert"}}

_OF_GPT2 = dict.fromkeys(("bos", "eos", "unk"), END_OF_TEXT)
_OF_LLAMA = {"bos": "<s>", "eos": "</s>", "unk": "<unk>"}
# The special tokens that our families' tokenizers have where their files name none.
_USUAL_NAMES = {
    GENERIC_CLASS: {},
    "GPT2Tokenizer": _OF_GPT2,
    "GPTNeoXTokenizer": _OF_GPT2 | {"pad": "<|padding|>"},
    "LlamaTokenizer": _OF_LLAMA,
    "T5Tokenizer": {"eos": "</s>", "unk": "<unk>", "pad": "<pad>"},
    "BertTokenizer": {role: f"[{role.upper()}]" for role in _ROLES[2:]},
    "RobertaTokenizer": _OF_LLAMA | {"cls": "<s>", "sep": "</s>", "pad": "<pad>", "mask": "<mask>"},
}


class Settings(NamedTuple):
    """What the files beside tokenizer.json say."""

    class_name: str | None  # None if only transformers can tell.
    options: Json
    added: dict[int, Json]  # By id.

    @property
    def names(self) -> dict[str, str]:
        """Of the special tokens, by role. A vocabulary may have a blank entry, but no role has."""
        given = {role: text_of(self.options.get(f"{role}_token")) for role in _ROLES}
        return {role: name for role, name in given.items() if name}


class Reading(NamedTuple):
    tokenizer: Any  # A tokenizer.json's bytes, or transformers' object if it has no such form.
    names: dict[str, str]  # Of the special tokens, by role.
    prefix: tuple[int, ...] = ()
    assumed: tuple[str, ...] = ()  # Special tokens that a class adds, and no file has.
    as_saved: bytes | None = None  # Its tokenizer.json, if AutoTokenizer may give other ids.
    parsed: Tokenizer | None = None  # Its `tokenizer`, if that has been parsed, which is slow.


def read_as_transformers_does(repository: Repository, settings: Settings, file: str) -> Reading:
    """`file` is the name of its tokenizer.json."""
    if file not in repository:
        return _made_by_transformers(repository)
    stored = repository.read_bytes(file).removeprefix(b"\xef\xbb\xbf")
    saved = parse_tokenizer(stored)
    added = settings.added.items()
    is_complete = all(saved.token_to_id(entry["content"]) == token for token, entry in added)
    if is_complete and _marks_named_tokens(saved, settings) and _has_usual_steps(saved, settings):
        usual = _USUAL_NAMES[settings.class_name or GENERIC_CLASS]
        return Reading(stored, usual | settings.names, prefix_of(saved), parsed=saved)
    made = _made_by_transformers(repository)
    if not isinstance(made.tokenizer, bytes):
        return made
    theirs = parse_tokenizer(made.tokenizer)
    if behaviour(theirs) == behaviour(saved) and theirs.encode("").ids == saved.encode("").ids:
        # Runs and caches know a tokenizer by its file.
        return made._replace(tokenizer=stored)
    if _ordinary_ids(saved) != _ordinary_ids(theirs):
        logger.warning(
            f"{repository.name}: using AutoTokenizer's ids, which differ from those of {TOKENIZER}."
            f" If the model was trained on the latter, set tokenizer_class to {GENERIC_CLASS} in"
            f" {TOKENIZER_CONFIG}."
        )
    return made._replace(as_saved=stored)


def text_of(token: Any) -> Any:
    return token["content"] if isinstance(token, dict) else token


def _ordinary_ids(tokenizer: Tokenizer) -> list[int] | None:
    with contextlib.suppress(Exception):  # It may lack a word, and have no unknown token.
        return tokenizer.encode("The café isn't open at 12.", add_special_tokens=False).ids
    return None


def _marks_named_tokens(saved: Tokenizer, settings: Settings) -> bool:
    options = settings.options
    extra = options.get("additional_special_tokens") or options.get("extra_special_tokens") or []
    named = [*settings.names.values(), *(extra.values() if isinstance(extra, dict) else extra)]
    return set(map(text_of, named)) <= set(special_tokens(saved).values())


def _has_usual_steps(saved: Tokenizer, settings: Settings) -> bool:
    """Whether it is an ordinary GPT-2's, GPT-NeoX's, RoBERTa's or BERT's, or has no class."""
    options = settings.options
    normalizer: object = None
    splitter: object = pre_tokenizers.ByteLevel(
        add_prefix_space=bool(options.get("add_prefix_space"))
    )
    match settings.class_name:
        case "GPT2Tokenizer" | "RobertaTokenizer":
            pass
        case "GPTNeoXTokenizer":
            normalizer = normalizers.NFC()
        case "BertTokenizer":
            splitter = pre_tokenizers.BertPreTokenizer()
            normalizer = normalizers.BertNormalizer(
                handle_chinese_chars=options.get("tokenize_chinese_chars", True),
                strip_accents=options.get("strip_accents"),
                lowercase=options.get("do_lower_case", True),
            )
        case other:
            return other == GENERIC_CLASS
    return (
        repr((saved.normalizer, saved.pre_tokenizer)) == repr((normalizer, splitter))
        and bool(prefix_of(saved)) == ("cls" in _USUAL_NAMES[settings.class_name])
        and not getattr(saved.model, "ignore_merges", False)
    )


def _made_by_transformers(repository: Repository) -> Reading:
    names = [name for name in sorted(repository.listing) if TOKENIZER_FILE.match(name)]
    contents = {name: repository.read_bytes(name) for name in [*names, *repository.code_files]}
    config = repository.read_json(CONFIG)
    if not config and TOKENIZER not in repository:
        config = next((implied for name, implied in _IMPLIED.items() if name in repository), {})
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    deciding = [config.get(key) for key in ("model_type", "tokenizer_class")]
    key = [_FORMAT_VERSION, digests, deciding, repository.hub_name, repository.is_trusted]

    @functools.cache
    def load() -> Reading:
        from structgen.interop.hf_engine import tokenizer as engine

        model = {CONFIG: json.dumps(config).encode()} if config else {}
        tokenizer = engine.load(repository, contents | model)
        given = {role: getattr(tokenizer, f"{role}_token", None) for role in _ROLES}
        names = {role: str(name) for role, name in given.items() if name}
        if (text := engine.as_json(tokenizer)) is None:
            return Reading(tokenizer, names)
        made = tokenizer.backend_tokenizer
        assumed = (
            name
            for name in sorted(set(names.values()))
            if made.model.token_to_id(name) is None
            and name.isascii()  # Any other may be escaped in a file.
            and not any(name.encode() in content for content in contents.values())
        )
        return Reading(text.encode(), names, prefix_of(made), tuple(assumed))

    def write(folder: epath.Path) -> None:
        record = load()._asdict()
        del record["parsed"]
        record["tokenizer"] = record["tokenizer"].decode()
        files.write_record(folder / _RECORD, record, _FORMAT_VERSION)

    def read(folder: Path) -> Reading:
        record = files.read_record(folder / _RECORD, _FORMAT_VERSION)
        stored, prefix = record["tokenizer"].encode(), tuple(record["prefix"])
        return Reading(stored, record["names"], prefix, tuple(record["assumed"]))

    if not cache.has_entry(_SHELF, key) and not isinstance(load().tokenizer, bytes):
        return load()
    return cache.entry(_SHELF, key, write, read)
