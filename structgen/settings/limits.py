"""The most that a user may ask for. Each limit lies beyond what a large TPU pod can run."""

from typing import Annotated, NamedTuple

from pydantic import AfterValidator, PositiveInt

from structgen.errors import InputError

IS_OVER = "the limit. Lower it"  # How the refusal of a setting ends.


class Limit(NamedTuple):
    most: int
    unit: str

    def check(self, name: str, count: int) -> None:
        """Refuses a `count` that is not from 1 to the limit. `name` is what the user calls it."""
        if not 0 < count <= self.most:
            raise InputError(f"{name} must be from 1 to {self.most:,} {self.unit}, not {count:,}.")

    def exceeded(self, place: str, what: str) -> InputError:
        """The error for a file of items, or a line of one, that is too large."""
        return InputError(
            f"{place}: {what} has over {self.most:,} {self.unit}, the limit. Shorten it, or check"
            " that this is the right file."
        )

    def __call__(self, count: int) -> int:
        """As the validator of a setting."""
        if count > self.most:
            raise ValueError(f"is over {self.most:,} {self.unit}, {IS_OVER}")
        return count


STEPS = Limit(10**9, "steps")
CHECKPOINTS = Limit(10**6, "checkpoints")
EPOCHS = Limit(10**6, "epochs")
BATCH = Limit(2**22, "examples")
BATCH_TOKENS = Limit(2**30, "tokens")
LENGTH = Limit(2**20, "tokens")
CORRUPTED_LENGTH = Limit(2**16, "tokens")
CLASSIFIED_LENGTH = Limit(2**13, "tokens")
PREDICTED_LENGTH = Limit(2**12, "tokens")
PROJECTED_LENGTH = Limit(256, "tokens")  # An encoder's work grows with its cube.
SHOTS = Limit(10_000, "examples")
DISPATCH = Limit(1000, "steps")
SHOWN = Limit(10_000, "examples")

LAYERS = Limit(1024, "layers")
WIDTH = Limit(2**20, "dimensions")
HEADS = Limit(2**16, "heads")
CONTEXT = Limit(2**24, "positions")
EMBEDDINGS = Limit(2**24, "embeddings")
PARAMETERS = Limit(2 * 10**12, "parameters")

PIECES = Limit(10**6, "pieces")
STRUCTURE_TOKENS = Limit(10**11, "tokens")
TRAINING_SET = Limit(2_000_000, "examples")
STAGES = Limit(20_000, "stages")

# Of a file of a task's examples, of predictions, or of a suite's items.
ITEMS = Limit(2_000_000, "lines")
ITEM_LENGTH = Limit(100_000, "characters")
ITEM_FILE = Limit(500_000_000, "characters")
FORMULA_LENGTH = Limit(10_000, "characters")
PLOTTED_SENTENCES = Limit(50, "sentences")
PLOTTED_WORDS = Limit(200, "words")

Steps = Annotated[PositiveInt, AfterValidator(STEPS)]
Batch = Annotated[PositiveInt, AfterValidator(BATCH)]
Length = Annotated[PositiveInt, AfterValidator(LENGTH)]
Layers = Annotated[PositiveInt, AfterValidator(LAYERS)]
Width = Annotated[PositiveInt, AfterValidator(WIDTH)]
Heads = Annotated[PositiveInt, AfterValidator(HEADS)]
Context = Annotated[PositiveInt, AfterValidator(CONTEXT)]
Embeddings = Annotated[PositiveInt, AfterValidator(EMBEDDINGS)]
# A setting that means "at most" allocates nothing, so it only has to fit NumPy's integers.
Ceiling = Annotated[PositiveInt, AfterValidator(Limit(2**63 - 1, "items"))]
