"""Decoding against the plainest way: one sequence at a time, with no cache and no draft."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from structgen.eval.tasks.drafts import drafts_of
from structgen.inference import drafting, generation
from structgen.inference.batching import PlacedNetwork
from structgen.models.networks import likeliest
from structgen.settings.schema import Decoding
from structgen.tasks import Example, open_task
from structgen.tasks.encoding import encode_examples
from structgen.tokens import batches
from structgen.tokens.words import WordVocabulary
from tests.speed.test_shortcuts import TOKENS, lively

FAMILIES = ["t5-smoke-nl1", "gpt2-smoke-nl2", "lstm-smoke"]
PROMPTS, LONGEST, LENGTH = 43, 4, 12


class Case(NamedTuple):
    placed: PlacedNetwork
    prompts: list[list[int]]
    eos: int
    expected: list[list[int]]

    def generate(self, *drafts, limit=LENGTH):
        network, params, mesh = self.placed
        decoding = Decoding(limit, 16)
        return generation.generate(network, params, self.prompts, self.eos, decoding, mesh, drafts)


def plain_greedy(apply, prompt, is_t5):
    output = []
    for _ in range(LENGTH):
        if is_t5:
            inputs, mask = batches.pad([prompt], LONGEST)
            targets, _ = batches.pad([output], LENGTH)
            logits = apply({"inputs": inputs, "input_mask": mask, "targets": targets})
            output.append(int(np.asarray(logits)[0, len(output)].argmax()))
        else:
            logits = apply({"inputs": batches.pad([prompt + output], LONGEST + LENGTH)[0]})
            output.append(int(np.asarray(logits)[0, len(prompt + output) - 1].argmax()))
    return output


@functools.cache
def case_of(name):
    (runner, apply), rng = lively(name), np.random.default_rng(0)
    lengths = rng.integers(1, LONGEST + 1, size=PROMPTS)
    prompts = [rng.integers(TOKENS, size=length).tolist() for length in lengths]
    endless = [plain_greedy(apply, prompt, name.startswith("t5")) for prompt in prompts]
    # As the end token, one that about half of the outputs have.
    eos = min(range(TOKENS), key=lambda token: abs(sum(token in ids for ids in endless) - 21))
    expected = [ids[: [*ids, eos].index(eos)] for ids in endless]
    assert min(map(len, expected)) < 4 < LENGTH == max(map(len, expected))
    sure = jax.tree.map_with_path(sharpened, runner.placed.params)
    return Case(runner.placed._replace(params=sure), prompts, eos, expected)


def sharpened(path, weight):
    """The logits are scaled up, so that a model is mostly as sure as a trained one."""
    name = jax.tree_util.keystr(path, simple=True, separator="/")
    scales_logits = name.startswith(("final_norm", "decoder/final_norm", "output_"))
    return weight * 256 if scales_logits else weight


@pytest.fixture(autouse=True, scope="module")
def _as_for_a_large_model():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(generation, "_WORTH_SHORTCUTS", 0)
        yield


@pytest.fixture
def stepped(monkeypatch):
    """The arguments of each batch that is decoded a step at a time."""
    calls, decode = [], generation.greedy_decode
    monkeypatch.setattr(
        generation, "greedy_decode", lambda *a, **k: calls.append(k) or decode(*a, **k)
    )
    return calls


@pytest.fixture
def checked(monkeypatch):
    """The arguments of each check of drafts."""
    calls, confirmed = [], drafting.confirmed
    monkeypatch.setattr(drafting, "confirmed", lambda *a: calls.append(a) or confirmed(*a))
    return calls


def with_any_shortcut(case, *drafts, limit=LENGTH):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(generation, "_SUITED_SHARE", 0)
        return case.generate(*drafts, limit=limit)


def other(ids):
    return [(token + 1) % TOKENS for token in ids]


FAULTS = {
    "right": lambda ids: ids,
    "first word": lambda ids: other(ids[:1]) + ids[1:],
    "middle": lambda ids: ids[:3] + other(ids[3:4]) + ids[4:],
    "last word": lambda ids: ids[:-1] + other(ids[-1:]),
    "empty": lambda ids: [],
    "too short": lambda ids: ids[:-1],
    "too long": lambda ids: ids + ids[-1:],
    "past the limit": lambda ids: ids + ids[-1:] * 2000,
    "not in the vocabulary": lambda ids: [{TOKENS - 1: -1, 0: TOKENS}.get(t, t) for t in ids],
}


@pytest.mark.parametrize("name", FAMILIES)
def test_sorted_batches_and_a_short_cache_give_the_plain_text(name, stepped):
    case = case_of(name)
    assert with_any_shortcut(case) == case.expected
    rooms = [batch["max_length"] for batch in stepped]
    assert min(rooms) < rooms[-1] == LENGTH
    assert with_any_shortcut(case, limit=3) == [ids[:3] for ids in case.expected]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", FAMILIES)
def test_a_draft_changes_no_text(name, fault, checked):
    case = case_of(name)
    assert with_any_shortcut(case, list(map(FAULTS[fault], case.expected))) == case.expected
    assert checked


@pytest.mark.parametrize(("fault", "steps_left"), [("first word", LENGTH), ("last word", 1)])
@pytest.mark.parametrize("name", [*FAMILIES, "llama-smoke-nl1", "vanilla-smoke-nl1"])
def test_steps_go_on_from_a_drafts_wrong_word(name, fault, steps_left, stepped, checked):
    case = case_of(name)
    assert with_any_shortcut(case, list(map(FAULTS[fault], case.expected))) == case.expected
    assert checked
    assert min(int(batch["limits"].min()) for batch in stepped) == steps_left


@pytest.mark.parametrize("fault", ["right", "last word", "too long"])
def test_a_draft_may_fill_the_context(fault):
    """Past its last position GPT-2 gives NaN, and rows that have ended are stepped on to there."""
    case, context = case_of(FAMILIES[1]), LONGEST + LENGTH - 1
    network, params, _ = case.placed
    network = dataclasses.replace(network.config, context_length=context).network()
    params = params | {"position_embedding": params["position_embedding"][:context]}
    tight = case._replace(placed=case.placed._replace(network=network, params=params))
    assert with_any_shortcut(tight, list(map(FAULTS[fault], case.expected))) == case.expected


@pytest.mark.parametrize("name", FAMILIES)
@settings(max_examples=10)
@given(rng=st.randoms(), limit=st.sampled_from([1, 3, LENGTH]))
def test_any_mixture_of_faults_and_limits_changes_no_text(name, rng, limit):
    case = case_of(name)
    draft = [rng.choice(list(FAULTS.values())[:-1])(ids) for ids in case.expected]
    assert with_any_shortcut(case, draft, limit=limit) == [ids[:limit] for ids in case.expected]


@pytest.mark.parametrize("name", FAMILIES)
def test_a_pass_keeps_the_draft_as_far_as_the_model_follows_it(name):
    case = case_of(name)
    pairs = [(p, FAULTS["middle"](ids)) for p, ids in zip(case.prompts, case.expected, strict=True)]
    kept = drafting.confirmed(case.placed, pairs)
    is_whole = [ours == ids[:3] for ours, ids in zip(kept, case.expected, strict=True)]
    assert sum(is_whole) >= PROMPTS - 2  # A close choice ends it sooner.


def test_only_a_draft_that_the_model_follows_is_checked_and_it_saves_the_steps(stepped, checked):
    case = case_of(FAMILIES[0])
    wrong = [other(ids) or [case.eos + 1] for ids in case.expected]
    assert case.generate(wrong) == case.expected
    assert not checked

    stepped.clear()
    assert case.generate(wrong, case.expected) == case.expected
    assert len(checked) == 1
    assert sum(len(batch["inputs"]) for batch in stepped) <= 8


@pytest.mark.parametrize("gap", [0, 1e-7, -1e-7])
def test_a_draft_cannot_break_a_tie(gap):
    """Every token has a twin, whose logit is the same or differs by rounding."""
    case = case_of(FAMILIES[0])
    half = np.asarray(case.placed.params["embedding"])[: TOKENS // 2]
    table = np.concatenate([half, half * np.float32(1 + gap)])
    params = case.placed.params | {
        "embedding": jax.device_put(table, case.placed.params["embedding"].sharding)
    }
    tied = case._replace(placed=case.placed._replace(params=params), eos=-1)
    plain = with_any_shortcut(tied, [[]] * PROMPTS)
    twins = [[(token + TOKENS // 2) % TOKENS for token in ids] for ids in plain]
    for draft in (plain, twins):
        assert not any(drafting.confirmed(tied.placed, list(zip(case.prompts, draft, strict=True))))
        assert with_any_shortcut(tied, draft) == plain


def test_a_draft_past_the_context_does_not_spoil_the_others():
    case = case_of(FAMILIES[1])
    context, ids = case.placed.network.config.context, max(case.expected, key=len)
    prompt = case.prompts[case.expected.index(ids)]
    long, short = drafting.confirmed(case.placed, [(prompt, ids + [0] * context), (prompt, ids)])
    assert long[: len(short)] == short == ids[: len(short)] != []


def test_the_likeliest_token_is_the_first_of_equals():
    logits = np.random.default_rng(0).integers(3, size=(50, 7)).astype("f4")
    logits[0], logits[1] = np.nan, -np.inf
    assert np.array_equal(likeliest(logits), logits.argmax(axis=-1))


def test_a_task_drafts_its_targets_and_then_its_linear_outputs():
    examples = [Example("q", "a b", "b a", linear="a a"), Example("q", "a", "b")]
    vocabulary, task = WordVocabulary(["a", "b", "q"]), open_task("question")
    drafts = drafts_of(task, encode_examples(examples, vocabulary), vocabulary)
    texts = [[vocabulary.decode(list(ids)) for ids in draft] for draft in drafts]
    assert texts == [["b a", "b"], ["a a", "b"]]

    unspellable = encode_examples([Example("q", "a b", "b a", linear="c")], vocabulary)
    assert len(drafts_of(task, unspellable, vocabulary)) == 1
