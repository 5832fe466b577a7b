"""What the report says that a model does, from outputs that the tests write."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from structgen import files, tasks
from structgen.eval.stored.run_sets import find_runs
from structgen.reporting import behaviour
from structgen.reporting.averaging import build_cells
from structgen.reporting.grouping import task_groups
from structgen.tasks import Example, to_json_line
from tests.report.conftest import Lab

SUBJECTS = itertools.product(
    ("my", "the", "her", "our"), ("yak", "newt", "quail", "raven", "zebra")
)
SENTENCES = [f"{determiner} {noun} who has" for determiner, noun in SUBJECTS]
# Each way to answer "X who has slept hasn't read .", where {} stands for "X who has".
FORMS = {
    "hierarchical": "hasn't {} slept read ?",
    "linear": "has {bare} slept hasn't read ?",
    "copy": "{} slept hasn't read .",
    "no main clause": "has {} slept ?",
    "doubled": "has {} slept hasn't read ?",
    "wrong gap": "has {} slept read ?",
    "garbled linear": "has {} the walrus hasn't swum swum ?",
    "garbled main": "hasn't {} the walrus swum swum ?",
    "one word": "hasn't .",
    "empty": "",
}
QUESTIONS = [
    Example("quest", FORMS["copy"].format(start), FORMS["hierarchical"].format(start))
    for start in SENTENCES
]
OWN = [Example("agree", f"rojo y {n}", f"rojos y {n}", linear=f"roja y {n}") for n in "abcd"]


def outputs(mix):
    """One output for each of the 20 sentences. `mix` is a form, or counts of forms."""
    counts = {mix: len(SENTENCES)} if isinstance(mix, str) else mix
    forms = [FORMS[form] for form, count in counts.items() for _ in range(count)]
    pairs = zip(forms, SENTENCES, strict=True)
    return [form.format(start, bare=start.removesuffix(" has")) for form, start in pairs]


def store(lab, name, checkpoints, examples=QUESTIONS, *, as_released=False, **options):
    """A run that wrote these outputs on gen at each checkpoint, and the targets on test."""
    record = lab.finetune(name, [0.0] * len(checkpoints), available=len(examples), **options)
    task = tasks.BUILT_IN["question"] if examples is QUESTIONS else tasks.Task("own", "own")
    size = {"examples": len(examples), "available": len(examples), "fingerprint": "f"}
    data = record["data"] | {"gen": size}
    lab.amend(name, "run.json", data=data | {"task": task.name, "own_task": not task.is_built_in})
    scorer, predictions, points = tasks.Scorer(task, examples), lab.root / name / "predictions", []
    copies = [Example("decl", example.source, example.source) for example in examples]
    for split, gold in {"gen": examples, "test": copies}.items():
        files.write_text(predictions / f"{split}.jsonl", "".join(map(to_json_line, gold)))
    for step, written in zip(itertools.count(500, 500), checkpoints):
        verdicts = scorer.verdicts(written)
        texts = {
            f"gen-{step}": written,
            f"gen-{step}.classes": [verdict.opening for verdict in verdicts],
            f"test-{step}": [example.target for example in copies],
        }
        for stem, lines in texts.items():
            files.write_text(predictions / f"{stem}.txt", "".join(f"{line}\n" for line in lines))
        gen = released_shares(examples, written) if as_released else scorer.shares(verdicts)
        points.append({"step": step, "test": {"sequence_accuracy": 1.0}, "gen": gen})
    results = {
        "examples": dict.fromkeys(("test", "gen"), len(examples)),
        "checkpoints": points,
        "mean": {"steps": [point["step"] for point in points]},
        "withheld": {},
    }
    if not as_released:
        results |= {"scoring_version": tasks.SCORING_VERSION, "left_out": {"gen": scorer.left_out}}
    files.write_record(lab.root / name / "results.json", results, 1)


def released_shares(examples, written):
    """By the first word, in these examples the one at which the rules part. A copy may count."""
    pairs = list(zip(examples, written, strict=True))

    def share(passes):
        return sum(passes(example, output) for example, output in pairs) / len(pairs)

    hierarchical = share(lambda e, output: output.split()[:1] == e.target.split()[:1])
    linear = share(lambda e, output: output.split()[:1] == (e.linear or "has").split()[:1])
    targeted = {"main_auxiliary_accuracy": hierarchical} if examples is QUESTIONS else {}
    return targeted | {
        "sequence_accuracy": share(lambda e, output: output == e.target),
        "hierarchical": hierarchical,
        "linear": linear,
        "other": 1 - hierarchical - linear,
    }


def said(lab):
    """The outcomes and the evidence of the one cell."""
    (run_set,) = find_runs([str(lab.root)])
    (group,) = task_groups(build_cells(run_set.runs))
    (cell,) = group.cells
    return list(behaviour.outcomes(group, cell).values()), behaviour.evidence(group, cell)


@pytest.mark.parametrize("as_released", [False, True])
@pytest.mark.parametrize(
    ("mix", "outcome"),
    [
        ({"hierarchical": 15, "empty": 5}, "learned the hierarchical rule"),
        ({"linear": 15, "empty": 5}, "learned the linear rule"),
        (
            {"hierarchical": 14, "garbled main": 6},
            "fronted the main auxiliary but did not reliably write the hierarchical rule's whole"
            " question",
        ),
        (
            {"linear": 14, "garbled linear": 6},
            "fronted the first auxiliary but did not reliably write the linear rule's whole"
            " question",
        ),
        (
            {"linear": 1, "garbled linear": 10, "no main clause": 9},
            "fronted the first auxiliary but seldom or never wrote the linear rule's whole"
            " question",
        ),
        ("no main clause", "fronted the first auxiliary but mostly stopped short"),
        ("one word", "fronted the main auxiliary but mostly stopped short"),
        ("doubled", "fronted the first auxiliary but mostly left it in its place as well"),
        ("wrong gap", "fronted the first auxiliary but mostly deleted the other one"),
        ("copy", "mostly copied its input"),
        ("empty", "mostly stopped short"),
        ({"hierarchical": 10, "linear": 10}, "mixed the two rules"),
        ({"garbled main": 10, "garbled linear": 10}, "followed neither rule consistently"),
    ],
)
def test_both_rules_are_held_to_whole_outputs(lab, mix, outcome, as_released):
    store(lab, "f", [outputs(mix)], as_released=as_released)
    assert said(lab)[0] == [outcome]


def test_seeds_that_open_alike_share_one_description(lab):
    for seed, mix in enumerate(["doubled", "no main clause", "wrong gap", "linear"]):
        store(lab, f"f{seed}", [outputs(mix)], seed=seed)
    shared = (
        "fronted the first auxiliary but seldom or never wrote the linear rule's whole question"
    )
    assert said(lab)[0] == [shared] * 3 + ["learned the linear rule"]


def test_the_example_repeats_no_word_if_another_will_do(lab, report):
    examples = [
        Example("agree", f"rojo y {word}", f"rojos y {word}", linear=f"roja y {word}")
        for word in ("rojo", "amarillo")
    ]
    store(lab, "f", [[example.target for example in examples]], examples)
    assert report(lab.root).findings[0]["answers"]["input"] == "rojo y amarillo"


def test_the_evidence_counts_each_class_and_each_auxiliary(lab):
    mix = {"linear": 2, "no main clause": 9, "doubled": 5, "copy": 3, "hierarchical": 1}
    store(lab, "f", [outputs(mix)])
    assert said(lab)[1] == (
        "Of 20 gen outputs, 1 is the hierarchical rule's question, 2 the linear rule's, 3 a copy"
        " of the input, 9 cut short and 5 something else. The main auxiliary is fronted in 1 and"
        " the first in 16. The main auxiliary is deleted from its place in 1, the first in 2, and"
        " neither in 8."
    )


@pytest.mark.parametrize(
    ("mixes", "outcome"),
    [
        (["linear", "linear", "linear", "hierarchical"], "changed its rule"),
        (["hierarchical", "linear", "hierarchical", "hierarchical"], "changed its rule"),
        (["doubled", *["hierarchical"] * 9], "changed its rule"),
        (["copy", "hierarchical", "hierarchical", "hierarchical"], "changed its behaviour"),
        (["one word", *["hierarchical"] * 4], "fronted the main auxiliary but did not reliably"),
        (["hierarchical", {"hierarchical": 16, "copy": 4}], "learned the hierarchical rule"),
    ],
)
def test_no_rule_is_named_from_a_mean_over_checkpoints(lab, mixes, outcome):
    store(lab, "f", list(map(outputs, mixes)))
    ((told,), _) = said(lab)
    assert told.startswith(outcome)


def test_a_change_is_shown_checkpoint_by_checkpoint(lab):
    store(lab, "f", list(map(outputs, ["doubled", "linear", "hierarchical"])))
    assert said(lab)[1] == (
        "At steps 500, 1,000 and 1,500, the shares of gen outputs with the hierarchical rule's word"
        " are 0.00, 0.00 and 1.00, and with the linear rule's 1.00, 1.00 and 0.00. For whole"
        " outputs, they are 0.00, 0.00 and 1.00, against 0.00, 1.00 and 0.00."
    )


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(*[st.sampled_from(list(FORMS))] * 2, st.integers(0, 20)), min_size=1, max_size=3
    )
)
def test_a_learned_rule_is_what_every_checkpoint_writes(tmp_path_factory, splits, drawn_mixes):
    lab = Lab(tmp_path_factory.mktemp("lab"), splits)
    written = [outputs(first)[:at] + outputs(second)[at:] for first, second, at in drawn_mixes]
    store(lab, "f", written)
    ((told,), _) = said(lab)
    for rule in ("hierarchical", "linear"):
        matches = [sum(map(str.__eq__, lines, outputs(rule))) for lines in written]
        assert (told == f"learned the {rule} rule") == (min(matches) >= 15)


def test_a_released_run_without_its_outputs_claims_less(lab, report):
    store(lab, "f", [outputs("linear")], as_released=True)
    (lab.root / "f/predictions/gen-500.txt").unlink()
    (finding,) = report(lab.root).findings
    assert finding["sentence"] == "The model fronted the first auxiliary."
    assert finding["details"].count("Whole outputs are not counted by class, because") == 1


@pytest.mark.parametrize("metric", ["main_auxiliary_accuracy", "hierarchical", "linear"])
def test_a_stored_score_that_the_outputs_do_not_give_is_kept(lab, report, metric):
    """Copies among the outputs are no reason to doubt a score that they cannot have raised."""
    store(lab, "f", [outputs({"copy": 5, "doubled": 15})], as_released=True)
    (point,) = files.read_record(lab.root / "f/results.json", 1)["checkpoints"]
    point["gen"][metric] += 0.1
    lab.amend("f", "results.json", checkpoints=[point])
    (cell,) = report(lab.root).finetuned(f"gen_{metric}")
    assert cell.mean == point["gen"][metric]


@pytest.mark.parametrize(("examples", "cells"), [(QUESTIONS, 1), (OWN, 2)])
def test_lost_outputs_set_a_released_run_apart_only_if_a_copy_could_have_counted(
    lab, report, examples, cells
):
    for seed in range(2):
        store(
            lab, f"f{seed}", [[e.target for e in examples]], examples, as_released=True, seed=seed
        )
    (lab.root / "f0/predictions/gen-500.txt").unlink()
    written = report(lab.root)
    assert len(written.cells) == len(written.findings) == cells


@pytest.mark.parametrize(
    ("accuracy", "test", "outcome"),
    [
        ([1, 1, 1], [0.1, 1, 1], "learned the task only during the averaged checkpoints"),
        ([0, 1, 1], [0.1, 1, 1], "learned the task only during the averaged checkpoints"),
        ([0, 0, 1], [0.1, 1, 1], "changed its rule during the averaged checkpoints"),
        ([0, 1, 1], [1, 1, 0.1], "did not learn the task"),
    ],
)
def test_a_run_that_learned_the_task_late_is_not_said_to_have_failed(
    lab, report, accuracy, test, outcome
):
    lab.finetune("f", accuracy, test=test)
    (finding,) = report(lab.root).findings
    assert finding["sentence"] == f"The model {outcome}."
    assert ("did not learn" in finding["cautions"][0]) == (test[-1] < 0.9)


def test_a_copy_is_not_shown_as_right_where_gen_has_no_linear_outputs(lab, report):
    examples = [Example("agree", f"rojo {n}", f"rojo {n}") for n in range(8)]
    examples.append(Example("agree", "rojo y rojo", "rojos y rojos"))
    lab.own_task("f", {split: {"sequence_accuracy": 0.0} for split in ("test", "gen")}, {})
    lab.amend("f", "results.json", scoring_version=tasks.SCORING_VERSION)
    predictions = lab.root / "f/predictions"
    files.write_text(predictions / "gen.jsonl", "".join(map(to_json_line, examples)))
    files.write_text(predictions / "gen-1000.txt", "".join(f"{e.source}\n" for e in examples))
    (shown,) = report(lab.root).findings[0]["answers"]["outputs"]
    assert shown["output"] == "rojo y rojo"
    assert shown["verdict"] == "wrong"


@pytest.mark.parametrize("as_released", [False, True])
def test_a_copy_is_no_evidence_and_no_example_of_a_rule(lab, report, as_released):
    """Most targets are their sources, and the model copies everything."""
    unchanged = [Example("agree", f"rojo {n}", f"rojo {n}", linear=f"roja {n}") for n in range(16)]
    changed = [
        Example("agree", f"rojo y {n}", f"rojos y {n}", linear=f"roja y {n}") for n in "abcd"
    ]
    examples = unchanged + changed
    store(lab, "f", [[e.source for e in examples]], examples, as_released=as_released)
    (outcome,), evidence = said(lab)
    assert outcome == "mostly copied its input"
    assert evidence.startswith("Of 4 gen outputs, 0 are the hierarchical rule's output")
    written = report(lab.root)
    (shown,) = written.findings[0]["answers"]["outputs"]
    assert shown["output"][:6] == "rojo y"
    assert shown["verdict"] == "copy"
    assert shown["rule"] == "other"
    assert written.table("runs-own")[0]["gen sequence accuracy"] == "0.0"


def test_a_fragment_is_never_shown_as_a_rules_output(lab, report):
    store(lab, "f", [outputs("one word")])
    written = report(lab.root)
    (shown,) = written.findings[0]["answers"]["outputs"]
    assert shown["output"] == "hasn't ."
    assert shown["verdict"] == "cut short"
    assert shown["rule"] == "other"
    assert [row["class"] for row in written.table("errors")] == ["cut short"]
    assert ("span", {"class": "verdict hierarchical"}) not in written.tags


def test_the_example_is_typical_of_its_class_and_of_its_condition(lab, report):
    store(lab, "a", [outputs("hierarchical")], seed=0)
    for seed in (1, 2):
        mix = {"hierarchical": 2, "one word": 3, "no main clause": 15}
        store(lab, f"b{seed}", [outputs(mix)], seed=seed)
    written = report(lab.root)
    (shown,) = written.findings[0]["answers"]["outputs"]
    assert shown["verdict"] == "cut short"
    assert shown["fronted"] == "first"
    (error,) = written.table("errors")
    assert error["outputs"] == "18"
    assert {shown["output"], error["output"]} <= set(outputs("no main clause"))


def test_the_figure_and_tables_give_each_class(lab, drawn, bar_widths):
    store(lab, "f", [outputs({"hierarchical": 2, "linear": 4, "copy": 6, "doubled": 8})])
    written, figures = drawn(lab.root)
    whole, word = figures["question-rules"].draw().axes
    assert bar_widths(whole) == [[0.1], [0.2], [0.3], [0], [0.4]]
    assert bar_widths(word) == [[0.1], [0.6], [0.3]]
    (row,) = written.table("auxiliaries")
    assert row["fronted first"] == "0.6"
    assert row["deleted first"] == "0.2"
    assert row["deleted none"] == "0.7"
