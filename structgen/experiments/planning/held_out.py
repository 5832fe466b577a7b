"""Keeping the text that a plan holds out from the data that its runs share."""

import functools
import itertools
from collections.abc import Iterator, Sequence

from structgen.corpora.corpus import shared_file
from structgen.errors import InputError
from structgen.experiments.plan import Given, Stage, with_needs
from structgen.experiments.planning.inputs import Inputs
from structgen.specs import CorpusSpec, EvaluateSpec


def leaks(runs: Sequence[Stage], inputs: Inputs) -> list[str]:
    """A sentence for each file that is both scored and trained on.

    A run's own held-out text is refused instead, unless training has begun with it.
    """

    def texts(data: object) -> Iterator[Given]:
        listed = data if isinstance(data, tuple) else (data,)
        stages = with_needs(item for item in listed if isinstance(item, Stage))
        sources = [*listed, *(source for stage in stages for source in stage.inputs)]
        return (given for given in sources if given in inputs.texts)

    @functools.cache
    def leak(scored: Given, trained: Given) -> str | None:
        return shared_file(inputs.texts[scored], inputs.texts[trained])

    holders: dict[str, list[Stage]] = {}
    for run in runs:
        scored = [] if _is_set_aside(data := _scored_on(run)) else list(texts(data))
        for past in with_needs([run]) if scored else ():
            trained = [text for data in _trained_on(past) for text in texts(data)]
            for fault in filter(None, itertools.starmap(leak, itertools.product(scored, trained))):
                holders.setdefault(fault, []).extend([run] if past is run else [])
    for fault, holding in holders.items():
        if holding and not any(run.name in inputs.earlier.inputs for run in holding):
            raise InputError(f"{fault} Move it out of the corpus, or hold out other text.")
    return [f"{fault} Scores on it are not of held-out text." for fault in holders]


def _is_set_aside(data: object) -> bool:
    """Whether it is the first lines of an edited corpus, which its conditions leave out."""
    spec = data.spec if isinstance(data, Stage) else None
    return isinstance(spec, CorpusSpec) and spec.part == "held-out"


def _scored_on(run: Stage) -> object:
    if isinstance(run.spec, EvaluateSpec):
        return run.scoring.data
    return run.text.held_out if run.text else None


def _trained_on(stage: Stage) -> tuple[object, ...]:
    return (stage.text.corpus, stage.text.then_corpus) if stage.text else ()
