import json
import re
import shutil
from pathlib import Path

import pytest

import structgen
from structgen.corpora import open_corpus
from structgen.tasks import Task
from structgen.tokens.vocabularies import trained_vocabulary

MANUAL = Path(__file__).parents[2] / "docs/experiments.md"


@pytest.fixture
def plan(cli):
    def run(source, *arguments):
        Path("mine.py").write_text(source)
        return cli("run", "mine.py", "--dry-run", "--json", *arguments)

    return run


def test_the_manuals_example_plans_its_grid_and_shrinks_to_smoke_scale(plan):
    source = re.search(r"```python\n(# noise\.py\n.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    summary = plan(source, "--set=densities=0.1,0.2").json
    runs = [stage for stage in summary["stages"] if stage["kind"] == "pretrain"]
    assert [run["noise"] for run in runs] == [0.1, 0.2]
    for run in runs:
        assert f"SpanCorruption.noise_density = {run['noise']}" in run["arguments"]["gin"]
    assert [stage["kind"] for stage in summary["stages"]].count("finetune") == (2 + 1) * 3
    assert (summary["scale"], summary["out"]) == ("custom", "runs/mine")
    smoke = plan(source, "--set=scale=smoke").json
    assert smoke["missing"] == []
    assert smoke["flops"] < 1e12
    assert any("really t5-smoke-nl1" in note for note in smoke["notes"])


@pytest.mark.parametrize(("option", "word"), [("", "task's own"), (", vocab='words'", "was given")])
def test_a_note_says_which_vocabulary_untrained_models_have(plan, small_corpus, option, word):
    trained_vocabulary([open_corpus([small_corpus])], 300, "byte-pair").save("words")
    summary = plan(f"def plan(study): study.finetune(study.model('gpt2-smoke'){option})").json
    assert [word in note for note in summary["notes"] if "vocabulary" in note] == [True]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1", "mine.py: defines no experiment"),
        ("\ndef plan(study)", "mine.py:2: SyntaxError"),
        ("def plan(study):\n study.pretrian()", "mine.py:2: AttributeError"),
        ("def plan(study):\n study.pretrain('t5-tiny', 'text')", "mine.py:2: pretrain takes"),
        ("def plan(study):\n study.corpus('text')", "plans no run"),
        ("def plan(s):\n s.finetune(s.model('t5-tiny'), tasks='agrement')", "Unknown task"),
        ("def plan(s):\n s.evaluate(s.model('t5-tiny'), 'blimp')", "has no vocabulary"),
        ("def plan(s):\n s.pretrain('t5-tiny', s.corpus('a'), switch_step=5)", "two corpora"),
        ("def plan(s):\n s.pretrain('t5-tiny', s.corpus('a'), transfer='fresh')", "trained model"),
        (
            "SETTINGS = {'language': 'de'}\ndef plan(s): s.pretrain('gpt2-small', s.corpus('a'))",
            "language hides the group",
        ),
        ("def plan(s):\n s.model('./nowhere')", "mine.py:2: ./nowhere: no such folder"),
        (
            "def plan(s):\n s.checkpoint(s.pretrain('t5-tiny', s.corpus('a')), 15000)",
            "saves no checkpoint at step 15000",
        ),
        (
            "def plan(s):\n s.evaluate(s.pretrain('t5-tiny', s.corpus('a')), 'blimp', epochs=2)",
            "--epochs has no effect on blimp",
        ),
        ("SETTINGS = {'seed': 1}\ndef plan(study): ...", "Did you mean 'seeds'"),
        (
            "def plan(s):\n for n in (9, 10):\n"
            "  s.pretrain('t5-tiny', s.corpus('a'), changes={'steps': n})",
            "mine.py:3: Two different stages",
        ),
        (
            "def plan(s):\n s.pretrain('t5-tiny', s.corpus('a'), labels={'seed': 1})",
            "'seed' is taken",
        ),
    ],
)
def test_a_mistake_names_its_line(plan, source, message):
    outcome = plan(source)
    assert outcome.code == 2, outcome.err
    assert message in outcome.err


