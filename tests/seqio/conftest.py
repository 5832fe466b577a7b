import random

import pytest

NOUNS = ["dog", "ball", "truck", "kitten", "apple", "spoon", "blanket", "train", "duck", "shoe"]
FRAMES = ["look at the {} and the {} .", "is the {} on your {} ?", "that {} wants a big red {} !"]


@pytest.fixture(scope="session")
def speech():
    """Makes numbered utterances, so that no two chunks are the same."""

    def lines(count, seed=0):
        draw = random.Random(seed)
        return [
            f"{number} " + draw.choice(FRAMES).format(*draw.sample(NOUNS, 2))
            for number in range(count)
        ]

    return lines


@pytest.fixture(scope="session")
def corpora(tmp_path_factory, speech):
    """A folder with a.txt, b.txt and a vocabulary of both."""
    from structgen.stages.vocabulary import train_vocabulary

    folder = tmp_path_factory.mktemp("corpora")
    (folder / "a.txt").write_text("\n".join(speech(3000)))
    (folder / "b.txt").write_text("\n".join(speech(1500, seed=1)))
    train_vocabulary([folder / "a.txt", folder / "b.txt"], out=folder / "vocab", size=120)
    return folder


@pytest.fixture
def seqio(monkeypatch):
    """seqio, with registries that forget what the test adds, and TFDS kept from its bucket."""
    seqio = pytest.importorskip("seqio")
    from tensorflow_datasets.core.utils import gcs_utils

    import seqio_tasks  # noqa: F401

    monkeypatch.setattr(gcs_utils, "_is_gcs_disabled", True)
    for registry in (seqio.TaskRegistry, seqio.MixtureRegistry):
        monkeypatch.setattr(registry, "_REGISTRY", dict(registry._REGISTRY))
    return seqio


@pytest.fixture
def in_process(seqio, monkeypatch):
    """Prepares tasks in this process, to spare each test an import of TensorFlow."""
    from seqio_tasks import prepare
    from structgen.mixtures import prepared

    class Here:
        @staticmethod
        def run(command, **options):
            with pytest.MonkeyPatch.context() as patch:
                patch.syspath_prepend(".")
                for registry in (seqio.TaskRegistry, seqio.MixtureRegistry):
                    patch.setattr(registry, "_REGISTRY", dict(registry._REGISTRY))
                prepare.main(*command[3:])

    monkeypatch.setattr(prepared, "subprocess", Here)
