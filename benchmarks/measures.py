"""The time that tree projection takes for 1,000 sentences, on models of 4 layers and width 128.

    python benchmarks/measures.py

The weights are random, which changes nothing in the work. The first call of each model includes
generating the task and compiling, from an empty cache. The second is a further checkpoint's cost.
"""

import os
import tempfile
import time

from structgen.cli.output import print_table
from structgen.eval.evaluator import Request
from structgen.families.sizes import named_architecture
from structgen.interop.model import Model
from structgen.models.networks import random_params
from structgen.stages.evaluation import Evaluation
from structgen.tasks import load_splits
from structgen.tokens.cache import TextInMemory
from structgen.tokens.vocabularies import trained_vocabulary

SENTENCES = 1000
MODELS = ("gpt2-smoke-nl4-dm128-ff512-nh4", "t5-smoke-nl4-dm128-ff512-nh4-kv32")


def main() -> None:
    text, rows = TextInMemory([example.source for example in load_splits("question")["test"]]), []
    for name in MODELS:
        vocabulary = trained_vocabulary([text], 400, named_architecture(name, 1).vocabulary_kind)
        architecture = named_architecture(name, vocabulary.size)
        params = random_params(architecture.network(), 0)
        model = Model(name, architecture, params, vocabulary, {"kind": "architecture"})
        for threshold in (0, 2):
            request = Request(
                "tree-projection", limit=SENTENCES, task="question", threshold=threshold
            )
            times = [time.perf_counter()]
            evaluation = Evaluation(model, request)
            for _ in range(2):
                assert evaluation.results(model, None)["total"] == SENTENCES
                times.append(time.perf_counter())
            rows.append([name, threshold, times[1] - times[0], times[2] - times[1]])
    print_table(("model", "threshold", "first call, seconds", "second call, seconds"), rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["STRUCTGEN_CACHE"] = cache
        main()
