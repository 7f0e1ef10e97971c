"""How much an untrained architecture is worth training, given the history."""

import math

import numpy as np
import scipy
from numpy.typing import DTypeLike

from archsift.search.base import BROKEN_AFTER, History
from archsift.search.beliefs import Belief, Beliefs, most_modelled
from archsift.search.pareto import OpenRegion, front
from archsift.spaces import Array
from archsift.surrogates.recipes import FOR_RANKING
from archsift.surrogates.signals import limit_name
from archsift.surrogates.warping import HUGE

# Deviations added to the mean, in turn: two trials explore, then one refines.
_OPTIMISM = (2.0, 2.0, 0.7)
# A smooth function hides less, and its optimum takes many trials to close in on.
_OPTIMISM_IF_SMOOTH = (1.0, 1.0, 0.25)
# In deviations of the targets. A bound this far short of the best is worth about half as much.
_SOFTNESS = 0.15
# The powers of the chances to meet a limit and not to fail. More wastes fewer trainings, and keeps
# further from the edge, where the best architectures often lie.
_LIMIT_POWER, _FAILURE_POWER = 2.0, 3.0
# The power of a training's seconds by which its gain is divided. At 1, quick trainings crowd out
# the large networks that are often the best.
_COST_POWER = 0.35
# In deviations of the features that matter. Nearer than this to an unfinished trial, a new one
# would share its fate. More spreads trials further, and places an optimum more coarsely.
_TWIN_DISTANCE = 0.15
# Only so many of the latest unfinished trials repel, which bounds the time of a proposal.
_MOST_REPELLING = 200
# With three objectives the work grows with the square of the front, so it is thinned to this.
_MOST_ON_FRONT = 24
# The hypervolume's reference point lies this share of each range past the worst. More values the
# ends of the front above its middle.
_PAST_THE_WORST = 0.1
# The log merit lost by lying a whole range behind the front. It only orders those that add nothing.
_DOMINATION_PENALTY = 10
# On a front the score is the hard one to predict, so it gets the optimism, and every fourth trial.
_FRONT_OPTIMISM, _SCORE_TURN = (2.5, 0.25, 0.25), 4


class Acquisition:
    """The log of the optimistic gain, plus those of the chances to succeed and to meet limits.

    Twins of unfinished trials count for less, and so do slow trainings where time is the budget.
    """

    def __init__(self, beliefs: Beliefs, history: History) -> None:
        x = beliefs.encoder(history.genes)
        is_for_front = history.objectives.shape[1] > 1 and len(x) % _SCORE_TURN != 0
        self._gain = (_HypervolumeGain if is_for_front else _UpperConfidenceGain)(
            beliefs, x, history
        )
        most = most_modelled(history)
        self._unfinished = x[history.unfinished][-_MOST_REPELLING:]
        self._is_any_eligible = bool(history.eligible.any())
        # Each pair is something that must stay below zero, and the power of that chance.
        self._risks: list[tuple[Belief, float]] = []
        for index, excess in enumerate(history.excesses.T):
            if (~np.isnan(excess)).any():
                # Nearly linear around the limit, and logarithmic far from it.
                belief = beliefs.about(limit_name(index), x, np.arcsinh(excess), most)
                self._risks.append((belief, _LIMIT_POWER))
        if (failed := _telling_failures(history)).any():
            signs = np.where(failed, 1.0, np.where(history.complete, -1.0, np.nan))
            self._risks.append((beliefs.about("failure", x, signs, most), _FAILURE_POWER))
        self._log_seconds, self._seconds_left = None, history.seconds_left
        if history.seconds is not None and (~np.isnan(history.seconds)).sum() > 1:
            self._log_seconds = beliefs.about("seconds", x, np.log(history.seconds), most)

    def __call__(self, x: Array, dtype: DTypeLike = np.float32) -> Array:
        """Higher is better. Single precision is quicker, and too coarse for a gradient."""
        x = np.asarray(x, dtype)
        # Until one result is within the limits, only the chance of getting there counts.
        is_gain_wanted = self._is_any_eligible or not self._risks
        merits = self._gain(x) if is_gain_wanted else np.zeros(len(x))
        if len(self._unfinished):
            distances = self._gain.surrogate.distances(x, self._unfinished).min(1)
            merits += np.log(1e-6 - np.expm1(-distances / _TWIN_DISTANCE**2))
        for belief, power in self._risks:
            mean, deviation = belief.predict(x, dtype)
            merits += power * scipy.special.log_ndtr(-mean / deviation)
        if self._log_seconds:
            mean, deviation = self._log_seconds.predict(x, dtype)
            in_time = scipy.special.log_ndtr((math.log(self._seconds_left) - mean) / deviation)
            merits += in_time - _COST_POWER * mean
        return merits

    def expected_loss(self, x: Array) -> float:
        return self._gain.expected_loss(x.astype(float))


