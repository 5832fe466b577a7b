"""Commands on a finished experiment load only what they need."""

import json
import subprocess
import sys

import structgen.reporting
from structgen.reporting import write_report

HEAVY = {"jax", "matplotlib", "numpy", "pandas", "scipy"}
SCRIPT = """
import json, sys, structgen
def loaded():
    return sorted(sys.modules)
status, after_status = structgen.status("out"), loaded()
print(json.dumps([status["done"], after_status, structgen.run("quickstart", out="out"), loaded()]))
"""


def test_status_and_a_repeat_load_no_jax_and_draw_nothing(fakes, monkeypatch):
    monkeypatch.setattr(structgen.reporting, "write_report", write_report)  # It is not faked.
    first = structgen.run("quickstart", out="out")
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT])
    done, after_status, repeated, after_repeat = json.loads(printed)
    assert done == 2
    assert not HEAVY.intersection(after_status)
    assert HEAVY.intersection(after_repeat) == {"numpy"}
    assert repeated == json.loads(json.dumps(first))
