"""Against the method as published: one masked pass over the whole sentence for every span."""

import dataclasses
import itertools
import random

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import structgen
from structgen.eval.measures.span_charts import WordTokens, charts
from structgen.eval.measures.tree_projection import project, spans_of
from structgen.families.gpt2 import GPT2
from structgen.families.t5 import T5
from structgen.inference.network_models import ready_to_run
from structgen.interop.loading import load_model
from structgen.interop.model import Model
from structgen.models import layers, networks
from structgen.models.decoder import View
from structgen.models.dropout import TokenDropout
from structgen.stages.evaluation import Evaluation, as_request
from structgen.tokens.vocabulary import IdVocabulary

SHORT = ["the yak has slept .", "my orangutans near some quail have giggled .", "newts .", "a yak"]


def by_transformers(folder, family, threshold):
    import torch
    import transformers

    kind = transformers.T5EncoderModel if family == "t5" else transformers.AutoModel
    network = kind.from_pretrained(folder)

    def states(ids, visible):
        ids = torch.tensor(ids).repeat(len(visible), 1)
        positions = {} if family == "t5" else {"position_ids": torch.arange(ids.shape[1])[None]}
        with torch.no_grad():
            return network(ids, attention_mask=torch.tensor(visible), **positions)[0].numpy()

    return states


def by_masks(folder, family, threshold):
    """transformers has one mask for all layers, so a later threshold is run on ours."""
    model = load_model(folder)

    def masked(network, ids, visible):
        ids, count = np.tile(ids, (len(visible), 1)), len(ids)
        stack, positions = network.encoder if family == "t5" else network, np.arange(count)[None]
        x = network.embedding[ids] if family == "t5" else network.embed(ids, positions)
        usual = stack.relative_bias(count) if family == "t5" else layers.hide(layers.causal(count))
        for depth, layer in enumerate(stack.layer):
            bias = layers.hide(visible[:, None, None, :] | (depth < threshold), usual)
            context = (bias, TokenDropout()) if family == "t5" else (View(positions, bias),)
            x, _ = layer(x, *context, None)
        return stack.final_norm(x)

    def states(ids, visible):
        apply, weights = model.architecture.network().apply, {"params": model.params}
        return np.asarray(jax.jit(lambda w: apply(w, ids, visible, method=masked))(weights))

    return states


def brute_force(states, vocabulary, family, words):
    """The tree in brackets, and its score."""
    pieces = vocabulary.encode([f" {word}" for word in words])
    ids, owners = (
        list(itertools.chain(*pieces)),
        np.repeat(range(len(words)), list(map(len, pieces))),
    )
    if family == "t5":
        ids, owners = [*ids, vocabulary.eos_id], np.append(owners, -1)
    else:
        ids, owners = [vocabulary.start_id, *ids], np.append(-1, owners)
    spans = list(itertools.combinations_with_replacement(range(len(words)), 2))
    inside = [(i <= owners) & (owners <= j) for i, j in spans]
    normal, *masked = states(
        ids, np.array([owners > -2, *(is_inside | (owners < 0) for is_inside in inside)])
    )
    chart = {}
    for span, is_inside, alone in zip(spans, inside, masked, strict=True):
        a, b = normal[is_inside].sum(0), alone[is_inside].sum(0)
        chart[span] = a @ b / np.linalg.norm(a) / np.linalg.norm(b)

    def split(i, j):
        if i == j:
            return words[i], 0.0
        sums = {k: chart[i, k] + chart[k + 1, j] for k in range(i, j)}
        best = max(sums, key=sums.get)
        (left, a), (right, b) = split(i, best), split(best + 1, j)
        return f"({left} {right})", a + b + sums[best] - np.mean(list(sums.values()))

    return split(0, len(words) - 1)


