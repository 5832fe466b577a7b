"""A task from a grammar file: its rules, its splits, and the files that are refused."""

import collections
import json
import re
from pathlib import Path
from random import Random

import nltk
import pytest
from hypothesis import given
from hypothesis import strategies as st

import structgen
from structgen.errors import InputError
from structgen.eval.tasks.task_scores import mark
from structgen.tasks import Example, is_task, open_task
from structgen.tasks.grammars.definition import read_grammar

ROOT = Path(__file__).parents[2]
EXAMPLE = (ROOT / "examples/negation.grammar").read_text()
TEXT = re.sub(r"size (\w+): .*", r"size \1: 60", EXAMPLE) + "size dev: 20\n"
RULE = 'hierarchical: insert "never" before main'
SOURCE = "the owl that sees my hens likes our foxes near the cat ."


def changed(*pairs):
    text = TEXT
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new, 1)
    return text


@pytest.fixture
def save(tmp_path):
    def save(text=TEXT, name="negation.grammar"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


def test_the_example_is_short_and_is_the_one_in_the_manual():
    assert len(EXAMPLE.splitlines()) < 60
    assert f"# negation.grammar\n{EXAMPLE}```" in (ROOT / "docs/grammars.md").read_text()


def test_splits_are_sound_by_an_independent_check(save):
    splits = structgen.load_splits(save())
    assert {name: len(split) for name, split in splits.items()} == {
        "train": 60, "dev": 20, "test": 60, "gen": 60
    }  # fmt: skip
    assert len({e.source for split in splits.values() for e in split}) == 200
    verb = r"\b(see|like|hear|help|follow|greet)"
    for name, split in splits.items():
        assert {e.tag for e in split} == ({"negate"} if name == "gen" else {"keep", "negate"})
        for example in split:
            linear = re.sub(verb, r"never \1", example.source, count=1)
            if name == "gen":
                # The subject's relative clause has four words.
                words = example.source.split()
                assert example.target.split() == [*words[:6], "never", *words[6:]]
                assert words[2] == "that"
                assert example.linear == linear
            else:
                assert example.target == (linear if example.tag == "negate" else example.source)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("move main to start", "likes the owl that sees my hens our foxes near the cat ."),
        ("move RC to end", "the owl likes our foxes near the cat . that sees my hens"),
        (
            "move every Det outside PP to before PP",
            "owl that sees hens likes foxes the my our near the cat .",
        ),
        (
            "copy main to after last N",
            "the owl that sees my hens likes our foxes near the cat likes .",
        ),
        ("delete every RC|PP", "the owl likes our foxes ."),
        ("delete every PP in subject", SOURCE),
        ("delete Bare of object", "the owl that sees my hens likes near the cat ."),
        ("delete NP containing P", "the owl that sees my hens likes ."),
        (
            "delete 4th word delete second N[plural]",
            "the owl that my hens likes our near the cat .",
        ),
        ("swap subject with object", "our foxes near the cat likes the owl that sees my hens ."),
        ('replace object with "them" "all"', "the owl that sees my hens likes them all ."),
        ('insert "oh" at start', f"oh {SOURCE}"),
        ("inflect subject as plural", "the owls that see my hens likes our foxes near the cat ."),
        (
            "inflect main like last N before it",
            "the owl that sees my hens like our foxes near the cat .",
        ),
        (
            "inflect object as singular inflect main like object",
            "the owl that sees my hens likes our fox near the cat .",
        ),
        (
            'replace every N with "bee"[like it]',
            "the bee that sees my bees likes our bees near the bee .",
        ),
        ('let noun = first N after main write noun, "sees"[like noun], "!"', "foxes see !"),
    ],
)
def test_each_step(steps, expected):
    (sentence,) = read_grammar(changed(RULE, f"hierarchical: {steps}"), "file").parse(SOURCE)
    assert sentence.text(sentence.shape.hierarchical) == expected


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("exactly 2 V", True),
        ("exactly 1 V", False),
        ("not subject-rc or PP in object and inner", False),
        ("(subject-rc or inner) and not (PP in subject)", True),
        ("same number(subject, last N)", True),
        ("different number(subject, last N before main)", True),
        ("same number(subject, inner) or different number(subject, inner)", False),
        ('"that" before N[plural] in RC', True),
    ],
)
def test_conditions(condition, holds):
    (sentence,) = read_grammar(f"{TEXT}construction asked: {condition}", "file").parse(SOURCE)
    assert ("asked" in sentence.shape.constructions) == holds


