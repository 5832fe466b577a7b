"""Every way in which two cells differ, from their whole records.

What merely follows from a difference is no second one: a share of disambiguating examples changes
the training set's fingerprint, a longer run warms up longer and ends at a later checkpoint, and a
smaller vocabulary needs room for longer outputs.
"""

import dataclasses
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from structgen import files
from structgen.conditions import EDITS
from structgen.contrasts import label_of
from structgen.eval.scores import UNORDERED
from structgen.reporting.cells import VARIANT, Cell, group_by, spoken
from structgen.reporting.document import WORDING, listed_steps
from structgen.reporting.lineage import IMPORT, Stage

ARCHITECTURE, PRETRAINING, VOCABULARY = "architecture", "pretraining", "vocabulary"
MODEL, TASK, TRANSFER = "model", "task", "start.transfer"
EARLIER = "before."  # Starts the name of a setting of an earlier stage.
STAGE_TITLES = {"pretrain": "pre-training", "finetune": "fine-tuning", "evaluate": "evaluation"}

_SHORT = 6  # Characters of a fingerprint.
_ORDER = "order"
_STEPS, _WARM_UP = "Training.steps", "Optimizer.warmup_steps"
# These grow to fit the longest target, and so follow from the vocabulary. The second is an
# evaluation's.
_OUTPUT_LENGTHS = ("Decoding.max_length", "max_length")
# The kinds of stage that a grid can vary through several groups of settings.
_GROUPS = {
    "pretrain": ("pretrain", "language", "structure", "masked"),
    "evaluate": ("evaluate", "glue"),
}
# The controls that change a training set's size. A share takes the place of other examples.
_SIZING = {
    f"TrainingSet.{n}" for n in ("train_size", "only", "reweight", "with_tasks", "as_copies")
}
# The differences that a label of structgen's own may stand for.
_LABELS = {
    **dict.fromkeys(("architecture", "layers", "component"), (ARCHITECTURE, MODEL)),
    **dict.fromkeys(("pretraining", "words", "phase"), (PRETRAINING, MODEL, TASK)),
    **dict.fromkeys(("task", "tuned_on"), (TASK, PRETRAINING)),
    "vocab_size": (VOCABULARY,),
    "disambiguating": ("disambiguating",),
    "train_size": ("train_size",),
}
_NO_SETTINGS = (VARIANT, "suite", "scored_on")


@dataclasses.dataclass(frozen=True)
class Difference:
    setting: str  # Its dotted name in the records, or one of the names above.
    title: str
    first: str
    second: str
    _: dataclasses.KW_ONLY
    labels: frozenset[str] = frozenset()  # Those that a grid over the setting may give its cells.
    is_labelled: bool = False  # Whether the cells' names show it.
    parts: tuple[str, ...] = ()  # Of two named sizes, the dimensions that differ.

    def is_about(self, names: Collection[str]) -> bool:
        return any(part in names for part in self.setting.split("."))

    def swapped(self) -> "Difference":
        return dataclasses.replace(self, first=self.second, second=self.first)

    def __str__(self) -> str:
        if self.first == self.second:
            return self.title
        parts = f": {', '.join(self.parts)}" if self.parts else ""
        return f"{self.title} ({self.first} against {self.second}{parts})"


class Divergence(NamedTuple):
    differences: list[Difference]
    shared_stages: int  # Those before the first that the two cells went through differently.


def between(first: Cell, second: Cell) -> Divergence:
    """Of two cells with finished runs. `comparability` looks at items and scoring rules."""
    shared = 0
    for stages in zip(first.stages[:-1], second.stages[:-1], strict=False):
        if any(_of_stage(first, second, *stages)):
            break
        shared += 1
    recorded = {d.setting: d for d in _of_histories(first, second, shared)}
    if MODEL in recorded and ARCHITECTURE in recorded:  # An imported model brings its shape.
        recorded[MODEL] = dataclasses.replace(
            recorded[MODEL], parts=recorded.pop(ARCHITECTURE).parts
        )
    if PRETRAINING in recorded and len(first.stages) != len(second.stages):
        recorded = {n: d for n, d in recorded.items() if not n.endswith(TRANSFER)}
    # A model of reordered text is scored on text in its own order, which is then no more.
    if PRETRAINING not in recorded and are_reordered(first, second):
        recorded[_ORDER] = Difference(_ORDER, "the word order of the items", "", "")
    differences = _with_labels(first, second, [*recorded.values()])
    if {ARCHITECTURE, PRETRAINING} & ({d.setting for d in differences} - recorded.keys()):
        shared = 0  # The labels know of a difference that the records do not show.
    return Divergence([*differences, *_of_parents(first, second, shared)], shared)


