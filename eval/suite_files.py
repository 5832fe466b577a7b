"""The files of suites: where they lie, and what makes a suite whole."""

import dataclasses
import logging
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from etils import epath

from structgen import files
from structgen.corpora.sources import plain_name
from structgen.errors import InputError
from structgen.eval.tasks.audit import own_name

logger = logging.getLogger(__name__)

_JSON_LINES = re.compile(r"(.+)\.(jsonl?)(\.(gz|bz2|xz))?", re.IGNORECASE)
_BABYLM, _PARENT = "BabyLM 2024", "evaluation_data"
# Where a suite's folder lies in the layouts of 2024, 2025 and 2023, and where 2025's fast sets do.
_FULL_HOMES = (".", _PARENT, "full_eval", f"{_PARENT}/full_eval", "filter-data")
_FAST_HOMES = (".", "fast_eval", f"{_PARENT}/fast_eval")
# Excel marks an open workbook with a file that starts with ~$.
_NOT_ITEMS = re.compile(r"(readme|licen[cs]e)(\..*)?|~\$.*|__MACOSX", re.IGNORECASE)
_FOLDERS_OF_2025 = {"full_eval", "fast_eval"}
_FILE_NAME, _LONGEST_FILE_NAME = re.compile(r"[^./\\\x00-\x1f][^/\\\x00-\x1f]*"), 200
_NAMES_OF_2023 = {
    r"mnli\.validation_mismatched$": "mnli-mm.valid",
    r"\.validation(_matched)?$": ".valid",
}
# BLiMP's files call the two animate_subject paradigms s-selection; its twelve phenomena do not.
BLIMP_PHENOMENA = {
    "anaphor_agreement": ("anaphor_gender_agreement", "anaphor_number_agreement"),
    "argument_structure": (
        "animate_subject_passive",
        "animate_subject_trans",
        "causative",
        "drop_argument",
        "inchoative",
        "intransitive",
        "passive_1",
        "passive_2",
        "transitive",
    ),
    "binding": (
        "principle_A_c_command",
        "principle_A_case_1",
        "principle_A_case_2",
        "principle_A_domain_1",
        "principle_A_domain_2",
        "principle_A_domain_3",
        "principle_A_reconstruction",
    ),
    "control_raising": (
        "existential_there_object_raising",
        "existential_there_subject_raising",
        "expletive_it_object_raising",
        "tough_vs_raising_1",
        "tough_vs_raising_2",
    ),
    "determiner_noun_agreement": (
        "determiner_noun_agreement_1",
        "determiner_noun_agreement_2",
        "determiner_noun_agreement_irregular_1",
        "determiner_noun_agreement_irregular_2",
        "determiner_noun_agreement_with_adj_2",
        "determiner_noun_agreement_with_adj_irregular_1",
        "determiner_noun_agreement_with_adj_irregular_2",
        "determiner_noun_agreement_with_adjective_1",
    ),
    "ellipsis": ("ellipsis_n_bar_1", "ellipsis_n_bar_2"),
    "filler_gap_dependency": (
        "wh_questions_object_gap",
        "wh_questions_subject_gap",
        "wh_questions_subject_gap_long_distance",
        "wh_vs_that_no_gap",
        "wh_vs_that_no_gap_long_distance",
        "wh_vs_that_with_gap",
        "wh_vs_that_with_gap_long_distance",
    ),
    "irregular_forms": ("irregular_past_participle_adjectives", "irregular_past_participle_verbs"),
    "island_effects": (
        "adjunct_island",
        "complex_NP_island",
        "coordinate_structure_constraint_complex_left_branch",
        "coordinate_structure_constraint_object_extraction",
        "left_branch_island_echo_question",
        "left_branch_island_simple_question",
        "sentential_subject_island",
        "wh_island",
    ),
    "npi_licensing": (
        "matrix_question_npi_licensor_present",
        "npi_present_1",
        "npi_present_2",
        "only_npi_licensor_present",
        "only_npi_scope",
        "sentential_negation_npi_licensor_present",
        "sentential_negation_npi_scope",
    ),
    "quantifiers": (
        "existential_there_quantifiers_1",
        "existential_there_quantifiers_2",
        "superlative_quantifiers_1",
        "superlative_quantifiers_2",
    ),
    "subject_verb_agreement": (
        "distractor_agreement_relational_noun",
        "distractor_agreement_relative_clause",
        "irregular_plural_subject_verb_agreement_1",
        "irregular_plural_subject_verb_agreement_2",
        "regular_plural_subject_verb_agreement_1",
        "regular_plural_subject_verb_agreement_2",
    ),
}


