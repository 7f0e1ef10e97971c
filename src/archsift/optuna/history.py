"""Optuna's trials as the history that a strategy learns from."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from archsift.optuna.constraints import constraints_of
from archsift.search import History
from archsift.spaces import Array, Genes, Space


def history_of(
    space: Space,
    genes: Genes,
    trials: Sequence[FrozenTrial],
    directions: Sequence[StudyDirection],
    constraints: Sequence[str] | None = None,
) -> History:
    """`genes` has one row for each trial. `constraints` are by default all that they have."""
    names = constraint_names(trials) if constraints is None else constraints
    return History(
        genes,
        _made_finite(_losses(trials, directions)),
        _made_finite(_excesses(trials, names)),
        ruled_out=np.zeros(len(trials), bool),
        failed=np.array([trial.state == TrialState.FAIL for trial in trials], bool),
        taken=set(space.keys(genes).tolist()) if len(genes) else set(),
        added=0,
        planned=len(trials) + 1,
    )


def with_forecasts(
    forecast: History, trials: Sequence[FrozenTrial], directions: Sequence[StudyDirection]
) -> History:
    """A history with forecasts, in which the pruned trials that have no forecast are the worst."""
    recorded = _losses(trials, directions)[:, 0]

    def completed(losses: Array) -> Array:
        return _made_finite(np.where(np.isnan(losses), recorded[: len(losses)], losses))

    if (settled := forecast.settled_losses) is None:  # no curve has reached a rung
        return forecast
    return dataclasses.replace(
        forecast, objectives=completed(forecast.losses)[:, None], settled_losses=completed(settled)
    )


def sign_of(direction: StudyDirection) -> int:
    """The factor that turns a value into a loss."""
    return 1 if direction == StudyDirection.MINIMIZE else -1


def constraint_names(trials: Sequence[FrozenTrial]) -> list[str]:
    return sorted({name for trial in trials for name in constraints_of(trial)})


def _losses(trials: Sequence[FrozenTrial], directions: Sequence[StudyDirection]) -> Array:
    """(trials, objectives). Lower is better, a pruned trial is infinite, and NaN is unknown."""
    signs = [sign_of(direction) for direction in directions]
    losses = np.full((len(trials), len(signs)), np.nan)
    for row, trial in enumerate(trials):
        if trial.state == TrialState.COMPLETE:
            losses[row] = np.multiply(trial.values, signs)
        elif trial.state == TrialState.PRUNED:
            losses[row] = np.inf
    return losses


def _excesses(trials: Sequence[FrozenTrial], names: Sequence[str]) -> Array:
    """(trials, constraints). NaN is unknown."""
    constraints = [constraints_of(trial) for trial in trials]
    excesses = np.array([[of_trial.get(name) for name in names] for of_trial in constraints], float)
    return excesses.reshape(len(trials), len(names))


def _made_finite(values: Array) -> Array:
    """Infinities, which stand for pruned trials too, move to just beyond their column's numbers."""
    is_finite = np.isfinite(values)
    low = np.where(is_finite, values, np.inf).min(0, initial=np.inf)
    high = np.where(is_finite, values, -np.inf).max(0, initial=-np.inf)
    low, high = (np.nan_to_num(end, posinf=0, neginf=0) for end in (low, high))
    # A wider margin would put the search off such trials more, and flatten the real differences.
    margin = (high - low) / 10 + 1e-9
    return values.clip(low - margin, high + margin)
