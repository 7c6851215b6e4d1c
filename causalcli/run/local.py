"""Worker processes on this machine.

The standard process pool will not do. It either forks, which is unsafe once polars has threads, or imports the caller's
script again; it starts at once, however small the job; and one lost worker breaks all of it.
"""

import copyreg
import io
import math
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from causalcli.spill import SpillFile

PATIENCE_SECONDS = 0.3
"""A job that ends sooner starts no process."""
_ONE_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)

BYTES_PER_JOB = 2**30
_CGROUP = Path("/sys/fs/cgroup")


class LocalExecutor(ThreadPoolExecutor):
    """Each thread feeds one process, and takes its first task only when that process is ready."""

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
                [sys.executable, "-P", "-m", "causalcli.run.process"],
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
        pickler.dispatch_table = {**copyreg.dispatch_table, SpillFile: by_descriptor}
        pickler.dump(self._shared)
        return buffer.getvalue(), descriptors


def _exchange(process: subprocess.Popen[bytes], message: bytes) -> Any:
    assert process.stdin is not None and process.stdout is not None
    process.stdin.write(message)
    process.stdin.flush()
    return pickle.load(process.stdout)


def usable_cores(cgroup: Path = _CGROUP) -> int:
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
