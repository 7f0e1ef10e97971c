"""Where the unfinished trainings of a study will end."""

import math
from collections.abc import Sequence

import numpy as np

from archsift.runners import Trial
from archsift.search import History
from archsift.spaces import Array
from archsift.study.history import history_of, teachers
from archsift.study.ranking import BLAMELESS
from archsift.study.scheduling.stopping import Curves, Outlook, at_rungs, rungs_for
from archsift.study.snapshot import Snapshot


def best_known_history(snapshot: Snapshot) -> History:
    """Of the `teachers`. Stopped and paused ones count by their forecasts."""
    if snapshot.settings.steps and snapshot.trained:
        return Forecasts(snapshot).outlook.history
    return history_of(snapshot, teachers(snapshot))


class Forecasts:
    """An `Outlook` on a snapshot, which speaks in trials' numbers."""

    def __init__(self, snapshot: Snapshot, planned: int = 0) -> None:
        trials, rungs = teachers(snapshot), rungs_for(snapshot.full)
        self.goal, self.numbers = snapshot.goal, np.array([t.number for t in trials], int)
        self._rows = {trial.number: row for row, trial in enumerate(trials)}
        shape = len(trials), len(rungs)
        curves = Curves(
            rungs,
            np.reshape([_losses(snapshot, trial, rungs) for trial in trials], shape),
            np.reshape([_seen_at(snapshot, trial.number, rungs) for trial in trials], shape),
            np.array([snapshot.record.entries[n].is_dropped for n in self.numbers], bool),
        )
        history = history_of(snapshot, trials, planned)
        self.outlook = Outlook(snapshot.goal.allowed, history, curves)

    def rows(self, trials: Sequence[Trial]) -> Array:
        return np.array([self._rows[trial.number] for trial in trials], int)

    def goes_on(self, snapshot: Snapshot, trial: Trial) -> bool:
        """`snapshot` may be later than ours, and `trial` newer."""
        losses = _losses(snapshot, trial, self.outlook.rungs)
        candidate = history_of(snapshot, [trial])
        return self.outlook.goes_on(candidate, losses, self._rows.get(trial.number))


def _losses(snapshot: Snapshot, trial: Trial, rungs: Array) -> Array:
    sign = snapshot.goal.sign
    curve_counts = trial.cause not in BLAMELESS
    finite = [point for point in trial.curve if math.isfinite(point[1])] if curve_counts else []
    curve = -sign * np.array([score for _, score in finite])
    if snapshot.settings.score == "best":
        curve = np.minimum.accumulate(curve)
    # A training that gave only its result says nothing about its early steps.
    has_only_result = trial.state == "complete" and len(finite) <= 1
    steps = [] if has_only_result else [step for step, _ in finite]
    losses = at_rungs(rungs, steps, curve)
    if trial.value is not None:
        losses[-1] = -sign * trial.value
    return losses


def _seen_at(snapshot: Snapshot, number: int, rungs: Array) -> Array:
    entry, seen_at = snapshot.record.entries[number], np.full(len(rungs), np.inf)
    for stretch in (*entry.earlier, entry.stretch):
        seen_at[rungs > stretch.step] = stretch.trials_by_then if stretch.outcome else np.inf
    return seen_at
