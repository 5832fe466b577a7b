import dataclasses
import itertools
import math
import random
import re

import jax
import numpy as np
import pytest

import structgen
from structgen.errors import InputError
from structgen.eval.measures import rival_outputs
from structgen.inference.language_model import TokenRow
from structgen.inference.network_models import ready_to_run
from structgen.interop.loading import load_model
from structgen.stages.evaluation import Evaluation, as_request
from structgen.tasks import Example, open_task, to_json_line

SOURCE = "the yak who has slept hasn't read ."


def nats(model, texts):
    sentences = structgen.surprisal(model, texts)["sentences"]
    return [-math.log(2) * sum(sentence["bits"]) for sentence in sentences]


def test_outputs_alone_score_as_their_surprisal(untrained, measure):
    results, items = measure(untrained("gpt2"), "preference", limit=20)
    good, bad = (
        nats(untrained("gpt2"), [i[k] for i in items["gen"]]) for k in ("hierarchical", "linear")
    )
    np.testing.assert_allclose([item["good"] for item in items["gen"]], good, atol=1e-3)
    np.testing.assert_allclose([item["bad"] for item in items["gen"]], bad, atol=1e-3)
    wins = int(np.greater(good, bad).sum())
    assert 0 < wins == results["subtasks"]["gen"]["correct"] < 20
    assert results["accuracy"] == wins / 20

    texts = [
        [question["text"] for question in item["questions"].values()] for item in items["six-way"]
    ]
    sums = np.reshape(nats(untrained("gpt2"), list(itertools.chain(*texts))), (20, 6))
    best = (sums / [[len(text.split()) for text in forms] for forms in texts]).argmax(axis=1)
    assert [item["chosen"] for item in items["six-way"]] == [
        rival_outputs.SIX_FORMS[b] for b in best
    ]
    assert (
        results["six_way"]
        == results["subtasks"]["six-way"]["chosen"]["main/main"]
        == np.mean(best == 0)
    )
    assert "first_difference" not in results
    assert "scored as a sentence by itself" in results["caveats"][0]


@pytest.mark.parametrize("shots", [0, 2])
def test_outputs_after_a_prompt_score_as_the_whole_text_does(shots, untrained, measure):
    results, items = measure(untrained("gpt2"), "preference", limit=12, shots=shots, subtasks="gen")
    model = load_model(untrained("gpt2"))
    runner, vocabulary = ready_to_run(model), model.vocabulary
    opening = "".join(f"{line}\n" for line in results["shown"])
    assert opening.count(" quest: ") == shots

    def scores(item, output):
        prompt = f"{opening}{item['input'].removeprefix('quest: ')} quest:"
        before, ids = vocabulary.encode([prompt, f"{prompt} {output}\n"])
        (scores,) = runner.log_probabilities([TokenRow([vocabulary.start_id, *ids[:-1]], ids)])
        return ids[len(before) :], scores[len(before) :]

    def wins(right, other):
        at = next(n for n in itertools.count() if right[0][n] != other[0][n])
        return right[1][at] > other[1][at]

    assert results["rule"]["auxiliaries"] == ["has", "hasn't", "have", "haven't"]
    for item in items["gen"]:
        good, bad = scores(item, item["hierarchical"]), scores(item, item["linear"])
        assert [item["good"], item["bad"]] == pytest.approx([good[1].sum(), bad[1].sum()], abs=1e-3)
        assert item["first_difference"] == wins(good, bad)
        word, rest = item["hierarchical"].split(" ", 1)
        others = set(results["rule"]["auxiliaries"]) - {word}
        assert item["auxiliary"] == all(wins(good, scores(item, f"{a} {rest}")) for a in others)
    assert 0 < results["first_difference"] < 1
    assert any("have seen the tag 'quest'" in c for c in results["caveats"]) != bool(shots)
    assert "would seldom write either" in results["caveats"][-1]


