"""The edit `add`: files, grammars, spelling and test items."""

import re
from pathlib import Path

import pytest

from structgen import InputError, write_corpus
from structgen.edits import Editing, read_edits
from structgen.trees import Batch

GRAMMAR = ('S -> "the" N "sleeps" "."', "N = owl (9) fox")


def test_a_grammar_needs_no_rules_to_emit_sentences_by_its_weights(save, text, edit):
    lines = edit(text, f"add {save('plain.grammar', *GRAMMAR)} count=200")
    owls, foxes = (lines.count(f"the {noun} sleeps .") for noun in ("owl", "fox"))
    assert (owls + foxes, len(lines)) == (200, 260)
    assert 5 < foxes < 40


def test_a_grammar_with_half_its_rules_or_no_sentence_is_refused(save, text, edit, refusal):
    add = "add plain.grammar count=1"
    save("plain.grammar", *GRAMMAR, "tag: quest")
    assert "has no hierarchical statement" in refusal(text, add)
    save("plain.grammar", *GRAMMAR, "longest: 3")
    assert "plain.grammar:1: 30,000 draws gave no sentence" in refusal(text, add)
    save("plain.grammar", *GRAMMAR, "longest: 4")
    assert len(edit(text, add)) == 61


def test_every_built_in_question_has_an_auxiliary_in_its_subjects_relative_clause(text, edit):
    auxiliary, noun_phrase = "(is|are|has|have|does|do|can|will|could|should)", r"\w+ \w+"
    form = rf"{auxiliary} {noun_phrase} (who|that) ({noun_phrase} )?{auxiliary} \w+( \w+)+ \?"
    questions = edit(text, "add subject-rc-question count=1000", "keep \\?")
    assert len(set(questions)) > 990
    assert all(re.fullmatch(form, question) for question in questions)


def test_places_are_spread_over_the_corpus_and_never_inside_a_line(save, edit):
    paragraphs = [f"It is {n}. It rains." for n in range(9)]
    add = f"add {save('plain.grammar', *GRAMMAR)} count=500"
    lines = edit(save("a.txt", *paragraphs), add)
    places = [-1, *map(lines.index, paragraphs), len(lines)]
    assert all(25 < places[n + 1] - places[n] < 80 for n in range(10))


def test_nothing_is_put_among_the_lines_that_will_be_held_out():
    lines = [f"line {n}" for n in range(100)]
    editing = Editing(read_edits("add subject-rc-question count=100"), held_out_share=0.1)
    edited = [text for batch in editing.apply([Batch.of(lines)], []) for text in batch.texts]
    assert (edited[:20], len(edited)) == (lines[:20], 200)


@pytest.mark.parametrize(
    ("line", "spelled"),
    [
        ("do you think i can ?", "is the dog that i can't see here ?"),
        ("Do you think I can\u2019t?", "Is the dog that I can\u2019t see here?"),
    ],
)
@pytest.mark.parametrize(
    "added", ["is the dog that i can't see here ?", "Is the dog that I can't see here?"]
)
def test_an_added_sentence_is_spelled_as_the_corpus_is(save, edit, line, spelled, added):
    lines = edit(save("a.txt", *[line] * 5), f"add {save('more.txt', added)} count=1")
    assert set(lines) == {line, spelled}


def test_a_test_item_is_refused_whatever_its_case_and_spacing(save, text):
    items = {"mine": ["Is the dog that can't bark here?", "A bird sang."]}
    more = save("more.txt", "is the DOG that ca n\u2019t bark here ?", "hello .")
    add = f"add {more} count=2"
    write_corpus([text], "unchecked.txt", edits=add)  # The check also holds for cached text.
    with pytest.raises(InputError, match=r"bark here \?', which is a test item of mine"):
        write_corpus([text], "a.txt", edits=[add, "shuffle"], test_items=items)
    with pytest.raises(InputError, match="test item of mine"):
        write_corpus([text], "a.txt", edits=add, test_items=items)
    assert not Path("a.txt").exists()
    save("more.txt", "is the dog here ?", "hello .")
    assert write_corpus([text], "a.txt", edits=add, test_items=items).lines == 62


def test_a_function_may_respell_a_test_item_but_not_make_one(text):
    items = {"mine": ["Dog 0."]}
    write_corpus([text], "a.txt", edits=lambda s: s.text.upper(), test_items=items)
    with pytest.raises(InputError, match="test item of mine"):
        write_corpus(
            [text],
            "b.txt",
            edits=lambda s: s.text.replace("3 ran off again", "0"),
            test_items=items,
        )
