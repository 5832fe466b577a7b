"""SyntaxGym (Hu et al., 2020): do the surprisals of an item's regions meet its suite's formulas?"""

import math
import weakref
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import pydantic
from etils import epath

from structgen import files, tables
from structgen.errors import InputError
from structgen.eval import evaluator, intervals, suite_files, unknowns
from structgen.eval.evaluator import Evaluator, Record, Request, Scored
from structgen.eval.items import Item, id_of
from structgen.eval.likelihood import require_causal
from structgen.eval.pairs.pair_rules import RULES
from structgen.eval.unknowns import Encoded
from structgen.eval.words.formulas import Formula, FormulaOutcome
from structgen.eval.words.regions import Divided, divide_text, finite, token_bits
from structgen.eval.writing.writer import Writer
from structgen.inference.language_model import LanguageModel
from structgen.inference.sentence_rules import LeftToRight
from structgen.settings import limits

# The 31 suites of the published analysis, in its groups.
CIRCUITS = {
    "agreement": ["number_orc", "number_prep", "number_src"],
    "center embedding": ["center_embed", "center_embed_mod"],
    "garden-path effects": [
        name + mod for name in ("mvrr", "npz_ambig", "npz_obj") for mod in ("", "_mod")
    ],
    "gross syntactic state": [f"subordination{s}" for s in ("", "_orc-orc", "_pp-pp", "_src-src")],
    "licensing": [
        *(f"npi_{clause}_{word}" for clause in ("orc", "src") for word in ("any", "ever")),
        *(f"reflexive_{c}_{gender}" for c in ("orc", "prep", "src") for gender in ("fem", "masc")),
    ],
    "long-distance dependencies": [
        *("cleft", "cleft_modifier"),
        *(f"fgd_{gap}" for gap in ("hierarchy", "object", "pp", "subject")),
    ],
}
_ANALYSED = [name for names in CIRCUITS.values() for name in names]
SUITES = sorted([*_ANALYSED, "fgd-embed3", "fgd-embed4", "nn-nv-rpl"])
_ITEMS = 842
HOMES = ("test_suites/json", "json", "suites", "syntaxgym/suites", "syntaxgym")
_REGIONS = (
    "Regions that are not blank are joined by one space. A region's surprisal is the sum, in bits,"
    " of that of the tokens that start in it."
)
_WINNING = (
    "An item must meet every formula, and for sg_score the first. It ties if it fails only where"
    " both sides of < or > are equal, or if all its tokens get one probability. A score that is not"
    " finite loses."
)


class _Meta(pydantic.BaseModel):
    metric: str | list[str] = "sum"


class _Prediction(pydantic.BaseModel):
    formula: str


class _Region(pydantic.BaseModel):
    region_number: int
    content: str


class _Condition(pydantic.BaseModel, extra="allow"):
    condition_name: str
    regions: list[_Region]


class _Item(pydantic.BaseModel, extra="allow"):
    item_number: int
    conditions: list[_Condition] = pydantic.Field(min_length=1)


def _as_prediction(given: Any) -> Any:
    return {"formula": given} if isinstance(given, str) else given


class _File(pydantic.BaseModel):
    meta: _Meta = _Meta()
    predictions: list[Annotated[_Prediction, pydantic.BeforeValidator(_as_prediction)]] = (
        pydantic.Field(min_length=1)
    )
    items: list[_Item] = pydantic.Field(min_length=1)


class SuiteItem(NamedTuple):
    number: int
    conditions: dict[str, dict[int, str]]  # The text of each region, in order.


class Suite(NamedTuple):
    formulas: list[Formula]
    items: list[SuiteItem]
    asked: list[list[Item]]  # For each item, a row for each of its conditions.

    def limited(self, limit: int | None) -> "Suite":
        return Suite(self.formulas, self.items[:limit], self.asked[:limit])

    @property
    def content(self) -> list[tuple[SuiteItem, list[str]]]:
        """What its fingerprint is of."""
        return [(item, [formula.text for formula in self.formulas]) for item in self.items]


class _Text(NamedTuple):
    """One condition of an item, as the model gets it."""

    divided: Divided
    encoded: Encoded


