"""Reads files of patterns in the language of spaCy's DependencyMatcher, as JSON or YAML.

It walks YAML's nodes, which know their lines, and in which `no` and `1` are still words.
"""

import re
from collections.abc import Collection

import yaml

from structgen import files
from structgen.errors import InputError, unknown
from structgen.patterns.matching import ATTRIBUTES, RELATIONS, Condition, Step
from structgen.patterns.pattern import TreePattern

_FILE_KEYS = ("about", "labels", "language", "listed", "patterns", "targets")
_STEP_KEYS = ("LEFT_ID", "REL_OP", "RIGHT_ID", "RIGHT_ATTRS")
_OF_LISTS = ("IN", "NOT_IN", "IS_SUBSET", "IS_SUPERSET", "INTERSECTS")
_OF_TEXT = ("IN", "NOT_IN", "REGEX")
_COMPARISONS = {
    "LENGTH": ("IN", "NOT_IN", "==", "!=", "<", "<=", ">", ">="),
    "MORPH": (*_OF_LISTS, "REGEX"),
}
# spaCy's manual shows each pattern as Python: pattern = [...].
_ASSIGNMENT = re.compile(r"^\w+ *=(?= *\[)", re.MULTILINE)
_EXAMPLE = '[{"RIGHT_ID": "subject", "RIGHT_ATTRS": {"DEP": "nsubj"}}]'


def read_tree_file(path: files.PathLike, name: str) -> TreePattern:
    """A file holds one pattern, a list of them, or a mapping that has them under `patterns`."""
    root = _parse(path)
    keys = _mapping(root, _FILE_KEYS) if isinstance(root, yaml.MappingNode) else {"patterns": root}
    if "patterns" not in keys:
        raise _error(root, f"has no key `patterns`. Add one, such as: patterns: {_EXAMPLE}")
    patterns = _items(keys["patterns"])
    if isinstance(patterns[0], yaml.MappingNode):
        patterns = [keys["patterns"]]
    alternatives = tuple(map(_steps, patterns))
    names = {step.right for steps in alternatives for step in steps}
    return TreePattern(
        name=name,
        about=_text(keys["about"]) if "about" in keys else "",
        targets=tuple(map(_text, _items(keys["targets"]))) if "targets" in keys else (),
        alternatives=alternatives,
        is_universal="labels" in keys and bool(_choice(keys["labels"], "kind of labels", ["ud"])),
        is_english="language" in keys and bool(_choice(keys["language"], "language", ["en"])),
        listed=_choice(keys["listed"], "token", names) if "listed" in keys else None,
    )


