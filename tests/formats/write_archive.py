"""Has the installed structgen write one of every stored format, and packs them.

    python write_archive.py NEW_FOLDER ARCHIVE.tar.xz

An experiment records its absolute path, so give a folder with a neutral name, such as /study.
"""

import contextlib
import io
import itertools
import json
import os
import random
import shutil
import sys
import tarfile
from pathlib import Path

import structgen
from structgen.cli.app import main

T5, GPT2 = "t5-smoke-nl1-dm8-ff8-nh1-kv8", "gpt2-smoke-nl1-dm8-ff8-nh1"
STEPS = "--steps=8 --checkpoint-every=4 --batch-size=4 --learning-rate=0.01"
BLOCKS = f"{STEPS} --gin=CausalModeling.length=16 --gin=Packing.held_out_chunks=4"
SPANS = "--vocab-size=110 --gin=SpanCorruption.input_length=16 --gin=Packing.held_out_chunks=4"
DECODING = "--gin=Decoding.max_length=64 --gin=Decoding.batch_size=8"
QUESTIONS = f"--task=question --data=question {STEPS} {DECODING}"
PAIRS = "--suite=blimp --data=suites"

# Each command is stored under the name of its --out. Later ones use what earlier ones wrote.
COMMANDS = {
    "vocabulary": "vocab text.txt --size=110",
    "brackets": "structures shuffle-dyck --bracket-types=4 --tokens=4000",
    "gpt2-on-brackets": f"pretrain {GPT2} --corpus=brackets {BLOCKS}"
    " --gin=GPT2.context_length=128 --gin=Packing.held_out_share=0.2",
    "paused-gpt2": f"pretrain gpt2-on-brackets --corpus=text.txt --held-out=held-out.txt {BLOCKS}"
    " --vocab-size=300",
    "paused-t5": f"pretrain {T5} --corpus=text.txt {STEPS} {SPANS}",
    "curriculum": f"pretrain {T5} --corpus text.txt held-out.txt --rates=3,1"
    f" --then-corpus=text.txt {STEPS} {SPANS} --gin-file=t5x_configs/models/t5_1_1.gin",
    "paused-finetuning": f"finetune paused-t5/checkpoints/4 {QUESTIONS}",
    "finetuning": "finetune paused-t5/checkpoints/4 --task=passivization --data=passivization"
    f" --steps=80 --checkpoint-every=40 --batch-size=4 --learning-rate=0.03 {DECODING}",
    "paused-from-hugging-face": f"finetune models/gpt2 {QUESTIONS}",
    "pairs": f"evaluate paused-t5/checkpoints/4 {PAIRS}",
    "pairs-of-gpt2-merges": f"evaluate models/gpt2-merges {PAIRS}",
    "pairs-of-t5": f"evaluate models/t5 {PAIRS}",
    "pairs-of-t5-tokenizer": f"evaluate models/t5-tokenizer {PAIRS}",
    "pairs-of-t5x": f"evaluate models/t5x {PAIRS}",
    "perplexity": "evaluate models/gpt2 --suite=perplexity --data=held-out.txt --length=16",
    "task": "evaluate finetuning --suite=passivization --data=passivization",
    "half-of-pairs": f"evaluate models/gpt2 {PAIRS}",
    "half-of-glue": "evaluate models/gpt2 --suite=glue --data=suites --epochs=2 --batch-size=4"
    " --length=16 --learning-rate=0.01 --gin=Classification.held_out_share=0.25",
    "report": "report finetuning pairs task",
    "own-experiment": "run own.py --corpus=stories=text.txt",
    "structure-experiment": "run structure --corpus=babylm=text.txt"
    f" --corpus=babylm-dev=held-out.txt --set=architectures={GPT2} --set=kinds=nested"
    " --set=tokens=4000 --set=vocab=300 --set=GPT2.context_length=64 --set=Training.steps=4"
    " --set=Training.batch_size=4 --set=CausalModeling.length=16 --set=Packing.held_out_chunks=4"
    " --set=structure.Packing.held_out_share=0.2 --set=evaluation.step=0"
    " --set=evaluation.suites=perplexity,blimp,glue --set=evaluation.data=suites"
    " --set=glue.subtasks=cola --set=Classification.epochs=1 --set=Classification.length=16"
    " --set=Classification.batch_size=4",
}

OWN_EXPERIMENT = f"""\
SETTINGS = {{
    "tasks": ["question"],
    "data": "question",
    "seeds": (1, 2),
    "controls": ["none", "shuffled"],
    "Training.batch_size": 4,
    "pretrain.steps": 4,
    "Packing.held_out_chunks": 4,
    "SpanCorruption.input_length": 16,
    "finetune.steps": 80,
    "finetune.checkpoint_every": 40,
    "finetune.learning_rate": 0.03,
    "Decoding.max_length": 64,
    "Decoding.batch_size": 8,
}}


def plan(study):
    stories = study.corpus("stories", words="1k")
    models = study.pretrain("{T5}", stories, vocab_size=110)
    study.finetune(models, changes={{"Training.dropout": 0.05}}, labels={{"dropout": 0.05}})
"""

SEQIO_TASK = """\
import seqio

seqio.TaskRegistry.add(
    "stories",
    source=seqio.TextLineDataSource({"train": "text.txt"}),
    preprocessors=[
        seqio.map_over_dataset(lambda line: {"targets": line}),
        seqio.preprocessors.tokenize,
    ],
    output_features={
        "targets": seqio.Feature(
            seqio.SentencePieceVocabulary("vocabulary/spiece.model", extra_ids=100)
        )
    },
)
"""


