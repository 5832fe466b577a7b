"""What a whole output is, beside the source and the two rules' outputs."""

import enum
from typing import NamedTuple, Self

from structgen.tasks.examples import STOPS

Words = tuple[str, ...]


class OutputClass(enum.StrEnum):
    HIERARCHICAL = "hierarchical"
    LINEAR = "linear"
    COPY = "copy"
    CUT_SHORT = "cut short"
    OTHER = "other"

    @property
    def metric(self) -> str:
        """The name of its share in a split's scores."""
        return _METRIC_OF_CLASS[self]


_METRIC_OF_CLASS = {
    OutputClass.HIERARCHICAL: "sequence_accuracy",
    OutputClass.LINEAR: "linear_sequence_accuracy",
    OutputClass.COPY: "copied",
    OutputClass.CUT_SHORT: "cut_short",
    OutputClass.OTHER: "other_output",
}


class Fronted(enum.StrEnum):
    """The auxiliary that opens a question."""

    MAIN = "main"
    FIRST = "first"
    OTHER = "other"

    @property
    def metric(self) -> str:
        return f"fronted_{self}"


class Deleted(enum.StrEnum):
    """The auxiliary that a question lacks at its place in the source."""

    MAIN = "main"
    FIRST = "first"
    NONE = "none"
    OTHER = "other"  # Both, or the output has lost the words that would show which.

    @property
    def metric(self) -> str:
        return f"deleted_{self}"


OUTPUT_METRICS = tuple(member.metric for member in OutputClass)
AUXILIARY_METRICS = tuple(member.metric for member in (*Fronted, *Deleted))


class Question(NamedTuple):
    """A declarative without its stop, and the places of the auxiliaries that the rules front."""

    words: Words
    first: int
    main: int

    @classmethod
    def from_outputs(cls, source: Words, hierarchical: Words, linear: Words) -> Self | None:
        """None unless each rule only fronts a word, and the two are different words."""
        words = without_stop(source)
        first, main = (_origin(without_stop(output), words) for output in (linear, hierarchical))
        if first is None or main is None or first > main or words[first] == words[main]:
            return None
        return cls(words, first, main)

    def fronted(self, output: Words) -> Fronted:
        if output[:1] == (self.words[self.main],):
            return Fronted.MAIN
        return Fronted.FIRST if output[:1] == (self.words[self.first],) else Fronted.OTHER

    def deleted(self, output: Words) -> Deleted:
        """Other words may be wrong, but the one that follows a gap must show that it is one."""
        rest = without_stop(output)
        if self.fronted(output) is not Fronted.OTHER:
            rest = rest[1:]
        if rest[:1] != self.words[:1] and rest[1:2] == self.words[:1]:
            rest = rest[1:]  # Some third word was put in front.
        for deleted, gap in self._gaps.items():
            expected = _without(self.words, gap)
            is_closed = rest[gap : gap + 1] == expected[gap : gap + 1] or deleted is Deleted.NONE
            if is_closed and self._auxiliaries(rest) == self._auxiliaries(expected):
                return deleted
        return Deleted.OTHER

    def forms(self) -> list[Words]:
        """The six questions that front either auxiliary, and delete either or neither."""
        return [
            (self.words[fronted], *_without(self.words, gap))
            for fronted in (self.main, self.first)
            for gap in self._gaps.values()
        ]

    @property
    def _gaps(self) -> dict[Deleted, int]:
        return {Deleted.MAIN: self.main, Deleted.FIRST: self.first, Deleted.NONE: len(self.words)}

    def _auxiliaries(self, words: Words) -> list[tuple[int, str]]:
        auxiliaries = self.words[self.first], self.words[self.main]
        return [(at, word) for at, word in enumerate(words) if word in auxiliaries]


class Rivals(NamedTuple):
    """The words of an example on which the two rules differ."""

    source: Words
    hierarchical: Words
    linear: Words
    question: Question | None

    @classmethod
    def of(cls, source: Words, hierarchical: Words, linear: Words) -> Self:
        question = Question.from_outputs(source, hierarchical, linear)
        return cls(source, hierarchical, linear, question)

    def classify(self, output: Words) -> OutputClass:
        if output == self.source:
            return OutputClass.COPY
        if output == self.hierarchical:
            return OutputClass.HIERARCHICAL
        if output == self.linear:
            return OutputClass.LINEAR
        if without_stop(output) == without_stop(self.source):
            return OutputClass.COPY
        return OutputClass.CUT_SHORT if self._is_cut_short(output) else OutputClass.OTHER

    def _is_cut_short(self, output: Words) -> bool:
        """Whether it is the opening of a sentence that a model might be expected to write."""
        rules, written = (self.hierarchical, self.linear), without_stop(output)
        if output in map(without_stop, rules):
            return True
        wholes = [*map(without_stop, (self.source, *rules))]
        if self.question:
            wholes += self.question.forms()
        return written not in wholes and any(whole[: len(written)] == written for whole in wholes)


def without_stop(words: Words) -> Words:
    return words[:-1] if words and words[-1] in STOPS else words


def _without(words: Words, position: int) -> Words:
    return words[:position] + words[position + 1 :]


def _origin(output: Words, source: Words) -> int | None:
    """The place in `source` of the word that `output` has moved to the front, if that is all."""
    places = (at for at, word in enumerate(source) if at and output[:1] == (word,))
    return next((at for at in places if output[1:] == _without(source, at)), None)
