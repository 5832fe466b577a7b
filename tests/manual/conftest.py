import runpy
import types
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def examples():
    return types.SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "docs/examples.py"))
