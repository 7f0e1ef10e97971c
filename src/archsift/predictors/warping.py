"""Scores to targets and back. Raw scores are ruled by a few collapsed runs; ranks are not."""

import numpy as np
import scipy

from archsift.spaces import Array

# Scripts report the largest float for a failure, and sums of those would overflow.
HUGE = 1e150


def mid_ranks(scores: Array) -> Array:
    """Ranks in (0, 1). Ties share one."""
    _, place, counts = np.unique(scores, return_inverse=True, return_counts=True)
    return ((np.cumsum(counts) - counts / 2) / len(scores))[place]


def standardize(values: Array) -> Array:
    return (values - values.mean()) / ((np.ptp(values) and values.std()) or 1)


class Warp:
    """A rising map between scores and standardized targets.

    Targets blend ranks, which are robust, with compressed scores, which keep the size of a gap.
    """

    def __init__(self, scores: Array) -> None:
        scores = scores.clip(-HUGE, HUGE)
        ranks = mid_ranks(scores)
        low, middle, high = np.quantile(np.unique(scores), [0.25, 0.5, 0.75])
        compressed = np.arcsinh(2 * (scores - middle) / (high - low or 1))
        self.targets = standardize(
            standardize(ranks)
            + 0.5 * standardize(scipy.special.ndtri(ranks))
            + 0.8 * standardize(compressed)
        )
        self._scores, first = np.unique(scores, return_index=True)
        self._targets = self.targets[first]

    def to_scores(self, targets: Array) -> Array:
        """Past the labels the map goes on rising, by at most the span of their outer tenth."""
        scores = np.interp(targets, self._targets, self._scores)
        tenth = min(len(self._scores) // 10 + 1, len(self._scores) - 1)
        for end, inner, side in ((0, tenth, -1), (-1, -1 - tenth, 1)):
            beyond = np.maximum(side * (targets - self._targets[end]), 0)
            reach = abs(self._scores[end] - self._scores[inner])
            if side * self._scores[end] < 0:
                reach = min(reach, abs(self._scores[end]))  # scores of one sign keep it
            scores += side * reach * beyond / (1 + beyond)
        return scores