def test_weights_decide_the_shares():
    grammar, rng = read_grammar(changed("the my your our", "the (3) my"), "file"), Random(0)
    sentences = [grammar.draw_shape(rng).draw(rng) for _ in range(3000)]
    words = [sentence.words(sentence.shape.source) for sentence in sentences]
    assert sum(its_words[0] == "the" for its_words in words) / 3000 == pytest.approx(0.75, abs=0.03)
    third = collections.Counter(its_words[2] for its_words in words)
    assert third["that"] / 3000 == pytest.approx(0.25, abs=0.03)
    assert (third["near"] + third["behind"] + third["beside"]) / 3000 == pytest.approx(
        0.25, abs=0.03
    )


RECURSIVE = """
S -> S "a" | "a" A (3)
A -> "b" (4) | A A | "b" S
tag: cut
hierarchical: delete last word
linear: delete first word
withhold: A
"""
NLTK = nltk.ChartParser(nltk.CFG.fromstring('S -> S "a" | "a" A\nA -> "b" | A A | "b" S'))


@given(st.lists(st.sampled_from("ab"), max_size=5))
def test_the_parser_agrees_with_nltk_on_left_recursion_and_ambiguity(rest):
    words = ["a", *rest]
    ours = read_grammar(RECURSIVE, "file").parse(" ".join(words))
    assert len(ours) == min(len(list(NLTK.parse(words))), 8)


def test_recursion_is_cut_at_the_longest_sentence(save):
    text = changed("PP -> P Bare", "PP -> P NP") + "longest: 12"
    splits = structgen.load_splits(save(text))
    assert max(len(e.source.split()) for split in splits.values() for e in split) == 12


def test_examples_keep_their_trees_and_constructions_in_a_folder(save, tmp_path, cli):
    out, task = tmp_path / "splits", open_task(save())
    assert cli("transformations", task.path, "--out", out).code == 0
    folder, parsing = open_task(out), open_task(task.path, out)
    assert folder.splits() == parsing.splits() == task.splits()
    assert folder.construction_names == task.construction_names
    for ours, read in zip(task.splits()["gen"], folder.splits()["gen"], strict=True):
        bare = Example(ours.tag, ours.source, ours.target)
        assert task.tree(ours) == folder.tree(read) == task.tree(bare) is not None
        assert task.constructions(ours) == folder.constructions(read) == task.constructions(bare)
        assert task.linear_output(bare) == ours.linear
    subject = (("the", "owl"), ("that", ("sees", ("my", "hens"))))
    object_ = (("our", "foxes"), ("near", ("the", "cat")))
    assert task.tree(Example("keep", SOURCE, SOURCE)) == (subject, ("likes", object_))

    line = json.loads((out / "gen.jsonl").read_text().splitlines()[0])
    line["translation"]["src"] = SOURCE
    (out / "gen.jsonl").write_text(json.dumps(line))
    assert folder.tree(folder.splits()["gen"][0]) is None
    save(changed("near", "by"))
    assert "another version of the grammar" in cli("transformations", task.path, "--out", out).err


def test_show(save, cli):
    blocks = cli("transformations", save(), "--show", 2).out.split("\n\n")
    assert [block.split()[0] for block in blocks] == ["train", "train", "gen", "gen"]
    assert all("\nlinear " in block and "subject-rc" in block for block in blocks[2:])
    assert cli("transformations", save()).code == 2


