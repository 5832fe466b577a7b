"""Writing text as transcripts are written, so that spelling does not tell two corpora apart."""

import dataclasses
import re
from collections.abc import Iterable

from structgen.edits.edit import Change, Context, Edit, Editor
from structgen.trees import Batch

_CLOSERS = r',;:?!"\u201d)\]'
# A mark inside a word or a number stays there, and so do the dots of an ellipsis.
_CLOSING = re.compile(rf"(?:\.(?<=[^\s.]\.)\.*|[{_CLOSERS}](?<=\S.))(?=[.{_CLOSERS}]*+(?!\S))")
_OPENING = re.compile(r'["\u201c(\[](?<!\S.)["\u201c(\[]*+(?=\S)')


@dataclasses.dataclass(frozen=True)
class LowerCase(Edit):
    """Lower case, a space between a word and its punctuation, and a sentence on each line."""

    verb = usage = "lower-case"

    is_neutral = True

    def editor(self, corpus: Iterable[Batch], context: Context) -> Editor:
        return _change


def _change(batch: Batch) -> Change:
    text = _CLOSING.sub(r" \g<0>", "\n".join(batch.texts).lower())
    text = _OPENING.sub(lambda marks: " ".join(marks[0]) + " ", text)
    pairs = enumerate(zip(batch.texts, text.split("\n"), strict=True))
    rewritten = {index: new for index, (old, new) in pairs if new != old}
    return Change(rewritten=rewritten, splits_lines=True)
