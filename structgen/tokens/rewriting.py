"""Small changes to a text that keep track of the parts which it is cut into."""

import bisect
import itertools
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple


class Edit(NamedTuple):
    name: str  # What results call it.
    pattern: re.Pattern[str]
    replace: Callable[[re.Match[str]], str]

    def apply(self, parts: Sequence[str]) -> list[str]:
        """Edits the text that `parts` spell. What is put in goes to the part where it starts."""
        if len(parts) == 1:
            return [self.pattern.sub(self.replace, parts[0])]
        text = "".join(parts)
        # The last slot takes what is added at the very end.
        slots = [*text, ""]
        for match in self.pattern.finditer(text):
            start, end = match.span()
            if start == end:
                slots[start] = self.replace(match) + slots[start]
            else:
                slots[start:end] = _aligned(match[0], self.replace(match))
        starts = list(itertools.accumulate(map(len, parts), initial=0))[:-1]
        return ["".join(slots[a:b]) for a, b in itertools.pairwise([*starts, len(slots)])]


def _aligned(old: str, new: str) -> list[str]:
    """`new` in a piece for each character of `old`, so that a letter stays in its own part."""
    old_starts, new_starts = (
        list(itertools.accumulate((len(unicodedata.normalize("NFD", c)) for c in text), initial=0))
        for text in (old, new)
    )
    cuts = [bisect.bisect_left(new_starts, start) for start in old_starts[:-1]]
    return [new[start:end] for start, end in itertools.pairwise([*cuts, len(new)])]


def edit(name: str, pattern: str, replace: str | Callable[[re.Match[str]], str]) -> Edit:
    return Edit(name, re.compile(pattern), replace if callable(replace) else lambda _: replace)
