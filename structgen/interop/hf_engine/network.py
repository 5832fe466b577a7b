"""A model of transformers, on a GPU if PyTorch has one. It takes and gives NumPy arrays.

The rows of a call have one length, so nothing is padded: architectures differ in what padding does
to them, and some cannot mask it.
"""

import os
import warnings
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from etils import epath

from structgen.errors import InputError
from structgen.interop.hf_engine.description import auto_class
from structgen.interop.hf_engine.messages import explaining
from structgen.interop.repository import Repository
from structgen.settings.schema import Precision

# With GPT-2's vocabulary, the logits of 1,024 positions take 200 MB.
_POSITIONS_ON_CPU, _POSITIONS_ON_GPU = 1024, 4096


def _device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def environment() -> dict[str, str]:
    versions = {"transformers": transformers.__version__, "torch": str(torch.__version__)}
    return versions | {"device": _device().type}


class TorchNetwork:
    def __init__(self, name: str, model: Any) -> None:
        self._name, self._device = name, _device()
        self._model = model.to(self._device).eval()
        self.dtype: torch.dtype = model.dtype
        self.positions = _POSITIONS_ON_CPU if self._device.type == "cpu" else _POSITIONS_ON_GPU
        self.decoder_start: int | None = getattr(model.config, "decoder_start_token_id", None)

    def log_probabilities(
        self,
        inputs: np.ndarray,
        targets: np.ndarray,
        *,
        places: np.ndarray | None = None,
        decoder_inputs: np.ndarray | None = None,
        classes: Sequence[np.ndarray] = (),
    ) -> np.ndarray:
        """(rows, targets, 1 + classes): of each target, and of each class of tokens."""
        logits = self.logits(inputs, decoder_inputs)
        if places is not None:
            logits = logits.take_along_dim(self._tensor(places)[..., None], dim=1)
        logits = logits.float()
        scores = [logits.take_along_dim(self._tensor(targets)[..., None], dim=-1)[..., 0]]
        for members in classes:
            # The output's table may be padded further than the input's.
            columns = np.flatnonzero(members[: logits.shape[-1]])
            scores.append(logits[..., self._tensor(columns)].logsumexp(-1))
        return (torch.stack(scores, dim=-1) - logits.logsumexp(-1, keepdim=True)).cpu().numpy()

    def logits(self, inputs: np.ndarray, decoder_inputs: np.ndarray | None = None) -> torch.Tensor:
        return self._run(self._model, inputs, decoder_inputs, return_dict=True).logits

    def states(self, inputs: np.ndarray) -> np.ndarray:
        """(rows, layers + 1, tokens, width). An encoder-decoder gives its encoder's."""
        model = self._model.get_encoder() if self._model.config.is_encoder_decoder else self._model
        output = self._run(model, inputs, None, output_hidden_states=True, return_dict=True)
        return torch.stack(list(output.hidden_states), dim=1).float().cpu().numpy()

    def generate(
        self,
        inputs: np.ndarray,
        limit: int,
        stops: Collection[int],
        decoder_inputs: np.ndarray | None = None,
    ) -> np.ndarray:
        """Each row's greedy output. After a stop, there are only more stops."""
        options = {"max_new_tokens": limit, "eos_token_id": list(stops), "pad_token_id": min(stops)}
        if decoder_inputs is not None:
            options["decoder_start_token_id"] = self.decoder_start
        written = self._run(self._model.generate, inputs, decoder_inputs, **options)
        given = inputs if decoder_inputs is None else decoder_inputs
        return written[:, given.shape[1] :].cpu().numpy()

    def _run(
        self, method: Any, inputs: np.ndarray, decoder_inputs: np.ndarray | None, **options: Any
    ) -> Any:
        ids = self._tensor(inputs)
        if decoder_inputs is not None:
            options["decoder_input_ids"] = self._tensor(decoder_inputs)
        with explaining(self._name, "run it"), torch.no_grad():
            return method(input_ids=ids, attention_mask=torch.ones_like(ids), **options)

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array, dtype=torch.long, device=self._device)


def load(
    name: str,
    base: Repository,
    kind: str,
    folder: epath.Path,
    adapter: epath.Path | None,
    dtype: Precision,
) -> TorchNetwork:
    with explaining(base.name, "load its weights"):
        model, report = auto_class(kind).from_pretrained(
            os.fspath(folder),
            dtype=getattr(torch, dtype),
            trust_remote_code=base.is_trusted,
            weights_only=True,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # Only so that the report names them.
        )
    # transformers fills these with random numbers, and goes on.
    if lacking := sorted(
        [*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]
    ):
        raise InputError(
            f"{base.name}: lacks {len(lacking):,} of the weights of a {type(model).__name__}, or"
            f" has them in other shapes, such as {lacking[0]}. Name a model that was saved whole,"
            " with its language-modelling head."
        )
    decoder_start = getattr(
        getattr(model, "generation_config", None), "decoder_start_token_id", None
    )
    # A model's own settings may sample, search with beams, or forbid repetition.
    model.generation_config = transformers.GenerationConfig()
    network = TorchNetwork(name, _adapted(name, model, adapter) if adapter else model)
    if network.decoder_start is None:
        network.decoder_start = decoder_start
    if kind == "causal":
        _check_causal(name, network)
    return network


def _adapted(name: str, model: Any, adapter: epath.Path) -> Any:
    import peft

    with explaining(name, "load this adapter"), warnings.catch_warnings():
        # Those would keep their first values, which change nothing.
        warnings.filterwarnings("error", "Found missing adapter keys")
        adapted = peft.PeftModel.from_pretrained(model, os.fspath(adapter), torch_device="cpu")
    if adapted.active_peft_config.is_prompt_learning:
        raise InputError(
            f"{name}: puts trained tokens before a text, which scores have no place for. Name an"
            " adapter that changes weights, such as LoRA."
        )
    return adapted


def _check_causal(name: str, network: TorchNetwork) -> None:
    """Some causal classes attend both ways unless told not to, and would score what they read."""
    logits = network.logits(np.array([[3, 4, 5, 6], [3, 4, 7, 8]]))[:, :2]
    # In a mixture of experts, the later tokens do change how the earlier ones are rounded.
    rounding = max(4 * torch.finfo(network.dtype).eps, 2e-5) * logits.abs().max()
    if (logits[0] - logits[1]).abs().max() > rounding:
        raise InputError(
            f"{name}: is saved as a causal model, but each token sees those after it, so its"
            " probabilities would mean nothing. If it is a kind of BERT that was trained left to"
            " right, set is_decoder to true in its config.json."
        )
