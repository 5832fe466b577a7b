"""Every command and public function. A command stands for the function that it calls."""

from typing import NamedTuple


class Case(NamedTuple):
    command: str  # See `Inputs` for what may stand in braces.
    peer: str | None = None
    streams: bool = False  # Whether its memory should stay the same as its input grows.


def _calling(code: str) -> Case:
    return Case(f'python -c "import structgen; {code}"')


def _scoring(suite: str, model: str = "small_gpt2") -> Case:
    return Case(f"structgen evaluate {{{model}}} --out out --suite {suite}")


def _pretraining(model: str) -> Case:
    sizes = "--steps {scaled:10} --batch-size 8 --vocab-size 1000"
    return Case(f"structgen pretrain {model} --corpus {{text}} {sizes} --out out")


_GRID = "--set finetune.steps={scaled:20} --set finetune.eval_limit={scaled:8}"
_TEXTS = "open('{sentences}').read().splitlines()"

CASES = {
    "help": Case("structgen --help"),
    "models": Case("structgen models"),
    "tasks": Case("structgen tasks"),
    "corpus": Case("structgen corpus {wikipedia} --words {scaled:100000} --out out", streams=True),
    "corpus-chat": Case("structgen corpus {transcripts} --out out", streams=True),
    "corpus-shuffle": Case("structgen corpus {text} --edit shuffle --out out", streams=True),
    "corpus-trees": Case("structgen corpus {treebank} --edit 'drop subject-pp' --out out"),
    "count": Case(
        "structgen count {text} --pattern 'wh(o|at)'", "grep -cE 'wh(o|at)' {text}", True
    ),
    "count-parse": Case("structgen count {sentences} --pattern passive", "peer parse {sentences}"),
    "vocab": Case("structgen vocab {text} --size 2000 --out out", "peer vocab {text} 2000"),
    "vocab-byte-pair": Case("structgen vocab {text} --size 2000 --kind byte-pair --out out"),
    "transformations": Case("structgen transformations question --out out"),
    "transformations-grammar": Case("structgen transformations tense --out out"),
    "structures": Case("structgen structures nested --tokens {scaled:5000000} --out out"),
    "structures-show": Case("structgen structures shuffle-dyck --show"),
    "structures-statistics": Case(
        "structgen structures dependency --treebank {treebank} --statistics"
    ),
    "pretrain": _pretraining("t5-smoke"),
    "pretrain-lstm": _pretraining("lstm-smoke"),
    "pretrain-masked": _pretraining("roberta-smoke"),
    "pretrain-ngram": Case("structgen pretrain ngram-5 --corpus {text} --vocab {t5} --out out"),
    "finetune": Case(
        "structgen finetune gpt2-smoke --task question --whole-words --steps {scaled:20}"
        " --batch-size 8 --eval-limit {scaled:10} --out out"
    ),
    "evaluate-task": _scoring("question --data {gen}", "narrow_t5"),
    "evaluate-blimp": _scoring("blimp --data {blimp}"),
    "evaluate-zorro": _scoring("zorro --data {data}/zorro --limit {scaled:10}"),
    "evaluate-syntaxgym": _scoring("syntaxgym --data {data}/syntaxgym --limit {scaled:2}"),
    "evaluate-perplexity": _scoring("perplexity --data {sentences}"),
    "evaluate-preference": _scoring("preference --task question --limit {scaled:50}"),
    "evaluate-few-shot": _scoring("few-shot --task question --shots 2 --limit {scaled:8}"),
    "evaluate-tree-projection": _scoring(
        "tree-projection --task question --limit {scaled:8}", "narrow_t5"
    ),
    "evaluate-glue": _scoring(
        "glue --data {data}/babylm_eval --subtasks cola --limit {scaled:64} --epochs 1 --length 32"
    ),
    "score": Case("structgen score --task question --gold {gen} --predictions {outputs}"),
    "surprisal": Case(
        "structgen surprisal {small_gpt2} --file {sentences} --plain --out out.csv",
        "peer surprisals {small_gpt2} {sentences}",
    ),
    "predict": Case(
        "structgen predict {trained_t5} {prompts}", "peer predict {trained_t5} {prompts}"
    ),
    "export": Case("structgen export {deep_t5} --out out"),
    "export-t5x": Case("structgen export {deep_t5} --format t5x --out out"),
    "run": Case(f"structgen run quickstart {_GRID} --set disambiguating=0 --out out"),
    "run-dry": Case("structgen run genre --dry-run --device v5e-8"),
    "status": Case("structgen status {runs}"),
    "report": Case("structgen report {runs} --out out"),
    "compare": Case("structgen compare {runs} --by rate --where disambiguating=0"),
    "items": Case("structgen items {runs} --checkpoints last --split gen --out out.csv"),
    "check": Case("structgen check"),
    "results": _calling("structgen.results(['{runs}'])"),
    "open_corpus": _calling("sum(1 for _ in structgen.open_corpus(['{wikipedia}']).lines())"),
    "score_examples": _calling(
        "gen = structgen.load_splits('question')['gen'][:{scaled:1000}];"
        " structgen.score_examples('question', gen, [each.target for each in gen])"
    ),
    "load": _calling(
        f"model, texts = structgen.load('{{small_gpt2}}'), {_TEXTS}; model.log_probs(texts);"
        " model.surprisal(texts); model.states(texts); model.generate(texts[:8], max_length=5)"
    ),
}
