from structgen.trees import Batch, parsing, with_trees


def test_workers_give_the_trees_of_one_process_in_order(parser, monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("STRUCTGEN_CACHE", str(tmp_path))
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")
    monkeypatch.setattr(parsing, "CHUNK_CHARACTERS", 100)
    texts = [f"The {'big ' * (n % 4)}dog has {n} bones." for n in range(40)]
    with caplog.at_level("INFO"):
        batches = list(with_trees([Batch.of(texts[:25]), Batch.of(texts[25:])]))
    alone = Batch.of(texts, parser.parse(texts))
    assert [s.tokens for batch in batches for s in batch] == [s.tokens for s in alone]
    assert "Parsed 40 new sentences, with 260 words." in caplog.text
