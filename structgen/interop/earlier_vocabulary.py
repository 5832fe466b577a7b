"""An evaluation keeps to the reading of a Hugging Face tokenizer that it began with."""

import copy
import dataclasses

from structgen.interop import hf_engine
from structgen.interop.model import Model
from structgen.records import RunRecord
from structgen.tokens.tokenizer_json import TokenizerVocabulary, prefix_of


def as_begun(model: Model, begun: RunRecord) -> Model:
    """A record has only its vocabulary's fingerprint, so that reading has to be found again."""
    today, recorded = model.vocabulary, begun.vocabulary["fingerprint"]
    if not isinstance(today, TokenizerVocabulary) or today.fingerprint == recorded:
        return model
    if model.origin["kind"] != "huggingface" or model.fingerprint() != begun.start["weights"]:
        return model
    if today.as_saved:
        saved = TokenizerVocabulary(today.as_saved, {"eos": today.eos_id, **today.roles})
        saved.prefix = prefix_of(saved.tokenizer)
        if saved.fingerprint == recorded:  # It began without transformers, or in version 0.1.
            return dataclasses.replace(model, vocabulary=saved)
        reason = f"{model.name}: these scores were begun with AutoTokenizer's ids."
        hf_engine.require("transformers", reason=reason)
    if begun.conventions.readers is None:
        return model
    # Version 0.1 reached AutoTokenizer's ids by rules of its own, and so through another file.
    same = copy.copy(today)
    same.recorded_as = recorded
    return dataclasses.replace(model, vocabulary=same)
