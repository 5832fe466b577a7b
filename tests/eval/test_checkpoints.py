"""Measures at the checkpoints of a run: afterwards, and while it trains."""

import json
import shutil

import pytest

import structgen
from structgen.cli.evaluate import read_measure

LINES = [f"the {a} {b} swims here ." for a in ("old", "wet", "big") for b in ("otter", "newt")]
SHAPE = ["CausalModeling.length=8", "Packing.held_out_share=0.1"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    (folder / "train.txt").write_text("\n".join(LINES * 40))
    (folder / "other.txt").write_text("the wet otter swims .\nthe newt swims here .\n" * 4)
    return folder


def train(folder, out, **options):
    settings = {"steps": 6, "checkpoint_every": 2, "batch_size": 4, "vocab_size": 280, "gin": SHAPE}
    return structgen.pretrain(
        "gpt2-smoke-nl1", corpus=folder / "train.txt", out=out, **settings | options
    )


@pytest.fixture(scope="module")
def measure(folder):
    return {"suite": "perplexity", "data": folder / "other.txt"}


@pytest.fixture(scope="module")
def plain(folder):
    train(folder, folder / "plain")
    return folder / "plain"


@pytest.fixture(scope="module")
def one_by_one(plain, measure):
    scores = {s: structgen.evaluate(plain / "checkpoints" / str(s), **measure) for s in (2, 4, 6)}
    curve = [{"step": step, "perplexity": scored["perplexity"]} for step, scored in scores.items()]
    assert len({point["perplexity"] for point in curve}) == 3
    return curve


def curve_of(results):
    return [
        {"step": scored["step"], "perplexity": scored["perplexity"]}
        for scored in results["checkpoints"]
    ]


@pytest.mark.parametrize(
    ("wanted", "taken"),
    [("all", [0, 1, 2]), ("ALL", [0, 1, 2]), ("6, 2", [0, 2]), ([4, 4], [1]), (6, [2])],
)
def test_checkpoints_score_as_each_does_alone(plain, measure, one_by_one, wanted, taken):
    results = structgen.evaluate(plain, checkpoints=wanted, **measure)
    assert curve_of(results) == [one_by_one[index] for index in taken]


def test_each_checkpoint_is_saved_by_its_step_and_more_can_be_added(plain, measure, tmp_path):
    structgen.evaluate(plain, checkpoints="4", out=tmp_path, **measure)
    written = (tmp_path / "4/results.json").stat().st_mtime_ns
    structgen.evaluate(plain, checkpoints="all", out=tmp_path, **measure)
    assert (tmp_path / "4/results.json").stat().st_mtime_ns == written
    for step in (2, 4, 6):
        assert json.loads((tmp_path / f"{step}/run.json").read_text())["origin"]["step"] == step


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"checkpoints": "3"}, "no checkpoint of step 3. It has steps 2, 4, 6"),
        ({"checkpoints": "last"}, "takes all, or steps"),
        ({"checkpoints": "-2"}, "takes all, or steps"),
        ({"checkpoints": []}, "takes all, or steps"),
    ],
)
def test_steps_that_the_run_lacks_are_refused(plain, measure, options, message):
    with pytest.raises(structgen.InputError, match=message):
        structgen.evaluate(plain, **measure, **options)


def test_only_a_run_has_checkpoints_and_its_folder_is_not_written_to(plain, measure, gpt2):
    with pytest.raises(structgen.InputError, match="holds no checkpoints"):
        structgen.evaluate(gpt2, checkpoints="all", **measure)
    with pytest.raises(structgen.InputError, match="Choose a new --out"):
        structgen.evaluate(plain, checkpoints="all", out=plain, **measure)


def test_a_measure_during_training_needs_no_checkpoint_and_changes_no_weight(
    folder, plain, measure, one_by_one, tmp_path, caplog
):
    train(folder, tmp_path, measure=measure, keep_checkpoints=1, stop_after=3)
    results = train(folder, tmp_path, measure=measure, keep_checkpoints=1)
    assert results["measures"] == {"perplexity": one_by_one}
    assert results["loss"] == train(folder, plain)["loss"]
    # The folder is that of an ordinary evaluation, which `evaluate` resumes.
    structgen.evaluate(tmp_path, out=tmp_path / "measures/perplexity/6", **measure)
    assert curve_of(structgen.evaluate(tmp_path, checkpoints="all", **measure)) == one_by_one[2:]
    assert "no longer has 2 of its checkpoints" in caplog.text
    with pytest.raises(structgen.InputError, match="holds a different run: length"):
        train(folder, tmp_path, measure=measure | {"length": 4})


def test_a_measure_that_is_added_later_is_taken_from_the_checkpoints_left(
    folder, plain, measure, one_by_one, tmp_path, caplog
):
    run = shutil.copytree(plain, tmp_path / "run")
    shutil.rmtree(run / "checkpoints/2")
    results = train(folder, run, measure=[measure, measure | {"length": 4}])
    assert results["measures"]["perplexity"] == one_by_one[1:]
    assert results["measures"]["perplexity-2"] != one_by_one[1:]
    assert "from 2 to 2, lack a measure" in caplog.text
    assert train(folder, run)["measures"] == results["measures"]


