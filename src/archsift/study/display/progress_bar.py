"""The progress of one call of `Study.optimize`, redrawn by a thread while the search runs."""

import contextlib
import contextvars
import logging
import math
import threading
import time
from collections.abc import Iterator

from archsift.formatting import clock, number, share_of
from archsift.runners import Runner
from archsift.study import ranking
from archsift.study.connection import Connection
from archsift.study.display.advice import what_stopping_saved
from archsift.study.display.comparison import headline
from archsift.study.display.rows import best_line, running_line
from archsift.study.display.screens import Screen, View, watched_screen
from archsift.study.display.standing import trainings_done
from archsift.study.gain import gain_of
from archsift.study.scheduling.budget import Request
from archsift.study.snapshot import Snapshot

_REDRAW_SECONDS = 0.5
# A large study takes a while to rank. It is redrawn less often, to use this share of a core.
_MOST_LOAD = 0.01
_MOST_RUNNING_SHOWN = 16
_log = logging.getLogger(__name__)


@contextlib.contextmanager
def showing_progress(connection: Connection, request: Request, runner: Runner) -> Iterator[None]:
    """Nothing shows if nobody is watching, or if archsift's warnings have been silenced."""
    is_wanted = _log.isEnabledFor(logging.WARNING)
    with (
        watched_screen(runner.shares_terminal) if is_wanted else contextlib.nullcontext() as screen
    ):
        if screen is None:
            yield
            return
        meter, done = _Meter(connection, request), threading.Event()
        # A notebook's kernel knows by the context which cell a thread's output belongs to.
        thread = threading.Thread(
            target=contextvars.copy_context().run, args=(_redraw, screen, meter, done), daemon=True
        )
        ending = "stopped after"
        try:
            screen.show(meter.view())
            thread.start()
            yield
            ending = "done in"
        finally:
            done.set()
            if thread.is_alive():
                thread.join()
            screen.leave(meter.last_view(ending))


class _Meter:
    """It reads the snapshot that the search holds already, and so never waits for the store."""

    def __init__(self, connection: Connection, request: Request) -> None:
        self._connection, self._request = connection, request
        self._started = self._advanced = time.time()
        self._trained_before = self._trained = trainings_done(connection.last)

    def view(self) -> View:
        snapshot = self._catch_up()
        left = self._seconds_left()
        timing = f"{clock(time.time() - self._started)} so far"
        timing += f", {clock(left)} left" if left < math.inf else ""
        running = snapshot.in_state("running")[:_MOST_RUNNING_SHOWN]
        leaders, saving = ranking.leaders(snapshot)[:1], what_stopping_saved(snapshot)
        details = [best_line(best, snapshot.settings.score_name) for best in leaders]
        details += [saving] if saving else []
        details += [running_line(trial, snapshot.settings, time.time()) for trial in running]
        gist = [f"best {number(best.value, 4)}" for best in leaders]
        gist += [f"step {trial.step} of {trial.steps}" for trial in running[:1] if trial.steps]
        return View(self._share(), self._heading(snapshot, timing), details, gist)

    def last_view(self, ending: str) -> View:
        snapshot = self._catch_up()
        timing = f"{ending} {clock(time.time() - self._started)}"
        leaders = ranking.leaders(snapshot)[:1]
        details = [best_line(best, snapshot.settings.score_name) for best in leaders]
        details += [headline(snapshot, gain)] if (gain := gain_of(snapshot)) else []
        return View(self._share(), self._heading(snapshot, timing), details)

    def _catch_up(self) -> Snapshot:
        snapshot = self._connection.last
        if (trained := trainings_done(snapshot)) != self._trained:
            self._trained, self._advanced = trained, time.time()
        return snapshot

    def _heading(self, snapshot: Snapshot, timing: str) -> str:
        failed = len(snapshot.in_state("failed"))
        trained = f"{share_of(self._trained, self._request.budget)} trained"
        return ", ".join([trained, f"{failed} failed", timing] if failed else [trained, timing])

    def _share(self) -> float:
        """Of the budget or of the time, whichever is nearer its end."""
        of_budget = self._trained / (self._request.budget or math.inf)
        of_time = (time.time() - self._started) / self._request.max_time
        return min(max(of_budget, of_time), 1)

    def _seconds_left(self) -> float:
        end, budget = self._request.deadline, self._request.budget
        if budget and self._trained > self._trained_before:
            pace = (self._advanced - self._started) / (self._trained - self._trained_before)
            end = min(end, self._advanced + pace * (budget - self._trained))
        return end - time.time()


def _redraw(screen: Screen, meter: _Meter, done: threading.Event) -> None:
    pause = _REDRAW_SECONDS
    while not done.wait(pause):
        before = time.thread_time()
        screen.show(meter.view())
        pause = max(_REDRAW_SECONDS, (time.thread_time() - before) / _MOST_LOAD)
