"""Stages side by side, in real processes that a script without a `__main__` guard starts.

With STRUCTGEN_TEST_KILLS=10, there are that many kills, and no process is forked to save time.
"""

import contextlib
import json
import multiprocessing
import os
import random
import re
import runpy
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import pytest

import structgen
from structgen.experiments import planner, runner
from structgen.experiments.machines import machine
from structgen.experiments.machines.worker import EndedError, Worker
from structgen.experiments.running import jobs, pool
from structgen.interop.loading import load_model
from structgen.training.chips import CHIPS
from structgen.training.signals import listening

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or machine.named("cpu").size < 2, reason="needs Linux and two cores"
)

KILLS = int(os.environ.get("STRUCTGEN_TEST_KILLS", "0"))
PRELOADED = multiprocessing.get_context("forkserver")
PRELOADED.set_forkserver_preload(["structgen.cli.app", "structgen.stages.pretraining"])
GRID = f"""
SETTINGS = {{
    "pretraining_seeds": {(1, 2, 3, 4) if KILLS else (1, 2)},
    "language.steps": {2000 if KILLS else 300},
    "language.batch_size": 4,
    "language.checkpoint_every": 150,
    "language.CausalModeling.length": 16,
}}

def plan(study):
    study.pretrain("gpt2-smoke-nl1", study.corpus("text"), vocab_size=300)
"""
SCRIPT = """
import json, logging, sys
import structgen

logging.basicConfig(level="WARNING", force=True)
logging.getLogger("structgen").setLevel("INFO")
print("the script begins", file=sys.stderr, flush=True)
{prelude}
try:
    summary = structgen.run("grid.py", out="out", corpora={{"text": {text!r}}}, **{options})
except structgen.Interrupted as stop:
    sys.exit(128 + stop.signal)
print(json.dumps({{s["name"]: s["status"] for s in summary["stages"]}}), file=sys.stderr)
"""
# Training that only notes its process, and that meets the fault which a file names for its seed.
STAND_IN = """
import os, pathlib, time
from structgen import files
from structgen.experiments.running import pool
from structgen.experiments.machines import schedule
from structgen.experiments.planning import steps

def pretrain(spec, out):
    seed = spec.training.seed
    with open("calls", "a") as calls:
        print(seed, os.getpid(), *os.sched_getaffinity(0), file=calls)
    if (fault := pathlib.Path(f"fault-{seed}")).exists():
        exec(fault.read_text())
    time.sleep(0.3)
    files.write_record(out / "results.json", {}, 1)

steps.run_pretraining, schedule.can_be_sent = pretrain, lambda stage: True
"""


class Command:
    """The script, as the leader of a process group."""

    def __init__(self, script, is_forked):
        self._log = Path(tempfile.mkstemp(dir=script.parent)[1])
        if is_forked:
            request = {"request": (str(script), str(self._log)), "environment": dict(os.environ)}
            harness = str(Path(__file__).with_name("forked_script.py"))
            process = PRELOADED.Process(target=runpy.run_path, args=(harness, request))
            process.start()
            self.pid, self.code = process.pid, lambda: process.exitcode
        else:
            with self._log.open("w") as log:
                process = subprocess.Popen([sys.executable, script], stderr=log, process_group=0)
            self.pid, self.code = process.pid, process.poll

    @property
    def log(self):
        return self._log.read_text()

    def processes(self):
        pids = []
        for path in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                state, _, group = path.read_text().rpartition(")")[2].split()[:3]
                if int(group) == self.pid and state != "Z":
                    pids.append(int(path.parent.name))
        return pids

    def wait_for(self, condition):
        while not condition():
            assert self.code() is None or condition(), self.log
            time.sleep(0.02)

    def finish(self, code=0):
        """The status of each run. No process may be left."""
        self.wait_for(lambda: self.code() is not None)
        deadline = time.monotonic() + (10 if code == -signal.SIGKILL else 0)
        while self.processes():
            assert time.monotonic() < deadline
            time.sleep(0.05)
        assert self.code() == code, self.log
        assert self.log.count("the script begins") == 1, self.log
        statuses = {} if code else json.loads(self.log.splitlines()[-1])
        return [status for name, status in statuses.items() if name.startswith("pretrain")]


