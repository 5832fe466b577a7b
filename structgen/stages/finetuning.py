"""Fine-tuning on a transformation, with test and gen decoded and scored at every checkpoint."""

import dataclasses
import logging
import statistics
from collections.abc import Iterator, Mapping
from typing import Any, Unpack, cast

from structgen import files
from structgen.errors import InputError
from structgen.eval.transformations import TARGETED_METRIC, classify, score_examples
from structgen.models.networks import Network, Params
from structgen.settings.schema import GPT2, Decoding, Examples, Training
from structgen.stages import job
from structgen.stages.encoded_examples import (
    SCORED_SPLITS,
    EncodedExamples,
    as_texts,
    check_lengths,
    encode_examples,
)
from structgen.stages.starting_point import Source, TrainingOptions
from structgen.tokens.pair_batches import JoinedPairBatches, PairBatches
from structgen.tokens.vocabulary import Vocabulary
from structgen.training.journal import Line
from structgen.training.run_folder import RunFolder
from structgen.training.trainer import Trainer
from structgen.transformations import load_splits
from structgen.transformations.reading import to_json_line

logger = logging.getLogger(__name__)


def finetune(
    model: files.PathLike,
    *,
    task: str,
    out: files.PathLike | None = None,
    data: files.PathLike | None = None,
    eval_limit: int | None = None,
    mean_from_step: int = 0,
    show: int | None = None,
    **options: Unpack[TrainingOptions],
) -> dict[str, Any]:
    """Fine-tunes `model` on `task` into `out`, or resumes that run.

    The splits are those in the folder `data`, or generated ones. The first `eval_limit` examples of
    test and gen are scored at each checkpoint, and checkpoints from `mean_from_step` on enter the
    mean. Returns the results, or with `show`, that many decoded examples.
    """
    run = job.check_destination(out, show)
    source = Source(model, options)
    settings = source.settings("finetune")
    training = settings[Training]
    if eval_limit is not None and eval_limit < 1:
        raise InputError(f"--eval-limit must be at least 1, not {eval_limit}.")
    if mean_from_step > training.steps:
        raise InputError(f"--mean-from-step is past the last step, {training.steps:,}. Lower it.")
    job.check_early("finetune", settings, run)

    splits = load_splits(task, data)
    start = source.start(settings, source.text_vocabulary(as_texts(splits["train"]), run))
    used = {"train": splits["train"]} | {name: splits[name][:eval_limit] for name in SCORED_SPLITS}
    encoded = {name: encode_examples(examples, start.vocabulary) for name, examples in used.items()}
    check_lengths(encoded, settings[Examples], settings[Decoding], start.architecture)
    pairs = JoinedPairBatches if isinstance(start.architecture, GPT2) else PairBatches
    train = encoded["train"]
    stream = pairs(train.prompts, train.targets, training.seed, training.batch_size)
    identity: dict[str, Any] = {"task": task} | {
        name: {
            "examples": len(split.examples),
            "available": len(splits[name]),
            "fingerprint": split.fingerprint,
        }
        for name, split in encoded.items()
    }
    scorer = _Scorer(task, encoded, identity, start.vocabulary, settings[Decoding], mean_from_step)
    # A place is "file:line", or says that the split was generated.
    names = {name: examples[0].place.rpartition(":")[0] for name, examples in used.items()}
    ready = job.Job(
        "finetune", start, settings, stream, identity, names, scorer.evaluate, scorer.results
    )
    return ready.run(run, options) if run else ready.examples(show or 0)


@dataclasses.dataclass(frozen=True)
class _Scorer:
    task: str
    splits: Mapping[str, EncodedExamples]
    sizes: Mapping[str, Any]
    vocabulary: Vocabulary
    decoding: Decoding
    mean_from_step: int

    def evaluate(
        self, trainer: Trainer, run: RunFolder, params: Params, step: int
    ) -> Iterator[Line]:
        for name in SCORED_SPLITS:
            split = self.splits[name]
            network = cast(Network, trainer.network)
            predictions = split.predict(
                network, params, self.vocabulary, self.decoding, trainer.mesh
            )
            run.write_text(run.predictions / f"{name}-{step}.txt", "\n".join([*predictions, ""]))
            if not (gold := run.predictions / f"{name}.jsonl").exists():
                run.write_text(gold, "".join(map(to_json_line, split.examples)))
            scores = score_examples(self.task, split.examples, predictions)
            if "hierarchical" in scores:
                pairs = zip(split.examples, predictions, strict=True)
                classes = "".join(f"{classify(self.task, *pair)}\n" for pair in pairs)
                run.write_text(run.predictions / f"{name}-{step}.classes.txt", classes)
            shown = ("sequence_accuracy", TARGETED_METRIC[self.task])
            logger.info(
                f"step {step:,}, {name}: " + ", ".join(f"{m} {scores[m]:.3f}" for m in shown)
            )
            yield {"split": name, **scores}

    def results(self, evaluations: list[Line], step: int) -> dict[str, Any]:
        checkpoints: dict[int, dict[str, Any]] = {}
        for line in map(dict, evaluations):
            at, split = line.pop("step"), line.pop("split")
            checkpoints.setdefault(at, {"step": at})[split] = line
        averaged = [scores for at, scores in checkpoints.items() if at >= self.mean_from_step]
        return {
            "task": self.task,
            "examples": {name: self.sizes[name]["examples"] for name in SCORED_SPLITS},
            "partial": any(
                self.sizes[name]["examples"] < self.sizes[name]["available"]
                for name in SCORED_SPLITS
            ),
            "checkpoints": list(checkpoints.values()),
            "mean": _mean(averaged) if averaged else None,
        }


def _mean(checkpoints: list[dict[str, Any]]) -> dict[str, Any]:
    return {"steps": [checkpoint["step"] for checkpoint in checkpoints]} | {
        split: {
            metric: statistics.fmean(checkpoint[split][metric] for checkpoint in checkpoints)
            for metric in checkpoints[0][split]
        }
        for split in SCORED_SPLITS
    }
