"""How many questions with a relative clause on the subject must a learner hear?"""

from structgen import Study

SETTINGS = {
    "architectures": ("t5-small-nl8", "gpt2-small-nl8-dm512-ff2048-nh8"),
    "vary.corpus.edits.count": (0, 1, 10, 100, 1000),
    "vocab_size": 8192,
    "pretraining_seeds": (1, 2, 3, 4),
    "tasks": ("question",),
    "pretrain.measure": ("zorro",),
    "language.measure": ("zorro",),
    "language.Packing.end_lines": True,
}
SMOKE = {
    "architectures": ("t5-small",),
    "vary.corpus.edits.count": (0, 100),
    "pretraining_seeds": (1, 2),
    "seeds": (1,),
}


def plan(study: Study) -> None:
    edits = ["drop subject-rc-question", "add subject-rc-question count=0", "lower-case"]
    text = study.corpus("childes", edits=edits)
    for architecture in study.settings.architectures:
        study.finetune(study.pretrain(architecture, text, vocab_size=study.settings.vocab_size))