@pytest.fixture
def start(tmp_path, small_corpus):
    (tmp_path / "grid.py").write_text(GRID)
    started = []

    def start(prelude="", jobs=2, **settings):
        options = {"jobs": jobs, "settings": settings}
        script = tmp_path / f"script{len(started)}.py"
        script.write_text(SCRIPT.format(prelude=prelude, text=str(small_corpus), options=options))
        started.append(Command(script, is_forked=bool(prelude) or not KILLS))
        return started[-1]

    yield start
    for command in started:
        for process in command.processes():
            os.kill(process, signal.SIGKILL)


def lines(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def is_at_a_checkpoint(run):
    return (run / "checkpoints" / str(lines(run)[-1]["step"])).is_dir()


def logged():
    return {log.parent: log.stat().st_size for log in Path("out").glob("pretrain/*/metrics.jsonl")}


def calls():
    rows = Path("calls").read_text().splitlines() if Path("calls").exists() else []
    return [tuple(map(int, row.split())) for row in rows]


def test_stopped_killed_and_started_twice_it_ends_as_runs_made_alone(
    start, small_corpus, monkeypatch
):
    if KILLS:
        start().finish()
        os.rename("out", "undisturbed")
    command = start()
    command.wait_for(lambda: any(logged().values()))
    os.kill(command.pid, signal.SIGTERM)
    command.finish(143)
    assert all(map(is_at_a_checkpoint, logged())), command.log
    rng = random.Random(0)
    for _ in range(KILLS or 1):
        command, before = start(), logged()
        is_training = not KILLS or rng.random() < 0.7
        if is_training:
            command.wait_for(lambda before=before: logged() != before)
        time.sleep(rng.uniform(0, 0.1 * KILLS if is_training else 15))
        rng.choice([os.kill, os.killpg])(command.pid, signal.SIGKILL)
        command.finish(-signal.SIGKILL)
    for command in [start(), start()]:
        assert set(command.finish()) == {"done"}
    assert not Path("out/failures").exists()
    monkeypatch.setattr(runner, "_conclude", lambda *arguments: {})
    structgen.run("grid.py", out="alone", corpora={"text": small_corpus}, jobs=1)
    assert len(logged()) == (4 if KILLS else 2)
    for run in logged():
        alone, undisturbed = (Path(name, *run.parts[1:]) for name in ("alone", "undisturbed"))
        for other in (alone, undisturbed) if KILLS else (alone,):
            assert lines(run) == lines(other)
            assert load_model(run).fingerprint() == load_model(other).fingerprint()


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGTERM), (os.killpg, signal.SIGINT)],
)
def test_a_signal_stops_every_job_at_a_checkpoint(start, send, number):
    endless = {"language.steps": 10**6, "language.checkpoint_every": 10**6}
    command = start(pretraining_seeds="1,2", **endless)
    command.wait_for(lambda: sum(map(bool, logged().values())) == 2)
    send(command.pid, number)
    command.finish(128 + number)
    assert all(map(is_at_a_checkpoint, logged())), command.log
    assert not Path("out/failures").exists()


def test_stopped_in_a_lone_first_run_while_jobs_wait_it_ends_as_runs_made_in_turn(
    start, small_corpus, monkeypatch
):
    later = """
    for words in (1000, 2000):
        study.pretrain(first, study.corpus("text", words=words), labels={"later": words})
"""
    Path("grid.py").write_text(GRID.replace("study.pretrain", "first = study.pretrain") + later)
    two, settings = sorted(os.sched_getaffinity(0))[:2], {"pretraining_seeds": "1"}
    prelude = f"import os; os.sched_setaffinity(0, {two})"
    command = start(prelude, None, **settings)
    command.wait_for(lambda: any(logged().values()))
    assert len(command.processes()) == 3
    os.kill(command.pid, signal.SIGTERM)
    command.finish(143)
    assert all(map(is_at_a_checkpoint, logged())), command.log
    command = start(prelude, None, **settings)
    assert command.finish() == ["done"] * 3
    assert "2 at a time" in command.log
    monkeypatch.setattr(runner, "_conclude", lambda *arguments: {})
    structgen.run("grid.py", out="alone", corpora={"text": small_corpus}, settings=settings, jobs=1)
    for run in logged():
        assert lines(run) == lines(Path("alone", *run.parts[1:]))