def are_reordered(first: Cell, second: Cell) -> bool:
    """Whether they were scored on the same sentences and vocabulary, in other word orders."""
    one, other = (cell.record.data.get("text", {}) for cell in (first, second))
    is_alike = UNORDERED in one and one[UNORDERED] == other.get(UNORDERED)
    return is_alike and one["fingerprint"] != other["fingerprint"]


def unlabelled(cells: Sequence[Cell]) -> list[str]:
    """The titles of what differs among `cells` without showing in their names."""
    finished = [cell for cell in cells if cell.runs]
    pairs = [*itertools.product(finished[:1], finished[2:]), *itertools.pairwise(finished)]
    differences = (d for pair in pairs for d in between(*pair).differences)
    return list(dict.fromkeys(d.title for d in differences if not d.is_labelled))


def _of_histories(first: Cell, second: Cell, shared: int) -> Iterator[Difference]:
    """Stages are matched from the last. Any that are left over make one difference."""
    histories = first.stages[shared:], second.stages[shared:]
    from_last = zip(*map(reversed, histories), strict=False)
    matched = list(itertools.takewhile(lambda pair: pair[0].kind == pair[1].kind, from_last))
    if len(matched) < max(map(len, histories)):
        yield _pretraining(first, second)
    for distance, (one, other) in reversed(list(enumerate(matched))):
        yield from _of_stage(first, second, one, other, distance)


def _of_stage(
    first: Cell, second: Cell, one: Stage, other: Stage, distance: int = 0
) -> Iterator[Difference]:
    """`distance` counts the stages that follow."""
    if one.kind != other.kind:
        yield _pretraining(first, second)
    elif one.kind == IMPORT:
        if (one.weights or one.name) != (other.weights or other.name):
            shown = _apart([one.name, other.name], _short(one.weights, other.weights))
            yield Difference(MODEL, "imported model", *shown)
    else:
        settings = _unequal_settings(one, other)
        if _is_counted(one, other):
            settings = []
        if one.kind == "pretrain" and not _has_same_corpora(one, other):
            yield _pretraining(first, second)
        if one.name != other.name:
            yield Difference(TASK, "training task", one.name, other.name)
        for difference in _of_training(one, other, settings):
            stage = f"{STAGE_TITLES[one.kind]} " if distance else ""
            setting = EARLIER * distance + difference.setting
            yield dataclasses.replace(difference, setting=setting, title=stage + difference.title)
        yield from _of_architectures(first, second, one, other)
        if one.vocabulary != other.vocabulary and "Examples.whole_words" not in settings:
            yield Difference(VOCABULARY, "vocabulary", *map(_vocabulary, (one, other)))


def _is_counted(*stages: Stage) -> bool:
    """Whether one is an n-gram model's. That it has no training follows from its architecture."""
    return any(stage.kind == "pretrain" and _STEPS not in stage.settings for stage in stages)


def _unequal_settings(one: Stage, other: Stage) -> list[str]:
    following = _OUTPUT_LENGTHS if one.vocabulary != other.vocabulary else ()
    return [
        name
        for name in {**one.settings, **other.settings}
        if one.setting(name) != other.setting(name) and name not in following
    ]


