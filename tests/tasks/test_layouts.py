"""Splits as people lay them out: with a header or none, with tags or none, and as suites ship."""

import csv
import io
import json

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from structgen.errors import InputError
from structgen.tasks import Example, load_splits, open_task, read_examples, score, to_json_line

ROWS = [
    ("owls, we know, hoot .", "neg", "owls, we know, never hoot .", "owls, we never know, hoot ."),
    ('cats "we" see nap .', "neg", 'cats "we" see never nap .', 'cats "we" never see nap .'),
    ("bees we hear buzz .", "same", "bees we hear buzz .", ""),
]
TAGGED = [Example(tag, source, target, "", linear or None) for source, tag, target, linear in ROWS]
ARITHMETIC = {
    "train": ["two\t2", "two and six\t2 + 6", "six less two\t6 - 2", "six and six\t6 + 6"],
    "test": ["two and two\t2 + 2"],
    "gen": ["six less two and two\t6 - 2 + 2"],
}


def delimited(rows, delimiter="\t"):
    csv.writer(stream := io.StringIO(), delimiter=delimiter).writerows(rows)
    return stream.getvalue()


@pytest.fixture
def file(tmp_path):
    def write(text, name="gold.tsv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.fixture
def folder(tmp_path):
    def write(splits, name="{}.tsv", header=()):
        for split, lines in splits.items():
            (tmp_path / name.format(split)).write_text("\n".join([*header, *lines]) + "\n")
        return tmp_path

    return write


def read(path, columns):
    return read_examples(path, open_task(path.parent, columns=columns))


@given(
    st.permutations(range(5)),
    st.sampled_from("\t,;|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(
        [("source", "tag", "target"), ("Input", "Prefix", "Output"), ("SRC", "task", "tgt")]
    ),
)
def test_a_header_names_the_columns_in_any_order(tmp_path_factory, order, mark, encoding, names):
    rows = [(*names, "Linear", "item"), *((*row, n) for n, row in enumerate(ROWS))]
    path = tmp_path_factory.getbasetemp() / "gen.csv"
    path.write_bytes(delimited([[row[at] for at in order] for row in rows], mark).encode(encoding))
    assert read_examples(path) == TAGGED


@pytest.mark.parametrize(
    "header", [("sentence tag", "transformed", "linear"), ("source", "target", "linear")]
)
def test_a_header_may_stand_over_sources_that_end_in_tags(file, header):
    rows = [header, *((f"{source} {tag}", *outputs) for source, tag, *outputs in ROWS)]
    assert read_examples(file(delimited(rows))) == TAGGED


def test_flat_json_has_its_keys_for_a_header(file):
    keys = ("input", "tag", "output", "linear")
    lines = (json.dumps(dict(zip(keys, row, strict=True), id=1)) for row in ROWS)
    assert read_examples(file("\n".join(lines), "gen.jsonl")) == TAGGED


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        (None, "source=1,tag=2,target=3,linear=4"),
        (None, "source,tag,target,linear"),
        (("Satz", "Art", "Ziel", "falsch"), "source=Satz,tag=Art,target=Ziel,linear=falsch"),
        (("Satz", "Art", "Ziel", "falsch"), "source,tag,target,linear"),
        (("Satz", "tag", "Ziel", "linear"), ["Satz", "Ziel"]),
        (("source", "tag", "target", "linear"), "source,tag,target,linear"),
    ],
)
def test_columns_can_be_named_or_numbered(file, header, columns):
    assert read(file(delimited([header, *ROWS] if header else ROWS)), columns) == TAGGED


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("a,b,c", "does not say which column is which"),
        ("source=1,source=2", "does not say which column is which"),
        ("source=1,goal=2", "role of a column 'goal'"),
        ("target,tag,source", "does not have the columns that --columns lists"),
        ("source=1,target=7", "has no column 7"),
    ],
)
def test_columns_that_do_not_fit_are_refused(file, columns, message):
    with pytest.raises(InputError, match=message):
        read(file(delimited([("source", "tag", "target", "linear"), *ROWS])), columns)