def test_an_encoder_decoder_scores_as_in_transformers(untrained, measure):
    import torch
    import transformers

    _, items = measure(untrained("t5"), "preference", limit=3, shots=0, subtasks="gen")
    network = transformers.T5ForConditionalGeneration.from_pretrained(untrained("t5"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(untrained("t5"))
    for item, (key, text) in itertools.product(
        items["gen"], [("good", "hierarchical"), ("bad", "linear")]
    ):
        batch = tokenizer(item["input"], text_target=item[text], return_tensors="pt")
        with torch.no_grad():
            expected = -network(**batch).loss.item() * batch["labels"].numel()
        assert item[key] == pytest.approx(expected, abs=1e-3)


def test_the_six_questions_are_those_of_yedetore_and_colleagues():
    task, example = (
        open_task("question"),
        Example("quest", SOURCE, "hasn't the yak who has slept read ?"),
    )
    assert dict(
        zip(rival_outputs.SIX_FORMS, rival_outputs.six_questions(task, example), strict=True)
    ) == {
        "main/main": "hasn't the yak who has slept read ?",
        "main/first": "hasn't the yak who slept hasn't read ?",
        "main/none": "hasn't the yak who has slept hasn't read ?",
        "first/first": "has the yak who slept hasn't read ?",
        "first/main": "has the yak who has slept read ?",
        "first/none": "has the yak who has slept hasn't read ?",
    }
    twins = Example("quest", "the yak who has slept has read .", "has the yak who has slept read ?")
    assert rival_outputs.six_questions(task, twins) == ()


def test_spelling_never_tells_rivals_apart():
    task = open_task("question")
    example = Example(
        "quest", "The yak who has slept hasn't read.", "Hasn't the yak who has slept read?"
    )
    assert rival_outputs.of_both_rules(task, example) == (
        "hasn't the yak who has slept read ?",
        "has the yak who slept hasn't read ?",
    )
    assert rival_outputs.six_questions(task, example)[1] == "Has the yak who slept hasn't read?"
    assert rival_outputs.with_other_auxiliaries("Has it?", ["has", "have"]) == ("Have it?",)


@pytest.fixture(scope="module")
def linear_learner(tmp_path_factory):
    """A model that is trained to front the first auxiliary, and folders of unseen sentences."""
    folder, rows = tmp_path_factory.mktemp("linear"), []
    nouns, verbs = ("yak", "newt", "quail", "zebra"), ("slept", "read", "moved", "swum")
    for noun, first, (one, two) in itertools.product(
        nouns, (0, 1), itertools.product(verbs, verbs)
    ):
        for ending, auxiliaries in (("", ("has", "hasn't")), ("s", ("have", "haven't"))):
            subject, a, b = f"the {noun}{ending} who", auxiliaries[first], auxiliaries[1 - first]
            rows.append((
                f"{subject} {a} {one} {b} {two} . quest",
                f"{b} {subject} {a} {one} {two} ?",
                f"{a} {subject} {one} {b} {two} ?",
            ))  # fmt: skip
    random.Random(0).shuffle(rows)
    for name, order in (("usual", (0, 1, 2)), ("linear", (0, 2, 1))):
        (folder / name).mkdir()
        for split, of_split in (("train", rows[40:]), ("test", rows[:2]), ("gen", rows[:40])):
            columns = order if split == "gen" else (0, 2)
            lines = ("\t".join(row[c] for c in columns) + "\n" for row in of_split)
            (folder / name / f"{split}.tsv").write_text("".join(lines))
    settings = {"steps": 200, "checkpoint_every": 100, "batch_size": 16, "learning_rate": 3e-3}
    structgen.finetune(
        "gpt2-smoke-nl1",
        task=folder / "linear",
        out=folder / "run",
        whole_words=True,
        eval_limit=2,
        **settings,
    )
    return folder


def test_a_model_trained_on_linear_outputs_scores_near_zero(linear_learner, measure):
    run = linear_learner / "run"
    results, _ = measure(run, "preference", task="question", data=linear_learner / "usual")
    assert results["total"] == 40
    assert results["metrics"] == [
        "accuracy", "first_difference", "auxiliary_accuracy", "probability_of_either", "six_way"
    ]  # fmt: skip
    for metric in ("accuracy", "first_difference", "auxiliary_accuracy", "six_way"):
        assert results[metric] <= 0.05
    assert results["subtasks"]["six-way"]["chosen"]["first/first"] >= 0.95
    assert results["probability_of_either"] > 0.5
    assert results["caveats"] == []
    # With the two columns exchanged, the same model is right.
    mirrored, _ = measure(run, "preference", task=linear_learner / "linear")
    assert mirrored["accuracy"] == 1 - results["accuracy"]
    assert list(mirrored["subtasks"]) == ["gen"]


@pytest.mark.parametrize("suite", ["preference", "tree-projection", "few-shot"])
def test_further_checkpoints_compile_nothing(suite, linear_learner, caplog):
    options = {"suite": suite, "task": "question", "data": linear_learner / "usual", "limit": 8}
    options |= {"shots": 1} if suite == "few-shot" else {}
    last = structgen.evaluate(linear_learner / "run", **options)
    with jax.log_compiles():
        both = structgen.evaluate(linear_learner / "run", checkpoints="all", **options)
    assert "Compiling" not in caplog.text
    assert both["checkpoints"][1]["subtasks"] == last["subtasks"]


def test_a_constant_model_wins_nothing_whatever_the_lengths(
    untrained, measure, task_folder, small_splits
):
    rows = [("a b go", "the yak", "the yak has slept"), ("b a go", "the yak", "the yak")]
    task = task_folder(test=rows, gen=rows, gen_same=rows[1:])
    for options in ({}, {"shots": 0}):
        results, _ = measure(untrained("gpt2", 0), "preference", task=task, **options)
        assert [results[key] for key in ("accuracy", "per_token_accuracy", "ties")] == [0, 0, 1]
        assert not results.get("first_difference")
        assert (results["length_baseline"], results["subtasks"]["gen"]["left_out"]) == (1, 1)
        assert list(results["subtasks"]) == ["gen"]
        assert "differ in length for 100.0%" in results["caveats"][1]
        assert "1 items tied" in results["caveats"][-1]
    model = load_model(untrained("gpt2", 0))
    overflowing = jax.tree.map(lambda array: array * 1e30, load_model(untrained("gpt2")).params)
    request = as_request("preference", small_splits, limit=3, task="question")
    for params, key in ((model.params, "ties"), (overflowing, "not_finite")):
        results = Evaluation(model, request).results(
            dataclasses.replace(model, params=params), None
        )
        assert results["subtasks"]["six-way"][key] == results["subtasks"]["gen"][key] == 3


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("t5", {"shots": 2}, "suit only decoders"),
        ("gpt2", {"seed": 1}, "--seed only chooses the shots"),
        ("gpt2", {"shots": -1}, "--shots must be from 0"),
        ("gpt2", {"shots": 12}, "gen.tsv:1: .* room for 256. Nothing is cut: lower --shots"),
        ("gpt2", {"subtasks": "test"}, "Choose from: gen, six-way"),
    ],
)
def test_mistakes_are_refused(family, options, message, untrained, measure):
    with pytest.raises(structgen.InputError, match=message):
        measure(untrained(family), "preference", **options)


