"""Folders in the formats that training writes, with scores that the tests choose."""

import csv
import html.parser
import random
import statistics
import types

import pytest

from structgen import files
from structgen.reporting import plotting, write_report
from structgen.tasks import BUILT_IN, Example, to_json_line
from structgen.tasks.english_clauses import TRANSFORM_TAG, parse, sample_withheld

SENTENCES = 100
ENVIRONMENT = {
    "device": "cpu",
    "devices": 1,
    "hosts": 1,
    "python": "3.11",
    "packages": {"jax": "0"},
}


class Splits:
    """A gen file for each task."""

    def __init__(self, folder):
        rng, self.examples, self.paths = random.Random(0), {}, {}
        for task, tag in TRANSFORM_TAG.items():
            drawn = [sample_withheld(task, rng) for _ in range(SENTENCES)]
            self.examples[task] = [Example(tag, s.declarative, s.transformed) for s in drawn]
            self.paths[task] = folder / f"{task}.tsv"
            rows = (f"{e.source} {e.tag}\t{e.target}\n" for e in self.examples[task])
            self.paths[task].write_text("".join(rows))


class Lab:
    """Writes runs under `root`, and an experiment.json that lists them."""

    def __init__(self, root, splits):
        self.root, self.splits, self.stages = root, splits, []

    def plan(self, kind, name, labels=None, **fields):
        self.stages.append({"kind": kind, "name": name, "labels": labels or {}, **fields})

    def describe(self, layout="general", scale="custom", **fields):
        head = {"experiment": layout, "settings": {}, "corpora": [], "notes": []}
        record = head | {"scale": scale, "layout": layout, "stages": self.stages} | fields
        files.write_record(self.root / "experiment.json", record, 1)
        return self.root

    def _store(self, name, labels, record, results):
        record = record | {"environments": [ENVIRONMENT]}
        self.plan(record["kind"], name, labels)
        files.write_record(self.root / name / "run.json", record, 1)
        files.write_record(self.root / name / "results.json", results, 1)
        return record

    def _training(
        self, kind, start, steps, seed, rate=0.001, parameters=1000, layers=2, vocabulary="v"
    ):
        shape = {
            "family": "t5",
            "encoder_layers": layers,
            "decoder_layers": layers,
            "model_dim": 64,
        }
        return {
            "kind": kind,
            "settings": {
                "Training": {"steps": steps, "batch_size": 8, "seed": seed},
                "Optimizer": {"learning_rate": rate},
            },
            "vocabulary": {
                "kind": "unigram",
                "size": 228,
                "requested_size": 128,
                "fingerprint": vocabulary,
            },
            "architecture": shape,
            "start": {"weights": start and files.digest(start), "transfer": None},
            "parameters": parameters,
            "model": _origin(start),
        }

    def pretrain(
        self, name, labels=None, *, corpus="childes", seed=0, start=None, losses=(3.0,), **options
    ):
        steps = [500 * number for number in range(1, len(losses) + 1)]
        data = {
            "corpora": [{"fingerprint": files.digest(corpus)}],
            "phases": [{"start": 0, "rates": [9]}],
        }
        record = self._training("pretrain", start, steps[-1], seed, **options)
        record |= {"data": data, "sources": {"corpora": [f"/data/{corpus}.txt"]}}
        results = {
            "step": steps[-1],
            "finished": True,
            "tokens": 10_000,
            "corpora": [{"name": f"/data/{corpus}.txt", "passes": 1.5}],
            "held_out": [
                {"step": s, "held_out_loss": x} for s, x in zip(steps, losses, strict=True)
            ],
        }
        return self._store(name, labels, record, results)

    def finetune(
        self,
        name,
        accuracy,
        labels=None,
        *,
        task="question",
        seed=0,
        start=None,
        skip=0,
        finished=True,
        available=SENTENCES,
        outputs=False,
        test=1.0,
        whole=0.5,
        every=500,
        controls=None,
        **options,
    ):
        """`accuracy` and `test` are one share, or one for each checkpoint.

        The first `skip` miss the mean. Of the hierarchical outputs, `whole` are wholly right.
        """
        shares = accuracy if isinstance(accuracy, list) else [accuracy]
        tests = test if isinstance(test, list) else [test] * len(shares)
        points = [
            _checkpoint(task, every * number, share, tests[number - 1], whole)
            for number, share in enumerate(shares, 1)
        ]
        split = {
            "examples": SENTENCES,
            "available": available,
            "fingerprint": files.digest(task),
        }
        record = self._training("finetune", start, points[-1]["step"], seed, **options)
        record["settings"] |= {"TrainingSet": controls} if controls else {}
        record["data"] = {"task": task, "train": split, "test": split, "gen": split}
        record["sources"] = {
            "train": "generated train",
            "test": "generated test",
            "gen": str(self.splits.paths.get(task, "generated gen")),
        }
        mean = {
            part: {m: statistics.fmean(p[part][m] for p in points[skip:]) for m in points[0][part]}
            for part in ("test", "gen")
        }
        results = {
            "step": points[-1]["step"],
            "finished": finished,
            "examples": {"test": SENTENCES, "gen": SENTENCES},
            "partial": available > SENTENCES,
            "checkpoints": points,
            "scoring_version": 2,
            "mean": {"steps": [point["step"] for point in points[skip:]], **mean},
        }
        if outputs:
            self._predict(self.root / name, task, points)
        return self._store(name, labels and labels | {"task": task, "seed": seed}, record, results)

    def _predict(self, folder, task, points):
        """The first sentences are right, and the rest follow the linear rule."""
        files.write_text(
            folder / "predictions/gen.jsonl", "".join(map(to_json_line, self.splits.examples[task]))
        )
        for point in points:
            right, examples = (
                round(point["gen"]["hierarchical"] * SENTENCES),
                self.splits.examples[task],
            )
            outputs = [e.target for e in examples[:right]] + [
                parse(task, e.source).transformed_linearly for e in examples[right:]
            ]
            classes = ["hierarchical"] * right + ["linear"] * (SENTENCES - right)
            stem = folder / "predictions" / f"gen-{point['step']}"
            files.write_text(f"{stem}.txt", "\n".join([*outputs, ""]))
            files.write_text(f"{stem}.classes.txt", "\n".join([*classes, ""]))

    def own_task(self, name, scores, labels, *, task="negation", seed=0, start=None, dev="d"):
        """A run on a user's folder. `scores` has the metrics of each split, at both checkpoints."""
        record = self._training("finetune", start, 1000, seed)
        sizes = {"examples": 2, "available": 2}
        splits = {s: sizes | {"fingerprint": dev if s == "dev" else s} for s in ("train", *scores)}
        record["data"] = {"task": task, "own_task": True, **splits}
        record["sources"] = {split: f"{task}/{split}.tsv" for split in splits}
        results = {
            "examples": dict.fromkeys(scores, 2),
            "checkpoints": [{"step": step, **scores} for step in (500, 1000)],
            "mean": {"steps": [500, 1000], **scores},
        }
        gold = [Example("neg", f"a {n} b", f"a {n} not b", linear=f"a not {n} b") for n in "xy"]
        for split in scores:
            stem = self.root / name / "predictions" / split
            files.write_text(f"{stem}.jsonl", "".join(map(to_json_line, gold)))
            files.write_text(f"{stem}-1000.txt", f"{gold[0].target}\n{gold[1].linear}\n")
        return self._store(name, labels | {"task": task, "seed": seed}, record, results)

    def amend(self, name, file, **fields):
        path = self.root / name / file
        files.write_record(path, files.read_record(path, 1) | fields, 1)

    def evaluate(self, name, score, labels=None, *, suite="blimp", start, missing=()):
        metric = {"glue": "score", "perplexity": "perplexity"}.get(suite, "accuracy")
        record = {
            "kind": "evaluate",
            "suite": suite,
            "model": {
                "weights": files.digest(start),
                "vocabulary": "v",
                "architecture": start["architecture"],
            },
            "rule": {"scoring": "Summed log-probabilities."},
            "data": {},
            "missing": list(missing),
            "sources": {"model": "pretrain", "data": "/data/suites"},
            "origin": _origin(start),
        }
        parts = {
            part: {metric: score + shift, "total": 50}
            for part, shift in (("a", -0.01), ("b", 0.01))
        }
        results = {metric: score, "interval": [score - 0.02, score + 0.02], "subtasks": parts}
        results |= {"partial": bool(missing), "missing": list(missing)}
        return self._store(name, labels and labels | {"suite": suite}, record, results)

    def measure(self, name, start, scores, *, suite="tree-projection", rule=None, **fields):
        """A folder under `name` for each step of `scores`, whose first metric is the main one."""
        for step, metrics in scores.items():
            record = {
                "kind": "evaluate",
                "suite": suite,
                "model": {
                    "weights": files.digest([start, step]),
                    "vocabulary": "v",
                    "architecture": start["architecture"],
                },
                "rule": {"scoring": "Made up.", **(rule or {})},
                "sources": {"model": name, "data": None},
                "origin": _origin(start) | {"step": step},
            }
            main, *others = metrics
            results = {"main_metric": main, "metrics": others, **metrics}
            results |= {"subtasks": {"all": {**metrics, "total": 50}}, **fields}
            files.write_record(self.root / name / str(step) / "run.json", record, 1)
            files.write_record(self.root / name / str(step) / "results.json", results, 1)

    def structures(self, name, kind, **measured):
        self.plan("structures", name, {"pretraining": kind})
        record = {"settings": {"kind": kind, "seed": 0}, "statistics": measured}
        files.write_record(self.root / name / "structures.json", record, 1)


