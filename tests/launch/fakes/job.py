"""Stands for `structgen` and for a virtual environment's `python`, and records how it was run.

With HOLD set it runs until the file `release` appears. EXIT lists an exit status for each worker,
or `hold`. A check is recorded among the calls, and ends after CHECK_SECONDS with CHECK_EXIT.
"""

import os
import signal
import sys
import time
from pathlib import Path

root = Path(os.environ["FAKE_ROOT"])
if sys.argv[1] == "check":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("check stopped"))
    asked = map(os.environ.get, ["STRUCTGEN_PLATFORM", "STRUCTGEN_DISTRIBUTED"])
    with open(root / "calls", "a") as calls:
        print(ascii([*sys.argv[1:], *asked]), file=calls)
    time.sleep(int(os.environ.get("CHECK_SECONDS", "0")))
    print("checked")
    sys.exit(int(os.environ.get("CHECK_EXIT", "0")))

worker = int(os.environ.get("STRUCTGEN_HOST_INDEX", "0"))
ending = os.environ.get("EXIT", "0,0").split(",")[worker]


def save(*_):
    print("saved", flush=True)
    sys.exit(143)


signal.signal(signal.SIGTERM, signal.SIG_IGN if "DEAF" in os.environ else save)
print("training", flush=True)
with open(root / "jobs", "a") as jobs:
    record = {"argv": sys.argv[1:], "env": dict(os.environ), "pid": os.getpid(), "cwd": os.getcwd()}
    print(ascii(record | {"worker": worker}), file=jobs)

deadline = time.monotonic() + 120
while ("HOLD" in os.environ or ending == "hold") and time.monotonic() < deadline:
    if (root / "release").exists():
        break
    time.sleep(0.05)
print("done")
sys.exit(0 if ending == "hold" else int(ending))
