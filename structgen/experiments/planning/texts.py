"""The corpora that a plan pre-trains on: samples of text, their shuffled controls, structures."""

import dataclasses
import random
import re
from collections.abc import Mapping, Sequence
from typing import Any, Generic

from structgen import files
from structgen.conditions import EDITS, UNEDITED
from structgen.corpora import open_corpus
from structgen.corpora.transcripts import parse_age
from structgen.counts import parse_count
from structgen.edits import Edit, read_edits
from structgen.errors import InputError
from structgen.eval.marks import FAR_SMALLER, WHOLE_CORPORA
from structgen.experiments import edited_corpora, stand_ins
from structgen.experiments.plan import CorpusRequest, Given, PlannedCorpus, Shortfall, Stage
from structgen.experiments.planning import paths, values
from structgen.experiments.planning.axes import Axis, Labels
from structgen.experiments.planning.draft import Draft
from structgen.experiments.planning.models import PlannedModel, name_part, slug
from structgen.specs import CorpusSpec, EditSpec, Source, Spec, StructuresSpec
from structgen.structures import write_structures
from structgen.structures.settings import PARSED_KINDS, resolve
from structgen.tasks.english_clauses import TRANSFORM_TAG

SMOKE_WORDS = 20_000
SMOKE_TOKENS = 20_000


@dataclasses.dataclass(frozen=True)
class Shuffled(Spec, Generic[Source]):
    """The same lines, each with its words in a random order."""

    corpus: Source

    def write(self: "Shuffled[str]", out: files.PathLike) -> None:
        rng = random.Random("shuffled words")
        with files.writing(out) as stream:
            for line in open_corpus([self.corpus]).lines():
                # Python keeps the stream of `random` across versions, but not that of `shuffle`.
                words = sorted(line.split(), key=lambda _: rng.random())
                stream.write(f"{' '.join(words)}\n".encode())


def corpus(draft: Draft, request: CorpusRequest) -> PlannedCorpus:
    name, asked = request.name, request.words
    title = f"{slug(name)}-{abbreviated(asked)}{name_part(_as_written(request))}"
    if request.edits is not None:
        return _edited(draft, request, title + _edits_in_a_name(draft, request))
    path = f"corpus/{title}.txt"
    count = asked and draft.capped(asked, SMOKE_WORDS, "corpus, in words,")
    if draft.is_smoke and draft.inputs.named(name) is None:
        draft.note(f"Generated text stands in for {name}.")
        words: int | None = count or SMOKE_WORDS
        spec = stand_ins.Text(name, count or SMOKE_WORDS, _other_tasks(draft))
        stage = Stage("corpus", path, stand_ins.Text.write, spec)
    else:
        reading = {option: _as_read(option, value) for option, value in request.options.items()}
        format = reading.pop("format", request.format)
        reading.pop("parser", None)
        source, words = draft.inputs.text(name, format, count, path, **reading)
        if draft.is_smoke and words and words > SMOKE_WORDS:
            count = words = draft.capped(words, SMOKE_WORDS, "corpus, in words,")
        elif source in draft.inputs.read_earlier and path in draft.inputs.earlier.inputs:
            count = draft.inputs.earlier.inputs[path]["words"]  # It may have been capped.
        sample = CorpusSpec(source, format, count, **reading)
        stage = Stage("corpus", path, edited_corpora.write_text, sample)
        if words and not source.missing:
            stage.shortfall = _shortfall(draft, request, words)
    size = {"words": known} if (known := asked or words) else {}
    stage.labels = {"pretraining": name, **size}
    return PlannedCorpus(draft.add(stage), name, title, asked or words, request)


def _edited(draft: Draft, request: CorpusRequest, title: str) -> PlannedCorpus:
    """It reads the user's files, and not a sample's text, which would have lost their trees."""
    name, asked, path = request.name, request.words, f"corpus/{title}.txt"
    count = asked and draft.capped(asked, SMOKE_WORDS, "corpus, in words,")
    reading = {option: _as_read(option, value) for option, value in request.options.items()}
    format, seed = reading.pop("format", request.format), reading.pop("seed", 0)
    parser = reading.pop("parser", None)
    source: Stage | Given
    if draft.is_smoke and draft.inputs.named(name) is None:
        draft.note(f"Generated text stands in for {name}.")
        words: int | None = count or SMOKE_WORDS
        trees = stand_ins.ParsedText(name, 2 * SMOKE_WORDS)
        source = draft.add(
            Stage("stand-in", f"stand-ins/{slug(name)}.conllu", stand_ins.ParsedText.write, trees)
        )
        count, format, reading = words, None, {}
    else:
        source, words = draft.inputs.text(name, format, count, **reading)
        if draft.is_smoke and words and words > SMOKE_WORDS:
            count = words = draft.capped(words, SMOKE_WORDS, "corpus, in words,")
    if request.part == "held-out":
        count = words = None
    edits = tuple(_with_files(draft, edit) for edit in request.edits or ())
    editing: Any = {"edits": edits, "is_control": request.is_control, "part": request.part}
    spec = CorpusSpec(source, format, count, seed, parser=parser, **reading, **editing)
    size = {"words": known} if (known := asked or words) else {}
    stage = Stage("corpus", path, edited_corpora.write_text, spec, {"pretraining": name, **size})
    return PlannedCorpus(draft.add(stage), name, title, known, request)


