"""Sentences and tables as texts in parts. No model is needed."""

import csv
import io
import json
import os
import random
import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from structgen.errors import InputError
from structgen.eval.stimuli.reading import from_file
from structgen.eval.stimuli.results import Results, tabulate
from structgen.eval.stimuli.texts import Cutter
from structgen.tables.formulas import unguarded

ONE, TWO = "The otter swims.", "The otters swim."
THAT, BARE = "We know that it swims.", "We know it swims."


@pytest.fixture
def read(tmp_path):
    def from_text(content, name="a.txt", columns=None, plain=False, **cutting):
        (tmp_path / name).write_text(content)
        return from_file(tmp_path / name, Cutter(**cutting), columns, plain)

    return from_text


def spelt(stimuli):
    return ["".join(text.spelling) for text in stimuli.texts]


def by_word(header, *texts, start=1):
    """A table with a row for each word of each (labels, sentence), and its position last."""
    rows = [
        f"{labels},{word},{position}".lstrip(",")
        for labels, sentence in texts
        for position, word in enumerate(sentence.split(), start)
        if word != "_"
    ]
    return "\n".join([header, *rows]) + "\n"


def without_last_column(table):
    return re.sub(",[^,\n]*$", "", table, flags=re.MULTILINE)


def shuffled(table):
    header, *rows = table.splitlines()
    return "\n".join([header, *random.Random(1).sample(rows, len(rows))])


@pytest.mark.parametrize(
    ("cutting", "text", "parts"),
    [
        ({}, " It  swims,\tit dives. ", ["It", " swims,", " it", " dives."]),
        (
            {"split_punctuation": True},
            '"Don\'t," said Jo\u2014a 3.5% x-ray (twice) .',
            ['"', "Don't", ',"', " said", " Jo", "\u2014", "a", " 3.5%", " x-ray"]  # noqa: RUF005
            + [" (", "twice", ")", " ."],
        ),
        ({"split_punctuation": True}, "狗在叫\uff0c猫在睡。", ["狗在叫", "\uff0c", "猫在睡", "。"]),
        (
            {"boundary": "|"},
            "|The otter |swims|, | it dives|",
            ["The otter", " swims", ",", " it dives"],
        ),
        ({"boundary": " "}, "狗 在  叫 。", ["狗", "在", "叫", "。"]),
    ],
)
def test_a_sentence_is_cut(cutting, text, parts):
    cut = Cutter(**cutting).sentence(text, "here")
    assert [f" {part.text}" if part.follows_space else part.text for part in cut] == parts


@given(st.text("ab ,.'\"-水。|", max_size=20), st.booleans(), st.sampled_from([None, "|"]))
def test_cutting_neither_adds_a_space_nor_loses_one(text, split_punctuation, boundary):
    parts = Cutter(split_punctuation, boundary).sentence(text, "here")
    joined = "".join(f" {part.text}" if part.follows_space else part.text for part in parts)
    assert joined == " ".join(text.replace(boundary or "\0", "").split())


@pytest.mark.parametrize(
    ("words", "join_with", "text"),
    [
        ('It is n\'t ( yet ) here , Jo said " go " .', None, 'It isn\'t (yet) here, Jo said "go".'),
        ("狗 在 DVD 上 。", None, "狗在DVD上。"),
        ("Say 狗 to \uff49\uff54", None, "Say 狗 to \uff49\uff54"),
        ("'Tis .5 - 'sure'", None, "'Tis .5 - 'sure'"),
        ("It swims .", " ", "It swims ."),
        ("walk ed", "", "walked"),
    ],
)
def test_rows_are_joined_as_they_are_spelt(read, words, join_with, text):
    rows = "".join(f"1\t{at}\t{word}\n" for at, word in enumerate(words.split(), 1))
    assert spelt(read(f"item\tzone\tword\n{rows}", join_with=join_with)) == [text]


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a"])
@pytest.mark.parametrize(
    "lines",
    [
        ["While it swam, the kettle boiled.", "Yes, it did, twice."],
        ["It costs 1,000 pounds; we paid.", "It costs 2,500 pounds; we paid."],
        ["狗在叫,猫在睡。", "猫在睡,狗在叫。"],
        ["The word is out", "a sentence ends"],
        ["3 otters swim.", "3 otters swims."],
        ["The", "word", "It was 1984.", "It was 1985."],
    ],
)
def test_plain_sentences_are_no_table(read, name, lines):
    stimuli = read("\n".join(lines), name)
    assert (spelt(stimuli), stimuli.header) == (lines, ())


def test_marks_of_a_boundary_make_no_table(read):
    assert spelt(read("The otter| swims.\nThe otters| swim.", boundary="|")) == [ONE, TWO]


