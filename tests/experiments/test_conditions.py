"""An edited corpus brings its controls, and the conditions differ in their edits alone."""

import json
import os
import shutil
from collections import Counter
from pathlib import Path

import pytest

import structgen
from structgen.experiments import catalogue, planner, stand_ins
from structgen.tasks import load_splits

FILTER = r"drop \bwho\b"
ON_TEXT = "s.pretrain('t5-smoke', s.corpus('wikipedia', edits={}))"
STUDIES = ("simplicity", "direct-evidence", "filtering", "impossible", "learners")


def write_plan(edits=None, body=ON_TEXT, head=""):
    settings = "SETTINGS = {'tasks': ['question'], 'seeds': [1]}"
    edits = edits if isinstance(edits, str) else repr(edits)
    Path("mine.py").write_text(f"{head}\n{settings}\ndef plan(s):\n    {body.format(edits)}\n")
    return "mine.py"


@pytest.fixture
def wikipedia(corpora):
    return {"wikipedia": corpora["wikipedia"]}


@pytest.fixture
def runs(wikipedia):
    """The pre-training runs of a plan."""

    def planned(experiment, settings=(), corpora=wikipedia):
        stages = planner.plan(experiment, corpora, dict(settings)).stages
        return [stage for stage in stages if stage.kind == "pretrain"]

    return planned


@pytest.fixture
def texts(fakes, wikipedia):
    """Runs a plan, and gives each condition's training lines and held-out lines."""

    def run(experiment, settings=None, out="out", corpora=wikipedia):
        summary = structgen.run(experiment, corpora=corpora, settings=settings, out=out, jobs=1)
        assert not summary["failures"]
        stages = json.loads(Path(out, "experiment.json").read_text())["stages"]
        return {
            condition["labels"]["edits"]: [
                Path(out, path).read_text().splitlines()
                for path in (*condition["corpora"], condition["held_out"])
            ]
            for condition in (stage["condition"] for stage in stages if stage["kind"] == "pretrain")
        }

    return run


def words(lines):
    return sum(len(line.split()) for line in lines)


def test_a_filter_has_a_control_of_its_size_and_all_hold_out_the_same_text(texts, wikipedia):
    made = texts(write_plan([FILTER]))
    assert list(made) == ["none", f"{FILTER} (control)", FILTER]
    (unedited, held_out), (control, _), (filtered, _) = made.values()
    assert held_out + unedited == wikipedia["wikipedia"].read_text().splitlines()
    assert all(scored == held_out for _, scored in made.values())
    assert filtered == [line for line in unedited if " who " not in line]
    assert words(control) == words(filtered) < words(unedited)
    assert Counter(control) < Counter(unedited)
    assert any(" who " in line for line in control)
    assert any(" who " in line for line in held_out)


def test_each_order_of_words_is_scored_on_the_same_sentences_in_that_order(texts):
    made = texts(write_plan(), {"vary.corpus.edits": "reverse, shuffle fixed"})
    unedited, held_out = made["none"]
    assert made["reverse"][1] == [" ".join(line.split()[::-1]) for line in held_out]
    trained, scored = made["shuffle fixed"]
    orders = {}
    for before, after in zip(held_out + unedited, scored + trained, strict=True):
        if len(set(tokens := before.split())) == len(tokens):
            order = [tokens.index(word) for word in after.split()]
            assert orders.setdefault(len(tokens), order) == order != sorted(order)
    assert orders


def test_conditions_share_the_unedited_vocabulary_and_all_training_settings(runs):
    for shared in (True, False):
        baseline, *others = runs(write_plan([FILTER, "lower-case"]), {"shared_vocabulary": shared})
        assert baseline.spec.start.vocab.spec.corpus == baseline.spec.data.corpus
        assert [edit.text for edit in baseline.spec.data.corpus[0].spec.edits] == ["lower-case"]
        assert [run.labels["edits"] for run in others] == [f"{FILTER} (control)", FILTER]
        for run in others:
            assert (run.spec.start, run.settings) == (baseline.spec.start, baseline.settings)


