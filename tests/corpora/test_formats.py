"""Every format, under every packaging, and what happens to broken files."""

import bz2
import gzip
import io
import lzma
import re
import zipfile

import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from structgen.corpora import corpus, open_corpus
from structgen.errors import InputError

SENTENCES = ["Owls fly.", "Bats do too."]
SPEECH = ["owls fly .", "bats do too ."]
SAMPLES = {
    "a.txt": ("  Owls fly.\nBats do too.", SENTENCES),
    "a.train": (
        "= = = childes/a.cha = = =\n*CHI:\tOwls fly. [points]\n[leaves]\n*MOT:\txxx.\n"
        "B:\tBats do too.\n",
        SENTENCES,
    ),
    "a.cha": (
        "@Begin\n@ID:\teng|t|CHI|2;||||Child|||\n"
        "*MOT:\towls\n\tfly .\n*MOT:\tbats do too .\n@End\n",
        SPEECH,
    ),
    "a.csv": (
        "gloss,type,speaker_role,target_child_age,transcript_id\n"
        "owls fly,declarative,Mother,700,1\nbats do too,declarative,Mother,700,1\n",
        SPEECH,
    ),
    "a.tsv": ('id\tText\n1\t"Owls fly.\nBats do too."\n', SENTENCES),
    "a.json": (
        '{"url": "u", "Text": "Owls fly.\\r\\n\\nBats do too."}\n{"text": null}\n',
        SENTENCES,
    ),
    "a.xml": (
        '<?xml version="1.0"?>\n<mediawiki>\n<page><ns>0</ns><revision>\n'
        "<text>Owls [[fly]]. Bats do too.</text></revision></page>\n</mediawiki>\n",
        SENTENCES,
    ),
    "b.xml": (
        '<CHAT>\n<participant id="CHI" role="Child" age="P2Y"/>\n'
        '<u who="MOT"><w>owls</w><w>fly</w></u>\n<u who="MOT"><w>bats do too</w></u>\n</CHAT>\n',
        SPEECH,
    ),
    "wiki_00": ('<doc id="1" title="Owl">\nOwl\nOwls fly. Bats do too.\n</doc>\n', SENTENCES),
    "wiki_01": (
        '{"url": "https://a.org/wiki?curid=1", "title": "Owl", "text": "Owls fly. Bats do too."}\n',
        SENTENCES,
    ),
}
STRUCTURED = sorted(set(SAMPLES) - {"a.txt", "a.train", "a.tsv"})
# A blank line ends a sentence there, so it cannot take every variant.
TREEBANK = (
    "# text = Owls don't.\n1\tOwls\towl\tNOUN\t_\t_\t2\tnsubj\t_\t_\n"
    "2-3\tdon't\t_\t_\t_\t_\t_\t_\t_\tSpaceAfter=No\n2\tdo\tdo\tAUX\t_\t_\t0\troot\t_\t_\n"
    "3\tn't\tnot\tPART\t_\t_\t2\tadvmod\t_\t_\n4\t.\t.\tPUNCT\t_\t_\t2\tpunct\t_\t_\n\n"
    "1\tBats\tbat\tNOUN\t_\t_\t0\troot\t_\t_\n"
)


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def as_parquet(**columns):
    buffer = io.BytesIO()
    parquet.write_table(pyarrow.table(columns), buffer)
    return buffer.getvalue()


