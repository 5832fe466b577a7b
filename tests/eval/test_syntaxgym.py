import copy
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import structgen
from structgen.errors import InputError
from structgen.eval.evaluator import Request
from structgen.eval.words import syntaxgym
from structgen.eval.words.formulas import Formula, FormulaOutcome
from structgen.inference.network_models import ready_to_run
from structgen.interop.loading import load_model

BITS = {"a": {1: 1.0, 2: 2.0, 3: 0.0}, "no-b_2": {1: 4.0, 2: 2.0}}
CORRECT, TIE, WRONG = FormulaOutcome.CORRECT, FormulaOutcome.TIE, FormulaOutcome.WRONG


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("(1;%a%) < (1;%no-b_2%)", CORRECT),
        ("(1;%a%)>(1;%no-b_2%)", WRONG),
        ("(2;%a%) < (2;%no-b_2%)", TIE),
        ("(*;%a%) = 3 & (*;%no-b_2%) = 6.", CORRECT),
        ("(1;%no-b_2%) - (2;%a%) - (1;%a%) = 1", CORRECT),
        ("(1;%no-b_2%) - [(2;%a%) - (1;%a%)] = 3", CORRECT),
        ("((1;%no-b_2%) -2 + ( 1 ; %a% )) = 3", CORRECT),
        ("(3;%a%) > -.5", CORRECT),
        ("1 = 1.001 & 1000 = 1000.011", CORRECT),
        ("1 = 1.0011 | 1000 = 1000.012", WRONG),
        ("1 < 2 | 1 < 2 & 2 < 1", WRONG),
        ("1 < 2 | [1 < 2 & 2 < 1]", CORRECT),
        ("1 < 2 & 1 < 1", TIE),
        ("2 < 1 & 1 < 1", WRONG),
        ("0.1 + 0.2 + 0.3 > 0.3 + 0.2 + 0.1", TIE),
        ("+".join(["1"] * 3000) + " = 3000", CORRECT),
        ("[" * 2000 + "1 < 2" + "]" * 2000, CORRECT),
    ],
    ids=lambda value: str(value)[:40],
)
def test_worked_formulas(text, verdict):
    assert Formula(text, "").judge(BITS) == verdict


def _joined(parts, operators):
    """A formula's text, and the same in Python with each step in brackets."""
    return st.builds(
        lambda a, operator, b, brackets: (
            f"{brackets[0]}{a[0]} {operator}{b[0]}{brackets[1]}",
            f"({a[1]} {operator.replace('=', '==')} {b[1]})",
        ),
        *(parts, st.sampled_from(operators), parts, st.sampled_from(["()", "[]"])),
    )


ATOMS = st.sampled_from([("(1;%a%)", "1"), ("(*;%no-b_2%)", "6"), ("-2", "-2"), ("0.5", "0.5")])
SUMS = st.recursive(ATOMS, lambda parts: _joined(parts, "+-"), max_leaves=4)
TRUTHS = st.recursive(_joined(SUMS, "<>="), lambda parts: _joined(parts, "&|"), max_leaves=4)


