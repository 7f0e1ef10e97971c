"""Optuna's intermediate values as learning curves."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState

from archsift.schedulers import Observations
from archsift.schedulers.base import at_rungs, rungs_for
from archsift.search import History
from archsift.spaces import Array, Space

IS_AUDIT = "archsift:is_audit"
"""A trial's system attribute: whether it runs to its end, whatever it reports."""


class PrunerWithSteps(optuna.pruners.BasePruner):
    """A pruner that may know the steps of a full training, which the sampler then uses too."""

    steps: int | None


class StepScale(NamedTuple):
    """Turns a script's step numbers into the steps that are done."""

    offset: int
    """1 for a script that counts from 0, and otherwise 0."""
    full: int
    """The steps of a full training."""

    def done(self, trial: FrozenTrial) -> list[int]:
        """At each of the trial's reports, in rising order."""
        return [step + self.offset for step in sorted(trial.intermediate_values)]


def scale_of(trials: Sequence[FrozenTrial], steps: int | None) -> StepScale:
    """Without `steps`, a full training is the longest complete one, or else the longest so far."""
    offset = int(any(0 in trial.intermediate_values for trial in trials))
    whole = [trial for trial in trials if has_whole_curve(trial)] or trials
    longest = max(((trial.last_step or 0) + offset for trial in whole), default=0)
    return StepScale(offset, steps or max(longest, 1))


def has_whole_curve(trial: FrozenTrial) -> bool:
    return trial.state == TrialState.COMPLETE and bool(trial.intermediate_values)


def has_diverged(trial: FrozenTrial) -> bool:
    """Whether its latest report is NaN or infinite."""
    step = trial.last_step
    return step is not None and not math.isfinite(trial.intermediate_values[step])


def observations_of(
    space: Space, history: History, trials: Sequence[FrozenTrial], scale: StepScale, sign: int
) -> Observations:
    """`sign` turns a value into a loss."""
    rungs = rungs_for(scale.full)
    is_running = np.array([not trial.state.is_finished() for trial in trials], bool)
    done = [max(scale.done(trial), default=0) for trial in trials]
    # Optuna does not record when a value came. With one worker, it came before the next trial.
    seen_at = np.where(is_running, np.inf, 1 + np.arange(len(trials)))
    never = np.zeros(len(trials), bool)
    return Observations(
        space,
        history,
        rungs,
        losses=sign * np.array([values_of(trial, scale, rungs) for trial in trials]),
        seen_at=np.outer(seen_at, np.ones(len(rungs))),
        steps=np.where(is_running, scale.full, done),
        is_audit=np.array([trial.system_attrs.get(IS_AUDIT, False) for trial in trials], bool),
        is_running=is_running,
        can_go_on=never,
        is_given_up=never,
    )


def values_of(trial: FrozenTrial, scale: StepScale, rungs: Array) -> Array:
    """At each rung. A trial that failed or diverged has none, since no forecast fits it."""
    is_complete = trial.state == TrialState.COMPLETE
    result = trial.values[0] if is_complete else math.nan
    if trial.state == TrialState.FAIL or math.isinf(result):
        return at_rungs(rungs, [], [])
    if has_diverged(trial) and not is_complete:
        return at_rungs(rungs, [], [])
    curve = {
        step + scale.offset: value
        for step, value in sorted(trial.intermediate_values.items())
        if math.isfinite(value)
    }
    if is_complete and curve and max(curve) < scale.full:
        curve[scale.full] = result  # the script ended it early, by a rule of its own
    values = at_rungs(rungs, list(curve), list(curve.values()))
    if is_complete:
        values[-1] = result
    return values