PACKINGS = {
    "gz": lambda name, data: (f"{name}.gz", gzip.compress(data)),
    "bz2": lambda name, data: (f"{name}.bz2", bz2.compress(data)),
    "xz": lambda name, data: (f"{name}.XZ", lzma.compress(data)),
    "zip": lambda name, data: ("a.zip", zipped({f"__MACOSX/._{name}": b"\0", f"d/{name}": data})),
}
VARIANTS = {
    "as is": lambda name, data: (name, data),
    "bom": lambda name, data: (name, b"\xef\xbb\xbf" + data),
    "crlf": lambda name, data: (name, data.replace(b"\n", b"\r\n")),
    "blank lines": lambda name, data: (name, b"\n" + data.replace(b"\n", b"\n\n")),
    "upper-case name": lambda name, data: (name.upper(), data),
    **PACKINGS,
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", SAMPLES)
def test_variants_give_the_same_text(save, read, name, variant):
    content, lines = SAMPLES[name]
    assert read(save(*VARIANTS[variant](name, content.encode()))) == lines


@pytest.mark.parametrize("variant", sorted(set(VARIANTS) - {"blank lines"}))
@pytest.mark.parametrize("name", ["a.conllu", "a.txt"])
def test_variants_of_a_treebank_give_the_same_text(save, read, name, variant):
    assert read(save(*VARIANTS[variant](name, TREEBANK.encode()))) == ["Owls don't.", "Bats"]


SAMPLE_IN_FORMAT = {
    "conllu": "a.conllu",
    "text": "a.txt",
    "babylm": "a.train",
    "chat": "a.cha",
    "talkbank-xml": "b.xml",
    "childes-db": "a.csv",
    "csv": "a.tsv",
    "jsonl": "a.json",
    "parquet": "a.parquet",
    "mediawiki": "a.xml",
    "wikiextractor": "wiki_00",
    "wikipedia-text": "a.txt",
}
JUNK = st.binary(max_size=3) | st.text('",;|\t\r\n<>/&{}[]@*:=0é', max_size=3).map(str.encode)


@pytest.mark.parametrize("format", corpus.FORMATS)
@given(
    edits=st.lists(st.tuples(st.integers(0, 999), st.integers(0, 9), JUNK), min_size=1, max_size=3),
    is_stated=st.booleans(),
)
def test_a_damaged_file_is_read_or_refused_by_name(tmp_path_factory, format, edits, is_stated):
    name = SAMPLE_IN_FORMAT[format]
    others = {"parquet": as_parquet(text=SENTENCES), "conllu": TREEBANK.encode()}
    data = others.get(format) or SAMPLES[name][0].encode()
    for position, cut, junk in edits:
        start = position % (len(data) + 1)
        data = data[:start] + junk + data[start + cut :]
    source = tmp_path_factory.getbasetemp() / name
    source.write_bytes(data)
    try:
        outcome = list(open_corpus([source], format=format if is_stated else None).lines())
    except InputError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert outcome.startswith(str(source))
    else:
        assert all(line and line == line.strip() and "\n" not in line for line in outcome)


@pytest.mark.parametrize("name", STRUCTURED)
def test_structured_files_never_pass_as_plain_text(save, read, name):
    content, lines = SAMPLES[name]
    source = save("misnamed.txt", content)
    assert read(source) == lines
    with pytest.raises(InputError, match=r"misnamed\.txt:1: looks like"):
        read(source, format="text")


@pytest.mark.parametrize(
    "format", ["chat", "childes-db", "csv", "jsonl", "parquet", "mediawiki", "wikiextractor"]
)
def test_a_wrong_format_names_the_place(save, read, format):
    with pytest.raises(InputError, match=r"a\.txt:1: "):
        read(save("a.txt", "Owls fly.\n"), format=format)


@pytest.mark.parametrize(
    "line", ["<unk> is a word", "<s> a </s>", "[laughs] yes", "{sic} it", "@you hi", "A:\tyes  no"]
)
def test_odd_plain_text_stays_as_it_is(save, read, line):
    assert read(save("a.txt", line)) == [line]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '{"text": "a"}\n{"text": "b', ":2: broken JSON"),
        ("a.txt", '{"body": "a"}', ":1: has no `text` field, only body"),
        ("a.txt", '[\n  {"text": "a"}\n]', ":1: is not JSON lines"),
        ("a.txt", '{\n  "text": "a"\n}', ":1: is not JSON lines"),
        ("a.json", '{"text": ["a"]}', ":1: `text` is a list"),
        ("a.txt", "<corpus>\n<p>a</p>\n</corpus>", ":1: starts with <corpus>"),
        ("a.xml", "<mediawiki>\n<page>\n</ns>\n", ":3: broken or cut-short XML"),
        ("a.xml", "<mediawiki>\n<page>\n", ":2: broken or cut-short XML"),
        ("wiki_00", '<doc id="1">\nOwls fly.\n', ":1: this <doc> is never closed"),
        ("a.txt", "*MOT:\thi .\n", ":1: has no @Participants"),
        ("a.csv", "gloss,speaker_role\nhi,Mother\n", ":1: no header says which column is 'type'"),
        ("a.txt", b"fine\ncaf\xe9\n", ":2: not UTF-8"),
        ("a.txt", " \n\n", ": no text"),
        ("a.txt.gz", "not gzip", ": damaged"),
        ("a.tar.gz", gzip.compress(b"x"), ": .tar files are not read"),
        ("a.zip", zipped({"b.zip": b""}), "/b.zip: is a zip inside a zip"),
        ("a.parquet", as_parquet(body=["a"]), ": has no `text` field"),
        ("a.parquet", as_parquet(text=["a"])[:-9], ": damaged or cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_bad_input_names_the_place(save, read, name, content, message):
    with pytest.raises(InputError, match=re.escape(name + message)):
        read(save(name, content))


@pytest.mark.parametrize("packing", PACKINGS)
def test_a_truncated_archive_leaves_no_output(cli, save, tmp_path, packing):
    text = "".join(f"line {number}\n" for number in range(30_000))
    name, data = PACKINGS[packing]("a.txt", text.encode())
    outcome = cli("corpus", save(name, data[:-200]), "--out", tmp_path / "out.txt")
    assert outcome.code == 2
    assert f"{name}: damaged" in outcome.err
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_parquet(save, read):
    text = ["Owls fly. Bats do too.\nDiet"]
    web = as_parquet(text=text, url=["https://a.org"])
    wiki = as_parquet(text=text, title=["Owl"], url=["https://en.wikipedia.org/wiki/Owl"])
    assert read(save("web.parquet", web)) == ["Owls fly. Bats do too.", "Diet"]
    assert read(save("wiki.zip", zipped({"wiki.parquet": wiki}))) == SENTENCES


def test_what_in_a_folder_is_not_corpus(cli, save, tmp_path):
    kept = ["b/c4-train.00001-of-00002", "a.txt", "b/AA/wiki_00", "notice_board.txt"]
    about = ["README.md", "LICENSE", "x.index.tsv", "x-index1.txt-p1p9", "dataset_info.json"]
    for name in [*kept, *about, "0types.txt", "a.pdf", ".git/config", "b/c4-validation.txt"]:
        save(f"in/{name}", name)
    outcome = cli("corpus", tmp_path / "in", "--json", "--out", tmp_path / "out.txt")
    assert (tmp_path / "out.txt").read_text().split() == sorted(kept)
    assert {reason: skipped["count"] for reason, skipped in outcome.json["skipped"].items()} == {
        "hidden file": 1,
        "index, licence or metadata file": 6,
        "file of another type": 1,
        "held-out file beside training files": 1,
    }


def test_globs_and_repeats(save, read, tmp_path):
    first, _ = save("x/a[1].txt", "one"), save("x/y/b.txt", "two")
    assert read(f"{tmp_path}/**/*.txt") == read(f"{tmp_path}/**") == ["one", "two"]
    assert read(first, tmp_path) == ["one", "two"]
    with pytest.raises(InputError, match="no such file"):
        open_corpus([first, f"{tmp_path}/*.cha"])


def test_fingerprint_follows_content_and_options(save):
    def fingerprint(name, content="A:\tone two\n", **options):
        return open_corpus([save(name, content)], **options).fingerprint()

    plain = fingerprint("a.txt")
    assert plain == fingerprint("moved/b.txt") == fingerprint("a.txt", seed=3, format="text")
    others = [
        fingerprint("a.txt", "A:\tone too\n"),
        fingerprint("a.train"),
        fingerprint("a.txt", words=2),
        fingerprint("a.txt", words=2, seed=1),
        *(
            fingerprint("a.csv", SAMPLES["a.csv"][0], **options)
            for options in [{}, {"speakers": ["all"]}, {"max_age": 9}, {"age_unit": "months"}]
        ),
    ]
    assert len({plain, *others}) == 1 + len(others)
