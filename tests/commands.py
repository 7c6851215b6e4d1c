"""Runs causalcli for a test: in this process, which is quick, or in one of its own."""

import io
import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from causalcli import cli

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "sample_data"
PROGRAM = [sys.executable, "-m", "causalcli"]


class Done(NamedTuple):
    status: int
    out: bytes
    err: str

    @property
    def json(self):
        assert self.status in (0, 1), self.err
        return json.loads(self.out)

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]

    def refuses(self, naming):
        return self.status == 2 and not self.out and self.err.startswith("error: ") and naming in self.err


class Terminal(io.BytesIO):
    def isatty(self):
        return True


def call(*words, stdin=b"", terminal=()):
    """`terminal` names the streams, of "stdout" and "stderr", that claim to be one."""
    buffers = {name: Terminal() if name in terminal else io.BytesIO() for name in ("stdout", "stderr")}
    streams = {name: io.TextIOWrapper(buffer, "utf-8", write_through=True) for name, buffer in buffers.items()}
    with patch.multiple(sys, stdin=io.TextIOWrapper(io.BytesIO(stdin)), **streams):
        status = cli.run([str(word) for word in words])
    return Done(status, buffers["stdout"].getvalue(), buffers["stderr"].getvalue().decode())


def spawn(*words, **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*PROGRAM, *map(str, words)], **pipes | options)
