"""Which runs go side by side, what each job is confined to, and what a dry run says of it."""

import dataclasses
import os
import types

import jax
import pytest
from hypothesis import given
from hypothesis import strategies as st

import structgen
from structgen.experiments import planner
from structgen.experiments.machines import estimates, machine, schedule
from structgen.experiments.machines.machine import Machine
from structgen.experiments.plan import Stage
from structgen.families.sizes import named_architecture
from structgen.specs import EvaluateSpec, SuiteSpec
from structgen.training.chips import CHIPS

V5E = machine.named("v5e-8")


def cores(count, gigabytes=64):
    return Machine(tuple(map(str, range(count))), host_bytes=gigabytes * 1e9)


def rounds(experiment, on, jobs=None, **settings):
    runs = [stage for stage in planner.plan(experiment, {}, settings)[1] if stage.is_run]
    return [(len(each.runs), each.jobs) for each in schedule.arrange(runs, on, jobs)]


def test_independent_runs_go_side_by_side_however_short():
    grid = {"seeds": "1,2,3,4", "controls": ""}
    assert rounds("quickstart", cores(2)) == [(2, 2)]
    assert rounds("quickstart", cores(2), pretrained=True) == [(3, 2)]
    assert rounds("quickstart", cores(16), controls="") == [(1, 1), (1, 1)]
    assert rounds("quickstart", cores(3), seeds="1,2,3,4", **{"finetune.steps": 1}) == [(8, 3)]
    assert rounds("quickstart", cores(1), 2, **grid) == rounds("quickstart", cores(8), 1, **grid)
    # The run that all others wait for has the whole machine.
    assert rounds("quickstart", cores(2), **grid) == [(1, 1), (4, 2)]
    assert rounds("quickstart", cores(64), **grid) == [(1, 1), (4, 4)]
    assert rounds("quickstart", cores(64), 2, **grid) == [(5, 2)]
    assert rounds("genre", V5E) == [(144, 8)]


def test_a_few_large_runs_do_not_leave_most_chips_idle():
    large = {"architectures": "t5-large", "wikipedia.words": "", "seeds": "1,2"}
    large |= {"finetune.batch_size": 1024, "finetune.Layout.microbatch_size": 128}
    assert rounds("genre", machine.named("h100-8"), **large, tasks="question") == [(1, 1), (2, 1)]


def test_memory_limits_the_jobs_and_leaves_room_for_their_parent():
    grid = {"seeds": "1,2,3,4,5,6", "controls": ""}
    counts = [rounds("quickstart", cores(8, size), **grid)[-1][1] for size in (2.5, 3.5, 4.5, 64)]
    assert counts == [1, 2, 3, 6]


@pytest.mark.parametrize("jobs", [None, 8])
def test_a_run_that_needs_several_chips_gets_them_all(jobs):
    one = {"architectures": "t5-large-nl8", "seeds": "1,2,3,4,5,6,7,8"}
    for change in ({"pretrain.Layout.model_parallelism": 2}, {"pretrain.batch_size": 1024}):
        assert rounds("genre", V5E, jobs, **one, **change) == [(3, 1), (24, 8)]


@given(st.lists(st.tuples(st.integers(-3, 20), st.integers(1, 500)), min_size=1), st.data())
def test_any_forest_of_runs_is_arranged_whole_and_in_order(links, data):
    runs, lengths = [], {}
    for parent, length in links:
        needs = runs[parent : parent + 1] if parent >= 0 else []
        runs.append(Stage("pretrain", str(len(runs)), print, EvaluateSpec(needs, SuiteSpec(""))))
        lengths[runs[-1]] = length
    on, jobs = cores(data.draw(st.integers(1, 9))), data.draw(st.none() | st.integers(1, 9))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(estimates, "seconds", lambda run, machine, units: lengths[run])
        patch.setattr(estimates, "host_bytes", lambda run, machine: lengths[run] * 1e8)
        arranged = schedule.arrange(runs, on, jobs)
    order = [run for each in arranged for run in each.runs]
    assert sorted(order, key=runs.index) == runs
    assert all(order.index(need) < order.index(run) for run in runs for need in run.needs)
    for each in arranged:
        durations = [lengths[run] for run in each.runs]
        assert each.jobs <= on.size
        assert each.seconds >= max(*durations, sum(durations) / each.jobs)
        assert jobs or each.jobs * max(durations) * 1e8 <= on.host_bytes
    assert schedule.seconds(arranged) <= sum(lengths.values())


def surveyed(monkeypatch, platform, kind, devices, **environment):
    stats = {"platform": platform, "device_kind": kind, "memory_stats": lambda: {"bytes_limit": 9}}
    fakes = [types.SimpleNamespace(**stats, **device) for device in devices]
    monkeypatch.setattr(jax, "local_devices", lambda: fakes)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    return machine.survey()


def test_a_job_gets_one_of_the_gpus_that_were_given(monkeypatch):
    devices = [{"local_hardware_id": number} for number in (0, 2)]
    host = surveyed(monkeypatch, "gpu", "Tesla T4", devices, CUDA_VISIBLE_DEVICES="5,1, GPU-8f")
    given = [share.environment["CUDA_VISIBLE_DEVICES"] for share in host.shares(2)]
    assert given == ["5", "GPU-8f"]
    assert host.memory_bytes == 9
    assert host.shares(1)[0].environment == {"STRUCTGEN_PLATFORM": "gpu"}