def test_drawing_more(save):
    task = open_task(save())
    for disambiguating in (False, True):
        first = task.draw(50, 1, disambiguating=disambiguating)
        assert task.draw(5, 1, disambiguating=disambiguating) == first[:5]
        assert set(map(task.rules_differ, first)) == {disambiguating}
        others = task.draw(50, 1, disambiguating=disambiguating, avoid=first)
        assert len({example.source for example in first + others}) == 100


def test_scores(save):
    path = save(TEXT + "metric verb_accuracy: main")
    gen = structgen.load_splits(path)["gen"][:4]
    no_noun = re.sub(r"^\S+ \S+", "the the", gen[3].target)
    outputs = [gen[0].target, gen[1].linear, gen[2].source, no_noun]
    assert structgen.score_examples(path, gen, outputs) == {
        "linear_sequence_accuracy": 0.25, "copied": 0.25, "cut_short": 0, "other_output": 0.25,
        "sequence_accuracy": 0.25, "verb_accuracy": 0.25, "hierarchical": 0.25, "linear": 0.25,
        "other": 0.5,
    }  # fmt: skip


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "  # A comment.\n\n").rstrip(),
        lambda text: re.sub(r'"(\S+)"', "\u201c\\1\u201d", text).replace("->", "\u2192"),
        lambda text: "\n".join(f"    {line}" for line in text.splitlines()),
        lambda text: text.replace(" | ", "\n| ").replace(" owl/", "\n\towl/"),
        lambda text: text.replace("the my your our", "the, my,\u00a0your | our"),
    ],
)
def test_a_file_as_people_save_it_is_the_same_task(save, resave):
    clean, other = open_task(save()), open_task(save(resave(TEXT), "Negation.Grammar.txt"))
    assert other.name == "Negation"
    assert other.definition == clean.definition
    assert other.splits() == clean.splits()


def test_what_a_file_says_is_part_of_a_runs_identity(save):
    first = open_task(save())
    first_mark, first_survey = mark(first), first.survey()
    first.splits()
    second = open_task(save(TEXT + "construction plural: subject containing N[plural]"))
    assert mark(second) != first_mark
    assert second.survey() != first_survey
    assert "plural" in second.construction_names
    assert mark(open_task("tense")) == {"edition": 2}


