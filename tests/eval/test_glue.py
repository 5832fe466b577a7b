import jax
import numpy as np
import pytest
import tokenizers
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from structgen.errors import InputError
from structgen.eval.glue import glue_tasks
from structgen.eval.glue import suite as glue
from structgen.eval.glue.glue_tasks import TASKS, EncodedItem
from structgen.inference import classification
from structgen.inference.classification import Classifier
from structgen.interop.loading import load_model
from structgen.settings.bindings import read_settings
from structgen.settings.schema import Classification
from structgen.stages.evaluation import evaluate

QUICK = {"length": 8, "batch_size": 8, "learning_rate": 0.02, "gin": ["Classification.dropout=0."]}
FIELDS = (
    *("sentence", "sentence1", "sentence2", "question", "question1", "question2", "premise"),
    *("hypothesis", "passage", "paragraph", "answer", "text", "span1_text", "span2_text"),
)


def rows(count, flipped=False):
    """Lines that suit every task. The label says whether the text is about something hot."""
    return [
        dict.fromkeys(FIELDS, ["It swims", "It is hot"][n % 2]) | {"label": n % 2 ^ flipped}
        for n in range(count)
    ]


@pytest.fixture
def cola(write_lines, tmp_path):
    def write(valid, folder="data"):
        write_lines(f"{folder}/cola.train.jsonl", rows(40))
        write_lines(f"{folder}/cola.valid.jsonl", valid)
        return tmp_path / folder

    return write


@pytest.mark.parametrize("family", ["gpt2", "t5"])
def test_an_easy_task_is_learned(family, request, cola):
    results = evaluate(request.getfixturevalue(family), suite="glue", data=cola(rows(6)), **QUICK)
    scores = results["subtasks"]["cola"]
    assert (scores["metric"], scores["score"], results["score"]) == ("matthews_correlation", 1, 1)
    assert (scores["training"]["items"], scores["training"]["held_out"]) == (36, 4)
    assert (scores["commonest_answer"], results["one_answer"], results["caveats"]) == (3, [], [])


def test_a_classifier_with_one_answer_is_named_despite_its_f1(gpt2, cola):
    alike = [row | {"sentence": "It is hot", "label": int(n > 0)} for n, row in enumerate(rows(6))]
    results = evaluate(gpt2, suite="glue", data=cola(alike), **QUICK)
    assert results["subtasks"]["cola"]["f1"] == pytest.approx(10 / 11)
    assert results["one_answer"] == ["cola"]
    assert "On cola, nearly every item got one answer" in results["caveats"][0]


def test_it_is_learned_in_bfloat16_too(gpt2, cola, saved_items, tmp_path):
    logits = {}
    for dtype in ("float32", "bfloat16"):
        options = {"data": cola(rows(6)), "out": tmp_path / dtype, "dtype": dtype, **QUICK}
        results = evaluate(gpt2, suite="glue", **options)
        recorded = results["rule"]["settings"]["Classification"]["dtype"]
        assert (results["score"], recorded) == (1, dtype)
        logits[dtype] = saved_items(tmp_path / dtype, "cola")[0]["logits"]
    assert logits["float32"] != logits["bfloat16"]


def test_the_scored_file_chooses_the_epoch_only_on_request(gpt2, cola):
    def scores(data, **options):
        return evaluate(gpt2, suite="glue", data=data, **QUICK, **options)["subtasks"]["cola"]

    usual, flipped = cola(rows(6)), cola(rows(6, flipped=True), "flipped")
    assert scores(usual)["training"] == scores(flipped)["training"]
    matched = scores(flipped, match_pipeline=True)
    history = matched["training"]["selection_scores"]
    assert (matched["training"]["selection_metric"], matched["training"]["items"]) == ("f1", 40)
    assert matched["f1"] == max(history) < 1


def test_the_best_epoch_is_kept_and_training_stops_without_progress(gpt2):
    model, judged, scores = load_model(gpt2), [], iter([0.2, 0.5, 0.5005, 0.4, 0.5, 0.9])
    train = [EncodedItem(n, np.array([5 + n % 2]), n % 2, False) for n in range(36)]
    bindings = [*QUICK["gin"], "Classification.batch_size=8"]
    settings = read_settings("glue", {"learning_rate": 0.02, "gin": bindings})

    def judge(fitted):
        judged.append(fitted.logits(train))
        return next(scores)

    classifier = Classifier(model.architecture, 2)
    best, history = classification.fit("task", classifier, model.params, train, settings, judge)
    assert len(history) == 5
    assert [np.array_equal(best.logits(train), logits) for logits in judged] == [0, 0, 1, 0, 0]