@pytest.mark.parametrize(
    ("line", "cause", "columns"),
    [
        ("{s}\t{tag}\t{t}", "second column looks like a tag", "source=1,tag=2,target=3"),
        ("{tag}\t{s}\t{t}", "first column looks like a tag", "tag,source,target"),
        ("{s}\t{t}\t{tag}", "third column looks like a tag", "source,target,tag"),
        ("{t}\t{s} {tag}", "second column ends in a tag", "source=2,tag=2,target=1"),
        ("{n}\t{s} {tag}\t{t}", "numbers the rows", "-,source,target"),
        ("{s} {tag}\t{t}\tkind_{n}", "third column looks like a tag", "source,target,category"),
        ("{n}\t{s}\t{tag}\t{t}", "found 4", "-,source,tag,target"),
    ],
)
def test_a_doubtful_layout_is_refused_and_both_remedies_work(file, line, cause, columns):
    text = "".join(
        line.format(s=s, tag=tag, t=t, n=n) + "\n" for n, (s, tag, t, _) in enumerate(ROWS, 1)
    )
    with pytest.raises(InputError, match=f"gold.tsv:1: .*{cause}.* SOURCE TAG<tab>TARGET"):
        read_examples(file(text))
    expected = [Example(tag, source, target) for source, tag, target, _ in ROWS]
    assert read(file(text), columns) == expected
    header = line.format(s="source", tag="tag", t="target", n="id")
    assert read_examples(file(f"{header}\n{text}")) == expected


def test_a_header_of_unknown_names_is_no_example(file, folder):
    with pytest.raises(InputError, match=r"gold\.tsv:1: 'Satz', 'Frage' looks like a header"):
        read_examples(file("Satz\tFrage\nsie lacht .\tlacht sie ?\ner isst .\tisst er ?\n"))
    words = {"train": ["go\twent", "see\tsaw"], "test": ["be\twas"] * 2, "gen": ["do\tdid"] * 2}
    with pytest.raises(InputError, match="looks like a header"):
        load_splits(path := folder(words, header=["lemma\tpast"]))
    assert load_splits(path, columns="lemma,past")["train"][0] == Example("", "go", "went")


def test_a_column_that_does_a_tags_work_is_not_dropped(file):
    path = file(delimited([("source", "mode", "target", "linear"), *ROWS]))
    with pytest.raises(InputError, match=r"'mode' seems to say .* --columns tag=2"):
        read_examples(path)
    assert read(path, "tag=2") == TAGGED


def test_untagged_sources_are_whole_prompts_in_every_split(folder, caplog):
    splits = load_splits(path := folder(ARITHMETIC))
    assert {
        name: [f"{e.prompt}\t{e.target}" for e in examples] for name, examples in splits.items()
    } == ARITHMETIC
    assert (
        open_task(path).scored_splits()["test"]
        == read_examples(path / "test.tsv")
        == splits["test"]
    )
    assert not caplog.records
    (path / "stored").write_text("".join(map(to_json_line, splits["train"])))
    assert read_examples(path / "stored") == splits["train"]


@pytest.mark.parametrize(
    ("lines", "tags"),
    [
        (["a b c rev\tc b a", "b a rev\ta b"], {"rev"}),
        (["a b c rev\tc b a", "b a twice\tb a b a"], {"rev", "twice"}),
        (["he ran past me past\the ran past me", "we ran now\twe run"], {"past", "now"}),
        (["walk past\twalked", "walk gerund\twalking", "talk past\ttalked"], {"past", "gerund"}),
        (["the cat sleeps\tdoes the cat sleep", "a dog barks\tdoes a dog bark"], {""}),
        (["cats nap.\tdo cats nap?", "owls hoot.\tdo owls hoot?"], {""}),
        (["\u732b\u304c\u5bdd\u308b\t\u732b\u304c\u5bdd\u308b\u304b"], {""}),
    ],
)
def test_last_words_are_tags_only_if_they_behave_as_tags(file, lines, tags):
    assert {example.tag for example in read_examples(file("\n".join(lines)))} == tags


def test_last_words_that_could_be_either_are_refused_and_each_remedy_works(file):
    text = "the cat sleeps\tdie Katze schl\u00e4ft\nthe dog runs\tder Hund rennt\n"
    with pytest.raises(InputError, match=r"\(sleeps, runs\) may be tags"):
        read_examples(file(text))
    whole, tagged = "the cat sleeps", "sleeps: the cat"
    assert read_examples(file(f"source\ttarget\n{text}"))[0].prompt == whole
    assert read_examples(file(f"source tag\ttarget\n{text}"))[0].prompt == tagged
    assert read(file(text), "source=1,target=2")[0].prompt == whole
    assert read(file(text), "source=1,target=2,tag=1")[0].prompt == tagged


