# ruff: noqa: RUF001 (Other scripts are meant.)

import collections
import functools
import io
import itertools
import json
import random
import re
import time
import tracemalloc
from xml.sax.saxutils import escape

import pyarrow
import pytest
from pyarrow import parquet

from structgen.corpora import documents, wikidump, wikipedia
from structgen.corpora.sources import Skips, Source
from structgen.edits import write_corpus
from structgen.errors import InputError


def page(*revisions, title="T", namespace=0, extra=""):
    texts = "".join(f"<revision><text>{escape(text)}</text></revision>" for text in revisions)
    return f"<page><title>{title}</title><ns>{namespace}</ns>{extra}{texts}</page>\n"


def dump(*pages, language="en"):
    root = f'<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/" xml:lang="{language}">\n'
    return root + "".join(pages) + "</mediawiki>\n"


def run(reader, content):
    """The kept lines, and the dropped texts by reason."""
    data = content.encode() if isinstance(content, str) else content
    dropped = collections.defaultdict(list)
    skips = Skips(lambda place, reason, text: dropped[reason].append(text))
    return list(reader(Source("in", functools.partial(io.BytesIO, data)), skips)), dropped


def from_markup(markup, language="en"):
    return run(wikipedia.read_mediawiki, dump(page(markup), language=language))[0]


def as_doc(text, title, url):
    doc = f'<doc id="1" url="{url}" title="{title}">\n{title}\n\n{text}\n</doc>\n'
    return run(wikipedia.read_wikiextractor, doc)


def as_json(text, title, url):
    return run(wikipedia.read_wikiextractor, json.dumps({"url": url, "title": title, "text": text}))


def as_parquet(text, title, url):
    stored = io.BytesIO()
    parquet.write_table(pyarrow.table({"url": [url], "title": [title], "text": [text]}), stored)
    return run(documents.read_parquet, stored.getvalue())


def as_text(text, title, url):
    return run(wikipedia.read_wikipedia_text, text)


ARTICLE_FORMS = (as_doc, as_json, as_parquet)
URL = "https://en.wikipedia.org/wiki?curid=1"


@pytest.mark.parametrize(
    ("markup", "sentences"),
    [
        ("'''Owls''' eat [[mouse|mice]] and [[vole]]s.", ["Owls eat mice and voles."]),
        ("Dr. Owl left\nat 3.5 knots. It rained.", ["Dr. Owl left at 3.5 knots.", "It rained."]),
        ("{{Infobox|a={{b}}\n|c=d}}\nOwls fly.{{odd}} Bats do.", ["Owls fly.", "Bats do."]),
        ("{{Odd\n|a=b\n|c=d\n}}'''Owls''' fly.\n{{odd}}\nBats do.", ["Owls fly.", "Bats do."]),
        ("Owls fly. One was seen c. {{odd}}", ["Owls fly."]),
        ("{{About|birds}} Owls fly. {{odd}}", ["Owls fly."]),
        ("Owls<ref name=a/> fly.<ref>{{cite|unclosed</ref><!-- no -->", ["Owls fly."]),
        ("Owls fly.<ref>A.</ref>Bats do {{cn}}.", ["Owls fly.", "Bats do."]),
        ("Owls\n<!-- no -->\n<ref>A.</ref>\nfly.<sup>[1]</sup>", ["Owls fly."]),
        ("[[File:o.jpg|thumb|An [[owl]] sits.]]Owls fly.[[Category:Owls]][[de:E]]", ["Owls fly."]),
        ("Owls [[Image:o.png|left|By [http://a.org Al]]]fly.", ["Owls fly."]),
        ("== Diet ==\nOwls eat.\n* An item.\n{|\n| A cell.\nMore of it.\n|}", ["Owls eat."]),
        ("<table><tr><td>A cell.</td></tr></table>Owls eat.<ul><li>Mice.</li></ul>", ["Owls eat."]),
        ("{|\n| A cell.\n{{end}}\n== Diet ==\nOwls eat.", ["Owls eat."]),
        ("Owls fly.\n== See also ==\nBats fly.\n== Myth ==\nSo.", ["Owls fly.", "So."]),
        ("Owls fly.\n==Notes and References==\n===Books===\nBats fly.", ["Owls fly."]),
        ("Owls ({{IPA|aul}}; {{lang-la|strix}}) fly.", ["Owls fly."]),
        ("'''Al''' {{IPAc-en|a}} ({{lang-la|Alus}}; born 1950) flies.", ["Al (born 1950) flies."]),
        ("Owls fly {{convert|5|to|9|km|mi}} in {{lang|fr|nuit}}.", ["Owls fly 5 to 9 km in nuit."]),
        ("Let <math>x^2</math> grow. It is {{frac|1|2}} long.", ["It is 1/2 long."]),
        ("Then <math>x = 1.</math> Owls fly.", ["Owls fly."]),
        ("Owls&nbsp;&amp; [http://example.org bats] <small>fly</small>.", ["Owls & bats fly."]),
        ("Owls fly. A [[link is broken. Bats fly.", ["Owls fly.", "Bats fly."]),
        (
            "''Strix'''s wings are soft. Some spp. are rare.",
            ["Strix's wings are soft.", "Some spp. are rare."],
        ),
        (
            "See J.-H. Roy, e.g. Owls (2nd Imp. 1990).",
            ["See J.-H. Roy, e.g. Owls (2nd Imp. 1990)."],
        ),
        ("Hoot! was a film. It sold.", ["Hoot! was a film.", "It sold."]),
        ("The kinds are:\n* barn\n* snowy\nAll fly.", ["All fly."]),
        ("Owls fly. They eat\n* mice\n* voles\n\nAll fly.", ["Owls fly.", "All fly."]),
        ("Its lift\n:<math>L</math>\nNewton found is small. Owls fly.", ["Owls fly."]),
        ("It is\n\n:<math>L</math>\n\nwhere l is small.", []),
    ],
)
def test_markup_becomes_sentences(markup, sentences):
    assert from_markup(markup) == sentences


