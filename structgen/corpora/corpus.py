"""A corpus: sources and settings that give the same lines every time."""

import dataclasses
import importlib.metadata
import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from etils import epath

from structgen import files
from structgen.corpora import documents, text, text_tables, wikipedia
from structgen.corpora.chat import read_chat
from structgen.corpora.childes_db import read_childes_db
from structgen.corpora.copies import first_copy
from structgen.corpora.discovery import HELD_OUT_FILE, locate
from structgen.corpora.drop_report import OUTSIDE_SAMPLE, DropReport, FileRead
from structgen.corpora.dropped import is_listing
from structgen.corpora.formats import TRANSCRIPT_FORMATS, detect
from structgen.corpora.sampling import numbered_sample
from structgen.corpora.sources import Listing, Location, Skips, Source, readable
from structgen.corpora.talkbank_xml import read_talkbank_xml
from structgen.corpora.transcripts import MAX_AGE, SpeechSelection, Transcript, speech_by_age
from structgen.corpora.treebanks import TreebankReader
from structgen.errors import InputError, unknown
from structgen.tokens import digests
from structgen.upgrades import FIRST_RELEASE, SECOND_RELEASE

# Raise a format's version with any change to the lines that it gives: caches are keyed on it.
# A format that is not listed has its first reader.
READER_VERSIONS = {
    "babylm": 3,
    "chat": 3,
    "childes-db": 3,
    "csv": 3,
    "mediawiki": 2,
    "parquet": 2,
    "talkbank-xml": 2,
    "wikiextractor": 2,
    "wikipedia-text": 2,
}
# The versions that each earlier release had, from the oldest. What it stored is known by them.
EARLIER_READERS: dict[str, dict[str, int]] = {
    FIRST_RELEASE: {},
    SECOND_RELEASE: {
        **dict.fromkeys(("babylm", "chat", "childes-db", "csv", "parquet"), 2),
        **dict.fromkeys(("mediawiki", "wikiextractor", "wikipedia-text"), 2),
    },
}

_READERS: dict[str, Callable[[Source, Skips], Iterator[str]]] = {
    "text": text.read_text,
    "babylm": text.read_babylm,
    "jsonl": documents.read_json_lines,
    "csv": documents.read_table,
    "parquet": documents.read_parquet,
    "mediawiki": wikipedia.read_mediawiki,
    "wikiextractor": wikipedia.read_wikiextractor,
    "wikipedia-text": wikipedia.read_wikipedia_text,
}
FORMATS = sorted({*_READERS, *TRANSCRIPT_FORMATS, "conllu"})
HELD_OUT_LINE = "held-out line"
# Counting their words would take as long as reading them.
_KEEP_EVERY_WORD = frozenset({"text", "jsonl"})
# The libraries whose releases can change a format's lines.
_LIBRARIES = {
    "csv": ["sentencex"],
    "parquet": ["sentencex"],
    "mediawiki": ["sentencex"],
    "wikiextractor": ["sentencex"],
    "wikipedia-text": ["sentencex"],
}


class NoText(InputError):
    """The sources were read to their end, and nothing was kept."""


