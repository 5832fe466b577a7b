"""Architecture names, such as `t5-small-nl8`: a size file, then changes to single dimensions."""

import importlib.resources
import re
from pathlib import PurePath

from structgen.errors import InputError, unknown
from structgen.families import FAMILIES
from structgen.families.ngram import ORDER
from structgen.models.architecture import Architecture
from structgen.settings import limits
from structgen.settings.bindings import Size, read_settings

_NGRAM = r"ngram-([0-9]{1,9})"  # Its one dimension is in its name.


def sizes() -> list[str]:
    folder = importlib.resources.files("t5x_configs") / "sizes"
    names = (entry.name for entry in folder.iterdir())
    return sorted(name.removesuffix(".gin") for name in names if name.endswith(".gin"))


def is_architecture(name: str) -> bool:
    """Whether `name` is a user's size file, or a size followed by things shaped like suffixes."""
    patterns = [_NGRAM, *(rf"{size}(-[a-z][a-z]\d+)*" for size in sizes())]
    return name.endswith(".gin") or any(re.fullmatch(p, name.lower()) for p in patterns)


def parse_architecture(name: str) -> Size[Architecture]:
    if name.endswith(".gin"):
        return _size(name, {})
    if match := re.fullmatch(_NGRAM, name.lower()):
        ORDER.check(f"{name}: N", order := int(match[1]))
        return _size("t5x_configs/sizes/ngram-5.gin", {"order": order})
    if name.lower().startswith("ngram"):
        raise InputError(f"{name}: an n-gram model is named by its order alone, as in ngram-3.")
    size = next((s for s in sizes() if f"{name.lower()}-".startswith(f"{s}-")), None)
    if size is None:
        raise unknown("architecture", name, sizes())
    path = f"t5x_configs/sizes/{size}.gin"
    suffixes, changes = _family(path).suffixes, dict[str, int]()
    for part in name.lower().removeprefix(size).split("-")[1:]:
        key, digits = part[:2], part[2:]
        if key not in suffixes or not re.fullmatch("[0-9]{1,9}", digits):
            raise InputError(
                f"{name}: cannot read {part!r}. Give one of {', '.join(suffixes)} and a number,"
                f" as in {size}-nl8."
            )
        changes |= dict.fromkeys(suffixes[key], _dimension(name, key, int(digits)))
    return _size(path, changes)


def named_architecture(name: str, vocab_size: int | None = None) -> Architecture:
    """By default, it has as many embedding rows as its family's public checkpoints."""
    size = parse_architecture(name)
    rows = size.section.published_vocab_size if vocab_size is None else vocab_size
    return read_settings(None, size=size)[size.section].with_vocab_size(rows)


def prefix(family: type[Architecture]) -> str:
    """How the names of a family's size files begin."""
    return family.family.replace("_", "-") + "-"


def _size(path: str, changes: dict[str, int]) -> Size[Architecture]:
    family = _family(path)
    return Size(family, path, family.variant_file(PurePath(path).stem), tuple(changes.items()))


def _family(path: str) -> type[Architecture]:
    known = {prefix(family): family for family in FAMILIES.values()}
    if fitting := [start for start in known if PurePath(path).name.lower().startswith(start)]:
        return known[max(fitting, key=len)]
    raise InputError(f"{path}: names no family. Begin its name with one of {', '.join(known)}.")


def _dimension(name: str, key: str, number: int) -> int:
    limit = {"l": limits.LAYERS, "h": limits.HEADS}.get(key[-1], limits.WIDTH)
    limit.check(f"{name}: {key}", number)
    # t5-efficient rounds widths in its names: ff2000 is 2,048 wide.
    return number // 1000 * 1024 if key in ("ff", "dm") and number % 1000 == 0 else number
