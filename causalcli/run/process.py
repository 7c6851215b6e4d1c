"""A local worker: reads the shared data and then tasks from stdin, and answers each on stdout."""

import gc
import os
import pickle
import sys
import threading
import time


def serve() -> None:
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


if __name__ == "__main__":
    serve()
