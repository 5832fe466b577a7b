"""Models that transformers runs, as language models: causal, masked and encoder-decoder."""

import collections
import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, cast

import numpy as np

from structgen.errors import InputError
from structgen.inference.language_model import (
    Causal,
    Expectations,
    Generative,
    Ids,
    LanguageModel,
    Layered,
    Masked,
    Opening,
    TokenRow,
    Tokens,
    of_outputs,
)
from structgen.inference.network_models import ready_to_run
from structgen.inference.progress import with_progress
from structgen.inference.sentence_rules import Infilling, LeftToRight, TokenByToken, WordByWord
from structgen.inference.windows import Window, in_windows, token_classes
from structgen.interop.foreign import ForeignModel
from structgen.interop.model import Model
from structgen.settings.schema import Decoding, Precision

# For a model that states no limit, such as a recurrent one.
_USUAL_CONTEXT = 2048


def ready_to_score(model: Model, dtype: Precision) -> LanguageModel:
    """Any model, in the engine that can run it."""
    if not isinstance(model, ForeignModel):
        return ready_to_run(model, dtype=dtype)
    if model.architecture.is_causal:
        return _Causal(model, dtype)
    return (_EncoderDecoder if model.architecture.can_write else _Masked)(model, dtype)


class _Foreign(Layered):
    has_weights = True

    def __init__(self, stored: ForeignModel, dtype: Precision) -> None:
        self.name, self.title = stored.name, stored.architecture.title
        self.origin, self.kept_sentences = stored.origin, stored.kept_sentences
        self.vocabulary = stored.require_vocabulary()
        self._architecture, self._network = stored.architecture, stored.network(dtype)

    @property
    def context(self) -> int:
        return self._architecture.context or _USUAL_CONTEXT

    @property
    def depth(self) -> int:
        return self._architecture.layers

    def frame(self, is_tagged: bool) -> tuple[Tokens, Tokens]:
        return self.vocabulary.prefix, self.vocabulary.suffix

    def states(self, texts: Sequence[Ids]) -> Iterator[tuple[int, np.ndarray]]:
        for index, states in enumerate(self._each(self._network.states, [(t,) for t in texts])):
            if states.shape[:2] != (self.depth + 1, len(texts[index])):
                raise InputError(f"{self.name}: has no state for each layer and token.")
            yield index, states

    def _each(self, run: Callable[..., Iterable[Any]], rows: Sequence[Sequence[Ids]]) -> list[Any]:
        """Runs rows of one shape together. `run` takes an array for each field of a row."""
        by_shape = collections.defaultdict(list)
        for index, row in enumerate(rows):
            by_shape[tuple(map(len, row))].append(index)
        parts = []
        for shape, indices in by_shape.items():
            size = max(self._network.positions // max(*shape, 1), 1)
            parts += [indices[at : at + size] for at in range(0, len(indices), size)]
        results: dict[int, Any] = {}
        for part in with_progress(parts):
            fields = zip(*(rows[index] for index in part), strict=True)
            results.update(zip(part, run(*map(np.array, fields)), strict=True))
        return [results[index] for index in range(len(rows))]


class _Causal(_Foreign, Causal):
    def frame(self, is_tagged: bool) -> tuple[Tokens, Tokens]:
        return (self.vocabulary.start_id,), ()

    def sentence_rule(self, as_written: bool = False) -> LeftToRight:
        return LeftToRight(self.vocabulary, self.context, as_written)

    def log_probabilities(self, rows: Sequence[TokenRow]) -> list[np.ndarray]:
        def run(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
            if not inputs.size:  # A last block of one token.
                return np.empty(inputs.shape, np.float32)
            return self._network.log_probabilities(inputs, targets)[..., 0]

        return self._each(run, [row[:2] for row in rows])

    def output_log_probabilities(self, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[np.ndarray]:
        return of_outputs(self.log_probabilities, pairs)

    def log_probabilities_after(
        self, opening: Opening, pairs: Sequence[tuple[Tokens, Tokens]]
    ) -> list[np.ndarray]:
        return self.output_log_probabilities([(opening.ids + p, output) for p, output in pairs])

    def expectations(self, texts: Collection[Tokens], window: int) -> dict[Tokens, Expectations]:
        rows, vocabulary = self._architecture.vocab_size, self.vocabulary
        classes = token_classes(rows, vocabulary)
        run = functools.partial(self._network.log_probabilities, classes=list(classes))

        def score(parts: Sequence[Window]) -> Iterator[tuple[Window, np.ndarray]]:
            return zip(parts, self._each(run, [part[:2] for part in parts]), strict=True)

        return in_windows(score, texts, window, vocabulary.prefix)

    def generate(
        self, prompts: Sequence[Ids], settings: Decoding, drafts: Sequence[Sequence[Ids]] = ()
    ) -> list[list[int]]:
        limits = [min(settings.max_length, self.context + 1 - len(prompt)) for prompt in prompts]
        end = self.vocabulary.eos_id
        outputs = self.complete(Opening((), 0), prompts, limits, [end], (0, 0))
        return [[token for token in output if token != end] for output in outputs]

    def complete(
        self,
        opening: Opening,
        prompts: Sequence[Ids],
        limits: Sequence[int],
        stops: Collection[int],
        size: tuple[int, int],
    ) -> list[list[int]]:
        def run(inputs: np.ndarray, limits: np.ndarray) -> list[list[int]]:
            written = self._network.generate(inputs, int(limits.max()), stops).tolist()
            rows = zip(written, limits[:, 0], strict=True)
            return [_to_stop(row[:limit], stops) for row, limit in rows]

        rows = zip(prompts, limits, strict=True)
        return self._each(run, [((*opening.ids, *prompt), (limit,)) for prompt, limit in rows])


def _to_stop(ids: list[int], stops: Collection[int]) -> list[int]:
    return ids[: next((at for at, token in enumerate(ids, 1) if token in stops), None)]


class _Masked(_Foreign, Masked):
    @property
    def mask_id(self) -> int:
        return cast(int, self.vocabulary.mask_id)

    def sentence_rule(self, as_written: bool = False) -> TokenByToken:
        return TokenByToken(self)

    def log_probabilities(self, rows: Sequence[TokenRow]) -> list[np.ndarray]:
        def run(inputs: np.ndarray, targets: np.ndarray, places: np.ndarray) -> np.ndarray:
            return self._network.log_probabilities(inputs, targets, places=places)[..., 0]

        return self._each(run, rows)


class _EncoderDecoder(_Foreign, Generative):
    def __init__(self, stored: ForeignModel, dtype: Precision) -> None:
        super().__init__(stored, dtype)
        if (start := self._network.decoder_start) is None:
            raise InputError(
                f"{self.name}: does not say which token its decoder starts with. Set"
                " decoder_start_token_id in its config.json."
            )
        self._start = start

    @property
    def context(self) -> int | None:  # type: ignore[override]
        return self._architecture.context

    def sentence_rule(self, as_written: bool = False) -> WordByWord | None:
        if self.vocabulary.sentinels:
            return WordByWord(self.vocabulary)
        if (mask_id := self.vocabulary.mask_id) is None:
            return None
        return Infilling(self.vocabulary, mask_id, self.context or _USUAL_CONTEXT)

    def log_probabilities(self, rows: Sequence[TokenRow]) -> list[np.ndarray]:
        def run(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
            read = self._started(targets[:, :-1])
            return self._network.log_probabilities(inputs, targets, decoder_inputs=read)[..., 0]

        return self._each(run, [(self._as_tokenized(row.inputs), row.targets) for row in rows])

    def output_log_probabilities(self, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[np.ndarray]:
        # Its targets were tokenized as its inputs were, and so began with the same tokens.
        prefix = self.vocabulary.prefix
        rows = [TokenRow(prompt, prefix + output) for prompt, output in pairs]
        return [scores[len(prefix) :] for scores in self.log_probabilities(rows)]

    def generate(
        self, prompts: Sequence[Ids], settings: Decoding, drafts: Sequence[Sequence[Ids]] = ()
    ) -> list[list[int]]:
        prefix, end = self.vocabulary.prefix, self.vocabulary.eos_id
        room = self.context - len(prefix) if self.context else settings.max_length

        def run(inputs: np.ndarray) -> list[list[int]]:
            read = self._started(np.tile(np.array(prefix, int), (len(inputs), 1)))
            written = self._network.generate(inputs, min(settings.max_length, room), [end], read)
            return [list(itertools.takewhile(end.__ne__, row)) for row in written.tolist()]

        return self._each(run, [(self._as_tokenized(prompt),) for prompt in prompts])

    def _as_tokenized(self, inputs: Ids) -> Tokens:
        """Callers end an input with the end token, and its tokenizer may end it otherwise."""
        if len(inputs) and inputs[-1] == self.vocabulary.eos_id:
            return (*inputs[:-1], *self.vocabulary.suffix)
        return tuple(inputs)

    def _started(self, outputs: np.ndarray) -> np.ndarray:
        return np.pad(outputs, ((0, 0), (1, 0)), constant_values=self._start)
