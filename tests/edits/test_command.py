"""`structgen corpus --edit`: its text, its account, its controls and its cache."""

import dataclasses
import json
from pathlib import Path

import pytest

from structgen import InputError, write_corpus
from structgen.edits import account_path, applying, read_account, read_edit


def words_of(lines):
    return len(" ".join(lines).split())


def test_the_account_is_printed_returned_and_stored(cli, text):
    edits = ["drop dog", "add subject-rc-question count=2", "reverse"]
    printed = cli("corpus", text, "--edit", *edits, "--seed", 4, "--out", "a.txt", "--json").json
    returned = write_corpus([text], "b.txt", edits=edits, seed=4)
    assert json.loads(json.dumps(dataclasses.asdict(returned))) == printed
    account = read_account("a.txt")
    assert (account.seed, account.edits, account.holds) == (4, returned.edits, returned.holds)

    written = Path("a.txt").read_text()
    assert written == Path("b.txt").read_text()
    assert (printed["words_read"], printed["words"]) == (270, len(written.split()))
    assert printed["words_dropped"] == printed["skipped"]["edit: drop dog"]["words"] == 90
    assert 270 - 90 + printed["words_added"] == printed["words"]
    assert printed["edits"][0]["dropped"] == {"sentences": 20, "words": 90}
    assert printed["edits"][0]["examples"][1] == {
        "kind": "dropped",
        "sentence": 4,
        "before": "dog 3 ran off again .",
        "after": None,
    }
    table = cli("corpus", text, "--edit", *edits, "--seed", 4, "--out", "a.txt").out
    assert "dropped: dog 0 .\n" in table
    assert "changed: cat 1 ran .\n       to: . ran 1 cat\n" in table


def test_a_seed_gives_this_text_on_any_machine(save, edit):
    """Stored experiments depend on it. A change needs a new EDITS_VERSION."""
    source = save("a.txt", *(f"a{n} b{n} c{n} d{n} ." for n in range(6)))
    edits = ("drop [0-3] share=0.5", "add subject-rc-question count=1", "shuffle window=3")
    assert edit(source, *edits, options=["--seed", 1]) == [
        "a0 c0 b0 . d0",
        "a1 c1 b1 d1 .",
        "c4 b4 a4 . d4",
        "can puppies your are kissing that horse the eat ?",
        "c5 a5 b5 . d5",
    ]
    assert edit(source, *edits) != edit(source, *edits, options=["--seed", 1])


def test_the_rest_of_a_paragraph_stays_byte_for_byte(save, edit):
    source = save("a.txt", "It  rained.  The dog ran. We left. A dog barked.", "The dog slept.")
    assert edit(source, "drop dog") == ["It  rained.  We left."]
    assert edit(source, "lower-case")[:2] == ["it  rained .", "the dog ran ."]


def test_lower_case_leaves_marks_inside_words(save, edit):
    source = save("a.txt", 'She said ("twice"), "It\'s 3.5 or 1,000... well-made!"')
    assert edit(source, "lower-case") == [
        'she said ( " twice " ) , " it\'s 3.5 or 1,000 ... well-made ! "'
    ]


def test_types_and_lengths_ignore_case_and_punctuation(save):
    holds = [
        write_corpus([save(f"{n}.txt", line)], f"{n}.out.txt", edits=[]).holds
        for n, line in enumerate(["The dog, the cat.", "the dog , the cat ."])
    ]
    assert [(each.types, each.lengths, each.words) for each in holds] == [
        (3, {4: 1}, 4),
        (3, {4: 1}, 6),
    ]


@pytest.mark.parametrize(
    "edits",
    [
        ["drop dog"],
        ["keep dog"],
        ["drop dog share=0.5", "drop again", "add subject-rc-question count=3", "shuffle"],
        ["lower-case", "keep-random words=200", "drop ran"],
    ],
)
def test_a_control_loses_as_many_words_at_random(text, edit, edits):
    treated, control = edit(text, *edits), edit(text, *edits, options=["--control"])
    assert words_of(control) == words_of(treated)
    assert control != treated
    added = [sorted(" ".join(s for s in each if "?" in s).split()) for each in (treated, control)]
    assert added[0] == added[1]


def test_a_sample_is_drawn_before_the_edits(text, edit):
    sample = edit(text, options=["--words", 100])
    assert edit(text, "drop dog", options=["--words", 100]) == [s for s in sample if "dog" not in s]


def test_the_list_of_dropped_sentences_is_whole_also_from_the_cache(text, edit):
    for name in ("first.tsv", "second.tsv"):
        edit(text, "drop dog", options=["--dropped", name])
        rows = Path(name).read_text().splitlines()
        assert rows[1] == "sentence 1 before the edit\tedit: drop dog\tdog 0 ."
        assert len(rows) == 21


