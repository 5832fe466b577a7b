"""The only code that imports transformers, PyTorch or PEFT. Import a module where it is needed."""

import os

# Or transformers, as it is imported, would complain of PyTorch's absence. A tokenizer needs none.
os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