@pytest.mark.parametrize(
    ("family", "threshold", "reference"),
    [
        ("gpt2", 0, by_transformers),
        ("llama", 0, by_transformers),
        ("t5", 0, by_transformers),
        ("gpt2", 1, by_masks),
        ("t5", 1, by_masks),
    ],
)
def test_it_agrees_with_brute_force(family, threshold, reference, untrained, measure, task_folder):
    # Repeated, the sentences fill several batches, and stand at many places in their rows.
    rows = [(f"{source} go", source) for source in SHORT]
    task, folder = task_folder(train=rows * 25, test=rows, gen=rows), untrained(family)
    results, items = measure(folder, "tree-projection", task=task, threshold=threshold)
    states, vocabulary = reference(folder, family, threshold), load_model(folder).vocabulary
    words = [source.removesuffix(" .").split() for source in SHORT]
    trees, scores = zip(*(brute_force(states, vocabulary, family, w) for w in words), strict=True)
    assert max(scores) > 0.01
    assert [item["tree"] for item in items["train"]] == list(trees) * 25
    np.testing.assert_allclose([i["tree_score"] for i in items["train"]], scores * 25, atol=1e-5)
    assert results["tree_score"] == pytest.approx(np.mean(scores), abs=1e-5)
    assert results["metrics"] == ["tree_score"]
    assert "no parse F1" in results["caveats"][0]


def random_tree(rng, count):
    if count == 1:
        return "word"
    cut = rng.randrange(1, count)
    return random_tree(rng, cut), random_tree(rng, count - cut)


def composing_along(trees, family):
    """Real layers, with weights set by hand. In layer h, a word takes in a little of the mean of
    its largest phrase of height h + 1 or less, and the higher the layer, the less it takes."""
    words, depth = 6, 5
    width = 2 * words * (depth + 1)  # A word's own content, then its phrase in each layer.
    table, first_id = np.zeros((1 + words * len(trees), depth + 1, words), "f4"), 1

    def mark(tree, first, rows):
        if isinstance(tree, str):
            rows[first, :, first] = 1
            return first + 1, 0
        middle, left = mark(tree[0], first, rows)
        stop, right = mark(tree[1], middle, rows)
        rows[first:stop, (height := 1 + max(left, right)) :] = np.eye(words)[first]
        return stop, height

    for number, tree in enumerate(trees):
        mark(tree, 0, table[first_id + words * number :])
    # Each feature has a negative twin, so that a norm which centres changes nothing.
    table = np.stack([table, -table], axis=-1).reshape(len(table), width)
    sizes = (len(table), depth, 1, width, 4, 1, width, "relu", True)
    architecture = T5(*sizes) if family == "t5" else GPT2(len(table), depth, width, 4, 1, 8, False)
    params = jax.tree_util.tree_map_with_path(
        lambda path, array: np.full(array.shape, path[-1].key == "scale", "f4"),
        networks.param_shapes(architecture.network()),
    )
    params["embedding"], block = table, np.arange(width) // (2 * words)
    # Under a causal mask every prefix has the entry 1, so the phrases must stand out more.
    decay = 0.4 if family == "t5" else 0.1
    for h in range(depth):
        attention = params.get("encoder", params)[f"layer_{h}"]["attention"]
        phrase, content = (np.diag(block == b).astype("f4") for b in (h + 1, 0))
        matrices = {"query": 30 * phrase, "key": phrase, "value": content}
        for name, matrix in (matrices | {"output": 0.3 * decay**h * content}).items():
            attention[name]["kernel"] = matrix
    ids = np.arange(first_id, len(table), dtype="i4").reshape(-1, words)
    sentences = [WordTokens(row, list(range(words + 1))) for row in ids]
    return ready_to_run(
        Model(family, architecture, params, IdVocabulary(len(table)), {})
    ), sentences


@pytest.mark.parametrize("family", ["gpt2", "t5"])
def test_it_recovers_the_trees_that_a_network_composes_along(family):
    rng = random.Random(0)
    trees = list(dict.fromkeys(random_tree(rng, 6) for _ in range(1000)))
    assert len(trees) == 42  # Every binary tree of six words.
    projected = map(project, charts(*composing_along(trees, family), threshold=0))
    assert [phrases for phrases, _ in projected] == [spans_of(tree)[0] for tree in trees]


