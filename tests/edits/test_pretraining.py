"""`structgen pretrain --edit`."""

import json
from pathlib import Path

from structgen import write_corpus

SHOWN = ("--vocab-size", 300, "--show", 2, "--json")


def test_a_model_reads_what_corpus_writes_with_the_runs_seed(cli, save, small_corpus):
    lines = small_corpus.read_text().splitlines()
    sources = [save("a.txt", *lines[:300]), save("b.txt", *lines[300:600])]
    edits = ["add subject-rc-question count=50", "shuffle"]
    write_corpus(sources, "edited.txt", edits=edits, seed=3)
    command = ("pretrain", "gpt2-smoke", "--seed", 3, *SHOWN, "--corpus")
    assert cli(*command, *sources, "--edit", *edits).json == cli(*command, "edited.txt").json

    for further in (["--rates", "1,2"], ["--then-corpus", "a.txt"]):
        refused = cli(*command, *sources, "--edit", *edits, *further)
        assert refused.code == 2
        assert "structgen corpus --edit --out" in refused.err
        assert cli(*command, "edited.txt", "b.txt", *further).code == 0
    leak = cli(*command, *sources, "--edit", *edits, "--held-out", "b.txt")
    assert "b.txt: is also trained on" in leak.err


def test_no_added_sentence_is_held_out(cli, text):
    command = ("pretrain", "ngram-2", "--corpus", text, "--vocab-size", 300, "--out", "run")
    edit = ("--edit", "add subject-rc-question count=20", "--gin", "Packing.held_out_share=0.5")
    outcome = cli(*command, *edit)
    assert outcome.code == 0, outcome.err
    (recorded,) = json.loads(Path("run/run.json").read_text())["sources"]["edits"]
    assert min(example["sentence"] for example in recorded["examples"]) >= 40


def test_a_run_records_its_edits_and_resumes_with_no_others(cli, text):
    command = ("pretrain", "ngram-2", "--corpus", text, "--vocab-size", 300, "--out", "run")
    assert cli(*command, "--edit", "drop dog").code == 0
    (recorded,) = json.loads(Path("run/run.json").read_text())["sources"]["edits"]
    assert (recorded["edit"], recorded["dropped"]) == ("drop dog", {"sentences": 20, "words": 90})
    assert cli(*command, "--edit", "drop dog").code == 0
    assert cli(*command, "--edit", "drop cat").code == 2


def test_an_item_of_a_measure_is_not_put_in(cli, save, small_corpus):
    pair = {"sentence_good": "The newt has slept.", "sentence_bad": "The newt have slept."}
    save("pairs.jsonl", json.dumps(pair))
    add = f"add {save('more.txt', 'the newt has slept .')} count=1"
    outcome = cli(
        *("pretrain", "gpt2-smoke", "--corpus", small_corpus, "--edit", add, "--out", "run"),
        *("--steps", 1, "--vocab-size", 300, "--measure", "pairs --data pairs.jsonl"),
    )
    assert outcome.code == 2
    assert "which is a test item of pairs" in outcome.err
    assert not Path("run/run.json").exists()
