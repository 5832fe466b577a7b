"""Runs the code blocks of the README and the manual as they are written, and lists the outcomes.

A page's blocks run in order, in an empty folder of its own. They share its files and nothing else,
so a block must repeat any import, `cd` or `export` that it relies on. A block's opening line says
what is done with it:

  sh, python            It must succeed.
  sh begin              Full-size commands. Each gets Ctrl-C once it trains, and must then stop.
  sh needs="a TPU"      It is listed as not run. This suits python too.
  sh needs="T5X"        It must succeed if T5X can be imported, and is otherwise not run.
  text, json, csv ...   It is only shown.

A block whose first line is `# NAME.EXT` is saved under that name, without that line.

Real data is laid in the folder when a block first names it: see `SAMPLES`. A page that uses `make`
or the checkout's scripts gets a copy of the checkout, whose `.venv` is the environment that runs
this script. Nothing is installed, and only the model hub may be contacted.
"""

import argparse
import contextlib
import functools
import gzip
import importlib.util
import itertools
import lzma
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt
from rich.console import Console
from rich.table import Table

ROOT = Path(__file__).resolve().parents[1]
SHOWN = {"text", "json", "csv", "tsv", "toml", "latex", "bibtex"}
RUN = re.compile(r'(?:sh|python)(?: needs="(?P<needs>[^"]+)")?|sh begin')
FILE_NAME = re.compile(r"# (\w[\w-]*(?:/\w[\w-]*)*(?:\.\w+)+)\n")
USES_CHECKOUT = re.compile(
    r"^(make|pytest)\b|\b(benchmarks[./]|(examples|launch|tests)/)|\.venv", re.M
)
LEAVES_MACHINE = re.compile(
    r"\b(gs|s3|https?|ssh)://|\b(curl|wget|gcloud|gsutil|sbatch|pip install|hf download)\b"
    r"|launch/(tpu|slurm|install)|--slurm|make (smoke|bench-compile)|structures .*--text"
)
ENVIRONMENT = {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "PIP_NO_INDEX": "1",
    # A `make` that runs this script would pass its own variables down.
    "MAKEFLAGS": "",
    "VENV": ".venv",
    # Otherwise libraries look for a cloud's metadata host.
    "JAX_PLATFORMS": "cpu",
    "NO_GCE_CHECK": "true",
}
SECONDS_FOR_A_BLOCK = 3600
# A run starts a new one whenever its data and weights are ready, and its first step is next.
RUN_LOG = "events.out.tfevents.*"
# As `set -e`, except that a command may end on Ctrl-C. That removes the file which announced it.
UNTIL_INTERRUPTED = "trap : INT; trap '[ $? = 130 ] && rm .interrupting || exit 1' ERR\n"


def copy(source: Path, target: Path, *, lines: int | None = None, every: int = 1) -> None:
    """Copies a file or a folder, or some lines of each file, unpacking unless the name is kept."""
    if source.is_dir():
        for path in source.iterdir():
            copy(path, target / path.name.removesuffix(".xz"), lines=lines, every=every)
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    openers = {".xz": lzma.open, ".gz": gzip.open} if source.suffix != target.suffix else {}
    with openers.get(source.suffix, open)(source, "rb") as stream:
        target.write_bytes(b"".join(itertools.islice(stream, 0, lines, every)))


def pack(source: Path, target: Path) -> None:
    with zipfile.ZipFile(target, "w") as archive:
        archive.write(source, f"{target.stem}/{source.name}")


def link(source: Path, target: Path) -> None:
    target.symlink_to(source)


def part(**which: int) -> Callable[[Path, Path], None]:
    return functools.partial(copy, **which)


