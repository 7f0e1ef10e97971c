"""Scores to ranks and back. Raw scores are ruled by a few collapsed runs; ranks are not."""

import numpy as np

from archsift.spaces import Array


def mid_ranks(scores: Array) -> Array:
    """Ranks in (0, 1). Ties share one."""
    _, place, counts = np.unique(scores, return_inverse=True, return_counts=True)
    return ((np.cumsum(counts) - counts / 2) / len(scores))[place]


def standardize(values: Array) -> Array:
    return (values - values.mean()) / (values.std() or 1)


class RankWarp:
    """A rising map between scores and standardized ranks."""

    def __init__(self, scores: Array) -> None:
        self.targets = standardize(mid_ranks(scores))
        self._scores, first = np.unique(scores, return_index=True)
        self._targets = self.targets[first]

    def to_scores(self, targets: Array) -> Array:
        """Past the labels the map goes on rising, by a step that levels off."""
        scores = np.interp(targets, self._targets, self._scores)
        inner = min(max(1, len(self._scores) // 10), len(self._scores) - 1)
        for end, neighbour, side in ((0, inner, -1), (-1, -1 - inner, 1)):
            beyond = np.maximum(side * (targets - self._targets[end]), 0)
            step = abs(self._scores[end] - self._scores[neighbour]) / max(inner, 1)
            scores += side * step * beyond / (0.5 + beyond)
        return scores
