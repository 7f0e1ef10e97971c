"""Optuna's trials as the history that a strategy learns from."""

from collections.abc import Sequence

import numpy as np
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from archsift.optuna.constraints import constraints_of
from archsift.spaces import Array, Genes, Space
from archsift.strategies import History


def history_of(
    space: Space, genes: Genes, trials: Sequence[FrozenTrial], directions: Sequence[StudyDirection]
) -> History:
    """`genes` has one row for each trial."""
    return History(
        genes,
        _made_finite(_losses(trials, directions)),
        _made_finite(_excesses(trials)),
        ruled_out=np.zeros(len(trials), bool),
        failed=np.array([trial.state == TrialState.FAIL for trial in trials], bool),
        taken=set(space.keys(genes).tolist()) if len(genes) else set(),
        added=0,
        planned=len(trials) + 1,
    )


def _losses(trials: Sequence[FrozenTrial], directions: Sequence[StudyDirection]) -> Array:
    """(trials, objectives). Lower is better, a pruned trial is infinite, and NaN is unknown."""
    signs = [1 if way == StudyDirection.MINIMIZE else -1 for way in directions]
    losses = np.full((len(trials), len(signs)), np.nan)
    for row, trial in enumerate(trials):
        if trial.state == TrialState.COMPLETE:
            losses[row] = np.multiply(trial.values, signs)
        elif trial.state == TrialState.PRUNED:
            losses[row] = np.inf
    return losses


def _excesses(trials: Sequence[FrozenTrial]) -> Array:
    """(trials, constraints). NaN is unknown."""
    constraints = [constraints_of(trial) for trial in trials]
    names = sorted({name for own in constraints for name in own})
    excesses = np.array([[own.get(name) for name in names] for own in constraints], float)
    return excesses.reshape(len(trials), len(names))


def _made_finite(values: Array) -> Array:
    """Infinities, which stand for pruned trials too, move to just beyond their column's numbers."""
    is_finite = np.isfinite(values)
    low, high = (
        np.where(is_finite, values, np.inf).min(0, initial=np.inf),
        np.where(is_finite, values, -np.inf).max(0, initial=-np.inf),
    )
    low, high = (np.nan_to_num(end, posinf=0, neginf=0) for end in (low, high))
    margin = (high - low) / 10 + 1e-9
    return values.clip(low - margin, high + margin)
