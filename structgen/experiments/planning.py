"""From an experiment's name, settings and data to its stages."""

from collections.abc import Mapping
from typing import Any

from structgen import files
from structgen.errors import InputError
from structgen.experiments import catalogue, costs, grid, manifest
from structgen.experiments.inputs import Inputs
from structgen.experiments.ledger import Ledger
from structgen.experiments.locator import Locator
from structgen.experiments.plan import Stage
from structgen.experiments.settings import flatten, named_by, scale_of
from structgen.experiments.study import Experiment


def plan(
    experiment: files.PathLike | Experiment,
    corpora: Mapping[str, files.PathLike],
    changes: Mapping[str, Any],
    out: files.PathLike | None = None,
    *,
    use_network: bool = False,
    locator: Locator | None = None,
) -> tuple[dict[str, Any], list[Stage]]:
    """What `experiment.json` will hold, and the stages, each after those that it needs."""
    locator = locator or Locator()
    if not isinstance(experiment, Experiment):
        experiment = catalogue.find(experiment, locator)
    ledger = open_ledger(out, experiment.name, scale_of(changes))
    paths = {key: str(path) for key, path in corpora.items()}
    inputs = Inputs(paths, ledger.earlier(), locator, use_network=use_network)
    try:
        planned = grid.expand(experiment, changes, inputs, ledger.is_done)
    except InputError as error:
        raise InputError(f"{error}{ledger.lost_files()}") from error.__cause__
    if scores := planned.settings.get("downstream"):
        inputs.table(scores)
    record = {
        "experiment": experiment.name,
        "settings": planned.settings,
        "corpora": list(corpora),
        "scale": planned.scale,
        "notes": planned.notes,
        "replaced": planned.replaced,
        "layout": experiment.layout,
        "stages": list(map(_described, planned.stages)),
    }
    return record, planned.stages


def overruled(
    experiment: Experiment, earlier: Mapping[str, Any], later: Mapping[str, Any]
) -> dict[str, Any]:
    """Two commands' changes as one's. A later one holds, however the two are spelled."""

    def targets(key: str) -> set[str]:
        fixed = key.replace("vary.", "finetune.", 1) if key.startswith("vary.") else key
        defaults = {"scale": "", **experiment.defaults}
        named_by([key], defaults)  # An error must have the key as it was written.
        return named_by([fixed], defaults)

    replaced = set().union(*map(targets, later))
    return {key: value for key, value in earlier.items() if not targets(key) <= replaced} | {
        **later
    }


def departures(experiment: Experiment, record: Mapping[str, Any]) -> dict[str, Any]:
    """The changes that give a built-in the settings in `record`."""
    recorded = flatten(record["settings"])
    scale = {"scale": recorded["scale"]}
    defaults = manifest.as_json(experiment.configure(scale, ())[0])
    return scale | {key: value for key, value in recorded.items() if value != defaults.get(key)}


def _described(stage: Stage) -> dict[str, Any]:
    fingerprint = None if stage.missing else stage.fingerprint
    return stage.describe() | {"flops": costs.flops(stage), "fingerprint": fingerprint}


def open_ledger(out: files.PathLike | None, experiment: str, scale: str) -> Ledger:
    suffix = "-smoke" if scale == "smoke" else ""
    return Ledger(f"runs/{experiment}{suffix}" if out is None else out)