def test_a_task_without_a_linear_rule_is_told_what_suits_it(untrained, measure, task_folder):
    task = task_folder(test=[("a go", "b")], gen=[("b go", "a")])
    with pytest.raises(structgen.InputError, match=r"third column.*few-shot and tree-projection"):
        measure(untrained("gpt2"), "preference", task=task)


def test_the_command_prints_the_scores_with_their_caveats(untrained, small_splits, cli):
    command = ["evaluate", untrained("gpt2"), "--suite", "preference", "--task", "question"]
    command += ["--data", small_splits, "--limit", 12, "--shots", 0]
    results, printed = cli(*command, "--json").json, " ".join(cli(*command).out.split())
    assert f"first difference {results['first_difference']:.3f}" in printed
    assert all(text in printed for text in [*results["caveats"], *rival_outputs.SIX_FORMS])


def test_examples_that_a_copy_would_win_are_left_out(untrained, measure, task_folder):
    rows = [
        ("the yak . fix", "the yak .", "the yaks ."),
        ("my newt . fix", "my newts .", "my yak ."),
    ]
    folder = task_folder(test=[("a . fix", "b .")], gen=rows)
    results, items = measure(untrained("gpt2"), "preference", task=folder)
    assert [item["hierarchical"] for item in items["gen"]] == ["my newts ."]
    assert (results["total"], results["subtasks"]["gen"]["left_out"]) == (1, 1)


def test_passives_are_compared_only_after_their_source(untrained, tmp_path):
    for name, examples in {"train": False, "test": False, "gen": True}.items():
        drawn = open_task("passivization").draw(40, len(name), disambiguating=examples)
        (tmp_path / f"{name}.jsonl").write_text("".join(map(to_json_line, drawn)))
    options = {"suite": "preference", "task": "passivization", "data": tmp_path, "limit": 2}
    with pytest.raises(InputError, match="lower --shots"):  # Its context is too short for eight.
        structgen.evaluate(untrained("gpt2"), **options)
    with pytest.raises(InputError, match="add --shots 0"):
        structgen.evaluate(untrained("t5"), **options)
    assert "first_difference" in structgen.evaluate(untrained("t5"), shots=0, **options)


def test_outputs_alone_are_written_as_the_models_training_text_was(measure, tmp_path):
    words = itertools.product(("The", "Her", "Some"), ("yaks", "newts"), range(100))
    (tmp_path / "text.txt").write_text(
        "".join(f"{d} {n} have read {i} books. Have they?\n" for d, n, i in words)
    )
    options = {"steps": 1, "batch_size": 2, "gin": ["CausalModeling.length = 16"]}
    structgen.pretrain(
        "gpt2-smoke-nl1", corpus=tmp_path / "text.txt", out=tmp_path / "run", **options
    )
    for as_written, form in ((False, r"Ha.*\w\?"), (True, r"ha.* \?")):
        _, items = measure(
            tmp_path / "run", "preference", subtasks=["gen"], limit=2, as_written=as_written
        )
        assert all(re.fullmatch(form, item["linear"]) for item in items["gen"])
