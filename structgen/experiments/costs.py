"""Estimates of a stage's arithmetic and disk, from its settings alone."""

import math

from structgen.eval.glue_tasks import VALIDATION_ITEMS
from structgen.eval.pair_suites import PAIR_SUITES
from structgen.experiments.plan import Stage
from structgen.settings.schema import (
    T5,
    Architecture,
    CausalModeling,
    Classification,
    Optimizer,
    SpanCorruption,
    Training,
)
from structgen.tokens.span_corruption import span_lengths
from structgen.transformations.splits import SIZES

# Round figures for data that need not be there yet.
_SENTENCE_TOKENS = 20
_BYTES_PER_WORD = 6
_PREDICTION_BYTES = 70
_GLUE_TRAIN_ITEMS = 500_000
_PERPLEXITY_TOKENS = 15_000_000


def count_parameters(model: Architecture) -> int:
    """In closed form, because tracing every network of a grid would take a minute."""
    width, table = model.model_dim, model.vocab_size * model.model_dim
    if isinstance(model, T5):
        norms = (2 * model.encoder_layers + 3 * model.decoder_layers + 2) * width
        positions = 2 * model.position_buckets * model.heads
        return sum(_weights_per_token(model)) + norms + positions + table * (not model.tied_output)
    vectors = model.layers * (9 * width + model.feed_forward_dim) + 2 * width
    return sum(_weights_per_token(model)) + vectors + model.context_length * width


def flops(stage: Stage) -> int:
    """Two for each weight that a token passes through, and six in training."""
    model, settings = stage.architecture, stage.settings
    if model is None:
        return 0
    per_input, per_output = _weights_per_token(model)
    if stage.kind == "evaluate" or settings is None:
        return 2 * (per_input + per_output) * _evaluated_tokens(stage)
    inputs = outputs = _SENTENCE_TOKENS
    if SpanCorruption in settings:
        lengths = span_lengths(settings[SpanCorruption])
        inputs, outputs = lengths.inputs, lengths.targets
    elif CausalModeling in settings:
        outputs = settings[CausalModeling].length
    elif not isinstance(model, T5):
        outputs += inputs
    trained = settings[Training].steps * settings[Training].batch_size
    return (6 * trained + 2 * _decoded(stage)) * (per_input * inputs + per_output * outputs)


def disk(stage: Stage) -> int:
    """The bytes that a stage leaves in the experiment's folder."""
    if stage.kind == "corpus":
        return _BYTES_PER_WORD * (stage.arguments.get("words") or stage.labels.get("words", 0))
    if stage.kind == "structures":
        return 2 * stage.arguments["tokens"]
    if stage.kind == "evaluate" or not (stage.architecture and stage.settings):
        return 0
    kept = min(stage.arguments["keep_checkpoints"] or _checkpoints(stage), _checkpoints(stage))
    if stage.kept_steps is not None:
        kept = len(set(stage.kept_steps))
    copies = 3 if stage.settings[Optimizer].algorithm == "adamw" else 1
    weights = 4 * copies * count_parameters(stage.architecture)
    return kept * weights + _PREDICTION_BYTES * _decoded(stage)


def _weights_per_token(model: Architecture) -> tuple[int, int]:
    """The matrix entries of the encoder, and of the decoder with its output layer."""
    width, table = model.model_dim, model.vocab_size * model.model_dim
    if not isinstance(model, T5):
        return 0, model.layers * (4 * width + 2 * model.feed_forward_dim) * width + table
    attention = 4 * width * model.heads * model.head_dim
    feed_forward = (2 if model.activation == "relu" else 3) * width * model.feed_forward_dim
    encoder = model.encoder_layers * (attention + feed_forward)
    return encoder, model.decoder_layers * (2 * attention + feed_forward) + table


def _checkpoints(stage: Stage) -> int:
    return math.ceil(stage.arguments["steps"] / stage.arguments["checkpoint_every"])


def _decoded(stage: Stage) -> int:
    if stage.kind != "finetune":
        return 0
    limit = stage.arguments["eval_limit"]
    return _checkpoints(stage) * sum(min(SIZES[s], limit or SIZES[s]) for s in ("test", "gen"))


def _evaluated_tokens(stage: Stage) -> int:
    """A token that is trained on counts three times."""
    suite, limit = stage.arguments["suite"], stage.arguments["limit"]
    if suite in PAIR_SUITES:
        whole = PAIR_SUITES[suite]
        items = min(whole.items, (limit or whole.items) * len(whole.subtasks))
        return 2 * _SENTENCE_TOKENS * items
    if stage.settings is None:
        return 512 * limit if limit else _PERPLEXITY_TOKENS
    options = stage.settings[Classification]
    trained, scored = (min(n, 11 * (limit or n)) for n in (_GLUE_TRAIN_ITEMS, VALIDATION_ITEMS))
    return options.length * (3 * options.epochs * trained + scored)
