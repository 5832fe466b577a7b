"""The open question of Mueller and Linzen (2023): is it simple words, or simple sentences?"""

from structgen import Study

SETTINGS = {
    "architectures": ("t5-small-nl8", "gpt2-small-nl8-dm512-ff2048-nh8"),
    "corpus.words": "4M",
    "vocab_size": 8192,
    "pretraining_seeds": (1, 2, 3, 4),
    "tasks": ("question",),
    "pretrain.measure": ("zorro",),
    "language.measure": ("zorro",),
    "language.Packing.end_lines": True,
}
SMOKE = {
    "architectures": ("t5-small",),
    "corpus.words": "10k",
    "pretraining_seeds": (1, 2),
    "seeds": (1,),
}

# Wikipedia has too few sentences of a word or two, so the nearest lengths stand in for those.
SHORT_SENTENCES = "match-length childes tolerance=1"
FEW_WORDS = "rare-words like=childes"


def plan(study: Study) -> None:
    settings = study.settings
    # Wikipedia is written as CHILDES is. Its punctuation then counts as words, so it is cut again.
    alike = ["lower-case", f"keep-random words={settings.corpus.words}"]
    texts = [study.corpus("childes", edits=["lower-case"])]
    for edits in ([], [FEW_WORDS], [SHORT_SENTENCES], [SHORT_SENTENCES, FEW_WORDS]):
        texts.append(study.corpus("wikipedia", edits=[*edits, *alike]))
    for text in texts:
        for architecture in settings.architectures:
            study.finetune(study.pretrain(architecture, text, vocab_size=settings.vocab_size))