def test_edited_text_is_made_once_and_again_if_an_input_changes(save, text, edit, monkeypatch):
    edits = ("drop dog", f"add {save('more.txt', 'one .')} count=1")
    first = edit(text, *edits)
    with monkeypatch.context() as patch:
        patch.delattr(applying.Editing, "apply")
        assert edit(text, *edits) == first
    save("more.txt", "two .")
    assert "two ." in edit(text, *edits)
    save(text, "a cat .")
    assert sorted(edit(text, *edits)) == ["a cat .", "two ."]


def test_a_damaged_entry_is_made_again(text, edit, tmp_path, monkeypatch):
    monkeypatch.setenv("STRUCTGEN_CACHE", str(tmp_path / "cache"))
    first = edit(text, "reverse")
    (stored,) = tmp_path.glob("cache/edits/*/text.txt")
    stored.write_text("other words\n")
    assert edit(text, "reverse") == first


def test_an_account_is_neither_read_as_text_nor_left_beside_other_text(text, edit):
    write_corpus([text], "folder/a.txt", edits="drop dog")
    assert len(edit("folder")) == 40
    account_path("folder/a.txt").write_text('{"format_version": 1}')
    with pytest.raises(InputError, match=r"is not whole\. Delete it"):
        read_account("folder/a.txt")
    Path("folder/a.txt").unlink()
    write_corpus([text], "folder/a.txt")
    assert read_account("folder/a.txt") is None


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        ("  drop   is it \\?  share=.50", "drop is it \\? share=0.5"),
        ("drop share=1 (?<=a) b", "drop (?<=a) b"),
        ('keep " x=1"', "keep ' x=1'"),
        ("drop '\"hi\"'", "drop '\"hi\"'"),
        ("add my file.txt count=1k", "add my file.txt count=1000"),
        ("rare-words like='my file.txt'", "rare-words like='my file.txt'"),
        ("shuffle window=3 fixed", "shuffle fixed window=3"),
        ("match-length a tolerance=1 words=1M", "match-length a words=1000000 tolerance=1"),
        ("my folder/edits.py:swap", "my folder/edits.py:swap"),
    ],
)
def test_an_edit_has_one_text(written, canonical):
    assert read_edit(written).text == canonical
    assert read_edit(canonical) == read_edit(written)


@pytest.mark.parametrize(
    "written", ["add {} count=1", "match-length {}", "rare-words like={}", "drop passive-verb:{}"]
)
def test_an_edit_is_known_by_its_files_content_and_not_by_their_place(save, written):
    first = read_edit(written.format(save("a.txt", "see")))
    assert first.files == ("a.txt",)
    moved = first.with_files({"a.txt": save("b.txt", "see")})
    assert (moved.files, moved.digest()) == (("b.txt",), first.digest())
    assert first.with_files({"a.txt": save("c.txt", "hear")}).digest() != first.digest()


@pytest.mark.parametrize(
    ("wrong", "message", "mended"),
    [
        (["shufle"], "Did you mean 'shuffle'?", ["shuffle"]),
        (["drop", "dog"], "drop needs a pattern", ["drop dog"]),
        (["dog"], "put each edit in quotes", ["drop dog"]),
        (["drop (dog"], "not a regular expression", ["drop \\(dog"]),
        (["drop dog shar=0.5"], "there is no option shar", ["drop dog share=0.5"]),
        (["drop a x=1"], "with quotes around a pattern", ["drop 'a x=1'"]),
        (["drop dog share=50"], "from 0 to 1", ["drop dog share=0.5"]),
        (["drop dog share=nan"], "from 0 to 1", ["drop dog share=0.5"]),
        (["drop dog share=half"], "is not a share", ["drop dog share=0.5"]),
        (["drop dog share=1 share=0"], "given twice", ["drop dog share=0"]),
        (["keep bird", "shuffle"], "error: keep bird: leaves none of the 60", ["shuffle"]),
        (["keep bird", "keep-random words=9"], "error: keep bird: leaves none", ["keep dog"]),
        (["add text.txt"], "count is missing", ["add text.txt count=1"]),
        (["add count=1"], "the source is missing", ["add text.txt count=1"]),
        (["add text.txt count=61"], "Write count=60", ["add text.txt count=60"]),
        (["add text.txt count=-1"], "not a positive whole count", ["add text.txt count=0"]),
        (["add rc count=1"], "or subject-rc-question", ["add subject-rc-question count=1"]),
        (["shuffle window=1"], "2 or more", ["shuffle window=2"]),
        (["reverse all"], "Write `reverse`", ["reverse"]),
        (["drop-random words=271"], "only 270 words", ["drop-random words=200"]),
    ],
)
def test_a_mistake_is_refused_and_its_remedy_works(text, edit, refusal, wrong, message, mended):
    assert message in refusal(text, *wrong)
    assert edit(text, *mended)


def test_a_control_needs_a_filter(text, edit, refusal):
    assert "`drop` or `keep`" in refusal(text, "reverse", options=["--control"])
    assert edit(text, "drop dog", "reverse", options=["--control"])


def test_a_pattern_that_matches_nothing_is_warned_of_every_time(cli, text):
    for _ in range(2):
        outcome = cli("corpus", text, "--edit", "drop bird")
        assert "drop bird: the pattern matches no sentence" in outcome.err