CHILDES, WIKIPEDIA = "childes/aochildes_approx.txt.xz", "wikipedia/enwiki_10m.txt.xz"
DUMP = "mediawiki_xml/enwiki-pages-articles-shortened.xml.bz2"
# The name that pages use, its source in the data folder, and how it is made from that.
SAMPLES = [
    ("childes.txt", CHILDES, part(every=14)),  # About 300,000 words.
    ("wikipedia.txt", WIKIPEDIA, part(every=33)),  # Likewise.
    ("childes.txt.xz", CHILDES, copy),
    ("wikipedia.txt.xz", WIKIPEDIA, copy),
    ("stories.txt", "simple_wikipedia/wikidoc_simple.txt.gz", part(lines=1000)),
    ("Eng-NA", "chat", copy),
    ("Brown.zip", "chat/Brown_adam01.cha", pack),
    ("Providence.zip", "chat/Providence_nai01.cha", pack),
    ("utterances.csv", "childes/childesdb_Bliss.csv", copy),
    ("enwiki-latest-pages-articles.xml.bz2", DUMP, copy),
    ("simplewiki-latest-pages-articles.xml.bz2", DUMP, copy),
    ("extracted/AA/wiki_00", "wikipedia/wikiextractor_wiki_00", copy),
    ("c4/en/c4-train.00000-of-01024.json.gz", "c4/c4-sample.00000-of-00001.json.gz", copy),
    ("train_10M", "babylm/train_10M", copy),
    ("train_100M", "babylm/train_10M", copy),
    ("dev", "babylm/dev", part(lines=2000)),
    ("babylm/train_10M", "babylm/train_10M", copy),
    ("babylm/dev", "babylm/dev", part(lines=2000)),
    ("treebanks/gum/const", "gum/const", copy),
    ("treebanks/gum/dep/gum.conllu", "gum/gum.conllu.xz", copy),
    ("treebanks/ewt/en_ewt-ud-dev.conllu", "ud/en_ewt-ud-dev.conllu", copy),
    ("published", "transformations", copy),
    ("published", "more_transformations", copy),
    ("evaluation_data", "babylm_eval", part(lines=64)),
    ("zorro", "zorro", part(lines=64)),
    ("syntaxgym", "syntaxgym/suites", copy),
    ("benchmark-data", ".", link),
]


class Block(NamedTuple):
    line: int
    marker: str
    code: str

    def is_run(self) -> bool:
        is_met = self.marker == 'sh needs="T5X"' and importlib.util.find_spec("t5x") is not None
        is_code = is_met or self.marker in ("sh", "python", "sh begin")
        return is_code and not FILE_NAME.match(self.code)

    def fault(self) -> str | None:
        """Why it can be neither run nor passed over."""
        if not (RUN.fullmatch(self.marker) or self.marker in SHOWN or FILE_NAME.match(self.code)):
            return f"unknown marker {self.marker!r}"
        if self.is_run() and (command := LEAVES_MACHINE.search(self.code)):
            return f'{command[0]!r} would leave this machine, so it needs a needs="..."'
        return None


def pages() -> list[Path]:
    return [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page: Path) -> list[Block]:
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    code = (token for token in tokens if token.type in ("fence", "code_block"))
    return [Block(token.map[0] + 1, token.info.strip(), token.content) for token in code]


def lay_samples(code: str, data: Path, folder: Path) -> None:
    """Lays what `code` names, unless it is there already or the first mention writes it."""
    present = {path.name for path in folder.iterdir()}
    for name, source, make in SAMPLES:
        top = name.partition("/")[0]
        # A bare `dev` is the name of a split.
        word = "dev(?=/)" if top == "dev" else re.escape(top)
        first = re.search(rf"(--out[ =]|out=\"|> )?(?<![\w./-]){word}(?![\w-]|\.\w)", code)
        is_default = top == "evaluation_data" and re.search("blimp|glue|run |evaluate", code)
        is_named = first and not first[1]
        if top not in present and (is_named or (is_default and (data / source).exists())):
            make(data / source, folder / name)


