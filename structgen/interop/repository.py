"""The files of a Hugging Face model: in a folder, or on the hub and fetched as they are needed."""

import contextlib
import dataclasses
import logging
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from etils import epath, epy

from structgen import files
from structgen.errors import InputError

with epy.lazy_imports():
    import huggingface_hub
    from huggingface_hub import errors as hub_errors
    from huggingface_hub import utils as hub_utils

logger = logging.getLogger(__name__)

CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"
HUB_NAME = re.compile(r"[A-Za-z0-9][\w-]*/\w[\w.-]*(@\S*)?", re.ASCII)
TRAINER_CHECKPOINT = re.compile(r"checkpoint-(\d+)", re.ASCII)

_STEP = re.compile(r"(?:steps?|checkpoint|ckpt|iter)[-_]?(\d+)(k?)(?![a-z\d]|\.\d)", re.I | re.A)
_TIMEOUT_SECONDS = 15


@dataclasses.dataclass
class Repository:
    name: str  # As the user gave it.
    listing: set[str]
    folder: epath.Path | None = None  # None while the files come from the hub.
    hub_name: str | None = None  # OWNER/MODEL, with no revision.
    commit: str | None = None  # On the hub.
    is_trusted: bool = False  # Whether its Python files may be run.
    lenders: dict[str, "Repository"] = dataclasses.field(default_factory=dict)  # By file.
    folders: set[epath.Path] = dataclasses.field(default_factory=set)  # Where it was read from.

    def __contains__(self, file_name: str) -> bool:
        return file_name in self.listing

    @property
    def code_files(self) -> list[str]:
        """Those that may be run."""
        return sorted(name for name in self.listing if name.endswith(".py") and self.is_trusted)

    def borrow(self, lender: "Repository", file_names: Iterable[str]) -> None:
        """Takes these files from `lender` as if they were here."""
        self.lenders |= dict.fromkeys(file_names, lender)
        self.listing.update(self.lenders)
        self.folders |= lender.folders

    def place(self, file_name: str) -> str:
        """What errors call a file."""
        return f"{self.lenders.get(file_name, self).name.rstrip('/')}/{file_name}"

    def path(self, file_name: str) -> epath.Path:
        if file_name not in self:
            raise InputError(f"{self.place(file_name)}: is missing. Get a whole copy.")
        if lender := self.lenders.get(file_name):
            return lender.path(file_name)
        if self.folder is not None:
            return self.folder / file_name
        model, revision = split_revision(self.name)
        with _hub_errors(self.name):
            fetched = huggingface_hub.hf_hub_download(
                model, file_name, revision=self.commit or revision
            )
        # The first file fixes the commit, so that the rest belong with it.
        self.commit = epath.Path(fetched).parent.name
        self.folders.add(epath.Path(fetched).parent)
        return epath.Path(fetched)

    def is_outdated(self) -> bool:
        """Whether its name now stands for another commit: on the hub, or else in the cache."""
        if self.hub_name is None:
            return False
        try:
            return _model_info(self.name).sha != self.commit
        except (OSError, hub_utils.httpx.HTTPError):
            cached = _cached_copy(self.name, [CONFIG, ADAPTER_CONFIG])
            return cached is None or cached.commit != self.commit

    def read_bytes(self, file_name: str) -> bytes:
        with files.open_bytes(self.path(file_name)) as stream:
            return stream.read()

    def read_json(self, file_name: str) -> dict[str, Any]:
        """The object in a file, which is empty if there is no such file."""
        if file_name not in self:
            return {}
        text = "\n".join(line for _, line in files.read_lines(self.path(file_name)))
        return files.parse_json_object(text, self.place(file_name))

    def origin(self) -> dict[str, Any]:
        """For a record, once a file has been read. Checkpoints of one training share a `series`."""
        origin: dict[str, Any] = {"kind": "huggingface"}
        if self.hub_name:
            origin |= {"repository": self.hub_name, "revision": self.commit}
            revision = split_revision(self.name)[1] or ""
            step, series = step_of(revision), self.hub_name
            # A model may have several stages or seeds, each with its own steps.
            if (named := _STEP.search(revision)) and (branch := revision[: named.start()]):
                series += f"@{branch}"
        else:
            folder = files.absolute(self.name)
            named = TRAINER_CHECKPOINT.fullmatch(folder.name)
            step, series = named and int(named[1]), os.fspath(folder.parent)
        return origin if step is None else origin | {"step": step, "series": series}


