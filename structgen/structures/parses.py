"""Parsed sentences as pairs: from bracketed trees, from CoNLL-U, or from raw text by Stanza."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import ModuleType

import numpy as np

from structgen.errors import InputError
from structgen.tokens.cache import in_blocks

MAX_TREE_NODES = 1_000_000
# What opens a node that an editor added, as in the Penn historical corpora and Switchboard: ids,
# notes, marks of disfluency and line breaks. With a word in it, LB is a tag of Chinese.
_NOTE = r"\((?:ID|CODE|CODING(?:-[^\s()]*+)?|COMMENT|METADATA|VERSION|-DFL-|LB(?= \|\)))(?![^\s(])"
_PIECE = re.compile(rf"(\(\s*\))|({_NOTE})|([()])|([^\s()]+)")
_ROOT = re.compile(r"\((?:ROOT\b|TOP\b|(?=\s*\())")
# Columns that end in a tab, or an id with a digit in it, before a bracket that holds another.
_BEFORE_TREE = re.compile(
    r"(?=[^\s(])(?:[^()]*\t *|(?=[^\s()]*\d)[^\s()]+(?: +|(?<=[,;])))(?=\([^\s()]*\s*(?:\(|$))"
)
_ESCAPE = "write brackets in words as -LRB- and -RRB-"
_BLOCK_CHARACTERS = 2**21
_TABS_IN_CONLLU = 9

# Stanza adds its multi-word step by itself where the language has one.
PROCESSORS = {
    "constituency": "tokenize,pos,constituency",
    "dependency": "tokenize,pos,lemma,depparse",
}


@dataclasses.dataclass(slots=True)
class _OpenNode:
    start: int  # The place of its first token.
    is_note: bool
    atoms: int = 0  # Its label and its words.
    had_note: bool = False


def read_trees(
    lines: Iterable[tuple[int, str]], name: str, on_note: Callable[[], None] = lambda: None
) -> Iterator[list[int]]:
    """Yields the reach of each tree's tokens: one pair for every node, in depth-first order.

    An editor's notes are left out, and so is a node that holds nothing else.
    """
    # Nothing recurses, so any depth is safe.
    reach: list[int] = []
    stack: list[_OpenNode] = []
    first_line, root = 0, None
    for number, raw in lines:
        if not stack and raw.lstrip().startswith("#"):
            continue
        line = raw[label.end() :] if (label := _BEFORE_TREE.match(raw)) else raw
        # Otherwise a spare ")" in a later tree would silently join the trees in between.
        if stack and root and _root(line) == root:
            raise _unclosed(f"{name}:{first_line}", len(stack), f"line {number} starts the next")
        for empty, note, bracket, atom in _PIECE.findall(line):
            if note or bracket == "(":
                if not stack:
                    first_line, root = number, _root(line)
                stack.append(_OpenNode(len(reach), bool(note)))
                reach.append(0)
            elif empty or not stack:
                raise _misplaced(empty or bracket or atom, line, f"{name}:{number}")
            elif atom:
                stack[-1].atoms += 1
            else:
                if stack[-1].is_note:
                    on_note()
                _close(stack, reach)
                if reach and not stack:
                    yield reach
                    reach = []
        if len(reach) + len(stack) > 2 * MAX_TREE_NODES:
            raise InputError(
                f"{name}:{first_line}: this tree runs past {MAX_TREE_NODES:,} nodes. "
                "Look for a missing ')'."
            )
    if stack:
        raise _unclosed(f"{name}:{first_line}", len(stack), "the file ends")


def _close(stack: list[_OpenNode], reach: list[int]) -> None:
    node = stack.pop()
    length = len(reach) - node.start
    if node.is_note or (node.had_note and length == 1 and node.atoms < 2):
        del reach[node.start :]
        if stack:
            stack[-1].had_note = True
    else:
        reach[node.start] = length
        reach.append(-length)


def _root(line: str) -> str | None:
    match = _ROOT.match(line)
    return match and match.group()


def _unclosed(place: str, missing: int, event: str) -> InputError:
    return InputError(
        f"{place}: unbalanced brackets: this tree lacks {missing:,} ')' when {event}. "
        f"Close it, and {_ESCAPE}."
    )


def _misplaced(piece: str, line: str, place: str) -> InputError:
    if piece == ")":
        return InputError(
            f"{place}: unbalanced brackets: a ')' closes nothing. Remove it, and {_ESCAPE}."
        )
    if piece.startswith("("):
        return InputError(f"{place}: a node is empty. Remove it, and {_ESCAPE}.")
    if line.count("\t") == _TABS_IN_CONLLU:
        remedy = "The line looks like CoNLL-U, which needs the kind dependency."
    elif "\t" in line.strip():
        remedy = "The line has columns. Remove any header, and every column but the tree's."
    elif line.count("(") != line.count(")"):
        remedy = "Look for unbalanced brackets, and remove what is no part of a tree."
    else:
        remedy = "Remove it, or start its line with # if it is a note. Raw text needs --text."
    return InputError(f"{place}: {piece[:40]!r} stands outside any tree. {remedy}")


def read_conllu(lines: Iterable[tuple[int, str]], name: str) -> Iterator[list[int]]:
    """Yields the reach of each sentence's tokens."""
    from structgen.trees import conllu  # PyArrow is slow to import.

    advice = "Bracketed trees need the kind constituency, and raw text needs --text."
    blocks = map("\n".join, in_blocks((line for _, line in lines), _BLOCK_CHARACTERS))
    for block in conllu.read_conllu(blocks, name, advice):
        trees = block.trees
        is_root = trees.head == np.arange(len(trees.head))
        heads = np.where(is_root, 0, trees.head - trees.offsets[trees.sentence] + 1).tolist()
        for start, stop in itertools.pairwise(trees.offsets.tolist()):
            yield arc_pairs(heads[start:stop])


