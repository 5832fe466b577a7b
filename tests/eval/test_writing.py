"""Items are cleaned, and written as the model's training text was."""

import json
import shutil
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import structgen
from structgen.errors import InputError
from structgen.eval.evaluator import Request
from structgen.eval.glue.suite import Glue
from structgen.eval.writing import cleaning, style
from structgen.eval.writing.writer import Writer, style_of
from structgen.inference.network_models import ready_to_run
from structgen.interop.loading import load_model
from structgen.tokens import habits
from structgen.tokens.style import of_habits
from structgen.tokens.words import WordVocabulary

GPT2 = "gpt2-smoke-nl1-dm16-ff16-nh1"
PROSE = [
    f"{subject} {verb}{end}"
    for subject in ("The otter", "Some kettles", "Now Mira", "It", "Yes, the lake")
    for verb in ("swims here", "isn't hot", "is where I swim", "are cold")
    for end in (".", "?")
] * 8
SPEECH = [s.lower().replace(",", " ,").replace(".", " .").replace("?", " ?") for s in PROSE]
ORDINARY = [("Is the otter hot?", "The otter is hot?"), ("Yes, I swim.", "Yes, I swims.")]
SPOKEN = [("is the otter hot ?", "the otter is hot ?"), ("yes , i swim .", "yes , i swims .")]


def edited(edits, *parts):
    parts = list(parts)
    for edit in edits:
        parts = edit.apply(parts)
    return parts


def cleaned(*texts):
    return [edited(cleaning.edits_for(texts), text)[0] for text in texts]


def like(lines, text):
    vocabulary = WordVocabulary(["the", "Mira", "is"])
    vocabulary.whole_words = False  # So that spaces matter, as they do to pieces.
    trained = of_habits(habits.of_lines(lines))
    return edited(style.edits_for(trained, vocabulary, [text]), text)[0]


@pytest.mark.parametrize(
    "typed",
    [
        *(f"{mark}Éva sleeps here." for mark in ("*", "?", "??", "?*", "#", "% ", "(*)", "\u2217")),
        *(f"Éva{space}sleeps here." for space in ("  ", "\xa0", "\t", "\u2009", " \u200b")),
        *(f"{mark}Éva sleeps here." for mark in ("!", "\u274c ", "\u2716\ufe0f", "*/??", "[*] ")),
        *(f"{mark}Éva sleeps here." for mark in (r"\*", "$^*$", r"\ljudge{?}", "\u2020")),
        *(f"Éva {mark}sleeps here." for mark in ("??", "#", "\x9d", "\ufe0f")),
        "Éva sleeps here. (*)",
        "Éva *sleeps here.",
        "Éva sleeps here.*",
        "Éva **sleeps** \x1b[32mhere\x1b[0m.",
        "\ufeffÉva sle\xadeps he\u200cre.\u200e ",
        unicodedata.normalize("NFD", "Éva sleeps here."),
    ],
)
def test_what_is_no_part_of_a_sentence_is_taken_off(typed):
    assert cleaned("Éva sleep here.", typed) == ["Éva sleep here.", "Éva sleeps here."]


@pytest.mark.parametrize("numbers", [("(1a) ", "(1b) *"), ("a. ", "b. ??"), ("(12) a. ", "b. ")])
def test_the_numbers_of_examples_are_taken_off(numbers):
    texts = ["It swims.", "It swim."]
    assert cleaned(*map(str.__add__, numbers, texts)) == texts


@pytest.mark.parametrize("start", ["j. ", "!", "So #"])
def test_what_both_sentences_have_is_no_mark(start):
    texts = [f"{start}kung swims.", f"{start}kung swim."]
    assert cleaned(*texts) == texts


@pytest.mark.parametrize(
    "texts",
    [
        ["¿Duerme Eva?"],
        ["\u0645\u06cc\u200c\u0631\u0648\u0645"],  # Persian, with its non-joiner.
        ["Who came?\nEva came."],
        ["#1 is here."],
        ["It is *very* hot, and 2 * 3 is 6."],
        ["#owls is trending.", "#owls are trending."],
        ["It isn\u2019t.", "It isn't."],
    ],
)
def test_real_spelling_stays(texts):
    assert cleaned(*texts) == texts


def test_a_pasted_apostrophe_beside_a_typed_one_is_straightened():
    assert cleaned("It isn\u2019t.", "It aren't.") == ["It isn't.", "It aren't."]