def distinct_edits(draft: Draft, request: CorpusRequest) -> list[Edit]:
    """Those that make it a condition. One that all have, such as `lower-case`, does not."""
    shared = draft.shared_edits.get(request.name, ())
    return [edit for edit in request.edits or () if edit not in shared]


def _edits_in_a_name(draft: Draft, request: CorpusRequest) -> str:
    edits = request.edits if request.part == "whole" else distinct_edits(draft, request)
    text = "; ".join(EditSpec(edit).text for edit in edits or ()) or UNEDITED
    part = slug(text)
    if not re.fullmatch(r"[a-z\d=.; -]{,60}", text):  # A file's name would lose some of it.
        part = f"{part[:40].lower()}-{files.digest(text)[:8]}"
    endings = {"control": request.is_control, request.part: request.part != "train"}
    return "_".join(["", f"{EDITS}-{part}", *(end for end, applies in endings.items() if applies)])


def _with_files(draft: Draft, edit: Edit) -> EditSpec[Stage | Given]:
    return EditSpec(edit, tuple(_read_by_an_edit(draft, name) for name in edit.files))


def _read_by_an_edit(draft: Draft, name: str) -> Stage | Given:
    """A file; or by its name a corpus, as the plan last asked for it but for its edits."""
    if name not in draft.requests and draft.inputs.is_a_path(name):
        return draft.inputs.of_an_edit(name)
    request = draft.requests.get(name, CorpusRequest(name, None, None))
    request = _with_settings(draft, request)[0]
    return corpus(draft, request._replace(edits=None)).stage


def as_set(draft: Draft, planned: PlannedCorpus) -> PlannedCorpus:
    """A corpus to be trained on, with the options that the settings give it."""
    if planned.request is None:
        return planned
    request, labels = _with_settings(draft, planned.request)
    if request == planned.request and not labels:
        return planned
    return dataclasses.replace(corpus(draft, request), labels=labels)


def _with_settings(draft: Draft, request: CorpusRequest) -> tuple[CorpusRequest, Labels]:
    """With the labels of the options that vary."""
    options, groups = set_options(draft, request.name), _groups(request.name)
    varied = {
        option: axis
        for group in groups
        for option, axis in draft.cell.axes_in(group).items()
        if "." not in option
    }
    if not (options or varied):
        return request, {}
    draft.groups_in_use.update(groups)
    for option in options.keys() & {"words", "format"}:
        draft.overrule(f"{paths.CORPUS}.{request.name}.{option}", getattr(request, option))
    for option, axis in varied.items():
        if len([group for group in groups[:2] if f"{group}.{option}" in draft.values]) > 1:
            raise InputError(f"{axis.key} and another setting both set {option}. Drop one.")
    edits = _edits_as_set(draft, request, options)
    is_edited = edits is not None or request.name in draft.shared_edits
    if options.get("words", request.words) is None and not is_edited:  # Its seeds are all alike.
        options.pop("seed", None)
        varied.pop("seed", None)
    draft.take(groups[:2], options)
    for option in paths.EDIT_OPTIONS.keys() - options.keys():
        varied.pop(option, None)
    labels = draft.labels(varied, options.get)
    # Its runs are labelled with the size that it turns out to have, and with their condition.
    for option in varied.keys() & {"words", EDITS, *paths.EDIT_OPTIONS}:
        del labels[varied[option].label]
    words = options.pop("words", request.words)
    reading = {option: value for option, value in options.items() if not option.startswith(EDITS)}
    return request._replace(words=words, options=reading, edits=edits), labels


def _edits_as_set(
    draft: Draft, request: CorpusRequest, options: dict[str, Any]
) -> tuple[Edit, ...] | None:
    """Those of the settings go first, so that a pattern meets the text as it was written.

    It takes out of `options` the numbers that none of the edits has.
    """
    edits = request.edits
    if EDITS in options:
        edits = read_edits([*draft.inputs.edits(options[EDITS]), *(edits or ())])
    for option, name in paths.EDIT_OPTIONS.items():
        if option in options and any(name in edit.options for edit in edits or ()):
            edits = tuple(
                edit.with_option(name, options[option]) if name in edit.options else edit
                for edit in edits or ()
            )
        else:
            options.pop(option, None)
    return edits


def size_axes(draft: Draft, names: Sequence[str]) -> dict[str, Axis]:
    """For each of these corpora whose size varies, the axis of its size."""
    axes = ((n, draft.cell.axes_in(group).get("words")) for n in names for group in _groups(n))
    return {name: axis for name, axis in axes if axis}


