"""How much an untrained architecture is worth training, given the history."""

from collections.abc import Callable

import numpy as np
from scipy import special

from archsift.predictors import Encoder
from archsift.predictors.gp import GaussianProcess
from archsift.predictors.kernel import Kernel, KernelPrior
from archsift.predictors.warping import mid_ranks, standardize
from archsift.spaces import Array
from archsift.strategies.base import BROKEN_AFTER, History

# Deviations added to the mean, in turn: two trials explore, then one refines.
_OPTIMISM = (2.0, 2.0, 0.5)
_CAUTION = 2.0
_STRETCH = 0.98
_MOST_FOR_KERNEL = 300
_MOST_MODELLED = 1200


def stretch_top(losses: Array) -> Array:
    """Targets that spread the best results apart and squeeze the worst together."""
    return standardize(-np.log(1 - _STRETCH * mid_ranks(-losses)))


class KernelCache:
    """Kernels are refitted only at fixed counts of results: quick, and the same after a resume."""

    def __init__(self) -> None:
        self._fitted: dict[str, tuple[bytes, Kernel]] = {}

    def kernel(
        self, name: str, encoder: Encoder, x: Array, losses: Array, warp: Callable[[Array], Array]
    ) -> Kernel:
        step = max(1, 2 ** (len(losses).bit_length() - 4))
        rows = _best_and_spread(losses[: len(losses) // step * step], _MOST_FOR_KERNEL)
        signature = x[rows].tobytes() + losses[rows].tobytes()
        if self._fitted.get(name, (None,))[0] != signature:
            prior = KernelPrior(encoder.groups)
            kernel = prior.fit(x[rows], warp(losses[rows]), np.ones(len(rows)), steps=10)
            self._fitted[name] = signature, kernel
        return self._fitted[name][1]


class Acquisition:
    """The mean plus two deviations, less a penalty for the chance of failing.

    Trials without a score count as if they scored as expected, which spreads parallel proposals.
    """

    def __init__(self, encoder: Encoder, history: History, kernels: KernelCache) -> None:
        x, losses = encoder(history.genes), history.losses[history.complete]
        known, unknown = x[history.complete], x[~history.complete][-_MOST_FOR_KERNEL:]
        self._optimism = _OPTIMISM[len(x) % len(_OPTIMISM)]
        kernel = kernels.kernel("loss", encoder, known, losses, stretch_top)
        rows = _best_and_spread(losses, _MOST_MODELLED)
        known, self._losses, self._targets = known[rows], losses[rows], stretch_top(losses[rows])
        self._model = GaussianProcess(kernel, known, self._targets)
        if len(unknown):
            believed = np.r_[self._targets, self._model.mean(unknown)]
            self._model = GaussianProcess(kernel, np.vstack([known, unknown]), believed)
        # Each of these predicts a margin that must be above zero.
        self._margins: list[GaussianProcess] = []
        if (failed := _telling_failures(history)).any():
            finished = np.flatnonzero(history.complete | failed)[-_MOST_MODELLED:]
            signs = np.where(failed[finished], -1.0, 1.0)
            kernel = kernels.kernel("failure", encoder, x[finished], signs, np.positive)
            self._margins.append(GaussianProcess(kernel, x[finished], signs))

    def __call__(self, x: Array) -> Array:
        mean, variance = self._model.belief(x, np.float32)
        merits = mean + self._optimism * np.sqrt(variance)
        for model in self._margins:
            mean, variance = model.belief(x, np.float32)
            merits += _CAUTION * special.log_ndtr(mean / np.sqrt(variance + model.kernel.noise))
        return merits

    def expected_loss(self, x: Array) -> float:
        order = np.argsort(self._targets)
        return float(np.interp(self._model.mean(x)[0], self._targets[order], self._losses[order]))


def _telling_failures(history: History) -> Array:
    """Which failures say something about their architecture."""
    failed = history.failed.copy()
    for start in np.flatnonzero(failed)[:1]:
        streak = slice(start, start + np.argmax(np.r_[history.complete[start:], True]))
        if start <= history.added and failed[streak].sum() >= BROKEN_AFTER:
            failed[streak] = False
    return failed


def _best_and_spread(losses: Array, most: int) -> Array:
    """At most `most` rows: half are the best, and half are spread over the rest."""
    if len(losses) <= most:
        return np.arange(len(losses))
    ranks = np.r_[: most // 2, np.linspace(most // 2, len(losses) - 1, most // 2).astype(int)]
    return np.argsort(losses, kind="stable")[ranks]
