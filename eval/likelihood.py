"""The scores of sentences, by whichever rule a model has for them."""

from collections.abc import Sequence

import numpy as np

from structgen.errors import InputError
from structgen.inference.language_model import (
    Causal,
    Classifying,
    EncodedSentence,
    Generative,
    LanguageModel,
    Piecewise,
    SentenceRule,
)


def rule_for(model: LanguageModel, as_written: bool = False) -> SentenceRule:
    if (rule := model.sentence_rule(as_written)) is None:
        raise InputError(
            f"{model.name} has no sentinels to mask words with, so it cannot score a sentence. Use"
            f" a decoder or a T5 that has them. {suited_to(model)}"
        )
    return rule


def require_causal(model: LanguageModel, measure: str) -> Causal:
    if not isinstance(model, Causal):
        raise InputError(
            f"{model.name} is a {model.title}, which does not predict a word from"
            f" those before it, so {measure} does not suit it. Use a decoder, such as GPT-2, Llama"
            f" or GPT-NeoX. {suited_to(model)}"
        )
    return model


def require_generative(model: LanguageModel) -> Generative:
    if not isinstance(model, Generative):
        raise InputError(
            f"{model.name} is a {model.title}, which writes no output after a prompt. Use a decoder"
            f" or a T5. {suited_to(model)}"
        )
    return model


def suited_to(model: LanguageModel) -> str:
    """For a model that is not causal."""
    suits = {
        "pairs, zorro, blimp, blimp-supplement, ewok": model.sentence_rule() is not None,
        "glue": isinstance(model, Classifying),
        "preference": True,
        "tree-projection": isinstance(model, Piecewise),
        "any task": isinstance(model, Generative),
    }
    *suites, last = (name for name in suits if suits[name])
    return f"These suites do suit it: {', '.join(suites)}{' and ' if suites else ''}{last}."


def encode_checked(rule: SentenceRule, context: str, text: str, place: str) -> EncodedSentence:
    rule.vocabulary.check_words(f"{context} {text}", place)
    sentence = rule.encode(context, text)
    if not (text.strip() and sentence.tokens):
        raise InputError(f"{place}: a sentence has no tokens. Give it some words.")
    if (length := len(sentence.context + sentence.tokens)) > rule.max_tokens:
        raise InputError(
            f"{place}: a text has {length:,} tokens, and the model's context has room"
            f" for {rule.max_tokens:,}. Nothing is cut: shorten or remove the item."
        )
    return sentence


def token_scores(
    model: LanguageModel, rule: SentenceRule, sentences: Sequence[EncodedSentence]
) -> dict[EncodedSentence, np.ndarray]:
    """The log-probability of each of a sentence's tokens. Equal sentences are scored once."""
    rows = {sentence: list(rule.rows(sentence)) for sentence in dict.fromkeys(sentences)}
    scores = iter(model.log_probabilities([row for its in rows.values() for row in its]))
    return {s: rule.token_scores(s, [next(scores) for _ in its]) for s, its in rows.items()}
