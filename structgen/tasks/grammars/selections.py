"""A sentence's structure, the expressions that select parts of it, and conditions on those."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from structgen.tasks.grammars.lexicon import Symbol
from structgen.tasks.grammars.phrases import Derivation, Phrases, check_symbol
from structgen.tasks.grammars.syntax import Mistake, Syntax, undefined


@dataclasses.dataclass(eq=False, slots=True)
class Node:
    """A word or a phrase, over the words from `start` up to `end`."""

    symbol: Symbol
    role: str | None
    agreeing: frozenset[str]  # The features that it shares with its parent.
    parent: "Node | None"
    start: int = 0
    end: int = 0
    children: list["Node"] = dataclasses.field(default_factory=list)

    def is_in(self, other: "Node") -> bool:
        above = self.parent
        while above and above is not other:
            above = above.parent
        return above is other


def nodes_of(derivation: Derivation, phrases: Phrases) -> list[Node]:
    """In the order in which they start. A phrase comes before its parts."""
    nodes, productions, position = [], iter(derivation), 0
    pending = [Node(phrases.start, None, frozenset(), None)]
    while pending:
        nodes.append(node := pending.pop())
        node.start = position
        while node.symbol in phrases.choices and not node.children:
            production = next(productions)
            if not production.written:
                node.symbol = production.parts[0]
                continue
            parts = zip(production.parts, production.roles, production.agreeing, strict=True)
            node.children = [Node(*part, node) for part in parts]
        pending += reversed(node.children)
        if not node.children:
            position += 1
    for node in reversed(nodes):
        node.end = node.children[-1].end if node.children else node.start + 1
    return nodes


Named = Mapping[str, Sequence[Node]]  # What `let` has named, and `it`.
NodeSelection = Callable[[Sequence[Node], Named], Sequence[Node]]
NodeCondition = Callable[[Sequence[Node], Collection[str]], bool]  # Also given the constructions.

_ORDINALS = {"first": 1, "second": 2, "third": 3, "last": 0}
_RELATIONS: dict[str, Callable[[Node, Node], bool]] = {
    "of": lambda node, other: node.parent is other,
    "in": Node.is_in,
    "outside": lambda node, other: node is other or node.is_in(other),  # Negated where it is used.
    "containing": lambda node, other: other.is_in(node),
    "before": lambda node, other: node.end <= other.start,
    "after": lambda node, other: node.start >= other.end,
}


class Selections:
    """Turns expressions into functions, and refuses names that the grammar does not have."""

    def __init__(self, phrases: Phrases, roles: Iterable[str]) -> None:
        self.phrases, self.lexicon, self.roles = phrases, phrases.lexicon, set(roles)

    def selection(self, written: Syntax, names: Collection[str] = ()) -> NodeSelection:
        match written.data, written.children:
            case "nth", [ordinal, inner]:
                select_all, word = self.selection(inner, names), ordinal.children[0]
                number = _ORDINALS[word] if word in _ORDINALS else int(word[:-2])
                return lambda nodes, named: select_all(nodes, named)[number - 1 : number or None]
            case "related", [left, relation, right]:
                return _related(
                    self.selection(left, names), relation.children[0], self.selection(right, names)
                )
            case "either", kinds:
                return _either([self.selection(kind, names) for kind in kinds])
            case "name", [name] if name in names:
                return lambda nodes, named: named[name]
        fits = self._kind(written, names)
        return lambda nodes, named: list(filter(fits, nodes))

    def _kind(self, written: Syntax, names: Collection[str]) -> Callable[[Node], bool]:
        match written.data, written.children:
            case "name", [name]:
                if name not in self.roles:
                    raise undefined("name", name, [*self.roles, *names])
                role = str(name)
                return lambda node: node.role == role
            case "literal", [word]:
                if (literal := Symbol(str(word))) not in self.lexicon.words:
                    raise Mistake(
                        word,
                        f"no phrase has {word} in quotes. Select a word by its class and features.",
                    )
                return lambda node: node.symbol == literal
            case "symbol", [name, *values]:
                check_symbol(written, self.phrases.signatures, self.lexicon)
                kind, wanted = str(name), self.lexicon.features.fixed(values)
                return lambda node: node.symbol.name == kind and wanted <= node.symbol.values
        return lambda node: not node.children

    def condition(self, written: Syntax, constructions: Collection[str]) -> NodeCondition:
        match written.data, written.children:
            case "any_of" | "all_of" as kind, parts:
                tests = [self.condition(part, constructions) for part in parts]
                join = any if kind == "any_of" else all
                return lambda nodes, present: join(test(nodes, present) for test in tests)
            case "negation", [inner]:
                test = self.condition(inner, constructions)
                return lambda nodes, present: not test(nodes, present)
            case "name", [name] if name not in self.roles:
                if name not in constructions:
                    raise undefined("name", name, [*self.roles, *constructions])
                return lambda nodes, present: name in present
            case "exactly", [count, inner]:
                counted = self.selection(inner)
                return lambda nodes, present: len(counted(nodes, {})) == int(count)
            case "same" | "different", _:
                return self._comparison(written)
        select = self.selection(written)
        return lambda nodes, present: bool(select(nodes, {}))

    def _comparison(self, written: Syntax) -> NodeCondition:
        """It holds if some node of one side and some node of the other compare so."""
        feature, *sides = written.children
        if feature not in (known := self.lexicon.features.values):
            raise undefined("feature", feature, known)
        selections, is_same = list(map(self.selection, sides)), written.data == "same"

        def value(node: Node) -> frozenset[str]:
            if not (values := node.symbol.values.intersection(known[feature])):
                raise Mistake(feature, f"{node.symbol.name} has no {feature} to compare.")
            return values

        def compare(nodes: Sequence[Node], present: Collection[str]) -> bool:
            left, right = (set(map(value, select(nodes, {}))) for select in selections)
            return any(
                (left_value == right_value) == is_same
                for left_value in left
                for right_value in right
            )

        return compare


def _related(left: NodeSelection, relation: str, right: NodeSelection) -> NodeSelection:
    holds, wanted = _RELATIONS[relation], relation != "outside"

    def select(nodes: Sequence[Node], named: Named) -> list[Node]:
        others = right(nodes, named)
        return [
            node
            for node in left(nodes, named)
            if any(holds(node, other) for other in others) == wanted
        ]

    return select


def _either(kinds: Sequence[NodeSelection]) -> NodeSelection:
    def select(nodes: Sequence[Node], named: Named) -> list[Node]:
        selected = {node for kind in kinds for node in kind(nodes, named)}
        return [node for node in nodes if node in selected]

    return select
