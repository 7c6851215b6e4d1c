"""Workers of an existing Dask cluster."""

import logging
import pickle
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

from causalcli import __version__
from causalcli.errors import InputError, install_command

CONNECT_SECONDS = 4.0
_RECOUNT_SECONDS = 5.0
_LOGGERS = ("distributed", "distributed.client", "tornado.application")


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
    versions = client.run(_installed_version(), on_error="return")
    if unfit := [worker for worker, version in versions.items() if version != __version__]:
        raise InputError(
            f"{len(unfit)} of the {len(versions)} workers at {address!r} lack causalcli {__version__}, "
            f"such as {unfit[0]}. Install that version on each."
        )


def _installed_version() -> Callable[[], str]:
    """An inner function travels by value, so it can be asked of a worker that lacks this module."""

    def version() -> str:
        return str(import_module("causalcli").__version__)

    return version


@contextmanager
def _silenced() -> Iterator[None]:
    """Dask logs tracebacks for troubles that are handled here."""
    levels = {logger: logger.level for logger in map(logging.getLogger, _LOGGERS)}
    for logger in levels:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
