"""The English grammars of Mueller et al. (2022): sampling, parsing and the competing rules."""

import re
from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple, TypeVar

from structgen.tasks.examples import Tree, normalize

COPY_TAG = "decl"
TRANSFORM_TAG = {"question": "quest", "passivization": "passiv"}

DETERMINERS = ("the", "some", "my", "your", "our", "her")
RELATIVIZERS = ("who", "that")
PREPOSITIONS = ("around", "near", "with", "upon", "by", "behind", "above", "below")
SINGULAR_AUXILIARIES = ("has", "hasn't")
PLURAL_AUXILIARIES = ("have", "haven't")
AUXILIARIES = SINGULAR_AUXILIARIES + PLURAL_AUXILIARIES
_AUXILIARY_SET = frozenset(AUXILIARIES)
SINGULAR_NOUNS = (
    "newt", "orangutan", "peacock", "quail", "raven", "salamander", "tyrannosaurus",
    "unicorn", "vulture", "walrus", "xylophone", "yak", "zebra",
)  # fmt: skip
NOUNS = SINGULAR_NOUNS + tuple(
    noun + ("es" if noun.endswith("s") else "s") for noun in SINGULAR_NOUNS
)
TRANSITIVE_VERBS = (
    "entertained", "amused", "annoyed", "applauded", "confused", "admired", "accepted",
    "remembered", "comforted",
)  # fmt: skip
INTRANSITIVE_VERBS = (
    "giggled", "smiled", "slept", "swum", "waited", "moved", "changed", "read", "eaten",
)  # fmt: skip

_AUXILIARY_COUNTS = ("one-auxiliary", "two-auxiliaries", "three-auxiliaries")
CONSTRUCTIONS = {
    "question": (
        "bare-subject", "subject-pp", "subject-rc", "centre-embedded", "right-branching",
        "no-object", "bare-object", "object-pp", "object-rc", *_AUXILIARY_COUNTS,
    ),
    "passivization": ("bare-subject", "subject-pp", "bare-object", "object-pp"),
}  # fmt: skip

Words = tuple[str, ...]
_Option = TypeVar("_Option")
_Modifier = Callable[[Random, str], Words]


class MainClause(NamedTuple):
    """A main clause. A noun phrase is a determiner, its head noun, then any modifier.

    The question task's sentences have an auxiliary; the passivization task's have none.
    """

    subject: Words
    auxiliary: str | None
    verb: str
    object: Words

    @property
    def words(self) -> Words:
        verbs = (self.auxiliary, self.verb) if self.auxiliary else (self.verb,)
        return self.subject + verbs + self.object

    @property
    def declarative(self) -> str:
        return " ".join((*self.words, "."))

    @property
    def transformed(self) -> str:
        """The question or the passive, by MOVE-MAIN."""
        if self.auxiliary:
            return " ".join((self.auxiliary, *self.subject, self.verb, *self.object, "?"))
        be = "were" if _is_plural(self.object[1]) else "was"
        return " ".join((*self.object, be, self.verb, "by", *self.subject, "."))

    @property
    def transformed_linearly(self) -> str:
        """MOVE-FIRST fronts the first auxiliary, and MOVE-SECOND the second noun phrase."""
        if not self.auxiliary:
            second = self.subject[3:] or self.object
            return self._replace(subject=self.subject[:2], object=second).transformed
        words = self.words
        first = next(index for index, word in enumerate(words) if word in AUXILIARIES)
        return " ".join((words[first], *words[:first], *words[first + 1 :], "?"))

    @property
    def withheld(self) -> bool:
        """Whether the subject holds a word that the linear rule would move by mistake."""
        if self.auxiliary:
            return not _AUXILIARY_SET.isdisjoint(self.subject)
        return len(self.subject) > 2

    @property
    def tree(self) -> Tree:
        """A verb joins its object, then its auxiliary, then the subject."""
        predicate = (self.verb, _phrase_tree(self.object)) if self.object else self.verb
        subject = _phrase_tree(self.subject)
        return subject, ((self.auxiliary, predicate) if self.auxiliary else predicate)

    @property
    def constructions(self) -> frozenset[str]:
        names = {_phrase_kind("subject", self.subject), _phrase_kind("object", self.object)}
        if "subject-rc" in names:
            names.add("right-branching" if self.subject[3] in AUXILIARIES else "centre-embedded")
        if self.auxiliary:
            auxiliaries = sum(map(_AUXILIARY_SET.__contains__, self.words))
            names.add(_AUXILIARY_COUNTS[auxiliaries - 1])
        return frozenset(names)


def _phrase_tree(words: Words) -> Tree:
    """A determiner joins its noun before all that follows, and the rest branches to the right."""
    size = 2 if words[0] in DETERMINERS else 1
    first = words[:2] if size == 2 else words[0]
    return (first, _phrase_tree(words[size:])) if words[size:] else first


def _phrase_kind(role: str, words: Words) -> str:
    if len(words) <= 2:
        return f"bare-{role}" if words else f"no-{role}"
    return f"{role}-pp" if words[2] in PREPOSITIONS else f"{role}-rc"


def sample_sentence(task: str, rng: Random) -> MainClause:
    """Draws one sentence from the grammar of `task`."""
    grammar = _GRAMMARS[task]
    return grammar.clause(rng, _noun_phrase(rng, _pick(rng, grammar.modifiers)))


def sample_withheld(task: str, rng: Random) -> MainClause:
    """Draws one sentence for the generalization split."""
    return _GRAMMARS[task].withheld(rng)


def _withheld_passive(rng: Random) -> MainClause:
    return _past_clause(rng, _noun_phrase(rng, _prepositional_phrase))


