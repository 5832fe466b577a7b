"""CoNLL-U as a corpus. The tests of structures try the faults that a tree can have."""

import lzma
import re

import pytest

from structgen.corpora import open_corpus
from structgen.corpora.batches import read_batches
from structgen.errors import InputError
from structgen.files import reading
from structgen.trees import Token


def row(number, form, head="_", misc="_"):
    return f"{number}\t{form}\t{form.lower()}\tX\t_\t_\t{head}\tdep\t_\t{misc}\n"


def chain(words, root=0, role=None):
    """A sentence whose words all hang on one."""
    rows = (row(at + 1, word, 0 if at == root else root + 1) for at, word in enumerate(words))
    return (f"# speaker_role = {role}\n" if role else "") + "".join(rows) + "\n"


def sentences(*sources, **options):
    return [s for batch in read_batches(open_corpus(sources, **options)) for s in batch]


@pytest.fixture
def treebank(tmp_path):
    def save(*parts):
        (tmp_path / "a.conllu").write_text("".join(parts), errors="surrogateescape")
        return tmp_path / "a.conllu"

    return save


GERMAN = [
    row("1-2", "Geht's"),
    row(1, "Geht", 0),
    row(2, "'s", 1),
    row("2.1", "gehen"),
    row("3-4", "zum", misc="A=B|SpaceAfter=No"),
    row(3, "zu", 1),
    row(4, "dem", 3),
    row(5, "?", 1),
]


@pytest.mark.parametrize(
    ("comment", "text"),
    [
        ("", "Geht's zum?"),
        ("# text_en = Is it?\n", "Geht's zum?"),
        ("# text = Geht's zum?\n", "Geht's zum?"),
        ("#text=Geht's   zum ?\n", "Geht's   zum ?"),
    ],
)
def test_text_is_as_stated_or_spelled_from_the_forms(treebank, comment, text):
    _, sentence = sentences(treebank(chain(["Ja", "so"]), comment, *GERMAN))
    assert sentence.text == text
    assert [token.form for token in sentence.tokens] == ["Geht", "'s", "zu", "dem", "?"]
    assert [token.head for token in sentence.tokens] == [0, 0, 0, 2, 0]
    assert [text[t.start : t.end] for t in sentence.tokens] == ["Geht", "'s", "zum", "zum", "?"]
    assert sentence.tokens[0] == Token("Geht", "geht", "X", "", "", "dep", 0, 0, 4)


