"""The real parser, and the cache that spares it any sentence that it has seen."""

import importlib.util
import shutil

import pytest

from structgen.errors import InputError
from structgen.trees import Batch, find_parser, parsing, with_trees
from structgen.trees.cache import open_cache
from structgen.trees.parser import MAX_SENTENCE_CHARACTERS, Parser

TEXTS = ["The dogs that bark don't bite.", "is the boy who ran here ?", "Zoë was seen."]


@pytest.fixture(autouse=True)
def empty_cache(parser, tmp_path, monkeypatch):
    monkeypatch.setenv("STRUCTGEN_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def parsed(monkeypatch):
    """The texts that reach the parser."""
    seen, parse = [], Parser.parse

    def recording(self, texts):
        seen.extend(texts)
        return parse(self, texts)

    monkeypatch.setattr(Parser, "parse", recording)
    return seen


def trees_of(texts, *parser):
    (batch,) = with_trees([Batch.of(texts)], *parser)
    return batch


def test_trees_are_spacys_own_from_the_parser_and_from_the_cache():
    import spacy

    expected = [
        [
            (
                *(t.text, t.lemma_, t.pos_, t.tag_, str(t.morph), t.dep_),
                *(t.head.i, t.idx, t.idx + len(t)),
            )
            for t in document
        ]
        for document in spacy.load("en_core_web_sm").pipe(TEXTS)
    ]
    assert [list(sentence.tokens) for sentence in trees_of(TEXTS)] == expected
    assert [list(sentence.tokens) for sentence in trees_of(TEXTS[::-1])] == expected[::-1]


def test_a_sentence_is_parsed_once_wherever_it_comes(parsed):
    first, second, third = TEXTS
    trees_of([first, second, first])
    batches = [Batch.of([second]), Batch.of([]), Batch.of([third, first]), Batch.of([third])]
    roots = [[s.tokens[0].form for s in batch] for batch in with_trees(batches)]
    assert roots == [["is"], [], ["Zoë", "The"], ["Zoë"]]
    assert parsed == TEXTS


def test_a_sentence_is_one_tree_without_tokens_of_space():
    (sentence,) = trees_of(["hello .  how are\tyou ? i am\xa0fine ."])
    assert [sentence.text[t.start : t.end] for t in sentence.tokens] == sentence.words
    assert sum(token.head == at for at, token in enumerate(sentence.tokens)) == 1


@pytest.mark.parametrize("others", [[], TEXTS])
def test_a_sentence_that_is_too_long_is_kept_and_counted(others):
    texts = ["a" + " a" * (MAX_SENTENCE_CHARACTERS // 2), *others]
    batch = trees_of(texts)
    assert (batch.texts, batch.unparsed, batch[0].tokens) == (texts, 1, ())


def test_an_interrupted_parse_resumes(parsed, monkeypatch):
    monkeypatch.setattr(parsing, "CHUNK_CHARACTERS", 1)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    parse = Parser.parse

    def interrupted(self, texts):
        if len(parsed) == 2:
            raise KeyboardInterrupt
        return parse(self, texts)

    with monkeypatch.context() as patch:
        patch.setattr(Parser, "parse", interrupted)
        with pytest.raises(KeyboardInterrupt):
            trees_of(TEXTS)
    with open_cache(find_parser()) as cache:
        assert cache.missing(TEXTS) == TEXTS[2:]
    assert trees_of(TEXTS).unparsed == 0
    assert parsed == TEXTS


def test_text_of_another_language_is_pointed_out(caplog):
    trees_of(TEXTS * 400)
    assert not caplog.text
    trees_of(["Der Hund, der bellt, beißt nicht."] * 400)
    assert "is not English" in caplog.text


def test_a_pipeline_is_known_by_its_content(parser, parsed, tmp_path):
    folder = shutil.copytree(parser.folder, tmp_path / "mine")
    trees_of(TEXTS)
    trees_of(TEXTS, str(folder))
    assert parsed == TEXTS
    meta = folder / "meta.json"
    meta.write_text(meta.read_text() + "\n")
    trees_of(TEXTS, str(folder))
    assert parsed == TEXTS * 2


def test_a_damaged_cache_can_be_deleted(tmp_path):
    trees_of(TEXTS)
    (path,) = tmp_path.glob("cache/trees/*.sqlite")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match=f"{path}: is damaged.*Delete it"):
        trees_of(TEXTS)
    path.unlink()
    assert trees_of(TEXTS).unparsed == 0


def test_a_cache_that_cannot_be_opened_can_be_moved(tmp_path, monkeypatch):
    trees_of(TEXTS)
    (path,) = tmp_path.glob("cache/trees/*.sqlite")
    path.unlink()
    path.mkdir()
    with pytest.raises(InputError, match="Set STRUCTGEN_CACHE"):
        trees_of(TEXTS)
    monkeypatch.setenv("STRUCTGEN_CACHE", str(tmp_path / "other"))
    assert trees_of(TEXTS).unparsed == 0


def test_what_is_no_parser_is_refused(tmp_path):
    import spacy

    spacy.blank("en").to_disk(tmp_path / "blank")
    with pytest.raises(InputError, match="makes no dependency trees"):
        trees_of(TEXTS, str(tmp_path / "blank"))
    for name in ("en_core_web_xs", "json", "", str(tmp_path)):
        with pytest.raises(InputError, match="neither an installed spaCy pipeline nor"):
            trees_of(TEXTS, name)


def test_without_spacy_the_message_names_the_extra_and_the_model(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"\.\[parser\].*spacy download en_core_web_sm"):
        trees_of(TEXTS)
