"""Whatever happens to the user's files in mid-run, stages read what was planned."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import structgen
from structgen import files
from structgen.corpora import open_corpus
from structgen.experiments import edited_corpora
from structgen.experiments.pinning.pins import Pin
from structgen.experiments.planning import inputs
from structgen.tokens.vocabularies import trained_vocabulary

GRAMMAR = Path(__file__).parents[2] / "examples/negation.grammar"
# For each kind of input: the user's path, and what a plan does with it.
USES = {
    "grammar": ("negation.grammar", "s.finetune(tiny, tasks='negation.grammar')"),
    "splits": ("swap", "s.finetune(tiny, tasks='swap')"),
    "other task": ("swap", "s.finetune(tiny, changes={'with_tasks': 'swap'})"),
    "task as a suite": ("swap", "s.evaluate(s.finetune(tiny), 'swap')"),
    "pairs": ("mine.csv", "s.evaluate(s.finetune(tiny), 'pairs', data='mine.csv')"),
    "measure": ("mine.csv", "s.finetune(tiny, measure={'suite': 'pairs', 'data': 'mine.csv'})"),
    "suite": ("suites", "s.evaluate(s.finetune(tiny), 'blimp', data='suites')"),
    "vocabulary": ("pieces", "s.finetune(tiny, vocab='pieces')"),
    "model": ("public", "s.finetune(s.model('./public'))"),
    "size": ("t5-mine.gin", "s.finetune(s.model('t5-mine.gin'))"),
}


@pytest.fixture(scope="module")
def originals(tmp_path_factory, small_corpus):
    folder = tmp_path_factory.mktemp("originals")
    shutil.copy(GRAMMAR, folder)
    pair = json.dumps({"sentence_good": "Owls hoot.", "sentence_bad": "Owls hoots."})
    for name, text in {
        "swap/train.tsv": "a b . x\tb .\n",
        "swap/test.tsv": "b a . x\ta .\n",
        "swap/gen.tsv": "b b a . x\ta .\tb .\n",
        "swap/diary.md": "Not for sharing.",
        "mine.csv": "good,bad\nowls hoot .,owls hoots .\n",
        "suites/blimp_filtered/wh_island.jsonl": pair,
        "suites/ewok_filtered/social-relations.jsonl": pair,
        "t5-mine.gin": "include 't5x_configs/sizes/t5-smoke.gin'\n",
    }.items():
        files.write_text(folder / name, text)
    trained_vocabulary([open_corpus([small_corpus])], 300, "byte-pair").save(folder / "pieces")
    structgen.export("gpt2-smoke-nl1", vocab=folder / "pieces", out=folder / "public")
    return folder


@pytest.fixture
def experiment(originals, tmp_path, cli):
    shutil.copytree(originals, tmp_path, dirs_exist_ok=True)

    def write(use):
        Path("mine.py").write_text(
            "SETTINGS = {'seeds': (1, 2), 'tasks': ['question']}\n"
            f"def plan(s):\n tiny = s.model('t5-smoke')\n {use}\n"
        )
        return lambda *more: cli("run", "mine.py", "--out=out", *more)

    return write


def content(path):
    used = (file for file in files.files_under(path) if "diary" not in file.name)
    return {file.name: file.read_bytes() for file in used if "ewok" not in file.parent.name}


def edit(path):
    file = max(files.files_under(path), key=lambda file: (file.stat().length, file.name))
    file.write_bytes(file.read_bytes()[:-9] + b"edited")


def remove(path):
    shutil.rmtree(path) if os.path.isdir(path) else os.remove(path)


@pytest.fixture
def reading(fakes, replace_stages):
    """Stages note what lies at a name that they are given. After the first, `spoil` acts on it."""

    def install(name, spoil):
        seen = []

        def stage(spec, out):
            words = json.dumps(spec.arguments(), default=str).split('"')
            if paths := [word for word in words if Path(word).name == name]:
                seen.append(content(paths[0]))
                spoil(name) if len(seen) == 1 else None
            fakes(spec, out)

        replace_stages(stage, "finetune", "evaluate")
        return seen

    return install


@pytest.mark.parametrize("spoil", [edit, remove])
@pytest.mark.parametrize("kind", USES)
def test_every_stage_reads_what_was_planned(experiment, reading, fakes, originals, kind, spoil):
    name, use = USES[kind]
    run, seen = experiment(use), reading(name, spoil)
    summary = run("--json").json
    assert seen == [content(originals / name)] * 2
    (kept,) = (each for each in summary["inputs"] if Path(each["path"]).name == name)
    assert content(Path("out", kept["copy"])) == content(originals / name)
    assert not {"ewok_filtered", "diary.md"} & {path.name for path in Path("out").rglob("*")}
    assert "/inputs/" not in json.dumps(summary["stages"])

    (shutil.copytree if (originals / name).is_dir() else shutil.copy)(originals / name, "restored")
    remove(name) if os.path.exists(name) else None
    os.rename("restored", name)
    fakes.since_last_look()
    assert run().code == 0
    assert fakes.calls == []


def test_the_plans_own_file_is_kept(experiment, fakes):
    summary = experiment("s.finetune(tiny)")("--json").json
    assert Path("out", summary["inputs"][0]["copy"]).read_text() == Path("mine.py").read_text()


def test_an_edit_between_commands_is_named_and_each_remedy_works(experiment, fakes):
    run = experiment(USES["splits"][1])
    copy = Path("out", run("--json").json["inputs"][1]["copy"])
    Path("swap/gen.tsv").write_text("a a b . x\tb .\ta .\n")
    refusal = run()
    assert refusal.code == 2
    assert f"swap has changed since; the earlier one is {copy}." in refusal.err
    fakes.since_last_look()
    shutil.copytree(copy, "swap", dirs_exist_ok=True)
    assert run().code == 0
    assert fakes.calls == []

    Path("swap/gen.tsv").write_text("a a b . x\tb .\ta .\n")
    assert run("--redo").code == 0
    assert len(fakes.since_last_look()) == 2
    assert len(list(Path("out/.replaced").rglob("results.json"))) == 2
    assert run().code == 0
    assert fakes.calls == []


@pytest.mark.parametrize("kind", ["grammar", "pairs"])
def test_a_file_that_is_gone_can_be_restored_from_its_copy(experiment, fakes, kind):
    name, use = USES[kind]
    run = experiment(use)
    assert run().code == 0
    os.remove(name)
    shutil.copy(re.search(r"restore it from (.*)\.\n", run().err)[1], name)
    fakes.since_last_look()
    assert run().code == 0
    assert fakes.calls == []


def test_a_copy_that_is_edited_is_made_again(experiment, reading, originals):
    def edit_the_copy(name):
        (copy,) = Path("out/inputs").glob(f"*/{name}")
        (copy / "gen_more.tsv").write_text((copy / "gen.tsv").read_text())
        edit(copy)

    run, seen = experiment(USES["splits"][1]), reading("swap", edit_the_copy)
    assert run().code == 0
    assert seen == [content(originals / "swap")] * 2


def test_ewok_is_never_copied_and_no_stage_reads_it_once_it_has_changed(experiment, reading):
    item = {"Context1": "It rains.", "Target1": "It is wet.", "Target2": "It is dry."}
    path = Path("suites/ewok_filtered/social-relations.jsonl")
    run = experiment("s.evaluate(s.finetune(tiny), 'ewok', data='suites')")
    path.write_text(json.dumps(item))
    seen = reading("suites", lambda _: path.write_text(json.dumps(item | {"Target1": "Hm."})))
    outcome = run()
    assert outcome.code == 2
    assert len(seen) == 1
    assert "suites: has changed or gone since the experiment was planned" in outcome.err
    assert [copy.name for copy in Path("out/inputs").glob("*/*")] == ["mine.py"]
    path.write_text(json.dumps(item))
    assert run().code == 0
    assert len(seen) == 2


def test_a_large_corpus_that_changes_while_it_is_read_leaves_nothing(
    genre, fakes, corpora, monkeypatch
):
    monkeypatch.setattr(inputs, "_MOST_CORPUS_BYTES", 0)
    write = edited_corpora.run_corpus
    with monkeypatch.context() as patch:
        patch.setattr(
            edited_corpora, "run_corpus", lambda s, *a, **k: (edit(s.source), write(s, *a, **k))
        )
        outcome = genre()
    assert outcome.code == 2
    assert fakes.calls == []
    assert os.listdir("out/corpus") == []
    assert f"{corpora['childes']}: has changed" in outcome.err
    assert not os.path.exists("out/inputs")
    assert genre("--redo").code == 0


def test_a_small_corpus_is_read_as_it_was_planned(genre, fakes, corpora, monkeypatch):
    write, last_line = fakes.write, "the zebra of wikipedia has left .\n"
    corpora["wikipedia"].write_text(corpora["wikipedia"].read_text() + last_line)
    monkeypatch.setattr(fakes, "write", lambda *k: (corpora["wikipedia"].write_text(""), write(*k)))
    assert genre(**{"wikipedia.words": "all"}).code == 0
    assert Path("out/corpus/wikipedia-all.txt").read_text().endswith(last_line)


def test_a_later_shard_is_held_to_the_inputs_of_the_first(experiment, fakes):
    run = experiment("s.finetune(tiny, tasks=['question', 'swap'])")
    planned = run("--set=seeds=1", "--shard=1/2", "--json").json["stages"]
    assert [stage["task"] for stage in planned] == ["question"]
    Path("swap/gen.tsv").write_text("a a b . x\tb .\ta .\n")
    refusal = run("--set=seeds=1", "--shard=2/2")
    assert refusal.code == 2
    assert "swap has changed since" in refusal.err
    assert run("--set=seeds=1", "--shard=2/2", "--redo").code == 0


NAMES = st.lists(
    st.text("ab .é[", min_size=1, max_size=3).map("x{}".format), min_size=1, max_size=3
)


@settings(max_examples=20)
@given(tree=st.dictionaries(NAMES.map("/".join).map("{}.txt".format), st.binary(), min_size=1))
def test_a_copy_outlasts_its_original(tmp_path_factory, tree):
    folder = tmp_path_factory.mktemp("pin")
    for name, stored in tree.items():
        with files.writing(folder / "mine" / name) as stream:
            stream.write(stored)
    pin, out = (
        Pin.of(str(folder / "mine"), files.files_under, "task"),
        files.absolute(folder / "out"),
    )
    pin.secure(out)
    shutil.rmtree(folder / "mine")
    pin.secure(out)
    copy = Path(pin.source(out))
    assert copy.name == "mine"
    assert {str(f.relative_to(copy)): f.read_bytes() for f in copy.rglob("*.txt")} == tree