class _UpperConfidenceGain:
    """By how much the mean plus some deviations passes the best so far."""

    def __init__(self, beliefs: Beliefs, x: Array, history: History) -> None:
        self.surrogate, self._warp = beliefs.about_objective(0, x, history)
        optimism = _OPTIMISM_IF_SMOOTH if self.surrogate.recipe.is_smooth else _OPTIMISM
        self._optimism = optimism[len(x) % len(optimism)]
        self._best = self._warp.to_target(-history.losses[history.eligible].min(initial=np.inf))

    def __call__(self, x: Array) -> Array:
        mean, variance = self.surrogate.predict(x)
        return _log_soft_gain(mean + self._optimism * np.sqrt(variance) - self._best)

    def expected_loss(self, x: Array) -> float:
        return -float(self._warp.to_scores(self.surrogate.mean(x))[0])


class _HypervolumeGain:
    """The hypervolume that an optimistic prediction would add to the front."""

    def __init__(self, beliefs: Beliefs, x: Array, history: History) -> None:
        objectives = range(history.objectives.shape[1])
        self._models = [beliefs.about_objective(i, x, history, FOR_RANKING) for i in objectives]
        self.surrogate = self._models[0][0]
        is_whole = ~np.isnan(history.objectives).any(1)
        seen = history.objectives[is_whole].clip(-HUGE, HUGE)
        spans = np.ptp(seen, axis=0)
        self._worst, self._span = seen.max(0), np.where(spans, spans, 1)
        points = (seen[history.eligible[is_whole]] - self._worst) / self._span
        if len(running := x[~history.complete & ~history.failed]):
            points = np.vstack([points, self._optimistic_losses(running.astype(float), 0)])
        points = points[front(points)]
        self._front = points[:: len(points) // _MOST_ON_FRONT + 1] if len(seen.T) > 2 else points
        self._open = OpenRegion(self._front, np.full(len(seen.T), _PAST_THE_WORST))

    def __call__(self, x: Array) -> Array:
        losses = self._optimistic_losses(x, 1)
        # Where nothing is gained, nearer to the front is better.
        behind = (losses[:, None] - self._front).min(2).max(1, initial=-1)
        gains = np.zeros(len(x))
        gains[behind < 0] = self._open.gain(losses[behind < 0])
        return np.log(gains + 1e-9) - _DOMINATION_PENALTY * np.maximum(behind, 0)

    def expected_loss(self, x: Array) -> float:
        return float(self._optimistic_losses(x, 0)[0, 0] * self._span[0] + self._worst[0])

    def _optimistic_losses(self, x: Array, optimism: float) -> Array:
        """Losses, on a scale where the best seen is -1 and the worst is 0."""
        columns = []
        for (surrogate, warp), share in zip(self._models, _FRONT_OPTIMISM, strict=False):
            mean, variance = surrogate.predict(x)
            columns.append(-warp.to_scores(mean + share * optimism * np.sqrt(variance)))
        return (np.column_stack(columns) - self._worst) / self._span


def _log_soft_gain(gain: Array) -> Array:
    """The log of a gain that fades smoothly below zero."""
    scaled = gain / _SOFTNESS
    # Far below zero the log of the softplus is its argument, and computing it would underflow.
    return np.where(scaled < -30, scaled, np.log(np.logaddexp(0, np.maximum(scaled, -30))))


def _telling_failures(history: History) -> Array:
    """Which failures say something about their architecture: not a long streak at the start."""
    failed = history.failed.copy()
    first = int(failed.argmax())
    length = int(np.argmax(np.r_[history.complete[first:], True]))  # up to the next result
    streak = slice(first, first + length)
    if first <= history.added and failed[streak].sum() >= BROKEN_AFTER:
        failed[streak] = False
    return failed