def _parse(path: files.PathLike) -> yaml.Node:
    # JSON may be indented with tabs, which YAML forbids.
    text = "\n".join(line.expandtabs() for _, line in files.read_lines(path))
    text = _ASSIGNMENT.sub(lambda start: " " * len(start[0]), text)
    try:
        loader = yaml.BaseLoader(text)
        loader.name = str(path)
        root = loader.get_single_node()
    except yaml.MarkedYAMLError as error:
        place = _place(error.problem_mark) if error.problem_mark else path
        raise InputError(
            f"{place}: is not JSON or YAML ({error.problem}). Check the brackets, commas and"
            " quotes up to there."
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{path}: has control characters. Remove them.") from None
    if root is None:
        raise InputError(f"{path}: is empty. Write a pattern in it, such as: {_EXAMPLE}")
    return root


def _steps(pattern: yaml.Node) -> tuple[Step, ...]:
    steps: list[Step] = []
    for node in _items(pattern):
        steps.append(_step(node, [step.right for step in steps]))
    return tuple(steps)


def _step(node: yaml.Node, earlier: Collection[str]) -> Step:
    keys = _mapping(node, _STEP_KEYS)
    if not earlier and keys.keys() != {"RIGHT_ID", "RIGHT_ATTRS"}:
        raise _error(
            node, "a pattern's first step must have RIGHT_ID and RIGHT_ATTRS, and no more."
        )
    if earlier and (missing := [key for key in _STEP_KEYS[:3] if key not in keys]):
        raise _error(node, f"this step lacks {' and '.join(missing)}. Add what it lacks.")
    right = _text(keys["RIGHT_ID"])
    if right in earlier and "RIGHT_ATTRS" in keys:
        raise _error(node, f"{right!r} names an earlier token. Give this one another name.")
    if right not in earlier and "RIGHT_ATTRS" not in keys:
        raise _error(node, f"{right!r} is a new token. Give it RIGHT_ATTRS, which may be {{}}.")
    conditions = _conditions(keys["RIGHT_ATTRS"]) if "RIGHT_ATTRS" in keys else ()
    if not earlier:
        return Step(right, conditions)
    left = _choice(keys["LEFT_ID"], "earlier token", earlier)
    return Step(right, conditions, left, _choice(keys["REL_OP"], "operator", RELATIONS))


def _conditions(node: yaml.Node) -> tuple[Condition, ...]:
    conditions = []
    for attribute, demand in _mapping(node, ATTRIBUTES).items():
        demands = {"==": demand}
        if isinstance(demand, yaml.MappingNode) and not attribute.startswith("IS_"):
            demands = _mapping(demand, _COMPARISONS.get(attribute, _OF_TEXT))
        conditions += [_condition(attribute, *each) for each in demands.items()]
    return tuple(conditions)


def _condition(attribute: str, comparison: str, node: yaml.Node) -> Condition:
    place = _place(node.start_mark)
    if comparison in _OF_LISTS:
        values = frozenset(_value(attribute, item) for item in _items(node))
        return Condition(attribute, comparison, values, place)
    if comparison != "REGEX":
        return Condition(attribute, comparison, _value(attribute, node), place)
    try:
        return Condition(attribute, comparison, re.compile(_text(node)).pattern, place)
    except re.error as error:
        raise _error(node, f"is not a regular expression: {error}. Correct it.") from None


def _value(attribute: str, node: yaml.Node) -> str | int:
    if isinstance(node, yaml.SequenceNode):
        raise _error(node, 'one value must stand here. For any of several, write {"IN": [...]}.')
    text = _text(node)
    if attribute.startswith("IS_"):
        return _choice(node, "truth value", ["true", "false", "True", "False"]).lower() == "true"
    if attribute == "LENGTH":
        if not text.isdecimal():
            raise _error(node, f"LENGTH is {text!r}. Give a whole number.")
        return int(text)
    if attribute == "LOWER" and text != text.lower():
        raise _error(node, f"LOWER is never {text!r}. Write {text.lower()!r}.")
    return "|".join(sorted(text.split("|"), key=str.lower)) if attribute == "MORPH" else text


def _mapping(node: yaml.Node, known: Collection[str]) -> dict[str, yaml.Node]:
    if not isinstance(node, yaml.MappingNode):
        raise _error(node, f"keys and values in braces must stand here, as in {_EXAMPLE}.")
    spellings = {spelling: key for key in known for spelling in (key.lower(), key)}
    keys: dict[str, yaml.Node] = {}
    for key_node, value in node.value:
        key = spellings.get(_text(key_node)) or _choice(key_node, "key", known)
        if key in keys:
            raise _error(key_node, f"{key} is given twice. Keep one.")
        keys[key] = value
    return keys


def _items(node: yaml.Node) -> list[yaml.Node]:
    if not isinstance(node, yaml.SequenceNode) or not node.value:
        raise _error(node, f"a list of one or more items must stand here, as in {_EXAMPLE}.")
    return node.value


def _text(node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise _error(node, "one word must stand here. Put it in quotes.")
    # JSON writes a character such as an emoji as two escapes, which YAML does not join.
    return node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _choice(node: yaml.Node, what: str, known: Collection[str]) -> str:
    if (text := _text(node)) not in known:
        raise _error(node, str(unknown(what, text, known)))
    return text


def _place(mark: yaml.Mark) -> str:
    return f"{mark.name}:{mark.line + 1}:{mark.column + 1}"


def _error(node: yaml.Node, message: str) -> InputError:
    return InputError(f"{_place(node.start_mark)}: {message}")
