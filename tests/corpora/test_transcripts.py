import contextlib
import csv
import difflib
import itertools
import lzma
import re
import tracemalloc

import pytest
from etils import epath
from hypothesis import given
from hypothesis import strategies as st

from structgen.corpora import corpus, open_corpus, talkbank_xml, transcripts
from structgen.corpora.chat import read_chat
from structgen.corpora.sources import Location, Skips, readable
from structgen.corpora.talkbank_xml import read_talkbank_xml
from structgen.edits import write_corpus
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


def family(*headers, tiers=()):
    """A transcript of a mother and those that `headers` add, as (code, role, age) or verbatim."""
    lines = [
        header if isinstance(header, str) else "@ID:\teng|toy|{0}|{2}||||{1}|||".format(*header)
        for header in (("MOT", "Mother", ""), *headers)
    ]
    return "\n".join(["@Begin", *lines, "*MOT:\thello .", *tiers, "@End", ""])


def xml(*utterances, child='age="P2Y6M"', session=""):
    return "\n".join(
        [
            '<?xml version="1.0" encoding="UTF-8"?>',
            f'<CHAT\n xmlns="http://www.talkbank.org/ns/talkbank" {session}><Participants>',
            f'<participant id="CHI" role="Target_Child" {child}/>',
            '<participant id="BRO" role="Brother" age="P4Y"/>',
            '<participant id="MOT" role="Mother"/></Participants>',
            *utterances,
            "</CHAT>",
        ]
    )


def account(source, **options):
    """The kept lines, and the (reason, text) of all that is dropped."""
    kept, dropped = [], []
    lines, _ = corpus.read(open_corpus([source], **options), lambda _, *rest: dropped.append(rest))
    with contextlib.suppress(corpus.NoText):
        kept.extend(lines)
    return kept, dropped


def age_of(path):
    (source,) = readable([Location(epath.Path(path))])
    (transcript,) = (
        read_talkbank_xml(source) if path.suffix == ".xml" else read_chat(source, Skips())
    )
    return transcript.age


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


@pytest.mark.parametrize("column", [0, 2, 4])
def test_a_gloss_with_line_breaks_is_whole_and_a_stray_quote_joins_no_rows(save, column):
    def row(gloss, *others):
        cells = list(others or ("question", "Mother", "900", "1"))
        return ",".join([*cells[:column], gloss, *cells[column:]])

    header = row("gloss", "type", "speaker_role", "target_child_age", "transcript_id")
    glosses = ['"is it\r\n\r\na kite"', '"open', 'a 5" nail', '"say\n""up"""', '"cut']
    kept, dropped = account(save("a.csv", "\n".join(["Kite talk,,", header, *map(row, glosses)])))
    assert kept == ["is it a kite ?", "a 5 nail ?", "say up ?"]
    malformed = [("malformed utterance", row(gloss)) for gloss in ('"open', '"cut')]
    assert dropped == [("title above the header", "Kite talk"), *malformed]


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


def test_thousands_separators_that_are_unambiguous(save, read):
    source = save("a.csv", aged('"1,240.5"', '"1.240,5"', "1\u202f240.5", "1240\uff0e5"))
    assert len(read(source, min_age=1240.5, max_age=1240.5)) == 4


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


@pytest.mark.parametrize(
    ("days", "spellings"),
    [
        (730.5, ["2;", "2", "2.", "02;00.00", "2;??", "2-3", "2 to 3", "2 years", "24-30 months"]),
        (913.125, ["2;6", "2;06.", " 2; 06 .", "2:06", "P2Y6M", "2;6.\u20133;0.", "2;6-8", "30m"]),
        (429.125, ["1;2.3", "1;02.03.", "1;02,03", "1;02.03 - 1;05.", "P1Y2M3DT0H0M0S"]),
        (3, ["0;00.03", "P3D"]),
        (0, ["0;00. - 0;03."]),
        (None, ["", "?", "?;?.?", "0;", "0;0", "0;00.00", "-", "NA", "unknown", "P0Y0M0D"]),
    ],
)
def test_spellings_of_an_age(save, caplog, days, spellings):
    for written in spellings:
        assert age_of(save("a.cha", chat(written))) == days, written
    assert not caplog.text


@pytest.mark.parametrize("written", ["2.6", "2 6", "two", "14-MAR-2001"])
def test_an_unclear_age_is_named_and_not_guessed(save, caplog, written):
    assert age_of(save("a.cha", chat(written))) is None
    assert f"a.cha:5: cannot read the age '{written}'" in caplog.text


CHI = ("CHI", "Target_Child", "")
BORN = "@Birth of CHI:\t28-FEB-2000"


