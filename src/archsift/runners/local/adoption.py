"""Taking over a trial's folder from whatever ran there before."""

import contextlib
import threading
import time
from pathlib import Path

import psutil

from archsift.runners.base import Listener
from archsift.runners.local import processes, slurm
from archsift.runners.local.attempt_files import AttemptFolder, Claim, ReportTail, was_supervised
from archsift.runners.trial import Cause, Outcome

POLL_SECONDS = 0.02
"""How soon an adopted training's report or end is noticed. Sooner costs more CPU time."""
INTERRUPTED = Outcome(cause=Cause.INTERRUPTED, message="It was stopped.")
LOST = Outcome(cause=Cause.LOST, message="Its supervisor was killed.")
# A supervisor needs one grace period to ask its training to end, and one to see it killed.
_PATIENCE_SECONDS = 3 * processes.GRACE_SECONDS


class Dismissal:
    """Makes a supervisor end its training and leave. Call `press` until it has."""

    def __init__(self) -> None:
        self._deadline: float | None = None

    @property
    def is_overdue(self) -> bool:
        """Whether the supervisor has had all the time that it needs since the first `press`."""
        return self._deadline is not None and time.monotonic() > self._deadline

    def press(self, supervisor: psutil.Process | None) -> None:
        """Send SIGTERM, or SIGKILL once that is overdue.

        Args:
            supervisor: Its process. With None, only the clock starts.
        """
        self._deadline = self._deadline or time.monotonic() + _PATIENCE_SECONDS
        with contextlib.suppress(psutil.Error):
            if supervisor and self.is_overdue:
                supervisor.kill()
            elif supervisor:
                supervisor.terminate()


def take_over(
    folder: AttemptFolder, token: str, listener: Listener, stopping: threading.Event
) -> Outcome | None:
    """Follow the training of `token` to its end, if it is running or has ended.

    Otherwise end all that earlier attempts left running.

    Args:
        folder: The trial's folder.
        token: The name of the attempt that is wanted.
        listener: Gets the adopted training's reports, from the first.
        stopping: Once it is set, the adopted training is ended.

    Returns:
        The outcome, or None with the folder locked and ready for a new training.
    """
    tail, dismissal, is_adopted = ReportTail(folder), Dismissal(), False
    while not folder.try_lock():
        claim = folder.claim()  # None while a supervisor starts up
        if claim and claim.token == token:
            is_adopted = True
            pass_on(tail, listener)
        supervisor = processes.find(claim.supervisor) if claim else None
        if stopping.is_set() or (claim and claim.token != token):
            dismissal.press(supervisor)
        if stopping.is_set() and not supervisor and dismissal.is_overdue:
            return INTERRUPTED  # it runs on another machine, out of our reach
        time.sleep(POLL_SECONDS)
    saved = folder.outcome(token)
    if not saved and (claim := folder.claim()):
        _end_orphans(claim)
    if saved or is_adopted:
        pass_on(tail, listener)
        return saved or (INTERRUPTED if stopping.is_set() else LOST)
    if stopping.is_set():
        return INTERRUPTED
    folder.reset()
    return None


def can_adopt(path: Path, token: str) -> bool:
    """Whether a training still runs in a trial's folder, or that of `token` saved its outcome."""
    if not was_supervised(path):
        return False
    with contextlib.closing(AttemptFolder.at(path)) as folder:
        return not folder.try_lock() or folder.outcome(token) is not None


def evict(path: Path) -> None:
    """End whatever runs in a trial's folder, and wait until it has."""
    if was_supervised(path):
        with contextlib.closing(AttemptFolder.at(path)) as folder:
            take_over(folder, "", lambda _: None, threading.Event())


def disown(path: Path) -> None:
    """Keep a training that has ended from being adopted."""
    if was_supervised(path):
        with contextlib.closing(AttemptFolder.at(path)) as folder:
            folder.discard_outcome()


def kill(path: Path) -> None:
    """Kill the training in a trial's folder at once. Its supervisor then ends by itself."""
    with contextlib.closing(AttemptFolder.at(path)) as folder:
        if claim := folder.claim():
            _end_orphans(claim, grace=0)


def pass_on(tail: ReportTail, listener: Listener) -> None:
    """Hand over any reports that are new."""
    if reports := tail.news():
        listener(reports)


def _end_orphans(claim: Claim, grace: float = processes.GRACE_SECONDS) -> None:
    if claim.slurm_job:
        slurm.scancel(claim.slurm_job)
    training = processes.find(claim.training)
    processes.end_training(claim.mark, claim.session, [training] if training else [], grace)