def test_the_plans_own_unedited_run_is_the_baseline(runs):
    body = f"s.pretrain('t5-smoke', s.corpus('wikipedia')); {ON_TEXT}"
    labels = [run.labels["edits"] for run in runs(write_plan(["reverse"], body))]
    assert labels == ["none", "reverse"]


def test_lower_case_is_a_condition_where_only_some_have_it(runs):
    planned = runs(write_plan(), {"vary.corpus.edits": "none,lower-case"})
    assert [run.labels["edits"] for run in planned] == ["none", "lower-case"]


def test_a_control_is_written_and_cut_as_its_condition_is(runs):
    body = "[s.pretrain('t5-smoke', s.corpus('wikipedia', edits=e)) for e in {}]"
    prepared = "lower-case; keep-random words=900"
    planned = runs(write_plan([[], ["reverse", *prepared.split("; ")]], body))
    assert {run.labels["edits"]: run.lineage.condition.control for run in planned} == {
        "none": None,
        prepared: {"edits": "none"},
        f"reverse; {prepared}": {"edits": prepared},
    }


def test_two_functions_of_one_name_are_refused(runs):
    body = "[s.pretrain('t5-smoke', s.corpus('wikipedia', edits=e)) for e in {}]"
    head = "def one(s): return s.text + 'a'\ndef two(s): return s.text + 'b'"
    with pytest.raises(structgen.InputError, match="function and file of its edits another name"):
        runs(write_plan("[lambda s: one(s), lambda s: two(s)]", body, head))
    assert len(runs(write_plan("[one, two]", body, head))) == 3


@pytest.mark.parametrize("key", ["vary.corpus.edits.count", "vary.edits.count"])
def test_each_condition_names_a_control_that_differs_in_one_respect(runs, key):
    both = "drop subject-pp; add subject-rc-question"
    planned = runs(write_plan(f"{both} count=1".split("; ")), {key: "10,100"})
    conditions = [run.lineage.condition for run in planned]
    controls = {tuple(each.labels.values()): each.control for each in conditions}
    assert controls == {
        ("none",): None,
        ("drop subject-pp (control)",): {"edits": "none"},
        (both, 0): {"edits": "drop subject-pp (control)"},
        (both, 10): {"edits": both, "edits_count": 0},
        (both, 100): {"edits": both, "edits_count": 0},
    }
    assert all("distractor_agreement_relational_noun" in each.targets for each in conditions[1:])
    assert planned[-1].spec.data.corpus[0].spec.edits[1].edit.count == 100


def test_each_share_has_a_control_of_its_own(runs):
    settings = {"corpus.edits": "drop 'a, b; c'", "vary.corpus.wikipedia.edits.share": "0.5,1"}
    cells = [
        (run.labels["edits"], run.labels.get("edits_share")) for run in runs(write_plan(), settings)
    ]
    filters = ("drop a, b; c (control)", "drop a, b; c")
    assert cells == [("none", None), *((text, share) for share in (0.5, 1) for text in filters)]


def test_a_number_that_no_edit_takes_is_refused(runs):
    settings = {"vary.corpus.edits.count": "1,2"}
    with pytest.raises(structgen.InputError, match=r"Give corpus\.edits an edit that takes"):
        runs(write_plan([FILTER]), settings)
    assert runs("mine.py", settings | {"corpus.edits": "add subject-rc-question count=1"})


