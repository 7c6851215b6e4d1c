import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import causalcli
from causalcli import spill
from causalcli import table as table_module
from causalcli.io.tables import ReadOptions, read_table
from causalcli.run import workers
from causalcli.run.workers import LocalExecutor, Workers, usable_cores
from tests import tasks
from tests.commands import SAMPLES, call, spawn

JOB = ("orient", SAMPLES / "mixed.csv", "--columns", "x0,x2,x3,x4", "--by", "x1", "--bootstrap", 4)
LINUX = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@contextmanager
def elsewhere(shared):
    """One worker, which is left every task."""
    with pytest.MonkeyPatch.context() as patch, LocalExecutor(1, shared) as executor:
        patch.setattr(workers, "PATIENCE_SECONDS", 0)
        yield lambda *some: [done for _, done in sorted(Workers(shared, executor, lambda: True).completed(some))]


def test_a_lost_worker_loses_no_result_and_is_replaced():
    with elsewhere(os.getpid()) as run:
        first, rescued, (second, threads, shared) = run(tasks.whereabouts, tasks.fatal_elsewhere, tasks.whereabouts)
    assert (rescued, threads, shared) == ("done", "1", os.getpid())
    assert len({first[0], second, os.getpid()}) == 3
    with pytest.raises(ProcessLookupError):
        os.kill(second, 0)


def test_a_table_on_disk_reaches_a_worker_and_another_machine(monkeypatch):
    for module in (spill, table_module):
        monkeypatch.setattr(module, "MEMORY_CELLS", 100)
    table = read_table(pl.read_csv(SAMPLES / "mixed.csv"), ReadOptions())
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(table)).values(), table.values())
    with LocalExecutor(1, table) as executor:
        np.testing.assert_array_equal(executor.submit(tasks.cells).result(), table.values())
        assert len(executor._payload[0]) < table.values().nbytes / 10


def test_on_windows_a_worker_gets_a_copy_of_a_table_on_disk(monkeypatch):
    monkeypatch.setattr(spill, "MEMORY_CELLS", 100)
    table = read_table(SAMPLES / "mixed.csv")
    monkeypatch.setattr(workers, "sys", SimpleNamespace(**vars(sys) | {"platform": "win32"}))
    with LocalExecutor(1, table) as executor:
        np.testing.assert_array_equal(executor.submit(tasks.cells).result(), table.values())
        assert executor._payload[1] == []


def test_a_job_that_ends_soon_starts_no_process(monkeypatch):
    monkeypatch.setattr(workers, "PATIENCE_SECONDS", 3600)
    monkeypatch.setattr(subprocess, "Popen", lambda *_, **__: pytest.fail("a process was started"))
    assert len(call(*JOB, "--jobs", 4).lines) > 1


