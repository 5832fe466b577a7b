"""What a benchmark's figures were measured on."""

import importlib.metadata
import os
import platform
import re
from pathlib import Path
from typing import Any


def describe() -> dict[str, Any]:
    libraries = ("jax", "torch", "transformers")
    return {
        "processor": _processor(),
        "cores": os.cpu_count(),
        "versions": {name: importlib.metadata.version(name) for name in libraries},
    }


def _processor() -> str:
    if not (listing := Path("/proc/cpuinfo")).exists():
        return platform.processor()
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)", listing.read_text(), re.M))
    return ", ".join(f"{name} {value}" for name, value in fields.items()) or platform.machine()