def test_names_cannot_leave_the_experiments_folder(plan):
    source = "def plan(s):\n s.pretrain('t5-tiny', s.corpus('../a'), labels={'b': '/../../c'})"
    assert [stage["name"].count("/") for stage in plan(source).json["stages"]] == [1, 1, 1]


CHAIN = """
SETTINGS = {"seeds": [1], "tasks": ["question"], "language.steps": 1000}

def plan(study):
    structured = study.pretrain("llama-135m", study.structures("nested", tokens="1M"))
    texts = study.corpus("a"), study.corpus("b")
    trained = study.pretrain(structured, *texts, switch_step=400, vocab_size=500)
    tuned = study.finetune(study.checkpoint(trained, 500))
    study.evaluate(tuned, "passivization")
    study.evaluate(trained, "glue", data="glue", subtasks=["cola"], epochs=2)
    study.evaluate(trained, "perplexity", data=study.corpus("c"))
"""


def test_steps_chain_and_keep_the_checkpoints_that_later_ones_need(plan):
    outcome = plan(CHAIN, "--set=finetune.keep_checkpoints=0")
    runs = [s for s in outcome.json["stages"] if "model" in s["arguments"]]
    structure, language, tuned, *evaluations = (stage["arguments"] for stage in runs)
    assert (structure["steps"], language["steps"], language["switch_step"]) == (5000, 1000, 400)
    assert (language["vocab"][-14:], language["keep_checkpoints"]) == ("v500_byte-pair", None)
    assert tuned["model"].endswith(f"{runs[1]['name']}/checkpoints/500")
    assert [e["suite"] for e in evaluations] == ["passivization", "glue", "perplexity"]
    assert evaluations[0]["model"].endswith(runs[2]["name"])
    assert [stage["corpora"] for stage in runs[1:]] == [["nested", "a", "b"]] * 5
    # Weights that are to be scored are kept, even if the user wants none.
    source = CHAIN.replace('study.evaluate(tuned, "passivization")', "")
    unscored = plan(source, "--set=finetune.keep_checkpoints=0").json["stages"]
    (same,) = (stage for stage in unscored if stage["kind"] == "finetune")
    assert runs[2]["bytes"] - same["bytes"] > 12 * 100e6


