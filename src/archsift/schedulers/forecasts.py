"""Where the unfinished trainings will end: their scores, their costs and their ranks."""

import dataclasses
import functools

import numpy as np
import scipy

from archsift.schedulers.base import Observations
from archsift.search.base import History
from archsift.search.beliefs import settled_count
from archsift.spaces import Array
from archsift.surrogates import encoder_for
from archsift.surrogates.base import tune_and_fit
from archsift.surrogates.curves import CurveModel, Forecast, levels_of
from archsift.surrogates.recipes import UNTUNED
from archsift.surrogates.threads import one_thread
from archsift.surrogates.warping import standardize

# Deviations by which a limit that is not reported yet gets the benefit of the doubt.
_LIMIT_OPTIMISM = 1.0
# The most trials that the estimate of an unreported cost learns from.
_MOST_MEASURED = 300


class Forecasts:
    """What the trials say about each other. Making it is slow, and asking it is quick.

    Attributes:
        final: Each trial's final loss as a normal score. NaN for one that has reached no rung.
        others: Its further objectives, estimated where they are not reported yet.
        levels: The last rung that each has reached, or -1.
    """

    def __init__(self, observations: Observations) -> None:
        self._encoder, self._history = encoder_for(observations.space), observations.history
        self._rungs, self._seen_at = observations.rungs, observations.seen_at
        self._losses = with_failures_last(observations)
        self._predictor = observations.predictor
        self.levels = levels_of(self._losses)
        self._x = self._encoder(self._history.genes)
        with one_thread():
            self._model, self.final = self._fit(self._losses)
            self.others = self._filled(self._history.objectives[:, 1:], optimism=0)
            self._excesses = self._filled(self._history.excesses, _LIMIT_OPTIMISM)

    @functools.cached_property
    def history(self) -> History:
        """The history as a strategy should see it: with forecasts for the unfinished trials."""
        if self._model is None:
            return self._history
        mean, variance = self.final
        losses = self._final_losses(self._model, self.final, self._losses)
        # The kernel is fitted on the trials as they were a while ago, so it seldom needs a refit.
        count = settled_count(len(losses))
        earlier = np.where(self._seen_at <= count, self._losses, np.nan)[:count]
        with one_thread():
            model, forecast = self._fit(earlier)
        settled = self._final_losses(model, forecast, earlier) if model else losses[:count]
        is_failed = self._history.failed  # the strategies have their own model of failures
        return dataclasses.replace(
            self._history,
            objectives=np.where(is_failed[:, None], np.nan, np.column_stack([losses, self.others])),
            noisiness=1 + np.nan_to_num(variance) / (np.nanvar(mean) or 1),
            settled_losses=np.where(is_failed[:count], np.nan, settled),
        )

    def of_another(self, trial: History, losses: Array) -> Forecast | None:
        """For a trial that is not among ours, with no refit. None if there is nothing to go by."""
        if self._model is None or np.isnan(losses).all():
            return None
        return self._model.forecast(self._encoder(trial.genes)[0], losses)

    def chances_to_win(self, forecast: Forecast, others: Array) -> Array:
        """To pass every finished trial that meets the limits and is no worse in the other ways.

        `others` has the further objectives of each forecast.
        """
        rivals = np.flatnonzero((self.levels == len(self._rungs) - 1) & self._history.eligible)
        is_rival = (self.others[rivals] <= others[:, None]).all(2)
        best = np.where(is_rival, self.final.mean[rivals], np.inf).min(1, initial=np.inf)
        return scipy.special.ndtr((best - forecast.mean) / np.sqrt(forecast.variance + 1e-18))

    def ranks(self, rows: Array, losses: Array, another: History | None = None) -> Array:
        """From 1. Those past a limit come last, and those that many rivals dominate come late.

        `losses` has one for each row, and then one for `another` trial if that is given.
        """
        others, excesses = self.others[rows], self._excesses[rows]
        if another:
            others = np.vstack([others, another.objectives[:, 1:]])
            excesses = np.vstack([excesses, another.excesses])
        dominators = np.zeros(len(losses), int)
        if others.size:
            beats = losses[:, None] < losses
            for column in others.T:
                beats &= ~(column[:, None] > column)
            dominators = beats.sum(0)
        return np.argsort(np.lexsort((losses, dominators, np.fmax(excesses, 0).sum(1)))) + 1

    def _fit(self, losses: Array) -> tuple[CurveModel | None, Forecast]:
        rows = np.flatnonzero(levels_of(losses) >= 0)
        forecast = Forecast(*np.full((2, len(losses)), np.nan))
        if not len(rows):
            return None, forecast
        model = CurveModel(self._rungs, self._x[rows], losses[rows], self._encoder, self._predictor)
        forecast.mean[rows], forecast.variance[rows] = model.fitted
        return model, forecast

    def _final_losses(self, model: CurveModel, forecast: Forecast, losses: Array) -> Array:
        return np.where(np.isnan(losses[:, -1]), model.to_losses(forecast.mean), losses[:, -1])

    def _filled(self, columns: Array, optimism: float) -> Array:
        """A cost that a training reports only at its end is estimated from the architecture."""
        filled = columns.copy()
        for column in filled.T:
            measured = np.flatnonzero(~np.isnan(column))[-_MOST_MEASURED:]
            unknown = np.isnan(column) & (self.levels >= 0)
            if len(measured) and unknown.any():
                values = np.arcsinh(column[measured])
                surrogate = self._predictor(self._encoder, UNTUNED, 0, "cost")
                tune_and_fit(
                    surrogate, self._x[measured], standardize(values), np.ones(len(values))
                )
                mean, variance = surrogate.predict(self._x[unknown].astype(float))
                # Costs that all lie far from a limit say little about where it is.
                spread = max(values.std(), abs(values.mean()) / 2) * np.sqrt(variance)
                estimates = values.mean() + values.std() * mean - optimism * spread
                column[unknown] = np.sinh(estimates)
        return filled


def with_failures_last(observations: Observations) -> Array:
    """A curve that broke off goes on as the worst of all, so that its like are forecast to."""
    losses = observations.losses
    is_missing = np.isnan(losses) & observations.history.failed[:, None] & ~np.isnan(losses[:, :1])
    return np.where(is_missing, np.nanmax(losses), losses) if is_missing.any() else losses
