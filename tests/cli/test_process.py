"""What only a real process shows: pipes, signals and what is imported."""

import errno
import os
import signal
import subprocess
import time
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from causalcli.cli import streams
from tests.commands import SAMPLES, call, spawn

TRUTH = SAMPLES / "linear.truth.json"
ENDLESS = ("simulate", "linear", "--rows", 10**8)


def imported_by(*words):
    with spawn(*words, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}) as process:
        report = process.communicate()[1].decode()
    assert process.returncode == 0, report[-500:]
    return {line.rpartition("|")[2].strip() for line in report.splitlines()}


@pytest.mark.parametrize("words", [["--help"], ["orient", "--help"], ["compare", TRUTH, TRUTH], ["render", TRUTH]])
def test_help_and_stored_graphs_load_no_large_library(words):
    imported = imported_by(*words)
    assert "click" in imported
    assert not imported & {"numpy", "polars", "rich"}


def test_the_main_job_loads_only_what_it_uses():
    imported = imported_by("orient", SAMPLES / "linear.csv")
    assert "numpy" in imported
    assert not imported & {"rich", "pandas", "pyarrow", "matplotlib", "scipy.stats", "scipy.optimize"}


@pytest.mark.parametrize("words", [ENDLESS, ("render", TRUTH), ("--help",)])
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe_ends_quietly(words, unbuffered):
    reader, writer = os.pipe()
    os.close(reader)
    with spawn(*words, stdout=writer, env=os.environ | {"PYTHONUNBUFFERED": unbuffered}) as process:
        os.close(writer)
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize(("words", "place"), [((), "standard output"), (("-f", "dot", "-o", "/dev/full"), "/dev/full")])
def test_a_full_disk_is_one_line(words, place):
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    with Path("/dev/full").open("wb") as full, spawn("render", TRUTH, *words, stdout=full, env=buffered) as process:
        assert (process.stderr.read().decode(), process.wait()) == (f"error: No space left on device: {place}\n", 3)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_leaves_every_old_file(folder):
    kept = folder / "graph.json"
    kept.write_text("yesterday")
    done = call("render", TRUTH, "-o", kept, "-f", "dot", "-o", "/dev/full")
    assert (done.status, done.err) == (3, "error: No space left on device: /dev/full\n")
    assert [(path, path.read_text()) for path in folder.iterdir()] == [(kept, "yesterday")]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_no_room_for_a_large_table_names_the_fix(monkeypatch):
    monkeypatch.setattr("causalcli.spill.MEMORY_CELLS", 100)
    monkeypatch.setattr("tempfile.TemporaryFile", partial(Path("/dev/full").open, "wb"))
    done = call("orient", SAMPLES / "linear.csv")
    assert (done.status, done.out, done.err.count("\n")) == (3, b"", 1)
    assert "No space left" in done.err and "TMPDIR" in done.err


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_the_old_file_and_nothing_else(how, folder):
    kept = folder / "data.csv"
    kept.write_text("yesterday")
    # A background job would hand on its own deafness to Ctrl-C.
    with spawn(*ENDLESS, "-o", kept, preexec_fn=lambda: signal.signal(how, signal.SIG_DFL)) as process:
        while len(list(folder.iterdir())) < 2 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(how)
        try:
            assert (process.communicate(timeout=60)[1], process.returncode) == (b"", 128 + how)
        except subprocess.TimeoutExpired:
            process.kill()
            raise
    assert [(path, path.read_text()) for path in folder.iterdir()] == [(kept, "yesterday")]


@pytest.mark.parametrize("platform", ["win32", "linux"])
def test_windows_reports_a_closed_pipe_as_an_invalid_argument(monkeypatch, tmp_path, platform):
    def closed():
        yield b""
        raise OSError(errno.EINVAL, "Invalid argument")

    with (tmp_path / "out").open("w") as stdout:
        monkeypatch.setattr(streams, "sys", SimpleNamespace(platform=platform, stdout=stdout))
        with pytest.raises(OSError, match="standard output") if platform == "linux" else nullcontext():
            streams.put(closed())
