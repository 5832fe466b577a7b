"""An experiment's folder is enough to repeat it. Stand-ins do all that trains."""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import structgen
from structgen import files
from structgen.corpora import open_corpus
from structgen.experiments.pinning import manifest
from structgen.experiments.planning import inputs
from structgen.tokens.vocabularies import trained_vocabulary

ROOT = Path(__file__).parents[2]
PAIR = json.dumps({"sentence_good": "Owls hoot.", "sentence_bad": "Owls hoots."})
FILES = {
    "swap/train.tsv": "a b . x\tb .\n",
    "swap/test.tsv": "b a . x\ta .\n",
    "swap/gen.tsv": "b b a . x\ta .\tb .\n",
    "mine.csv": "good,bad\nowls hoot .,owls hoots .\n",
    "suites/blimp_filtered/wh_island.jsonl": PAIR,
    "suites/supplement_filtered/hypernym.jsonl": PAIR,
    "data/evaluation_data/blimp_filtered/wh_island.jsonl": PAIR.replace("Owl", "Elk"),
    "sizes/narrow.gin": "include 't5x_configs/sizes/t5-smoke.gin'\nT5.heads = 1\n",
    "t5-mine.gin": "include 'sizes/narrow.gin'  # Shared.\n",
    "added.txt": "yaks grunt .\n",
    "names.py": "from lab.tasks import NAME\n",
    "lab/tasks.py": "NAME = 'swap'\n",
}
USES = {
    "grammar": "s.finetune(tiny, tasks='negation.grammar')",
    "splits": "s.finetune(tiny, tasks='swap')",
    "path from the file": "s.finetune(tiny, tasks=Path(__file__).resolve().parent / 'swap')",
    "other task": "s.finetune(tiny, changes={'with_tasks': 'swap'})",
    "task as a suite": "s.evaluate(s.finetune(tiny), 'swap')",
    "measure": "s.finetune(tiny, measure={'suite': 'pairs', 'data': 'mine.csv'})",
    "two suites in a folder": (
        "[s.evaluate(s.finetune(tiny), n, data='suites') for n in ('blimp', 'blimp-supplement')]"
    ),
    "suite in the data folder": "s.evaluate(s.finetune(tiny), 'blimp')",
    "held-out text": "s.evaluate(s.finetune(s.model('./public')), 'perplexity', data='text.txt')",
    "vocabulary": "s.finetune(tiny, vocab='pieces')",
    "size file with an include": "s.finetune(s.model('t5-mine.gin'))",
    "modules": "import names; s.finetune(tiny, tasks=names.NAME)",
}
LARGE = (
    "s.finetune(s.pretrain(tiny, s.corpus('stories')));"
    " s.evaluate(s.model('./public'), 'blimp', data='suites')"
)


@pytest.fixture(scope="module")
def originals(tmp_path_factory, small_corpus):
    folder = tmp_path_factory.mktemp("originals")
    shutil.copy(ROOT / "examples/negation.grammar", folder)
    shutil.copy(small_corpus, folder / "text.txt")
    for name, text in FILES.items():
        files.write_text(folder / name, text)
    trained_vocabulary([open_corpus([small_corpus])], 300, "byte-pair").save(folder / "pieces")
    structgen.export("gpt2-smoke-nl1", vocab=folder / "pieces", out=folder / "public")
    return folder


@pytest.fixture
def begin(originals, tmp_path, cli, fakes, monkeypatch):
    """Runs a plan in the folder `author`, and moves its results to `sent`, in the working one."""

    def run(use, *arguments):
        author = shutil.copytree(originals, tmp_path / "author")
        (author / "mine.py").write_text(
            "from pathlib import Path\nSETTINGS = {'seeds': [1], 'tasks': ['question']}\n"
            f"def plan(s):\n tiny = s.model('t5-smoke')\n {use}\n"
        )
        with monkeypatch.context() as patch:
            patch.chdir(author)
            patch.setenv("STRUCTGEN_DATA", str(author / "data"))
            summary = cli("run", "mine.py", "--out=out", "--json", *arguments).json
        (author / "out").rename("sent")
        fakes.since_last_look()
        return summary

    return run


@pytest.fixture
def nothing_copied(monkeypatch):
    monkeypatch.setattr(inputs, "MOST_COPIED_BYTES", 0)
    monkeypatch.setattr(inputs, "_MOST_CORPUS_BYTES", 0)


def receipts(folder):
    """All that decided each stage, its data by content."""
    return {path.name: path.read_text() for path in Path(folder, "stages").iterdir()}


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*")}


