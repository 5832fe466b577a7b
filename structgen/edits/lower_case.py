"""Writing text as transcripts are written, so that spelling does not tell two corpora apart."""

import dataclasses
import re
from collections.abc import Iterable, Sequence

import numpy as np

from structgen.edits.edit import Change, Context, Edit, Editor, differences
from structgen.edits.places import code_points, is_space, token_places, with_places
from structgen.trees import Batch, Trees

_DOTTED_I = 0x130  # The one letter whose lower case is two characters.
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
    texts = _OPENING.sub(lambda marks: " ".join(marks[0]) + " ", text).split("\n")
    return Change(
        rewritten=differences(batch, texts), splits_lines=True, trees=lambda: _trees(batch, texts)
    )


def _trees(batch: Batch, texts: Sequence[str]) -> Trees:
    """Only spaces are put in, so all other characters can be counted off against each other."""
    assert batch.trees
    characters = code_points(batch.texts)
    old = np.flatnonzero(~is_space(characters))
    old = np.repeat(old, np.where(characters[old] == _DOTTED_I, 2, 1))
    new = np.flatnonzero(~is_space(code_points(texts)))
    first, stop = (np.searchsorted(old, places) for places in token_places(batch))
    end = np.append(0, new + 1)[stop]
    # A token that is not in its sentence's text has no width.
    start = np.minimum(np.append(new, new[-1] + 1)[first], end)
    trees = with_places(batch.trees, texts, start, end)
    return dataclasses.replace(trees, form=trees.form.map(str.lower))
