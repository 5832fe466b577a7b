"""Putting in sentences of a file or a grammar, spelled as the corpus is."""

import dataclasses
import heapq
import importlib.resources
import itertools
import math
from collections import deque
from collections.abc import Iterable
from random import Random
from typing import Any

from structgen.corpora import Corpus, open_corpus
from structgen.corpora.batches import read_batches
from structgen.edits.edit import Change, Context, Editor, EditWithSource, check_count
from structgen.errors import InputError
from structgen.tasks import is_grammar
from structgen.tasks.grammars.definition import Grammar, read_grammar, read_text
from structgen.tasks.grammars.drawing import emitted
from structgen.tokens import habits, style
from structgen.trees import Batch

BUILT_IN_GRAMMARS = ("subject-rc-question",)
_SAMPLED_LINES = 4000


@dataclasses.dataclass(frozen=True)
class Add(EditWithSource):
    """Each sentence gets a line of its own. A larger count keeps those of a smaller, in place."""

    verb, usage = "add", "add SOURCE count=N"

    _: dataclasses.KW_ONLY
    count: int

    adds = True

    def __post_init__(self) -> None:
        check_count("count", self.count, 0)

    @property
    def files(self) -> tuple[str, ...]:
        return () if self.source in BUILT_IN_GRAMMARS else super().files

    def _content(self) -> Any:
        grammar = self._grammar()
        return [grammar.digest if grammar else self._corpus().fingerprint(), self.count]

    def _sentences(self, context: Context) -> list[str]:
        """Those that it puts in, as their source spells them."""
        if grammar := self._grammar():
            return list(itertools.islice(emitted(grammar, Random(context.seed)), self.count))
        random = context.random("sentences")
        texts = (text for batch in read_batches(self._corpus()) for text in batch.texts)
        chosen = heapq.nsmallest(self.count, ((random(), text) for text in texts))
        if len(chosen) < self.count:
            raise InputError(
                f"{self.source} has only {len(chosen):,} sentences, and each goes in once. Write"
                f" count={len(chosen)}, or repeat them in the file."
            )
        return [text for _, text in chosen]

    def editor(self, corpus: Iterable[Batch], context: Context) -> Editor:
        sentences, random = self._sentences(context), context.random("places")
        lines, sample = _count_and_sample(corpus)
        for rewriting in style.rewritings(style.of_habits(habits.of_lines(sample))):
            sentences = [rewriting.apply([sentence])[0] for sentence in sentences]
        first = min(math.ceil(context.held_out_share * (lines + self.count)), lines)
        # A place is the number of lines that go before it, and a fraction to settle ties.
        places = (first + random() * (lines + 1 - first) for _ in sentences)
        waiting = deque(sorted(zip(places, sentences, strict=True)))
        lines_passed = 0

        def insert(batch: Batch) -> Change:
            nonlocal lines_passed
            ends = [-1, *(index for index, space in enumerate(batch.spaces) if space == "\n")]
            inserted: dict[int, list[str]] = {}
            while waiting and waiting[0][0] < lines_passed + len(ends):
                place, sentence = waiting.popleft()
                inserted.setdefault(ends[int(place) - lines_passed], []).append(sentence)
            lines_passed += len(ends) - 1
            return Change(inserted=inserted, injected=list(itertools.chain(*inserted.values())))

        return insert

    def _corpus(self) -> Corpus:
        try:
            return open_corpus([self.source])
        except InputError as error:
            built_in = ", ".join(BUILT_IN_GRAMMARS)
            raise InputError(f"{error} `add` takes text, a NAME.grammar, or {built_in}.") from None

    def _grammar(self) -> Grammar | None:
        path = self.source
        if path in BUILT_IN_GRAMMARS:
            path = str(importlib.resources.files("structgen.tasks.grammars") / f"{path}.grammar")
        return read_grammar(read_text(path), path, needs_rules=False) if is_grammar(path) else None


def _count_and_sample(corpus: Iterable[Batch]) -> tuple[int, list[str]]:
    """The number of lines, and some that are evenly spaced."""
    count, stride, sample = 0, 1, list[str]()
    for lines in map(Batch.lines, corpus):
        sample += lines[-count % stride :: stride]
        count += len(lines)
        while len(sample) > _SAMPLED_LINES:
            sample, stride = sample[::2], 2 * stride
    return count, sample
