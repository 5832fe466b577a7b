"""The first Transformer's layers as a language model, as released by Murty et al. (2023)."""

from collections.abc import Iterator

from pydantic import PositiveFloat

from structgen.models.architecture import Decoder
from structgen.settings import schema

_LAYER = (
    *(f"attention/{name}/kernel" for name in ("query", "key", "value", "output")),
    *(f"feed_forward_{end}/{leaf}" for end in ("input", "output") for leaf in ("kernel", "bias")),
    *(f"{of}_norm/{leaf}" for of in ("attention", "feed_forward") for leaf in ("scale", "bias")),
)


@schema.section
class Vanilla(Decoder):
    family = "vanilla"
    title = "Vanilla Transformer"
    network_class = f"{__name__}.network:VanillaNetwork"
    task_recipe = "grokking"
    published_vocab_size = 71  # The words of `question-do`, and the special tokens.
    # No network there has norms after the residual sums, none elsewhere, and a bias on its output.
    is_in_transformers = False

    tied_output: bool = False
    norm_epsilon: PositiveFloat = 1e-5

    def weight_paths(self) -> Iterator[str]:
        yield from ("embedding", "output_bias", *(() if self.tied_output else ["output_embedding"]))
        yield from (f"layer_{index}/{path}" for index in range(self.layers) for path in _LAYER)


FAMILY = Vanilla
