"""Any setting of any stage can vary, and the conditions then differ in that setting alone."""

import json
import re
from pathlib import Path

import pytest

import structgen
from structgen.experiments import planner
from structgen.settings.schema import Classification

CHAIN = "s.finetune(s.pretrain('t5-smoke', s.corpus('childes', words=1000)))"
SCORED = "m = s.pretrain('gpt2-smoke', s.corpus('childes')); s.evaluate(m, {!r})".format


def write_plan(body=CHAIN, **settings):
    settings = {"tasks": ["question"], "seeds": [1]} | settings
    Path("mine.py").write_text(f"SETTINGS = {settings!r}\n\ndef plan(s):\n    {body}\n")
    return "mine.py"


@pytest.fixture
def plan(corpora):
    """The stages of an experiment by their kind, under changes that are written as for --set."""

    def stages(experiment, *changes, given=("childes",), out=None):
        named = {name: corpora[name] for name in given}
        settings = dict(change.split("=") for change in changes)
        by_kind = {}
        for stage in planner.plan(experiment, named, settings, out)[1]:
            by_kind.setdefault(stage.kind, []).append(stage)
        return by_kind

    return stages


def test_a_rate_a_width_and_a_size_are_crossed_and_each_label_is_its_runs_setting(plan):
    axes = ("pretrain.learning_rate=0.01,3e-2", "T5.model_dim=64,128", "corpus.words=1k,2000")
    stages = plan(write_plan(), *(f"vary.{axis}" for axis in axes), "controls=none")
    cells = set()
    for run in stages["pretrain"]:
        spec, labels = run.spec, run.labels
        (sample,) = spec.data.corpus
        cell = spec.optimizer.learning_rate, spec.start.architecture.model_dim, sample.spec.words
        assert (labels["pretrain_learning_rate"], labels["model_dim"], labels["words"]) == cell
        cells.add(cell)
        (tuned,) = (later for later in stages["finetune"] if run in later.needs)
        assert labels.items() <= tuned.labels.items()
    assert cells == {(r, d, w) for r in (0.01, 0.03) for d in (64, 128) for w in (1000, 2000)}
    # A control depends on the width alone.
    controls = [run for run in stages["finetune"] if run.labels["pretraining"] == "none"]
    assert [run.spec.start.architecture.model_dim for run in controls] == [64, 128]
    (vocabulary,) = stages["vocab"]
    assert [sample.spec.words for sample in vocabulary.spec.corpus] == [2000]
    assert {run.spec.start.vocab for run in stages["pretrain"] + controls} == {vocabulary}


@pytest.mark.parametrize(
    ("path", "values"),
    [
        ("pretrain.steps", ("3k", "4000")),
        ("pretrain.Optimizer.decay", ("cosine", "constant")),
        ("pretrain.noise_density", ("0.2", "0.3")),
        ("finetune.Training.dropout", ("0", "0.2")),
        ("finetune.eval_limit", ("10", "all")),
        ("architecture.layers", ("1", "3")),
        ("T5.tied_output", ("false", "true")),
        ("vocabulary.size", ("300", "1k")),
        ("vocabulary.kind", ("unigram", "byte-pair")),
    ],
)
def test_each_cell_is_what_setting_its_value_gives(plan, path, values):
    varied = plan(write_plan(), f"vary.{path}={','.join(values)}")["finetune"]
    fixed = [plan("mine.py", f"{path}={value}")["finetune"][0] for value in values]
    assert [run.fingerprint for run in varied] == [run.fingerprint for run in fixed]
    assert varied[0].fingerprint != varied[1].fingerprint
    first, second = (run.labels for run in varied)
    assert len([name for name in first if first[name] != second[name]]) == 1


