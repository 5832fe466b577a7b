"""A model that no family here computes. transformers runs it, and it can only be scored."""

import dataclasses
import functools
import importlib.util
import logging
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.interop.hf_vocabulary import has_vocabulary, lend_tokenizer, read_vocabulary
from structgen.interop.huggingface import read_notes
from structgen.interop.model import Model, check_fit
from structgen.interop.names import open_repository, public_name
from structgen.interop.repository import ADAPTER_CONFIG, CONFIG, Repository
from structgen.interop.weight_files import ADAPTER_WEIGHTS, pytorch_files
from structgen.models.architecture import Architecture
from structgen.settings import schema
from structgen.settings.schema import Precision

if TYPE_CHECKING:
    from structgen.interop.hf_engine.network import TorchNetwork

logger = logging.getLogger(__name__)

ENGINE = "transformers"
Kind = Literal["causal", "masked", "encoder-decoder"]

_OBJECTIVES = {
    "causal": schema.CausalModeling,
    "masked": schema.MaskedModeling,
    "encoder-decoder": schema.SpanCorruption,
}


def _refuse_training(*_: object) -> NoReturn:
    raise InputError(
        "A model that runs through transformers can be scored, but not trained. Use one of the"
        " families that `structgen models` lists."
    )


@dataclasses.dataclass(frozen=True)
class ForeignArchitecture(Architecture):
    """As much as records and estimates need."""

    family = ENGINE

    model_type: str
    kind: Kind
    vocab_size: int
    model_dim: int
    layers: int
    context_length: int | None
    parameters: int

    network = with_vocab_size = recipe = decoding_numbers = _refuse_training  # type: ignore[assignment]

    @property
    def title(self) -> str:  # type: ignore[override]
        return f"model of the type {self.model_type}"

    @property
    def objective(self) -> type[schema.TextObjective]:  # type: ignore[override]
        return _OBJECTIVES[self.kind]

    @property
    def context(self) -> int | None:
        return self.context_length

    def record(self) -> dict[str, Any]:
        values = dataclasses.asdict(self)
        return {"family": values.pop("model_type"), "engine": ENGINE, **values}

    def count_parameters(self) -> int:
        return self.parameters

    def weights_per_token(self) -> tuple[int, int]:
        return 0, self.parameters

    def layers_per_token(self) -> tuple[int, int]:
        return 0, self.layers

    def implemented(self) -> dict[str, list[Any]]:
        return {}

    def weight_table(self) -> Iterable[Any]:
        return ()


@dataclasses.dataclass(frozen=True, kw_only=True)
class ForeignModel(Model):
    """Its `params` are empty."""

    engine = ENGINE

    architecture: ForeignArchitecture
    network: Callable[[Precision], "TorchNetwork"]  # It loads the weights, once.
    digest: str  # Of all the files that decide what it computes.

    def count_bytes(self) -> int:
        return 4 * self.architecture.parameters

    def fingerprint(self) -> str:
        return self.digest


@dataclasses.dataclass(frozen=True)
class Source:
    """A model's files, and those of any adapter that is laid over it."""

    base: Repository
    adapter: Repository | None
    reason: str  # Why no family here computes it.

    def architecture(self) -> ForeignArchitecture:
        """It fetches no weights."""
        if not all(map(importlib.util.find_spec, ["torch", "peft"] if self.adapter else ["torch"])):
            raise InputError(
                f"{self.reason}, so transformers has to run it. Install the extra, as in"
                ' pip install ".[transformers]".'
            )
        from structgen.interop.hf_engine import description

        return ForeignArchitecture(**description.describe(self.base, _folder(self.base, CONFIG)))

    def load(self) -> ForeignModel:
        # The small files come first, so that a refusal costs no large download.
        base, adapter, architecture = self.base, self.adapter, self.architecture()
        named = adapter or base
        logger.info(f"{self.reason}, so transformers runs it.")
        if adapter and has_vocabulary(adapter):
            lend_tokenizer(adapter, base)
        if vocabulary := read_vocabulary(base):
            check_fit(architecture, vocabulary, named.name, is_its_own=True)
        paths = []
        if adapter:
            weights = next((n for n in ADAPTER_WEIGHTS if n in adapter), ADAPTER_WEIGHTS[0])
            paths += [adapter.path(ADAPTER_CONFIG), adapter.path(weights)]
        paths += [base.path(name) for name in (CONFIG, *base.code_files, *pytorch_files(base))]

        from structgen.interop.hf_engine import network

        folders = _folder(base, CONFIG), adapter and _folder(adapter, ADAPTER_CONFIG)
        load = functools.partial(network.load, named.name, base, architecture.kind, *folders)
        origin = named.origin() | read_notes(base) | {"environment": network.environment()}
        if adapter:
            origin["base"] = {"name": base.name, **base.origin()}
        return ForeignModel(
            name=named.name,
            architecture=architecture,
            params={},
            vocabulary=vocabulary,
            origin=origin,
            sources=[base, named],
            network=functools.cache(load),
            digest=files.files_digest(paths),
        )


def open_source(name: str, reason: str, is_trusted: bool) -> Source:
    named = open_repository(name, "model", is_trusted)
    if ADAPTER_CONFIG not in named:
        return Source(named, None, reason)
    adapter, place = named.read_json(ADAPTER_CONFIG), named.place(ADAPTER_CONFIG)
    base_name = str(adapter.get("base_model_name_or_path") or "")
    if revision := adapter.get("revision"):
        base_name += f"@{revision}"
    if not epath.Path(base_name).is_dir():  # Early adapters name a model without its owner.
        base_name = public_name(base_name) or base_name
    try:
        base = open_repository(base_name, "model", is_trusted)
        if ADAPTER_CONFIG in base:
            raise InputError(f"{base_name} is an adapter too. Name a whole model.")
    except InputError as error:
        raise InputError(f"{place}: base_model_name_or_path cannot be used. {error}") from None
    return Source(base, named, f"{name} is an adapter of {base_name}")


def _folder(repository: Repository, config: str) -> epath.Path:
    """Where its files lie on this machine. transformers is given that, and fetches nothing."""
    if repository.folder and files.is_remote(repository.folder):
        raise InputError(f"{repository.name}: transformers reads no bucket. Copy it to a disk.")
    for name in repository.code_files:
        repository.path(name)
    return repository.path(config).parent
