"""Against the plainest way: the whole prompt as one text, a token at a time, with no cache."""

import functools

import jax
import numpy as np
import pytest

import structgen
from structgen import tasks
from structgen.inference.language_model import Opening
from structgen.inference.network_models import DecoderModel, ready_to_run
from structgen.interop.loading import load_model
from structgen.tasks import read_examples
from structgen.tokens import batches


@functools.cache
def plain_writer(folder):
    model = load_model(folder)
    apply = jax.jit(lambda ids: model.architecture.network().apply({"params": model.params}, ids))

    def write(ids, count):
        ids = list(ids)
        for _ in range(count):
            logits = np.asarray(apply({"inputs": batches.pad([ids], 256)[0]}))
            ids.append(int(logits[0, len(ids) - 1].argmax()))
        return ids[-count:]

    return write


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_prompts_that_share_an_opening_get_their_own_outputs(family, untrained, monkeypatch):
    monkeypatch.setattr("structgen.inference.bounds.DECODED_ROWS_ON_CPU", 16)
    runner, rng = ready_to_run(load_model(untrained(family))), np.random.default_rng(0)
    prompts = [rng.integers(100, size=rng.integers(1, 7)).tolist() for _ in range(21)]
    limits = rng.integers(1, 8, size=21).tolist()
    is_stop = np.arange(runner.placed.network.config.vocab_size) % 4 == 0
    for lead in ([], rng.integers(100, size=5).tolist()):
        write = plain_writer(untrained(family))
        endless = [
            write(lead + prompt, limit) for prompt, limit in zip(prompts, limits, strict=True)
        ]
        expected = [ids[: [*is_stop[ids], True].index(True) + 1] for ids in endless]
        assert expected != endless
        opening, stops = Opening(tuple(lead), 9), np.flatnonzero(is_stop)
        assert runner.complete(opening, prompts, limits, stops, (21, 13)) == expected


def test_each_example_follows_shots_of_its_own_tag(untrained, measure, small_splits):
    results, items = measure(untrained("gpt2"), "few-shot", shots=2, limit=5)
    vocabulary, write = load_model(untrained("gpt2")).vocabulary, plain_writer(untrained("gpt2"))
    train = {f"{e.source} {e.tag}: {e.target}" for e in read_examples(small_splits / "train.tsv")}
    assert len(train & set(results["shown"])) == 4
    for item in items["test"] + items["gen"][:1]:
        tag, source = item["input"].split(": ")
        lines = [line for line in results["shown"] if f" {tag}: " in line]
        ids, target = vocabulary.encode(
            ["\n".join([*lines, f"{source} {tag}:"]), f" {item['target']}\n"]
        )
        text = vocabulary.decode(write([vocabulary.start_id, *ids], len(target) + 8))
        assert item["prediction"] == " ".join(text.partition("\n")[0].split())
    assert list(results["subtasks"]) == ["test", "gen"]
    assert set(results["subtasks"]["gen"]["intervals"]) == {
        "main_auxiliary_accuracy", *tasks.CLASSES, *tasks.OUTPUT_METRICS, *tasks.AUXILIARY_METRICS
    }  # fmt: skip


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_a_line_is_scored_up_to_its_end(family, untrained, measure, small_splits, monkeypatch):
    """SentencePiece, which this Llama has, ends its lines with the end token."""
    vocabulary = load_model(untrained(family)).vocabulary
    gen = read_examples(small_splits / "gen.tsv")[:4]

    def scripted(runner, opening, prompts, limits, stops, size):
        texts = [gen[0].target, gen[1].target, gen[2].source, gen[3].target + " and so on" * 20]
        end = vocabulary.encode(["\n"])[0] if family == "gpt2" else [vocabulary.eos_id]
        lines = [
            [*ids, *end, *ids][:n] for ids, n in zip(vocabulary.encode(texts), limits, strict=True)
        ]
        return [ids[: [*(token in stops for token in ids), True].index(True) + 1] for ids in lines]

    monkeypatch.setattr(DecoderModel, "complete", scripted)
    results, _ = measure(untrained(family), "few-shot", shots=2, limit=4, subtasks="gen")
    scores = results["subtasks"]["gen"]
    assert (scores["sequence_accuracy"], scores["main_auxiliary_accuracy"]) == (0.5, 0.75)
    assert scores["unfinished"] == 1
    assert "1 of the 4 gen outputs did not end" in results["caveats"][0]


def test_the_seed_chooses_the_shots_and_more_only_add_to_them(untrained, small_splits):
    from structgen.eval.measures.prompts import Prompts

    model, train = (
        ready_to_run(load_model(untrained("gpt2"))),
        read_examples(small_splits / "train.tsv"),
    )
    few, more, other = (
        Prompts(model, ["quest"], train, *drawing) for drawing in [(2, 0), (4, 0), (2, 1)]
    )
    assert few.shown == more.shown[:2] != other.shown
    assert other.rule == few.rule | {"seed": 1}


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("t5", {}, "few-shot suits decoders.*do suit it: .*preference, tree-projection"),
        ("gpt2", {"shots": 60}, r"examples with the tag 'decl', too few for 60 shots"),
        ("gpt2", {"shots": 10**9}, "--shots must be from 0 to 10,000"),
        ("gpt2", {"shots": 12}, "test.tsv:1: .* Nothing is cut: lower --shots"),
        ("gpt2", {"threshold": 1}, "--threshold has no effect"),
    ],
)
def test_mistakes_are_refused(family, options, message, untrained, measure):
    with pytest.raises(structgen.InputError, match=message):
        measure(untrained(family), "few-shot", **options)


def test_the_command_prints_the_tasks_own_table(untrained, small_splits, cli):
    options = ["--task", "question", "--data", small_splits, "--shots", 2, "--limit", 5]
    printed = cli("evaluate", untrained("gpt2"), "--suite", "few-shot", *options).out
    assert "main_auxiliary_accuracy" in printed
    assert "did not end their line" in printed