def _withheld_question(rng: Random) -> MainClause:
    # The kind is fixed first: object gaps fail the test below more often, yet make up a third.
    relative_clause = _pick(rng, _RELATIVE_CLAUSES)
    while True:
        sentence = _perfect_clause(rng, _noun_phrase(rng, relative_clause))
        # Two auxiliaries that differ only in polarity: agreement cannot give the answer away.
        auxiliaries = tuple(sorted(word for word in sentence.words if word in AUXILIARIES))
        if auxiliaries in (SINGULAR_AUXILIARIES, PLURAL_AUXILIARIES):
            return sentence


def _pick(rng: Random, options: Sequence[_Option]) -> _Option:
    # Of Random's methods, only random() is promised to repeat in other Python versions.
    return options[int(rng.random() * len(options))]


def _is_plural(noun: str) -> bool:
    return noun.endswith("s") and noun not in SINGULAR_NOUNS


def _auxiliary(rng: Random, noun: str) -> str:
    return _pick(rng, PLURAL_AUXILIARIES if _is_plural(noun) else SINGULAR_AUXILIARIES)


def _perfect_clause(rng: Random, subject: Words) -> MainClause:
    auxiliary = _auxiliary(rng, subject[1])
    if rng.random() < 0.5:
        return MainClause(subject, auxiliary, _pick(rng, INTRANSITIVE_VERBS), ())
    object_ = _noun_phrase(rng, _pick(rng, _QUESTION_MODIFIERS))
    return MainClause(subject, auxiliary, _pick(rng, TRANSITIVE_VERBS), object_)


def _past_clause(rng: Random, subject: Words) -> MainClause:
    object_ = _noun_phrase(rng, _pick(rng, _PASSIVE_MODIFIERS))
    return MainClause(subject, None, _pick(rng, TRANSITIVE_VERBS), object_)


def _noun_phrase(rng: Random, modifier: _Modifier | None = None) -> Words:
    determiner, noun = _pick(rng, DETERMINERS), _pick(rng, NOUNS)
    return (determiner, noun, *modifier(rng, noun)) if modifier else (determiner, noun)


def _prepositional_phrase(rng: Random, head: str) -> Words:
    return (_pick(rng, PREPOSITIONS), *_noun_phrase(rng))


def _relative_clause(rng: Random, head: str) -> Words:
    return _pick(rng, _RELATIVE_CLAUSES)(rng, head)


def _intransitive_clause(rng: Random, head: str) -> Words:
    return (_pick(rng, RELATIVIZERS), _auxiliary(rng, head), _pick(rng, INTRANSITIVE_VERBS))


def _subject_gap_clause(rng: Random, head: str) -> Words:
    verbs = (_auxiliary(rng, head), _pick(rng, TRANSITIVE_VERBS))
    return (_pick(rng, RELATIVIZERS), *verbs, *_noun_phrase(rng))


def _object_gap_clause(rng: Random, head: str) -> Words:
    subject = _noun_phrase(rng)
    verbs = (_auxiliary(rng, subject[1]), _pick(rng, TRANSITIVE_VERBS))
    return (_pick(rng, RELATIVIZERS), *subject, *verbs)


_RELATIVE_CLAUSES = (_intransitive_clause, _subject_gap_clause, _object_gap_clause)
_QUESTION_MODIFIERS = (None, _prepositional_phrase, _relative_clause)
_PASSIVE_MODIFIERS = (None, _prepositional_phrase)


def _one_of(words: Words) -> str:
    return f"(?:{'|'.join(words)})"


# Embedded noun phrases are bare, so the grammar has no recursion and a pattern describes it.
# Its function words are the grammar's; nouns and verbs are open.
_AUXILIARY = _one_of(AUXILIARIES)
_CONTENT = rf"(?!{_one_of(AUXILIARIES + DETERMINERS + PREPOSITIONS + RELATIVIZERS)} )[^ ?.,]+"
_BARE = f"{_one_of(DETERMINERS)} {_CONTENT}"
_PREPOSITIONAL = f"{_one_of(PREPOSITIONS)} {_BARE}"
_VERBS = f"{_AUXILIARY} {_CONTENT}"
_RELATIVE = f"{_one_of(RELATIVIZERS)} (?:{_VERBS}(?: {_BARE})?|{_BARE} {_VERBS})"
_QUESTION_PHRASE = f"{_BARE}(?: {_PREPOSITIONAL}| {_RELATIVE})?"
_PASSIVE_PHRASE = f"{_BARE}(?: {_PREPOSITIONAL})?"


class _ClauseGrammar(NamedTuple):
    clause: Callable[[Random, Words], MainClause]  # Given its subject.
    modifiers: Sequence[_Modifier | None]
    withheld: Callable[[Random], MainClause]
    pattern: str


_GRAMMARS = {
    "question": _ClauseGrammar(
        _perfect_clause,
        _QUESTION_MODIFIERS,
        _withheld_question,
        rf"({_QUESTION_PHRASE}) ({_AUXILIARY}) ({_CONTENT})( {_QUESTION_PHRASE})? \.",
    ),
    "passivization": _ClauseGrammar(
        _past_clause,
        _PASSIVE_MODIFIERS,
        _withheld_passive,
        rf"({_PASSIVE_PHRASE})() ({_CONTENT})( {_PASSIVE_PHRASE}) \.",
    ),
}


def parse(task: str, source: str) -> MainClause | None:
    """The clause in `source`, or None if the grammar of `task` has no such sentence."""
    match = re.fullmatch(_GRAMMARS[task].pattern, normalize(source))
    if not match:
        return None
    subject, auxiliary, verb, object_ = match.groups(default="")
    return MainClause(tuple(subject.split()), auxiliary or None, verb, tuple(object_.split()))
