"""The function behind `structgen corpus`: reading, sampling, editing and writing."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from etils import epath

from structgen import files
from structgen.corpora import Statistics, export, open_corpus
from structgen.corpora.corpus import without_file
from structgen.edits.account import Account, account_path, write_account
from structgen.edits.applying import Editing
from structgen.edits.cached import control_of, edit_corpus
from structgen.edits.edit import Edit
from structgen.edits.leaks import TestItems
from structgen.edits.matching import MatchLength
from structgen.edits.reading import EditLike, read_edits
from structgen.errors import InputError
from structgen.specs import CorpusSpec, EditSpec
from structgen.trees import DEFAULT_PARSER


def write_corpus(
    sources: Sequence[files.PathLike],
    out: files.PathLike | None = None,
    *,
    edits: EditLike | Iterable[EditLike] | None = None,
    seed: int = 0,
    words: int | None = None,
    control: bool = False,
    parser: str = DEFAULT_PARSER,
    test_items: TestItems | None = None,
    format: str | None = None,
    skip: int = 0,
    dropped: files.PathLike | None = None,
    **options: Any,
) -> Statistics:
    """Writes the lines of `open_corpus(sources, **options)` to `out` or to standard output.

    With `edits`, the statistics that it returns also have `edits`, `holds` and `words_added`.

    Args:
        out: Compressed as its extension says. If it exists, it must hold the same text already.
        edits: Texts or functions, applied in order. Their account is stored beside `out`.
        seed: Decides the sample, and every random choice of the edits.
        words: The size of a sample, which is drawn before the edits, or else by `match-length`.
        control: Whether each filter is to lose its number of words at random instead.
        parser: The spaCy model that gives trees to text which has none.
        test_items: Sentences that no edit may put in, by the name of their suite.
        dropped: A TSV or CSV file for the place, reason and text of all that is left out.
    """
    read = None if edits is None else tuple(EditSpec(e, e.files) for e in read_edits(edits))
    paths = tuple(files.as_paths(sources))
    spec = CorpusSpec(
        paths, format, words, seed, edits=read, parser=parser, is_control=control, **options
    )
    return run_corpus(spec, out, skip=skip, test_items=test_items, dropped=dropped)


def run_corpus(
    spec: CorpusSpec[str],
    out: files.PathLike | None,
    *,
    skip: int = 0,
    test_items: TestItems | None = None,
    dropped: files.PathLike | None = None,
) -> Statistics:
    """What `write_corpus` does, to all but the first `skip` lines."""
    chain, words = _with_size(read_edits(each.located() for each in spec.edits or ()), spec.words)
    seed, control = spec.seed, spec.is_control
    if control and not any(edit.is_filter for edit in chain):
        raise InputError("--control needs a filter to match. Give an edit `drop` or `keep`.")
    corpus = open_corpus(spec.sources, words=words, seed=seed, skip=skip, **spec.reading())
    for output in filter(None, (out, dropped)):
        corpus = without_file(corpus, output)
    if out is not None and not epath.Path(out).exists() and account_path(out).is_file():
        account_path(out).unlink()  # It is that of a text which is gone.
    with export.outputs(out, dropped) as (write, listing):
        if spec.edits is None:
            return export.write_unedited(corpus, write, listing)
        editing = Editing(chain, seed, spec.parser or DEFAULT_PARSER)
        text = edit_corpus(corpus, control_of(corpus, editing) if control else editing, listing)
        text.refuse_test_items(test_items or {})
        for block in text.blocks():
            write(block)
    statistics = text.statistics
    if out is not None:
        write_account(out, Account(seed, control, statistics.edits, statistics.holds))
    return statistics


def _with_size(edits: Sequence[Edit], words: int | None) -> tuple[tuple[Edit, ...], int | None]:
    """`match-length` is itself a way to draw a sample, so it takes over the sample's size."""
    for position, edit in enumerate(edits):
        if isinstance(edit, MatchLength) and edit.words is None:
            sized = dataclasses.replace(edit, words=words)
            return (*edits[:position], sized, *edits[position + 1 :]), None
    return tuple(edits), words
