"""Counts as people write them: 500k, 1.5M, 1B, 10_000."""

import re
from fractions import Fraction

from structgen.errors import InputError

_MULTIPLIERS = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9}
_COUNT = re.compile(
    r"(?P<number>(?:\d{1,18}|\d{1,3}(?:_\d{3}){1,5})(?:\.\d{1,9})?) ?(?P<unit>[kmb]?)", re.ASCII
)
WITH_COMMAS = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+", re.ASCII)


def parse_count(text: str) -> int:
    """The positive whole number that `text` names, with k, M or B for thousands and up."""
    spelled = text.strip().lower()
    if WITH_COMMAS.fullmatch(spelled):
        spelled = spelled.replace(",", "")
    match = _COUNT.fullmatch(spelled)
    # Without a unit, 10.000 is ten to some people and ten thousand to others.
    if match and (match["unit"] or "." not in spelled):
        count = Fraction(match["number"]) * _MULTIPLIERS[match["unit"]]
        if count > 0 and count.denominator == 1:
            return int(count)
    raise InputError(f"{text!r} is not a positive whole count. Write it like 5000, 500k or 1.5M.")
