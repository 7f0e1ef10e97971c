"""Finding and ending a trial's processes, by a mark in their environment.

The mark finds those that left the tree, such as daemons, and outlives whoever started them.
"""

import contextlib
import os
import time
from collections.abc import Collection

import psutil

from archsift.runners.job import TRAINING_MARK


def end_marked(mark: str, tokens: Collection[str], grace: float = 5) -> None:
    """Ask the marked processes and their children to end; kill those left after `grace` seconds."""
    deadline = time.monotonic() + grace
    asked: set[psutil.Process] = set()
    while time.monotonic() < deadline + grace:
        alive = {process for process in asked | _marked(mark, tokens) if _is_alive(process)}
        if not alive:
            return
        for process in alive:
            with contextlib.suppress(psutil.Error):
                if time.monotonic() > deadline:
                    process.kill()
                elif process not in asked:
                    process.terminate()
        asked |= alive
        time.sleep(0.02)


def _marked(mark: str, tokens: Collection[str]) -> set[psutil.Process]:
    found = set()
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if pid != os.getpid() and process.environ().get(mark) in tokens:
                found.add(process)
                if mark == TRAINING_MARK:
                    found.update(process.children(recursive=True))
    return found


def _is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
