"""The corpora of text that a plan reads: their samples and edits, as the settings leave them."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

from structgen import files
from structgen.conditions import EDITS, UNEDITED
from structgen.corpora.transcripts import parse_age
from structgen.counts import parse_count
from structgen.edits import Edit, read_edits
from structgen.eval.marks import FAR_SMALLER, WHOLE_CORPORA
from structgen.eval.stored.plan_records import Shortfall
from structgen.experiments import edited_corpora, stand_ins
from structgen.experiments.plan import CorpusRequest, Given, PlannedCorpus, Stage
from structgen.experiments.planning import axes, paths, values
from structgen.experiments.planning.axes import Axis, Labels
from structgen.experiments.planning.draft import Draft, only
from structgen.experiments.planning.models import name_part, slug
from structgen.specs import CorpusSpec, EditSpec
from structgen.tasks.english_clauses import TRANSFORM_TAG

SMOKE_WORDS = 20_000


def corpus(draft: Draft, request: CorpusRequest) -> PlannedCorpus:
    name, asked = request.name, request.words
    title = f"{slug(name)}-{abbreviated(asked)}{name_part(_as_written(request))}"
    title += "" if request.edits is None else _edits_in_a_name(draft, request)
    count = asked and draft.capped(asked, SMOKE_WORDS, "corpus, in words,")
    is_generated = draft.is_smoke and draft.inputs.named(name) is None
    make = _generated if is_generated else _read
    stage, words = make(draft, request, count, f"corpus/{title}.txt")
    size = {"words": known} if (known := request.part != "held-out" and (asked or words)) else {}
    stage.labels = {"pretraining": name, **size}
    return PlannedCorpus(draft.add(stage), name, title, known or None, request)


def _generated(
    draft: Draft, request: CorpusRequest, count: int | None, path: str
) -> tuple[Stage, int | None]:
    draft.note(f"Generated text stands in for {request.name}.")
    count = count or SMOKE_WORDS
    if request.edits is None:
        text = stand_ins.Text(request.name, count, _other_tasks(draft))
        return Stage("corpus", path, stand_ins.Text.write, text), count
    trees = stand_ins.ParsedText(request.name, 2 * SMOKE_WORDS)
    name = f"stand-ins/{slug(request.name)}.conllu"
    source = draft.add(Stage("stand-in", name, stand_ins.ParsedText.write, trees))
    spec = CorpusSpec(source, None, count, request.options.get("seed", 0))
    return _written(draft, request, spec, path), count


def _read(
    draft: Draft, request: CorpusRequest, count: int | None, path: str
) -> tuple[Stage, int | None]:
    """Each condition reads the user's files, since a sample's text would have lost their trees."""
    options = {option: _as_read(option, value) for option, value in request.options.items()}
    spec = CorpusSpec(None, options.pop("format", request.format), count, **options)
    reading = {option: value for option, value in options.items() if option != "parser"}
    source, words = draft.inputs.text(request.name, spec.format, count, path, **reading)
    if draft.is_smoke and words and words > SMOKE_WORDS:
        count = words = draft.capped(words, SMOKE_WORDS, "corpus, in words,")
    elif source in draft.inputs.read_earlier and path in draft.inputs.earlier.inputs:
        count = draft.inputs.earlier.inputs[path]["words"]  # It may have been capped.
    stage = _written(draft, request, dataclasses.replace(spec, source=source, words=count), path)
    if words and not source.missing:
        stage.shortfall = _shortfall(draft, request, words)
    return stage, words


def _written(draft: Draft, request: CorpusRequest, spec: CorpusSpec[Any], path: str) -> Stage:
    if request.edits is not None:
        spec = dataclasses.replace(
            spec,
            words=None if request.part == "held-out" else spec.words,
            edits=tuple(_with_files(draft, edit) for edit in request.edits),
            is_control=request.is_control,
            part=request.part,
        )
    return Stage("corpus", path, edited_corpora.write_text, spec)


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
    request = with_settings(draft, request)[0]
    return corpus(draft, request._replace(edits=None)).stage


def as_set(draft: Draft, planned: PlannedCorpus) -> PlannedCorpus:
    """A corpus to be trained on, with the options that the settings give it."""
    if planned.request is None:
        return planned
    request, labels = with_settings(draft, planned.request)
    if request == planned.request and not labels:
        return planned
    return dataclasses.replace(corpus(draft, request), labels=labels)


def with_settings(draft: Draft, request: CorpusRequest) -> tuple[CorpusRequest, Labels]:
    """With the labels of the options that vary, except its size and edits, which label it later."""
    *groups, of_the_study = _groups(request.name)
    draft.in_use.add(f"{of_the_study}.words")
    # Whether these have a use depends on the others.
    dependent = ("seed", *paths.EDIT_OPTIONS)
    options, varied = draft.take(*groups, reaches=lambda name: [] if name in dependent else [name])
    for option in options.keys() & {"words", "format"}:
        draft.overrule(f"{paths.CORPUS}.{request.name}.{option}", getattr(request, option))
    words, edits = options.pop("words", request.words), request.edits
    if EDITS in options:  # They go first, so that a pattern meets the text as it was written.
        edits = read_edits([*draft.inputs.edits(options.pop(EDITS)), *(edits or ())])
    edits = edits and tuple(_with_numbers(draft, groups, edit) for edit in edits)
    if words or edits is not None or request.name in draft.shared_edits:
        seed = draft.take(*groups, reaches=only("seed"))
        options, varied = options | seed.values, varied | seed.axes
    labels = axes.labels({name: axis for name, axis in varied.items() if name in options}, options)
    return request._replace(words=words, options=options, edits=edits), labels


def _with_numbers(draft: Draft, groups: Sequence[str], edit: Edit) -> Edit:
    """With any share, count or the like that a setting gives it."""
    its_own = (option for option, name in paths.EDIT_OPTIONS.items() if name in edit.options)
    for option, value in draft.take(*groups, reaches=only(*its_own)).values.items():
        edit = edit.with_option(paths.EDIT_OPTIONS[option], value)
    return edit


def size_axes(draft: Draft, names: Sequence[str]) -> dict[str, Axis]:
    """For each of these corpora whose size varies, the axis of its size."""
    sized = ((n, draft.cell.axes_in(group).get("words")) for n in names for group in _groups(n))
    return {name: axis for name, axis in sized if axis}


def is_varied(draft: Draft, name: str, option: str) -> bool:
    return any(option in draft.cell.axes_in(group) for group in _groups(name))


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


def parse_words(words: int | str) -> int | None:
    return None if str(words).lower() == "all" else parse_count(str(words))


def abbreviated(count: int | None) -> str:
    if count is None:
        return "all"
    units = (("b", 10**9), ("m", 10**6), ("k", 10**3), ("", 1))
    return next(f"{count // size}{unit}" for unit, size in units if count % size == 0)
