"""CHAT transcripts, as TalkBank ships them. Only headers and speaker tiers are read."""

import logging
import re
from collections.abc import Iterator

from structgen.corpora.sources import Skips, Source
from structgen.corpora.transcripts import DAYS_IN, Speaker, Transcript, Utterance
from structgen.errors import InputError

logger = logging.getLogger(__name__)

_SPEAKER_TIER = re.compile(r"\*([^\s:]+):(.*)")
_AGE = re.compile(r"(\d{1,3});(\d{0,2})(?:\.(\d{0,2}))?")

Tier = tuple[int, str]


def read_chat(source: Source, skips: Skips) -> Iterator[Transcript]:
    """The file's transcript, or several if files were joined end to end."""
    tiers: list[Tier] = []
    begun = False
    for number, tier in _tiers(source):
        if tier.lower() == "@begin":
            if begun:
                yield _transcript(source.name, tiers, skips)
                tiers = []
            begun = True
        tiers.append((number, tier))
    yield _transcript(source.name, tiers, skips)


def _tiers(source: Source) -> Iterator[Tier]:
    """Tiers with their continuation lines joined, each with the number of its first line."""
    start, parts = 0, list[str]()
    for number, line in source.lines():
        text = line.lstrip("\ufeff").strip()
        if not text:
            continue
        if parts and not (line[0].isspace() and not re.match(r"[*%@]\w+(:\s|$)", text)):
            yield start, " ".join(parts)
            parts = []
        start = start if parts else number
        parts.append(text)
    yield start, " ".join(parts)


def _transcript(file: str, tiers: list[Tier], skips: Skips) -> Transcript:
    start = tiers[0][0]
    roles, ages = _participants(tiers)
    if not roles:
        raise InputError(
            f"{file}:{start}: has no @Participants or @ID header, so it is not a CHAT transcript. "
            "Restore the headers, or give --format babylm or --format text."
        )
    if not any(tier.lower() == "@end" for _, tier in tiers):
        logger.warning("%s:%d: no @End; the transcript may be cut short", file, tiers[-1][0])
    speakers = {code: Speaker(code, role) for code, role in roles.items()}
    utterances = []
    for number, tier in tiers:
        if match := _SPEAKER_TIER.fullmatch(tier):
            code = match[1].upper()
            utterances.append(Utterance(number, speakers.get(code, Speaker(code, "")), match[2]))
        elif not tier.startswith(("@", "%")):
            skips.warn("malformed utterance", f"{file}:{number}")
    return Transcript(file, start, _child_age(speakers, ages), utterances)


def _participants(tiers: list[Tier]) -> tuple[dict[str, str], dict[str, str]]:
    """The role and the age, as written, of each speaker code."""
    roles, ages = {}, {}
    for header, _, value in (tier.partition(":") for _, tier in tiers if tier.startswith("@")):
        name = header.strip().upper()
        fields = [field.strip() for field in value.split("|")]
        if name == "@PARTICIPANTS":
            entries = filter(None, map(str.split, value.split(",")))
            roles.update({entry[0].upper(): entry[-1] for entry in entries})
        elif name == "@ID" and len(fields) > 7:
            code = fields[2].upper()
            ages[code], roles[code] = fields[3], fields[7] or roles.get(code, "")
        elif name.startswith("@AGE OF "):
            ages[name.split()[-1]] = value.strip()
    return roles, ages


def _child_age(speakers: dict[str, Speaker], ages: dict[str, str]) -> float | None:
    """The age of CHI, or else of the first target child, or else of the first child."""
    children = [speaker for speaker in speakers.values() if speaker.is_child]
    if not children:
        return None
    child = min(children, key=lambda one: (one.code != "CHI", one.role.lower() != "target_child"))
    age = _AGE.fullmatch(ages.get(child.code, ""))
    if not age:
        return None
    years, months, days = (int(part or 0) for part in age.groups())
    return years * DAYS_IN["years"] + months * DAYS_IN["months"] + days
