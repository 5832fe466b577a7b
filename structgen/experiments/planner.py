"""From an experiment's name, settings and data to its stages."""

from collections.abc import Mapping
from typing import Any

from structgen import files
from structgen.errors import InputError
from structgen.experiments import catalogue
from structgen.experiments.pinning.locator import Locator
from structgen.experiments.plan import Plan
from structgen.experiments.planning import grid
from structgen.experiments.planning.experiment import Experiment
from structgen.experiments.planning.inputs import Inputs
from structgen.experiments.planning.values import scale_of
from structgen.experiments.running.ledger import Ledger


def plan(
    experiment: files.PathLike | Experiment,
    corpora: Mapping[str, files.PathLike],
    changes: Mapping[str, Any],
    out: files.PathLike | None = None,
    *,
    use_network: bool = False,
    locator: Locator | None = None,
) -> Plan:
    locator = locator or Locator()
    if not isinstance(experiment, Experiment):
        experiment = catalogue.find(experiment, locator)
    ledger = open_ledger(out, experiment.name, scale_of(changes))
    paths = {key: str(path) for key, path in corpora.items()}
    inputs = Inputs(paths, ledger.earlier(), locator, use_network=use_network)
    try:
        return grid.expand(experiment, changes, inputs, ledger.is_done)
    except InputError as error:
        raise InputError(f"{error}{ledger.lost_files()}") from error.__cause__


def open_ledger(out: files.PathLike | None, experiment: str, scale: str) -> Ledger:
    suffix = "-smoke" if scale == "smoke" else ""
    return Ledger(f"runs/{experiment}{suffix}" if out is None else out)
