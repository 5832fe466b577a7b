"""The syntax of a grammar file, and errors that name its lines."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, cast

import lark
from lark import Token

from structgen.errors import InputError, unknown
from structgen.tasks.examples import words_of
from structgen.tasks.grammars import layout

_SYNTAX = r"""
start: _END? (_statement _END)*
_statement: feature | phrase | words | hierarchical | linear | construction | withhold | gen
          | weight | gen_weight | metric | tag | copy_tag | size | longest

feature: "feature" NAME ":" NAME (","? NAME)*
symbol: SYMBOL ("[" NAME ("," NAME)* "]")?
phrase: symbol _ARROW alternative ("|" alternative)*
alternative: part+ ["(" WEIGHT ")"]
part: [NAME ":"] (symbol | QUOTED)
words: symbol "=" (word ("," | "|")?)+
word: FORMS ["(" WEIGHT ")"]

hierarchical: "hierarchical" ":" _step+
linear: "linear" ":" _step+
_step: let | move | copy | insert | delete | replace | swap | inflect | agree | write
let: "let" NAME "=" selection
move: "move" chosen "to" place
copy: "copy" chosen "to" place
insert: "insert" _new+ "at"? place
delete: "delete" chosen
replace: "replace" chosen "with" _new+
swap: "swap" selection "with" selection
inflect: "inflect" chosen "as" NAME ("," NAME)*
agree: "inflect" chosen "like" selection
write: "write" (chosen | agreeing) ("," (chosen | agreeing))*
?chosen: selection | "every" selection -> every
place: "start" -> start | "end" -> end | "before" chosen -> before | "after" chosen -> after
_new: literal | agreeing
agreeing: QUOTED "[" "like" selection "]"
literal: QUOTED

?selection: related | ordinal related -> nth
?related: kinds | kinds relation selection
?kinds: kind | kind ("|" kind)+ -> either | "(" selection ")"
?kind: symbol | literal | NAME -> name | "word" -> any_word
!ordinal: "first" | "second" | "third" | "last" | NTH
!relation: "of" | "in" | "outside" | "containing" | "before" | "after"

construction: "construction" NAME ":" condition
withhold: "withhold" ":" condition
gen: "gen" ":" condition
weight: "weight" WEIGHT ":" condition
gen_weight: "gen" "weight" WEIGHT ":" condition
?condition: conjunction | conjunction ("or" conjunction)+ -> any_of
?conjunction: test | test ("and" test)+ -> all_of
?test: selection | "(" condition ")" | "not" test -> negation
     | "exactly" INTEGER selection -> exactly
     | "same" NAME "(" selection "," selection ")" -> same
     | "different" NAME "(" selection "," selection ")" -> different

metric: "metric" NAME ":" (output_word | selection)
output_word: "output" "word" INTEGER
tag: "tag" ":" TAG
copy_tag: "copy" "tag" ":" TAG
size: "size" NAME ":" COUNT
longest: "longest" ":" INTEGER

SYMBOL: /[A-Z]\w*/
NAME: /[a-z]\w*(-\w+)*/
TAG: /\w[\w-]*/
QUOTED: /"[^"\n]*"/
FORMS: /[^\s()\[\]"#,|=]+/
WEIGHT: /\d{1,9}(\.\d{1,9})?|\.\d{1,9}/
INTEGER: /\d{1,9}/
COUNT: /\d[\w.,]*/
NTH: /[1-9]\d{0,2}(st|nd|rd|th)/
// A statement ends at the next line that is neither indented nor a further alternative.
_END: /\n(?=[^\s|#])|\n\Z/
%ignore /[^\S\n]+|#[^\n]*|\n(?=[\s|#])/
"""


class Syntax(lark.Tree[Any]):
    """A statement, or a part of one. Its kind decides which of its children are tokens."""

    children: list[Any]

    def below(self, kind: str) -> Iterator["Syntax"]:
        return cast(Iterator[Syntax], self.find_data(kind))


class Mistake(Exception):
    """A fault at a line of a grammar file. Whoever knows the file makes it an `InputError`."""

    def __init__(self, at: Syntax | Token | int | None, message: str) -> None:
        super().__init__(message)
        self.line = at.meta.line if isinstance(at, Syntax) else getattr(at, "line", at)

    def in_file(self, path: str) -> InputError:
        return InputError(f"{path}:{self.line}: {self}" if self.line else f"{path}: {self}")


def undefined(what: str, name: Token, known: Iterable[str]) -> Mistake:
    if not (known := list(known)):
        return Mistake(name, f"Unknown {what} {str(name)!r}. The file defines none.")
    return Mistake(name, str(unknown(what, str(name), map(str, known))))


def one_word(at: Token, text: str, remedy: str) -> str:
    """`text`, unless scoring would take it for more words or fewer."""
    if len(words_of(text)) != 1 or set(text) & set("() \t"):
        raise Mistake(
            at,
            f"{text!r} is not one word. A word has no space or bracket, and each of . ? and , is"
            f" a word of its own. {remedy}",
        )
    return text


def unquoted(token: Token) -> str:
    return one_word(token, token[1:-1], 'Give each word its own quotes, as in "next" "to".')


@functools.cache
def _parser() -> lark.Lark:
    syntax = f"{_SYNTAX}_ARROW: /{layout.ARROW}/"
    return lark.Lark(syntax, parser="lalr", propagate_positions=True, tree_class=Syntax)


def parse(text: str) -> Syntax:
    """The statements of a file whose layout has been tidied."""
    try:
        return cast(Syntax, _parser().parse(text))
    except lark.UnexpectedInput as error:
        raise _unreadable(error, text.split("\n")) from None


def _unreadable(error: lark.UnexpectedInput, lines: Sequence[str]) -> Mistake:
    number, rest = error.line, lines[error.line - 1][error.column - 1 :].strip()
    # A statement's end is met only after the blank lines and comments that follow it.
    while number > 1 and not lines[number - 1].partition("#")[0].strip():
        number -= 1
    cause = f"it goes wrong at {rest[:30]!r}" if rest else "it ends too soon"
    return Mistake(
        number,
        f"cannot read {lines[number - 1].strip()[:80]!r}: {cause}. {layout.advice(lines[:number])}"
        " docs/grammars.md describes the format.",
    )


def content(statement: Syntax | Token | None) -> Iterator[str]:
    """What a statement says, whatever its comments and layout are."""
    if not isinstance(statement, Syntax):
        yield str(statement or "")
        return
    yield f"({statement.data}"
    for child in statement.children:
        yield from content(child)
    yield ")"