def test_a_folder_is_tagged_throughout_or_not_at_all(folder):
    splits = {"train": ["a b .\tb a ."] * 3, "test": ["c d . swap\td c ."], "gen": ["e f .\tf e ."]}
    with pytest.raises(InputError, match=r"test\.tsv:1: ends in the tag 'swap'"):
        load_splits(folder(splits))


def test_only_some_splits_need_the_linear_column_that_is_chosen(folder):
    splits = {"train": ["b a .\ta b ."], "test": ["d c .\tc d ."], "gen": ["g f .\tf g .\tf f ."]}
    gen = load_splits(folder(splits), columns="target,source,linear")["gen"]
    assert gen == [Example("", "f g .", "g f .", linear="f f .")]
    with pytest.raises(InputError, match="no column for linear"):
        load_splits(folder(splits), columns="source=2,target=1,linear=4")


def test_a_built_in_gives_untagged_examples_its_own_tags(file):
    path = file("my yak has read .\thas my yak read ?\nmy yak has slept .\tmy yak has slept .\n")
    assert [example.tag for example in read_examples(path, open_task("question"))] == [
        "quest",
        "decl",
    ]


def test_a_target_in_quotes_keeps_them(file):
    assert read_examples(file('go home . quote\t"go home ."\n'))[0].target == '"go home ."'


def test_scan_is_read_as_it_is_shipped(folder, tmp_path):
    lines = {"train": ["IN: hop OUT: I_HOP"], "test": ["IN: hop twice OUT: I_HOP I_HOP"]}
    expected = {
        "train": [Example("", "hop", "I_HOP")],
        "test": [Example("", "hop twice", "I_HOP I_HOP")],
    }
    assert load_splits(folder(lines, "tasks_{}_addprim_hop.txt")) == expected
    folder({"train": lines["test"], "test": lines["train"]}, "tasks_{}_length.txt")
    with pytest.raises(InputError, match="name the train file of one as the task"):
        load_splits(tmp_path)
    task = open_task(tmp_path / "tasks_train_addprim_hop.txt")
    assert task.name == "addprim_hop"
    assert task.splits() == expected


def test_cogs_is_scored_by_category_and_with_its_letter_case(file):
    rows = [
        ("Ada ran .", "run . agent ( x _ 1 , Ada )", "prim_to_subj"),
        ("A hen ran .", "hen ( x _ 1 ) AND run . agent ( x _ 2 , x _ 1 )", "obj_to_subj"),
        ("hum", "LAMBDA a . LAMBDA e . hum . agent ( e , a )", "obj_to_subj"),
    ]
    gold = file(delimited(rows), "gen.tsv")
    outputs = ["run. agent ( x _ 1, Ada )</s>", rows[1][1].lower(), rows[2][1]]
    assert score(None, gold, file("\n".join(outputs), "outputs")) == {
        "examples": 3,
        "sequence_accuracy": 2 / 3,
        "sequence_accuracy/obj_to_subj": 0.5,
        "sequence_accuracy/prim_to_subj": 1,
    }
    stored = file("".join(map(to_json_line, read_examples(gold))), "stored")
    assert open_task(gold.parent).construction(read_examples(stored)[0]) == "prim_to_subj"


def test_a_folder_of_spreadsheets(tmp_path):
    for split in ("train", "test", "gen"):
        book = openpyxl.Workbook()
        for row in [("My items",), (), ("Source", "Tag", "Target", "Linear"), *ROWS]:
            book.active.append(row)
        book.save(tmp_path / f"{split}.xlsx")
    assert load_splits(tmp_path) == dict.fromkeys(("train", "test", "gen"), TAGGED)


def test_a_generated_task_has_no_columns():
    with pytest.raises(InputError, match="has no --columns"):
        open_task("question", columns="a,b")


@pytest.mark.parametrize("missing", ["NA", "NaN"])
def test_a_missing_value_is_no_linear_output(file, missing):
    rows = [[cell or missing for cell in row] for row in ROWS]
    examples = read_examples(file(delimited([("source", "tag", "target", "linear"), *rows])))
    assert [example.linear for example in examples] == [example.linear for example in TAGGED]


def test_a_shared_last_word_that_the_targets_keep_is_not_taken_for_a_tag(file):
    lines = "owls can nap\tcan owls nap\nbees will nap\twill bees nap\n"
    with pytest.raises(InputError, match=r"\(nap\) may be tags, or words"):
        read_examples(file(lines))
    examples = read_examples(file(f"source\ttarget\n{lines}"))
    assert [example.source for example in examples] == ["owls can nap", "bees will nap"]
