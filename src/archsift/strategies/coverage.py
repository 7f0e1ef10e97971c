"""Choosing labels that tell the predictor the most about the rest of the space."""

import numpy as np
from numpy.random import Generator

from archsift.predictors import encoder_for
from archsift.spaces import Genes, Space
from archsift.strategies.base import draw_new

# Labels are chosen among the first count, to lower the variance over the second. The time grows
# with their product.
_CANDIDATES, _WITNESSES = 3000, 1000
# Planning for noisy labels favours typical architectures over freaks.
_NOISE = 0.2
# Past this many, a chosen label is worth no more than a random one.
_MOST_CHOSEN = 1000


def cover(space: Space, n: int, rng: Generator, candidates: int = _CANDIDATES) -> Genes:
    """Greedily take whichever candidate most lowers the variance over unlabelled architectures."""
    encoder = encoder_for(space)
    pool = draw_new(space, max(candidates, n), set(), rng, enough=n)
    kernel = encoder.kernel_prior().centre
    points = kernel.scale(encoder.rough(pool[:candidates]))
    shared = kernel.between(points, points[:_WITNESSES])
    variances, gains = kernel.variance(points), np.einsum("nw,nw->n", shared, shared)
    # The covariance given the chosen is the prior's less `updates.T @ updates`.
    updates = np.zeros((min(n, len(points), _MOST_CHOSEN), len(points)))
    chosen: list[int] = []
    for step, update in enumerate(updates):
        worth = gains / (variances + _NOISE)
        worth[chosen] = -np.inf
        chosen.append(best := int(worth.argmax()))
        earlier = updates[:step]
        covariances = kernel.between(points, points[[best]])[:, 0] - earlier[:, best] @ earlier
        update[:] = covariances / np.sqrt(variances[best] + _NOISE)
        # A rank-one update of each candidate's summed squared covariance with the witnesses.
        witnessed = update[:_WITNESSES]
        overlap = shared @ witnessed - (earlier[:, :_WITNESSES] @ witnessed) @ earlier
        gains += update * (update * (witnessed @ witnessed) - 2 * overlap)
        variances -= update**2
    return np.concatenate([pool[chosen], np.delete(pool, chosen, axis=0)])[:n]
