"""What is left of a search's steps and time, and what a training takes of each."""

import functools
import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from archsift.runners import Cause, Trial
from archsift.spaces import Array
from archsift.study.snapshot import Snapshot

# Time is set aside generously, since a leader that misses the deadline cannot win.
_MARGIN = 1.25
# The latest stretches tell the pace, since the search drifts to larger or smaller networks.
_LATEST = 100
# The first training also warms up caches and libraries, and is no measure of the others.
_ENOUGH_TIMINGS = 3
# A quicker start-up does not change what is trained, so that a seed repeats a search of quick ones.
_NOTICEABLE_SECONDS = 0.5


class Request(NamedTuple):
    """The terms on which a trial is wanted."""

    budget: int | None
    owner: str | None = None
    """The search that will run the trial. `ask` has none."""
    confirm: int = 0
    deadline: float = math.inf
    """In seconds since 1970."""
    max_time: float = math.inf
    """The seconds from the search's start to its deadline."""
    workers: int = 1
    is_idle: bool = True
    """Whether that search has no training under way."""
    may_vary: bool = True
    """Whether a second run of an architecture may measure something else, as no table does."""
    reads_until: bool = True
    """Whether the training is known to end where it is told."""


class Pace(NamedTuple):
    """In seconds. Both are 0 until a training has ended."""

    start_up: float = 0
    per_step: float = 0

    def seconds(self, steps: int) -> float:
        return self.start_up + self.per_step * steps

    @property
    def start_up_in_steps(self) -> float:
        return self.start_up / self.per_step if self.start_up >= _NOTICEABLE_SECONDS else 0


def pace_of(snapshot: Snapshot) -> Pace:
    """Fitted by least squares of the relative errors, so that short stretches count too."""
    latest = snapshot.trained[-_LATEST:]
    timed = [timing for trial in latest for timing in _timings(snapshot, trial.number)]
    # The first call also warms up caches and libraries, which is no cost of later ones.
    timed = timed[1:] or timed
    if not timed:
        return Pace()
    steps, seconds = np.transpose(timed[-_LATEST:])
    terms = np.column_stack([1 / seconds, steps / seconds])
    start_up, per_step = np.linalg.lstsq(terms, np.ones(len(steps)))[0].tolist()
    if np.ptp(steps) and start_up > 0 and per_step > 0:
        return Pace(start_up, per_step)
    if np.ptp(steps) and per_step <= 0:
        return Pace(float(np.median(seconds)), float(np.min(seconds)) / steps.max() / 10)
    return Pace(0, float(np.median(seconds / steps)))


def cut_short(snapshot: Snapshot) -> list[Trial]:
    """The trials that were stopped, paused or shortened, since the steps were last raised."""
    trials = snapshot.trials[snapshot.record.steps_since :]
    return [trial for trial in trials if trial.state in ("stopped", "paused", "short")]


def trainings_saved(snapshot: Snapshot) -> float:
    """The full trainings' worth of time that cutting trainings short has saved.

    Each call pays for starting up. An architecture that was later trained in full saved nothing.
    """
    keys, start_up = snapshot.keys, pace_of(snapshot).start_up_in_steps
    trials = cut_short(snapshot)
    finished = {keys[trial.number] for trial in snapshot.trained if trial.state == "complete"}
    spared = len({keys[trial.number] for trial in trials} - finished)
    resumptions = sum(
        len(e.earlier) for e in snapshot.record.entries[snapshot.record.steps_since :]
    )
    cost = sum(trial.step + start_up for trial in trials) + resumptions * start_up
    return max(spared - cost / (snapshot.full + start_up), 0)


class BudgetLeft:
    """With `kept`, that many full trainings are set aside for confirmations."""

    def __init__(self, snapshot: Snapshot, request: Request, kept: int = 0) -> None:
        self._snapshot, self.is_timed = snapshot, request.deadline < math.inf
        self.request = request
        trainings = math.inf if request.budget is None else request.budget - kept
        self.steps = trainings * snapshot.full - snapshot.spent_steps
        rounds = math.ceil(kept / request.workers)
        self.seconds = request.deadline - time.time() - rounds * self._seconds(snapshot.full)
        spent_time = 1 - self.seconds / request.max_time if self.is_timed else 0
        self.share_spent = max(snapshot.spent / (trainings or 1), spent_time)

    def fits(self, steps: int, number: int | None = None) -> bool:
        """Whether trial `number`, or else a typical one, can still train so many steps."""
        return steps <= self.steps and self._seconds(steps, number) < self.seconds

    @property
    def ends_by_time(self) -> bool:
        """Whether, at the present pace, the time runs out before the budget does."""
        return self.is_timed and 0 < self.seconds < self.pace.per_step * self.steps

    def full_seconds(self, trials: Sequence[Trial]) -> Array:
        """How long a full training of each takes. NaN for one that has not been timed."""
        full = self._snapshot.full
        return np.array(
            [
                self._seconds(full, t.number) if _timings(self._snapshot, t.number) else np.nan
                for t in trials
            ]
        )

    def leaves_room(self, steps: int, leaders: Sequence[int]) -> bool:
        """Whether after a further `steps`, a full training of any of those trials still fits."""
        if self.steps < steps + self._snapshot.full:
            return False
        if len(self._snapshot.trained) < _ENOUGH_TIMINGS:
            return self._seconds(steps) < self.seconds
        full = self._snapshot.full
        slowest = max(self._seconds(full, number) for number in (None, *leaders))
        return _MARGIN * slowest + self._seconds(steps) < self.seconds

    @functools.cached_property
    def pace(self) -> Pace:
        return pace_of(self._snapshot)

    def _seconds(self, steps: int, number: int | None = None) -> float:
        if not self.is_timed:
            return 0
        timings = [] if number is None else _timings(self._snapshot, number)
        expected = sum(self.pace.seconds(count) for count, _ in timings)
        slowness = sum(seconds for _, seconds in timings) / expected if expected else 1
        return slowness * self.pace.seconds(steps)


def _timings(snapshot: Snapshot, number: int) -> list[tuple[int, float]]:
    """The steps and seconds of each of a trial's stretches that ended as it was meant to."""
    entry, trial, timings = snapshot.record.entries[number], snapshot.trials[number], []
    for stretch in (*entry.earlier, entry.stretch):
        end = (
            (stretch.reached or stretch.until or trial.steps or 1) if stretch.has_ended_well else 0
        )
        if stretch.outcome and stretch.outcome.cause == Cause.PRUNED:
            end = trial.step
        seconds = stretch.finished - stretch.started if stretch.started and stretch.finished else 0
        if seconds > 0 and end > stretch.step:
            timings.append((end - stretch.step, seconds))
    return timings
