"""Estimates of a stage's arithmetic and disk, from its settings alone."""

from collections.abc import Mapping
from typing import Any

from structgen.eval import glue_tasks
from structgen.eval.suite_files import PAIR_SUITES
from structgen.eval.tree_projection import STUDY_SENTENCES
from structgen.experiments.plan import Stage
from structgen.settings.schema import (
    CausalModeling,
    Classification,
    Examples,
    Optimizer,
    SpanCorruption,
    Training,
)
from structgen.tasks import BUILT_IN
from structgen.tasks.generation import SIZES
from structgen.tokens.span_corruption import span_lengths

# Round figures for data that need not be there yet.
_SENTENCE_TOKENS, _SENTENCE_WORDS = 20, 12
_BYTES_PER_WORD = 6
_PREDICTION_BYTES = 70
_GLUE_TRAIN_ITEMS = {
    "boolq": 9_400,
    "cola": 8_600,
    "mnli": 390_000,
    "mrpc": 3_700,
    "multirc": 27_000,
    "qnli": 100_000,
    "qqp": 360_000,
    "rte": 2_500,
    "sst2": 67_000,
    "wsc": 550,
}
_PERPLEXITY_TOKENS = 15_000_000
_SPAN_TOKENS = 300  # In all the spans of one sentence.


def flops(stage: Stage) -> int:
    """Two for each weight that a token passes through, and six in training."""
    model, settings = stage.architecture, stage.settings
    if model is None:
        return 0
    per_input, per_output = model.weights_per_token()
    if stage.kind == "evaluate" or settings is None:
        return 2 * (per_input + per_output) * _evaluated_tokens(stage)
    has_words = Examples in settings and settings[Examples].whole_words
    inputs, outputs = lengths(stage, _SENTENCE_WORDS if has_words else _SENTENCE_TOKENS)
    trained = settings[Training].steps * settings[Training].batch_size
    own = (6 * trained + 2 * _decoded(stage)) * (per_input * inputs + per_output * outputs)
    measured = sum(map(_scored_tokens, stage.arguments.get("measure", ())))
    return own + 2 * (per_input + per_output) * measured * len(stage.scheduled_steps)


def lengths(run: Stage, sentence: int = _SENTENCE_TOKENS) -> tuple[int, int]:
    """The input and output tokens of a training example."""
    assert run.settings
    if SpanCorruption in run.settings:
        spans = span_lengths(run.settings[SpanCorruption])
        return spans.inputs, spans.targets
    if CausalModeling in run.settings:
        return sentence, run.settings[CausalModeling].length
    return sentence, 2 * sentence if run.architecture and run.architecture.is_decoder else sentence


def steps(run: Stage) -> int:
    """The updates that it makes, at most."""
    if run.settings is None:
        return 0
    if Training in run.settings:
        return run.settings[Training].steps
    options = run.settings[Classification]
    return options.epochs * _glue_items(run) // options.batch_size


def is_task(evaluation: Stage) -> bool:
    suite = evaluation.arguments["suite"]
    return not isinstance(suite, str) or suite in BUILT_IN


def disk(stage: Stage, kept: int | None = None) -> int:
    """The bytes that a stage leaves. `kept` is the number of its checkpoints, once known."""
    if stage.kind == "corpus":
        return _BYTES_PER_WORD * (stage.arguments.get("words") or stage.labels.get("words", 0))
    if stage.kind == "structures":
        return 2 * stage.arguments["tokens"]
    if stage.kind == "evaluate" or not (stage.architecture and stage.settings):
        return 0
    if kept is None:
        kept = len(stage.scheduled_steps if stage.kept_steps is None else stage.kept_steps)
    copies = 3 if stage.settings[Optimizer].algorithm == "adamw" else 1
    weights = 4 * copies * stage.architecture.count_parameters()
    return kept * weights + _PREDICTION_BYTES * _decoded(stage)


def _decoded(stage: Stage) -> int:
    if stage.kind != "finetune":
        return 0
    limit = stage.arguments["eval_limit"]
    examples = sum(min(size, limit or size) for split, size in SIZES.items() if split != "train")
    return len(stage.scheduled_steps) * examples * (1 + len(stage.arguments.get("with_tasks", ())))


def _scored_tokens(arguments: Mapping[str, Any]) -> int:
    suite, limit = arguments["suite"], arguments.get("limit")
    if suite in PAIR_SUITES:
        whole = PAIR_SUITES[suite]
        each = whole.items // len(whole.subtasks)
        subtasks = arguments.get("subtasks") or whole.subtasks
        return 2 * _SENTENCE_TOKENS * min(each, limit or each) * len(subtasks)
    if suite == "perplexity":
        return 512 * limit if limit else _PERPLEXITY_TOKENS
    if suite == "tree-projection":
        return _SPAN_TOKENS * (limit or STUDY_SENTENCES)
    return 2 * _SENTENCE_TOKENS * (limit or SIZES["test"])


def _evaluated_tokens(stage: Stage) -> int:
    """A token that is trained on counts three times."""
    if stage.settings is None:
        return _scored_tokens(stage.arguments)
    options = stage.settings[Classification]
    return 3 * options.epochs * _glue_items(stage) * options.length


def _glue_items(stage: Stage) -> int:
    """Those that its classifiers are trained on."""
    chosen = {name.lower() for name in stage.arguments.get("subtasks") or glue_tasks.TASKS}
    trained = {task.trained_as or name for name, task in glue_tasks.TASKS.items() if name in chosen}
    sizes = (_GLUE_TRAIN_ITEMS[name] for name in trained)
    return sum(min(size, stage.arguments["limit"] or size) for size in sizes)
