"""A spaCy pipeline as a parser that gives each sentence one tree."""

import dataclasses
import functools
import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from structgen import files
from structgen.errors import InputError
from structgen.trees.batch import Trees
from structgen.trees.sentence import Token, places_in

if TYPE_CHECKING:
    from spacy.language import Language
    from spacy.tokens import Doc

DEFAULT_PARSER = "en_core_web_sm"
# What is longer is no sentence, but text without full stops.
MAX_SENTENCE_CHARACTERS = 10_000

_UNUSED_COMPONENTS = (
    *("ner", "entity_ruler", "entity_linker", "span_ruler", "spancat"),
    *("senter", "sentencizer", "textcat", "textcat_multilabel"),
)
_SENTENCES_AT_ONCE = 64
_MAX_REMEMBERED_STRINGS = 500_000


@dataclasses.dataclass(frozen=True)
class Parser:
    """A pipeline on disk. `find_parser` makes one, and spaCy is imported only to parse."""

    name: str
    folder: Path
    # Of all its files, since a pipeline that is trained again often keeps its version.
    digest: str

    def parse(self, texts: Sequence[str]) -> Trees:
        """A tree for each text. One that is too long gets no tokens."""
        pipeline = _load(self)
        takeable = [text if len(text) <= MAX_SENTENCE_CHARACTERS else "" for text in texts]
        documents = (_one_sentence(pipeline, text) for text in takeable)
        parsed = pipeline.pipe(documents, batch_size=_SENTENCES_AT_ONCE)
        trees = Trees.of(list(map(_tokens, parsed, takeable)))
        # A pipeline keeps every word that it has seen.
        if len(pipeline.vocab.strings) > _MAX_REMEMBERED_STRINGS:
            _load.cache_clear()
        return trees


def find_parser(name: str = DEFAULT_PARSER) -> Parser:
    """The spaCy pipeline that is installed under `name`, or saved in that folder."""
    if not all(map(importlib.util.find_spec, ("spacy", "loky"))):
        raise InputError(
            "Raw text needs a parser. In structgen's checkout, run pip install '.[parser]', and"
            f" then python -m spacy download {DEFAULT_PARSER}. A corpus in CoNLL-U needs neither."
        )
    package = importlib.util.find_spec(name) if name.isidentifier() else None
    folders = [Path(name)]
    if package and package.origin:
        folders = [*sorted(Path(package.origin).parent.glob(f"{name}-*"))[-1:], *folders]
    folder = next((folder for folder in folders if (folder / "config.cfg").is_file()), None)
    if folder is None:
        raise InputError(
            f"The parser {name!r} is neither an installed spaCy pipeline nor the folder of one."
            f" Check the name, or run python -m spacy download {name}."
        )
    return Parser(name, folder.resolve(), files.files_digest(files.files_under(folder)))


@functools.lru_cache(maxsize=1)
def _load(parser: Parser) -> "Language":
    import spacy
    from thinc.api import Model, NumpyOps

    try:
        pipeline = spacy.load(parser.folder, exclude=_UNUSED_COMPONENTS)
    except (OSError, ValueError, ImportError) as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(
            f"The parser {parser.name!r} cannot be loaded ({cause}). Install it again."
        ) from None
    if not any("token.dep" in pipeline.get_pipe_meta(name).assigns for name in pipeline.pipe_names):
        raise InputError(
            f"The pipeline {parser.name!r} makes no dependency trees. Name one that does, such as"
            f" {DEFAULT_PARSER}."
        )
    # NumPy multiplies matrices twice as fast as the BLIS that spaCy brings.
    for _, component in pipeline.pipeline:
        if isinstance(model := getattr(component, "model", None), Model):
            for layer in model.walk():
                layer.ops = NumpyOps(use_blis=False)
    return pipeline


def _one_sentence(pipeline: "Language", text: str) -> "Doc":
    """spaCy would make a token of any unusual space, and start new sentences where it liked."""
    document = pipeline.make_doc(" ".join(text.split()))
    starts = np.where(np.arange(len(document)) == 0, 1, -1)
    return document.from_array(["SENT_START"], starts.astype(np.uint64))  # type: ignore[arg-type]


def _tokens(document: "Doc", text: str) -> list[Token]:
    words = list(document)
    forms = [word.text for word in words]
    return [
        Token(form, word.lemma_, word.pos_, word.tag_, str(word.morph), word.dep_, word.head.i, *at)
        for word, form, at in zip(words, forms, places_in(text, forms), strict=True)
    ]
