"""An experiment has one precision: that of the first machine to train in it."""

import pytest

from structgen import Interrupted


@pytest.fixture
def taken(fakes, replace_stages):
    """The precision that each run was given."""
    precisions = {}

    def train(spec, out):
        fakes(spec, out)
        assert not spec.is_precision_open
        precisions[out.parent.name, out.name] = spec.training.dtype

    replace_stages(train, "pretrain", "finetune")
    return precisions


@pytest.mark.parametrize(("first", "later"), [("bfloat16", "float32"), ("float32", "bfloat16")])
def test_an_experiment_that_moves_halfway_keeps_its_precision(
    genre, fakes, taken, devices_take, first, later
):
    devices_take(later)
    assert genre("--dry-run").code == 0
    devices_take(first)
    fakes.faults["_s2"] = Interrupted(15, "Stopped.")
    assert genre().code == 143
    assert 0 < len(taken) < 6

    devices_take(later)
    fakes.faults.clear()
    assert f"keeps to {first}" in genre(seeds="1,2,3").err
    assert list(taken.values()) == [first] * 8

    fakes.since_last_look()
    assert (genre(**{"Training.dtype": first}).code, fakes.calls) == (0, [])
    refused = genre(**{"Training.dtype": later})
    assert refused.code == 2
    assert f"dtype is {first!r} there" in refused.err


def test_a_setting_overrules_the_machine(genre, taken, devices_take):
    devices_take("bfloat16")
    assert genre(**{"pretrain.Training.dtype": "float32"}).code == 0
    kinds = {(kind, dtype) for (kind, _), dtype in taken.items()}
    assert kinds == {("pretrain", "float32"), ("finetune", "bfloat16")}