class SyntaxGym(Evaluator):
    options = ("as_written",)
    writer: Writer

    def __init__(self, model: LanguageModel, request: Request) -> None:
        context = require_causal(model, request.suite).context
        self._rule = LeftToRight(model.vocabulary, context, as_written=True)
        self.writer = request.writer(model)
        paths = locate(request)
        whole = {name: read_suite(path) for name, path in paths.items()}
        self.subtasks, self.whole_suite = list(whole), SUITES
        published = [name for name in whole if name in SUITES]
        self._averaged = published or self.subtasks
        if not published:
            self.data_name = suite_files.data_name(_data(request), request.suite)
        if len(published) == len(SUITES):
            items = sum(len(whole[name].items) for name in published)
            self.standard_size = suite_files.has_standard_size(items, _ITEMS, "SyntaxGym")
        self._suites = {n: s.limited(request.limit) for n, s in whole.items()}
        self._texts = {
            name: [self._divide(item, paths[name]) for item in suite.items]
            for name, suite in self._suites.items()
        }
        # Weakly, so that a training run's earlier weights are not kept alive.
        self._bits = weakref.WeakKeyDictionary[LanguageModel, dict[Divided, list[float]]]()
        unknowns.warn_of_unknown(self._rule.vocabulary, (t.encoded for t in self._all_texts()))
        self.rule = {"scoring": self._rule.description, "regions": _REGIONS, "winning": _WINNING}
        if not request.has_first_rules:
            self.rule |= {"scoring": RULES["no-space"].description, **self.writer.rule()}
        self.data = {
            name: self.describe_data(suite.content, len(whole[name].items))
            for name, suite in self._suites.items()
        }

    def _divide(self, item: SuiteItem, path: epath.Path) -> list[_Text]:
        place, texts = _place(path, item), []
        spaced = [_spaced(list(regions.values())) for regions in item.conditions.values()]
        written = self.writer.rewrite(self.writer.clean(spaced, place), place)
        for name, parts in zip(item.conditions, written, strict=True):
            divided = divide_text(self._rule, parts, f"{place}, condition {name}")
            texts.append(_Text(divided, Encoded(place, "".join(parts), divided.sentence.tokens)))
        return texts

    def _all_texts(self) -> list[_Text]:
        return [text for items in self._texts.values() for item in items for text in item]

    @classmethod
    def data_files(cls, request: Request) -> list[epath.Path]:
        return list(locate(request).values())

    def asked(self, subtask: str) -> list[Item]:
        return [row for rows in self._suites[subtask].asked for row in rows]

    def score(self, model: LanguageModel, subtask: str) -> Scored:
        formulas, given, _ = self._suites[subtask]
        bits = self._all_bits(model)
        items = [
            _judged(item, formulas, [(text.divided, bits[text.divided]) for text in texts])
            for item, texts in zip(given, self._texts[subtask], strict=True)
        ]
        met = [
            outcomes.count("correct")
            for outcomes in zip(*(i["predictions"] for i in items), strict=True)
        ]
        encoded = [text.encoded for item in self._texts[subtask] for text in item]
        summary = {
            **evaluator.tally(items),
            "sg_score": met[0] / len(items),
            "predictions": [
                {"formula": f.text, "correct": n} for f, n in zip(formulas, met, strict=True)
            ],
            **unknowns.count_unknown(self._rule.vocabulary, encoded),
        }
        return Scored(summary, items)

    def _all_bits(self, model: LanguageModel) -> dict[Divided, list[float]]:
        """Suites are small and many begin alike, so scoring them together saves a third."""
        if model not in self._bits:
            texts = [text.divided for text in self._all_texts()]
            bits = token_bits(model, self._rule, texts)
            self._bits[model] = dict(zip(texts, bits, strict=True))
        return self._bits[model]

    def summarize(self, summaries: Mapping[str, Record]) -> Record:
        averaged = [summaries[name] for name in self._averaged]
        circuits = {
            circuit: _sg_score(scored) | {"partial": len(scored) < len(names)}
            for circuit, names in CIRCUITS.items()
            if (scored := [summaries[name] for name in names if name in summaries])
        }
        analysed = [summaries[name] for name in _ANALYSED if name in summaries]
        counts = ("correct", "ties", "total", "not_finite")
        return {
            **evaluator.mean(averaged, "accuracy"),
            **{key: sum(summary[key] for summary in averaged) for key in counts},
            "sg_score": _sg_score(analysed or averaged)["sg_score"],
            "circuits": circuits,
            "metrics": ["accuracy", "sg_score"],
        }


def _spaced(regions: Sequence[str]) -> list[str]:
    """Each region that is not blank has a space before it, apart from the first."""
    return [f" {text}" if text and any(regions[:at]) else text for at, text in enumerate(regions)]


def _sg_score(summaries: Sequence[Record]) -> Record:
    counts = [(summary["predictions"][0]["correct"], summary["total"]) for summary in summaries]
    scores = [
        {"sg_score": n / total, "interval": intervals.wilson(n, total)} for n, total in counts
    ]
    return evaluator.mean(scores, "sg_score")