def test_names(save, tmp_path):
    assert all(map(is_task, ("tense", tmp_path, save())))
    assert not any(map(is_task, ("", "blimp", save(name="notes.txt"))))
    with pytest.raises(InputError, match=r"absent\.grammar: cannot be read"):
        open_task(tmp_path / "absent.grammar")


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("P Bare", "P Baer", "Baer", "Unknown symbol 'Baer'. Did you mean 'Bare'?"),
        ("Det N[number]", "Det N[numbr]", "numbr", "Did you mean 'number'?"),
        ("Det N[number]", "Det[number] N[number]", "Det[", "Det has no number"),
        ("before main", "before mian", "mian", "Unknown name 'mian'. Did you mean 'main'?"),
        ("withhold: subject-rc", "withhold: subject_rc", "subject_rc", "mean 'subject-rc'?"),
        ("PP -> P Bare", "PP -> P PP", "P PP", "the recursion PP -> P PP never ends"),
        ("PP -> P Bare", "PP -> P Bare | P PP PP", "P PP PP", "grow without end, by 1.00"),
        ("PP -> P Bare", "PP -> P Bare | PP", "| PP", "PP -> PP adds no word"),
        ("PP -> P Bare", "PP -> P Bare\nPp -> P NP", "Pp", "no sentence uses this"),
        ("P = near", "Nn = ant\nP = near", "Nn", "no phrase or rule uses Nn"),
        ("PP -> P Bare", "PP -> P X[plural]\nX[singular] -> Bare", "P X", "X[plural] is needed"),
        ("owl/owls", "owl", "N[number] =", "wrong number of forms. Write singular/plural"),
        ("beside", "be.side", "P =", "'be.side' is not one word"),
        ("(2)", "(0)", "(0)", "a weight must be above 0"),
        ("PP -> P Bare", "PP -> P bare", "bare", "it ends too soon. Write a phrase like"),
        ("withhold: subject-rc", "withhold:\n\n# Soon.", "withhold", "cannot read 'withhold:'"),
        ("tag: negate", "tag: negate\ntag: other", "other", "already says this"),
        ("size gen: 60", "size gen: 9M", "9M", "from 1 to 2,000,000"),
        ("size dev: 20", "size dev: 20\nlongest: 3", "longest", "hardly a sentence has 3 words"),
        ("withhold: subject-rc", "withhold: centre-embedded", "withhold",
            r"training would tell the rules apart. For '.* that .*', .* gives '.*never.*' and"),
        ("withhold: subject-rc", "withhold: subject-rc\ngen: not subject-rc", "gen: not",
            "no new sentence of this kind on which the two rules differ"),
        ("before first V", "before V", "linear:", r"in '.* that .*', this selects [23] things"),
        ("before first V", "before inner", "linear:", r"in '.*', this selects nothing"),
        (RULE, "hierarchical: inflect first Det as plural", "hierarchical", "Det has no number"),
        ("size dev", "metric first_accuracy: output word 1\nsize dev", "metric",
            "a copy of the source or the linear rule would pass first_accuracy"),
        ("size dev", "metric linear: main\nsize dev", "metric", "already have a key"),
        ("size dev", "metric whole: subject\nsize dev", "metric", "must select one word"),
    ],
)  # fmt: skip
def test_a_fault_is_refused_with_its_line(save, old, new, line, message):
    path = save(text := changed(old, new))
    number = max(n for n, written in enumerate(text.splitlines(), 1) if line in written)
    pattern = message if ".*" in message else re.escape(message)
    with pytest.raises(InputError, match=f"^{re.escape(str(path))}:{number}: .*{pattern}"):
        open_task(path)


FEW = """S -> A A main:B | A early:B main:B
A = a b c
B = x y z
tag: mark
hierarchical: insert "not" before main
linear: insert "not" before first B
withhold: early
"""


def test_too_few_sentences(save, cli):
    outcome = cli("transformations", save(FEW), "--show", 1)
    assert outcome.code == 2
    assert re.search(r"grammar:1: .* at most 54, such as '\w \w \w'", " ".join(outcome.err.split()))
    sizes = "size train: 5\nsize dev: 1\nsize test: 1\nsize gen: 28"
    with pytest.raises(InputError, match=r":7: .* ran dry after 27, such as '\w [xyz] [xyz]'"):
        open_task(save(FEW + sizes))


def test_a_sentence_with_two_targets_is_refused(save):
    steps = "hierarchical: inflect every V as plural\n  inflect main like subject"
    text = changed(RULE, steps, "owl/owls", "sheep/sheep (50)", "main:V[number]", "main:V[plural]")
    text = text.replace(
        'insert "never" before first V',
        "inflect every V as plural\n  inflect main like last N before it",
    )
    with pytest.raises(InputError, match=r"two readings of '\w+ sheep"):
        open_task(save(text.replace("withhold: subject-rc", "withhold: RC|PP in subject")))


@given(st.data())
def test_any_damage_to_a_file_gives_a_grammar_or_a_clear_error(data):
    pieces = re.findall(r"\w+|\W", TEXT)
    pieces[data.draw(st.integers(0, len(pieces) - 1))] = data.draw(st.sampled_from(["", *pieces]))
    try:
        grammar = read_grammar("".join(pieces), "file")
    except InputError as error:
        assert re.match(r"file(:\d+)?: (?!.*(Token|Tree)\()", str(error))  # noqa: PT017
    else:
        assert grammar.parse(grammar.example())


