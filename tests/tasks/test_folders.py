import dataclasses
import logging

import pytest

from structgen.errors import InputError
from structgen.tasks import Example, load_splits, open_task, recorded_task, to_json_line
from structgen.tasks.generation import SIZES

TRAIN = Example("quest", "my newt has read .", "has my newt read ?")
TEST = Example("quest", "my yak has read .", "has my yak read ?")
GEN = Example("quest", "my yak who has read hasn't slept .", "hasn't my yak who has read slept ?")
PASSIVE = Example("passiv", "my yak amused her newt .", "her newt was amused by my yak .")
SPLITS = {"train": [TRAIN], "test": [TEST], "gen": [GEN]}
OWN = {
    "train": [Example("neg", "cats nap .", "cats never nap .")],
    "test": [Example("neg", "owls hoot .", "owls never hoot .")],
    "gen": [Example("neg", "owls we see nap .", "owls we see never nap .", "", "owls we never")],
}


@pytest.fixture(autouse=True)
def small_splits(monkeypatch, caplog):
    caplog.set_level(logging.INFO, logger="structgen")
    for split in SIZES:
        monkeypatch.setitem(SIZES, split, 50)


def save(folder, splits, name="{}.jsonl"):
    folder.mkdir(exist_ok=True)
    for split, examples in splits.items():
        rows = (f"{e.source} {e.tag}\t{e.target}\t{e.linear or ''}\n" for e in examples)
        lines = map(to_json_line, examples) if "json" in name else rows
        (folder / name.format(split)).write_text("".join(lines))
    return folder


def stored(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    "name", ["{}.jsonl", "{}.TSV", "question_have.{}", "question_have.{}.json"]
)
def test_splits_are_found_among_other_sets(tmp_path, name, caplog):
    save(tmp_path, SPLITS, name)
    for other in ("passiv_en_nps.{}", "question_have.de.{}", "question_have.{}_rc_o"):
        save(tmp_path, dict.fromkeys(SIZES, (PASSIVE,)), other)
    assert load_splits("question", tmp_path) == SPLITS
    (record,) = caplog.records
    for other in ("passiv_en_nps.train", "question_have.de.gen", "question_have.gen_rc_o"):
        assert other in record.message


def test_splits_are_found_from_the_top_of_the_published_data(tmp_path):
    save(tmp_path / "question_have-havent_en", SPLITS, "question_have.{}")
    save(tmp_path / "mccoy2020", {"gen": [TEST]}, "question_have.{}")
    assert load_splits("question", tmp_path) == SPLITS


def test_two_files_for_a_split_must_agree(tmp_path):
    save(save(tmp_path, SPLITS), SPLITS, "question_have.{}")
    assert load_splits("question", tmp_path) == SPLITS
    save(tmp_path, {"gen": [GEN, GEN]})
    with pytest.raises(InputError, match=r"gen\.jsonl and .*question_have\.gen name the same"):
        load_splits("question", tmp_path)


@pytest.mark.parametrize("missing", ["test", "gen"])
def test_test_and_gen_are_required(tmp_path, missing):
    (save(tmp_path, SPLITS) / f"{missing}.jsonl").unlink()
    with pytest.raises(InputError, match=f"has no {missing} split"):
        load_splits("question", tmp_path)


def test_wrong_task_or_path_is_refused(tmp_path):
    save(tmp_path, SPLITS)
    with pytest.raises(InputError, match=r"train\.jsonl:1: .* belongs to the question task"):
        load_splits("passivization", tmp_path)
    with pytest.raises(InputError, match="is not a folder"):
        load_splits("question", tmp_path / "gen.jsonl")
    with pytest.raises(InputError, match="Did you mean 'question'"):
        load_splits("questions", tmp_path)
    (other_format := tmp_path / "question.gr").write_text("1 S NP VP")
    with pytest.raises(InputError, match="neither a task's train file nor"):
        load_splits(other_format)


def test_a_dead_link_to_train_is_not_replaced_by_generated_data(tmp_path):
    (save(tmp_path, {"test": [TEST], "gen": [GEN]}) / "train.jsonl").symlink_to("moved")
    with pytest.raises(InputError, match=r"train\.jsonl: cannot be read"):
        load_splits("question", tmp_path)


