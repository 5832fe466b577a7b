def test_a_text_that_cannot_fit_is_refused_at_once(cli, small_corpus, tmp_path, monkeypatch):
    def pretrain(model, corpus, out, *flags):
        return cli("pretrain", model, "--corpus", corpus, "--out", tmp_path / out, *flags)

    monkeypatch.setattr("structgen.hosts.memory", lambda: 1_200_000)
    refused = pretrain("ngram-5", small_corpus, "whole")
    assert refused.code == 2
    assert "1.2 MB have room for 10,000 words" in refused.err
    assert not (tmp_path / "whole").exists()
    assert "room for" in pretrain("ngram-5", small_corpus, "whole", "--edit=reverse").err

    assert pretrain("ngram-1", small_corpus, "lower").code == 0
    cli("corpus", small_corpus, "--words=5000", "--out", sample := tmp_path / "sample.txt")
    assert pretrain("ngram-5", sample, "sampled").code == 0
    assert pretrain("ngram-5", small_corpus, "edited", "--edit=keep-random words=5000").code == 0
