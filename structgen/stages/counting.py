"""Pre-training an n-gram model: one pass of counting, which its run calls step 1."""

import dataclasses
import itertools
import logging
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from rich import filesize

from structgen import files, hosts
from structgen.errors import InputError
from structgen.eval.perplexity import HeldOutLoss
from structgen.families.ngram import NGram
from structgen.inference.ngram_model import NGramModel
from structgen.interop import loading
from structgen.interop.model import Model
from structgen.interop.starting_point import NamedModel, Start
from structgen.mixtures.held_out import HeldOut
from structgen.mixtures.parts import PackedCorpus, Packer
from structgen.ngrams import kneser_ney, storage
from structgen.settings.bindings import read_settings
from structgen.settings.schema import CausalModeling
from structgen.specs import NGramSpec
from structgen.stages import job
from structgen.stages.run_text import RunText, left_out
from structgen.tokens import batches
from structgen.tokens.order import Phase
from structgen.tokens.store import TokenStore
from structgen.training import devices
from structgen.training.metrics import Line
from structgen.training.run_folder import RunFolder

logger = logging.getLogger(__name__)

_HELD_OUT_ROWS = 64


def run_counting(spec: NGramSpec[files.PathLike], out: files.PathLike | None) -> dict[str, Any]:
    """Makes the model in `out`, unless it is there, and returns what `results.json` holds."""
    if out is None:
        raise InputError("Give --out DIR, a folder for the model.")
    if not 0 <= spec.seed < 2**32:
        raise InputError(f"--seed must be from 0 to {2**32 - 1:,}, not {spec.seed:,}.")
    devices.join_hosts()
    run = RunFolder(out)
    if not run.exists():
        loading.refuse_namesake(os.fspath(spec.start.model))
    text = RunText(spec.data, run)
    _check_text(spec, text)
    run.check(kind="pretrain")
    run.check(settings=spec.settings.deciding())
    if not (run.exists() or spec.data.edits):  # Edits may leave little of a large text.
        _check_memory(spec, text)
    start = text.prepare(NamedModel(spec.start), spec.seed, test_items={})
    if not run.exists() and spec.data.edits:
        _check_memory(spec, text)
    corpora, scored = _pack(spec, start, text)
    data = text.described(corpora, scored, [Phase(0, [len(corpus.train) for corpus in corpora])])
    sources = text.sources(corpora, start.vocabulary)
    record = job.record_of("pretrain", spec.settings, start, data, sources)
    with run.claimed(record, start.vocabulary):
        if hosts.is_primary() and not _is_done(run):
            job.keep_vocabulary_and_settings(run, start, spec.settings)
            run.write_record(run.results_file, _count(run, start, corpora, scored))
        hosts.wait_for_all("counted")
        return job.stored_results(run)


def _check_text(spec: NGramSpec[files.PathLike], text: RunText) -> None:
    if text.id_count:
        raise InputError(
            "A structural corpus has no sentences to count n-grams in. Give text, or train a"
            " decoder on it, such as lstm-small."
        )
    if len(text.parts) > 1 and any(part.rate for part in text.parts):
        raise InputError(
            f"{spec.data.task} mixes its corpora at rates, and an n-gram model counts each line"
            " once. Name the corpora with --corpus."
        )
    if spec.data.packing.lines_per_group:
        raise InputError("Packing.lines_per_group has no effect on an n-gram model. Remove it.")


def _check_memory(spec: NGramSpec[files.PathLike], text: RunText) -> None:
    """It reads no further than the first word that is too many."""
    architecture, room = spec.start.architecture, hosts.memory()
    assert isinstance(architecture, NGram)
    most = room // (architecture.order * kneser_ney.BYTES_PER_NGRAM)
    texts = (part.content for part in text.parts if not isinstance(part.content, TokenStore))
    words = itertools.accumulate(line.count(" ") + 1 for each in texts for line in each.lines())
    if any(count > most for count in words):
        raise InputError(
            f"{spec.start.model} is counted in memory, and this machine's {filesize.decimal(room)}"
            f" have room for {most:,} words. The text has more. Lower the order, or take a sample"
            " with `structgen corpus --words`."
        )


def _pack(
    spec: NGramSpec[files.PathLike], start: Start, text: RunText
) -> tuple[list[PackedCorpus], HeldOut]:
    """Only the held-out loss is taken in blocks. They are a decoder's, unless a text is shorter."""
    block = read_settings("language")[CausalModeling].length
    packer = Packer(start.vocabulary, spec.data.packing, block)
    taken = [text.tokenized(part, packer) or part for part in (*text.parts, *text.validation)]
    shortest = min(len(packer.tokens(part).tokens) for part in taken)
    return text.packed(taken, dataclasses.replace(packer, length=max(min(block, shortest), 2)))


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
    } | left_out(scored)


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