@pytest.mark.parametrize(
    ("headers", "days"),
    [
        (["@Age of CHI:\t1;", CHI], 365.25),
        ([CHI, BORN, "@Date:\t01-Mar-2001", "@Date:\t01-JAN-2003"], 367),
        ([("CHI", "Child", "2;"), BORN, "@Date:\t01-MAR-2001"], 730.5),
        ([CHI, BORN, "@Date:\t01-MAR-1999"], None),
        ([CHI, "@Birth of CHI:\t01-JAN-1982", "@Date:\t01-JAN-1984"], None),
        ([("ANN", "Target_Child", "1;"), ("CHI", "Target_Child", "2;")], 730.5),
        ([CHI, ("ANN", "Target_Child", "4;"), ("BEN", "Target_Child", "2;")], 730.5),
        ([CHI, ("ANN", "Child", "1;"), ("BRO", "Brother", "1;")], None),
        ([("PAR", "Participant", "4;")], 1461),
    ],
)
def test_whose_age_a_transcript_has(save, headers, days):
    assert age_of(save("a.cha", family(*headers))) == days


@pytest.mark.parametrize(
    ("is_child", "speakers"),
    [
        (True, [("Sister", "1;07."), ("Student", "12;11."), ("Relative", "3;0-4;0"), ("", "2;")]),
        (True, [("Boy", ""), ("Girl", "0;"), ("Playmate", ""), ("Child", "15;")]),
        (False, [("Brother", "13;"), ("Girl", "17;"), ("Sibling", ""), ("Friend", "0;00.00")]),
        (False, [("Father", "2;06."), ("Investigator", "2;06."), ("Teenager", "")]),
    ],
)
def test_who_is_a_child(save, read, is_child, speakers):
    for role, age in speakers:
        source = save(
            "a.cha", family(("CHI", "Child", "2;"), ("X", role, age), tiers=["*X:\tme ."])
        )
        assert ("me ." not in read(source)) == is_child, role
        assert read(source, speakers=["X"]) == ["me ."]


def test_turkish_has_its_own_lower_case(save, read):
    content = family("@Languages:\ttur, eng", tiers=["*MOT:\tIrmak \u0130zmir ."])
    assert read(save("a.cha", content), max_age=None)[1] == "\u0131rmak izmir ."


def test_xml_gives_what_its_chat_gives(save):
    pairs = {
        "&-um goin(g) ice+cream wanna [: want to] 0it +..?": '<w type="filler">um</w>'
        '<w>goin<shortening>g</shortening></w><w>ice<wk type="cmp"/>cream</w>'
        '<w>wanna<replacement><w>want</w><w>to</w></replacement></w><w type="omission">it</w>'
        '<t type="trail off question"/>',
        "<no:w xx@k> [= a b] &*BRO:yes !": '<g><w>no<p type="drawl"/>w<mor><stem>now</stem></mor>'
        '</w>\n<w formType="kana">xx</w><ga type="explanation">a b</ga></g>'
        '<e><otherSpokenEvent who="BRO" said="yes"/></e><t type="e"/><a type="actions">sits</a>',
        "an xxx .": '<w>an</w><w untranscribed="unintelligible">xxx</w><t type="p"/>',
    }
    tiers = [f"*MOT:\t{text}" for text in pairs]
    elements = [f'<u who="MOT">{content}</u>' for content in pairs.values()]
    kept, dropped = account(save("a.xml", xml(*elements, '<u who="BRO"><w>me</w></u>')))
    assert kept == ["going ice cream wanna ?", "now xx !"]
    assert (kept, dropped) == account(save("a.cha", chat("2;06.", *tiers, "*KID:\tme .")))


def test_a_recording_in_both_formats_is_refused(save, read, tmp_path):
    save("xml/a.xml", xml('<u who="MOT"><w>hi</w></u>'))
    save("other/a.cha", chat("3;", "*MOT:\tbye ."))
    assert read(tmp_path) == ["hi .", "bye ."]
    save("chat/a.cha", chat("2;06.", "*MOT:\thi ."))
    with pytest.raises(InputError, match="look like one recording"):
        read(tmp_path)


def test_ages_in_xml(save):
    assert age_of(save("a.xml", xml())) == 913.125
    born = xml(child='birthday="2000-02-28"', session='Date="2001-03-01"')
    assert age_of(save("a.xml", born)) == 367


