"""From downloaded files to a corpus: a reader per format, nested samples and statistics."""

from structgen.corpora.corpus import Corpus, open_corpus, open_held_out
from structgen.corpora.statistics import Statistics

__all__ = ["Corpus", "Statistics", "open_corpus", "open_held_out"]
