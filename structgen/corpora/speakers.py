"""Who speaks in a transcript, how old they are, and who of them is a child."""

import datetime
import logging
import re
import string
from collections.abc import Collection
from typing import NamedTuple

logger = logging.getLogger(__name__)

DAYS_IN = {"days": 1.0, "months": 365.25 / 12, "years": 365.25}

# TalkBank has the role Teenager for those who are older.
_END_OF_CHILDHOOD = 13 * DAYS_IN["years"]
_USUALLY_CHILDREN = frozenset({"boy", "girl", "playmate"})
# A child's age beside one of these roles was copied from the child's line.
_NEVER_CHILDREN = frozenset(
    {"mother", "father", "grandmother", "grandfather", "adult", "target_adult", "teenager"}
    | {"caretaker", "babysitter", "teacher", "investigator", "experimenter", "observer"}
    | {"therapist", "clinician", "doctor", "nurse", "justice", "attorney"}
)

# Both spellings give years, months and days: CHAT's 2;06.15, and ISO's P2Y6M15D or 18 months.
_CHAT_AGE = re.compile(r"(\d{1,3})?(?:[;:](\d{1,2}|[?x]+)?(?:[.,;](\d{1,2}|[?x]+)?)?)?\.?")
_DURATION = re.compile(
    r"p?(?:(\d{1,3})y(?:ears?|rs?)?)?(?:(\d{1,3})m(?:onths?|os?)?)?(?:(\d{1,5})d(?:ays?)?)?(?:t.*)?"
)
_SPACE = re.compile(r"(?<!\d) | (?!\d)")
_RANGE = re.compile(r"[-\u2010-\u2015\u2212]|to")
_NO_AGE = re.compile(r"[\W_0x]*|n/?a|none|unk(nown)?|p[0ymdths]*")
# TalkBank's converters wrote this where a recording had no date.
_NO_DATE = datetime.datetime(1984, 1, 1)


class Speaker(NamedTuple):
    """A participant, with their own age in days."""

    code: str
    role: str
    age: float | None = None

    @property
    def is_target(self) -> bool:
        return self.code.lower() == "chi" or self.role.lower() == "target_child"

    @property
    def is_child(self) -> bool:
        role = self.role.lower()
        if self.is_target or role == "child":
            return True
        if self.age is None:
            return role in _USUALLY_CHILDREN
        return self.age < _END_OF_CHILDHOOD and role not in _NEVER_CHILDREN


def child_age(speakers: Collection[Speaker]) -> float | None:
    """The age of CHI, or else of the youngest target child. Other children stand in if none is."""
    children = (
        [speaker for speaker in speakers if speaker.is_target]
        or [speaker for speaker in speakers if speaker.role.lower() == "child"]
        or [speaker for speaker in speakers if speaker.is_child]
    )
    ages = {child.code: child.age for child in children if child.age is not None}
    return ages.get("CHI", min(ages.values(), default=None))


def written_age(text: str, place: str) -> float | None:
    """Days, from an age or the start of a range. None if it is unknown, or unclear as 2.6 is."""
    compact = _SPACE.sub("", " ".join(text.lower().split()))
    if _NO_AGE.fullmatch(compact):
        return None
    start, *ends = _RANGE.split(compact)
    if ends and start.isdecimal() and (unit := ends[0].lstrip(string.digits)).isalpha():
        start += unit  # 18-24 months
    match = _CHAT_AGE.fullmatch(start) or _DURATION.fullmatch(start)
    if not match or not match.lastindex:
        logger.warning("%s: cannot read the age %.40r. Write it like 2;06.15.", place, text.strip())
        return None
    years, months, days = (int(part) if part.isdecimal() else 0 for part in match.groups(""))
    return years * DAYS_IN["years"] + months * DAYS_IN["months"] + days


def age_between(birth: str, recording: str, date_format: str) -> float | None:
    """Days from one date to the other, if both can be read and they are in that order."""
    try:
        born, recorded = (
            datetime.datetime.strptime(date.strip(), date_format) for date in (birth, recording)
        )
    except ValueError:
        return None
    return (recorded - born).days if born < recorded != _NO_DATE else None
