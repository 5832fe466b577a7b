"""The `structgen` program, in a process that `Job` has forked. The request is in its globals."""

import os

import jax

from structgen.cli.app import main

request = globals()["request"]
os.environ.clear()
os.environ.update(request["environment"])
for descriptor, path in enumerate(request["outputs"], start=1):
    os.dup2(os.open(path, os.O_WRONLY), descriptor)
try:
    main(request["arguments"])
finally:
    jax.distributed.shutdown()  # A forked process runs no exit handlers.
