"""What depends on the devices and the compiler, with stand-ins for those that a CPU lacks."""

import importlib.metadata

import jax
import jax.numpy as jnp
import pytest
from jax._src import compilation_cache

import structgen
from structgen.training import chips, compiled, run_folder, sharding
from structgen.version import VERSION


@pytest.fixture
def cache_folder(tmp_path):
    before = {name: value for name, value in jax.config.values.items() if "cache" in name}
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    compilation_cache.reset_cache()
    yield tmp_path
    for name, value in before.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()


def compile_anew():
    return jax.jit(lambda x: jnp.sin(x) * 41).lower(1.0).compile()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kept_share", [0, 0.5])
def test_an_entry_that_a_kill_has_torn_is_replaced(cache_folder, kept_share):
    sharding.start_devices()
    compile_anew()
    (entry,) = cache_folder.glob("*-cache")
    entry.write_bytes(entry.read_bytes()[: int(kept_share * entry.stat().st_size)])
    assert compile_anew()(0.0) == 0
    assert compilation_cache.decompress_executable(entry.read_bytes())
    mended = entry.stat().st_mtime_ns
    compile_anew()
    assert entry.stat().st_mtime_ns == mended


@pytest.mark.parametrize(
    ("platform", "hosts", "is_cached"), [("gpu", 2, False), ("gpu", 1, True), ("tpu", 2, True)]
)
def test_gpu_hosts_all_compile_or_none_does(cache_folder, monkeypatch, platform, hosts, is_cached):
    jax.jit(lambda x: x + 43).lower(1.0).compile()  # As joining the hosts does.
    before = set(cache_folder.glob("*-cache"))
    with monkeypatch.context() as patch:
        patch.setattr(jax, "default_backend", lambda: platform)
        patch.setattr(jax, "process_count", lambda: hosts)
        compiled.close_if_hosts_could_disagree()
    compile_anew()
    assert bool(set(cache_folder.glob("*-cache")) - before) == is_cached


def test_a_record_has_the_compilers_options_and_needs_no_installation(monkeypatch):
    installed = importlib.metadata.version

    def version(name):
        if name == "structgen":
            raise importlib.metadata.PackageNotFoundError(name)
        return installed(name)

    jax.devices()  # XLA has then read its flags.
    monkeypatch.setattr(importlib.metadata, "version", version)
    monkeypatch.setenv("XLA_FLAGS", "--xla_gpu_autotune_level=0")
    monkeypatch.delenv("LIBTPU_INIT_ARGS", raising=False)
    environment = run_folder.environment()
    assert environment["packages"]["structgen"] == VERSION
    assert environment["variables"] == {"XLA_FLAGS": "--xla_gpu_autotune_level=0"}


def test_a_run_fits_a_gpu_only_within_the_share_that_jax_takes(tmp_path, monkeypatch):
    def estimate():
        settings = {"architectures": "vanilla-base-nl24-dm4096-ff12288", "seeds": 1}
        settings["vary.disambiguating"] = 0
        summary = structgen.run(
            "evidence", out=tmp_path, settings=settings, dry_run=True, device="h100-1"
        )
        return summary["stages"][0]

    board, run = chips.CHIPS["h100"].memory_bytes, estimate()
    assert 0.75 * board < run["peak_bytes"] < 0.95 * board
    assert not run["fits"]
    assert "XLA_CLIENT_MEM_FRACTION=0.95" in run["remedy"]
    monkeypatch.setenv("XLA_CLIENT_MEM_FRACTION", "0.95")
    assert estimate()["fits"]
