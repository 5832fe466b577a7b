"""The benchmarks' arithmetic, that their engines do the same work, and that they miss no command.

Nothing here is timed.
"""

import dataclasses
import importlib
import inspect
import json
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import typer

import structgen
from structgen.cli.app import app
from structgen.families.sizes import named_architecture
from structgen.interop.huggingface import write_huggingface
from structgen.interop.loading import random_model
from structgen.settings.bindings import read_settings
from structgen.tokens import cache, vocabularies
from structgen.tokens.pairs import PairBatches

ROOT = Path(__file__).parents[2]
PAIRS = [("The dog has slept.", "The dog have slept."), ("Who saw it?", "Who did see it that?")]
SENTENCES = [sentence for pair in PAIRS for sentence in pair]


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return lambda name: importlib.import_module(f"benchmarks.{name}")


@pytest.fixture
def text(small_corpus):
    return cache.TextInMemory(small_corpus.read_text().splitlines()[:70])


def untrained(name, text):
    vocabulary = vocabularies.trained_vocabulary(
        [text], 300, named_architecture(name, 300).vocabulary_kind
    )
    return random_model(name, named_architecture(name, vocabulary.size), vocabulary, 0)


def blank_work(bench, kind="train", **fields):
    return bench("speed.work").Work(kind, "", "", "float32", False, "unit", 1, **fields)


@pytest.fixture
def work(bench, text, tmp_path):
    def build(name, kind, dtype):
        write_huggingface(model := untrained(name, text), tmp_path / "model")
        store = cache.cached_tokens(text, model.vocabulary, end_lines=True)
        stream = PairBatches(store, store, 0, 32)
        if kind == "decode":
            examples = [("the yak has slept .", "has the yak slept ?"), ("it has .", "has it ?")]
            data, texts = tmp_path / "questions.test", [f"quest: {a}" for a, _ in examples]
            data.write_text("".join(f"{source} quest\t{target}\n" for source, target in examples))
        else:
            data, texts = tmp_path / "causative.jsonl", SENTENCES
            lines = (json.dumps({"sentence_good": a, "sentence_bad": b}) for a, b in PAIRS)
            data.write_text("\n".join(lines))
        return dataclasses.replace(
            blank_work(bench, kind),
            model=str(tmp_path / "model"),
            dtype=dtype,
            settings=read_settings("finetune", {"batch_size": 32}).as_dict(),
            stream=lambda: stream,
            batches=[stream.read(0)],
            parts=[bench("speed.work").Part(texts, str(data))] * 2,
        )

    return build


@pytest.mark.parametrize(
    ("name", "kind", "dtype"),
    [
        ("t5-smoke-nl1", "train", "bfloat16"),
        ("t5-smoke-nl1", "decode", "float32"),
        ("gpt2-smoke-nl1", "score", "float32"),
        ("roberta-smoke-nl1", "score", "float32"),
        ("gpt2-smoke-nl1", "surprisal", "float32"),
    ],
)
def test_the_engines_agree(bench, work, name, kind, dtype):
    given, check = work(name, kind, dtype), bench("speed.comparison").require_same_work
    turn = 0 if kind == "train" else 1
    ours, theirs = (getattr(bench(f"speed.{e}"), kind)(given)(turn) for e in ("ours", "pytorch"))
    check("peer", theirs, ours, given)
    first, *others = theirs.witness
    changed = first + " yak" if kind == "decode" else first * 1.1
    with pytest.raises(SystemExit, match="not the same work"):
        check("peer", theirs._replace(witness=[changed, *others]), ours, given)


