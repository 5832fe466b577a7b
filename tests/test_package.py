import os
import pickle
import subprocess
import sys

import pytest

import structgen
from structgen.cli.app import app


def test_every_public_name_exists_and_is_documented():
    assert all(getattr(structgen, name).__doc__ for name in structgen.__all__)


@pytest.mark.parametrize(("before", "during"), [(None, "0"), ("1", "1")])
def test_a_function_keeps_buckets_from_tensorflow_while_it_runs(monkeypatch, before, during):
    pytest.importorskip("gcsfs")
    assert pickle.loads(pickle.dumps(structgen.report)) is structgen.report
    monkeypatch.setattr("structgen.mixtures.list_tasks", lambda: os.environ["EPATH_USE_TF"])
    monkeypatch.setenv("EPATH_USE_TF", before) if before else monkeypatch.delenv("EPATH_USE_TF")
    assert (structgen.list_tasks(), os.environ.get("EPATH_USE_TF")) == (during, before)


def test_help_loads_no_heavy_library():
    program = "import sys, structgen.cli.app; print({'jax', 'numpy'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


@pytest.mark.parametrize("command", [c.callback.__name__ for c in app.registered_commands])
def test_every_command_has_help(cli, command):
    outcome = cli(command, "--help")
    assert (outcome.code, outcome.out.startswith(f"Usage: structgen {command}")) == (0, True)
