"""The built-in experiments' names, apart from their plans, which are slow to import."""

from etils import epath

from structgen.errors import InputError, unknown

BUILT_IN = (
    *("quickstart", "architectures", "genre", "corpus-size", "concatenation", "structure"),
    *("curriculum", "structure-then-syntax", "depth-at-fixed-size", "grokking", "objectives"),
    *("data-diversity", "evidence", "simplicity", "direct-evidence", "filtering", "impossible"),
    "learners",
)


def unknown_experiment(name: str) -> InputError:
    error = unknown("experiment", name, BUILT_IN)
    return InputError(f"{error} Or name a .py file, or the --out of an earlier `run`.")


def refuse_mistyped(name: str) -> None:
    if not (name in BUILT_IN or name.endswith(".py") or epath.Path(name).exists()):
        raise unknown_experiment(name)
