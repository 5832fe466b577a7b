"""A task that is a folder of splits, and what every other kind of task starts from."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from random import Random
from typing import ClassVar

from etils import epath

from structgen import files, upgrades
from structgen.errors import InputError
from structgen.tasks.columns import ColumnChoice
from structgen.tasks.examples import (
    LINE_FORMS,
    Example,
    Tree,
    normalize,
    to_json_line,
    tree_of,
    warn_of,
)
from structgen.tasks.folders import (
    DISAMBIGUATING,
    RECORD,
    Published,
    find_splits,
    is_generalization,
    warn_if_changed,
)
from structgen.tasks.layouts import TAG_FORM
from structgen.tasks.reading import read_files
from structgen.tasks.scoring import Rules

Splits = dict[str, list[Example]]
SplitFiles = dict[str, list[epath.Path]]


@dataclasses.dataclass(frozen=True)
class Task(Rules):
    """Splits, and how outputs on them are scored. Without `data`, it only scores."""

    name: str
    title: str
    data: files.PathLike | None = None
    targeted_metric: str | None = None
    published: Published | None = None
    columns: ColumnChoice = dataclasses.field(default=ColumnChoice(), kw_only=True)
    # In a folder with the splits of several tasks, the train file of this one.
    train_file: str | None = dataclasses.field(default=None, kw_only=True)
    is_built_in: ClassVar[bool] = False
    generates: ClassVar[bool] = False  # Whether it can make examples that `data` does not give.
    published_sizes: ClassVar[Mapping[str, int]] = {}

    @property
    def path(self) -> files.PathLike | None:
        """The folder or grammar file that names a user's own task."""
        return None if self.is_built_in else self.train_file or self.data

    @property
    def definition(self) -> str | None:
        """A digest of what the user's grammar file says, without its comments and layout."""
        return None

    @property
    def tags(self) -> tuple[str, ...]:
        """The only tags that it accepts, with that of copies first. Empty if it accepts any."""
        return ()

    def splits(self, seed: int = 0) -> Splits:
        """Train, dev, test, gen and each gen_*, in that order. It warns of leaks between them."""
        splits = self._read_for_training()
        self._warn_of_faults(splits)
        return splits

    def scored_splits(self) -> Splits:
        """Every split but train, which need not exist."""
        splits = self._read(without="train")
        self._warn_of_faults(splits)
        return splits

    def split_names(self) -> list[str]:
        """The splits that may be asked for. No file is read."""
        return list(dict.fromkeys(["train", *self._files()]))

    def data_files(self) -> list[epath.Path]:
        """Every file of the folder that it reads."""
        if self.data is None:
            return []
        paths = [path for copies in self._all_files().values() for path in copies]
        records = dict.fromkeys(path.parent / RECORD for path in paths)
        return paths + [record for record in records if record.is_file()]

    def survey(self) -> tuple[str, bool]:
        """A digest of the folder's examples, and whether they have the published sizes, if any.

        It raises what `splits` would, and generates nothing.
        """
        splits = self._read_for_training()
        lines = {split: list(map(to_json_line, examples)) for split, examples in splits.items()}
        if DISAMBIGUATING in self._all_files():
            lines[DISAMBIGUATING] = list(map(to_json_line, self._disambiguating()))
        has_published_sizes = all(
            self.published_sizes.get(split.partition("_")[0]) in (None, len(examples))
            for split, examples in splits.items()
        )
        return files.digest(lines), has_published_sizes

    def describes(self, examples: Sequence[Example]) -> bool:
        """Whether its title is a true name for these examples."""
        return True

    def construction(self, example: Example) -> str | None:
        """What kind of gen sentence this is: its features, joined by commas."""
        return ", ".join(sorted(self.constructions(example))) or None

    @property
    def construction_names(self) -> tuple[str, ...]:
        """All that `constructions` may give. A folder has them if a grammar file gave it."""
        if self.data is None or not (record := epath.Path(self.data, RECORD)).is_file():
            return ()
        return tuple(upgrades.SPLITS.read(record)["constructions"])

    def constructions(self, example: Example) -> frozenset[str]:
        """Those that the source of an example of any split has. Empty if they are unknown."""
        return example.constructions or frozenset()

    def tree(self, example: Example) -> Tree | None:
        """The gold tree of the source without its stop, as nested tuples of its words."""
        return None if example.brackets is None else tree_of(example.brackets, example.place)

    def auxiliaries(self, example: Example) -> tuple[int, int] | None:
        """Where the source has its first and its main auxiliary, if the task fronts one."""
        return None

    def draw(
        self, count: int, seed: int, *, disambiguating: bool, avoid: Iterable[Example] = ()
    ) -> list[Example]:
        """Examples like train's, or ones on which the rules differ, of sentences not in `avoid`.

        No sentence occurs twice, and a larger `count` only adds examples at the end.
        """
        if not count:
            return []
        if not disambiguating:
            raise InputError(
                f"{self.data}: a folder has no generator, so it cannot give {count:,} more training"
                " examples. Add them to its train file, or write the task as a grammar file."
            )
        if not (paths := self._all_files().get(DISAMBIGUATING)):
            raise InputError(
                f"{self.data}: has no disambiguating examples, and those of gen are never trained"
                " on. Add a file named disambiguating.tsv, or write the task as a grammar file."
            )
        examples, taken = self._disambiguating(), sentences_of(avoid)
        for example in examples:
            if example.linear and not self.rules_differ(example):
                raise InputError(f"{example.place}: the two rules agree on this line. Remove it.")
        by_sentence = {normalize(example.source): example for example in examples}
        fresh = [example for sentence, example in by_sentence.items() if sentence not in taken]
        if len(fresh) < count:
            raise InputError(
                f"{paths[0]}: has {len(fresh):,} distinct sentences that are in no split, but"
                f" {count:,} are needed. Add more, or ask for fewer."
            )
        rng = Random(f"{DISAMBIGUATING} {seed}")
        return sorted(fresh, key=lambda _: rng.random())[:count]

    def check_tag(self, tag: str, place: str) -> None:
        if not TAG_FORM.fullmatch(tag):
            raise InputError(f"{place}: the tag must be a word, not {tag[:40]!r}. {LINE_FORMS}")

    def check_linear_column(self, examples: Sequence[Example]) -> None:
        """Refuses a gap in the column. A whole tag may go without it, as copies do."""
        tags = {example.tag for example in examples if example.linear}
        for example in examples:
            if example.tag in tags and not (example.linear or self.rules_differ(example)):
                raise InputError(
                    f"{example.place}: the linear column is missing, though other examples of its"
                    " kind have it. Add the linear rule's output."
                )

    def warn_of_undecided(self, examples: Sequence[Example]) -> None:
        """Warns if examples that are meant to tell the rules apart do not."""
        if any(example.linear for example in examples):
            warn_of(
                [example for example in examples if not self.rules_differ(example)],
                "examples on which the two rules agree, or that have no linear column",
                "The hierarchical and linear shares will not be reported unless these are moved "
                "to another split.",
            )

    def _files(self) -> SplitFiles:
        return {
            split: paths for split, paths in self._all_files().items() if split != DISAMBIGUATING
        }

    def _all_files(self) -> SplitFiles:
        if self.data is None:
            raise InputError(f"{self.name}: has no folder of splits. Name one.")
        return find_splits(self.data, self.published, self.train_file)

    def _read(self, without: str | None = None) -> Splits:
        stored = self._all_files()
        names = [split for split in stored if split not in (without, DISAMBIGUATING)]
        splits = self._read_splits(stored, names)
        for split in filter(is_generalization, splits):
            self.check_linear_column(splits[split])
        return splits

    def _disambiguating(self) -> list[Example]:
        return self._read_splits(self._all_files(), ["test", DISAMBIGUATING])[DISAMBIGUATING]

    def _read_for_training(self) -> Splits:
        splits = self._read()
        if "train" not in splits:
            self._check_without_train(splits)
        return splits

    def _check_without_train(self, splits: Splits) -> None:
        raise InputError(f"{self.data}: has no train split. Add train.tsv or train.jsonl.")

    def _read_splits(self, stored: SplitFiles, names: Sequence[str]) -> Splits:
        """A split may be stored more than once."""
        paths = [path for name in names for path in stored[name]]
        read = read_files(self, paths, lambda: [copies[0] for copies in stored.values()])
        examples = dict(zip(paths, read, strict=True))
        for first, *copies in (stored[name] for name in names):
            warn_if_changed(first)
            for copy in copies:
                if examples[copy] != examples[first]:
                    raise InputError(
                        f"{first} and {copy} name the same split but hold different examples. "
                        "Move one of them out of the folder."
                    )
        return {name: examples[stored[name][0]] for name in names}

    def _warn_of_faults(self, splits: Splits) -> None:
        train = splits.get("train", [])
        trained = sentences_of(train)
        for split, examples in splits.items():
            if is_generalization(split):
                self.warn_of_undecided(examples)
            if split != "train":
                seen = [example for example in examples if normalize(example.source) in trained]
                what = f"{split} sentences that are also in train"
                warn_of(
                    seen, what, "Answers that were trained on are in no share, unless all were."
                )
        warn_of(
            list(filter(self.rules_differ, train)),
            "train examples that transform a sentence on which the two rules differ",
            "They teach the rule that gen tests.",
        )


def sentences_of(examples: Iterable[Example]) -> set[str]:
    return {normalize(example.source) for example in examples}
