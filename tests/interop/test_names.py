"""Model names, against a stand-in for the hub on this machine."""

import json
import shutil
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from structgen.errors import InputError
from structgen.interop import kept
from structgen.interop.checkpoint_choice import _log_spaced, choose_checkpoints
from structgen.interop.loading import load_any_vocabulary, load_model

NAME = "lab/small-gpt2"


def _fetched(hub):
    return {path.rpartition("/")[2] for path in hub.requests if "/resolve/" in path}


def test_one_weight_format_is_fetched_and_the_revision_recorded(hub):
    model = load_model(NAME)
    assert model.origin == {
        "kind": "huggingface",
        "repository": NAME,
        "revision": hub.commit("main"),
    }
    assert _fetched(hub) == {"config.json", "tokenizer.json", "model.safetensors"}


def test_a_vocabulary_fetches_no_weights(hub, byte_pairs):
    assert load_any_vocabulary(NAME).fingerprint == byte_pairs.fingerprint
    assert _fetched(hub) == {"config.json", "tokenizer.json"}


def test_a_model_that_nothing_runs_fetches_no_weights(hub):
    hub.revisions["main"]["config.json"] = b'{"model_type": "vit"}'
    with pytest.raises(InputError, match="no language model of the type 'vit'"):
        load_model(NAME)
    assert _fetched(hub) == {"config.json"}


def test_a_fetched_model_loads_offline(hub):
    online = load_model(NAME)
    hub.stop()
    offline = load_model(NAME)
    assert (offline.fingerprint(), offline.origin) == (online.fingerprint(), online.origin)
    assert offline.vocabulary.fingerprint == online.vocabulary.fingerprint


def test_an_unknown_name(hub):
    with pytest.raises(InputError, match="lab/other: no such folder, and no such model"):
        load_model("lab/other")


def test_an_unreachable_hub_with_only_the_tokenizer_cached(hub):
    online = load_any_vocabulary(NAME)
    hub.stop()
    assert load_any_vocabulary(NAME).fingerprint == online.fingerprint
    with pytest.raises(InputError, match=f"{NAME}: .* cannot be fetched .*refused"):
        load_model(NAME)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("t5-smal", "Did you mean 't5-small'"),
        ("t5-smal-nl8", "Did you mean 't5-small-nl8'"),
        ("t5-small-xx3", "cannot read 'xx3'"),
        ("t5-small", "such as google-t5/t5-small"),
        ("t5-efficient-small", "Write google/t5-efficient-small"),
        ("gpt2", "Write openai-community/gpt2"),
        ("pythia-70m@step8", "Write EleutherAI/pythia-70m@step8"),
        ("runs/first@step8", "only a model on the hub has revisions"),
        ("lab/small-gpt2@", "names no revision"),
        ("bert", "no such architecture or folder"),
        ("", "no such architecture or folder"),
        ("runs/frist", "no such folder. Did you mean 'runs/first'"),
        ("./lab/small-gpt2", "no such folder"),
        ("a/b/c", "no such folder"),
        ("runs", "is not a model"),
        ("runs/first/model.safetensors", "is a file"),
    ],
)
def test_a_mistyped_name_is_explained_offline(name, message, hub, tmp_path, cli):
    (tmp_path / "runs/first").mkdir(parents=True)
    (tmp_path / "runs/first/model.safetensors").touch()
    outcome = cli("predict", name, "some text")
    assert outcome.code == 2
    assert message in outcome.err
    assert not hub.requests


def test_an_architecture_never_stands_in_for_a_folder_of_its_name(
    saved, byte_pairs, small_corpus, tmp_path, monkeypatch, cli
):
    monkeypatch.chdir(tmp_path)
    folder = saved("gpt2").rename("gpt2-smoke")
    byte_pairs.save("vocabulary")
    options = ("--vocab=vocabulary", "--corpus", small_corpus, "--show=1")
    options += ("--gin=CausalModeling.length=16",)
    for refused in (cli("pretrain", "gpt2-smoke", *options), cli("predict", "gpt2-smoke", "a")):
        assert refused.code == 2
        assert "Write ./gpt2-smoke for the folder, or rename it" in refused.err
    assert cli("pretrain", "./gpt2-smoke", *options).code == 0
    folder.rename("mine")
    assert cli("pretrain", "gpt2-smoke", *options).code == 0


def _retrained(hub, references, *revisions):
    other = {path.name: path.read_bytes() for path in references["gpt2-scaled"][1].iterdir()}
    hub.revisions |= dict.fromkeys(revisions, hub.revisions["main"] | other)


def test_a_revision_is_fetched_recorded_and_kept_for_offline_use(hub, references):
    _retrained(hub, references, "step1000")
    model = load_model(f"{NAME}@step1000")
    assert model.fingerprint() == load_model(references["gpt2-scaled"][1]).fingerprint()
    place = {"repository": NAME, "revision": hub.commit("step1000")}
    assert model.origin == {"kind": "huggingface", **place, "step": 1000, "series": NAME}
    assert load_model(f"{NAME}@{place['revision']}").fingerprint() == model.fingerprint()
    assert load_model(NAME).fingerprint() != model.fingerprint()
    hub.stop()
    assert load_model(f"{NAME}@step1000").origin == model.origin


def test_a_revision_that_does_not_exist_is_never_replaced_by_a_cached_one(hub, cli):
    load_model(NAME)
    refused = cli("surprisal", f"{NAME}@step7", "The heron")
    assert refused.code == 2
    assert f"{NAME}: has no revision 'step7'" in refused.err
    assert len(refused.err.strip().splitlines()) == 1