@dataclasses.dataclass(frozen=True)
class Corpus:
    """Text that is read on demand. `open_corpus` makes one."""

    _locations: Sequence[Location]
    _skipped_files: Skips
    _format: str | None
    _words: int | None
    _seed: int
    _selection: SpeechSelection
    _age_unit: str | None
    _column: str | None
    _skip: int

    @property
    def paths(self) -> list[epath.Path]:
        """The files that it reads. An archive is one file."""
        return list(dict.fromkeys(location.path for location in self._locations))

    def lines(self) -> Iterator[str]:
        """Streams the text as stripped lines that are never empty."""
        return self._sampled_lines(DropReport(Skips()))

    def formats(self) -> set[str]:
        """The formats that its files are read in."""
        return set(self._formats(Skips()).values())

    def fingerprint(self) -> str:
        """A digest of the files' content and the settings, which changes if the lines could."""
        return self._fingerprint(self._formats(Skips()), READER_VERSIONS)

    def earlier_fingerprints(self) -> dict[str, str]:
        """What `fingerprint` was, by each release with a reader that has been corrected since."""
        formats = self._formats(Skips())
        # The first readers took a table for plain text, unless its name made them refuse it.
        at_first = {key: "text" if format == "csv" else format for key, format in formats.items()}
        return {
            release: self._fingerprint(at_first if release == FIRST_RELEASE else formats, readers)
            for release, readers in EARLIER_READERS.items()
            if any(readers.get(used) != READER_VERSIONS.get(used) for used in formats.values())
        }

    def _fingerprint(self, formats: dict[Location, str], readers: Mapping[str, int]) -> str:
        version = {format: readers[format] for format in formats.values() if format in readers} or 1
        names = {name for format in formats.values() for name in _LIBRARIES.get(format, [])}
        libraries = {name: importlib.metadata.version(name) for name in names}
        if version == 1 and "mediawiki" in formats.values():
            libraries["mwparserfromhell"] = "0.7.2"  # The first reader's parser.
        content = digests.remembered(
            self.paths,
            lambda: [source.digest() for source in readable(formats)],
            list(map(str, formats)),
        )
        ages = (self._selection.min_age, self._selection.max_age)
        return files.digest(
            {
                "version": version,
                "libraries": libraries,
                "content": content,
                "formats": list(formats.values()),
                "sample": self._words and [self._words, self._seed],
                "speakers": self._selection.speakers,
                "ages": [None if age is None else float(age) for age in ages],
                "age_unit": self._age_unit,
                **({"column": self._column} if self._column else {}),
                **({"skip": self._skip} if self._skip else {}),
            }
        )

    def _formats(self, skips: Skips) -> dict[Location, str]:
        """Looks at the start of every file, so that a wrong one fails before hours of reading."""
        formats = {}
        for location, source in zip(self._locations, readable(self._locations), strict=True):
            if is_listing(source):
                skips.warn("list of dropped words", source.name)
            elif format := detect(source, self._format):
                formats[location] = format
            else:
                skips.warn("empty file", source.name)
        # A treebank can say who speaks, but not how old the child is.
        usable = SpeechSelection(self._selection.speakers if "conllu" in formats.values() else ())
        if self._selection != usable and TRANSCRIPT_FORMATS.isdisjoint(formats.values()):
            raise InputError(
                f"{self._name}: speakers and ages apply only to CHAT and childes-db sources, and"
                " speakers to CoNLL-U. Leave those options out."
            )
        return formats

    def _sampled_lines(
        self, report: DropReport, leave_out: Callable[[int, str], None] | None = None
    ) -> Iterator[str]:
        lines = self._all_lines(report)
        if not self._words:
            return lines
        has_trees = "conllu" in self.formats()
        numbered = numbered_sample(lines, self._words, self._seed, leave_out, may_cut=not has_trees)
        if not has_trees:
            return (text for _, text in numbered)
        return _with_their_trees(numbered, self._all_lines(DropReport(Skips())))

    def _all_lines(self, report: DropReport) -> Iterator[str]:
        lines = itertools.chain.from_iterable(self._lines_by_file(report))
        for number, line in enumerate(itertools.islice(lines, self._skip), start=1):
            report.skips.add(HELD_OUT_LINE, f"line {number} of the whole corpus", line)
        first = next(lines, None)
        if first is None:
            reasons = "; ".join(
                f"{reason}: {skipped.count:,}" for reason, skipped in report.skips.items()
            )
            detail = f" Skipped: {reasons}." if reasons else ""
            raise NoText(f"{self._name}: no text.{detail} Check the sources and the options.")
        yield first
        yield from lines
        report.warn_of_unusual_losses(self._name)

    def _lines_by_file(self, report: DropReport) -> Iterator[Iterator[str]]:
        """The lines of each file; all transcripts form one part, in the place of the first."""
        skips = report.skips
        formats = self._formats(skips)
        report.files = [FileRead(str(key), format, key.bytes()) for key, format in formats.items()]
        spoken = {key: format for key, format in formats.items() if format in TRANSCRIPT_FORMATS}
        treebanks = TreebankReader(self._selection)
        for source, (location, format) in zip(readable(formats), formats.items(), strict=True):
            if format == "conllu":
                yield report.counted(treebanks.read(source, skips), format)
            elif location not in spoken:
                lines = self._lines_of(source, format, skips)
                yield lines if format in _KEEP_EVERY_WORD else report.counted(lines, format)
            elif location == next(iter(spoken)):
                speech = speech_by_age(self._transcripts(spoken, skips), self._selection, skips)
                yield report.counted(speech, "transcript")
        if not spoken:
            treebanks.check_speakers(self._name)

    def _lines_of(self, source: Source, format: str, skips: Skips) -> Iterator[str]:
        if self._column:
            return documents.read_table(source, skips, self._column)
        if format == "text" and not self._format:
            text_tables.refuse_table(source)
        return _READERS[format](source, skips)

    def _transcripts(self, formats: dict[Location, str], skips: Skips) -> Iterator[Transcript]:
        for source, format in zip(readable(formats), formats.values(), strict=True):
            if format == "chat":
                yield from read_chat(source, skips)
            elif format == "talkbank-xml":
                yield from read_talkbank_xml(source)
            else:
                yield from read_childes_db(source, self._age_unit, skips)

    @property
    def _name(self) -> str:
        others = len(self._locations) - 1
        return f"{self._locations[0]} and {others:,} more" if others else str(self._locations[0])


