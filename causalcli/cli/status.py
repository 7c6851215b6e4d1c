"""The one place where a failure becomes a message and an exit status."""

import os
import signal
import sys
from collections.abc import Callable
from types import FrameType

from causalcli.cli.streams import tell
from causalcli.errors import InputError

DONE, DIFFERENT, BAD_INPUT, FAILED = range(4)
SIGNALLED = 128
DEBUG = "CAUSALCLI_DEBUG"


def exit_on_signals() -> None:
    """Unwind quietly on Ctrl-C, SIGTERM and SIGHUP, so that temporary files are removed."""

    def leave(number: int, _: FrameType | None) -> None:
        sys.exit(SIGNALLED + number)

    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        # One that the caller ignores, as nohup does, stays ignored.
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), leave)


def status_of(run: Callable[[], int]) -> int:
    """Run a command line, and explain on stderr whatever stops it."""
    try:
        return run()
    except SystemExit as leaving:
        # Click exits with 1 when its help meets a closed pipe, and here 1 means a difference.
        return leaving.code if isinstance(leaving.code, int) and leaving.code != DIFFERENT else DONE
    except KeyboardInterrupt:
        return SIGNALLED + signal.SIGINT
    except InputError as error:
        tell(f"error: {error}")
        return BAD_INPUT
    except BaseException as error:  # A panic in a Rust library is no Exception.
        if os.environ.get(DEBUG):
            raise
        tell(f"error: {_explained(error)}")
        return FAILED


def _explained(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "Out of memory. Choose fewer columns with --columns, or use fewer rows."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else f"{error.strerror}."
    return f"{type(error).__name__}: {error}\nThis is a fault in causalcli. Set {DEBUG}=1 to see where it arose."