def test_the_work_is_done_here_if_no_worker_can_start(monkeypatch):
    alone = call(*JOB, "--jobs", 1)
    monkeypatch.setattr(workers, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(sys, "executable", "/absent/python")
    assert call(*JOB, "--jobs", 2) == alone


def test_workers_give_the_same_bytes(monkeypatch):
    alone = call(*JOB, "--jobs", 1)
    monkeypatch.setattr(workers, "Workers", partial(Workers, suffices=lambda: True))
    monkeypatch.setattr(workers, "PENDING_TASKS", 3)
    assert alone.status == 0 and call(*JOB, "--jobs", 3) == alone


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "max 100000", "memory.max": "max"}, 8),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
        ({"memory.max": str(2**31)}, 2),
    ],
)
def test_a_container_limits_the_cores(files, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(os, "sysconf", lambda _: 2**20)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == cores


def test_a_script_without_a_main_guard_runs_once(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from causalcli.run.workers import LocalExecutor\n"
        "open(__file__ + '.log', 'a').write('ran')\n"
        "with LocalExecutor(1, -3) as executor:\n"
        "    print(executor.submit(abs).result())\n"
    )
    assert subprocess.run([sys.executable, script], capture_output=True).stdout == b"3\n"
    assert (tmp_path / "script.py.log").read_text() == "ran"


def living(pids):
    states = {}
    for stat in (Path(f"/proc/{pid}/stat") for pid in pids):
        try:
            states[stat] = stat.read_text().rpartition(")")[2].split()[:2]
        except OSError:
            continue
    return {int(stat.parent.name): int(parent) for stat, (state, parent) in states.items() if state != "Z"}


@LINUX
@pytest.mark.parametrize(("how", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_signal_leaves_no_worker_and_the_old_file(how, status, tmp_path):
    kept = tmp_path / "graph.json"
    kept.write_text("yesterday")
    words = ("orient", SAMPLES / "linear.csv", "--bootstrap", 10_000, "--jobs", 2, "-o", kept)
    hearing = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with spawn(*words, start_new_session=True, preexec_fn=hearing) as process:
        try:
            children = []
            while not children and process.poll() is None:
                time.sleep(0.05)
                parents = living(filter(str.isdigit, (path.name for path in Path("/proc").iterdir())))
                children = [pid for pid, parent in parents.items() if parent == process.pid]
            (os.killpg if how == signal.SIGINT else os.kill)(process.pid, how)
            assert (process.communicate(timeout=60), process.returncode) == ((b"", b""), status)
        finally:
            process.kill()
    for _ in range(600 if how == signal.SIGKILL else 0):
        time.sleep(0.05 * len(living(children)))
    assert children and not living(children)
    assert [(path, path.read_text()) for path in tmp_path.iterdir()] == [(kept, "yesterday")]


@pytest.fixture
def dask():
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **loopback) as started:
        yield started


def test_a_cluster_gives_the_same_bytes_even_as_its_workers_go(dask, monkeypatch):
    alone, here = call(*JOB, "--jobs", 1), []
    completed = Workers.completed

    def watched(self, some, shrinking=False):
        for outcome in completed(self, some):
            if shrinking and dask.workers:
                dask.sync(dask.workers.popitem()[1].close)
            yield outcome
        here.append(self.shared.latest[0])

    monkeypatch.setattr(Workers, "completed", watched)
    assert call(*JOB, "--scheduler", dask.scheduler_address) == alone
    assert here == [None, None]
    monkeypatch.setattr(workers, "_RECOUNT_SECONDS", 0)
    monkeypatch.setattr(workers, "_POLL_SECONDS", 0.05)
    monkeypatch.setattr(Workers, "completed", lambda self, some: watched(self, some, shrinking=True))
    assert call(*JOB, "--scheduler", dask.scheduler_address)[:2] == alone[:2]
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 1)
    assert call(*JOB, "--scheduler", dask.scheduler_address).refuses("no workers")


def test_a_run_whose_scheduler_is_lost_ends_here(dask, monkeypatch):
    alone, completed, here = call(*JOB, "--jobs", 1), Workers.completed, []

    def losing(self, some):
        for outcome in completed(self, some):
            dask.sync(dask.scheduler.close)
            yield outcome
        here.append(self.shared.latest[0])

    dask.scheduler_comm.timeout = 0.1  # Or closing the cluster would wait long for its scheduler.
    monkeypatch.setattr(Workers, "completed", losing)
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 1)
    assert call(*JOB, "--scheduler", dask.scheduler_address)[:2] == alone[:2]
    assert here[-1] is not None


def test_an_interrupt_leaves_the_cluster_running_with_nothing_to_do(dask, monkeypatch, tmp_path):
    kept, completed, waiting = tmp_path / "graph.json", Workers.completed, []
    kept.write_text("yesterday")

    def interrupted(self, some):
        for outcome in completed(self, some):
            waiting.append(len(dask.scheduler.tasks))
            signal.default_int_handler(signal.SIGINT, None)
            yield outcome

    monkeypatch.setattr(Workers, "completed", interrupted)
    done = call(
        "skeleton", SAMPLES / "linear.csv", "--bootstrap", 60, "--scheduler", dask.scheduler_address, "-o", kept
    )
    assert (done.status, done.out, kept.read_text()) == (130, b"", "yesterday")
    assert "Traceback" not in done.err
    for _ in range(600):
        time.sleep(0.05 * bool(dask.scheduler.tasks))
    assert waiting[0] > 1
    assert (len(dask.scheduler.tasks), len(dask.scheduler.workers)) == (0, 2)


def test_a_cluster_with_another_version_is_refused(dask, monkeypatch):
    monkeypatch.setattr(causalcli, "__version__", "0.0.0")
    assert call(*JOB, "--scheduler", dask.scheduler_address).refuses("lack causalcli")


def test_a_scheduler_that_does_not_answer_is_refused(monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert call(*JOB, "--scheduler", f"tcp://127.0.0.1:{deaf.getsockname()[1]}").refuses("Cannot reach")
