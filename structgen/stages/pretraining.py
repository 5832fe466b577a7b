"""Pre-training: by span corruption or next-token prediction, as the settings of its recipe say."""

import dataclasses
import functools
import logging
import os
from collections.abc import Callable, Sequence
from typing import Any, Unpack

from structgen import files
from structgen.errors import InputError
from structgen.eval.perplexity import HeldOutLoss
from structgen.eval.tasks import training_sets
from structgen.interop import habits_read, notes
from structgen.interop.starting_point import NamedModel, Start
from structgen.mixtures import open_mixture
from structgen.mixtures.held_out import (
    check_vocabulary,
    leaked_files,
    training_text,
    without_copies,
)
from structgen.mixtures.parts import Mixture, PackedCorpus, Packer, Part, holds_ids, open_part
from structgen.settings.schema import CausalModeling, Packing, SpanCorruption, Training
from structgen.specs import Objective, TextData, TrainSpec
from structgen.stages import job, measuring
from structgen.stages.options import Command, TrainingOptions
from structgen.tokens import batches, habits, span_corruption
from structgen.tokens.habits import Habits
from structgen.tokens.order import Order, Phase
from structgen.tokens.store import TokenStore
from structgen.tokens.vocabulary import SENTINELS, IdVocabulary, Vocabulary
from structgen.training.journal import Line
from structgen.training.recorded_tokens import tokens_for
from structgen.training.run_folder import RunFolder, conventions_of

logger = logging.getLogger(__name__)

_COPIES = "held_out_copies"  # In a record, the held-out lines that were left out.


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
    show: int | None = None,
    measure: measuring.Measures = (),
    **options: Unpack[TrainingOptions],
) -> dict[str, Any]:
    """Pre-trains `model` on `corpus` or `task` into `out`, or resumes that run.

    Corpora are concatenated, or mixed at `rates`. A curriculum moves on to `then_corpus` or
    `then_task` after `switch_step` steps. `held_out` is a corpus for the held-out loss, in place of
    each corpus's first lines. Each `measure`, a suite or the arguments of `evaluate`, is taken at
    every checkpoint. Returns the results, or with `show`, that many decoded examples.
    """
    command = Command(model, measure, options)
    on_structure = any(map(holds_ids, files.as_paths(corpus)))
    settings = command.settings(command.family.recipe(on_structure))
    data: TextData[files.PathLike] = TextData(
        settings[Packing],
        corpus=tuple(files.as_paths(corpus)),
        task=task,
        rates=rates,
        then_corpus=tuple(files.as_paths(then_corpus)),
        then_task=then_task,
        switch_step=switch_step,
        held_out=held_out,
    )
    return run_pretraining(command.spec(data, settings), out, show)


