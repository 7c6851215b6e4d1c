"""Runs tasks on shared data: in this process, helped by local worker processes or by a Dask cluster."""

import copyreg
import gc
import io
import logging
import math
import os
import pickle
import subprocess
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from threadpoolctl import threadpool_limits

from causalcli import __version__
from causalcli.errors import InputError, install_command
from causalcli.limits import BYTES_PER_JOB, MOST_JOBS, PENDING_TASKS
from causalcli.spill import SpillFile

Shared = TypeVar("Shared")
T = TypeVar("T")

PATIENCE_SECONDS = 0.3
"""A job that ends sooner starts no process."""
CONNECT_SECONDS = 4.0
_POLL_SECONDS = 2.0
_RECOUNT_SECONDS = 5.0
_THREAD_SETTINGS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_ONE_THREAD = dict.fromkeys(_THREAD_SETTINGS, "1")
_DASK_LOGGERS = ("distributed", "distributed.client", "tornado.application")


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
        while wave := list(islice(numbered, PENDING_TASKS)):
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
        with ExitStack() as stack:
            # One thread a run, here as in each worker: cores are not oversubscribed, and sums round alike.
            stack.enter_context(threadpool_limits(1))
            if self.scheduler is not None:
                client = stack.enter_context(connected(self.scheduler))

                def remote(shared: Shared) -> Workers[Shared]:
                    executor = ClusterExecutor(client, shared)
                    return Workers(shared, executor, executor.has_workers)

                yield remote
            elif helpers := (self.jobs or usable_cores()) - 1:
                yield lambda shared: Workers(shared, stack.enter_context(LocalExecutor(helpers, shared)))
            else:
                yield Workers


class LocalExecutor(ThreadPoolExecutor):
    """Each thread feeds one process, and takes its first task only when that process is ready.

    The standard pool either forks, which is unsafe once polars has threads, or imports the caller's script again. In
    it, and in loky's, one lost worker breaks the pool; and loky's workers outlive a parent that is killed.
    """

    def __init__(self, workers: int, shared: object) -> None:
        super().__init__(workers, initializer=self._prepare)
        self._shared = shared
        self._own = threading.local()
        self._processes: list[subprocess.Popen[bytes]] = []
        self._starting = threading.Lock()
        self._stopped = threading.Event()

    def submit(self, task: Callable[[Any], Any], /) -> Future[Any]:  # type: ignore[override]
        return super().submit(self._delegate, task)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        """Workers hold nothing that needs saving, so they are killed."""
        self._stopped.set()
        with self._starting:
            for process in self._processes:
                process.kill()
        super().shutdown(wait, cancel_futures=True)
        for process in self._processes:
            with suppress(OSError), process:  # Closes its pipes, and reaps it.
                pass

    def _prepare(self) -> None:
        if not self._stopped.wait(PATIENCE_SECONDS):
            try:
                self._own.process = self._started()
            except Exception:  # Whatever keeps a worker from starting, the others can do its share.
                self._stopped.wait()

    def _delegate(self, task: Callable[[Any], Any]) -> Any:
        process, self._own.process = getattr(self._own, "process", None) or self._started(), None
        result = _exchange(process, pickle.dumps(task))
        self._own.process = process  # One that was lost on the way is replaced at the next task.
        return result

    def _started(self) -> subprocess.Popen[bytes]:
        with self._starting:
            if self._stopped.is_set():
                raise EOFError
            payload, descriptors = self._payload
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,  # A task that fails there is run again here, and reported then.
                pass_fds=descriptors,
                env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            )
            self._processes.append(process)
        _exchange(process, payload)
        return process

    @cached_property
    def _payload(self) -> tuple[bytes, list[int]]:
        """The shared data. Rows on disk stay there, and workers inherit the open files."""
        descriptors = []

        def by_descriptor(spill_file: SpillFile) -> tuple[Any, ...]:
            descriptors.append(spill_file.descriptor)
            return SpillFile, (spill_file.descriptor,)

        buffer = io.BytesIO()
        pickler = pickle.Pickler(buffer, pickle.HIGHEST_PROTOCOL)
        if sys.platform != "win32":  # Windows hands on no descriptor, so there each worker gets a copy of the rows.
            pickler.dispatch_table = {**copyreg.dispatch_table, SpillFile: by_descriptor}
        pickler.dump(self._shared)
        return buffer.getvalue(), descriptors