def _of_training(one: Stage, other: Stage, settings: Sequence[str]) -> Iterator[Difference]:
    for name in settings:
        if name == _WARM_UP and _STEPS in settings and _warm_up_alike(one, other):
            continue
        title = WORDING["settings"].get(name, spoken(name.rpartition(".")[2]))
        values = (_shown(name, stage.setting(name)) for stage in (one, other))
        groups = _GROUPS.get(one.kind, [one.kind])
        labels = frozenset(label_of(f"{group}.{name}") for group in groups)
        yield Difference(name, title, *values, labels=labels)
    if one.kind == "finetune" and one.name == other.name:
        yield from _of_training_sets(one, other, settings)
    follows = _STEPS in settings and _are_taken_alike(one, other)
    if one.checkpoints != other.checkpoints and not (follows or _is_counted(one, other)):
        steps = (listed_steps(stage.checkpoints) for stage in (one, other))
        yield Difference("checkpoints", "checkpoints taken", *steps)


def _warm_up_alike(one: Stage, other: Stage) -> bool:
    """Whether both warm up for the same share of their steps, but for rounding."""
    steps, other_steps = one.setting(_STEPS), other.setting(_STEPS)
    gap = one.setting(_WARM_UP) / steps - other.setting(_WARM_UP) / other_steps
    return abs(gap) < 1 / min(steps, other_steps)


def _are_taken_alike(one: Stage, other: Stage) -> bool:
    """Whether each of two runs gives its last checkpoint, or all from the same step to its last."""
    if not (one.is_whole and other.is_whole):
        return False
    (*earlier, last), longer = sorted((one.checkpoints, other.checkpoints), key=len)
    starts_alike = tuple(earlier) == longer[: len(earlier)] and last <= longer[len(earlier)]
    return len(longer) == 1 or starts_alike


def _of_training_sets(one: Stage, other: Stage, settings: Sequence[str]) -> Iterator[Difference]:
    (text,), (rival,) = one.texts, other.texts
    if text.lines != rival.lines and _SIZING.isdisjoint(settings):
        yield Difference("data.train", "training size", f"{text.lines:,}", f"{rival.lines:,}")
    elif any(name.startswith("TrainingSet.") for name in settings):
        # The controls have changed the fingerprint, so the source alone can tell.
        if not text.has_source_of(rival):
            yield Difference("data.train", "training sentences", text.path, rival.path)
    elif not text.is_same(rival):
        shown = _apart([text.path, rival.path], _short(text.fingerprint, rival.fingerprint))
        yield Difference("data.train", "training sentences", *shown)


def _of_architectures(first: Cell, second: Cell, one: Stage, other: Stage) -> Iterator[Difference]:
    """Two named sizes are one difference. Under one name, each dimension is a setting."""
    shapes = one.architecture, other.architecture
    fields = [n for n in {**shapes[0], **shapes[1]} if shapes[0].get(n) != shapes[1].get(n)]
    names = [str(cell.label("architecture")) for cell in (first, second)]
    # A stack's depth is one setting, which an encoder and a decoder share.
    dimensions = group_by(fields, lambda name: "layers" if name.endswith("layers") else name)
    if fields and names[0] != names[1]:
        yield Difference(ARCHITECTURE, "architecture", *names, parts=tuple(dimensions))
        return
    for dimension, tied in dimensions.items():
        values = ("+".join(_shown(name, shape.get(name)) for name in tied) for shape in shapes)
        setting, labels = f"{ARCHITECTURE}.{dimension}", frozenset([dimension])
        yield Difference(setting, spoken(dimension), *values, labels=labels)


def _has_same_corpora(one: Stage, other: Stage) -> bool:
    pairs = zip(one.texts, other.texts, strict=False)
    return one.schedule == other.schedule and all(text.is_same(rival) for text, rival in pairs)