def test_a_stage_that_is_killed_or_runs_out_of_memory_fails_alone(start, read):
    Path("fault-1").write_text("os.kill(os.getpid(), 9)")
    Path("fault-2").write_text("bytes(2**60)")
    command = start(STAND_IN, pretraining_seeds="1,2,3,4,5,6")
    assert command.finish() == ["failed"] * 2 + ["done"] * 4
    killed, full = (read(path)["error"] for path in sorted(Path("out/failures").iterdir()))
    assert "ended by SIGKILL" in killed
    assert "ran out of memory" in full
    assert all("Layout.microbatch_size" in error for error in (killed, full))
    # The others shared two new processes, each on cores of its own.
    first, second = {(pid, *cores) for seed, pid, *cores in calls() if seed > 2}
    assert sorted(first[1:] + second[1:]) == sorted(os.sched_getaffinity(0))
    assert "[8/8] done in" in command.log


@pytest.mark.parametrize(
    ("send", "number", "code"),
    [(os.kill, signal.SIGKILL, -9), (os.killpg, signal.SIGINT, 130), (os.killpg, 1, 129)],
)
def test_no_process_outlives_the_command_and_no_stage_has_failed(start, send, number, code):
    for seed in (1, 2):
        Path(f"fault-{seed}").write_text("time.sleep(600)")
    command = start(STAND_IN, pretraining_seeds="1,2,3")
    command.wait_for(lambda: len(calls()) == 2)
    assert len(command.processes()) == 3
    send(command.pid, number)
    command.finish(code)
    assert len(calls()) == 2
    assert not Path("out/failures").exists()
    assert "Traceback" not in command.log


@pytest.mark.parametrize("counts", [(1, 1), (1, 2)])
def test_two_commands_on_one_folder_make_each_stage_once(start, counts):
    commands = [start(STAND_IN, count, pretraining_seeds="1,2,3") for count in counts]
    assert [command.finish() for command in commands] == [["done"] * 3] * 2
    assert sorted(seed for seed, *_ in calls()) == [1, 2, 3]


def test_if_no_job_gets_its_chip_the_stages_run_in_turn(start):
    absent = "\nfrom structgen.experiments.machines import machine\n"
    absent += "def survey(): return machine.named('h100-2')\nmachine.survey = survey"
    command = start(STAND_IN + absent)
    assert command.finish() == ["done"] * 2
    assert command.log.count("STRUCTGEN_PLATFORM asks for a GPU") == 2
    assert {pid for _, pid, *_ in calls()} == {command.pid}


def test_runs_of_any_length_go_side_by_side_and_the_last_takes_the_idle_cores(start):
    two = sorted(os.sched_getaffinity(0))[:2]
    Path("fault-1").write_text("time.sleep(600 * (len(os.sched_getaffinity(0)) == 1))")
    prelude = f"{STAND_IN}pool.IDLE_SECONDS = 0.5\nos.sched_setaffinity(0, {two})"
    command = start(prelude, None, pretraining_seeds="1,2,3")
    assert command.finish() == ["done"] * 3
    *shared, alone = calls()
    assert sorted((seed, len(cores)) for seed, _, *cores in shared) == [(1, 1), (2, 1), (3, 1)]
    assert alone == (1, command.pid, *two)
    assert not Path("out/failures").exists()


