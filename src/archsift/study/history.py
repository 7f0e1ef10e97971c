"""A snapshot as the strategies take it: arrays of losses."""

from collections.abc import Sequence

import numpy as np

from archsift.runners import Trial
from archsift.search import History
from archsift.study.ranking import room_to_leave
from archsift.study.snapshot import Snapshot


def teachers(snapshot: Snapshot) -> list[Trial]:
    """The trials that the model learns from. A longer training stands for the short ones too."""
    trials = [trial for trial in snapshot.trials if trial.state != "forgotten"]
    latest = {snapshot.keys[trial.number]: trial.number for trial in trials}
    return [t for t in trials if t.state != "short" or latest[snapshot.keys[t.number]] == t.number]


def history_of(snapshot: Snapshot, trials: Sequence[Trial], planned: int = 0) -> History:
    return History(
        snapshot.genes[[trial.number for trial in trials]],
        snapshot.goal.losses(trials),
        snapshot.goal.excesses(trials) + room_to_leave(snapshot),
        ruled_out=np.array([trial.ruled_out for trial in trials], bool),
        failed=np.array([trial.state == "failed" for trial in trials], bool),
        taken=snapshot.taken,
        added=sum(trial.origin == "added" for trial in trials),
        planned=planned,
        priors=snapshot.goal.priors,
        baseline=None if _has_baseline_failed(snapshot) else snapshot.goal.baseline,
    )


def _has_baseline_failed(snapshot: Snapshot) -> bool:
    """Then its neighbours might well fail too."""
    states = {trial.state for trial in snapshot.baseline_trials}
    return "failed" in states and "complete" not in states
