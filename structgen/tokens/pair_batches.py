"""Fine-tuning batches of prompts and their targets."""

import numpy as np

from structgen.tokens import packing
from structgen.tokens.batches import Batch, Batches, pad
from structgen.tokens.order import Order
from structgen.tokens.store import TokenStore

_LENGTH_STEP = 8
# Attention over a row costs the square of its width, which past this outweighs the padding saved.
_WIDEST_PACKED_ROW = 256


class PairBatches(Batches):
    """For an encoder-decoder."""

    def __init__(
        self, prompts: TokenStore, targets: TokenStore, seed: int, batch_size: int
    ) -> None:
        super().__init__(Order([len(prompts)], seed), batch_size)
        self.prompts, self.targets = prompts, targets
        self._tokens = prompts.lengths + targets.lengths
        self._widths = np.maximum(prompts.lengths, targets.lengths)

    def _build(self, step: int, rows: np.ndarray | slice) -> Batch:
        _, indices = self._locate(step, rows)
        length, batch = self._padded_length(step, self._widths), {}
        batch["inputs"], batch["input_mask"] = pad([self.prompts[i] for i in indices], length)
        batch["targets"], batch["target_mask"] = pad([self.targets[i] for i in indices], length)
        return batch

    def packed(self, per_row: int) -> Batches:
        is_worthwhile = per_row > 1 and per_row * self._widths.mean() <= _WIDEST_PACKED_ROW
        return PackedPairBatches(self, per_row) if is_worthwhile else self

    def _padded_length(self, step: int, lengths: np.ndarray) -> int:
        """Fits the whole batch, so that hosts agree. Rounding up keeps compiled shapes few."""
        longest = lengths[self._locate(step, slice(None))[1]].max()
        return int(min(longest + -longest % _LENGTH_STEP, lengths.max()))

    def count_tokens(self, step: int) -> int:
        return int(self._tokens[self._locate(step, slice(None))[1]].sum())


class PackedPairBatches(PairBatches):
    """The examples and dropout seeds of `plain`, step for step, with `per_row` to a row."""

    def __init__(self, plain: PairBatches, per_row: int) -> None:
        super().__init__(plain.prompts, plain.targets, plain.order.seed, plain.batch_size)
        self.per_row = per_row
        self._lengths = np.stack([self.prompts.lengths, self.targets.lengths], axis=1)
        self._usual = packing.usual_widths(self._lengths, self.batch_size, per_row)

    def read(self, step: int, rows: np.ndarray | slice = slice(None)) -> Batch:
        """`rows` count examples, as in a plain batch: each `per_row` of them stand for a row."""
        _, indices = self._locate(step, slice(None))
        dealt = packing.deal(self._tokens[indices], self.per_row)
        needed = self._lengths[indices[dealt]].sum(axis=1).max(axis=0)
        # The rare batch that does not fit takes twice the room, so that few shapes are compiled.
        widths = self._usual
        while (needed > widths).any():
            widths = 2 * widths
        own = dealt[np.arange(self.batch_size)[rows][:: self.per_row] // self.per_row]
        batch = {"dropout_seeds": self._dropout_seeds(step)[own]}
        sides = {"input": self.prompts, "target": self.targets}
        for (side, store), width in zip(sides.items(), widths, strict=True):
            ids, examples, positions = packing.join(
                [[store[index] for index in row] for row in indices[own]], width
            )
            batch |= {f"{side}s": ids, f"{side}_mask": examples != packing.PADDING}
            batch |= {f"{side}_examples": examples, f"{side}_positions": positions}
        return batch


class JoinedPairBatches(PairBatches):
    """For a decoder alone: the target continues the prompt, which is learned too if `whole`."""

    def __init__(
        self,
        prompts: TokenStore,
        targets: TokenStore,
        seed: int,
        batch_size: int,
        whole: bool = False,
    ) -> None:
        super().__init__(prompts, targets, seed, batch_size)
        self.whole = whole

    def packed(self, per_row: int) -> Batches:
        return self

    def _build(self, step: int, rows: np.ndarray | slice) -> Batch:
        _, indices = self._locate(step, rows)
        prompts = [self.prompts[index] for index in indices]
        joined = [np.append(p, self.targets[i]) for p, i in zip(prompts, indices, strict=True)]
        ids, real = pad(joined, self._padded_length(step, self._tokens))
        is_target = real & ~pad(prompts, ids.shape[1])[1]
        return {
            "inputs": ids[:, :-1],
            "input_mask": (real & ~is_target)[:, :-1],
            "targets": ids[:, 1:],
            "target_mask": (real if self.whole else is_target)[:, 1:],
        }