@pytest.mark.parametrize(
    ("markup", "shown"),
    [
        ("10<sup>18</sup>", "10^18"),
        ("3×10<SUP class=a>&minus;4</SUP>", "3×10^−4"),
        ("10<sup>''[[nine|9]]''</sup>", "10^9"),
        ("10{{sup|-7}}", "10^−7"),
        ("4{{e|12}}", "4×10^12"),
        ("{{10^|5}}", "10^5"),
        ("{{val|1.5|e=8|u=kg}}", "1.5×10^8 kg"),
        ("10<sup>6 </sup>mice", "10^6 mice"),
        ("le XIX<sup>e</sup> hibou", "le XIXe hibou"),
        ("7 m&sup2;", "7 m²"),
        ("7 km<sup>2</sup>", "7 km²"),
        ("the 19<sup>th</sup> owl", "the 19th owl"),
        ("<sup>14</sup>C and CO<sub>2</sub>", "¹⁴C and CO₂"),
        ("{{chem|SO|4|2-}}", "SO₄²⁻"),
        ("{{frac|2|3|4}}", "2 3/4"),
        ("{{convert|1|acre}} or {{convert|2|acre|ha|1}}", "1 acre or 2 acres"),
        ("{{convert|3|-|4|kg|lb}} or {{cvt|3|x|4|m}}", "3–4 kg or 3 by 4 m"),
        ("{{convert|5|ft|11|in|cm}}", "5 ft 11 in"),
        ("{{convert|1|ft|2|in|abbr=off}}", "1 foot 2 inches"),
        ("a {{convert|9|mi|km|adj=on}} walk", "a 9-mile walk"),
        ("a {{convert|8|m|ft|adj=mid|-high|sp=us}} wall", "a 8-meter-high wall"),
        ("{{convert|5|in|mm}} or {{convert|1/2|acre}}", "5 inches or 1/2 acre"),
        ("{{convert|3|MT}} or {{convert|2|smi|abbr=off}}", "3 metric tons or 2 statute miles"),
        ("[git://a.org its code] and [tel:555 its keeper]", "its code and its keeper"),
        ("{{convert|-4|C|F}}", "−4 °C"),
        (
            "{{convert|2|e6acre}} or {{convert|7|Moilbbl/d}}",
            "2 million acres or 7 million barrels per day",
        ),
        ("{{convert|6|PD/km2}}", "6 inhabitants per square kilometre"),
        ("{{convert|30|m3/s|cuft/s}}", "30 m³/s"),
        ("{{convert|1|e6t/a}}", "1 million tonnes per year"),
        ("a {{convert|2|e6acre|adj=on}} wood", "a 2-million-acre wood"),
        ("mice{{sic}}{{efn|text=Or voles.}},[3] rats", "mice, rats"),
        ("{{nihongo|Owl|梟|fukurō}}", "Owl (梟, fukurō)"),
        ("{{ill|Al Eule|de|Alfons Eule|lt=Al}} {{As of|2020|5|lc=y}}", "Al as of May 2020"),
        ("{{Template:Nowrap|1=a = b}} {{formatnum:1200}}", "a = b 1200"),
        ("[[fr:Hibou|an owl]] or [[wikt:owl|its name]]", "an owl or its name"),
        ("[[Owls: A Life]] in [[Media:Hoot.ogg|sound]]", "Owls: A Life in sound"),
        ("mice{{citation needed|date=May}}{{sfn|Al|1990}}", "mice"),
    ],
)
def test_what_stands_for_words_becomes_them(markup, shown):
    assert from_markup(f"We saw {markup} today.") == [f"We saw {shown} today."]


