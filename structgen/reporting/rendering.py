"""Tables and figures as the page shows them, and as files beside it."""

import base64
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import NamedTuple

from structgen.reporting import latex, plotting
from structgen.reporting.document import Block, Figure, Table

_SENTENCE_END = re.compile(r"(?<=\.) +(?=[A-Z])")


class Exhibit(NamedTuple):
    """A table or a figure on the page."""

    block: Table | Figure
    caption: str
    links: dict[str, str]  # Paths, by format.
    image: str = ""  # A figure's SVG in base 64.
    narrow: str = ""  # Likewise, for a phone.
    folded: bool = False


def unused_name(name: str, form: str, taken: Iterable[str]) -> str:
    """`name`, with a number if its `form` is taken in any letter case."""
    used, numbered = set(map(str.lower, taken)), (f"{name}-{n}" for n in itertools.count(2))
    return next(n for n in itertools.chain([name], numbered) if form.format(n).lower() not in used)


class Renderer:
    """Gives what the page shows of one experiment's blocks, and adds their files to `contents`."""

    def __init__(self, slug: str, scale: str, contents: dict[str, bytes]) -> None:
        self._slug, self._scale, self._contents = slug, scale, contents
        self._said: dict[bool, set[str]] = {False: set(), True: set()}  # By whether it is folded.

    def items(self, blocks: Iterable[Block]) -> Iterator[str | Exhibit]:
        for block in blocks:
            if isinstance(block, str):
                yield block
            elif isinstance(block, Figure):
                yield self.figure(block)
            elif block.rows:
                yield from map(self._table, block.placed(self._scale))

    def figure(self, figure: Figure) -> Exhibit:
        pdf = self._path(figure, "figures/{}.pdf")
        svg, self._contents[pdf] = plotting.save(figure, self._scale)
        narrow, _ = plotting.save(figure, self._scale, plotting.NARROW)
        # A smoke test's heading takes the warning's place in the figure.
        caption = f"{figure.caption} {figure.warning}" if self._scale == "smoke" else figure.caption
        wide_image, narrow_image = (base64.b64encode(image).decode() for image in (svg, narrow))
        caption = self._unsaid(caption, is_folded=False)
        return Exhibit(figure, caption, {"PDF": pdf}, wide_image, narrow_image)

    def _table(self, table: Table) -> Exhibit:
        csv, tex = self._path(table, "tables/{}.csv"), self._path(table, "tables/{}.tex")
        self._contents[csv] = table.to_csv(self._scale)
        self._contents[tex] = latex.to_latex(table, self._scale, label=PurePath(tex).stem)
        is_folded = len(table.rows) > table.open_rows
        caption = self._unsaid(f"{table.caption} {table.legend}", is_folded=is_folded)
        return Exhibit(table, caption, {"CSV": csv, "LaTeX": tex}, folded=is_folded)

    def _unsaid(self, caption: str, *, is_folded: bool) -> str:
        """The page says a thing once. LaTeX keeps whole captions, since a table may travel."""
        sentences = _SENTENCE_END.split(caption.strip())
        new = [s for s in sentences if s not in self._said[False] | self._said[is_folded]]
        self._said[is_folded].update(new)
        return " ".join(new)

    def _path(self, block: Table | Figure, form: str) -> str:
        # A user's task or suite may have any name, even that of one of our tables.
        name = re.sub(r"[^\w.-]+", "-", f"{self._slug}-{block.name}")
        return form.format(unused_name(name, form, self._contents))
