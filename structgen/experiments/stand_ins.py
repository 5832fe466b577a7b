"""Generated data, for the smoke scale and the quickstart. It has only the form of real data."""

import json
import random
import string
from collections.abc import Iterator, Mapping, Sequence

from etils import epath

from structgen import files
from structgen.eval import glue_tasks
from structgen.eval.suite_files import PAIR_SUITES
from structgen.stages.models import export
from structgen.tasks import load_splits, to_json_line
from structgen.tasks.grammar import COPY_TAG, TRANSFORM_TAG, sample_sentence

EXAMPLES = 256
_ITEMS = 16
SUITES = (*PAIR_SUITES, "glue")
SYNTHETIC_SENTENCES = 60_000


def write_text(*, out: files.PathLike, name: str, words: int, tasks: Sequence[str] = ()) -> None:
    """Sentences with the tasks' words, and in each an invented one, to fill a vocabulary.

    The training targets of the folders in `tasks` follow, so that a vocabulary can spell them.
    """
    rng = random.Random(name)
    invented = ["".join(rng.choices(string.ascii_lowercase, k=6)) for _ in range(400)]
    lines: list[str] = []
    while words > 0:
        task = rng.choice(list(TRANSFORM_TAG))
        sentence = sample_sentence(task, rng)
        text = f"{COPY_TAG}: {sentence.declarative}"
        if not sentence.withheld:
            text = f"{TRANSFORM_TAG[task]}: {sentence.transformed}"
        lines.append(f"{rng.choice(invented)} {text}\n")
        words -= len(lines[-1].split())
    lines += [f"{example.target}\n" for task in tasks for example in load_splits(task)["train"]]
    files.write_text(out, "".join(lines))


def write_splits(
    *, out: files.PathLike, task: str, data: str | None = None, columns: str | None = None
) -> None:
    """A few examples of each split. Those of train are short, so that few shapes are compiled."""
    if files.contents(out):
        return
    splits = load_splits(task, data, columns=columns)
    splits["train"] = sorted(splits["train"][: 4 * EXAMPLES], key=lambda e: len(e.source.split()))
    with files.building_folder(out) as folder:
        for split, examples in splits.items():
            lines = map(to_json_line, examples[:EXAMPLES])
            files.write_text(folder / f"{split}.jsonl", "".join(lines))


def write_checkpoint(*, out: files.PathLike, architecture: str, vocab: str) -> None:
    """Random weights, in the format of the hub."""
    if not files.contents(out):
        export(architecture, out=out, vocab=vocab)


def write_treebank(*, out: files.PathLike, kind: str) -> None:
    rng = random.Random(kind)
    sentence = _tree if kind == "constituency" else _arcs
    files.write_text(out, "".join(f"{sentence(rng, rng.randint(3, 12))}\n" for _ in range(200)))


def _tree(rng: random.Random, words: int) -> str:
    if words == 1:
        return "(X word)"
    left = rng.randrange(1, words)
    return f"(XP {_tree(rng, left)} {_tree(rng, words - left)})"


def _arcs(rng: random.Random, words: int) -> str:
    heads = [rng.randrange(1, word) if word > 1 else 0 for word in range(1, words + 1)]
    return "".join(f"{n}\tword\t_\t_\t_\t_\t{head}\tdep\t_\t_\n" for n, head in enumerate(heads, 1))


def write_suites(*, out: files.PathLike) -> None:
    """A few items for every subtask of every BabyLM suite."""
    if files.contents(out):
        return
    rng = random.Random("suites")
    sentences = [sample_sentence("passivization", rng).declarative for _ in range(_ITEMS)]
    with files.building_folder(out) as folder:
        for name, items in _suite_files(sentences):
            lines = (json.dumps(item) + "\n" for item in items)
            files.write_text(folder / f"{name}.jsonl", "".join(lines))


def _suite_files(sentences: list[str]) -> Iterator[tuple[str, list[Mapping[str, object]]]]:
    for suite in PAIR_SUITES.values():
        context = {suite.context_field: sentences[0]} if suite.context_field else {}
        pairs: list[Mapping[str, object]] = [
            {suite.good_field: text, suite.bad_field: " ".join(text.split()[::-1]), **context}
            for text in sentences
        ]
        yield from ((f"{suite.folder}/{subtask}", pairs) for subtask in suite.subtasks)
    for name, task in glue_tasks.TASKS.items():
        fields = [part[1] for part in string.Formatter().parse("".join(task.templates)) if part[1]]
        items: list[Mapping[str, object]] = [
            {**dict.fromkeys(fields, text), "label": number % task.classes}
            for number, text in enumerate(sentences)
        ]
        yield from ((f"glue_filtered/{name}.{split}", items) for split in ("train", "valid"))


def write_synthetic_corpus(
    *, out: files.PathLike, splits: Mapping[str, files.PathLike | None], columns: str | None = None
) -> None:
    """Statements, questions and passives from the tasks' grammars, one a line.

    It is not natural language, but with it the quickstart needs no download.
    As in fine-tuning, no sentence of the withheld kind is ever transformed; and no dev, test or
    gen sentence of the tasks in `splits`, from their folders or generated, occurs at all.
    """
    if epath.Path(out).exists():
        return
    scored = {
        example.source
        for task, data in splits.items()
        for name, examples in load_splits(task, data, columns=columns if data else None).items()
        if name != "train"
        for example in examples
    }
    rng, lines = random.Random("synthetic corpus"), list[str]()
    while len(lines) < SYNTHETIC_SENTENCES:
        sentence = sample_sentence(list(TRANSFORM_TAG)[rng.random() < 0.5], rng)
        if sentence.declarative not in scored:
            transform = not sentence.withheld and rng.random() < 0.5
            lines.append(sentence.transformed if transform else sentence.declarative)
    files.write_text(out, "\n".join([*lines, ""]))
