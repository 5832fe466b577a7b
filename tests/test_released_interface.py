"""A program written against release 0ea2285 keeps working. Names may be added, and none removed.

`released_interface.json` is what this file printed when it was run as a program, in an empty folder
and with that release on the path. The JSON keys of the commands that train, evaluate and report
are checked with their values in `formats/test_release.py`.
"""

import contextlib
import functools
import hashlib
import importlib.resources
import inspect
import io
import json
import re
import typing
from pathlib import Path

import pytest
import typer

import structgen
from structgen.cli.app import app, main

T5, GPT2 = "t5-smoke-nl1-dm8-ff8-nh1-kv8", "gpt2-smoke-nl1-dm8-ff8-nh1"
REQUIRED, OPTIONAL = "required", "optional"
CONFIGS = Path(str(importlib.resources.files("t5x_configs")))

# For each file of t5x_configs/runs, a call that reads it and trains nothing.
RECIPES = {
    "pretrain": lambda **gin: structgen.pretrain(T5, corpus="text.txt", show=1, **gin),
    "language": lambda **gin: structgen.pretrain(GPT2, corpus="text.txt", show=1, **gin),
    "structure": lambda **gin: structgen.pretrain(GPT2, corpus="ids", show=1, **gin),
    "finetune": lambda **gin: structgen.finetune(T5, task="question", data=".", show=1, **gin),
}
EXPERIMENTS = [
    *("quickstart", "architectures", "genre", "corpus-size", "concatenation", "structure"),
    *("curriculum", "structure-then-syntax", "depth-at-fixed-size", "own.py"),
]
JSON_COMMANDS = [
    "corpus text.txt --out=clean.txt",
    "structures nested --show",
    "structures mixed --statistics --tokens=1000",
    "structures dependency --statistics --treebank=trees.conllu",
    "models",
    f"models {T5}",
    f"models {GPT2}",
    "tasks",
    "score --task=question --gold=gen.tsv --predictions=predictions.txt",
    f"finetune {T5} --task=question --data=. --show=1",
    f"predict {T5} yak --vocab=vocabulary --max-length=2",
    f"export {T5} --vocab=vocabulary --out=exported",
    "run own.py --dry-run",
]


def write_inputs():
    """Fills the current folder."""
    inputs = {
        "text.txt": "".join(f"the otter has found {n} kettles .\n" for n in range(300)),
        "train.tsv": "my yak has slept . quest\thas my yak slept ?\n",
        "test.tsv": "the newt has eaten . quest\thas the newt eaten ?\n",
        "gen.tsv": "my yak that hasn't eaten has slept . quest\t"
        "has my yak that hasn't eaten slept ?\n",
        "predictions.txt": "has my yak that hasn't eaten slept ?\n",
        "trees.conllu": "1\tyaks\t_\t_\t_\t_\t2\tdep\t_\t_\n2\tnap\t_\t_\t_\t_\t0\troot\t_\t_\n\n",
        "own.py": "def plan(study):\n"
        "    study.finetune(study.pretrain('t5-mini', study.corpus('stories')))\n",
        "probe.py": "def plan(study):\n    raise SystemExit(study)\n",
    }
    for name, text in inputs.items():
        Path(name).write_text(text)
    structgen.write_structures("nested", "ids", tokens=20_000)
    structgen.train_vocabulary(["text.txt"], out="vocabulary", size=100)


def public(thing):
    return [name for name in dir(thing) if not name.startswith("_")]


def arguments(function):
    """Each one's position, which is None for a keyword, and its default."""
    found = {}
    for index, (name, parameter) in enumerate(inspect.signature(function).parameters.items()):
        if parameter.kind is parameter.VAR_KEYWORD:
            typed = typing.get_args(parameter.annotation)
            keys = typed[0].__annotations__ if typed else ()
            found |= {key: [None, OPTIONAL] for key in keys}
        elif parameter.kind is parameter.VAR_POSITIONAL:
            found["*"] = [index, OPTIONAL]
        else:
            assert parameter.kind is not parameter.POSITIONAL_ONLY, name
            position = None if parameter.kind is parameter.KEYWORD_ONLY else index
            is_required = parameter.default is parameter.empty
            found[name] = [position, REQUIRED if is_required else repr(parameter.default)]
    return found


def functions(owner, names):
    members = {name: getattr(owner, name) for name in names}
    return {name: arguments(f) for name, f in members.items() if inspect.isroutine(f)}


def flags(command):
    """Like `arguments`, with an argument named by its position, and with what each flag takes."""
    found = {}
    positional = [p for p in command.params if p.param_type_name == "argument"]
    for parameter in command.params:
        default = REQUIRED if parameter.required else repr(parameter.default)
        takes = "nothing" if getattr(parameter, "is_flag", False) else "a value"
        if parameter in positional:
            index = positional.index(parameter)
            found[f"argument {index + 1}"] = [index, default, takes, parameter.nargs < 0]
        else:
            found |= {flag: [None, default, takes, parameter.multiple] for flag in parameter.opts}
    return found


