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
    """Genes in, numbers out. Until results say otherwise, its target is taken to rise with it."""

    target = SCORE
    is_standardized = False
    """Whether its numbers predict the standardized target. Else only their order counts."""

    @abstractmethod
    def __call__(self, genes: Genes, features: Array) -> Array:
        """One number for each of the canonical `genes`. NaN and infinity stand for unknown.

        `features` are theirs, which saves a signal that is a model from encoding them again.
        """


class SignalScale:
    """Puts a signal's numbers on the targets' scale, by their ranks in a sample of them."""

    def __init__(self, signal: Signal, sample: Array) -> None:
        self._is_standardized = signal.is_standardized
        known = sample[np.isfinite(sample)]
        if not len(known):
            known = np.zeros(1)  # like a constant, it then says nothing
        self._values, first = np.unique(known, return_index=True)
        self._normal_scores = scipy.special.ndtri(mid_ranks(known))[first]

    def __call__(self, values: Array) -> Array:
        """What is unknown counts as typical, which is 0."""
        is_known, scaled = np.isfinite(values), np.zeros(len(values), np.float32)
        known = values[is_known]
        if not self._is_standardized:
            known = np.interp(known, self._values, self._normal_scores)
        scaled[is_known] = known
        return scaled