def test_corpora_are_prepared_side_by_side_as_they_are_in_turn(start):
    prelude = (
        f"{STAND_IN}from structgen.experiments.running import jobs\njobs._BYTES_WORTH_JOBS = 0"
    )
    grid, texts = {"vary.corpus.words": "2k,3k", "pretraining_seeds": "1"}, []
    for count in (2, 1):
        command = start(prelude, count, **grid)
        assert command.finish() == ["done"] * 2
        assert bool(re.search(r"2 at a time.*\n.*\] corpus", command.log)) == (count == 2)
        texts.append({path.name: path.read_text() for path in Path("out").glob("corp*/**/*.txt")})
        os.rename("out", f"with {count}")
    assert len(texts[0]) >= 2
    assert texts[0] == texts[1]


def test_a_users_edit_runs_in_the_users_process(start):
    Path("marks.py").write_text("MARK = 'as written'")
    Path("edit.py").write_text("import marks\ndef mark(s): return f'{s.text} {marks.MARK}'")
    Path("grid.py").write_text(GRID.replace('("text")', '("text", edits="edit.py:mark")'))
    prelude = f"""{STAND_IN}
import types
from structgen.experiments.running import jobs
jobs._BYTES_WORTH_JOBS = 0
sys.modules["marks"] = marks = types.ModuleType("marks")
marks.MARK = "as set"
os.register_at_fork(after_in_child=lambda: sys.modules.pop("marks", None))
"""
    command = start(prelude, **{"vary.corpus.words": "2k,3k", "pretraining_seeds": "1"})
    assert set(command.finish()) == {"done"}
    texts = "".join(path.read_text() for path in Path("out").glob("corp*/**/*.txt"))
    assert "as set" in texts
    assert "as written" not in texts
    assert command.pid not in {pid for _, pid, *_ in calls()}


def test_a_signal_just_as_a_round_ends_is_not_lost(monkeypatch):
    @contextlib.contextmanager
    def signalled_last():
        with listening() as signals:
            yield signals
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(pool, "listening", signalled_last)
    with pytest.raises(structgen.Interrupted):
        pool.Pool([], jobs.Ledger("out")).run([])


def test_a_command_that_only_hands_out_runs_has_a_job_check_their_layout():
    program = """
import sys, structgen
try:
    structgen.run("quickstart", out="out", settings={"Layout.model_parallelism": 2})
except structgen.InputError as error:
    print(error, "jax" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert re.fullmatch(r".* does not divide the 1 devices.* False\n", printed)
    assert not os.path.exists("out")


def test_jobs_compile_a_program_once_on_all_cores(tmp_path):
    program = """
import os, time, jax
from jax._src import compiler
usual = compiler.backend_compile_and_load
def noted(*arguments):
    print(len(os.sched_getaffinity(0)), file=open("compiled", "a"), flush=True)
    time.sleep(1)
    return usual(*arguments)
compiler.backend_compile_and_load = noted
assert int(jax.jit(lambda x: x + 1)(1)) == 2
"""
    variables = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "programs")}
    cores = sorted(os.sched_getaffinity(0))
    with Worker(cores[:1], variables) as first, Worker(cores[1:2], variables) as second:
        for function, *arguments in [(pool._start_job, {}, True), (exec, program, {})]:
            for worker in (first, second):
                worker.send(function, *arguments)
            assert [worker.receive().error for worker in (first, second)] == [None, None]
        assert first.call(os.sched_getaffinity, 0) == {cores[0]}
        assert second.call(os.sched_getaffinity, 0) == {cores[1]}
    assert Path("compiled").read_text().split() == [str(len(cores))]


@pytest.mark.parametrize("end", ["raise ValueError", "os.kill(os.getpid(), 9)"])
def test_a_job_that_fails_to_compile_keeps_no_other_waiting(tmp_path, end):
    program = f"""
import os, time, jax
from jax._src import compiler
usual = compiler.backend_compile_and_load
def first_fails(*arguments):
    if os.path.exists("tried"):
        return usual(*arguments)
    open("tried", "w").close()
    time.sleep(1)
    {end}
