import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from structgen.errors import InputError
from structgen.tasks import BUILT_IN, Example, read_examples, to_json_line

EXAMPLES = [
    Example("quest", "my yak has read .", "has my yak read ?"),
    Example("decl", "Zoë's cat can swim.", "Zoë's cat can swim."),
]
TSV = "my yak has read . quest\thas my yak read ?\nZoë's cat can swim. decl\tZoë's cat can swim.\n"
JSON_LINES = (
    '{"translation": {"src": "my yak has read .", "prefix": "quest: ", '
    '"tgt": "has my yak read ?"}}\n'
    '{"translation": {"src": "Zo\\u00eb\'s cat can swim.", "prefix": "decl: ", '
    '"tgt": "Zo\\u00eb\'s cat can swim."}}\n'
)


def read(folder, text, task=BUILT_IN["question"]):
    path = folder / "examples"
    path.write_bytes(text.encode())
    return read_examples(path, task)


@pytest.mark.parametrize("text", [TSV, JSON_LINES])
@pytest.mark.parametrize(
    "resave",
    [
        str,
        str.rstrip,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n" + text.replace("\n", "\t \n\t\n"),
        lambda text: text.replace("quest", "QUEST").replace("my yak", "my \u00a0yak"),
    ],
)
def test_both_forms_however_saved(tmp_path, text, resave):
    assert read(tmp_path, resave(text)) == EXAMPLES


def test_compressed_file_with_places_and_prompts(tmp_path):
    path = tmp_path / "examples.gz"
    path.write_bytes(gzip.compress(f"\n{TSV}".encode()))
    first = read_examples(path)[0]
    assert first.place == f"{path}:2"
    assert first.prompt == "quest: my yak has read ."


def test_spreadsheet_quotes_are_removed_and_the_users_own_are_kept(tmp_path):
    text = '"a" or "b"'
    cell = text.replace('"', '""')
    for line in (f"{text} decl\t{text}", f'"{cell} decl"\t"{cell}"'):
        assert read(tmp_path, line) == [Example("decl", text, text)]


def test_written_lines_have_the_published_form():
    assert "".join(map(to_json_line, EXAMPLES)) == JSON_LINES


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("my yak has read . quest has my yak read ?", "has 1 cell"),
        ("my yak has read .\tquest\thas my yak read ?", "the tag must be .*, not '.'"),
        ("a . quest\tb\tc\td", "found 4"),
        ("my yak has read .\thas my yak read ?", "the tag must be 'decl' or 'quest', not '.'"),
        ("quest\thas my yak read ?", "source is empty"),
        ("a . passiv\tb .", "belongs to the passivization task"),
        ('{"translation": {"src": "a', "broken JSON"),
        ("[", "one JSON object a line"),
        ('{"src": "a", "prefix": "decl: ", "tgt": "a"}', "field is missing"),
        ('{"translation": {"src": "a", "prefix": "decl: ", "tgt": null}}', "not text"),
        ('{"translation": {"src": "a", "prefix": "decl: ", "tgt": " "}}', "target is empty"),
    ],
)
def test_a_bad_line_is_located(tmp_path, line, cause):
    with pytest.raises(InputError, match=f"examples:3: .*{cause}"):
        read(tmp_path, TSV + line)


def test_a_file_without_examples_is_refused(tmp_path):
    with pytest.raises(InputError, match="has no examples"):
        read(tmp_path, "\n \n")


@given(st.lists(st.text(min_size=1).filter(lambda word: word.split() == [word]), min_size=1))
def test_any_words_survive_the_json_form(tmp_path_factory, words):
    text = " ".join(words)
    line = json.dumps({"translation": {"src": text, "prefix": "decl: ", "tgt": text}})
    assert read(tmp_path_factory.getbasetemp(), line) == [Example("decl", text, text)]


@pytest.mark.parametrize(
    "line",
    [
        "cats nap . NEG\tcats never nap .\tnever cats nap .",
        '"cats nap . neg"\t"cats never nap ."\t"never cats nap ."',
        '{"translation": {"src": "cats nap .", "prefix": "neg: ", "tgt": "cats never nap .",'
        ' "linear": "never cats nap ."}}',
        '{"translation":\t{"src": "cats nap .", "prefix": "Neg", "tgt": "cats never nap ."},'
        ' "linear": "never cats nap ."}',
    ],
)
def test_any_tag_and_a_linear_column(tmp_path, line):
    expected = Example("neg", "cats nap .", "cats never nap .", linear="never cats nap .")
    assert read(tmp_path, line, None) == [expected]
    assert read(tmp_path, to_json_line(expected), None) == [expected]


@pytest.mark.parametrize(
    "source", ["[ [ cats ] nap ]", "{ cats } nap", '{ "cats" : 1 }', '[ "a" ]']
)
def test_a_sentence_may_open_with_a_bracket(tmp_path, source):
    assert read(tmp_path, f"{source} decl\t{source}") == [Example("decl", source, source)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("cats nap . neg", "has 1 cell"),
        ("[ cats nap ] neg", "has 1 cell"),
        ("cats nap .\tcats never nap .", "the tag must be a word, not '.'"),
        ("cats nap.\tcats never nap.", "the tag must be a word, not 'nap.'"),
        ("cats nap . neg\t\tnever cats nap .", "target is empty"),
        ('{"translation": {"src": "a", "prefix": "", "tgt": "a"}}', "the tag must be a word"),
        ('{"translation": {"src": "a", "prefix": "b", "tgt": "a", "linear": 0}}', "not text"),
    ],
)
def test_a_missing_column_is_located_without_a_task(tmp_path, line, cause):
    with pytest.raises(InputError, match=f"examples:3: .*{cause}"):
        read(tmp_path, TSV + line, None)
