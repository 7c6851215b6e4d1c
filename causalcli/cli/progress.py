"""Progress bars, for runs that last."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from causalcli import progress
from causalcli.cli.streams import is_terminal
from causalcli.run import OUTER_STAGES

PATIENCE_SECONDS = 0.7


@contextmanager
def bars(wanted: bool) -> Iterator[None]:
    """Show what the code inside reports, if stderr is a terminal, and leave no trace of it."""
    if not (wanted and is_terminal(sys.stderr)):
        yield
        return
    due, display = time.monotonic() + PATIENCE_SECONDS, None
    shares: dict[str, float] = {}

    def update(stage: str, share: float) -> None:
        """A bar for the latest stage, under those for groups and half-samples where there are any."""
        nonlocal shares, display
        shares = {name: done for name, done in shares.items() if name in OUTER_STAGES} | {stage: share}
        if time.monotonic() < due:
            return
        display = display or stack.enter_context(_new_bars())
        shown = {task.description: task.id for task in display.tasks}
        for name in shown.keys() - shares.keys():
            display.remove_task(shown[name])
        for name, done in shares.items():
            display.update(shown[name] if name in shown else display.add_task(name, total=1), completed=done)

    with ExitStack() as stack:
        stack.callback(progress.listener.reset, progress.listener.set(update))
        yield


def _new_bars() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    return Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