@given(st.randoms(use_true_random=False), st.integers(1, 12))
def test_a_chart_of_a_trees_own_phrases_gives_that_tree(rng, words):
    phrases, _ = spans_of(random_tree(rng, words))
    chart = np.eye(words + 1, k=1)
    for phrase in phrases:
        chart[phrase] = 1
    assert project(chart)[0] == phrases


def test_a_flat_chart_scores_nothing_and_splits_leftmost():
    assert project(np.ones((5, 5))) == ({(0, 4), (1, 4), (2, 4)}, 0)


def test_f1_pools_the_phrases_of_questions_that_have_trees(untrained, task_folder, measure):
    sources = ["the yak has slept .", "my newts near her yak have amused the zebra .", "odd one ."]
    rows = [(f"{source} quest", "what ?") for source in sources]
    data = task_folder(train=[("the newt has read . decl", "so ."), *rows], test=rows, gen=rows)
    results, items = measure(untrained("gpt2", 0), "tree-projection", task="question", data=data)
    assert [item["gold"] for item in items["train"]] == [
        "((the yak) (has slept))",
        "(((my newts) (near (her yak))) (have (amused (the zebra))))",
        None,
    ]
    # Without weights every split ties, so the trees branch right: 2 of 3 phrases, and 4 of 8.
    assert results["parse_f1"] == results["right_branching_f1"] == pytest.approx(6 / 11)
    assert results["caveats"] == ["F1 leaves out the 1 sentences that have no tree."]

    results, items = measure(untrained("gpt2"), "tree-projection", task="question", data=data)
    pairs = [(bracket_spans(i["tree"]), bracket_spans(i["gold"])) for i in items["train"][:2]]
    assert results["parse_f1"] == pytest.approx(sum(len(a & b) for a, b in pairs) / 11)
    assert results["parse_f1"] != results["right_branching_f1"] == pytest.approx(6 / 11)


def bracket_spans(text):
    spans, opened = set(), []
    for at, word in enumerate(text.split()):
        opened += [at] * word.count("(")
        spans |= {(opened.pop(), at) for _ in range(word.count(")"))}
    return spans


def test_right_branching_trees_score_as_published(real_data, untrained, measure):
    data = real_data / "more_transformations/mccoy2020"
    options = {"task": "question-do", "data": data, "subtasks": "test", "limit": 1000}
    results, _ = measure(untrained("gpt2"), "tree-projection", **options)
    assert results["right_branching_f1"] == pytest.approx(0.66, abs=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 2}, "--threshold must be from 0 to 1, not 2"),
        ({"threshold": -1}, "--threshold must be from 0 to 1"),
        ({"shots": 2}, "--shots has no effect"),
        ({"subtasks": "tset"}, "Did you mean 'test'"),
        ({"task": None}, "Add --task"),
        ({}, r"train.tsv:1: the sentence has \d+ tokens, and tree projection has room for 256"),
    ],
)
def test_mistakes_are_refused(options, message, untrained, task_folder):
    rows = [("yak " * 300 + "go", "yak")]
    options = {"task": task_folder(train=rows, test=rows, gen=rows)} | options
    with pytest.raises(structgen.InputError, match=message):
        structgen.evaluate(untrained("gpt2"), suite="tree-projection", **options)


def test_states_that_overflow_give_no_score(untrained, small_splits):
    model = load_model(untrained("gpt2"))
    model = dataclasses.replace(model, params=jax.tree.map(lambda a: a * 1e30, model.params))
    request = as_request("tree-projection", small_splits, limit=2, task="question")
    with pytest.raises(structgen.InputError, match="not finite"):
        Evaluation(model, request).results(model, None)


def test_the_command_prints_each_score(untrained, small_splits, cli):
    command = ["evaluate", untrained("gpt2"), "--suite", "tree-projection", "--task", "question"]
    command += ["--data", small_splits, "--limit", 5, "--threshold", 1]
    results, printed = cli(*command, "--json").json, cli(*command).out
    assert results["total"] == 5
    assert results["rule"]["threshold"] == 1
    assert results["partial"] is True
    for metric in ("tree_score", "parse_f1", "right_branching_f1"):
        assert f"{results[metric]:.3f}" in printed