def test_every_task_runs_and_mnli_is_trained_once(gpt2, write_lines, tmp_path, cli):
    for name in TASKS:
        write_lines(f"glue_filtered/{name}.valid.jsonl", rows(4))
        if name != "mnli-mm":
            write_lines(f"glue_filtered/{name}.train.jsonl", rows(8))
    options = ["--suite", "glue", "--data", tmp_path, "--length", 8, "--epochs", 1]
    outcome = cli("evaluate", gpt2, *options, "--out", tmp_path / "out", "--json")
    results, subtasks = outcome.json, outcome.json["subtasks"]
    assert len(subtasks) == 11
    assert results["partial"] is False
    assert results["score"] == pytest.approx(np.mean([s[s["metric"]] for s in subtasks.values()]))
    assert outcome.err.count("epoch 1:") == 10
    assert "wsc.valid.jsonl:1: the first of 4 items (100.0%) that are cut to 8" in outcome.err
    assert (subtasks["wsc"]["cut"], subtasks["cola"]["cut"]) == (4, 0)
    assert "matthews_correlation" in cli("evaluate", gpt2, *options, "--out", tmp_path / "out").out


def test_the_gpt2_head_agrees_with_transformers(gpt2):
    model = load_model(gpt2)
    classifier = Classifier(model.architecture, 3)
    params = classifier.with_new_head(model.params, seed=0)
    reference = transformers.AutoModelForSequenceClassification.from_pretrained(
        gpt2, num_labels=3, pad_token_id=0
    )
    reference.score.weight.data = torch.tensor(np.array(params["head"]))
    ids = np.array([[7, 8, 9, 10], [11, 12, 0, 0]])
    ours = jax.jit(classifier.apply)({"params": params}, {"inputs": ids, "input_mask": ids > 0})
    np.testing.assert_allclose(ours[:, 0], reference(torch.tensor(ids)).logits.detach(), atol=1e-5)


@given(st.integers(1, 12), st.integers(1, 12), st.integers(2, 14))
def test_pairs_are_cut_as_the_pipelines_tokenizer_cuts_them(first, second, room):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "b": 1}, "a"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.enable_truncation(room)
    kept = glue_tasks.cut_longest_first([[0] * first, [1] * second], room)
    assert kept[0] + kept[1] == tokenizer.encode("a " * first, "b " * second).ids


@given(st.integers(2, 500))
def test_holding_out_splits_train_in_two(count):
    train, held_out = glue.hold_out(range(count), read_settings("glue")[Classification])
    assert sorted(train + held_out) == list(range(count))
    assert len(held_out) == max(1, round(count * 0.1))


def test_a_missing_train_file_is_found_before_any_training(gpt2, cola, write_lines, cli):
    data = cola(rows(2))
    write_lines("data/sst2.valid.jsonl", rows(2))
    outcome = cli("evaluate", gpt2, "--suite", "glue", "--data", data, "--length", 8)
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert "has no sst2.train.jsonl to train with. Add each, or use --subtasks cola." in outcome.err


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"sentence": "It swims"}, "has no field 'label'"),
        ({"sentence": "It swims", "label": -1}, "the label is -1"),
        ({"sentence": "It swims", "label": "acceptable"}, "the label is 'acceptable'"),
        ({"sentence": "", "label": 1}, "has no text"),
    ],
)
def test_a_bad_line_is_located(row, message, gpt2, cola):
    with pytest.raises(InputError, match=f"cola.valid.jsonl:3: {message}"):
        evaluate(gpt2, suite="glue", data=cola([*rows(2), row]) / "cola.valid.jsonl", **QUICK)


def test_a_length_past_the_context_is_refused(gpt2, cola):
    with pytest.raises(InputError, match="Use --length 40"):
        evaluate(gpt2, suite="glue", data=cola(rows(2)))
