"""What `AutoTokenizer` makes of a tokenizer's files. It needs no PyTorch."""

import contextlib
from collections.abc import Mapping
from typing import Any

import transformers

from structgen import files
from structgen.interop.hf_engine.messages import explaining
from structgen.interop.repository import Repository


def load(repository: Repository, contents: Mapping[str, bytes]) -> Any:
    options: dict[str, Any] = {"trust_remote_code": repository.is_trusted}
    with (
        files.scratch_folder() as folder,
        explaining(repository.name, "load its tokenizer"),
    ):
        for name, content in contents.items():
            (folder / name).write_bytes(content)
        with contextlib.suppress(ValueError, OSError):  # A tokenizer may have no model beside it.
            config = transformers.AutoConfig.from_pretrained(folder, **options)
            config.name_or_path = repository.hub_name or ""  # Some are told apart by their names.
            options["config"] = config
        return transformers.AutoTokenizer.from_pretrained(folder, **options)


def as_json(tokenizer: Any) -> str | None:
    """Its tokenizer.json, unless some of its steps are Python code."""
    with contextlib.suppress(Exception):  # tokenizers raises plain Exception for such a step.
        return tokenizer.backend_tokenizer.to_str()
    return None
