"""Where unfinished learning curves will end, from their beginnings and their architectures.

Curves are compared at rungs, such as 1, 2, 4 ... steps. From the last rung backwards, the study's
surrogate learns what the trials that went past a rung went on to gain. The loss at that rung and
the last gain are its signals. So it learns, for this task, whether early leaders stay ahead,
overfit, or are passed by larger networks.
"""

import functools
from typing import NamedTuple

import numpy as np
import scipy

from archsift.spaces import Array, Genes
from archsift.surrogates.base import Predictor, Surrogate, measurement, tune_and_fit
from archsift.surrogates.encoding import Encoder
from archsift.surrogates.recipes import FOR_GAINS
from archsift.surrogates.signals import Signal
from archsift.surrogates.warping import HUGE, mid_ranks

# All sizes below are in normal scores of the losses at all rungs, pooled.
# The deviation of a gain over one doubling of the steps, and how many trials that guess is worth.
_PRIOR_DEVIATION, _PRIOR_WEIGHT = 0.25, 3
# Signals are normal scores, but the trials that pass a rung differ by less, and so do their gains.
_SIGNAL_SCALES = (2.0, 4.0)
# The fit is cubic in this, and is repeated for every new trial.
_MOST_TEACHERS = 128
_GAIN = "gain"


class Forecast(NamedTuple):
    """Final losses as normal scores. A finished curve has its own, and no variance."""

    mean: Array
    variance: Array


class CurveModel:
    """
    Args:
        rungs: (rungs,) rising steps. The last is a full training.
        x: (trials, features), from `encoder`.
        losses: (trials, rungs), NaN past the rung that a trial has reached. Each row has a number.
        encoder: One without signals.
        predictor: The kind of surrogate that each rung gets.
    """

    def __init__(
        self, rungs: Array, x: Array, losses: Array, encoder: Encoder, predictor: Predictor
    ) -> None:
        self._new_surrogate = functools.partial(
            predictor, _with_curves(encoder), FOR_GAINS, 0, _GAIN
        )
        seen = losses[~np.isnan(losses)].clip(-HUGE, HUGE)
        self._losses, first = np.unique(seen, return_index=True)
        self._scores = scipy.special.ndtri(mid_ranks(seen))[first]
        self._doublings_left = np.log2(rungs[-1] / rungs)
        self._variances = np.zeros(len(rungs))
        """What each rung's next stretch reveals of the final score."""
        self._surrogates: dict[int, tuple[Surrogate, float]] = {}
        """Each with the mean gain that it corrects."""
        scores, levels = self._to_scores(losses), levels_of(losses)
        self.fitted = Forecast(scores[:, -1].copy(), np.zeros(len(x)))
        """For the trials that it was fitted on."""
        for rung in reversed(range(len(rungs) - 1)):
            teachers = np.flatnonzero(~np.isnan(scores[:, rung : rung + 2]).any(1))
            self._learn(rung, x, scores, teachers)
            here = levels == rung
            self.fitted.mean[here], self.fitted.variance[here] = self._from(
                rung, x[here], scores[here]
            )

    def forecast(self, x: Array, losses: Array) -> Forecast:
        """For one further curve, with no refit: `x` is (features,) and `losses` is (rungs,)."""
        scores, rung = self._to_scores(losses[None]), int(levels_of(losses[None])[0])
        if rung == len(losses) - 1:
            return Forecast(scores[:, -1], np.zeros(1))
        return self._from(rung, x[None], scores)

    def to_losses(self, scores: Array) -> Array:
        return _extrapolate(scores, self._scores, self._losses)

    def _to_scores(self, losses: Array) -> Array:
        # Ranks say nothing about how far a new record lies past the old one.
        scores = _extrapolate(losses.clip(-HUGE, HUGE), self._losses, self._scores)
        return scores.clip(self._scores[0] - 1, self._scores[-1] + 1)

    def _learn(self, rung: int, x: Array, scores: Array, teachers: Array) -> None:
        doublings = self._doublings_left[rung] - self._doublings_left[rung + 1]
        prior = _PRIOR_DEVIATION**2 * doublings
        if not len(teachers):
            self._variances[rung] = prior
            return
        inputs, now = _rows(rung, x[teachers], scores[teachers]), scores[teachers, rung]
        surprises = scores[teachers, rung + 1] - now
        squares = _PRIOR_WEIGHT * prior + len(teachers) * surprises.var()
        self._variances[rung] = squares / (_PRIOR_WEIGHT + len(teachers) - 1)
        gains = (self.fitted.mean[teachers] - now)[-_MOST_TEACHERS:]
        surrogate, deviation = self._new_surrogate(), self._variances[rung:].sum() ** 0.5
        targets = (gains - gains.mean()) / deviation
        tune_and_fit(surrogate, inputs[-_MOST_TEACHERS:], targets, np.ones(len(gains)))
        self._surrogates[rung] = surrogate, gains.mean()

    def _from(self, rung: int, x: Array, scores: Array) -> Forecast:
        now, still_to_come = scores[:, rung], self._variances[rung:].sum()
        if rung not in self._surrogates or not len(x):
            return Forecast(now, np.full(len(x), still_to_come))
        surrogate, usual_gain = self._surrogates[rung]
        mean, deviation = measurement(surrogate, _rows(rung, x, scores))
        gains = usual_gain + mean * still_to_come**0.5
        return Forecast(now + gains, still_to_come * deviation**2)


def _rows(rung: int, x: Array, scores: Array) -> Array:
    now = scores[:, rung]
    last_gain = np.nan_to_num(now - scores[:, max(rung - 1, 0)])
    return np.hstack([x, np.column_stack([now, last_gain]) * _SIGNAL_SCALES])


class _CurveSoFar(Signal):
    """The loss at a rung and the last gain. No genes tell them: `CurveModel` fills them in."""

    def values(self, genes: Genes, features: Array) -> Array:
        return np.full((len(genes), 2), np.nan)


@functools.lru_cache(maxsize=2)
def _with_curves(encoder: Encoder) -> Encoder:
    return encoder.with_signals([_CurveSoFar(np.eye(2), _GAIN)])


def levels_of(losses: Array) -> Array:
    """The last rung at which each row has a loss, or -1."""
    has_loss = ~np.isnan(losses)
    return np.where(has_loss.any(1), losses.shape[1] - 1 - has_loss[:, ::-1].argmax(1), -1)


def _extrapolate(values: Array, known: Array, images: Array) -> Array:
    """A rising map that goes on past both ends, with the slope of its lower half."""
    middle = len(known) // 2
    slope = (images[middle] - images[0]) / (known[middle] - known[0]) if middle else 1
    return np.interp(values, known, images) + slope * (values - values.clip(known[0], known[-1]))