GAPS = [
    *("2<sup>n</sup>", "101<sub>2</sub>", "3<sup>1</sup>/<sub>2</sub>", "2<sup>3</sup>5"),
    *("10<sup>6", "3<small>1/2</small>", "3{{frac|1|2}}", "{{val|1.2|0.3}}", "{{su|p=2}}"),
    *("{{convert|4|zork}}", "{{convert|4|m|disp=output only}}", "{{convert|4|ft|3|zork|m}}"),
    *("{{convert|many|m}}", "{{convert|4|m|adj=pre|sea }}", "{{IPA|/a/}}", "{{respell|OWL}}"),
    *(
        "{{odd}}",
        "Owl{{odd}}",
        "{{odd}}s",
        "\n{{odd}}\n",
        "{{cite book|title=Owls}}",
        "{{sic|owel}}",
    ),
    *("{{convert|4|a}}", "{{convert|4|m|0|ft}}", "{{sfrac|1|n+1}}", "[[3]]{{frac|1|2}}"),
    *("{{clarify|text=Owl}}", "{{refnec|Owl}}", "every ({{odd}})th", "Owl, ({{odd}}),"),
    *("{{lang|fr|}}", "{{PAGENAME}}", "{{#expr:1+2}}", "{{{1}}}", "{{harvtxt|Al|1990}}"),
    *("[[de:Eule]]", "[[:de:Eule]]", "[[wikt:owl]]", "[[:Category:Owls]]", "[[Owl#Diet]]"),
    *("{{frac|1|2}}5", "{{convert|4|m|abbr=values}}", "[[Проект:Совы]]", "[sftp://a.org]"),
    '10<span style="vertical-align:super">−6</span>',
    *("[http://a.org]", "[//a.org]", "[[File:O.svg|12px]]", "<chem>H2O</chem>", "<score>c</score>"),
    *(
        "<hiero>G17</hiero>",
        "<maplink zoom=5/>",
        "<odd>a</odd>",
        '<span style="display:none">1</span>',
    ),
]


@pytest.mark.parametrize("gap", GAPS)
def test_a_sentence_with_a_gap_goes_whole(gap):
    assert from_markup(f"Owls fly. We saw {gap} Street. Bats do.") == ["Owls fly.", "Bats do."]
    if "\n" not in gap:
        assert from_markup(f"{gap} Street is near. Bats do.") == ["Bats do."]


@pytest.mark.parametrize(
    "markup",
    ["It is shown in <ref>Al</ref>.", "As {{sfn|Al}} shows, so.", "It follows from ({{odd}})."],
)
def test_a_note_or_an_aside_can_be_a_word(markup):
    assert from_markup(f"{markup} Bats do.") == ["Bats do."]