def test_the_manuals_second_example_runs_from_a_folder_to_a_report(cli, small_corpus):
    source = re.search(r"```python\n(# continued\.py\n.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    Path("continued.py").write_text(source)
    Path("agreement").mkdir()
    for split, line in {
        "train": "a b . x\tb .",
        "test": "b a . x\ta .",
        "gen_far": "b b a . x\ta .\tb .",
    }.items():
        Path(f"agreement/{split}.tsv").write_text(line)
    trained_vocabulary([open_corpus([small_corpus])], 300, "byte-pair").save("vocabulary")
    structgen.export("llama-smoke-nl1-dm8-ff8-nh2", vocab="vocabulary", out="public")
    settings = ("scale=smoke", "start=public", "seeds=1", "finetune.Decoding.max_length=4")
    settings += ("tasks=agreement",)
    command = ("run", "continued.py", "--json", *(f"--set={setting}" for setting in settings))
    summary = cli(*command).json
    assert {stage["status"] for stage in summary["stages"]} == {"done"}
    tuned = [cell for cell in summary["cells"] if cell["kind"] == "finetune"]
    assert [(cell["labels"]["task"], cell["labels"].get("checkpoint")) for cell in tuned] == [
        ("agreement", 500),
        ("agreement", None),
        ("agreement", None),
    ]
    assert all("gen_far_hierarchical" in cell["metrics"] for cell in tuned)
    assert [cell["labels"]["suite"] for cell in summary["cells"] if cell["kind"] == "evaluate"] == [
        "blimp"
    ] * 2
    (control,) = (s for s in summary["stages"] if s["control"] == "none")
    record = json.loads(Path(summary["out"], control["name"], "run.json").read_text())
    assert (record["start"]["weights"], record["architecture"]["model_dim"]) == (None, 8)
    assert "pretrain:" not in cli(*command).err


GROWING = """
import structgen

SETTINGS = {"seeds": [1], "tasks": ["question"], "finetune.steps": 3000, "earlier": False}

class Mine(structgen.Evaluator):
    def score(self, runner, subtask): ...

structgen.SUITES["mine"] = Mine

def plan(study):
    tuned = study.finetune(study.model("t5-tiny"))
    study.evaluate(study.checkpoint(tuned, 2000), "mine")
    study.evaluate(study.checkpoint(tuned, 2000), "splits")
    if study.settings.earlier:
        study.evaluate(study.checkpoint(tuned, 1500), "question")
"""


def test_nothing_stale_is_taken_for_done(cli, fakes, small_splits, monkeypatch):
    monkeypatch.setitem(structgen.SUITES, "mine", None)
    Path("mine.py").write_text(GROWING)
    splits = shutil.copytree(small_splits, Path("splits"))
    assert cli("run", "mine.py").code == 0
    assert len(fakes.since_last_look()) == 3
    (splits / "README.md").write_text("No split.")
    assert cli("run", "mine.py").code == 0
    # Only a user's evaluator knows its own rule, so it is asked again.
    assert [name.partition("_")[0] for name in fakes.since_last_look()] == ["mine"]
    refusal = cli("run", "mine.py", "--set=earlier=true").err
    assert "checkpoints/1500, which was not kept. Add --redo" in refusal
    assert cli("run", "mine.py", "--set=earlier=true", "--redo").code == 0
    assert [name.partition("_t5")[0] for name in fakes.since_last_look()] == [
        "question",
        "mine_question",
        "question_question",
    ]
    (splits / "gen.tsv").rename(splits / "gen_other.tsv")
    assert "input.suite differs" in cli("run", "mine.py").err


SMOKED = """
SETTINGS = {
    "seeds": [7, 8, 9],
    "Training.batch_size": 4,
    "finetune.steps": 3000,
    "finetune.learning_rate": 0.002,
    "finetune.eval_limit": 5,
    "SpanCorruption.input_length": 16,
}

def plan(study):
    study.finetune(study.pretrain("t5-tiny", study.corpus("a")), tasks="question")
"""


def test_smoke_scale_cuts_a_files_own_settings_short_and_says_so(plan):
    summary = plan(SMOKED, "--set=scale=smoke").json
    first, *tuned = (s["arguments"] for s in summary["stages"] if "model" in s["arguments"])
    shown = ("seed", "steps", "batch_size", "learning_rate", "eval_limit")
    assert [[run[key] for key in shown] for run in tuned] == [[s, 20, 4, 0.002, 5] for s in (7, 8)]
    assert "SpanCorruption.input_length = 16" in first["gin"]
    assert summary["notes"][0].endswith("finetune.steps from 3000 to 20; seeds from 7,8,9 to 7,8.")
    asked = plan(SMOKED, "--set=scale=smoke", "--set=seeds=3,4,5").json
    assert asked["settings"]["seeds"] == [3, 4, 5]
    assert "seeds" not in asked["notes"][0]


def test_a_tasks_folder_is_read_once_for_all_the_models_scored_on_it(plan, monkeypatch):
    Path("swap").mkdir()
    for split, line in {"test": "b a . x\ta .", "gen": "b b a . x\ta ."}.items():
        Path(f"swap/{split}.tsv").write_text(line)
    read, reads = Task.scored_splits, []
    monkeypatch.setattr(Task, "scored_splits", lambda task: reads.append(task) or read(task))
    source = "def plan(s): s.evaluate(s.pretrain('t5-mini', s.corpus('a')), 'swap')"
    stages = plan(source, "--set=pretraining_seeds=1,2,3").json["stages"]
    assert ([stage["kind"] for stage in stages].count("evaluate"), len(reads)) == (3, 1)