@pytest.mark.parametrize(
    ("experiment", "corpus"),
    [("quickstart", "text"), ("structure", "babylm"), ("curriculum", "childes")],
)
def test_a_setting_edits_the_corpus_of_a_built_in_experiment(runs, corpora, experiment, corpus):
    settings = {"scale": "smoke", f"corpus.{corpus}.edits": FILTER}
    planned = runs(experiment, settings, {corpus: corpora["wikipedia"]})
    conditions = {run: run.lineage.condition for run in planned if run.lineage.condition}
    roles = Counter(condition.role for condition in conditions.values())
    assert roles["baseline"] == roles["control"] == roles["edited"] > 0
    assert len({str(run.labels) for run in planned}) == len(planned)
    by_cell = {(run.labels["pretraining"], run.spec.start.vocab) for run in conditions}
    assert len(by_cell) == len({run.labels["pretraining"] for run in conditions})


@pytest.mark.parametrize("pattern", [r"\bzeugma\b", r"\w"])
def test_a_pointless_filter_stops_the_grid_before_any_run(cli, fakes, wikipedia, pattern):
    command = ("run", write_plan(), f"--corpus=wikipedia={wikipedia['wikipedia']}", "--jobs=1")
    outcome = cli(*command, f"--set=corpus.edits=drop {pattern} share=0.5")
    assert outcome.code == 2
    assert "so no run was begun" in outcome.err
    assert fakes.since_last_look() == ["shared_v8192"]
    assert cli(*command, f"--set=corpus.edits={FILTER}").code == 0
    assert len(fakes.calls) == 3


@pytest.mark.parametrize("by", ["file", "function", "joined", "control"])
@pytest.mark.parametrize("test", ["task", "suite"])
def test_an_injected_test_item_is_refused(fakes, wikipedia, small_splits, by, test):
    item = load_splits("question", small_splits)["gen"][0].target
    Path("pairs.csv").write_text(f"good,bad\n{item},a b\n")
    scored = "s.finetune({})" if test == "task" else "s.evaluate({}, 'pairs', data='pairs.csv')"
    settings = {"data": str(small_splits)} if test == "task" else {}

    def run(sentence, out):
        Path("extra.txt").write_text(sentence)
        edit = {
            "file": "'add extra.txt count=1'",
            "function": f"lambda x: [x, {sentence!r}]",
            "joined": f"lambda x: x.text + '.\\n' + {sentence!r}",
            "control": f"[{FILTER!r}, lambda x: [x, {sentence!r}] if 'who' in x.words else x]",
        }[by]
        file = write_plan(edit, scored.format(ON_TEXT))
        return structgen.run(file, corpora=wikipedia, settings=settings, out=out, jobs=1)

    (failure,) = run(item.upper(), "leaky")["failures"]
    assert f"a test item of {'question' if test == 'task' else 'pairs'}" in failure["error"]
    assert fakes.since_last_look() == ["shared_v8192"]
    assert not run("is it raining ?", "clean")["failures"]


def test_a_grid_gains_a_condition_and_keeps_its_runs(texts, fakes):
    texts(write_plan(), {"vary.corpus.edits": FILTER})
    fakes.since_last_look()
    texts("mine.py", {"vary.corpus.edits": f"{FILTER},reverse"})
    assert ["reverse" in name for name in fakes.calls] == [True]


def test_a_folder_repeats_without_the_files_that_its_edits_name(texts, monkeypatch, tmp_path):
    Path("own").mkdir()
    Path("own/extra.txt").write_text("is it raining ?\n")
    Path("own/marks.py").write_text("MARK = 'indeed'\n")
    Path("own/edit.py").write_text("import marks\ndef mark(s): return f'{s.text} {marks.MARK}'\n")
    Path("own/yak.yaml").write_text("patterns: [[{RIGHT_ID: it, RIGHT_ATTRS: {LOWER: yak}}]]\n")
    edits = ["drop own/yak.yaml", "add own/extra.txt count=1", "own/edit.py:mark"]
    file = write_plan(edits)
    first = texts(file, {"scale": "smoke"}, corpora={})
    trained = first["drop yak.yaml; add extra.txt count=1; edit.py:mark"][0]
    assert any("raining" in line and line.endswith("indeed") for line in trained)
    assert not any(" yak " in line for line in trained)
    shutil.rmtree("own")
    os.remove(file)
    monkeypatch.setenv("STRUCTGEN_CACHE", str(tmp_path / "empty"))
    assert texts("out", out="again", corpora={}) == first


