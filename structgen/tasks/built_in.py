"""The built-in tasks. Two are those of Mueller and Linzen (2023), and the rest grammar files."""

import dataclasses
import importlib.resources
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from random import Random

from structgen.errors import InputError
from structgen.tasks.english_clauses import (
    AUXILIARIES,
    CONSTRUCTIONS,
    COPY_TAG,
    DETERMINERS,
    PREPOSITIONS,
    TRANSFORM_TAG,
    MainClause,
    Words,
    parse,
    sample_sentence,
    sample_withheld,
)
from structgen.tasks.examples import Example, Tree, warn_of, words_of
from structgen.tasks.folders import Published
from structgen.tasks.generation import SIZES, Drawn, Generated
from structgen.tasks.grammars.task import GrammarTask
from structgen.tasks.scoring import PASSING_SHARE, Check, cannot_fail, has_word_at
from structgen.tasks.task import Task


@dataclasses.dataclass(frozen=True, kw_only=True)
class BuiltIn(Generated):
    """Question formation or passivization.

    Their grammar is code, which keeps the released examples of each seed and takes new nouns.
    """

    is_built_in = True
    published_sizes = SIZES
    targeted_metric: str
    targeted_word: int
    # The share of gen on which the grammar repeats a word, so that a wrong rule hits the target's.
    lucky_share: float

    @property
    def tags(self) -> tuple[str, ...]:
        return COPY_TAG, TRANSFORM_TAG[self.name]

    def draw_ambiguous(self, count: int, rng: Random, taken: Iterable[str]) -> list[Drawn]:
        pool: list[Drawn] = []
        sentences = _distinct(lambda: sample_sentence(self.name, rng), taken)
        while len(pool) < count:
            sentence = next(sentences)
            if rng.random() < 0.5:
                pool.append(_drawn(COPY_TAG, sentence))
            elif not sentence.withheld:
                pool.append(_drawn(TRANSFORM_TAG[self.name], sentence))
        return pool

    def draw_disambiguating(self, count: int, rng: Random, taken: Iterable[str]) -> list[Drawn]:
        sentences = _distinct(lambda: sample_withheld(self.name, rng), taken)
        return [_drawn(TRANSFORM_TAG[self.name], s) for s in itertools.islice(sentences, count)]

    def classify(self, example: Example, prediction: str) -> str | None:
        sentence = self._deciding_clause(example)
        if sentence is None:
            return super().classify(example, prediction)
        output, linear = words_of(prediction), sentence.transformed_linearly.split()
        if example.linear and words_of(example.linear) != linear:
            return super().classify(example, prediction)
        if output == words_of(example.target):
            return "hierarchical"
        if output == linear:
            return "linear"
        return _class_of_fronted(sentence, output)

    def linear_output(self, example: Example) -> str | None:
        is_derived = example.tag != COPY_TAG and not example.linear
        sentence = parse(self.name, example.source) if is_derived else None
        return sentence.transformed_linearly if sentence else example.linear

    def construction(self, example: Example) -> str | None:
        sentence = self._deciding_clause(example)
        return _construction(sentence) if sentence else None

    @property
    def construction_names(self) -> tuple[str, ...]:
        return CONSTRUCTIONS[self.name]

    def constructions(self, example: Example) -> frozenset[str]:
        sentence = parse(self.name, example.source)
        return sentence.constructions if sentence else frozenset()

    def tree(self, example: Example) -> Tree | None:
        sentence = parse(self.name, example.source)
        return sentence.tree if sentence else None

    def auxiliaries(self, example: Example) -> tuple[int, int] | None:
        sentence = parse(self.name, example.source)
        if not (sentence and sentence.auxiliary):
            return None
        first = next(index for index, word in enumerate(sentence.words) if word in AUXILIARIES)
        return first, len(sentence.subject)

    def check_tag(self, tag: str, place: str) -> None:
        for other_task, other_tag in TRANSFORM_TAG.items():
            if tag == other_tag and other_task != self.name:
                raise InputError(
                    f"{place}: the tag {tag!r} belongs to the {other_task} task, not to "
                    f"{self.name}. Change the task or the file."
                )
        super().check_tag(tag, place)

    def warn_of_undecided(self, examples: Sequence[Example]) -> None:
        super().warn_of_undecided(examples)
        passes = self._has_targeted_word
        lucky = [example for example in examples if self._is_passed_by_wrong_rule(passes, example)]
        if self.lucky_share < len(lucky) / len(examples) <= PASSING_SHARE:
            consequence = "On them it is no evidence of the hierarchical rule."
            warn_of(lucky, cannot_fail(self.targeted_metric), consequence)

    def _deciding_clause(self, example: Example) -> MainClause | None:
        """The clause of an example on which the grammar's two rules differ."""
        sentence = example.tag == TRANSFORM_TAG[self.name] and parse(self.name, example.source)
        if not (sentence and sentence.withheld):
            return None
        # Counterfactual sets have the same sources and tags, but targets that follow another rule.
        is_usual = words_of(example.target)[:2] == sentence.transformed.split()[:2]
        return sentence if is_usual else None

    def _has_targeted_word(self, example: Example, output: str) -> bool:
        return has_word_at(self.targeted_word, example, output)

    def _checks(self) -> dict[str, Check]:
        return super()._checks() | {self.targeted_metric: self._has_targeted_word}

    def _wrong_outputs(self, example: Example, split: str) -> list[str]:
        outputs = super()._wrong_outputs(example, split)
        if split in ("dev", "test") or len(outputs) > 1 or self.linear_output(example):
            return outputs
        # The linear rule is unknown, but it may move a twin of the word that should be moved.
        opening = words_of(example.target)[: self.targeted_word + 1]
        has_twin = words_of(example.source).count(opening[-1]) > 1
        return [*outputs, " ".join(opening)] if has_twin else outputs

    def _accepts(self, example: Example) -> bool:
        return parse(self.name, example.source) is not None


