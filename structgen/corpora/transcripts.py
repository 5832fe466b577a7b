"""Which speech of which transcripts makes a corpus, and in what order."""

import dataclasses
import functools
import math
import os
import re
from collections.abc import Iterable, Iterator
from typing import Protocol, TypeVar

from structgen.corpora import notation
from structgen.corpora.sources import Skips, extension, plain_name
from structgen.corpora.speakers import DAYS_IN, Speaker
from structgen.corpora.spool import sorted_on_disk
from structgen.errors import InputError, unknown

MAX_AGE = 2190

# One transcript is held in memory. A recording of a whole day is far below each of these.
MAX_UTTERANCE_CHARACTERS = 100_000
MAX_TRANSCRIPT_UTTERANCES = 500_000
MAX_TRANSCRIPT_CHARACTERS = 20_000_000

# In Turkish and Azerbaijani, I is the capital of a letter without a dot.
_DOTLESS_I_LANGUAGES = ("tur", "aze")


@dataclasses.dataclass(slots=True)
class Utterance:
    line_number: int
    speaker: Speaker
    text: str


@dataclasses.dataclass
class Transcript:
    """One recording, with the child's age in days and utterances in CHAT notation."""

    file: str
    line_number: int
    age: float | None
    languages: str
    utterances: list[Utterance]


class _Numbered(Protocol):
    @property
    def line_number(self) -> int: ...
    @property
    def text(self) -> str: ...


_TierOrUtterance = TypeVar("_TierOrUtterance", bound=_Numbered)


def within_limits(file: str, parts: Iterable[_TierOrUtterance]) -> list[_TierOrUtterance]:
    """The utterances or tiers of one transcript, refused as soon as they are too large."""
    held, characters = list[_TierOrUtterance](), 0
    for part in parts:
        held.append(part)
        characters += (length := len(part.text))
        if length > MAX_UTTERANCE_CHARACTERS:
            raise InputError(
                f"{file}:{part.line_number}: an utterance may have at most "
                f"{MAX_UTTERANCE_CHARACTERS:,} characters. Break it up."
            )
        if len(held) > MAX_TRANSCRIPT_UTTERANCES or characters > MAX_TRANSCRIPT_CHARACTERS:
            raise InputError(
                f"{file}:{part.line_number}: a transcript may have at most "
                f"{MAX_TRANSCRIPT_UTTERANCES:,} utterances and {MAX_TRANSCRIPT_CHARACTERS:,} "
                "characters. Split it into several."
            )
    return held


def final_mark(utterance_type: str) -> str:
    """The mark for a terminator as TalkBank's XML and childes-db name it."""
    if utterance_type == "q" or "question" in utterance_type:
        return "?"
    return "!" if utterance_type == "e" or "emphatic" in utterance_type else "."


@dataclasses.dataclass(frozen=True)
class SpeechSelection:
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
    amount, initial = match.groups()
    days_in_unit = next(days for unit, days in DAYS_IN.items() if unit.startswith(initial))
    return float(amount) * days_in_unit


def speech_by_age(
    transcripts: Iterable[Transcript], selection: SpeechSelection, skips: Skips
) -> Iterator[str]:
    """The selected speech, youngest child first; equal ages keep the order of the sources."""
    with sorted_on_disk(_selected(transcripts, selection, skips), width=2, keys=1) as by_age:
        for _, text in by_age:
            yield from text.splitlines()


def count_losses(speech: notation.Speech, reason: str | None, place: str, skips: Skips) -> None:
    """Counts all of an utterance that is dropped for a `reason`, or the asides of a kept one."""
    if reason:
        report = skips.warn if reason == notation.MALFORMED else skips.add
        report(reason, place, speech.with_asides())
    else:
        for kind, words in speech.asides:
            skips.add(kind, place, words)


def _selected(
    transcripts: Iterable[Transcript], selection: SpeechSelection, skips: Skips
) -> Iterator[tuple[float, str]]:
    """The age and the lines of each transcript that is kept."""
    names = {"all"}
    for transcript in _in_one_format(transcripts):
        if selection.speakers:
            for speaker in {utterance.speaker for utterance in transcript.utterances}:
                names.update(name.lower() for name in (speaker.code, speaker.role) if name)
        if reason := selection.reason_against_age(transcript.age):
            report = skips.warn if transcript.age is None else skips.add
            text = " ".join(speech.with_asides() for _, speech in _cleaned(transcript))
            report(reason, f"{transcript.file}:{transcript.line_number}", text)
        else:
            age = math.inf if transcript.age is None else transcript.age
            yield age, "\n".join(_lines(transcript, selection, skips))
    for name in selection.speakers:
        if name not in names:
            raise unknown("speaker", name, names)


def _in_one_format(transcripts: Iterable[Transcript]) -> Iterator[Transcript]:
    """Refuses a recording that is there as CHAT and as XML, which TalkBank gives the same name."""
    first_files: dict[tuple[str, float | None, int], str] = {}
    for transcript in transcripts:
        stem, suffix = os.path.splitext(plain_name(transcript.file))
        if suffix in (".cha", ".xml"):
            recording = (stem, transcript.age, len(transcript.utterances))
            first = first_files.setdefault(recording, transcript.file)
            if extension(first) != suffix:
                raise InputError(
                    f"{first} and {transcript.file} look like one recording, which would count "
                    "twice. Name only the .cha files."
                )
        yield transcript


def _lines(transcript: Transcript, selection: SpeechSelection, skips: Skips) -> Iterator[str]:
    reason_against = functools.cache(selection.reason_against_speaker)
    for utterance, speech in _cleaned(transcript):
        reason = reason_against(utterance.speaker) or speech.fault
        if reason or speech.asides:
            count_losses(speech, reason, f"{transcript.file}:{utterance.line_number}", skips)
        if not reason:
            yield speech.text


def _cleaned(transcript: Transcript) -> Iterator[tuple[Utterance, notation.Speech]]:
    dotless_i = transcript.languages.strip().lower().startswith(_DOTLESS_I_LANGUAGES)
    for utterance in transcript.utterances:
        speech = notation.spoken(utterance.text)
        text = speech.text.replace("I", "\u0131") if dotless_i else speech.text
        speech.text = notation.normalized(text)
        if not speech.text:
            speech.fault = speech.fault or notation.NO_WORDS
        yield utterance, speech
