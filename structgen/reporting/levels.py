"""What each cell has of the things that differ among cells: labels, and unlabelled settings."""

from collections.abc import Mapping, Sequence

from structgen import files
from structgen.contrasts import Label, label_of
from structgen.reporting.cells import VARIANT, Cell, group_by

Levels = Mapping[Cell, Mapping[str, Label]]


def levels_of(cells: Sequence[Cell]) -> Levels:
    """Runs that were started by hand get the labels that a grid over their settings would give."""
    finished = [cell for cell in cells if cell.runs]
    names = dict.fromkeys((s.kind, n) for cell in finished for s in cell.stages for n in s.settings)
    recorded = {cell: _settings(cell, list(names)) | _dimensions(cell) for cell in finished}
    # A user's label may have the name of a setting, and mean something else.
    taken = {
        name
        for cell, settings in recorded.items()
        for name in settings.keys() & cell.labels.keys()
        if settings[name] != cell.labels[name]
    }
    levels = {}
    for cell in cells:
        labels = {name: value for name, value in cell.labels.items() if name != VARIANT}
        settings = {name: v for name, v in recorded.get(cell, {}).items() if name not in taken}
        variant = {VARIANT: cell.labels[VARIANT]} if VARIANT in cell.labels else {}
        levels[cell] = labels | settings | variant
    return levels


def values_of(levels: Levels, name: str) -> list[Label]:
    """Numbers from the lowest, after any other values in the order of the plan."""
    values = dict.fromkeys(level[name] for level in levels.values() if name in level)
    numbers = sorted(value for value in values if not isinstance(value, str))
    return [*(value for value in values if isinstance(value, str)), *numbers]


def synonyms(levels: Levels, name: str) -> set[str]:
    """The names that have `name`'s value in every cell that has both, as it does itself."""
    having = [level for level in levels.values() if name in level]
    names = {other for level in having for other in level}
    return {
        other
        for other in names
        if all(level.get(other, level[name]) == level[name] for level in having)
    }


def unlabelled_settings(cells: Sequence[Cell]) -> Levels:
    """Each cell's values of the settings in which variants differ, since no label shows those."""
    levels = levels_of(cells)
    variants = (cell for cell in cells if VARIANT in cell.labels)
    names: dict[str, None] = {}
    for alike in group_by(variants, _without_variant).values():
        among = {cell: levels[cell] for cell in alike}
        for name in (name for cell in alike for name in levels[cell] if name not in cell.labels):
            if len(values_of(among, name)) > 1:
                names[name] = None
    return {cell: {n: level[n] for n in names if n in level} for cell, level in levels.items()}


def _without_variant(cell: Cell) -> str:
    return files.digest([cell.kind, {**cell.labels, VARIANT: None}])


def distinguishing(levels: Levels, given: Sequence[str]) -> list[str]:
    """The further names that tell cells apart, without any that merely follow from earlier ones."""

    def count(names: Sequence[str]) -> int:
        return len(group_by(levels.values(), lambda level: tuple(map(level.get, names))))

    labels = [name for cell in levels for name in cell.labels]
    settings = [name for level in levels.values() for name in level]

    def precedence(name: str) -> tuple[bool, bool, bool]:
        """A control is better named by what it has, than by the labels that it lacks."""
        is_lacked = any(name not in level for level in levels.values())
        return name == VARIANT, name not in labels, is_lacked

    candidates = sorted(dict.fromkeys([*labels, *settings]), key=precedence)
    further: list[str] = []
    for name in candidates:
        if count([*given, *further, name]) > count([*given, *further]):
            further.append(name)
    return further


def _settings(cell: Cell, names: Sequence[tuple[str, str]]) -> dict[str, Label]:
    """`names` are those of settings, each after its kind of stage. The last of a kind counts."""
    stages = {stage.kind: stage for stage in cell.stages}
    settings: dict[str, Label] = {}
    for kind, name in names:
        if kind in stages:
            settings.setdefault(label_of(f"{kind}.{name}"), _as_label(stages[kind].setting(name)))
    return settings


def _dimensions(cell: Cell) -> dict[str, Label]:
    shape = cell.record.architecture
    dimensions = {name: _as_label(value) for name, value in shape.items() if name != "vocab_size"}
    depths = {value for name, value in shape.items() if name.endswith("layers")}
    return {"layers": depths.pop(), **dimensions} if len(depths) == 1 else dimensions


def _as_label(value: object) -> Label:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    return "none" if value is None else str(value)
