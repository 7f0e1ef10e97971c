"""Where unfinished learning curves will end, from their beginnings and their architectures.

Curves are compared at rungs, such as 1, 2, 4 ... steps. From the last rung backwards, a Gaussian
process learns what the trials that went past a rung went on to gain. Its inputs are the
architecture, the loss at that rung and the last gain. So it learns, for this task, whether early
leaders stay ahead, overfit, or are passed by larger networks.
"""

from typing import NamedTuple

import numpy as np
import scipy

from archsift.spaces import Array
from archsift.surrogates.kernel import Kernel, inverse_root
from archsift.surrogates.warping import HUGE, mid_ranks

# All sizes below are in normal scores of the losses at all rungs, pooled.
# Before any evidence, a curve is taken to repeat this share of its last gain.
_MOMENTUM = 0.5
# The deviation of a gain over one doubling of the steps, and how many trials that guess is worth.
_PRIOR_DEVIATION, _PRIOR_WEIGHT = 0.25, 3
# Inverse length scales. More on the architecture hedges more, and spends more on laggards.
_ARCHITECTURE_SCALE, _GAIN_SCALE = 0.6, 2.0
# Shares of the variance that is still to come: a smooth part of 1, a trend, and sheer luck.
_TREND, _LUCK = 1.2, 0.5
# The gain that all trials share is unknown, so its prior is wide.
_SHARED = 10.0
# The fit is cubic in this, and is repeated for every new trial.
_MOST_TEACHERS = 128


class Forecast(NamedTuple):
    """Final losses as normal scores. A finished curve has its own, and no variance."""

    mean: Array
    variance: Array


class CurveModel:
    """
    Args:
        rungs: (rungs,) rising steps. The last is a full training.
        x: (trials, features) architectures, scaled so that a row's mean square norm is about 1.
        losses: (trials, rungs), NaN past the rung that a trial has reached. Each row has a number.
    """

    def __init__(self, rungs: Array, x: Array, losses: Array) -> None:
        seen = losses[~np.isnan(losses)].clip(-HUGE, HUGE)
        self._losses, first = np.unique(seen, return_index=True)
        self._scores = scipy.special.ndtri(mid_ranks(seen))[first]
        self._doublings_left = np.log2(rungs[-1] / rungs)
        self._momentum = _MOMENTUM * np.minimum(1, self._doublings_left / 2)
        self._variances = np.zeros(len(rungs))
        """What each rung's next stretch reveals of the final score."""
        self._processes: dict[int, _GainProcess] = {}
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
        inputs, guesses = self._describe(rung, x[teachers], scores[teachers])
        surprises = self._describe(rung + 1, x[teachers], scores[teachers])[1] - guesses
        squares = _PRIOR_WEIGHT * prior + len(teachers) * surprises.var()
        self._variances[rung] = squares / (_PRIOR_WEIGHT + len(teachers) - 1)
        gains = self.fitted.mean[teachers] - guesses
        latest = slice(-_MOST_TEACHERS, None)
        self._processes[rung] = _GainProcess(inputs[latest], gains[latest])

    def _from(self, rung: int, x: Array, scores: Array) -> Forecast:
        inputs, guesses = self._describe(rung, x, scores)
        still_to_come = self._variances[rung:].sum()
        if rung not in self._processes:
            return Forecast(guesses, np.full(len(x), still_to_come))
        gains, variances = self._processes[rung].predict(inputs)
        return Forecast(guesses + gains, still_to_come * variances)

    def _describe(self, rung: int, x: Array, scores: Array) -> tuple[Array, Array]:
        """The inputs of a rung's process, and the guess at the final score that it corrects."""
        now = scores[:, rung]
        last_gain = np.nan_to_num(now - scores[:, max(rung - 1, 0)])
        inputs = np.column_stack([_ARCHITECTURE_SCALE * x, now, _GAIN_SCALE * last_gain])
        return inputs, now + self._momentum[rung] * last_gain


class _GainProcess:
    """A Gaussian process with fixed settings, since a rung has too few trials to fit them."""

    def __init__(self, inputs: Array, gains: Array) -> None:
        self._centre = inputs.mean(0)
        self._points = inputs - self._centre
        self._kernel = Kernel(np.ones(inputs.shape[1]), 1, _TREND, _LUCK)
        self._root = inverse_root(self._covariances(self._points), _LUCK)
        self._weights = self._root.T @ (self._root @ gains)

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        points = inputs - self._centre
        covariances = self._covariances(points)
        explained = np.square(covariances @ self._root.T).sum(1)
        variances = self._kernel.variance(points) + _SHARED + _LUCK - explained
        return covariances @ self._weights, variances

    def _covariances(self, points: Array) -> Array:
        return self._kernel.between(points, self._points) + _SHARED


def levels_of(losses: Array) -> Array:
    """The last rung at which each row has a loss, or -1."""
    has_loss = ~np.isnan(losses)
    return np.where(has_loss.any(1), losses.shape[1] - 1 - has_loss[:, ::-1].argmax(1), -1)


def _extrapolate(values: Array, known: Array, images: Array) -> Array:
    """A rising map that goes on past both ends, with the slope of its lower half."""
    middle = len(known) // 2
    slope = (images[middle] - images[0]) / (known[middle] - known[0]) if middle else 1
    return np.interp(values, known, images) + slope * (values - values.clip(known[0], known[-1]))
