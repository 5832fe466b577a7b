"""A generated corpus, so that the quickstart needs no download. It is not natural language."""

import random
from collections.abc import Mapping

from etils import epath

from structgen import files
from structgen.tasks import load_splits
from structgen.tasks.grammar import TRANSFORM_TAG, sample_sentence

SENTENCES = 60_000


def write_synthetic_corpus(
    *, out: files.PathLike, splits: Mapping[str, files.PathLike | None]
) -> None:
    """Statements, questions and passives from the tasks' grammars, one a line.

    As in fine-tuning, no sentence of the withheld kind is ever transformed; and no dev, test or
    gen sentence of the tasks in `splits`, from their folders or generated, occurs at all.
    """
    if epath.Path(out).exists():
        return
    scored = {
        example.source
        for task, data in splits.items()
        for name, examples in load_splits(task, data).items()
        if name != "train"
        for example in examples
    }
    rng, lines = random.Random("synthetic corpus"), list[str]()
    while len(lines) < SENTENCES:
        sentence = sample_sentence(list(TRANSFORM_TAG)[rng.random() < 0.5], rng)
        if sentence.declarative not in scored:
            transform = not sentence.withheld and rng.random() < 0.5
            lines.append(sentence.transformed if transform else sentence.declarative)
    files.write_text(out, "\n".join([*lines, ""]))
