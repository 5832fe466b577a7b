"""Pre-training an n-gram model: one pass of counting, which its run calls step 1."""

import dataclasses
import logging
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from structgen import files, hosts
from structgen.errors import InputError
from structgen.eval.perplexity import HeldOutLoss
from structgen.families.ngram import NGram
from structgen.inference.ngram_model import NGramModel
from structgen.interop import loading
from structgen.interop.model import Model
from structgen.interop.starting_point import NamedModel, Start
from structgen.mixtures import edited, open_mixture
from structgen.mixtures.held_out import HeldOut, check_vocabulary, without_copies
from structgen.mixtures.parts import Mixture, PackedCorpus, Packer, Part, open_part
from structgen.ngrams import kneser_ney, storage
from structgen.records import RunRecord
from structgen.settings.bindings import read_settings
from structgen.settings.schema import CausalModeling
from structgen.specs import NGramSpec
from structgen.stages import run_text
from structgen.tokens import batches
from structgen.tokens.order import Phase
from structgen.tokens.vocabularies import is_vocabulary
from structgen.training import sharding
from structgen.training.journal import Line
from structgen.training.run_folder import RunFolder

logger = logging.getLogger(__name__)

_HELD_OUT_ROWS = 64


def run_counting(spec: NGramSpec[files.PathLike], out: files.PathLike | None) -> dict[str, Any]:
    """Makes the model in `out`, unless it is there, and returns what `results.json` holds."""
    if out is None:
        raise InputError("Give --out DIR, a folder for the model.")
    if not 0 <= spec.seed < 2**32:
        raise InputError(f"--seed must be from 0 to {2**32 - 1:,}, not {spec.seed:,}.")
    sharding.start_devices()
    run, text = RunFolder(out), spec.data
    if not run.exists():
        loading.refuse_namesake(os.fspath(spec.start.model))
    mixture, held_out = open_mixture(text.corpus, text.task), text.held_out
    validation = [] if held_out is None else [open_part(os.fspath(held_out), held_out=True)]
    _check_text(spec, mixture, validation)
    run.check(kind="pretrain")
    run.check(settings=spec.settings.deciding())
    run_text.check_files(validation, mixture.parts, run)
    (mixture,) = run_text.with_edits([mixture], text, spec.seed)

    source, share = NamedModel(spec.start), 0.0 if validation else text.packing.held_out_share
    start = source.start(run_text.choose_vocabulary(source, [mixture], None, share, run), run)
    check_vocabulary(start.vocabulary, mixture.parts if share else validation)
    corpora, scored = _pack(spec, start, mixture.parts, validation, run)
    record = _record(spec, start, mixture, corpora, scored)
    with run.claimed(record, start.vocabulary):
        if hosts.is_primary() and not _is_done(run):
            if not is_vocabulary(run.vocabulary):
                start.vocabulary.save(run.vocabulary)
            run.write_text(run.gin_file, spec.settings.as_gin())
            run.write_record(run.results_file, _count(run, start, corpora, scored))
        hosts.wait_for_all("counted")
        return {key: value for key, value in run.results().items() if key != "format_version"}


def _check_text(
    spec: NGramSpec[files.PathLike], mixture: Mixture, validation: Sequence[Part]
) -> None:
    if run_text.count_ids([*mixture.parts, *validation]):
        raise InputError(
            "A structural corpus has no sentences to count n-grams in. Give text, or train a"
            " decoder on it, such as lstm-small."
        )
    if len(mixture.parts) > 1 and any(part.rate for part in mixture.parts):
        raise InputError(
            f"{spec.data.task} mixes its corpora at rates, and an n-gram model counts each line"
            " once. Name the corpora with --corpus."
        )
    if spec.data.packing.lines_per_group:
        raise InputError("Packing.lines_per_group has no effect on an n-gram model. Remove it.")


