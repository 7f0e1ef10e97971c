"""Trade-off fronts and their hypervolume. Points are rows of losses: lower is better."""

import numpy as np

from archsift.spaces import Array
from archsift.spaces.arrays import all_combinations


def front(points: Array) -> Array:
    """The rows that no other row beats or repeats, best first by the first column."""
    remaining, kept = np.lexsort(points.T[::-1]), []
    while len(remaining):
        kept.append(remaining[0])
        remaining = remaining[(points[remaining] < points[remaining[0]]).any(1)]
    return np.array(kept, int)


class OpenRegion:
    """What some points leave undominated below `reference`, as boxes open towards minus infinity.

    The boxes stand on a grid over all objectives but the last.
    """

    def __init__(self, points: Array, reference: Array) -> None:
        points = np.minimum(points[front(points)], reference)
        edges = [
            np.r_[-np.inf, np.unique(np.r_[axis, end])]
            for axis, end in zip(points.T[:-1], reference, strict=False)
        ]
        cells = all_combinations([len(axis) - 1 for axis in edges]).T
        self._low, self._high = (
            np.array([axis[cell + side] for axis, cell in zip(edges, cells, strict=True)])
            for side in (0, 1)
        )
        covers = (points[:, :-1, None] <= self._low).all(1)
        self._roof = np.where(covers, points[:, -1:], np.inf).min(0, initial=reference[-1])

    def gain(self, points: Array) -> Array:
        """The hypervolume that each point would add."""
        volumes = np.maximum(self._roof - points[:, -1:], 0)
        for axis, low, high in zip(points.T, self._low, self._high, strict=False):
            volumes *= np.maximum(high - np.maximum(axis[:, None], low), 0)
        return volumes.sum(1)


def hypervolume(points: Array, reference: Array) -> float:
    points = points[front(points)]
    return sum(
        float(OpenRegion(points[:n], reference).gain(points[[n]])[0]) for n in range(len(points))
    )
