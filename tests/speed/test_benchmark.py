"""The benchmark's arithmetic, and that its engines do the same work. Nothing here is timed."""

import dataclasses
import importlib
from pathlib import Path

import pytest

from structgen.families.sizes import named_architecture
from structgen.interop.huggingface import write_huggingface
from structgen.interop.loading import random_model
from structgen.settings.bindings import read_settings
from structgen.tokens import cache, vocabularies
from structgen.tokens.batches import PairBatches


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return lambda name: importlib.import_module(f"benchmarks.speed.{name}")


@pytest.fixture
def work(bench, small_corpus, tmp_path):
    def build(name, kind, dtype="float32"):
        text = cache.TextInMemory(small_corpus.read_text().splitlines()[:70])
        pieces = "unigram" if name.startswith("t5") else "byte-pair"
        vocabulary = vocabularies.trained_vocabulary([text], 300, pieces)
        model = random_model(name, named_architecture(name, vocabulary.size), vocabulary, 0)
        write_huggingface(model, tmp_path / "model")
        store = cache.cached_tokens(text, vocabulary, end_lines=True)
        stream = PairBatches(store, store, 0, 32)
        return bench("work").Work(
            *(kind, "", str(tmp_path / "model"), dtype, False, "unit", 1.0),
            settings=read_settings("finetune", {"batch_size": 32}).as_dict(),
            stream=lambda: stream,
            batches=[stream.read(0)],
            sequences=[store[index].tolist() for index in range(len(store))],
            gold_lengths=(store.lengths - 2).tolist(),
        )

    return build


@pytest.mark.parametrize(
    ("name", "kind", "dtype", "options"),
    [
        ("t5-smoke-nl1", "train", "bfloat16", {}),
        ("t5-smoke-nl1", "decode", "bfloat16", {"batch_size": 16}),
        ("gpt2-smoke-nl1", "score", "float32", {"batch_size": 16}),
    ],
)
def test_the_engines_agree_in_a_gpus_precision(bench, work, name, kind, dtype, options):
    given, check = work(name, kind, dtype), bench("comparison").require_same_work
    ours = getattr(bench("ours"), kind)(given)(0).witness
    theirs = getattr(bench("pytorch"), kind)(given, **options)(0).witness
    check("peer", theirs, ours, kind)
    with pytest.raises(SystemExit, match="not the same work"):
        check("peer", 1.1 * theirs, ours, kind)


def test_figures_leave_out_the_turn_that_compiles(bench):
    done, work = bench("work").Done, bench("work").Work("train", "", "", "", False, "step", 100.0)
    turns = [(32.0, done(1, 9.0))] + [(s, done(4, 1.0, s / 100)) for s in (12.0, 4.0, 8.0)]
    assert bench("comparison").summarize(work, turns, matrix_rate=200.0) == pytest.approx(
        {
            "median": 2.0,
            "fastest": 1.0,
            "slowest": 3.0,
            "flops_per_second": 50.0,
            "share_of_matrix_rate": 0.25,
            "compile_seconds": 30.0,
            "input_share": 0.01,
            "witness": 9.0,
        }
    )


def test_a_gpu_adds_the_compiled_peer(bench):
    on_cpu = bench("work").Work("train", "", "", "", False, "step", 1.0)
    on_gpu, engines = dataclasses.replace(on_cpu, on_gpu=True), bench("comparison").engines
    added = [engine for engine in engines(on_gpu, False) if engine not in engines(on_cpu, False)]
    assert [engine.options for engine in added] == [{"compiled": True}]
