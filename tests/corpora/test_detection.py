"""Files that are not text, the remedies that refusals give, and BabyLM's layouts."""

import bz2
import gzip
import io
import re
import zipfile

import pytest

from structgen import InputError


def zipped(*names):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in names:
            archive.writestr(name, f"{name}\n")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        ("{\\rtf1\\ansi\n\\f0 Owls fly.\\\n}", "RTF"),
        ("%PDF-1.4\n1 0 obj\n", "a PDF"),
        ("%!PS-Adobe-3.0\n", "PostScript"),
        ("\ufeff\n<!DOCTYPE html>\n<title>Owls</title>", "HTML"),
        ("<!-- saved\nfrom a page -->\n<HTML lang=en>Owls fly.", "HTML"),
        ('<?xml version="1.0"?>\n<html><p>Owls</p></html>'.encode("utf-16"), "HTML"),
        ('<?xml version="1.0"?>\n<TEI>\nOwls fly.\n</TEI>', "XML other than"),
        (zipped("[Content_Types].xml", "word/document.xml"), "a Word"),
        (zipped("mimetype", "content.xml"), "OpenDocument"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "a Word"),
        (zipped("a.txt"), "a zip archive"),
        (gzip.compress(b"Owls"), "gzip"),
        (bz2.compress(b"Owls"), "bzip2"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ('[{"text": "Owls"}]', "jq -c '.[]'"),
        ('[\n "Owls fly.",\n "Bats too."\n]', "jq -r '.[]'"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "bytes",
)
def test_what_is_not_text_is_refused_under_any_name_and_format(save, read, content, kind):
    for name, format in [("a.txt", None), ("a", "text"), ("a.csv", None), ("a.parquet", None)]:
        with pytest.raises(InputError, match=re.escape(kind)) as refusal:
            read(save(name, content), format=format)
        assert "--format" not in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "% a note\n\\documentclass{article}"),
        ("a.txt", "1\n00:00:01,000 --> 00:00:02,500\nOwls fly."),
        ("a.txt", "HTTP/1.1 200 OK\n<html>"),
        ("a.txt", "<p>Owls fly."),
        ("a.txt", "<corpus>\nOwls fly.\n</corpus>"),
        ("a.txt", 'A record looks so:\n{"text": "Owls"}'),
        ("a.txt", "@Begin\n*MOT:\tOwls fly .\n@End"),
        ("a.txt", "*MOT:\tOwls fly ."),
        ("a.csv", "Owls fly, and bats too."),
        ("a.json", "Owls fly."),
    ],
)
def test_advice_to_read_a_file_as_text_works(save, read, name, content):
    source = save(name, content)
    with pytest.raises(InputError, match="--format text"):
        read(source)
    assert read(source, format="text") == content.splitlines()


def test_advice_for_paragraphs_outside_any_doc_works(save, read):
    source = save("wiki_00", 'Owls fly.\n<doc id="1" title="Bat">\nBats do too.\n</doc>\n')
    with pytest.raises(InputError, match="--format wikipedia-text"):
        read(source)
    assert read(source, format="wikipedia-text") == ["Owls fly.", "Bats do too."]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_dump_is_known_by_its_root(save, read, encoding):
    page = "<page><ns>0</ns><revision><text>Owls fly.</text></revision></page>"
    dump = f'<?xml version="1.0"?>\n<!-- <a> -->\n<mediawiki>{page}</mediawiki>'
    assert read(save("a.txt", dump.encode(encoding))) == ["Owls fly."]


@pytest.mark.parametrize(
    ("folders", "name"),
    [
        (["babylm_10M", "babylm_100M", "babylm_dev", "babylm_test"], "qed.{}"),
        (["train_10M", "train_100M", "dev", "test"], "open_subtitles.{}"),
        (["train_10M", "train_50M", "dev", "test"], "gutenberg.{}.txt"),
    ],
)
def test_babylm_as_it_is_shipped(save, read, tmp_path, folders, name):
    for folder, split in zip(folders, ["train", "train", "dev", "test"], strict=True):
        save(f"data/{folder}/{name.format(split)}", f"<i>La</i>\n= = = A = = =\nB:\t{folder}\n")
    save("data/readme.md", "About the data")
    with pytest.raises(InputError, match=r"several tracks.*Name one"):
        read(tmp_path / "data")
    for folder in folders:
        assert read(tmp_path / "data" / folder) == ["<i>La</i>", folder]
    (tmp_path / "data" / folders[1]).rename(tmp_path / "elsewhere")
    assert read(tmp_path / "data") == ["<i>La</i>", folders[0]]


def test_babylm_in_its_archives(save, read, tmp_path):
    save("data/train_10M.zip", zipped("train_10M/childes.train", "__MACOSX/._train_10M"))
    save("data/dev.zip", zipped("dev/childes.dev"))
    assert read(tmp_path / "data") == ["train_10M/childes.train"]
    save("data/train_100M.zip", zipped("childes.train"))
    with pytest.raises(InputError, match="several tracks"):
        read(tmp_path / "data")