@given(TRUTHS)
def test_a_formula_means_what_python_takes_it_to(both):
    assert (Formula(both[0], "").judge(BITS) == CORRECT) == eval(both[1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(1;%a%) <", "ends too early"),
        ("[(1;%a%) < 2)", r"cannot be read from '\)'"),
        ("(1;%a%) <= 2", "cannot be read from '= 2'"),
        ("(1;%a%) * 2 < 3", r"cannot be read from '\* 2"),
        ("print(1) < 2", "cannot be read from 'print"),
        ("(1;%a%) - 2", "compared with nothing"),
        ("1 < 2 & 3", "compared with nothing"),
        ("[1 < 2] + 1 > 0", "uses a comparison as a number"),
        ("1 < 2 < 3", "two comparisons in a row"),
        ("[1+" * 2000 + "1" + "]" * 2000 + " < 2", "too many brackets"),
        ("1+" * 6000, "from 1 to 10,000 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_no_formula_is_refused(text, message):
    with pytest.raises(InputError, match=f"here: .*{message}"):
        Formula(text, "here")


def _item(number, **conditions):
    def regions(texts):
        return [{"region_number": n, "content": text} for n, text in enumerate(texts, 1)]

    named = [
        {"condition_name": name, "regions": regions(texts)} for name, texts in conditions.items()
    ]
    return {"item_number": number, "conditions": named}


ONE, OTHER = [" The otter ", "", "swims", "."], ["The otter", " ", "are cold", "."]
SUITE = {
    "meta": {"name": "mine", "metric": "sum"},
    "predictions": [{"type": "formula", "formula": "(3;%good%) < (3;%bad%)"}],
    "items": [
        _item(7, good=ONE, bad=OTHER),
        _item(8, good=OTHER, bad=ONE),
        _item(9, good=ONE, bad=ONE),
    ],
}


@pytest.fixture
def write_suite(tmp_path):
    def write(name="mine", **changes):
        path = tmp_path / "suites" / f"{name}.json"
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(SUITE | changes, indent=1), "utf-8-sig", newline="\r\n")
        return path

    return write


def test_regions_sum_the_surprisals_of_their_words(gpt2, write_suite, saved_items, tmp_path):
    results = structgen.evaluate(gpt2, suite="syntaxgym", data=write_suite(), out=tmp_path / "out")
    sentences = structgen.surprisal(gpt2, ["The otter swims .", "The otter are cold ."])
    good, bad = (scored["bits"] for scored in sentences["sentences"])
    first, _, same = saved_items(tmp_path / "out", "mine")
    assert first["bits"] == {
        "good": pytest.approx({"1": sum(good[:2]), "2": 0, "3": good[2], "4": good[3]}, abs=1e-3),
        "bad": pytest.approx(
            {"1": sum(bad[:2]), "2": 0, "3": sum(bad[2:4]), "4": bad[4]}, abs=1e-3
        ),
    }
    expected = "correct" if good[2] < sum(bad[2:4]) else "wrong"
    assert (first["item"], first["outcome"], same["outcome"]) == (7, expected, "tie")
    summary = results["subtasks"]["mine"]
    assert (summary["correct"], summary["ties"], summary["total"], results["accuracy"]) == (
        1,
        1,
        3,
        1 / 3,
    )
    assert (results["data_name"], results["sg_score"], results["circuits"]) == ("mine", 1 / 3, {})


def test_accuracy_needs_every_formula_and_the_sg_score_the_first(gpt2, write_suite, cli):
    always, never = "(*;%good%) > 0", "(*;%good%) < 0"
    write_suite("fgd_hierarchy", predictions=[always, never])
    write_suite("cleft", predictions=[always], items=SUITE["items"][:1])
    write_suite("nn-nv-rpl", predictions=[never, always])
    folder = write_suite("mine", predictions=[always]).parents[1]
    command = ("evaluate", gpt2, "--suite", "syntaxgym", "--data", folder)
    results = cli(*command, "--json").json
    assert [p["correct"] for p in results["subtasks"]["fgd_hierarchy"]["predictions"]] == [3, 0]
    assert (results["accuracy"], results["correct"], results["total"]) == (1 / 3, 1, 7)
    assert (results["sg_score"], list(results["circuits"])) == (1, ["long-distance dependencies"])
    assert (results["extra"], len(results["missing"])) == (["mine"], 31)
    shown = cli(*command, "--limit", 2).out
    assert "long-distance dependencies (partial)" in shown
    assert "Cut by --limit (3)" in shown


@pytest.mark.parametrize(("spread", "key"), [(0, "ties"), (math.nan, "not_finite")])
def test_a_constant_or_broken_model_wins_nothing(tiny_model, write_suite, spread, key, monkeypatch):
    model = load_model(tiny_model("gpt2", 0))
    model.params["embedding"] = model.params["embedding"] + spread
    monkeypatch.setattr("structgen.stages.evaluation.load_model", lambda *_, **__: model)
    results = structgen.evaluate("", suite="syntaxgym", data=write_suite())
    assert (results["correct"], results[key]) == (0, 3)


def _changed(change):
    items = copy.deepcopy(SUITE["items"])
    change(items[1]["conditions"])
    return {"items": items}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (_changed(lambda c: c.pop()), "suite mine, item 8: .* the condition 'bad', .* only good"),
        (
            _changed(lambda c: c[1]["regions"].pop(2)),
            "mine, item 8: .* region 3 of 'bad'.* 1, 2, 4",
        ),
        ({"predictions": ["(9;%good%) > 0"]}, "suite mine, item 7: .* region 9 of 'good'"),
        (_changed(lambda c: c.append(c[0])), "item 8: has two conditions called 'good'"),
        (_changed(lambda c: c[0]["regions"].append(c[0]["regions"][0])), "item 8: .* two regions"),
        (_changed(lambda c: c[0]["regions"][0].update(content=None)), r"\['items'\]\[1\].*string"),
        ({"items": [_item(1, good=ONE, bad=[""] * 3)]}, "item 1, condition bad: .* no tokens"),
        ({"items": [_item(1, good=["swim " * 20] * 3, bad=ONE)]}, "condition good: a text has 62"),
        ({"predictions": ["(3;%good%) <"]}, "suite mine: the formula"),
        ({"predictions": []}, "predictions.*at least 1"),
        ({"meta": {"metric": "mean"}}, "metric is 'mean', and only the sum"),
    ],
)
def test_a_fault_is_located_before_anything_is_written(gpt2, write_suite, changes, message):
    path = write_suite(**changes)
    with pytest.raises(InputError, match=f"mine.json: .*{message}"):
        structgen.evaluate(gpt2, suite="syntaxgym", data=path, out=path.parent / "out")
    assert not (path.parent / "out").exists()


def test_t5_is_told_what_suits_it(t5, write_suite):
    with pytest.raises(InputError, match=r"syntaxgym does not suit it.*pairs, zorro"):
        structgen.evaluate(t5, suite="syntaxgym", data=write_suite())


@pytest.fixture(scope="module")
def public_gpt2(real_data, ordinary_compiler):
    try:
        return load_model("openai-community/gpt2")
    except InputError as error:
        if "cannot be fetched" not in str(error):
            raise
        pytest.skip(f"needs the Hugging Face hub: {error}")


def test_gpt2_on_the_published_suites(real_data, public_gpt2):
    """The counts are transformers'. A space before the first word would give 26, 19 and 18."""
    model = ready_to_run(public_gpt2)
    whole = syntaxgym.SyntaxGym(model, Request("syntaxgym", real_data / "syntaxgym"))
    assert whole.coverage()["partial"] is False
    assert whole.standard_size is True
    expected = {"center_embed": 26, "mvrr": 18, "subordination": 20}
    some = syntaxgym.SyntaxGym(model, Request("syntaxgym", real_data / "syntaxgym", list(expected)))
    assert {name: some.score(model, name).summary["correct"] for name in expected} == expected