def _pack(
    spec: NGramSpec[files.PathLike],
    start: Start,
    parts: Sequence[Part],
    validation: Sequence[Part],
    run: RunFolder,
) -> tuple[list[PackedCorpus], HeldOut]:
    """Only the held-out loss is taken in blocks. They are a decoder's, unless a text is shorter."""
    block = read_settings("language")[CausalModeling].length
    packer = Packer(start.vocabulary, spec.data.packing, block)
    taken = [run_text.tokenized(part, packer, run) or part for part in (*parts, *validation)]
    shortest = min(len(packer.tokens(part).tokens) for part in taken)
    packer = dataclasses.replace(packer, length=max(min(block, shortest), 2))
    corpora = [packer.corpus(part, hold_out=not validation) for part in taken[: len(parts)]]
    scored = [packer.validation(taken[-1], corpora)] if validation else corpora
    return corpora, without_copies(scored, corpora, packer, began_with_them=False)


def _record(
    spec: NGramSpec[files.PathLike],
    start: Start,
    mixture: Mixture,
    corpora: Sequence[PackedCorpus],
    scored: HeldOut,
) -> RunRecord:
    held_out = None if spec.data.held_out is None else scored.corpora[0]
    return RunRecord(
        "pretrain",
        settings=spec.settings.deciding(),
        data={
            "corpora": [corpus.describe() for corpus in corpora],
            "held_out": held_out and held_out.describe(),
            "phases": [dataclasses.asdict(Phase(0, [len(corpus.train) for corpus in corpora]))],
        },
        vocabulary=start.vocabulary.describe(),
        architecture=start.architecture.record(),
        start=start.describe(),
        origin=start.origin(),
        sources={
            "corpora": [corpus.name for corpus in corpora],
            "tasks": [spec.data.task] if spec.data.task else [],
            "held_out": held_out and held_out.name,
            **run_text.habits_of(corpora, start.vocabulary),
            **edited.recorded_edits(mixture),
        },
    )


def _is_done(run: RunFolder) -> bool:
    if not run.is_finished():
        return False
    if finding := storage.damage(run.path):
        logger.warning(f"{finding}. Making it again.")
    return not finding


def _count(
    run: RunFolder, start: Start, corpora: Sequence[PackedCorpus], scored: HeldOut
) -> dict[str, Any]:
    architecture, vocabulary = start.architecture, start.vocabulary
    assert isinstance(architecture, NGram)
    texts = [c.train.store.tokens[c.train.store.offsets[c.boundary] :] for c in corpora]
    tokens = np.concatenate(texts)
    logger.info(f"{start.name}: counting {len(tokens):,} tokens")
    tables, discounts = kneser_ney.estimate(
        tokens, architecture.order, vocabulary.size, vocabulary.eos_id
    )
    _warn_of_fallback(discounts)
    run.confirm_ownership()
    storage.write(run.path, tables)
    model = NGramModel(Model(start.name, architecture, tables.arrays(), vocabulary, {}))
    return {
        "kind": "pretrain",
        "step": 1,
        "finished": True,
        "tokens": len(tokens),
        "passes": 1.0,
        "ngrams": [
            {"listed": len(level.keys), "discounts": amounts, "are_estimated": are_estimated}
            for level, (amounts, are_estimated) in zip(tables.levels, discounts, strict=True)
        ],
        "corpora": [
            {
                "name": corpus.name,
                "share": len(text) / len(tokens),
                "tokens_seen": len(text),
                "passes": 1.0,
                "unknown_token_rate": corpus.unknown_token_rate,
            }
            for corpus, text in zip(corpora, texts, strict=True)
        ],
        "held_out": list(_held_out_losses(model, scored, run)),
        "held_out_overlap": scored.overlaps,
    } | ({run_text.COPIES: scored.copies} if any(scored.copies) else {})


def _warn_of_fallback(discounts: Sequence[kneser_ney.Discounts]) -> None:
    if orders := [f"{n}-grams" for n, each in enumerate(discounts, 1) if not each.are_estimated]:
        logger.warning(
            f"This text has too few rare {' and '.join(orders)} to estimate their discounts, so"
            f" they take KenLM's fallback, {kneser_ney.FALLBACK}. Probabilities still sum to 1."
        )


def _held_out_losses(model: NGramModel, scored: HeldOut, run: RunFolder) -> Iterator[Line]:
    evaluator = HeldOutLoss(scored.corpora, batches.causal_objective, _HELD_OUT_ROWS)
    for name in evaluator.subtasks:
        yield {"step": 1, **evaluator.log(evaluator.score(model, name), name, run, 1)}