def is_varied(draft: Draft, name: str, option: str) -> bool:
    return any(option in draft.cell.axes_in(group) for group in _groups(name))


def set_options(draft: Draft, name: str) -> dict[str, Any]:
    for_all, for_it = (paths.within(draft.values, group) for group in _groups(name)[:2])
    return {option: value for option, value in (for_all | for_it).items() if "." not in option}


def _groups(name: str) -> tuple[str, str, str]:
    """Those of all corpora, of this one, and of the settings that a study itself has for it."""
    return paths.CORPUS, f"{paths.CORPUS}.{name}", name


def _as_written(request: CorpusRequest) -> Labels:
    return {option: values.as_text(value) for option, value in sorted(request.options.items())}


def _as_read(option: str, value: Any) -> Any:
    if not option.endswith("_age"):
        return value
    return None if (option, value.lower()) == ("max_age", "any") else parse_age(value)


def _other_tasks(draft: Draft) -> tuple[Any, ...]:
    """Generated text is of the paper's tasks, and has no other's words."""
    tasks = map(draft.task, draft.config.get("tasks", ()))
    others = [draft.splits(task) for task in tasks if task.path or task.name not in TRANSFORM_TAG]
    return tuple(splits.data or splits.task for splits in others)


def _shortfall(draft: Draft, request: CorpusRequest, words: int) -> Shortfall | None:
    """Whether a corpus is far smaller than the least that the paper's study takes of it."""
    name = request.name
    sizes = files.as_paths(draft.experiment.defaults.get(f"{name}.words", ()))
    if draft.is_smoke or not sizes:
        return None
    sizes = ["all"] if request.words is None and "all" in sizes else sizes
    expected = min(WHOLE_CORPORA[name] if s == "all" else parse_count(s) for s in sizes)
    if words >= FAR_SMALLER * expected:
        return None
    draft.inputs.are_full_size = False
    return Shortfall(name, words, expected)


def structures(draft: Draft, kind: str, tokens: int, title: str) -> PlannedCorpus:
    options = draft.take([paths.STRUCTURES], paths.within(draft.values, paths.STRUCTURES))
    draft.groups_in_use.add(paths.STRUCTURES)
    labels = draft.labels(draft.cell.axes_in(paths.STRUCTURES), options.get)
    title += name_part({name: values.as_text(value) for name, value in sorted(options.items())})
    if "tokens" in options:
        draft.overrule(f"{paths.STRUCTURES}.tokens", tokens)
    tokens = draft.capped(options.pop("tokens", tokens), SMOKE_TOKENS, "corpus, in tokens,")
    treebank = _treebank(draft, kind) if kind in PARSED_KINDS else None
    checked: Any = options | {"tokens": tokens, "treebank": treebank and kind}
    resolve(kind, checked)
    spec = StructuresSpec(kind, tokens, treebank, **options)
    cell = {"pretraining": kind, **labels}
    stage = draft.add(Stage("structures", f"structures/{title}", _write_structures, spec, cell))
    return PlannedCorpus(stage, kind, title, None, labels=labels)


def _treebank(draft: Draft, kind: str) -> Stage | Given:
    if not draft.is_smoke or draft.inputs.named(kind) is not None:
        return draft.inputs.treebank(kind)
    draft.note(f"Random trees stand in for the {kind} treebank.")
    name = f"stand-ins/{kind}.{'ptb' if kind == 'constituency' else 'conllu'}"
    return draft.add(Stage("stand-in", name, stand_ins.Treebank.write, stand_ins.Treebank(kind)))


def with_controls(
    draft: Draft, model: PlannedModel, corpora: Sequence[PlannedCorpus]
) -> Mapping[str | None, tuple[Stage, ...]]:
    """The corpora as they are and, for an untrained model on text, as the shuffled control."""
    plain = tuple(text.stage for text in corpora)
    if "shuffled" not in draft.config.controls or not corpora[0].request or model.blank:
        return {None: plain}
    controls = []
    for text in corpora:
        labels = {**text.stage.labels, "pretraining": f"{text.name} shuffled"}
        controls.append(shuffled(draft, f"corpus/{text.title}-shuffled.txt", text.stage, labels))
    return {None: plain, "shuffled": tuple(controls)}


def shuffled(draft: Draft, name: str, text: Stage | Given, labels: Labels) -> Stage:
    return draft.add(Stage("corpus", name, Shuffled.write, Shuffled(text), labels))


def parse_words(words: int | str) -> int | None:
    return None if str(words).lower() == "all" else parse_count(str(words))


def abbreviated(count: int | None) -> str:
    if count is None:
        return "all"
    units = (("b", 10**9), ("m", 10**6), ("k", 10**3), ("", 1))
    return next(f"{count // size}{unit}" for unit, size in units if count % size == 0)


def _write_structures(spec: StructuresSpec[str], out: files.PathLike) -> None:
    write_structures(out=out, **spec.given())
