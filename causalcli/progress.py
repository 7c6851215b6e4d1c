"""Lets long loops say how far they are without knowing who listens."""

from collections.abc import Callable
from contextvars import ContextVar

Listener = Callable[[str, float], None]

listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report(stage: str, share: float) -> None:
    """Say that `share` (0 to 1) of `stage` is done."""
    if (listen := listener.get()) is not None:
        listen(stage, share)
