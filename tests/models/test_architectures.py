import pytest

from structgen import describe_model

# Layers, width, feed-forward width and heads, from the t5-efficient model cards.
SIZES = {
    "tiny": (4, 256, 1024, 4),
    "mini": (4, 384, 1536, 8),
    "small": (6, 512, 2048, 8),
    "base": (12, 768, 3072, 12),
    "large": (24, 1024, 4096, 16),
}
BASE_VARIANTS = {
    **{f"nl{n}": {"el": n, "dl": n} for n in (2, 4)},
    **{f"{key}{n}": {key: n} for key in ("el", "dl") for n in (2, 4, 6, 8)},
    **{f"{key}{n}": {key: n} for key, n in [("dm", 256), ("dm", 512), ("kv", 16), ("kv", 32)]},
    "nh8": {"nh": 8},
    "ff1000": {"ff": 1024},
    "ff2000": {"ff": 2048},
}
NAMED = [
    *((f"t5-{size}", size, {}) for size in SIZES),
    *((f"t5-{size}-nl8", size, {"el": 8, "dl": 8}) for size in SIZES),
    *((f"t5-small-nl{n}", "small", {"el": n, "dl": n}) for n in (2, 4, 16)),
    *((f"t5-base-{suffix}", "base", change) for suffix, change in BASE_VARIANTS.items()),
]


def formula(vocabulary, el, dl, dm, ff, nh, kv):
    attention, feed_forward = 4 * dm * kv * nh, 2 * dm * ff
    encoder = el * (attention + feed_forward + 2 * dm)
    decoder = dl * (2 * attention + feed_forward + 3 * dm)
    return vocabulary * dm + encoder + decoder + 2 * dm + 64 * nh


@pytest.mark.parametrize(("name", "size", "change"), NAMED, ids=[name for name, *_ in NAMED])
def test_counts_follow_the_formula(name, size, change):
    layers, dm, ff, nh = SIZES[size]
    dimensions = {"el": layers, "dl": layers, "dm": dm, "ff": ff, "nh": nh, "kv": 64} | change
    assert describe_model(name)["parameters"] == formula(32128, **dimensions)


@pytest.mark.parametrize(
    ("arguments", "parameters"),
    [
        (["t5-small"], 60_506_624),
        (["T5-Small-NL8", "--vocab-size", 8192], 62_936_576),
        (["t5-v1_1-small"], 76_961_152),
        (["gpt2-small"], 124_439_808),
        (["llama-135m"], 134_515_008),
        (["gpt-neox-70m"], 70_426_624),
        (["gpt-neox-160m"], 162_322_944),
    ],
)
def test_published_counts(cli, arguments, parameters):
    assert cli("models", *arguments, "--json").json["parameters"] == parameters


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["t5-smal"], "t5-small"),
        (["t5-small-xx8"], "cannot read 'xx8'"),
        (["t5-small-nl0"], "from 1 to 1,024"),
        (["t5-small-nl99999"], "from 1 to 1,024"),
        (["gpt2-small-nh5"], "5 heads do not divide the width 768"),
        (["t5-small", "--vocab-size", 0], "vocab_size = 0"),
    ],
)
def test_bad_names(cli, arguments, message):
    outcome = cli("models", *arguments)
    assert outcome.code == 2
    assert message in outcome.err
