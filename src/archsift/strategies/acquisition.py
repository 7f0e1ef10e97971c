"""How much an untrained architecture is worth training, given the history."""

import numpy as np
import scipy

from archsift.predictors.gp import GaussianProcess
from archsift.predictors.warping import HUGE, Warp, mid_ranks, standardize
from archsift.spaces import Array
from archsift.strategies.base import BROKEN_AFTER, History
from archsift.strategies.beliefs import Beliefs
from archsift.strategies.fronts import OpenRegion, front

# Deviations added to the mean, in turn: two trials explore, then one refines.
_OPTIMISM = (2.0, 2.0, 0.5)
_STRETCH = 0.98
_MOST_ON_FRONT = 24
_CAUTION, _SOFTNESS = 0.7, 0.15
_PAST_THE_WORST = 0.1
# On a front the score is the hard one to predict, so it gets the optimism, and every fourth trial.
_FRONT_OPTIMISM, _SCORE_TURN = (2.5, 0.25, 0.25), 4


class Acquisition:
    """The log of the hoped-for gain, plus those of the chances to succeed and to meet limits."""

    def __init__(self, beliefs: Beliefs, history: History) -> None:
        x = beliefs.encoder(history.genes)
        is_for_front = history.objectives.shape[1] > 1 and len(x) % _SCORE_TURN
        self._gain = (_FrontGain if is_for_front else _ScoreGain)(beliefs, x, history)
        self._is_any_eligible = bool(history.eligible.any())
        # Each pair is a process, and the level that it must stay below.
        self._risks: list[tuple[GaussianProcess, float]] = []
        for index, excess in enumerate(history.excesses.T):
            if (~np.isnan(excess)).any():
                # Nearly linear around the limit, and logarithmic far from it.
                model, values, _ = beliefs.about(
                    f"limit {index}", x, np.arcsinh(excess), standardize
                )
                self._risks.append(
                    (model, -values.mean() / (values.std() or abs(values.mean()) or 1))
                )
        if (failed := _telling_failures(history)).any():
            signs = np.where(failed, 1.0, np.where(history.complete, -1.0, np.nan))
            self._risks += [(beliefs.about("failure", x, signs, np.positive)[0], 0)] * 2

    def __call__(self, x: Array) -> Array:
        merits = self._gain(x) * (self._is_any_eligible or not self._risks)
        for model, level in self._risks:
            mean, variance = model.belief(x, np.float32)
            merits += _CAUTION * scipy.special.log_ndtr(
                (level - mean) / np.sqrt(variance + model.kernel.noise)
            )
        return merits

    def expected_loss(self, x: Array) -> float:
        return self._gain.expected_loss(x)


class _ScoreGain:
    """By how much the mean plus some deviations passes the best so far."""

    def __init__(self, beliefs: Beliefs, x: Array, history: History) -> None:
        self._optimism = _OPTIMISM[len(x) % len(_OPTIMISM)]
        self._model, losses, targets = beliefs.about(
            "loss",
            x,
            history.losses,
            _stretch_top,
            ~history.complete,
            history.noisiness,
            history.settled_losses,
        )
        order = np.argsort(losses)
        self._losses, self._targets = losses[order], targets[order]
        best = history.losses[history.eligible].min(initial=self._losses[-1])
        self._best = np.interp(best, self._losses, self._targets)

    def __call__(self, x: Array) -> Array:
        mean, variance = self._model.belief(x, np.float32)
        return _log_soft_gain(mean + self._optimism * np.sqrt(variance) - self._best)

    def expected_loss(self, x: Array) -> float:
        return float(np.interp(self._model.mean(x)[0], self._targets[::-1], self._losses[::-1]))


class _FrontGain:
    """The hypervolume that a hopeful prediction would add to the front."""

    def __init__(self, beliefs: Beliefs, x: Array, history: History) -> None:
        self._models: list[tuple[GaussianProcess, Warp]] = []
        for index, losses in enumerate(history.objectives.T):
            forecasts = () if index else (history.noisiness, history.settled_losses)
            model, used, _ = beliefs.about(
                f"loss {index}", x, losses, _blend, ~history.complete, *forecasts
            )
            self._models.append((model, Warp(-used)))
        is_whole = ~np.isnan(history.objectives).any(1)
        seen = history.objectives[is_whole].clip(-HUGE, HUGE)
        self._worst, self._span = (
            seen.max(0),
            np.where(np.ptp(seen, axis=0), np.ptp(seen, axis=0), 1),
        )
        reached = (seen[history.eligible[is_whole]] - self._worst) / self._span
        points = np.vstack([reached, self._hopes(x[~history.complete & ~history.failed], 0)])
        points = points[front(points)]
        # With three objectives the work grows with the square of the front.
        self._front = points[:: len(points) // _MOST_ON_FRONT + 1] if len(seen.T) > 2 else points
        self._open = OpenRegion(self._front, np.full(len(seen.T), _PAST_THE_WORST))

    def __call__(self, x: Array) -> Array:
        hopes = self._hopes(x, 1)
        # Where nothing is gained, nearer to the front is better.
        behind = (hopes[:, None] - self._front).min(2).max(1, initial=-1)
        gains = np.zeros(len(x))
        gains[behind < 0] = self._open.gain(hopes[behind < 0])
        return np.log(gains + 1e-9) - 10 * np.maximum(behind, 0)

    def expected_loss(self, x: Array) -> float:
        return float(self._hopes(x, 0)[0, 0] * self._span[0] + self._worst[0])

    def _hopes(self, x: Array, optimism: float) -> Array:
        """Losses, on a scale where the best seen is -1 and the worst is 0."""
        columns = []
        for (model, warp), own in zip(self._models, _FRONT_OPTIMISM, strict=False):
            mean, variance = model.belief(x, np.float32)
            columns.append(-warp.to_scores(mean + own * optimism * np.sqrt(variance)))
        return (np.column_stack(columns) - self._worst) / self._span


def _stretch_top(losses: Array) -> Array:
    """Targets that spread the best results apart and squeeze the worst together."""
    return standardize(-np.log(1 - _STRETCH * mid_ranks(-losses)))


def _blend(losses: Array) -> Array:
    return Warp(-losses).targets


def _log_soft_gain(gain: Array) -> Array:
    """The log of a gain that fades smoothly below zero."""
    scaled = np.maximum(gain / _SOFTNESS, -500)
    return np.log(np.logaddexp(0, scaled))


def _telling_failures(history: History) -> Array:
    """Which failures say something about their architecture."""
    failed = history.failed.copy()
    for start in np.flatnonzero(failed)[:1]:
        streak = slice(start, start + np.argmax(np.r_[history.complete[start:], True]))
        if start <= history.added and failed[streak].sum() >= BROKEN_AFTER:
            failed[streak] = False
    return failed
