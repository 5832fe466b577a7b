"""The LSTM language model, as Gulordava et al. (2018) used it: every layer has one width."""

from typing import ClassVar

from structgen.models.architecture import Architecture
from structgen.settings import limits, schema

GATES = 4  # Input, forget, candidate and output, in PyTorch's order.


@schema.section
class LSTM(Architecture):
    family = "lstm"
    title = "recurrent model (LSTM)"
    network_class = f"{__name__}.network:LSTMNetwork"
    objective = schema.CausalModeling
    is_in_transformers = False
    vocabulary_kind = "byte-pair"
    task_recipe = "lstm_finetune"
    text_recipes: ClassVar = {"language": "lstm_language", "structure": "lstm_structure"}
    published_vocab_size = 50_000
    suffixes: ClassVar = {"nl": ("layers",), "dm": ("model_dim",)}

    vocab_size: limits.Embeddings
    layers: limits.Layers
    model_dim: limits.Width
    context_length: limits.Context  # No weight depends on it. It bounds what is read at once.
    tied_output: bool = False

    def __post_init__(self) -> None:
        limits.PARAMETERS.check("its size", self.count_parameters())

    @classmethod
    def recipe(cls, on_structure: bool) -> str:
        """The other decoders', so that a comparison with them has the same text and steps."""
        return "structure" if on_structure else "language"

    @property
    def context(self) -> int:
        return self.context_length

    def decoding_numbers(self, tokens: int) -> int:
        """Its state does not grow, but the states after each token of a prompt are made first."""
        return 2 * self.layers * self.model_dim * tokens

    def count_parameters(self) -> int:
        inputs = 0 if self.tied_output else self.vocab_size * self.model_dim
        biases = self.layers * GATES * self.model_dim + self.vocab_size
        return sum(self.weights_per_token()) + inputs + biases

    def weights_per_token(self) -> tuple[int, int]:
        return 0, (self.layers * 2 * GATES * self.model_dim + self.vocab_size) * self.model_dim

    def layers_per_token(self) -> tuple[int, int]:
        return 0, self.layers


FAMILY = LSTM
