"""Pre-training: by span corruption, next-token prediction or masking, as its recipe says."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Unpack

from structgen import files
from structgen.edits import EditLike, read_edits
from structgen.errors import InputError
from structgen.eval.perplexity import HeldOutLoss
from structgen.eval.tasks import training_sets
from structgen.families.ngram import NGram
from structgen.interop import notes
from structgen.interop.starting_point import Start
from structgen.mixtures.parts import Mixture, PackedCorpus, Packer, Part, holds_ids
from structgen.settings.schema import (
    CausalModeling,
    MaskedModeling,
    Packing,
    SpanCorruption,
    Training,
)
from structgen.specs import Objective, TextData, TrainSpec
from structgen.stages import job, measuring, scored_sentences
from structgen.stages.counting import run_counting
from structgen.stages.options import Command, TrainingOptions
from structgen.stages.run_text import RunText, left_out
from structgen.tokens import batches, span_corruption
from structgen.tokens.masking import MaskedBatches, Masking
from structgen.tokens.order import Order, Phase
from structgen.training.metrics import Line
from structgen.training.run_folder import RunFolder

logger = logging.getLogger(__name__)


def pretrain(
    model: files.PathLike,
    *,
    out: files.PathLike | None = None,
    corpus: files.Paths = (),
    task: str | None = None,
    rates: Sequence[float] | None = None,
    then_corpus: files.Paths = (),
    then_task: str | None = None,
    switch_step: int | None = None,
    held_out: files.PathLike | None = None,
    edits: EditLike | Sequence[EditLike] = (),
    parser: str | None = None,
    show: int | None = None,
    measure: measuring.Measures = (),
    **options: Unpack[TrainingOptions],
) -> dict[str, Any]:
    """Pre-trains `model` on `corpus` or `task` into `out`, or resumes that run.

    Corpora are concatenated, or mixed at `rates`. A curriculum moves on to `then_corpus` or
    `then_task` after `switch_step` steps. `held_out` is a corpus for the held-out loss, in place of
    each corpus's first lines. `edits` change the text as in `write_corpus`, with the run's seed.
    Each `measure`, a suite or the arguments of `evaluate`, is taken at every checkpoint. Returns
    the results, or with `show`, that many decoded examples.
    """
    command = Command(model, measure, options)
    if command.family is NGram:
        schedule = {"then_corpus": then_corpus, "then_task": then_task, "switch_step": switch_step}
        others = {"rates": rates, "measure": measure, "show": show}
        _refuse_for_ngrams({**options, **schedule, **others}, is_edited=bool(edits))
    on_structure = any(map(holds_ids, files.as_paths(corpus)))
    settings = command.settings(command.family.recipe_file(command.family.recipe(on_structure)))
    data: TextData[files.PathLike] = TextData(
        settings[Packing],
        corpus=tuple(files.as_paths(corpus)),
        task=task,
        rates=rates,
        then_corpus=tuple(files.as_paths(then_corpus)),
        then_task=then_task,
        switch_step=switch_step,
        held_out=held_out,
        edits=read_edits(edits),
        parser=parser,
    )
    if command.family is NGram:
        return run_counting(command.ngram_spec(data, settings), out)
    return run_pretraining(command.spec(data, settings), out, show)


def _refuse_for_ngrams(arguments: Mapping[str, object], *, is_edited: bool) -> None:
    """All but those that choose its text and its vocabulary."""
    taken = {"vocab", "vocab_size", "gin", "gin_files"} | ({"seed"} if is_edited else set())
    for name, value in arguments.items():
        if name not in taken and value is not None and value not in ((), []):
            remedy = ", and use `structgen evaluate` afterwards" if name == "measure" else ""
            raise InputError(
                f"--{name.replace('_', '-')} has no effect on an n-gram model, which counts each"
                f" line of its text once. Drop it{remedy}."
            )


def run_pretraining(
    spec: TrainSpec[files.PathLike, TextData[files.PathLike]],
    out: files.PathLike | None,
    show: int | None = None,
) -> dict[str, Any]:
    run = job.check_destination(out, show)
    measures = measuring.requests(spec.measures, None)
    text = RunText(spec.data, run)
    spec, source = job.settle(spec, run)
    training = spec.training
    first_steps = _first_steps(len(text.phases), spec.data.switch_step, training.steps)
    job.check_early("pretrain", spec.settings, run)
    test_items = {name: scored_sentences.of_suite(each) for name, each in measures.items()}
    start = text.prepare(source, training.seed, test_items)

    length, objective = _objective(spec.objective, start)
    is_masked = isinstance(objective, Masking)
    packer = Packer(start.vocabulary, spec.data.packing, length, keeps_rest=is_masked)
    ordered = functools.partial(_order, text.phases, first_steps, training)
    taken = [text.tokenized(part, packer) for part in (*text.parts, *text.validation)]
    present = [part for part in taken if part]
    if run and len(present) < len(taken):
        return _finished(run, start, taken, packer, ordered)
    corpora, scored = text.packed(present, packer)
    order = ordered([len(corpus.train) for corpus in corpora])
    steps, batch_size = training.steps, training.batch_size
    kind = MaskedBatches if is_masked else batches.ChunkBatches
    stream = kind([c.train for c in corpora], objective, order, batch_size)
    for use in _uses(corpora, stream, steps):
        logger.info(
            f"{use['name']}: {use['chunks']:,} chunks; {use['share']:.1%} of all examples,"
            f" {use['passes']:,.2f} passes in {steps:,} steps"
        )
    data = text.described(corpora, scored, order.phases) | left_out(scored)
    names = text.sources(corpora, start.vocabulary)

    def summarize(evaluations: list[Line], step: int) -> dict[str, Any]:
        return {
            "corpora": _uses(corpora, stream, step),
            "held_out": evaluations,
            "held_out_overlap": scored.overlaps,
            **left_out(scored),
        }

    at_once = job.check_devices(training, spec.layout) if run else 1
    evaluator = HeldOutLoss(scored.corpora, objective, at_once)
    keep = functools.partial(training_sets.keep, _inherited_files(start))
    ready = job.Job(
        "pretrain", start, spec, stream, data, names, evaluator, summarize, measures, keep
    )
    return ready.run(run) if run else ready.examples(show or 0)


def _inherited_files(start: Start) -> dict[str, bytes]:
    """A fine-tuned model does not forget its task's sentences by reading other text."""
    hashes = start.model.kept_sentences if start.model else None
    return {} if hashes is None else {notes.TRAINED_SENTENCES: hashes.astype("<u8").tobytes()}


