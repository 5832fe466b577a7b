"""Trees for raw text."""

from collections.abc import Iterable, Iterator

from structgen.trees.batch import Batch

DEFAULT_PARSER = "en_core_web_sm"


def with_trees(batches: Iterable[Batch], parser: str = DEFAULT_PARSER) -> Iterator[Batch]:
    """The same batches, of which those without trees get the parser's."""
    raise NotImplementedError