@pytest.mark.parametrize(
    ("lines", "text", "expected"),
    [
        (SPEECH, "Yes, Mira isn\u2019t 3.5; I am!", "yes , mira isn't 3.5 ; i am !"),
        (PROSE, "yes , i think it is n't hot .", "Yes, I think it isn't hot."),
        (PROSE, "iPhones are hot.", "iPhones are hot."),
        (PROSE + SPEECH, "Is it hot?", "Is it hot?"),
        (PROSE + SPEECH, "is it hot ?", "is it hot ?"),
        (PROSE[:8] + SPEECH * 2, "Is it hot?", "is it hot ?"),
        (
            ["is Mira here ?", "the N is UNK ."],
            "Is Mira here? Mira is.",
            "is Mira here ? Mira is .",
        ),
        (["It is n't Mira 's ."], "It can't be Eva's.", "It ca n't be Eva 's ."),
        (["Il dort. Dort-il ? Oui !"], "Dort-elle? Non.", "Dort-elle ? Non."),
        (["It\u2019s \u201chot\u201d."], 'It\'s "cold".', "It\u2019s \u201ccold\u201d."),
        (["совы спят ."], "Ёж спит.", "ёж спит ."),
        (["猫在睡觉。"], "Tom is here.", "Tom is here."),
    ],
)
def test_an_item_follows_the_habits_that_a_text_clearly_has(lines, text, expected):
    assert like(lines, text) == expected


@given(st.lists(st.text("aAi *.,?'\xa0\u2019", max_size=6), min_size=1, max_size=4), st.booleans())
def test_a_text_is_edited_alike_however_it_is_cut_into_parts(parts, is_speech):
    trained = of_habits(habits.of_lines(SPEECH if is_speech else PROSE))
    text = "".join(parts)
    edits = cleaning.edits_for([text]) + style.edits_for(trained, WordVocabulary([]), [text])
    apart = edited(edits, *parts)
    assert (len(apart), ["".join(apart)]) == (len(parts), edited(edits, text))


def write_pairs(path, pairs):
    path.write_text("good\tbad\n" + "".join(f"{good}\t{bad}\n" for good, bad in pairs))
    return path


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """A run that reads speech for 30 steps and then prose, with a vocabulary of both."""
    folder = tmp_path_factory.mktemp("writing")
    for name, lines in (("speech", SPEECH), ("prose", PROSE)):
        (folder / f"{name}.txt").write_text("\n".join(lines))
    structgen.pretrain(
        GPT2,
        corpus=folder / "speech.txt",
        then_corpus=folder / "prose.txt",
        out=folder / "run",
        steps=60,
        switch_step=30,
        checkpoint_every=30,
        batch_size=8,
        learning_rate=0.05,
        vocab_size=330,
        gin=["CausalModeling.length=32", "Optimizer.warmup_steps=1"],
        measure={"suite": "pairs", "data": write_pairs(folder / "ordinary.tsv", ORDINARY)},
    )
    return folder


@pytest.fixture
def scores(tmp_path_factory, saved_items):
    def score(model, pairs, **options):
        folder = tmp_path_factory.mktemp("scores")
        data = write_pairs(folder / "a.tsv", pairs)
        results = structgen.evaluate(model, suite="pairs", data=data, out=folder / "out", **options)
        return [(item["good"], item["bad"]) for item in saved_items(folder / "out", "a")], results

    return score


def test_a_model_gets_items_as_it_had_read_by_then_also_once_moved(
    lab, scores, tmp_path, monkeypatch
):
    moved = shutil.copytree(lab / "run", tmp_path / "moved")
    monkeypatch.setenv("STRUCTGEN_CACHE", str(tmp_path / "empty"))
    early = moved / "checkpoints/30"
    structgen.export(early, out=tmp_path / "exported")
    by_hand, _ = scores(early, SPOKEN, as_written=True)
    for model in (early, tmp_path / "exported"):
        numbers, results = scores(model, ORDINARY)
        assert numbers == by_hand
        assert results["rule"]["written"] == "a space before punctuation, lower case"
    assert scores(early, ORDINARY, as_written=True)[0] != by_hand
    assert scores(moved, ORDINARY)[1]["writing"]["rewritten"] == {}


def test_a_measure_during_training_is_what_evaluate_gives(lab):
    for step in (30, 60):
        taken = json.loads((lab / f"run/measures/pairs/{step}/results.json").read_text())
        model = lab / f"run/checkpoints/{step}"
        later = structgen.evaluate(model, suite="pairs", data=lab / "ordinary.tsv")
        assert {key: taken[key] for key in later} == json.loads(json.dumps(later))


def test_a_run_without_a_record_of_its_habits_still_has_its_style(lab, tmp_path, monkeypatch):
    model = ready_to_run(load_model(lab / "run/checkpoints/30"))
    recorded, sources = style_of(model), model.origin["run"]["sources"]
    del sources["habits"]
    assert style_of(model) == recorded
    monkeypatch.setenv("STRUCTGEN_CACHE", str(tmp_path / "corpus alone"))
    assert style_of(model) == recorded
    monkeypatch.setenv("STRUCTGEN_CACHE", str(tmp_path / "weights alone"))
    sources["corpora"] = ["gone.txt", str(lab / "speech.txt")]
    assert Writer(model).write(["Yes, it swims."], "here") == ["yes , it swims ."]