def test_only_the_last_revision_of_articles_is_read(save, tmp_path):
    pages = [
        page("Moved away.", extra="<redirect />"),
        page("#WEITERLEITUNG [[Owl]] It moved."),
        page("We talk.", namespace=1),
        page("Owls can swim.", "Owls fly."),
        page("Bats swim.", ""),
    ]
    source = save("dump.xml", dump(*pages))
    skipped = write_corpus([source], tmp_path / "out.txt").skipped
    assert (tmp_path / "out.txt").read_text() == "Owls fly.\n"
    assert skipped["redirect"].places == [f"{source}:2", f"{source}:3"]
    assert skipped["earlier revision"].words == 5


@pytest.mark.parametrize(
    "sign",
    [
        *("{{disambiguation}}", "{{Dab|geo}}", "{{Place_name disambiguation}}", "{{hndis|name=A}}"),
        *(
            "{{Template:Disambig}}",
            "{{disambiguation cleanup}}",
            "{{Set index article}}",
            "{{SIA}}",
        ),
        *("{{Ship index}}", "{{Surname}}", "{{given name|Al}}", "{{Schooldis}}", "__DISAMBIG__"),
        *("{{Begriffsklärung}}", "{{homonymie}}", "{{неоднозначность}}", "{{Aimai}}"),
        *("{{Patronymie}}", "{{Однофамильцы}}", "{{人名の曖昧さ回避}}", "{{des}}"),
        "[[Category:Place name disambiguation pages]]",
        *("[[Category:Set_index_articles]]", "[[Category:Begriffsklärung|A]]"),
    ],
)
def test_disambiguation_pages_go(sign):
    kept, dropped = run(wikipedia.read_mediawiki, dump(page(f"Owl has many senses.\n{sign}")))
    assert kept == []
    assert list(dropped) == ["disambiguation page"]


@pytest.mark.parametrize(
    "mention",
    [
        *(
            "{{disambiguation needed}}",
            "{{Italic disambiguation}}",
            "<!-- {{dab}} __DISAMBIG__ -->",
        ),
        *(
            "{{Other uses|Owl (disambiguation)}}",
            "{{Begriffsklärungshinweis}}",
            "{{nota disambigua}}",
        ),
        "[[Category:Word-sense disambiguation]]",
        "\n\nThe word may also refer to:",
    ],
)
def test_an_article_that_mentions_disambiguation_stays(mention):
    assert from_markup(f"Owl may refer to any of 200 birds.\n{mention}") != []


@pytest.mark.parametrize(
    ("title", "opening"),
    [
        ("Owl (disambiguation)", "An owl is a bird."),
        ("Owl", "Owl may refer to:"),
        ("Eule", "Eule steht für:"),
    ],
)
def test_disambiguation_shows_in_the_title_or_the_opening(title, opening):
    text = f"{opening}\n\nIt is also the name of a ship."
    results = [form(text, title, URL) for form in ARTICLE_FORMS]
    for kept, dropped in [*results, run(wikipedia.read_mediawiki, dump(page(text, title=title)))]:
        assert kept == []
        assert dropped["disambiguation page"][0].split() == text.split()


def test_a_dump_gives_the_names_of_its_namespaces():
    names = '<namespace key="6">Fichier</namespace><namespace key="14">Catégorie</namespace>'
    markup = (
        "[[fichier:Hibou.xcf|vignette|Il dort.]]\n[[Bild:H.JPG|Il mange.]]\n"
        "Le hibou vole{{sfn|A}}{{,}}<ref>B</ref> ; il chasse{{refnec}}.\n"
        "Le 1{{e}} dort.\n[[Catégorie:Oiseau|Hibou]]\n== Notes et références ==\nUn livre existe."
    )
    site = f"<siteinfo><namespaces>{names}</namespaces></siteinfo>"
    kept, _ = run(wikipedia.read_mediawiki, dump(site, page(markup), language="fr"))
    assert kept == ["Le hibou vole ; il chasse."]


@pytest.mark.parametrize(
    "link", ["[[Thể_loại:Chim|Cú]]", "[[分類:鳥|梟]]", "[[К:Птицы]]", "[[Imagem:a.stl|Ela come.]]"]
)
def test_a_namespace_is_known_by_its_other_names(link):
    site = '<siteinfo><namespaces><namespace key="14">Thể loại</namespace></namespaces></siteinfo>'
    assert run(wikipedia.read_mediawiki, dump(site, page(f"{link}\nOwls fly.")))[0] == ["Owls fly."]


