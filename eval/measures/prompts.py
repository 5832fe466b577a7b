"""How a task's examples are put to a model: as it was trained on them, or as lines of text."""

import itertools
from collections.abc import Collection, Sequence
from random import Random

import numpy as np

from structgen import files
from structgen.errors import InputError
from structgen.eval.evaluator import Record
from structgen.eval.likelihood import require_generative
from structgen.inference.language_model import Causal, LanguageModel, Opening, Tokens
from structgen.inference.sentence_rules import MAX_T5_TOKENS, space_before_word
from structgen.settings import limits
from structgen.tasks import Example
from structgen.tasks.encoding import encode_examples

DEFAULT_SHOTS = 8

_AS_TRAINED = (
    "Examples are written as in training on a task, and an output ends with the end token."
)
_AS_TEXT = (
    "After the start token, each example is a line: the source, the tag, a colon, the output."
)


def knows_a_task(model: LanguageModel) -> bool:
    return model.tags is not None or model.vocabulary.whole_words


class Prompts:
    """A question follows the opening of its tag, which shows examples of that tag from `train`."""

    def __init__(
        self,
        model: LanguageModel,
        tags: Collection[str],
        train: Sequence[Example],
        shots: int,
        seed: int,
    ) -> None:
        if not 0 <= shots <= limits.SHOTS.most:
            raise InputError(f"--shots must be from 0 to {limits.SHOTS.most:,}, not {shots:,}.")
        drawn = {tag: _draw(train, tag, shots, seed) for tag in sorted(tags)}
        self.shown = list(itertools.chain(*drawn.values()))
        self._model = require_generative(model)
        self._vocabulary = vocabulary = model.vocabulary
        self._is_text = isinstance(model, Causal) and not knows_a_task(model)
        self._space = space_before_word(vocabulary) if self._is_text else ""
        # SentencePiece, for one, has no token for a line break.
        self._breaks_lines = self._is_text and "\n" in vocabulary.decode(
            *vocabulary.encode(["a\na"])
        )
        start = (vocabulary.start_id,) if self._is_text else ()
        self.openings = {tag: start + self._lines(examples) for tag, examples in drawn.items()}
        self.rule: Record = {"prompt": _AS_TEXT if self._is_text else _AS_TRAINED, "shots": shots}
        if shots:  # Not the shots themselves, so that a report can average over seeds.
            pool = files.digest([(example.prompt, example.target) for example in train])
            self.rule |= {"drawn_from": pool, "seed": seed}

    def shown_lines(self) -> list[str]:
        return [f"{_as_text(example)} {example.target}" for example in self.shown]

    def questions(self, examples: Sequence[Example]) -> list[Tokens]:
        """What the model reads of each example, after the opening."""
        if self._is_text:
            return list(map(tuple, self._vocabulary.encode(list(map(_as_text, examples)))))
        prompts = encode_examples(examples, self._vocabulary).prompts
        return [tuple(prompts[index].tolist()) for index in range(len(examples))]

    def answers(self, outputs: Sequence[str]) -> list[Tokens]:
        """Each output, with what ends it."""
        ending, end = ("\n", ()) if self._breaks_lines else ("", (self._vocabulary.eos_id,))
        encoded = self._vocabulary.encode([self._space + output + ending for output in outputs])
        return [(*ids, *end) for ids in encoded]

    def check_room(self, example: Example, tokens: int) -> None:
        """Refuses an example whose question and answer take `tokens`, if they do not fit."""
        needed = len(self.openings[example.tag]) + tokens
        if needed > (room := self._model.context or 2 * MAX_T5_TOKENS):
            remedy = "lower --shots" if self.shown else "shorten or remove it"
            raise InputError(
                f"{example.place}: with its prompt and output, the example needs {needed:,} tokens,"
                f" and {self._model.name} has room for {room:,}. Nothing is cut: {remedy}."
            )

    def opening(self, tag: str) -> Opening:
        return Opening(self.openings[tag], max(map(len, self.openings.values())))

    def log_probabilities(
        self, model: LanguageModel, tag: str, pairs: Sequence[tuple[Tokens, Tokens]]
    ) -> list[np.ndarray]:
        """That of each token of each answer, given its question and the opening of `tag`."""
        if self.shown and isinstance(model, Causal):
            return model.log_probabilities_after(self.opening(tag), pairs)
        opened = [(self.openings[tag] + question, answer) for question, answer in pairs]
        return require_generative(model).output_log_probabilities(opened)

    def line_ends(self) -> set[int]:
        """The tokens that end an answer."""
        vocabulary = self._vocabulary
        tokens = range(vocabulary.size) if self._breaks_lines else ()
        return {vocabulary.eos_id, *(t for t in tokens if "\n" in vocabulary.decode([t]))}

    def _lines(self, examples: Sequence[Example]) -> Tokens:
        if not examples:
            return ()
        answers = self.answers([example.target for example in examples])
        lines = zip(self.questions(examples), answers, strict=True)
        return tuple(itertools.chain.from_iterable(question + answer for question, answer in lines))


def _draw(train: Sequence[Example], tag: str, count: int, seed: int) -> list[Example]:
    """A larger `count` only adds examples at the end."""
    tagged, rng = [example for example in train if example.tag == tag], Random(f"{tag} {seed}")
    if len(tagged) < count:
        raise InputError(
            f"The train split has {len(tagged):,} examples with the tag {tag!r}, too few for"
            f" {count:,} shots. Lower --shots, or add examples."
        )
    return sorted(tagged, key=lambda _: rng.random())[:count]


def _as_text(example: Example) -> str:
    return f"{example.source} {example.tag}".rstrip() + ":"
