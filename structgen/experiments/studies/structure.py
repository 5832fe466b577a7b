"""Pre-training on structure without words: the poster of Ju et al., and its join with the paper."""

import dataclasses

from structgen.errors import InputError, unknown
from structgen.eval.suite_files import PAIR_SUITES
from structgen.experiments.plan import Checkpoint, Given, Input, Stage
from structgen.experiments.planning import (
    conditions,
    paths,
    scoring,
    steps,
    structures,
    texts,
    vocabularies,
)
from structgen.experiments.planning.draft import Draft
from structgen.experiments.planning.experiment import Experiment, decoder_study, t5_study
from structgen.experiments.planning.models import PlannedModel, untrained
from structgen.experiments.planning.recipes import Changes, read_recipe
from structgen.experiments.planning.study import Study
from structgen.experiments.planning.vocabularies import SMOKE_VOCAB_SIZE
from structgen.settings.schema import Packing
from structgen.specs import TextData
from structgen.stages.evaluation import SUITES
from structgen.structures.settings import DEFAULT_TOKENS

_KINDS = ("random", "nested", "mixed", "constituency", "dependency")
_SUITES = ("perplexity", *PAIR_SUITES, "glue")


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
        **decoder_study(),
        "evaluation.step": 1500,
        "evaluation.suites": _SUITES,
        "evaluation.data": "",
        "evaluation.limit": None,
        "glue.subtasks": (),
    }
    smoke = {
        "architectures": ("gpt2-smoke-nl1",),
        "tokens": structures.SMOKE_TOKENS,
        "vocab": SMOKE_VOCAB_SIZE,
        "evaluation.step": 0,
        "evaluation.limit": 8,
        "glue.subtasks": ("cola",),
    }
    return Experiment("structure", _plan_structure, defaults, smoke, "structure")


def _plan_structure(draft: Draft) -> None:
    config = draft.config
    step, language = config.evaluation.step, config.language
    for model in (untrained(draft, architecture) for architecture in config.architectures):
        if not model.architecture.is_causal:
            raise InputError(f"structure trains a decoder, such as gpt2-small; not {model.title}.")
        for start in [*_on_structures(draft, model, {}), model]:
            for trained in _on_language(draft, start):
                for suite in config.evaluation.suites:
                    _evaluate(draft, trained, suite)
    if "steps" in draft.cell.axes_in("language") and not step:
        draft.note("The suites score the last step of the language stage.")
    else:
        draft.note(f"The suites score step {step or language.steps:,} of the language stage.")


def _on_structures(draft: Draft, model: PlannedModel, changes: Changes) -> list[PlannedModel]:
    models = []
    for kind in draft.config.kinds:
        corpus = structures.corpus(draft, kind, draft.config.tokens, title=kind)
        models += steps.pretrain(draft, model, [corpus], changes=changes)
    return models


def _on_language(draft: Draft, model: PlannedModel) -> list[PlannedModel]:
    """The second stage. An untrained model has it only as a control."""
    config, models = draft.config, []
    text = Study(draft).corpus("babylm", words=config.babylm.words, format=config.babylm.format)
    text = texts.as_set(draft, text)
    is_edited = text.name in draft.shared_edits
    dev = Study(draft).corpus("babylm-dev") if is_edited else None
    heard = conditions.heard_by(draft, model, [text], dev)
    recipe = read_recipe(draft, "language", model, None)
    model, varied = model.in_cell(recipe.labels), dict(text.labels)
    if texts.is_varied(draft, text.name, "words"):
        varied["words"] = text.words or "all"
    vocabulary: vocabularies.Choice = {"transfer": recipe.transfer} if model.blank else {}
    if config.vocab.isdecimal() or f"{paths.VOCABULARY}.size" in draft.values:
        size = vocabularies.size_as_set(draft, int(config.vocab) if config.vocab.isdecimal() else 0)
        model = model.in_cell({"vocab_size": size} if vocabularies.is_size_varied(draft) else {})
        if draft.values.get(paths.IS_SHARED) or is_edited:
            vocabulary["vocab"] = vocabularies.for_pretraining(draft, model, heard[0].corpora, size)
        else:
            vocabulary["vocab_size"] = size
    else:
        vocabulary["vocab"] = draft.inputs.pretrained(config.vocab, "vocabulary")
    for each in conditions.with_shuffled(draft, model, heard):
        control, (corpus,) = each.control, each.corpora
        condition = f"babylm {control}" if control else model.labels.get("pretraining", "none")
        is_plain = not (control or model.blank)
        if not is_plain or "none" in config.controls:
            title = f"{corpus.title}-{control}" if control else corpus.title
            labels = {"pretraining": condition, "phase": "language", **each.labels, **varied}
            # All conditions have this text, so only the shuffled one counts it as its pre-training.
            names = [text.name] if control else []
            start = model.on(names, "none" if is_plain else control, each.condition)
            start = dataclasses.replace(start, held_out=each.held_out)
            held_out = each.held_out or _held_out(draft)
            measures = scoring.measures(draft, recipe, (), None, each.held_out)
            data = TextData[Input](recipe.settings[Packing], each.stages, held_out=held_out)
            spec = steps.run_spec(recipe, start, data, measures, **vocabulary)
            models += steps.continued(draft, recipe, start, spec, title, labels)
    return models


def _held_out(draft: Draft) -> Stage | Given:
    if draft.is_smoke and draft.inputs.named("babylm-dev") is None:
        return Study(draft).corpus("babylm-dev").stage
    return draft.inputs.held_out("babylm-dev")


def _evaluate(draft: Draft, model: PlannedModel, suite: str) -> None:
    chosen = draft.config.evaluation
    if suite not in SUITES:
        raise unknown("suite", suite, SUITES)
    if chosen.limit == 0:
        raise InputError("There would be nothing to score. Raise evaluation.limit.")
    assert isinstance(model.source, Stage)
    saved = model.source.scheduled_steps
    if (step := chosen.step or saved[-1]) not in saved:
        raise InputError(
            f"The language stage saves no checkpoint at evaluation.step, {step:,}. Choose one that"
            " it does, or 0 for the last."
        )
    scored = model.made_by(Checkpoint(model.source, step))
    data = (model.held_out or _held_out(draft)) if suite == "perplexity" else chosen.data
    subtasks = draft.config.glue.subtasks or None if suite == "glue" else None
    asked = scoring.asked_for(suite, data or None, subtasks, limit=chosen.limit)
    scoring.evaluate(draft, scored, asked, data_setting="--set evaluation.data")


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
        "tokens": structures.SMOKE_TOKENS,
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
        model = untrained(draft, architecture)
        structured = _on_structures(draft, model, {"steps": config.structure_steps})
        study.finetune(structured)
        for words in config.childes.words:
            text = study.corpus("childes", words=words, format=config.childes.format)
            for start in [model, *structured]:
                study.finetune(steps.pretrain(draft, start, [text], config.vocab_size))
