"""Predictions that were made elsewhere: what their tokenizer added is removed, or refused.

Only special tokens at the ends and the spaces around punctuation are ever changed, and no word is.
Whatever the gold examples themselves hold counts as text.
"""

import dataclasses
import itertools
import json
import logging
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.tasks.examples import Example, normalize, read_bounded, words_of
from structgen.tasks.task import Task

logger = logging.getLogger(__name__)

_SPECIAL = re.compile(
    r"</?s>|<(pad|[bes]os|eod|cls|sep|extra_id_\d+|(start|end)_of_turn)>"
    r"|\[(pad|[bes]os|cls|sep)\]|<[|\uff5c][\w\u2581]{1,40}[|\uff5c]>",
    re.IGNORECASE,
)
_UNKNOWN = "<unk>"  # A wrong word, except where a model without a pad token pads with it.
# SentencePiece, GPT-2, WordPiece, subword-nmt, fastBPE, and Moses' escapes.
_PIECE = re.compile(r"[\u2581\u0120](?=\w\w)|(?<=\w )##(?=\w)|(?<=\w)@@ |</w>|&(apos|quot|amp);")
_APOSTROPHES = "\u02bc\u2018\u2032\u00b4`"
_CLITIC = r"(n't|'(?:s|re|ve|ll|d|m))\b"
_SPLIT_CLITIC = re.compile(rf"(?<=\w) {_CLITIC}")
_JOINED_CLITIC = re.compile(rf"(?<=\w){_CLITIC}")
_SPACED_APOSTROPHE = re.compile(r"(?<=n) ?' ?(?=t\b)|(?<=\w) ?' (?=(s|re|ve|ll|d|m)\b)")
# A fault on this share of the lines is the file's. On fewer, it may be the model's.
_SYSTEMATIC = 0.1


@dataclasses.dataclass(frozen=True)
class _Prediction:
    place: str
    example: Example
    outputs: list[str]  # Those of the rules, in normal form.
    written: str  # Without special tokens.
    text: str
    is_in_pieces: bool


def read_predictions(path: files.PathLike, examples: Sequence[Example]) -> list[str]:
    """Every line, apart from blank ones that trail after one for each example."""
    lines = [line.strip() for _, line in read_bounded(path)]
    while len(lines) > len(examples) and not lines[-1]:
        lines.pop()
    # A model may write anything on a line or two; a file in another format does so throughout.
    records = [number for number, line in enumerate(lines, start=1) if _is_record(line)]
    if 2 * len(records) > sum(map(bool, lines)) and not any(_is_record(e.target) for e in examples):
        raise InputError(
            f"{path}:{records[0]}: holds JSON, quoted text or tab-separated columns. "
            "Give the predicted sentences alone, as plain text, one a line."
        )
    return lines


def _is_record(line: str) -> bool:
    try:
        return "\t" in line or isinstance(json.loads(line.removesuffix(",")), dict | list | str)
    except (ValueError, RecursionError):
        return False


def is_of_a_run(path: files.PathLike) -> bool:
    """Whether fine-tuning wrote the file. All that it holds is then the model's doing."""
    folder = files.absolute(path).parent
    is_named_so = re.fullmatch(r".+-\d+\.txt", epath.Path(path).name)
    if not is_named_so or folder.name != "predictions":
        return False
    return (folder.parent / "run.json").is_file()


