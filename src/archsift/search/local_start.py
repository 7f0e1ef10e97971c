"""Searching outwards from a baseline: first its neighbours, then ever further from the leader.

Around a good architecture most are good, which a surrogate cannot tell from a few results. So the
acquisition is weighted by a prior that the best lies nearby, as in πBO (Hvarfner et al., 2022).
The prior moves with the leader and fades with the trials. It fades much sooner where many results
beat the baseline, so a poor one is left behind.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import DTypeLike

from archsift.search.acquisition import Acquisition
from archsift.search.base import SHORTLIST, History
from archsift.search.beliefs import Beliefs
from archsift.spaces import Array, Genes, Space
from archsift.surrogates import Encoder, encoder_for

# The log merit lost at a mean square distance of 1. Two random architectures are about 2 apart.
_PULL = 8.0
# The trials after which the pull is halved. Later keeps a search near a poor baseline for longer.
_HALF_LIFE = 12
# The power of the share of results that have not beaten the baseline. More leaves it sooner.
_TRUST_POWER = 3


def around(centre: Genes, space: Space, rng: Generator) -> Genes:
    """Its neighbours, and then the nearest of a sample: past a limit, it may have no valid one."""
    encoder = encoder_for(space)
    distances = _distances(encoder, encoder.unlabelled, encoder(centre))
    nearest = encoder.unlabelled_genes[np.argsort(distances, kind="stable")[:SHORTLIST]]
    return np.concatenate([space.mutate(centre.repeat(SHORTLIST, 0), rng), nearest])


class LocalAcquisition(Acquisition):
    """Architectures count for less, the further they lie from `centre`."""

    def __init__(self, beliefs: Beliefs, history: History, centre: Genes) -> None:
        super().__init__(beliefs, history)
        self._encoder, self._centre = beliefs.encoder, beliefs.encoder(centre)
        trust = (1 - _share_ahead(beliefs.encoder.space, history)) ** _TRUST_POWER
        self._pull = _PULL * trust / (1 + (len(history.genes) / _HALF_LIFE) ** 2)

    def __call__(self, x: Array, dtype: DTypeLike = np.float32) -> Array:
        distances = _distances(self._encoder, np.asarray(x, dtype), self._centre)
        return super().__call__(x, dtype) - self._pull * distances


def _share_ahead(space: Space, history: History) -> float:
    """The share of the results that beat the baseline's. It is 0 until the baseline has one."""
    assert history.baseline is not None
    losses = history.losses[history.complete]
    own = losses[space.keys(history.genes[history.complete]) == space.keys(history.baseline)]
    return float(np.mean(losses < np.median(own))) if len(own) else 0


def _distances(encoder: Encoder, x: Array, centre: Array) -> Array:
    """By the kernel before any fit, which every predictor can have."""
    return encoder.kernel_prior().centre.mean_square_distances(x, centre, x.dtype)[:, 0]