def test_generated_train_avoids_the_sentences_it_would_have_drawn(tmp_path, caplog):
    first = load_splits("question", save(tmp_path, {"test": [TEST], "gen": [GEN]}))["train"]
    retyped = [Example("decl", row.source.upper().replace(" .", "."), "x") for row in first]
    second = load_splits("question", save(tmp_path, {"dev": retyped}))["train"]
    assert len(second) == 50
    assert not {row.source for row in first} & {row.source for row in second}
    assert "generated 50 training examples" in caplog.text


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (
            {"train": [Example("decl", "My yak has read.", "x")], "test": [TRAIN, TEST, TEST]},
            "test.jsonl:2: the first of 2 test sentences that are also in train",
        ),
        (
            {"train": [Example("decl", GEN.source, GEN.source)]},
            "gen.jsonl:1: the first of 1 gen sentences that are also in train",
        ),
        (
            {
                "train": [
                    Example("quest", *(s.replace("yak", "cat") for s in (GEN.source, GEN.target)))
                ]
            },
            "train.jsonl:1: the first of 1 train examples that transform",
        ),
        ({"gen": [GEN, TEST]}, "gen.jsonl:2: the first of 1 examples that are not of the withheld"),
    ],
)
def test_splits_that_would_mislead_get_a_warning(tmp_path, caplog, change, warning):
    assert load_splits("question", save(tmp_path, SPLITS | change)) == SPLITS | change
    (record,) = [record for record in caplog.records if "cannot fail" not in record.message]
    assert record.levelno == logging.WARNING
    assert warning in record.message


def test_seeds_differ():
    trains = {tuple(load_splits("question", seed=seed)["train"]) for seed in (-1, 0, 1)}
    assert len(trains) == 3


@pytest.mark.parametrize("task", ["question", "passivization"])
def test_command_writes_what_loading_generates(tmp_path, cli, task):
    outcome = cli("transformations", task, "--seed", 3, "--out", tmp_path / "data")
    assert outcome.code == 0
    assert str(tmp_path / "data" / "gen.jsonl") in outcome.out
    assert load_splits(task, tmp_path / "data") == load_splits(task, seed=3)


def test_command_repeats_but_never_overwrites(tmp_path, cli):
    out = tmp_path / "data"

    def run(*settings):
        return cli("transformations", *settings, "--out", out)

    assert run("question").code == 0
    before = stored(out)
    assert run("question").code == 0
    assert "seed 0, not 1" in run("question", "--seed", 1).err
    assert "task question, not passivization" in run("passivization").err
    assert stored(out) == before
    (out / "gen.jsonl").write_text("edited")
    assert "changed or removed" in run("question").err
    (out / "transformations.json").unlink()
    assert run("question").code == 2
    assert (out / "gen.jsonl").read_text() == "edited"


@pytest.mark.parametrize("name", ["{}", "{}.TSV", "neg.{}", "Neg_v1.2.en.{}.jsonl", "test.{}.txt"])
def test_a_folder_is_a_task_with_any_stem_and_gen_splits(tmp_path, name, caplog):
    splits = OWN | {"gen_b-2": OWN["gen"], "gen_a": OWN["gen"], "dev": OWN["test"]}
    task = open_task(f"{save(tmp_path / 'negation', splits, name)}/")
    assert task.name == "negation"
    assert task.title == "negation"
    assert task.targeted_metric is None
    assert task.splits() == splits
    order = ["train", "dev", "test", "gen", "gen_a", "gen_b-2"]
    assert list(task.splits()) == task.split_names() == order
    assert list(task.scored_splits()) == order[1:]
    assert not caplog.records


def test_a_built_in_wins_over_a_folder_of_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(save(tmp_path / "question", OWN).parent)
    folder = open_task("./question")
    assert open_task("question").is_built_in
    assert folder.name == "question"
    assert not folder.is_built_in
    assert folder.splits() == OWN
    assert recorded_task("question", True).title == "question formation"
    assert recorded_task("question", False).targeted_metric is None
    with pytest.raises(InputError, match="Leave out --data"):
        open_task("./question", tmp_path)


def test_stemless_files_go_with_the_one_stem_and_several_are_listed(tmp_path):
    save(tmp_path, {"test": [TEST], "gen_far": [GEN]})
    save(tmp_path, {"train": [TRAIN]}, "mine.{}")
    for arguments in ([tmp_path], ["question", tmp_path]):
        assert load_splits(*arguments) == {"train": [TRAIN], "test": [TEST], "gen_far": [GEN]}
    save(tmp_path, {"dev": [TEST]}, "yours.v2.{}")
    for arguments in ([tmp_path], ["question", tmp_path]):
        with pytest.raises(InputError, match=r"with the stems mine, yours\.v2\."):
            load_splits(*arguments)


@pytest.mark.parametrize(
    "name", ["train.csv", "my_train.tsv", "gen-far.tsv", "valid.tsv", "dev.bak"]
)
def test_a_file_that_looks_like_a_split_is_named(tmp_path, caplog, name):
    for other in (name, "general_notes.txt"):
        (save(tmp_path, OWN) / other).touch()
    assert load_splits(tmp_path) == OWN
    (record,) = caplog.records
    assert f"not read as splits of this task: {name}. " in record.message


