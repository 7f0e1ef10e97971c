"""Gaussian processes over a history, refitted cheaply as it grows."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from archsift.search.base import History
from archsift.spaces import Array
from archsift.surrogates import Encoder
from archsift.surrogates.gp import GaussianProcess
from archsift.surrogates.hints import process_for
from archsift.surrogates.kernel import Kernel
from archsift.surrogates.recipes import FOR_SEARCH, Recipe, likeliest, recipes_for
from archsift.surrogates.warping import Warp, standardize

# A fit is cubic in its labels. Past these counts, more of them barely change a proposal.
_MOST_FOR_KERNEL = 300
_MOST_MODELLED = 1200
# Most trials of a search that stops them are forecasts from one step, and each says less.
_MOST_WITH_FORECASTS = 500
_Fit = TypeVar("_Fit")


class Beliefs:
    """Kernels are refitted only at fixed counts of results: quick, and the same after a resume."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self._fits: dict[str, tuple[bytes, Any]] = {}

    def about_objective(
        self, index: int, x: Array, history: History, usual: Recipe = FOR_SEARCH
    ) -> tuple[GaussianProcess, Warp]:
        """A process over an objective's known values, and the warp from their negatives.

        Trials without a result count as if they scored as expected, which spreads parallel trials.

        Args:
            index: The objective's column in the history. The score has 0.
            x: (trials, features).
            history: The trials.
            usual: The recipe, unless the losses turn out to be smooth.
        """
        name, losses = loss_name(index), history.objectives[:, index]
        # Only the score is ever forecast. Forecasts change all the time, so the kernel is fitted
        # on earlier ones.
        noisiness, settled = (None, None) if index else (history.noisiness, history.settled_losses)
        recipes = recipes_for(self.encoder, usual)
        recipe, kernel = self._fitted(
            f"{name} {usual}",
            x,
            _settled(losses) if settled is None or np.isnan(settled).all() else settled,
            lambda x, losses: likeliest(recipes, self.encoder, x, -losses),
        )
        most = _MOST_MODELLED if history.noisiness is None else _MOST_WITH_FORECASTS
        rows, hints = lowest_and_spread(losses, most), self.encoder.hints_at(name)
        warp = recipe.warp(-losses[rows])
        noise = np.ones(len(rows)) if noisiness is None else noisiness[rows]
        model = process_for(kernel, hints, x[rows], warp.targets, noise)
        if len(pending := x[~history.complete][-_MOST_FOR_KERNEL:]):
            believed = np.r_[warp.targets, model.mean(pending)]
            noise = np.r_[noise, np.ones(len(pending))]
            model = process_for(kernel, hints, np.vstack([x[rows], pending]), believed, noise)
        return model, warp

    def about(self, name: str, x: Array, values: Array) -> "Belief":
        """A process over the values that are not NaN, such as costs, with no warp."""

        def fit(x: Array, values: Array) -> Kernel:
            prior = self.encoder.kernel_prior(FOR_SEARCH.texture)
            return prior.fit(x, standardize(values), np.ones(len(x)), FOR_SEARCH.steps)[0]

        rows = lowest_and_spread(values, _MOST_MODELLED)
        kernel = self._fitted(name, x, _settled(values), fit)
        return Belief(kernel, self.encoder.hints_at(name), x[rows], values[rows])

    def _fitted(
        self, name: str, x: Array, values: Array, fit: Callable[[Array, Array], _Fit]
    ) -> _Fit:
        rows = lowest_and_spread(values, _MOST_FOR_KERNEL)
        features = x[rows, : len(self.encoder.groups)]  # the kernel does not see hints
        signature = features.tobytes() + values[rows].tobytes()
        if self._fits.get(name, (None,))[0] != signature:
            self._fits[name] = signature, fit(features, values[rows])
        return self._fits[name][1]


class Belief:
    """A process that speaks in the unit of its values."""

    def __init__(self, kernel: Kernel, hints: Array, x: Array, values: Array) -> None:
        self._process = process_for(kernel, hints, x, standardize(values))
        self._centre = values.mean()
        # Values that are all alike say that others lie near them, but not how near.
        self._scale = values.std() or abs(self._centre) or 1
        self.noise = kernel.noise * self._scale**2

    def predict(self, x: Array, dtype: DTypeLike) -> tuple[Array, Array]:
        """The mean, and the deviation of a new measurement from it."""
        mean, variance = self._process.belief(x, dtype)
        deviation = np.sqrt(variance + self._process.kernel.noise)
        return self._centre + self._scale * mean, self._scale * deviation


def loss_name(index: int) -> str:
    """What an objective's model and its hints are kept under."""
    return f"loss {index}"


def limit_name(index: int) -> str:
    return f"limit {index}"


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
