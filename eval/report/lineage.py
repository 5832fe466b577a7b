"""What a run's record says of the runs before it: conditions, seeds, and names for bare runs."""

from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

Record = Mapping[str, Any]

# Names, paths and machines may differ between the runs of a cell. So may the starting weights,
# where an earlier run made them: that run's own conditions then stand for them.
_DECIDING = ("kind", "suite", "settings", "rule", "data", "missing", "vocabulary", "architecture")


def origin(record: Record) -> Record:
    """Where the weights came from."""
    if record["kind"] == "evaluate":
        return {"name": record["sources"]["model"], **record["origin"]}
    return record.get("model", {})


def history(record: Record) -> list[Record]:
    """The runs that led to `record`, from the first to itself."""
    earlier = origin(record).get("run")
    return [*history(earlier), record] if earlier else [record]


def architecture(record: Record) -> Record:
    return (
        record["model"]["architecture"] if record["kind"] == "evaluate" else record["architecture"]
    )


def seeds(record: Record) -> tuple[int | None, ...]:
    """The seed of each run in the history."""
    return tuple(
        next((value for key, value in _deciding(run) if _is_seed(key)), None)
        for run in history(record)
    )


def conditions(record: Record) -> dict[str, Any]:
    """All that decides a run's results apart from seeds, under dotted names."""
    found = {key: value for key, value in _deciding(record) if not _is_seed(key)}
    start, source = record.get("start") or record.get("model", {}), origin(record)
    found |= {"start.transfer": start.get("transfer"), "start.step": source.get("step")}
    if record["kind"] == "evaluate":
        found["vocabulary.fingerprint"] = start["vocabulary"]
    if "run" not in source:
        return found | {"start.weights": start.get("weights")}
    return found | {f"before.{key}": value for key, value in conditions(source["run"]).items()}


def labels(record: Record) -> dict[str, Any]:
    """Labels for a run that no experiment describes."""
    if record["kind"] == "structures":
        return {"pretraining": record["settings"]["kind"]}
    runs = history(record)
    first = origin(runs[0])
    trained = runs if record["kind"] == "pretrain" else runs[:-1]
    phases = ([] if first["kind"] == "architecture" else ["imported"]) + [*map(_phase, trained)]
    return {
        "architecture": first.get("repository") or PurePath(first["name"]).name,
        "pretraining": " then ".join(phases) or "none",
        **measured(record),
    }


def measured(record: Record) -> dict[str, str]:
    """The label that says what a run was scored on."""
    if record["kind"] == "finetune":
        return {"task": record["data"]["task"]}
    return {"suite": record["suite"]} if record["kind"] == "evaluate" else {}


def flatten(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """The leaves of nested dicts, and of lists of dicts, under dotted names."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = dict(enumerate(value, 1))
    if not isinstance(value, Mapping):
        yield name, value
        return
    for key, inner in value.items():
        yield from flatten(inner, f"{name}.{key}" if name else str(key))


def _deciding(record: Record) -> Iterator[tuple[str, Any]]:
    for key, value in flatten({key: record[key] for key in _DECIDING if key in record}):
        yield key.removeprefix("rule.").removeprefix("settings."), value


def _is_seed(key: str) -> bool:
    return key.rpartition(".")[2] == "seed"


def _phase(run: Record) -> str:
    if run["kind"] == "finetune":
        return f"{run['data']['task']} fine-tuning"
    names = [PurePath(path).name.partition(".")[0] for path in run["sources"]["corpora"]]
    return " then ".join(
        "+".join(name for name, rate in zip(names, phase["rates"], strict=True) if rate)
        for phase in run["data"]["phases"]
    )