def _with_their_trees(sample: Iterable[tuple[int, str]], lines: Iterable[str]) -> Iterator[str]:
    """A sample holds only text, so its lines are found again."""
    numbered = enumerate(lines, start=1)
    for number, _ in sample:
        yield next(line for at, line in numbered if at == number)


def open_corpus(
    sources: Sequence[files.PathLike],
    *,
    format: str | None = None,
    words: int | None = None,
    seed: int = 0,
    speakers: Sequence[str] = (),
    min_age: float = 0,
    max_age: float | None = MAX_AGE,
    age_unit: str | None = None,
    columns: str | None = None,
    skip: int = 0,
) -> Corpus:
    """Finds the files of `sources` (files, folders, globs, archives) and reads none of their text.

    Args:
        format: The format of every file; detected for each by default.
        words: The size of a sample, which is part of every larger one with the same `seed`.
        speakers: CHILDES codes or roles, or "all"; by default everyone but the child.
        min_age: The child's least age, in days.
        max_age: The child's greatest age, in days; None also admits transcripts without an age.
        age_unit: "days" or "months", for a childes-db table whose ages could be either.
        columns: The name of the column that holds a table's text, or its number from 1.
        skip: How many lines at the start are held out, before any sample is drawn.
    """
    _check_options(format, words, seed, age_unit)
    if columns and format not in (None, "csv"):
        raise InputError(f"--columns is for tables, and not for {format}. Leave out one of them.")
    if isinstance(sources, str | os.PathLike) or not sources:
        raise InputError("`sources` must be a list of one or more files, folders or globs.")
    if isinstance(speakers, str):
        raise InputError(f"`speakers` must be a list, such as [{speakers!r}].")
    selection = SpeechSelection(
        tuple(sorted({name.lower() for name in speakers})), min_age, max_age
    )
    skips = Skips(max_places=math.inf)
    format = "csv" if columns else format
    locations = locate(sources, skips)
    return Corpus(locations, skips, format, words, seed, selection, age_unit, columns, skip)


def open_held_out(source: files.PathLike) -> Corpus:
    """Text to score a model on. A folder of all splits would give its training files alone."""
    corpus = open_corpus([source])
    if skipped := corpus._skipped_files.get(HELD_OUT_FILE):
        raise InputError(
            f"{source}: holds training files too. Name only held-out text, such as"
            f" {skipped.places[0]}."
        )
    return corpus


def read(corpus: Corpus, listing: Listing | None = None) -> tuple[Iterator[str], DropReport]:
    """The lines, and a report of all else that is complete once they have been read."""
    report = DropReport(Skips(listing))
    for reason, skipped in corpus._skipped_files.items():
        for place in skipped.places:
            report.skips.add(reason, place)

    def leave_out(number: int, text: str) -> None:
        report.skips.add(OUTSIDE_SAMPLE, f"line {corpus._skip + number} of the whole corpus", text)

    return corpus._sampled_lines(report, leave_out), report


def without_file(corpus: Corpus, path: files.PathLike) -> Corpus:
    """The corpus less one file, such as its own output in a source folder."""
    real = os.path.realpath(path)
    others = [place for place in corpus._locations if os.path.realpath(place.path) != real]
    if not others:
        raise InputError(f"{path}: is both the source and the output. Choose another --out.")
    return dataclasses.replace(corpus, _locations=others)


def shared_file(held_out: Corpus, trained: Corpus) -> str | None:
    """A sentence that names a file which both corpora read, if there is one."""
    if not (pair := first_copy(held_out._locations, trained._locations)):
        return None
    original, copy = map(str, pair)
    return f"{original}: is also trained on" + ("." if copy == original else f", as {copy}.")


def _check_options(format: str | None, words: int | None, seed: int, age_unit: str | None) -> None:
    if format not in (None, *FORMATS):
        raise unknown("format", str(format), FORMATS)
    if age_unit not in (None, "days", "months"):
        raise unknown("age unit", str(age_unit), ("days", "months"))
    if words is not None and words < 1:
        raise InputError(f"A sample needs at least 1 word, not {words}.")
    if seed < 0:
        raise InputError(f"The seed must be 0 or more, not {seed}.")
