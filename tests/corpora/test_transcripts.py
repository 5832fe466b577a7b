import csv
import difflib
import lzma

import pytest
from hypothesis import given
from hypothesis import strategies as st

from structgen.corpora import transcripts, write_corpus
from structgen.errors import InputError


def chat(age, *tiers):
    headers = [
        "@UTF8",
        "@Begin",
        "@Participants:\tCHI Pia Target_Child, MOT Mother ,\n\tFAT Father, KID Child",
        f"@ID:\teng|toy|CHI|{age}|female|||Target_Child|||",
        "@ID:\teng|toy|MOT|31;||||Mother|||",
    ]
    return "\n".join([*headers, *tiers, "@End", ""])


def table(*rows):
    header = "transcript_id,utterance_order,speaker_code,speaker_role,target_child_age,type,gloss"
    return "\n".join([header, *rows, ""])


@pytest.mark.parametrize(
    ("utterance", "line"),
    [
        ("Where's Teddy goin(g)? \x15120_480\x15", "where's teddy going ?"),
        ("look . 120_480", "look ."),
        ("<the red> [//] the blue one [/] one .", "the red the blue one one ."),
        ("<I think> [/-] come on !", "i think come on !"),
        ("no [x 3] , <sit down> [x 2] .", "no sit down ."),
        ("&-um (.) &+b &=laughs it's (1.5) a &uh bird .", "it's a bird ."),
        ("ice+cream and thank_you and no-no .", "ice cream and thank you and no-no ."),
        ("gimme [: give me] 0the ba:ll@c [=! is it xxx?] . [+ bch]", "gimme ball ."),
        ('+" say “hi” +...', "say hi ."),
        ("+< is it +//?", "is it ?"),
        ("↑wow ⌈rhi^no⌉ ‡ ↫c-c↫café", "wow rhino café ."),
        ("awww .", "awww ."),
    ],
)
def test_cleaning(utterance, line):
    assert transcripts.clean(utterance) == line


@pytest.mark.parametrize("utterance", ["a xxx .", "<yyy> [?] .", "www.", "hi Dwww .", "0 [=! x] ."])
def test_utterances_that_give_no_line(utterance):
    with pytest.raises(transcripts.Unusable):
        transcripts.clean(utterance)


@given(st.lists(st.sampled_from([*"ab '[]<>()&+_@:.?0\x15", "[/]", "(.)"])).map("".join))
def test_no_notation_survives(utterance):
    try:
        *words, mark = transcripts.clean(utterance).split(" ")
    except transcripts.Unusable:
        return
    assert mark in ".?!"
    assert all(word and set(word) <= set("ab'0") for word in words)


def test_transcripts_of_both_formats_are_ordered_by_age(save, read, tmp_path):
    save("a.cha", chat("3;00.", "*MOT:\tthree\n\tyears .", "%mor:\tn|year\n\tmore", "*CHI:\tme ."))
    save("b.cha", chat("0;9.02", "*FAT:\tnine months .", "*KID:\tme too ."))
    save("c.cha", chat("6;00.00", "*MOT:\ttoo old ."))
    save("d.cha", chat("", "*MOT:\tundated ."))
    save(
        "e.csv",
        table(
            "7,10,MOT,Mother,730.5,imperative_emphatic,two_years",
            "7,9,MOT,Mother,730.5,trail off question,Is it",
            "7,11,CHI,Target_Child,730.5,declarative,me",
        ),
    )
    young = ["nine months .", "is it ?", "two years !", "three years ."]
    assert read(tmp_path) == young
    assert read(tmp_path, max_age=None) == [*young, "too old .", "undated ."]
    assert read(tmp_path, min_age=730.5, max_age=730.5) == young[1:3]
    assert read(tmp_path, speakers=["Father", "kid"]) == ["nine months .", "me too ."]
    assert len(read(tmp_path, speakers=["all"])) == 7


