"""Gaussian processes over a history, refitted cheaply as it grows."""

from collections.abc import Callable

import numpy as np

from archsift.predictors import Encoder
from archsift.predictors.gp import GaussianProcess
from archsift.predictors.kernel import Kernel, KernelPrior
from archsift.spaces import Array

_MOST_FOR_KERNEL = 300
_MOST_MODELLED = 1200


class Beliefs:
    """Kernels are refitted only at fixed counts of results: quick, and the same after a resume."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder, self._prior = encoder, KernelPrior(encoder.groups)
        self._kernels: dict[str, tuple[bytes, Kernel]] = {}

    def about(
        self,
        name: str,
        x: Array,
        values: Array,
        to_targets: Callable[[Array], Array],
        pending: Array | None = None,
        noisiness: Array | None = None,
        settled: Array | None = None,
    ) -> tuple[GaussianProcess, Array, Array]:
        """A process over the values that are not NaN, with the values it used and their targets.

        The `pending` rows count as if they scored as expected, which spreads parallel proposals.
        Values that are forecasts have a `noisiness`, and change all the time. The kernel is then
        fitted on the `settled` ones.
        """
        known = np.flatnonzero(~np.isnan(values))
        if settled is None or np.isnan(settled).all():
            basis, settled = known[: settled_count(len(known))], values
        else:
            basis = np.flatnonzero(~np.isnan(settled))
        kernel = self._kernel(name, x[basis], settled[basis], to_targets)
        rows = known[lowest_and_spread(values[known], _MOST_MODELLED)]
        noise = np.ones(len(rows)) if noisiness is None else noisiness[rows]
        model = GaussianProcess(kernel, x[rows], targets := to_targets(values[rows]), noise)
        if pending is not None and len(others := x[pending][-_MOST_FOR_KERNEL:]):
            believed = np.r_[targets, model.mean(others)]
            noise = np.r_[noise, np.ones(len(others))]
            model = GaussianProcess(kernel, np.vstack([x[rows], others]), believed, noise)
        return model, values[rows], targets

    def _kernel(
        self, name: str, x: Array, values: Array, to_targets: Callable[[Array], Array]
    ) -> Kernel:
        rows = lowest_and_spread(values, _MOST_FOR_KERNEL)
        signature = x[rows].tobytes() + values[rows].tobytes()
        if self._kernels.get(name, (None,))[0] != signature:
            kernel = self._prior.fit(
                x[rows], to_targets(values[rows]), np.ones(len(rows)), steps=10
            )
            self._kernels[name] = signature, kernel
        return self._kernels[name][1]


def settled_count(count: int) -> int:
    """The last of the counts at which kernels are refitted. There are eight to a doubling."""
    step = max(1, 2 ** (count.bit_length() - 4))
    return count // step * step


def lowest_and_spread(values: Array, most: int) -> Array:
    """At most `most` rows: half are the lowest, and half are spread over the rest."""
    if len(values) <= most:
        return np.arange(len(values))
    ranks = np.r_[: most // 2, np.linspace(most // 2, len(values) - 1, most // 2).astype(int)]
    return np.argsort(values, kind="stable")[ranks]
