"""A model that is kept ready, and takes texts."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from etils import epy

from structgen import files
from structgen.errors import InputError
from structgen.eval import likelihood, scoring_rules, unknowns
from structgen.eval.continuations import continuations
from structgen.eval.pairs import pair_rules
from structgen.eval.stimuli import reading, scoring
from structgen.eval.stimuli.results import tabulate
from structgen.eval.stimuli.texts import Cutter
from structgen.eval.words import word_states
from structgen.eval.words.word_states import Pooling, WordStates
from structgen.eval.writing.style import Style
from structgen.eval.writing.writer import Writer, style_of
from structgen.families.ngram import NGram
from structgen.inference.language_model import Causal, LanguageModel, Layered
from structgen.interop import kept
from structgen.interop.checkpoint_choice import choose_checkpoints
from structgen.interop.loading import load_model
from structgen.interop.model import Model
from structgen.settings.schema import Precision, checked_precision

with epy.lazy_imports():
    from structgen.inference import foreign_models

if TYPE_CHECKING:
    import pandas as pd

Texts = str | Iterable[str]


def load(
    model: files.PathLike,
    *,
    step: int | None = None,
    vocab: files.PathLike | None = None,
    dtype: Precision | None = None,
    trust_remote_code: bool = False,
) -> "LoadedModel":
    """Any model that the commands take, kept ready for many calls.

    `step` chooses a checkpoint of a run, which is otherwise the last. `dtype` is float32 unless
    given, on any device. `trust_remote_code` lets transformers run a model's own Python files.
    """
    dtype = checked_precision(dtype)
    if step is not None:
        if not isinstance(step, int | np.integer):
            raise InputError(f"step takes one whole number, not {step!r}. Load each by itself.")
        (model,) = choose_checkpoints(model, int(step)).values()
    return open_model(model, vocab, dtype, trust_remote_code, keep=True)


def open_model(
    name: files.PathLike,
    vocab: files.PathLike | None,
    dtype: Precision,
    trust_remote_code: bool,
    *,
    keep: bool,
) -> "LoadedModel":
    stored = load_model(name, vocab, trust_remote_code=trust_remote_code, keep=keep)
    architecture = stored.architecture
    if isinstance(architecture, NGram):
        details = [architecture.title, f"order {architecture.order}"]
    else:
        details = [architecture.title, f"width {architecture.model_dim:,}", dtype]
        if "step" in stored.origin:
            details.append(f"step {stored.origin['step']:,}")
    return LoadedModel(ready_to_score(stored, dtype), details, stored.engine)


def ready_to_score(stored: Model, dtype: Precision) -> LanguageModel:
    """A model that is kept also keeps its weights on the devices."""
    return kept.derived(stored, dtype, lambda: foreign_models.ready_to_score(stored, dtype))


class LoadedModel:
    """What `structgen.load` returns. Its weights and compiled programs last from call to call.

    Each method takes one string or many, and gives its results in their order: one string is a list
    of one. As in the commands, texts are cleaned, and written as the model's training text was,
    unless `as_written` is set.
    """

    def __init__(
        self, language_model: LanguageModel, details: Sequence[str], engine: str = "structgen"
    ) -> None:
        self.language_model, self._details = language_model, details
        self.engine = engine  # What runs it: "structgen" or "transformers".

    def __repr__(self) -> str:
        return f"<LoadedModel {self.language_model.name!r}: {', '.join(self._details)}>"

    def log_probs(
        self,
        texts: Texts,
        *,
        context: Texts = "",
        rule: str | None = None,
        scoring: str | None = None,
        unigrams: files.PathLike | None = None,
        as_written: bool = False,
    ) -> np.ndarray:
        """The natural log-probability of each text, as `evaluate --suite pairs` gives it.

        For T5 or a masked model that is a pseudo-log-likelihood. `context` is read first and is not
        scored; it is one string for all texts, or one for each. The options are `evaluate`'s.
        """
        model, sentences = self.language_model, check_texts(texts)
        contexts = list(check_texts(context, "context").values())
        if isinstance(context, str):
            contexts *= len(sentences)
        if len(contexts) != len(sentences):
            raise InputError(
                f"context has {len(contexts):,} strings for {len(sentences):,} texts. Give one"
                " string for all, or a list with one for each."
            )
        named, writer = pair_rules.named(rule or "space"), self.writer(as_written)
        chosen = scoring_rules.choose(model, scoring, unigrams)
        scorer = chosen.reading(model, pair_rules.scorer(model, named, is_chosen=rule is not None))
        encoded, read = [], []
        for (place, text), before in zip(sentences.items(), contexts, strict=True):
            [[before_written, written]] = named.write(writer, before, [text], place)
            encoded.append(likelihood.encode_checked(scorer, before_written, written, place))
            read.append(unknowns.Encoded(place, before_written + written, encoded[-1].tokens))
        writer.log_notes()
        unknowns.warn_of_unknown(model.vocabulary, read)
        scores = chosen.scores(likelihood.token_scores(model, scorer, encoded))
        return np.array([scores[sentence].value for sentence in encoded])

    def surprisal(
        self,
        texts: Texts,
        *,
        split_punctuation: bool = False,
        boundary: str | None = None,
        space_first: bool = False,
        as_written: bool = False,
        window: int | None = None,
    ) -> "pd.DataFrame":
        """A row for each word, with the columns and numbers that `surprisal --out` writes.

        They are `sentence` and `position`, both from 1, `word`, `bits`, `word_bits` and `flag`. A
        word with a flag has NaN for its surprisal. The options are those of `surprisal`.
        """
        import pandas as pd  # It is slow to load, and no command needs it here.

        if not isinstance(model := self.language_model, Causal):
            raise InputError(
                f"{model.name} is a {model.title}, which does not predict a word from those before"
                " it, so it has no surprisal. Load a decoder, such as GPT-2, or use log_probs."
            )
        stimuli = reading.from_sentences(check_texts(texts), Cutter(split_punctuation, boundary))
        size, writer = scoring.window_size(model, window), self.writer(as_written)
        tokenized = scoring.read(model.vocabulary, stimuli.texts, writer, space_first)
        scoring.warn_of_limits(stimuli.texts, tokenized, size)
        table = tabulate(stimuli, {None: scoring.score(model, stimuli.texts, tokenized, size)})
        frame = pd.DataFrame(table.rows, columns=table.header)
        return frame.astype({"sentence": int, "position": int, "bits": float, "word_bits": float})

    def generate(self, texts: Texts, *, max_length: int | None = None) -> list[str]:
        """The greedy output, of at most `max_length` tokens, after each text as it stands."""
        model = likelihood.require_generative(self.language_model)
        return continuations(model, list(check_texts(texts).values()), max_length)

    def states(
        self,
        texts: Texts,
        *,
        pooling: Pooling = "mean",
        layers: int | Sequence[int] | None = None,
        split_punctuation: bool = False,
        boundary: str | None = None,
        space_first: bool = False,
        as_written: bool = False,
    ) -> list[WordStates]:
        """For each text, its `words` and their `vectors`, shaped (layers, words, width).

        Layers are numbered as transformers' `hidden_states` are: 0 is the embeddings, and the last
        has been through the final norm. `layers` keeps only some. T5 gives its encoder's.

        Words are those of `surprisal`. A word's state is the mean over the tokens that start in it,
        or with `pooling` their "sum", the "first" or the "last". A decoder reads its start token
        before the text, and T5 its end token after it. Neither is part of a word.
        """
        if not isinstance(model := self.language_model, Layered):
            raise InputError(f"{model.name} is a {model.title}, which has no hidden states.")
        chosen = word_states.chosen_layers(model, layers)
        stimuli = reading.from_sentences(check_texts(texts), Cutter(split_punctuation, boundary))
        writer = self.writer(as_written)
        tokenized = scoring.read(model.vocabulary, stimuli.texts, writer, space_first)
        return word_states.word_states(model, stimuli.texts, tokenized, pooling, chosen)

    def writer(self, as_written: bool) -> Writer:
        """What prepares one call's texts."""
        return Writer(self.language_model, as_written, None if as_written else self._style)

    @functools.cached_property
    def _style(self) -> Style:
        return style_of(self.language_model)


def check_texts(texts: Texts, noun: str = "sentence") -> dict[str, str]:
    """By the place that a message gives for each."""
    is_one = isinstance(texts, str | bytes | Mapping) or not isinstance(texts, Iterable)
    # A table would be read as the names of its columns.
    listed = [texts] if is_one or hasattr(texts, "columns") else texts
    checked = {}
    for number, text in enumerate(listed, 1):
        place = f"{noun} {number}"
        if not isinstance(text, str):
            raise InputError(
                f"{place}: is a {type(text).__name__}, and no string. Give a string, or a list or"
                " column of strings."
            )
        if text.encode(errors="replace").decode() != text:
            raise InputError(f"{place}: {text!a:.60} is not UTF-8 text.")
        checked[place] = str(text)
    return checked
