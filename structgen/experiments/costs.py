"""Estimates of a stage's arithmetic and disk, from its settings alone."""

from structgen.eval.glue_tasks import VALIDATION_ITEMS
from structgen.eval.suite_files import PAIR_SUITES
from structgen.experiments.plan import Stage
from structgen.settings.schema import (
    CausalModeling,
    Classification,
    Optimizer,
    SpanCorruption,
    Training,
)
from structgen.tasks.generation import SIZES
from structgen.tokens.span_corruption import span_lengths

# Round figures for data that need not be there yet.
_SENTENCE_TOKENS = 20
_BYTES_PER_WORD = 6
_PREDICTION_BYTES = 70
_GLUE_TRAIN_ITEMS = 500_000
_PERPLEXITY_TOKENS = 15_000_000


def flops(stage: Stage) -> int:
    """Two for each weight that a token passes through, and six in training."""
    model, settings = stage.architecture, stage.settings
    if model is None:
        return 0
    per_input, per_output = model.weights_per_token()
    if stage.kind == "evaluate" or settings is None:
        return 2 * (per_input + per_output) * _evaluated_tokens(stage)
    inputs = outputs = _SENTENCE_TOKENS
    if SpanCorruption in settings:
        lengths = span_lengths(settings[SpanCorruption])
        inputs, outputs = lengths.inputs, lengths.targets
    elif CausalModeling in settings:
        outputs = settings[CausalModeling].length
    elif model.is_decoder:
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
    kept = len(stage.scheduled_steps if stage.kept_steps is None else stage.kept_steps)
    copies = 3 if stage.settings[Optimizer].algorithm == "adamw" else 1
    weights = 4 * copies * stage.architecture.count_parameters()
    return kept * weights + _PREDICTION_BYTES * _decoded(stage)


def _decoded(stage: Stage) -> int:
    if stage.kind != "finetune":
        return 0
    limit = stage.arguments["eval_limit"]
    examples = sum(min(size, limit or size) for split, size in SIZES.items() if split != "train")
    return len(stage.scheduled_steps) * examples


def _evaluated_tokens(stage: Stage) -> int:
    """A token that is trained on counts three times."""
    suite, limit = stage.arguments["suite"], stage.arguments["limit"]
    if suite in PAIR_SUITES:
        whole = PAIR_SUITES[suite]
        items = min(whole.items, (limit or whole.items) * len(whole.subtasks))
        return 2 * _SENTENCE_TOKENS * items
    if suite == "perplexity":
        return 512 * limit if limit else _PERPLEXITY_TOKENS
    if stage.settings is None:
        return 2 * _SENTENCE_TOKENS * (limit or SIZES["test"])
    options = stage.settings[Classification]
    trained, scored = (min(n, 11 * (limit or n)) for n in (_GLUE_TRAIN_ITEMS, VALIDATION_ITEMS))
    return options.length * (3 * options.epochs * trained + scored)
