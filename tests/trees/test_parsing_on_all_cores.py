import os
import types

import pytest

from structgen.trees import Batch, parsing, with_trees


def test_workers_give_the_trees_of_one_process_in_order(parser, monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("STRUCTGEN_CACHE", str(tmp_path))
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")
    monkeypatch.setattr(parsing, "CHUNK_CHARACTERS", 100)
    texts = [f"The {'big ' * (n % 4)}dog has {n} bones." for n in range(40)]
    treebank = Batch.of(["Own."], parser.parse(["Its own"]))
    with caplog.at_level("INFO"):
        first, own, second = with_trees([Batch.of(texts[:25]), treebank, Batch.of(texts[25:])])
    assert own[0].tokens == treebank[0].tokens
    alone = Batch.of(texts, parser.parse(texts))
    assert [s.tokens for batch in (first, second) for s in batch] == [s.tokens for s in alone]
    assert "Parsed 40 of 40 sentences (100%)." in caplog.text


def test_after_a_worker_dies_one_core_can_go_on(parser, monkeypatch):
    from structgen.trees import workers

    monkeypatch.setattr(workers, "cores", lambda: int(os.environ.get("LOKY_MAX_CPU_COUNT", "2")))
    with pytest.raises(OSError, match="LOKY_MAX_CPU_COUNT=1"):
        list(workers.parse_chunks(types.SimpleNamespace(parse=os._exit), [1]))
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    (trees,) = workers.parse_chunks(parser, [["Owls fly."]])
    assert trees.form.strings() == ["Owls", "fly", "."]
