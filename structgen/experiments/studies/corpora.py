"""What a T5 is pre-trained on: sections 6 and 7 of Mueller and Linzen (2023), and a curriculum."""

from collections.abc import Mapping

from structgen.counts import parse_count
from structgen.errors import InputError
from structgen.experiments.plan import PlannedCorpus
from structgen.experiments.planning import texts
from structgen.experiments.planning.draft import Draft
from structgen.experiments.planning.experiment import Experiment, t5_study
from structgen.experiments.planning.paths import Flat
from structgen.experiments.planning.study import Study
from structgen.experiments.planning.vocabularies import SMOKE_VOCAB_SIZE
from structgen.mixtures import VOCABULARY_SIZES

_CORPORA = ("childes", "wikipedia", "simple-wikipedia", "c4")
_BEST = {"architectures": ("t5-small-nl8",), "vocab_sizes": VOCABULARY_SIZES}
_SMOKE = {"architectures": ("t5-smoke-nl1",), "vocab_sizes": (SMOKE_VOCAB_SIZE,)}
_WITH_CHILDES = {"childes": ("all",), "wikipedia": ("100M",), "c4": ("100M",)}
_SMOKE_PAIRS = {"childes.words": "10k", "wikipedia.words": "20k", "c4.words": "20k", "seeds": (1,)}


def genre() -> Experiment:
    """Table 2."""
    widths = [f"t5-{size}-nl8" for size in ("tiny", "mini", "small", "base", "large")]
    defaults = {
        "architectures": (*widths, "t5-small-nl2", "t5-small-nl4", "t5-small-nl16"),
        **_sizes({"childes": ("all",), "wikipedia": ("10M",)}),
        "childes.vocab_sizes": VOCABULARY_SIZES[:1],
        "wikipedia.vocab_sizes": VOCABULARY_SIZES,
        **t5_study(),
        "tasks": ("question",),
    }
    smoke = {
        "architectures": ("t5-smoke-nl1",),
        "childes.words": ("10k",),
        "wikipedia.words": ("20k",),
        "childes.vocab_sizes": (SMOKE_VOCAB_SIZE,),
        "wikipedia.vocab_sizes": (SMOKE_VOCAB_SIZE - 50, SMOKE_VOCAB_SIZE),
    }
    return Experiment("genre", _plan_genre, defaults, smoke, "genre")


def _plan_genre(draft: Draft) -> None:
    study = Study(draft)
    for architecture in study.settings.architectures:
        for text in _samples(study):
            for size in study.settings[text.name].vocab_sizes:
                study.finetune(study.pretrain(architecture, text, vocab_size=size))


def corpus_size() -> Experiment:
    """Figure 5."""
    sizes = ("1M", "10M", "100M", "1B")
    words = dict(zip(_CORPORA, [("1M", "all"), sizes, sizes[:3], sizes], strict=True))
    # The larger batch lets a model see all of its corpus.
    large = {"large.words": "1B", "large.batch_size": 128}
    smoke = _SMOKE | {f"{name}.words": ("10k", "20k") for name in _CORPORA}
    defaults = _BEST | _sizes(words) | large | t5_study()
    return Experiment("corpus-size", _plan_sizes, defaults, smoke | {"seeds": (1,)}, "corpus-size")


def _plan_sizes(draft: Draft) -> None:
    study, large = Study(draft), draft.config.large
    for text in _samples(study):
        words = texts.as_set(draft, text).words or 0
        is_large = not draft.is_smoke and words >= parse_count(large.words)
        changes = {"batch_size": large.batch_size} if is_large else {}
        for architecture, size in _models(study):
            study.finetune(study.pretrain(architecture, text, vocab_size=size, changes=changes))


def concatenation() -> Experiment:
    """Table 3."""
    defaults = _BEST | _sizes(_WITH_CHILDES) | t5_study()
    smoke = _SMOKE | _SMOKE_PAIRS
    return Experiment("concatenation", _plan_concatenation, defaults, smoke, "concatenation")


def _plan_concatenation(draft: Draft) -> None:
    study = Study(draft)
    for corpora in [*([text] for text in _samples(study)), *_pairs(study)]:
        for architecture, size in _models(study):
            study.finetune(study.pretrain(architecture, *corpora, vocab_size=size))


def curriculum() -> Experiment:
    """CHILDES first, which the paper proposes and does not try."""
    defaults = _BEST | _sizes(_WITH_CHILDES) | {"childes.share": 0.5} | t5_study()
    defaults["vocab_sizes"] = VOCABULARY_SIZES[:1]
    smoke = _SMOKE | _SMOKE_PAIRS | {"tasks": ("question",)}
    return Experiment("curriculum", _plan_curriculum, defaults, smoke)


def _plan_curriculum(draft: Draft) -> None:
    study, steps, share = Study(draft), draft.config.pretrain.steps, draft.config.childes.share
    if draft.values.keys() & {"pretrain.switch_step", "pretrain.rates"}:
        raise InputError("This experiment matches its schedules itself. Set childes.share instead.")
    if not (0 < share < 1 and 0 < (first := round(share * steps)) < steps):
        raise InputError(f"childes.share must leave each corpus some of the {steps:,} steps.")
    draft.note(
        f"All conditions pre-train on equally many tokens. CHILDES gives {first / steps:.0%} of"
        ' them in "then" and "mixed with", which differ in order alone, and its share of the'
        ' text in "+".'
    )
    schedules: list[Flat] = [{"switch_step": first}, {"rates": [first, steps - first]}, {}]
    for corpora in _pairs(study):
        for architecture, size in _models(study):
            for schedule in schedules:
                study.finetune(study.pretrain(architecture, *corpora, vocab_size=size, **schedule))


def _sizes(words: Mapping[str, tuple[str, ...]]) -> Flat:
    """For each corpus, the sizes of its samples, and its format if that cannot be detected."""
    return {
        f"{name}.{key}": value
        for name, sizes in words.items()
        for key, value in (("words", sizes), ("format", ""))
    }


def _samples(study: Study) -> list[PlannedCorpus]:
    return [
        study.corpus(name, words=words, format=study.settings[name].format)
        for name in _CORPORA
        if name in study.settings
        for words in study.settings[name].words
    ]


def _pairs(study: Study) -> list[list[PlannedCorpus]]:
    """CHILDES with each of the other corpora."""
    samples = _samples(study)
    others = [text for text in samples if text.name != "childes"]
    return [[first, other] for first in samples if first.name == "childes" for other in others]


def _models(study: Study) -> list[tuple[str, int]]:
    settings = study.settings
    return [(name, size) for name in settings.architectures for size in settings.vocab_sizes]
