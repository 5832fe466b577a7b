"""Trees, constructions and fresh examples, which the measures and the controls build on."""

import pytest

from structgen.errors import InputError
from structgen.tasks import Example, open_task

CENTRE = "my yak who her newts have amused hasn't admired the quail near our ravens ."


def copy(source):
    return Example("decl", source, source)


def leaves(tree):
    return [tree] if isinstance(tree, str) else [word for part in tree for word in leaves(part)]


def test_a_worked_tree():
    subject = (("my", "yak"), ("who", (("her", "newts"), ("have", "amused"))))
    object_ = (("the", "quail"), ("near", ("our", "ravens")))
    task = open_task("question")
    assert task.tree(copy(CENTRE)) == (subject, ("hasn't", ("admired", object_)))
    assert task.auxiliaries(copy(CENTRE)) == (5, 7)
    assert task.constructions(copy(CENTRE)) == {
        "subject-rc", "centre-embedded", "object-pp", "two-auxiliaries"
    }  # fmt: skip


@pytest.mark.parametrize("name", ["question", "passivization"])
def test_drawn_examples(name):
    task = open_task(name)
    for disambiguating in (False, True):
        first = task.draw(300, 1, disambiguating=disambiguating)
        assert task.draw(10, 1, disambiguating=disambiguating) == first[:10]
        assert {task.rules_differ(example) for example in first} == {disambiguating}
        others = task.draw(300, 1, disambiguating=disambiguating, avoid=first)
        assert len({example.source for example in first + others}) == 600
        assert all(leaves(task.tree(e)) == e.source.split()[:-1] for e in first)
    like_train = task.draw(1000, 0, disambiguating=False)
    assert set().union(*map(task.constructions, like_train)) == set(task.construction_names)


def test_a_folder_draws_from_its_file_of_disambiguating_examples(tmp_path):
    for split in ("train", "test", "gen"):
        (tmp_path / f"{split}.tsv").write_text(f"{split} a . neg\t{split} not a .\n")
    task = open_task(tmp_path)
    with pytest.raises(InputError, match=r"disambiguating\.tsv"):
        task.draw(1, 0, disambiguating=True)
    before = task.survey()
    lines = (f"{word} a . neg\t{word} not a .\tnot {word} a .\n" for word in ("x", "y", "x", "gen"))
    (tmp_path / "disambiguating.tsv").write_text("".join(lines))
    assert task.survey() != before
    assert list(task.splits()) == task.split_names() == ["train", "test", "gen"]
    gen = task.splits()["gen"]
    assert {e.source for e in task.draw(2, 0, disambiguating=True, avoid=gen)} == {"x a .", "y a ."}
    with pytest.raises(InputError, match="has 2 distinct sentences"):
        task.draw(3, 0, disambiguating=True, avoid=gen)
    with pytest.raises(InputError, match="no generator"):
        task.draw(1, 0, disambiguating=False)
