"""What `--columns` says, on every command that has it."""

from collections.abc import Mapping, Sequence

from structgen.errors import InputError, unknown

Listed = str | Sequence[str] | Mapping[str, str] | None


def listed_items(listed: Listed) -> list[str]:
    """The parts between its commas."""
    if isinstance(listed, Mapping):
        return [f"{role}={column}" for role, column in listed.items()]
    parts = listed.split(",") if listed and isinstance(listed, str) else listed or ()
    return [str(part).strip() for part in parts]


def parse_choice(
    listed: Listed, roles: Sequence[str], main: Sequence[str], *, may_be_empty: bool = False
) -> dict[str, str]:
    """For each role that is given, a header's name or a number from 1.

    Each is written ROLE=COLUMN. The `main` roles may also be given by their columns alone.
    """
    items = listed_items(listed)
    bare = [item for item in items if "=" not in item]
    sides = (item.partition("=") for item in items if "=" in item)
    named = [(role.strip().lower(), column.strip()) for role, _, column in sides]
    for role, _ in named:
        if role not in (*roles, *main):
            raise unknown("role of a column", role, roles)
    chosen = dict(zip(main, bare, strict=False)) | dict(named)
    is_filled = all(bare) and (may_be_empty or all(chosen.values()))
    if len(bare) not in (0, len(main)) or len(chosen) < len(items) or not is_filled:
        raise InputError(
            f"--columns {','.join(items)} does not say which column is which. Give"
            f" {','.join(main).upper()}, or ROLE=COLUMN once for any of the roles"
            f" {', '.join(roles)}. A column is a name in the header, or a number from 1."
        )
    return chosen
