"""The experiments on a task alone, and grids over controls, tasks and measures."""

import shutil
from pathlib import Path

import pytest

import structgen
from structgen.errors import InputError
from structgen.experiments import planner
from structgen.families.vanilla import Vanilla
from structgen.settings.bindings import read_settings
from structgen.settings.schema import Examples, Optimizer, Training, TrainingSet
from structgen.specs import SuiteSpec

NEGATION = Path(__file__).parents[2] / "examples/negation.grammar"


def runs(experiment, kind="finetune", **settings):
    stages = planner.plan(experiment, {}, {"seeds": 1} | settings)[1]
    return [stage for stage in stages if stage.kind == kind]


def own_file(body="study.finetune(study.model('vanilla-smoke-nl1'))", **settings):
    Path("own.py").write_text(f"SETTINGS = {settings!r}\n\ndef plan(study):\n    {body}\n")
    return "own.py"


def test_grokking_has_the_released_depths_and_settings():
    planned, recipe = runs("grokking"), read_settings("grokking")
    cells = [(run.labels["task"], run.labels["layers"]) for run in planned]
    assert cells == [("question-do", n) for n in (2, 6, 10)] + [("tense", n) for n in (2, 4, 6)]
    for run in planned:
        assert run.settings[Vanilla].layers == run.labels["layers"]
        assert not run.settings[Vanilla].tied_output
        assert all(run.settings[section] == recipe[section] for section in (Optimizer, Examples))
        assert (run.settings[Training].steps, run.spec.data.mean_from_step) == (300_000,) * 2
        tree = SuiteSpec("tree-projection", limit=1000, task=run.labels["task"])
        assert tree in run.spec.measures


def test_a_shorter_grokking_run_is_the_start_of_the_whole_one():
    (run,) = runs("grokking", tasks="tense", layers=4, **{"finetune.steps": "15k"})
    assert run.settings[Optimizer] == read_settings("grokking")[Optimizer]
    assert run.spec.data.mean_from_step == 15_000


def test_objectives_differ_in_loss_and_model_alone():
    whole, target, t5 = runs("objectives", tasks="question-do")
    assert [run.settings[Examples].loss for run in (whole, target, t5)] == ["all", *["target"] * 2]
    assert whole.settings[Vanilla] == target.settings[Vanilla]
    assert whole.settings[Vanilla].tied_output
    assert t5.architecture.is_encoder_decoder
    assert t5.settings[Examples] == target.settings[Examples]
    assert t5.settings[Optimizer] == whole.settings[Optimizer]
    assert t5.settings[Optimizer].decay_until == 300_000
    assert len(runs("objectives", objectives="encoder-decoder")) == 2


def test_each_label_of_a_control_is_the_runs_own_setting():
    filters = {run.labels["copies"]: run.settings[TrainingSet] for run in runs("data-diversity")}
    assert filters == {"all": TrainingSet()} | {
        kind: TrainingSet(only=f"copy:{kind}") for kind in ("centre-embedded", "right-branching")
    }
    planned = runs("evidence", architectures="t5-smoke", **{"vary.train_size": "10k, 10000, none"})
    assert len(planned) == 5 * 2
    for run in planned:
        controls = run.settings[TrainingSet]
        assert run.labels["disambiguating"] == controls.disambiguating
        assert run.labels["train_size"] == (controls.train_size or "none")


def test_a_file_trains_each_family_by_its_own_recipe_unless_it_sets_otherwise():
    body = "study.finetune(study.model('vanilla-smoke') + study.model('t5-smoke'))"
    file = own_file(body, tasks=["question"], **{"finetune.batch_size": 128})
    vanilla, t5 = (run.settings for run in runs(file))
    assert (vanilla[Training].steps, vanilla[Training].batch_size) == (300_000, 128)
    assert vanilla[Examples] == read_settings("grokking")[Examples]
    assert t5[Optimizer] == read_settings("finetune")[Optimizer]


