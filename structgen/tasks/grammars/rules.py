"""Rules: steps that edit a sentence's words, and that select them by the source's structure."""

import itertools
from collections.abc import Callable, Iterable, Sequence

from structgen.tasks.examples import normalize
from structgen.tasks.grammars.lexicon import Values
from structgen.tasks.grammars.selections import Node, Selections
from structgen.tasks.grammars.syntax import Mistake, Syntax, unquoted

# Each word of an output is a new one, or a form of the source's word at some position.
Template = Sequence[str | tuple[int, Values]]

_IT = "it"
_Word = Node | str


class _Draft:
    """A sentence on its way through a rule."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = nodes
        self.source = [node for node in nodes if not node.children]
        self.words: list[_Word] = list(self.source)
        self.values = {node: node.symbol.values for node in nodes}
        self.named: dict[str, Sequence[Node]] = {}

    def places(self, node: Node, at: Syntax) -> list[int]:
        """Where the words of `node` stand now."""
        own = self.source[node.start : node.end]
        if not (found := [index for index, word in enumerate(self.words) if word in own]):
            raise Mistake(at, f"this step needs a {node.symbol.name} that has been removed.")
        return found

    def read(self, node: Node, at: Syntax) -> list[_Word]:
        return [self.words[index] for index in self.places(node, at)]

    def replace(self, changes: Iterable[tuple[list[int], list[_Word]]]) -> None:
        """Each change removes the words at some places, and puts others at the first of them."""
        cells = [[word] for word in self.words]
        for places, new in changes:
            for index in places:
                cells[index] = new if index == places[0] else []
        self.words = list(itertools.chain.from_iterable(cells))


_Step = Callable[[_Draft], None]
_Words = Callable[[_Draft], list[_Word]]


class Rule:
    def __init__(self, written: Syntax, selections: Selections) -> None:
        self.written, self._selections, self._lexicon = written, selections, selections.lexicon
        self._names: list[str] = []
        self._steps = [getattr(self, f"_{step.data}")(step) for step in written.children]

    def template(self, nodes: Sequence[Node]) -> Template:
        draft = _Draft(nodes)
        for step in self._steps:
            step(draft)
        if not draft.words:
            raise Mistake(self.written, "this rule leaves no word.")
        return [w if isinstance(w, str) else (w.start, draft.values[w]) for w in draft.words]

    def _one(self, written: Syntax, *further_names: str) -> Callable[[_Draft], Node]:
        select = self._selections.selection(written, [*self._names, *further_names])

        def one(draft: _Draft) -> Node:
            found = select(draft.nodes, draft.named)
            if len(found) > 1:
                raise Mistake(
                    written,
                    f"this selects {len(found)} things where one is needed. Narrow it down, as"
                    " with first or last, or write every before it.",
                )
            if not found:
                raise Mistake(
                    written,
                    "this selects nothing. Write every before it if it may be absent, or keep"
                    " such sentences from the rule with withhold and gen.",
                )
            return found[0]

        return one

    def _chosen(self, written: Syntax) -> Callable[[_Draft], Sequence[Node]]:
        if written.data == "every":
            select = self._selections.selection(written.children[0], self._names)
            return lambda draft: select(draft.nodes, draft.named)
        one = self._one(written)
        return lambda draft: [one(draft)]

    def _places(self, written: Syntax) -> Callable[[_Draft], list[int]]:
        """Where the words of all that is chosen stand. One phrase may hold another."""
        chosen = self._chosen(written)
        return lambda draft: sorted({i for n in chosen(draft) for i in draft.places(n, written)})

    def _words(self, written: Syntax, *further_names: str) -> _Words:
        """A new word, or else the words that are chosen."""
        if written.data == "literal":
            word = unquoted(written.children[0])
            return lambda draft: [word]
        if written.data == "agreeing":
            return self._agreeing(written, further_names)
        places = self._places(written)
        return lambda draft: [draft.words[index] for index in places(draft)]

    def _agreeing(self, written: Syntax, further_names: Sequence[str]) -> _Words:
        token, model = written.children[0], self._one(written.children[1], *further_names)
        readings = self._lexicon.readings.get(normalize(unquoted(token)), {})
        if not (inflected := [reading for reading in readings.items() if reading[0].values]):
            raise Mistake(token, f"{token} has no forms. List them, as in Be[number] = was/were.")
        symbol, lexeme = inflected[0]

        def form(draft: _Draft) -> list[_Word]:
            values = self._shared(symbol.name, symbol.values, model(draft), draft, written)
            if (wanted := self._lexicon.features.changed(symbol.values, values)) not in lexeme:
                raise Mistake(token, f"{token} has no form {symbol._replace(values=wanted)}.")
            return [lexeme[wanted]]

        return form

    def _shared(self, name: str, own: Values, model: Node, draft: _Draft, at: Syntax) -> list[str]:
        """The values of `model`, of the features that `own` has too."""
        owners = self._lexicon.features.owners
        features = {owners[value] for value in own}
        if not (shared := [value for value in draft.values[model] if owners[value] in features]):
            raise Mistake(at, f"{name} and {model.symbol.name} have no feature in common.")
        return shared

    def _put(self, place: Syntax) -> Callable[[_Draft, _Words], None]:
        if place.data in ("start", "end"):

            def at_edge(draft: _Draft, words: _Words) -> None:
                index = 0 if place.data == "start" else len(draft.words)
                draft.words[index:index] = words(draft)

            return at_edge
        chosen = self._chosen(place.children[0])

        def beside(draft: _Draft, words: _Words) -> None:
            for node in chosen(draft):
                draft.named[_IT], places = [node], draft.places(node, place)
                index = places[0] if place.data == "before" else places[-1] + 1
                draft.words[index:index] = words(draft)

        return beside

    def _new(self, written: Sequence[Syntax], *further_names: str) -> _Words:
        parts = [self._words(part, *further_names) for part in written]
        return lambda draft: [word for part in parts for word in part(draft)]

    def _let(self, step: Syntax) -> _Step:
        name, written = step.children
        if name in (*self._selections.roles, *self._names, _IT):
            raise Mistake(name, f"{name} already names something. Choose another name.")
        select = self._selections.selection(written, self._names)
        self._names.append(str(name))
        return lambda draft: draft.named.update({str(name): select(draft.nodes, draft.named)})

    def _move(self, step: Syntax) -> _Step:
        places, put = self._places(step.children[0]), self._put(step.children[1])

        def move(draft: _Draft) -> None:
            words = [draft.words[index] for index in places(draft)]
            if step.data == "move":
                draft.replace([(places(draft), [])])
            put(draft, lambda _: words)

        return move

    _copy = _move

    def _insert(self, step: Syntax) -> _Step:
        *written, place = step.children
        words, put = self._new(written, *[_IT] * len(place.children)), self._put(place)
        return lambda draft: put(draft, words)

    def _delete(self, step: Syntax) -> _Step:
        places = self._places(step.children[0])
        return lambda draft: draft.replace([(places(draft), [])])

    def _replace(self, step: Syntax) -> _Step:
        chosen, words = self._chosen(step.children[0]), self._new(step.children[1:], _IT)

        def replace(draft: _Draft) -> None:
            for node in chosen(draft):
                draft.named[_IT] = [node]
                draft.replace([(draft.places(node, step), words(draft))])

        return replace

    def _swap(self, step: Syntax) -> _Step:
        sides = list(map(self._one, step.children))

        def swap(draft: _Draft) -> None:
            one, other = (side(draft) for side in sides)
            if one.is_in(other) or other.is_in(one):
                raise Mistake(step, "one of the two holds the other, so they cannot be swapped.")
            pairs = ((one, other), (other, one))
            draft.replace([(draft.places(a, step), draft.read(b, step)) for a, b in pairs])

        return swap

    def _write(self, step: Syntax) -> _Step:
        words = self._new(step.children)
        return lambda draft: setattr(draft, "words", words(draft))

    def _inflect(self, step: Syntax) -> _Step:
        chosen = self._chosen(step.children[0])
        values = sorted(self._lexicon.features.fixed(step.children[1:]))

        def inflect(draft: _Draft) -> None:
            for node, value in itertools.product(chosen(draft), values):
                feature = self._lexicon.features.owners[value]
                if feature not in self._selections.phrases.signatures.get(node.symbol.name, ()):
                    raise Mistake(step, f"{node.symbol.name} has no {feature} to make {value}.")
            for node in chosen(draft):
                self._set(node, values, draft, step)

        return inflect

    def _agree(self, step: Syntax) -> _Step:
        chosen, model = self._chosen(step.children[0]), self._one(step.children[1], _IT)

        def agree(draft: _Draft) -> None:
            for node in chosen(draft):
                draft.named[_IT] = [node]
                values = self._shared(
                    node.symbol.name, draft.values[node], model(draft), draft, step
                )
                self._set(node, values, draft, step)

        return agree

    def _set(self, node: Node, values: Sequence[str], draft: _Draft, at: Syntax) -> None:
        """Gives `values` to a word, or to a phrase and to the parts that agree with it."""
        features = self._lexicon.features
        wanted = draft.values[node] = features.changed(draft.values[node], values)
        for child in node.children:
            if shared := [value for value in values if features.owners[value] in child.agreeing]:
                self._set(child, shared, draft, at)
        for lexeme in () if node.children else self._lexicon.words[node.symbol].options:
            if wanted not in lexeme:
                form = node.symbol._replace(values=wanted)
                raise Mistake(at, f"{lexeme[node.symbol.values]!r} has no form {form}. Add it.")