def commands():
    return {name: flags(command) for name, command in typer.main.get_command(app).commands.items()}


def study():
    with pytest.raises(SystemExit) as stop:
        structgen.run("probe.py", dry_run=True)
    return stop.value.code


def exceptions():
    classes = {name: getattr(structgen, name) for name in structgen.__all__}
    return {
        name: [base.__name__ for base in kind.__mro__ if base.__module__ == "builtins"]
        for name, kind in classes.items()
        if inspect.isclass(kind) and issubclass(kind, BaseException)
    }


def attributes():
    statistics = structgen.write_corpus(["text.txt"], "clean.txt")
    return {
        "corpus": public(structgen.open_corpus(["text.txt"])),
        "statistics": public(statistics),
        "sentence_length": public(statistics.sentence_length),
        "example": public(structgen.load_splits("question", ".")["gen"][0]),
        "Interrupted": public(structgen.Interrupted(signal=15, message="Stopped.")),
        "study": public(study()),
    }


def flat(value, path=""):
    """The dotted path and value of each leaf. Objects in a list share the path `[]`."""
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from flat(item, f"{path}.{key}".lstrip("."))
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        for item in value:
            yield from flat(item, f"{path}[]")
    else:
        yield path, value


def json_keys(command):
    with contextlib.redirect_stdout(io.StringIO()) as out, pytest.raises(SystemExit) as stop:
        main([*command.split(), "--json"])
    assert stop.value.code == 0
    keys = (key for key, _ in flat(json.loads(out.getvalue())))
    # A stage's arguments are those of a private function.
    return sorted({re.sub(r"(\.arguments)\..*", r"\1", key) for key in keys})


def experiment(name):
    """Its settings, and a digest of its stages' names, which are the folders that users have."""
    # The released quickstart pre-trained without being asked to.
    settings = {"pretrained": True} if name == "quickstart" else {}
    plan = structgen.run(name, settings=settings, dry_run=True)
    plan = json.loads(json.dumps(plan, default=list))
    names = " ".join(sorted(stage["name"] for stage in plan["stages"]))
    return dict(flat(plan["settings"])), hashlib.sha256(names.encode()).hexdigest()[:16]


def macros(file):
    """Those that a shipped gin file defines or uses, itself or through the files it includes."""
    text = re.sub(r"#.*", "", (CONFIGS / file).read_text())
    included = re.findall(r"^include 't5x_configs/(.*)'", text, re.MULTILINE)
    own = re.findall(r"(?:^|%)([A-Z_]+)\b(?![.\w])", text, re.MULTILINE)
    return sorted({*own, *(name for other in included for name in macros(other))})


def seqio_interface():
    seqio, seqio_tasks = pytest.importorskip("seqio"), pytest.importorskip("seqio_tasks")
    return functions(seqio_tasks, seqio_tasks.__all__), sorted(seqio.TaskRegistry.names())


def describe():
    # Only the release runs this, and it has no public list of its gin settings.
    bindings = importlib.import_module("structgen.settings.bindings")
    models = {"pretrain": T5, "finetune": T5, "language": GPT2, "structure": GPT2, "glue": None}
    gin = {run: bindings.read_settings(run, {}, model).as_dict() for run, model in models.items()}
    files = sorted(str(path.relative_to(CONFIGS)) for path in CONFIGS.rglob("*.gin"))
    seqio_functions, seqio_names = seqio_interface()
    planned = {name: experiment(name) for name in EXPERIMENTS}
    return {
        "functions": functions(structgen, structgen.__all__),
        "exceptions": exceptions(),
        "attributes": attributes(),
        "study": functions(study(), public(study())),
        "seqio functions": seqio_functions,
        "seqio tasks": seqio_names,
        "commands": commands(),
        "json keys": {command: json_keys(command) for command in JSON_COMMANDS},
        "gin settings": {run: dict(flat(values)) for run, values in gin.items()},
        "gin files": {file: macros(file) for file in files},
        "experiment settings": {name: settings for name, (settings, _) in planned.items()},
        "experiment stages": {name: digest for name, (_, digest) in planned.items()},
    }


@functools.cache
def released(part):
    return json.loads(Path(__file__).with_name("released_interface.json").read_text())[part]


@pytest.fixture(scope="module", autouse=True)
def inputs(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("interface"))
        patch.delenv("STRUCTGEN_DATA", raising=False)
        write_inputs()
        yield


@pytest.fixture(autouse=True)
def restored_logger(cli):
    """`cli` undoes what `main` does to the logger."""


def breaks(now, before):
    """The ways in which a call that suited the signatures `before` could fail or change."""
    for name, old in before.items():
        if (new := now.get(name)) is None:
            yield f"{name} is gone"
            continue
        for key in new.keys() - old.keys():
            if new[key][1] == REQUIRED:
                yield f"{name} now requires {key}"
        for key, (position, default, *takes) in old.items():
            if key not in new:
                yield f"{name} has lost {key}"
                continue
            new_position, new_default, *new_takes = new[key]
            is_same_default = default in (REQUIRED, new_default) or (
                default == OPTIONAL and new_default != REQUIRED
            )
            if position not in (None, new_position) or takes != new_takes or not is_same_default:
                yield f"{name} has changed {key} from {old[key]} to {new[key]}"