def lay_checkout(folder: Path) -> None:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")[:-1]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    (venv := folder / ".venv").mkdir()
    for path in Path(sys.prefix).glob("[!.]*"):
        link(path, venv / path.name)
    for extra in ("", "-test", "-bench"):
        (venv / f".installed{extra}").touch()  # So `make` installs nothing.


def execute(block: Block, folder: Path) -> tuple[str, str]:
    begins, announcement = block.marker == "sh begin", folder / ".interrupting"
    script = (UNTIL_INTERRUPTED if begins else "set -e\n") + block.code
    command = ["bash", "-o", "pipefail", "-c", script]
    process = subprocess.Popen(
        [sys.executable, "-c", block.code] if block.marker == "python" else command,
        cwd=folder,
        env=os.environ | ENVIRONMENT | {"STRUCTGEN_CACHE": str(folder.parent / "cache")},
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    )
    known, interrupted = set(folder.rglob(RUN_LOG)), 0
    deadline = time.monotonic() + SECONDS_FOR_A_BLOCK
    try:
        while process.poll() is None:
            if time.monotonic() > deadline:
                return "FAILED", f"still running after {SECONDS_FOR_A_BLOCK} s"
            logs = set(folder.rglob(RUN_LOG)) if begins else known
            is_new, known = logs - known and not announcement.exists(), logs
            time.sleep(0.5 if begins else 0.05)
            if is_new and process.poll() is None:
                announcement.touch()
                os.killpg(process.pid, signal.SIGINT)
                interrupted += 1
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        announcement.unlink(missing_ok=True)
    if (code := process.wait()) != 0 and not (interrupted and code == 130):
        return "FAILED", f"exit code {code}"
    return ("begun", f"{interrupted} interrupted in training") if interrupted else ("ran", "")


def outcome(block: Block, data: Path, folder: Path, quick: bool) -> tuple[str, str]:
    if fault := block.fault():
        return "FAILED", fault
    if named := FILE_NAME.match(block.code):
        (folder / named[1]).parent.mkdir(parents=True, exist_ok=True)
        (folder / named[1]).write_text(block.code[named.end() :], encoding="utf-8")
        lay_samples(block.code, data, folder)
        return "saved", named[1]
    if not block.is_run():
        return "not run", f"needs {RUN.fullmatch(block.marker)['needs']}"
    if quick and block.marker == "sh begin":
        return "not run", "--quick"
    lay_samples(block.code, data, folder)
    return execute(block, folder)


def run_page(page: Path, data: Path, folder: Path, quick: bool) -> Iterator[list[str]]:
    folder.mkdir()
    if any(block.is_run() and USES_CHECKOUT.search(block.code) for block in blocks(page)):
        lay_checkout(folder)
    for block in blocks(page):
        if block.marker in SHOWN and not FILE_NAME.match(block.code):
            continue
        place, start = f"{page.name}:{block.line}", time.monotonic()
        print(f"\n==> {place}\n{block.code}", flush=True)
        result, note = outcome(block, data, folder, quick)
        yield [place, result, f"{time.monotonic() - start:.0f}", note]


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="The real data that the tests use.")
    parser.add_argument("pages", type=Path, nargs="*", help="By default, all.")
    parser.add_argument("--quick", action="store_true", help="Leave out `sh begin` blocks.")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="Work in this new folder.")
    options = parser.parse_args(arguments)
    for path in (options.data, *options.pages):
        if not path.exists():
            parser.error(f"{path} does not exist.")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists already.")
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(options.keep or scratch).resolve()
        work.mkdir(parents=True, exist_ok=True)
        for page in options.pages or pages():
            rows += run_page(page, options.data.resolve(), work / page.stem, options.quick)
    table = Table("block", "outcome", "seconds", "note", box=None)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, width=120).print("", table)
    return int(any(result == "FAILED" for _, result, *_ in rows))


if __name__ == "__main__":
    sys.exit(main())
