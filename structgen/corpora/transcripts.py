"""Which speech of which transcripts makes a corpus, in what order and in what spelling."""

import dataclasses
import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from structgen.corpora.sources import Skips
from structgen.errors import InputError, unknown

DAYS_IN = {"days": 1.0, "months": 365.25 / 12, "years": 365.25}
MAX_AGE = 2190

# Older transcripts have xx and yy; Dwww is a withheld name.
UNINTELLIGIBLE = re.compile(r"(?<![^\W_])(?:(?i:xxx|yyy|www)|[A-Z]www|xx|yy)(?![^\W_]|@)")
BRACKETED_CODE = re.compile(r"\[[^][]*\]")

# Editors that drop the control character around a time mark leave its digits behind.
_TIME_MARK = re.compile(r"\x15[^\x15]*\x15|•[^•]*•|(?<=[.?!\]] )\s*\d+_\d+\s*$")
_PAUSE = re.compile(r"\([\d:.]*\)|(?<!\S)#\S*")
_TERMINATOR = re.compile(r"[.?!]+(?=[^\w.?!]*$)")
_SEPARATOR = re.compile(r"[<>\u2039\u203a,;„‡“”\"]")
# Fillers, fragments and events (&), omitted words (0), linkers and terminators (+).
_UNSPOKEN = re.compile(r"(?<!\S)(?:[&0]\S*|\+[^\w\s]*(?!\S))")
# Form markers (dog@f), parts of speech (dog$n) and stuttered segments.
_WORD_ANNOTATION = re.compile(r"[@$]\S*|↫[^↫]*↫")
_WORD_BREAK = re.compile(r"[+_]|(?<!\w)-+|-+(?!\w)")
# What remains is prosody, overlap marks and the brackets of goin(g). Combining accents stay.
_NOT_SPELLING = re.compile(r"[^\w\s'\-\u0300-\u036f\u0900-\u0dff]|[\u02c8\u02cc\u02d0\u02b0]")


class Speaker(NamedTuple):
    code: str
    role: str

    @property
    def is_child(self) -> bool:
        return self.code.lower() == "chi" or self.role.lower() in ("target_child", "child")


class Utterance(NamedTuple):
    line_number: int
    speaker: Speaker
    text: str


@dataclasses.dataclass
class Transcript:
    """One recording, with the child's age in days and utterances in CHAT notation."""

    file: str
    line_number: int
    age: float | None
    utterances: list[Utterance]


@dataclasses.dataclass(frozen=True)
class Selection:
    """Whose speech to keep, by lower-case code or role, and at what ages of the child."""

    speakers: tuple[str, ...] = ()
    min_age: float = 0
    max_age: float | None = MAX_AGE

    def __post_init__(self) -> None:
        if not 0 <= self.min_age <= (math.inf if self.max_age is None else self.max_age):
            raise InputError(
                f"No age lies between {self.min_age:g} and {self.max_age} days. "
                "Change --min-age or --max-age."
            )

    def reason_against_age(self, age: float | None) -> str | None:
        if age is None:
            unbounded = self.max_age is None and not self.min_age
            return None if unbounded else "transcript without the child's age"
        if self.max_age is not None and age > self.max_age:
            return f"transcript of a child over {self.max_age:g} days"
        return f"transcript of a child under {self.min_age:g} days" if age < self.min_age else None

    def reason_against_speaker(self, speaker: Speaker) -> str | None:
        if not self.speakers:
            return "utterance by the child" if speaker.is_child else None
        names = {"all", speaker.code.lower(), speaker.role.lower()}
        return "utterance by another speaker" if names.isdisjoint(self.speakers) else None


def parse_age(text: str) -> float:
    """Days, from `900`, `900d`, `18m` or `2.5y`."""
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([dmy]?)", text.strip().lower())
    if not match:
        raise InputError(f"{text!r} is not an age. Write it like 900d, 18m or 2.5y.")
    return float(match[1]) * next(
        days for unit, days in DAYS_IN.items() if unit.startswith(match[2])
    )


def speech_by_age(
    transcripts: Iterable[Transcript], selection: Selection, skips: Skips
) -> Iterator[str]:
    """The selected speech, youngest child first; equal ages keep the order of the sources."""
    kept: list[tuple[float, list[str]]] = []
    speakers: set[Speaker] = set()
    for transcript in transcripts:
        speakers.update(utterance.speaker for utterance in transcript.utterances)
        if reason := selection.reason_against_age(transcript.age):
            report = skips.warn if transcript.age is None else skips.add
            report(reason, f"{transcript.file}:{transcript.line_number}")
        else:
            age = math.inf if transcript.age is None else transcript.age
            kept.append((age, list(_speech(transcript, selection, skips))))
    _check_speakers(selection.speakers, speakers)
    for _, lines in sorted(kept, key=lambda entry: entry[0]):
        yield from lines


def _speech(transcript: Transcript, selection: Selection, skips: Skips) -> Iterator[str]:
    for line_number, speaker, text in transcript.utterances:
        place = f"{transcript.file}:{line_number}"
        if reason := selection.reason_against_speaker(speaker):
            skips.add(reason, place)
            continue
        try:
            yield clean(text)
        except Malformed as error:
            skips.warn(str(error), place)
        except Unusable as error:
            skips.add(str(error), place)


def _check_speakers(wanted: Iterable[str], present: Iterable[Speaker]) -> None:
    names = {"all"} | {name.lower() for speaker in present for name in speaker if name}
    for name in wanted:
        if name not in names:
            raise unknown("speaker", name, names)


class Unusable(ValueError):
    """An utterance that gives no line. The message is the reason."""


class Malformed(Unusable):
    """An utterance that breaks the notation."""


def clean(utterance: str) -> str:
    """From CHAT notation to lower-case words and one spaced-off final mark. Retraced words stay."""
    text = BRACKETED_CODE.sub(" ", _TIME_MARK.sub(" ", utterance))
    if "[" in text or "]" in text or "\x15" in text:
        raise Malformed("malformed utterance")
    text = _PAUSE.sub(" ", text)
    terminator = _TERMINATOR.search(text)
    text = _UNSPOKEN.sub(" ", _SEPARATOR.sub(" ", text))
    if UNINTELLIGIBLE.search(text):
        raise Unusable("unintelligible or untranscribed utterance")
    text = _WORD_ANNOTATION.sub("", text).replace("\u2019", "'")
    words = _NOT_SPELLING.sub("", _WORD_BREAK.sub(" ", text)).lower().split()
    if not words:
        raise Unusable("utterance without words")
    return " ".join([*words, terminator[0][-1] if terminator else "."])