def test_a_second_fine_tuning_stays_in_its_cell():
    first = "study.finetune(study.model('t5-smoke'))"
    file = own_file(f"study.finetune({first}, tasks='tense')", tasks=["question"])
    planned = runs(file, **{"vary.train_size": "50,60"})
    second = [run for run in planned if run.labels["task"] == "tense"]
    assert [run.settings[TrainingSet].train_size for run in second] == [50, 60]
    assert [run.needs[0].settings[TrainingSet].train_size for run in second] == [50, 60]


def test_a_measure_is_taken_on_the_models_own_task_or_else_on_each():
    body = """trained = study.pretrain('gpt2-smoke', study.corpus('text'), measure='preference')
    study.evaluate(trained + study.finetune(trained), 'tree-projection')"""
    file = own_file(body, tasks=["question", "tense"])
    (pretraining,) = runs(file, "pretrain")
    assert [measure.task for measure in pretraining.spec.measures] == ["question", "tense"]
    scored = [(run.labels.get("tuned_on"), run.scoring.task) for run in runs(file, "evaluate")]
    assert scored == [(None, "question"), (None, "tense"), ("question",) * 2, ("tense",) * 2]


def test_grammar_files_count_by_their_content(fakes):
    def run(folder):
        settings = {"tasks": "question", "seeds": 1, "finetune.with_tasks": f"{folder}/n.grammar"}
        structgen.run(own_file(), settings=settings, out="out")
        return fakes.since_last_look()

    Path("here").mkdir()
    shutil.copy(NEGATION, "here/n.grammar")
    assert len(run("here")) == 1
    shutil.move("here", "there")
    assert run("there") == []
    Path("there/n.grammar").write_text(NEGATION.read_text().replace("never", "not"))
    with pytest.raises(InputError, match="other settings or data"):
        run("there")


@pytest.mark.parametrize(
    ("experiment", "setting", "message"),
    [
        ("evidence", "vary.disambiguating=0,5", "less than or equal to 1"),
        ("evidence", "vary.train_size=1,500", "a comma could part two sizes"),
        ("evidence", "vary.train_size=1k", "rounds to none"),
        ("evidence", "vary.trainsize=1k", "Did you mean 'vary.train_size'"),
        ("evidence", "finetune.disambiguating=0.1", "Set vary.disambiguating instead"),
        ("evidence", "finetune.measure=preferences", "Did you mean 'preference'"),
        ("data-diversity", "copies=center-embedded", "Did you mean 'centre-embedded'"),
        ("data-diversity", "vary.only=copy,quest", "The plan sets only itself"),
        ("objectives", "objectives=cloze", "Unknown objective"),
        ("objectives", "decoder=t5-small", "is no decoder"),
        ("objectives", "finetune.loss=all", "Set objectives instead"),
        ("grokking", "Vanilla.layers=3", "Set layers instead"),
        ("grokking", "layers=0", "not a positive whole count"),
        ("genre", "finetune.loss=all", "writes only targets"),
        ("structure", "vary.loss=all", "this experiment has none"),
    ],
)
def test_mistakes_are_refused_while_planning(cli, experiment, setting, message):
    outcome = cli("run", experiment, "--dry-run", "--set", setting)
    assert outcome.code == 2, outcome.err
    assert message in outcome.err


def test_a_grid_on_a_grammar_file_runs_to_its_report():
    Path("small.grammar").write_text(
        NEGATION.read_text().replace("20,000", "100").replace("1,000", "20")
    )
    grid = {"tasks": ["small.grammar"], "seeds": (1,), "vary": {"disambiguating": (0, 0.1)}}
    short = {"finetune.steps": 4, "finetune.measure": "preference", "finetune.measure_limit": 4}
    summary = structgen.run(own_file(**grid), settings=short, out="out", jobs=1)
    assert summary["failures"] == []
    assert [run["training_set"]["disambiguating"] for run in summary["results"]] == [0, 10]
    assert all(run["measures"]["preference"][0]["step"] == 4 for run in summary["results"])
    assert Path(summary["report"]).is_file()
    assert structgen.status("out")["done"] == 2
