"""Writing the text of a condition and its held-out text, and checking what the edits did."""

import dataclasses
import random
from collections.abc import Iterator
from typing import Any, Generic

from structgen import files
from structgen.corpora import Corpus, open_corpus
from structgen.corpora.sampling import sample
from structgen.edits import TestItems, read_account, run_corpus
from structgen.errors import InputError
from structgen.mixtures import count_words
from structgen.specs import CorpusSpec, Source, Spec, SuiteSpec
from structgen.stages import scored_sentences
from structgen.stages.evaluation import find_suite, request_for

# The first lines are held out, as in `pretrain`, so that they are of other documents than the rest.
_HELD_OUT_SHARE, _MOST_HELD_OUT_WORDS = 0.02, 200_000
_SCORED_WORDS = 30_000  # Of those, at every checkpoint.
_MOST_MATCHED = 0.9  # Of the sentences.


def write_text(
    spec: CorpusSpec[str], out: files.PathLike, test_items: TestItems | None = None
) -> None:
    if spec.part == "held-out":
        _write_held_out_text(spec, out)
    else:
        skip = sum(1 for _ in _held_out_lines(spec)) if spec.part == "train" else 0
        run_corpus(spec, out, skip=skip, test_items=test_items)


def _write_held_out_text(spec: CorpusSpec[str], out: files.PathLike) -> None:
    """The same sentences for all conditions, whatever their samples and seeds."""
    lines = list(_held_out_lines(spec))
    if sum(len(line.split()) for line in lines) > _SCORED_WORDS:
        lines = list(sample(lines, _SCORED_WORDS, seed=0))
    with files.scratch_folder() as scratch:
        files.write_text(text := scratch / "held-out.txt", "".join(f"{line}\n" for line in lines))
        run_corpus(CorpusSpec(str(text), "text", None, spec.seed, edits=spec.edits or ()), out)


def _held_out_lines(spec: CorpusSpec[str]) -> Iterator[str]:
    whole = open_corpus(spec.sources, **spec.reading())
    words = count_words(whole, spec.sources[0], round(_MOST_HELD_OUT_WORDS / _HELD_OUT_SHARE))
    return _first_lines(whole, min(_HELD_OUT_SHARE * words, _MOST_HELD_OUT_WORDS))


def _first_lines(corpus: Corpus, words: float) -> Iterator[str]:
    for line in corpus.lines():
        yield line
        if (words := words - len(line.split())) <= 0:
            return


@dataclasses.dataclass(frozen=True)
class Shuffled(Spec, Generic[Source]):
    """The same lines, each with its words in a random order."""

    corpus: Source

    def write(self: "Shuffled[str]", out: files.PathLike) -> None:
        rng = random.Random("shuffled words")
        with files.writing(out) as stream:
            for line in open_corpus([self.corpus]).lines():
                # Python keeps the stream of `random` across versions, but not that of `shuffle`.
                words = sorted(line.split(), key=lambda _: rng.random())
                stream.write(f"{' '.join(words)}\n".encode())


@dataclasses.dataclass(frozen=True)
class AuditedText(Spec, Generic[Source]):
    text: Source
    spec: CorpusSpec[Source]  # That by which `text` was made.
    is_generated: bool  # A stand-in has only a few constructions.


@dataclasses.dataclass(frozen=True)
class Audit(Spec, Generic[Source]):
    """Refuses a filter that makes its condition pointless, and a test item that was put in."""

    texts: tuple[AuditedText[Source], ...]
    suites: tuple[SuiteSpec[Source], ...]

    def deciding(self) -> dict[str, Any]:
        suites = [suite.given() for suite in self.suites]
        return {"texts": [each.text for each in self.texts], "suites": suites}

    def arguments(self) -> dict[str, Any]:
        return self.deciding()

    def write(self: "Audit[str]", out: files.PathLike) -> None:
        for each in self.texts:
            if not each.is_generated:
                _check_filters(each)
        test_items: dict[str, list[str]] = {}
        for suite in self.suites:
            name = find_suite(request_for(suite))[0]
            test_items.setdefault(name, []).extend(scored_sentences.of_suite(suite))
        for each in self.texts:
            if any(edit.edit.adds for edit in each.spec.edits or ()):
                write_text(each.spec, each.text, test_items)  # The cache has it, so it only checks.
        count = sum(map(len, test_items.values()))
        files.write_text(out, f"{len(self.texts):,} texts were checked, with {count:,} items.\n")


def _check_filters(audited: AuditedText[str]) -> None:
    if (account := read_account(audited.text)) is None:
        raise InputError(f"{audited.text}: has lost its account. Delete it, so it is made again.")
    for given, edit in zip(audited.spec.edits or (), account.edits, strict=True):
        matched, total = edit.matched or 0, edit.before.sentences
        if edit.is_filter and not 0 < matched <= _MOST_MATCHED * total:
            raise InputError(
                f"{given.text}: the pattern matches {matched:,} of {total:,} sentences, so no run"
                " was begun. See what it matches with `structgen count`, and change the edit."
            )
