"""The files of a report: users' text in them, the mark of a smoke test, and their folder."""

import base64
import csv
import inspect
import pkgutil
import re
import shutil
import subprocess
import sys
import xml.etree.ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

import structgen
from structgen.reporting.document import SMOKE
from structgen.reporting.latex import escape

HOSTILE = r"=1+1 <script>x</script> $\oops{$ \input{x} 50% a_b & --> é 語"
EVERY_CHARACTER = "x ".join(map(chr, range(0x2400)))


@pytest.fixture
def hostile(lab):
    labels = {"pretraining": HOSTILE + "\x07", "@label": "[1]"}
    lab.finetune("f", 0.0, labels, outputs=True)
    lab.finetune("g", 0.5, {"pretraining": "*none", "@label": "-2"})
    (lab.root / "f" / "predictions" / "gen-500.txt").write_text(f"{HOSTILE}\n" * 100)
    return lab.describe(scale="smoke", experiment=f"../{HOSTILE}", notes=[HOSTILE])


def test_text_stays_text_and_smoke_is_marked_everywhere(hostile, report):
    written = report(hostile, stub=False)
    assert written.text.count(HOSTILE) > 5
    assert not {"script", "link", "iframe"} & {tag for tag, _ in written.tags}
    for path in written.folder.rglob("*.csv"):
        rows = list(csv.reader(path.read_text().splitlines()))
        assert not [text for row in rows for text in row if re.match(r"[=+@]|-\D", text)]
        assert {row[rows[0].index("scale")] for row in rows[1:]} == {"smoke"}
    assert written.table("errors")[0]["output"] == f"'{HOSTILE}"
    for path in written.folder.rglob("*.tex"):
        assert path.read_text().count(SMOKE) == 2
        assert r"\input" not in path.read_text()
    images = [attributes["src"] for tag, attributes in written.tags if tag == "img"]
    assert len(images) == len(list(written.folder.glob("figures/smoke-*.pdf"))) == 2
    for image in images:
        svg = base64.b64decode(image.removeprefix("data:image/svg+xml;base64,")).decode()
        xml.etree.ElementTree.fromstring(svg)
        assert SMOKE in svg
        assert r"$\oops{$" in svg
    links = [attributes["href"] for tag, attributes in written.tags if tag == "a"]
    assert all(link.startswith("#") or (written.folder / link).is_file() for link in links)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(hostile, report, tmp_path):
    tables = "\\clearpage".join(path.read_text() for path in report(hostile).folder.rglob("*.tex"))
    characters = escape(EVERY_CHARACTER).replace("x ", "x\n\n")
    head = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{head}\n{tables}{characters}\\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout


@given(st.text(st.characters(codec="ascii")) | st.text("\\{}$%&#_^~-[]*"))
def test_escaped_text_has_no_special_character_of_its_own(text):
    commands = r"\{\\text[a-z]+\}|\\texttt\{\\char34\}|\\ensuremath\{[<>]\}"
    ours = commands + r"|\\[#$%&_{}]|\{[][*]?\}"
    assert re.fullmatch(r"[^\\{}$%&#_^~]*", re.sub(ours, "", escape(text)))


def test_letters_are_set_if_the_default_fonts_have_them():
    assert escape("größe ж") == r"gr\"o{\ss}e \texttt{U+0436}"
    assert escape(EVERY_CHARACTER).isascii()


def test_a_phone_shows_once_the_labels_that_all_rows_have(lab, report):
    labels = {"architecture": '"><b>', "pretraining": "childes"}
    lab.evaluate("e", 0.5, labels, start=lab.pretrain("p"))
    tags = report(lab.describe()).tags
    shown = next(attributes["data-labels"] for _, attributes in tags if "data-labels" in attributes)
    assert shown.startswith('architecture: "><b>; pre-training: childes; suite: BLiMP')
    headers = [attributes["class"] for tag, attributes in tags if tag == "th"]
    assert headers[:4] == ["short shared"] * 3 + ["number"]


def test_a_report_is_replaced_whole(new_lab, report):
    for name in ("genre", "concatenation"):
        lab = new_lab(name)
        lab.finetune("f", 0.5, {"pretraining": "childes"})
        folder = report(lab.describe(name)).folder
    assert not list(folder.rglob("*genre*"))
    assert list(folder.rglob("*table-3.tex"))


@pytest.mark.parametrize("name", ["thesis.tex", "tables/mine.csv", "notes/a.txt"])
@pytest.mark.parametrize("earlier", [False, True])
def test_other_files_are_never_replaced(lab, report, tmp_path, name, earlier):
    lab.finetune("f", 0.5)
    if earlier:
        report(lab.root)
    path = tmp_path / "report" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("mine")
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(structgen.InputError, match="no part of a report"):
        report(lab.root)
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        (None, [], "is not a folder"),
        ({"notes.txt": ""}, [], "holds no experiment and no run"),
        ({"experiment.json": '{"of": "another tool"}'}, [], "holds no experiment and no run"),
        ({"run.json": "{"}, [], "run.json: broken JSON"),
        ({"experiment.json": '{"format_version": 2}'}, [], "Upgrade"),
        ({"experiment.json": '{"format_version": 1, "experiment": "e", "scale": 3}'}, [], "scale"),
        (
            {
                "experiment.json": '{"format_version": 1, "experiment": "e"}',
                "d.csv": "model,a\nbase,1",
            },
            ["--downstream", "given/d.csv"],
            "architectures experiment alone",
        ),
    ],
)
def test_bad_input(cli, tmp_path, monkeypatch, files, options, message):
    monkeypatch.chdir(tmp_path)
    for name, text in (files or {}).items():
        (tmp_path / "given").mkdir(exist_ok=True)
        (tmp_path / "given" / name).write_text(text)
    outcome = cli("report", "given", "--out", "out", *options)
    assert outcome.code == 2
    assert outcome.err.count("\n") == 1
    assert message in outcome.err
    assert not (tmp_path / "out").exists()


def test_command_and_function_agree(lab, cli, tmp_path):
    lab.evaluate("e", 0.6, start=lab.pretrain("p"))
    printed = cli("report", lab.root / "e", "--out", tmp_path / "out", "--json").json
    assert printed == structgen.report(lab.root / "e", out=tmp_path / "out")
    assert printed["page"] == str(tmp_path / "out" / "index.html")
    assert printed["cells"][0]["metrics"]["accuracy"] == {"mean": 0.6, "sd": None, "interval": None}


def test_a_report_needs_no_jax():
    code = "import sys, structgen; structgen.report; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_no_submodule_hides_a_public_function():
    """Importing `structgen.NAME` would put the module in the place of a function of that name."""
    submodules = {module.name for module in pkgutil.iter_modules(structgen.__path__)}
    assert "reporting" in submodules
    assert not submodules & set(structgen.__all__)
    assert inspect.isfunction(structgen.report)