PREPOSITIONS = "P = near behind beside"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (PREPOSITIONS, "P = near, behind,\n\tbeside,  # Or: by, at"),
        (PREPOSITIONS, "P =\n  near\n  be\u200bhind\n  beside"),
        (PREPOSITIONS, "P = near\tbehind\tbeside"),
        ("owl/owls fox", "owl/owls, fox"),
        ("PP -> P", "PP --> P"),
        ("PP -> P", "PP => P"),
        ("PP -> P", "PP ⟶ P"),
    ],
)
def test_other_ways_to_write_a_statement(old, new):
    assert read_grammar(changed(old, new), "file").digest == read_grammar(TEXT, "file").digest


@given(st.lists(st.sampled_from(["", " ", "\t", "    "]), min_size=32, max_size=32))
def test_a_statement_may_be_indented(margins):
    lines = (margin + line for margin, line in zip(margins, TEXT.splitlines(), strict=False))
    assert read_grammar("\n".join(lines), "file").digest == read_grammar(TEXT, "file").digest


def test_a_part_may_be_labelled_like_a_statement():
    one_line, two_lines = (changed("P Bare", f"P{space}gen:Bare") for space in (" ", "\n  "))
    assert read_grammar(two_lines, "file").digest == read_grammar(one_line, "file").digest


@pytest.mark.parametrize(
    ("old", "slip", "message", "mended"),
    [
        (PREPOSITIONS, "P = by, far from", "put a comma between its words", "P = by, far, from"),
        (PREPOSITIONS, "P = by; at", "'by;' is not a word. Put only spaces", "P = by at"),
        (PREPOSITIONS, "P = {by, at}", "'{by' is not a word", "P = by, at"),
        (PREPOSITIONS, "P = by at % Places", "start a comment with #", "P = by at # Places"),
        (PREPOSITIONS, "P =\n - by\n - at", "'-' is not a word", "P =\n by\n at"),
        (PREPOSITIONS, "P = 'by' 'at'", "List the words without quotes", "P = by at"),
        (PREPOSITIONS, 'P = by "far from"', "make it a phrase", 'P -> "by" | "far" "from"'),
        (PREPOSITIONS, "P = by, at.", "Drop the mark", "P = by, at"),
        (PREPOSITIONS, "P = by/at", "Put spaces between its words", "P = by at"),
        (PREPOSITIONS, "P = by\nat", "indent it", "P = by\n at"),
        (PREPOSITIONS, "P = by\n longst: 30", "'longst:' is not a word", "P = by\n longest: 30"),
        (PREPOSITIONS, "P -> by | at", "a word stands in double quotes", 'P -> "by" | "at"'),
        (PREPOSITIONS, 'P -> "far from"', "Give each word its own quotes", 'P -> "far" "from"'),
        (PREPOSITIONS, "P = - ,", 'write `P -> "," | "-"`', 'P -> "," | "-"'),
        ("PP -> P Bare", "PP = P Bare", "write `PP -> P Bare`", "PP -> P Bare"),
        ("PP -> P Bare", "PP -> P (Bare)", "one alternative with it", "PP -> P Bare | P"),
        ("owl/owls", "barn owl/barn owls", "ice_cream/ice_creams", "barn_owl/barn_owls"),
        ("owl/owls", "barn owl/barn owls,", "Join its words with _", "barn_owl/barn_owls,"),
        ("owl/owls", "owl/-s", "Write out each form", "owl/owls"),
        ("owl/owls", "owl/s", "Write out each form", "owl/owls"),
        ("size dev: 20", "size dev: 2.000", ": '2.000' is not a positive", "size dev: 2000"),
        ("size dev: 20", "size dev: 2 000", "it goes wrong at '000'", "size dev: 2,000"),
    ],
)
def test_a_slip_is_refused_with_a_remedy_that_works(save, old, slip, message, mended):
    with pytest.raises(InputError, match=rf"grammar:\d+.*{re.escape(message)}"):
        open_task(save(changed(old, slip)))
    assert len(structgen.load_splits(save(changed(old, mended)))["gen"]) == 60


