"""Keeping the text that a plan holds out from the data that its runs share."""

import functools
import itertools
import logging
from collections.abc import Iterator, Sequence
from typing import Any

from structgen.corpora.corpus import shared_file
from structgen.errors import InputError
from structgen.experiments.inputs import Inputs
from structgen.experiments.plan import Earlier, Given, Stage, with_needs
from structgen.settings.schema import Packing

logger = logging.getLogger(__name__)

_SHARE = "held_out_share"


def spare_vocabularies(runs: Sequence[Stage], earlier: Earlier) -> None:
    """Has each vocabulary leave out the lines that any run which uses it holds out."""
    shares: dict[Stage, float] = {}
    for run in runs:
        vocabulary, is_split = run.arguments.get("vocab"), "held_out" not in run.arguments
        if run.kind == "pretrain" and run.settings and is_split and isinstance(vocabulary, Stage):
            share = run.settings[Packing].held_out_share
            shares[vocabulary] = max(share, shares.get(vocabulary, 0))
    for vocabulary, share in shares.items():
        made = earlier.inputs.get(vocabulary.name, {_SHARE: share})
        if share and _SHARE not in made:
            logger.warning(
                f"{vocabulary.name} was trained on held-out lines too, which flatters the held-out"
                " loss. The experiment keeps it. To train it without them, choose a new --out."
            )
        elif share := max(share, made.get(_SHARE, 0)):
            vocabulary.arguments[_SHARE] = share


def leaks(runs: Sequence[Stage], inputs: Inputs) -> list[str]:
    """A sentence for each file that is both scored and trained on.

    A run's own held-out text is refused instead, unless training has begun with it.
    """

    def texts(data: Any) -> Iterator[Given]:
        listed = data if isinstance(data, list) else [data]
        stages = with_needs(item for item in listed if isinstance(item, Stage))
        found = [*listed, *(source for stage in stages for source in stage.inputs)]
        return (given for given in found if given in inputs.texts)

    @functools.cache
    def leak(scored: Given, trained: Given) -> str | None:
        return shared_file(inputs.texts[scored], inputs.texts[trained])

    holders: dict[str, list[Stage]] = {}
    for run in runs:
        scored = list(texts(run.arguments.get("held_out") or run.arguments.get("data")))
        for past in with_needs([run]) if scored else ():
            corpora = (past.arguments.get(key) for key in ("corpus", "then_corpus"))
            trained = [text for data in corpora if past.is_run for text in texts(data)]
            for found in filter(None, itertools.starmap(leak, itertools.product(scored, trained))):
                holders.setdefault(found, []).extend([run] if past is run else [])
    for found, own in holders.items():
        if own and not any(run.name in inputs.earlier.inputs for run in own):
            raise InputError(f"{found} Move it out of the corpus, or hold out other text.")
    return [f"{found} Scores on it are not of held-out text." for found in holders]
