import dataclasses
import gc
import json
import logging
import os
import random
import signal
from pathlib import Path

import hypothesis
import pytest
import submitit  # noqa: F401  Its import closes every log handler's stream, so it comes first.

# Libraries must not look for a cloud metadata host.
os.environ["NO_GCE_CHECK"] = "true"
os.environ["EPATH_USE_TF"] = "0"
os.environ["JAX_PLATFORMS"] = "cpu"
# Compiling is most of the suite's time, and subprocesses compile the same programs.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".jax_cache"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
# A tiny model's program runs for less time than it takes to optimize, so these options of XLA
# are turned down. Each has its value in tests, and then the default that `ordinary_compiler` sets.
XLA_OPTIONS = {
    "xla_backend_optimization_level": (0, 3),
    "xla_llvm_disable_expensive_passes": (True, False),
    "xla_cpu_use_fusion_emitters": (False, True),
}
os.environ["XLA_FLAGS"] = " ".join(
    f"--{name}={json.dumps(quick)}" for name, (quick, _) in XLA_OPTIONS.items()
)
# Splitting a program to compile it in parallel is more work, and no core is free for it.
os.environ["XLA_FLAGS"] += " --xla_cpu_parallel_codegen_split_count=1"
# Only a profiler reads the Python stack that each operation would be labelled with.
os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "0"
# PyTorch's threads spin while they wait for a core that the other worker holds.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Under nohup, subprocesses would ignore the hang-ups that tests send. They inherit no handler.
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")


# They start other processes, load other libraries, or train many models.
SLOW = (
    *("distributed", "formats", "interop", "launch", "manual", "seqio", "speed", "t5x"),
    *("test_extending.py", "test_jobs.py", "test_quickstart.py", "test_real_runs.py"),
    *("test_released_manual.py", "test_remedies.py", "test_structure_study.py"),
    "test_parsing_on_all_cores.py",
)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Leave out slow tests and real data.")


def pytest_ignore_collect(collection_path, config):
    return True if config.getoption("--quick") and collection_path.name in SLOW else None


def pytest_collection_modifyitems(items):
    # With quick files last, neither worker is left to finish a slow one alone.
    quick = {"corpora", "models", "report", "settings", "tasks"}
    items.sort(key=lambda item: item.path.parent.name in quick)


def pytest_collection_finish():
    # Otherwise the garbage collector walks through libraries and traces again and again.
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="module")
def ordinary_compiler():
    """Compiles in this process as for a user: for large models, and for stored numbers."""
    import jax
    from jax._src import compiler

    defaults = {name: default for name, (_, default) in XLA_OPTIONS.items()}
    quick_options = compiler.get_compile_options

    def ordinary_options(*arguments, env_options_overrides=None, **others):
        overrides = defaults | (env_options_overrides or {})
        return quick_options(*arguments, env_options_overrides=overrides, **others)

    # XLA reads its flags only once, and JAX has no public way to change them for every program.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiler, "get_compile_options", ordinary_options)
        jax.clear_caches()
        yield
    jax.clear_caches()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STRUCTGEN_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def runs_in_turn():
    """Unless a test gives `jobs`. New processes would lack its patches and compiled programs."""
    from structgen.experiments.running import jobs

    split = jobs.split
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            jobs, "split", lambda stages, ledger, count: split(stages, ledger, count or 1)
        )
        yield


@pytest.fixture
def devices_take(monkeypatch):
    """Makes this CPU pass for devices whose new runs take a given precision."""
    target = "structgen.training.precision.of_devices"
    return lambda dtype: monkeypatch.setattr(target, lambda: dtype)


@pytest.fixture(scope="session")
def real_data(pytestconfig):
    if pytestconfig.getoption("--quick"):
        pytest.skip("--quick reads no real data")
    folder = os.environ.get("STRUCTGEN_TEST_DATA")
    if not folder:
        pytest.skip("needs real data: set STRUCTGEN_TEST_DATA")
    return Path(folder)


@pytest.fixture(scope="session")
def parser():
    """The default parser, with its real model."""
    from structgen.errors import InputError
    from structgen.trees import find_parser

    try:
        return find_parser()
    except InputError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def small_corpus(tmp_path_factory):
    """3,000 sentences from the grammar of the question task."""
    from structgen.tasks.english_clauses import sample_sentence

    rng, path = random.Random(0), tmp_path_factory.mktemp("corpus") / "corpus.txt"
    lines = (sample_sentence("question", rng).declarative + "\n" for _ in range(3000))
    path.write_text("".join(lines))
    return path


@pytest.fixture(scope="session")
def small_splits(tmp_path_factory):
    """A folder with the first 64 examples of each split of the question task."""
    from structgen.tasks import load_splits

    folder = tmp_path_factory.mktemp("splits")
    for name, examples in load_splits("question").items():
        rows = (f"{e.source} {e.tag}\t{e.target}\n" for e in examples[:64])
        (folder / f"{name}.tsv").write_text("".join(rows))
    return folder


@dataclasses.dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, as the `structgen` program would."""
    from structgen.cli.app import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code, *capsys.readouterr())

    yield run
    logger = logging.getLogger("structgen")
    logger.handlers, logger.propagate = [], True
