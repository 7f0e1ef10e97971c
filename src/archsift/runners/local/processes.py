"""Finding and ending all of a training's processes.

No one sign finds them all. A daemon leaves the tree and the session, and `env -i` or
`setproctitle` wipes the environment. So a process belongs to the training if it shows any sign.
"""

import contextlib
import ctypes
import os
import sys
import time
from collections.abc import Collection

import psutil

MARK = "_ARCHSIFT_TRAINING"
"""An environment variable whose value is unique to one start of one training."""
GRACE_SECONDS = 5
"""From SIGTERM to SIGKILL: enough to write a checkpoint, and short enough for Ctrl-C."""
SIGNAL_LAG_SECONDS = 0.5
"""A scheduler that ends a job signals its processes in turn, so ours may come this much later."""
_POLL_SECONDS = 0.02  # less notices the end sooner, but each look goes through every process
# Start times are derived from the clock, which gets adjusted. No pid is reused this quickly.
_CLOCK_SLACK_SECONDS = 2
_PR_SET_CHILD_SUBREAPER = 36  # from <linux/prctl.h>

Identity = tuple[int, float]
"""A pid and a start time. A pid alone may have passed to a stranger."""


def identity_of(pid: int) -> Identity:
    """A process's pid and start time.

    Raises:
        psutil.NoSuchProcess: It does not.
    """
    return pid, psutil.Process(pid).create_time()


def find(identity: Identity | None) -> psutil.Process | None:
    """The process, or None if it no longer exists."""
    if identity is None:
        return None
    pid, started = identity
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        if abs(process.create_time() - started) < _CLOCK_SLACK_SECONDS:
            return process
    return None


def adopt_orphans() -> bool:
    """Make descendants that lose their parent become our children, and not init's.

    Returns:
        Whether the system does so. Only Linux can.
    """
    arguments = map(ctypes.c_ulong, (1, 0, 0, 0))
    return sys.platform == "linux" and not ctypes.CDLL(None).prctl(
        _PR_SET_CHILD_SUBREAPER, *arguments
    )


def end_training(
    mark: str, session: int, known: Collection[psutil.Process], grace: float = GRACE_SECONDS
) -> None:
    """Ask a training's processes to end, and kill those that are left after the grace period.

    Args:
        mark: The training's value of `MARK`.
        session: The session that it was started in.
        known: Processes that are sure to be the training's, or its supervisor.
        grace: That period, in seconds.
    """
    deadline = time.monotonic() + grace
    asked: set[psutil.Process] = set()
    # One that is stuck in a driver outlasts even SIGKILL, so the wait has an end.
    while time.monotonic() < deadline + GRACE_SECONDS:
        alive = set(filter(_is_alive, _members(mark, session, {*known, *asked})))
        if not alive:
            return
        for process in alive:
            with contextlib.suppress(psutil.Error):
                if time.monotonic() > deadline:
                    process.kill()
                elif process not in asked:
                    process.terminate()
        asked |= alive
        time.sleep(_POLL_SECONDS)


def _members(mark: str, session: int, known: set[psutil.Process]) -> set[psutil.Process]:
    found = {process for process in known if process.is_running()}
    in_session = set()
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if os.getsid(pid) == session:
                in_session.add(process)
            if process.environ().get(MARK) == mark:
                found.add(process)
    # A session's number can be reused once it is empty. One sure member shows that it was not.
    if found & in_session:
        found |= in_session
    descendants: set[psutil.Process] = set()
    for process in sorted(found, key=lambda process: process.pid):
        if process not in descendants:
            with contextlib.suppress(psutil.Error):
                descendants.update(process.children(recursive=True))
    # The session's leader is the supervisor, which is asked separately.
    return {p for p in found | descendants if p.pid not in (session, os.getpid())}


def _is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        # A process whose first thread has ended shows as a zombie while the others go on.
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    return False