def _judged(
    item: SuiteItem, formulas: Sequence[Formula], scored: Sequence[tuple[Divided, Sequence[float]]]
) -> Record:
    bits = {
        name: dict(zip(regions, text.sums(of_tokens), strict=True))
        for (name, regions), (text, of_tokens) in zip(item.conditions.items(), scored, strict=True)
    }
    values = {value for _, of_tokens in scored for value in of_tokens}
    if not all(map(math.isfinite, values)):
        outcome, *outcomes = ["not_finite"] * (1 + len(formulas))
    else:
        # Under one probability for every token, a formula would compare lengths and nothing else.
        verdicts = [f.judge(bits) if len(values) > 1 else FormulaOutcome.TIE for f in formulas]
        outcome, *outcomes = (verdict.name.lower() for verdict in (min(verdicts), *verdicts))
    stored = {name: {str(n): finite(regions[n]) for n in regions} for name, regions in bits.items()}
    return {"item": item.number, "outcome": outcome, "predictions": outcomes, "bits": stored}


def _data(request: Request) -> epath.Path:
    return epath.Path("syntaxgym" if request.data is None else request.data)


def locate(request: Request) -> dict[str, epath.Path]:
    paths = suite_files.files_by_stem(_data(request), (".json",), SUITES, HOMES)
    return {n: paths[n] for n in evaluator.select(paths, request.subtasks, SUITES, _data(request))}


def _place(path: epath.Path, item: SuiteItem) -> str:
    return f"{path}: suite {suite_files.stem(path)}, item {item.number}"


def read_suite(path: epath.Path) -> Suite:
    stored = _parse(path)
    place = f"{path}: suite {suite_files.stem(path)}"
    if (metric := stored.meta.metric) not in ("sum", ["sum"]):
        raise InputError(
            f"{place}: its metric is {metric!r}, and only the sum over a region is implemented,"
            " which would test something else. Leave the suite out, or take its words' scores from"
            " `structgen surprisal`."
        )
    formulas = [Formula(prediction.formula, place) for prediction in stored.predictions]
    items = [_item(given, path) for given in stored.items]
    for item in items:
        for formula in formulas:
            _check_regions(item, formula, _place(path, item))
    return Suite(formulas, items, list(map(_conditions, items, stored.items)))


def _conditions(item: SuiteItem, given: _Item) -> list[Item]:
    sentences = ["".join(_spaced(list(regions.values()))) for regions in item.conditions.values()]
    rows = []
    for (name, regions), sentence, condition in zip(
        item.conditions.items(), sentences, given.conditions, strict=True
    ):
        text = {"condition": name, "sentence": sentence}
        text |= {f"region_{number}": content for number, content in regions.items()}
        further = {**(given.model_extra or {}), **(condition.model_extra or {})}
        rows.append(Item(id_of(sentences), text, tables.further_fields(further, ())))
    return rows


def _parse(path: epath.Path) -> _File:
    """A suite may be one long line, so only its whole size is limited."""
    lines, size = [], 0
    for _, line in files.read_lines(path):
        lines.append(line)
        limits.ITEM_FILE.check(str(path), size := size + len(line) + 1)
    try:
        return _File.model_validate_json("\n".join(lines))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"[{key!r}]" for key in first["loc"])
        raise InputError(
            f"{path}: {where + ': ' if where else ''}{first['msg']}. A suite is one JSON object in"
            " SyntaxGym's form, with `predictions` that are formulas, and `items`."
        ) from None


def _item(given: _Item, path: epath.Path) -> SuiteItem:
    item = SuiteItem(given.item_number, {})
    for condition in given.conditions:
        name, place = condition.condition_name.strip(), _place(path, item)
        regions = {region.region_number: region.content.strip() for region in condition.regions}
        if name in item.conditions:
            raise InputError(f"{place}: has two conditions called {name!r}. Rename one.")
        if len(regions) < len(condition.regions):
            raise InputError(f"{place}: {name!r} has two regions of one number. Renumber them.")
        item.conditions[name] = dict(sorted(regions.items()))
    return item


def _check_regions(item: SuiteItem, formula: Formula, place: str) -> None:
    for number, name in formula.regions:
        if name not in item.conditions:
            lack = f"the condition {name!r}, and the item has only {', '.join(item.conditions)}"
        elif number is not None and number not in item.conditions[name]:
            numbers = ", ".join(map(str, item.conditions[name])) or "none"
            lack = f"region {number} of {name!r}, which has the regions {numbers}"
        else:
            continue
        raise InputError(
            f"{place}: the formula {formula.text[:200]!r} names {lack}. Correct the formula, or"
            " add what it names."
        )
