"""The n-gram model. It has no network: `structgen.ngrams` counts and scores it."""

from typing import Annotated, ClassVar

from pydantic import AfterValidator, PositiveInt

from structgen.models.architecture import Architecture
from structgen.settings import limits, schema

ORDER = limits.Limit(16, "tokens")


@schema.section
class NGram(Architecture):
    """Its size follows from its corpus, and no part of it is a weight."""

    family = "ngram"
    title = "Kneser-Ney n-gram model"
    objective = schema.CausalModeling
    is_in_transformers = False
    vocabulary_kind = "byte-pair"
    published_vocab_size = 8192
    suffixes: ClassVar = {}

    vocab_size: limits.Embeddings
    order: Annotated[PositiveInt, AfterValidator(ORDER)]

    @classmethod
    def recipe(cls, on_structure: bool) -> str:
        return "ngram"

    @property
    def context(self) -> int:
        """It reads any text, and looks at only the last few tokens."""
        return limits.LENGTH.most

    def decoding_numbers(self, tokens: int) -> int:
        return self.order

    def count_parameters(self) -> int:
        return 0

    def weights_per_token(self) -> tuple[int, int]:
        return 0, 0

    def layers_per_token(self) -> tuple[int, int]:
        return 0, 0


FAMILY = NGram
