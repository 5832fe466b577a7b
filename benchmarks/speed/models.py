"""The models that the rows run, as Hugging Face folders. Each is made once."""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub

import structgen
from benchmarks.speed import trained
from benchmarks.speed.work import CHILDES, WIKIPEDIA
from structgen.families.sizes import named_architecture
from structgen.interop import loading
from structgen.interop.huggingface import write_huggingface
from structgen.interop.model import Model
from structgen.tokens import cache, vocabularies

_HUB_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")


@dataclasses.dataclass(frozen=True)
class Models:
    data: Path
    keep: Path
    smoke: bool = False
    public: bool = False  # Whether GPT-2 and RoBERTa are the published ones, which needs a network.

    def t5(self) -> str:
        name = "t5-smoke" if self.smoke else "t5-small-nl8"
        return self._saved(name, lambda: loading.load_model(name, self._pieces))

    def trained_t5(self) -> str:
        name = "t5-smoke-nl3-dm128-ff512-nh8-kv16" if self.smoke else "t5-small-nl8"
        return self._saved(
            f"{name}-trained", lambda: trained.widened(loading.load_model(self.narrow_t5()), name)
        )

    def narrow_t5(self) -> str:
        """A run, and not an export."""
        run = self.keep / ("narrow-smoke" if self.smoke else "narrow")
        if not (run / "results.json").exists():
            trained.learn_questions(self._pieces, run, 20 if self.smoke else trained.STEPS)
        return str(run)

    def small_gpt2(self) -> str:
        name = "gpt2-smoke" if self.smoke else "gpt2-smoke-nl4-dm128-ff512-nh4"
        return self._on_text(name, CHILDES, 4096, "byte-pair")

    def gpt2(self) -> str:
        if self.smoke:
            return self._on_text("gpt2-smoke", CHILDES, 4096, "byte-pair")
        if self.public:
            return _from_hub("openai-community/gpt2")
        return self._on_text("gpt2-small", WIKIPEDIA, 50_257, "byte-pair")

    def roberta(self) -> str:
        if self.smoke:
            return self._on_text("roberta-smoke", WIKIPEDIA, 1000, "masked")
        if self.public:
            return _from_hub("FacebookAI/roberta-base")
        return self._on_text("roberta-base", WIKIPEDIA, 50_265, "masked")

    @functools.cached_property
    def _pieces(self) -> Path:
        if not (folder := self.keep / "vocabulary").exists():
            structgen.train_vocabulary(self.data / CHILDES, out=folder, size=8192)
        return folder

    def _on_text(self, name: str, corpus: str, size: int, kind: str) -> str:
        def make() -> Model:
            lines = itertools.islice(structgen.open_corpus([self.data / corpus]).lines(), 10 * size)
            text = cache.TextInMemory(list(lines))
            vocabulary = vocabularies.trained_vocabulary([text], size, kind)
            architecture = named_architecture(name, vocabulary.size)
            return loading.random_model(name, architecture, vocabulary, 0)

        return self._saved(name, make)

    def _saved(self, name: str, make: Callable[[], Model]) -> str:
        if not (folder := self.keep / name).exists():
            write_huggingface(make(), folder)
        return str(folder)


def folder_of(model: str, **options: Any) -> str:
    return getattr(Models(**options), model)()


def _from_hub(name: str) -> str:
    """As a folder, so that no engine's time includes asking the hub for news."""
    paths = [huggingface_hub.hf_hub_download(name, file) for file in _HUB_FILES]
    return str(Path(paths[0]).parent)