@pytest.mark.parametrize(
    ("language", "sentences", "space"),
    [
        ("de", ["Im 19. Jahrhundert flog sie z. B. nach Bonn.", "Dann schlief sie."], " "),
        ("ru", ["Сова летает.", "Она ест мышей."], " "),
        ("zh-Hans", ["猫头鹰会飞。", "它吃老鼠！"], ""),
        ("ja", ["「飛ぶ。」と言った。", "梟は鳥だ。"], ""),
        ("hi", ["उल्लू उड़ता है।", "वह चूहे खाता है।"], " "),
        ("ar", ["هل تطير البومة؟", "نعم تطير."], " "),
        ("ka", ["ბუ დაფრინავს.", "ის ჭამს NASA თაგვებს."], " "),
        ("th", ["นกฮูกบินได้"], " "),
    ],
)
def test_sentences_end_as_their_language_has_it(language, sentences, space):
    text = space.join(sentences)
    assert from_markup(text, language) == sentences
    url = f"https://{language.lower()}.wikipedia.org/wiki/A"
    assert as_json(text, "A", url)[0] == sentences


def test_a_language_with_unknown_headings_is_warned_of(caplog):
    from_markup("Die Eule fliegt.", "de")
    assert caplog.text == ""
    from_markup("Bundi huruka.", "sw")
    assert "not known in the language 'sw'" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-8-sig"])
@pytest.mark.parametrize("declared", ["UTF-8", "UTF-16"])
def test_the_bytes_decide_the_encoding(encoding, declared):
    text = f'<?xml version="1.0" encoding="{declared}"?>\r\n' + dump(page("Owls fly to Åre."))
    assert run(wikipedia.read_mediawiki, text.encode(encoding))[0] == ["Owls fly to Åre."]


@pytest.mark.parametrize(
    "sentence",
    [
        *(
            "It has a wingspan of .",
            "With a mass of , it is light.",
            "The Greek word is ; we say owl.",
        ),
        *(
            "It weighs  at most.",
            "It is \xa0km away.",
            'See "" now.',
            "It is called “”.",
            "It is ().",
        ),
        *(
            "So formula_3 is big.",
            "Type codice_12 here.",
            "Al read 's book.",
            ", it had two nests.",
        ),
        *("is left over from a ship.", "It nests at an altitude of above sea level."),
        *("It flies about north of Rome.", "It rises to a height of.", "It built a -long nest."),
        *("It lays between and eggs.", "It has 6 × 1023 atoms.", "It has 2<sup>n</sup> eggs."),
        *("It cost $ million.", "A -wide nest fell.", "It hunts within of its nest."),
        *("It flies up to from home.", "Its mass ranges from in May to in June."),
        *("It is located from the coast.", "It has a moor, of which is land.", "It is °C warm."),
        *(
            "It is long and in diameter.",
            "Its pay was $.",
            "It cost £ today.",
            "It drank a of milk.",
        ),
        *("It is home to the which hunts.", "Al (; an owl (born 1950) flies."),
        *("The was a ship.", "It has a wingspan of\xa0.", "With&nbsp;, it is light."),
        *("The brook runs for through a wood.", "It is located at in Wales."),
    ],
)
def test_an_extractors_gaps_are_found(sentence):
    for form in (*ARTICLE_FORMS, as_text):
        kept, dropped = form(f"Owls hunt mice. {sentence}\nBats do too, at night.", "Owl", URL)
        assert kept == ["Owls hunt mice.", "Bats do too, at night."]
        assert sum(map(len, dropped.values())) == (2 if form is as_doc else 1)


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        (
            "Owls (; ) fly.<br> Bats ( , mammals) fly &amp; eat.",
            ["Owls fly.", "Bats (mammals) fly & eat."],
        ),
        ("Owls (Latin: ; since 1758) fly.", ["Owls (since 1758) fly."]),
        ("It has 10&lt;sup&gt;6&lt;/sup&gt; cells.", ["It has 10^6 cells."]),
        ("Diet\nOwls fly.  Bats do too. They eat:", ["Owls fly.", "Bats do too."]),
        (
            "It ran 4 × 100 m . . . and hit .300 on .NET.",
            ["It ran 4 × 100 m . . . and hit .300 on .NET."],
        ),
        (
            "Owls say `` hoot '' , and fly . Al 's does .",
            ["Owls say `` hoot '', and fly.", "Al 's does."],
        ),
        ("Diet.\nOwls eat mice and voles.", ["Owls eat mice and voles."]),
        ("Owls fly.[2][3] Bats do.[citation needed]", ["Owls fly.", "Bats do."]),
        ("Al (; – 1250) paid £5 (£ in 2020).", ["Al paid £5."]),
        ("It rose roughly from 1 to 2.", ["It rose roughly from 1 to 2."]),
        ("It lies from west to east.", ["It lies from west to east."]),
        ("It has half of per capita pay.", ["It has half of per capita pay."]),
        ("It is what nests are made of.", ["It is what nests are made of."]),
        (
            "Owls ( birds ) fly , and eat . Bats do too .",
            ["Owls (birds) fly, and eat.", "Bats do too."],
        ),
        (
            "owls fly , and eat . bats know what it is of .",
            ["owls fly, and eat.", "bats know what it is of."],
        ),
    ],
)
def test_an_extractors_residue_is_removed(text, sentences):
    for form in (*ARTICLE_FORMS, as_text):
        assert form(text, "Owl", URL)[0] == sentences


