"""What a user of other tools would run: python -m benchmarks.commands.peers NAME ARGUMENT...

Each imports only what it needs, since its start-up is timed.
"""

import json
import sys
from pathlib import Path


def surprisal(folder: str, text: str) -> None:
    from benchmarks.speed import pytorch

    bits = pytorch.token_bits(pytorch.load(folder), pytorch.load_tokenizer(folder), text)
    print(json.dumps({"sentences": [{"bits": bits}]}))


def surprisals(folder: str, file: str) -> None:
    from benchmarks.speed import pytorch

    model, tokenizer = pytorch.load(folder), pytorch.load_tokenizer(folder)

    def run(batch: list[pytorch.Row]) -> list[list[float]]:
        return pytorch.token_scores(model, pytorch.padded([r[0] for r in batch], "cpu")[0]).tolist()

    encoded = tokenizer(_lines(file), add_special_tokens=False)["input_ids"]
    rows = [([tokenizer.bos_token_id, *ids],) for ids in encoded]
    Path("out.json").write_text(json.dumps(pytorch.in_sorted_batches(run, rows, 128)))


def predict(folder: str, *prompts: str) -> None:
    from benchmarks.speed import pytorch

    model, tokenizer = pytorch.load(folder), pytorch.load_tokenizer(folder)
    rows = [(ids,) for ids in tokenizer(list(prompts))["input_ids"]]
    written = pytorch.in_sorted_batches(lambda batch: pytorch.greedy(model, batch), rows, 128)
    print(*tokenizer.batch_decode(written, skip_special_tokens=True), sep="\n")


def parse(file: str) -> None:
    import spacy

    documents = spacy.load("en_core_web_sm", exclude=["ner"]).pipe(set(_lines(file)))
    print(sum(any(token.dep_ == "auxpass" for token in document) for document in documents))


def vocab(file: str, size: str) -> None:
    import sentencepiece

    sentencepiece.SentencePieceTrainer.train(input=file, model_prefix="out", vocab_size=size)


def seeds(splits: str, count: str, steps: str, limit: str) -> None:
    from benchmarks.commands import quickstart_peer

    quickstart_peer.train_side_by_side(Path(splits), range(int(count)), int(steps), int(limit))


def _lines(file: str) -> list[str]:
    return Path(file).read_text("utf-8").splitlines()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
