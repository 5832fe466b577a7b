"""Generated data, for the smoke scale and the quickstart. It has only the form of real data."""

import dataclasses
import json
import random
import string
from collections.abc import Iterator, Mapping
from typing import Generic

from etils import epath

from structgen import files
from structgen.eval.glue import glue_tasks
from structgen.eval.pairs import zorro
from structgen.eval.suite_files import PAIR_SUITES
from structgen.specs import Source, Spec
from structgen.stages.models import export
from structgen.tasks import load_splits, to_json_line
from structgen.tasks.english_clauses import (
    COPY_TAG,
    INTRANSITIVE_VERBS,
    PREPOSITIONS,
    SINGULAR_NOUNS,
    TRANSFORM_TAG,
    TRANSITIVE_VERBS,
    sample_sentence,
)

EXAMPLES = 256
_ITEMS = 16
SUITES = (*PAIR_SUITES, "glue")
SYNTHETIC_SENTENCES = 60_000

# Each word with its tag, head and label. One in capitals is drawn from its class.
_PARSED_SENTENCES = (
    "the DET 2 det|NOUN NOUN 3 nsubj|VERB VERB 0 root|. PUNCT 3 punct",
    "has AUX 4 aux|my DET 3 det|NAME NOUN 4 nsubj|VERB VERB 0 root|? PUNCT 4 punct",
    "our DET 2 det|NAME NOUN 3 nsubj|TRANSITIVE VERB 0 root|some DET 5 det|NOUN NOUN 3 obj"
    "|. PUNCT 3 punct",
    "the DET 2 det|NAME NOUN 6 nsubj|NEAR ADP 5 case|your DET 5 det|NOUN NOUN 2 nmod"
    "|VERB VERB 0 root|. PUNCT 6 punct",
    "has AUX 6 aux|her DET 3 det|NOUN NOUN 6 nsubj|that PRON 5 nsubj|VERB VERB 3 acl:relcl"
    "|VERB VERB 0 root|? PUNCT 6 punct",
)


@dataclasses.dataclass(frozen=True)
class Text(Spec, Generic[Source]):
    """Sentences with the tasks' words, and in each an invented one, to fill a vocabulary.

    The training targets of the folders in `tasks` follow, so that a vocabulary can spell them.
    """

    name: str
    words: int
    tasks: tuple[Source | str, ...] = ()

    def write(self: "Text[str]", out: files.PathLike) -> None:
        rng, words = random.Random(self.name), self.words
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
        lines += [
            f"{example.target}\n" for task in self.tasks for example in load_splits(task)["train"]
        ]
        files.write_text(out, "".join(lines))


@dataclasses.dataclass(frozen=True)
class ParsedText(Spec):
    """Sentences with their trees, in CoNLL-U, so that edits need no parser."""

    name: str
    words: int

    def write(self, out: files.PathLike) -> None:
        rng, words = random.Random(self.name), self.words
        types = 100 * len(self.name)  # So that two corpora differ in their number of words.
        classes = {
            "NAME": ["".join(rng.choices(string.ascii_lowercase, k=6)) for _ in range(types)],
            "NOUN": SINGULAR_NOUNS,
            "VERB": INTRANSITIVE_VERBS,
            "TRANSITIVE": TRANSITIVE_VERBS,
            "NEAR": PREPOSITIONS,
        }
        lines = []
        while words > 0:
            for number, token in enumerate(rng.choice(_PARSED_SENTENCES).split("|"), 1):
                word, tag, head, label = token.split()
                word = rng.choice(classes.get(word, [word]))
                lines.append(f"{number}\t{word}\t{word}\t{tag}\t_\t_\t{head}\t{label}\t_\t_\n")
                words -= 1
            lines.append("\n")
        files.write_text(out, "".join(lines))


@dataclasses.dataclass(frozen=True)
class FewExamples(Spec, Generic[Source]):
    """A few examples of each split. Those of train are short, so that few shapes are compiled."""

    task: Source | str
    data: Source | None = None
    columns: str | None = None

    def write(self: "FewExamples[str]", out: files.PathLike) -> None:
        if files.contents(out):
            return
        splits = load_splits(self.task, self.data, columns=self.columns)
        splits["train"] = sorted(
            splits["train"][: 4 * EXAMPLES], key=lambda e: len(e.source.split())
        )
        with files.building_folder(out) as folder:
            for split, examples in splits.items():
                lines = map(to_json_line, examples[:EXAMPLES])
                files.write_text(folder / f"{split}.jsonl", "".join(lines))


@dataclasses.dataclass(frozen=True)
class RandomCheckpoint(Spec, Generic[Source]):
    """Random weights, in the format of the hub."""

    architecture: Source | str
    vocab: Source

    def write(self: "RandomCheckpoint[str]", out: files.PathLike) -> None:
        if not files.contents(out):
            export(self.architecture, out=out, vocab=self.vocab)


@dataclasses.dataclass(frozen=True)
class Treebank(Spec):
    kind: str

    def write(self, out: files.PathLike) -> None:
        rng = random.Random(self.kind)
        sentence = _tree if self.kind == "constituency" else _arcs
        files.write_text(out, "".join(f"{sentence(rng, rng.randint(3, 12))}\n" for _ in range(200)))


def _tree(rng: random.Random, words: int) -> str:
    if words == 1:
        return "(X word)"
    left = rng.randrange(1, words)
    return f"(XP {_tree(rng, left)} {_tree(rng, words - left)})"


def _arcs(rng: random.Random, words: int) -> str:
    heads = [rng.randrange(1, word) if word > 1 else 0 for word in range(1, words + 1)]
    return "".join(f"{n}\tword\t_\t_\t_\t_\t{head}\tdep\t_\t_\n" for n, head in enumerate(heads, 1))


@dataclasses.dataclass(frozen=True)
class Suites(Spec):
    """A few items for every subtask of every BabyLM suite."""

    def write(self, out: files.PathLike) -> None:
        if files.contents(out):
            return
        rng = random.Random("suites")
        sentences = [sample_sentence("passivization", rng).declarative for _ in range(_ITEMS)]
        with files.building_folder(out) as folder:
            for name, items in _suite_files(sentences):
                lines = (json.dumps(item) + "\n" for item in items)
                files.write_text(folder / f"{name}.jsonl", "".join(lines))


@dataclasses.dataclass(frozen=True)
class Zorro(Spec):
    def write(self, out: files.PathLike) -> None:
        if files.contents(out):
            return
        rng = random.Random("zorro")
        sentences = [sample_sentence("passivization", rng).declarative for _ in range(_ITEMS)]
        pairs = "".join(f"{' '.join(text.split()[::-1])}\n{text}\n" for text in sentences)
        with files.building_folder(out) as folder:
            for paradigm in zorro.SUITE.subtasks:
                files.write_text(folder / f"{paradigm}.txt", pairs)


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


@dataclasses.dataclass(frozen=True)
class SyntheticCorpus(Spec, Generic[Source]):
    """Statements, questions and passives from the tasks' grammars, one a line.

    It is not natural language, but with it the quickstart needs no download.
    As in fine-tuning, no sentence of the withheld kind is ever transformed; and no dev, test or
    gen sentence of the tasks in `splits`, from their folders or generated, occurs at all.
    """

    splits: Mapping[str, Source | None]
    columns: str | None = None

    def write(self: "SyntheticCorpus[str]", out: files.PathLike) -> None:
        if epath.Path(out).exists():
            return
        scored = {
            example.source
            for task, data in self.splits.items()
            for name, examples in load_splits(task, data, columns=data and self.columns).items()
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
