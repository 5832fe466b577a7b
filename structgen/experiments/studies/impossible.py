"""Kallini et al. (2024): are languages with impossible orders of words harder to learn?"""

from structgen import Study

SETTINGS = {
    "architectures": ("gpt2-small",),
    "languages": (
        "shuffle fixed window=3",
        "shuffle fixed window=5",
        "shuffle fixed window=10",
        "even-odd",
        "shuffle fixed",
        "shuffle",
        "reverse",
    ),
    "vocab_size": 50_257,
    "pretraining_seeds": (1, 2, 3, 4, 5),
    "language.steps": 3000,
    "language.batch_size": 512,
    "language.checkpoint_every": 100,
    "language.learning_rate": 6e-4,
    "language.CausalModeling.length": 1024,
    "language.Packing.end_lines": True,
    "language.measure": ("sentence-perplexity",),
}
SMOKE = {"languages": ("shuffle fixed window=3", "shuffle"), "pretraining_seeds": (1, 2)}


def plan(study: Study) -> None:
    for language in study.settings.languages:
        # Capitals and attached punctuation would tell where a shuffled sentence began and ended.
        text = study.corpus("babylm", edits=["lower-case", language])
        for architecture in study.settings.architectures:
            study.pretrain(architecture, text, vocab_size=study.settings.vocab_size)