def test_a_command_names_such_a_file_once(tmp_path, cli):
    (save(tmp_path / "negation", OWN) / "valid.tsv").touch()
    plan = "def plan(study):\n    study.finetune(study.model('t5-smoke'))\n"
    (tmp_path / "own.py").write_text(plan)
    tasks = f"tasks={tmp_path / 'negation'}"
    outcome = cli(
        "run", tmp_path / "own.py", "--out", tmp_path / "out", "--set", tasks, "--dry-run"
    )
    assert outcome.code == 0, outcome.err
    assert outcome.err.count("not read as splits") == 1


def test_a_folder_without_train_is_scored_but_not_trained_on(tmp_path):
    (save(tmp_path, OWN) / "train.jsonl").unlink()
    task = open_task(tmp_path)
    assert task.scored_splits() == {"test": OWN["test"], "gen": OWN["gen"]}
    for needs_train in (task.splits, task.survey):
        with pytest.raises(InputError, match=r"has no train split\. Add train\.tsv"):
            needs_train()


@pytest.mark.parametrize("source", ["der Hund , der lacht , kann lesen .", "my yak does read ."])
def test_train_is_generated_only_for_sentences_of_the_grammar(tmp_path, source):
    foreign = Example("quest", source, "kann er ?")
    task = open_task("question", save(tmp_path, {"test": [TEST] * 30, "gen": [GEN, foreign]}))
    for needs_train in (task.splits, task.survey):
        with pytest.raises(InputError, match=r"gen\.jsonl:2: .*outside .* Add a train file"):
            needs_train()
    assert list(task.scored_splits()) == ["test", "gen"]
    save(tmp_path, {"gen": [GEN] * 30 + [foreign]})
    assert len(task.splits()["train"]) == 50


def test_leaks_of_a_folder_are_counted(tmp_path, caplog):
    splits = OWN | {
        "train": OWN["train"] + OWN["gen"],
        "dev": OWN["train"],
        "gen_x": OWN["gen"] * 2,
    }
    load_splits(save(tmp_path, splits, "{}.tsv"))
    expected = [
        "dev.tsv:1: the first of 1 dev sentences that are also in train",
        "gen.tsv:1: the first of 1 gen sentences that are also in train",
        "gen_x.tsv:1: the first of 2 gen_x sentences that are also in train",
        "train.tsv:2: the first of 1 train examples that transform a sentence on which the two",
    ]
    assert all(text in message for text, message in zip(expected, caplog.messages, strict=True))


def test_a_gap_in_the_linear_column_of_gen_is_refused(tmp_path):
    save(tmp_path, OWN | {"gen": OWN["gen"] + OWN["test"]}, "{}.tsv")
    with pytest.raises(InputError, match=r"gen\.tsv:2: the linear column is missing"):
        load_splits(tmp_path)


def test_the_survey_follows_the_examples_and_not_their_form(tmp_path):
    def survey(name, splits, form):
        return open_task(save(tmp_path / name, splits, form)).survey()

    assert survey("a", OWN, "{}.tsv") == survey("b", OWN, "x.{}.json")
    changed = OWN | {"gen": [dataclasses.replace(OWN["gen"][0], linear="never owls")]}
    assert survey("c", changed, "{}.tsv")[0] != survey("a", OWN, "{}.tsv")[0]


def test_experiments_of_the_first_release_keep_their_digest(tmp_path):
    task = open_task("question", save(tmp_path, SPLITS | {"dev": [TEST]}))
    assert task.survey() == (
        "f6d9e167e4e4abb85b32f2ca9f01841459ca838a0ea36ce8533ca62badb58313",
        False,
    )
    save(tmp_path, {split: [TEST] * 50 for split in SIZES})
    assert task.survey()[1]


@pytest.mark.parametrize(
    ("name", "gen"),
    [
        ("mccoy2020", ["gen"]),
        ("passiv_de_nps", ["gen"]),
        ("passiv_en-de_nps", ["gen_pp_o", "gen_pp_s"]),
        ("question_have-can_de", ["gen_rc_o", "gen_rc_s"]),
        ("question_have-can_withquest_de", ["gen"]),
    ],
)
def test_other_published_folders_are_tasks(real_data, caplog, name, gen):
    splits = open_task(real_data / "more_transformations" / name).scored_splits()
    sizes = {split: len(examples) for split, examples in splits.items()}
    assert sizes == {"dev": 1_000, "test": 10_000} | dict.fromkeys(gen, 10_000)
    assert not caplog.records