def write(path, lines):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(f"{line}\n" for line in lines))


def write_inputs():
    words = (
        ["the", "my", "our", "some"],
        ["baker", "heron", "miller", "otter", "walrus", "zebra"],
        ["has", "hasn't"],
        ["carried", "found", "painted", "weighed"],
        ["a kettle .", "the ladder .", "your quilt .", "six jars ."],
    )
    sentences = [" ".join(choice) for choice in itertools.product(*words)]
    random.Random(0).shuffle(sentences)
    write("text.txt", sentences[:200])
    write("held-out.txt", sentences[200:240])
    for task in ("question", "passivization"):
        for split, examples in structgen.load_splits(task).items():
            shortest = sorted(examples[:400], key=lambda example: len(example.source))
            kept = shortest[: 48 if split == "train" else 8]
            write(f"{task}/{split}.tsv", (f"{e.source} {e.tag}\t{e.target}" for e in kept))
    pairs = [(text, text.replace(" has", " have")) for text in sentences[240:256]]
    for name, part in {"adjunct_island": pairs[:8], "causative": pairs[8:]}.items():
        items = ({"sentence_good": good, "sentence_bad": bad} for good, bad in part)
        write(f"suites/blimp_filtered/{name}.jsonl", map(json.dumps, items))
    for task, (split, part) in itertools.product(
        ("cola", "sst2"), {"train": pairs[:8], "valid": pairs[8:12]}.items()
    ):
        items = ({"sentence": pair[n], "label": 1 - n} for pair in part for n in (0, 1))
        write(f"suites/glue_filtered/{task}.{split}.jsonl", map(json.dumps, items))
    Path("own.py").write_text(OWN_EXPERIMENT)
    Path("own_tasks.py").write_text(SEQIO_TASK)


def write_models():
    """Folders as others publish them, with each of the files that a tokenizer may come in."""
    import transformers

    structgen.export("paused-t5", out="models/t5")
    structgen.export("paused-t5", out="models/t5x", format="t5x")
    shutil.copytree("models/t5", "models/t5-tokenizer", ignore=shutil.ignore_patterns("spiece*"))
    structgen.export("paused-gpt2", out="exported")
    model = transformers.GPT2LMHeadModel.from_pretrained("exported")
    pieces = json.loads(Path("exported/tokenizer.json").read_text())["model"]
    merges = [tuple(pair) for pair in pieces["merges"]]
    model.save_pretrained("models/gpt2")
    transformers.GPT2Tokenizer(vocab=pieces["vocab"], merges=merges).save_pretrained("models/gpt2")
    model.save_pretrained("models/gpt2-merges")
    write("models/gpt2-merges/vocab.json", [json.dumps(pieces["vocab"])])
    write("models/gpt2-merges/merges.txt", ["#version: 0.2", *map(" ".join, merges)])
    shutil.rmtree("exported")


def cli(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            main([*arguments, "--json"])
        except SystemExit as stop:
            if stop.code:
                raise
    return json.loads(printed.getvalue())


def keep(folder, pattern, name):
    """Copies the files of `folder` that a test is to make again."""
    for path in Path(folder).glob(pattern):
        write(Path("expected", name, path.relative_to(folder)), path.read_text().splitlines())


def record(name, *arguments):
    printed = cli(*arguments)
    write(f"expected/{name}.json", [json.dumps({"arguments": arguments, "printed": printed})])


def write_outputs():
    for name, command in COMMANDS.items():
        if "models/" in command and not Path("models").exists():
            write_models()
        arguments = [*command.split(), f"--out={name}"]
        record(name, *arguments)
        if name.startswith("paused"):
            keep(name, "metrics.jsonl", name)
            keep(name, "predictions/*.txt", name)
            shutil.rmtree(name)
            cli(*arguments, "--stop-after=4")
        if name.startswith("half"):
            keep(name, "items/*", name)
            last = max(Path(name).glob("subtasks/*")).stem
            for unwritten in ("results.json", f"subtasks/{last}.json", f"items/{last}.jsonl"):
                Path(name, unwritten).unlink()

    shutil.copytree("own-experiment", "grown")
    cli(*COMMANDS["own-experiment"].split(), "--out=grown", "--set=seeds=1,2,3")
    keep("grown", "finetune/*_s3/metrics.jsonl", "grown")
    shutil.rmtree("grown")

    record("cached-t5", "pretrain", T5, "--corpus=text.txt", *SPANS.split(), "--show=4")
    blocks = ("--vocab-size=300", "--gin=CausalModeling.length=16")
    record("cached-gpt2", "pretrain", GPT2, "--corpus=text.txt", *blocks, "--show=4")
    record("cached-seqio", "pretrain", T5, "--task=own_tasks.py:stories", "--show=4")

    # The splits are megabytes, and their record has the digest of each.
    structgen.write_transformations("question", "generated")
    for path in Path("generated").glob("*.jsonl"):
        path.unlink()


def anonymous(member):
    if member.name.endswith((".lock", "__pycache__", "cache/compiled")):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def pack(*writers):
    folder, archive = (Path(argument).absolute() for argument in sys.argv[1:])
    folder.mkdir()
    os.chdir(folder)
    os.environ["STRUCTGEN_CACHE"] = "cache"
    for writer in writers:
        writer()
    with tarfile.open(archive, "x:xz", preset=9) as packed:
        for entry in sorted(os.listdir()):
            packed.add(entry, filter=anonymous)


if __name__ == "__main__":
    pack(write_inputs, write_outputs)