def test_a_job_gets_one_tpu_chip_in_the_words_of_jax_itself(monkeypatch):
    devices = [{"coords": [x, 0, 0]} for x in (0, 0, 1, 1)]
    host = surveyed(monkeypatch, "tpu", "TPU v3", devices, TPU_VISIBLE_CHIPS="2,3")
    first, second = (share.environment for share in host.shares(host.size))
    assert first["TPU_VISIBLE_CHIPS"] == "2"
    assert second["TPU_VISIBLE_CHIPS"] == "3"
    assert first["TPU_PROCESS_PORT"] != second["TPU_PROCESS_PORT"]
    with open(os.path.join(jax.__path__[0], "_src/test_multiprocess.py")) as source:
        theirs = source.read()
    assert [name for name in first if f'env["{name}"]' not in theirs] == ["STRUCTGEN_PLATFORM"]


@pytest.mark.parametrize(
    ("listing", "limits"),
    [
        ("0::/job/step", {"job/memory.max": "1000", "job/step/cpu.max": "50000 100000"}),
        (
            "4:memory:/job\n1:cpu,cpuacct:/",
            {"memory/job/memory.limit_in_bytes": "1000", "cpu,cpuacct/cpu.cfs_quota_us": "9"}
            | {"cpu,cpuacct/cpu.cfs_period_us": "10"},
        ),
    ],
)
def test_a_containers_limits_count(tmp_path, monkeypatch, listing, limits):
    unlimited = {"memory.max": "max", "cpu.max": "max 100000", "own": listing}
    for name, text in (limits | unlimited).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_OWN_CGROUPS", tmp_path / "own")
    assert machine.named("cpu").size == 1
    assert machine.named("cpu").memory_bytes == 1000


def test_a_name_counts_chips_or_cores():
    names = ("v5e-1", "v5litepod-8", "v4-8", "v6e-8", "h100-1", "A100-4")
    assert [machine.named(name).size for name in names] == [1, 8, 4, 8, 1, 4]


def forecast(device, experiment="genre", **settings):
    return structgen.run(experiment, dry_run=True, device=device, settings=settings)


def test_a_dry_run_gives_hours_and_peaks_as_estimates(cli):
    one, eight = forecast("v5e-1"), forecast("v5e-8")
    assert one["hours"] == pytest.approx(sum(stage["hours"] for stage in one["stages"]))
    assert 7 < one["hours"] / eight["hours"] <= 8
    assert all(bool(s["peak_bytes"]) == bool(s["flops"]) and s["fits"] for s in one["stages"])
    assert one["hours"] > one["flops"] / CHIPS["v5e"].peak_flops / 3600
    assert forecast("v5e-1", **{"Training.dtype": "float32"})["hours"] > one["hours"]
    shown = cli("run", "quickstart", "--dry-run", "--device=cpu").out
    assert "peak memory" in shown
    assert "are estimates" in shown
    assert not os.path.exists("runs")


def test_what_is_done_takes_no_more_hours(genre, fakes):
    assert genre("--dry-run", "--device=v5e-8", "--json").json["hours"] > 0
    genre()
    assert genre("--dry-run", "--device=v5e-8", "--json").json["hours"] == 0


def test_a_stage_that_will_not_fit_is_told_what_it_needs(caplog):
    large = {"architectures": "t5-large", "wikipedia.words": ""}
    *_, run = forecast("v5e-1", **large)["stages"]
    assert not run["fits"]
    assert run["peak_bytes"] > 16 * 2**30
    assert caplog.text.count("(and 4 like it) will not fit") == 1
    flags = [word.rstrip(".").split("=") for word in run["remedy"].split() if "=" in word]
    assert all(stage["fits"] for stage in forecast("v5e-1", **large, **dict(flags))["stages"])
    *_, run = forecast("v5e-1", **large | {"architectures": "t5-large-nl96"})["stages"]
    assert "No layout makes it fit" in run["remedy"]


def test_the_estimates_are_near_the_tpu_compilers_figures():
    """For 16 x (128, 29) in bfloat16 on a v5e, it counted 17.5M cycles at 1.5 GHz, and 0.86 GB."""
    _, stages = planner.plan("genre", {}, {"architectures": "t5-small-nl8"})
    run = next(stage for stage in stages if stage.kind == "pretrain")
    run = dataclasses.replace(run, architecture=named_architecture("t5-small-nl8", 8192))
    assert estimates.seconds(run, V5E, 1) == pytest.approx(130_000 * 17.5e6 / 1.5e9, rel=0.1)
    assert 0.86e9 < estimates.peak_bytes(run, V5E, 1) < 1.5 * 0.86e9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("--device=v5e-8", "Add --dry-run"), ("--dry-run --device=v5e8", "Did you mean 'v5e-8'")],
)
def test_a_device_that_cannot_be_is_refused(cli, arguments, message):
    outcome = cli("run", "genre", *arguments.split())
    assert outcome.code == 2
    assert message in outcome.err
