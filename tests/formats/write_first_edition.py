"""Has the installed structgen store runs on the first edition of grammars, and packs them.

python write_first_edition.py NEW_FOLDER ARCHIVE.tar.xz
"""

import shutil
from pathlib import Path

from write_archive import cli, keep, pack, record

import structgen
from structgen.tasks.generation import SIZES

SMALL_SIZES = {"train": 200, "dev": 8, "test": 8, "gen": 16}
MODEL = "vanilla-smoke-nl1-dm8-ff8-nh1"
TRAINING = (
    "--steps=4 --checkpoint-every=2 --batch-size=4 --learning-rate=0.01 --whole-words"
    " --gin=Decoding.max_length=24 --gin=Decoding.batch_size=16"
)
COMMANDS = {
    "paused": f"finetune {MODEL} --task=question-do {TRAINING} --measure=preference",
    "paused-on-a-file": f"finetune {MODEL} --task=gender.grammar {TRAINING} --with-tasks=tense",
    "scores": "evaluate paused/checkpoints/2 --suite=question-do",
    "experiment": "run own.py",
}
# Many sentences on which its rules differ have one rule's output as their source.
GRAMMAR = """\
feature gender: masculine feminine neuter

S -> subject:NP[gender] "est" state:Adj[masculine] "."
NP[gender] -> N[gender] | N[gender] P N | N[gender] P N P N
P = prope post ante
N[masculine] = lupus equus servus
N[feminine] = rosa porta villa
N[neuter] = templum donum vinum
Adj[gender] = magnus/magna/magnum bonus/bona/bonum novus/nova/novum

copy tag: keep
tag: agree
hierarchical: inflect state like subject
linear: inflect state like last N
withhold: different gender(subject, last N)
"""
OWN_EXPERIMENT = f"""\
SETTINGS = {{
    "tasks": ["question-do", "gender.grammar"],
    "seeds": (1, 2),
    "finetune.steps": 4,
    "finetune.checkpoint_every": 2,
    "finetune.batch_size": 4,
    "finetune.keep_checkpoints": 1,
    "Examples.whole_words": True,
    "Decoding.max_length": 24,
    "Decoding.batch_size": 16,
}}


def plan(study):
    models = study.finetune(study.model("{MODEL}"))
    study.evaluate(models[-1:], "gender.grammar")
"""


def write_outputs():
    SIZES.update(SMALL_SIZES)
    Path("gender.grammar").write_text(GRAMMAR)
    Path("own.py").write_text(OWN_EXPERIMENT)
    for name, command in COMMANDS.items():
        arguments = [*command.split(), f"--out={name}"]
        record(name, *arguments)
        if name.startswith("paused"):
            keep(name, "metrics.jsonl", name)
            shutil.rmtree(name)
            cli(*arguments, "--stop-after=2")
    shutil.rmtree("experiment/report")
    shutil.rmtree("cache/compiled")
    for task in ("question-de", "passivization-de", "gender.grammar"):
        structgen.write_transformations(task, f"splits/{task}")


if __name__ == "__main__":
    pack(write_outputs)
