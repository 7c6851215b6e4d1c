"""The command line: parse, call the API, print."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn


def main() -> NoReturn:
    """The program. It owns its process, so it may tune it."""
    # Collecting while the libraries load only walks objects that live to the end.
    gc.set_threshold(200_000)
    # Idle BLAS threads otherwise spin for a tenth of a second, on cores that the job needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    try:
        from causalcli.cli.status import exit_on_signals

        exit_on_signals()
        status = run(sys.argv[1:])
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    # Freezing spares the last collection, which would take the libraries apart object by object.
    gc.freeze()
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    from causalcli.cli.program import dispatch
    from causalcli.cli.status import status_of

    return status_of(lambda: dispatch(arguments))