def test_a_changed_function_is_another_corpus(runs):
    def fingerprint(suffix):
        return runs(write_plan("mark", head=f"def mark(s): return s.text + {suffix!r}"))[
            -1
        ].fingerprint

    assert fingerprint("a") == fingerprint("a") != fingerprint("b")


def test_a_dry_run_needs_no_parser(wikipedia):
    settings = {"corpus.edits": "drop passive", "corpus.parser": "absent_model"}
    assert not structgen.run(write_plan(), corpora=wikipedia, settings=settings, dry_run=True)[
        "missing"
    ]


def test_simplicitys_texts_are_equally_large_and_written_alike(fakes):
    settings = {"scale": "smoke", "corpus.words": "3k", "pretraining_seeds": 1}
    assert not structgen.run("simplicity", settings=settings, out="out", jobs=1)["failures"]
    written = [path.read_text() for path in Path("out/corpus").glob("*-3k_edits-*.txt")]
    assert len(written) == 5
    for text in written:
        assert text.islower()
        assert len(text.split()) == pytest.approx(3000, rel=0.005)


@pytest.mark.parametrize("name", STUDIES)
def test_a_copy_of_a_study_plans_the_same_stages(name):
    copy = shutil.copy(catalogue._MODULES[name].__file__, "copy.py")
    original, copied = (planner.plan(e, {}, {"scale": "smoke"}).record for e in (name, copy))
    assert original.fingerprints == copied.fingerprints


def test_filtering_takes_the_words_of_three_filters_from_its_blimp(runs, caplog, tmp_path):
    suites = tmp_path / "my suites"
    stand_ins.Suites().write(suites)

    def filters(settings):
        planned = runs("filtering", {"pretraining_seeds": 1, "corpus.words": "1k", **settings})
        return {
            run.labels["edits"]: run for run in planned if run.lineage.condition.role == "edited"
        }

    assert len(filters({})) == 9
    assert "passive-verb is left out. For it, add --set evaluate.blimp.data=DIR." in caplog.text
    *_, last = planned = filters({"evaluate.blimp.data": str(suites)}).values()
    assert len(planned) == 12
    (folder,) = (source for source in last.spec.data.corpus[0].inputs if source.path == str(suites))
    assert folder.pin.layout is None  # It holds EWoK.


def test_an_ngram_baseline_has_each_text_its_vocabulary_and_its_suites(wikipedia):
    Path("pairs.csv").write_text("good,bad\na b,b a\n")
    body = f"m = {ON_TEXT}; s.evaluate(m, 'pairs', data='pairs.csv'); s.finetune(m)"
    settings = {"ngram": 3, "pretraining_seeds": "1,2", "vary.pretrain.learning_rate": "0.1,0.2"}
    stages = planner.plan(write_plan([FILTER], body), wikipedia, settings).stages
    counted = [stage for stage in stages if stage.labels.get("architecture") == "ngram-3"]
    networks = [stage for stage in stages if stage.kind == "pretrain" and stage not in counted]

    def heard(run):
        return run.text.corpus, run.text.held_out, run.spec.start.vocab, run.labels["edits"]

    models = [stage for stage in counted if stage.kind == "pretrain"]
    assert Counter(map(heard, models)) == Counter(set(map(heard, networks)))
    assert Counter(stage.labels.get("suite") for stage in counted) == {
        None: 3,
        "pairs": 3,
        "preference": 3,
    }


def test_an_ngram_baseline_needs_a_network_on_text():
    with pytest.raises(structgen.InputError, match="pre-trains no network on text"):
        planner.plan("evidence", {}, {"scale": "smoke", "ngram": 3})
