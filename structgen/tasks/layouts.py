"""What the cells of a split are, judged by their content where nothing names them."""

import collections
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple, TypeVar

from structgen import tables
from structgen.errors import InputError
from structgen.tasks.examples import normalize, words_of

LAYOUTS = (
    "Without a header, the layouts that are read are SOURCE TAG<tab>TARGET[<tab>LINEAR],"
    " SOURCE<tab>TARGET[<tab>LINEAR], and those of SCAN and COGS. Add a header that names the"
    " columns source and target, and any tag, linear or category; or name them with --columns, as"
    " in source=1,tag=2,target=3."
)
# Where a line lacks its tag, the end of its sentence stands in that place.
TAG_FORM = re.compile(r"(?=.*\w).*[^.?!,;]")

_ENDED = re.compile(r"[.?!\u3002\uff1f\uff01][\"'\u201d\u00bb)]?$")
_LOGICAL_FORM = re.compile(r".*\w ?\(.*\).*")
_MOST_TAGS = 20
_SAMPLE = 2000
_STEM = 3  # The letters that two forms of a word share at least.

_Item = TypeVar("_Item")


class Entry(NamedTuple):
    """An example as its file has it."""

    place: str
    source: str
    target: str
    tag: str | None = None  # None if the last word of `source` may be one.
    linear: str = ""
    brackets: str | None = None
    constructions: frozenset[str] | None = None
    is_seen: bool = False
    columns: tuple[tuple[str, str], ...] = ()

    @property
    def parts(self) -> tuple[str, str]:
        """The source and the tag, if the last word is one."""
        sentence, _, last = " ".join(self.source.split()).rpartition(" ")
        return sentence, last.lower().rstrip(": ")


def unnamed_entries(rows: Sequence[tuple[str, list[str]]]) -> list[Entry]:
    """From the place and cells of each row of a table that has no header."""
    for place, cells in rows:
        if not 2 <= len(cells) <= 3:
            shown = "\t".join(cells)[:60]
            raise InputError(
                f"{place}: expected 2 or 3 columns, found {len(cells)} in {shown!r}. {LAYOUTS}"
            )
    sample = [[*cells, ""][:3] for _, cells in _sampled(rows)]
    sources, targets, thirds = map(list, zip(*sample, strict=True))
    is_categories = _are_labels(thirds) and _most(_LOGICAL_FORM.fullmatch, targets)
    if not is_categories and (doubt := _doubt(sources, targets, thirds)):
        raise InputError(f"{rows[0][0]}: {doubt}. {LAYOUTS}")
    entries = []
    for place, (source, target, *third) in rows:
        if is_categories:
            entries.append(Entry(place, source, target, "", constructions=frozenset(third)))
        else:
            entries.append(Entry(place, source, target, linear="".join(third)))
    return entries


def _doubt(sources: list[str], targets: list[str], thirds: list[str]) -> str | None:
    """Why the columns may be other than a source, its target, and any linear output."""
    is_tagged = _most(_has_tag_after_stop, sources)
    if _most(_ENDED.search, sources) and _most(_has_tag_after_stop, targets):
        return "the second column ends in a tag, as a source does"
    if _are_row_numbers(sources):
        return "the first column numbers the rows"
    if not any(thirds):
        is_constant = len(targets) > 2 and len(set(targets)) == 1 and _are_labels(targets)
        return "the second column looks like a tag" if is_constant and not is_tagged else None
    if _are_labels(targets) and not (is_tagged or _are_labels(thirds)):
        return "the second column looks like a tag, and the third like the target"
    if _are_labels(sources) and not _are_labels(targets):
        return "the first column looks like a tag or a name"
    if _are_labels(thirds) and not _are_labels(targets):
        is_from_sentence = _most(_shares_words, _filled(thirds, sources, targets))
        return None if is_from_sentence else "the third column looks like a tag or a category"
    last_words = {source.rpartition(" ")[2] for source in sources}
    has_one_tag = len(last_words) == 1 and TAG_FORM.fullmatch(min(last_words))
    if not (is_tagged or has_one_tag or _most(_shares_words, _filled(thirds, sources, targets))):
        return "the third column does not look like another output for the source"
    return None


def check_first_rows(of_files: Sequence[Sequence[Entry]]) -> None:
    """Refuses a header whose names are unknown: its words are in no example."""
    firsts = collections.Counter(entries[0][1:3] for entries in of_files)
    for first, *others in of_files:
        cells = [first.source, first.target, first.linear]
        if not (others and tables.are_names(cells)):
            continue
        rest = [e for entries in of_files for e in _sampled(entries) if e[1:3] != first[1:3]]
        words = {word for entry in rest for word in words_of(f"{entry.source} {entry.target}")}
        are_sentences = not _most(lambda entry: tables.are_names(entry[1:3]), rest)
        is_apart = rest and words.isdisjoint(words_of(" ".join(cells)))
        if is_apart and (are_sentences or firsts[first[1:3]] > 1):
            raise InputError(
                f"{first.place}: {first.source!r}, {first.target!r} looks like a header, with"
                f" names that are not known. {LAYOUTS}"
            )


