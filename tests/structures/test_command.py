import json

import pytest

from structgen.errors import InputError
from structgen.structures import write_structures
from structgen.tokens.store import TokenStore


@pytest.mark.parametrize(
    ("arguments", "vocabulary_size"),
    [
        (["random"], 500),
        (["mixed", "--crossing-rate", "0.1"], 500),
        (["nested", "--distinct-closing-ids"], 1000),
        (["shuffle-dyck"], 128),
        (["shuffle-dyck", "--bracket-types", "250"], 500),
    ],
)
def test_the_store_holds_what_show_prints(cli, tmp_path, arguments, vocabulary_size):
    command = ["structures", *arguments, "--tokens", "20k", "--seed", 3]
    record = cli(*command, "--out", tmp_path / "out", "--json").json
    store = TokenStore(tmp_path / "out")
    assert [ids.tolist() for ids in store] == cli(*command, "--show", "--json").json["sequences"]
    assert store.lengths.tolist() == [512] * 40
    assert record["tokens"] == 20_480
    assert record["sequences"] == 40
    assert store.vocabulary_size == record["vocabulary_size"] == vocabulary_size
    assert set(store.tokens.tolist()) == set(range(vocabulary_size))
    assert record == json.loads((tmp_path / "out" / "structures.json").read_text())
    assert record == {"format_version": 1, **cli(*command, "--statistics", "--json").json}


def test_show_prints_a_few_lines(cli):
    lines = cli("structures", "nested", "--show").out.splitlines()
    assert [len(line.split()) for line in lines] == [512] * 3


def test_statistics_print_as_a_table(cli):
    rows = cli("structures", "nested", "--statistics", "--tokens", "1k").out.splitlines()
    assert ["crossing_rate", "0.000%"] in [row.split() for row in rows]


def test_only_the_same_settings_and_content_may_repeat(tmp_path):
    bank, out = tmp_path / "bank.ptb", tmp_path / "out"
    bank.write_text("(S (A x) (B y))")
    record = write_structures("constituency", out, treebank=bank, tokens=60)
    assert record["passes"] == 10
    assert len(list(out.iterdir())) == 4
    bank = bank.rename(tmp_path / "moved.ptb")
    assert write_structures("constituency", out, treebank=[bank], tokens=60) == record
    with pytest.raises(InputError, match="seed is 0, not 1"):
        write_structures("constituency", out, treebank=bank, tokens=60, seed=1)
    with pytest.raises(InputError, match="kind is constituency, not nested"):
        write_structures("nested", out, tokens=60)
    bank.write_text("(S (A (B y)))")
    with pytest.raises(InputError, match="treebank_fingerprint"):
        write_structures("constituency", out, treebank=bank, tokens=60)


def test_a_damaged_store_does_not_pass_for_whole(tmp_path):
    write_structures("random", tmp_path / "out", tokens=1)
    (tmp_path / "out" / "tokens.bin").write_bytes(b"")
    with pytest.raises(InputError, match="cut short"):
        write_structures("random", tmp_path / "out", tokens=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nestd --show", "Did you mean 'nested'?"),
        ("nested", "exactly one of"),
        ("nested --show --statistics", "exactly one of"),
        ("nested --show --crossing-rate 0", "--crossing-rate does not apply to nested"),
        ("nested --show --treebank x", "--treebank does not apply to nested"),
        ("mixed --show --text x", "--text does not apply to mixed"),
        ("mixed --show --bracket-types 8", "--bracket-types does not apply to mixed"),
        ("random --show --distinct-closing-ids", "--distinct-closing-ids does not apply"),
        ("shuffle-dyck --show --zipf", "--zipf does not apply"),
        ("shuffle-dyck --show --bracket-types 0", "from 1 to 500"),
        ("mixed --show --crossing-rate nan", "from 0 to 1"),
        ("mixed --show --crossing-rate 5", "from 0 to 1"),
        ("random --show --seed -1", "--seed is -1"),
        ("random --show --tokens 5000B", "--tokens is"),
        ("dependency --show", "needs parsed files"),
        ("dependency --show --treebank x --text y", "Give one"),
        ("dependency --show --json --treebank x*", "x*: no such file"),
        ("dependency --show --treebank .", "no file that ends in .conllu"),
    ],
)
def test_mistakes_are_refused(cli, arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = cli("structures", *arguments.split())
    assert outcome.code == 2
    assert outcome.out == ""
    assert message in outcome.err


def test_a_misspelled_option_is_refused(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'seed'"):
        write_structures("random", tmp_path / "out", seeds=1)
