"""When two runs are the same."""

import dataclasses
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from structgen.families.sizes import named_architecture
from structgen.records import RunRecord, describe_changes, identity
from structgen.settings import schema
from structgen.settings.bindings import read_settings

WITH_DEFAULTS = [(s.__name__, name) for s in schema.SECTIONS for name in schema.defaults(s)]


def _record(parent=None, weights=None, **overrides):
    origin = {"run": parent.to_json(), "step": 5} if parent else {}
    return RunRecord(
        "finetune",
        settings=read_settings("finetune", overrides).deciding(),
        data={"task": "question", "test": {"fingerprint": "t"}},
        architecture=named_architecture("t5-smoke", 50).record(),
        start={"weights": weights, "transfer": None},
        origin={"name": "somewhere", **origin},
    )


@given(st.sets(st.sampled_from(WITH_DEFAULTS)))
def test_a_record_from_before_a_setting_existed_is_the_same_run(unknown_then):
    now = _record(gin=["Optimizer.clip_norm = None"])
    stored = json.loads(json.dumps(now.to_json()))
    for section, name in unknown_then:
        stored["settings"].get(section, {}).pop(name, None)
    del stored["architecture"]["max_distance"]
    assert identity(RunRecord.from_json(stored)) == identity(now)


@pytest.mark.parametrize(
    ("binding", "change"),
    [
        ("Examples.loss = 'all'", "Examples.loss is 'target' there and 'all' here"),
        ("Optimizer.clip_norm = None", "Optimizer.clip_norm is 1.0 there and None here"),
        ("Training.seed = 1", "Training.seed is 42 there and 1 here"),
        ("Layout.rematerialize = True", ""),
    ],
)
def test_a_setting_counts_if_it_changes_a_result(binding, change):
    assert describe_changes(_record(), _record(gin=[binding])) == change


def test_names_and_machines_decide_nothing():
    moved = {"origin": {"name": "elsewhere"}, "sources": {"test": "x"}, "environments": [{"a": 1}]}
    assert identity(dataclasses.replace(_record(), **moved)) == identity(_record())


def test_a_cell_spans_the_seeds_of_a_whole_history_and_nothing_else():
    def cell(record):
        return identity(record, across_seeds=True)

    first, second = (_record(_record(seed=n), f"weights {n}", seed=n + 10) for n in (1, 2))
    assert first.seeds == (1, 11)
    assert second.seeds == (2, 12)
    assert cell(first) == cell(second) != cell(_record(_record(seed=1, steps=9), "weights 1"))
    assert cell(_record(weights="one import")) != cell(_record(weights="another"))