def plainly_tagged(entries: Sequence[Entry], known_tags: Collection[str]) -> bool | None:
    """Whether the sources end in tags, as far as their stops or a known tag show it."""
    sample = _sampled(entries)
    if _most(lambda e: _has_tag_after_stop(e.source) or e.parts[1] in known_tags, sample):
        return True
    if _most(lambda e: not (e.parts[0] and TAG_FORM.fullmatch(e.parts[1])), sample):
        for entry in filter(_has_stray_tag, entries):
            raise InputError(
                f"{entry.place}: ends in the tag {entry.parts[1]!r}, and most sources have none."
                " Give every source a tag, or none."
            )
        return False
    return None


def last_words_are_tags(entries: Sequence[Entry]) -> bool:
    """For sources without stops. Tags are few, and are no words of the sentences."""
    by_word = collections.defaultdict(list)
    for entry in _sampled(entries):
        by_word[entry.parts[1]].append(entry)
    if len(by_word) > _MOST_TAGS:
        return False
    sample = [entry for same in by_word.values() for entry in same]
    if len(by_word) == 1 < len(entries) and not _most(_keeps_last_word, sample):
        return True
    inner = {word for entry in sample for word in words_of(entry.parts[0])}
    wordlike = [
        word
        for word, same in by_word.items()
        if word in inner or _most(lambda entry: _is_in_target(entry.parts[1], entry), same)
    ]
    # Some word asks for a copy every time, or stands after a stop.
    has_tag = any(
        all(map(_is_copy, same)) or all(map(_has_stray_tag, same)) for same in by_word.values()
    )
    has_bare_word = not all(entry.parts[0] for entry in sample)
    are_apart = not wordlike and _most(_keeps_its_words, sample)
    if not has_bare_word and (are_apart or (has_tag and len(wordlike) < 2)):
        return True
    are_words = len(wordlike) > 1 and 2 * len(wordlike) >= len(by_word)
    if not has_tag and (has_bare_word or are_words):
        return False
    raise InputError(
        f"{entries[0].place}: the last words of the sources ({', '.join(list(by_word)[:5])}) may"
        " be tags, or words of the sentences. If they are words, head the columns source and"
        " target; if tags, 'source tag' and target. Or give --columns source=1,target=2, and add"
        " tag=1 for tags."
    )


def asks_for_copies(labels: Sequence[str], entries: Sequence[Entry]) -> bool:
    """Whether a column does a tag's work: it alone tells what is to be done with a source."""
    targets, are_copies = collections.defaultdict(set), collections.defaultdict(set)
    labelled = collections.defaultdict(set)
    for label, entry in zip(labels, entries, strict=True):
        targets[entry.source].add(entry.target)
        labelled[entry.source, label].add(entry.target)
        are_copies[label].add(entry.source == entry.target)
    if len(are_copies) > min(_MOST_TAGS, len(entries) - 1):
        return False
    parts_copies = set(map(frozenset, are_copies.values())) == {
        frozenset([True]),
        frozenset([False]),
    }
    return parts_copies or max(map(len, targets.values())) > max(map(len, labelled.values()))


def _has_tag_after_stop(source: str) -> bool:
    sentence, _, last = " ".join(source.split()).rpartition(" ")
    return bool(_ENDED.search(sentence) and TAG_FORM.fullmatch(last) and not _ENDED.search(last))


def _has_stray_tag(entry: Entry) -> bool:
    return _has_tag_after_stop(entry.source) and not _is_in_target(entry.parts[1], entry)


def _is_copy(entry: Entry) -> bool:
    return normalize(entry.parts[0]) == normalize(entry.target)


def _is_in_target(word: str, entry: Entry) -> bool:
    """In this form or an inflected one."""
    return any(
        word == other
        or (min(map(len, (word, other))) >= _STEM and (word in other or other in word))
        for other in words_of(entry.target)
    )


def _keeps_last_word(entry: Entry) -> bool:
    return entry.parts[1] in words_of(entry.target)


def _keeps_its_words(entry: Entry) -> bool:
    return _most(lambda word: _is_in_target(word, entry), words_of(entry.parts[0]))


def _shares_words(cells: tuple[str, str, str]) -> bool:
    third, source, target = cells
    return _most(set(words_of(f"{source} {target}")).__contains__, words_of(third))


def _filled(*columns: list[str]) -> list[tuple[str, str, str]]:
    return [
        (third, source, target) for third, source, target in zip(*columns, strict=True) if third
    ]


def _are_labels(cells: Iterable[str]) -> bool:
    filled = list(filter(None, cells))
    return bool(filled) and all(len(cell.split()) == 1 for cell in filled)


def _are_row_numbers(cells: Sequence[str]) -> bool:
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 10]
    return len(cells) == len(numbers) > 2 and numbers[0] < 2 and numbers == sorted(set(numbers))


def _most(holds: Callable[[_Item], object], items: Sequence[_Item]) -> bool:
    return 2 * sum(bool(holds(item)) for item in items) > len(items)


def _sampled(items: Sequence[_Item]) -> Sequence[_Item]:
    """Spread over the file, which may be sorted. An odd step does not fall in with pairs."""
    return items[:: len(items) // _SAMPLE | 1]