@pytest.mark.parametrize(
    ("changed", "count"),
    [
        (lambda model, size=1, *, seed=0, new=2: None, 0),
        (lambda model="t5", size=1, seed=0: None, 0),
        (lambda model, size=1: None, 1),
        (lambda model, size=2, *, seed=0: None, 1),
        (lambda model, size=1, *, seed: None, 1),
        (lambda model, size=1, *, seed=0, new: None, 1),
        (lambda model, *, size=1, seed=0: None, 1),
        (lambda model, seed=0, size=1: None, 1),
        (lambda name, size=1, *, seed=0: None, 2),
    ],
)
def test_only_additions_pass_for_compatible(changed, count):
    before = {"f": arguments(lambda model, size=1, *, seed=0: None)}
    assert len(list(breaks({"f": arguments(changed)}, before))) == count


def test_functions_keep_their_arguments():
    assert not list(breaks(functions(structgen, structgen.__all__), released("functions")))


def test_write_corpus_takes_the_options_of_open_corpus():
    options = {"format": "text", "words": 70, "seed": 1, "speakers": (), "min_age": 0}
    options |= {"max_age": 2190, "age_unit": None}
    assert {"sources", *options} == released("functions")["open_corpus"].keys()
    assert structgen.write_corpus(["text.txt"], "sample.txt", **options).words == 70


def test_exceptions_keep_their_bases():
    assert released("exceptions").items() <= exceptions().items()


def test_returned_objects_keep_their_attributes():
    for name, now in attributes().items():
        assert not set(released("attributes")[name]) - set(now), name


def test_a_study_keeps_its_methods():
    assert not list(breaks(functions(study(), public(study())), released("study")))


def test_seqio_tasks_keeps_its_functions_and_tasks():
    now, names = seqio_interface()
    assert not list(breaks(now, released("seqio functions")))
    assert not set(released("seqio tasks")) - set(names)


def test_commands_keep_their_flags():
    assert not list(breaks(commands(), released("commands")))


@pytest.mark.parametrize("command", JSON_COMMANDS)
def test_json_keeps_its_keys(command):
    assert not set(released("json keys")[command]) - set(json_keys(command))


@pytest.mark.parametrize("recipe", RECIPES)
def test_gin_settings_are_accepted(recipe):
    bindings = [f"{name} = {value!r}" for name, value in released("gin settings")[recipe].items()]
    qualified = [f"structgen.{binding}" for binding in bindings]
    plain = RECIPES[recipe](gin_files=[f"t5x_configs/runs/{recipe}.gin"])
    assert RECIPES[recipe](gin=bindings) == RECIPES[recipe](gin=qualified) == plain
    with pytest.raises(structgen.InputError, match="stepz"):
        RECIPES[recipe](gin=[*bindings, "Training.stepz = 1"])


@pytest.mark.parametrize(("family", "recipe"), [("t5", "pretrain"), ("gpt2", "structure")])
def test_size_and_model_files_and_their_macros_are_accepted(family, recipe):
    shipped = released("gin files")
    files = [f"t5x_configs/{file}" for file in shipped if Path(file).name.startswith(family)]
    bindings = [f"{macro} = 512" for macro in shipped[f"sizes/{family}-smoke.gin"]]
    assert RECIPES[recipe](gin_files=files, gin=bindings)["examples"]
    with pytest.raises(structgen.InputError, match="HEADZ"):
        RECIPES[recipe](gin=["HEADZ = 1"])


def test_shipped_gin_files_keep_their_macros():
    for file, names in released("gin files").items():
        assert not set(names) - set(macros(file)), file


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_an_experiment_keeps_its_settings_and_stages(name):
    settings, stages = experiment(name)
    before = released("experiment settings")[name]
    assert {key: settings.get(key, "gone") for key in before} == before
    assert stages == released("experiment stages")[name]


@pytest.mark.parametrize(
    ("name", "recipes"),
    [("own.py", ["pretrain", "finetune"]), ("structure", ["structure", "language", "glue"])],
)
def test_an_experiment_takes_every_gin_setting(name, recipes):
    # Seeds are an axis of the grid, and the architecture is the same in all stages.
    changes = {
        key if key.startswith(("T5.", "GPT2.")) else f"{recipe}.{key}": value
        for recipe in recipes
        for key, value in released("gin settings")[recipe].items()
        if key != "Training.seed"
    }
    assert structgen.run(name, settings=changes, dry_run=True)["stages"]


def as_json(value, depth=0):
    """With a line for each argument or setting."""
    if not isinstance(value, dict) or not value:
        return json.dumps(value)
    indent = "  " * depth
    lines = (f"{indent}  {json.dumps(k)}: {as_json(v, depth + 1)}" for k, v in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


if __name__ == "__main__":
    write_inputs()
    print(as_json(describe()))