def run_pretraining(
    spec: TrainSpec[files.PathLike, TextData[files.PathLike]],
    out: files.PathLike | None,
    show: int | None = None,
) -> dict[str, Any]:
    run = job.check_destination(out, show)
    measures = measuring.requests(spec.measures, None)
    spec, source = job.settle(spec, run)
    text, training = spec.data, spec.training
    phases = [open_mixture(text.corpus, text.task, text.rates)]
    if text.then_corpus or text.then_task:
        phases.append(open_mixture(text.then_corpus, text.then_task))
    parts = [part for phase in phases for part in phase.parts]
    held_out = text.held_out
    validation = [] if held_out is None else [open_part(os.fspath(held_out), held_out=True)]
    id_count = _id_count([*parts, *validation])
    first_steps = _first_steps(len(phases), text.switch_step, training.steps)
    job.check_early("pretrain", spec.settings, run)
    _check_files(validation, parts, run)

    share = 0.0 if validation else text.packing.held_out_share
    start = source.start(_vocabulary(source, phases, id_count, share, run), run)
    check_vocabulary(start.vocabulary, parts if share else validation)
    length, objective = _objective(spec.objective, start)
    packer = Packer(start.vocabulary, text.packing, length)
    ordered = functools.partial(_order, phases, first_steps, training)
    taken = [_tokenized(part, packer, run) for part in (*parts, *validation)]
    present = [part for part in taken if part]
    if run and len(present) < len(taken):
        return _finished(run, start, taken, packer, ordered)
    corpora = [packer.corpus(part, hold_out=not validation) for part in present[: len(parts)]]
    scored = [packer.validation(present[-1], corpora)] if validation else corpora
    began_with_them = not conventions_of(run).drops_held_out_copies
    clean = without_copies(scored, corpora, packer, began_with_them=began_with_them)
    copies = {_COPIES: clean.copies} if any(clean.copies) else {}
    order = ordered([len(corpus.train) for corpus in corpora])
    steps, batch_size = training.steps, training.batch_size
    stream = batches.ChunkBatches([c.train for c in corpora], objective, order, batch_size)
    for use in _uses(corpora, stream, steps):
        logger.info(
            f"{use['name']}: {use['chunks']:,} chunks; {use['share']:.1%} of all examples,"
            f" {use['passes']:,.2f} passes in {steps:,} steps"
        )
    data = {
        "corpora": [corpus.describe() for corpus in corpora],
        "held_out": scored[0].describe() if validation else None,
        "phases": [dataclasses.asdict(phase) for phase in order.phases],
        **copies,
    }
    names = {
        "corpora": [part.name for part in parts],
        "tasks": [name for name in (text.task, text.then_task) if name],
        "held_out": validation[0].name if validation else None,
        **({} if id_count else _habits(corpora, start.vocabulary)),
    }

    def summarize(evaluations: list[Line], step: int) -> dict[str, Any]:
        uses = _uses(corpora, stream, step)
        return {
            "corpora": uses,
            "held_out": evaluations,
            "held_out_overlap": clean.overlaps,
        } | copies

    at_once = job.check_devices(training, spec.layout) if run else 1
    evaluator = HeldOutLoss(clean.corpora, objective, at_once)
    keep = functools.partial(training_sets.keep, _inherited_files(start))
    ready = job.Job(
        "pretrain", start, spec, stream, data, names, evaluator, summarize, measures, keep
    )
    return ready.run(run) if run else ready.examples(show or 0)


def _habits(corpora: Sequence[PackedCorpus], vocabulary: Vocabulary) -> dict[str, list[Habits]]:
    """Kept with the run, so that items can be written like its text wherever it is evaluated."""
    return {habits_read.KEY: [habits.of_tokens(c.train.store, vocabulary) for c in corpora]}


def _inherited_files(start: Start) -> dict[str, bytes]:
    """A fine-tuned model does not forget its task's sentences by reading other text."""
    hashes = start.model.kept_sentences if start.model else None
    return {} if hashes is None else {notes.TRAINED_SENTENCES: hashes.astype("<u8").tobytes()}


def _id_count(parts: Sequence[Part]) -> int | None:
    """How many ids a structural corpus draws from, or None for text."""
    contents = (part.content for part in parts)
    counts = {c.vocabulary_size if isinstance(c, TokenStore) else None for c in contents}
    if len(counts) > 1:
        raise InputError(
            "One run has one vocabulary, so a structural corpus mixes only with others of as many"
            " ids. Pre-train on it first, then give that run as the model for the next corpus."
        )
    return counts.pop()


def _first_steps(phases: int, switch_step: int | None, steps: int) -> list[int]:
    if phases == 1:
        if switch_step is not None:
            raise InputError("--switch-step needs a second phase: --then-corpus or --then-task.")
        return [0]
    switch_step = steps // 2 if switch_step is None else switch_step
    if not 0 < switch_step < steps:
        raise InputError(f"--switch-step must leave each phase some of the {steps:,} steps.")
    return [0, switch_step]


