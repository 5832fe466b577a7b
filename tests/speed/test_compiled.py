"""`make bench-compile`, as far as it goes without the compilers of accelerators."""

import importlib
import re
import socket
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest

from structgen.errors import InputError


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return lambda name: importlib.import_module(f"benchmarks.compiled.{name}")


@pytest.mark.parametrize("are_trips_given", [True, False])
def test_a_loops_body_counts_once_for_each_trip(bench, are_trips_given):
    def step(_, x):
        with jax.named_scope("outer"):
            x = jnp.sort(x)
        return jax.lax.fori_loop(0, 5, jax.named_scope("inner")(lambda _, y: y @ y * y), x)

    def program(x, count):
        return jax.named_scope("once")(jnp.sin)(jax.lax.fori_loop(0, count, step, x))

    text = jax.jit(program).lower(jnp.ones(900), 0).compile().as_text()
    if not are_trips_given:
        text, removed = re.subn("known_trip_count", "", text)
        assert removed
    runs = bench("operations").count_runs(text, open_trips=3)
    counts = {
        scope: {times for kernel, times in runs.items() if f"/{scope}/" in kernel.source}
        for scope in ("once", "outer", "inner")
    }
    assert counts == {"once": {1}, "outer": {3}, "inner": {15}}


def test_an_estimate_that_the_count_does_not_reach_is_not_passed_over(bench):
    kernel = '  ROOT %y = f32[] add(%x, %x), backend_config={"estimated_cycles":"9"}'
    entry, branch = (
        f"{name} (x: f32[]) -> f32[] {{\n{kernel}\n}}\n" for name in ("ENTRY %a", "%b")
    )
    assert bench("operations").count_runs(entry, 1).total() == 1
    with pytest.warns(UserWarning, match="1 of 2"):
        bench("operations").count_runs(branch + entry, 1)


@pytest.mark.parametrize(
    ("config", "cycles"),
    [
        ('{"window_config":{"estimated_cycles":"120"}}', 120),
        ('{"reification_cost":[{"end_to_end_cycles":7.5,"name":""}],"device_type":"X"}', 7.5),
        (
            '{"reification_cost":[{"end_to_end_cycles":1e9,"name":""},'
            '{"end_to_end_cycles":20,"name":"indexing-cost-model"}]}',
            20,
        ),
        ('{"reification_cost":[{"end_to_end_cycles":0,"exec_time_us":6,"name":"sol"}]}', 0),
    ],
)
def test_each_compilers_estimate_is_read(bench, config, cycles):
    kernel = bench("operations").Operation("y", "f32[]", "fusion", f"%x), backend_config={config}")
    assert kernel.cycles == cycles


@pytest.mark.parametrize(
    ("row", "model", "work"),
    [
        ("pretrain", "t5-smoke-nl1", "16 x (128, 29)"),
        ("finetune", "t5-smoke-nl1", "32 x (80, 64)"),
        ("decode", "t5-smoke-nl1", "2,048 prompts"),
        ("score", "gpt2-smoke-nl1", "8 prefix trees"),
        ("gpt2", "gpt2-small-nl1", "128 x (511, 511)"),
    ],
)
def test_every_row_is_a_program_of_the_product(bench, row, model, work):
    program = bench("programs").lower(row, jax.devices(), "bfloat16", model)
    assert work in program.work
    assert "bf16" in program.lowered.as_text()


def test_no_compiler_is_loaded_with_a_network(bench, monkeypatch):
    monkeypatch.setattr(socket, "if_nameindex", lambda: [(1, "lo"), (2, "eth0")])
    monkeypatch.setattr(bench("devices"), "_v5e", lambda _: pytest.fail("It went on."))
    with pytest.raises(InputError, match="unshare --net"):
        bench("devices").find("v5e-1", None)
