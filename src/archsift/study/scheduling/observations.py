"""A snapshot as a scheduler takes it: arrays of learning curves."""

import collections
import math
from collections.abc import Sequence

import numpy as np

from archsift.runners import Trial
from archsift.schedulers import Mode, Observations
from archsift.schedulers.base import at_rungs, rungs_for
from archsift.schedulers.forecasts import Forecasts
from archsift.search import History
from archsift.spaces import Array
from archsift.study.history import history_of, teachers
from archsift.study.ranking import BLAMELESS
from archsift.study.scheduling.budget import pace_of
from archsift.study.scoring import judged_curve
from archsift.study.snapshot import Snapshot
from archsift.surrogates.predictors import DEFAULT_PREDICTOR, PREDICTORS


def mode_of(snapshot: Snapshot) -> Mode:
    settings = snapshot.settings
    return Mode.SHORTEN if settings.shorten else Mode.PAUSE if settings.pauses else Mode.STOP


def rungs_of(snapshot: Snapshot) -> Array:
    start_up = pace_of(snapshot).start_up_in_steps
    return rungs_for(snapshot.full, mode_of(snapshot), snapshot.settings.warmup, start_up)


def best_known_history(snapshot: Snapshot) -> History:
    """Of the `teachers`. Those that did not reach the end count by their forecasts."""
    trials = teachers(snapshot)
    history = history_of(snapshot, trials)
    if snapshot.settings.steps and snapshot.trained:
        return Forecasts(observations_of(snapshot, trials, history)).history
    return history


def observations_of(snapshot: Snapshot, trials: Sequence[Trial], history: History) -> Observations:
    """`history` has the same rows as `trials`."""
    rungs, mode, numbers = rungs_of(snapshot), mode_of(snapshot), [t.number for t in trials]
    entries, shape = [snapshot.record.entries[n] for n in numbers], (len(trials), len(rungs))
    losses = np.reshape([losses_of(snapshot, trial, rungs) for trial in trials], shape)
    steps = np.array([snapshot.steps_of(trial) for trial in trials], int)
    if mode is Mode.SHORTEN:
        _add_shorter_trainings(snapshot, trials, rungs, losses, steps)
    seen_at = np.reshape([_seen_at(snapshot, number, rungs) for number in numbers], shape)
    waits_as = {Mode.PAUSE: "paused", Mode.SHORTEN: "short"}.get(mode)
    return Observations(
        snapshot.goal.allowed,
        history,
        rungs,
        losses,
        seen_at=np.where(np.isinf(seen_at), np.inf, np.searchsorted(numbers, seen_at)),
        steps=steps,
        is_audit=np.array([entry.stop_at == snapshot.full for entry in entries], bool),
        is_running=np.array([trial.state in ("running", "waiting") for trial in trials], bool),
        can_go_on=np.array([trial.state == waits_as for trial in trials], bool),
        is_given_up=np.array([entry.is_dropped for entry in entries], bool),
        # A study can be read where its predictor is not registered. Only a proposal needs that one.
        predictor=PREDICTORS.get(snapshot.settings.predictor, PREDICTORS[DEFAULT_PREDICTOR]),
    )


def losses_of(snapshot: Snapshot, trial: Trial, rungs: Array) -> Array:
    """At each rung, or NaN."""
    sign = snapshot.goal.sign
    curve_counts = trial.cause not in BLAMELESS
    finite = judged_curve(trial, snapshot.settings) if curve_counts else []
    steps, curve = [step for step, _ in finite], [-sign * score for _, score in finite]
    if snapshot.settings.shorten:
        # The steps of a schedule do not compare with the end of a shorter one.
        steps, curve = (
            ([trial.steps or 0], curve[-1:]) if trial.state == "short" and curve else ([], [])
        )
    elif trial.state == "complete" and len(finite) <= 1:
        steps, curve = [], []  # a result alone says nothing about the early steps
    losses = at_rungs(rungs, steps, curve)
    if trial.value is not None:
        losses[-1] = -sign * trial.value
    return losses


def _add_shorter_trainings(
    snapshot: Snapshot, trials: Sequence[Trial], rungs: Array, losses: Array, steps: Array
) -> None:
    """A longer training takes over what the short ones of its architecture showed and cost."""
    shorter = collections.defaultdict(list)
    for trial in snapshot.in_state("short"):
        shorter[snapshot.keys[trial.number]].append(trial)
    for row, trial in enumerate(trials):
        for earlier in reversed(shorter.pop(snapshot.keys[trial.number], [])):
            if earlier.number < trial.number:
                is_unknown = np.isnan(losses[row])
                losses[row, is_unknown] = losses_of(snapshot, earlier, rungs)[is_unknown]
                steps[row] += snapshot.steps_of(earlier)


def _seen_at(snapshot: Snapshot, number: int, rungs: Array) -> list[float]:
    entry = snapshot.record.entries[number]
    if not entry.earlier:
        return [entry.stretch.trials_by_then if entry.outcome else math.inf] * len(rungs)
    stretches = (entry.stretch, *reversed(entry.earlier))
    reaching = (
        next((s for s in stretches if s.step < rung), entry.stretch) for rung in rungs.tolist()
    )
    return [stretch.trials_by_then if stretch.outcome else math.inf for stretch in reaching]
