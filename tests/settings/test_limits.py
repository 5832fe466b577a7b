import dataclasses
import json
from pathlib import Path

import pytest

import structgen
from structgen.errors import InputError
from structgen.families import FAMILIES, sizes
from structgen.settings import limits, schema
from structgen.settings.bindings import read_settings

RECIPES = ("pretrain", "finetune", "language", "masked", "glue")


def counts():
    """Every whole-number setting of every section and family, as it is filled by default."""
    filled = [section for recipe in RECIPES for section in read_settings(recipe).sections.values()]
    filled += map(sizes.named_architecture, sizes.sizes())
    filled.append(schema.Scoring())  # No recipe trains with it.
    assert {type(section) for section in filled} == {*schema.SECTIONS, *FAMILIES.values()}
    for section in filled:
        for field in dataclasses.fields(section):
            if "[int," in str(field.type) or field.type is int:
                yield section, field.name


def test_no_count_is_without_a_limit():
    tried = list(counts())
    assert len(tried) > 60
    for section, name in tried:
        with pytest.raises(InputError, match=rf"\.{name} = {2**63}: "):
            schema.build(type(section), schema.values(section) | {name: 2**63})


@pytest.mark.parametrize(
    ("model", "flags", "message"),
    [
        ("t5-smoke", ["--batch-size=100000000"], "over 4,194,304 examples"),
        ("t5-smoke", ["--gin=T5.encoder_layers=1000000"], "over 1,024 layers"),
        ("t5-smoke", [f"--steps={10**400}"], "over 1,000,000,000 steps"),
        ("t5-smoke", ["--steps=1000001", "--checkpoint-every=1"], "1,000,000 checkpoints"),
        ("t5-smoke", ["--gin=SpanCorruption.noise_density=0.9999999"], "1,048,576 tokens"),
        ("gpt2-smoke", ["--batch-size=4000000"], "batch_size * CausalModeling.length"),
        ("t5-smoke-nh2000-kv2000", [], "heads * head_dim"),
        ("llama-smoke-nh64-kv20000-kh1", [], "heads * head_dim"),
        ("t5-smoke-nl1000-dm100000-ff100000", [], "2,000,000,000,000 parameters"),
        ("gpt2-smoke-nl1000-dm100000", [], "2,000,000,000,000 parameters"),
        ("t5-smoke", ["--vocab-size=1000001"], "1,000,000 pieces"),
        ("gpt2-smoke-nl1000-dm20000", ["--vocab-size=260"], "of memory. Use a smaller model"),
        ("t5-smoke-nl1-dm600000-ff600000", [], "of memory. Use a smaller model"),
    ],
)
def test_too_much_is_refused_and_nothing_is_written(
    cli, small_corpus, tmp_path, model, flags, message
):
    outcome = cli("pretrain", model, "--corpus", small_corpus, "--out", tmp_path / "run", *flags)
    assert outcome.code == 2, outcome.err
    assert message in outcome.err
    assert not (tmp_path / "run").exists()


def test_a_batch_that_the_device_cannot_hold_is_refused(cli, small_corpus, tmp_path, monkeypatch):
    monkeypatch.setattr("os.sysconf", lambda name: 10**4)
    flags = ["--corpus", small_corpus, "--out", tmp_path, "--batch-size=100000"]
    outcome = cli("pretrain", "t5-smoke", *flags)
    assert outcome.code == 2
    assert "100,000 examples at once need" in outcome.err


def test_a_config_is_refused_in_its_own_words(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "gpt2", "n_positions": 10**9}))
    with pytest.raises(InputError, match=r"config\.json: n_positions = 1000000000: is over"):
        structgen.describe_model(tmp_path)


@pytest.mark.parametrize("seeds", [range(10**30), "1," * 20_001], ids=["range", "text"])
def test_endless_seeds_are_refused_without_being_listed(seeds):
    with pytest.raises(InputError, match="seeds has more values than the 20,000"):
        structgen.run("quickstart", settings={"seeds": seeds}, dry_run=True)


def test_too_large_a_grid_is_refused_before_its_runs_are_planned():
    grid = {"seeds": range(5000), "pretraining_seeds": range(5)}
    with pytest.raises(InputError, match="20,000 stages, not 25,000"):
        structgen.run("quickstart", settings=grid, dry_run=True)


def test_stages_that_corpora_and_controls_add_are_counted_without_being_planned():
    grid = {"architectures": "t5-tiny", "controls": "none,shuffled", "seeds": range(3000)}
    # Three vocabularies and their corpora, each also shuffled, and one model without pre-training.
    stages = 3 + 2 * 2 + 3 * 2 + (3 * 2 + 1) * 3000
    with pytest.raises(InputError, match=f"20,000 stages, not {stages:,}"):
        structgen.run("genre", settings=grid, dry_run=True)


def test_the_largest_published_runs_are_within_the_limits():
    llama_405b = {"num_hidden_layers": 126, "hidden_size": 16384, "intermediate_size": 53248}
    llama_405b |= {"num_attention_heads": 128, "vocab_size": 128256}
    llama_405b |= {"max_position_embeddings": 131072}
    t5_11b = {"num_layers": 24, "d_model": 1024, "d_ff": 65536, "num_heads": 128, "d_kv": 128}
    for family, config in ((FAMILIES["llama"], llama_405b), (FAMILIES["t5"], t5_11b)):
        assert schema.build(family, family.read_config(config)).model_dim in config.values()
    run = {"steps": 1_200_000, "batch_size": 8192, "gin": ["CausalModeling.length = 8192"]}
    assert read_settings("language", run)[schema.Training].batch_size == 8192


def test_the_manual_states_every_limit():
    page = (Path(__file__).parents[2] / "docs/training.md").read_text()
    for name, limit in vars(limits).items():
        assert not isinstance(limit, limits.Limit) or f"| {limit.most:,} |" in page, name
