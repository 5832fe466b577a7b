"""SyntaxGym's formulas, such as `[(6;%plain%) + 1] < (6;%odd%)`: parsed, checked and judged."""

import enum
import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, cast

import lark

from structgen.errors import InputError
from structgen.settings import limits

# Within these, SyntaxGym's own scorer takes two surprisals for equal.
_ABSOLUTE_TOLERANCE, _RELATIVE_TOLERANCE = 1e-3, 1e-5
_SUMS, _COMPARISONS, _LOGIC = "+-", "<>=", "&|"
_EXAMPLE = "Write it as in [(2;%good%) + (3;%good%)] < (2;%bad%) & (*;%good%) < 40."
# The published files group with square brackets, and their scorer with round ones.
_SYNTAX = r"""
?logic: comparison (LOGIC comparison)*
?comparison: sum (COMPARISON sum)*
?sum: term (SIGN term)*
?term: REGION -> region | [SIGN] NUMBER -> number | "[" logic "]" | "(" logic ")"

LOGIC: "&" | "|"
COMPARISON: "<" | ">" | "="
SIGN: "+" | "-"
REGION: /\( ?([0-9]{1,9}|\*) ?; ?%[^%]+% ?\)/
NUMBER: /([0-9]{1,9}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?/
%ignore " "
"""

Bits = Mapping[str, Mapping[int, float]]  # By condition, then by region.


class FormulaOutcome(enum.IntEnum):
    """In this order, `&` is the lower of two verdicts and `|` the higher."""

    WRONG = 0
    TIE = 1  # Not met, but only because the two sides of a `<` or `>` are the same.
    CORRECT = 2


class Region(NamedTuple):
    number: int | None  # None for all of a condition's.
    condition: str


class _Chain(NamedTuple):
    """Operands joined by operators of one rank, which apply from the left."""

    operands: tuple["_Node", ...]
    operators: str


_Node = float | Region | _Chain


class Formula:
    def __init__(self, text: str, place: str) -> None:
        limits.FORMULA_LENGTH.check(f"{place}: a formula", len(text))
        self.text = " ".join(text.split())
        try:
            self._root: _Node = cast(_Node, _parser().parse(self.text))
            _check(self._root, is_truth=True)
        except lark.UnexpectedInput as error:
            has_ended = isinstance(error, lark.UnexpectedToken) and error.token.type == "$END"
            rest = "" if has_ended else self.text[error.pos_in_stream :]
            cause = f"cannot be read from {rest[:20]!r} on" if rest else "ends too early"
        except _Mismatch as error:
            cause = str(error)
        except RecursionError:
            cause = "has too many brackets within each other"
        else:
            return
        raise InputError(f"{place}: the formula {self.text[:200]!r} {cause}. {_EXAMPLE}")

    @property
    def regions(self) -> list[Region]:
        return list(_regions(self._root))

    def judge(self, bits: Bits) -> FormulaOutcome:
        return _judge(self._root, bits)


class _Nodes(lark.Transformer[lark.Token, _Node]):
    def logic(self, parts: list[Any]) -> _Chain:
        return _Chain(tuple(parts[::2]), "".join(parts[1::2]))

    comparison = sum = logic

    def number(self, parts: list[str | None]) -> float:
        return float("".join(filter(None, parts)))

    def region(self, parts: list[str]) -> Region:
        number, _, condition = parts[0][1:-1].partition(";")
        return Region(None if "*" in number else int(number), condition.strip(" %"))


@functools.cache
def _parser() -> lark.Lark:
    return lark.Lark(_SYNTAX, start="logic", parser="lalr", transformer=_Nodes())


class _Mismatch(Exception):
    pass


def _check(node: _Node, *, is_truth: bool) -> None:
    """Refuses a number where a comparison belongs, and the reverse."""
    operators = node.operators if isinstance(node, _Chain) else "+"
    if (operators[0] not in _SUMS) != is_truth:
        raise _Mismatch(
            "has a number that is compared with nothing"
            if is_truth
            else "uses a comparison as a number"
        )
    if operators[0] in _COMPARISONS and len(operators) > 1:
        raise _Mismatch("has two comparisons in a row, with no & between them")
    for operand in node.operands if isinstance(node, _Chain) else ():
        _check(operand, is_truth=operators[0] in _LOGIC)


def _regions(node: _Node) -> Iterator[Region]:
    if isinstance(node, Region):
        yield node
    elif isinstance(node, _Chain):
        for operand in node.operands:
            yield from _regions(operand)


def _terms(node: _Node, bits: Bits, sign: int = 1) -> Iterator[float]:
    """Summed exactly, they give the same value however a formula orders and groups them."""
    if isinstance(node, _Chain):
        for operator, operand in zip(f"+{node.operators}", node.operands, strict=True):
            yield from _terms(operand, bits, sign if operator == "+" else -sign)
    elif isinstance(node, Region):
        regions = bits[node.condition]
        yield from (sign * regions[n] for n in (regions if node.number is None else [node.number]))
    else:
        yield sign * node


def _judge(node: _Node, bits: Bits) -> FormulaOutcome:
    assert isinstance(node, _Chain)
    if node.operators[0] in _LOGIC:
        verdict, *others = [_judge(operand, bits) for operand in node.operands]
        for operator, other in zip(node.operators, others, strict=True):
            verdict = min(verdict, other) if operator == "&" else max(verdict, other)
        return verdict
    left, right = node.operands
    excess = math.fsum([*_terms(left, bits), *_terms(right, bits, -1)])
    if node.operators == "=":
        tolerance = _ABSOLUTE_TOLERANCE + _RELATIVE_TOLERANCE * abs(math.fsum(_terms(right, bits)))
        holds = abs(excess) <= tolerance
    elif excess == 0:
        return FormulaOutcome.TIE
    else:
        holds = (excess > 0) == (node.operators == ">")
    return FormulaOutcome.CORRECT if holds else FormulaOutcome.WRONG
