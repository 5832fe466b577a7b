"""Zorro (Huebner et al., 2021): minimal pairs in a child's vocabulary, as pairs of lines."""

from etils import epath

from structgen.errors import InputError
from structgen.eval import evaluator, suite_files
from structgen.eval.evaluator import Request
from structgen.eval.pairs.minimal_pairs import Located, MinimalPairs
from structgen.eval.suite_files import PairSuite
from structgen.eval.suite_items import ItemLine, Pair
from structgen.tasks.examples import read_bounded

_PARADIGMS = {
    "agreement_determiner_noun": ("across_1_adjective", "between_neighbors"),
    "agreement_subject_verb": (
        "across_prepositional_phrase",
        "across_relative_clause",
        "in_question_with_aux",
        "in_simple_question",
    ),
    "anaphor_agreement": ("pronoun_gender",),
    "argument_structure": ("dropped_argument", "swapped_arguments", "transitive"),
    "binding": ("principle_a",),
    "case": ("subjective_pronoun",),
    "ellipsis": ("n_bar",),
    "filler-gap": ("wh_question_object", "wh_question_subject"),
    "irregular": ("verb",),
    "island-effects": ("adjunct_island", "coordinate_structure_constraint"),
    "local_attractor": ("in_question_with_aux",),
    "npi_licensing": ("matrix_question", "only_npi_licensor"),
    "quantifiers": ("existential_there", "superlative"),
}
_PHENOMENA = {name: [f"{name}-{paradigm}" for paradigm in _PARADIGMS[name]] for name in _PARADIGMS}
_FILES = [name for names in _PHENOMENA.values() for name in names]
SUITE = PairSuite("zorro", 46_000, _FILES, _PHENOMENA, publisher="Zorro")
_HOMES = ("sentences/babyberta", "babyberta", "zorro")
_FORMAT = "Zorro's files hold a sentence on each line: a bad one, and then its good one."


class Zorro(MinimalPairs):
    @classmethod
    def locate(cls, request: Request) -> Located:
        path = epath.Path(SUITE.folder if request.data is None else request.data)
        listed = suite_files.files_by_stem(path, (".txt",), SUITE.subtasks, _HOMES)
        paradigms = {n: f for n, f in listed.items() if suite_files.may_hold_items(f)} or listed
        if request.has_first_rules:
            paradigms = {name: file for name, file in listed.items() if "-" in name} or listed
        chosen = evaluator.select(paradigms, request.subtasks, SUITE.subtasks, path)
        is_own = set(chosen).isdisjoint(SUITE.subtasks)
        name = suite_files.data_name(path, request.suite) if is_own else None
        return Located(SUITE, {name: paradigms[name] for name in chosen}, name)

    @classmethod
    def read(cls, located: Located, request: Request) -> dict[str, list[Pair]]:
        return {name: _read_pairs(path) for name, path in located.paths.items()}


def _read_pairs(path: epath.Path) -> list[Pair]:
    lines = [(number, text.strip()) for number, text in read_bounded(path) if text.strip()]
    if not lines:
        raise InputError(f"{path}: has no items. Get a whole copy, or remove the file.")
    is_table = suite_files.has_extension(path, (".csv", ".tsv"))
    for number, text in lines:
        if is_table or "\t" in text or text.startswith(("{", "[{")):
            raise InputError(f"{path}:{number}: is JSON or a table. Use --suite pairs. {_FORMAT}")
    if len(lines) % 2:
        raise InputError(
            f"{path}: has {len(lines):,} sentences, so one has no partner. Remove any title, or"
            f" restore the missing line. {_FORMAT}"
        )
    return [
        Pair(ItemLine(path, number, {}), "", good, bad)
        for (number, bad), (_, good) in zip(lines[::2], lines[1::2], strict=True)
    ]