compiler.backend_compile_and_load = first_fails
jax.jit(lambda x: x + 1)(1)
"""
    variables = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "programs")}
    with Worker((), variables) as first, Worker((), variables) as second:
        for function, *arguments in [(pool._start_job, {}, True), (exec, program, {})]:
            for worker in (first, second):
                worker.send(function, *arguments)
            assert all(worker.connection.poll(120) for worker in (first, second))
            errors = [worker.receive().error for worker in (first, second)]
    assert errors.count(None) == 1


def test_a_job_on_one_core_rounds_its_sums_as_the_whole_machine_does():
    numbers = "__import__('numpy').random.default_rng(0).standard_normal((4096, 256), 'float32')"
    sums = f"__import__('jax').numpy.sum({numbers}, axis=0).tolist()"
    with Worker([min(os.sched_getaffinity(0))]) as worker:
        assert worker.call(eval, sums) == eval(sums)


def test_a_worker_is_a_new_interpreter_on_its_share(tmp_path, monkeypatch, caplog):
    (tmp_path / "logging.py").write_text("raise SystemExit")  # In the working folder.
    monkeypatch.setattr(sys, "path", [*filter(None, sys.path), "/added"])
    core = max(os.sched_getaffinity(0))
    with Worker([core], {"CUDA_VISIBLE_DEVICES": "3"}) as worker:
        assert worker.call(os.sched_getaffinity, 0) == {core}
        assert worker.call(os.getenv, "CUDA_VISIBLE_DEVICES") == "3"
        assert worker.call(eval, "'/added' in __import__('sys').path")
        worker.send(eval, "__import__('logging').getLogger('structgen.tasks').warning('a fault')")
        assert (worker.receive("[1/2] "), worker.receive().error) == (None, None)
        assert caplog.messages == ["a fault"]
        with pytest.raises(ZeroDivisionError):
            worker.call(divmod, 1, 0)
        with pytest.raises(EndedError, match="with exit code 7"):
            worker.call(os._exit, 7)


def test_a_worker_leaves_ctrl_c_to_its_parent_from_the_start():
    with Worker() as worker:
        os.kill(worker._process.pid, signal.SIGINT)
        assert worker.call(divmod, 7, 2) == (3, 1)


def test_a_scripts_options_of_jax_reach_its_workers(start):
    Path("fault-1").write_text("assert jax.config.jax_default_matmul_precision == 'bfloat16'")
    # A fork would inherit the option, so it is set only once the worker is there.
    late = """
import jax
class Worker(pool.Worker):
    def __init__(self, *share):
        jax.config.update("jax_default_matmul_precision", None)
        super().__init__(*share)
        jax.config.update("jax_default_matmul_precision", "bfloat16")
pool.Worker = Worker
"""
    assert start(STAND_IN + late).finish() == ["done"] * 2


def test_stages_with_a_users_own_code_stay_in_its_process(genre, fakes, monkeypatch):
    monkeypatch.setattr(pool, "Worker", None)
    outcome = genre("--jobs=2")
    assert outcome.code == 0
    assert len(fakes.calls) == 8
    assert "6 runs use code of your own" in outcome.err


def test_a_process_that_holds_the_chips_shares_none(corpora, monkeypatch, caplog):
    jax.devices()
    monkeypatch.setattr(machine, "survey", lambda: machine.Machine(("0", "1"), CHIPS["h100"]))
    _, stages = planner.plan("genre", corpora, {"wikipedia.words": "5k"})
    with jobs.split(stages, jobs.Ledger("out"), 2) as split:
        assert split is None
    assert "this process's already" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--jobs=0"], "from 1, not 0"), (["--jobs=2", "--slurm=time=60"], "Drop --jobs")],
)
def test_a_count_that_cannot_be_is_refused(genre, tmp_path, arguments, message):
    outcome = genre(*arguments)
    assert outcome.code == 2
    assert message in outcome.err
    assert not (tmp_path / "out").exists()
