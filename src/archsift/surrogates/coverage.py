"""Which labels would teach the Gaussian process the most, before any is known."""

import numpy as np

from archsift.spaces import Array
from archsift.surrogates.encoding import Encoder
from archsift.surrogates.gp import SIGNAL_DEVIATION
from archsift.surrogates.signals import SCORE

# Labels are chosen to lower the variance over so many rows. The time grows with this.
_WITNESSES = 1000
# Planning for noisy labels favours typical architectures over freaks.
_NOISE = 0.2


def most_informative(encoder: Encoder, x: Array, n: int) -> list[int]:
    """Greedily take whichever row most lowers the variance over the others, up to `n` times."""
    kernel = encoder.kernel_prior().centre
    points = kernel.scale(x)
    signals = x[:, encoder.signal_columns(SCORE)]
    terms = SIGNAL_DEVIATION * signals / max(signals.shape[1], 1) ** 0.5

    def covariances_with(rows: slice | list[int]) -> Array:
        covariances = kernel.between(points, points[rows])
        return covariances + terms @ terms[rows].T if terms.size else covariances

    shared = covariances_with(slice(_WITNESSES))
    variances = kernel.variance(points) + np.square(terms).sum(1)
    gains = np.einsum("nw,nw->n", shared, shared)
    # The covariance given the chosen is the prior's less `updates.T @ updates`.
    updates = np.zeros((min(n, len(points)), len(points)))
    chosen: list[int] = []
    for step, update in enumerate(updates):
        worth = gains / (variances + _NOISE)
        worth[chosen] = -np.inf
        chosen.append(best := int(worth.argmax()))
        earlier = updates[:step]
        covariances = covariances_with([best])[:, 0] - earlier[:, best] @ earlier
        update[:] = covariances / np.sqrt(variances[best] + _NOISE)
        # A rank-one update of each candidate's summed squared covariance with the witnesses.
        witnessed = update[:_WITNESSES]
        overlap = shared @ witnessed - (earlier[:, :_WITNESSES] @ witnessed) @ earlier
        gains += update * (update * (witnessed @ witnessed) - 2 * overlap)
        variances -= update**2
    return chosen
