"""CHAT transcripts, as TalkBank ships them. Only headers and speaker tiers are read."""

import dataclasses
import itertools
import logging
import re
from collections.abc import Iterator

from structgen.corpora.notation import MALFORMED, has_terminator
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
# A line that has lost the sign before its label, as in `MOT: go .`, continues no other.
_ANY_TIER = re.compile(r"[*%@]|[A-Z][A-Z0-9]{1,6} ?:\s|\w+:\t")
_INDENTED_TIER = re.compile(r"[*%@]\w+(:\s|$)|@(?i:age|birth) of ")


@dataclasses.dataclass(slots=True)
class _Tier:
    transcript_number: int
    line_number: int
    text: str
    is_mended: bool = False  # Whether it goes on in a line that lacks its indentation.


def read_chat(source: Source, skips: Skips) -> Iterator[Transcript]:
    """The file's transcript, or several if files were joined end to end."""
    for _, tiers in itertools.groupby(_tiers(source), lambda tier: tier.transcript_number):
        yield _transcript(source.name, within_limits(source.name, tiers), skips)


def _tiers(source: Source) -> Iterator[_Tier]:
    """Tiers with their continuation lines joined. Dependent tiers are left out, for speed."""
    begins, start, tier, is_mended = 0, 1, "", False
    for number, line in source.lines():
        text = line.lstrip("\ufeff").strip()
        if not text:
            continue
        is_indented = line[0].isspace()
        if tier and (not _INDENTED_TIER.match(text) if is_indented else _goes_on(tier, text)):
            is_mended |= not is_indented
            # Past the limit, the tier is only kept to be refused.
            if len(tier) <= MAX_UTTERANCE_CHARACTERS:
                tier += f" {text}"
            continue
        if tier and tier[0] != "%":
            yield _Tier(max(begins, 1), start, tier, is_mended)
        start, tier, is_mended = number, text, False
        if len(tier) == len("@begin") and tier.lower() == "@begin":
            begins += 1
    yield _Tier(max(begins, 1), start, tier, is_mended)


def _goes_on(tier: str, unindented: str) -> bool:
    """Whether a line at the margin is the rest of an unfinished utterance or list."""
    if _ANY_TIER.match(unindented):
        return False
    if tier.startswith("*"):
        return not has_terminator(tier)
    return tier.startswith("@") and tier.endswith(",")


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
    cut_short = None if "@END" in values else tiers[-1]
    if cut_short:
        logger.warning(f"{file}:{cut_short.line_number}: no @End; the transcript may be cut short")
    utterances = []
    for tier in tiers:
        match = _SPEAKER_TIER.fullmatch(tier.text)
        # Where the layout leaves its end in doubt, only a terminator shows that it is whole.
        if match and (tier.is_mended or tier is cut_short) and not has_terminator(tier.text):
            skips.warn(MALFORMED, f"{file}:{tier.line_number}", match[2].strip())
        elif match:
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
