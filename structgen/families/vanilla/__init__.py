"""The first Transformer's layers as a language model, as released by Murty et al. (2023)."""

from pydantic import PositiveFloat

from structgen.models.architecture import Decoder
from structgen.settings import schema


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


FAMILY = Vanilla