def test_an_extracted_articles_headings_and_back_matter_go():
    text = "Biology.\nDiet and range.\nOwls eat mice in many lands.\nReferences.\nAl wrote on it."
    for form in ARTICLE_FORMS:
        assert form(text, "Owl", URL)[0] == ["Owls eat mice in many lands."]


@pytest.mark.parametrize(
    ("heading", "short"),
    [
        ("", "Owls eat mice."),
        ("Early life", "Nobody knows why."),
        ("Early life.", "Al founded Owlton."),
        ("Diet.", "Some can swim."),
    ],
)
def test_a_short_sentence_is_no_heading(heading, short):
    lines = ["Owls live in many lands.", short, "They hunt mostly at night."]
    for form in ARTICLE_FORMS:
        assert form("\n".join([heading, *lines]), "Owl", URL)[0] == lines


class Endless(io.RawIOBase):
    """A file whose start is followed by the same filler for ever."""

    def __init__(self, start, filler):
        self.chunks = itertools.chain([start.encode()], itertools.repeat(filler.encode() * 500))

    def readable(self):
        return True

    def readinto(self, buffer):
        chunk = next(self.chunks)[: len(buffer)]
        buffer[: len(chunk)] = chunk
        return len(chunk)


BIG_PAGE = "<mediawiki><page><title>Big</title><ns>0</ns><revision>"


@pytest.mark.parametrize(
    ("reader", "start", "filler"),
    [
        (wikipedia.read_mediawiki, BIG_PAGE + "<text>", "Owls fly.\n"),
        (wikipedia.read_mediawiki, BIG_PAGE + "<text>", "Owls fly. "),
        (wikipedia.read_mediawiki, BIG_PAGE + "<!--", "Owls fly. "),
        (wikipedia.read_wikiextractor, '<doc id="1" title="Big">\n', "Owls fly.\n"),
    ],
)
def test_an_endless_page_is_refused_by_its_title(monkeypatch, reader, start, filler):
    monkeypatch.setattr(wikidump, "MAX_PAGE_CHARACTERS", 200_000)
    source = Source("in", lambda: io.BufferedReader(Endless(start, filler)))
    with pytest.raises(InputError, match="in:1: the page 'Big' has more than 200,000 characters"):
        list(reader(source, Skips()))


def test_a_long_history_is_read_in_the_memory_of_a_few_revisions():
    data = dump(page(*["Owls swim." * 1000] * 300, "Owls fly.")).encode()
    tracemalloc.start()
    try:
        revisions = wikidump.revisions(Source("in", lambda: io.BytesIO(data)))
        last = [revision.markup for revision in revisions if revision.is_last]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert last == ["Owls fly."]
    assert peak < len(data) / 4


