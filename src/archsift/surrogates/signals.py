"""Signals: numbers that are known without training, and that may go with a target.

An encoder puts each in a column after the features, and the surrogate learns what it is worth.
"""

from abc import ABC, abstractmethod

import numpy as np
import scipy

from archsift.spaces import Array, Genes
from archsift.surrogates.warping import mid_ranks


def loss_name(index: int) -> str:
    """An objective as a target. Its surrogate and its signals both rise as the loss falls."""
    return f"loss {index}"


def limit_name(index: int) -> str:
    """The excess over a measured limit as a target."""
    return f"limit {index}"


SCORE = loss_name(0)


class Signal(ABC):
    """Genes in, numbers out. Until results say otherwise, its target is taken to rise with each.

    Only their order counts: a number becomes the normal score of its rank in `sample`, which has
    the `values` of some typical architectures.
    """

    is_slow = False
    """Whether it is to be called for short lists only, with `estimate` for the long ones."""

    def __init__(self, sample: Array, target: str = SCORE, examples: Genes | None = None) -> None:
        self.target = target
        self.examples = examples
        """Architectures that it knows to be good, and that a random draw might miss."""
        self._scales = [_Scale(column) for column in sample.T]
        self.varies = [scale.varies for scale in self._scales]
        """For each of its numbers, whether that tells any architectures apart."""

    @abstractmethod
    def values(self, genes: Genes, features: Array) -> Array:
        """A row of numbers for each of the canonical `genes`. NaN and infinity stand for unknown.

        `features` are theirs, which saves a signal that is a model from encoding them again.
        """

    def __call__(self, genes: Genes, features: Array) -> Array:
        """The normal scores of `values`. What is unknown counts as typical, which is 0."""
        return np.nan_to_num(self._scores(self.values(genes, features)))

    def estimate(self, genes: Genes, features: Array) -> Array:
        """Like a call, but quick."""
        return self(genes, features)

    def _scores(self, values: Array) -> Array:
        """NaN where unknown."""
        scores = np.full(values.shape, np.nan, np.float32)
        for column, scale in enumerate(self._scales):
            is_known = np.isfinite(values[:, column])
            scores[is_known, column] = scale(values[is_known, column])
        return scores


def consensus(scores: Array) -> Array:
    """One merit from each row of normal scores: the mean of the logarithms of their ranks.

    So an architecture must be poor by no signal, rather than outstanding by one (Lee and Ham,
    "AZ-NAS", 2024). Where all signals agree, its deviation is 1.
    """
    return scipy.special.log_ndtr(scores).sum(1) / max(scores.shape[1], 1)


class _Scale:
    """A rising map from numbers to the normal scores that they would have in a sample."""

    def __init__(self, sample: Array) -> None:
        known = sample[np.isfinite(sample)]
        self._values, first = np.unique(known, return_index=True)
        self._scores = scipy.special.ndtri(mid_ranks(known))[first]
        self.varies = len(first) > 1

    def __call__(self, values: Array) -> Array:
        if not self.varies:
            return np.zeros(len(values))
        scores = np.interp(values, self._values, self._scores)
        # The best candidates lie past the sample, and must not tie. There the map goes on rising
        # by less than 1, at the pace of the sample's outer tenth.
        tenth = len(self._values) // 10 + 1
        for end, inner, side in [(0, tenth, -1), (-1, -1 - tenth, 1)]:
            beyond = np.maximum(side * (values - self._values[end]), 0)
            scores += side * beyond / (beyond + abs(self._values[end] - self._values[inner]))
        return scores
