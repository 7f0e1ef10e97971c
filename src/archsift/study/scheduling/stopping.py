"""Which trainings deserve more steps.

This is asynchronous successive halving (Li et al., 2020) on forecasts of the final score, in place
of the scores so far. A trial competes with all that reached its rung, those that went further
included. Where early leaders end badly, their forecasts fall, the laggards move up, and the search
turns by itself into one of nearly full trainings.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np
import scipy

from archsift.search.base import History
from archsift.search.beliefs import settled_count
from archsift.spaces import Array, Space
from archsift.surrogates import encoder_for
from archsift.surrogates.curves import CurveModel, Forecast, levels_of
from archsift.surrogates.gp import GaussianProcess
from archsift.surrogates.threads import one_thread
from archsift.surrogates.warping import standardize

# The first rung, as a share of a full training. An earlier one screens more, and misleads more.
_FIRST_RUNG = 0.02
# One in this many of a rung's trials goes on.
_REDUCTION = 3
# A stopped trial is gone for good, so a rung's first trials get the benefit of the doubt.
_BENEFIT = 2 / 3
# It also needs a chance to win of its share of steps done, to this power. More is more patient.
_PATIENCE = 1.5
# Deviations taken off a forecast loss, so that an uncertain curve gets its chance.
_OPTIMISM = 0.5
# How much less an uncertain forecast teaches the search than a finished training.
_DISTRUST = 3.0
# Deviations by which a limit that is not reported yet gets the benefit of the doubt.
_LIMIT_OPTIMISM = 1.0
# With so many failures and no result, the paused trials that are least like them go on first.
_FAILURES_TO_FLEE = 3
# The most trials that the estimate of an unreported cost learns from.
_MOST_MEASURED = 300


def rungs_for(steps: int) -> Array:
    """The steps at which trials are compared. Each is about twice the one before."""
    doublings = round(-math.log2(_FIRST_RUNG))
    return np.unique(
        np.geomspace(_FIRST_RUNG * steps, steps, doublings + 1).round().clip(1)
    ).astype(int)


def at_rungs(rungs: Array, steps: Sequence[int], losses: Sequence[float]) -> Array:
    """A curve's loss at each rung that it has reached, and NaN at the others."""
    if not len(steps):
        return np.full(len(rungs), np.nan)
    return np.interp(rungs, steps, losses, right=np.nan)


@dataclasses.dataclass(frozen=True)
class Curves:
    """The learning curves of a history's trials, row by row."""

    rungs: Array
    losses: Array
    """(trials, rungs), NaN where not reached. A result from elsewhere has only the last."""
    seen_at: Array
    """(trials, rungs). How many trials there were when each loss was recorded."""
    is_given_up: Array | bool = False
    """Which paused trials will not go on. They hold no place that another could use."""