def _origin(start):
    if start is None:
        return {"name": "t5-smoke", "kind": "architecture"}
    if isinstance(start, str):
        return {"name": start, "kind": "huggingface", "repository": start, "revision": "0" * 40}
    return {
        "name": "pretrain",
        "kind": "run",
        "step": start["settings"]["Training"]["steps"],
        "run": start,
    }


def _checkpoint(task, step, share, learned, whole):
    metric = BUILT_IN[task].targeted_metric
    gen = {"sequence_accuracy": share * whole, metric: share, "hierarchical": share}
    gen |= {"linear_sequence_accuracy": 1 - share, "copied": 0.0, "cut_short": 0.0}
    gen["other_output"] = share - share * whole
    test = {"sequence_accuracy": learned, metric: 1.0}
    return {"step": step, "test": test, "gen": gen | {"linear": 1 - share, "other": 0.0}}


class Report(html.parser.HTMLParser):
    """A written report, read back as its users would."""

    def __init__(self, folder, result):
        super().__init__()
        self.folder, self.cells, self.text, self.tags = folder, result["cells"], "", []
        self.findings = result["findings"]
        self.feed((folder / "index.html").read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def path(self, ending):
        (path,) = self.folder.rglob(f"*{ending}")
        return path

    def table(self, ending):
        with self.path(f"{ending}.csv").open(newline="") as stream:
            return list(csv.DictReader(stream))

    def finetuned(self, metric="gen_main_auxiliary_accuracy"):
        cells = (cell for cell in self.cells if cell["kind"] == "finetune")
        return [types.SimpleNamespace(**cell, **cell["metrics"].get(metric, {})) for cell in cells]


@pytest.fixture
def drawn(report, monkeypatch):
    """Reports with their figures built, though not rendered, by name."""

    def write(folder, **options):
        figures = {}
        monkeypatch.setattr(
            plotting, "save", lambda f, *_: figures.update({f.name: f}) or (b"-", b"")
        )
        return report(folder, stub=False, **options), figures

    return write


@pytest.fixture
def bar_widths():
    """Of a panel of stacked bars: a list for each class, with a width for each bar."""
    return lambda axes: [
        [pytest.approx(bar.get_extents().width) for bar in bars.get_paths()]
        for bars in axes.collections
    ]


@pytest.fixture(scope="session")
def splits(tmp_path_factory):
    return Splits(tmp_path_factory.mktemp("splits"))


@pytest.fixture
def new_lab(tmp_path, splits):
    return lambda name: Lab(tmp_path / name, splits)


@pytest.fixture
def lab(new_lab):
    return new_lab("experiment")


@pytest.fixture
def report(tmp_path, monkeypatch):
    """Writes and reads a report. Figures are slow to render, so `stub` leaves them empty."""

    def write(*folders, stub=True, **options):
        if stub:
            monkeypatch.setattr(plotting, "save", lambda *_: (b"-", b""))
        return Report(
            tmp_path / "report", write_report(folders, out=tmp_path / "report", **options)
        )

    return write