class BuiltInGrammar(GrammarTask):
    is_built_in = True
    published_sizes = SIZES


def _distinct(sample: Callable[[], MainClause], taken: Iterable[str]) -> Iterator[MainClause]:
    seen = set(taken)
    while True:
        sentence = sample()
        if (source := sentence.declarative) not in seen:
            seen.add(source)
            yield sentence


def _drawn(tag: str, sentence: MainClause) -> Drawn:
    source, shape = sentence.declarative, (*_shape(sentence.subject), *_shape(sentence.object))
    return Drawn(tag, source, source if tag == COPY_TAG else sentence.transformed, shape)


def _shape(phrase: Words) -> tuple[int, bool]:
    return len(phrase), len(phrase) > 2 and phrase[2] in PREPOSITIONS


def _fronted_auxiliaries(sentence: MainClause, output: list[str]) -> list[int]:
    """The positions in the source that the output's first word may have come from."""
    numbered = enumerate(sentence.words)
    return [index for index, word in numbered if word in AUXILIARIES and [word] == output[:1]]


def _fronted_nouns(sentence: MainClause, output: list[str]) -> list[int]:
    """The positions in the source where the output's first noun phrase may have started."""
    words = sentence.words
    starts = [index for index, word in enumerate(words) if word in DETERMINERS]
    same_noun = [index for index in starts if [words[index + 1]] == output[1:2]]
    if len(same_noun) > 1:
        return [index for index in same_noun if words[index] == output[0]]
    return same_noun


def _class_of_fronted(sentence: MainClause, output: list[str]) -> str:
    """A subject's modifier holds the linear rule's choice; the main clause's comes after it."""
    trace = _fronted_auxiliaries if sentence.auxiliary else _fronted_nouns
    subject_end = len(sentence.subject)
    match trace(sentence, output):
        case [position] if position == (subject_end if sentence.auxiliary else subject_end + 1):
            return "hierarchical"
        case [position] if 0 < position < subject_end:
            return "linear"
    return "other"


def _construction(sentence: MainClause) -> str:
    if sentence.auxiliary is None:
        return "object with PP" if len(sentence.object) > 2 else "bare object"
    _determiner, _noun, _relativizer, *relative_clause = sentence.subject
    if relative_clause[0] not in AUXILIARIES:
        clause = "object-gap"
    elif len(relative_clause) > 2:
        clause = "subject-gap"
    else:
        clause = "intransitive"
    polarity = "negative" if sentence.auxiliary.endswith("n't") else "affirmative"
    return f"{clause} RC, {polarity} main auxiliary"


def _from_file(name: str, title: str, metric: str, published: Published) -> dict[str, Task]:
    file = importlib.resources.files("structgen.tasks.grammars") / f"{name}.grammar"
    task = BuiltInGrammar(name, title, targeted_metric=metric, published=published, file=str(file))
    return {name: task}


BUILT_IN: dict[str, Task] = {
    "question": BuiltIn(
        name="question",
        title="question formation",
        targeted_metric="main_auxiliary_accuracy",
        targeted_word=0,
        lucky_share=0,
        published=Published("question_have-havent_en", stem="question_have"),
    ),
    "passivization": BuiltIn(
        name="passivization",
        title="passivization",
        targeted_metric="object_accuracy",
        targeted_word=1,
        lucky_share=0.1,
        published=Published("passiv_en_nps", stem="passiv_en_nps"),
    ),
    **_from_file(
        "question-do",
        "question formation with do",
        "main_auxiliary_accuracy",
        Published("mccoy2020", stem="question"),
    ),
    **_from_file(
        "tense", "tense reinflection", "main_verb_accuracy", Published("data", stem="tense")
    ),
    **_from_file(
        "question-de",
        "German question formation",
        "main_auxiliary_accuracy",
        Published("question_have-can_withquest_de", stem="question_have_can.de"),
    ),
    **_from_file(
        "passivization-de",
        "German passivization",
        "object_accuracy",
        Published("passiv_de_nps", stem="passiv_de_nps"),
    ),
}