def test_a_run_that_steps_back_replaces_the_measures_of_its_lost_weights(
    folder, measure, one_by_one, tmp_path
):
    train(folder, tmp_path, measure=measure, stop_after=4)
    shutil.rmtree(tmp_path / "checkpoints/4")
    for name, key in (("run.json", "weights"), ("subtasks/text.json", "perplexity")):
        path = tmp_path / "measures/perplexity/4" / name
        record = json.loads(path.read_text())
        (record.get("model") or record["summary"])[key] = 1
        path.write_text(json.dumps(record))
    assert train(folder, tmp_path, measure=measure)["measures"] == {"perplexity": one_by_one}


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ("perplexty", "perplexity"),
        ({"suite": "perplexity", "out": "x"}, "option of a measure"),
        ({"suite": "perplexity", "shots": 2}, "--shots has no effect"),
        ({"suite": "blimp", "data": "nowhere"}, "nowhere"),
    ],
)
def test_a_wrong_measure_is_refused_before_anything_is_written(folder, tmp_path, wrong, message):
    with pytest.raises(structgen.InputError, match=message):
        train(folder, tmp_path / "run", measure=wrong)
    assert not (tmp_path / "run").exists()


def test_a_measure_is_written_as_the_options_of_evaluate():
    assert read_measure("blimp --data 'my pairs' --limit 5 --subtasks a,b --seed 0") == {
        "suite": "blimp",
        "data": "my pairs",
        "limit": 5,
        "subtasks": ["a", "b"],
        "seed": 0,
        "match_pipeline": False,
    }


def test_surprisal_follows_the_checkpoints(plain, cli, tmp_path):
    text, out, plot = "the otter swims .", tmp_path / "a.csv", tmp_path / "a.svg"
    alone = [
        {"step": step, **structgen.surprisal(plain / "checkpoints" / str(step), text)}
        for step in (2, 6)
    ]
    assert alone[0]["sentences"] != alone[1]["sentences"]
    assert structgen.surprisal(plain, text, checkpoints=[6, 2]) == {"checkpoints": alone}
    shown = cli("surprisal", plain, text, "--checkpoints", "2,6", "--out", out, "--plot", plot).out
    first = [result["sentences"][0]["bits"][0] for result in alone]
    assert ["the", *(f"{bits:.3f}" for bits in first)] in map(str.split, shown.splitlines())
    corrected = alone[1]["sentences"][0]["word_bits"][0]
    assert out.read_text().splitlines()[5] == f"6,1,1,the,{first[1]},{corrected},"
    assert "step 6" in plot.read_text()


def test_logarithmic_checkpoints_are_measured_across_a_pause(folder, measure, tmp_path, caplog):
    options = {"checkpoint_every": 5, "checkpoint_ratio": 2, "measure": measure}
    train(folder, tmp_path, stop_after=3, **options)
    curve = train(folder, tmp_path, **options)["measures"]["perplexity"]
    assert [point["step"] for point in curve] == [1, 2, 4, 5, 6]

    shutil.rmtree(tmp_path / "checkpoints/1")
    later = structgen.evaluate(tmp_path, checkpoints="all", **measure)["checkpoints"]
    assert [each["perplexity"] for each in later] == [point["perplexity"] for point in curve[1:]]
    assert "no longer has 1 of its checkpoints" in caplog.text


def test_logarithmic_checkpoints_stay_out_of_the_mean(tmp_path):
    for split, noun in (("train", "yak"), ("test", "newt"), ("gen", "owl")):
        line = f"my {noun} has read . quest\thas my {noun} read ?\n"
        (tmp_path / f"{split}.tsv").write_text(line)
    run, options = tmp_path / "run", {"steps": 6, "checkpoint_every": 3, "checkpoint_ratio": 2}
    results = structgen.finetune("gpt2-smoke-nl1", task=tmp_path, out=run, batch_size=1, **options)
    assert [checkpoint["step"] for checkpoint in results["checkpoints"]] == [1, 2, 3, 6]
    assert results["mean"]["steps"] == [3, 6]


def test_load_takes_a_step_of_a_run(folder, tmp_path):
    train(folder, tmp_path)
    early, last = structgen.load(tmp_path, step=2), structgen.load(tmp_path)
    assert "step 2" in repr(early)
    assert "step 6" in repr(last)
    by_path = structgen.load(tmp_path / "checkpoints/2")
    assert early.log_probs(LINES[0]) == by_path.log_probs(LINES[0]) != last.log_probs(LINES[0])
    with pytest.raises(structgen.InputError, match="It has steps 2, 4, 6"):
        structgen.load(tmp_path, step=3)
