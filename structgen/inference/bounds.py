"""How much a device scores or decodes at once. A dry run reads these too, so they need no JAX."""

# With GPT-2's vocabulary, the logits of this many positions take 200 MB.
SCORED_POSITIONS = 1024
# A CPU gains nothing from more rows, and loses by the wider range of lengths in a batch.
DECODED_ROWS_ON_CPU = 128
CACHE_BYTES = 2**32