def rewrite(folder, change):
    record = json.loads((path := Path(folder, "experiment.json")).read_text())
    change(record)
    path.write_text(json.dumps(record))


@pytest.mark.parametrize("kind", USES)
def test_a_folder_repeats_without_the_users_files_and_so_does_the_repeat(begin, cli, kind):
    first = begin(USES[kind])
    shutil.rmtree("author")
    expected, untouched = receipts("sent"), snapshot("sent")
    again = cli("run", "sent", "--out=again", "--json").json
    assert receipts("again") == expected
    assert again["settings"] == first["settings"]
    assert again["inputs"][0] == first["inputs"][0]
    assert snapshot("sent") == untouched
    shutil.rmtree("sent")
    assert cli("run", "again", "--out=third").code == 0
    assert receipts("third") == expected


def test_files_of_the_same_names_are_not_taken_for_the_experiments(begin, cli, monkeypatch):
    begin("import sys; sys.path.insert(0, '.'); " + USES["modules"])
    monkeypatch.chdir("author")
    Path("lab/tasks.py").write_text("NAME = 'passivization'\n")
    Path("swap/gen.tsv").write_text("a a b . x\tb .\ta .\n")
    Path("mine.py").write_text("raise SystemExit")
    assert cli("run", "../sent", "--out=again").code == 0
    assert receipts("again") == receipts("../sent")
    assert "names" not in sys.modules


def test_a_file_that_set_names_is_read_as_it_is_now(begin, cli, monkeypatch):
    begin("s.finetune(tiny)", "--set=tasks=swap")
    monkeypatch.chdir("author")
    Path("swap/gen.tsv").write_text("a a b . x\tb .\ta .\n")
    outcome = cli("run", "../sent", "--out=again", "--set=tasks=swap")
    assert "swap is not among the inputs" in outcome.err
    assert receipts("again").keys() == receipts("../sent").keys()
    assert receipts("again") != receipts("../sent")


def test_so_is_a_file_in_an_edit_that_set_names(begin, cli, monkeypatch):
    edit = "--set=corpus.edits=add added.txt count=1"
    plan = "s.finetune(s.pretrain(tiny, s.corpus('stories')))"
    begin(plan, "--corpus=stories=text.txt", edit)
    monkeypatch.chdir("author")
    Path("added.txt").write_text("elks bugle .\n")
    assert cli("run", "../sent", "--out=again", edit).code == 0
    texts = [path.read_text() for path in Path("again/corpus").glob("*.txt")]
    assert [text for text in texts if "elks bugle" in text]
    assert not [text for text in texts if "yaks grunt" in text]


def test_a_folder_resumes_in_place_and_later_settings_count(begin, cli, fakes):
    begin(USES["splits"], "--set=finetune.steps=50")
    shutil.rmtree("author")
    assert cli("run", "sent").code == 0
    assert not fakes.calls
    assert cli("run", "sent", "--set=seeds=1,2").code == 0
    assert [name[-2:] for name in fakes.since_last_look()] == ["s2"]
    again = structgen.run(Path("sent"), out="again")
    assert again["settings"]["finetune"]["steps"] == 50
    assert receipts("again") == receipts("sent")


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("finetune.steps=50", "Training.steps=70"),
        ("Training.steps=50", "finetune.steps=70"),
        ("vary.steps=50,60", "finetune.steps=70"),
    ],
)
def test_a_setting_on_top_holds_however_it_is_spelled(begin, cli, first, later):
    begin("s.finetune(tiny)", "--set", first)
    assert cli("run", "sent", "--out=again", "--set", later).code == 0
    assert cli("run", "again", "--out=third").code == 0
    (receipt,) = receipts("third").values()
    assert json.loads(receipt)["settings"]["Training"]["steps"] == 70


@pytest.mark.parametrize("sizes", ["1k,2k,3k", "1k", "3k"])
def test_a_grid_whose_corpus_varies_can_be_grown_or_narrowed(begin, cli, sizes):
    plan = "s.finetune(s.pretrain(tiny, s.corpus('stories'))); s.compare('seed')"
    first = begin(
        plan, "--corpus=stories=text.txt", "--set=vary.stories.words=1k,2k", "--set=seeds=1,2"
    )
    shutil.rmtree("author")
    assert cli("run", "sent", "--out=other", f"--set=vary.stories.words={sizes}").code == 0
    assert cli("run", "sent", f"--set=vary.stories.words={sizes}").code == 0
    again = cli("run", "sent", "--out=again", "--json").json
    assert receipts("again").items() <= receipts("sent").items()
    assert again["contrasts"] == first["contrasts"] != []


