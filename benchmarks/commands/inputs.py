"""What stands in braces in a command. Each is made when it is first needed."""

import dataclasses
import itertools
import lzma
import random
import shlex
import tempfile
from collections.abc import Iterable
from pathlib import Path

from benchmarks.commands import many_runs, processes
from benchmarks.speed import workers
from benchmarks.speed.work import BLIMP, CHILDES, QUESTIONS, WIKIPEDIA

TREEBANK = "gum/gum.conllu.xz"
DATA_FILES = (
    *(CHILDES, WIKIPEDIA, BLIMP, *QUESTIONS.values(), TREEBANK, "chat"),
    *("babylm_eval/glue_filtered", "syntaxgym", "zorro"),
)
# The quickstart, cut short. Its records, outputs and items have their usual size.
QUICKSTART = "structgen run quickstart --set finetune.steps=300 --set finetune.checkpoint_every=100"
_MODELS = ("t5", "narrow_t5", "trained_t5", "small_gpt2", "gpt2")


@dataclasses.dataclass(frozen=True)
class _Scaled:
    scale: float

    def __format__(self, amount: str) -> str:
        return str(round(self.scale * int(amount)))


@dataclasses.dataclass
class Inputs:
    """Those of one size.

    `{text}` calls `text()`, `{scaled:20}` is 20 times the scale, and `{full:1500}` is 1500 except
    in a smoke run.
    """

    data: Path
    keep: Path  # For models and a finished experiment, which last from one benchmark to the next.
    scratch: Path
    seed: int
    scale: int = 1
    smoke: bool = False

    def __post_init__(self) -> None:
        self.folder = self.new_folder()
        self._made: dict[str, object] = {"data": self.data, "seed": self.seed}
        self._made["scaled"] = _Scaled(self.scale)
        self._made["full"] = _Scaled(0.02 if self.smoke else 1)

    def __getitem__(self, name: str) -> object:
        if name not in self._made:
            self._made[name] = self._model(name) if name in _MODELS else getattr(self, name)()
        return self._made[name]

    def command(self, template: str) -> list[str]:
        """An input of several lines makes several arguments."""
        name, *words = shlex.split(template)
        filled = [line for word in words for line in word.format_map(self).split("\n")]
        return [*processes.program(name), *filled]

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def text(self) -> Path:
        return self._sample("text.txt", CHILDES, words=200_000)

    def wikipedia(self) -> Path:
        return self._sample("wikipedia.txt", WIKIPEDIA, words=200_000)

    def sentences(self) -> Path:
        return self._sample("sentences.txt", CHILDES, words=3000)

    def transcripts(self) -> Path:
        """Enough to fill the reader's buffer, which would otherwise pass for growth."""
        (folder := self.folder / "transcripts").mkdir()
        paths = sorted((self.data / "chat").glob("*.cha"))
        for number, path in enumerate(self._random().choices(paths, k=40 * self.scale)):
            (folder / f"{number}.cha").write_bytes(path.read_bytes())
        return folder

    def treebank(self) -> Path:
        share, draw = 0.08 * self.scale, self._random().random
        with lzma.open(self.data / TREEBANK, "rt", encoding="utf-8") as lines:
            blocks = itertools.groupby(lines, str.isspace)
            trees = ("".join(block) + "\n" for is_gap, block in blocks if not is_gap)
            return self._written("treebank.conllu", (tree for tree in trees if draw() < share))

    def blimp(self) -> Path:
        (folder := self.folder / "blimp_filtered").mkdir()
        for path in sorted((self.data / BLIMP).glob("*.jsonl")):
            self._written(folder / path.name, self._drawn(_lines(path), 5))
        return folder

    def gen(self) -> Path:
        lines = self._drawn(_lines(self.data / QUESTIONS["gen"]), 500)
        return self._written("questions.gen", lines)

    def outputs(self) -> Path:
        targets = (line.split("\t")[1] for line in _lines(self["gen"]))
        return self._written("outputs.txt", targets)

    def prompts(self) -> str:
        sources = (line.partition(" quest\t")[0] for line in _lines(self["gen"])[::25])
        return "\n".join(f"quest: {source}" for source in sources)

    def splits(self) -> Path:
        self._make("structgen transformations question --out splits")
        return self.folder / "splits"

    def deep_t5(self) -> Path:
        vocabulary = shlex.quote(str(self["t5"]))
        self._make(f"structgen export t5-small-nl{self.scale} --vocab {vocabulary} --out deep")
        return self.folder / "deep"

    def experiment(self) -> Path:
        if not (folder := self.keep / "quickstart").joinpath("results.json").exists():
            self._make(f"{QUICKSTART} --out {shlex.quote(str(folder))}")
        return folder

    def runs(self) -> Path:
        return self._runs(conditions=2 * self.scale, repeats=3)

    def runs_500(self) -> Path:
        return self._runs(conditions=2 if self.smoke else 25, repeats=10)

    def _runs(self, conditions: int, repeats: int) -> Path:
        out = self.new_folder() / "runs"
        many_runs.multiply(self["experiment"], out, conditions=conditions, repeats=repeats)
        return out

    def _model(self, name: str) -> str:
        """The paper's size and the published GPT-2 are tiny stand-ins in a smoke run."""
        options = {"data": self.data, "keep": self.keep, "smoke": self.smoke, "public": True}
        with workers.new_process() as process:
            return process.submit(workers.call, "models", "folder_of", name, **options).result()

    def _sample(self, name: str, corpus: str, words: int) -> Path:
        size = f"--words {words * self.scale} --seed {self.seed}"
        self._make(f"structgen corpus {{data}}/{corpus} {size} --out {name}")
        return self.folder / name

    def _make(self, template: str) -> None:
        processes.run(self.command(template), self.folder, self.folder / "cache")

    def _random(self) -> random.Random:
        return random.Random(self.seed)

    def _drawn(self, items: list, count: int) -> list:
        return self._random().sample(items, count * self.scale)

    def _written(self, name: str | Path, parts: Iterable[str]) -> Path:
        with (self.folder / name).open("w", encoding="utf-8") as stream:
            stream.writelines(parts)
        return self.folder / name


def _lines(path: Path) -> list[str]:
    return path.read_text("utf-8").splitlines(keepends=True)