@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
@pytest.mark.parametrize(
    "content",
    [
        f"item\tcondition\tsentence\n1\tone\t{ONE}\n1\ttwo\t{TWO}",
        f"Item, Condition, Sentence\n1, one, {ONE}\n1, two, {TWO}",
        f"My items\n\nitem;text\n1;{ONE}\n2;{TWO}",
        f"1\tone\t{ONE}\n1\ttwo\t{TWO}",
        f"one,{ONE}\ntwo,{TWO}",
        f"Nr,Satz\n1,{ONE}\n2,{TWO}",
        f"sentence\n{ONE}\n{TWO}",
        f'"item" "sentence"\n1 "{ONE}"\n2 "{TWO}"',
        f"item,word,sentence\n1,otter,{ONE}\n2,otters,{TWO}",
        f"sentence,text\n1,{ONE}\n2,{TWO}",
        "item,r2,r1,r3\n1,swims,The otter,.\n2,swim.,The otters,NA",
        "".join(json.dumps({"id": [1], "sentence": text}) + "\n" for text in (ONE, TWO)),
        json.dumps([{"text": ONE}, {"text": TWO, "note": None}], indent=1),
    ],
)
def test_a_table_of_sentences_is_read_whatever_its_name(read, name, content):
    stimuli = read(content, name)
    assert spelt(stimuli) == [ONE, TWO]
    assert len(stimuli.entries) == 2
    assert stimuli.has_word_rows is False


@pytest.mark.parametrize(
    "content",
    [
        by_word("item,word,zone", ("1", ONE), ("2", TWO)),
        by_word("item,word,zone", ("1", ONE), ("2", TWO), start=0),
        by_word("Item,Condition,Token,Position", ("1,a", ONE), ("1,b", TWO)),
        by_word("TEXT,WORD,WNUM", ("1", ONE), ("2", TWO)).replace(",", "  "),
        by_word("sentence,word,position", ("1", ONE), ("2", TWO)),
        by_word("subject,item,word,zone", ("a,1", ONE), ("b,1", "_ otter swims."), ("b,2", TWO)),
        by_word("subject,item,word,zone", ("a,1", ONE), ("b,1", TWO)),
        by_word("item,Sentence,EachWord,WordPosition", (f"1,{ONE}", ONE), (f"1,{TWO}", TWO)),
        by_word("Text,Word,Word_Number", (ONE, "_ otter swims"), (TWO, "_ Otters _")),
        "item,cond,region,text\n1,a,R1,The otter\n1,a,R2,swims.\n1,b,R1,The otters\n1,b,R2,swim.",
    ],
)
def test_a_table_of_words_is_read_in_any_order(read, content):
    for table in (content, shuffled(content)):
        stimuli = read(table)
        assert sorted(spelt(stimuli)) == [ONE, TWO]
        assert len(stimuli.entries) == len(table.splitlines()) - 1
        for cells, text, (at,) in stimuli.entries:
            word = stimuli.texts[text].parts[at].text
            assert word.strip(".").lower() in [cell.strip(".").lower() for cell in cells]


@pytest.mark.parametrize(
    "content",
    [
        without_last_column(by_word("item,word,zone", ("1", ONE), ("2", TWO))),
        without_last_column(by_word("item,cond,word,zone", ("1,a", ONE), ("1,b", TWO))),
        by_word("word,position", ("", ONE), ("", TWO)),
        "item,region,text\n1,subject,The otter\n1,verb,swims.\n2,subject,The otters\n2,verb,swim.",
    ],
)
def test_the_file_gives_the_order_where_no_column_does(read, content):
    assert spelt(read(content)) == [ONE, TWO]


STORY = by_word("story,sentence,word,position", ("1,1", ONE), ("1,2", TWO))
UNNAMED = by_word("item,number,word,zone", ("1,sg", ONE), ("1,pl", TWO))
OMITTED = [("1,with", THAT), ("1,without", "We know _ it swims.")]


