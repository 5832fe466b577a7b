"""CHAT transcripts, as TalkBank ships them. Only headers and speaker tiers are read."""

import dataclasses
import itertools
import logging
import re
from collections.abc import Iterator

from structgen.corpora.notation import MALFORMED
from structgen.corpora.sources import Skips, Source
from structgen.corpora.speakers import Speaker, age_between, child_age, written_age
from structgen.corpora.transcripts import (
    MAX_UTTERANCE_CHARACTERS,
    Transcript,
    Utterance,
    within_limits,
)
from structgen.errors import InputError

logger = logging.getLogger(__name__)

_SPEAKER_TIER = re.compile(r"\*([^\s:]+) ?:(.*)")
_INDENTED_TIER = re.compile(r"[*%@]\w+(:\s|$)|@(?i:age|birth) of ")


@dataclasses.dataclass(slots=True)
class _Tier:
    transcript_number: int
    line_number: int
    text: str


def read_chat(source: Source, skips: Skips) -> Iterator[Transcript]:
    """The file's transcript, or several if files were joined end to end."""
    for _, tiers in itertools.groupby(_tiers(source), lambda tier: tier.transcript_number):
        yield _transcript(source.name, within_limits(source.name, tiers), skips)


def _tiers(source: Source) -> Iterator[_Tier]:
    """Tiers with their continuation lines joined. Dependent tiers are left out, for speed."""
    begins, start, tier = 0, 1, ""
    for number, line in source.lines():
        text = line.lstrip("\ufeff").strip()
        if not text:
            continue
        if tier and line[0].isspace() and not _INDENTED_TIER.match(text):
            # Past the limit, the tier is only kept to be refused.
            if len(tier) <= MAX_UTTERANCE_CHARACTERS:
                tier += f" {text}"
            continue
        if tier and tier[0] != "%":
            yield _Tier(max(begins, 1), start, tier)
        start, tier = number, text
        begins += len(tier) == len("@begin") and tier.lower() == "@begin"
    yield _Tier(max(begins, 1), start, tier)


def _transcript(file: str, tiers: list[_Tier], skips: Skips) -> Transcript:
    start = tiers[0].line_number
    headers = [tier for tier in tiers if tier.text.startswith("@")]
    # Where a header is repeated, as @Date can be, the first one holds.
    values = dict(_name_and_value(header) for header in reversed(headers))
    speakers = _speakers(file, headers, values)
    if not speakers:
        raise InputError(
            f"{file}:{start}: has no @Participants or @ID header, so it is not a CHAT transcript. "
            "Restore the headers, or give --format babylm or --format text."
        )
    if "@END" not in values:
        last = tiers[-1].line_number
        logger.warning("%s:%d: no @End; the transcript may be cut short", file, last)
    utterances = []
    for tier in tiers:
        if match := _SPEAKER_TIER.fullmatch(tier.text):
            speaker = speakers.get(code := match[1].upper()) or Speaker(code, "")
            utterances.append(Utterance(tier.line_number, speaker, match[2]))
        elif not tier.text.startswith(("@", "%")):
            skips.warn(MALFORMED, f"{file}:{tier.line_number}", tier.text)
    age = child_age(speakers.values())
    return Transcript(file, start, age, values.get("@LANGUAGES", ""), utterances)


def _name_and_value(header: _Tier) -> tuple[str, str]:
    name, _, value = header.text.partition(":")
    return " ".join(name.upper().split()), value


def _speakers(file: str, headers: list[_Tier], values: dict[str, str]) -> dict[str, Speaker]:
    """The participants by code. A written age outranks one that follows from a date of birth."""
    roles, ages = dict[str, str](), dict[str, float]()
    for header in headers:
        name, value = _name_and_value(header)
        if name == "@PARTICIPANTS":
            entries = filter(None, map(str.split, value.split(",")))
            roles.update({entry[0].upper(): entry[-1] for entry in entries})
            continue
        if name == "@ID" and value.count("|") > 2:
            _, _, code, written, _, _, _, role, *_ = map(str.strip, f"{value}||||".split("|"))
            code = code.upper()
            roles[code] = role or roles.get(code, "")
        elif name.startswith("@AGE OF "):
            code, written = name.split()[-1], value
        else:
            continue
        if (age := written_age(written, f"{file}:{header.line_number}")) is not None:
            ages[code] = age

    def from_birth(code: str) -> float | None:
        return age_between(values.get(f"@BIRTH OF {code}", ""), values.get("@DATE", ""), "%d-%b-%Y")

    return {
        code: Speaker(code, role, ages.get(code, from_birth(code))) for code, role in roles.items()
    }