def test_a_repeat_of_a_built_in_keeps_its_scale(cli, fakes):
    first = cli("run", "evidence", "--out=first", "--set=seeds=1", "--json").json
    again = cli("run", "first", "--out=again", "--json").json
    assert again["scale"] == first["scale"] == "full"
    assert receipts("again") == receipts("first")


def test_the_table_of_downstream_scores_is_kept(cli, fakes):
    Path("scores.csv").write_text("model,glue\nt5-smoke,70\n")
    settings = ["--set=scale=smoke", "--set=downstream=scores.csv", "--set=architectures=t5-smoke"]
    cli("run", "architectures", "--out=first", *settings)
    Path("scores.csv").unlink()
    cli("run", "first", "--out=again")
    assert Path("again/downstream.csv").read_text() == "model,glue\nt5-smoke,70\n"


def test_settings_from_python_mean_the_same_in_a_repeat(fakes, small_splits):
    settings = {"seeds": range(1, 3), "data": small_splits, "tasks": ("question",)}
    structgen.run("quickstart", out="first", settings=settings)
    structgen.run("first", out="again")
    assert receipts("again") == receipts("first")


def test_runs_that_the_latest_command_dropped_are_named(begin, cli):
    begin("s.finetune(tiny)")
    Path("sent/finetune", os.listdir("sent/finetune")[0], "run.json").touch()
    cli("run", "sent", "--set=seeds=2")
    assert "_s1, are not in the plan" in cli("run", "sent", "--out=again").err


def test_every_input_that_is_absent_or_changed_is_named_with_its_flag(
    begin, cli, fakes, originals, nothing_copied
):
    begin(LARGE, "--corpus=stories=text.txt")
    shutil.rmtree("author/public")
    shutil.rmtree("author/suites")
    Path("author/text.txt").write_text("Other words.\n")
    refusal = cli("run", "sent", "--out=again")
    assert refusal.code == 2
    assert "the corpus stories has the SHA-256" in refusal.err
    assert not Path("again").exists()
    names = re.findall(r"--corpus (\S+)=PATH", refusal.err)
    assert sorted(names) == ["public", "stories", "suites"]

    paths = {"public": "public", "stories": "text.txt", "suites": "suites"}
    flags = [f"--corpus={name}={originals / paths[name]}" for name in names]
    assert cli("run", "sent", "--out=again", *flags).code == 0
    assert receipts("again") == receipts("sent")
    assert cli("run", "again", "--out=third").code == 0


def test_a_large_corpus_is_found_where_it_lay_or_in_the_data_folder(begin, cli, nothing_copied):
    begin(LARGE, "--corpus=stories=text.txt")
    assert cli("run", "sent", "--out=again").code == 0
    os.mkdir("data")
    os.rename("author/text.txt", "data/stories.txt")
    assert cli("run", "sent", "--out=third").code == 0
    assert receipts("third") == receipts("sent")


def test_another_corpus_is_taken_only_with_redo(begin, cli, corpora):
    first = begin(LARGE, "--corpus=stories=text.txt")
    (stored,) = (stored for stored in first["inputs"] if stored["kind"] == "corpus")
    assert stored["sha256"] == hashlib.sha256(Path("author/text.txt").read_bytes()).hexdigest()
    command = ["run", "sent", "--out=again", f"--corpus=stories={corpora['childes']}"]
    assert "add --redo" in cli(*command).err
    assert not Path("again").exists()
    assert cli(*command, "--redo").code == 0
    assert Path("again/corpus/stories-all.txt").read_text() == corpora["childes"].read_text()


def test_a_small_corpus_that_has_changed_is_named_and_read_from_its_copy(begin, cli):
    begin(LARGE, "--corpus=stories=text.txt")
    Path("author/text.txt").write_text("Other words.\n")
    assert "has changed, so the corpus stories is read" in cli("run", "sent", "--out=again").err
    assert receipts("again") == receipts("sent")


def test_a_corpus_that_new_settings_do_without_is_not_asked_for(
    genre, cli, fakes, corpora, nothing_copied
):
    genre()
    corpora["wikipedia"].unlink()
    assert cli("run", "out", "--out=again", "--set=wikipedia.words=").code == 0
    assert cli("run", "again", "--out=third").code == 0


def test_cells_that_lacked_data_are_left_out_again(genre, cli, fakes):
    genre("--skip-missing", given=["childes"])
    assert cli("run", "out", "--out=again").code == 0
    assert receipts("again") == receipts("out")