def _exchange(process: subprocess.Popen[bytes], message: bytes) -> Any:
    assert process.stdin is not None and process.stdout is not None
    process.stdin.write(message)
    process.stdin.flush()
    return pickle.load(process.stdout)


def _serve() -> None:
    """A local worker: reads the shared data and then tasks from stdin, and answers each on stdout."""
    gc.set_threshold(200_000)
    threading.Thread(target=_leave_with, args=(os.getppid(),), daemon=True).start()
    requests, answers = sys.stdin.buffer, sys.stdout.buffer
    sys.stdout = sys.stderr
    shared, answer = pickle.load(requests), None
    while True:
        answers.write(pickle.dumps(answer))
        answers.flush()
        answer = pickle.load(requests)(shared)


def _leave_with(parent: int) -> None:
    """A parent that is killed outright cannot stop its workers."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that this process may use, or fewer if its container's quota or the memory cannot feed them all."""
    limits: list[float] = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // BYTES_PER_JOB)
    # Each limit has two spellings, for versions 2 and 1 of control groups.
    for quota in (_numbers(cgroup, "cpu.max"), _numbers(cgroup, "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")):
        limits += [quota[0] / quota[1]] if len(quota) == 2 else []
    limits += [size // BYTES_PER_JOB for size in _numbers(cgroup, "memory.max", "memory/memory.limit_in_bytes")]
    return max(math.ceil(min(limits)), 1)


def _numbers(folder: Path, *names: str) -> list[int]:
    """Those in the files that exist. "max" and -1, which mean no limit, are left out."""
    words = []
    for name in names:
        with suppress(OSError):
            words += (folder / name).read_text().split()
    return [int(word) for word in words if word.isdigit()]


class ClusterExecutor(Executor):
    """Dask's own executor, with the shared data bound. That one would wait for ever once all workers are gone."""

    def __init__(self, client: Any, shared: object) -> None:
        self._client, self._executor = client, client.get_executor(pure=False)
        self._counted, self._staffed = time.monotonic(), True
        # Scattered data dies with its worker. As a task's result, the scheduler can give it to the next one.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._shared = client.submit(pickle.loads, pickle.dumps(shared, pickle.HIGHEST_PROTOCOL), pure=False)

    def submit(self, task: Callable[[Any], Any], /) -> Future[Any]:  # type: ignore[override]
        if self._staffed:
            with suppress(Exception):  # The scheduler is gone, and the caller runs what comes back cancelled.
                return self._executor.submit(task, self._shared)  # type: ignore[no-any-return]
        future: Future[Any] = Future()
        future.cancel()
        return future

    def has_workers(self) -> bool:
        """Once it has none, it is not asked again: a scheduler that is gone takes seconds not to answer."""
        if self._staffed and time.monotonic() > self._counted + _RECOUNT_SECONDS:
            self._staffed = False
            with suppress(Exception):
                self._staffed = bool(self._client.nthreads(callback_timeout=CONNECT_SECONDS))
            self._counted = time.monotonic()
        return self._staffed


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """A client of a cluster that can run our tasks."""
    try:
        distributed = import_module("distributed")
    except ImportError:
        raise InputError(f"--scheduler needs Dask. To install it, run: {install_command('distributed')}") from None
    if not address.strip():
        raise InputError("--scheduler is empty. Give an address such as tcp://HOST:8786.")
    with _silenced():
        try:
            client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot reach a Dask scheduler at {address!r} ({error}). Check that it runs, at tcp://HOST:PORT."
            ) from None
        try:
            _check_workers(client, address)
            yield client
        finally:
            with suppress(Exception):
                client.close(timeout=CONNECT_SECONDS)


def _check_workers(client: Any, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=CONNECT_SECONDS)
    except TimeoutError:
        raise InputError(f"The cluster at {address!r} has no workers. Start some, or leave out --scheduler.") from None
    # A lambda travels by value, so it can be asked of a worker that lacks this module.
    versions = client.run(lambda: import_module("causalcli").__version__, on_error="return")
    if unfit := [worker for worker, version in versions.items() if version != __version__]:
        raise InputError(
            f"{len(unfit)} of the {len(versions)} workers at {address!r} lack causalcli {__version__}, "
            f"such as {unfit[0]}. Install that version on each."
        )


@contextmanager
def _silenced() -> Iterator[None]:
    """Dask logs tracebacks for troubles that are handled here."""
    levels = {logger: logger.level for logger in map(logging.getLogger, _DASK_LOGGERS)}
    for logger in levels:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


if __name__ == "__main__":
    _serve()
