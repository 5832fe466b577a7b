"""TalkBank's XML, turned back into the CHAT notation that it was made from."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from structgen.corpora.sources import Source
from structgen.corpora.speakers import Speaker, age_between, child_age, written_age
from structgen.corpora.transcripts import Transcript, Utterance, final_mark, within_limits
from structgen.errors import InputError

# The XML of one utterance, with its morphology and the comments before it.
MAX_ELEMENT_CHARACTERS = 20_000_000

# The elements that hold words of the speaker tier, with a gap for their content. The others are
# marks without words, or dependent tiers.
_NOTATION = {
    **dict.fromkeys(("u", "g", "pg", "sg", "e", "w"), " {} "),
    **dict.fromkeys(("ga", "freecode", "happening"), " [% {}] "),
    "replacement": " [: {}] ",
    "shortening": "{}",
}
_WORD_PREFIXES = {
    **dict.fromkeys(("omission", "ellipsis"), "0"),
    **dict.fromkeys(("filler", "fragment", "nonword", "incomplete"), "&"),
}
# Those that bear on the words: spelled letters are never unintelligible, and a plural is spoken.
_FORM_MARKERS = {"kana": "@k", "letter": "@l", "letter plural": "@ls"}


def read_talkbank_xml(source: Source) -> Iterator[Transcript]:
    speakers: dict[str, Speaker] = {}
    session: dict[str, str] = {}

    def utterances() -> Iterator[Utterance]:
        for number, root, element in _elements(source):
            session.update(root.attrib)
            if _name(element) == "participant":
                speaker = _speaker(element, session.get("Date", ""), f"{source.name}:{number}")
                speakers[speaker.code] = speaker
            else:
                code = element.get("who", "").upper()
                yield Utterance(number, speakers.get(code, Speaker(code, "")), _chat(element))

    try:
        spoken = within_limits(source.name, utterances())
    except (ParseError, RecursionError) as error:
        raise InputError(f"{source.name}: broken XML ({error}). Get a whole copy.") from None
    if not speakers:
        raise InputError(
            f"{source.name}:1: has no <participant>, so it is not TalkBank XML. Leave out "
            "--format, or use the corpus's .cha files."
        )
    yield Transcript(source.name, 1, child_age(speakers.values()), session.get("Lang", ""), spoken)


def _elements(source: Source) -> Iterator[tuple[int, Element, Element]]:
    """Each participant and utterance, after the line on which it starts and the root."""
    parser: XMLPullParser[Element] = XMLPullParser(["start", "end"])
    root, start, characters = None, 0, 0
    for number, line in source.lines():
        if (characters := characters + len(line) + 1) > MAX_ELEMENT_CHARACTERS:
            raise InputError(
                f"{source.name}:{number}: the XML of an utterance may have at most "
                f"{MAX_ELEMENT_CHARACTERS:,} characters. Break it up."
            )
        parser.feed(f"{line}\n")
        for event, element in parser.read_events():  # type: ignore[misc]
            assert isinstance(element, Element)
            root = element if root is None else root
            if _name(element) not in ("participant", "u"):
                continue
            if event == "start":
                start = number
            else:
                yield start, root, element
                del root[:]
                characters = 0
    parser.close()


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _speaker(participant: Element, date: str, place: str) -> Speaker:
    age = written_age(participant.get("age", ""), place)
    if age is None:
        age = age_between(participant.get("birthday", ""), date, "%Y-%m-%d")
    return Speaker(participant.get("id", "").upper(), participant.get("role", ""), age)


def _chat(element: Element) -> str:
    name, kind = _name(element), element.get("type", "")
    if name == "t":
        return f" {final_mark(kind)}"
    if name == "wk":
        return "+" if kind == "cmp" else "~"
    if name == "otherSpokenEvent":
        return f" &*:{element.get('said') or ''.join(map(_chat, element)).strip()} "
    if element.get("label") == "repeated-segment":
        return "↫"
    if name not in _NOTATION:
        return ""
    parts = [element.text or "", *(_chat(child) + (child.tail or "") for child in element)]
    content = " ".join("".join(parts).split())
    if name == "w":
        marker = _FORM_MARKERS.get(element.get("formType", ""), "")
        content = _WORD_PREFIXES.get(kind, "") + content + marker
    return _NOTATION["replacement" if kind == "alternative" else name].format(content)
