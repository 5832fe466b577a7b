"""Does child-directed speech help every kind of learner? After Padovani et al. (2025)."""

from structgen import Study

SETTINGS = {
    "architectures": (
        "ngram-5",
        "lstm-small",
        "gpt2-small-nl8-dm256-ff1024-nh8",
        "roberta-baby",
        "t5-small-nl8",
    ),
    "suites": ("zorro", "blimp"),
    "corpus.words": "4M",
    "vocab_size": 8192,
    "pretraining_seeds": (1, 2, 3, 4, 5),
    "tasks": ("question", "passivization"),
    "seeds": (1, 2),
    "language.Packing.end_lines": True,
}
SMOKE = {
    "architectures": ("ngram-3", "lstm-small", "gpt2-small", "roberta-baby", "t5-small"),
    "suites": ("zorro",),
    "corpus.words": "10k",
    "pretraining_seeds": (1,),
    "tasks": ("question",),
    "seeds": (1,),
}

CANNOT_WRITE = ("ngram", "roberta", "bert")


def plan(study: Study) -> None:
    settings = study.settings
    # Both are written alike, and are then equally large.
    alike = ["lower-case", f"keep-random words={settings.corpus.words}"]
    for text in (study.corpus(name, edits=alike) for name in ("childes", "wikipedia")):
        for name in settings.architectures:
            models = study.pretrain(name, text, vocab_size=settings.vocab_size)
            for suite in settings.suites:
                study.evaluate(models, suite)
            if not name.startswith(CANNOT_WRITE):
                study.finetune(models)
    study.compare("pretraining", baseline="wikipedia")