def test_a_widened_model_ranks_words_as_the_narrow_one_does(bench, text, tmp_path):
    narrow = untrained("t5-smoke-nl1-nh8-kv8", text)
    wide = bench("speed.trained").widened(narrow, "t5-smoke-nl2-dm256-ff1024-nh8-kv32")
    peer, logits = bench("speed.pytorch"), []
    ids, _ = peer.padded([[5, 9, 200, 31, 1]], "cpu")
    for model in (narrow, wide):
        write_huggingface(model, tmp_path / model.name)
        logits.append(peer.load(tmp_path / model.name)(ids, decoder_input_ids=ids).logits.detach())
    # Four times the terms, and T5 divides by the root of the width.
    np.testing.assert_allclose(logits[1], 2 * logits[0], atol=1e-4)


def test_figures_leave_out_the_turn_that_compiles_and_pair_the_others(bench):
    comparison, done = bench("speed.comparison"), bench("speed.work").Done

    def turns(*seconds):
        return [comparison.Taken(s, done(4 if at else 1)) for at, s in enumerate(seconds)]

    work = blank_work(bench, flops_per_step=100.0)
    assert comparison.summarize(work, turns(32, 12, 4), turns(9, 4, 4), matrix_rate=200.0) == {
        "seconds_per_unit": 2,
        "turn_seconds": [12, 4],
        "ratio": 2,
        "ratio_range": [1, 3],
        "share_of_matrix_rate": 0.25,
        "warming_seconds": 30,
        "arrangement": "",
    }


def test_a_gpu_adds_the_compiled_peer(bench):
    on_cpu, engines = blank_work(bench), bench("speed.comparison").engines
    on_gpu = dataclasses.replace(on_cpu, on_gpu=True)
    added = [engine for engine in engines(on_gpu, False) if engine not in engines(on_cpu, False)]
    assert [engine.options for engine in added] == [{"compiled": True}]


def test_the_sweep_has_every_command_and_public_function(bench):
    cases = [shlex.split(case.command) for case in bench("commands.cases").CASES.values()]
    commands = typer.main.get_command(app).commands
    swept = [words[1:] for words in cases if words[0] == "structgen" and words[1] != "--help"]
    assert {name for name, *_ in swept} == set(commands)
    for name, *words in swept:
        options = {flag for parameter in commands[name].params for flag in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= options

    code = [words[2] for words in cases if words[0] == "python"]
    code += [path.read_text() for path in (ROOT / "structgen/cli").glob("*.py")]
    called = {*commands, *re.findall(r"(?:structgen|model)\.(\w+)\(", "\n".join(code))}
    functions = {name for name in structgen.__all__ if inspect.isfunction(getattr(structgen, name))}
    methods = {name for name in vars(structgen.LoadedModel) if not name.startswith("_")}
    assert (functions | methods) - called == {"writer"}  # The manual does not have that method.


def test_the_table_and_the_sweep_share_no_name(bench):
    assert not set(bench("commands.cases").CASES) & set(bench("commands.targets").ROWS)


@pytest.mark.parametrize(
    ("seconds", "megabytes", "streams", "faults"),
    [
        (11, 550, False, []),
        (15, 550, False, ["cold time"]),  # Under ten times as long, but not without the start-up.
        (11, 700, False, ["cold memory"]),
        (11, 150, True, ["cold memory"]),
    ],
)
def test_growth_beyond_the_input_is_flagged(bench, seconds, megabytes, streams, faults):
    cost, case = bench("commands.processes").Cost, bench("commands.cases").Case("", None, streams)
    small, large = {"cold": cost(0, 2, 100)}, {"cold": cost(0, seconds, megabytes)}
    assert bench("commands.sweep").growth(small, large, cost(0, 1, 50), case) == faults


@pytest.mark.skipif(sys.platform != "linux", reason="The benchmark needs Linux.")
def test_a_command_that_fails_gets_no_time(bench, tmp_path):
    processes, command = bench("commands.processes"), [sys.executable, "-c", "print(1); exit(2)"]
    assert processes.run(command, tmp_path, tmp_path, exit_code=2).printed == "1\n"
    with pytest.raises(processes.CommandError, match="exited 2"):
        processes.run(command, tmp_path, tmp_path)