def _first_steps(phases: int, switch_step: int | None, steps: int) -> list[int]:
    if phases == 1:
        if switch_step is not None:
            raise InputError("--switch-step needs a second phase: --then-corpus or --then-task.")
        return [0]
    switch_step = steps // 2 if switch_step is None else switch_step
    if not 0 < switch_step < steps:
        raise InputError(f"--switch-step must leave each phase some of the {steps:,} steps.")
    return [0, switch_step]


def _finished(
    run: RunFolder,
    start: Start,
    parts: Sequence[Part | None],
    packer: Packer,
    ordered: Callable[[list[int]], Order],
) -> dict[str, Any]:
    """The results of a run that lacks some of its tokens, if it agrees in all else."""
    data = dict(run.record().data)
    described = [*data["corpora"], *filter(None, [data["held_out"]])]
    if len(described) != len(parts):
        raise InputError(f"{run.path}: holds a run on other corpora. Choose a new --out.")
    for part, corpus in zip(parts, described, strict=True):
        if part:
            corpus["fingerprint"] = packer.tokens(part).fingerprint
    order = ordered([corpus["train_chunks"] for corpus in data["corpora"]])
    run.check(
        data=data | {"phases": [dataclasses.asdict(phase) for phase in order.phases]},
        vocabulary=start.vocabulary.describe(),
        architecture=start.architecture.record(),
        start=start.describe(),
    )
    return job.stored_results(run)


def _objective(objective: Objective, start: Start) -> tuple[int, batches.Objective]:
    """The length of a chunk, and what is made of it."""
    if isinstance(objective, SpanCorruption):
        lengths = span_corruption.span_lengths(objective)
        return lengths.chunk, batches.span_objective(lengths, start.vocabulary)
    assert isinstance(objective, CausalModeling | MaskedModeling)
    length, context = objective.length, start.architecture.context
    if context and length > context:
        raise InputError(
            f"{type(objective).__name__}.length = {length:,} is more than the context of"
            f" {start.name}, {context:,} tokens. Lower it."
        )
    if isinstance(objective, MaskedModeling):
        masking = Masking(objective, start.vocabulary)
        return masking.chunk_length, masking
    return length, batches.causal_objective


def _order(
    phases: Sequence[Mixture], first_steps: list[int], training: Training, sizes: list[int]
) -> Order:
    members = [(phase, part) for phase in phases for part in phase.parts]
    rates = [(owner, part.rate or size) for (owner, part), size in zip(members, sizes, strict=True)]
    timetable = [
        Phase(step * training.batch_size, [rate if owner is phase else 0 for owner, rate in rates])
        for phase, step in zip(phases, first_steps, strict=True)
    ]
    return Order(sizes, training.seed, timetable)


def _uses(
    corpora: list[PackedCorpus], stream: batches.ChunkBatches, steps: int
) -> list[dict[str, Any]]:
    drawn = stream.drawn(steps)
    return [
        {
            "name": corpus.name,
            "chunks": len(corpus.train),
            "share": count / sum(drawn),
            "tokens_seen": tokens,
            "passes": count / len(corpus.train),
            "unknown_token_rate": corpus.unknown_token_rate,
        }
        for corpus, count, tokens in zip(corpora, drawn, stream.tokens_drawn(steps), strict=True)
    ]
