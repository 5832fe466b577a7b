"""Results that an earlier release stored, when a copy could count for a rule."""

import pytest
from etils import epath

from structgen.eval.tasks import earlier_scores
from structgen.tasks import Example, Scorer, recorded_task

UNCHANGED = Example("fix", "a b", "a b", linear="a c")
CHANGED = Example("fix", "d e", "d f", linear="d g")
COPIED = {"sequence_accuracy": 0.5, "hierarchical": 0.5, "linear": 0.0, "other": 0.5}


@pytest.fixture
def rescored(tmp_path):
    def rescore(examples, outputs, shares):
        (tmp_path / "predictions").mkdir(exist_ok=True)
        (tmp_path / "predictions/gen-5.txt").write_text("\n".join(outputs))
        stored = {"examples": {"gen": 2}, "checkpoints": [{"step": 5, "gen": shares}]}
        stored["mean"] = {"steps": [5], "gen": shares}
        scorer = Scorer(recorded_task("mine", is_built_in=False), examples)
        return stored, earlier_scores.of_finetuning(epath.Path(tmp_path), stored, lambda _: scorer)

    return rescore


def test_copies_lose_their_share(rescored):
    stored, results = rescored([UNCHANGED, CHANGED], ["a b", "d e"], COPIED)
    nonzero = {name for name, share in results["mean"]["gen"].items() if share}
    assert nonzero == {"copied", "other"}
    assert results["left_out"] == {"gen": 1}
    assert earlier_scores.is_current(results)
    assert earlier_scores.if_corrected(stored, results) == results


def test_sound_scores_gain_the_new_shares_and_a_resumed_run_keeps_its_own(rescored):
    shares = {"sequence_accuracy": 0.5, "hierarchical": 0.5, "linear": 0.5, "other": 0.0}
    stored, results = rescored([CHANGED] * 2, ["d f", "d g g"], shares)
    new = {"linear_sequence_accuracy": 0, "copied": 0, "cut_short": 0, "other_output": 0.5}
    assert results["mean"]["gen"] == shares | new
    assert earlier_scores.if_corrected(stored, results) == stored


@pytest.mark.parametrize("outputs", [["d f"], ["d f", "d f"]])
def test_outputs_that_do_not_give_the_stored_scores_replace_nothing(rescored, outputs):
    stored, results = rescored([CHANGED] * 2, outputs, COPIED)
    assert results == stored


def test_a_share_that_cannot_be_scored_again_is_not_passed_off_as_sound(rescored):
    _, results = rescored([UNCHANGED, CHANGED], ["a b", "d e"], COPIED | {"verb_accuracy": 0.5})
    assert results["copies_count"]
    assert not earlier_scores.is_current(results)