@pytest.mark.parametrize("characters", [1, 30, 60, 90, 120, 5000])
@pytest.mark.parametrize(
    ("faulty", "message"),
    [
        (row(1, "a", 0) + row("2-3", "bc") + row(2, "b", 1), ":11: this range"),
        (row(1, "a", 0) + row("1-2", "ab") + row(2, "b", 1), ":11: this range"),
        (row(1, "a", 0) + row(2, "b", 3) + row(3, "c", 2), ":11: the heads form a cycle"),
        ("Owls fly.", ":10: CoNLL-U has 10 fields"),
        (row(1, "caf\udce9", 0), ":10: not UTF-8"),
        (row(1, "a\0", 0), ":10: not UTF-8"),
    ],
)
def test_a_fault_has_its_line_wherever_a_block_ends(
    treebank, monkeypatch, characters, faulty, message
):
    monkeypatch.setattr(reading, "_BLOCK_CHARACTERS", characters)
    path = treebank(chain("abc"), "\n", chain("de"), "# note\n", faulty)
    with pytest.raises(InputError, match=re.escape(f"{path}{message}")):
        sentences(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_alike(treebank, encoding):
    path = treebank(chain("ab"), "# text = Geht's  zum?\n", *GERMAN)
    expected = [(sentence.text, sentence.tokens) for sentence in sentences(path)]
    path.write_text(path.read_text(), encoding, newline="\r\n")
    assert [(sentence.text, sentence.tokens) for sentence in sentences(path)] == expected


def test_reading_as_text_is_advised_only_where_it_works(cli, treebank, tmp_path):
    path = treebank("# sent_id = 1\n", "Owls fly.\n")
    refused = cli("corpus", path)
    assert refused.code == 2
    assert "--format" not in refused.err
    notes = path.rename(tmp_path / "notes.txt")
    assert "--format text" in cli("corpus", notes).err
    assert cli("corpus", notes, "--format", "text").out == notes.read_text()


@pytest.mark.parametrize("characters", [1, 5000])
def test_text_without_words_is_counted(cli, treebank, monkeypatch, characters):
    monkeypatch.setattr(reading, "_BLOCK_CHARACTERS", characters)
    path = treebank(chain("ab"), "# text = Cut short.\n")
    outcome = cli("corpus", path)
    assert outcome.out == "a b\n"
    assert f"{path}:4: skipped: sentence without words" in outcome.err


def test_a_sample_after_held_out_lines_keeps_each_sentences_own_tree(treebank, tmp_path):
    lines = [[f"w{n}", "b", "c"] for n in range(600)]
    path = treebank(*(chain(words, root=n % 3) for n, words in enumerate(lines)))
    (tmp_path / "b.txt").write_text("".join(" ".join(words) + "\n" for words in lines[100:]))
    sample = sentences(path, skip=100, words=300, seed=1)
    assert sample == sentences(tmp_path / "b.txt", words=300, seed=1)
    assert [s.tokens[0].head for s in sample] == [int(s.words[0][1:]) % 3 for s in sample]
    assert open_corpus([path], skip=1).fingerprint() != open_corpus([path]).fingerprint()


@pytest.mark.parametrize(("words", "count"), [(1, 1), (5, 1), (7, 2)])
def test_a_sample_never_cuts_a_tree_short(treebank, words, count):
    sample = sentences(treebank(*[chain("abcd")] * 3), words=words)
    assert [(sentence.text, len(sentence.tokens)) for sentence in sample] == [
        ("a b c d", 4)
    ] * count


def test_every_command_takes_a_tree_for_one_sentence(cli, treebank, tmp_path):
    path = treebank(chain(["Owls", "fly.", "Bats", "do."]))
    assert cli("count", path, "--pattern", "Owls", "--json").json["sentences"] == 1
    assert cli("corpus", path, "--out", tmp_path / "out.txt", "--json").json["sentences"] == 1


def test_only_raw_text_needs_a_parser(treebank, tmp_path):
    treebank(chain("ab"))
    (batch,) = read_batches(open_corpus([tmp_path]), trees=True, parser="absent")
    assert batch.texts == ["a b"]
    (tmp_path / "b.txt").write_text("c d\n")
    assert [len(sentence.tokens) for sentence in sentences(tmp_path)] == [2, 0]


def test_a_treebank_beside_its_text_is_refused(treebank, tmp_path):
    path = treebank(chain("ab"))
    (tmp_path / "a.txt").write_text("a b\n")
    with pytest.raises(InputError, match=r"count twice\. Name only one"):
        sentences(tmp_path)
    assert len(sentences(path)) == 1


def test_childrens_speech_is_pointed_out_and_can_be_left_out(cli, treebank):
    roles = {"a": "Mother", "b": "Target_Child", "c": "Father"}
    path = treebank(*(chain(word, role=role) for word, role in roles.items()))
    whole = cli("corpus", path)
    assert whole.out == "a\nb\nc\n"
    (advised,) = re.findall(r"--speakers ([\w,]+)", whole.err)
    assert cli("corpus", path, "--speakers", advised).out == "a\nc\n"
    assert "--speakers" not in cli("corpus", path, "--speakers", "all").err
    assert cli("corpus", path, "--speakers", "father").out == "c\n"
    assert "Did you mean 'mother'" in cli("corpus", path, "--speakers", "moter").err
    assert "apply only to CHAT" in cli("corpus", path, "--max-age", "2y").err


def test_speakers_cannot_be_chosen_without_roles(cli, treebank):
    path = treebank(chain("a", role="Mother"), chain("b"))
    assert f"{path}:4: this sentence has no" in cli("corpus", path, "--speakers", "mother").err
    assert cli("corpus", path).out == "a\nb\n"


@pytest.mark.parametrize(
    "name", ["ud/de_gsd-ud-dev.conllu", "ud_childes/en_childes-ud-dev.conllu", "gum/gum.conllu.xz"]
)
def test_real_treebanks_agree_with_the_conllu_library(real_data, tmp_path, name):
    library = pytest.importorskip("conllu")
    data = (real_data / name).read_bytes()
    text = (lzma.decompress(data) if name.endswith(".xz") else data).decode()
    text = "\n\n".join(text.split("\n\n")[:600])
    (tmp_path / "stated.conllu").write_text(text)
    (tmp_path / "spelled.conllu").write_text(re.sub(r"(?m)^#.*\n", "", text))
    ours = sentences(tmp_path / "stated.conllu")
    assert sentences(tmp_path / "spelled.conllu") == ours
    for sentence, reference in zip(ours, library.parse(text), strict=True):
        words = [word for word in reference if isinstance(word["id"], int)]
        assert sentence.text == reference.metadata["text"]
        assert [(t.form, t.upos, t.deprel, t.head + 1) for t in sentence.tokens] == [
            (w["form"], w["upos"], w["deprel"], w["head"] or w["id"]) for w in words
        ]
