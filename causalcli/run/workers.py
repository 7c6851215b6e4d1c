"""Runs tasks on shared data: in this process, helped by an executor of local workers or of a cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from causalcli.errors import InputError
from causalcli.run.local import usable_cores

Shared = TypeVar("Shared")
T = TypeVar("T")

MOST_JOBS = 1024
_MOST_PENDING = 2_000
_POLL_SECONDS = 2.0


@dataclass(frozen=True)
class Workers(Generic[Shared]):
    """A task is a pure, picklable function of `shared`. So any that the executor fails at can be run again here."""

    shared: Shared
    executor: Executor | None = None
    """It calls each task with its own copy of `shared`, which was sent once."""
    suffices: Callable[[], bool] = lambda: False
    """Whether the executor is to be left to do everything. If not, this process takes tasks too."""

    def completed(self, tasks: Iterable[Callable[[Shared], T]]) -> Iterator[tuple[int, T]]:
        """Each task's position and its result, in any order."""
        numbered = enumerate(tasks)
        if self.executor is None:
            yield from ((k, task(self.shared)) for k, task in numbered)
            return
        while wave := list(islice(numbered, _MOST_PENDING)):
            yield from self._shared_out(self.executor, wave)

    def _shared_out(self, executor: Executor, wave: list[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
        pending = {executor.submit(task): (k, task) for k, task in wave}
        untaken = deque(pending)
        finished: SimpleQueue[Future[Any]] = SimpleQueue()
        for future in pending:
            future.add_done_callback(finished.put)
        while pending:
            if finished.empty() and untaken and not self.suffices():
                untaken.popleft().cancel()  # If no worker has begun it, it now comes back unfinished.
                continue
            try:
                future = finished.get(timeout=_POLL_SECONDS)
            except Empty:
                continue
            k, task = pending.pop(future)
            yield k, task(self.shared) if future.cancelled() or future.exception() else future.result()


@dataclass(frozen=True)
class Resources:
    """Where repeated runs may go."""

    jobs: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None and not 1 <= self.jobs <= MOST_JOBS:
            raise InputError(f"--jobs must lie between 1 and {MOST_JOBS:,}, not {self.jobs}. Leave it out to use all.")
        if self.jobs is not None and self.scheduler is not None:
            raise InputError("--jobs counts cores here, and --scheduler sends the work elsewhere. Leave one out.")

    @contextmanager
    def claimed(self) -> Iterator[Callable[[Shared], Workers[Shared]]]:
        """What makes workers for some data. A cluster is reached at once, and nothing outlives the block."""
        from threadpoolctl import threadpool_limits

        with ExitStack() as stack:
            # One thread a run, here as in each worker: cores are not oversubscribed, and sums round alike.
            stack.enter_context(threadpool_limits(1))
            if self.scheduler is not None:
                from causalcli.run.cluster import ClusterExecutor, connected

                client = stack.enter_context(connected(self.scheduler))

                def remote(shared: Shared) -> Workers[Shared]:
                    executor = ClusterExecutor(client, shared)
                    return Workers(shared, executor, executor.has_workers)

                yield remote
                return
            from causalcli.run.local import LocalExecutor

            helpers = (self.jobs or usable_cores()) - 1
            yield lambda shared: Workers(
                shared, stack.enter_context(LocalExecutor(helpers, shared)) if helpers else None
            )