def test_fine_tuning_alone_gives_a_style(tmp_path, scores):
    for split, noun in (("train", "yak"), ("test", "newt"), ("gen", "owl")):
        (tmp_path / f"{split}.tsv").write_text(
            f"my {noun} has read . quest\thas my {noun} read ?\n"
        )
    run = tmp_path / "run"
    structgen.finetune(GPT2, task=tmp_path, out=run, steps=1, batch_size=1, whole_words=True)
    typed, _ = scores(run, [("Has my yak read?", "My has yak read?")])
    assert typed == scores(run, [("has my yak read ?", "my has yak read ?")], as_written=True)[0]


def test_perplexity_says_if_the_model_was_trained_on_the_text(lab, tmp_path):
    (tmp_path / "new.txt").write_text("the lake swims .")
    seen, new = (
        structgen.evaluate(lab / "run", suite="perplexity", data=data, limit=1)
        for data in (lab / "speech.txt", tmp_path / "new.txt")
    )
    assert "this very text" in seen["caveats"][0]
    assert "caveats" not in new


def test_syntaxgym_keeps_its_regions(lab, tmp_path, saved_items):
    def bits(name, regions, **options):
        cut = [{"region_number": n, "content": text} for n, text in enumerate(regions, 1)]
        item = {"item_number": 1, "conditions": [{"condition_name": "a", "regions": cut}]}
        data = tmp_path / f"{name}.json"
        data.write_text(json.dumps({"predictions": ["(1;%a%) < (3;%a%)"], "items": [item]}))
        model = lab / "run/checkpoints/30"
        structgen.evaluate(model, suite="syntaxgym", data=data, out=tmp_path / name, **options)
        return saved_items(tmp_path / name, name)[0]["bits"]

    spoken = bits("spoken", ["yes , it", "", "swims ."], as_written=True)
    assert bits("typed", ["*Yes,  it", "", "swims."]) == spoken


def test_glue_is_rewritten_too(lab, write_lines, tmp_path):
    for split in ("train", "valid"):
        write_lines(f"cola.{split}.jsonl", [{"sentence": ORDINARY[0][0], "label": 1}] * 2)
    model = ready_to_run(load_model(lab / "run/checkpoints/30"))
    glue = Glue(model, Request("glue", tmp_path, length=32))
    ids = [items[0].ids.tolist() for items in glue.items.values()]
    assert ids == model.vocabulary.encode([SPOKEN[0][0]] * 2)


def test_a_contrast_that_rewriting_erases_is_a_counted_tie(lab, cli, tmp_path):
    data = write_pairs(tmp_path / "a.tsv", [ORDINARY[0], ("Now Mira swims.", "Now mira swims.")])
    command = ("evaluate", lab / "run/checkpoints/30", "--suite", "pairs", "--data", data)
    results = cli(*command, "--json").json
    assert (results["erased"], results["ties"], results["total"]) == (1, 1, 2)
    printed = " ".join(cli(*command).out.split())
    assert "1 of 2 pairs, the first at a.tsv:3" in printed
    assert "Wrote 2 items as the model's training text was" in printed
    assert cli(*command, "--as-written", "--json").json["ties"] == 0


@pytest.mark.parametrize("family", ["gpt2", "t5"])
def test_marks_decide_nothing_and_an_imported_model_gets_no_other_change(family, request, scores):
    model = request.getfixturevalue(family)
    marked = [(good.replace(" ", "\xa0", 1), f"?*{bad}") for good, bad in ORDINARY]
    numbers, results = scores(model, marked)
    assert numbers == scores(model, ORDINARY, as_written=True)[0]
    assert results["writing"]["taken_off"] == {"unusual spaces": 2, "marks of judgement": 2}
    assert "Took marks of judgement off 2 items, first at a.tsv:2." in results["writing"]["notes"]
    assert scores(model, marked, as_written=True)[0] != numbers


@pytest.mark.parametrize(
    ("pair", "message", "repaired"),
    [
        (("*It swim.", "It swims."), "Swap them", ("It swims.", "*It swim.")),
        (("It swims.", "It (*is) swims."), "Write each out", ("It swims.", "It is swims.")),
    ],
)
def test_marks_that_leave_a_pair_in_doubt_are_refused(gpt2, scores, pair, message, repaired):
    with pytest.raises(InputError, match=f"a.tsv:2: .*{message}"):
        scores(gpt2, [pair])
    assert scores(gpt2, [repaired])[1]["total"] == 1


def test_no_published_pair_is_cleaned(real_data):
    for path in (real_data / "babylm_eval").glob("[bs]*_filtered/*.jsonl"):
        for row in map(json.loads, path.read_text().splitlines()):
            pair = [row["sentence_good"], row["sentence_bad"]]
            assert cleaned(*pair) == pair
