"""Patil et al. (2024): does a model learn a construction that it has never heard?"""

import logging

from structgen import Study

logger = logging.getLogger(__name__)

TAKE_BLIMPS_WORDS = ("agreement-noun", "demonstrative-noun", "passive-verb")
SETTINGS = {
    "architectures": ("gpt2-small-nl8-ff768", "t5-small-nl8"),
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
        *TAKE_BLIMPS_WORDS,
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
    blimp = study.settings.get("evaluate.blimp.data")
    for name in study.settings.filters:
        if name in TAKE_BLIMPS_WORDS and not blimp:
            logger.warning(f"{name} is left out. For it, add --set evaluate.blimp.data=DIR.")
            continue
        pattern = f"'{name}:{blimp}'" if name in TAKE_BLIMPS_WORDS else name
        text = study.corpus("wikipedia", edits=[f"drop {pattern}", "lower-case"])
        for architecture in study.settings.architectures:
            study.pretrain(architecture, text, vocab_size=study.settings.vocab_size)