@pytest.mark.parametrize(
    "piece", ["{{a|[[b|", "<a b='", "[http://a ", "<ref>", "{|\n|", " (a", "<!--", "'", " ", "«"]
)
def test_unclosed_markup_takes_little_time(piece):
    started = time.process_time()
    kept = from_markup("Owls fly.\n\n" + piece * (40_000 // len(piece)))
    assert time.process_time() - started < 1
    assert kept == ["Owls fly."]


# Each @ becomes a word of its own.
PROSE = ["@ @ @.", "@ @, @.", "@", "(@ @)", "(@; @)", ".", "\n", "\n\n", "@:", "@ 10<sup>3</sup>"]
MARKUP = [
    *(
        "''@''",
        "[[@]]",
        "[[t|@ @]]",
        "[[de:@]]",
        "[http://a.org @]",
        "{{lang|fr|@}}",
        "{{odd|@|k=@}}",
    ),
    *(
        "{{efn|@ [[@]]}}",
        "<ref>{{cite|title=@}} @</ref>",
        "<!-- @ -->",
        "<math>@</math>",
        "(@ {{odd}})",
    ),
    *("[[File:a.jpg|thumb|@ [[t|@]]]]", "[[Category:@]]", "<gallery>\na.jpg|@\n</gallery>"),
    *("\n== @ ==\n", "\n* @\n", "\n: @.\n", '\n{|\n! @\n|-\n| style="a" | @ || @\n|}\n', "\n @\n"),
    *("\n== References ==\n", "<blockquote>@.</blockquote>", "<nowiki>@</nowiki>", "<b>@</b>"),
]
RESIDUE = [
    "@ of .",
    "@.[1]",
    "(; @)",
    "(@ , @)",
    "formula_1",
    '""',
    "@  @",
    "\nReferences\n",
    "\n@.\n",
    "<br>",
]
DEBRIS = [
    *"{}[]<>|=&;#'\"()*:-. \n\t\ufffc\ufff9²。ǅİ",
    "{{",
    "}}",
    "[[",
    "]]",
    "<ref>",
    "</ref>",
    "<sup>",
    "</sup>",
    "{{convert|1|",
    "{{as of|",
    "&#0;",
    "<ſource>",
]


def generated(rng, pieces, words):
    text = " ".join(rng.choices(pieces, k=rng.randint(1, 30)))
    return re.sub("@", lambda _: f"Word{next(words)}x", text)


def unique_words(*texts):
    return sorted(re.findall(r"Word\d+x", " ".join(texts)))


@pytest.mark.parametrize("seed", range(3))
def test_every_word_is_kept_or_counted_once(seed):
    rng, words = random.Random(seed), itertools.count()
    for _ in range(60):
        old, markup = (generated(rng, PROSE * 3 + MARKUP, words) for _ in range(2))
        sign = rng.choice(["", "", "", "{{dab}}"])
        content = dump(page(old, markup + sign, namespace=rng.choice([0, 0, 0, 4])))
        kept, dropped = run(wikipedia.read_mediawiki, content)
        assert unique_words(*kept, *itertools.chain(*dropped.values())) == unique_words(old, markup)

        text = generated(rng, PROSE + RESIDUE, words)
        kept, dropped = rng.choice([*ARTICLE_FORMS, as_text])(text, "Owl", URL)
        assert unique_words(*kept, *itertools.chain(*dropped.values())) == unique_words(text)


@pytest.mark.parametrize("seed", range(3))
def test_no_markup_crashes_a_reader_or_shows_in_its_lines(seed):
    rng, words = random.Random(seed), itertools.count()
    for _ in range(100):
        text = generated(rng, PROSE + MARKUP + DEBRIS, words).replace(" ", rng.choice([" ", ""]))
        for line in from_markup(text) + as_json(text, "Owl", URL)[0]:
            assert line == " ".join(line.split()) != ""
            assert not re.search(r"\[\[|\{\{|</?[a-z]+>|[\0\ufff9-\ufffc]", line)


def test_the_real_dump_gives_no_redirect_and_no_markup(real_data, tmp_path):
    statistics = write_corpus([real_data / "mediawiki_xml"], tmp_path / "out.txt")
    assert statistics.skipped["redirect"].count == 100
    residue = r"REDIRECT|\[\[|\]\]|\{\{|\}\}|''|</?ref|&\w+;|thumb\||==|formula_\d|\(\)"
    assert re.findall(residue, (tmp_path / "out.txt").read_text()) == []