@pytest.mark.parametrize(
    ("key", "label"),
    [
        ("model.layers", "layers"),
        ("layers", "layers"),
        ("pretrain.T5.heads", "heads"),
        ("batch_size", "batch_size"),
        ("pretrain.Training.batch_size", "pretrain_batch_size"),
        ("vocab_size", "vocab_size"),
        ("childes.words", "words"),
        ("corpus.seed", "corpus_seed"),
    ],
)
def test_a_setting_goes_by_the_names_that_a_user_would_try(plan, key, label):
    runs = plan(write_plan(), f"vary.{key}=4,8")["finetune"]
    assert [run.labels[label] for run in runs] == [4, 8]


def test_a_command_replaces_the_files_axis_under_any_spelling(plan):
    file = write_plan(vary={"learning_rate": (0.1, 0.2), "pretrain": {"steps": (5, 6)}})
    stages = plan(file, "vary.finetune.Optimizer.learning_rate=0.3")
    assert [run.spec.optimizer.learning_rate for run in stages["finetune"]] == [0.3, 0.3]
    with pytest.raises(structgen.InputError, match=r"Set vary\.pretrain\.steps instead"):
        plan(file, "pretrain.steps=7")


@pytest.mark.parametrize(
    ("experiment", "change", "label"),
    [
        ("quickstart", "vary.pretrain.learning_rate=0.01,0.02", "pretrain_learning_rate"),
        ("quickstart", "vary.corpus.words=1k,2k", "words"),
        ("quickstart", "vary.T5.model_dim=16,32", "model_dim"),
        ("quickstart", "vary.vocabulary.size=200,300", "vocab_size"),
        ("quickstart", "vary.disambiguating=0,0.1", "disambiguating"),
        ("genre", "vary.childes.words=1k,2k", "words"),
        ("corpus-size", "vary.corpus.words=1k,2k", "words"),
        ("curriculum", "vary.pretrain.dropout=0,0.2", "pretrain_dropout"),
        ("structure-then-syntax", "vary.structures.seed=1,2", "structures_seed"),
        ("structure", "vary.language.learning_rate=0.01,0.02", "language_learning_rate"),
        ("structure", "vary.babylm.words=1k,2k", "words"),
        ("structure", "vary.glue.epochs=1,2", "glue_epochs"),
        ("grokking", "vary.architecture.heads=1,2", "heads"),
    ],
)
def test_built_in_experiments_vary_too(plan, experiment, change, label):
    given = () if experiment in ("grokking", "structure") else ("childes",)
    stages = plan(experiment, "scale=smoke", change, given=given)
    runs = stages.get("evaluate") or stages["finetune"]
    assert len({json.dumps(run.labels, sort_keys=True) for run in runs}) == len(runs)
    assert len({run.fingerprint for run in runs}) == len(runs)
    assert len({run.labels[label] for run in runs if label in run.labels} - {20_000}) == 2


def test_options_of_evaluation_vary_on_one_model(plan):
    stages = plan(write_plan(SCORED("few-shot")), "vary.evaluate.shots=1,4")
    assert len(stages["pretrain"]) == 1
    assert [(s.labels["evaluate_shots"], s.scoring.shots) for s in stages["evaluate"]] == [
        (1, 1),
        (4, 4),
    ]
    scores = plan(write_plan(SCORED("glue")), "vary.glue.epochs=1,4")["evaluate"]
    assert [stage.settings[Classification].epochs for stage in scores] == [1, 4]


def test_a_corpus_option_reaches_what_is_trained_on_and_not_what_is_held_out(plan):
    body = "s.pretrain('t5-smoke', s.corpus('childes'), held_out=s.corpus('wikipedia'))"
    changes = ("vary.corpus.max_age=2y,any", "corpus.words=500")
    runs = plan(write_plan(body), *changes, given=("childes", "wikipedia"))["pretrain"]
    samples = [run.spec.data.corpus[0].spec for run in runs]
    assert [sample.words for sample in samples] == [500, 500]
    assert [sample.max_age for sample in samples] == [pytest.approx(730, abs=1), None]
    assert {run.spec.data.held_out.spec.words for run in runs} == {None}


