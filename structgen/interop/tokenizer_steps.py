"""SentencePiece as steps of a tokenizer.json, in both directions."""

import base64
import json
from typing import Any

from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers
from tokenizers.processors import TemplateProcessing

from structgen.tokens.vocabulary import EOS_ID, PAD_ID, UNKNOWN_ID

Json = dict[str, Any]

SENTINEL_MARK = "<extra_id_"

# tokenizers applies a SentencePiece table to a letter with its marks, and keeps only what the first
# rule gives: of E and an accent, it keeps e. So accents are composed first, and all that is left is
# parted by a character that the table deletes. The first step keeps NFC from sorting other marks.
_PARTING = "\x01"
_BEFORE_TABLE = [
    normalizers.Replace(Regex(r"(?<=\p{Mn})(?=\p{Mn})(?![\u0300-\u036f])"), _PARTING),
    normalizers.NFC(),
    normalizers.Replace(Regex(r"(?<=.)(?=[^\x00-\x7f])"), _PARTING),
]
_AT_SPACES = pre_tokenizers.Split(" ", "removed")  # WhitespaceSplit knows more of them.


def sentencepiece_model(spec: Json) -> bytes:
    """The model that a tokenizer.json was converted from. transformers 5 saves only the latter."""
    steps = _steps(spec["normalizer"]) + _steps(spec["pre_tokenizer"])
    exact = _exact_steps()
    if all(step in steps for step in exact):
        steps = [step for step in steps if step not in exact]
    if not all(map(_is_t5_step, steps)) or all(step["type"] != "Metaspace" for step in steps):
        raise ValueError("its steps are not T5's")
    model = ModelProto()
    model.trainer_spec.MergeFrom(TrainerSpec(byte_fallback=spec["model"].get("byte_fallback")))
    for piece, score in spec["model"]["vocab"]:
        if not piece.startswith(SENTINEL_MARK):
            model.pieces.add(piece=piece, score=score)
    kinds = ModelProto.SentencePiece
    model.pieces[PAD_ID].type = model.pieces[EOS_ID].type = kinds.CONTROL
    model.pieces[UNKNOWN_ID].type = kinds.UNKNOWN
    if table := character_map(spec):
        model.normalizer_spec.precompiled_charsmap = table
    return model.SerializeToString()


def _exact_steps() -> list[Json]:
    """Those that `make_exact` adds, as a file has them."""
    tokenizer = Tokenizer(models.Unigram())
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Sequence(_BEFORE_TABLE), _AT_SPACES
    spec = json.loads(tokenizer.to_str())
    return _steps(spec["normalizer"]) + _steps(spec["pre_tokenizer"])


def _is_t5_step(step: Json) -> bool:
    joins_spaces = step.get("pattern") == {"Regex": " {2,}"} and step.get("content") in (" ", "▁")
    is_known = step["type"] in ("Precompiled", "Strip", "WhitespaceSplit", "Metaspace")
    no_prefix = step.get("prepend_scheme") == "never" or step.get("add_prefix_space") is False
    return (is_known or joins_spaces) and not no_prefix


def character_map(spec: Json) -> bytes:
    tables = (step.get("precompiled_charsmap") for step in _steps(spec["normalizer"]))
    return base64.b64decode(next(filter(None, tables), ""))


def _steps(stage: Json | None) -> list[Json]:
    if stage is None:
        return []
    return next((stage[key] for key in ("normalizers", "pretokenizers") if key in stage), [stage])


def set_t5_steps(tokenizer: Tokenizer, table: bytes, prefix: list[str], suffix: list[str]) -> None:
    """The steps of transformers' T5Tokenizer. The `table` holds any lower-casing too."""
    tokenizer.normalizer = normalizers.Precompiled(table) if table else None
    steps = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    tokenizer.decoder = decoders.Metaspace()
    tokenizer.post_processor = template(tokenizer, prefix, suffix) if prefix or suffix else None


def make_exact(tokenizer: Tokenizer) -> None:
    """Mends T5's steps where they depart from SentencePiece, if the table is of the usual kind."""
    table = tokenizer.normalizer
    if table and table.normalize_str(f"e\u0301{_PARTING}\t") == "\xe9 ":
        tokenizer.normalizer = normalizers.Sequence([*_BEFORE_TABLE, table])
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([_AT_SPACES, pre_tokenizers.Metaspace()])


def template(tokenizer: Tokenizer, prefix: list[str], suffix: list[str]) -> TemplateProcessing:
    special = [(text, tokenizer.token_to_id(text)) for text in prefix + suffix]
    single = [*prefix, "$A", *suffix]
    return TemplateProcessing(single, [*single, "$B", *suffix], special)
