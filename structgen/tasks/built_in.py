"""Question formation and passivization, with the metrics of Mueller and Linzen (2023)."""

import dataclasses
import logging
from collections.abc import Iterable, Sequence

from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.tasks.examples import LINE_FORMS, Example, Tree, words_of
from structgen.tasks.generation import SIZES, draw, generate_splits, generate_train
from structgen.tasks.grammar import (
    AUXILIARIES,
    CONSTRUCTIONS,
    COPY_TAG,
    DETERMINERS,
    TRANSFORM_TAG,
    Sentence,
    parse,
)
from structgen.tasks.task import (
    PASSING_SHARE,
    SPLITS,
    Check,
    Published,
    Splits,
    Task,
    cannot_fail,
    warn_of,
)

logger = logging.getLogger(__name__)

# With this share of sentences outside the grammar, a split is still one of the built-in task.
_STRAY_SHARE = 0.1


@dataclasses.dataclass(frozen=True, kw_only=True)
class BuiltIn(Task):
    """Its grammar generates the splits that `data` does not give, and knows the linear rule."""

    is_built_in = True
    published_sizes = SIZES
    targeted_metric: str
    targeted_word: int
    # The share of gen on which the grammar repeats a word, so that a wrong rule hits the target's.
    lucky_share: float

    def splits(self, seed: int = 0) -> Splits:
        if self.data is None:
            return generate_splits(self.name, seed)
        splits = super().splits()
        if "train" in splits:
            return splits
        train = generate_train(self.name, seed, (e for split in splits.values() for e in split))
        logger.warning(
            f"{self.data} has no train file: generated {len(train):,} training examples "
            f"(seed {seed}) that share no sentence with its {', '.join(splits)}."
        )
        return {"train": train, **splits}

    def scored_splits(self) -> Splits:
        if self.data is not None:
            return super().scored_splits()
        return {split: examples for split, examples in self.splits().items() if split != "train"}

    def split_names(self) -> list[str]:
        is_stored = self.data is not None and epath.Path(self.data).is_dir()
        return list(dict.fromkeys([*SPLITS, *(self._files() if is_stored else ())]))

    def survey(self) -> tuple[str, bool]:
        return (files.digest(self.name), True) if self.data is None else super().survey()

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

    def describes(self, examples: Sequence[Example]) -> bool:
        return len(self._strays(examples)) <= _STRAY_SHARE * len(examples)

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

    def draw(
        self, count: int, seed: int, *, disambiguating: bool, avoid: Iterable[Example] = ()
    ) -> list[Example]:
        return draw(self.name, count, seed, disambiguating, avoid)

    def check_tag(self, tag: str, place: str) -> None:
        if tag in (COPY_TAG, TRANSFORM_TAG[self.name]):
            return
        for other_task, other_tag in TRANSFORM_TAG.items():
            if tag == other_tag:
                raise InputError(
                    f"{place}: the tag {tag!r} belongs to the {other_task} task, not to "
                    f"{self.name}. Change the task or the file."
                )
        raise InputError(
            f"{place}: the tag must be {COPY_TAG!r} or {TRANSFORM_TAG[self.name]!r}, not "
            f"{tag[:40]!r}. {LINE_FORMS} For other tags, name the folder itself as the task."
        )

    def warn_of_undecided(self, examples: Sequence[Example]) -> None:
        warn_of(
            [example for example in examples if not self.rules_differ(example)],
            "examples that are not of the withheld kind, or are outside the grammar",
            "The hierarchical and linear shares will not be reported.",
        )
        passes = self._has_targeted_word
        lucky = [e for e in examples if any(passes(e, o) for o in self._wrong_outputs(e, "gen"))]
        if self.lucky_share < len(lucky) / len(examples) <= PASSING_SHARE:
            consequence = "On them it is no evidence of the hierarchical rule."
            warn_of(lucky, cannot_fail(self.targeted_metric), consequence)

    def _deciding_clause(self, example: Example) -> Sentence | None:
        """The clause of an example on which the grammar's two rules differ."""
        sentence = example.tag == TRANSFORM_TAG[self.name] and parse(self.name, example.source)
        if not (sentence and sentence.withheld):
            return None
        # Counterfactual sets have the same sources and tags, but targets that follow another rule.
        is_usual = words_of(example.target)[:2] == sentence.transformed.split()[:2]
        return sentence if is_usual else None

    def _has_targeted_word(self, example: Example, output: str) -> bool:
        word = slice(self.targeted_word, self.targeted_word + 1)
        return words_of(example.target)[word] == words_of(output)[word] != []

    def _checks(self) -> dict[str, Check]:
        return super()._checks() | {self.targeted_metric: self._has_targeted_word}

    def _wrong_outputs(self, example: Example, split: str) -> list[str]:
        outputs = super()._wrong_outputs(example, split)
        if split in ("dev", "test") or outputs[1:] or self.linear_output(example):
            return outputs
        # The linear rule is unknown, but it may move a twin of the word that should be moved.
        opening = words_of(example.target)[: self.targeted_word + 1]
        has_twin = words_of(example.source).count(opening[-1]) > 1
        return [*outputs, " ".join(opening)] if has_twin else outputs

    def _strays(self, examples: Sequence[Example]) -> list[Example]:
        return [example for example in examples if not parse(self.name, example.source)]

    def _check_without_train(self, splits: Splits) -> None:
        for split, examples in splits.items():
            if not self.describes(examples):
                strays = self._strays(examples)
                raise InputError(
                    f"{strays[0].place}: the first of {len(strays):,} {split} sentences outside "
                    f"the English {self.name} grammar, so no train split can be generated for "
                    f"them. Add a train file to {self.data}."
                )


def _fronted_auxiliaries(sentence: Sentence, output: list[str]) -> list[int]:
    """The positions in the source that the output's first word may have come from."""
    numbered = enumerate(sentence.words)
    return [index for index, word in numbered if word in AUXILIARIES and [word] == output[:1]]


def _fronted_nouns(sentence: Sentence, output: list[str]) -> list[int]:
    """The positions in the source where the output's first noun phrase may have started."""
    words = sentence.words
    starts = [index for index, word in enumerate(words) if word in DETERMINERS]
    same_noun = [index for index in starts if [words[index + 1]] == output[1:2]]
    if len(same_noun) > 1:
        return [index for index in same_noun if words[index] == output[0]]
    return same_noun


def _class_of_fronted(sentence: Sentence, output: list[str]) -> str:
    """A subject's modifier holds the linear rule's choice; the main clause's comes after it."""
    trace = _fronted_auxiliaries if sentence.auxiliary else _fronted_nouns
    subject_end = len(sentence.subject)
    match trace(sentence, output):
        case [position] if position == (subject_end if sentence.auxiliary else subject_end + 1):
            return "hierarchical"
        case [position] if 0 < position < subject_end:
            return "linear"
    return "other"


def _construction(sentence: Sentence) -> str:
    if sentence.auxiliary is None:
        return "object with PP" if len(sentence.object) > 2 else "bare object"
    verbs_first, transitive = sentence.subject[3] in AUXILIARIES, len(sentence.subject) > 5
    clause = "object-gap" if not verbs_first else "subject-gap" if transitive else "intransitive"
    polarity = "negative" if sentence.auxiliary.endswith("n't") else "affirmative"
    return f"{clause} RC, {polarity} main auxiliary"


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
}
