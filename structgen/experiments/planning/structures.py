"""The structural corpora that a plan pre-trains on."""

from structgen.experiments import stand_ins
from structgen.experiments.plan import Given, PlannedCorpus, Stage
from structgen.experiments.planning import paths, values
from structgen.experiments.planning.draft import Draft
from structgen.experiments.planning.models import name_part
from structgen.specs import StructuresSpec
from structgen.structures.corpus import run_structures
from structgen.structures.settings import PARSED_KINDS, resolve

SMOKE_TOKENS = 20_000


def corpus(draft: Draft, kind: str, tokens: int, title: str) -> PlannedCorpus:
    taken = draft.take(paths.STRUCTURES)
    options, labels = dict(taken.values), taken.labels
    title += name_part({name: values.as_text(value) for name, value in sorted(options.items())})
    if "tokens" in options:
        draft.overrule(f"{paths.STRUCTURES}.tokens", tokens)
    tokens = draft.capped(options.pop("tokens", tokens), SMOKE_TOKENS, "corpus, in tokens,")
    treebank = _treebank(draft, kind) if kind in PARSED_KINDS else None
    resolve(StructuresSpec(kind, tokens, kind if treebank else None, **options))  # To check them.
    spec = StructuresSpec(kind, tokens, treebank, **options)
    cell = {"pretraining": kind, **labels}
    stage = draft.add(Stage("structures", f"structures/{title}", run_structures, spec, cell))
    return PlannedCorpus(stage, kind, title, None, labels=labels)


def _treebank(draft: Draft, kind: str) -> Stage | Given:
    if not draft.is_smoke or draft.inputs.named(kind) is not None:
        return draft.inputs.treebank(kind)
    draft.note(f"Random trees stand in for the {kind} treebank.")
    name = f"stand-ins/{kind}.{'ptb' if kind == 'constituency' else 'conllu'}"
    return draft.add(Stage("stand-in", name, stand_ins.Treebank.write, stand_ins.Treebank(kind)))
