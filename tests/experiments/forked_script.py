"""Runs a user's script in a forked process, and forks its workers too, since imports take seconds.

It stands for a machine with accelerators, whose parent process must never start JAX's devices.
"""

import os
import runpy
import subprocess
import sys
import types

from jax._src import xla_bridge

from structgen.experiments import runner
from structgen.experiments.machines import machine, worker


class Forked(subprocess.Popen):
    def __init__(self, command, *, env, stdin, stdout, pass_fds):
        assert not xla_bridge.backends_are_initialized()
        super().__init__(command, env=env, stdin=stdin, pass_fds=pass_fds)

    def _execute_child(self, command, *arguments):
        (kept,), environment, lifeline = arguments[3], arguments[5], arguments[9]
        self.pid, self._child_created = os.fork(), True
        if self.pid:
            return os.close(lifeline)
        os.dup2(lifeline, 0)
        os.closerange(3, kept)
        os.closerange(kept + 1, 1024)
        os.environ.update(environment)
        for number in (worker.signal.SIGTERM, worker.signal.SIGHUP):
            worker.signal.signal(number, worker.signal.SIG_DFL)
        worker.serve(*map(int, command[4:]))
        os._exit(0)


script, log = globals()["request"]
os.setsid()
os.environ.update(globals()["environment"])
os.chdir(os.path.dirname(script))
os.dup2(os.open(log, os.O_WRONLY), 2)
sys.stdin = open(0)  # noqa: SIM115
worker.subprocess = types.SimpleNamespace(Popen=Forked, PIPE=subprocess.PIPE)
machine.would_take_chips = lambda: True
runner._conclude = lambda *arguments: {}  # The report takes seconds too.
runner._load_report = lambda: None
runpy.run_path(script, run_name="__main__")