def test_a_gated_model_says_so_and_loads_once_it_is_opened(hub):
    hub.is_gated = True
    with pytest.raises(InputError, match=f"^{NAME}: is gated. Ask for access .*login`.$"):
        load_model(NAME)
    hub.is_gated = False
    assert load_model(NAME).params


PYTHIA = [0, *(2**power for power in range(10)), *range(1000, 143_001, 1000)]


@pytest.mark.parametrize(
    ("wanted", "steps"),
    [
        ("all", PYTHIA),
        ("10000,2000,0", [0, 2000, 10_000]),
        ([512, 8], [8, 512]),
        ("200-3000,143000", [256, 512, 1000, 2000, 3000, 143_000]),
        ("log:1", [143_000]),
        ("log:5", [0, 16, 512, 7000, 143_000]),
        ("log:999", PYTHIA),
    ],
)
def test_revisions_are_chosen_in_the_order_of_their_steps(wanted, steps, hub):
    hub.revisions |= {key: {} for key in [*(f"step{step}" for step in PYTHIA), "v1.0", "onnx"]}
    chosen = choose_checkpoints(NAME, wanted)
    assert list(chosen.items()) == [(step, f"{NAME}@step{step}") for step in steps]


@given(steps=st.sets(st.integers(0, 10**6), min_size=2), count=st.integers(2, 30))
def test_a_log_scale_gives_as_many_steps_as_asked_with_both_ends(steps, count):
    chosen = _log_spaced(sorted(steps), count)
    assert chosen == sorted(steps.intersection(chosen))
    assert (len(chosen), chosen[0], chosen[-1]) == (min(count, len(steps)), min(steps), max(steps))


def test_two_stages_that_count_their_steps_apart_are_not_mixed(hub):
    names = ["stage1-step500-tokens2B", "stage1-step2k-tokens8B", "stage2-step500-tokens2B"]
    hub.revisions |= {key: {} for key in names}
    with pytest.raises(InputError, match=r"are of the same step.*MODEL@stage1"):
        choose_checkpoints(NAME, "all")
    assert list(choose_checkpoints(f"{NAME}@stage1", "all")) == [500, 2000]
    with pytest.raises(InputError, match=r"no checkpoint of step 7-9. It has steps 500, 2000."):
        choose_checkpoints(NAME, "7-9")


def test_revisions_are_scored_each_with_its_step(hub, references, cli, tmp_path):
    hub.revisions["step20"] = hub.revisions["main"]
    _retrained(hub, references, "step100")
    (tmp_path / "pairs.csv").write_text("good,bad\nThe heron follows.,The heron follow.\n")
    options = ("--suite=pairs", "--data=pairs.csv", "--checkpoints=all", "--out=scores", "--json")
    early, late = cli("evaluate", NAME, *options).json["checkpoints"]
    assert (early["step"], late["step"]) == (20, 100)
    assert early["model"]["weights"] != late["model"]["weights"]
    origin = json.loads((tmp_path / "scores/100/run.json").read_text())["origin"]
    assert (origin["step"], origin["revision"]) == (100, hub.commit("step100"))


def test_a_trainers_checkpoints_take_the_tokenizer_beside_them(
    references, byte_pairs, tmp_path, cli
):
    for step, name in ((9, "gpt2"), (10, "gpt2-scaled")):
        shutil.copytree(references[name][1], tmp_path / f"checkpoint-{step}")
    (tmp_path / "tokenizer.json").write_bytes(byte_pairs.stored)
    refused = cli("surprisal", tmp_path, "The heron")
    assert refused.code == 2
    assert "score them all with --checkpoints all" in refused.err
    early, late = cli("surprisal", tmp_path, "The heron", "--checkpoints=all", "--json").json[
        "checkpoints"
    ]
    alone = cli("surprisal", tmp_path / "checkpoint-10", "The heron", "--json").json
    assert (early["step"], late["step"]) == (9, 10)
    assert late["sentences"] == alone["sentences"] != early["sentences"]
    origin = load_model(tmp_path / "checkpoint-9").origin
    assert origin == {"kind": "huggingface", "step": 9, "series": str(tmp_path)}


def test_a_kept_model_asks_the_hub_only_now_and_then_and_follows_a_new_commit(hub, monkeypatch):
    load_model(hub.model)
    time.sleep(0.05)  # Files that have only just been written are not trusted to stay.
    first, asked = load_model(hub.model, keep=True), len(hub.requests)
    monkeypatch.setattr(kept, "_SECONDS_BETWEEN_QUESTIONS", 1000)
    assert (load_model(hub.model, keep=True) is first, len(hub.requests)) == (True, asked)
    monkeypatch.setattr(kept, "_SECONDS_BETWEEN_QUESTIONS", 0)
    assert load_model(hub.model, keep=True) is first
    monkeypatch.setattr(hub, "commit", lambda _: "a" * 40)
    assert load_model(hub.model, keep=True).origin["revision"] == "a" * 40


def test_offline_a_kept_model_follows_the_copy_that_was_fetched_last(hub, references, monkeypatch):
    monkeypatch.setattr(kept, "_SECONDS_BETWEEN_QUESTIONS", 0)
    load_model(hub.model)
    time.sleep(0.05)
    first = load_model(hub.model, keep=True)
    _retrained(hub, references, "main")
    monkeypatch.setattr(hub, "commit", lambda _: "a" * 40)
    fetched = load_model(hub.model)  # As on a machine that shares the cache, and is online.
    hub.stop()
    time.sleep(0.05)
    second = load_model(hub.model, keep=True)
    assert second.fingerprint() == fetched.fingerprint() != first.fingerprint()
    assert load_model(hub.model, keep=True) is second