def as_text(
    task: Task, examples: Sequence[Example], predictions: Sequence[str], name: object
) -> list[str]:
    """`predictions` as the gold examples would spell them. Messages call them `name`."""
    gold = _Gold(examples)
    lines, respaced = [], 0
    for number, (example, raw) in enumerate(zip(examples, predictions, strict=True), start=1):
        place = f"{name}:{number}"
        outputs = [normalize(o) for o in (example.target, task.linear_output(example)) if o]
        written = gold.without_special_tokens(raw, place)
        bare = normalize(written)
        text = bare if bare in outputs or _is_about_spaces(example) else gold.spaced(bare, outputs)
        if text != bare and not example.is_formal:
            respaced += 1
        is_in_pieces = bool(_pieces(written) - gold.pieces)
        lines.append(_Prediction(place, example, outputs, written, text, is_in_pieces))
    _check(lines, gold)
    if respaced:
        logger.info(f"{name}: spaced the clitics or punctuation of {respaced:,} lines as in gold.")
    if 2 * sum(map(_resembles, lines)) < len(lines):
        logger.warning(
            f"{name}: most lines do not resemble their targets. Unless the model is untrained,"
            " check the split and the order, and remove any labels."
        )
    formal = [line for line in lines if line.example.is_formal and line.text in line.outputs]
    if near := [line for line in formal if not line.example.is_target(line.written)]:
        logger.warning(
            f"{near[0].place}: the first of {len(near):,} predictions that are wrong only in their"
            " letter case or their spaces, which matter where a target is no sentence."
        )
    return [line.written if line.example.is_formal else line.text for line in lines]


