import html
import json

import pytest

from structgen.experiments.stand_ins import SyntheticCorpus
from structgen.tasks import load_splits
from structgen.training.trainer import Trainer

TINY = {
    "model": "t5-smoke-nl1",
    "tasks": "question",
    "finetune.steps": 4,
    "finetune.batch_size": 4,
    "finetune.eval_limit": 5,
}


def quickstart(cli, out, *arguments, **changes):
    settings = [f"--set={key}={value}" for key, value in (TINY | changes).items()]
    return cli("run", "quickstart", "--out", out, *settings, *arguments)


@pytest.mark.parametrize(
    ("changes", "label", "conditions"),
    [
        ({}, "disambiguating", [0, 0.05]),
        ({"pretrain.steps": 3}, "pretraining", ["none", "synthetic"]),
    ],
)
def test_it_ends_in_a_finding_and_a_repeat_trains_nothing(
    cli, small_splits, tmp_path, monkeypatch, changes, label, conditions
):
    changes = changes | {"data": small_splits}
    first = quickstart(cli, tmp_path, **changes)
    assert first.out.endswith(f"The report is {tmp_path}/report/index.html\n")
    monkeypatch.setattr(Trainer, "dispatch", None)
    results = quickstart(cli, tmp_path, "--json", **changes).json["results"]
    assert [row[label] for row in results] == conditions

    (finding,) = json.loads((tmp_path / "report/report.json").read_text())["findings"]
    page = html.unescape((tmp_path / "report/index.html").read_text())
    printed = " ".join(first.out.split())
    assert "learn" in finding["cautions"][0]
    answers = [answer["output"] for answer in finding["answers"]["outputs"]]
    for text in (finding["sentence"], *finding["cautions"], finding["answers"]["input"], *answers):
        assert text in printed, text
        assert text in page
    for row, condition in zip(results, finding["conditions"], strict=True):
        scores = [
            score["shown"]
            for title, score in condition["scores"].items()
            if title not in ("gen hierarchical", "gen other")
        ]
        assert f"{row['gen']['linear']:.3f}" in scores
        assert " ".join([condition["name"], *scores]) in printed
    refused = quickstart(cli, tmp_path, seed=1, **changes)
    assert refused.code == 2
    assert "seed is 0 there and 1 here" in refused.err


def test_a_dry_run_plans_for_the_users_corpus_and_writes_nothing(cli, small_corpus, tmp_path):
    arguments = [
        "--corpus",
        f"mine={small_corpus}",
        "--out",
        tmp_path / "out",
        "--dry-run",
        "--json",
    ]
    arguments.append("--set=tasks=question,passivization")
    stages = cli("run", "quickstart", *arguments).json["stages"]
    assert [stage["kind"] for stage in stages] == ["vocab", "pretrain", *["finetune"] * 4]
    assert [stage["pretraining"] for stage in stages[2:]] == ["none", "mine"] * 2
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--set=finetune.step=3", "Did you mean 'finetune.steps'"),
        ("--set=finetune.steps=many", "takes a value like its default"),
        ("--set=finetune.steps=0", "Training.steps = 0"),
        ("--set=tasks=negation", "Unknown task"),
        ("--set=data=absent", "absent"),
        ("--set=model=t5-huge", "Unknown architecture"),
        ("--set=seed", "KEY=VALUE"),
        ("--corpus=absent.txt", "absent.txt"),
    ],
)
def test_mistakes_are_found_before_the_first_stage(cli, tmp_path, argument, message):
    outcome = quickstart(cli, tmp_path / "out", argument)
    assert outcome.code == 2, outcome.err
    assert message in outcome.err
    assert not list(tmp_path.iterdir())


def test_the_synthetic_corpus_gives_nothing_away(small_splits, tmp_path):
    SyntheticCorpus({"question": small_splits}).write(tmp_path / "text")
    lines = (tmp_path / "text").read_text().splitlines()
    splits = load_splits("question", small_splits)
    assert not set(lines) & {
        t for e in splits["test"] + splits["gen"] for t in (e.source, e.target)
    }
    questions = [line.split() for line in lines if line.endswith("?")]
    agents = [line.partition(" was ")[2].split()[2:] for line in lines if " was " in line]
    assert min(len(questions), len(agents)) > 1000
    # The subject's noun is a question's third word, and the second of a passive's agent.
    assert not [words for words in questions if words[3] in ("who", "that")]
    assert {len(agent) for agent in agents} == {3}
