import re
from pathlib import Path

import pytest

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
    assert [(run["noise"], run["arguments"]["gin"]) for run in runs] == [
        (density, [f"SpanCorruption.noise_density = {density}"]) for density in (0.1, 0.2)
    ]
    assert [stage["kind"] for stage in summary["stages"]].count("finetune") == (2 + 1) * 3
    assert (summary["scale"], summary["out"]) == ("custom", "runs/mine")
    smoke = plan(source, "--set=scale=smoke").json
    assert (smoke["missing"], smoke["flops"] < 1e12) == ([], True)
    assert any("really t5-smoke-nl1" in note for note in smoke["notes"])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1", "mine.py: defines no experiment"),
        ("\ndef plan(study)", "mine.py:2: SyntaxError"),
        ("def plan(study):\n study.pretrian()", "mine.py:2: AttributeError"),
        ("def plan(study):\n study.pretrain('t5-tiny', 'text')", "mine.py:2: pretrain takes"),
        ("def plan(study):\n study.corpus('text')", "plans no run"),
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
    assert (outcome.code, message in outcome.err) == (2, True), outcome.err


def test_names_cannot_leave_the_experiments_folder(plan):
    source = "def plan(s):\n s.pretrain('t5-tiny', s.corpus('../a'), labels={'b': '/../../c'})"
    assert [stage["name"].count("/") for stage in plan(source).json["stages"]] == [1, 1, 1]