@dataclasses.dataclass(frozen=True)
class PairSuite:
    folder: str
    items: int  # In the published files.
    subtasks: Sequence[str]
    phenomena: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    good_field: str = "sentence_good"
    bad_field: str = "sentence_bad"
    context_field: str | None = None
    publisher: str = _BABYLM
    is_private: bool = False  # Whether its text may not be passed on.


PAIR_SUITES = {
    "blimp": PairSuite(
        "blimp_filtered",
        59_875,
        sorted(name for paradigms in BLIMP_PHENOMENA.values() for name in paradigms),
        BLIMP_PHENOMENA,
    ),
    "blimp-supplement": PairSuite(
        "supplement_filtered",
        5_218,
        (
            "hypernym",
            "qa_congruence_easy",
            "qa_congruence_tricky",
            "subject_aux_inversion",
            "turn_taking",
        ),
    ),
    "ewok": PairSuite(
        "ewok_filtered",
        7_618,
        (
            "agent-properties",
            "material-dynamics",
            "material-properties",
            "physical-dynamics",
            "physical-interactions",
            "physical-relations",
            "quantitative-properties",
            "social-interactions",
            "social-properties",
            "social-relations",
            "spatial-relations",
        ),
        good_field="Target1",
        bad_field="Target2",
        context_field="Context1",
        is_private=True,
    ),
}


FOLDERS = {name: suite.folder for name, suite in PAIR_SUITES.items()} | {"glue": "glue_filtered"}
# In 2023, BLiMP came as one file for each phenomenon.
BLIMP_OF_2023 = dataclasses.replace(
    PAIR_SUITES["blimp"],
    subtasks=[name.removesuffix("_dependency") for name in BLIMP_PHENOMENA],
    phenomena={},
)


def data_path(data: files.PathLike | None) -> epath.Path:
    path = epath.Path(_PARENT if data is None else data)
    if not path.exists():
        raise InputError(
            f"{path}: does not exist. Give --data: the pipeline's {_PARENT} folder, the suite's"
            " folder in it, or one file."
        )
    return path


def subtask_name(path: epath.Path, known: Collection[str]) -> str:
    match = _JSON_LINES.fullmatch(path.name)
    stem = match[1] if match else path.stem
    for theirs, ours in _NAMES_OF_2023.items():
        stem = re.sub(theirs, ours, stem) if _is_of_2023(path) else stem
    return next((name for name in known if name.lower() == stem.lower()), stem)


def find_files(path: epath.Path, suite: str, known: Collection[str]) -> dict[str, epath.Path]:
    """The files at `path`, by name. It is one file, the suite's folder, or a folder above."""
    if not path.is_dir():
        return {subtask_name(path, known): path}
    folder, fast = FOLDERS[suite], _fast_folder(suite)
    homes = [*(path / h / folder for h in _FULL_HOMES), *(path / h / fast for h in _FAST_HOMES)]
    home = next((home for home in homes if home.is_dir()), path)
    listed = [file for file in files.contents(home) if _JSON_LINES.fullmatch(file.name)]
    if not listed:
        raise InputError(f"{home}: has no .jsonl files{_what_is_there(home, suite)}")
    # Beside .jsonl files, a .json file is a record of some tool.
    chosen = [file for file in listed if not _is_of_2023(file)] or listed
    return distinct((subtask_name(file, known), file) for file in chosen)


def files_by_stem(
    path: epath.Path,
    extensions: tuple[str, ...],
    known: Collection[str] = (),
    homes: Sequence[str] = (),
) -> dict[str, epath.Path]:
    """The file `path`; or else those in the first of its folders `homes`, or failing that in it."""
    listed = [existing(path)]
    if path.is_dir():
        home = next((path / home for home in homes if (path / home).is_dir()), path)
        listed = [f for f in files.contents(home) if has_extension(f, extensions)]
        if not listed:
            kinds = " or ".join(extensions)
            raise InputError(f"{home}: has no {kinds} files. Give --data one, or their folder.")
    spelling = {name.lower(): name for name in known}
    return distinct((spelling.get(stem(file).lower(), stem(file)), file) for file in listed)


