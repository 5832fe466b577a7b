"""A tokenizer that transformers has only as Python code, such as ByT5's. It serves for scoring."""

import functools
import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any

from structgen import files
from structgen.errors import InputError
from structgen.tokens.vocabulary import WORD_OR_MARK, Span, Vocabulary


class PythonVocabulary(Vocabulary):
    kind = "python"

    def __init__(self, tokenizer: Any, roles: Mapping[str, int]) -> None:
        self._tokenizer, self.roles = tokenizer, roles
        ids = tokenizer.get_vocab()
        # It has no one file, so it is known by its tokens and by what it makes of them as text.
        sample = self.encode([" ".join(sorted(ids)[:: max(len(ids) // 1000, 1)]).title()])
        self.stored = json.dumps([type(tokenizer).__name__, ids, sample], sort_keys=True).encode()
        self.size, self.eos_id = max(ids.values()) + 1, roles["eos"]
        self.unknown_id = None if roles.get("unk") == self.eos_id else roles.get("unk")
        names = map("<extra_id_{}>".format, itertools.count())
        self.sentinel_ids = [ids[name] for name in itertools.takewhile(ids.__contains__, names)]
        framed, (first, *_) = tokenizer.encode("a"), self.encode_prompt("a")
        self.prefix = tuple(framed[: framed.index(first)])

    @functools.cached_property
    def suffix(self) -> tuple[int, ...]:
        return tuple(self._tokenizer.encode("")[len(self.prefix) :])

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        return [self._tokenizer.encode(text, **options) for text in texts]

    def encode_prompt(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def decode(self, ids: Sequence[int], *, show_special: bool = False) -> str:
        known = [int(token) for token in ids if token < self.size]
        return self._tokenizer.decode(known, skip_special_tokens=not show_special)

    def _offsets(self, text: str) -> list[Span]:
        """It keeps none, so a token is placed in the first word or mark that brings it about."""
        (ids,), spans = self.encode([text]), list[Span]()
        for part in WORD_OR_MARK.finditer(text):
            (so_far,) = self.encode([text[: part.end()]])
            pairs = zip(ids, so_far, strict=False)
            # A token that what follows will change has still begun here.
            begun = next((at + 1 for at, (a, b) in enumerate(pairs) if a != b), len(so_far))
            spans += [part.span()] * (min(begun, len(ids)) - len(spans))
        return spans + [(len(text), len(text))] * (len(ids) - len(spans))

    @functools.cached_property
    def word_openers(self) -> set[int]:
        pieces = self._tokenizer.get_vocab().items()
        openers = {token for piece, token in pieces if piece.startswith((" ", "Ġ", "▁"))}
        return openers if openers.intersection(*self.encode(["a a"])) else set()

    def save(self, folder: files.PathLike) -> None:
        raise InputError(
            f"{type(self._tokenizer).__name__} exists only as Python code, which a run cannot"
            " store. Score the model as it is, or train with another --vocab and --transfer."
        )