def _check_files(validation: Sequence[Part], parts: Sequence[Part], run: RunFolder | None) -> None:
    """Refuses a held-out file among the training files, unless the run has begun that way."""
    for leak in leaked_files(validation, parts):
        if conventions_of(run).keeps_held_out_apart:
            raise InputError(f"{leak} Move it out of the corpus, or hold out other text.")
        logger.warning(
            f"{leak} The run began that way, so its held-out loss is partly or wholly a training"
            " loss. To redo it, move the file out of the corpus and choose a new --out."
        )


def _vocabulary(
    source: NamedModel,
    phases: Sequence[Mixture],
    id_count: int | None,
    share: float,
    run: RunFolder | None,
) -> Vocabulary:
    if id_count is not None:
        if source.spec.vocab or source.spec.vocab_size:
            raise InputError("A structural corpus is ids already. Drop --vocab and --vocab-size.")
        return IdVocabulary(id_count, 0 if source.architecture.is_causal else SENTINELS)
    parts = (part.content for phase in phases for part in phase.parts)
    texts = [training_text(text, share) for text in parts if not isinstance(text, TokenStore)]
    brought = [phase.vocabulary for phase in phases if phase.vocabulary is not None]
    chosen = source.model or source.spec.vocab or source.spec.vocab_size
    if not chosen and len({getattr(each, "fingerprint", each) for each in brought}) > 1:
        raise InputError(
            "One run has one vocabulary, and the two tasks ask for different ones. Choose tasks"
            " that agree, or decide with --vocab or --vocab-size."
        )
    vocabulary = source.text_vocabulary(texts, run, brought[-1] if brought else None)
    used = (vocabulary.fingerprint, vocabulary.requested_size)
    if chosen and any(getattr(each, "fingerprint", each) not in used for each in brought):
        logger.warning("The model's vocabulary, or the one asked for, replaces the task's own.")
    is_given = source.spec.vocab or (source.model and source.model.vocabulary is vocabulary)
    saw_held_out = share and not conventions_of(run).keeps_held_out_apart
    if saw_held_out and vocabulary.requested_size and not is_given:
        logger.warning(
            "The run keeps its vocabulary, which was trained on its held-out lines too and flatters"
            " the held-out loss. To train it without them, choose a new --out."
        )
    return vocabulary


def _tokenized(part: Part, packer: Packer, run: RunFolder | None) -> Part | None:
    """`part` with the tokens that `run` takes for it; None if it can do without them."""
    if isinstance(part.content, TokenStore):
        return part
    end_lines = packer.settings.end_lines
    tokens = tokens_for(run, part.content, part.name, packer.vocabulary, end_lines=end_lines)
    return None if tokens is None else dataclasses.replace(part, content=tokens)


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
    results = run.results()
    return {key: value for key, value in results.items() if key != "format_version"}


def _objective(objective: Objective, start: Start) -> tuple[int, batches.Objective]:
    """The length of a chunk, and what is made of it."""
    if isinstance(objective, SpanCorruption):
        lengths = span_corruption.span_lengths(objective)
        return lengths.chunk, batches.span_objective(lengths, start.vocabulary)
    assert isinstance(objective, CausalModeling)
    length, context = objective.length, start.architecture.context
    if context and length > context:
        raise InputError(
            f"CausalModeling.length = {length:,} is more than the context of {start.name},"
            f" {context:,} tokens. Lower it."
        )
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


def _uses(corpora: list[PackedCorpus], stream: batches.Batches, steps: int) -> list[dict[str, Any]]:
    drawn = stream.drawn(steps)
    return [
        {
            "name": corpus.name,
            "chunks": len(corpus.train),
            "share": count / sum(drawn),
            "tokens_seen": count * corpus.train.length,
            "passes": count / len(corpus.train),
            "unknown_token_rate": corpus.unknown_token_rate,
        }
        for corpus, count in zip(corpora, drawn, strict=True)
    ]