class _Gold:
    """How the examples are written."""

    def __init__(self, examples: Sequence[Example]) -> None:
        text = "\n".join(f"{e.source}\n{e.target}\n{e.linear or ''}" for e in examples)
        self.pieces = _pieces(text)
        self._tokens = {match[0].lower() for match in _SPECIAL.finditer(text)}
        text = normalize(text)
        self.characters = set(text) | set(" .?!,;'")
        self._apostrophes = {ord(mark): "'" for mark in _APOSTROPHES if mark not in self.characters}
        self._splits, self._joins = (bool(c.search(text)) for c in (_SPLIT_CLITIC, _JOINED_CLITIC))
        self._spaces_apostrophes = "' " in text and not self._joins and not self._splits

    def without_special_tokens(self, line: str, place: str) -> str:
        special = [
            match for match in _SPECIAL.finditer(line) if match[0].lower() not in self._tokens
        ]
        edges = [0, *(edge for match in special for edge in match.span()), len(line)]
        parts = [line[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
        filled = [at for at, part in enumerate(parts) if part.replace(_UNKNOWN, "").strip()]
        if len(filled) > 1:
            between = special[filled[0]].group()
            raise InputError(
                f"{place}: has text on both sides of {between}. Give the output alone: decode"
                " only the new tokens, up to the first end token, without special tokens."
            )
        return parts[filled[0]] if filled else ""

    def spaced(self, text: str, outputs: Sequence[str]) -> str:
        text = text.translate(self._apostrophes)
        if not self._spaces_apostrophes:
            text = _SPACED_APOSTROPHE.sub("'", text)
        if not self._splits:
            text = _SPLIT_CLITIC.sub(r"\1", text)
        elif not self._joins:
            text = _JOINED_CLITIC.sub(r" \1", text)
        if text in outputs:
            return text
        respacings = (_spaced_as(output, text) for output in outputs)
        return max(respacings, key=lambda respacing: respacing.shared_letters).text


class _Respacing(NamedTuple):
    shared_letters: int
    text: str


def _spaced_as(model: str, text: str) -> _Respacing:
    """`text` with the spaces of `model` in the opening that they share."""
    letters, model_words, text_words = _unspaced(text), model.split(), text.split()
    model_ends = list(itertools.accumulate(map(len, model_words)))
    text_ends = list(itertools.accumulate(map(len, text_words)))
    are_same = map(str.__eq__, letters, _unspaced(model))
    shared = sum(itertools.takewhile(bool, are_same))
    # Elsewhere than beside punctuation, a space makes another word.
    for at in set(model_ends) ^ set(text_ends):
        if not any(unicodedata.category(c).startswith("P") for c in letters[at - 1 : at + 1]):
            shared = min(shared, at - 1)
    end = max((at for at in set(model_ends) & set(text_ends) if at <= shared), default=0)
    if not end:
        return _Respacing(0, text)
    opening = model_words[: model_ends.index(end) + 1]
    rest = text_words[text_ends.index(end) + 1 :]
    return _Respacing(end, " ".join(opening + rest))


def _check(lines: Sequence[_Prediction], gold: _Gold) -> None:
    """Refuses what would count as wrong for its form. A few such lines get a warning."""
    in_pieces = [line for line in lines if line.is_in_pieces]
    wrong = [line for line in lines if line.text not in line.outputs]
    near = [line for line in wrong if _holds_an_output(line)]

    def most_of_the_right(is_faulty: Callable[[_Prediction], object]) -> list[_Prediction]:
        faulty = list(filter(is_faulty, near))
        return faulty if len(faulty) > len(lines) - len(wrong) else []

    faults = {
        "is in subword pieces, or escaped. Decode the tokens to plain text.": in_pieces,
        "repeats its prompt. Decode only the new tokens.": most_of_the_right(_repeats_source)
        or list(filter(_repeats_prompt, wrong)),
        "has a label, a token or other marks beside its sentence. Give the sentences alone.": (
            most_of_the_right(lambda line: _has_foreign_marks(line, gold))
        ),
        "has other spaces within its words than gold. Join the pieces of each word.": (
            most_of_the_right(lambda line: _unspaced(line.text) in map(_unspaced, line.outputs))
        ),
    }
    for fault, faulty in faults.items():
        if len(faulty) >= _SYSTEMATIC * len(lines):
            raise InputError(f"{faulty[0].place}: {faulty[0].text[:60]!r} {fault}")
    if doubtful := near or max(faults.values(), key=len):
        logger.warning(
            f"{doubtful[0].place}: the first of {len(doubtful):,} predictions that may be wrong"
            " only in their spaces, marks, accents or added text. They are scored as they stand."
        )


def _holds_an_output(line: _Prediction) -> bool:
    """Whether it has all the letters of a rule's output in a row, and is no plain copy."""
    if _is_about_spaces(line.example) or line.text == normalize(line.example.source):
        return False
    letters = _letters(line.text)
    return any(output and output in letters for output in map(_letters, line.outputs))


def _repeats_prompt(line: _Prediction) -> bool:
    example = line.example
    prompts = (example.prompt, f"{example.source} {example.tag}")
    return any(_goes_on_after(prompt, line) for prompt in prompts)


def _repeats_source(line: _Prediction) -> bool:
    rest = _goes_on_after(line.example.source, line)
    return any(_letters(output) in rest for output in line.outputs)


def _goes_on_after(opening: str, line: _Prediction) -> str:
    """The letters that follow `opening`, unless the target starts with it too."""
    start, letters = _letters(opening), _letters(line.text)
    if not letters.startswith(start):
        return ""
    is_asked = _letters(line.example.target).startswith(start)
    return "" if is_asked and line.example.target != opening else letters[len(start) :]


def _has_foreign_marks(line: _Prediction, gold: _Gold) -> bool:
    foreign = set(line.text.replace(_UNKNOWN, "")) - gold.characters
    return not all(map(str.isalpha, foreign))


def _resembles(line: _Prediction) -> bool:
    """Whether the first word, and most words, are those of either rule's output."""
    expected = set(words_of(" ".join(line.outputs)))
    known = [word in expected for word in line.text.split()]
    return 2 * sum(known) > len(known) and known[0]


def _is_about_spaces(example: Example) -> bool:
    """Whether spaces alone tell its target from a wrong answer, as in segmentation."""
    target = normalize(example.target)
    others = (normalize(text) for text in (example.source, example.linear) if text)
    return any(other != target and _unspaced(other) == _unspaced(target) for other in others)


def _pieces(text: str) -> set[str]:
    return {match[0] for match in _PIECE.finditer(text)}


def _unspaced(text: str) -> str:
    return text.replace(" ", "")


def _letters(text: str) -> str:
    """Without case, accents, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKD", text.casefold()))