def _pretraining(first: Cell, second: Cell) -> Difference:
    def named(cell: Cell) -> str:
        is_plain = first.role == second.role == "baseline"
        names = ("words", *([] if is_plain else _of_edits(cell)))
        further = (cell.phrase(name) for name in names if name in cell.labels)
        return ", ".join([str(cell.label("pretraining")), *further])

    def recorded(cell: Cell) -> str:
        earlier = cell.stages if cell.kind == "pretrain" else cell.stages[:-1]
        return " then ".join(stage.title for stage in earlier) or "none"

    def digest(cell: Cell) -> str:
        return files.digest([(stage.texts, stage.schedule) for stage in cell.stages])[:_SHORT]

    def edits(cell: Cell) -> str:
        return cell.name(_of_edits(cell))

    is_one_corpus = all(first.label(n) == second.label(n) for n in ("pretraining", "words"))
    if first.condition and second.condition and is_one_corpus and edits(first) != edits(second):
        return Difference(PRETRAINING, "the corpus's edits", edits(first), edits(second))
    descriptions = ([describe(first), describe(second)] for describe in (named, recorded, digest))
    return Difference(PRETRAINING, "pre-training", *_apart(*descriptions))


def _of_edits(cell: Cell) -> list[str]:
    """The labels that say how its corpus was edited."""
    return list(cell.condition.labels) if cell.condition else [EDITS]


def _of_parents(first: Cell, second: Cell, shared: int) -> Iterator[Difference]:
    """Two cells that each come from one model, made with another seed, differ in that seed."""
    for at, stage in enumerate(first.stages[:shared]):
        seeds = [{cell.seeds_of(run)[at] for run in cell.runs} for cell in (first, second)]
        if seeds[0] != seeds[1] and len(seeds[0]) == len(seeds[1]) == 1:
            setting = EARLIER * (len(first.stages) - 1 - at) + "Training.seed"
            shown = (str(seed) for (seed,) in seeds)
            yield Difference(setting, f"{STAGE_TITLES[stage.kind]} seed", *shown)
            return


def _with_labels(first: Cell, second: Cell, recorded: Sequence[Difference]) -> list[Difference]:
    """Marks the differences that labels name. A label that names none is a difference itself."""
    labels = [n for n, value in first.labels.items() if second.labels.get(n, value) != value]
    one_sided = first.labels.keys() ^ second.labels.keys()
    named = {d for d in recorded if d.labels & one_sided or d.is_about(one_sided)}
    unrecorded, of_the_user = dict[str, str](), list[str]()
    known = _LABELS | dict.fromkeys([*_of_edits(first), *_of_edits(second)], (PRETRAINING,))
    for name in (name for name in labels if name not in _NO_SETTINGS):
        meanings = known.get(name, (name,))
        # Fine-tuning's learning_rate is not about pre-training's, which has a label of its own.
        exact = [d for d in recorded if name in d.labels and name not in known]
        free = (d for d in recorded if name in d.labels or d.labels.isdisjoint(labels))
        if meant := exact or [d for d in free if d.is_about(meanings)]:
            named.update(meant)
        elif name in known:
            unrecorded.setdefault(meanings[0], name)
        else:
            of_the_user.append(name)
    # A user's label may stand for any one difference that has no other.
    unnamed = [difference for difference in recorded if difference not in named]
    if len(unnamed) == 1 and (of_the_user or VARIANT in labels):
        named.update(unnamed)
    unrecorded |= {name: name for name in of_the_user[len(unnamed) :]}
    differences = [dataclasses.replace(d, is_labelled=True) if d in named else d for d in recorded]
    for setting, name in unrecorded.items():
        values = str(first.label(name)), str(second.label(name))
        differences.append(Difference(setting, f"the label {name}", *values, is_labelled=True))
    return differences


def _vocabulary(stage: Stage) -> str:
    size = f"{stage.vocabulary_size:,} tokens, " if stage.vocabulary_size else ""
    return f"{size}{str(stage.vocabulary)[:_SHORT]}"


def _shown(name: str, value: object) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{value * 100:g}%" if name == "TrainingSet.disambiguating" else f"{value:,}"
    return "unset" if value is None else str(value)


def _short(*fingerprints: str | None) -> list[str]:
    return [str(fingerprint)[:_SHORT] for fingerprint in fingerprints]


def _apart(*descriptions: Iterable[str]) -> list[str]:
    """The first pair of descriptions that tells two things apart."""
    pairs = list(map(list, descriptions))
    return next((pair for pair in pairs if pair[0] != pair[1]), pairs[0])