def test_two_corpora_vary_in_their_sizes_and_their_mixing(plan):
    body = "s.pretrain('t5-smoke', s.corpus('childes'), s.corpus('wikipedia'))"
    axes = ("childes.words=1k,2k", "wikipedia.words=1k,2k", "pretrain.rates=3:1,1:1")
    changes = (f"vary.{axis}" for axis in axes)
    runs = plan(write_plan(body), *changes, given=("childes", "wikipedia"))["pretrain"]
    assert len(runs) == 8
    for run in runs:
        labels, text = run.labels, run.spec.data
        sizes = [labels[f"corpus_{name}_words"] for name in ("childes", "wikipedia")]
        assert sizes == [sample.spec.words for sample in text.corpus]
        assert text.rates == {"3:1": (3, 1), "1:1": (1, 1)}[labels["pretrain_rates"]]


def test_a_stage_that_a_setting_does_not_reach_runs_once_and_has_no_label_of_it(plan):
    first = "s.pretrain('t5-smoke', s.structures('nested', tokens='1M'))"
    stages = plan(
        write_plan(f"s.pretrain({first}, s.corpus('childes'))"), "vary.corpus.words=1k,2k"
    )
    assert [run.labels.get("words") for run in stages["pretrain"]] == [None, 1000, 2000]


def test_a_control_is_not_repeated_for_a_setting_that_it_has_no_use_for(plan):
    runs = plan(write_plan(), "vary.transfer=none,fresh", "controls=none")["finetune"]
    transfers = [(run.labels.get("transfer"), run.spec.start.transfer) for run in runs]
    assert transfers == [("none", None), (None, None), ("fresh", "fresh")]


@pytest.mark.parametrize(
    ("body", "change", "message"),
    [
        (CHAIN, "vary.pretrain.learning_rat=1,2", "Did you mean 'vary.pretrain.learning_rate'"),
        (CHAIN, "vary.pretrian.steps=1,2", "Did you mean 'vary.pretrain.steps'"),
        (CHAIN, "vary.T5.modeldim=1,2", "Did you mean 'vary.T5.model_dim'"),
        (CHAIN, "vary.corpus.word=1,2", "Did you mean 'vary.corpus.words'"),
        (CHAIN, "vary.corpus.size=1,2", "Did you mean 'vary.corpus.words'"),
        (CHAIN, "vary.architecture.width=1,2", "Did you mean 'vary.architecture.model_dim'"),
        (CHAIN, "vary.corpus.words=0,5", "takes a count"),
        (CHAIN, "vary.childs.words=1,2", "Its corpora are: childes"),
        (CHAIN, "vary.corpus.words=few,1", "takes a count"),
        (CHAIN, "vary.corpus.words=1,000,2,000", "mark thousands"),
        (CHAIN, "vary.pretrain.steps=2,500", "mark thousands"),
        (CHAIN, "vary.GPT2.heads=1,2", "Did you mean 'vary.T5.heads'"),
        (CHAIN, "vary.evaluate.shots=1,2", "No stage of this experiment has evaluate.shots"),
        (CHAIN, "vary.pretrain.seed=1,2", "Set seeds or pretraining_seeds"),
        (CHAIN, "vary.tasks=question,tense", "set tasks instead"),
        (SCORED("blimp"), "vary.pretrain.steps=1,2", "Did you mean 'vary.language.steps'"),
        (f"{CHAIN}; {CHAIN.replace('1000', '2000')}", "vary.corpus.words=5,6", "several values"),
    ],
)
def test_a_mistake_is_refused_with_what_would_work(cli, body, change, message):
    outcome = cli("run", write_plan(body), "--dry-run", "--set", change)
    assert outcome.code == 2
    assert message in outcome.err
    if meant := re.search(r"Did you mean '(.*?)'", outcome.err):
        assert cli("run", "mine.py", "--dry-run", f"--set={meant[1]}=4,8").code == 0


