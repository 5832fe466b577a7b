"""An n-gram model as a language model. It runs on the host, in NumPy."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from structgen.inference.language_model import (
    Causal,
    Expectations,
    Ids,
    Opening,
    TokenRow,
    Tokens,
    Trainable,
    of_outputs,
)
from structgen.inference.sentence_rules import LeftToRight
from structgen.inference.windows import token_classes, windows
from structgen.interop.model import Model
from structgen.ngrams.tables import Tables
from structgen.settings.schema import Decoding
from structgen.tokens.batches import Batch

_ROWS_AT_ONCE = 2048


class NGramModel(Causal, Trainable):
    def __init__(self, stored: Model) -> None:
        self.name, self.title = stored.name, stored.architecture.title
        self.origin, self.kept_sentences = stored.origin, stored.kept_sentences
        self.vocabulary, self.has_weights = stored.require_vocabulary(), bool(stored.params)
        self._architecture, self._tables = stored.architecture, Tables.from_arrays(stored.params)
        self._likeliest = dict[Tokens, int]()  # By the tokens that decide it.

    @property
    def context(self) -> int:
        assert self._architecture.context
        return self._architecture.context

    def sentence_rule(self, as_written: bool = False) -> LeftToRight:
        return LeftToRight(self.vocabulary, self.context, as_written)

    def log_probabilities(self, rows: Sequence[TokenRow]) -> list[np.ndarray]:
        scores = []
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = rows[start : start + _ROWS_AT_ONCE]
            contexts, ends = self._contexts([row.inputs for row in part])
            chances = self._tables.probabilities(contexts, _joined(row.targets for row in part))
            scores += np.split(np.log(chances), ends[:-1])
        return scores

    def output_log_probabilities(self, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[np.ndarray]:
        return self.log_probabilities_after(Opening((), 0), pairs)

    def log_probabilities_after(
        self, opening: Opening, pairs: Sequence[tuple[Tokens, Tokens]]
    ) -> list[np.ndarray]:
        shortened = [(self._last(opening.ids + prompt), output) for prompt, output in pairs]
        return of_outputs(self.log_probabilities, shortened)

    def mean_loss(self, stream: Iterable[Batch]) -> float:
        losses = []
        for batch in stream:
            scores = self.log_probabilities(list(map(TokenRow, batch["inputs"], batch["targets"])))
            losses.append(-np.stack(scores)[batch["target_mask"]])
        return float(np.concatenate(losses).mean())

    def expectations(self, texts: Collection[Tokens], window: int) -> dict[Tokens, Expectations]:
        of_text = {ids: list(windows(ids, window, self.vocabulary.prefix)) for ids in texts}
        parts = [part for of_one in of_text.values() for part in of_one]
        contexts, _ = self._contexts([part.inputs for part in parts])
        is_new = np.concatenate([np.arange(len(part.inputs)) >= part.overlap for part in parts])
        contexts, targets = contexts[:, is_new], _joined(part.targets for part in parts)[is_new]
        classes = token_classes(self._tables.size, self.vocabulary)
        chances = [
            np.roll(self._tables.probabilities(contexts, targets), 1),
            *(self._tables.class_probabilities(contexts, members) for members in classes),
        ]
        by_text = np.split(np.log(chances), np.cumsum(list(map(len, of_text)))[:-1], axis=1)
        for scores in by_text:
            scores[0, 0] = 0  # The start token is given.
        return {ids: Expectations(*scores) for ids, scores in zip(of_text, by_text, strict=True)}

    def generate(
        self, prompts: Sequence[Ids], settings: Decoding, drafts: Sequence[Sequence[Ids]] = ()
    ) -> list[list[int]]:
        outputs = (self._write(tuple(ids), settings.max_length, [self._end]) for ids in prompts)
        return [[token for token in output if token != self._end] for output in outputs]

    def complete(
        self,
        opening: Opening,
        prompts: Sequence[Ids],
        limits: Sequence[int],
        stops: Collection[int],
        size: tuple[int, int],
    ) -> list[list[int]]:
        limited = zip(prompts, limits, strict=True)
        return [self._write((*opening.ids, *prompt), limit, stops) for prompt, limit in limited]

    @property
    def _end(self) -> int:
        return self.vocabulary.eos_id

    def _write(self, read: Tokens, limit: int, stops: Collection[int]) -> list[int]:
        output: list[int] = []
        while len(output) < limit and not (output and output[-1] in stops):
            if (read := self._last(read)) not in self._likeliest:
                contexts, _ = self._contexts([read])
                self._likeliest[read] = int(self._tables.distribution(contexts[:, -1]).argmax())
            output.append(self._likeliest[read])
            read += (output[-1],)
        return output

    def _last(self, ids: Tokens) -> Tokens:
        """All that bears on the next token, and at least one."""
        return ids[-max(len(self._tables.levels) - 1, 1) :]

    def _contexts(self, texts: Sequence[Ids]) -> tuple[np.ndarray, np.ndarray]:
        """Those of all the tokens of `texts`, and where each text ends among them."""
        tokens, lengths = _joined(texts), np.array(list(map(len, texts)))
        tokens[tokens == self.vocabulary.start_id] = self._end  # In the tables, that starts a text.
        ends = np.cumsum(lengths)
        return self._tables.contexts(tokens, (ends - lengths)[lengths > 0]), ends


def _joined(texts: Iterable[Ids]) -> np.ndarray:
    return np.concatenate([np.asarray(ids, np.int64) for ids in texts])
