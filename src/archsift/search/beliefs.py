"""Surrogates over a history, refitted cheaply as it grows."""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from archsift.search.base import History
from archsift.spaces import Array
from archsift.surrogates import Encoder, Surrogate
from archsift.surrogates.base import Predictor, likeliest, measurement
from archsift.surrogates.gp import GaussianSurrogate
from archsift.surrogates.recipes import FOR_SEARCH, Recipe
from archsift.surrogates.signals import loss_name
from archsift.surrogates.warping import Warp, standardize

# A fit is cubic in its labels. Past these counts, more of them barely change a proposal.
MOST_FOR_TUNING = 300
_MOST_MODELLED = 1200
# Most trials of a search that stops them are forecasts from one step, and each says less.
_MOST_WITH_FORECASTS = 128


class Beliefs:
    """Surrogates are tuned only at fixed counts of results: quick, and the same after a resume.

    Each is refitted in place, so an answer holds until the next question about its target.
    """

    def __init__(
        self, encoder: Encoder, predictor: Predictor = GaussianSurrogate, seed: int = 0
    ) -> None:
        self.encoder, self._predictor, self._seed = encoder, predictor, seed
        self._surrogates: dict[str, tuple[bytes, Surrogate]] = {}

    def about_objective(
        self, index: int, x: Array, history: History, usual: Recipe = FOR_SEARCH
    ) -> tuple[Surrogate, Warp]:
        """A surrogate of an objective's known values, and the warp from their negatives.

        Trials without a result count as if they scored as expected, which spreads parallel trials.

        Args:
            index: The objective's column in the history. The score has 0.
            x: (trials, features).
            history: The trials.
            usual: The recipe, unless the losses turn out to be smooth.
        """
        name, losses = loss_name(index), history.objectives[:, index]
        # Only the score is ever forecast. Forecasts change all the time, so the surrogate is tuned
        # on earlier ones.
        noisiness, settled = (None, None) if index else (history.noisiness, history.settled_losses)

        def tune(x: Array, losses: Array) -> Surrogate:
            return likeliest(self._predictor, self.encoder, usual, x, -losses, self._seed, name)

        if settled is None or np.isnan(settled).all():
            settled = _settled(losses)
        most = most_modelled(history)
        surrogate = self._tuned(f"{name} {usual}", x, settled, tune, most)
        rows = lowest_and_spread(losses, most)
        warp = surrogate.recipe.warp(-losses[rows])
        noise = np.ones(len(rows)) if noisiness is None else noisiness[rows]
        surrogate.fit(x[rows], warp.targets, noise)
        if len(pending := x[~history.complete][-MOST_FOR_TUNING:]):
            believed = np.r_[warp.targets, surrogate.mean(pending.astype(float))]
            noise = np.r_[noise, np.ones(len(pending))]
            surrogate.fit(np.vstack([x[rows], pending]), believed, noise)
        return surrogate, warp

    def about(self, name: str, x: Array, values: Array, most: int = _MOST_MODELLED) -> Belief:
        """A surrogate of the values that are not NaN, such as costs, with no warp."""

        def tune(x: Array, values: Array) -> Surrogate:
            surrogate = self._predictor(self.encoder, FOR_SEARCH, self._seed, name)
            surrogate.tune(x, standardize(values), np.ones(len(x)))
            return surrogate

        rows = lowest_and_spread(values, most)
        return Belief(self._tuned(name, x, _settled(values), tune, most), x[rows], values[rows])

    def _tuned(
        self,
        key: str,
        x: Array,
        values: Array,
        tune: Callable[[Array, Array], Surrogate],
        most: int,
    ) -> Surrogate:
        rows = lowest_and_spread(values, min(most, MOST_FOR_TUNING))
        # Signals are left out: their last digits depend on the batch that they were computed in.
        signature = x[rows, : len(self.encoder.groups)].tobytes() + values[rows].tobytes()
        if self._surrogates.get(key, (None,))[0] != signature:
            self._surrogates[key] = signature, tune(x[rows], values[rows])
        return self._surrogates[key][1]


class Belief:
    """Fits a tuned surrogate, and speaks in the unit of its values."""

    def __init__(self, surrogate: Surrogate, x: Array, values: Array) -> None:
        surrogate.fit(x, standardize(values), np.ones(len(x)))
        self._surrogate, self._centre = surrogate, values.mean()
        # Values that are all alike say that others lie near them, but not how near.
        self._scale = values.std() or abs(self._centre) or 1
        self.noise = surrogate.noise * self._scale**2

    def predict(self, x: Array, dtype: DTypeLike) -> tuple[Array, Array]:
        """The mean, and the deviation of a new measurement from it."""
        mean, deviation = measurement(self._surrogate, np.asarray(x, dtype))
        return self._centre + self._scale * mean, self._scale * deviation


def most_modelled(history: History) -> int:
    return _MOST_MODELLED if history.noisiness is None else _MOST_WITH_FORECASTS


def settled_count(count: int) -> int:
    """The last of the counts at which surrogates are tuned. There are eight to a doubling."""
    step = max(1, 2 ** (count.bit_length() - 4))
    return count // step * step


def _settled(values: Array) -> Array:
    """The values up to the last count at which surrogates are tuned."""
    known = np.flatnonzero(~np.isnan(values))
    return values[: known[settled_count(len(known)) - 1] + 1]


def lowest_and_spread(values: Array, most: int) -> Array:
    """At most `most` rows that are not NaN: half are the lowest, and half spread over the rest."""
    known = np.flatnonzero(~np.isnan(values))
    if len(known) <= most:
        return known
    ranks = np.r_[: most // 2, np.linspace(most // 2, len(known) - 1, most // 2).astype(int)]
    return np.argsort(values, kind="stable")[ranks]
