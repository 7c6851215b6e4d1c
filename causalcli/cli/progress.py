"""Progress bars, for runs that last."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from causalcli import progress
from causalcli.cli.streams import is_terminal
from causalcli.run import OUTER_STAGES

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

PATIENCE_SECONDS = 0.7


@contextmanager
def bars(wanted: bool) -> Iterator[None]:
    """Show what the code inside reports, if stderr is a terminal, and leave no trace of it."""
    if not (wanted and is_terminal(sys.stderr)):
        yield
        return
    display = _Display()
    token = progress.listener.set(display.update)
    try:
        yield
    finally:
        progress.listener.reset(token)
        display.stop()


class _Display:
    """A bar for the latest stage, under those for groups and half-samples where there are any."""

    def __init__(self) -> None:
        self.due = time.monotonic() + PATIENCE_SECONDS
        self.shares: dict[str, float] = {}
        self.tasks: dict[str, TaskID] = {}
        self.bars: Progress | None = None

    def update(self, stage: str, share: float) -> None:
        self.shares = {name: done for name, done in self.shares.items() if name in OUTER_STAGES} | {stage: share}
        if time.monotonic() < self.due:
            return
        if self.bars is None:
            self.bars = _new_bars()
            self.bars.start()
        for name in self.tasks.keys() - self.shares.keys():
            self.bars.remove_task(self.tasks.pop(name))
        for name, done in self.shares.items():
            if name not in self.tasks:
                self.tasks[name] = self.bars.add_task(name, total=1)
            self.bars.update(self.tasks[name], completed=done)

    def stop(self) -> None:
        if self.bars is not None:
            self.bars.stop()


def _new_bars() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    return Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
