"""Tasks for the tests of workers, in a module that a worker can import."""

import os


def whereabouts(shared):
    return os.getpid(), os.environ.get("OPENBLAS_NUM_THREADS"), shared


def fatal_elsewhere(parent):
    if os.getpid() != parent:
        os._exit(9)
    return "done"


def cells(table):
    return table.values()