@pytest.mark.parametrize(
    ("content", "message", "remedies"),
    [
        (STORY, "a.txt:6: 'otters' has the same", [[ONE, TWO], [f"{ONE} {TWO}"]]),
        (UNNAMED, "as 'otter' on line 3", [[ONE, TWO]]),
        (without_last_column(UNNAMED), "'number' may tell", [[ONE, TWO], [f"{ONE} {TWO}"]]),
        (by_word("item,cond,word,zone", *OMITTED), "a.txt:9: .* no word at 3", [[THAT, BARE]]),
        (
            "item,word,n\n1,swims.,2\n1,It,1",
            "'n' may give the order",
            [["It swims."], ["swims. It"]],
        ),
        ("word,count\nIt,70\nswims,9", "no column says which", [["It swims"], ["It", "swims"]]),
        (f"good\tbad\n{ONE}\t{TWO}", "no header says", [[ONE]]),
        (
            "sentence_id,word,word_id\n1,It,1\n1,is,2\n2,Go,3\n2,on,4",
            "a.txt:4: 'Go' has 'word_id' 3",
            [["It is Go on"], ["It is", "Go on"]],
        ),
        ("id,word\n1,It\n1,is\n2,Go\n2,on", "'id' may", [["It is", "Go on"], ["It is Go on"]]),
        ("item,region,word\n1,1,It\n1,1,is\n1,2,hot", "has the same", [["It is hot"]]),
        (f"context,sentence\n{ONE},{TWO}", "read 'context' first", [[f"{ONE} {TWO}"], [TWO]]),
        (f"sentence,stimulus\n{ONE},{TWO}", "may each hold", [[ONE], [TWO]]),
        (
            "item,region,sentence\n1,1,The otter\n1,2,swims here",
            "whole sentence, or a region",
            [["The otter", "swims here"], ["The otter swims here"]],
        ),
        (
            f"item,sentence,word\n1,{ONE},otter\n1,{ONE},swims.",
            "a.txt:2: .* do not spell",
            [[ONE, ONE], ["otter swims."]],
        ),
    ],
)
def test_what_is_ambiguous_is_refused_and_each_remedy_works(read, content, message, remedies):
    with pytest.raises(InputError, match=message) as refusal:
        read(content)
    offered = re.findall(r"--columns ('[^']*'|\S*[^\s.;])", str(refusal.value))
    offered = [shlex.split(option)[0] for option in offered if "=" in option]
    assert [spelt(read(content, columns=option)) for option in offered] == remedies


@pytest.mark.parametrize("readers", [[""], ["a", "b"]])
def test_one_condition_never_lends_a_word_to_another(read, readers):
    header = "item,complementizer,word,zone"
    texts = [
        (f"{r}{r and n},{labels}", s) for r in readers for n, (labels, s) in enumerate(OMITTED)
    ]
    content = by_word(f"subject,{header}" if any(readers) else header, *texts)
    with pytest.raises(InputError, match="'complementizer' may tell one text from another"):
        read(content)
    columns = "item=item+complementizer" + ("+subject" if any(readers) else "") + ",position="
    assert set(spelt(read(content, columns=columns))) == {THAT, BARE}


@pytest.mark.parametrize(
    "content",
    [
        f"1 one {ONE}\n1 two {TWO}",
        f"1. {ONE}\n2. {TWO}",
        f"a7 one {ONE}\na9 two {TWO}",
        f"{ONE} 1\n{TWO} 0",
        "It 1 1\nswims 2 1",
        "# Results on Monday\n1,Dashed,It\n2,Dashed,swims",
        "# Made today\n# by me\n# at home\n1,It\n2,swims",
        f"one, {ONE}\ntwo, {TWO}",
        f"item condition sentence\n1 one {ONE}",
        f'var items = [\n["one", "DashedSentence", {{s: "{ONE}"}}]];',
        f"# otters 1 one\n{ONE}\n? Does it? Y",
        "Yes,the otter swims.\nNo,the otter dives.",
    ],
)
def test_what_may_be_a_table_is_scored_as_lines_only_on_request(read, content):
    with pytest.raises(InputError, match="add --plain"):
        read(content)
    assert spelt(read(content, plain=True)) == content.splitlines()


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        ("item,word,zone\n1,otter,2\n1,It,NA", None, "a.txt:3: 'zone' is 'NA'"),
        ("item,word,zone\n1,It,1\n,swims,2", None, "a.txt:3: 'item' is empty"),
        ("item,word\n1,It\n2,It\n1,swims", None, "a.txt:4: has the same 'item'"),
        (f"item,sentence\n1,{ONE}\n2,NA", None, "a.txt:3: has no sentence"),
        ("item,word,zone\n1,NA,1\n1,swims,2", None, "a.txt:2: 'word' is NA"),
        ("item,word,zone\n1,swims,3\n1,It,1", None, "a.txt:2: .* missing, or name other"),
        ("item,sentence", None, "has no sentences"),
        ('{"sentence": "It"}', "word=token", "has no column 'token'"),
        ('["It swims."]', None, "expected objects"),
        ('{"sentence": "\\ud83d"}', None, "a.txt:1: holds half"),
        ("a,b\nc,d", "a,b", "or ROLE=COLUMN"),
    ],
)
def test_a_fault_is_located(read, content, columns, message):
    with pytest.raises(InputError, match=message):
        read(content, columns=columns)


@pytest.mark.parametrize(
    "columns", ["word=Value,item=Label+4,position=Parameter", {"word": "3", "item": "Label"}]
)
def test_columns_are_chosen_by_name_or_number(read, columns):
    content = "Label,Parameter,Value,id\nx,1,Yes%2C,7\nx,2,go,7\ny,1,No,7\n"
    assert spelt(read(content, columns=columns)) == ["Yes, go", "No"]


