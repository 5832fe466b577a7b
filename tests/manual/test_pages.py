"""What can be checked of the README and the manual without running their examples."""

import itertools
import re
from collections import Counter
from urllib.parse import unquote, urlsplit

import pytest
import typer.main
from markdown_it import MarkdownIt

from structgen.cli.app import app
from structgen.families import FAMILIES
from structgen.settings import schema

MARKDOWN = MarkdownIt().enable("table")


def _anchors(text):
    """As GitHub names a page's headings."""
    tokens, seen = MARKDOWN.parse(text), Counter()
    for opening, inline in itertools.pairwise(tokens):
        if opening.type == "heading_open":
            title = "".join(child.content for child in inline.children)
            name = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            yield f"{name}-{seen[name]}" if seen[name] else name
            seen[name] += 1


def _broken_links(page):
    for token in MARKDOWN.parse(page.read_text()):
        for child in token.children or ():
            link = urlsplit(unquote(child.attrs.get("href") or child.attrs.get("src") or ""))
            target = page.parent / link.path if link.path else page
            if not link.scheme and (
                not target.exists()
                or (link.fragment and link.fragment not in _anchors(target.read_text()))
            ):
                yield f"{page.name}: {link.geturl()}"


def _unnamed(names, text):
    return sorted({n for n in names if not re.search(rf"(?<![\w-]){re.escape(n)}(?![\w-])", text)})


@pytest.fixture(scope="module")
def manual(examples):
    return "\n".join(page.read_text() for page in examples.pages())


def test_a_broken_link_is_found(tmp_path):
    (page := tmp_path / "a.md").write_text(
        "# The `x`, & y\n[1](#the-x--y) [2](a.md#x) [3](https://example.org/#z)\n\n"
        "| h |\n|---|\n| ![4](b.png) |"
    )
    assert list(_broken_links(page)) == ["a.md: a.md#x", "a.md: b.png"]


def test_links_resolve(examples):
    assert [link for page in examples.pages() for link in _broken_links(page)] == []


def test_the_readme_leads_to_every_page(examples):
    readme, *pages = examples.pages()
    assert _unnamed([f"docs/{page.name}" for page in pages], readme.read_text()) == []


def test_every_block_can_be_run_or_says_why_not(examples):
    blocks = [(page.name, block) for page in examples.pages() for block in examples.blocks(page)]
    assert [f"{name}:{b.line}: {b.fault()}" for name, b in blocks if b.fault()] == []


def test_every_command_and_flag_is_named(manual):
    commands = typer.main.get_command(app).commands
    options = (option for command in commands.values() for option in command.params)
    flags = [flag for option in options for flag in option.opts if flag.startswith("--")]
    assert "--dry-run" in flags
    assert _unnamed([*flags, *(f"structgen {name}" for name in commands)], manual) == []


def test_every_setting_is_named(examples):
    """In full, or by itself as code on a page that names its section."""
    pages, missing = [page.read_text() for page in examples.pages()], []
    for section in (*schema.SECTIONS, *FAMILIES.values()):
        about = " ".join(text for text in pages if re.search(rf"\b{section.__name__}[`.]", text))
        for name in schema.bindable(section):
            if not re.search(rf"(`|\b{section.__name__}\.){name}\b(?!\.\w)", about):
                missing.append(f"{section.__name__}.{name}")
    assert missing == []
