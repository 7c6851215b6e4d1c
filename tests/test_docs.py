"""Runs each `sh` block of the manual that calls causalcli, and each example in the help, beside the sample data.

The blocks of a page share one folder. Mark a block `console` or `text` to keep it from running. A `text` block right
after an `sh` block is its output: each line must be printed, in that order, though decimals may differ.
"""

import re
import shlex
import shutil
import subprocess

import pytest

from causalcli.cli.commands import NAMES, subcommand
from tests.commands import PROGRAM, ROOT, SAMPLES, call

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^ *```(?:sh|bash)\n(.*?)^ *```(?:\s*```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)
FIGURE = re.compile(r"<?[-+]?\d+(\.\d+(e[-+]?\d+)?|e[-+]?\d+)|[━╸▁-█]+")
CALL = re.compile(r"(?:(?<![\w./-])|\.venv/bin/)causalcli(?= )")
SETUP = re.compile(r"^\s*(pip|pipx|uv|make|git|cd|source|python3? -m) .*$", re.MULTILINE)
OUTSIDE_TOOLS = ("dot", "jq")

# A difference is an answer, not a failure.
PRELUDE = f"""
set -eo pipefail
causalcli() {{ {shlex.join(PROGRAM)} "$@" || {{ status=$?; [ $status = 1 ] || return $status; }}; }}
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
    """What it prints, on either stream."""
    script = CALL.sub("causalcli", SETUP.sub("", script))
    if not CALL.search(script):
        return ""
    for tool in OUTSIDE_TOOLS:
        if re.search(rf"\| *{tool} ", script) and not shutil.which(tool):
            pytest.skip(f"needs {tool}")
    pipelines = [plain_pipeline(line) for line in script.replace("\\\n", "").splitlines()]
    if None in pipelines:
        done = subprocess.run(["bash", "-c", PRELUDE + script], stdin=subprocess.DEVNULL, capture_output=True)
        assert done.returncode == 0, script + done.stderr.decode()
        return (done.stderr + done.stdout).decode()
    printed = ""
    for stages in pipelines:  # Most need no shell, and a process each would be slow.
        piped = b""
        for _, *words in stages:
            status, piped, message = call(*words, stdin=piped)
            assert status == 0 or (words[0], status) == ("compare", 1), f"{shlex.join(words)}: {message}"
            printed += message
        printed += piped.decode(errors="replace")
    return printed


def unprinted(shown, printed):
    """The first line shown that was not printed after the lines above it. A line of dots stands for any others."""

    def plain(text):
        return " ".join(FIGURE.sub(" ", text).split())

    rest = plain(printed)
    for line in shown.splitlines():
        if (wanted := plain(line)).strip(".…"):
            _, found, rest = rest.partition(wanted)
            if not found:
                return line
    return None


def plain_pipeline(line):
    """The words of each stage, or None if the line is more than causalcli piped into itself."""
    bare = re.sub(r"(^|\s)#.*", "", line)
    if re.search(r"""[<>&;$`*(]|\|\|""", re.sub(r"'[^']*'", "", bare)):
        return None
    stages = [shlex.split(stage) for stage in bare.split(" | ") if stage.strip()]
    return stages if all(stage[0] == "causalcli" for stage in stages) else None


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_on_a_page_run(page):
    for script, shown in BLOCK.findall(page.read_text()):
        printed = run_script(script)
        assert unprinted(shown, printed) is None, printed


def test_an_outdated_output_is_noticed():
    assert unprinted("a --> b 0.51\n...\nc --> d <1e-99", "a --> b  0.52\nb --> c\nc --> d  2e-80") is None
    assert unprinted("a --> b\nc --> d", "a --> b\nd --> c") == "c --> d"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_on_a_page_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("name", NAMES)
def test_the_examples_in_the_help_run(name):
    run_script("\n".join(subcommand(name).examples))


def test_the_python_page_runs():
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/python.md").read_text(), re.MULTILINE | re.DOTALL)
    assert blocks
    exec("".join(blocks), {})


@pytest.mark.parametrize("line", ["causalcli render absent.json", "causalcli render absent.json | cat"])
def test_a_broken_example_is_noticed(line):
    with pytest.raises(AssertionError, match="Cannot read"):
        run_script(line)


@pytest.mark.parametrize("name", NAMES)
def test_every_option_is_in_the_manual(name):
    flags = re.findall(r"^  (?:-\w, )?(--[\w-]+)", call(name, "--help").out.decode(), re.MULTILINE)
    manual = "".join(page.read_text() for page in PAGES)
    assert flags
    assert [flag for flag in flags if flag not in manual] == []
