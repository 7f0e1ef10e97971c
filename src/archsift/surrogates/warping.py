"""Scores to targets and back. Raw scores are ruled by a few collapsed runs; targets are not."""

import numpy as np

from archsift.spaces import Array

# Scripts report the largest float for a failure, and sums of those would overflow.
HUGE = 1e150
# A warp's unit is the way from the median score to this quantile, which no lone outlier moves.
_UNIT_QUANTILE = 0.9


def mid_ranks(scores: Array) -> Array:
    """Ranks in (0, 1). Ties share one."""
    _, place, counts = np.unique(scores, return_inverse=True, return_counts=True)
    return ((np.cumsum(counts) - counts / 2) / len(scores))[place]


def standardize(values: Array) -> Array:
    return (values - values.mean()) / _deviation(values)


class Warp:
    """A rising map from scores to standardized targets: linear near a focus, logarithmic far off.

    Unlike ranks, it keeps the size of a gap, so a model can home in on an optimum.

    Args:
        scores: Higher is better.
        focus: The quantile of the scores around which differences count the most.
        width: How far the linear part reaches, in units of the way from the median to the top.
        least_way: What that way counts as, where the scores crowd closer together.

    Attributes:
        targets: One for each score.
        log_jacobian: What makes the likelihood of the targets that of the scores, so that warps
            can be compared (Snelson et al., "Warped Gaussian Processes", 2003).
    """

    def __init__(self, scores: Array, focus: float, width: float, least_way: float = 0) -> None:
        scores = scores.clip(-HUGE, HUGE)
        self._scores, first = np.unique(scores, return_index=True)
        quantiles = np.array([0.5, _UNIT_QUANTILE, focus]) * (len(first) - 1)
        median, top, centre = np.interp(quantiles, np.arange(len(first)), self._scores)
        # The floor keeps the offsets finite, however far an outlier lies.
        unit = max(width * max(top - median, least_way), 1 / HUGE)
        offsets = (scores - centre) / unit
        compressed = np.arcsinh(offsets)
        self.targets = standardize(compressed)
        self._targets = self.targets[first]
        stretches = np.log(np.hypot(1, offsets)) + np.log(unit) + np.log(_deviation(compressed))
        self.log_jacobian = -float(stretches.sum())

    def to_target(self, score: float) -> float:
        """A score outside the range of those that it was made from counts as the nearest."""
        return float(np.interp(score, self._scores, self._targets))

    def to_scores(self, targets: Array) -> Array:
        """Past the labels the map goes on rising, by at most the span of their outer tenth."""
        scores = np.interp(targets, self._targets, self._scores)
        for end, inner, side in self._ends():
            beyond = np.maximum(side * (targets - self._targets[end]), 0)
            reach = min(abs(self._scores[end] - self._scores[inner]), self._room(end, side))
            scores += side * reach * beyond / (1 + beyond)
        return scores

    def to_range(self, mean: Array, width: Array) -> tuple[Array, Array]:
        """The lowest and the highest score for targets within `width` of `mean`."""
        # The best predictions are picked for running past the best label, and scores often level
        # off there. No label vouches for that lead, so the lower end does not count on it.
        low = self.extrapolated(np.minimum(mean, self._targets[-1]) - width)
        high, predicted = self.extrapolated(mean + width), self.to_scores(mean)
        return np.minimum(low, predicted), np.maximum(high, predicted)

    def extrapolated(self, targets: Array) -> Array:
        """Like `to_scores`, but past the labels it keeps the slope of their outer tenth.

        A prediction is safest near the labels. A range must also hold what lies far beyond them.
        """
        scores = np.interp(targets, self._targets, self._scores)
        for end, inner, side in self._ends():
            beyond = np.maximum(side * (targets - self._targets[end]), 0)
            rise, run = (abs(v[end] - v[inner]) for v in (self._scores, self._targets))
            slope = rise / run if run else 0
            scores += side * np.minimum(slope * beyond, self._room(end, side))
        return scores

    def _ends(self) -> list[tuple[int, int, int]]:
        """For each end of the scores: its index, the one a tenth inwards, and the way outwards."""
        tenth = min(len(self._scores) // 10 + 1, len(self._scores) - 1)
        return [(0, tenth, -1), (-1, -1 - tenth, 1)]

    def _room(self, end: int, side: int) -> float:
        """How far past an end a score may lie. Scores of one sign keep it."""
        return abs(self._scores[end]) if side * self._scores[end] < 0 else np.inf


def _deviation(values: Array) -> float:
    return float((np.ptp(values) and values.std()) or 1)