def test_the_remedy_for_xml_works(save, read):
    content = xml('<u who="MOT"><w>hi</w></u>')
    with pytest.raises(InputError, match=r"looks like talkbank-xml, not text\. Leave out --format"):
        read(save("a.xml", content), format="text")
    assert read(save("a.txt", content.replace("\n", " "))) == ["hi ."]
    for broken in (content[:-4], content.replace("<w>hi</w>", "<g>" * 2000 + "</g>" * 2000)):
        with pytest.raises(InputError, match=r"a\.xml: broken XML"):
            read(save("a.xml", broken))


def aged(*ages):
    return table(*(f"{i},1,MOT,Mother,{age},declarative,n{i}" for i, age in enumerate(ages)))


@pytest.mark.parametrize(
    "ages", [(20, 30, 9000), (20, 336, 336, 336), (20, 310, 336), (200, 250, 400), (14,)]
)
def test_outliers_neither_decide_the_unit_nor_overrule_it(save, read, ages):
    source = save("a.csv", aged(*ages))
    with pytest.raises(InputError, match=r"could be months .* --age-unit"):
        read(source)
    in_months = [f"n{i} ." for i, age in enumerate(ages) if age <= 240]
    assert read(source, age_unit="months", max_age=7305) == in_months


def test_ages_that_can_only_be_days(save, read, caplog):
    assert read(save("a.csv", aged(400, 270, 330))) == ["n1 .", "n2 .", "n0 ."]
    source = save("a.csv", aged(900, 45, 700, 0))
    assert read(source) == ["n1 .", "n2 .", "n0 ."]
    assert "a.csv:5: skipped: transcript without the child's age" in caplog.text
    assert read(source, age_unit="months") == ["n1 ."]
    assert "looks like days" in caplog.text


def test_babylm_lines_keep_their_case_and_punctuation(save):
    content = [
        "[opens the door]",
        "*MOT:\tLook, ⌈2Teddy⌉2 has ice+cream@f [points] [+ bch]!",
        "%add:\tFather",
        "][sits down]",
        "*mo2:\t&um it's 3:30 +...",
        "*CHI:\t[laughs].",
        "*CHI:\tmy [cut off",
        "= = = Three Bears = = =",
        "[Not a comment]",
        "_BOOK_TITLE_ : Tales.txt.out",
    ]
    kept, dropped = account(save("childes.train", "\n".join(content)))
    assert kept == ["Look, Teddy has ice cream !", "it's 3:30 ...", "[Not a comment]"]
    assert [text for _, text in dropped] == [
        *("opens the door", "points", "Father", "sits down", "um", "laughs", "my [cut off"),
        *("Three Bears", "Tales.txt.out"),
    ]


