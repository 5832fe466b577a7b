"""Which files a corpus came from, and whether it lost more of their words than is usual."""

import dataclasses
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from structgen.corpora.sources import Skips

logger = logging.getLogger(__name__)

OUTSIDE_SAMPLE = "line outside the sample"


class _Loss(NamedTuple):
    """Reasons of one kind, and the greatest share of the words read that they usually take."""

    usual_share: float
    advice: str


_LOOK = "To see them, run `structgen corpus` with --dropped FILE."
# Each share lies well above the most that real files lose: 26% by age, 63% as the child's speech,
# 37% as parts of Wikipedia that are not prose, nothing by faults, and 6% for other reasons.
_ANY_SHARE = _Loss(1, "")
_OUTSIDE_AGES = _Loss(0.5, "To keep them, run `structgen corpus` with --min-age or --max-age.")
_CHILD_SPEECH = _Loss(0.9, "To keep them, run `structgen corpus` with --speakers all.")
_NOT_PROSE = _Loss(0.75, _LOOK)
_FAULTY = _Loss(0.01, _LOOK)
_NOT_WHOLE = _Loss(0.2, _LOOK)
_LOSS_BY_REASON = {
    re.compile("utterance by another speaker|earlier revision|held-out line"): _ANY_SHARE,
    re.compile("transcript of a child (over|under)"): _OUTSIDE_AGES,
    re.compile("utterance by the child"): _CHILD_SPEECH,
    re.compile("redirect|page |disambiguation|heading|back matter|table$|caption"): _NOT_PROSE,
    re.compile("category|footnote|template|formula or code|link |hidden text"): _NOT_PROSE,
}


@dataclasses.dataclass(frozen=True)
class FileRead:
    """The size is as stored, or for a member of an archive, as unpacked from it."""

    path: str
    format: str
    bytes: int


class DropReport:
    """Filled in as a corpus is read. Each format is judged alone, so none hides another's loss."""

    def __init__(self, skips: Skips) -> None:
        self.skips = skips
        self.files: list[FileRead] = []
        self.warnings: list[str] = []
        self._kept: Counter[str] = Counter()
        self._dropped: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def counted(self, lines: Iterable[str], format: str) -> Iterator[str]:
        """Passes on a reader's lines, and notes how much it keeps and drops."""
        before, kept = self.skips.words(), 0
        for line in lines:
            kept += line.count(" ") + 1  # Near enough for a share, and far faster than a split.
            yield line
        self._kept[format] += kept
        self._dropped[format] += self.skips.words() - before
        # A sample turns lines down while the reader runs, and the reader had kept those.
        del self._dropped[format][OUTSIDE_SAMPLE]

    def warn_of_unusual_losses(self, corpus_name: str) -> None:
        for format, dropped in self._dropped.items():
            words_read = self._kept[format] + dropped.total()
            for loss, reasons in self._by_loss(dropped).items():
                if (share := reasons.total() / words_read) > loss.usual_share:
                    self.warnings.append(
                        f"{corpus_name}: an unusual share of its {format} words is dropped:"
                        f" {share:.1%}, where up to {loss.usual_share:.0%} is usual. The main"
                        f" reason: {reasons.most_common(1)[0][0]}. {loss.advice}"
                    )
                    logger.warning(self.warnings[-1])

    def _by_loss(self, dropped: Counter[str]) -> dict[_Loss, Counter[str]]:
        grouped: defaultdict[_Loss, Counter[str]] = defaultdict(Counter)
        for reason, words in dropped.items():
            listed = (loss for pattern, loss in _LOSS_BY_REASON.items() if pattern.match(reason))
            loss = _FAULTY if reason in self.skips.unexpected else next(listed, _NOT_WHOLE)
            grouped[loss][reason] = words
        return grouped
