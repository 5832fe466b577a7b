"""Patil et al. (2024): does a model learn a construction that it has never heard?"""

from structgen import Study

SETTINGS = {
    "architectures": ("gpt2-small-nl8-ff768", "t5-small-nl8"),
    # Three more take their words from BLiMP, as in agreement-noun:DIR.
    "filters": (
        "subject-pp",
        "agreement-rc",
        "superlative-quantifier",
        "existential-there",
        "demonstrative-adjective",
        "binding-c-command",
        "binding-case",
        "binding-domain",
        "binding-reconstruction",
    ),
    "corpus.words": "66M",
    "vocab_size": 32_768,
    "pretraining_seeds": (1, 2, 3, 4, 5),
    "language.steps": 40_000,
    "language.checkpoint_every": 4000,
    "language.Packing.end_lines": True,
    "language.measure": ("blimp", "zorro"),
    "pretrain.measure": ("blimp", "zorro"),
}
SMOKE = {"architectures": ("gpt2-small",), "filters": ("subject-pp",), "pretraining_seeds": (1, 2)}


def plan(study: Study) -> None:
    for pattern in study.settings.filters:
        text = study.corpus("wikipedia", edits=[f"drop {pattern}", "lower-case"])
        for architecture in study.settings.architectures:
            study.pretrain(architecture, text, vocab_size=study.settings.vocab_size)
