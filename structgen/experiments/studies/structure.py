"""Pre-training on structure without words: the poster of Ju et al., and its join with the paper."""

from collections.abc import Mapping
from typing import Any

from structgen.errors import InputError, unknown
from structgen.eval.pair_suites import PAIR_SUITES
from structgen.experiments import settings, stand_ins
from structgen.experiments.draft import SMOKE_VOCAB_SIZE, Draft, Model
from structgen.experiments.experiment import Experiment, pretraining, t5_study
from structgen.experiments.plan import Checkpoint, Given, Stage
from structgen.experiments.study import Study, continued, pretrain_on_text, require_t5, variants
from structgen.stages.evaluation import evaluate
from structgen.structures import write_structures
from structgen.structures.settings import DEFAULT_TOKENS, PARSED_KINDS, resolve

_KINDS = ("random", "nested", "mixed", "constituency", "dependency")
_SUITES = ("perplexity", *PAIR_SUITES, "glue")
_SMOKE_TOKENS = 20_000


def structure() -> Experiment:
    """The poster's Table 1 and Figures 3 and 4."""
    defaults = {
        "architectures": ("gpt2-small",),
        "kinds": _KINDS,
        "tokens": DEFAULT_TOKENS,
        "vocab": "openai-community/gpt2",  # Or the size of one to train.
        "babylm.words": "all",
        "babylm.format": "",
        "pretraining_seeds": (21,),
        "controls": (),
        **pretraining("structure"),
        **pretraining("language"),
        "evaluation.step": 1500,
        "evaluation.suites": _SUITES,
        "evaluation.data": "",
        "evaluation.limit": None,
        "glue.subtasks": (),
        **settings.recipe_defaults("glue"),
    }
    smoke = {
        "architectures": ("gpt2-smoke-nl1",),
        "tokens": _SMOKE_TOKENS,
        "vocab": SMOKE_VOCAB_SIZE,
        "CausalModeling.length": 32,
        "Packing.held_out_chunks": 8,
        "structure.Packing.held_out_share": 0.05,
        "language.checkpoint_every": 10,
        "evaluation.step": 0,
        "evaluation.limit": 8,
        "glue.subtasks": ("cola",),
        "Classification.epochs": 1,
        "Classification.length": 32,
        "Classification.batch_size": 8,
    }
    return Experiment("structure", _plan_structure, defaults, smoke, "structure")


def _plan_structure(draft: Draft) -> None:
    config = draft.config
    step, language = config.evaluation.step, config.language
    if step not in (0, language.steps) and (
        step > language.steps or step % language.checkpoint_every
    ):
        raise InputError(
            f"The language stage saves no checkpoint at evaluation.step, {step:,}. Choose one that"
            " it does, or 0 for the last."
        )
    draft.note(f"The suites score step {step or language.steps:,} of the language stage.")
    for architecture in config.architectures:
        model = draft.untrained(architecture)
        if model.architecture.family != "gpt2":
            raise InputError(f"structure trains a GPT-2, such as gpt2-small; not {architecture}.")
        starts = [m for kind in config.kinds for m in _on_structure(draft, model, kind, {})]
        for start in [*starts, model]:
            for trained in _on_language(draft, start):
                for suite in config.evaluation.suites:
                    _evaluate(draft, trained, suite)


def _on_structure(draft: Draft, model: Model, kind: str, changes: Mapping[str, Any]) -> list[Model]:
    tokens = draft.capped(draft.config.tokens, _SMOKE_TOKENS, "corpus, in tokens,")
    treebank = {"treebank": _treebank(draft, kind)} if kind in PARSED_KINDS else {}
    resolve(kind, {"tokens": tokens, "treebank": kind if treebank else None})  # Only to check them.
    arguments, labels = {"kind": kind, "tokens": tokens, **treebank}, {"pretraining": kind}
    corpus = Stage("structures", f"structures/{kind}", write_structures, arguments, labels)
    is_gpt2 = model.architecture.family == "gpt2"
    recipe, phase = ("structure", {"phase": "structure"}) if is_gpt2 else ("pretrain", {})
    data = {"corpus": draft.add(corpus)}
    return continued(draft, recipe, model, kind, data, labels | phase, changes)


def _treebank(draft: Draft, kind: str) -> Stage | Given:
    if not draft.is_smoke or draft.inputs.named(kind) is not None:
        return draft.inputs.treebank(kind)
    draft.note(f"Random trees stand in for the {kind} treebank.")
    name = f"stand-ins/{kind}.{'ptb' if kind == 'constituency' else 'conllu'}"
    return draft.add(Stage("stand-in", name, stand_ins.write_treebank, {"kind": kind}))