def existing(path: epath.Path) -> epath.Path:
    if not path.exists():
        raise InputError(f"{path}: does not exist. Give --data: a file of items, or their folder.")
    return path


def may_hold_items(path: epath.Path) -> bool:
    return not _NOT_ITEMS.fullmatch(path.name)


def file_name(subtask: str) -> str:
    """What the files of a subtask's results are called. Its name may be any text."""
    if _FILE_NAME.fullmatch(subtask) and len(subtask.encode()) <= _LONGEST_FILE_NAME:
        return subtask
    readable = re.sub(r"\W+", "_", subtask)[:40]
    return f"{readable}-{files.digest(subtask)[:12]}"


def has_extension(path: files.PathLike, extensions: tuple[str, ...]) -> bool:
    """In any letter case, and before that of its compression."""
    return plain_name(path).endswith(extensions)


def stem(path: epath.Path) -> str:
    """A file's name, without its extension and that of its compression."""
    is_compressed = plain_name(path) != path.name.lower()
    return os.path.splitext(path.stem if is_compressed else path.name)[0]


def data_name(path: epath.Path, suite: str) -> str:
    """What results call a user's file or folder of items."""
    return own_name(path if path.is_dir() else stem(path), suite)


def distinct(named: Iterable[tuple[str, epath.Path]]) -> dict[str, epath.Path]:
    paths: dict[str, epath.Path] = {}
    for name, file in named:
        if (first := paths.setdefault(name, file)) != file:
            raise InputError(f"{first} and {file} name the same subtask. Move one away.")
    return paths


def _what_is_there(home: epath.Path, suite: str) -> str:
    """The rest of the message for a folder without items."""
    archives = [home / place / f"{_fast_folder(suite)}.zip" for place in _FAST_HOMES]
    if archive := next((p for p in (*archives, home / "filter_data.zip") if p.is_file()), None):
        return f", but there is the archive {archive}. Unpack it, and give --data what it holds."
    names = [entry.name for entry in files.contents(home)]
    more = " and more" if len(names) > 6 else ""
    shown = f", only {', '.join(names[:6])}{more}" if names else ""
    if any(name.lower().endswith(".txt") for name in names):
        return f"{shown}. Plain text, such as Zorro's pairs of lines, needs --suite zorro."
    return f"{shown}. Give --data: the folder {FOLDERS[suite]}, or one file."


def _fast_folder(suite: str) -> str:
    return FOLDERS[suite].replace("_filtered", "_fast")


def _is_of_2023(path: epath.Path) -> bool:
    match = _JSON_LINES.fullmatch(path.name)
    return bool(match and match[2].lower() == "json")


def year_of(suite: str, paths: Iterable[files.PathLike]) -> int:
    """Of the pipeline in whose layout a suite's files lie. That of 2026 is that of 2025."""
    for path in map(epath.Path, paths):
        # A folder may be a link, so both the name that was given and the true one count.
        folders = {*path.parts[-3:], *files.absolute(path).parts[-3:]}
        if folders & {*_FOLDERS_OF_2025, _fast_folder(suite)}:
            return 2025
        is_named_so = suite != "blimp" or subtask_name(path, ()) in BLIMP_OF_2023.subtasks
        if _is_of_2023(path) and is_named_so:
            return 2023
    return 2024


def edition(suite: str, paths: Collection[files.PathLike]) -> str | None:
    """The name of a suite's files, if they are a selection that 2024's scores are not of."""
    if any(_fast_folder(suite) in files.absolute(path).parts[-2:] for path in paths):
        return f"{suite} fast"
    year = year_of(suite, paths)
    # Of the full sets, 2025 changed only GLUE's.
    return f"{suite} {year}" if year == 2023 or (year, suite) == (2025, "glue") else None


def has_standard_size(items: int, expected: int, publisher: str = _BABYLM) -> bool:
    if items != expected:
        logger.warning(
            f"These files hold {items:,} items, and those of {publisher} hold {expected:,}."
            " The scores do not compare with published ones."
        )
    return items == expected
