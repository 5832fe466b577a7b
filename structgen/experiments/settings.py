"""Names that other modules still take from here."""

from structgen.experiments.paths import Flat, flatten, named_by
from structgen.experiments.values import as_text, changed, scale_of, split_values

__all__ = ["Flat", "as_text", "changed", "flatten", "named_by", "scale_of", "split_values"]
