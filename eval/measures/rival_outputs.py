"""The outputs that compete for an example: the two rules', and questions with other auxiliaries."""

from collections.abc import Collection, Iterable

from structgen.tasks import Example, Task, normalize
from structgen.tasks.examples import words_of

# The auxiliary that is put in front, then the one that is deleted. The first form is right.
SIX_FORMS = ("main/main", "first/first", "main/first", "main/none", "first/main", "first/none")


def of_both_rules(task: Task, example: Example) -> tuple[str, ...]:
    """The hierarchical output and the linear one, or nothing unless they differ."""
    linear = task.linear_output(example)
    if not (linear and task.rules_differ(example)):
        return ()
    # A grammar writes its output in its own way, and spelling must not be what is compared.
    is_respelt = not example.linear and linear == normalize(linear)
    return normalize(example.target) if is_respelt else example.target, linear


def fronted_auxiliaries(task: Task, examples: Iterable[Example]) -> list[str]:
    """All that either rule puts in front, in any of `examples`."""
    auxiliaries = set[str]()
    for example in examples:
        if positions := _positions(task, example):
            auxiliaries.update(words_of(example.source)[at] for at in positions)
    return sorted(auxiliaries)


def with_other_auxiliaries(target: str, auxiliaries: Collection[str]) -> tuple[str, ...]:
    """`target` with each of the other `auxiliaries` for its first word, if that is one of them."""
    word, _, rest = target.partition(" ")
    if normalize(word) not in auxiliaries:
        return ()
    return tuple(f"{_cased(a, word)} {rest}" for a in auxiliaries if a != normalize(word))


def six_questions(task: Task, example: Example) -> tuple[str, ...]:
    """Those of `SIX_FORMS`, or nothing unless the first and the main auxiliary are two words."""
    if not (positions := _positions(task, example)):
        return ()
    (first, main), source = positions, words_of(example.source)
    if source[first] == source[main]:
        return ()
    # Made from the target, so that all six are spelt and end as it does.
    fronted, *rest = example.target.split()
    words = [*rest[:main], fronted.lower(), *rest[main:]]
    if list(map(normalize, words[:main])) != source[:main]:
        return ()
    at: dict[str, int] = {"first": first, "main": main, "none": len(words)}
    return tuple(
        " ".join([_cased(words[at[front]], fronted), *words[: at[gone]], *words[at[gone] + 1 :]])
        for front, gone in (form.split("/") for form in SIX_FORMS)
    )


def _positions(task: Task, example: Example) -> tuple[int, int] | None:
    """Those of the first and the main auxiliary, if the target has the main one in front."""
    positions = task.auxiliaries(example)
    is_fronted = positions and words_of(example.source)[positions[1]] == words_of(example.target)[0]
    return positions if is_fronted else None


def _cased(word: str, like: str) -> str:
    return word.capitalize() if like[0].isupper() else word
