import collections
import functools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from structgen.errors import InputError
from structgen.settings import schema
from structgen.settings.schema import TrainingSet
from structgen.tasks import controls, open_task
from structgen.tasks.english_clauses import AUXILIARIES, DETERMINERS

SIZE = 1000


@functools.cache
def part(name):
    """A built-in with small splits, which its generator can still add to."""
    task = open_task(name)
    ambiguous = task.draw(SIZE + 100, 7, disambiguating=False)
    # The very examples that a careless draw would give.
    gen = task.draw(100, 0, disambiguating=True)
    return controls.TaskSplits(
        task, {"train": ambiguous[:SIZE], "test": ambiguous[SIZE:], "gen": gen}
    )


def compose(first=None, **values):
    first = first or part("question")
    tasks, asked = controls.open_tasks(first.task, None, schema.build(TrainingSet, values))
    return controls.compose([first, *(part(task.name) for task in tasks[1:])], asked)


def has_subject_rc(example):
    return example.source.split()[2] in ("who", "that")


def is_centre_embedded(example):
    """The test of Qin et al.: word 4 is a determiner."""
    return has_subject_rc(example) and example.source.split()[3] in DETERMINERS


def count(examples, tag, test=lambda _: True):
    return sum(example.tag == tag and test(example) for example in examples)


def sources(examples):
    return {example.source for example in examples}


def test_no_control_gives_the_train_split_in_its_order():
    train = part("question").splits["train"]
    assert compose().examples == compose(train_size=SIZE).examples == train


@settings(max_examples=15)
@given(st.integers(50, 2 * SIZE), st.floats(0.02, 1))
def test_size_and_share_are_exact_and_no_scored_sentence_is_trained_on(size, share):
    composed, question = compose(train_size=size, disambiguating=share), part("question")
    examples, contents = composed.examples, composed.contents()
    deciding = count(examples, "quest", has_subject_rc)
    assert len(examples) == contents["examples"] == size
    assert deciding == contents["disambiguating"] == pytest.approx(share * size, abs=0.5)
    assert not sources(examples) & sources(question.held_out)


def test_a_share_changes_nothing_but_the_examples_that_it_replaces():
    none, few, more = (compose(disambiguating=share).examples for share in (0, 0.01, 0.05))
    pairs = ((none, few), (few, more), (none, more))
    assert [sum(a != b for a, b in zip(*pair, strict=True)) for pair in pairs] == [10, 40, 50]


def test_smaller_sets_lie_within_larger_ones():
    small, middle, large = (set(compose(train_size=n).examples) for n in (100, "0.5k", 1500))
    assert small < middle < large
    assert len(sources(large)) == 1500


def test_a_filter_on_copies_keeps_every_question():
    train, kept = part("question").splits["train"], compose(only="copy:centre-embedded").examples
    assert kept == [e for e in train if e.tag == "quest" or is_centre_embedded(e)]
    assert compose(only="DECL: Centre-Embedded").examples == kept
    either = compose(only=["copy:centre-embedded", "copy:right-branching"]).examples
    assert either == [e for e in train if e.tag == "quest" or has_subject_rc(e)]
    both = compose(only="copy+centre-embedded").examples
    assert both == list(filter(is_centre_embedded, train))


def test_a_generator_fills_a_filtered_set_to_its_size():
    examples = compose(only="centre-embedded", train_size=300).examples
    assert count(examples, "decl", is_centre_embedded) == len(sources(examples)) == 300


def test_a_weight_changes_the_odds_of_its_kind_by_that_factor():
    train, examples = part("question").splits["train"], compose(reweight="subject-rc=4").examples
    heavy = sum(map(has_subject_rc, train))
    assert sum(map(has_subject_rc, examples)) == heavy
    assert len(examples) - heavy == pytest.approx((SIZE - heavy) / 4, abs=0.5)
    assert not any(map(has_subject_rc, compose(reweight="subject-rc=0").examples))


