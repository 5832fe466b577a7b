"""structgen's data as seqio Tasks. Importing this registers the built-in ones and reads no data."""

from structgen.tasks import BUILT_IN

try:
    from seqio_tasks.corpora import register_conditions, register_corpus
    from seqio_tasks.tfds_corpora import tfds_corpus
    from seqio_tasks.transformations import register_transformation
    from seqio_tasks.vocabularies import vocabulary_of
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"seqio_tasks needs seqio and TensorFlow ({error}). Install the extra seqio, "
        'with `pip install ".[seqio]"` in a checkout.',
        name=error.name,
    ) from error

__all__ = ["register_corpus", "register_transformation", "tfds_corpus", "vocabulary_of"]

register_conditions()
for _task in BUILT_IN:
    register_transformation(_task.replace("-", "_"), _task)  # seqio allows no hyphen in a name.