TWO_CORPORA = (
    "[s.finetune(s.pretrain('t5-smoke', s.corpus(n))) for n in ('childes', 'wikipedia')];"
    " s.finetune(s.model('t5-smoke'))"
)


def test_a_new_plan_shares_one_vocabulary_unless_it_says_otherwise(plan):
    both = ("childes", "wikipedia")
    stages = plan(write_plan(TWO_CORPORA), given=both)
    (vocabulary,) = stages["vocab"]
    assert vocabulary.spec.corpus == tuple(stages["corpus"])
    assert stages["finetune"][-1].spec.start.vocab is vocabulary
    sized = plan("mine.py", "vary.vocabulary.size=100,200", given=both)["finetune"]
    scratch = [run for run in sized if run.labels["pretraining"] == "none"]
    assert [run.spec.start.vocab.spec.size for run in scratch] == [100, 200]
    apart = plan("mine.py", "shared_vocabulary=false", given=both)
    assert [each.spec.corpus for each in apart["vocab"]] == [(text,) for text in apart["corpus"]]
    assert apart["finetune"][-1].spec.start.vocab is None
    (chosen,) = plan("mine.py", "vocabulary_corpora=childes:1k", given=both)["vocab"]
    assert [sample.name for sample in chosen.spec.corpus] == ["corpus/childes-1k.txt"]


def test_a_grid_that_grows_or_shrinks_keeps_its_vocabulary_and_its_runs(fakes, corpora):
    def run(words):
        given = {"childes": corpora["childes"]}
        structgen.run(write_plan(), corpora=given, settings={"vary.corpus.words": words}, jobs=1)
        return fakes.since_last_look()

    assert len(run("1k")) == 3
    assert ["childes-2k" in name for name in run("1k,2k")] == [True, True]
    assert run("2k") == []


def test_a_control_that_the_plan_has_itself_runs_once(plan):
    models = "s.pretrain('t5-smoke', s.corpus('childes')) + s.model('t5-smoke')"
    file = write_plan(f"s.evaluate(s.finetune({models}), 'tense')")
    without, with_control = plan(file), plan(file, "controls=none")
    for kind in ("finetune", "evaluate"):
        assert [run.labels["pretraining"] for run in with_control[kind]] == ["childes", "none"]
        assert [run.name for run in with_control[kind]] == [run.name for run in without[kind]]


def test_a_grid_without_one_of_its_corpora_keeps_the_vocabulary_of_both(fakes, corpora):
    body = "[s.finetune(s.pretrain('t5-smoke', s.corpus(name))) for name in s.settings.texts]"
    file, narrowed = write_plan(body, texts=list(corpora)), {"texts": "childes"}
    structgen.run(file, corpora=corpora, out="out", jobs=1)
    assert len(fakes.since_last_look()) == 5
    structgen.run("out", settings=narrowed, jobs=1)
    structgen.run(file, corpora=corpora, settings=narrowed, out="out", jobs=1)
    assert fakes.calls == []


def test_a_folder_with_a_vocabulary_for_each_corpus_keeps_them(fakes, corpora):
    file = write_plan(TWO_CORPORA)
    structgen.run(file, corpora=corpora, settings={"shared_vocabulary": False}, jobs=1)
    fakes.since_last_look()
    structgen.run(file, corpora=corpora, jobs=1)
    assert fakes.calls == []


def test_a_varied_corpus_size_reaches_the_results_and_is_the_findings_one_difference(
    small_corpus, small_splits
):
    tiny = {"steps": 2, "batch_size": 4}
    file = write_plan(
        "s.finetune(s.pretrain('t5-smoke-nl1-dm16', s.corpus('text'), vocab_size=150))",
        data=str(small_splits),
        pretrain=tiny | {"input_length": 16, "held_out_chunks": 4},
        finetune=tiny | {"eval_limit": 2},
        vary={"corpus.words": ("5k", "6k")},
    )
    summary = structgen.run(file, corpora={"text": small_corpus}, out="out", jobs=1)
    assert set(structgen.results(["out"])["words"]) == {5000, 6000}
    (finding,) = summary["findings"]
    (difference,) = finding["comparison"]["differences"]
    assert sorted(difference["values"]) == ["text, 5k words", "text, 6k words"]
    assert set(finding["comparison"]["units"]) == {"pre-training seed"}


