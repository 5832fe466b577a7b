"""Text that no spreadsheet takes for a formula, for every table that structgen writes."""

import re
from typing import TypeVar

# Every cell that needs the guard starts like this. Arrow can search for it, too.
FORMULA_START = r"^'*\s*[-=+@]"
# Neither a number nor a bare dash can do anything in a spreadsheet. Apostrophes that stand before
# a formula already are matched, so that the guard can be taken off again.
_FORMULA = re.compile(r"'*\s*(?![-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?%?$|-+$|-Inf$)[-=+@]")

_Cell = TypeVar("_Cell")


def guarded(cell: _Cell) -> _Cell | str:
    """With an apostrophe before it, if it is text that would be taken for a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unguarded(cell: str) -> str:
    """A cell that was `guarded`, as it was before."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