def test_a_plan_that_gives_other_stages_is_refused(begin, cli, monkeypatch):
    monkeypatch.setenv("MY_TASK", "question")
    begin("import os; s.finetune(tiny, tasks=os.environ['MY_TASK'])")
    monkeypatch.setenv("MY_TASK", "passivization")
    refusal = cli("run", "sent", "--out=again")
    assert "no longer gives the same stages" in refusal.err
    assert not Path("again").exists()
    assert cli("run", "sent", "--out=again", "--redo").code == 0


def test_an_edited_copy_of_the_plan_is_not_run(begin, cli):
    first = begin("s.finetune(tiny)")
    Path("sent", first["inputs"][0]["copy"]).write_text("open('ran', 'w')")
    os.rename("author/mine.py", "saved.py")
    assert "--corpus mine.py=PATH" in cli("run", "sent", "--out=again").err
    assert not Path("ran").exists()
    assert cli("run", "sent", "--out=again", "--corpus=mine.py=saved.py").code == 0


def test_status_does_not_run_the_plan(begin, cli):
    begin("Path('ran').touch(); s.finetune(tiny)")
    assert cli("status", "sent").code == 0
    assert not Path("ran").exists()
    cli("run", "sent", "--dry-run")
    assert Path("ran").exists()


def test_the_command_and_versions_are_kept_and_the_environment_is_not(
    begin, cli, monkeypatch, read
):
    monkeypatch.setenv("HF_TOKEN", "hf_not_for_sharing")
    begin("s.finetune(tiny)", "--set=seeds=1, 2")
    (command,) = read("sent/experiment.json")["manifest"]["commands"]
    assert command["line"] == "structgen run mine.py --out out --set 'seeds=1, 2'"
    assert not [path for path in files.files_under("sent") if b"hf_not" in path.read_bytes()]
    assert "other versions" not in cli("run", "sent", "--out=again").err
    monkeypatch.setattr(manifest, "VERSION", "9.9")
    said = cli("run", "sent", "--out=third").err
    assert f"structgen was {structgen.__version__} and is 9.9" in said


def test_a_repeat_trains_in_the_precision_of_its_original(begin, cli, devices_take):
    begin("s.finetune(tiny)")
    devices_take("bfloat16")
    assert cli("run", "sent", "--out=again").code == 0
    assert receipts("again") == receipts("sent")


@pytest.mark.parametrize("arguments", [["sent"], ["sent", "--out=again"], ["genre", "--out=sent"]])
def test_a_later_format_is_refused_untouched(begin, cli, arguments):
    begin("s.finetune(tiny)")
    rewrite("sent", lambda record: record.update(format_version=99))
    before = snapshot(".")
    refusal = cli("run", *arguments)
    assert refusal.code == 2
    assert "Upgrade" in refusal.err
    assert snapshot(".") == before


def test_a_damaged_manifest_and_a_folder_within_the_original_are_refused(begin, cli):
    begin("s.finetune(tiny)")
    assert "lies within sent" in cli("run", "sent", "--out=sent/again").err
    rewrite("sent", lambda record: record["manifest"].update(inputs=3))
    assert "experiment.json: manifest.inputs" in cli("run", "sent").err


@pytest.mark.parametrize("release", ["0ea2285", "effdfa5"])
def test_a_releases_built_in_is_repeated_and_its_own_plan_is_asked_for(cli, fakes, release, read):
    shutil.unpack_archive(ROOT / f"tests/formats/{release}.tar.xz", ".", filter="data")
    command = ["run", "structure-experiment", "--out=again", "--corpus=babylm-dev=held-out.txt"]
    assert "--corpus babylm=PATH" in cli(*command).err
    Path("other.txt").write_text(Path("text.txt").read_text() + "One more line.\n")
    assert "other data than other.txt" in cli(*command, "--corpus=babylm=other.txt").err
    assert not Path("again").exists()
    again = cli(*command, "--corpus=babylm=text.txt", "--json").json
    recorded = read("structure-experiment/experiment.json")["settings"]
    assert again["settings"].items() >= recorded.items()

    advice = re.search("`structgen (.*)`", cli("run", "own-experiment", "--out=own").err)[1]
    words = shlex.split(advice.replace("DIR", "own").replace("PATH", "text.txt"))
    assert cli(*words).code == 0
    assert receipts("own").keys() == receipts("own-experiment").keys()


def test_the_version_is_printed_without_loading_jax():
    program = "from structgen.cli.app import main; main(['--version'])"
    ended = subprocess.run(
        [sys.executable, "-X", "importtime", "-c", program],
        capture_output=True,
        text=True,
        check=True,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
    )
    assert ended.stdout == f"structgen {structgen.__version__}\n"
    assert not re.search(r"\| +jax$", ended.stderr, re.MULTILINE)
