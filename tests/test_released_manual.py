"""A program that follows the manual of 0.1 keeps working.

`released_manual.md` holds that manual's blocks. To be quick, an experiment is only planned, and
training stops once its examples are ready, except on the page that goes on to use its runs. The
keys and values that commands print are checked in `formats/test_release.py`.
"""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import structgen
from structgen.families import FAMILIES

TESTS = Path(__file__).parent
SECTIONS = re.split(r"^## (\w+)\n", (TESTS / "released_manual.md").read_text(), flags=re.M)
PAGES = dict(zip(SECTIONS[1::2], SECTIONS[2::2], strict=True))
BLOCK = re.compile(r"^```(\w+)[^\n]*\n(?:# (\S+\.\w+)\n)?(.*?)^```", re.M | re.S)
PAGE_THAT_TRAINS = "extending"
TRANSCRIPT_HEADER = """\
@UTF8
@Begin
@Languages:\teng
@Participants:\tCHI Target_Child, MOT Mother
@ID:\teng|Brown|CHI|2;06.||||Target_Child|||
@ID:\teng|Brown|MOT|||||Mother|||
"""


@pytest.fixture(scope="module")
def inputs(tmp_path_factory, small_corpus):
    """Stand-ins for the corpora and public models that the pages name."""
    folder, stored = tmp_path_factory.mktemp("inputs"), tmp_path_factory.mktemp("release")
    lines = small_corpus.read_text().splitlines(keepends=True)
    (folder / "childes.txt").write_text("".join(lines[:1500]))
    (folder / "wikipedia.txt").write_text("".join(lines[1500:]))
    (folder / "stories.txt").write_text("".join(lines * 5))
    speech = "".join(f"*MOT:\t{line}" for line in lines[:500])
    with zipfile.ZipFile(folder / "Brown.zip", "w") as archive:
        archive.writestr("Brown/adam.cha", f"{TRANSCRIPT_HEADER}{speech}@End\n")
    shutil.unpack_archive(TESTS / "formats/effdfa5.tar.xz", stored, filter="data")
    shutil.copytree(stored / "models/t5", folder / "google-t5/t5-small")
    vocabulary, gpt2 = stored / "paused-gpt2/vocabulary", folder / "openai-community/gpt2"
    structgen.export("gpt2-smoke-nl1-dm8-ff8-nh1", vocab=vocabulary, out=gpt2)
    return folder


@pytest.fixture(autouse=True)
def readers_folder(inputs, tmp_path, monkeypatch):
    shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("STRUCTGEN_DATA", raising=False)
    # So that what the examples register or import is removed afterwards.
    monkeypatch.setitem(structgen.SUITES, "fluency", None)
    monkeypatch.setitem(FAMILIES, "olmo", FAMILIES["gpt2"])
    yield
    sys.modules.pop("family", None)


def without_training(arguments):
    if arguments[0] == "run" and "--dry-run" not in arguments:
        return [*arguments, "--dry-run"]
    if arguments[0] in ("pretrain", "finetune") and "--out" in arguments:
        place = arguments.index("--out")
        return [*arguments[:place], "--show", "1", *arguments[place + 2 :]]
    return arguments


def run_line(line, cli, *, may_train):
    program, *arguments = shlex.split(line.partition(" | ")[0], comments=True)
    if program == "structgen":
        outcome = cli(*(arguments if may_train else without_training(arguments)))
        assert outcome.code == 0, f"{line}\n{outcome.err}"
    elif program == "python":
        runpy.run_path(arguments[0])
    else:
        subprocess.run(line, shell=True, check=True)


@pytest.mark.parametrize("page", PAGES)
def test_its_blocks_run(cli, page):
    blocks = BLOCK.findall(PAGES[page])
    assert blocks
    for language, file_name, code in blocks:
        if file_name:
            Path(file_name).write_text(code)
        elif language == "python":
            exec(code, {})
        else:
            for line in code.replace("\\\n", "").splitlines():
                run_line(line, cli, may_train=page == PAGE_THAT_TRAINS)
