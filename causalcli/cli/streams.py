"""Standard output and standard error."""

import errno
import os
import shutil
import sys
import textwrap
from collections.abc import Iterable
from contextlib import suppress
from typing import TextIO

from causalcli.io.formats.text import visible


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def wants_colour() -> bool:
    return is_terminal(sys.stdout) and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def tell(message: str, *, wrapped: bool = False) -> None:
    """Say something on stderr. A column's name in it cannot steer the terminal."""
    if wrapped and is_terminal(sys.stderr):
        width = shutil.get_terminal_size().columns
        message = textwrap.fill(message, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
    if sys.stderr is not None:
        with suppress(OSError):  # There is nowhere left to report it.
            sys.stderr.write("".join(visible(line) + "\n" for line in message.split("\n")))
            sys.stderr.flush()


def put(chunks: Iterable[bytes]) -> None:
    """Write to stdout, and stop without complaint once nobody reads it."""
    if sys.stdout is None:
        raise OSError(errno.EBADF, "Standard output is closed")
    try:
        for chunk in chunks:
            # An unbuffered stream may take only a part.
            rest = memoryview(chunk)
            while rest:
                rest = rest[sys.stdout.buffer.write(rest) or 0 :]
        sys.stdout.buffer.flush()
    except OSError as error:
        # What is still buffered would fail again, and loudly, when Python exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        closed_pipe = errno.EPIPE, errno.EINVAL if sys.platform == "win32" else errno.ESHUTDOWN
        if error.errno not in closed_pipe:
            raise OSError(error.errno, error.strerror, "standard output") from None