def test_the_contents_are_counted_from_the_examples():
    composed = compose(reweight="copy=0.5", disambiguating=0.1)
    for kind in composed.contents()["kinds"]:
        tagged = [example for example in composed.examples if example.tag == kind["tag"]]
        auxiliaries = collections.Counter(
            sum(word in AUXILIARIES for word in example.source.split()) for example in tagged
        )
        assert kind["examples"] == len(tagged)
        assert kind["constructions"]["centre-embedded"] == sum(map(is_centre_embedded, tagged))
        assert kind["constructions"]["three-auxiliaries"] == auxiliaries[3]


def test_several_tasks_with_one_left_as_copies():
    values = {"with_tasks": "passivization", "as_copies": "question"}
    (_, questions), (_, other) = compose(**values).by_task
    assert questions == [e for e in part("question").splits["train"] if e.tag == "decl"]
    assert other == part("passivization").splits["train"]
    shared = compose(**values, train_size=500, disambiguating=0.1, disambiguated="passivization")
    (_, few), (_, others) = shared.by_task
    assert len(few) + len(others) == 500
    assert len(few) / len(others) == pytest.approx(len(questions) / len(other), abs=0.01)
    added = {k["tag"]: k["disambiguating"] for k in shared.contents()["kinds"]}
    assert added == {"decl": 0, "passiv": round(0.1 * len(others))}


def write_folder(folder, **splits):
    folder.mkdir(exist_ok=True)
    for name, examples in splits.items():
        rows = (f"{e.source} {e.tag}\t{e.target}\n" for e in examples)
        (folder / f"{name}.tsv").write_text("".join(rows))
    task = open_task(folder)
    return controls.TaskSplits(task, task.splits())


def test_no_task_trains_on_what_another_is_scored_on(tmp_path):
    question = part("question")
    other = write_folder(
        tmp_path, **question.splits | {"train": question.splits["gen"] + question.splits["train"]}
    )
    composed = controls.compose([question, other], TrainingSet(with_tasks=tmp_path.name))
    assert len(composed.examples) == 2 * SIZE
    assert not sources(composed.examples) & sources(question.held_out)


def test_a_folder_draws_on_its_own_disambiguating_file_and_never_on_gen(tmp_path):
    question = part("question")
    with pytest.raises(InputError, match="those of gen are never trained on"):
        compose(write_folder(tmp_path, **question.splits), disambiguating=0.01)
    offered = question.task.draw(110, 0, disambiguating=True)  # All but the last ten are gen's.
    folder = write_folder(tmp_path, disambiguating=offered)
    added = filter(controls.is_added, compose(folder, disambiguating=0.01).examples)
    assert set(added) == set(offered[100:])
    with pytest.raises(InputError, match="has 10 distinct sentences that are in no split"):
        compose(folder, disambiguating=0.02)
    with pytest.raises(InputError, match=r"needs 2,000 examples .* it has 1,000"):
        compose(folder, train_size=2000)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"disambiguating": 5}, "less than or equal to 1"),
        ({"disambiguating": 0.0001}, "rounds to none. Raise it to 0.001"),
        ({"train_size": "1.5"}, "not a positive whole count"),
        ({"train_size": "1B"}, "2,000,000"),
        ({"only": "center-embedded"}, "Did you mean 'centre-embedded'"),
        ({"only": "copy:"}, "is no kind of example"),
        ({"only": "quest:subject-rc"}, "No training example of question is of the kind"),
        ({"only": "quest", "as_copies": "question"}, "leave no training example"),
        ({"reweight": "subject-rc"}, "KIND=FACTOR"),
        ({"reweight": "subject-rc=-1"}, "KIND=FACTOR"),
        ({"reweight": "subject-rc=2,subject-rc=3"}, "one kind twice"),
        ({"with_tasks": "question"}, "Two of the tasks are called question"),
        ({"with_tasks": "passive"}, "Did you mean 'passivization'"),
        ({"with_tasks": "passivization", "train_size": 1}, "leaves no example of"),
        ({"as_copies": "passivization"}, "add it to with_tasks"),
        ({"disambiguated": "question"}, "Give disambiguating too"),
    ],
)
def test_bad_controls(values, message):
    with pytest.raises(InputError, match=message):
        compose(**values)
