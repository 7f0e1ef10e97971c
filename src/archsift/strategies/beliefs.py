"""Gaussian processes over a history, refitted cheaply as it grows."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from archsift.predictors import Encoder
from archsift.predictors.gp import GaussianProcess
from archsift.predictors.kernel import Kernel
from archsift.predictors.recipes import FOR_SEARCH, Recipe, likeliest, recipes_for
from archsift.predictors.warping import Warp, standardize
from archsift.spaces import Array

# A fit is cubic in its labels. Past these counts, more of them barely change a proposal.
_MOST_FOR_KERNEL = 300
_MOST_MODELLED = 1200
_Fit = TypeVar("_Fit")


class Beliefs:
    """Kernels are refitted only at fixed counts of results: quick, and the same after a resume."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self._fits: dict[str, tuple[bytes, Any]] = {}

    def about_losses(
        self,
        name: str,
        x: Array,
        losses: Array,
        pending: Array,
        noisiness: Array | None = None,
        settled: Array | None = None,
        usual: Recipe = FOR_SEARCH,
    ) -> tuple[GaussianProcess, Warp]:
        """A process over the losses that are not NaN, and the warp from their negatives.

        Args:
            name: Under which its kernel is kept.
            x: (trials, features).
            losses: (trials,).
            pending: Which rows count as if they scored as expected. This spreads parallel trials.
            noisiness: Where some losses are forecasts: how much noisier each is than a result.
            settled: Forecasts change all the time, so the kernel is fitted on these earlier ones.
            usual: The recipe, unless the losses turn out to be smooth.
        """
        recipes = recipes_for(self.encoder, usual)
        recipe, kernel = self._fitted(
            name,
            x,
            _settled(losses) if settled is None or np.isnan(settled).all() else settled,
            lambda x, losses: likeliest(recipes, self.encoder, x, -losses),
        )
        rows = lowest_and_spread(losses, _MOST_MODELLED)
        warp = recipe.warp(-losses[rows])
        noise = np.ones(len(rows)) if noisiness is None else noisiness[rows]
        model = GaussianProcess(kernel, x[rows], warp.targets, noise)
        if len(others := x[pending][-_MOST_FOR_KERNEL:]):
            believed = np.r_[warp.targets, model.mean(others)]
            noise = np.r_[noise, np.ones(len(others))]
            model = GaussianProcess(kernel, np.vstack([x[rows], others]), believed, noise)
        return model, warp

    def about(self, name: str, x: Array, values: Array) -> "Belief":
        """A process over the values that are not NaN, such as costs, with no warp."""

        def fit(x: Array, values: Array) -> Kernel:
            prior = self.encoder.kernel_prior(FOR_SEARCH.texture)
            return prior.fit(x, standardize(values), np.ones(len(x)), FOR_SEARCH.steps)[0]

        rows = lowest_and_spread(values, _MOST_MODELLED)
        return Belief(self._fitted(name, x, _settled(values), fit), x[rows], values[rows])

    def _fitted(
        self, name: str, x: Array, values: Array, fit: Callable[[Array, Array], _Fit]
    ) -> _Fit:
        rows = lowest_and_spread(values, _MOST_FOR_KERNEL)
        signature = x[rows].tobytes() + values[rows].tobytes()
        if self._fits.get(name, (None,))[0] != signature:
            self._fits[name] = signature, fit(x[rows], values[rows])
        return self._fits[name][1]


class Belief:
    """A process that speaks in the unit of its values."""

    def __init__(self, kernel: Kernel, x: Array, values: Array) -> None:
        self._process = GaussianProcess(kernel, x, standardize(values))
        self._centre = values.mean()
        # Values that are all alike say that others lie near them, but not how near.
        self._scale = values.std() or abs(self._centre) or 1

    def predict(self, x: Array, dtype: DTypeLike) -> tuple[Array, Array]:
        """The mean, and the deviation of a new measurement from it."""
        mean, variance = self._process.belief(x, dtype)
        deviation = np.sqrt(variance + self._process.kernel.noise)
        return self._centre + self._scale * mean, self._scale * deviation


def settled_count(count: int) -> int:
    """The last of the counts at which kernels are refitted. There are eight to a doubling."""
    step = max(1, 2 ** (count.bit_length() - 4))
    return count // step * step


def _settled(values: Array) -> Array:
    """The values up to the last count at which kernels are refitted."""
    known = np.flatnonzero(~np.isnan(values))
    return values[: known[settled_count(len(known)) - 1] + 1]


def lowest_and_spread(values: Array, most: int) -> Array:
    """At most `most` rows that are not NaN: half are the lowest, and half spread over the rest."""
    known = np.flatnonzero(~np.isnan(values))
    if len(known) <= most:
        return known
    ranks = np.r_[: most // 2, np.linspace(most // 2, len(known) - 1, most // 2).astype(int)]
    return np.argsort(values, kind="stable")[ranks]
