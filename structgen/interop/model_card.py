"""The README of an export. It is meant to be published, so it names no path."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from structgen.interop.model import Model
from structgen.records import early_stops, flatten
from structgen.tokens.vocabulary import IdVocabulary

CARD = "README.md"

_STAGES = {"pretrain": "Pre-trained", "finetune": "Fine-tuned"}


def read_card(card: str) -> dict[str, Any]:
    """The notes that one of our cards implies, for an export that has none."""
    if "Exported by structgen" not in card or "\n### " not in card:
        return {}
    implied: dict[str, Any] = {}
    if card.rpartition("\n### ")[2].startswith("Fine-tuned"):
        implied["tags"] = ["TAG"]
    if "\n### Fine-tuned" in card:
        implied["is_fine_tuned"] = True
    if "Started from random weights." in card:
        implied["habits"] = {}  # It was trained here, on text that is not known.
    return implied


def model_card(model: Model) -> str:
    history = list(_history(model.origin))[::-1]
    parts = [
        _front_matter(history[0]),
        f"# {model.architecture.title} with {model.architecture.count_parameters():,} parameters",
        "Exported by structgen, in float32.",
        "## Use",
        _usage(model) + _prompting(model),
        "## Architecture",
        _table(model.architecture.record()),
        "## Vocabulary",
        _table(model.require_vocabulary().describe()),
        "## History",
        *(part for origin in history for part in _stage(origin)),
    ]
    return "\n\n".join(parts) + "\n"


def _history(origin: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Each run's record holds the origin of the model that it started from."""
    yield origin
    if "run" in origin:
        yield from _history(origin["run"]["model"])


def _front_matter(first: Mapping[str, Any]) -> str:
    base = [f"base_model: {first['repository']}"] if "repository" in first else []
    return "\n".join(["---", "library_name: transformers", "tags: [structgen]", *base, "---"])


def _usage(model: Model) -> str:
    loader = model.architecture.auto_class
    vocabulary = model.vocabulary
    if isinstance(vocabulary, IdVocabulary):
        return (
            f"Load it with transformers' `{loader}`. It was trained on structure alone and has no"
            f" tokenizer: id `i` of the corpus is token `i + {vocabulary.first_id}`."
        )
    return (
        f"```python\nfrom transformers import {loader}, AutoTokenizer\n\n"
        f'model = {loader}.from_pretrained(".")  # This folder, or its name on the hub.\n'
        'tokenizer = AutoTokenizer.from_pretrained(".")\n```'
    )


def _prompting(model: Model) -> str:
    if not model.tags:
        return ""
    forms = " or ".join(f"`{tag}: SENTENCE`" if tag else "`SENTENCE`" for tag in model.tags)
    limit = " Its tokenizer fails on any word that the task lacks."
    is_limited = model.require_vocabulary().whole_words
    return f"\n\nGive it prompts of the form {forms}.{limit if is_limited else ''}"


def _stage(origin: Mapping[str, Any]) -> list[str]:
    if "run" not in origin:
        stops = (
            f"{_STAGES[kind]} before that, for only {step:,} of {steps:,} steps."
            for kind, step, steps in early_stops(origin)
        )
        return [f"Started from {_start(origin)}.", *stops]
    run = origin["run"]
    steps = f"{origin['step']:,} of {run['settings']['Training']['steps']:,} steps"
    # A record's `sources` and the `name` of its model are paths. The rest decides its results.
    facts = {**run["settings"], "data": run["data"], "transfer": run["start"]["transfer"]}
    return [
        f"### {_STAGES.get(run['kind'], 'Trained')} for {steps}",
        _table(facts | {"environment": run["environments"]}),
    ]


def _start(origin: Mapping[str, Any]) -> str:
    if "repository" in origin:
        return f"`{origin['repository']}`, revision `{origin['revision']}`"
    known = {"architecture": "random weights", "t5x": "a T5X checkpoint"}
    return known.get(origin["kind"], "a Hugging Face folder")


def _table(facts: Mapping[str, Any]) -> str:
    rows = (f"| {name} | `{json.dumps(v)}` |" for name, v in flatten(facts) if v is not None)
    return "\n".join(["| Name | Value |", "|---|---|", *rows])
