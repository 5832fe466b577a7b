"""Estimates of a stage's arithmetic and disk, from its settings alone."""

import math

from structgen.eval.glue import glue_tasks
from structgen.eval.measures.tree_projection import STUDY_SENTENCES
from structgen.eval.suite_files import PAIR_SUITES
from structgen.experiments import stand_ins
from structgen.experiments.plan import Input, Stage
from structgen.families.ngram import NGram
from structgen.settings.schema import (
    CausalModeling,
    Classification,
    Examples,
    MaskedModeling,
    Optimizer,
    Packing,
    SpanCorruption,
    Training,
)
from structgen.specs import CorpusSpec, StructuresSpec, SuiteSpec, TaskData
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
    if model is None or isinstance(model, NGram):
        return 0
    per_input, per_output = model.weights_per_token()
    # A masked model reads a sentence once for each of its tokens.
    passes = _SENTENCE_WORDS if model.objective is MaskedModeling else 1
    per_scored_token = 2 * (passes * per_input + per_output)
    if settings is None:
        return per_scored_token * _evaluated_tokens(stage)
    if stage.kind == "evaluate":
        return 2 * (per_input + per_output) * _evaluated_tokens(stage)
    has_words = Examples in settings and settings[Examples].whole_words
    inputs, outputs = lengths(stage, _SENTENCE_WORDS if has_words else _SENTENCE_TOKENS)
    trained = settings[Training].steps * settings[Training].batch_size
    updates = (6 * trained + 2 * _decoded(stage)) * (per_input * inputs + per_output * outputs)
    measured = sum(map(_scored_tokens, stage.training.measures))
    return updates + per_scored_token * measured * len(stage.scheduled_steps)


def lengths(run: Stage, sentence: int = _SENTENCE_TOKENS) -> tuple[int, int]:
    """The input and output tokens of a training example."""
    assert run.settings
    if SpanCorruption in run.settings:
        spans = span_lengths(run.settings[SpanCorruption])
        return spans.inputs, spans.targets
    if CausalModeling in run.settings:
        return sentence, run.settings[CausalModeling].length
    if MaskedModeling in run.settings:
        masking = run.settings[MaskedModeling]
        is_by_line = run.settings[Packing].lines_per_group == 1
        tokens = min(sentence, masking.length) if is_by_line else masking.length
        return tokens, math.ceil(masking.rate * tokens)
    return sentence, 2 * sentence if run.architecture and run.architecture.is_causal else sentence


def steps(run: Stage) -> int:
    """The updates that it makes, at most."""
    if run.settings is None:
        return 0
    if Training in run.settings:
        return run.settings[Training].steps
    options = run.settings[Classification]
    return options.epochs * _glue_items(run) // options.batch_size


def is_task(evaluation: Stage) -> bool:
    suite = evaluation.scoring.suite
    return not isinstance(suite, str) or suite in BUILT_IN


def disk(stage: Stage, kept: int | None = None) -> int:
    """The bytes that a stage leaves. `kept` is the number of its checkpoints, once known."""
    if stage.kind == "corpus":
        spec = stage.spec
        words = spec.words if isinstance(spec, CorpusSpec | stand_ins.Text) else None
        return _BYTES_PER_WORD * (words or stage.labels.get("words", 0))
    if isinstance(stage.spec, StructuresSpec):
        return 2 * (stage.spec.tokens or 0)
    if stage.kind == "evaluate" or not (stage.architecture and stage.settings):
        return 0
    if kept is None:
        kept = len(stage.scheduled_steps if stage.kept_steps is None else stage.kept_steps)
    copies = 3 if stage.settings[Optimizer].algorithm == "adamw" else 1
    weights = 4 * copies * stage.architecture.count_parameters()
    return kept * weights + _PREDICTION_BYTES * _decoded(stage)


def _decoded(stage: Stage) -> int:
    if not isinstance(data := stage.training.data, TaskData):
        return 0
    limit = data.eval_limit
    examples = sum(min(size, limit or size) for split, size in SIZES.items() if split != "train")
    return len(stage.scheduled_steps) * examples * (1 + len(data.with_tasks))


def _scored_tokens(scoring: SuiteSpec[Input]) -> int:
    suite, limit = scoring.suite, scoring.limit
    if isinstance(suite, str) and suite in PAIR_SUITES:
        whole = PAIR_SUITES[suite]
        each = whole.items // len(whole.subtasks)
        subtasks = scoring.subtasks or whole.subtasks
        return 2 * _SENTENCE_TOKENS * min(each, limit or each) * len(subtasks)
    if suite == "perplexity":
        return 512 * limit if limit else _PERPLEXITY_TOKENS
    if suite == "tree-projection":
        return _SPAN_TOKENS * (limit or STUDY_SENTENCES)
    return 2 * _SENTENCE_TOKENS * (limit or SIZES["test"])


def _evaluated_tokens(stage: Stage) -> int:
    """A token that is trained on counts three times."""
    if stage.settings is None:
        return _scored_tokens(stage.scoring)
    options = stage.settings[Classification]
    return 3 * options.epochs * _glue_items(stage) * options.length


def _glue_items(stage: Stage) -> int:
    """Those that its classifiers are trained on."""
    chosen = {name.lower() for name in stage.scoring.subtasks or glue_tasks.TASKS}
    trained = {task.trained_as or name for name, task in glue_tasks.TASKS.items() if name in chosen}
    sizes = (_GLUE_TRAIN_ITEMS[name] for name in trained)
    return sum(min(size, stage.scoring.limit or size) for size in sizes)
