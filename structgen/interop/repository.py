"""The files of a Hugging Face model: in a folder, or on the hub and fetched as they are needed."""

import contextlib
import logging
from collections.abc import Iterable, Iterator
from typing import Any

import huggingface_hub
from etils import epath
from huggingface_hub import errors as hub_errors
from huggingface_hub.utils import httpx

from structgen import files
from structgen.errors import InputError

logger = logging.getLogger(__name__)

CONFIG = "config.json"

_TIMEOUT_SECONDS = 15
_NETWORK_ERRORS = (OSError, httpx.HTTPError)


class Repository:
    def __init__(self, name: str, listing: set[str], folder: epath.Path | None = None) -> None:
        self.name, self.listing = name, listing
        self.folder = folder  # None while the files come from the hub.
        self.revision: str | None = None  # The hub's commit.
        self.hub_name: str | None = None
        self.is_trusted = False  # Whether its Python files may be run.

    @property
    def code_files(self) -> list[str]:
        """Those that may be run."""
        return sorted(name for name in self.listing if name.endswith(".py") and self.is_trusted)

    def __contains__(self, file_name: str) -> bool:
        return file_name in self.listing

    def place(self, file_name: str) -> str:
        """What errors call a file."""
        return f"{self.name.rstrip('/')}/{file_name}"

    def path(self, file_name: str) -> epath.Path:
        if file_name not in self:
            raise InputError(f"{self.place(file_name)}: is missing. Get a whole copy.")
        if self.folder is not None:
            return self.folder / file_name
        with _hub_errors(self.name):
            fetched = huggingface_hub.hf_hub_download(self.name, file_name, revision=self.revision)
        # The first file fixes the commit, so that the rest belong with it.
        self.revision = epath.Path(fetched).parent.name
        return epath.Path(fetched)

    def read_bytes(self, file_name: str) -> bytes:
        with files.open_bytes(self.path(file_name)) as stream:
            return stream.read()

    def read_json(self, file_name: str) -> dict[str, Any]:
        """The object in a file, which is empty if there is no such file."""
        if file_name not in self:
            return {}
        text = "\n".join(line for _, line in files.read_lines(self.path(file_name)))
        return files.parse_json_object(text, self.place(file_name))


def open_folder(name: str, folder: epath.Path) -> Repository:
    return Repository(name, {entry.name for entry in files.contents(folder)}, folder)


def open_hub(name: str, landmarks: Iterable[str]) -> Repository:
    """A model on the hub or, failing that, a cached copy that has one of the `landmarks`."""
    with _hub_errors(name):
        try:
            siblings = huggingface_hub.model_info(name, timeout=_TIMEOUT_SECONDS).siblings or []
        except _NETWORK_ERRORS:
            if (cached := _cached_copy(name, landmarks)) is None:
                raise
            logger.info("The hub did not provide %s: using the copy fetched before", name)
            return cached
    return Repository(name, {file.rfilename for file in siblings if "/" not in file.rfilename})


def _cached_copy(name: str, landmarks: Iterable[str]) -> Repository | None:
    for landmark in landmarks:
        if isinstance(path := huggingface_hub.try_to_load_from_cache(name, landmark), str):
            repository = open_folder(name, epath.Path(path).parent)
            repository.revision = epath.Path(path).parent.name
            return repository
    return None


@contextlib.contextmanager
def _hub_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (hub_errors.RepositoryNotFoundError, hub_errors.HFValidationError):
        raise InputError(
            f"{name}: no such folder, and no such model on the Hugging Face hub. Check the name;"
            " for a private or gated model, run `hf auth login`."
        ) from None
    except _NETWORK_ERRORS as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(
            f"{name}: no such folder, and it cannot be fetched from the Hugging Face hub"
            f" ({cause}). Check the name and the connection, or name a downloaded folder."
        ) from None
