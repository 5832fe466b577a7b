"""The table of items, from folders that kept no text and no whole verdicts."""

import tarfile
from pathlib import Path

import pytest

import structgen
from structgen.tasks import BUILT_IN

NAMES = ("pairs", "task", "finetuning", "suites", "structure-experiment")


@pytest.fixture(params=["0ea2285", "effdfa5"])
def released(request, tmp_path):
    with tarfile.open(Path(__file__).with_name(f"{request.param}.tar.xz")) as archive:
        members = [member for member in archive if member.name.removeprefix("./").startswith(NAMES)]
        archive.extractall(tmp_path, members, filter="data")
    return tmp_path


@pytest.mark.parametrize("name", ["finetuning", "task"])
def test_the_means_of_outputs_are_the_scores(released, name):
    table = structgen.items(released / name).rename(columns={"correct": "sequence_accuracy"})
    scores = structgen.results(released / name).query("metric in @table.columns")
    means = table.groupby(["step", "split"]).mean(numeric_only=True)
    targeted = BUILT_IN["passivization"].targeted_metric
    assert set(scores["metric"]) >= {"sequence_accuracy", targeted, "linear"}
    for score in scores.itertuples():
        assert means.loc[(score.step, score.split), score.metric] == pytest.approx(score.value)
    assert table.query("split == 'gen'")["constructions"].str.contains("subject-pp").all()


def test_pairs_have_their_text_only_while_their_file_is_unchanged(released, caplog):
    changed = released / "suites/blimp_filtered/causative.jsonl"
    changed.write_text("".join(reversed(changed.read_text().splitlines(keepends=True))))
    table = structgen.items(released / "pairs")
    assert table.groupby("subtask")["good_sentence"].count().to_dict() == {
        "adjunct_island": 8,
        "causative": 0,
    }
    assert table["item_id"].is_unique
    assert "Put it back" in caplog.text
    changed.write_text("".join(reversed(changed.read_text().splitlines(keepends=True))))
    assert structgen.items(released / "pairs")["good_sentence"].notna().all()


def test_glue_has_its_text_and_its_labels(released):
    table = structgen.items(released / "structure-experiment", suite="glue")
    assert table["text_1"].notna().all()
    assert table["correct"].tolist() == (table["gold_label"] == table["predicted_label"]).tolist()
