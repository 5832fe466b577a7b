"""Rendering: the HTML page, and the files that it links to."""

import base64
import dataclasses
import importlib.metadata
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from structgen.eval.report import latex, plotting, spreadsheet
from structgen.eval.report.document import (
    PUBLISHED,
    SMOKE,
    Block,
    Chapter,
    Entry,
    Figure,
    Table,
    printable,
)
from structgen.eval.report.folder import PAGE

_SHORT_TEXT = 26


@dataclasses.dataclass(frozen=True)
class _Item:
    block: Table | Figure
    links: Mapping[str, str]
    ours: bool = True
    columns: Sequence[tuple[str, str]] = ()  # Names and CSS classes.
    image: str = ""


def render(chapters: Sequence[Chapter]) -> dict[str, bytes]:
    """The content of each file, by its path in the report."""
    contents: dict[str, bytes] = {}
    shown = [
        {
            **vars(chapter),
            "sections": [
                (section.title, [_render(block, chapter, contents) for block in section.blocks])
                for section in chapter.sections
            ],
        }
        for chapter in chapters
    ]
    page = _template().render(
        title=", ".join(chapter.title for chapter in chapters),
        chapters=shown,
        smoke=SMOKE,
        any_smoke=any(chapter.scale == "smoke" for chapter in chapters),
        version=importlib.metadata.version("structgen"),
    )
    return contents | {PAGE: page.encode()}


def _render(block: Block, chapter: Chapter, contents: dict[str, bytes]) -> _Item | str:
    if isinstance(block, str):
        return block
    stem = f"{chapter.slug}-{block.name}"
    if isinstance(block, Figure):
        svg, contents[f"figures/{stem}.pdf"] = plotting.save(block, chapter.scale)
        return _Item(block, {"PDF": f"figures/{stem}.pdf"}, image=base64.b64encode(svg).decode())
    links = {"CSV": f"tables/{stem}.csv", "LaTeX": f"tables/{stem}.tex"}
    contents[links["CSV"]] = spreadsheet.table_to_csv(block, chapter.scale)
    contents[links["LaTeX"]] = latex.table_to_latex(block, chapter.scale)
    return _Item(
        block, links, block.ours, [(name, _classes(block, name)) for name in block.columns]
    )


def _classes(table: Table, column: str) -> str:
    if table.is_numeric(column):
        kind = "number"
    else:
        longest = max(len(str(row.get(column))) for row in table.rows)
        kind = "short" if longest <= _SHORT_TEXT else "long"
    return f"{kind} published" if table.source and column.startswith(PUBLISHED) else kind


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        finalize=_finalize,
    )
    environment.tests["entry"] = lambda value: isinstance(value, Entry)
    return environment.get_template("page.html")


def _finalize(value: Any) -> Any:
    """Leaves alone what a macro returns, which is a subclass of str that is already escaped."""
    return printable(value) if type(value) is str and not value.isprintable() else value