def test_words_without_a_header_need_their_columns_numbered(read):
    content = "swims\t2\t1\nIt\t1\t1"
    with pytest.raises(InputError, match=r"a\.txt:1: .* word=N,item=N,position=N"):
        read(content)
    assert spelt(read(content, columns="word=1,item=3,position=2")) == ["It swims"]


@pytest.mark.parametrize("cells", ["The old otter,swims,here.", "Otters,swim,in the lake."])
def test_one_region_is_never_taken_for_the_sentence(read, cells):
    content = f"item,noun,verb,end\n1,{cells}"
    with pytest.raises(InputError, match=r"regions=A\+B\+C"):
        read(content)
    assert spelt(read(content, columns="regions=noun+verb+end")) == [cells.replace(",", " ")]


def test_readers_whose_outliers_were_dropped_make_one_text(read):
    rng, words = random.Random(0), [f"w{letter}" for letter in "abcdefghij" * 30]
    rows = [
        f"r{reader},{reader // 4},1,{zone},{word}"
        for zone, word in enumerate(words, 1)
        for reader in range(6)
        if rng.random() > 0.05
    ]
    content = "\n".join(["WorkerId,correct,item,zone,word", *rows])
    assert spelt(read(content)) == [" ".join(words)]


def test_a_table_among_comments_is_read_by_its_header(read):
    assert spelt(read(f"# Made today\n# by me\n# at home\n# alone\nid,text\n1,{ONE}")) == [ONE]


def test_a_row_that_is_corrected_is_read(read):
    rows = "item,word,zone\n1,It,1\n1,{},2\n1,swims,3"
    assert spelt(read(rows.format("also"))) == ["It also swims"]
    assert spelt(read(rows.format(""))) == ["It swims"]


def test_a_pipe_is_read_once():
    output, feed = os.pipe()
    os.write(feed, f"item\tsentence\n1\t{ONE}\n".encode())
    os.close(feed)
    assert spelt(from_file(f"/dev/fd/{output}", Cutter())) == [ONE]
    os.close(output)


def test_our_columns_give_way_to_the_users(read):
    stimuli = read("row,Bits,word,bits_,sentence,x,x\n007,-1.50,+RC,NA,It swims.,1,2")
    scored = {"words": ["It", "swims."], "bits": [1, 2], "word_bits": [3, 4], "flags": [None] * 2}
    results = tabulate(stimuli, {None: [scored]})
    assert results.as_csv().decode().splitlines()[::2] == [
        "row,Bits,word,bits_,sentence,x,x,structgen_row,position,structgen_word,structgen_bits,"
        "word_bits,flag",
        "007,-1.50,'+RC,NA,It swims.,1,2,1,2,swims.,2,4,",
    ]
    assert results.records()[0].items() >= {"word": "+RC", "x": "1", "x.1": "2"}.items()


@given(st.text("'=+-@1a.,\" \n\r", max_size=6))
def test_a_cell_is_no_formula_and_can_be_restored(cell):
    written = Results(["a", "b"], [[cell, 1]]).as_csv().decode()
    _, (saved, _) = csv.reader(io.StringIO(written, newline=""))
    assert unguarded(saved) == cell
    assert not re.match(r"\s*([=@]|[-+].*[a=+@])", saved)


def test_natural_stories_are_the_same_in_both_orders(real_data):
    stories, by_name = (
        from_file(real_data / "natural_stories" / name, Cutter())
        for name in ("all_stories.tok", "processed_wordinfo.tsv")
    )
    lines = (real_data / "natural_stories/all_stories.tok").read_text().splitlines()[1:]
    assert " ".join(spelt(stories)) == " ".join(line.split("\t")[0] for line in lines)
    assert (len(stories.texts), sorted(spelt(by_name))) == (10, sorted(spelt(stories)))


def test_a_condition_in_a_merged_cell_does_not_part_a_text(read):
    table = "item,condition,word\n1,a,The\n1,{0},otter\n1,{0},swims.\n"
    with pytest.raises(InputError, match=r"a\.txt:3: 'condition' is empty"):
        read(table.format(""))
    assert spelt(read(table.format("a"))) == [ONE]


@pytest.mark.parametrize(
    "table",
    [
        '"sentence" "rating"\n"1" "{}" 2\n"2" "{}" NA\n',
        '"sentence"\n"1" "{}"\n"2" "{}"\n',
        "0\n{}\n{}\n",
        ",0\n0,{}\n1,{}\n",
        "sentence,rating\n{},1\n{},2\nNote: mine.,\n",
    ],
)
def test_what_stands_around_the_sentences_is_not_scored(read, table):
    assert spelt(read(table.format(ONE, TWO), "a.csv")) == [ONE, TWO]