def test_joined_transcripts_keep_their_own_ages(save, read):
    joined = chat("2;00.", "*MOT:\tlater .") + chat("1;00.", "*MOT:\tearlier .")
    assert read(save("both.cha", joined)) == ["earlier .", "later ."]


@pytest.mark.parametrize(
    ("name", "content", "lines"),
    [
        ("a.cha", chat("2;", "*MOT:\tone .", "*MOT:\ta [b .", "*MOT c", "*MOT:\ttwo ."), [8, 9]),
        (
            "a.csv",
            table(
                "1,1,MOT,Mother,900,declarative,one",
                '1,2,MOT,"Mother,900,declarative,lost',
                "1,3,MOT,Mother,soon,declarative,lost",
                "1,4,MOT,Mother,900,declarative,two",
            ),
            [3, 4],
        ),
    ],
)
def test_a_malformed_utterance_is_counted_and_located(save, tmp_path, name, content, lines):
    source = save(name, content)
    skipped = write_corpus([source], tmp_path / "out.txt").skipped["malformed utterance"]
    assert (tmp_path / "out.txt").read_text() == "one .\ntwo .\n"
    assert sorted(skipped.places) == [f"{source}:{line}" for line in lines]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(",", ";").replace(".5", ",5"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", ", "),
        lambda text: text.replace("900.5", "9.005E+02"),
        str.upper,
        lambda text: "Utterances,,\n,,\n" + text,
    ],
)
def test_tables_as_spreadsheets_save_them(save, read, change):
    content = table("1,1,MOT,Mother,900.5,question,more", "1,2,PIA,Child,900.5,question,me")
    assert read(save("a.csv", change(content))) == ["more ?"]


def test_ages_that_could_be_months_are_not_guessed(save, read):
    source = save("a.csv", table("1,1,MOT,Mother,24,question,yes", "2,1,MOT,Mother,80,question,no"))
    with pytest.raises(InputError, match="--age-unit"):
        read(source)
    assert read(source, age_unit="months") == ["yes ?"]
    assert read(source, age_unit="days") == ["yes ?", "no ?"]


def test_a_thousands_separator_is_not_taken_for_a_decimal_mark(save, read):
    content = table("1,1,MOT,Mother,900,question,a", '2,1,MOT,Mother,"2,300",question,b')
    with pytest.raises(InputError, match=r"a\.csv:3: .* thousands separators"):
        read(save("a.csv", content))


def test_options_on_the_command_line(cli, save):
    source = save("a.cha", chat("1;06.", "*MOT:\tmum .", "*FAT:\tdad .", "*CHI:\tme ."))
    assert cli("corpus", source, "--speakers", "FAT,chi", "--max-age", "18m").out == "dad .\nme .\n"
    assert "under 730.5 days: 1" in cli("corpus", source, "--min-age", "2y").err
    assert "Did you mean 'mother'" in cli("corpus", source, "--speakers", "Mothr").err
    assert "only to CHAT" in cli("corpus", save("a.txt", "hi"), "--speakers", "MOT").err


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("Brown_adam01", "Brown/Adam/adam01"),
        ("Braunwald_020501", "Braunwald/020501"),
        ("Providence_nai01", "Providence/Naima/nai01"),
    ],
)
def test_real_transcripts_agree_with_an_independent_cleaning(real_data, read, name, source):
    with (real_data / "childes/aochildes_approx.index.tsv").open() as index:
        rows = {row["source"]: row for row in csv.DictReader(index, delimiter="\t")}
    row = rows[f"cha:{source}.cha"]
    text = lzma.decompress((real_data / "childes/aochildes_approx.txt.xz").read_bytes()).decode()
    reference = text.splitlines()[int(row["first_line"]) - 1 :][: int(row["n_lines"])]
    lines = read(real_data / f"chat/{name}.cha")
    assert len(lines) == len(reference)
    # The reference also respells some words, and ends unfinished utterances with "?".
    assert difflib.SequenceMatcher(None, reference, lines, autojunk=False).ratio() > 0.97
