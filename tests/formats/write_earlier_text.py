"""Has the installed structgen store runs on text that later readers read otherwise, and packs them.

python write_earlier_text.py NEW_FOLDER ARCHIVE.tar.xz
"""

import random
import shutil
from pathlib import Path

from write_archive import BLOCKS, GPT2, SPANS, STEPS, T5, cli, pack, record, write

ON_TEXT = f"pretrain {GPT2} --vocab-size=300 {BLOCKS} --gin=GPT2.context_length=128"
STRUCTURE = (
    f"run structure --set=architectures={GPT2} --set=kinds=nested --set=tokens=4000 --set=vocab=300"
    " --set=GPT2.context_length=128 --set=Training.steps=4 --set=Training.batch_size=4"
    " --set=CausalModeling.length=16 --set=Packing.held_out_chunks=4 --set=evaluation.step=0"
    " --set=evaluation.suites=perplexity"
)
COMMANDS = {
    "paused": f"pretrain {T5} --corpus=talk {STEPS} {SPANS}",
    "finished": f"{ON_TEXT} --corpus talk books/a.txt --held-out=dev",
    "paused-with-a-leak": f"{ON_TEXT} --corpus=books --held-out=books/b.txt",
    "perplexity": "evaluate finished --suite=perplexity --data=dev",
    "experiment": "run own.py --corpus=talk=talk",
    "smoke": "run own.py --corpus=talk=talk --set=scale=smoke --set=pretrain.steps=4",
    "structure": f"{STRUCTURE} --corpus=babylm=talk --corpus=babylm-dev=dev",
    "structure-with-a-leak": f"{STRUCTURE} --corpus=babylm=books --corpus=babylm-dev=books/b.txt",
}
OWN_EXPERIMENT = f"""\
SETTINGS = {{
    "Training.batch_size": 4,
    "Training.steps": 4,
    "Packing.held_out_chunks": 4,
    "SpanCorruption.input_length": 16,
}}


def plan(study):
    study.pretrain("{T5}", study.corpus("talk"), vocab_size=110)
"""


def sentences(seed, count):
    rng = random.Random(seed)
    words = ["baker", "heron", "otter", "has", "found", "the", "my", "kettle", "quilt", "jars"]
    return [" ".join(rng.choices(words, k=5)) + " ." for _ in range(count)]


def write_inputs():
    # The first reader of CHAT took a range for no age, and dropped the transcript.
    for folder in ("talk", "dev"):
        for name, age in {"exact": "2;06.", "range": "4;06.-5;00."}.items():
            header = [
                *("@UTF8", "@Begin", "@Languages:\teng"),
                "@Participants:\tCHI Target_Child, MOT Mother",
                f"@ID:\teng|own|CHI|{age}||||Target_Child|||",
                "@ID:\teng|own|MOT|||||Mother|||",
            ]
            speech = [f"*MOT:\t{line}" for line in sentences(folder + name, 100)]
            write(f"{folder}/{name}.cha", [*header, *speech, "@End"])
    for name in ("a", "b"):
        write(f"books/{name}.txt", sentences(name, 100))
    Path("own.py").write_text(OWN_EXPERIMENT)


def write_outputs():
    cli("corpus", "talk", "--out=old.txt")
    for name, command in COMMANDS.items():
        arguments = [*command.split(), f"--out={name}"]
        record(name, *arguments)
        if name.startswith("paused"):
            shutil.rmtree(name)
            cli(*arguments, "--stop-after=4")
        shutil.rmtree(Path(name, "report"), ignore_errors=True)


if __name__ == "__main__":
    pack(write_inputs, write_outputs)