CHAT_FORMS = [
    *("W", "W W", "&-W", "&+W", "&W", "&=W", "&=0W", "&*FAT:W", "0W", "W-0W", "°&-W°", "↫W↫W"),
    *("W@c", "W@s:eng+fra", "W$n", "W+W", "W_W", "W@l+W@l", "⌈2W⌉2", "ΫWΫ", "“W”", "W,W", "W。W"),
    *("[: W W]", "[= W]", "[=! W]", "[% W]", "[^ W]", "((W))", "(W)", "#W", "<W W> [//]"),
    *("xxx", "0", "(.)", "[/]", '+"', "\x151_2\x15", *"?[]\x15&↫•"),
]
XML_FORMS = [
    *("<w>W</w>", '<w type="filler">W</w>', '<w type="omission">W</w>', "<w>xxx</w>"),
    *("<w>W<replacement><w>W</w></replacement></w>", "<g><w>W</w><ga>W W</ga></g>"),
    *("<e><happening>W</happening></e>", '<e><otherSpokenEvent said="W"/></e>', "<pause/>"),
]
LAYOUTS = {
    "a.cha": (
        CHAT_FORMS,
        ["*MOT:\t{} .", "*CHI:\t{}", "*FAT:\tW\n\t{} ?", "*MOT {}", "%mor:\tn|x\n\tv|y"],
        lambda age, lines: chat(age, *lines),
    ),
    "a.csv": (
        CHAT_FORMS,
        ['1,1,MOT,Mother,AGE,question,"{}"', '2,1,CHI,Child,AGE,x,"{}"', "1,x,A,B,9,x,{}", "1,{}"],
        lambda age, lines: table(*lines).replace("AGE", age and f"{age}00"),
    ),
    "a.xml": (
        XML_FORMS,
        ['<u who="MOT">{}<t type="p"/></u>', '<u who="BRO">{}</u>'],
        lambda age, lines: xml(*lines, child=age and f'age="P{age}Y"'),
    ),
    "a.train": (
        CHAT_FORMS,
        ["*MOT:\t{}.", "[W W]", "%add:\tW", "= = = W = = =", "A:\tW", "W {}"],
        lambda _, lines: "\n".join(["= = = childes/a.cha = = =", *lines]),
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
@given(data=st.data(), age=st.sampled_from(["3", "3", "3", "40", ""]))
def test_each_word_is_kept_or_counted_once(tmp_path_factory, name, data, age):
    forms, frames, file = LAYOUTS[name]
    utterance = st.lists(st.sampled_from(forms), max_size=8).map(" ".join)
    lines = data.draw(st.lists(st.builds(str.format, st.sampled_from(frames), utterance)))
    numbers = itertools.count()
    content = re.sub("W", lambda _: f"q{next(numbers)}z", file(age, lines))
    source = tmp_path_factory.getbasetemp() / name
    source.write_text(content)
    kept, dropped = account(source, age_unit="days")
    accounted_for = re.findall(r"q\d+z", " ".join([*kept, *(text for _, text in dropped)]))
    assert sorted(accounted_for) == sorted(re.findall(r"q\d+z", content))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.cha", chat("2;", "*MOT:\ta" + "\n\tmore" * 100), "a.cha:7: an utterance .* 200 char"),
        ("a.cha", chat("2;", *["*MOT:\ta ."] * 50), "a transcript .* 20 utterances"),
        ("a.csv", table(*[f"1,1,A,B,900,x,{'a' * 150}"] * 9), "a.csv:8: .* 1,000 characters"),
        ("a.xml", xml("<u>" + "<pause/>\n" * 200 + "</u>"), "the XML of an utterance .* 1,000"),
    ],
    ids=["utterance", "utterances", "characters", "xml"],
)
def test_limits(save, read, monkeypatch, name, content, message):
    monkeypatch.setattr(transcripts, "MAX_UTTERANCE_CHARACTERS", 200)
    monkeypatch.setattr(transcripts, "MAX_TRANSCRIPT_UTTERANCES", 20)
    monkeypatch.setattr(transcripts, "MAX_TRANSCRIPT_CHARACTERS", 1000)
    monkeypatch.setattr(talkbank_xml, "MAX_ELEMENT_CHARACTERS", 1000)
    with pytest.raises(InputError, match=message):
        read(save(name, content))


@pytest.mark.parametrize("name", ["a.cha", "a.csv"])
def test_speech_waits_on_disk(save, name):
    speech = "a" * 10_000
    rows = (f"{number},1,MOT,Mother,900,x,{speech}" for number in range(400))
    content = chat("2;", f"*MOT:\t{speech}") * 400 if name == "a.cha" else table(*rows)
    lines = open_corpus([save(name, content)]).lines()
    tracemalloc.start()
    count = sum(1 for _ in lines)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 400
    assert peak < len(content) / 2


@pytest.mark.parametrize(
    ("tiers", "kept", "lost"),
    [
        (["*MOT:\tis the cup that", "you broke red ?"], ["is the cup that you broke red ?"], ""),
        (["*MOT:\tis the", "cup (.)", "", "\tthat you", "broke ? [+ a] \x151_2\x15"],
         ["is the cup that you broke ?"], ""),
        (["*MOT:\tis the cup that", "you broke"], [], "is the cup that you broke"),
        (["*MOT:\tlook . [+ a]", "tape ends here ."], ["look ."], "tape ends here ."),
        (["*MOT:\tlook", "FAT: at what ?"], ["look ."], "FAT: at what ?"),
        (["*MOT:\tlook .", "%com:\tshe points", "at it ."], ["look ."], "at it ."),
        (["*CHI:\tI want", "the cup ."], [], ""),
    ],
)  # fmt: skip
def test_a_line_that_lacks_its_indentation_never_leaves_half_an_utterance(
    save, tmp_path, tiers, kept, lost
):
    source = save("a.cha", chat("2;", *tiers, "*MOT:\tyes ."))
    skipped = write_corpus([source], tmp_path / "out.txt").skipped
    assert (tmp_path / "out.txt").read_text().splitlines() == [*kept, "yes ."]
    assert ("malformed utterance" in skipped) == bool(lost)
    if lost:
        write_corpus([source], tmp_path / "again.txt", dropped=tmp_path / "dropped.tsv")
        assert lost in (tmp_path / "dropped.tsv").read_text()


def test_a_transcript_that_is_cut_short_loses_its_unfinished_utterance(save, read):
    whole = chat("2;", "*MOT:\tyes .", "*MOT:\tis the cup red ?")
    assert read(save("a.cha", whole[: whole.index(" red")])) == ["yes ."]
    assert read(save("b.cha", whole[: whole.index("@End")])) == ["yes .", "is the cup red ?"]