@pytest.mark.parametrize(
    ("body", "in_file", "change"),
    [
        (CHAIN.replace("1000)", "1000), changes={'steps': 5}"), {}, "pretrain.steps=9"),
        (CHAIN, {"T5.model_dim": 32}, "architecture.model_dim=64"),
        (CHAIN, {"corpus.childes.words": 2000}, "corpus.words=500"),
        (CHAIN, {}, "pretrain.rates=1:2"),
        (SCORED("few-shot"), {}, "architecture.encoder_layers=1"),
        (SCORED("few-shot"), {"evaluate.shots": 2}, "evaluate.length=8"),
    ],
)
def test_a_setting_that_reaches_no_stage_is_refused(plan, body, in_file, change):
    with pytest.raises(structgen.InputError, match=f"{change.partition('=')[0]} has no effect"):
        plan(write_plan(body, **in_file), change)
    assert plan("mine.py")["pretrain"]


def test_a_files_setting_may_go_unused_once_a_command_has_narrowed_its_plan(plan, caplog):
    body = "[s.pretrain(name, s.corpus('childes')) for name in s.settings.models]"
    file = write_plan(body, models=["gpt2-smoke"], pretrain={"steps": 5})
    with pytest.raises(structgen.InputError, match=r"Did you mean 'language\.steps'"):
        plan(file)
    file = write_plan(body, models=["gpt2-smoke", "t5-smoke"], pretrain={"steps": 5})
    assert len(plan(file, "models=gpt2-smoke")["pretrain"]) == 1
    assert "pretrain.steps has no effect" in caplog.text


def test_a_setting_that_a_repeat_inherits_may_go_unused(fakes, corpora):
    body = "[s.pretrain(name, s.corpus('childes')) for name in s.settings.models]"
    file, given = (
        write_plan(body, models=["gpt2-smoke", "t5-smoke"]),
        {"childes": corpora["childes"]},
    )
    structgen.run(file, corpora=given, settings={"pretrain.steps": 5}, out="first", jobs=1)
    again = structgen.run("first", settings={"models": "gpt2-smoke"}, out="second", jobs=1)
    assert [stage["status"] for stage in again["stages"] if stage["kind"] == "pretrain"] == ["done"]


@pytest.mark.parametrize(
    ("change", "meant"),
    [("corpus.childs.words=1k", "childes"), ("evaluate.fewshot.shots=2", "few-shot")],
)
def test_a_setting_for_a_misspelled_corpus_or_suite_is_refused(plan, change, meant):
    with pytest.raises(structgen.InputError, match=f"Did you mean '{meant}'"):
        plan(write_plan(SCORED("few-shot")), change)


def test_the_seed_of_a_sample_varies_only_where_one_is_drawn(plan):
    file, seeds = write_plan(CHAIN.replace(", words=1000", "")), "vary.corpus.seed=1,2"
    with pytest.raises(structgen.InputError, match=r"set corpus\.words too"):
        plan(file, seeds)
    assert len(plan(file, seeds, "corpus.words=1k")["pretrain"]) == 2
    runs = plan(file, seeds, "vary.corpus.words=1k,all")["pretrain"]
    cells = {(run.labels["words"] == 1000, run.labels.get("corpus_seed")) for run in runs}
    assert cells == {(True, 1), (True, 2), (False, None)}


def test_a_setting_for_all_stages_leaves_the_quickstarts_question_as_it_is(plan):
    assert "pretrain" not in plan("quickstart", "Training.dropout=0.2", given=())
    assert "pretrain" in plan("quickstart", "pretrain.Training.dropout=0.2", given=())
