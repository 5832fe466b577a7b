"""The text that an experiment holds out stays out of the data that its runs share."""

import shutil
from pathlib import Path

import structgen


def dry_run(cli, body, *arguments):
    Path("mine.py").write_text(f"def plan(s):\n a = s.corpus('a')\n {body}")
    return cli("run", "mine.py", "--corpus=a=corpus", "--dry-run", "--json", *arguments)


def test_a_shared_vocabulary_leaves_out_the_most_that_any_run_holds_out(cli):
    body = (
        "for n in (0.1, 0.3, 0.2):"
        " s.pretrain('t5-tiny', a, changes={'Packing.held_out_share': n}, labels={'n': n})\n"
        " s.pretrain('gpt2-small', a)"
    )
    stages = dry_run(cli, body).json["stages"]
    shares = [s["arguments"].get("held_out_share") for s in stages if s["kind"] == "vocab"]
    assert shares == [0.3, None]
    stages = structgen.run("quickstart", settings={"pretrained": True}, dry_run=True)["stages"]
    assert [s["arguments"]["held_out_share"] for s in stages if s["kind"] == "vocab"] == [0.05]


def test_an_experiment_refuses_held_out_text_within_its_corpus(cli, corpora):
    Path("corpus").mkdir()
    shutil.copy(corpora["childes"], "corpus/a.txt")
    shutil.copy(shutil.copy(corpora["wikipedia"], "dev.txt"), "corpus/b.txt")
    given = ("--corpus=babylm=corpus", "--corpus=babylm-dev=dev.txt")
    for outcome in (
        cli("run", "structure", "--dry-run", "--set=kinds=nested", *given),
        dry_run(cli, "s.pretrain('t5-tiny', a, held_out=s.corpus('b'))", "--corpus=b=dev.txt"),
        dry_run(cli, "s.pretrain('t5-tiny', a, held_out=s.corpus('a', words=500))"),
    ):
        assert outcome.code == 2, outcome.err
        assert "is also trained on" in outcome.err
    scored = dry_run(cli, "s.evaluate(s.pretrain('gpt2-small', a), 'perplexity', data='dev.txt')")
    assert scored.json["notes"][-1:] == [
        "dev.txt: is also trained on, as corpus/b.txt. Scores on it are not of held-out text."
    ]
