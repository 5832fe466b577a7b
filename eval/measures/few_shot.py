"""A decoder's greedy outputs on a task, when a prompt of examples is all that teaches it."""

from collections.abc import Mapping

from structgen.errors import InputError
from structgen.eval import evaluator, unknowns
from structgen.eval.evaluator import Record, Request, Scored
from structgen.eval.items import Item, of_examples
from structgen.eval.likelihood import suited_to
from structgen.eval.measures.prompts import DEFAULT_SHOTS, Prompts
from structgen.eval.measures.task_measures import TaskMeasure, task_of
from structgen.eval.tasks import editions
from structgen.eval.tasks.audit import audit
from structgen.eval.tasks.task_scores import as_scored_today, score_outputs
from structgen.inference.language_model import Causal, LanguageModel
from structgen.tasks import Scorer

# A line that runs this far past the length of its target is wrong, however it would end.
_SPARE_TOKENS = 8
_SCORING = (
    "Greedy decoding after examples of the same tag from train, to the end of the line or the end"
    f" token, and for at most {_SPARE_TOKENS} tokens more than the target has."
)


class FewShot(TaskMeasure):
    main_metric = None  # As for a task, whose splits measure different things.
    options = ("task", "columns", "shots", "seed")

    def __init__(self, model: LanguageModel, request: Request) -> None:
        self.task = task = editions.for_scoring(task_of(request), model, request)
        if not isinstance(model, Causal):
            raise InputError(
                f"{model.name} is a {model.title}, which does not continue a prompt. few-shot suits"
                f" decoders, such as GPT-2, GPT-NeoX and Llama. {suited_to(model)}"
            )
        self._count = DEFAULT_SHOTS if request.shots is None else request.shots
        splits = task.splits() if self._count else task.scored_splits()
        train = splits.pop("train", [])
        # Nothing is chosen on dev, so it is scored only on request.
        self.whole_suite = [name for name in splits if name != "dev"]
        wanted = request.subtasks or self.whole_suite
        self.subtasks = evaluator.select(splits, wanted, (), task.name)
        self.whole_suite = list(dict.fromkeys([*self.whole_suite, *self.subtasks]))
        self._examples = {name: splits[name][: request.limit] for name in self.subtasks}

        tags = {example.tag for examples in self._examples.values() for example in examples}
        seed = request.seed or 0
        self._prompts = prompts = Prompts(model, tags, train, self._count, seed)
        self._questions, self._limits, self._longest = {}, {}, 0
        for name, examples in self._examples.items():
            questions = self._questions[name] = prompts.questions(examples)
            targets = prompts.answers([example.target for example in examples])
            limits = self._limits[name] = [len(target) + _SPARE_TOKENS for target in targets]
            for example, question, limit in zip(examples, questions, limits, strict=True):
                prompts.check_room(example, len(question) + limit)
                self._longest = max(self._longest, len(question) + limit)
        self._line_ends = prompts.line_ends()

        self.rule = {"scoring": _SCORING, **prompts.rule, **self.named_task()}
        self.data = {
            name: self.describe_data(
                [(e.prompt, e.target, e.linear) for e in examples], len(splits[name])
            )
            for name, examples in self._examples.items()
        }
        scored = {name: splits[name] for name in self.subtasks}
        exposure = self.exposure(model, request, scored, prompts.shown)
        self._audited = audit(task, scored, exposure, request.data)
        self._run = request.run
        self._scorers = {
            name: Scorer(task, examples, self._audited.withheld.get(name, ()), name)
            for name, examples in exposure.marking_seen(self._examples).items()
        }

    def asked(self, subtask: str) -> list[Item]:
        return of_examples(self.task, self._examples[subtask])

    def score(self, model: LanguageModel, subtask: str) -> Scored:
        assert isinstance(model, Causal)
        examples, vocabulary = self._examples[subtask], model.vocabulary
        questions, limits = self._questions[subtask], self._limits[subtask]
        most_examples = max(map(len, self._examples.values()))
        outputs: dict[int, list[int]] = {}
        for tag in self._prompts.openings:
            if indices := [index for index, example in enumerate(examples) if example.tag == tag]:
                written = model.complete(
                    self._prompts.opening(tag),
                    [questions[index] for index in indices],
                    [limits[index] for index in indices],
                    self._line_ends,
                    (most_examples, self._longest),
                )
                outputs.update(zip(indices, written, strict=True))
        lines = [vocabulary.decode(outputs[i]).partition("\n")[0] for i in range(len(examples))]
        summary, items = score_outputs(self._scorers[subtask], lines, vocabulary)
        summary["unfinished"] = sum(ids[-1] not in self._line_ends for ids in outputs.values())
        read = [
            unknowns.Encoded(e.place, e.prompt, ids)
            for e, ids in zip(examples, questions, strict=True)
        ]
        return Scored(summary | unknowns.count_unknown(vocabulary, read), items)

    def summarize(self, summaries: Mapping[str, Record]) -> Record:
        caveats = [
            f"{summary['unfinished']:,} of the {len(self._examples[name]):,} {name} outputs did not"
            " end their line, and were scored as far as they went."
            for name, summary in summaries.items()
            if summary["unfinished"]
        ]
        caveats += self.caveats_of(self._audited)
        described = {"task": self.task.name, "shots": self._count, "caveats": caveats}
        described = self._audited.as_results() | described | {"shown": self._prompts.shown_lines()}
        return described | as_scored_today(summaries, self._scorers, self._run)
