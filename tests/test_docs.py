"""Runs each `sh` block of the manual that calls causalcli, and each example in the help, beside the sample data.

The blocks of a page share one folder. Mark a block `console` or `text` to keep it from running.
"""

import re
import shlex
import shutil
import subprocess
from importlib import import_module

import pytest

from causalcli.cli.commands import COMMANDS
from tests.commands import PROGRAM, ROOT, SAMPLES, call

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^ *```(?:sh|bash)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
CALL = re.compile(r"(?:(?<![\w./-])|\.venv/bin/)causalcli(?= )")
SETUP = re.compile(r"^\s*(pip|pipx|uv|make|git|cd|source|python3? -m) .*$", re.MULTILINE)
OUTSIDE_TOOLS = ("dot", "jq")

# A difference is an answer, not a failure.
PRELUDE = f"""
set -eo pipefail
causalcli() {{ {shlex.join(PROGRAM)} "$@" || {{ status=$?; [ "$1 $status" = "compare 1" ] || return $status; }}; }}
"""


@pytest.fixture(autouse=True)
def beside_the_samples(tmp_path, monkeypatch):
    shutil.copytree(SAMPLES, tmp_path / SAMPLES.name)
    # Names that stand for the reader's own files.
    shutil.copy(SAMPLES / "linear.csv", tmp_path / "data.csv")
    shutil.copy(SAMPLES / "pair.csv", tmp_path)
    shutil.copy(SAMPLES / "linear.truth.json", tmp_path / "yesterday.json")
    (tmp_path / "knowledge.toml").write_text('tiers = [["x0"], ["x1"]]')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))


def run_script(script):
    script = CALL.sub("causalcli", SETUP.sub("", script))
    if not CALL.search(script):
        return
    for tool in OUTSIDE_TOOLS:
        if re.search(rf"\| *{tool} ", script) and not shutil.which(tool):
            pytest.skip(f"needs {tool}")
    pipelines = [plain_pipeline(line) for line in script.replace("\\\n", "").splitlines()]
    if None in pipelines:
        done = subprocess.run(["bash", "-c", PRELUDE + script], stdin=subprocess.DEVNULL, capture_output=True)
        assert done.returncode == 0, script + done.stderr.decode()
        return
    for stages in pipelines:  # Most need no shell, and a process each would be slow.
        piped = b""
        for _, *words in stages:
            status, piped, message = call(*words, stdin=piped)
            assert status == 0 or (words[0], status) == ("compare", 1), f"{shlex.join(words)}: {message}"


def plain_pipeline(line):
    """The words of each stage, or None if the line is more than causalcli piped into itself."""
    bare = re.sub(r"(^|\s)#.*", "", line)
    if re.search(r"""[<>&;$`*(]|\|\|""", re.sub(r"'[^']*'", "", bare)):
        return None
    stages = [shlex.split(stage) for stage in bare.split(" | ") if stage.strip()]
    return stages if all(stage[0] == "causalcli" for stage in stages) else None


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_on_a_page_run(page):
    for block in BLOCK.findall(page.read_text()):
        run_script(block)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_examples_in_the_help_run(name):
    run_script("\n".join(import_module(f"causalcli.cli.commands.{name.replace('-', '_')}").EXAMPLES))


def test_the_python_page_runs():
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/python.md").read_text(), re.MULTILINE | re.DOTALL)
    assert blocks
    exec("".join(blocks), {})


@pytest.mark.parametrize("line", ["causalcli render absent.json", "causalcli render absent.json | cat"])
def test_a_broken_example_is_noticed(line):
    with pytest.raises(AssertionError, match="Cannot read"):
        run_script(line)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_is_in_the_manual(name):
    flags = re.findall(r"^  (?:-\w, )?(--[\w-]+)", call(name, "--help").out.decode(), re.MULTILINE)
    manual = "".join(page.read_text() for page in PAGES)
    assert flags
    assert [flag for flag in flags if flag not in manual] == []
