"""An exported model's README. It is meant to be published, so it names no path."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from structgen.interop.model import Model
from structgen.records import flatten
from structgen.tokens.plain_ids import IdVocabulary

_STAGES = {"pretrain": "Pre-trained", "finetune": "Fine-tuned"}


def model_card(model: Model) -> str:
    history = list(_history(model.origin))[::-1]
    parts = [
        _front_matter(history[0]),
        f"# {model.architecture.title} with {model.architecture.count_parameters():,} parameters",
        "Exported by structgen, in float32.",
        "## Use",
        _usage(model),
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
    loader = "AutoModelForCausalLM" if model.architecture.is_decoder else "AutoModelForSeq2SeqLM"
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


def _stage(origin: Mapping[str, Any]) -> list[str]:
    if "run" not in origin:
        return [f"Started from {_start(origin)}."]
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