def is_on_hub(name: str) -> bool:
    """Only OWNER/MODEL, with no folder OWNER here, goes online."""
    return bool(HUB_NAME.fullmatch(name)) and not epath.Path(name.partition("/")[0]).is_dir()


def split_revision(name: str) -> tuple[str, str | None]:
    model, _, revision = name.partition("@")
    return model, revision or None


def step_of(revision: str) -> int | None:
    """The step in a name such as step1000, global_step1000 or stage1-step10k-tokens4B."""
    named = _STEP.search(revision)
    return int(named[1]) * (1000 if named[2] else 1) if named else None


def open_folder(name: str, folder: epath.Path) -> Repository:
    listing = {entry.name for entry in files.contents(folder) if not entry.is_dir()}
    return Repository(name, listing, folder, folders={folder})


def open_hub(name: str, landmarks: Iterable[str]) -> Repository:
    """A model on the hub or, failing that, a cached copy that has one of the `landmarks`."""
    if name.endswith("@"):
        raise InputError(f"{name}: names no revision. Write one after the @, or drop the @.")
    with _hub_errors(name):
        try:
            found = _model_info(name)
        except (OSError, hub_utils.httpx.HTTPError):
            if (cached := _cached_copy(name, landmarks)) is None:
                raise
            logger.info("The hub did not provide %s: using the copy fetched before", name)
            return cached
    listing = {file.rfilename for file in found.siblings or [] if "/" not in file.rfilename}
    return Repository(name, listing, hub_name=split_revision(name)[0])


def _model_info(name: str) -> "huggingface_hub.ModelInfo":
    model, revision = split_revision(name)
    return huggingface_hub.model_info(model, revision=revision, timeout=_TIMEOUT_SECONDS)


def list_revisions(model: str) -> list[str]:
    """Its branches and tags on the hub."""
    with _hub_errors(model):
        references = huggingface_hub.list_repo_refs(model)
    return sorted({reference.name for reference in (*references.branches, *references.tags)})


def _cached_copy(name: str, landmarks: Iterable[str]) -> Repository | None:
    model, revision = split_revision(name)
    for landmark in landmarks:
        path = huggingface_hub.try_to_load_from_cache(model, landmark, revision=revision)
        if isinstance(path, str):
            folder = epath.Path(path).parent
            return dataclasses.replace(
                open_folder(name, folder), hub_name=model, commit=folder.name
            )
    return None


@contextlib.contextmanager
def _hub_errors(name: str) -> Iterator[None]:
    model, revision = split_revision(name)
    try:
        yield
    except hub_errors.GatedRepoError:
        raise InputError(
            f"{name}: is gated. Ask for access at https://huggingface.co/{model}, and then run"
            " `hf auth login`."
        ) from None
    except hub_errors.RevisionNotFoundError:
        raise InputError(
            f"{model}: has no revision {revision or 'main'!r} on the Hugging Face hub. Name one of"
            " its branches, tags or commits after an @."
        ) from None
    except (hub_errors.RepositoryNotFoundError, hub_errors.HFValidationError):
        raise InputError(
            f"{model}: no such folder, and no such model on the Hugging Face hub. Check the name;"
            " for a private model, run `hf auth login`."
        ) from None
    except (OSError, hub_utils.httpx.HTTPError) as error:
        # This one hides the hub's answer behind advice.
        is_wrapped = isinstance(error, hub_errors.LocalEntryNotFoundError) and error.__cause__
        first = error.__cause__ if is_wrapped else error
        cause = str(first).strip().partition("\n")[0] or type(first).__name__
        raise InputError(
            f"{name}: no such folder, and it cannot be fetched from the Hugging Face hub"
            f" ({cause}). Check the name and the connection, or name a downloaded folder."
        ) from None
