"""The script that runs the manual's code blocks."""

import pytest

# It ends on Ctrl-C as structgen does.
TRAINING = """```python
# train.py
import pathlib, signal, sys, time
signal.signal(signal.SIGINT, lambda *_: sys.exit(int(sys.argv[2])))
pathlib.Path(sys.argv[1]).mkdir()
pathlib.Path(sys.argv[1], "events.out.tfevents.1").touch()
time.sleep(60)
```
"""


@pytest.fixture
def run(examples, tmp_path, capsys):
    def run_page(text, data=tmp_path):
        (page := tmp_path / "page.md").write_text(text)
        code = examples.main([str(data), str(page), "--keep", str(tmp_path / "work")])
        table = capsys.readouterr().out.rpartition(" note")[2]
        return code, [row.split()[1] for row in table.strip().splitlines()]

    return run_page


def test_blocks_share_a_folder(run):
    assert run(
        "```json\n# a/b.json\n[1]\n```\n```text\nfalse\n```\n```sh\ncp a/b.json c\n```\n"
        "```python\nassert open('c').read() == '[1]\\n'\n```\n"
        '```sh needs="a TPU"\nfalse\n```\n'
    ) == (0, ["saved", "ran", "ran", "not"])


@pytest.mark.parametrize(
    "page",
    [
        "```sh\nfalse\ntrue\n```",
        "```sh\nfalse | cat\n```",
        "```sh begin\nfalse\ntrue\n```",
        "```sh begin\n(exit 130)\ntrue\n```",
        "```python\nassert 1 == 2\n```",
        "```bash\ntrue\n```",
        "```sh needs\ntrue\n```",
        "```\ntrue\n```",
        "    true",
        "- A list.\n\n  ```sh\n  false\n  ```",
        "```sh\necho gs://BUCKET\n```",
    ],
)
def test_a_block_can_fail(run, page):
    assert run(page) == (1, ["FAILED"])


def test_each_long_command_is_begun(run, tmp_path):
    block = "```sh begin\npython train.py a 130\npython train.py b 130\n```"
    assert run(TRAINING + block) == (0, ["saved", "begun"])
    assert (tmp_path / "work/page/b").exists()


def test_a_begun_command_must_stop_cleanly(run):
    assert run(TRAINING + "```sh begin\npython train.py a 1\n```") == (1, ["saved", "FAILED"])


def test_make_finds_a_checkout_and_nothing_to_install(run):
    assert run("```sh\nmake --question install\n.venv/bin/python -c 'import rich'\n```")[0] == 0


def test_data_is_laid_unless_the_page_writes_it(run, real_data):
    page = "```sh\nset -o noclobber; ls Eng-NA/*.cha > childes.txt; test -s wikipedia.txt\n```"
    assert run(page, real_data) == (0, ["ran"])


def test_every_sample_has_a_source(examples, real_data):
    assert [name for name, source, _ in examples.SAMPLES if not (real_data / source).exists()] == []