@pytest.mark.parametrize("separator", [", ", " | ", "\t", "\n    "])
def test_an_entry_of_several_words_is_refused_with_the_phrase_to_write(save, separator):
    entries = ["by", "out of", "at", "on top of", "past"]
    with pytest.raises(InputError, match="'out of' has several words") as refusal:
        open_task(save(changed(PREPOSITIONS, f"P = {separator.join(entries)}")))
    phrase = re.search("`(.*)`", str(refusal.value))[1]
    train = structgen.load_splits(save(changed(PREPOSITIONS, phrase)))["train"]
    between_nouns = r"\b(?:by|out|at|on|top|of|past)\b(?: (?:top|of)\b)*"
    assert {p for e in train for p in re.findall(between_nouns, e.source)} == set(entries)


def test_a_weight_on_a_condition_multiplies_its_odds(save):
    def odds(statements, *, is_gen):
        task = open_task(save(TEXT + statements))
        drawn = task.draw(2000, 0, disambiguating=is_gen)
        counts = collections.Counter(e.constructions for e in drawn)
        embedded = counts[frozenset({"subject-rc", "centre-embedded"})]
        return embedded / counts[frozenset({"subject-rc", "right-branching"})]

    statements = "weight 3: inner in subject\ngen weight 0.5: centre-embedded\n"
    assert odds(statements, is_gen=False) == pytest.approx(3, rel=0.25)
    assert odds(statements, is_gen=True) == pytest.approx(0.5, rel=0.15)


AGREEMENT = """feature person: first second third
feature tense: present past
S -> subject:Pro P Pro main:V[present, first] Adv Adv "."
Pro[person] = ich/du/er
P = mit bei
Adv = oft gern hier nie dort
V[tense, person] = sage/sagst/sagt/sagte/sagtest/sagte_ lache/lachst/lacht/lachte/lachtest/lachte_
tag: agree
hierarchical: inflect main like subject
linear: inflect main like last Pro
withhold: different person(subject, last Pro)
size train: 50
size dev: 5
size test: 5
size gen: 100
"""


def test_gen_leaves_out_and_counts_what_a_copy_would_pass(save, cli, tmp_path):
    outcome = cli("transformations", save(AGREEMENT), "--out", tmp_path / "splits")
    left_out = int(re.search(r"left out (\d+) that a copy of the source", outcome.err)[1])
    assert 140 < left_out < 260  # Two in three have `ich`, for which one rule changes nothing.
    gen = structgen.load_splits(tmp_path / "splits")["gen"]
    assert {tuple(e.source.split()[:3:2]) for e in gen} == {("du", "er"), ("er", "du")}


def test_gen_leaves_out_what_a_copy_would_pass_by_one_word(save):
    marked = re.sub(r"(like (subject|last Pro))", r'\1\n  replace "." with "!"', AGREEMENT)
    gen = structgen.load_splits(save(marked + "metric verb_accuracy: main"))["gen"]
    assert {example.source.split()[0] for example in gen} == {"du", "er"}


def test_a_grammar_whose_every_gen_sentence_a_copy_passes_is_refused(save):
    text = AGREEMENT.replace("Pro)\nsize", "Pro)\ngen: last Pro[first] after subject\nsize")
    with pytest.raises(InputError, match=r":9: .* Give the source a form that both rules change"):
        structgen.load_splits(save(text))
    text = text.replace("V[present, first]", "V[past, first]")
    text = text.replace("inflect main like", "inflect main as present\n  inflect main like")
    assert len(structgen.load_splits(save(text))["gen"]) == 100


def test_a_rare_sentence_with_two_targets_is_refused_too(save):
    text = AGREEMENT.replace("ich/du/er", "man/ihr/ihr (0.0007) ich/du/er")
    adverbs = " ".join(f"adverb{number}" for number in range(100))
    text = text.replace("oft", adverbs).replace("train: 50", "train: 10k")
    task = open_task(save(text))
    with pytest.raises(InputError, match=r"two readings of 'ihr"):
        task.splits()
