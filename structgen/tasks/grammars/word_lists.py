"""Slips in a list of words that the parser would take for further words."""

import itertools
import re
from collections.abc import Collection, Sequence

from lark import Token

from structgen.tasks.grammars.syntax import Mistake, Syntax

_SEPARATOR = re.compile(r"[,|\t]")
# Bullets, arrows, other languages' signs for a comment, and those for "and so on" and "nothing".
_SIGN = re.compile(r"[-\u2013\u2014]+>?|[•*%;/…∅→]+")
_MARK_IN_WORD = re.compile(r"[;{}…\u3001\uff0c\uff1b]|:\d+$")
_OPENING_QUOTES, _CLOSING_QUOTES = ("'", "\u2018"), ("'", "\u2019")
_PLURAL_ENDING = re.compile(r"\w{3,}/e?s|\w[^/]*/(.*/)?-\w.*")


def check(statement: Syntax, text: str, symbols: Collection[str]) -> None:
    """Refuses a class of words that does not say what its author is likely to have meant."""
    head, *words = statement.children
    name, tokens = str(head.children[0]), [word.children[0] for word in words]
    # A class whose only word is `I` or `A` means the word.
    if set(tokens) <= set(symbols) and len("".join(tokens)) > 1:
        raise Mistake(
            statement,
            f"= lists words, but these are symbols. For a phrase, write `{name} ->"
            f" {' '.join(tokens)}`.",
        )
    if any(map(str.isalpha, "".join(tokens))):
        _check_marks(tokens)
    elif re.search(r"\s,", text[statement.meta.start_pos : statement.meta.end_pos]):
        raise Mistake(
            statement,
            f'a comma only separates words. To list it, write `{name} -> "," | "{tokens[0]}"`.',
        )
    entries = _entries(statement, tokens, text)
    for entry in entries:
        # Words with several forms show where each of them ends.
        if len(entry) > 1 and not all("/" in token for token in entry):
            raise _several_words(name, entry, entries)


def _check_marks(tokens: Sequence[Token]) -> None:
    # Where a colon marks length, several words have one.
    with_colon = [token for token in tokens if ":" in token]
    if len(with_colon) == 1 and with_colon[0].endswith(":"):
        raise Mistake(
            with_colon[0],
            f"{str(with_colon[0])!r} is not a word, and opens no statement. Check its spelling.",
        )
    for index, token in enumerate(tokens):
        if _SIGN.fullmatch(token) or (token[1:] and _MARK_IN_WORD.search(token)):
            raise Mistake(
                token,
                f"{str(token)!r} is not a word. Put only spaces or commas between words and only /"
                " between forms, and start a comment with #.",
            )
        if token.startswith(_OPENING_QUOTES) and any(
            later.endswith(_CLOSING_QUOTES) for later in tokens[index : index + 4]
        ):
            raise Mistake(token, f"{token} opens a quotation. List the words without quotes.")
        if _PLURAL_ENDING.fullmatch(token):
            raise Mistake(token, f"{token} gives only an ending. Write out each form: owl/owls.")


def _entries(statement: Syntax, tokens: Sequence[Token], text: str) -> list[list[Token]]:
    """The words between separators or, in a list that has mostly one on each line, on a line."""
    words = statement.children[1:]
    gaps = [text[a.meta.end_pos : b.meta.start_pos] for a, b in itertools.pairwise(words)]
    # The tab that indents a line, and a comma in a comment, separate nothing.
    marks = (re.sub(r"\s*(#.*)?\n\s*", " ", gap) for gap in gaps)
    lines = [len(list(on_line)) for _, on_line in itertools.groupby(t.line for t in tokens)]
    if not any(map(_SEPARATOR.search, marks)) and 2 * lines.count(1) <= len(lines):
        return [[token] for token in tokens]
    entries = [[tokens[0]]]
    for gap, token in zip(gaps, tokens[1:], strict=True):
        if "\n" in gap or _SEPARATOR.search(gap):
            entries.append([])
        entries[-1].append(token)
    return entries


def _several_words(name: str, entry: list[Token], entries: list[list[Token]]) -> Mistake:
    if any("/" in token for token in entry):
        remedy = "Join its words with _, as in ice_cream/ice_creams."
    else:
        quoted = (" ".join(f'"{word}"' for word in words) for words in entries[:8])
        rest = " | ..." if entries[8:] else ""
        remedy = f"If it is one entry, write a phrase: `{name} -> {' | '.join(quoted)}{rest}`."
        remedy += " If not, put a comma between its words."
    return Mistake(
        entry[0], f"{' '.join(entry)!r} has several words, but a class holds single ones. {remedy}"
    )