class Outlook:
    """What the trials so far say about each other. Fitting is slow, and asking is quick.

    Args:
        space: The space of the history's genes.
        history: Its first objective is ignored for unfinished trials. The others, and the limited
            metrics, may be their latest reports.
        curves: One row for each of its trials.
    """

    def __init__(self, space: Space, history: History, curves: Curves) -> None:
        self._encoder, self._history = encoder_for(space), history
        self._curves = curves = _with_failures_last(curves, history.failed)
        self._kernel = self._encoder.kernel_prior().centre
        self.rungs, self.levels = curves.rungs, levels_of(curves.losses)
        self._x = self._encoder(history.genes)
        with one_thread():
            self._model, self._forecast = self._fit(curves.losses)
            self._others = self._filled(history.objectives[:, 1:], optimism=0)
            self._excesses = self._filled(history.excesses, _LIMIT_OPTIMISM)
        self._lower_bounds = np.where(curves.is_given_up, np.inf, _lower_bounds(self._forecast))
        self._is_rival = ~np.isnan(curves.losses[:, 0]) & ~history.ruled_out

    @functools.cached_property
    def history(self) -> History:
        """The history as a strategy should see it: with forecasts for the unfinished trials."""
        if self._model is None:
            return self._history
        mean, variance = self._forecast
        losses = self._final_losses(self._model, self._forecast, self._curves.losses)
        # The kernel is fitted on the trials as they were a while ago, so it seldom needs a refit.
        count = settled_count(len(losses))
        earlier = np.where(self._curves.seen_at <= count, self._curves.losses, np.nan)[:count]
        with one_thread():
            model, forecast = self._fit(earlier)
        settled = self._final_losses(model, forecast, earlier) if model else losses[:count]
        is_failed = self._history.failed  # the strategies have their own model of failures
        return dataclasses.replace(
            self._history,
            objectives=np.where(
                is_failed[:, None], np.nan, np.column_stack([losses, self._others])
            ),
            noisiness=1 + _DISTRUST * np.nan_to_num(variance) / (np.nanvar(mean) or 1),
            settled_losses=np.where(is_failed[:count], np.nan, settled),
        )

    def goes_on(self, candidate: History, losses: Array, row: int | None = None) -> bool:
        """Whether a running training that cannot pause deserves its next rung.

        Args:
            candidate: A history of that trial alone, with its latest reports.
            losses: (rungs,), its curve so far.
            row: Its row in the outlook's own history, if it has one.
        """
        level = int(levels_of(losses[None])[0])
        if self._model is None or level < 0:
            return True
        rivals = self._is_rival & (self.levels >= level)
        if row is not None:
            rivals[row] = False
        x = self._scaled(self._encoder(candidate.genes))[0]
        forecast, share_done = self._model.forecast(x, losses), self.rungs[level] / self.rungs[-1]
        if self._chance_to_win(forecast, candidate) < share_done**_PATIENCE:
            return False
        ranks = _ranks(
            np.r_[self._lower_bounds[rivals], _lower_bounds(forecast)],
            np.vstack([self._others[rivals], candidate.objectives[:, 1:]]),
            np.vstack([self._excesses[rivals], candidate.excesses]),
        )
        return bool(ranks[-1] <= len(ranks) / _REDUCTION + _BENEFIT)

    def standings(self, rows: Array) -> Array:
        """Each trial's rank among the rivals of its rung, as a share of those that go on."""
        shares = np.zeros(len(rows))
        for level in np.unique(self.levels[rows]).tolist():
            rivals = np.flatnonzero(self._is_rival & (self.levels >= level))
            ranks = np.full(len(self.levels), np.inf)
            ranks[rivals] = self._ranks(rivals, self._lower_bounds[rivals])
            here = self.levels[rows] == level
            shares[here] = ranks[rows[here]] * _REDUCTION / max(len(rivals), 1)
        return shares

    def to_resume(self, paused: Array) -> Array:
        """The paused trials that deserve their next rung: the furthest first, and then the best."""
        standings = self.standings(paused)
        order = np.lexsort((standings, -self.levels[paused]))
        return paused[order[standings[order] <= 1]]

    def best_first(self, rows: Array) -> Array:
        """Trials by their expected final result, for when there is no time left to hedge."""
        failures = self._x[self._history.failed & (self.levels >= 0)]
        if len(failures) >= _FAILURES_TO_FLEE and not self._history.complete.any():
            # Nothing has got to the end, and the best have broken off: any result is better.
            waiting = self._scaled(self._x[rows])
            nearest = scipy.spatial.distance.cdist(waiting, self._scaled(failures))
            return rows[np.argsort(-nearest.min(1), kind="stable")]
        return rows[np.argsort(self._ranks(rows, self._forecast.mean[rows]))]

    def seems_allowed(self, row: int) -> bool:
        """Whether a trial may meet the measured limits."""
        return not (self._excesses[row] > 0).any()

    def _chance_to_win(self, forecast: Forecast, candidate: History) -> float:
        """To pass every finished trial that meets the limits and is no worse in the other ways."""
        is_rival = (self.levels == len(self.rungs) - 1) & self._history.eligible
        is_rival &= (self._others <= candidate.objectives[:, 1:]).all(1)
        best = self._forecast.mean[is_rival].min(initial=np.inf)
        deviation = math.sqrt(forecast.variance[0]) or 1e-9
        return float(scipy.special.ndtr((best - forecast.mean[0]) / deviation))

    def _ranks(self, rows: Array, losses: Array) -> Array:
        return _ranks(losses, self._others[rows], self._excesses[rows])

    def _fit(self, losses: Array) -> tuple[CurveModel | None, Forecast]:
        rows = np.flatnonzero(levels_of(losses) >= 0)
        forecast = Forecast(*np.full((2, len(losses)), np.nan))
        if not len(rows):
            return None, forecast
        model = CurveModel(self.rungs, self._scaled(self._x[rows]), losses[rows])
        forecast.mean[rows], forecast.variance[rows] = model.fitted
        return model, forecast

    def _final_losses(self, model: CurveModel, forecast: Forecast, losses: Array) -> Array:
        return np.where(np.isnan(losses[:, -1]), model.to_losses(forecast.mean), losses[:, -1])

    def _scaled(self, x: Array) -> Array:
        return self._kernel.scale(x) / np.sqrt(self._kernel.weights.sum())

    def _filled(self, columns: Array, optimism: float) -> Array:
        """A cost that a training reports only at its end is estimated from the architecture."""
        filled = columns.copy()
        for column in filled.T:
            measured = np.flatnonzero(~np.isnan(column))[-_MOST_MEASURED:]
            unknown = np.isnan(column) & (self.levels >= 0)
            if len(measured) and unknown.any():
                values = np.arcsinh(column[measured])
                process = GaussianProcess(self._kernel, self._x[measured], standardize(values))
                mean, variance = process.belief(self._x[unknown])
                # Costs that all lie far from a limit say little about where it is.
                spread = max(values.std(), abs(values.mean()) / 2) * np.sqrt(variance)
                estimates = values.mean() + values.std() * mean - optimism * spread
                column[unknown] = np.sinh(estimates)
        return filled


def _with_failures_last(curves: Curves, failed: Array) -> Curves:
    """A curve that broke off goes on as the worst of all, so that its like are forecast to."""
    is_begun = ~np.isnan(curves.losses[:, :1])
    is_missing = np.isnan(curves.losses) & failed[:, None] & is_begun
    if not is_missing.any():
        return curves
    losses = np.where(is_missing, np.nanmax(curves.losses), curves.losses)
    return dataclasses.replace(curves, losses=losses)


def _lower_bounds(forecast: Forecast) -> Array:
    """Lower confidence bounds of the final losses."""
    return forecast.mean - _OPTIMISM * np.sqrt(forecast.variance)


def _ranks(losses: Array, others: Array, excesses: Array) -> Array:
    """From 1. Those past a limit come last, and those that many rivals dominate come late."""
    dominators = np.zeros(len(losses), int)
    if others.size:
        beats = losses[:, None] < losses
        for column in others.T:
            beats &= ~(column[:, None] > column)
        dominators = beats.sum(0)
    return np.argsort(np.lexsort((losses, dominators, np.fmax(excesses, 0).sum(1)))) + 1
