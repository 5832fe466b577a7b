"""Writing a model in another tool's format."""

from typing import Any

from structgen import files
from structgen.errors import unknown
from structgen.interop.huggingface import write_huggingface
from structgen.interop.loading import load_model
from structgen.interop.t5x import write_t5x

_WRITERS = {"huggingface": write_huggingface, "t5x": write_t5x}


def export(
    model: files.PathLike,
    *,
    out: files.PathLike,
    vocab: files.PathLike | None = None,
    format: str = "huggingface",
) -> dict[str, Any]:
    """Writes any model into the new folder `out`, and returns its `format` and `files`."""
    if format not in _WRITERS:
        raise unknown("format", format, _WRITERS)
    _WRITERS[format](load_model(model, vocab), out)
    return {"format": format, "files": [entry.name for entry in files.contents(out)]}
