"""Rules: steps that edit a sentence's words, and that select them by the source's structure."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from structgen.tasks.examples import normalize
from structgen.tasks.grammars.lexicon import Values
from structgen.tasks.grammars.selections import Node, Selections
from structgen.tasks.grammars.syntax import Mistake, Syntax, unquoted


class SourceWord(NamedTuple):
    """The source's word at a position, in the form that has these values."""

    position: int
    values: Values


Template = Sequence[str | SourceWord]  # The words of an output. A string is a new one.

_IT = "it"
_Word = Node | str


class _Rewrite:
    """A sentence on its way through a rule."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = nodes
        self.source = [node for node in nodes if not node.children]
        self.words: list[_Word] = list(self.source)
        self.values = {node: node.symbol.values for node in nodes}
        self.named: dict[str, Sequence[Node]] = {}

    def places(self, node: Node, at: Syntax) -> list[int]:
        """Where the words of `node` stand now."""
        covered = self.source[node.start : node.end]
        if not (indices := [index for index, word in enumerate(self.words) if word in covered]):
            raise Mistake(at, f"this step needs a {node.symbol.name} that has been removed.")
        return indices

    def read(self, node: Node, at: Syntax) -> list[_Word]:
        return [self.words[index] for index in self.places(node, at)]

    def replace(self, changes: Iterable[tuple[list[int], list[_Word]]]) -> None:
        """Each change removes the words at some places, and puts others at the first of them."""
        cells = [[word] for word in self.words]
        for places, new in changes:
            for index in places:
                cells[index] = new if index == places[0] else []
        self.words = list(itertools.chain.from_iterable(cells))


_Step = Callable[[_Rewrite], None]
_Words = Callable[[_Rewrite], list[_Word]]


class TransformRule:
    def __init__(self, written: Syntax, selections: Selections) -> None:
        self.written, self._selections, self._lexicon = written, selections, selections.lexicon
        self._names: list[str] = []
        self._steps = [getattr(self, f"_{step.data}")(step) for step in written.children]

    def template(self, nodes: Sequence[Node]) -> Template:
        rewrite = _Rewrite(nodes)
        for step in self._steps:
            step(rewrite)
        if not rewrite.words:
            raise Mistake(self.written, "this rule leaves no word.")
        return [
            word if isinstance(word, str) else SourceWord(word.start, rewrite.values[word])
            for word in rewrite.words
        ]

    def _one(self, written: Syntax, *further_names: str) -> Callable[[_Rewrite], Node]:
        select = self._selections.selection(written, [*self._names, *further_names])

        def select_one(rewrite: _Rewrite) -> Node:
            selected = select(rewrite.nodes, rewrite.named)
            if len(selected) > 1:
                raise Mistake(
                    written,
                    f"this selects {len(selected)} things where one is needed. Narrow it down, as"
                    " with first or last, or write every before it.",
                )
            if not selected:
                raise Mistake(
                    written,
                    "this selects nothing. Write every before it if it may be absent, or keep"
                    " such sentences from the rule with withhold and gen.",
                )
            return selected[0]

        return select_one

    def _chosen(self, written: Syntax) -> Callable[[_Rewrite], Sequence[Node]]:
        if written.data == "every":
            select = self._selections.selection(written.children[0], self._names)
            return lambda rewrite: select(rewrite.nodes, rewrite.named)
        select_one = self._one(written)
        return lambda rewrite: [select_one(rewrite)]

    def _places(self, written: Syntax) -> Callable[[_Rewrite], list[int]]:
        """Where the words of all that is chosen stand. One phrase may hold another."""
        chosen = self._chosen(written)
        return lambda rewrite: sorted(
            {i for n in chosen(rewrite) for i in rewrite.places(n, written)}
        )

    def _words(self, written: Syntax, *further_names: str) -> _Words:
        """A new word, or else the words that are chosen."""
        if written.data == "literal":
            word = unquoted(written.children[0])
            return lambda rewrite: [word]
        if written.data == "agreeing":
            return self._agreeing(written, further_names)
        places = self._places(written)
        return lambda rewrite: [rewrite.words[index] for index in places(rewrite)]

    def _agreeing(self, written: Syntax, further_names: Sequence[str]) -> _Words:
        token, model = written.children[0], self._one(written.children[1], *further_names)
        readings = self._lexicon.readings.get(normalize(unquoted(token)), {})
        inflected = [symbol for symbol in readings if symbol.values]
        if not inflected:
            raise Mistake(token, f"{token} has no forms. List them, as in Be[number] = was/were.")
        symbol = inflected[0]
        lexeme = readings[symbol]

        def form(rewrite: _Rewrite) -> list[_Word]:
            values = self._shared(symbol.name, symbol.values, model(rewrite), rewrite, written)
            if (wanted := self._lexicon.features.changed(symbol.values, values)) not in lexeme:
                raise Mistake(token, f"{token} has no form {symbol._replace(values=wanted)}.")
            return [lexeme[wanted]]

        return form

    def _shared(
        self, name: str, values: Values, model: Node, rewrite: _Rewrite, at: Syntax
    ) -> list[str]:
        """The values of `model`, of the features that `values` has too."""
        owners = self._lexicon.features.owners
        features = {owners[value] for value in values}
        if not (shared := [value for value in rewrite.values[model] if owners[value] in features]):
            raise Mistake(at, f"{name} and {model.symbol.name} have no feature in common.")
        return shared

    def _put(self, place: Syntax) -> Callable[[_Rewrite, _Words], None]:
        if place.data in ("start", "end"):

            def at_edge(rewrite: _Rewrite, words: _Words) -> None:
                index = 0 if place.data == "start" else len(rewrite.words)
                rewrite.words[index:index] = words(rewrite)

            return at_edge
        chosen = self._chosen(place.children[0])

        def beside(rewrite: _Rewrite, words: _Words) -> None:
            for node in chosen(rewrite):
                rewrite.named[_IT], places = [node], rewrite.places(node, place)
                index = places[0] if place.data == "before" else places[-1] + 1
                rewrite.words[index:index] = words(rewrite)

        return beside

    def _new(self, written: Sequence[Syntax], *further_names: str) -> _Words:
        parts = [self._words(part, *further_names) for part in written]
        return lambda rewrite: [word for part in parts for word in part(rewrite)]

    def _let(self, step: Syntax) -> _Step:
        name, written = step.children
        if name in (*self._selections.roles, *self._names, _IT):
            raise Mistake(name, f"{name} already names something. Choose another name.")
        select = self._selections.selection(written, self._names)
        self._names.append(str(name))
        return lambda rewrite: rewrite.named.update(
            {str(name): select(rewrite.nodes, rewrite.named)}
        )

    def _move(self, step: Syntax) -> _Step:
        places, put = self._places(step.children[0]), self._put(step.children[1])

        def move(rewrite: _Rewrite) -> None:
            words = [rewrite.words[index] for index in places(rewrite)]
            if step.data == "move":
                rewrite.replace([(places(rewrite), [])])
            put(rewrite, lambda _: words)

        return move

    _copy = _move

    def _insert(self, step: Syntax) -> _Step:
        *written, place = step.children
        # Only a place beside something has an `it`.
        words = self._new(written, _IT) if place.children else self._new(written)
        put = self._put(place)
        return lambda rewrite: put(rewrite, words)

    def _delete(self, step: Syntax) -> _Step:
        places = self._places(step.children[0])
        return lambda rewrite: rewrite.replace([(places(rewrite), [])])

    def _replace(self, step: Syntax) -> _Step:
        chosen, words = self._chosen(step.children[0]), self._new(step.children[1:], _IT)

        def replace(rewrite: _Rewrite) -> None:
            for node in chosen(rewrite):
                rewrite.named[_IT] = [node]
                rewrite.replace([(rewrite.places(node, step), words(rewrite))])

        return replace

    def _swap(self, step: Syntax) -> _Step:
        sides = list(map(self._one, step.children))

        def swap(rewrite: _Rewrite) -> None:
            first, second = (side(rewrite) for side in sides)
            if first.is_in(second) or second.is_in(first):
                raise Mistake(step, "one of the two holds the other, so they cannot be swapped.")
            pairs = ((first, second), (second, first))
            rewrite.replace([(rewrite.places(a, step), rewrite.read(b, step)) for a, b in pairs])

        return swap

    def _write(self, step: Syntax) -> _Step:
        words = self._new(step.children)
        return lambda rewrite: setattr(rewrite, "words", words(rewrite))

    def _inflect(self, step: Syntax) -> _Step:
        chosen = self._chosen(step.children[0])
        values = sorted(self._lexicon.features.fixed(step.children[1:]))

        def inflect(rewrite: _Rewrite) -> None:
            for node, value in itertools.product(chosen(rewrite), values):
                feature = self._lexicon.features.owners[value]
                if feature not in self._selections.phrases.signatures.get(node.symbol.name, ()):
                    raise Mistake(step, f"{node.symbol.name} has no {feature} to make {value}.")
            for node in chosen(rewrite):
                self._set(node, values, rewrite, step)

        return inflect

    def _agree(self, step: Syntax) -> _Step:
        chosen, model = self._chosen(step.children[0]), self._one(step.children[1], _IT)

        def agree(rewrite: _Rewrite) -> None:
            for node in chosen(rewrite):
                rewrite.named[_IT] = [node]
                values = self._shared(
                    node.symbol.name, rewrite.values[node], model(rewrite), rewrite, step
                )
                self._set(node, values, rewrite, step)

        return agree

    def _set(self, node: Node, values: Sequence[str], rewrite: _Rewrite, at: Syntax) -> None:
        """Gives `values` to a word, or to a phrase and to the parts that agree with it."""
        features = self._lexicon.features
        wanted = rewrite.values[node] = features.changed(rewrite.values[node], values)
        for child in node.children:
            if shared := [value for value in values if features.owners[value] in child.agreeing]:
                self._set(child, shared, rewrite, at)
        if node.children:
            return
        for lexeme in self._lexicon.words[node.symbol].options:
            if wanted not in lexeme:
                form = node.symbol._replace(values=wanted)
                raise Mistake(at, f"{lexeme[node.symbol.values]!r} has no form {form}. Add it.")
