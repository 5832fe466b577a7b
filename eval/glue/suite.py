"""(Super)GLUE: a fresh copy of the model is fine-tuned for each task, and scored."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np
from etils import epath

from structgen.errors import InputError
from structgen.eval import evaluator, suite_files, unknowns
from structgen.eval.evaluator import Evaluator, Record, Request, Scored
from structgen.eval.glue import glue_tasks
from structgen.eval.glue.glue_tasks import METRICS, TASKS, EncodedItem
from structgen.eval.items import Item
from structgen.eval.suite_items import ItemLine, read_items
from structgen.eval.unknowns import Encoded
from structgen.eval.writing.writer import Writer
from structgen.inference.language_model import Classifying, FittedClassifier, LanguageModel
from structgen.settings.schema import Classification

ONE_ANSWER = 0.99  # A classifier that puts this share of items in one class has learned nothing.

_FILES = [f"{task}.{split}" for task in TASKS for split in ("train", "valid")]
_FLAGS = ("length", "epochs", "batch_size", "learning_rate", "seed", "dtype")
_SELECTION = {
    False: "The task's own metric, on a part held out of train.",
    True: "F1 (accuracy for mnli) on the file that is scored, as in the BabyLM pipeline.",
}


class Glue(Evaluator):
    main_metric = "score"
    options = (*_FLAGS, "match_pipeline", "gin", "as_written")
    whole_suite = TASKS
    writer: Writer

    def __init__(self, model: LanguageModel, request: Request) -> None:
        if not isinstance(model, Classifying):
            raise InputError(
                f"{model.name} is a {model.title}, which cannot be fine-tuned as a classifier. Use"
                " a network of a family that `structgen models` lists, or try --suite blimp."
            )
        self.settings = request.classifier_settings
        self.match_pipeline = bool(request.match_pipeline)
        model.check_classifier(self.settings)
        self.subtasks, paths = _locate(request)
        self.data_name = suite_files.edition("glue", paths.values())
        self.writer = request.writer(model)
        self._unknown: dict[str, dict[str, int]] = {}
        self._asked: dict[str, list[Item]] = {}
        self.items: dict[str, list[EncodedItem]] = {}
        self.data = {name: self._read(model, name, paths[name], request.limit) for name in paths}
        if len(self.subtasks) == len(TASKS):
            items = sum(self.data[f"{name}.valid"]["available"] for name in TASKS)
            self.standard_size = suite_files.has_standard_size(items, glue_tasks.VALIDATION_ITEMS)
        self.rule = {
            "scoring": model.classifier_description,
            "selection": _SELECTION[self.match_pipeline],
            "match_pipeline": self.match_pipeline,
            "settings": self.settings.deciding(),
            **({} if request.has_first_rules else self.writer.rule()),
        }
        # mnli-mm follows mnli, whose classifier it shares.
        self._fitted = functools.lru_cache(maxsize=1)(self._fit)

    @classmethod
    def data_files(cls, request: Request) -> list[epath.Path]:
        return list(_locate(request)[1].values())

    def _read(self, model: Classifying, name: str, path: epath.Path, limit: int | None) -> Record:
        task, lines = TASKS[name.partition(".")[0]], read_items(path)
        examples = [glue_tasks.read_example(task, line) for line in lines][:limit]
        length = self.settings[Classification].length
        written = list(map(self._write, lines, examples))
        self.items[name] = glue_tasks.encode_items(model, lines[:limit], written, length)
        if name.endswith(".valid"):
            self._asked[name] = [glue_tasks.as_item(task, line) for line in lines[:limit]]
            encoded = [
                Encoded(line.place, " ".join(texts), item.ids)
                for line, (texts, _), item in zip(lines, written, self.items[name], strict=False)
            ]
            unknowns.warn_of_unknown(model.vocabulary, encoded)
            self._unknown[name] = unknowns.count_unknown(model.vocabulary, encoded)
        if name.endswith(".train") and len(examples) < 2:
            raise InputError(f"{path}: gives one item. Training needs more: check it and --limit.")
        return self.describe_data(examples, len(lines))

    def _write(self, line: ItemLine, example: tuple[list[str], int]) -> tuple[list[str], int]:
        """Its texts are not cleaned: they are found text, and no two are compared by their odds."""
        texts, label = example
        return [text for (text,) in self.writer.rewrite([[t] for t in texts], line.place)], label

    def asked(self, subtask: str) -> list[Item]:
        return self._asked[f"{subtask}.valid"]

    def score(self, model: LanguageModel, subtask: str) -> Scored:
        assert isinstance(model, Classifying)
        task, items = TASKS[subtask], self.items[f"{subtask}.valid"]
        fitted, training = self._fitted(model, task.trained_as or subtask)
        logits = fitted.logits(items)
        table = _table(items, logits)
        records = [_record(item, row) for item, row in zip(items, logits, strict=True)]
        metrics = METRICS if task.classes == 2 else ["accuracy"]
        summary = {
            "metric": task.metric,
            "score": float(METRICS[task.metric](table)),
            "interval": glue_tasks.metric_interval(task.metric, table),
            **{metric: float(METRICS[metric](table)) for metric in metrics},
            "correct": int(table.trace()),
            "ties": sum(record["prediction"] is None for record in records),
            "commonest_answer": int(table.sum(axis=0).max()),
            "total": len(items),
            "cut": sum(item.cut for item in items),
            **self._unknown[f"{subtask}.valid"],
            "training": training,
        }
        return Scored(summary, records)

    def summarize(self, summaries: Mapping[str, Record]) -> Record:
        constant = [
            name
            for name, summary in summaries.items()
            if summary.get("commonest_answer", 0) >= ONE_ANSWER * summary["total"]
        ]
        caveats = [
            f"On {name}, nearly every item got one answer. Try more epochs or a higher rate."
            for name in constant
        ]
        return {**super().summarize(summaries), "one_answer": constant, "caveats": caveats}

    def _fit(self, model: Classifying, name: str) -> tuple[FittedClassifier, Record]:
        task, whole = TASKS[name], self.items[f"{name}.train"]
        if self.match_pipeline:
            train, judged = whole, self.items[f"{name}.valid"]
            metric = "f1" if task.classes == 2 else "accuracy"
        else:
            (train, judged), metric = hold_out(whole, self.settings[Classification]), task.metric
        fitted, scores = model.fit_classifier(
            name,
            task.classes,
            train,
            self.settings,
            lambda fitted: float(METRICS[metric](_table(judged, fitted.logits(judged)))),
        )
        return fitted, {
            "items": len(train),
            "held_out": len(whole) - len(train),
            "cut": sum(item.cut for item in whole),
            "selection_metric": metric,
            "selection_scores": scores,
            "chosen_epoch": int(np.argmax(scores)) + 1,
        }


def hold_out(
    train: Sequence[EncodedItem], options: Classification
) -> tuple[list[EncodedItem], list[EncodedItem]]:
    """The items to train on and those to choose the epoch on, the same for every seed."""
    count = min(round(len(train) * options.held_out_share), options.max_held_out, len(train) - 1)
    is_held_out = np.random.default_rng(0).permutation(len(train)) < max(count, 1)
    kept, held_out = (np.flatnonzero(chosen).tolist() for chosen in (~is_held_out, is_held_out))
    return [train[index] for index in kept], [train[index] for index in held_out]


def files_beside(path: epath.Path) -> dict[str, epath.Path]:
    """Those of the folder `path`, or of the folder that it lies in."""
    return suite_files.find_files(path if path.is_dir() else path.parent, "glue", _FILES)


def _locate(request: Request) -> tuple[list[str], dict[str, epath.Path]]:
    """The tasks to score, and every file that they need."""
    path, subtasks = suite_files.data_path(request.data), request.subtasks
    match_pipeline = bool(request.match_pipeline)
    paths = files_beside(path)
    present = [name for name in TASKS if f"{name}.valid" in paths]
    if not path.is_dir():
        named = suite_files.subtask_name(path, _FILES)
        present = [name for name in present if named in (f"{name}.train", f"{name}.valid")]
    if not present:
        raise InputError(
            f"{path}: gives no task to score. Each needs TASK.train.jsonl and TASK.valid.jsonl in"
            f" one folder, for a TASK among {', '.join(TASKS)}."
        )
    chosen = evaluator.select(present, subtasks, TASKS, path)
    needs = {name: _needed(name, match_pipeline) for name in chosen}
    needed = dict.fromkeys(file for group in needs.values() for file in group)
    if absent := [f"{file}.jsonl" for file in needed if file not in paths]:
        ready = [name for name, group in needs.items() if group.keys() <= paths.keys()]
        other_way = f", or use --subtasks {','.join(ready)}" if ready else ""
        folder = next(iter(paths.values())).parent
        raise InputError(
            f"{folder}: has no {', '.join(absent)} to train with. Add each{other_way}."
        )
    return list(needs), {file: paths[file] for file in needed}


def _needed(name: str, match_pipeline: bool) -> dict[str, None]:
    trained = TASKS[name].trained_as or name
    chosen_on = trained if match_pipeline else name
    return dict.fromkeys([f"{trained}.train", f"{chosen_on}.valid", f"{name}.valid"])


def _table(items: Sequence[EncodedItem], logits: np.ndarray) -> np.ndarray:
    return glue_tasks.confusion_table(np.array([item.label for item in items]), logits)


def _record(item: EncodedItem, logits: np.ndarray) -> Record:
    is_tie = (logits == logits.max()).sum() > 1
    return {
        "line": item.line,
        "label": item.label,
        "prediction": None if is_tie else int(logits.argmax()),
        "logits": logits.tolist(),
        "cut": item.cut,
    }