def arc_pairs(heads: Sequence[int]) -> list[int]:
    """A pair for every arc but the root's. Word `i` has `heads[i - 1]`."""
    arcs = [(word, head) for word, head in enumerate(heads, 1) if head]
    ends = arcs + [(head, word) for word, head in arcs]
    ends.sort(key=_order_of_ends)
    positions = {end: position for position, end in enumerate(ends)}
    return [positions[there, here] - positions[here, there] for here, there in ends]


def _order_of_ends(end: tuple[int, int]) -> tuple[int, bool, int]:
    """At each word, arcs close shortest first, then open longest first."""
    here, there = end
    opens = there > here
    return here, opens, -there


def _is_blank(numbered_line: tuple[int, str]) -> bool:
    _, line = numbered_line
    return not line.strip()


def import_stanza() -> ModuleType:
    try:
        import stanza
    except ImportError:
        raise InputError(
            "--text needs Stanza. In structgen's checkout, run pip install '.[stanza]', or give "
            "any parser's output with --treebank."
        ) from None
    return stanza


class Parser:
    """Stanza's default English models for one kind of structure."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        try:
            self._pipeline = import_stanza().Pipeline(lang="en", processors=PROCESSORS[kind])
        except OSError as error:
            raise InputError(
                f"Stanza cannot load its English models ({error}). Allow it to download them, "
                "or give any parser's output with --treebank."
            ) from None

    def read(self, lines: Iterable[tuple[int, str]], name: str) -> Iterator[list[int]]:
        """Yields the reach of every sentence that Stanza finds in each line."""
        numbered, texts = itertools.tee(itertools.filterfalse(_is_blank, lines))
        documents = self._pipeline.stream(text for _, text in texts)
        for (number, _), document in zip(numbered, documents, strict=True):
            for sentence in document.sentences:
                if self._kind == "constituency":
                    yield from read_trees([(number, str(sentence.constituency))], name)
                else:
                    yield arc_pairs([word.head for word in sentence.words])
