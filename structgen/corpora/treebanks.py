"""CoNLL-U as a corpus: a line for each sentence, which keeps its tree."""

import logging
from collections.abc import Iterator
from typing import Self

from structgen.corpora.foreign import IF_PLAIN_TEXT
from structgen.corpora.formats import BY_EXTENSION
from structgen.corpora.sources import Skips, Source, extension
from structgen.corpora.speakers import Speaker
from structgen.corpora.transcripts import SpeechSelection
from structgen.errors import InputError, unknown
from structgen.trees import Trees

logger = logging.getLogger(__name__)

_NO_WORDS = "sentence without words"


class LineWithTree(str):
    """Text like any other to what needs no more. Its tree is the one at `position` in `trees`."""

    trees: Trees
    position: int

    @classmethod
    def of(cls, text: str, trees: Trees, position: int) -> Self:
        line = cls(text)
        line.trees, line.position = trees, position
        return line


class TreebankReader:
    """Unless speakers are named, a treebank is kept whole, so that it has its published size."""

    def __init__(self, selection: SpeechSelection) -> None:
        self._selection = selection
        self._roles: set[str] = set()

    def read(self, source: Source, skips: Skips) -> Iterator[str]:
        from structgen.trees.conllu import read_conllu  # PyArrow is slow to import.

        # A treebank that is named as one cannot be read in another format.
        advice = "" if BY_EXTENSION.get(extension(source.name)) == "conllu" else IF_PLAIN_TEXT
        for block in read_conllu(source.blocks(), source.name, advice):
            if "" in block.roles and self._reason_against(""):
                raise InputError(
                    f"{source.name}:{block.line_numbers[block.roles.index('')]}: this sentence has"
                    " no `# speaker_role = ...`, so speakers cannot be chosen. Leave out"
                    " --speakers."
                )
            self._roles.update(block.roles)
            reasons = {role: self._reason_against(role) for role in self._roles}
            for number, text in block.wordless.items():
                skips.warn(_NO_WORDS, f"{source.name}:{number}", text)
            sentences = zip(block.line_numbers, block.texts, block.roles, strict=True)
            for position, (number, text, role) in enumerate(sentences):
                if not text:
                    skips.warn(_NO_WORDS, f"{source.name}:{number}")
                elif reason := reasons[role]:
                    skips.add(reason, f"{source.name}:{number}", text)
                else:
                    yield LineWithTree.of(text, block.trees, position)

    def check_speakers(self, corpus_name: str) -> None:
        """Once all is read: refuses a role that no one had, and points out children's speech."""
        roles = sorted(role.lower() for role in self._roles if role)
        for name in self._selection.speakers:
            if name not in ("all", *roles):
                raise unknown("speaker", name, ["all", *roles])
        adults = [role for role in roles if not Speaker("", role).is_child]
        if adults and adults != roles and not self._selection.speakers:
            logger.warning(
                f"{corpus_name}: a treebank is read whole, and this one holds children's own"
                " speech. To leave that out, give `count` or `corpus` the option --speakers"
                f" {','.join(adults)}."
            )

    def _reason_against(self, role: str) -> str | None:
        if not self._selection.speakers:
            return None
        return self._selection.reason_against_speaker(Speaker("", role))