def _on_language(draft: Draft, model: Model) -> list[Model]:
    """The second stage. An untrained model has it only as a control."""
    config, models = draft.config, []
    text = Study(draft).corpus("babylm", words=config.babylm.words, format=config.babylm.format)
    arguments: dict[str, Any] = {"held_out": _held_out(draft)}
    if config.vocab.isdecimal():
        arguments["vocab_size"] = int(config.vocab)
    else:
        arguments["vocab"] = draft.inputs.pretrained(config.vocab, "vocabulary")
    for suffix, corpus in variants(draft, model, [text]).items():
        condition = f"babylm{suffix}" if suffix else model.labels.get("pretraining", "none")
        if condition != "none" or "none" in config.controls:
            title = f"{text.title}{suffix.replace(' ', '-')}"
            labels = {"pretraining": condition, "phase": "language"}
            data = arguments | {"corpus": corpus}
            models += continued(draft, "language", model, title, data, labels)
    return models


def _held_out(draft: Draft) -> Stage | Given:
    if draft.is_smoke and draft.inputs.named("babylm-dev") is None:
        return Study(draft).corpus("babylm-dev").stage
    return draft.inputs.held_out("babylm-dev")


def _evaluate(draft: Draft, model: Model, suite: str) -> None:
    chosen = draft.config.evaluation
    if suite not in _SUITES:
        raise unknown("suite", suite, _SUITES)
    if chosen.limit == 0:
        raise InputError("There would be nothing to score. Raise evaluation.limit.")
    assert isinstance(model.source, Stage)
    scored = Checkpoint(model.source, chosen.step or draft.config.language.steps)
    arguments, resolved = {"model": scored, "suite": suite, "limit": chosen.limit}, None
    if suite == "glue":
        arguments |= settings.stage_options(draft.config, "glue", {})
        arguments["subtasks"] = arguments["subtasks"] or None
        resolved = settings.read("glue", arguments, None)
    arguments["data"] = _suite_data(draft, suite, arguments.get("subtasks"))
    name, labels = f"evaluate/{suite}_{model.title}", {**model.labels, "suite": suite}
    draft.add(Stage("evaluate", name, evaluate, arguments, labels, resolved, model.architecture))


def _suite_data(draft: Draft, suite: str, subtasks: tuple[str, ...] | None) -> Stage | Given:
    data = draft.config.evaluation.data
    if suite == "perplexity":
        return _held_out(draft)
    if data or not draft.is_smoke:
        return draft.inputs.suite(suite, data, subtasks)
    draft.note("Generated items stand in for BLiMP, its supplement, EWoK and GLUE.")
    return draft.add(Stage("stand-in", "stand-ins/suites", stand_ins.write_suites, {}))


def structure_then_syntax() -> Experiment:
    """Does pre-training on structure alone plant the hierarchical bias?"""
    study = t5_study()
    defaults = {
        "architectures": ("t5-small-nl8",),
        "kinds": _KINDS,
        "tokens": 300_000_000,  # About one pass.
        "structure_steps": study["pretrain.steps"],
        "vocab_size": 8192,
        "childes.words": ("all",),
        "childes.format": "",
        **study,
        "controls": ("none",),
    }
    smoke = {
        "architectures": ("t5-smoke-nl1",),
        "tokens": _SMOKE_TOKENS,
        "structure_steps": 20,
        "vocab_size": SMOKE_VOCAB_SIZE,
        "tasks": ("question",),
        "seeds": (1,),
    }
    return Experiment("structure-then-syntax", _plan_syntax, defaults, smoke)


def _plan_syntax(draft: Draft) -> None:
    study, config = Study(draft), draft.config
    draft.note(
        "After structure, embeddings for words are sampled from those of the ids. Compare each"
        ' kind with "random", which has as many tokens and no structure.'
    )
    for architecture in config.architectures:
        model = draft.untrained(architecture)
        require_t5(model)
        changes = {"steps": config.structure_steps}
        structured = [
            m for kind in config.kinds for m in _on_structure(draft, model, kind, changes)
        ]
        study.finetune(structured)
        for words in config.childes.words:
            text = study.corpus("childes", words=words, format=config.childes.format)
            for start in [model, *structured]:
                study.finetune(pretrain_on_text(draft, start, [text], config.vocab_size))
